"""Gaussian elimination, in place and off the tape, on a batch of matrices `(batch, m, n)`.

Both the factorisation and the triangular solves halve their problem, so that nearly all the work
is matrix products. Only blocks of a few columns go a column at a time.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial

from gentensor._core.axes import broadcast_shape
from gentensor._core.operations import Binary
from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._data.concatenation import concatenated
from gentensor._engine import memory, moving, tracing
from gentensor._engine.calls import Part, Parts, Series
from gentensor._engine.door import copying, submit
from gentensor._engine.tracing import Traced
from gentensor._guard.memory import derived
from gentensor._ops.contracting import products
from gentensor._ops.reducing import reductions, scanning
from gentensor._ops.shaping import gathering, ranges, shapes
from gentensor.algebras.protocol import inverse, magnitude, unit_scale, where
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.numeric import is_nonzero
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.programs.loops import Index, Nest, Shape, ceil_div, counters
from gentensor.kernels.programs.primitives import Fold, Gather, Map, Monoid
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import Node, cast, constant, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64
from gentensor.linalg._divisors import check_pivots
from gentensor.linalg._matrices import Method, diagonal, identity, method_for, with_differential

_BLOCK = 16


def _times_reversed(a: Value, b: Value) -> Value:
    return b * a


def less_product(x: Value, a: Value, b: Value) -> Value:
    return x - a * b


def _less_reversed(x: Value, a: Value, b: Value) -> Value:
    return x - b * a


def _nonzero(pivot: Value) -> Value:
    can_divide: Condition = is_nonzero(pivot)
    return where(can_divide, pivot, pivot**0)


def _over(x: Value, pivot: Value) -> Value:
    return x / _nonzero(pivot)


def _under(x: Value, pivot: Value) -> Value:
    if is_real(pivot):
        return _over(x, pivot)
    scale = unit_scale(pivot)  # The inverse of a tiny pivot would overflow.
    return inverse(_nonzero(pivot) * scale) * (x * scale)


def pivot_score(layout: Layout) -> Callable[[Value], object]:
    """How good a pivot an element is. The first of the best is taken, and 0 is of no use."""
    return magnitude if method_for(layout) is Method.LARGEST_PIVOT else is_nonzero


@derived
def _search(layout: Layout) -> tuple[Fold, Map, Layout]:
    """A fold of elements and their places into the best score and the first place that has it.

    A map that takes the place out of that pair comes with it, and the pair's layout.
    """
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
    place = Map(graphs.trace(lambda best: [[cast(best[1], INT64)]], slot))
    search = Fold(graphs.trace(term, layout.slot, graphs.Slot(INT64, 1)), monoid)
    return search, place, layout_for((plain_vector(2),), slot.type)


@derived
def _elimination(layout: Layout, divide: Traced, update: Traced, shape: Shape) -> Parts:
    """The calls that factor a block `(batch, columns, rows)`, for `Eliminator._eliminate`.

    Their nests reach parts of the block in far less time than taking views would.
    """
    block, by_row, places, best, found, fetched = range(6)
    search, place_of_best, _ = _search(layout)
    displace = tracing.trace_once(_if_pivot, (memory.INDICES, memory.INDICES, layout, layout))
    (batch, columns, rows), (matrix, column, row) = shape, counters(3)
    parts = []
    for k in range(columns):
        own, below, beside, left = Index(k), row + (k + 1), column + (k + 1), rows - k - 1
        pivot, lower, entry = (matrix, own), (matrix, column, below), (matrix, column)
        top, multipliers, trailing = (*entry, own), (matrix, own, below), (matrix, beside, below)
        searching = Nest((batch, 1, rows - k), ((matrix, own, row + k), (row + k,), (matrix,)))
        fetching = Nest((batch, columns), ((Index(), *entry), pivot, entry))
        displacing = Nest((batch, columns, left), ((below,), pivot, top, lower, lower))
        dividing = Nest((batch, 1, left), (multipliers, pivot, multipliers))
        updating = Nest(
            (batch, columns - k - 1, left), (trailing, multipliers, (matrix, beside), trailing)
        )
        parts += [
            Part(search, searching, (block, places), (best,)),
            Part(place_of_best, Nest((batch,), ((matrix,), pivot)), (best,), (found,)),
            Part(Gather(stored(layout.slot)), fetching, (by_row, found), (fetched,)),
            Part(displace.program, displacing, (places, found, block, block), (block,)),
            Part(copying(layout), Nest((batch, columns), (entry, top)), (fetched,), (block,)),
            Part(divide.program, dividing, (block, fetched), (block,), divide.checks),
            Part(update.program, updating, (block, block, fetched), (block,), update.checks),
        ]
    return Parts(parts)


@lru_cache(maxsize=1024)
def _substitution(update: Traced, batch: int, rows: int, columns: int) -> Parts:
    """For each k, the rows of b from k on lose their multiples of the row before them."""
    (triangle, b), (matrix, row, column), parts = range(2), counters(3), []
    for k in range(1, rows):
        rest, solved = (matrix, row + k, column), Index(k - 1)
        accesses = (rest, (matrix, row + k, solved), (matrix, solved, column), rest)
        nest = Nest((batch, rows - k, columns), accesses)
        parts.append(Part(update.program, nest, (b, triangle, b), (b,), update.checks))
    return Parts(parts)


def _if_pivot(place: Node, pivot: Node, displaced: object, x: object) -> object:
    return where(place == pivot, displaced, x)


def _before_swap(place: Node, k: Node, pivot: Node) -> Node:
    return select(place == k, pivot, select(place == pivot, k, place))


def _origins(places: Tensor, pivots: Tensor) -> Tensor:
    """Where the rows at `places`, of shape `(count, batch)`, were before the pivots' swaps."""
    shape = (pivots.shape[1], *places.shape)
    swaps = ranges.indices(shape[0], places._device)[:, None, None], pivots.T[:, None]
    step = tracing.trace_once(_before_swap, (memory.INDICES,) * 3)
    backward = [views.broadcast_to(t[::-1], shape) for t in swaps]
    return scanning.last_state(step, [places], backward)[0]


