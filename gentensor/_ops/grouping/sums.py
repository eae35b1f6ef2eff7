"""The sum of a term over the entries that have each label, on the ragged fold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import Tensor
from gentensor._data import maps, saving, views
from gentensor._data.concatenation import concatenated
from gentensor._engine import memory, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._ops.grouping.groupings import Grouping, picked
from gentensor._ops.reducing import reductions, scanning
from gentensor._ops.reducing.addition import Kind, addition_of, monoid_of_terms
from gentensor._ops.reducing.shifted_sums import Steps, steps_of, traced_as
from gentensor._ops.reducing.shifting import shifting_of
from gentensor._ops.shaping import ranges, serial_sums
from gentensor._ops.shaping.serial_sums import SerialSum
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.programs.loops import Index, Nest, Shape, broadcast_access, counters
from gentensor.kernels.programs.primitives import BY_RANK, Monoid, RaggedFold
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.graph import Graph, trace
from gentensor.kernels.scalar.nodes import Node, select, select_each
from gentensor.kernels.scalar.scalars import BOOL

_MOST_GATHERED = 1 << 18
"""So many elements of an operand are gathered at a time, where each entry has a result."""

_MASK = layout_for((), BOOL)


class Operand(NamedTuple):
    """A tensor whose first axis runs over the labels of a grouping, or for None over the entries.

    All the operands of a term have one number of axes, and those after the first broadcast.
    """

    tensor: Tensor
    by: Grouping | None = None


class GroupedSum(NamedTuple):
    """The step that summed a term as reals, or that took its maxima or minima, which are `best`."""

    term: Traced
    wanted: tuple[bool, ...]
    operands: list[Operand]
    into: Grouping
    best: Tensor | None


def _rest(operands: Sequence[Operand]) -> Shape:
    return broadcast_shape(*(operand.tensor.shape[1:] for operand in operands))


def _filled(start: Graph, shape: Shape, layout: Layout, device: Device) -> Tensor:
    return maps.run(tracing.of_graph("zero", start, (), layout), (), shape, device)[0]


@lru_cache(maxsize=1024)
def _program(term: Graph, addition: SerialSum, picks: tuple[int | None, ...]) -> RaggedFold:
    start, add, finish = addition
    step = trace(lambda total, *given: add(total, *term(*given)), *start.outputs, *term.inputs)
    return RaggedFold(start, step, finish, picks)


@lru_cache(maxsize=1024)
def _nest(shape: Shape, program: RaggedFold, *rests: Shape) -> Nest:
    label, *loops = counters(len(shape))
    indices = [(Index(),)] * (program.first_operand - 2)
    operands = [
        (label if pick is None else Index(), *broadcast_access(rest, loops))
        for pick, rest in zip(program.picks, rests, strict=True)
    ]
    return Nest(shape, ((label,), (label + 1,), *indices, *operands, (label, *loops)))


def _folded(
    term: Traced, operands: Sequence[Operand], into: Grouping, addition: SerialSum
) -> Tensor:
    (layout,), device, shape = term.outputs, into.device, (into.count, *_rest(operands))
    if not (into.size and math.prod(shape)):
        return _filled(trace(lambda: addition.finish(*addition.start())), shape, layout, device)
    indices: dict[Tensor, int] = {}
    picks: list[int | None] = []
    for _, by in operands:
        if by is into:
            picks.append(None)
        else:
            places = into.order if by is None else into.labels_by_rank(by)
            picks.append(BY_RANK if places is None else indices.setdefault(places, len(indices)))
    program, tensors = _program(term.graph, addition, tuple(picks)), [t for t, _ in operands]
    nest = _nest(shape, program, *[t.shape[1:] for t in tensors])
    result = memory.empty(shape, layout, device)
    submit(Call(program, nest, (into.starts, into.starts, *indices, *tensors), (result,)))
    return result


def _record(
    term: Traced, operands: Sequence[Operand], into: Grouping, result: Tensor, is_selective: bool
) -> None:
    tensors = [t for t, _ in operands]
    if not (result._layout.scalar.is_float and (wanted := tape.wanted(tensors))):
        return
    reads = (
        range(len(tensors)) if is_selective else tracing.pullback(term, wanted, (True,)).operands
    )
    kept = [Operand(saving.kept(t) if n in reads else t, by) for n, (t, by) in enumerate(operands)]
    step = GroupedSum(term, wanted, kept, into, result.detach() if is_selective else None)
    saved = [*tensors, result] if is_selective else [tensors[n] for n in reads]
    tape.record("grouped sum", tensors, [result], step, saved)


def real_sum(term: Traced, operands: Sequence[Operand], into: Grouping) -> Tensor:
    """`grouped_sum`, but the components add as numbers, as those of cotangents do."""
    result = _folded(term, operands, into, serial_sums.of_reals(term.outputs[0].slot))
    _record(term, operands, into, result, is_selective=False)
    return result


@lru_cache(maxsize=256)
def _zero_if(monoid: Monoid, layout: Layout) -> Traced:
    def zero_if(x: list[Node], condition: list[Node]) -> list[list[Node]]:
        return [select_each(condition[0], monoid.start()[0], x)]

    graph = trace(zero_if, layout.slot, _MASK.slot)
    return tracing.of_graph("sum", graph, (layout, _MASK), layout)


@lru_cache(maxsize=256)
def _restarting(monoid: Monoid, layout: Layout) -> Traced:
    """A step of a running sum that begins again at the first term of each label."""

    def step(total: list[Node], x: list[Node], is_first: list[Node]) -> list[list[Node]]:
        return monoid.combine(*_zero_if(monoid, layout).graph(total, is_first), x)

    graph = trace(step, layout.slot, layout.slot, _MASK.slot)
    return tracing.of_graph("sum", graph, (layout, layout, _MASK), layout)


def as_column(row: Tensor, like: Tensor) -> Tensor:
    return views.reshape(row, (len(row), *[1] * (like.ndim - 1)))


def _last_state(start: Node, end: Node) -> Node:
    return select(start == end, 0, end)


def _by_scanning(term: Traced, operands: Sequence[Operand], into: Grouping, add: Monoid) -> Tensor:
    """The gradient of a general addition goes back through each partial sum, so they are kept."""
    places = [into.order if by is None else into.labels_by_rank(by) for _, by in operands]
    terms = maps.broadcast(
        term, [picked(x.tensor, p) for x, p in zip(operands, places, strict=True)]
    )
    layout, device, starts = terms._layout, terms._device, into.starts
    is_first = picked(starts, into.labels_by_rank(into)) == ranges.counting(len(terms), device)
    inputs = [terms, views.broadcast_to(as_column(is_first, terms), terms.shape)]
    zero = _filled(add.start, terms.shape[1:], layout, device)
    (states,) = scanning.states(_restarting(add, layout), [zero], inputs)
    return picked(states, maps.of_tensors(_last_state, starts[:-1], starts[1:]))


@lru_cache(maxsize=256)
def _shifting_back(steps: Steps) -> Traced:
    """From a top and the sum of the reals, to a result with the right derivatives of any order."""
    shifting, layout = steps.shifting, steps.shifting.layout

    def result(top: list[Node], total: list[Node]) -> list[list[Node]]:
        is_empty = (total[0] == 0) & (shifting.shift_of(top) == -math.inf)
        return [shifting.element(select(is_empty, 1, total[0]), steps.shift(top))]

    return traced_as(result, [layout, layout.real], layout)


def _by_shifting(steps: Steps, operands: Sequence[Operand], into: Grouping) -> Tensor:
    """Each label's terms are shifted by their largest and added as reals, so none is kept."""
    layout = steps.shifting.layout
    top = _folded(steps.term, operands, into, serial_sums.by_monoid(steps.tops.monoid))
    inputs, layouts = [*operands, Operand(top, into)], (*steps.term.inputs, layout)

    def total(real: Graph) -> Tensor:
        return real_sum(tracing.of_graph("shifted sum", real, layouts, layout.real), inputs, into)

    with tape.no_grad():
        parts = [total(part.term) for part in steps.parts]
        result, _ = maps.run(steps.finish, [top, *parts], None, top._device)
    if tape.wanted([t for t, _ in operands]):
        smooth = maps.broadcast(_shifting_back(steps), [top, total(steps.real)])
        tape.record("grouped sum", [smooth], [result], tape.Custom(lambda cotangent: [cotangent]))
    return result


