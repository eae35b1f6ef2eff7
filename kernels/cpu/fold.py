"""The fold kernel.

Its lanes lie either *across* the results, each summing its own terms in order, or *along* the
terms of one result, to be combined at the end. Long sums go in chunks whose length does not
depend on the threads: results repeat exactly, and rounding errors grow as in a tree.
"""

from __future__ import annotations

import operator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, reduce

from gentensor.kernels.cpu.builder import Module, Value, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import Elements, load_planar, prefetch, store_planar
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.map import MOST_PLAIN_OPERATIONS, filling_lanes
from gentensor.kernels.cpu.vectors import (
    any_lane_is,
    compute,
    cycles_of,
    first_lanes,
    lanes_for,
    operations_in,
    shuffle,
)
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import Loop, Walk, ceil_div, points
from gentensor.kernels.programs.primitives import Fold
from gentensor.kernels.runtime.device import Device, chunk_length
from gentensor.kernels.runtime.plans import Plan
from gentensor.kernels.scalar.graph import Graph

_TERMS_PER_LANE = 128
_HEADER = 4

# Across results, a few terms at a time are added to a whole block of totals, to follow memory.
_BLOCK_BYTES = 8 << 10
_STREAMS = 8

_NEAR_STRIDE = 2048
"""Terms this near make too short a stream for the processor's own prefetching."""


def fold_lanes(program: Fold, target: Target) -> int:
    return lanes_for([program.term, program.monoid.combine], target.vector_bytes)


def _of_all_lanes(combine: Graph, vectors: list[Value], lanes: int) -> list[Value]:
    for distance in (1 << level for level in range(lanes.bit_length() - 1)):
        picks = [lane ^ distance for lane in range(lanes)]
        partners = [shuffle(vector, None, picks) for vector in vectors]
        (vectors,) = compute(vectors[0].function, combine, lanes, vectors, partners)
    return [shuffle(vector, None, [0] * lanes) for vector in vectors]


def _add_plain_steps(
    program: Fold, total: Variables, firsts: list[Elements], strides: list[Value], steps: Value
) -> None:
    """Add whole vectors, with no branch. An input that repeats is read from a buffer of copies."""
    f, lanes = steps.function, firsts[0].lanes
    starts = [first.laid_adjacent() for first in firsts]
    ahead = [f.select(x > _NEAR_STRIDE, f.integer(0), x * _STREAMS) for x in strides]
    with f.loop(0, steps) as step:
        values = [
            Elements.whole(first.slot, lanes, start + step * stride).load()
            for first, start, stride in zip(firsts, starts, strides, strict=True)
        ]
        for first, start, stride, distance in zip(firsts, starts, strides, ahead, strict=True):
            prefetch(first.slot, lanes, start + step * stride + distance)
        term = compute(f, program.term, lanes, *values)
        total.set(compute(f, program.monoid.combine, lanes, total.get(), *term)[0])