def _swap_rows(a: Tensor, pivots: Tensor) -> None:
    """Swap each of a's first rows with its pivot's in turn. Only the rows that change move."""
    batch, count = pivots.shape
    first = views.broadcast_to(ranges.indices(count, a._device)[:, None], (count, batch))
    places, by_row = concatenated([first, pivots.T], 0), views.permute_dims(a, (1, 0, 2))
    moved = gathering.gather(by_row, [_origins(places, pivots)[..., None]])
    gathering.scatter(by_row, [places[..., None]], moved)


def _part(t: Tensor, *key: slice) -> Tensor:
    """The same part of each matrix."""
    return memory.part(t, (slice(None), *key))


class Eliminator:
    """Works on the tensors of one algebra. If `mirrored`, every product has its factors swapped.

    Solving x a = b is solving the transposed system with mirrored products.
    """

    def __init__(self, layout: Layout, mirrored: bool = False) -> None:
        self.layout = layout
        self._product: Binary = tracing.Pure(_times_reversed if mirrored else operator.mul)
        self._subtract = tracing.trace_once(operator.sub, (layout,) * 2)
        self._update = tracing.trace_once(
            _less_reversed if mirrored else less_product, (layout,) * 3
        )
        over, under = (tracing.trace_once(f, (layout,) * 2) for f in (_over, _under))
        self._divide_right, self._divide_left = (under, over) if mirrored else (over, under)

    def _less_matmul(self, target: Tensor, a: Tensor, b: Tensor) -> None:
        product = products.matmul(a, b, product=self._product)
        maps.run_into(self._subtract, [target, product], [target])

    def substitute(self, triangle: Tensor, b: Tensor, unit: bool) -> None:
        """Replace b by the x with `lower x = b`. If `unit`, the diagonal counts as ones.

        Otherwise the triangle's rows are first divided, in place, so that it does.
        """
        n, update = triangle.shape[1], self._update
        if not unit:
            pivots = diagonal(triangle)[:, :, None]
            for rows in (triangle, b):
                maps.run_into(self._divide_left, [rows, pivots], [rows])
        if n <= _BLOCK:
            submit(Series(_substitution(update, *b.shape), (triangle, b)))
            return
        first, second = slice(_half(n)), slice(_half(n), None)
        solved, rest = _part(b, first), _part(b, second)
        self.substitute(_part(triangle, first, first), solved, unit=True)
        self._less_matmul(rest, _part(triangle, second, first), solved)
        self.substitute(_part(triangle, second, second), rest, unit=True)

    def factor(self, a: Tensor) -> Tensor:
        """Replace a by its two triangles. Gives the row that each pivot was swapped from."""
        batch, m, n = a.shape
        pivots = memory.empty((batch, min(m, n)), memory.INDICES, a._device)
        self._factor(a, pivots, 0, min(m, n))
        if n > m:
            every = slice(None)
            self.substitute(_part(a, every, slice(m)), _part(a, every, slice(m, None)), unit=True)
        return pivots

    def _factor(self, a: Tensor, pivots: Tensor, start: int, stop: int) -> None:
        if stop - start <= _BLOCK:
            self._factor_block(a, pivots, start, stop)
            return
        middle = start + _half(stop - start)
        first, second, below = slice(start, middle), slice(middle, stop), slice(middle, None)
        self._factor(a, pivots, start, middle)
        self.substitute(_part(a, first, first), _part(a, first, second), unit=True)
        self._less_matmul(_part(a, below, second), _part(a, below, first), _part(a, first, second))
        self._factor(a, pivots, middle, stop)

    def _factor_block(self, a: Tensor, pivots: Tensor, start: int, stop: int) -> None:
        """It works on a copy whose columns lie along memory, where vectors can run down them."""
        own = _part(a, slice(start, None), slice(start, stop))
        block = moving.copied(own.mT, a._device)
        found = self._eliminate(block)
        if own.shape[-1] < a.shape[-1]:
            _swap_rows(_part(a, slice(start, None)), found)
        moving.copy_into(own, block.mT)
        moving.copy_into(
            _part(pivots, slice(start, stop)), found + memory.constant(start, a._device)
        )

    def _eliminate(self, block: Tensor) -> Tensor:
        """Factor a block `(batch, columns, rows)` in place, and give each pivot's row."""
        (batch, columns, rows), layout, device = block.shape, self.layout, block._device
        places, by_row = ranges.indices(rows, device), views.permute_dims(block, (2, 0, 1))
        best = memory.empty((batch,), _search(layout)[2], device)
        found = memory.empty((batch, columns), memory.INDICES, device)
        row = memory.empty((batch, columns), layout, device)
        parts = _elimination(layout, self._divide_right, self._update, block.shape)
        submit(Series(parts, (block, by_row, places, best, found, row)))
        return found


