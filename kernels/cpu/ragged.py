"""The ragged fold's kernel.

Lanes lie along the innermost loop if its points share their terms, as the columns of a sparse
product do. Otherwise the kernel takes one point at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor.kernels.cpu.builder import Module, Value, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import (
    FEWEST_LANES,
    Elements,
    load_repeated,
    prefetch,
    store_first,
)
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.vectors import compute, cycles_of, lanes_for, operations_in
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import FirstAxis, Walk, points
from gentensor.kernels.programs.primitives import BY_RANK, RaggedFold
from gentensor.kernels.runtime.device import ranks_of
from gentensor.kernels.runtime.plans import Plan

_CYCLES_PER_POINT = 20
"""The end of a sum is a branch that the processor cannot foresee."""

_CYCLES_PER_INDEX = 3

_MOST_NEAR_BYTES = 1 << 20

_LOOKAHEAD = 32
"""An operand that is larger is fetched so many terms before it is needed."""

_MOST_UNWATCHED_OPERATIONS = 32
"""A step that is longer looks for Ctrl-C at each term, and a shorter one at each point."""


class Variant(NamedTuple):
    """What a kernel may assume of its arrays."""

    at_once: int
    """How many points it takes at a time."""
    repeated: tuple[bool, ...]
    """Which operands are the same at all of those."""
    is_dense: tuple[bool, ...]
    """Which arrays have adjacent elements along their first axis."""
    is_far: tuple[bool, ...]
    """Which arrays are too large to be in a near cache."""


def ragged_source(program: RaggedFold, variant: Variant) -> str:
    slots, first, module = program.inputs + program.outputs, program.first_operand, Module()
    at_once, repeated, is_dense, is_far = variant
    lanes = max(at_once, FEWEST_LANES)
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    ranks, lasts = plan[0], [plan[1 + 2 * n] for n in range(len(slots))]
    steps = [slot.nbytes if is_dense[n] else plan[2 + 2 * n] for n, slot in enumerate(slots)]
    table = Table(plan + 8 * (1 + 2 * len(slots)), len(slots))

    with table.runs(begin, end) as run, f.loop(0, run.length, at_once) as column:
        return_if_stopped(plan)
        places = zip(arrays, run.offsets, table.strides, strict=True)
        starts = [array + offset + column * stride for array, offset, stride in places]
        count = (run.length - column).at_most(lanes)

        def elements(n: int, address: Value) -> Elements:
            return Elements.strided(slots[n], lanes, address, table.strides[n], count)

        def load(n: int, address: Value) -> list[Value]:
            if repeated[n - first]:
                return load_repeated(slots[n], address, lanes)
            return elements(n, address).load()

        def index_at(pick: int, rank: Value) -> Value:
            return (starts[2 + pick] + rank * steps[2 + pick])[0]

        picks = list(enumerate(program.picks, first))
        fixed = {n: load(n, starts[n]) for n, pick in picks if pick is None}
        total = Variables(f, compute(f, program.start, lanes)[0])
        with f.loop(starts[0][0].at_least(0), starts[1][0].at_most(ranks)) as rank:
            if operations_in(program.step) > _MOST_UNWATCHED_OPERATIONS:
                return_if_stopped(plan)

            def picked(n: int, pick: int) -> list[Value]:
                if pick == BY_RANK:
                    return load(n, starts[n] + rank * steps[n])
                if is_far[n]:
                    later = index_at(pick, (rank + _LOOKAHEAD).at_most(ranks - 1))
                    prefetch(
                        slots[n], 1 if repeated[n - first] else lanes, starts[n] + later * steps[n]
                    )
                index = index_at(pick, rank)
                return load(n, starts[n] + index.clamped(lasts[n]) * steps[n])

            operands = [fixed[n] if pick is None else picked(n, pick) for n, pick in picks]
            total.set(compute(f, program.step, lanes, total.get(), *operands)[0])
        (result,) = compute(f, program.finish, lanes, total.get())
        if at_once == 1:
            store_first(slots[-1], starts[-1], result)
        else:
            elements(-1, starts[-1]).store(result)
    return str(module)


@lru_cache(maxsize=256)
def _library(program: RaggedFold, variant: Variant, target: Target) -> Library:
    return Library(ragged_source(program, variant), ["kernel"], target)


def _lanes(program: RaggedFold, walk: Walk, target: Target) -> int:
    """Small elements fill several registers, so that each index serves whole cache lines."""
    size, strides = walk.kept[-1]
    if size == 1 or any(strides[: program.first_operand]):
        return 1
    lanes = lanes_for([program.step, program.finish], target.vector_bytes)
    is_small = program.step.inputs[0].scalars <= 2 and program.outputs[0].scalars == 1
    return 4 * lanes if is_small and size >= 4 * lanes else lanes


def plan_ragged(program: RaggedFold, walk: Walk, axes: Sequence[FirstAxis], target: Target) -> Plan:
    lanes, ranks = _lanes(program, walk, target), ranks_of(program, axes)
    strides = walk.kept[-1].strides[program.first_operand : -1]
    repeated = tuple(lanes == 1 or not stride for stride in strides)
    slots = zip(program.inputs + program.outputs, axes, strict=True)
    is_dense = tuple(axis.stride == slot.nbytes for slot, axis in slots)
    is_far = tuple(size * abs(stride) > _MOST_NEAR_BYTES for size, stride in axes)
    words = [ranks, *(x for size, stride in axes for x in (size - 1, stride))]
    words += table_of(walk.kept, walk.offsets)

    sums = points(loop for loop in walk.kept if loop.strides[0])
    terms = ranks / sums if program.ranked else 1
    step = cycles_of(program.step, program.step.inputs[1:], target.vector_bytes)
    step = operations_in(program.step) / 2 if lanes == 1 else step
    cycles = terms * (step + _CYCLES_PER_INDEX / lanes) + _CYCLES_PER_POINT / lanes
    library = _library(program, Variant(lanes, repeated, is_dense, is_far), target)
    unit = walk.kept[-1].size if 1 < lanes < sums else lanes
    return Job(library, words, len(axes), points(walk.kept), cycles, unit).plan()
