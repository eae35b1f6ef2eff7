"""Caches that a change to a function, or to an algebra's methods, cannot leave stale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar, cast

from gentensor._guard.fingerprints import Counted, Doubt, Fingerprint

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R")

_MOST_ENTRIES = 4096

_ALGEBRAS: dict[Counted, Fingerprint] = {}
"""The last fingerprint of each algebra that has been used."""

_EDITIONS: Counter[Counted] = Counter()

_CLEARS: list[Callable[[], None]] = []


def derived(function: F) -> F:
    """Cache what is derived from algebras' methods, until any algebra is found to have changed."""
    cached = lru_cache(maxsize=_MOST_ENTRIES)(function)
    _CLEARS.append(cached.cache_clear)
    return cast(F, cached)


def forget() -> None:
    """Empty every cache that is `derived`."""
    for clear in _CLEARS:
        clear()


def _renew(algebra: Counted) -> Fingerprint:
    earlier, fresh = _ALGEBRAS.get(algebra), Fingerprint(algebra)
    _ALGEBRAS[algebra] = fresh
    if earlier is not None and earlier.key != fresh.key:
        _EDITIONS[algebra] += 1
        forget()
    return fresh


def refresh(algebra: Counted) -> Doubt:
    """Forget all that is `derived` if the algebra has changed. It gives what could not be seen."""
    last = _ALGEBRAS.get(algebra)
    if last is None or not last.evidence.holds():
        last = _renew(algebra)
    return last.doubt


def edition(algebra: Counted) -> int:
    """How many times the algebra has been found to have changed."""
    refresh(algebra)
    return _EDITIONS[algebra]


def changeable(algebras: Iterable[Counted]) -> list[Counted]:
    """Those that need a `refresh` before each use, as their methods refer to variables."""
    return [
        algebra
        for algebra in dict.fromkeys(algebras)
        if Doubt.DATA in refresh(algebra) or _ALGEBRAS[algebra].evidence
    ]


class Guarded(Counted):
    """The type of algebras: setting an attribute of one forgets what was derived from it."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        self._was_written()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._was_written()

    def _was_written(self) -> None:
        for algebra, fingerprint in list(_ALGEBRAS.items()):
            if self in fingerprint.classes:
                _renew(algebra)


class Memo(Generic[R]):
    """Remembers `compute(function, *arguments)` for as long as the function's fingerprint stays.

    With a doubt that is not `tolerated`, or where calling the function changes what it reaches,
    it computes at every call.
    """

    def __init__(self, compute: Callable[..., R], tolerated: Doubt = Doubt.NONE) -> None:
        self._compute, self._tolerated = compute, tolerated
        self._entry: Callable[..., list[R]] = derived(lambda *key: [])

    def __call__(self, function: object, algebras: Iterable[Counted], *arguments: Hashable) -> R:
        """`algebras` are those of the function's operands, whose methods it may call."""
        hasty = self._tolerated is Doubt.NONE
        fingerprint = Fingerprint(function, *algebras, known=refresh, hasty=hasty)
        if fingerprint.doubt not in (Doubt.NONE, self._tolerated):
            return self._compute(function, *arguments)
        if entry := self._entry(fingerprint.key, *arguments):
            return entry[0]
        result = self._compute(function, *arguments)
        if fingerprint.evidence.holds():
            entry.append(result)
        return result
