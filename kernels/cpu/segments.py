"""The segmented fold's kernel.

There is a task for each term, in sorted order. The first of a segment folds all of it, and the
others do nothing. If the indices do not change along the innermost loop, one search serves all of
it, and lanes lie along it.
"""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Value, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import Elements, load_repeated, prefetch
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.vectors import compute, cycles_of
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import Loop, Walk, points
from gentensor.kernels.programs.primitives import SegmentedFold
from gentensor.kernels.runtime.plans import Plan

_HEADER_WORDS = 6
"""The strides of the outputs' first axes follow them, and then the table."""

_CYCLES_PER_SEARCH = 20

_LOOKAHEAD = 8
"""The rows of a term are fetched so many terms before they are needed."""


def _lanes(program: SegmentedFold, target: Target) -> int:
    """A total of a wider scalar than the output's takes several registers."""
    return target.vector_bytes // max(4, program.outputs[0].type.dtype.itemsize)


def segments_source(program: SegmentedFold, target: Target) -> str:
    slots, lanes, module = program.inputs + program.outputs, _lanes(program, target), Module()
    outputs = range(len(program.inputs), len(slots))
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    terms, value_stride, index_stride, order_stride, size, shares_indices = (
        plan[n] for n in range(_HEADER_WORDS)
    )
    row_strides = {n: plan[word] for word, n in enumerate(outputs, _HEADER_WORDS)}
    # One more "array" counts the terms.
    table = Table(plan + 8 * (_HEADER_WORDS + len(outputs)), len(slots) + 1)

    with table.runs(begin, end) as run:
        width = f.select(shares_indices.equals(1), run.length, f.integer(1))
        with f.loop(0, run.length, width) as point:
            *offsets, first = (
                a + point * b for a, b in zip(run.offsets, table.strides, strict=True)
            )
            starts = [array + offset for array, offset in zip(arrays, offsets, strict=True)]

            def term_at(rank: Value) -> Value:
                inside = rank.at_most(terms - 1).at_least(0)
                return (starts[2] + inside * order_stride)[0].at_most(terms - 1).at_least(0)

            def place_at(rank: Value) -> Value:
                return (starts[1] + term_at(rank) * index_stride)[0]

            return_if_stopped(plan)
            place = place_at(first)
            begins = first.equals(0) | place_at(first - 1).differs(place)
            with f.when(begins & (place > -1) & (place < size)):
                stop = Variables(f, [first + 1])
                with f.repeat(
                    lambda: (stop.get()[0] < terms) & place_at(*stop.get()).equals(place)
                ):
                    stop.set([stop.get()[0] + 1])
                singles = [load_repeated(slots[n], starts[n], lanes) for n in range(3, outputs[0])]
                later = {n: place_at(first + _LOOKAHEAD) * row_strides[n] for n in outputs}
                later[0] = term_at(first + _LOOKAHEAD) * value_stride
                with f.loop(0, width, lanes) as column:
                    return_if_stopped(plan)

                    def elements(n: int, row: Value) -> Elements:
                        start, count = starts[n] + row, (width - column).at_most(lanes)
                        stride = table.strides[n]
                        return Elements.strided(
                            slots[n], lanes, start + column * stride, stride, count
                        )

                    for n, row in later.items():
                        prefetch(slots[n], lanes, elements(n, row).start)
                    total = Variables(f, compute(f, program.start, lanes)[0])
                    with f.loop(first, *stop.get()) as rank:
                        term = elements(0, term_at(rank) * value_stride).load()
                        total.set(compute(f, program.step, lanes, total.get(), term)[0])
                    rows = [elements(n, place * row_strides[n]) for n in outputs]
                    known = [*singles, *(row.load() for row in rows)] if program.updates else []
                    results = compute(f, program.finish, lanes, total.get(), *known)
                    for own, result in zip(rows, results, strict=True):
                        own.store(result)
    return str(module)


@lru_cache(maxsize=256)
def _library(program: SegmentedFold, target: Target) -> Library:
    return Library(segments_source(program, target), ["kernel"], target)


def plan_segments(
    program: SegmentedFold, walk: Walk, terms: Loop, output: Loop, target: Target
) -> Plan:
    inner, arrays = walk.kept[-1], len(walk.offsets)
    shares_indices = inner.size > 1 and not any(inner.strides[1:3])
    loops = [Loop(terms.size, (*[0] * arrays, 1))]
    loops += [Loop(size, (*strides, 0)) for size, strides in walk.kept if size > 1]
    header = [terms.size, *terms.strides[:3], output.size, shares_indices]
    words = [*header, *output.strides[len(program.inputs) :], *table_of(loops, (*walk.offsets, 0))]
    cycles = cycles_of(program.step, program.step.inputs, target.vector_bytes)
    cycles += cycles_of(program.finish, program.outputs, target.vector_bytes)
    cycles += _CYCLES_PER_SEARCH / (inner.size if shares_indices else 1)
    return Job(_library(program, target), words, arrays, points(loops), cycles, unit=64).plan()
