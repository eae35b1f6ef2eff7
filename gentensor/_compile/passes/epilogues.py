"""Runs a map inside the contraction whose result it reads, on the devices that gain by that."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial

from gentensor._compile.passes.pointwise import Pointwise, is_same_place, meeting, pointwise
from gentensor._compile.passes.uses import Uses
from gentensor._compile.steps import Buffer, Launch, Opaque, Operand, Step, buffers_of
from gentensor.kernels.programs.loops import Nest, Walk, counters, points
from gentensor.kernels.programs.primitives import MOST_FUSED_ARRAYS, Contract, Map, WithEpilogue
from gentensor.kernels.runtime.arrays import Role
from gentensor.kernels.runtime.device import walk_of
from gentensor.kernels.scalar.graph import Graph, trace
from gentensor.kernels.scalar.nodes import Node

_MOST_STEPS = 64
"""A kernel has a copy of its epilogue for each result of a thread, so it must be short."""


def _with_first(graph: Graph, number: int) -> Graph:
    """The same function, with one of its inputs moved to the front."""

    def call(first: list[Node], *others: list[Node]) -> list[list[Node]]:
        return graph(*others[:number], first, *others[number:])

    return trace(call, graph.inputs[number], *graph.inputs[:number], *graph.inputs[number + 1 :])


def _over_results(operand: Operand, walk: Walk, array: int) -> Operand:
    """An operand of a contraction, with the loops that are kept as its axes."""
    sizes, strides = zip(*((size, own[array]) for size, own in walk.kept), strict=True)
    form = operand.form.with_axes(sizes, strides)
    return operand._replace(offset=operand.offset + walk.offsets[array], form=form)


def _suits(step: Pointwise) -> bool:
    operands = step.inputs + step.outputs
    return (
        step.monoid is None
        and len(step.graph.steps) <= _MOST_STEPS
        and len(operands) + 2 <= MOST_FUSED_ARRAYS
        and not any(x.form.role is Role.COUNTER for x in operands)
    )


def _fused(first: Launch, second: Pointwise, is_needed: bool) -> Launch | None:
    """None unless the map comes to each result of the contraction once, as a whole element."""
    assert isinstance(first.program, Contract)
    operands, total = first.inputs + first.outputs, first.outputs[0].buffer
    walk = walk_of(first.program, first.nest, [x.form for x in operands])
    numbers = [n for n, x in enumerate(second.inputs) if x.buffer is total]
    if len(numbers) != 1 or not points(walk.kept + walk.reduced):
        return None
    read, overwriting = second.inputs[numbers[0]], [x for x in second.outputs if x.buffer is total]
    *factors, written = (_over_results(x, walk, n) for n, x in enumerate(operands))
    at = meeting(written, read)
    if (
        at is None
        or not at.is_one_to_one(written.form.shape)
        or points(walk.kept) != math.prod(second.sizes)
        or second.graph.inputs[numbers[0]] != first.program.outputs[0]
        or not all(is_same_place(x, read) for x in overwriting)
        or not buffers_of(first.inputs).isdisjoint(buffers_of(second.outputs))
    ):
        return None

    kept, depth = tuple(loop.size for loop in at.loops), tuple(x.size for x in walk.reduced)
    inputs = []
    for n, factor in enumerate(map(at.for_writer, factors)):
        strides = (*factor.form.strides, *(loop.strides[n] for loop in walk.reduced))
        inputs.append(factor._replace(form=factor.form.with_axes(kept + depth, strides)))
    others = [x for x in second.inputs if x is not read]
    inputs += map(at.for_reader, others)
    outputs = (*map(at.for_reader, second.outputs), at.for_writer(written))
    indices = tuple(counters(len(kept + depth)))
    nest = Nest(kept + depth, tuple(indices[: len(x.form.shape)] for x in (*inputs, *outputs)))
    uniform = tuple(n for n, x in enumerate(others, 1) if x in second.uniform)
    epilogue = Map(_with_first(second.graph, numbers[0]), uniform)
    program = WithEpilogue(first.program, epilogue, keeps_sum=is_needed and not overwriting)
    return Launch(program, nest, tuple(inputs), outputs)


class _Fuser:
    """Takes steps in order. A fused one takes the place of its contraction, or of its map."""

    def __init__(self) -> None:
        self.steps: list[Step | None] = []
        self._contractions: dict[int, Launch] = {}
        self._uses = Uses()

    def add(self, step: Step, needed_later: Callable[[Buffer], bool]) -> None:
        place = len(self.steps)
        self.steps.append(None)
        if isinstance(step, Opaque):
            self._contractions.clear()
        elif isinstance(step, Launch) and step.outputs[0].buffer.device.fuses_epilogues:
            if isinstance(step.program, Contract):
                self._contractions[place] = step
            elif (second := pointwise(step)) and _suits(second):
                step, place = next(self._fusions(second, place, needed_later), (step, place))
        self.steps[place] = step
        self._uses.add(place, step.inputs, step.outputs)

    def _fusions(
        self, second: Pointwise, place: int, needed_later: Callable[[Buffer], bool]
    ) -> Iterator[tuple[Step, int]]:
        for read in second.inputs:
            total, earlier = read.buffer, self._uses.last_write(read)
            first = self._contractions.get(earlier)
            if first is None or total.device is not second.outputs[0].buffer.device:
                continue
            is_read_between = self._uses.last_use(read) > earlier
            may_rise = (
                self._uses.last_write(*second.inputs) == earlier
                and self._uses.last_use(*second.outputs) <= earlier
            )
            may_sink = not is_read_between and self._uses.last_write(*first.inputs) < earlier
            keeps_sum = is_read_between or needed_later(total)
            if (may_rise or may_sink) and (fused := _fused(first, second, keeps_sum)):
                del self._contractions[earlier]
                self.steps[earlier] = None
                yield fused, earlier if may_rise else place


def with_epilogues(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    last_use = {x.buffer: n for n, step in enumerate(steps) for x in step.inputs + step.outputs}

    def is_needed_after(number: int, buffer: Buffer) -> bool:
        return buffer in lasting or last_use[buffer] > number

    fuser = _Fuser()
    for number, step in enumerate(steps):
        fuser.add(step, partial(is_needed_after, number))
    return [step for step in fuser.steps if step is not None]
