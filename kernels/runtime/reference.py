"""The reference device: programs run by their definitions, to check the compilers against.

It also runs all programs on Python objects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from gentensor.kernels.lowering.evaluation import evaluate
from gentensor.kernels.programs.loops import FirstAxis, Loop, Walk
from gentensor.kernels.programs.primitives import (
    BY_RANK,
    Contract,
    Fold,
    Gather,
    Map,
    Program,
    RaggedFold,
    Scan,
    SegmentedFold,
)
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.host import at_address
from gentensor.kernels.runtime.plans import Plan

P = TypeVar("P", bound=Program)


@dataclass(frozen=True)
class _ByDefinition(Generic[P]):
    """Calls `definition` with a view of each array, whose axes are the loops that go with it."""

    definition: Callable[[P, list[HostArray]], None]
    program: P
    offsets: tuple[int, ...]
    loops: Sequence[list[Loop]]

    def run(self, addresses: Sequence[int]) -> None:
        counted = self.program.counted if isinstance(self.program, Map) else ()
        views = []
        for n, slot in enumerate(self.program.inputs + self.program.outputs):
            start, dtype = addresses[n] + self.offsets[n], slot.type.dtype
            shape = tuple(loop.size for loop in self.loops[n])
            strides = tuple(loop.strides[n] for loop in self.loops[n])
            if n in counted:
                views.append((start + np.tensordot(strides, np.indices(shape), 1))[..., None])
            else:
                whole = (*shape, slot.scalars), (*strides, dtype.itemsize)
                views.append(at_address(start, *whole, dtype))
        self.definition(self.program, views)


def _terms(views: Sequence[HostArray], output: HostArray) -> Iterator[list[HostArray]]:
    """The inputs at each point of the reduced loops, from left to right."""
    for point in np.ndindex(views[0].shape[: views[0].ndim - output.ndim]):
        yield [view[point] for view in views]


def _map(program: Map, views: list[HostArray]) -> None:
    count = len(program.inputs)
    outputs, results = views[count:], evaluate(program.function, *views[:count])
    if program.flagged:
        flag = outputs.pop()
        flag[(0,) * flag.ndim] = min(flag[(0,) * flag.ndim], results.pop().min())
    for view, result in zip(outputs, results, strict=True):
        view[...] = result


def _fold(program: Fold, views: list[HostArray]) -> None:
    (total,) = evaluate(program.monoid.start)
    for inputs in _terms(views[:-1], views[-1]):
        (total,) = evaluate(program.monoid.combine, total, *evaluate(program.term, *inputs))
    views[-1][...] = total


def _scan(program: Scan, views: list[HostArray]) -> None:
    members = len(program.outputs)
    state = views[:members]
    for point in zip(*views[members:], strict=True):
        state = evaluate(program.step, *state, *point[:-members])
        for place, member in zip(point[-members:], state, strict=True):
            place[...] = member


def _contract(program: Contract, views: list[HostArray]) -> None:
    sums = evaluate(program.partial.start) * len(program.finish.inputs)
    for a, b in _terms(views[:-1], views[-1]):
        left, right = evaluate(program.pack_left, a), evaluate(program.pack_right, b)
        for i, j, k in program.terms:
            (sums[k],) = evaluate(program.step, sums[k], left[i], right[j])
            if program.settle:
                (sums[k],) = evaluate(program.settle, sums[k])
    views[-1][...] = evaluate(program.finish, *sums)[0]


def _gather(program: Gather, views: list[HostArray]) -> None:
    source, index, output = views
    output[...] = np.take_along_axis(source, index.clip(0, len(source) - 1)[None], 0)[0]


def _segments(program: SegmentedFold, views: list[HostArray]) -> None:
    values, index, order, *singles = views[: len(program.inputs)]
    outputs = views[len(program.inputs) :]
    for point in np.ndindex(outputs[0].shape[1:-1]):
        totals: dict[int, HostArray] = {}
        for term in order[:, *point, 0].clip(0, len(order) - 1):
            place = int(index[term, *point, 0])
            total = totals[place] if place in totals else evaluate(program.start)[0]
            (totals[place],) = evaluate(program.step, total, values[term, *point])
        for place, total in totals.items():
            if 0 <= place < len(outputs[0]):
                at = place, *point
                held = [output[at].copy() for output in outputs] if program.updates else []
                results = evaluate(program.finish, total, *(x[point] for x in singles), *held)
                for output, result in zip(outputs, results, strict=True):
                    output[at] = result


def _ragged(program: RaggedFold, views: list[HostArray]) -> None:
    """All the points take their first terms, then those that have more take their second."""
    (begins, ends), output = (view[..., 0] for view in views[:2]), views[-1]
    for n in program.ranked:
        ends = np.minimum(ends, len(views[n]))
    begins, (start,) = np.maximum(begins, 0), evaluate(program.start)
    totals = np.broadcast_to(start, (*begins.shape, start.shape[-1])).copy()
    for step in range((ends - begins).max()):
        at = np.nonzero(begins + step < ends)
        ranks, operands = begins[at] + step, []
        for view, pick in zip(views[program.first_operand :], program.picks, strict=False):
            if pick is None:
                operands.append(view[at])
            else:
                places = ranks if pick == BY_RANK else views[2 + pick][ranks, *at, 0]
                operands.append(view[places.clip(0, len(view) - 1), *at])
        totals[at] = evaluate(program.step, totals[at], *operands)[0]
    output[...] = evaluate(program.finish, totals)[0]


def _plan(
    definition: Callable[[P, list[HostArray]], None],
    program: P,
    walk: Walk,
    outer: Sequence[list[Loop]],
) -> Plan:
    """`outer` has for each array the loops that go before the kept ones."""
    loops = [[*own, *walk.kept] for own in outer]
    return Plan.of(_ByDefinition(definition, program, walk.offsets, loops), len(loops))


class Reference(Device):
    """Runs each program by its definition."""

    name = "reference"

    def for_objects(self) -> Device:
        return self

    def plan_map(self, program: Map, walk: Walk) -> Plan:
        return _plan(_map, program, walk, [[]] * len(walk.offsets))

    def plan_fold(self, program: Fold, walk: Walk) -> Plan:
        return _plan(_fold, program, walk, [*[walk.reduced] * len(program.inputs), []])

    def plan_scan(self, program: Scan, walk: Walk) -> Plan:
        first: list[list[Loop]] = [[]] * len(program.outputs)
        return _plan(_scan, program, walk, first + [walk.reduced] * len(program.inputs))

    def plan_contract(self, program: Contract, walk: Walk) -> Plan:
        return _plan(_contract, program, walk, [walk.reduced, walk.reduced, []])

    def plan_gather(self, program: Gather, walk: Walk, source: Loop) -> Plan:
        return _plan(_gather, program, walk, [[source], [], []])

    def plan_segments(self, program: SegmentedFold, walk: Walk, terms: Loop, output: Loop) -> Plan:
        singles: list[list[Loop]] = [[]] * len(program.singles)
        outer = [[terms]] * 3 + singles + [[output]] * len(program.outputs)
        return _plan(_segments, program, walk, outer)

    def plan_ragged(self, program: RaggedFold, walk: Walk, axes: Sequence[FirstAxis]) -> Plan:
        picks = [None, None, *[BY_RANK] * (program.first_operand - 2), *program.picks, None]
        outer = [
            [] if pick is None else [Loop(size, (stride,) * len(axes))]
            for pick, (size, stride) in zip(picks, axes, strict=True)
        ]
        return _plan(_ragged, program, walk, outer)
