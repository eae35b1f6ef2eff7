"""Entries that each have a label, and the order and the runs that gather equal labels."""

from __future__ import annotations

import operator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from weakref import WeakKeyDictionary

from gentensor._core.tensor import Tensor
from gentensor._data import copying, maps
from gentensor._engine import memory, routines
from gentensor._engine.recording import for_all_calls
from gentensor._ops.shaping import gathering, ranges
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.nodes import Node

KEY_BITS = 62
"""Integers that have no more bits between them are sorted as one."""


def picked(t: Tensor, places: Tensor | None) -> Tensor:
    """The subtensors at some places along the first axis, or for None at all of them."""
    return t if places is None else gathering.along(t, places, 0)


def _key(label: Node, position: Node, span: Node) -> Node:
    return label * span + position


def stable_order(labels: Tensor, count: int) -> Tensor:
    """The order that sorts labels below `count`, and keeps equal ones as they are."""
    size, device = len(labels), labels._device
    if count.bit_length() + size.bit_length() > KEY_BITS:
        return routines.argsort(labels, 0)
    span = 1 << size.bit_length()
    positions = ranges.counting(size, device)
    keys = maps.of_tensors(_key, labels, positions, memory.constant(span, device))
    return maps.of_tensors(operator.and_, routines.sort(keys), memory.constant(span - 1, device))


class Grouping:
    """A label from 0 to `count - 1` for each entry, or a negative one for an entry to leave out.

    Nothing may write to the labels. What follows from them is worked out when it is first needed.
    If the grouping `is_lasting`, that is also kept between the calls of a compiled function.
    """

    def __init__(
        self, labels: Tensor, count: int, *, is_sorted: bool = False, is_lasting: bool = False
    ) -> None:
        self.count, self.size, self.device = count, len(labels), labels._device
        self._labels = labels
        self._is_sorted, self._is_lasting = is_sorted, is_lasting
        self._others: WeakKeyDictionary[Grouping, Tensor] = WeakKeyDictionary()

    @property
    def labels(self) -> Tensor:
        return self._labels

    def to(self, device: Device) -> Grouping:
        labels = copying.to(self.labels, device)
        return Grouping(labels, self.count, is_sorted=self._is_sorted, is_lasting=self._is_lasting)

    def _working(self) -> AbstractContextManager[None]:
        return for_all_calls(self.device) if self._is_lasting else nullcontext()

    @cached_property
    def order(self) -> Tensor | None:
        """The entry at each rank, once they are sorted by label. None if they are already."""
        if self._is_sorted:
            return None
        with self._working():
            return stable_order(self.labels, self.count)

    def labels_by_rank(self, other: Grouping) -> Tensor:
        """Those that another grouping, or this one, gives to the entries in this one's order."""
        if other not in self._others:
            with self._working():
                self._others[other] = picked(other.labels, self.order)
        return self._others[other]

    @cached_property
    def starts(self) -> Tensor:
        """The first rank of each label, and then the number of entries."""
        with self._working():
            every = ranges.indices(self.count + 1, self.device)
            return routines.count_below(self.labels_by_rank(self), every)

    def first_ranks(self, labels: Tensor) -> Tensor:
        """`starts` at some labels, without making it if it would outweigh them and the entries."""
        if self.count <= self.size + len(labels):
            return picked(self.starts, labels)
        return routines.count_below(self.labels_by_rank(self), labels)


class Runs(Grouping):
    """A lasting grouping whose order and starts are known. Only a gradient needs its labels."""

    def __init__(self, order: Tensor, starts: Tensor) -> None:
        super().__init__(order, len(starts) - 1, is_lasting=True)
        self.order = self._order = order
        self.starts = starts

    @cached_property
    def labels(self) -> Tensor:
        with self._working():
            ranks = stable_order(self._order, self.size)
            by_rank = routines.count_below(
                self.starts[1:], ranges.indices(self.size, self.device) + 1
            )
            return picked(by_rank, ranks)
