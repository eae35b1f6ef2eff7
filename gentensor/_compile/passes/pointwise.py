"""Maps and folds with a stride for each loop and operand, and how one goes inside another."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from gentensor._compile.steps import Launch, Operand
from gentensor.kernels.programs.loops import Nest, Shape, counters, points
from gentensor.kernels.programs.primitives import Fold, Map, Monoid
from gentensor.kernels.runtime.device import walk_of
from gentensor.kernels.scalar.graph import Graph, trace
from gentensor.kernels.scalar.nodes import Node


class Pointwise(NamedTuple):
    """A graph at each point of some loops. The form of every operand has those loops as its axes.

    With a `monoid`, it is the term of a fold, whose first `kept` loops are not reduced.
    """

    graph: Graph
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    uniform: frozenset[Operand]
    monoid: Monoid | None
    kept: int

    @property
    def sizes(self) -> Shape:
        return self.outputs[0].form.shape


def pointwise(step: Launch) -> Pointwise | None:
    """None for any other primitive, for a fold with a gate, and where there are no points."""
    program, operands = step.program, step.inputs + step.outputs
    if not isinstance(program, Map | Fold) or (isinstance(program, Fold) and program.gated):
        return None
    walk = walk_of(program, step.nest, [operand.form for operand in operands])
    loops = walk.kept if isinstance(program, Map) else walk.kept + walk.reduced
    if not points(loops):
        return None
    sizes = tuple(loop.size for loop in loops)
    laid = tuple(
        x._replace(offset=x.offset + offset, form=x.form.with_axes(sizes, strides))
        for x, offset, strides in zip(
            operands, walk.offsets, zip(*(loop.strides for loop in loops), strict=True), strict=True
        )
    )
    inputs, outputs = laid[: len(step.inputs)], laid[len(step.inputs) :]
    if isinstance(program, Fold):
        return Pointwise(program.term, inputs, outputs, frozenset(), program.monoid, len(walk.kept))
    uniform = frozenset(inputs[n] for n in program.uniform)
    return Pointwise(program.function, inputs, outputs, uniform, None, len(sizes))


@lru_cache(maxsize=4096)
def _nest(sizes: Shape, inputs: int, outputs: int, kept: int) -> Nest:
    indices = tuple(counters(len(sizes)))
    return Nest(sizes, (indices,) * inputs + (indices[:kept],) * outputs)


def as_launch(step: Pointwise) -> Launch:
    nest = _nest(step.sizes, len(step.inputs), len(step.outputs), step.kept)
    if step.monoid is None:
        uniform = tuple(n for n, operand in enumerate(step.inputs) if operand in step.uniform)
        return Launch(Map(step.graph, uniform), nest, step.inputs, step.outputs)
    (total,), kept = step.outputs, step.kept
    form = total.form.with_axes(step.sizes[:kept], total.form.strides[:kept])
    return Launch(Fold(step.graph, step.monoid), nest, step.inputs, (total._replace(form=form),))


class _Loop(NamedTuple):
    """A step of it is `multiple` steps of a reader's loop, and `step` along a writer's axis."""

    size: int
    of_reader: int
    multiple: int
    of_writer: int
    step: int


class Meeting(NamedTuple):
    """The loops of a reader, cut so that each follows one of the writer's, from `start`."""

    loops: list[_Loop]
    start: list[int]

    def for_reader(self, operand: Operand) -> Operand:
        strides = (operand.form.strides[loop.of_reader] * loop.multiple for loop in self.loops)
        return self._laid(operand, operand.offset, tuple(strides))

    def for_writer(self, operand: Operand) -> Operand:
        own = operand.form.strides
        offset = sum(index * stride for index, stride in zip(self.start, own, strict=True))
        strides = tuple(own[loop.of_writer] * loop.step for loop in self.loops)
        return self._laid(operand, operand.offset + offset, strides)

    def _laid(self, operand: Operand, offset: int, strides: Shape) -> Operand:
        sizes = tuple(loop.size for loop in self.loops)
        return operand._replace(offset=offset, form=operand.form.with_axes(sizes, strides))

    def is_one_to_one(self, sizes: Shape) -> bool:
        """Whether the reader comes to each point of the writer's loops exactly once."""
        covered = [1] * len(sizes)
        for loop in sorted(self.loops, key=lambda loop: loop.step):
            if loop.size > 1:
                if loop.step != covered[loop.of_writer]:
                    return False
                covered[loop.of_writer] *= loop.size
        return tuple(covered) == sizes