def fold_source(program: Fold, target: Target) -> str:
    inputs, (output,) = program.inputs, program.outputs
    combine, lanes, module = program.monoid.combine, fold_lanes(program, target), Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(inputs) + 1)
    along, terms, chunk = plan[0].equals(1), plan[1], plan[2]
    # One more "array" of the kept loops counts the terms that come before the chunk.
    kept = Table(plan + 8 * _HEADER, len(arrays) + 1)
    reduced = Table(plan + plan[3] * 8, len(arrays))
    most = max(1, _BLOCK_BYTES // (lanes * output.nbytes)) * lanes
    totals = f.allocate(f"[{most * output.nbytes} x i8], align 64")
    block, terms_at_once, streams = (
        f.select(along, f.integer(first), f.integer(second))
        for first, second in ((1, most), (lanes, 1), (_TERMS_PER_LANE * lanes, _STREAMS))
    )
    lane_strides = [
        f.select(along, *pair) for pair in zip(reduced.strides, kept.strides, strict=False)
    ]
    is_short = operations_in(program.term) + operations_in(combine) <= MOST_PLAIN_OPERATIONS
    is_plain = [
        spacing.equals(slot.nbytes) | (spacing.equals(0) & stride.equals(0))
        for slot, spacing, stride in zip(inputs, lane_strides, reduced.strides, strict=False)
    ]

    with kept.runs(begin, end) as row, f.loop(0, row.length, block) as origin:
        results, first = (row.length - origin).at_most(block), row.offsets[-1]

        def place(n: int, column: Value) -> Value:
            return arrays[n] + row.offsets[n] + (origin + column) * kept.strides[n]

        def if_open(column: Value) -> AbstractContextManager[None]:
            if not program.gated:
                return nullcontext()
            n, count = len(inputs) - 1, (results - column).at_most(lanes)
            gates = Elements.strided(inputs[n], lanes, place(n, column), lane_strides[n], count)
            return f.when(any_lane_is(gates.load()[0], True))

        last = Variables(f, [first])  # It stays there if every gate of the block is closed.
        with f.loop(0, results, lanes) as column:
            start = compute(f, program.monoid.start, lanes)[0]
            store_planar(output, totals + column * output.nbytes, start)
            with if_open(column):
                last.set([(first + chunk).at_most(terms)])
        has_terms = last.get()[0] > first
        with (
            f.when(has_terms),
            reduced.runs(first, last.get()[0]) as run,
            f.loop(0, run.length, streams) as group,
            f.loop(0, results, lanes) as column,
            if_open(column),
        ):
            return_if_stopped(plan)
            total = Variables(f, load_planar(output, totals + column * output.nbytes, lanes))
            starts = [place(n, column) + run.offsets[n] for n in range(len(inputs))]
            rest, stop = group, (group + streams).at_most(run.length)
            if is_short and inputs:
                fits = reduce(operator.and_, is_plain, along | (results - column > lanes - 1))
                steps = f.select(along, (stop - group) // lanes, stop - group)
                steps = f.select(fits, steps, f.integer(0))
                with f.when(steps > 0):
                    moves = list(zip(inputs, starts, reduced.strides, lane_strides, strict=False))
                    firsts = [
                        Elements.strided(
                            slot, lanes, start + group * stride, spacing, f.integer(lanes)
                        )
                        for slot, start, stride, spacing in moves
                    ]
                    strides = [stride * terms_at_once for _, _, stride, _ in moves]
                    _add_plain_steps(program, total, firsts, strides, steps)
                rest = group + steps * terms_at_once
            with f.loop(rest, stop, terms_at_once) as step:
                count = f.select(along, run.length - step, results - column).at_most(lanes)
                values = [
                    Elements.strided(slot, lanes, start + step * stride, spacing, count).load()
                    for slot, start, stride, spacing in zip(
                        inputs, starts, reduced.strides, lane_strides, strict=False
                    )
                ]
                before, term = total.get(), compute(f, program.term, lanes, *values)
                (after,) = compute(f, combine, lanes, before, *term)
                total.set(after)
                with f.when(along & (count < lanes)):
                    live = first_lanes(count, lanes)
                    total.set([f.select(live, *pair) for pair in zip(after, before, strict=True)])
            store_planar(output, totals + column * output.nbytes, total.get())
        with f.loop(0, results, lanes) as column:
            total = Variables(f, load_planar(output, totals + column * output.nbytes, lanes))
            with f.when(along & has_terms):
                total.set(_of_all_lanes(combine, total.get(), lanes))
            count, own = (results - column).at_most(lanes), place(len(inputs), column)
            Elements.strided(output, lanes, own, kept.strides[-2], count).store(total.get())
    return str(module)


@lru_cache(maxsize=1024)
def _library(program: Fold, target: Target) -> Library:
    return Library(fold_source(program, target), ["kernel"], target)


def goes_along(program: Fold, walk: Walk, lanes: int) -> bool:
    return program.monoid.reorderable and walk.is_better_along(lanes)


def plan_fold(device: Device, program: Fold, walk: Walk, target: Target) -> Plan:
    lanes, terms = fold_lanes(program, target), points(walk.reduced)
    along = goes_along(program, walk, lanes)
    wanted = _TERMS_PER_LANE * program.stretch * (lanes if along else 1)
    chunk = chunk_length(program.monoid, walk, wanted)
    chunks = ceil_div(terms, chunk)
    cycles = min(chunk, terms) * (
        cycles_of(program.term, program.inputs, target.vector_bytes)
        + cycles_of(program.monoid.combine, (), target.vector_bytes)
    )

    def first_pass(walk: Walk, chunk_stride: int) -> Plan:
        arrays = len(walk.offsets)
        loops = [Loop(chunks, (*[0] * (arrays - 1), chunk_stride, chunk))]
        loops += [Loop(size, (*strides, 0)) for size, strides in filling_lanes(walk.kept, lanes)]
        kept = table_of(loops, (*walk.offsets, 0))
        plan = [along, terms, chunk, _HEADER + len(kept), *kept, *table_of(walk.reduced)]
        unit = 1 if along else 64
        return Job(_library(program, target), plan, arrays, points(loops), cycles, unit).plan()

    return device.in_chunks(program.monoid, walk, chunks, first_pass)
