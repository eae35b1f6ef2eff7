"""Fuses maps into the maps and the folds that read them. Each scalar operation stays as it was."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence, Set

from gentensor._compile.passes.pointwise import (
    Meeting,
    Pointwise,
    as_launch,
    composed,
    is_same_place,
    meeting,
    pointwise,
)
from gentensor._compile.passes.uses import Uses
from gentensor._compile.steps import Buffer, Launch, Opaque, Operand, Step, buffers_of
from gentensor.kernels.runtime.arrays import Role

_MOST_STEPS = 600
"""A longer graph takes more time to compile, and in spills, than a pass over memory does."""

_MOST_OPERANDS = 12
"""Each is a stream for the processor to prefetch, and a pointer in a register."""

_CHEAP = frozenset(
    {"input", "const", "cast", "neg", "abs", "add", "sub", "mul", "max", "min", "where"}
    | {"lt", "le", "eq", "ne", "and", "or", "not"}
)
_CHEAP_STEPS = 6
"""So many of those for each component take about as long as loading the result would."""


def _traffic(operands: Sequence[Operand]) -> int:
    """The bytes at each point, without what is broadcast."""
    return sum(x.form.element_bytes for x in operands if not x.form.repeats)


def _is_cheap(step: Pointwise) -> bool:
    """Whether computing it again for each reader is no slower than reading it."""
    graph = step.graph
    is_short = len(graph.steps) <= _CHEAP_STEPS * graph.outputs[0].width and graph.ops <= _CHEAP
    return len(step.outputs) == 1 and is_short and _traffic(step.inputs) <= _traffic(step.outputs)


def _can_run(step: Pointwise) -> bool:
    """Whether it is small enough, and writes no element that another point reads or writes."""
    if len(step.graph.steps) > _MOST_STEPS or len(step.inputs + step.outputs) > _MOST_OPERANDS:
        return False
    if len(buffers_of(step.outputs)) < len(step.outputs):
        return False
    if step.monoid is not None:
        has_counter = any(x.form.role is Role.COUNTER for x in step.inputs)
        by_value = step.uniform and not step.outputs[0].buffer.device.is_host
        is_apart = buffers_of(step.inputs).isdisjoint(buffers_of(step.outputs))
        return bool(step.inputs) and is_apart and not (has_counter or by_value)
    pairs = ((x, y) for x in step.inputs for y in step.outputs if x.buffer is y.buffer)
    return all(is_same_place(x, y) and x not in step.uniform for x, y in pairs)


class _Fuser:
    """Takes steps in order. A fused one takes the place of its later part, or of its earlier."""

    def __init__(self, readers: Counter[Buffer], lasting: Set[Buffer]) -> None:
        self.steps: list[Step | Pointwise | None] = []
        self._readers, self._lasting = readers, lasting
        self._maps: dict[int, Pointwise] = {}
        self._uses = Uses()

    def add(self, step: Step) -> None:
        if isinstance(step, Opaque):
            self._maps.clear()
        first = current = pointwise(step) if isinstance(step, Launch) else None
        place = len(self.steps)
        self.steps.append(None)
        while current and (better := next(self._fusions(current, place), None)):
            current, place, absorbed = better
            if absorbed is not None:
                self.steps[absorbed] = None
                del self._maps[absorbed]
        self.steps[place] = result = current if current and current is not first else step
        if current and current.monoid is None:
            self._maps[place] = current
        self._uses.add(place, result.inputs, result.outputs)

    def _fusions(
        self, second: Pointwise, place: int
    ) -> Iterator[tuple[Pointwise, int, int | None]]:
        """Each way to fuse a writer into a step: the result, its place, and what it replaces."""
        for read, slot in zip(second.inputs, second.graph.inputs, strict=True):
            earlier = self._uses.last_write(read)
            first = self._maps.get(earlier)
            if first is None or earlier >= place or read in second.uniform:
                continue
            results = zip(first.outputs, first.graph.outputs, strict=True)
            found = (
                meeting(x, read) for x, own in results if x.buffer is read.buffer and own == slot
            )
            at = next(found, None)
            if at is None or first.outputs[0].buffer.device is not second.outputs[0].buffer.device:
                continue
            if len(first.graph.steps) + len(second.graph.steps) <= 2 * _MOST_STEPS:
                for candidate in self._ways(first, earlier, second, place, at):
                    if _can_run(candidate[0]):
                        yield candidate

    def _ways(
        self, first: Pointwise, earlier: int, second: Pointwise, place: int, at: Meeting
    ) -> Iterator[tuple[Pointwise, int, int | None]]:
        inputs_stay = self._uses.last_write(*first.inputs) < earlier
        is_one_to_one = at.is_one_to_one(first.sizes)
        if second.monoid is None and is_one_to_one:
            merged = composed(first, second, at, keeps_first=True)
            own = [at.for_reader(x) for x in second.inputs if x.buffer in buffers_of(first.outputs)]
            if own and set(merged.inputs).isdisjoint(own):
                may_sink = self._uses.last_write(*first.inputs) <= earlier
                if may_sink and self._uses.last_use(*first.outputs) == earlier:
                    yield merged, place, earlier
                may_rise = self._uses.last_write(*second.inputs) == earlier
                if may_rise and self._uses.last_use(*second.outputs) <= earlier:
                    yield merged, earlier, earlier
        (result, *others) = buffers_of(first.outputs)
        is_sole = not others and self._readers[result] == 1 and result not in self._lasting
        is_worth = _is_cheap(first) or (
            is_sole and math.prod(second.sizes) <= math.prod(first.sizes)
        )
        if inputs_stay and is_worth and self._uses.last_write(*first.outputs) == earlier:
            yield composed(first, second, at, keeps_first=False), place, None


def fused(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    """A map that was only copied into its readers stays, for `without_dead` to drop."""
    fuser = _Fuser(Counter(buffer for step in steps for buffer in buffers_of(step.inputs)), lasting)
    for step in steps:
        fuser.add(step)
    return [as_launch(x) if isinstance(x, Pointwise) else x for x in fuser.steps if x is not None]
