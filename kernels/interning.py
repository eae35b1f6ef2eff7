"""A cache for things that are compared by identity."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def interned(make: Callable[..., T]) -> Callable[..., T]:
    """As `functools.cache`, except that threads which race to make a thing all get the same one."""
    made: dict[tuple[Any, ...], T] = {}
    return cache(lambda *key: made.setdefault(key, make(*key)))
