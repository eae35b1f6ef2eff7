"""Products and sums of sparse matrices, which are given as their patterns and their values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gentensor._core.tensor import Tensor
from gentensor._data import halves, views
from gentensor._data.concatenation import concatenated
from gentensor._data.creation import alike
from gentensor._engine import routines, tracing
from gentensor._engine.recording import for_all_calls
from gentensor._ops.grouping.groupings import Grouping, picked
from gentensor._ops.grouping.segments import added_by
from gentensor._ops.grouping.sums import Operand, grouped_sum
from gentensor._ops.reducing.scans import cumsum
from gentensor._ops.shaping import ranges, shapes
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.scalars import promote
from gentensor.sparse import _patterns
from gentensor.sparse._patterns import Pattern

MOST_TERMS = 1 << 20
"""A product of two sparse matrices lists about so many of its terms at a time, or one row's."""


class Entries(NamedTuple):
    """The pattern is on the device of the values."""

    pattern: Pattern
    values: Tensor


def _sum_of_products(left: Operand, right: Operand, into: Grouping) -> Tensor:
    operands = [Operand(halves.widened(t), by) for t, by in (left, right)]
    product = tracing.trace_product(None, *(t._layout for t, _ in operands))
    stored = promote(left.tensor._layout.scalar, right.tensor._layout.scalar)
    return halves.rounded(grouped_sum(product, operands, into), stored)


def _mismatch(left: tuple[int, ...], right: tuple[int, ...]) -> ShapeError:
    return ShapeError(
        "a sparse product takes shapes (m, k) and (k, n), where a dense operand may be a vector "
        f"(k,) or have more axes in front; got {left} and {right}"
    )


def _with_dense(values: Tensor, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Both with the summed axis first. What one index picks from x is made adjacent."""
    moved = shapes.moveaxis(x, axis, 0)
    moved = moved if x.size == len(moved) else views.reshape(views.reshape(moved, -1), moved.shape)
    return views.reshape(values, (len(values), *[1] * (x.ndim - 1))), moved


def times_dense(a: Entries, x: Tensor) -> Tensor:
    """`a @ x`."""
    pattern, axis = a.pattern, max(x.ndim - 2, 0)
    if x.shape[axis : axis + 1] != pattern.shape[1:]:
        raise _mismatch(pattern.shape, x.shape)
    values, x = _with_dense(a.values, x, axis)
    result = _sum_of_products(Operand(values), Operand(x, pattern.columns), pattern.rows)
    return shapes.moveaxis(result, 0, axis).copy() if axis else result


def dense_times(x: Tensor, a: Entries) -> Tensor:
    """`x @ a`."""
    pattern, axis = a.pattern, x.ndim - 1
    if x.shape[-1:] != pattern.shape[:1]:
        raise _mismatch(x.shape, pattern.shape)
    values, x = _with_dense(a.values, x, axis)
    result = _sum_of_products(Operand(x, pattern.rows), Operand(values), pattern.columns)
    return shapes.moveaxis(result, 0, axis).copy() if axis else result


def _blocks(rows: Tensor, terms: Tensor) -> Iterator[slice]:
    """Cuts entries into blocks of whole rows, given the sorted row and the terms of each."""
    totals = cumsum(terms)
    count = totals[-1].item() // MOST_TERMS if len(totals) else 0
    limits = (ranges.indices(count, rows._device) + 1) * MOST_TERMS
    cut_rows = picked(rows, routines.count_below(totals, limits))
    cuts = sorted({0, *routines.count_below(rows, cut_rows).tolist()})
    return itertools.starmap(slice, itertools.pairwise([*cuts, len(rows)]))


def _by_rank(grouping: Grouping, ranks: Tensor) -> Tensor:
    return ranks if grouping.order is None else picked(grouping.order, ranks)


def times_sparse(a: Entries, b: Entries) -> Entries:
    """`a @ b`. Each entry of a meets those in one row of b."""
    left, right, device = a.pattern, b.pattern, a.values._device
    if left.shape[1] != right.shape[0]:
        raise _mismatch(left.shape, right.shape)
    shape = left.shape[0], right.shape[1]
    with for_all_calls(device):
        rows, inner = (left.rows.labels_by_rank(x) for x in (left.rows, left.columns))
        begins, ends = (right.rows.first_ranks(x) for x in (inner, inner + 1))
        blocks = _blocks(rows, ends - begins)
    patterns, values = [], []
    for block in blocks:
        with for_all_calls(device):
            ranks, owners = _patterns.spread(begins[block], ends[block])
            first, second = _by_rank(left.rows, owners + block.start), _by_rank(right.rows, ranks)
            coordinates = picked(left.rows.labels, first), picked(right.columns.labels, second)
            pattern, into = _patterns.merged(*coordinates, shape)
        x, y = (
            Operand(t, Grouping(entries, len(t), is_lasting=True))
            for t, entries in ((a.values, first), (b.values, second))
        )
        patterns.append(pattern)
        values.append(_sum_of_products(x, y, into))
    with for_all_calls(device):
        whole = Pattern.of_sorted(*_joined(patterns), shape)
    return Entries(whole, concatenated(values, 0))


def _joined(patterns: list[Pattern]) -> tuple[Tensor, Tensor]:
    rows, columns = zip(*((x.rows.labels, x.columns.labels) for x in patterns), strict=True)
    return concatenated(rows, 0), concatenated(columns, 0)


def plus(a: Entries, b: Entries) -> Entries:
    """`a + b`, which has the entries of both."""
    if a.pattern.shape != b.pattern.shape:
        raise ShapeError(
            f"sparse matrices add only if their shapes are equal, got {a.pattern.shape} and "
            f"{b.pattern.shape}"
        )
    if a.pattern.is_same(b.pattern):
        return Entries(a.pattern, a.values + b.values)
    with for_all_calls(a.values._device):
        pattern, into = _patterns.merged(*_joined([a.pattern, b.pattern]), a.pattern.shape)
    return Entries(pattern, added_by(concatenated(alike([a.values, b.values]), 0), into))
