"""Plans a contraction: which way the vectors run, the block sizes, and the scratch memory."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np

from gentensor.kernels.cpu.contract_kernel import (
    ENTRY_BYTES,
    LINE,
    SPARE_ENTRIES,
    Plan,
    Tile,
    contract_source,
)
from gentensor.kernels.cpu.jit import Call, Library, Target, address_of
from gentensor.kernels.cpu.pool import get_num_threads, run_in_parallel
from gentensor.kernels.cpu.walking import table_of
from gentensor.kernels.device import Array, Launch
from gentensor.kernels.loops import Loop, Walk, points
from gentensor.kernels.lowering import lower
from gentensor.kernels.programs import Contract

_PANEL_BYTES = 16 << 10  # A panel of the right input stays in the level-1 cache,
_SCRATCH_BYTES = 18 << 20  # and all of one thread's planes and sums in level 3.
_PLANE_BYTES = 520 << 10
_MOST_COLUMNS = 512
_WORK_PER_RANGE = 1 << 23
"""Scalar operations done by one thread at a time: enough to repay waking it."""

_scratch = threading.local()


def _scratch_address(size: int) -> int:
    """This thread's scratch memory, aligned to a cache line."""
    if getattr(_scratch, "size", 0) < size:
        _scratch.memory = np.zeros(size + LINE, np.uint8)
        _scratch.size, _scratch.address = size, _round_up(_scratch.memory.ctypes.data, LINE)
    return int(_scratch.address)


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _even_blocks(size: int, most: int, unit: int) -> int:
    """The size of equal blocks that cover `size`: a multiple of `unit`, and about `most`."""
    blocks = -(-size // max(most, unit))
    return _round_up(-(-size // blocks), unit)


@lru_cache(maxsize=256)
def _library(program: Contract, target: Target) -> Library:
    return Library(contract_source(program, target), ["straight", "flipped"], target)


def _swapped(loops: list[Loop]) -> list[Loop]:
    return [Loop(size, (b, a, c)) for size, (a, b, c) in loops]


def _cost(tile: Tile, rows: int, columns: int) -> int:
    """Products done for one step of depth, idle lanes included, and packing in the same units."""
    return (_round_up(rows, 2) + 4) * _round_up(columns, tile.columns) + 12 * rows


def _blocks(
    program: Contract, tile: Tile, sizes: Sequence[int], threads: int
) -> tuple[int, int, int]:
    """Rows, columns and depth of a block. Only the depth affects the result, not the threads."""
    batch, rows, columns, depth = sizes
    _, left, right = program.step.inputs
    left_bytes, right_bytes, sum_bytes = (
        sum(slot.nbytes for slot in slots)
        for slots in (program.pack_left.outputs, program.pack_right.outputs, program.finish.inputs)
    )
    k = _even_blocks(depth, min(256, _PANEL_BYTES // (tile.columns * right.nbytes)), 1)
    m = _even_blocks(rows, min(_PLANE_BYTES // (k * left.nbytes), max(48, 8 * columns)), tile.rows)
    # With few rows, packed columns are hardly reused, and are best kept few and near.
    n = _even_blocks(columns, min(_MOST_COLUMNS, max(64, 8 * rows)), tile.columns)

    def too_coarse() -> bool:
        scratch = k * (m * left_bytes + n * right_bytes) + m * n * sum_bytes
        tasks = batch * -(-rows // m) * -(-columns // n)
        idle = tasks < 4 * threads and tasks % threads
        work = m * n * depth * len(program.terms)
        return scratch > _SCRATCH_BYTES or bool(idle and work > _WORK_PER_RANGE // 2)

    while too_coarse() and (m > tile.rows or n > tile.columns):
        if n > tile.columns and (n >= m or m == tile.rows):
            n = min(_even_blocks(columns, n - tile.columns, tile.columns), n - tile.columns)
        else:
            m = min(_even_blocks(rows, m - tile.rows, tile.rows), m - tile.rows)
    return m, n, k


def _arguments(
    program: Contract, tables: list[list[int]], sizes: Sequence[int], block: tuple[int, int, int]
) -> tuple[list[int], int]:
    """The kernel's run-time arguments, and the bytes of scratch memory that they lay out."""
    (m, n, k), (total, left, right) = block, program.step.inputs
    # An odd number of lines keeps the planes out of each other's cache sets.
    plane_sizes = [
        _round_up(size, 2 * LINE) + LINE
        for size in (m * k * left.nbytes, n * k * right.nbytes, m * n * total.nbytes)
    ]
    counts = map(
        len, (program.pack_left.outputs, program.pack_right.outputs, program.finish.inputs)
    )
    regions = [_round_up((lines + SPARE_ENTRIES) * ENTRY_BYTES, LINE) for lines in block]
    regions += [size * count for size, count in zip(plane_sizes, counts, strict=True)]
    *starts, scratch = accumulate(regions, initial=0)
    places = accumulate((8 * len(table) for table in tables[:-1]), initial=8 * len(Plan._fields))
    plan = Plan._make([*sizes[1:], *block, *places, *starts, *plane_sizes])
    return [*plan, *(number for table in tables for number in table)], scratch


def plan_contract(program: Contract, walk: Walk, target: Target) -> Launch:
    library, tile = _library(program, target), Tile.of(program, target)
    batch, rows, columns = walk.contraction_loops()
    groups, offsets = [batch, rows, columns, walk.reduced], walk.offsets
    m, n = points(rows), points(columns)
    flip = 1.1 * _cost(tile, n, m) < _cost(tile, m, n)
    if flip:
        program, offsets = program.flipped, (offsets[1], offsets[0], offsets[2])
        groups = [_swapped(loops) for loops in (batch, columns, rows, walk.reduced)]
    sizes = [points(loops) for loops in groups]
    tables = [table_of(groups[0], offsets), *map(table_of, groups[1:])]
    step_cost = max(1, len(lower(program.step).steps) - 3) * len(program.terms)

    @lru_cache(maxsize=1)
    def for_threads(threads: int) -> tuple[Call, int, int, int]:
        block = _blocks(program, tile, sizes, threads)
        plan, scratch = _arguments(program, tables, sizes, block)
        tasks = sizes[0] * -(-sizes[1] // block[0]) * -(-sizes[2] // block[1])
        work = (block[0] + 8) * (block[1] + 8) * (sizes[3] + 8) * step_cost
        call = Call(library, "flipped" if flip else "straight", 4, plan)
        return call, scratch, tasks, max(1, _WORK_PER_RANGE // work)

    def launch(arrays: Sequence[Array]) -> None:
        call, scratch, tasks, grain = for_threads(get_num_threads())
        a, b, c = map(address_of, (arrays[flip], arrays[not flip], arrays[2]))

        def work(begin: int, end: int) -> None:
            call.tasks(begin, end, a, b, c, _scratch_address(scratch))

        if tasks <= grain:
            work(0, tasks)
        else:
            run_in_parallel(work, tasks, grain)

    return launch
