# SPDX-License-Identifier: MIT
"""The cache that the processes of one Linux host share without a daemon.

Keys and values are bytes; a str goes in as UTF-8. Times are seconds or timedeltas. A miss or an
unmet condition is a result, and any other refusal is an OSError.
"""

import enum
import errno
import math
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, Final, NamedTuple, ParamSpec, Protocol, Self, TypeVar, overload

from . import _fetch, _wait
from . import _native as abi
from ._lock import Lock, LockError, LockNotOwnedError, LockTimeoutError
from ._transaction import ConflictError, Transaction, transact
from ._types import Data, Time, to_ms, to_seconds

__all__ = ["Cache", "Cause", "ConflictError", "Count", "Data", "Entry", "Event", "Lock", "LockError",
           "LockNotOwnedError", "LockTimeoutError", "Memoized", "Time", "Transaction"]

_Key = TypeVar("_Key", bound=Data)
_Value = TypeVar("_Value", bound=Data)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", covariant=True)

# The fields of a reply.
_RESULT: Final = 0
_BYTES: Final = 1
_NUMBER: Final = 4
_SIZE: Final = 5

_INT64_MIN = -2**63
_INT64_MAX = 2**63 - 1


class Entry(NamedTuple):
    value: bytes
    version: int
    ttl: float
    """Seconds left; math.inf without a TTL."""


class Count(NamedTuple):
    """The outcome of an increment with bounds. It is true if the increment was made."""

    allowed: bool
    value: int
    """The sum; after a refusal, the unchanged value."""
    retry_after: float
    """After a refusal, seconds until the counter has expired, or math.inf. Else 0."""

    def __bool__(self) -> bool:
        return self.allowed


class Cause(enum.IntFlag):
    SET = abi.CAUSE_SET
    TTL = abi.CAUSE_TTL
    DEL = abi.CAUSE_DEL
    EXPIRE = abi.CAUSE_EXPIRE
    EVICT = abi.CAUSE_EVICT
    FLUSH = abi.CAUSE_FLUSH
    OVERFLOW = abi.CAUSE_OVERFLOW


class Event(NamedTuple):
    cause: Cause
    key: bytes


