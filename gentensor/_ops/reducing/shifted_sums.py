"""Sums in which each result is shifted by its own largest term, so that nothing underflows.

One fold finds that term, and a second adds up the shifted terms as reals. Neither keeps a term,
and the gradient of a real sum is another, so no derivative does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeAlias

from gentensor._core import tape
from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import Tensor
from gentensor._data import halves, maps, saving
from gentensor._engine import memory, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._ops.reducing.shifting import Shifting
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.analysis.derivatives import with_gradient_of
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs.loops import Nest, Shape, broadcast_access, counters
from gentensor.kernels.programs.primitives import Fold, Map, Monoid
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar.graph import Graph, trace
from gentensor.kernels.scalar.nodes import Node, select, select_each
from gentensor.kernels.scalar.scalars import BOOL

TRUTHS = layout_for((), BOOL)

Placed: TypeAlias = tuple[int, Tensor]
"""A tensor, after the number of the operand or the result that it is indexed like."""


class Terms(Protocol):
    """Which elements of some operands meet in each term of each element of a result."""

    @property
    def name(self) -> str: ...

    @property
    def result(self) -> int:
        """The result's number, which follows those of the operands."""

    def fold(self, program: Fold, inputs: Sequence[Placed], target: int, layout: Layout) -> Tensor:
        """For each element of an operand or of the result, a fold of the terms that it is in."""


@lru_cache(maxsize=1024)
def gated(program: Fold) -> Fold:
    """The same fold with one more input, which says for each result whether it is wanted."""

    def term(*inputs: list[Node]) -> list[list[Node]]:
        *operands, (is_open,) = inputs
        return [select_each(is_open, *program.term(*operands), *program.monoid.start())]

    return Fold(trace(term, *program.inputs, TRUTHS.slot), program.monoid, gated=True)


def traced_as(
    function: Callable[..., list[list[Node]]], inputs: Sequence[Layout], *outputs: Layout
) -> Traced:
    graph = trace(function, *(layout.slot for layout in inputs))
    return tracing.of_graph("shifted sum", graph, inputs, *outputs)


def real_fold(term: Graph) -> Fold:
    return Fold(term, real_addition(term.outputs[0]))


@dataclass(frozen=True, eq=False)
class Steps:
    """The programs that sum a function of some operands. `top` is a result's largest term."""

    shifting: Shifting
    term: Traced

    @cached_property
    def tops(self) -> Fold:
        """Infinities and NaN meet by the algebra's own `+`, so a top that is one is the sum."""
        shifting, slot = self.shifting, self.shifting.layout.slot

        def larger(x: list[Node], y: list[Node]) -> list[list[Node]]:
            s, t = shifting.shift_of(x), shifting.shift_of(y)
            are_ordered = (s < math.inf) & (t < math.inf)
            return [select_each(are_ordered, select_each(s < t, y, x), *shifting.add(x, y))]

        combine = trace(larger, slot, slot)
        monoid = Monoid(combine, shifting.zero, associative=True, commutative=True)
        return Fold(self.term.graph, monoid)

    def shift(self, top: list[Node]) -> Node:
        """That of a result's terms. An infinite one stands aside."""
        shift = self.shifting.shift_of(top)
        return select(abs(shift) == math.inf, 0, shift)

    def _reals(self, is_counted: Callable[[Node], Node]) -> Graph:
        """A shifted term, from the operands and the top, if its distance below the top counts.

        Terms that equal an infinite top count as 1, so they share its gradient.
        """
        shifting = self.shifting

        def real(*inputs: list[Node]) -> list[list[Node]]:
            *operands, top = inputs
            (term,) = self.term.graph(*operands)
            own, largest = shifting.shift_of(term), shifting.shift_of(top)
            finite = select_each(abs(largest) == math.inf, shifting.element(1, 0), term)
            shifted = shifting.real(list(map(with_gradient_of, finite, term)), self.shift(top))
            return [[select(is_counted(select(own == largest, 0, largest - own)), shifted, 0)]]

        return trace(real, *self.term.graph.inputs, shifting.layout.slot)

    @cached_property
    def real(self) -> Graph:
        """A term that would underflow is 0, and vector code skips its exponential."""
        return self._reals(lambda distance: ~(distance > self.shifting.reach))

    @cached_property
    def parts(self) -> tuple[Fold, Fold]:
        """The sums of the terms that tie with the top and of the rest, which those would swamp."""
        ties = self._reals(lambda distance: distance == 0)
        rest = self._reals(lambda distance: (distance != 0) & ~(distance > self.shifting.reach))
        return real_fold(ties), real_fold(rest)

    def finished(self, top: list[Node], *parts: list[Node]) -> list[Node]:
        shifting, shift = self.shifting, self.shifting.shift_of(top)
        (total,) = shifting.add(*(shifting.element(part, shift) for (part,) in parts))
        return select_each(abs(shift) < math.inf, total, top)

    @cached_property
    def finish(self) -> Traced:
        """From the top and the parts, to the result and the sum of the reals."""
        layout = self.shifting.layout
        return traced_as(
            lambda top, ties, rest: [self.finished(top, ties, rest), [ties[0] + rest[0]]],
            [layout, layout.real, layout.real],
            layout,
            layout.real,
        )


