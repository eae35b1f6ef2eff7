"""Echelon forms over an exact division ring, a panel of columns at a time.

A panel is eliminated in a small copy, by one series of calls. Beside it go the multiples of the
pivots' rows that each row has gained, so that one matrix product does the same to all the columns.

Rows stay where they are until the end. Each has a key instead: its place in the form, and below
that, in the low bits, its own number. The least key of the usable rows then names the next pivot.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache, partial
from typing import NamedTuple

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import door, memory, moving, routines
from gentensor._engine.calls import Part, Parts, Series
from gentensor._ops.shaping import gathering
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.programs.bits import WORD_BITS
from gentensor.kernels.programs.loops import Index, Nest, counters
from gentensor.kernels.programs.primitives import INDEX, Fold, Gather, Map, Monoid
from gentensor.kernels.scalar.graph import Graph, componentwise, trace
from gentensor.kernels.scalar.nodes import Node, apply, cast, constant, select, select_each
from gentensor.kernels.scalar.scalars import INT64

WIDTH = WORD_BITS
"""The columns of a panel. For two elements, they are one word of each row."""

MOST_ROWS = 2**31 - 1
"""A key holds two numbers of rows."""

_PLACE = 32
_ROW = 2**_PLACE - 1
_NO_KEY = 2**63 - 1


class Arithmetic(NamedTuple):
    """What a panel's entries are computed with. No graph may raise."""

    zero: Graph
    is_nonzero: Graph
    minus_inverse: Graph
    product: Graph
    sum: Graph


class Matrices(ABC):
    """Matrices `(batch, rows, columns)` that are being eliminated, however they are stored."""

    stored: Tensor
    """Its first two axes are the batch and the rows."""
    columns: int
    arithmetic: Arithmetic

    @abstractmethod
    def load(self, panel: Tensor, start: int) -> None:
        """Fill a panel `(batch, columns, rows)` with the columns from `start` on."""

    @abstractmethod
    def rest(self, start: int) -> Tensor:
        """The part of `stored` that holds the columns from `start` on."""

    @abstractmethod
    def add_product(self, target: Tensor, factors: Tensor, rows: Tensor) -> None:
        """`target += factors @ rows`, for a panel's entries and some stored rows."""


def _searching(arithmetic: Arithmetic) -> Fold:
    def usable_key(entry: list[Node], key: list[Node], rank: list[Node]) -> list[list[Node]]:
        is_usable = arithmetic.is_nonzero(entry)[0][0] & (key[0] >> _PLACE >= rank[0])
        return [[select(is_usable, key[0], _NO_KEY)]]

    least, start = componentwise(partial(apply, "min"), INDEX), [[constant(_NO_KEY, INT64)]]
    term = trace(usable_key, *arithmetic.zero.outputs, INDEX, INDEX)
    return Fold(term, Monoid(least, trace(lambda: start), associative=True, commutative=True))


def _counted(best: list[Node], rank: list[Node], swaps: list[Node]) -> list[list[Node]]:
    """The pivot's row, and the counts with that pivot in them."""
    is_found = best[0] != _NO_KEY
    moves = is_found & (best[0] >> _PLACE != rank[0])
    row = select(is_found, best[0] & _ROW, 0)
    return [[row], [rank[0] + cast(is_found, INT64)], [swaps[0] + cast(moves, INT64)]]


def _choosing_factors(arithmetic: Arithmetic, reduced: bool) -> Map:
    """For each row: the multiple of the pivot's row that it needs, its key, and its own pivot."""

    def of_row(*operands: list[Node]) -> list[list[Node]]:
        entry, (key,), leading, (best,), (rank,), pivot, scale = operands
        is_found, is_pivot, place = best != _NO_KEY, key == best, rank - 1
        is_cleared = is_found & ~is_pivot & (reduced or key >> _PLACE >= place)
        factor = select_each(is_cleared, *arithmetic.product(entry, scale), *arithmetic.zero())
        is_displaced = is_found & (key >> _PLACE == place)
        moved = select(is_pivot, place, select(is_displaced, best >> _PLACE, key >> _PLACE))
        return [factor, [moved << _PLACE | key & _ROW], select_each(is_pivot, pivot, leading)]

    (slot,) = arithmetic.zero.outputs
    return Map(trace(of_row, slot, INDEX, slot, INDEX, INDEX, slot, slot))


