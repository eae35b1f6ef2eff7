"""What a walk has read, kept so that it can be read again far more quickly than it was found."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import TypeVar

T = TypeVar("T")

_END = (object(),)
"""Parts the collections, so that an item that moves to the next one is noticed."""


class Evidence:
    """Reads of things that can change. `holds` tells whether each would give the same now."""

    def __init__(self) -> None:
        self._reads: list[Callable[[], object]] = []
        self._results: list[object] = []
        self._collections: list[Iterable[object]] = []
        self._items: list[object] = []
        self._summaries: list[tuple[Callable[[], Hashable], Hashable]] = []

    def __bool__(self) -> bool:
        return bool(self._reads or self._collections or self._summaries)

    def read(self, read: Callable[[], T]) -> T:
        """A value, which must stay the very same object."""
        result = read()
        self._reads.append(read)
        self._results.append(result)
        return result

    def items(self, collection: Iterable[T]) -> list[T]:
        """The items of a collection or a view of one, which must stay the very same objects."""
        items = list(collection)
        self._collections += (collection, _END)
        self._items += (*items, *_END)
        return items

    def summary(self, summarise: Callable[[], Hashable]) -> Hashable:
        """A summary of some contents, which must stay equal."""
        result = summarise()
        self._summaries.append((summarise, result))
        return result

    def holds(self) -> bool:
        if self._collections:
            items = list(chain.from_iterable(self._collections))
            if len(items) != len(self._items) or not all(map(operator.is_, items, self._items)):
                return False
        for summarise, result in self._summaries:
            if summarise() != result:
                return False
        return all(map(operator.is_, map(operator.call, self._reads), self._results))
