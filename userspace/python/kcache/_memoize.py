# SPDX-License-Identifier: MIT
"""Memoizing a function for all the processes of a host.

Two calls may share a key only if they are the same call, so a key holds all that tells them apart:
the function's name, its code (results outlive a deployment), what it captured, and the arguments.
"""

import functools
import hashlib
import inspect
import marshal
import os
import pickle
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _fetch, _pickles
from . import _native as abi

if TYPE_CHECKING:
    from . import Cache

# Fixed, so that all versions of Python agree.
_PROTOCOL = 5
# The last that takes no note of shared or interned items. For these types it is far quicker than pickle.
_MARSHAL_VERSION = 2
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_CALL_SHAPES = 64


class _Place(int):
    """Stands for the argument that a call gives in this place."""


def _fingerprint(value: Any) -> bytes:
    """Unlike its pickle, a container's does not vary with shared items or the seed of hash()."""
    kind = type(value)
    if kind in _PLAIN or (kind is tuple or kind is list) and _PLAIN.issuperset(map(type, value)):
        return b"m" + marshal.dumps(value, _MARSHAL_VERSION)
    if kind is tuple or kind is list:
        parts = [_fingerprint(item) for item in value]
    elif kind is dict:
        parts = [_fingerprint(item) for item in value.items()]
    elif kind is set or kind is frozenset:
        parts = sorted(_fingerprint(item) for item in value)
    elif kind is types.CodeType:
        parts = [_fingerprint([value.co_code, value.co_consts, value.co_names])]
    else:
        return pickle.dumps(value, _PROTOCOL)
    return b"%s(%s)" % (kind.__name__.encode(), b"".join(parts))


def _digest(value: object) -> str:
    return hashlib.sha256(_fingerprint(value)).hexdigest()


def _captured(function: object, callers: tuple[object, ...]) -> list[object]:
    """What tells a method from that of another object, and a closure from its siblings."""
    owner = getattr(function, "__self__", None)
    captured = [] if owner is None or isinstance(owner, types.ModuleType) else [owner]
    # By its code, since functools.wraps() gives a closure the name of what it wraps.
    if "<" not in getattr(getattr(function, "__code__", None), "co_qualname", ""):
        return captured
    for cell in getattr(function, "__closure__", None) or ():
        try:
            value = cell.cell_contents
        except ValueError:
            value = None
        if isinstance(value, types.FunctionType):
            value = value.__qualname__ if value in callers else _name_of(value, callers)
        elif isinstance(value, abi.Handle):
            value = value._database()
        captured.append(value)
    return captured


def _name_of(function: Callable[..., object], callers: tuple[object, ...] = ()) -> str:
    if not hasattr(function, "__qualname__"):
        raise TypeError(f"{function!r} has no name: give memoize() one with name=")
    # What cannot be told apart is shared with no process but this one's children.
    unique = os.urandom(16).hex()
    module: object = getattr(function, "__module__", None)
    if module in ("__main__", "__mp_main__"):
        script = getattr(sys.modules[str(module)], "__file__", None)
        module = os.path.realpath(script) if script and os.path.isfile(script) else unique
    layers: list[object] = []
    layers.append(inspect.unwrap(function, stop=layers.append))
    try:
        variant = _digest([(getattr(layer, "__code__", None), _captured(layer, (*callers, *layers)))
                           for layer in layers])[:32]
    except Exception:
        variant = unique
    return f"{module}.{function.__qualname__}#{variant}"


def _identifier(function: Callable[..., object]) -> Callable[..., object]:
    """Gives f(1), f(x=1) and an f() whose default is 1 the same identity."""
    signature = inspect.signature(function)

    @functools.lru_cache(_CALL_SHAPES)
    def plan(count: int, names: tuple[str, ...]) -> tuple[tuple[Any, ...], list[Any]]:
        """Binding costs as much as the rest of a hit, so it is done once for each shape of call."""
        places = [_Place(at) for at in range(count + len(names))]
        bound = signature.bind(*places[:count], **dict(zip(names, places[count:])))
        bound.apply_defaults()
        return bound.args, sorted(bound.kwargs.items())

    def identify(*args: object, **kwargs: object) -> object:
        positional, named = plan(len(args), tuple(kwargs))
        given = (*args, *kwargs.values())
        return (tuple([given[item] if type(item) is _Place else item for item in positional]),
                [(name, given[item] if type(item) is _Place else item) for name, item in named])

    return identify


def memoize(cache: "Cache", function: Callable[..., Any], ttl_ms: int, times: _fetch.Timing,
            name: str | None, key: Callable[..., object] | None) -> Any:
    prefix = f"memo:{name or _name_of(function)}:".encode(errors="surrogateescape")
    identify = key or _identifier(function)

    def key_for(*args: object, **kwargs: object) -> bytes:
        identity = identify(*args, **kwargs)
        try:
            return prefix + _digest(identity).encode()
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise TypeError(f"the arguments of {function!r} make no key ({error}): "
                            "give memoize() a function that does with key=") from error

    def plain(*args: object, **kwargs: object) -> Any:
        def compute() -> bytes:
            return pickle.dumps(function(*args, **kwargs), _PROTOCOL)

        return _pickles.loads(_fetch.fetch(cache, key_for(*args, **kwargs), compute, ttl_ms, times))

    async def awaitable(*args: object, **kwargs: object) -> Any:
        async def compute() -> bytes:
            return pickle.dumps(await function(*args, **kwargs), _PROTOCOL)

        return _pickles.loads(await _fetch.afetch(cache, key_for(*args, **kwargs), compute, ttl_ms, times))

    wrapper: Any = functools.wraps(function)(awaitable if inspect.iscoroutinefunction(function) else plain)
    wrapper.invalidate = lambda *args, **kwargs: cache.delete(key_for(*args, **kwargs))
    wrapper.invalidate_all = lambda: cache.delete_prefix(prefix)
    return wrapper
