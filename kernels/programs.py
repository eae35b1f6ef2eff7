"""The primitives that every device runs: what to compute, apart from any shape.

A program runs over a nest of loops (see `loops`) on arrays, inputs first and outputs last.
A loop that does not move the output is reduced.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from gentensor.kernels.graph import Graph, Slot, identity, trace
from gentensor.kernels.interning import cached_property
from gentensor.kernels.linearity import Table

SETTLING_PERIOD = 8


@dataclass(frozen=True)
class Map:
    """`outputs = function(inputs)` at every point. An output may be the very array of an input.

    The inputs numbered in `uniform` are single elements in host memory, passed by value.
    """

    function: Graph
    uniform: tuple[int, ...] = ()

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.function.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.function.outputs


@dataclass(frozen=True)
class Monoid:
    """A way to add up: `combine(total, term)`, beginning with the constant `start`.

    Only if it is `associative` may a sum be taken in pieces, and only if it is also
    `commutative` may terms change places. Otherwise they go left to right.
    """

    combine: Graph
    start: Graph
    associative: bool
    commutative: bool

    @property
    def reorderable(self) -> bool:
        return self.associative and self.commutative


@dataclass(frozen=True)
class Fold:
    """`output` = the sum, under `monoid`, of `term(inputs)` over the reduced loops."""

    term: Graph
    monoid: Monoid

    @classmethod
    def of(cls, monoid: Monoid) -> Fold:
        """The plain sum of one input."""
        return cls(identity(monoid.combine.outputs[0]), monoid)

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.term.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.term.outputs


@dataclass(frozen=True, eq=False)
class Contract:
    """`output` = the sum, under `monoid`, of products of two inputs over the reduced loops.

    It is staged for register tiles. `pack_left` and `pack_right` turn each element into
    *planes*, once, however many products it takes part in. Each of `terms` names a left plane, a
    right plane and a sum, and advances that sum by `step(sum, left, right)`. The sums belong to
    `partial`, and `finish` turns them into the output element.

    If there is a `settle`, the steps leave a sum untidy. It must be applied after the last step,
    and after at most `SETTLING_PERIOD` in a row.

    `product` is the unstaged product, and `table` its structure constants if it is bilinear.
    """

    pack_left: Graph
    pack_right: Graph
    terms: tuple[tuple[int, int, int], ...]
    step: Graph
    partial: Monoid
    finish: Graph
    monoid: Monoid
    product: Graph
    table: Table | None = None
    settle: Graph | None = None

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.pack_left.inputs + self.pack_right.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.finish.outputs

    @cached_property
    def flipped(self) -> Contract:
        """The same result from the inputs in the other order. Factors keep their order."""
        total, left, right = self.step.inputs
        return replace(
            self,
            pack_left=self.pack_right,
            pack_right=self.pack_left,
            terms=tuple((second, first, target) for first, second, target in self.terms),
            step=trace(lambda s, b, a: self.step(s, a, b), total, right, left),
            product=trace(lambda b, a: self.product(a, b), *self.product.inputs[::-1]),
            table=self.table and self.table.permuted((1, 0, 2)),
        )


@dataclass(frozen=True)
class Scan:
    """`state = step(state, *inputs)` along the last loop, in order, each state going to the output.

    The first input is the state to begin with. If the last loop does not move the output, only the
    final state remains there.
    """

    step: Graph

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.step.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.step.outputs


Program: TypeAlias = Map | Fold | Contract | Scan