@lru_cache(maxsize=256)
def _parts(arithmetic: Arithmetic, reduced: bool, batch: int, width: int, rows: int) -> Parts:
    """The calls that eliminate the first `width` columns of a panel, and fill in as many more.

    At step k, the columns that matter are the `width` from k on: those that are left, and then
    the multiples of the k earlier pivots' rows.
    """
    panel, by_row, keys, leading, rank, swaps, best, found, fetched, scale = range(10)
    (slot,), (matrix, column, row) = arithmetic.zero.outputs, counters(3)
    search, choose = _searching(arithmetic), _choosing_factors(arithmetic, reduced)
    count = Map(trace(_counted, INDEX, INDEX, INDEX))
    update = Map(trace(lambda x, f, y: arithmetic.sum(x, *arithmetic.product(f, y)), *[slot] * 3))
    each, of_rows, pivot, parts = (matrix,), (matrix, row), (matrix, Index()), []
    inverting = Nest((batch,), (pivot, each))
    for k in range(width):
        step, own = (matrix, Index(k)), (matrix, Index(k), row)
        factors, later = (matrix, Index(width + k), row), (matrix, column + (k + 1), row)
        searching = Nest((batch, 1, rows), (own, of_rows, each, each))
        counting = Nest((batch,), (each, each, each, step, each, each))
        fetching = Nest((batch, width), ((Index(), matrix, column + k), step, (matrix, column)))
        given = (own, of_rows, of_rows, each, each, pivot, each)
        choosing = Nest((batch, 1, rows), (*given, factors, of_rows, of_rows))
        updating = Nest((batch, width - 1, rows), (later, factors, (matrix, column + 1), later))
        state = (keys, leading)
        parts += [
            Part(search, searching, (panel, keys, rank), (best,)),
            Part(count, counting, (best, rank, swaps), (found, rank, swaps)),
            Part(Gather(slot), fetching, (by_row, found), (fetched,)),
            Part(Map(arithmetic.minus_inverse), inverting, (fetched,), (scale,)),
            Part(choose, choosing, (panel, *state, best, rank, fetched, scale), (panel, *state)),
            Part(update, updating, (panel, panel, fetched), (panel,)),
        ]
    return Parts(parts)


class Eliminated(NamedTuple):
    """The order in which a form takes the rows, and for each matrix, two counts."""

    order: Tensor
    rank: Tensor
    swaps: Tensor


def in_order(t: Tensor, order: Tensor) -> Tensor:
    """Some rows `(batch, count)` of each matrix."""
    by_row = views.permute_dims(t, (1, 0, 2))
    return gathering.gather(by_row, [order.T[..., None]], (1, 0, 2))


def eliminate(matrices: Matrices, leading: Tensor, reduced: bool) -> Eliminated:
    """Clear the entries below each pivot in place, and if `reduced` those above. No row moves.

    Each row that has a pivot leaves it in `leading`, of shape `(batch, rows)`.
    """
    (batch, rows), device = leading.shape, leading._device

    def empty(layout: Layout, *shape: int) -> Tensor:
        return memory.empty((batch, *shape), layout, device)

    keys, best, scale = empty(memory.INDICES, rows), empty(memory.INDICES), empty(leading._layout)
    moving.copy_into(keys, memory.counter((rows,), (2**_PLACE + 1,), device))
    rank, swaps = (moving.real_zeros((batch,), memory.INDICES, device) for _ in range(2))
    pivots_before = 0
    for start in range(0, matrices.columns, WIDTH):
        width = min(WIDTH, matrices.columns - start)
        panel, fetched = empty(leading._layout, 2 * width, rows), empty(leading._layout, width)
        by_row, found = views.permute_dims(panel, (2, 0, 1)), empty(memory.INDICES, width)
        matrices.load(panel[:, :width], start)
        tensors = (panel, by_row, keys, leading, rank, swaps, best, found, fetched, scale)
        door.submit(Series(_parts(matrices.arithmetic, reduced, batch, width, rows), tensors))
        # The host sees at no cost whether a panel had no pivot, and when no row is left.
        pivots = int(door.on_host(rank).sum()) if device.is_host else None
        if pivots != pivots_before:
            rest = matrices.rest(start)
            matrices.add_product(rest, panel[:, width:].mT, in_order(rest, found))
        if pivots == batch * rows:
            break
        pivots_before = pivots or 0
    return Eliminated(routines.argsort(keys, 1), rank, swaps)
