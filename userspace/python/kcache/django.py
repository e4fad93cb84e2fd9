# SPDX-License-Identifier: MIT
# mypy: warn-unused-ignores=False
"""A Django cache backend. LOCATION is a cache's name or the path of its node."""

import contextlib
import errno
import hashlib
import itertools
import math
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Final

from asgiref.sync import sync_to_async  # type: ignore
from django.core.cache.backends.base import (  # type: ignore
    DEFAULT_TIMEOUT, MEMCACHE_MAX_KEY_LENGTH, BaseCache)
from django.core.exceptions import ImproperlyConfigured, SynchronousOnlyOperation  # type: ignore

from . import Cache, _fetch, _glob, _pickles
from . import _native as abi
from ._lock import LockError, LockNotOwnedError, RedisStyleLock
from ._pickles import LONG
from ._types import Data, to_ms

__all__ = ["KcacheCache", "LockError", "LockNotOwnedError"]

_OPEN_OPTIONS: Final = {"db", "read_only", "mapped", "local_bytes"}
_FETCH_OPTIONS: Final = {"hold", "wait", "refresh"}
_TTL_MAX: Final = abi.TTL_MAX // 1000
_DELETE_BATCH: Final = 1024
# Such a session is safe in the database. Reading it sets it, and an error there would fail the page.
_CACHED_DB_PREFIX: Final = "django.contrib.sessions.cached_db"

_NO_ROOM: Final = {errno.ENOSPC, errno.ENOMEM, errno.EFBIG, errno.EMSGSIZE}
_UNREADABLE: Final = {errno.ESTALE, errno.ENODEV}
_UNWRITABLE: Final = {errno.EACCES, errno.EROFS}

# No UTF-8 has this byte, so a key that ends in it and a digest meets no other key.
_DIGEST_MARK: Final = b"\xff"
_LONG_KEY_HEAD: Final = abi.KEY_MAX - len(_DIGEST_MARK) - hashlib.sha256().digest_size

# Django makes a backend for each thread and task. Those with the same settings share a handle.
_handles: dict[object, Cache] = {}


def _shared_handle(location: str, options: Mapping[str, Any]) -> Cache:
    """Opens it anew if its cache was replaced, or if a detached child closed its descriptor."""
    settings = (location, *options.items())
    old = _handles.get(settings)
    trouble = errno.EBADF if old is None else old._probe()
    if old is not None and not trouble:
        return old
    try:
        new = Cache(location, **options)
    except FileNotFoundError:
        # Until a destroyed cache is back, get_or_set() still computes.
        if old is not None and trouble == errno.ENODEV:
            return old
        raise
    for other in list(_handles.values()):
        other._disown(new.fileno())
    _handles[settings] = new
    return new


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _dumps(value: object) -> bytes:
    """An integer is stored as its digits, so that the kernel can add to it."""
    if type(value) is int and value.bit_length() <= 64:
        return b"%d" % value
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _loads(data: bytes) -> Any:
    """A pickle starts with a byte that is no ASCII."""
    if data[0] < 0x80:
        return int(data)
    return pickle.loads(data) if len(data) < LONG else _pickles.loads(data)


def _pickling(function: Callable[[], object]) -> Callable[[], bytes]:
    return lambda: _dumps(function())


async def _in_thread(function: Callable[..., object], *args: object) -> Any:
    """For what may query the database, which Django allows only outside the event loop."""
    return await sync_to_async(function)(*args)


async def _unpickling(function: Callable[..., object], *args: object) -> Any:
    """Few objects query the database as they are unpickled, so this tries without a thread first."""
    try:
        return function(*args)
    except SynchronousOnlyOperation:
        return await _in_thread(function, *args)


def _not_found(key: object) -> ValueError:
    return ValueError(f"Key '{key}' not found")


