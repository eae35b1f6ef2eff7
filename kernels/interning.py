"""Caches that give racing threads one object, and hold no lock that a fork could leave shut."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Generic, Self, TypeVar, overload

T = TypeVar("T")


def interned(make: Callable[..., T]) -> Callable[..., T]:
    """As `functools.cache`, except that threads which race to make a thing all get the same one."""
    made: dict[tuple[object, ...], T] = {}
    return cache(lambda *key: made.setdefault(key, make(*key)))


class cached_property(Generic[T]):  # noqa: N801
    """As the one in `functools`, which on Python 3.11 computes under a lock of the whole class."""

    def __init__(self, func: Callable[..., T]) -> None:
        self.func, self.__doc__ = func, func.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Self | T:
        if instance is None:
            return self
        value: T = vars(instance).setdefault(self.func.__name__, self.func(instance))
        return value
