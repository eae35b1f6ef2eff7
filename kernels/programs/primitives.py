"""The primitives that every device runs: what to compute, apart from any shape.

A program runs over a nest of loops (see `loops`) on arrays, inputs first and outputs last.
In a fold or a contraction, a loop that does not move the output is reduced.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from gentensor.kernels.analysis.linearity import Table
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs.loops import Walk
from gentensor.kernels.scalar.graph import Graph, Slot, identity, trace
from gentensor.kernels.scalar.scalars import BFLOAT16, BOOL, FLOAT16, INT64, ScalarType

SETTLING_PERIOD = 8

MOST_FUSED_ARRAYS = 7
"""A contraction with an epilogue has at most so many arrays."""

INDEX = Slot(INT64, 1)

_GATED_STRETCH = 32


class Map(NamedTuple):
    """`outputs = function(inputs)` at every point. An output may be the very array of an input.

    The inputs numbered in `uniform` are single elements in host memory, passed by value. Those
    in `counted` are counters, which have no memory. If it is `flagged`, the last output is a single
    int64, which becomes the least of itself and that result at every point.
    """

    function: Graph
    uniform: tuple[int, ...] = ()
    counted: tuple[int, ...] = ()
    flagged: bool = False

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.function.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.function.outputs


class Monoid(NamedTuple):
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


class Fold(NamedTuple):
    """`output` = the sum, under `monoid`, of `term(inputs)` over the reduced loops.

    If it is `gated`, the last input is a truth value that the reduced loops do not move. Where it
    is false every term is the monoid's start, and a kernel passes over them all.
    """

    term: Graph
    monoid: Monoid
    gated: bool = False

    @classmethod
    def of(cls, monoid: Monoid) -> Fold:
        """The plain sum of one input."""
        return cls(identity(monoid.combine.outputs[0]), monoid)

    @property
    def stretch(self) -> int:
        """How many times longer than usual its chunks are. A closed gate should cost no sums."""
        return _GATED_STRETCH if self.gated else 1

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.term.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.term.outputs


class Factors(Enum):
    """What tensor cores round the factors of a product to. Their sums are in float32."""

    TF32 = auto()
    FLOAT16 = auto()
    BFLOAT16 = auto()

    @property
    def half(self) -> ScalarType | None:
        return {Factors.FLOAT16: FLOAT16, Factors.BFLOAT16: BFLOAT16}.get(self)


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

    With `factors`, the step is a multiply-add in float32, whose planes a device may round.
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
    factors: Factors | None = None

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


class WithEpilogue(NamedTuple):
    """A contraction, and then a map whose first input is its result, as one kernel if it can be.

    The inputs are the contraction's, and then the rest of the map's. The outputs are the map's, and
    last the contraction's own, which need not be written unless it `keeps_sum`.
    """

    contract: Contract
    epilogue: Map
    keeps_sum: bool

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.contract.inputs + self.epilogue.inputs[1:]

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.epilogue.outputs + self.contract.outputs

    @property
    def uniform(self) -> tuple[int, ...]:
        return tuple(n + 1 for n in self.epilogue.uniform)

    def walk_of_contract(self, walk: Walk) -> Walk:
        return walk.of_arrays([0, 1, len(walk.offsets) - 1])


class Scan(NamedTuple):
    """`state = step(*state, *inputs)` along the last loop, in order, each state going out.

    The state has a member for each output, and the first inputs are those to begin with. If the
    last loop does not move the outputs, only the final state remains there.
    """

    step: Graph

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.step.inputs

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.step.outputs


class Gather(NamedTuple):
    """`output = source[index]` at every point, for the arrays (source, index, output).

    The nest holds the source's first axis at 0, and the index chooses along it. An index that is
    out of bounds is clamped.
    """

    slot: Slot

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.slot, INDEX

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return (self.slot,)


class SegmentedFold(NamedTuple):
    """The transpose of a gather, for the arrays (values, index, order, output).

    The nest holds the first axis of every array at 0. At each point, `order` must sort `index`
    along that axis. The values that have one index are folded in that order, by
    `step(total, value)` from `start`, and `output[index]` becomes `finish(total)`. The rest of the
    output stays as it is, and an index that is out of bounds is left out.

    If it `updates`, the arrays are (values, index, order, *singles, *outputs), where a single has
    one element. The outputs at an index become `finish(total, *singles, *what they hold)`.
    """

    start: Graph
    step: Graph
    finish: Graph
    updates: bool = False

    @property
    def singles(self) -> tuple[Slot, ...]:
        return self.finish.inputs[1 : -len(self.outputs)] if self.updates else ()

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return self.step.inputs[1], INDEX, INDEX, *self.singles

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.finish.outputs


BY_RANK = -1
"""The pick of an operand that has an element for each term."""


class RaggedFold(NamedTuple):
    """A sum of its own length at each point, as of the rows of a sparse matrix.

    The arrays are (begin, end, *indices, *operands, output). The terms whose ranks are from `begin`
    up to `end` are folded in order, by `step(total, *operands)` from `start`, and the output is
    `finish(total)`.

    An operand's pick says where it is read along its first axis: `BY_RANK`, or at what the indices
    of that number have at the rank. The nest holds that axis at 0, as it does that of the indices.
    An operand whose pick is None is the same for all of a point's terms. Ranks that are out of
    bounds are left out, and such an index picks one end of the axis.
    """

    start: Graph
    step: Graph
    finish: Graph
    picks: tuple[int | None, ...]

    @property
    def first_operand(self) -> int:
        """The number of its array. All that come before are int64."""
        return 3 + max((pick for pick in self.picks if pick is not None), default=BY_RANK)

    @property
    def ranked(self) -> list[int]:
        """The numbers of the arrays that are read at the rank."""
        picks = enumerate(self.picks, self.first_operand)
        return [*range(2, self.first_operand), *(n for n, pick in picks if pick == BY_RANK)]

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return (INDEX,) * self.first_operand + self.step.inputs[1:]

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.finish.outputs


class Relaxation(NamedTuple):
    """Passes labels along the edges of a graph from a queue of nodes, as Bellman and Ford do.

    The inputs are (starts, targets, weights), in which the edges that leave a node are those from
    its start to the next node's. The outputs are (labels, waiting, parents, queue, rounds), and the
    first three are read as well. Each point of the nest is a search of its own. The nest holds the
    first axis of every array but `rounds` at 0.

    In a round, each node that is waiting stops waiting, and for each of its edges
    `step(target's label, own label, weight)` gives a label and whether that is new. A target that
    gets a new label waits, and has that edge as its parent. Rounds go on until none waits, or until
    the work is a few times the graph's size. `queue` is scratch memory.

    If there is an `is_behind(label, other)`, a node whose label is behind those of most others that
    wait goes on waiting, since it is likely to change again.
    """

    step: Graph
    is_behind: Graph | None = None

    @property
    def inputs(self) -> tuple[Slot, ...]:
        return INDEX, INDEX, self.step.inputs[2]

    @property
    def outputs(self) -> tuple[Slot, ...]:
        return self.step.inputs[0], Slot(BOOL, 1), INDEX, INDEX, INDEX


Indexed: TypeAlias = Gather | SegmentedFold | RaggedFold | Relaxation
"""The programs that move along the first axes of their arrays by themselves."""

Program: TypeAlias = Map | Fold | Contract | WithEpilogue | Scan | Indexed