def grouped_sum(term: Traced, operands: Sequence[Operand], into: Grouping) -> Tensor:
    """For each label, the sum of `term` over its entries in their order, by the algebra's `+`."""
    (layout,), tensors = term.outputs, [t for t, _ in operands]
    kind, monoid = addition_of(layout)
    if kind is Kind.LINEAR:
        return real_sum(term, operands, into)
    if shifting := shifting_of(layout):
        return _by_shifting(steps_of(shifting, term), operands, into)
    if layout.scalar.objects:
        maps.refuse_gradients(tensors)
    if kind is Kind.GENERAL and layout.scalar.is_float and tape.wanted(tensors):
        return _by_scanning(term, operands, into, monoid)
    result = _folded(term, operands, into, serial_sums.by_monoid(monoid_of_terms(layout)))
    if monoid_of_terms(layout) != monoid:
        is_empty = as_column(into.starts[:-1] == into.starts[1:], result)
        result = maps.broadcast(_zero_if(monoid, layout), [result, is_empty])
    _record(term, operands, into, result, is_selective=True)
    return result


def for_each_entry(term: Traced, operands: Sequence[Operand], shape: Shape) -> Tensor:
    """The term at each entry, added as reals over the axes that `shape` has as 1."""
    rest = _rest(operands)
    axes = tuple(axis for axis, size in enumerate(rest, 1) if size != shape[axis])
    step, parts = max(1, _MOST_GATHERED // max(1, math.prod(rest))), []
    for start in range(0, max(1, shape[0]), step):
        some = slice(start, start + step)
        inputs = [t[some] if by is None else picked(t, by.labels[some]) for t, by in operands]
        parts.append(
            reductions.linear_sum(term, inputs, axes) if axes else maps.broadcast(term, inputs)
        )
    return views.reshape(parts[0] if len(parts) == 1 else concatenated(parts, 0), shape)