def meeting(written: Operand, read: Operand) -> Meeting | None:
    """None unless each element that is read is one that was written, at an affine place."""
    sizes, strides = written.form.shape, written.form.strides
    axes = sorted((n for n, size in enumerate(sizes) if size > 1), key=lambda n: -strides[n])
    if min(*strides, *read.form.strides) < 0 or any(strides[n] == 0 for n in axes):
        return None
    start, rest = [0] * len(sizes), read.offset - written.offset
    for axis in axes:
        start[axis], rest = divmod(rest, strides[axis])
    last, loops = start.copy(), []
    for number, (size, stride) in enumerate(zip(read.form.shape, read.form.strides, strict=True)):
        parts, multiple = [], 1
        while stride and size > 1:
            axis = next((n for n in axes if strides[n] <= stride * multiple), -1)
            if axis < 0 or stride * multiple % strides[axis]:
                return None
            step = stride * multiple // strides[axis]
            inner = size if (size - 1) * step < sizes[axis] else sizes[axis] // step
            if inner < 2 or size % inner:
                return None
            parts.append(_Loop(inner, number, multiple, axis, step))
            last[axis] += (inner - 1) * step
            size, multiple = size // inner, multiple * inner
        loops += parts[::-1] or [_Loop(size, number, 1, 0, 0)]
    is_inside = min(start) >= 0 and all(map(int.__lt__, last, sizes))
    return Meeting(loops, start) if is_inside and not rest else None


def is_same_place(first: Operand, second: Operand) -> bool:
    """For operands of one step: whether they are the same elements at each point."""
    one, other = first.form, second.form
    moving = zip(one.shape, one.strides, other.strides, strict=True)
    return (
        first[:2] == second[:2]
        and (one.dtype, one.scalars) == (other.dtype, other.scalars)
        and all(size == 1 or a == b for size, a, b in moving)
    )


@lru_cache(maxsize=4096)
def _composed(
    first: Graph, second: Graph, sources: tuple[int, ...], inputs: int, keeps_first: bool
) -> Graph:
    """`sources` number the inputs of both, among the new inputs and then the first's results."""
    slots = dict(zip(sources, first.inputs + second.inputs, strict=True))

    def both(*given: list[Node]) -> list[list[Node]]:
        own = first(*(given[n] for n in sources[: len(first.inputs)]))
        known = [*given, *own]
        last = second(*(known[n] for n in sources[len(first.inputs) :]))
        return own + last if keeps_first else last

    return trace(both, *(slots[n] for n in range(inputs)))


def composed(first: Pointwise, second: Pointwise, at: Meeting, keeps_first: bool) -> Pointwise:
    """The second, which computes the first's results where it read them, and may write them too."""
    results = [at.for_writer(operand) for operand in first.outputs]
    numbers: dict[tuple[Operand, object, bool], int] = {}
    sources: list[int] = []
    for step, lay in ((first, at.for_writer), (second, at.for_reader)):
        for given, slot in zip(step.inputs, step.graph.inputs, strict=True):
            operand = lay(given)
            known = [
                n
                for n, result in enumerate(results if step is second else ())
                if is_same_place(result, operand) and first.graph.outputs[n] == slot
            ]
            key = operand, slot, given in step.uniform
            sources.append(~known[0] if known else numbers.setdefault(key, len(numbers)))
    places = tuple(n if n >= 0 else len(numbers) + ~n for n in sources)
    outputs = [*(results if keeps_first else ()), *map(at.for_reader, second.outputs)]
    return Pointwise(
        _composed(first.graph, second.graph, places, len(numbers), keeps_first),
        tuple(operand for operand, _, _ in numbers),
        tuple(outputs),
        frozenset(operand for operand, _, is_uniform in numbers if is_uniform),
        second.monoid,
        sum(loop.of_reader < second.kept for loop in at.loops),
    )
