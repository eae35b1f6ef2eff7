"""The containers in which a module's attributes may hold tensors and other modules."""

from __future__ import annotations

import dataclasses
from collections import UserList, deque
from collections.abc import (
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSequence,
    Reversible,
)
from functools import lru_cache
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor.algebras.protocol.nesting import Nested

T = TypeVar("T")

Path: TypeAlias = tuple[Hashable, ...]
"""An attribute's name, and then a key for each container on the way."""

_SEQUENCES = (list, tuple, deque, UserList)

WATCHED_ENTRIES = 256
"""How many of a container's last entries a call compares, so that a long one does not slow it."""

_ENTRIES_IN_ALL = 2 * WATCHED_ENTRIES
"""After how many entries of one attribute a call compares only the lengths of containers."""

_COST_OF_A_CONTAINER = 16
"""How many entries take about as long to compare as an empty container does."""

_SIZED = {list, deque, dict}


@lru_cache(maxsize=1024)
def _is_container_type(kind: type) -> bool:
    if issubclass(kind, Nested) or hasattr(kind, "_ledger"):  # A module may be a dataclass too.
        return False
    is_usual = issubclass(kind, (*_SEQUENCES, Mapping, SimpleNamespace, np.ndarray))
    return is_usual or dataclasses.is_dataclass(kind)


def is_container(value: object) -> bool:
    kind: type = type(value)
    return _is_container_type(kind) and (not isinstance(value, np.ndarray) or value.dtype == object)


def members(container: Any) -> list[tuple[Hashable, object]]:
    if isinstance(container, Mapping):
        return list(container.items())
    if isinstance(container, _SEQUENCES):
        return list(enumerate(container))
    if isinstance(container, np.ndarray):
        return list(enumerate(container.flat))
    if hasattr(container, "__dict__"):
        return list(vars(container).items())
    return [(f.name, getattr(container, f.name, None)) for f in dataclasses.fields(container)]


def contents(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    """The value and all that it holds, depth first. It does not go into modules."""
    pending, seen = [(path, value)], set()
    while pending:
        path, value = pending.pop()
        yield path, value
        if is_container(value) and id(value) not in seen:
            seen.add(id(value))
            pending += [((*path, key), member) for key, member in reversed(members(value))]


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, GenTensor):
        return [value]
    return [t for _, t in contents(value) if isinstance(t, GenTensor)]


def replaced(container: object, path: Path, value: object) -> object:
    """The container with a value at the end of a path. It is changed in place if it can be."""
    if not path:
        return value
    key: Any = path[0]
    entries = dict(members(container))
    member = replaced(entries[key], path[1:], value)
    if member is entries[key]:
        return container
    entries[key] = member
    if isinstance(container, tuple):
        return getattr(container, "_make", type(container))(entries.values())
    if isinstance(container, MutableSequence | MutableMapping):
        container[key] = member
    elif isinstance(container, Mapping):
        kind: Any = type(container)
        return kind(entries)
    elif isinstance(container, np.ndarray):
        container[np.unravel_index(key, container.shape)] = member
    else:
        object.__setattr__(container, key, member)
    return container


def _tail(items: Reversible[T], count: int) -> list[T]:
    """The last items, backwards. No Python runs meanwhile, so no other thread can add to them."""
    return list(islice(chain.from_iterable(map(reversed, [items])), count))


def _last_entries(container: object, count: int) -> dict[Hashable, object]:
    if type(container) is list and len(container) <= count:
        return dict(enumerate(container))
    if type(container) is dict and len(container) <= count:
        return container.copy()
    if isinstance(container, dict):
        return dict(_tail(container.items(), count))
    if isinstance(container, _SEQUENCES):
        places = range(len(container) - 1, -1, -1)
        return dict(zip(places, _tail(container, count), strict=False))
    if isinstance(container, Mapping | np.ndarray):  # Reading those may take any time.
        return {}
    return dict(members(container))


def _size(container: object) -> int:
    return len(container) if isinstance(container, (dict, *_SEQUENCES)) else 0


def _containers_among(values: Collection[object]) -> Collection[object]:
    kinds = set(map(type, values))
    if kinds <= _SIZED:
        return values
    return list(filter(is_container, values)) if any(map(_is_container_type, kinds)) else ()


class Snapshot:
    """What a container, and those inside it, hold at one moment.

    The outermost are compared entry by entry, up to a limit for them all. Of the rest, only what
    is added at the end of a list, deque or dict is noticed.
    """

    def __init__(self, container: object) -> None:
        self._before: dict[int, tuple[object, int, dict[Hashable, object]]] = {}
        pending, budget = deque([container]), _ENTRIES_IN_ALL
        while pending and budget > 0:
            container = pending.popleft()
            if id(container) not in self._before:
                entries = _last_entries(container, WATCHED_ENTRIES)
                self._before[id(container)] = container, _size(container), entries
                budget -= _COST_OF_A_CONTAINER + len(entries)
                pending += _containers_among(entries.values())
        self._rest: list[Any] = []
        if pending:
            self._rest = [each for each in pending if type(each) in _SIZED]
            self._sizes = list(map(len, self._rest))

    def values(self) -> list[object]:
        """The entries that it compares. None stands for an empty container."""
        entries = (before.values() or [None] for _, _, before in self._before.values())
        return list(chain.from_iterable(entries))

    def changes(self) -> Iterable[tuple[object, object]]:
        """Each value that has been put in since, after the one that had its key, or None."""
        for container, size, before in self._before.values():
            now = _last_entries(container, max(0, WATCHED_ENTRIES + _size(container) - size))
            if added := set(map(id, now.values())).difference(map(id, before.values())):
                yield from ((before.get(key), x) for key, x in now.items() if id(x) in added)
        if self._rest and list(map(len, self._rest)) != self._sizes:
            for grown, size in zip(self._rest, self._sizes, strict=True):
                for x in _last_entries(grown, max(0, len(grown) - size)).values():
                    yield None, x