class Memoized(Protocol[_Arguments, _Result]):
    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...

    def invalidate(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> bool:
        """Forget the result of this call."""

    def invalidate_all(self) -> int:
        """Forget all the function's results."""


class Cache(abi.Handle):
    """A handle on one database of a cache. Threads and forked children may share it."""

    def __init__(self, name: str | os.PathLike[str] = "default", *, db: int = 0,
                 read_only: bool = False, mapped: bool = True, local_bytes: int = 0) -> None:
        """Reads make no system call if `mapped`. `local_bytes` bounds the page tables for that."""
        flags = (abi.OPEN_READ_ONLY if read_only else 0) | (0 if mapped else abi.OPEN_NO_MAPPING)
        self._open(os.fspath(name), db, flags, local_bytes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __contains__(self, key: Data) -> bool:
        return self._apply(abi.OP_STAT, key)

    def entry(self, key: Data) -> Entry | None:
        """The value with its version, for `if_version`, and its TTL."""
        _, value, version, ttl_ms, _, _ = self._exec(abi.OP_GET, key)
        return None if value is None else Entry(value, version, to_seconds(ttl_ms))

    def getex(self, key: Data, ttl: Time | None) -> bytes | None:
        """The value, which gets a new TTL in the same step, as by `expire`."""
        return self._expire(key, ttl, abi.F_GET)[_BYTES]

    def set(self, key: Data, value: Data, ttl: Time | None = None, *, nx: bool = False,
            xx: bool = False, keep_ttl: bool = False, if_version: int | None = None,
            disposable: bool = False) -> bool:
        """Store the value. False if a condition is not met; a missing key has version 0.

        The default policy may evict a disposable key. One that exists and is not, never becomes so.
        """
        flags = abi.F_DISPOSABLE if disposable else 0
        if nx or xx or keep_ttl or if_version is not None:
            flags |= ((nx and abi.F_NX) | (xx and abi.F_XX) | (keep_ttl and abi.F_KEEP_TTL)
                      | (if_version is not None and abi.F_IF_VERSION))
        return self._apply(abi.OP_SET, key, flags, to_ms(ttl), value, if_version or 0)

    def set_many(self, items: Mapping[_Key, _Value], ttl: Time | None = None, *,
                 disposable: bool = False) -> None:
        """Not a transaction: after an error, any of the items may have been stored."""
        for _, result in self._write_many(abi.OP_SET, tuple(items), disposable and abi.F_DISPOSABLE,
                                          to_ms(ttl), tuple(items.values())):
            raise self._error(result)

    def swap(self, key: Data, value: Data, ttl: Time | None = None, *,
             disposable: bool = False) -> bytes | None:
        """Store the value and return the one that it replaces."""
        flags = abi.F_GET | (disposable and abi.F_DISPOSABLE)
        return self._exec(abi.OP_SET, key, flags, to_ms(ttl), value)[_BYTES]

    def pop(self, key: Data) -> bytes | None:
        return self._exec(abi.OP_DEL, key, abi.F_GET)[_BYTES]

    def delete(self, key: Data, *, if_version: int | None = None) -> bool:
        flags = abi.F_ASYNC | (if_version is not None and abi.F_IF_VERSION)
        return self._apply(abi.OP_DEL, key, flags, 0, b"", if_version or 0)

    def delete_many(self, keys: Iterable[Data]) -> int:
        """How many of the keys there were. Not a transaction."""
        if isinstance(keys, str | bytes):
            raise TypeError("delete_many() takes keys, not one key")
        keys = tuple(keys)
        failures = self._write_many(abi.OP_DEL, keys, abi.F_ASYNC)
        for _, result in failures:
            if result != -errno.ENOENT:
                raise self._error(result)
        return len(keys) - len(failures)

    def delete_prefix(self, prefix: Data) -> int:
        return self._exec(abi.OP_DEL_PREFIX, prefix)[_NUMBER]

    def flush(self) -> None:
        """Remove every key of this database."""
        self._exec(abi.OP_FLUSH, b"", abi.F_ASYNC)

    def swap_db(self, other_db: int) -> None:
        """Exchange the keys of this database with those of another, in one step."""
        self._exec(abi.OP_SWAP, b"", 0, 0, b"", 0, other_db)

    def expire(self, key: Data, ttl: Time | None) -> bool:
        """Give the key a TTL, or none. Zero or less deletes it. False if there is no such key."""
        return self._expire(key, ttl, 0)[_RESULT] != -errno.ENOENT

    def _expire(self, key: Data, ttl: Time | None, flags: int) -> "abi._Reply":
        ttl_ms = to_ms(ttl)
        if ttl_ms == abi.NO_TTL:
            return self._exec(abi.OP_PERSIST, key, flags)
        return self._exec(abi.OP_EXPIRE, key, flags, ttl_ms)

    def ttl(self, key: Data) -> float | None:
        """Seconds left: math.inf without a TTL, None without the key."""
        result, _, _, ttl_ms, _, _ = self._exec(abi.OP_STAT, key)
        return None if result else to_seconds(ttl_ms)

    def incr(self, key: Data, by: int = 1, ttl: Time | None = None, *, xx: bool = False,
             minimum: int = _INT64_MIN, maximum: int = _INT64_MAX) -> int | None:
        """The sum; None, and no change, past a bound or if `xx` finds no key.

        `ttl` applies only if the key is created.
        """
        result, _, _, _, total, _ = self._exec(abi.OP_INCR, key, abi.F_BOUNDS | (xx and abi.F_XX),
                                               to_ms(ttl), b"", 0, by, minimum, maximum)
        return None if result else total

    def try_incr(self, key: Data, by: int = 1, ttl: Time | None = None, *,
                 minimum: int = _INT64_MIN, maximum: int = _INT64_MAX) -> Count:
        """As `incr`, but a refusal tells the counter's value and when to try again."""
        result, _, _, ttl_ms, value, size = self._exec(abi.OP_INCR, key, abi.F_BOUNDS, to_ms(ttl),
                                                       b"", 0, by, minimum, maximum)
        if not result:
            return Count(True, value, 0)
        if size < 0 or ttl_ms == abi.NO_TTL or not minimum <= by <= maximum:
            return Count(False, value, math.inf)
        # The reply leaves out the fraction of a millisecond.
        return Count(False, value, (ttl_ms + 1) / 1000)

    def append(self, key: Data, value: Data, ttl: Time | None = None) -> int:
        """The new length. `ttl` applies only if the key is created."""
        return self._exec(abi.OP_APPEND, key, 0, to_ms(ttl), value)[_SIZE]

    def rename(self, key: Data, new_key: Data, *, nx: bool = False) -> bool:
        return self._apply(abi.OP_RENAME, key, nx and abi.F_NX, 0, new_key)

    def scan(self, prefix: Data = b"") -> Iterator[bytes]:
        """Every key with the prefix that is there throughout, some perhaps twice."""
        cursor, keys = self._scan(prefix, 0)
        yield from keys
        while cursor:
            cursor, keys = self._scan(prefix, cursor)
            yield from keys

    def fetch(self, key: Data, compute: Callable[[], Data], ttl: Time | None = None, *,
              hold: Time = 30, wait: Time = 120, refresh: Time = 0) -> bytes:
        """The key's value. Of all who miss together, one calls `compute` and the rest wait.

        A waiter computes too if that one fails, dies or has had `hold`, and at the latest after
        `wait`. In the last `refresh` of the key's life, one caller computes while the others read.
        What is stored is disposable.
        """
        return _fetch.fetch(self, key, compute, to_ms(ttl), _fetch.timing(hold, wait, refresh))

    async def afetch(self, key: Data, compute: Callable[[], Awaitable[Data] | Data],
                     ttl: Time | None = None, *, hold: Time = 30, wait: Time = 120,
                     refresh: Time = 0) -> bytes:
        """As `fetch`, while the event loop runs on. A plain function computes in a thread."""
        import asyncio

        return await _fetch.afetch(self, key, lambda: _fetch.call(compute, asyncio.to_thread),
                                   to_ms(ttl), _fetch.timing(hold, wait, refresh))

    @overload
    def memoize(self, ttl: Callable[_Arguments, _Result], /) -> "Memoized[_Arguments, _Result]": ...

    @overload
    def memoize(self, ttl: Time | None = ..., *, name: str | None = ...,
                key: Callable[..., object] | None = ..., hold: Time = ..., wait: Time = ...,
                refresh: Time = ...
                ) -> Callable[[Callable[_Arguments, _Result]], "Memoized[_Arguments, _Result]"]: ...

    def memoize(self, ttl: Any = None, *, name: str | None = None,
                key: Callable[..., object] | None = None, hold: Time = 30, wait: Time = 120,
                refresh: Time = 0) -> Any:
        """Decorates a plain or async function, so that its results are fetched, as pickles.

        `name` stands in keys for the function, and what `key` returns for the arguments.
        """
        from ._memoize import memoize

        if callable(ttl):
            return self.memoize(name=name, key=key, hold=hold, wait=wait, refresh=refresh)(ttl)
        ttl_ms, times = to_ms(ttl), _fetch.timing(hold, wait, refresh)
        return lambda function: memoize(self, function, ttl_ms, times, name, key)

    def lock(self, key: Data, *, wait: Time | None = None, hold: Time | None = None) -> Lock:
        """A lock for `with` or `async with`. It ends with its holder, or after `hold`."""
        return Lock(lambda: self, key, wait, hold)

    def transaction(self) -> Transaction:
        """For `with`, whose end commits it or raises ConflictError."""
        return Transaction(self)

    def transact(self, function: Callable[[Transaction], _Result], timeout: Time | None = 10) -> _Result:
        """Runs the function in a transaction, and again after each conflict until `timeout`."""
        return transact(self, function, timeout)

    def subscribe(self, prefix: Data = b"", causes: Cause = Cause(abi.CAUSE_ALL)) -> None:
        """Collect this database's changes from now on, for `events`. Once a handle."""
        self._subscribe(prefix, causes)

    def events(self, timeout: Time | None = None) -> list[Event]:
        """The next changes; none if `timeout` passes first."""
        give_up = _wait.deadline_after(timeout)
        # Another thread or process that shares the handle may take what woke this one.
        while not (found := self._events()) and (left := _wait.seconds_until(give_up)):
            _wait.readable(self.fileno(), left)
        return [Event(Cause(cause), key) for cause, key in found]

    def stats(self) -> dict[str, float]:
        return {name: float(text) if "." in text else int(text)
                for name, text in self._lines(abi.REPORT_STATS).items()}

    def settings(self) -> dict[str, str]:
        return self._lines(abi.REPORT_SETTINGS)

    def _lines(self, report: int) -> dict[str, str]:
        return {words[0]: words[1] for words in map(str.split, self._report(report).splitlines())}
