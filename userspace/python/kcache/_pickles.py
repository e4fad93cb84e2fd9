# SPDX-License-Identifier: MIT
"""Unpickling long values without page faults.

A pickle and what comes of it are two blocks of one size. If both are freed together, malloc() gives
their pages back to the kernel, and faulting them in again makes a hit of 1 MiB ten times as costly.
So the last long pickle is kept until the next.
"""

import pickle
from typing import Any, Final

LONG: Final = 64 << 10
_KEPT_MAX: Final = 8 << 20

_kept = [b""]


def loads(data: bytes) -> Any:
    if LONG <= len(data) <= _KEPT_MAX:
        _kept[0] = data
    return pickle.loads(data)
