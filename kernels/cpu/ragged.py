"""The ragged fold's kernel.

Lanes lie along the innermost loop if its points share their terms, as the columns of a sparse
product do. Otherwise the kernel takes one point at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Value, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import Elements, load_repeated, store_adjacent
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

_MOST_UNWATCHED_OPERATIONS = 32
"""A step that is longer looks for Ctrl-C at each term, and a shorter one at each point."""


def ragged_source(program: RaggedFold, lanes: int, repeated: tuple[bool, ...]) -> str:
    """The operands that are `repeated` are the same in all the lanes."""
    slots, first, module = program.inputs + program.outputs, program.first_operand, Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    ranks = plan[0]
    lasts, steps = ([plan[k + 2 * n] for n in range(len(slots))] for k in (1, 2))
    table = Table(plan + 8 * (1 + 2 * len(slots)), len(slots))

    with table.runs(begin, end) as run, f.loop(0, run.length, lanes) as column:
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

        picks = list(enumerate(program.picks, first))
        fixed = {n: load(n, starts[n]) for n, pick in picks if pick is None}
        total = Variables(f, compute(f, program.start, lanes)[0])
        with f.loop(starts[0][0].at_least(0), starts[1][0].at_most(ranks)) as rank:
            if operations_in(program.step) > _MOST_UNWATCHED_OPERATIONS:
                return_if_stopped(plan)

            def picked(n: int, pick: int) -> list[Value]:
                if pick == BY_RANK:
                    return load(n, starts[n] + rank * steps[n])
                index = (starts[2 + pick] + rank * steps[2 + pick])[0]
                return load(n, starts[n] + index.at_most(lasts[n]).at_least(0) * steps[n])

            operands = [fixed[n] if pick is None else picked(n, pick) for n, pick in picks]
            total.set(compute(f, program.step, lanes, total.get(), *operands)[0])
        (result,) = compute(f, program.finish, lanes, total.get())
        if lanes == 1:
            store_adjacent(slots[-1], starts[-1], result)
        else:
            elements(-1, starts[-1]).store(result)
    return str(module)


@lru_cache(maxsize=256)
def _library(
    program: RaggedFold, lanes: int, repeated: tuple[bool, ...], target: Target
) -> Library:
    return Library(ragged_source(program, lanes, repeated), ["kernel"], target)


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
    words = [ranks, *(x for size, stride in axes for x in (size - 1, stride))]
    words += table_of(walk.kept, walk.offsets)

    sums = points(loop for loop in walk.kept if loop.strides[0])
    terms = ranks / sums if program.ranked else 1
    step = cycles_of(program.step, program.step.inputs[1:], target.vector_bytes)
    step = operations_in(program.step) / 2 if lanes == 1 else step
    cycles = terms * (step + _CYCLES_PER_INDEX / lanes) + _CYCLES_PER_POINT / lanes
    library = _library(program, lanes, repeated, target)
    unit = walk.kept[-1].size if 1 < lanes < sums else lanes
    return Job(library, words, len(axes), points(walk.kept), cycles, unit).plan()