steps_of = lru_cache(maxsize=1024)(Steps)


def for_each_result(
    terms: Terms, program: Fold, inputs: Sequence[Placed], layout: Layout, gate: Tensor | None
) -> Tensor:
    """With a `gate`, only the results where that is true cost anything."""
    if gate is not None:
        program, inputs = gated(program), [*inputs, (terms.result, gate)]
    return terms.fold(program, inputs, terms.result, layout)


def top_and_parts(
    steps: Steps, terms: Terms, operands: Sequence[Tensor], gate: Tensor | None = None
) -> list[Tensor]:
    inputs, layout = list(enumerate(operands)), steps.shifting.layout
    top = for_each_result(terms, steps.tops, inputs, layout, gate)
    inputs.append((terms.result, top))
    return [top, *[for_each_result(terms, x, inputs, layout.real, gate) for x in steps.parts]]


class ShiftedSum(NamedTuple):
    """The step that took a shifted sum. `total` is that of the reals."""

    steps: Steps
    terms: Terms
    operands: Sequence[Tensor]
    wanted: tuple[bool, ...]
    top: Tensor
    total: Tensor


def shifted_sum(steps: Steps, terms: Terms, operands: Sequence[Tensor]) -> Tensor:
    top, *parts = top_and_parts(steps, terms, operands)
    result, total = maps.run(steps.finish, [top, *parts], None, top._device)
    if wanted := tape.wanted(operands):
        step = ShiftedSum(steps, terms, list(map(saving.kept, operands)), wanted, top, total)
        tape.record(terms.name, operands, [result], step, operands)
    return result


class RealSum(NamedTuple):
    """The step that added up `term` as reals, for each element of `target`."""

    term: Graph
    terms: Terms
    inputs: Sequence[Placed]
    target: int
    wanted: tuple[bool, ...]


def real_sum(
    term: Graph, terms: Terms, inputs: Sequence[Placed], target: int, layout: Layout
) -> Tensor:
    """A recorded fold of real additions. Halves add in float32."""
    total = terms.fold(real_fold(term), inputs, target, layout.computed)
    tensors = [t for _, t in inputs]
    if wanted := tape.wanted(tensors):
        kept = [(number, saving.kept(t)) for number, t in inputs]
        step = RealSum(term, terms, kept, target, wanted)
        tape.record(terms.name, tensors, [total], step, tensors)
    return halves.rounded(total, layout.scalar)


class _OverAxes(NamedTuple):
    """The terms of a sum over some axes of operands that broadcast together."""

    shapes: tuple[Shape, ...]
    axes: tuple[int, ...]
    name: str = "sum"

    @property
    def result(self) -> int:
        return len(self.shapes)

    def fold(self, program: Fold, inputs: Sequence[Placed], target: int, layout: Layout) -> Tensor:
        nest, shape = _nest(self, (*[number for number, _ in inputs], target))
        tensors = [t for _, t in inputs]
        total = memory.empty(shape, layout, tensors[0]._device)
        has_one_term = math.prod(shape) == math.prod(nest.sizes)
        submit(Call(Map(program.term) if has_one_term else program, nest, tensors, (total,)))
        return total


@lru_cache(maxsize=4096)
def _nest(terms: _OverAxes, numbers: tuple[int, ...]) -> tuple[Nest, Shape]:
    """The loops over tensors that are indexed like these, and the shape of the last."""
    sizes = broadcast_shape(*terms.shapes)
    indices = counters(len(sizes))
    kept = [axis for axis in range(len(sizes)) if axis not in terms.axes]
    shapes = *terms.shapes, tuple(sizes[axis] for axis in kept)
    accesses = [broadcast_access(shape, indices) for shape in terms.shapes]
    accesses.append(tuple(indices[axis] for axis in kept))
    return Nest(sizes, tuple(accesses[n] for n in numbers)), shapes[numbers[-1]]


def over_axes(
    shifting: Shifting, term: Traced, operands: Sequence[Tensor], axes: tuple[int, ...]
) -> Tensor:
    """The sum over some axes of `term` of broadcast tensors."""
    terms = _OverAxes(tuple([t.shape for t in operands]), axes)
    return shifted_sum(steps_of(shifting, term), terms, operands)