def _half(n: int) -> int:
    return ceil_div(n, 2 * _BLOCK) * _BLOCK


def batched(t: Tensor, batch: Shape | None = None) -> Tensor:
    """A copy with exactly one batch axis."""
    batch = t.shape[:-2] if batch is None else batch
    copy = views.broadcast_to(t.detach(), (*batch, *t.shape[-2:])).forward()
    return copy.reshape(math.prod(batch), *t.shape[-2:])


def eliminated(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both triangles in one matrix, the order of the rows, and whether that order is odd."""
    packed, m = batched(a), a.shape[-2]
    pivots = Eliminator(a._layout).factor(packed)
    rows = views.broadcast_to(ranges.indices(m, a._device)[:, None], (m, len(packed)))
    order = _origins(rows, pivots).T.reshape(a.shape[:-1])
    swaps = reductions.sum(pivots != ranges.positions(pivots, -1), -1)
    return packed.reshape(a.shape), order, (swaps % 2 == 1).reshape(a.shape[:-2])


def factored(name: str, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`eliminated`, with a check of the pivots that were divided by."""
    packed, order, is_odd = eliminated(a)
    check_pivots(name, diagonal(packed))
    return packed, order, is_odd


def solve_triangular(
    triangle: Tensor, b: Tensor, *, upper: bool = False, unit: bool = False, right: bool = False
) -> Tensor:
    """The x with `triangle x = b`, or from the `right` with `x triangle = b`. It is recorded."""

    def compute(triangle: Tensor, b: Tensor) -> list[Tensor]:
        triangle, b = (triangle.mT, b.mT) if right else (triangle, b)
        batch = broadcast_shape(triangle.shape[:-2], b.shape[:-2])
        t, x = batched(triangle, batch), batched(b, batch)
        system = (t[:, ::-1, ::-1], x[:, ::-1]) if upper != right else (t, x)
        Eliminator(b._layout, right).substitute(*system, unit)
        x = x.reshape(*batch, *b.shape[-2:])
        return [x.mT if right else x]

    def differential(known: list[Tensor], change: Tensor, db: Tensor) -> list[Tensor]:
        change = shapes.triu(change, unit) if upper else shapes.tril(change, -unit)
        x, triangle = known
        one = identity(triangle.shape[-1], triangle)
        undo = solve_triangular(triangle, one, upper=upper, unit=unit, right=right)
        return [(db - x @ change) @ undo if right else undo @ (db - change @ x)]

    return with_differential("solve", [triangle, b], compute, differential, reads=[triangle])[0]
