"""The gradient of a table as only the rows that were looked up.

Its sizes follow the number of lookups and never their values, so no device waits for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, copying, halves, maps, views
from gentensor._data.concatenation import concatenated
from gentensor._data.free_components import free_parts, split_as
from gentensor._engine import memory, routines, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._ops.grouping import sums
from gentensor._ops.grouping.groupings import Runs, picked, stable_order
from gentensor._ops.shaping import gathering, ranges, serial_sums
from gentensor._ops.shaping.bounds import NOWHERE
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.programs.loops import Index, Nest, Shape, counters
from gentensor.kernels.programs.primitives import SegmentedFold
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node, select

_READ_ONLY = (
    "this grad is a copy of a sparse gradient, so a write to it would be lost; clip with "
    "gt.optim, or assign grad a new tensor, which makes the next step a dense one"
)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else concatenated(tensors, 0)


def _itself(x: Value) -> Value:
    return x


def _inside(place: Node) -> Node:
    return select(place < 0, 0, place)


@dataclass(frozen=True, eq=False)
class Rows(tape.Deferred):
    """A cotangent of this shape that is 0 outside some rows.

    `tensors` are by turns the places `(n,)` of rows and their values `(n, ...)`. Values with one
    place add up, and those whose place is `NOWHERE` are left out.
    """

    shape: Shape
    tensors: tuple[Tensor, ...]

    def plus(self, other: Rows) -> Rows:
        return Rows(self.shape, self.tensors + other.tensors)

    def _pair(self) -> tuple[Tensor, Tensor]:
        return _joined(self.tensors[::2]), _joined(self.tensors[1::2])

    def whole(self) -> Tensor:
        places, values = self._pair()
        return gathering.scatter_sum(values, [sums.as_column(places, values)], self.shape)

    def for_reading(self) -> Tensor:
        with tape.enable_grad():
            return memory.made_read_only(self.whole(), _READ_ONLY)

    def like(self, table: Tensor) -> Rows:
        """It on the device of a table, and over its scalar."""
        tensors = [copying.to(t, table._device) for t in self.tensors]
        tensors[1::2] = [conversion.convert(t, table._layout) for t in tensors[1::2]]
        return Rows(self.shape, tuple(tensors))

    def merged(self) -> Rows:
        """It as one pair in new memory. The last value of a place has the sum, and others are 0."""
        with tape.no_grad():
            places, values = self._pair()
            order = stable_order(places, self.shape[0])
            in_order = picked(places, order)
            # Each entry starts at the first of its place, so only the last of those has any terms.
            past = ranges.indices(1, places._device) + self.shape[0]
            ends = concatenated([in_order, past], 0)
            runs = Runs(order, routines.count_below(in_order, maps.of_tensors(_inside, ends)))
            term = tracing.unrounded(tracing.trace_once(_itself, (values._layout,)))
            totals = sums.real_sum(term, [sums.Operand(values, None)], runs)
            return Rows(self.shape, (in_order, halves.rounded(totals, values._layout.scalar)))

    def update(self, step: Traced, numbers: Tensor, table: Tensor, *buffers: Tensor) -> None:
        """Change the used rows of a table and of some buffers of reals in place, in one kernel.

        For each component, they become `step(numbers, gradient, *what they hold)`.
        """
        places, values = self._pair()
        order = stable_order(places, self.shape[0])
        kept = [split_as(t, table._layout) for t in buffers]
        for terms, *changed in zip(free_parts(values), free_parts(table), *kept, strict=True):
            nest = _nest(terms.shape[1:], len(changed))
            if terms.size:
                submit(Call(_updating(step), nest, (terms, places, order, numbers), changed))


@lru_cache(maxsize=256)
def _updating(step: Traced) -> SegmentedFold:
    numbers, gradient, *held = step.graph.inputs
    start, add, finish = serial_sums.of_reals(gradient)

    def stepped(total: list[Node], given: list[Node], *old: list[Node]) -> list[list[Node]]:
        return step.graph(given, *finish(total), *old)

    return SegmentedFold(start, add, trace(stepped, *start.outputs, numbers, *held), updates=True)


@lru_cache(maxsize=1024)
def _nest(row: Shape, outputs: int) -> Nest:
    whole, column = (Index(), *counters(len(row))), (Index(),)
    return Nest(row, (whole, column, column, (), *[whole] * outputs))


def gradient_of(t: Tensor) -> Tensor | Rows | None:
    """That which `backward` has added up, as it is kept."""
    return cast("Tensor | Rows | None", t._grad)


def tensors_of(gradient: Tensor | Rows | None) -> tuple[Tensor, ...]:
    if gradient is None:
        return ()
    return gradient.tensors if isinstance(gradient, Rows) else (gradient,)


def from_tensors(shape: Shape, tensors: Sequence[Tensor]) -> Tensor | Rows:
    """The inverse of `tensors_of`, for a gradient of this shape."""
    return tensors[0] if len(tensors) == 1 else Rows(shape, tuple(tensors))


class LookedUp(NamedTuple):
    """The step that took rows of a table of this shape. Its `padding` row gets no gradient."""

    places: Tensor
    shape: Shape
    padding: int | None


def look_up(table: Tensor, places: Tensor, padding: int | None) -> Tensor:
    """The rows at checked places `(..., 1)`. Their gradient stays as rows, for a leaf to keep."""
    rows = gathering.gather(table.detach(), [places])
    if tape.wanted([table]):
        tape.record("index", [table], [rows], LookedUp(places, table.shape, padding))
    return rows


def _unless_padding(place: Node, padding: Node) -> Node:
    return select(place == padding, NOWHERE, place)


def sent_back(step: LookedUp, cotangent: Tensor) -> tape.Gradients:
    places, shape, padding = step
    places = memory.part(places, (..., 0))
    if places.ndim != 1:
        places = views.reshape(places, (places.size,))
        cotangent = views.reshape(cotangent, (places.size, *shape[1:]))
    if padding is not None:
        places = maps.of_tensors(_unless_padding, places, memory.constant(padding, places._device))
    return [Rows(shape, (places, cotangent))]
