# SPDX-License-Identifier: GPL-2.0
"""Prints what a call of Django's cache costs with each backend. Under --count, in instructions."""

import os
import subprocess
import time

from django.core.cache.backends.locmem import LocMemCache
from django.core.cache.backends.redis import RedisCache
from kcache.django import KcacheCache

SOCKET = "/tmp/redis.sock"
KEYS = [f"key:{number:012}" for number in range(320)]
GROUPS = [KEYS[first:first + 32] for first in range(0, len(KEYS), 32)]
SMALL, PAGE, IMAGE = "x" * 100, "x" * 50000, b"x" * (1 << 20)

# Name, inputs, the call, and what it must return.
CALLS = [
    ("`set`, 100 B", KEYS, lambda cache, key: cache.set(key, SMALL), None),
    ("`get`, 100 B", KEYS, lambda cache, key: cache.get(key), SMALL),
    ("`get_or_set`, a hit", KEYS, lambda cache, key: cache.get_or_set(key, str), SMALL),
    ("`get_many`, 32 keys", GROUPS, lambda cache, keys: len(cache.get_many(keys)), 32),
    ("`set_many`, 32 keys", GROUPS, lambda cache, keys: cache.set_many(dict.fromkeys(keys, 1)), []),
    ("`incr`", KEYS, lambda cache, key: cache.incr(key, 0), 1),
    ("`set`, 50 kB", KEYS[:20], lambda cache, key: cache.set(key, PAGE), None),
    ("`get`, 50 kB", KEYS[:20], lambda cache, key: cache.get(key), PAGE),
    ("`set`, 1 MiB", KEYS[:5], lambda cache, key: cache.set(key, IMAGE), None),
    ("`get`, 1 MiB", KEYS[:5], lambda cache, key: len(cache.get(key)), len(IMAGE)),
]


def cost(cache, inputs, call, expected):
    """The second of two rounds."""
    for _ in range(2):
        start = time.monotonic_ns()
        for each in inputs:
            assert call(cache, each) == expected
    return (time.monotonic_ns() - start) // len(inputs)


subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", SOCKET, "--save", ""],
                 stdout=subprocess.DEVNULL)
while not os.path.exists(SOCKET):
    time.sleep(0.1)
backends = [KcacheCache("default", {}), RedisCache(f"unix://{SOCKET}", {}),
            LocMemCache("", {"OPTIONS": {"MAX_ENTRIES": 1000}})]
print("| Call | kcache | Redis | Redis over kcache | Local memory (not shared) |\n|---|--:|--:|--:|--:|")
for name, *work in CALLS:
    ours, redis, local = (cost(cache, *work) for cache in backends)
    print(f"| {name} | {ours:,} | {redis:,} | {redis / ours:.1f} | {local:,} |", flush=True)
