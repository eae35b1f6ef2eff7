"""Runs a map inside the contraction whose result it reads, on the devices that gain by that."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set

from gentensor._compile.passes.pointwise import Pointwise, is_same_place, meeting, pointwise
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


def _fused(first: Launch, second: Pointwise, is_read_later: bool) -> Launch | None:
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
    program = WithEpilogue(first.program, epilogue, keeps_sum=is_read_later and not overwriting)
    return Launch(program, nest, tuple(inputs), outputs)


def with_epilogues(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    """The map rises to the contraction's place, if the steps between them do not touch it."""
    last_read = {x.buffer: n for n, step in enumerate(steps) for x in step.inputs}
    result: list[Step] = []
    written: dict[Buffer, int] = {}
    used: dict[Buffer, int] = {}
    last_opaque = -1

    def risen(step: Step, number: int) -> tuple[int, Launch] | None:
        place = max((written.get(x.buffer, -1) for x in step.inputs), default=-1)
        if place <= last_opaque or any(used.get(x.buffer, -1) > place for x in step.outputs):
            return None
        first = result[place]
        if not (isinstance(first, Launch) and isinstance(first.program, Contract)):
            return None
        total = first.outputs[0].buffer
        second = pointwise(step) if total.device.fuses_epilogues and type(step) is Launch else None
        if second is None or not _suits(second) or second.outputs[0].buffer.device != total.device:
            return None
        is_read_later = total in lasting or last_read[total] > number
        fused = _fused(first, second, is_read_later or used[total] > place)
        return fused and (place, fused)

    for number, step in enumerate(steps):
        if found := risen(step, number):
            place, fused = found
            result[place] = fused
        else:
            place = len(result)
            result.append(step)
        if isinstance(step, Opaque):
            last_opaque = place
        for operand in step.inputs + step.outputs:
            used[operand.buffer] = max(place, used.get(operand.buffer, place))
        written.update(dict.fromkeys(buffers_of(step.outputs), place))
    return result
