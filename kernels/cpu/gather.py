"""The gather kernel. It moves bytes, so one kernel serves all elements of a size."""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Operand, Value
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.jit import LINE, Library, Target
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import Loop, Walk, points
from gentensor.kernels.programs.primitives import Gather
from gentensor.kernels.runtime.plans import Plan

_HEADER_BYTES = 32
"""Before the table: the source's first axis, and how far on a later row and its index are."""

_LOOKAHEAD = 8
"""A row is fetched so many rows before it is copied."""

_MOST_FETCHED_BYTES = 512
"""The processor follows a longer row by itself."""

_BYTES_PER_CYCLE = 8
_CYCLES_PER_INDEX = 4


def _copy(target: Value, source: Value, nbytes: Operand) -> None:
    f = target.function
    f.hint("llvm.memcpy.p0.p0.i64", target, source, f.integer(nbytes), Value(f, "i1", "false"))


def gather_source(element_bytes: int) -> str:
    module = Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, 3)
    last, stride, points_ahead, bytes_ahead = plan[0] - 1, plan[1], plan[2], plan[3]
    table = Table(plan + _HEADER_BYTES, len(arrays))
    along_source, along_index, along_output = table.strides
    moves_rows = (
        along_index.equals(0)
        & along_source.equals(element_bytes)
        & along_output.equals(element_bytes)
    )
    with table.runs(begin, end) as run:
        source, index, output = (a + offset for a, offset in zip(arrays, run.offsets, strict=True))

        def picked(place: Value) -> Value:
            return_if_stopped(plan)
            return source + place[0].at_most(last).at_least(0) * stride

        with f.when(moves_rows):
            with f.when(points_ahead < end - run.position):
                later, nbytes = picked(index + bytes_ahead), run.length * element_bytes
                with f.loop(0, (nbytes + LINE - 1).at_most(_MOST_FETCHED_BYTES), LINE) as line:
                    f.prefetch(later + line)
            _copy(output, picked(index), run.length * element_bytes)
        with f.when(moves_rows, False), f.loop(0, run.length) as n:
            element = picked(index + n * along_index) + n * along_source
            _copy(output + n * along_output, element, element_bytes)
    return str(module)


@lru_cache(maxsize=256)
def _library(element_bytes: int, target: Target) -> Library:
    return Library(gather_source(element_bytes), ["kernel"], target)


def plan_gather(program: Gather, walk: Walk, source: Loop, target: Target) -> Plan:
    nbytes, (_, along_index, _) = program.slot.nbytes, walk.kept[-1].strides
    ahead = points(walk.kept), 0
    if len(walk.kept) == 2:
        ahead = _LOOKAHEAD * walk.kept[1].size, _LOOKAHEAD * walk.kept[0].strides[1]
    words = [source.size, source.strides[0], *ahead, *table_of(walk.kept, walk.offsets)]
    cycles = 2 * nbytes / _BYTES_PER_CYCLE + (_CYCLES_PER_INDEX if along_index else 0)
    return Job(_library(nbytes, target), words, 3, points(walk.kept), cycles, unit=64).plan()
