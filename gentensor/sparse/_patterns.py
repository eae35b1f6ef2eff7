"""Where the entries of a sparse matrix are. Memory follows their number, whatever the shape."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from gentensor._core.tensor import Tensor
from gentensor._data import maps
from gentensor._engine import memory, routines
from gentensor._engine.recording import for_all_calls
from gentensor._ops.grouping.groupings import Grouping, picked, stable_order
from gentensor._ops.reducing.scans import cumsum
from gentensor._ops.shaping import gathering, ranges
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.nodes import Node


class Pattern:
    """The row and the column of each entry. No two have both the same, and it never changes.

    The entries go by row and then by column, or the other way round if it `is_transposed`.
    """

    def __init__(self, rows: Grouping, columns: Grouping, is_transposed: bool = False) -> None:
        self.rows, self.columns, self.is_transposed = rows, columns, is_transposed
        self.shape = rows.count, columns.count
        self._copies: dict[Device, Pattern] = {}

    @classmethod
    def of_sorted(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> Pattern:
        return cls(
            Grouping(rows, shape[0], is_sorted=True, is_lasting=True),
            Grouping(columns, shape[1], is_lasting=True),
        )

    @cached_property
    def transposed(self) -> Pattern:
        return Pattern(self.columns, self.rows, not self.is_transposed)

    def is_same(self, other: Pattern) -> bool:
        return self.rows is other.rows and self.columns is other.columns

    def on(self, device: Device) -> Pattern:
        """The pattern for values that are on a device."""
        if self.rows.labels._device is device:
            return self
        if device not in self._copies:
            with for_all_calls(device):
                moved = (self.rows.to(device), self.columns.to(device))
            self._copies[device] = Pattern(*moved, self.is_transposed)
        return self._copies[device]


def _begins_run(rank: Node, *keys: Node) -> Node:
    """The keys are in pairs, of an entry's and of that before it."""
    begins: Node = rank == 0
    for key, before in zip(keys[::2], keys[1::2], strict=True):
        begins = begins | (key != before)
    return begins


def distinct(keys: Sequence[Tensor], counts: Sequence[int]) -> tuple[list[Tensor], Grouping]:
    """The distinct tuples of some keys, in order, and for each entry the number of its own.

    Each key is below its count.
    """
    size, device = len(keys[0]), keys[0]._device
    order = stable_order(keys[-1], counts[-1])
    for key, count in zip(keys[-2::-1], counts[-2::-1], strict=True):
        order = picked(order, stable_order(picked(key, order), count))
    ranks = ranges.counting(size, device)
    before = picked(order, ranks - 1)  # A gather clamps the first.
    pairs = [picked(key, places) for key in keys for places in (order, before)]
    begins = maps.of_tensors(_begins_run, ranks, *pairs)
    (firsts,) = routines.nonzero(begins)
    labels = memory.empty((size,), memory.INDICES, device)
    gathering.scatter(labels, [order], cumsum(begins) - 1)
    grouping = Grouping(labels, len(firsts), is_lasting=True)
    grouping.order = order
    return [picked(key, firsts) for key in pairs[::2]], grouping


def merged(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> tuple[Pattern, Grouping]:
    """The pattern of some coordinates that may repeat, and the entry that each belongs to."""
    (own_rows, own_columns), grouping = distinct([rows, columns], shape)
    return Pattern.of_sorted(own_rows, own_columns, shape), grouping


def spread(begins: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """All the numbers in some ranges, and for each the number of its range."""
    totals = cumsum(ends - begins)
    ranks = ranges.indices(totals[-1].item() if len(totals) else 0, begins._device)
    owners = routines.count_below(totals, ranks + 1)
    return ranks + picked(ends - totals, owners), owners
