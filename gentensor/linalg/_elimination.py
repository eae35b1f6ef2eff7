"""Gaussian elimination, in place and off the tape, on a batch of matrices `(batch, m, n)`.

Both the factorisation and the triangular solves halve their problem, so that nearly all the work
is matrix products. Only blocks of a few columns go a column at a time.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._guard.memory import derived
from gentensor._ops import mapping, operands, products, ranges, reductions, shapes, tracing, views
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol import inverse, magnitude, unit_scale, where
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.numeric import is_nonzero
from gentensor.kernels import graph as graphs
from gentensor.kernels.device import Array, Device
from gentensor.kernels.loops import Nest, Shape, counters
from gentensor.kernels.nodes import Node, cast, constant, select
from gentensor.kernels.programs import Fold, Monoid
from gentensor.kernels.scalars import FLOAT64, INT64
from gentensor.linalg._divisors import check_pivots
from gentensor.linalg._matrices import Method, diagonal, identity, method_for, with_differential

_BLOCK = 16


def _times_reversed(a: Any, b: Any) -> Any:
    return b * a


def less_product(x: Any, a: Any, b: Any) -> Any:
    return x - a * b


def _less_reversed(x: Any, a: Any, b: Any) -> Any:
    return x - b * a


def _nonzero(pivot: Any) -> Any:
    return where(is_nonzero(pivot), pivot, pivot**0)


def _over(x: Any, pivot: Any) -> Any:
    return x / _nonzero(pivot)


def _under(x: Any, pivot: Any) -> Any:
    if is_real(pivot):
        return _over(x, pivot)
    scale = unit_scale(pivot)  # The inverse of a tiny pivot would overflow.
    return inverse(_nonzero(pivot) * scale) * (x * scale)


def pivot_score(layout: Layout) -> Callable[[Any], Any]:
    """How good a pivot an element is. The first of the best is taken, and 0 is of no use."""
    return magnitude if method_for(layout) is Method.LARGEST_PIVOT else is_nonzero


@derived
def _search(layout: Layout) -> Fold:
    """From elements and their places, the best score and the first place that has it."""
    score = tracing.trace_once(pivot_score(layout), (layout,)).graph
    scalar = score.outputs[0].type
    slot = graphs.Slot(scalar if scalar.objects or scalar.wide else FLOAT64, 2)

    def better(a: list[Node], b: list[Node]) -> list[list[Node]]:
        wins = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1])) | (b[0] != b[0])
        return [[select(wins, y, x) for x, y in zip(a, b, strict=True)]]

    def term(x: list[Node], place: list[Node]) -> list[list[Node]]:
        return [[ordered(cast(node, slot.type)) for node in (*score(x)[0], *place)]]

    def ordered(size: Node) -> Node:
        """Among complex objects, only what `abs` gives can be compared."""
        return abs(size) if scalar.objects else size

    one, zero = (partial(constant, n, slot.type) for n in (1, 0))
    start = graphs.trace(lambda: [[-ordered(one()), ordered(zero())]])
    monoid = Monoid(graphs.trace(better, slot, slot), start, True, True)
    return Fold(graphs.trace(term, layout.slot, graphs.Slot(INT64, 1)), monoid)


@lru_cache(maxsize=4096)
def _search_nest(batch: int, rows: int) -> Nest:
    matrix, row = counters(2)
    return Nest((batch, rows), ((matrix, row), (row,), (matrix,)))


class Eliminator:
    """Works on the arrays of one algebra. If `mirrored`, every product has its factors swapped.

    Solving x a = b is solving the transposed system with mirrored products.
    """

    def __init__(self, layout: Layout, device: Device, mirrored: bool = False) -> None:
        self.layout, self.device = layout, device
        self._product: Any = tracing.Pure(_times_reversed if mirrored else operator.mul)
        self._subtract = tracing.trace_once(operator.sub, (layout,) * 2)
        self._update = tracing.trace_once(
            _less_reversed if mirrored else less_product, (layout,) * 3
        )
        over, under = (tracing.trace_once(f, (layout,) * 2) for f in (_over, _under))
        self._divide_right, self._divide_left = (under, over) if mirrored else (over, under)

    def _tensor(self, array: Array) -> Tensor:
        return GenTensor(array, self.layout, self.device)

    def _change(self, function: Traced, target: Array, *others: Array) -> None:
        """`target = function(target, *others)`"""
        arrays = [target, *others, target]
        if function.failures:
            results = mapping.broadcast(function, [*map(self._tensor, arrays[:-1])])
            self.device.assign(target, results._array)
        else:
            self.device.map(function.program, arrays)

    def _less_matmul(self, target: Array, a: Array, b: Array) -> None:
        product = products.matmul(self._tensor(a), self._tensor(b), product=self._product)
        self._change(self._subtract, target, product._array)

    def substitute(self, triangle: Array, b: Array, unit: bool) -> None:
        """Replace b by the x with `lower x = b`. If `unit`, the diagonal counts as ones.

        Otherwise the triangle's rows are first divided, in place, so that it does.
        """
        n = triangle.shape[1]
        if not unit:
            pivots = diagonal(self._tensor(triangle))._array[:, :, None]
            self._change(self._divide_left, triangle, pivots)
            self._change(self._divide_left, b, pivots)
        if n <= _BLOCK:
            for k in range(1, n):
                self._change(self._update, b[:, k:], triangle[:, k:, k - 1 : k], b[:, k - 1 : k])
            return
        half = _half(n)
        self.substitute(triangle[:, :half, :half], b[:, :half], unit=True)
        self._less_matmul(b[:, half:], triangle[:, half:, :half], b[:, :half])
        self.substitute(triangle[:, half:, half:], b[:, half:], unit=True)

    def factor(self, a: Array) -> tuple[Array, Array]:
        """Replace a by its two triangles. Gives the order of its rows, and each pivot's row."""
        (batch, m, n, _), xp = a.shape, self.device.xp
        with self.device.current():
            order = xp.tile(xp.arange(m, dtype=np.int64), (batch, 1))
            pivots = xp.empty((batch, min(m, n)), np.int64)
            self._factor(a, order, pivots, 0, min(m, n))
        if n > m:
            self.substitute(a[:, :, :m], a[:, :, m:], unit=True)
        return order, pivots

    def _factor(self, a: Array, order: Array, pivots: Array, start: int, stop: int) -> None:
        if stop - start <= _BLOCK:
            self._factor_block(a, order, pivots, start, stop)
            return
        middle = start + _half(stop - start)
        first, second = slice(start, middle), slice(middle, stop)
        self._factor(a, order, pivots, start, middle)
        self.substitute(a[:, first, first], a[:, first, second], unit=True)
        self._less_matmul(a[:, middle:, second], a[:, middle:, first], a[:, first, second])
        self._factor(a, order, pivots, middle, stop)

    def _factor_block(self, a: Array, order: Array, pivots: Array, start: int, stop: int) -> None:
        """It works on a copy whose columns lie along memory, where vectors can run down them."""
        device, xp, search = self.device, self.device.xp, _search(self.layout)
        block = xp.array(a[:, start:, start:stop].swapaxes(1, 2), order="C")
        batch, width, rows, _ = block.shape
        matrices, places = xp.arange(batch), xp.arange(rows, dtype=np.int64)[:, None]
        best, moved = device.empty((batch,), search.outputs[0]), xp.tile(places.T, (batch, 1))
        found, lines = pivots[:, start:stop], block.swapaxes(1, 2)
        for k in range(width):
            device.run(search, _search_nest(batch, rows - k), [block[:, k, k:], places[k:], best])
            found[:, k] = best[:, best.shape[1] // 2]
            # One matrix has one row to swap, which a plain index finds far sooner than an array.
            chosen = (slice(None), int(found[0, k])) if batch == 1 else (matrices, found[:, k])
            for array in (lines, moved):
                array[:, k], array[chosen] = array[chosen].copy(), array[:, k].copy()
            below, beside = block[:, k : k + 1, k + 1 :], block[:, k + 1 :, k : k + 1]
            self._change(self._divide_right, below, block[:, k : k + 1, k : k + 1])
            self._change(self._update, block[:, k + 1 :, k + 1 :], below, beside)
        matrix, row = xp.nonzero(moved != places.T)
        for array in (a, order):
            array[matrix, start + row] = array[matrix, start + moved[matrix, row]]
        a[:, start:, start:stop] = lines
        found += start


def _half(n: int) -> int:
    return -(-n // (2 * _BLOCK)) * _BLOCK


def batched(t: Tensor, batch: Shape | None = None) -> Tensor:
    """A copy with exactly one batch axis."""
    batch = t.shape[:-2] if batch is None else batch
    copy = views.broadcast_to(t.detach(), (*batch, *t.shape[-2:])).forward()
    return copy.reshape(math.prod(batch), *t.shape[-2:])


def factored(name: str, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both triangles in one matrix, the order of the rows, and whether that order is odd."""
    packed, batch, device = batched(a), a.shape[:-2], a._device
    found = Eliminator(a._layout, device).factor(packed._array)
    check_pivots(name, diagonal(packed))
    order, pivots = (GenTensor[Any](x[..., None], layout_for((), INT64), device) for x in found)
    swaps = reductions.sum(pivots != ranges.positions(pivots, -1), -1)
    return packed.reshape(a.shape), order.reshape(a.shape[:-1]), (swaps % 2 == 1).reshape(batch)


def solve_triangular(
    triangle: Tensor, b: Tensor, *, upper: bool = False, unit: bool = False, right: bool = False
) -> Tensor:
    """The x with `triangle x = b`, or from the `right` with `x triangle = b`. It is recorded."""

    def compute(triangle: Tensor, b: Tensor) -> list[Tensor]:
        triangle, b = (triangle.mT, b.mT) if right else (triangle, b)
        batch = operands.broadcast_shape(triangle.shape[:-2], b.shape[:-2])
        t, x = batched(triangle, batch)._array, batched(b, batch)
        arrays = (t[:, ::-1, ::-1], x._array[:, ::-1]) if upper != right else (t, x._array)
        Eliminator(b._layout, b._device, right).substitute(*arrays, unit)
        x = x.reshape(*batch, *b.shape[-2:])
        return [x.mT if right else x]

    def differential(known: list[Tensor], change: Tensor, db: Tensor) -> list[Tensor]:
        change = shapes.triu(change, unit) if upper else shapes.tril(change, -unit)
        x, triangle = known
        one = identity(triangle.shape[-1], triangle)
        undo = solve_triangular(triangle, one, upper=upper, unit=unit, right=right)
        return [(db - x @ change) @ undo if right else undo @ (db - change @ x)]

    return with_differential("solve", [triangle, b], compute, differential, reads=[triangle])[0]
