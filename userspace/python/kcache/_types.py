# SPDX-License-Identifier: MIT
"""What callers pass in, and how times cross the library's interface."""

import math
from datetime import timedelta

from . import _native as abi

Data = str | bytes
Time = float | timedelta


def to_ms(span: Time | None) -> int:
    """Any positive time is at least a millisecond. None and infinity are NO_TTL."""
    if isinstance(span, int):
        return span * 1000
    if span is None or span == math.inf:
        return abi.NO_TTL
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    return round(seconds * 1000) or int(seconds > 0)


def to_finite_ms(span: Time) -> int:
    ms = to_ms(span)
    if ms < 0:
        raise ValueError(f"{span} is not a finite time of zero or more")
    return ms


def to_seconds(ttl_ms: int) -> float:
    return math.inf if ttl_ms == abi.NO_TTL else ttl_ms / 1000
