"""The segmented fold's kernel.

There is a task for each term, in sorted order. The first of a segment folds all of it, and the
others do nothing. Lanes lie along the innermost loop if the indices do not change along it.
"""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Value, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import Elements
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.vectors import compute, cycles_of, lanes_for
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import Loop, Walk, points
from gentensor.kernels.programs.primitives import SegmentedFold
from gentensor.kernels.runtime.plans import Plan

_ARRAYS = 4
_HEADER_WORDS = 7
_CYCLES_PER_SEARCH = 20


def _lanes(program: SegmentedFold, target: Target) -> int:
    return lanes_for([program.step, program.finish], target.vector_bytes)


def segments_source(program: SegmentedFold, target: Target) -> str:
    term_slot, (output_slot,) = program.inputs[0], program.outputs
    lanes, module = _lanes(program, target), Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, _ARRAYS)
    terms, value_stride, index_stride, order_stride, size, output_stride, at_once = (
        plan[n] for n in range(_HEADER_WORDS)
    )
    # One more "array" counts the terms.
    table = Table(plan + 8 * _HEADER_WORDS, _ARRAYS + 1)

    with table.runs(begin, end) as run, f.loop(0, run.length, at_once) as column:
        return_if_stopped(plan)
        *offsets, first = (a + column * b for a, b in zip(run.offsets, table.strides, strict=True))
        values, index, order, output = (a + b for a, b in zip(arrays, offsets, strict=True))
        count = (run.length - column).at_most(at_once)

        def term_at(rank: Value) -> Value:
            inside = rank.at_most(terms - 1).at_least(0)
            return (order + inside * order_stride)[0].at_most(terms - 1).at_least(0)

        def place_at(rank: Value) -> Value:
            return (index + term_at(rank) * index_stride)[0]

        place = place_at(first)
        begins = first.equals(0) | place_at(first - 1).differs(place)
        with f.when(begins & (place > -1) & (place < size)):
            total, rank = Variables(f, compute(f, program.start, lanes)[0]), Variables(f, [first])

            def goes_on() -> Value:
                (current,) = rank.get()
                return (current < terms) & place_at(current).equals(place)

            with f.repeat(goes_on):
                (current,) = rank.get()
                start = values + term_at(current) * value_stride
                term = Elements.strided(term_slot, lanes, start, table.strides[0], count).load()
                total.set(compute(f, program.step, lanes, total.get(), term)[0])
                rank.set([current + 1])
            (result,) = compute(f, program.finish, lanes, total.get())
            start = output + place * output_stride
            Elements.strided(output_slot, lanes, start, table.strides[3], count).store(result)
    return str(module)


@lru_cache(maxsize=256)
def _library(program: SegmentedFold, target: Target) -> Library:
    return Library(segments_source(program, target), ["kernel"], target)


def plan_segments(
    program: SegmentedFold, walk: Walk, terms: Loop, output: Loop, target: Target
) -> Plan:
    inner = walk.kept[-1]
    shares_indices = inner.size > 1 and not any(inner.strides[1:3])
    at_once = _lanes(program, target) if shares_indices else 1
    loops = [Loop(terms.size, (*[0] * _ARRAYS, 1))]
    loops += [Loop(size, (*strides, 0)) for size, strides in walk.kept if size > 1]
    header = [terms.size, *terms.strides[:3], output.size, output.strides[3], at_once]
    words = [*header, *table_of(loops, (*walk.offsets, 0))]
    cycles = cycles_of(program.step, program.step.inputs, target.vector_bytes)
    cycles += _CYCLES_PER_SEARCH / at_once
    return Job(_library(program, target), words, _ARRAYS, points(loops), cycles, unit=64).plan()
