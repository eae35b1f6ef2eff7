"""The reference device: programs run by their definitions, to check the compilers against."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gentensor.kernels.device import Array, Device, Launch
from gentensor.kernels.evaluation import evaluate
from gentensor.kernels.loops import Loop, Walk
from gentensor.kernels.programs import Contract, Fold, Map, Scan


def _view(arrays: Sequence[Array], number: int, offset: int, loops: list[Loop]) -> Array:
    array = arrays[number]
    as_strided = np.lib.stride_tricks.as_strided
    start = as_strided(array, (2, 1), (offset, 0))[1]
    shape = (*(loop.size for loop in loops), array.shape[-1])
    return as_strided(start, shape, (*(loop.strides[number] for loop in loops), array.itemsize))


def _terms(walk: Walk, arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """The inputs at each point of the reduced loops, from left to right."""
    views = [
        _view(arrays, number, offset, walk.reduced + walk.kept)
        for number, offset in enumerate(walk.offsets[:-1])
    ]
    for point in np.ndindex(*(loop.size for loop in walk.reduced)):
        yield [view[point] for view in views]


class Reference(Device):
    """Runs each program by its definition."""

    name = "reference"

    def plan_map(self, program: Map, walk: Walk) -> Launch:
        def launch(arrays: Sequence[Array]) -> None:
            views = [_view(arrays, n, offset, walk.kept) for n, offset in enumerate(walk.offsets)]
            count = len(program.inputs)
            results = evaluate(program.function, *views[:count])
            for view, result in zip(views[count:], results, strict=True):
                view[...] = result

        return launch

    def plan_fold(self, program: Fold, walk: Walk) -> Launch:
        def launch(arrays: Sequence[Array]) -> None:
            (total,) = evaluate(program.monoid.start)
            for inputs in _terms(walk, arrays):
                (total,) = evaluate(program.monoid.combine, total, *evaluate(program.term, *inputs))
            _view(arrays, -1, walk.offsets[-1], walk.kept)[...] = total

        return launch

    def plan_scan(self, program: Scan, walk: Walk) -> Launch:
        def launch(arrays: Sequence[Array]) -> None:
            state = _view(arrays, 0, walk.offsets[0], walk.kept)
            states = _view(arrays, -1, walk.offsets[-1], walk.reduced + walk.kept)
            for place, (_, *inputs) in zip(states, _terms(walk, arrays), strict=True):
                (state,) = evaluate(program.step, state, *inputs)
                place[...] = state

        return launch

    def plan_contract(self, program: Contract, walk: Walk) -> Launch:
        def launch(arrays: Sequence[Array]) -> None:
            sums = evaluate(program.partial.start) * len(program.finish.inputs)
            for a, b in _terms(walk, arrays):
                left, right = evaluate(program.pack_left, a), evaluate(program.pack_right, b)
                for i, j, k in program.terms:
                    (sums[k],) = evaluate(program.step, sums[k], left[i], right[j])
                    if program.settle:
                        (sums[k],) = evaluate(program.settle, sums[k])
            _view(arrays, -1, walk.offsets[-1], walk.kept)[...] = evaluate(program.finish, *sums)[0]

        return launch