class KcacheCache(BaseCache):  # type: ignore
    def __init__(self, location: str, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        options = {name.lower(): value for name, value in params.get("OPTIONS", {}).items()}
        if unknown := options.keys() - _OPEN_OPTIONS - _FETCH_OPTIONS:
            raise ImproperlyConfigured(f"kcache has no options {sorted(unknown)}; "
                                       f"it has {sorted(_OPEN_OPTIONS | _FETCH_OPTIONS)}")
        self._location = location or "default"
        self._open_options = {name: options[name] for name in sorted(options.keys() & _OPEN_OPTIONS)}
        self._timing = _fetch.timing(**{name: options[name] for name in options.keys() & _FETCH_OPTIONS})
        self._handle: Cache | None = None

    @property
    def _cache(self) -> Cache:
        """Opened at first use, so that management commands run on a host without the module."""
        if self._handle is None:
            self._handle = _shared_handle(self._location, self._open_options)
        return self._handle

    def close(self, **kwargs: object) -> None:
        """Django calls this after each request. The handle stays open; its next use checks it."""
        self._handle = None

    def validate_key(self, key: str) -> None:
        """Django's warnings about keys that memcached would refuse cost more than a get."""
        if len(key) > MEMCACHE_MAX_KEY_LENGTH or " " in key or not key.isprintable():
            super().validate_key(key)

    def _key(self, key: object, version: int | None) -> Data:
        made: str = self.make_key(key, version)
        self.validate_key(made)
        if made.isascii() and len(made) <= abi.KEY_MAX:
            return made
        data = _encode(made)
        if len(data) <= abi.KEY_MAX:
            return data
        return data[:_LONG_KEY_HEAD] + _DIGEST_MARK + hashlib.sha256(data).digest()

    def _ttl(self, timeout: Any) -> float | None:
        """Zero stands for a value that is over at once."""
        if timeout is DEFAULT_TIMEOUT:
            timeout = self.default_timeout
        elif isinstance(timeout, timedelta):
            timeout = timeout.total_seconds()
        if timeout is None or not timeout < _TTL_MAX:
            return None
        return float(timeout) if timeout > 0 else 0

    def get(self, key: object, default: Any = None, version: int | None = None) -> Any:
        data = (self._handle or self._cache).get(self._key(key, version))
        if data is None:
            return default
        # Calling _loads() for a short pickle would add 5% to a get.
        return pickle.loads(data) if data[0] >= 0x80 and len(data) < LONG else _loads(data)

    def get_many(self, keys: Iterable[object], version: int | None = None) -> dict[object, Any]:
        keys = list(keys)
        found = self._cache.get_many([self._key(key, version) for key in keys])
        return {key: _loads(data) for key, data in zip(keys, found) if data is not None}

    def has_key(self, key: object, version: int | None = None) -> bool:
        return self._key(key, version) in self._cache

    def get_or_set(self, key: object, default: Any, timeout: Any = DEFAULT_TIMEOUT,
                   version: int | None = None) -> Any:
        made, ttl = self._key(key, version), self._ttl(timeout)
        if ttl == 0 or not callable(default):
            if (data := self._get_unless_failing(made)) is not None:
                return _loads(data)
            return self._offer(made, default() if callable(default) else default, ttl)
        cache = self._handle or self._cache
        times = self._timing_for(ttl) if self._timing.refresh_ms else self._timing
        found = cache._begin_lease(made, times)
        if not isinstance(found, bytes):
            found = _fetch.finish(cache, made, found, _pickling(default), to_ms(ttl), times, True)
        return _loads(found)

    async def aget_or_set(self, key: object, default: Any, timeout: Any = DEFAULT_TIMEOUT,
                          version: int | None = None) -> Any:
        made, ttl = self._key(key, version), self._ttl(timeout)

        async def produce() -> object:
            return await _fetch.call(default, _in_thread)

        async def compute() -> Any:
            return await _in_thread(_dumps, await produce())

        if ttl == 0 or not callable(default):
            if (data := self._get_unless_failing(made)) is not None:
                return await _unpickling(_loads, data)
            value = await produce() if callable(default) else default
            return await _in_thread(self._offer, made, value, ttl)
        thread = None
        with contextlib.suppress(OSError):
            if made not in self._cache:
                thread = await _in_thread(threading.get_ident)
        data = await _fetch.afetch(self._cache, made, compute, to_ms(ttl), self._timing_for(ttl), True, thread)
        return await _unpickling(_loads, data)

    def _timing_for(self, ttl: float | None) -> _fetch.Timing:
        """A short-lived key must not be due for a refresh all its life."""
        if ttl is not None and self._timing.refresh_ms > ttl * 500:
            return self._timing._replace(refresh_ms=int(ttl * 500))
        return self._timing

    def _get_unless_failing(self, made: Data) -> bytes | None:
        cache = self._cache
        try:
            return cache.get(made)
        except OSError as error:
            if error.errno in _UNREADABLE:
                return None
            raise

    def _offer(self, made: Data, value: object, ttl: float | None) -> Any:
        """Stores the value if it can. Of several who offer one together, all get the first."""
        data = _dumps(value)
        try:
            if ttl != 0 and not self._cache.set(made, data, ttl, nx=True, disposable=True):
                data = self._cache.get(made, data)
        except OSError as error:
            if error.errno not in _NO_ROOM | _UNREADABLE | _UNWRITABLE:
                raise
        return _loads(data)

    def add(self, key: object, value: Any, timeout: Any = DEFAULT_TIMEOUT,
            version: int | None = None) -> bool:
        made, data, ttl = self._key(key, version), _dumps(value), self._ttl(timeout)
        if ttl == 0:
            return made not in self._cache
        return self._cache.set(made, data, ttl, nx=True)

    def set(self, key: object, value: Any, timeout: Any = DEFAULT_TIMEOUT,
            version: int | None = None) -> None:
        made, data, ttl = self._key(key, version), _dumps(value), self._ttl(timeout)
        if ttl == 0:
            self._cache.delete(made)
            return
        try:
            self._cache.set(made, data, ttl, disposable=True)
        except OSError as error:
            self._after_refusal(error, made, is_copy=str(key).startswith(_CACHED_DB_PREFIX))

    def set_many(self, data: Mapping[object, Any], timeout: Any = DEFAULT_TIMEOUT,
                 version: int | None = None) -> list[object]:
        """Returns the keys for which there was no room."""
        keys, ttl = list(data), self._ttl(timeout)
        if ttl == 0:
            self.delete_many(keys, version)
            return []
        made = tuple([self._key(key, version) for key in keys])
        refusals = self._cache._write_many(abi.OP_SET, made, abi.F_DISPOSABLE, to_ms(ttl),
                                           tuple(map(_dumps, data.values())))
        if refusals:
            gravest = min((result for _, result in refusals), key=lambda result: -result in _NO_ROOM)
            self._after_refusal(self._cache._error(gravest), *(made[index] for index, _ in refusals))
        return [keys[index] for index, _ in refusals]

    def _after_refusal(self, error: OSError, *made: Data, is_copy: bool = False) -> None:
        """Deletes what a write should have replaced, so that nobody reads it as current.

        The error is raised unless that is as good as an eviction: so for a kept key, which stays,
        and under noeviction unless the value is known to be a copy.
        """
        if error.errno not in _NO_ROOM:
            raise error
        failures = self._cache._write_many(abi.OP_DEL, made, abi.F_DISPOSABLE | abi.F_ASYNC)
        if any(result != -errno.ENOENT for _, result in failures):
            raise error
        if not is_copy and self._cache.settings()["maxmemory_policy"] == "noeviction":
            raise error

    def touch(self, key: object, timeout: Any = DEFAULT_TIMEOUT,
              version: int | None = None) -> bool:
        return self._cache.expire(self._key(key, version), self._ttl(timeout))

    def incr(self, key: object, delta: Any = 1, version: int | None = None) -> Any:
        made = self._key(key, version)
        total = self._add_in_kernel(made, delta)
        if total is not None:
            return total
        while entry := self._cache.entry(made):
            total = _loads(entry.value) + delta
            try:
                if self._cache.set(made, _dumps(total), keep_ttl=True, if_version=entry.version,
                                   disposable=True):
                    return total
            except OSError as error:
                self._after_refusal(error, made)
                return total
        raise _not_found(key)

    def _add_in_kernel(self, made: Data, delta: object) -> int | None:
        """None, with nothing changed, unless value, delta and sum are 64-bit integers with room."""
        if type(delta) is not int or delta.bit_length() > 63:
            return None
        try:
            return self._cache.incr(made, delta, xx=True)
        except OSError as error:
            if error.errno in _NO_ROOM | {errno.EILSEQ, errno.EOVERFLOW}:
                return None
            raise

    def incr_version(self, key: object, delta: int = 1, version: int | None = None) -> int:
        """The base class copies the value, which loses its TTL and whether it is kept."""
        old: int = self.version if version is None else version
        names = self._key(key, old), self._key(key, old + delta)
        try:
            if not self._cache.rename(*names):
                raise _not_found(key)
        except OSError as error:
            self._after_refusal(error, *names)
        return old + delta

    def delete(self, key: object, version: int | None = None) -> bool:
        return self._cache.delete(self._key(key, version))

    def delete_many(self, keys: Iterable[object], version: int | None = None) -> None:
        self._cache.delete_many([self._key(key, version) for key in keys])

    def clear(self) -> None:
        self._cache.flush()

    # The base class sends these to a thread, which costs far more than they do, or builds them
    # from aget() and aset(), which is not atomic.

    async def aget(self, key: object, default: Any = None, version: int | None = None) -> Any:
        return await _unpickling(self.get, key, default, version)

    async def atouch(self, key: object, timeout: Any = DEFAULT_TIMEOUT,
                     version: int | None = None) -> bool:
        return self.touch(key, timeout, version)

    async def adelete(self, key: object, version: int | None = None) -> bool:
        return self.delete(key, version)

    async def ahas_key(self, key: object, version: int | None = None) -> bool:
        return self.has_key(key, version)

    async def aincr(self, key: object, delta: Any = 1, version: int | None = None) -> Any:
        return self.incr(key, delta, version)

    async def aincr_version(self, key: object, delta: int = 1, version: int | None = None) -> int:
        return self.incr_version(key, delta, version)

    async def aclose(self, **kwargs: object) -> None:
        self.close(**kwargs)

    # These run in a thread, since pickling a query set or iterating over one queries the database.

    async def aget_many(self, keys: Iterable[object], version: int | None = None) -> Any:
        return await _in_thread(self.get_many, keys, version)

    async def aset_many(self, data: Mapping[object, Any], timeout: Any = DEFAULT_TIMEOUT,
                        version: int | None = None) -> Any:
        return await _in_thread(self.set_many, data, timeout, version)

    async def adelete_many(self, keys: Iterable[object], version: int | None = None) -> None:
        await _in_thread(self.delete_many, keys, version)

    # What django-redis adds.

    def lock(self, key: object, version: int | None = None, timeout: float | None = None,
             sleep: float = 0.1, blocking: bool = True, blocking_timeout: float | None = None,
             thread_local: bool = True) -> RedisStyleLock:
        """A lock that ends with its holder, or after `timeout`. `sleep` has no effect."""
        return RedisStyleLock(lambda: self._cache, self._key(key, version), timeout, blocking,
                              blocking_timeout, thread_local)

    def ttl(self, key: object, version: int | None = None) -> int | None:
        """Seconds left, rounded up: 0 without the key, None without a time-out."""
        left = self._cache.ttl(self._key(key, version))
        if left is None:
            return 0
        return None if left == math.inf else max(math.ceil(left), 1)

    def delete_pattern(self, pattern: str, version: int | None = None, prefix: str | None = None,
                       itersize: int | None = None) -> int:
        """Deletes the keys that match one of Redis's patterns, and returns how many."""
        head, regex = _glob.parse(self.key_func(
            pattern, _glob.escape(self.key_prefix if prefix is None else prefix),
            _glob.escape(str(self.version if version is None else version))))
        matches = (key for key in self._cache.scan(_encode(head)[:_LONG_KEY_HEAD])
                   if regex.fullmatch(key.decode(errors="surrogateescape")))
        deleted = 0
        while batch := list(itertools.islice(matches, _DELETE_BATCH)):
            deleted += self._cache.delete_many(batch)
        return deleted
