# SPDX-License-Identifier: MIT
"""A Django cache backend. LOCATION is a cache's name or the path of its node."""

import functools
import hashlib
import pickle
from collections.abc import Iterable, Mapping
from typing import Any

from asgiref.sync import sync_to_async  # type: ignore
from django.core.cache.backends.base import (  # type: ignore
    DEFAULT_TIMEOUT, MEMCACHE_MAX_KEY_LENGTH, BaseCache)
from django.core.exceptions import ImproperlyConfigured  # type: ignore

from . import Cache

_OPEN_OPTIONS = {"db", "read_only", "local_bytes"}
_FETCH_OPTIONS = {"hold", "wait", "refresh"}
# Characters that fit the key limit of 4,096 bytes, however many bytes each takes.
_KEY_MAX = 1024

# Django makes a backend for each thread and task. They share a handle, and its local copies.
_shared_handle = functools.cache(Cache)


def _dumps(value: object) -> bytes:
    """An integer is stored as its digits, so that the kernel can add to it."""
    if type(value) is int and value.bit_length() <= 64:
        return b"%d" % value
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _loads(data: bytes) -> Any:
    return pickle.loads(data) if data.startswith(pickle.PROTO) else int(data)


class KcacheCache(BaseCache):  # type: ignore
    def __init__(self, location: str, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        options = {name.lower(): value for name, value in params.get("OPTIONS", {}).items()}
        if unknown := options.keys() - _OPEN_OPTIONS - _FETCH_OPTIONS:
            raise ImproperlyConfigured(f"kcache has no options {sorted(unknown)}; "
                                       f"it has {sorted(_OPEN_OPTIONS | _FETCH_OPTIONS)}")
        self._location = location or "default"
        self._open_options = {name: options[name] for name in sorted(options.keys() & _OPEN_OPTIONS)}
        self._fetch_options = {name: options[name] for name in options.keys() & _FETCH_OPTIONS}

    @functools.cached_property
    def _cache(self) -> Cache:
        """Opened at first use, so that management commands run on a host without the module."""
        return _shared_handle(self._location, **self._open_options)

    def validate_key(self, key: str) -> None:
        """Django's warnings about keys that memcached would refuse cost more than a get."""
        if len(key) > MEMCACHE_MAX_KEY_LENGTH or " " in key or not key.isprintable():
            super().validate_key(key)

    def _key(self, key: object, version: int | None) -> str | bytes:
        made: str = self.make_and_validate_key(key, version=version)
        # No UTF-8 starts with this byte, so a digest meets no other key.
        return made if len(made) <= _KEY_MAX else b"\xff" + hashlib.sha256(made.encode()).digest()

    def _ttl(self, timeout: Any) -> float | None:
        """Zero stands for a value that is over at once."""
        seconds: float | None = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return None if seconds is None else max(seconds, 0)

    def get(self, key: object, default: Any = None, version: int | None = None) -> Any:
        data = self._cache.get(self._key(key, version))
        return default if data is None else _loads(data)

    def get_many(self, keys: Iterable[object], version: int | None = None) -> dict[object, Any]:
        keys = list(keys)
        found = self._cache.get_many([self._key(key, version) for key in keys])
        return {key: _loads(data) for key, data in zip(keys, found) if data is not None}

    def has_key(self, key: object, version: int | None = None) -> bool:
        return self._key(key, version) in self._cache

    def get_or_set(self, key: object, default: Any, timeout: Any = DEFAULT_TIMEOUT,
                   version: int | None = None) -> Any:
        made, options = self._key(key, version), self._fetch_options
        if "refresh" not in options and (data := self._cache.get(made)) is not None:
            return _loads(data)
        ttl = self._ttl(timeout)
        if ttl == 0 or not callable(default):
            return super().get_or_set(key, default, timeout, version)
        # Else a short-lived key would be due for a refresh all its life.
        if ttl is not None and options.get("refresh", 0) > ttl / 2:
            options = options | {"refresh": ttl / 2}
        return _loads(self._cache.fetch(made, lambda: _dumps(default()), ttl, **options))

    def add(self, key: object, value: Any, timeout: Any = DEFAULT_TIMEOUT,
            version: int | None = None) -> bool:
        ttl = self._ttl(timeout)
        if ttl == 0:
            return not self.has_key(key, version)
        return self._cache.set(self._key(key, version), _dumps(value), ttl, nx=True)

    def set(self, key: object, value: Any, timeout: Any = DEFAULT_TIMEOUT,
            version: int | None = None) -> None:
        ttl = self._ttl(timeout)
        if ttl == 0:
            self.delete(key, version)
        else:
            self._cache.set(self._key(key, version), _dumps(value), ttl)

    def set_many(self, data: Mapping[object, Any], timeout: Any = DEFAULT_TIMEOUT,
                 version: int | None = None) -> list[object]:
        ttl = self._ttl(timeout)
        if ttl == 0:
            self.delete_many(data, version)
        else:
            self._cache.set_many({self._key(key, version): _dumps(value)
                                  for key, value in data.items()}, ttl)
        return []

    def touch(self, key: object, timeout: Any = DEFAULT_TIMEOUT,
              version: int | None = None) -> bool:
        return self._cache.expire(self._key(key, version), self._ttl(timeout))

    def incr(self, key: object, delta: int = 1, version: int | None = None) -> int:
        total = self._cache.incr(self._key(key, version), delta, xx=True)
        if total is None:
            raise ValueError(f"Key '{key}' not found.")
        return total

    def delete(self, key: object, version: int | None = None) -> bool:
        return self._cache.delete(self._key(key, version))

    def clear(self) -> None:
        self._cache.flush()

    # The inherited forms of these two are a get and then a set, which loses the lease or the sum.

    async def aget_or_set(self, key: object, default: Any, timeout: Any = DEFAULT_TIMEOUT,
                          version: int | None = None) -> Any:
        return await sync_to_async(self.get_or_set)(key, default, timeout, version)

    async def aincr(self, key: object, delta: int = 1, version: int | None = None) -> int:
        return self.incr(key, delta, version)
