"""Where the entries of a sparse matrix are. Memory follows their number, whatever the shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import cached_property, reduce

from gentensor._core.tensor import Tensor
from gentensor._data.filling import full
from gentensor._engine import routines
from gentensor._engine.recording import for_all_calls
from gentensor._ops.grouping.groupings import KEY_BITS, Grouping, Runs, picked, stable_order
from gentensor._ops.reducing.scans import cumsum
from gentensor._ops.shaping import ranges
from gentensor.kernels.runtime.device import Device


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
        if self.rows.device is device:
            return self
        if device not in self._copies:
            with for_all_calls(device):
                moved = (self.rows.to(device), self.columns.to(device))
            self._copies[device] = Pattern(*moved, self.is_transposed)
        return self._copies[device]


def distinct(keys: Sequence[Tensor], counts: Sequence[int]) -> tuple[Tensor, Grouping]:
    """The first entry with each distinct tuple of keys, in order, and the entries grouped by those.

    Each key is below its count.
    """
    size, device = len(keys[0]), keys[0]._device
    order = stable_order(keys[-1], counts[-1])
    for key, count in zip(keys[-2::-1], counts[-2::-1], strict=True):
        order = picked(order, stable_order(picked(key, order), count))
    is_edge = full(size + 1, True, device=device)
    changes = (key[1:] != key[:-1] for key in (picked(key, order) for key in keys))
    is_edge[1:-1] = reduce(operator.or_, changes)
    (starts,) = routines.nonzero(is_edge)
    return picked(order, starts[:-1]), Runs(order, starts)


def merged(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> tuple[Pattern, Grouping]:
    """The pattern of some coordinates that may repeat, and the entry that each belongs to."""
    places = math.prod(shape)
    if places.bit_length() + len(rows).bit_length() <= KEY_BITS:
        firsts, grouping = distinct([rows * shape[1] + columns], [places])
    else:
        firsts, grouping = distinct([rows, columns], shape)
    return Pattern.of_sorted(picked(rows, firsts), picked(columns, firsts), shape), grouping


def spread(begins: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """All the numbers in some ranges, and for each the number of its range."""
    totals = cumsum(ends - begins)
    ranks = ranges.indices(totals[-1].item() if len(totals) else 0, begins._device)
    owners = routines.count_below(totals, ranks + 1)
    return ranks + picked(ends - totals, owners), owners
