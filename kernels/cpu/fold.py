"""The fold kernel.

Its lanes lie either *across* the results, each summing its own terms in order, or *along* the
terms of one result, to be combined at the end. Long sums go in chunks whose length does not
depend on the threads: results repeat exactly, and rounding errors grow as in a tree.
"""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Variables
from gentensor.kernels.cpu.elements import Elements
from gentensor.kernels.cpu.jit import Call, Library, Target
from gentensor.kernels.cpu.map import filling_lanes, grain_for
from gentensor.kernels.cpu.vectors import compute, first_lanes, lanes_for, shuffle
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.device import Device, Launch
from gentensor.kernels.loops import Loop, Walk, points
from gentensor.kernels.lowering import lower
from gentensor.kernels.programs import Fold

_TERMS_PER_LANE = 128
_HEADER = 4


def _lanes(program: Fold, target: Target) -> int:
    return lanes_for([program.term, program.monoid.combine], target.vector_bytes)


def fold_source(program: Fold, target: Target) -> str:
    inputs, (output,) = program.inputs, program.outputs
    combine, lanes = program.monoid.combine, _lanes(program, target)
    module = Module()
    f = module.function("fold", ["ptr", "i64", "i64", *["ptr"] * (len(inputs) + 1)], exported=True)
    plan, begin, end, *arrays = f.arguments
    along, terms, chunk = plan[0].equals(1), plan[1], plan[2]
    # One more "array" of the kept loops counts the terms that come before the chunk.
    kept = Table(plan + 8 * _HEADER, len(arrays) + 1)
    reduced = Table(plan + plan[3] * 8, len(arrays))
    one, all_lanes = f.integer(1), f.integer(lanes)
    results_at_once, terms_at_once = (
        f.select(along, one, all_lanes),
        f.select(along, all_lanes, one),
    )
    lane_strides = [
        f.select(along, *pair) for pair in zip(reduced.strides, kept.strides, strict=False)
    ]

    with kept.runs(begin, end) as row, f.loop(0, row.length, results_at_once) as column:
        results = (row.length - column).at_most(results_at_once)
        starts = [
            array + offset + column * stride
            for array, offset, stride in zip(arrays, row.offsets, kept.strides, strict=False)
        ]
        total = Variables(f, compute(f, program.monoid.start, lanes)[0])
        first = row.offsets[-1]
        with (
            reduced.runs(first, (first + chunk).at_most(terms)) as run,
            f.loop(0, run.length, terms_at_once) as step,
        ):
            count = f.select(along, (run.length - step).at_most(lanes), results)
            values = []
            for n, slot in enumerate(inputs):
                start = starts[n] + run.offsets[n] + step * reduced.strides[n]
                values.append(Elements.strided(slot, lanes, start, lane_strides[n], count).load())
            before = total.get()
            (after,) = compute(f, combine, lanes, before, *compute(f, program.term, lanes, *values))
            total.set(after)
            with f.when(along & (count < lanes)):
                live = first_lanes(count, lanes)
                total.set([f.select(live, *pair) for pair in zip(after, before, strict=True)])
        with f.when(along):
            vectors = total.get()
            for distance in (1 << level for level in range(lanes.bit_length() - 1)):
                picks = [lane ^ distance for lane in range(lanes)]
                partners = [shuffle(vector, None, picks) for vector in vectors]
                (vectors,) = compute(f, combine, lanes, vectors, partners)
            total.set([shuffle(vector, None, [0] * lanes) for vector in vectors])
        Elements.strided(output, lanes, starts[-1], lane_strides[-1], results).store(total.get())
    return str(module)


@lru_cache(maxsize=1024)
def _library(program: Fold, target: Target) -> Library:
    return Library(fold_source(program, target), ["fold"], target)


def plan_fold(device: Device, program: Fold, walk: Walk, target: Target) -> Launch:
    lanes, terms = _lanes(program, target), points(walk.reduced)
    along = program.monoid.reorderable and walk.is_better_along(lanes)
    chunk = _TERMS_PER_LANE * (lanes if along else 1) if program.monoid.associative else terms
    chunks = -(-terms // chunk)
    cost = sum(slot.nbytes for slot in program.inputs) + len(lower(program.term).steps)

    def first_pass(walk: Walk, chunk_stride: int) -> Launch:
        arrays = len(walk.offsets)
        loops = [Loop(chunks, (*[0] * (arrays - 1), chunk_stride, chunk))]
        loops += [Loop(size, (*strides, 0)) for size, strides in filling_lanes(walk.kept, lanes)]
        kept = table_of(loops, (*walk.offsets, 0))
        plan = [along, terms, chunk, _HEADER + len(kept), *kept, *table_of(walk.reduced)]
        call = Call(_library(program, target), "fold", arrays, plan)
        total, grain = points(loops), grain_for(cost * min(chunk, terms))
        return lambda arrays: call.run(arrays, total, grain)

    return device.in_chunks(program.monoid, walk, chunks, first_pass)
