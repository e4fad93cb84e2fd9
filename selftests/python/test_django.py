# SPDX-License-Identifier: GPL-2.0
import asyncio
import errno
import http.client
import os
import signal
import socket
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import django_site  # For its settings.
import tap
from django.core.cache import CacheKeyWarning, cache, caches
from django.core.exceptions import ImproperlyConfigured
from kcache import Cache
from kcache.django import KcacheCache
from tap import eventually, raises

WORKERS = 4
pages = Cache("pages")
sessions = caches["sessions"]


def start_gunicorn():
    listener = socket.create_server(("127.0.0.1", 8000))
    return subprocess.Popen(
        [sys.executable, "-m", "gunicorn", "--preload", f"--workers={WORKERS}", "--timeout=600",
         "--user=alice", "--group=kcache", "--log-level=critical",
         f"--bind=fd://{listener.fileno()}", "django_site:application"],
        pass_fds=[listener.fileno()])


def request(path, cookie=""):
    connection = http.client.HTTPConnection("127.0.0.1", 8000, timeout=300)
    connection.request("GET", path, headers={"Cookie": cookie})
    response = connection.getresponse()
    assert response.status == 200, response.status
    return response.read().decode(), response.getheader("Set-Cookie", "").split(";")[0]


def test_values():
    for value in (None, 0, -7, True, 1.5, "7", b"7", 2**63, -10**5000, [1, {"a": "é"}], "x" * 500000):
        cache.set("key", value)
        found = cache.get("key", "absent")
        assert found == value and type(found) is type(value)
    assert cache.delete("key") is True and cache.delete("key") is False
    assert cache.get("key", "absent") == "absent" and "key" not in cache


def test_long_keys_and_versions():
    warnings.simplefilter("ignore", CacheKeyWarning)
    long = "é" * 5000
    cache.set_many({long + "a": 1, long + "b": 2, "key": 3})
    assert cache.get_many([long + "a", long + "b", "absent"]) == {long + "a": 1, long + "b": 2}
    assert cache.incr_version("key") == 2
    assert cache.get("key") is None and cache.get("key", version=2) == 3


def test_keys_that_memcached_refuses_still_warn():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for key in "a b", "a\n", "\x7f", "k" * 248, "é", "k" * 247:
            cache.get(key)
    assert [each.category for each in caught] == [CacheKeyWarning] * 4


def test_timeouts():
    cache.set("key", 1)
    assert 200 < pages.ttl(":1:key") <= 300
    assert cache.touch("key", None) is True and pages.ttl(":1:key") == float("inf")
    assert cache.add("key", 2) is False and cache.add("key", 2, 0) is False
    cache.set("key", 3, 0)
    assert "key" not in cache and cache.touch("key") is False
    assert cache.add("key", 4, 0) is True and "key" not in cache
    assert cache.get_or_set("key", lambda: 5, -1) == 5 and "key" not in cache
    assert cache.add("key", 6) is True and cache.touch("key", 0) is True and "key" not in cache
    cache.set("key", 7)
    assert cache.set_many({"key": 8}, 0) == [] and "key" not in cache


def test_incr():
    with raises(ValueError):
        cache.incr("sum")
    cache.set("sum", 40)
    assert cache.incr("sum", 3) == 43 and cache.decr("sum") == 42 and cache.get("sum") == 42


def test_get_or_set():
    assert cache.get_or_set("plain", "value") == cache.get_or_set("plain", "other") == "value"
    assert cache.get_or_set("none", lambda: None) is None
    assert cache.get_or_set("none", lambda: 1 / 0) is None
    eager = KcacheCache("pages", {"OPTIONS": {"REFRESH": 1000}})
    assert eager.get_or_set("key", lambda: 1, 600) == eager.get_or_set("key", lambda: 2, 600) == 1
    eager.touch("key", 200)
    assert eager.get_or_set("key", lambda: 3, 600) == 3


def test_async_calls_stay_atomic():
    async def work():
        await cache.aset("sum", 0)
        await asyncio.gather(*(cache.aincr("sum") for _ in range(10)))
        return await cache.aget_or_set("leases", lambda: pages.stats()["leases"])

    assert asyncio.run(work()) == 1 and cache.get("sum") == 10


def test_threads_share_a_handle():
    cache.get("key")
    theirs = ThreadPoolExecutor(1).submit(lambda: caches["default"]).result()
    assert theirs is not caches["default"] and theirs._cache is caches["default"]._cache


def test_mistakes_in_settings():
    with raises(ImproperlyConfigured):
        KcacheCache("pages", {"OPTIONS": {"MAX_ENTRIES": 5}})
    absent = KcacheCache("absent", {})
    with raises(FileNotFoundError):
        absent.get("key")


def test_a_full_session_cache_refuses_and_loses_nothing():
    sessions.set("first", "session")
    with raises(OSError, errno.ENOSPC):
        for number in range(200):
            sessions.set(number, "x" * 100000)
    assert sessions.get("first") == "session"


def test_workers_share_pages_and_sessions_outlast_eviction():
    first, _ = request("/page")
    assert {request("/page")[0] for _ in range(WORKERS)} == {first}
    _, cookie = request("/visits")
    cache.set_many({number: "x" * 100000 for number in range(200)})
    assert pages.stats()["evicted_keys"] > 0
    assert [request("/visits", cookie)[0] for _ in range(3)] == ["2", "3", "4"]


def crowd(pool):
    sessions.set("computations", 0)
    requests = [pool.submit(request, "/report") for _ in range(WORKERS)]
    eventually(lambda: pages.stats()["lease_waiters"] == WORKERS - 1 and sessions.get("computations"))
    return requests


def test_workers_that_miss_together_compute_once():
    pool = ThreadPoolExecutor(WORKERS)
    requests = crowd(pool)
    sessions.set("finish", True)
    assert [each.result()[0] for each in requests] == ["report 1"] * WORKERS


def test_a_worker_takes_over_from_a_killed_one():
    pool = ThreadPoolExecutor(WORKERS)
    requests = crowd(pool)
    os.kill(sessions.get("computer"), signal.SIGKILL)
    eventually(lambda: sessions.get("computations") == 2)
    sessions.set("finish", True)
    assert [each.result()[0] for each in requests if not each.exception()] == ["report 2"] * (WORKERS - 1)


def clear():
    cache.clear()
    sessions.clear()


def stop_gunicorn():
    server.kill()
    server.wait()


server = start_gunicorn()
tap.main(clear, stop_gunicorn)
