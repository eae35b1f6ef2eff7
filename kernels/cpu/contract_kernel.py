"""The contraction kernel: packed panels and a register tile, as in Goto and van de Geijn's GEMM.

A task is one block of the result. For each slice of the depth it packs the block's columns into
planes, and its rows too where that pays, and sweeps the tile over them once for each term.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from gentensor.kernels.cpu import packing
from gentensor.kernels.cpu.builder import Function, Module, Value, Variables
from gentensor.kernels.cpu.calls import Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import store_adjacent, store_planar
from gentensor.kernels.cpu.jit import Target
from gentensor.kernels.cpu.packing import offset_in
from gentensor.kernels.cpu.tiles import MOST_ROWS, Tile
from gentensor.kernels.cpu.walking import Table
from gentensor.kernels.programs.primitives import Contract
from gentensor.kernels.scalar.graph import trace


class Rows(IntEnum):
    """How the tile gets at the left input."""

    AS_THEY_LIE = 0
    """In place, or if planes must be computed, from those of all the memory that a block spans.

    Windows that overlap then share their elements' planes.
    """
    ALONG_DEPTH = 1
    ALONG_ROWS = 2


class Columns(IntEnum):
    """How the tile gets at the right input."""

    PACKED_BY_TASK = 0
    PACKED = 1
    """The right input is the panels of each block of columns and each slice, in that order."""
    ONLY_PACKED = 2
    """The kernel does nothing but write those panels, as its output."""


Word = TypeVar("Word", int, Value)
"""A number where the plan is made, and what the kernel loads where it is read."""


class Words(NamedTuple, Generic[Word]):
    """The run-time arguments. Sizes are in elements, and from `sum_pitch` on in bytes.

    The `_loops` lie within the plan. The tables, the planes and the sums lie within a thread's
    scratch memory, where successive planes are `_size` apart.
    """

    sweep: Word
    rows: Word
    columns: Word
    depth: Word
    block_rows: Word
    block_columns: Word
    block_depth: Word
    chunk: Word
    panel_width: Word
    packing: Word
    column_packing: Word
    sums_in_place: Word
    sum_pitch: Word
    batch_loops: Word
    row_loops: Word
    column_loops: Word
    depth_loops: Word
    row_table: Word
    column_table: Word
    depth_table: Word
    row_at: Word
    depth_at: Word
    sum_at: Word
    left_planes: Word
    right_planes: Word
    sums: Word
    scratch_size: Word
    left_size: Word
    right_size: Word
    sum_size: Word


@lru_cache(maxsize=256)
def reads_in_place(program: Contract) -> bool:
    """Whether the planes of the left input are just its parts, in order."""
    (element,), width = program.pack_left.inputs, program.pack_left.outputs[0].width
    parts = trace(lambda x: [x[n : n + width] for n in range(0, len(x), width)], element)
    return program.pack_left is parts


def _tabulate(table: Value, count: Value, entry: Callable[[Value], Value]) -> None:
    with table.function.loop(0, count) as n:
        table[n] = entry(n)


def _extent(table: Value, count: Value) -> list[Value]:
    """The least and the greatest offset."""
    ends = Variables(table.function, [offset_in(table, 0)] * 2)
    with table.function.loop(1, count) as n:
        (low, high), offset = ends.get(), offset_in(table, n)
        ends.set([low.at_most(offset), high.at_least(offset)])
    return ends.get()


def _rows_function(module: Module, program: Contract, tile: Tile) -> Function:
    """Readies a slice of rows. It fills in the tile's tables, and says where the planes are."""
    graph, lanes = program.pack_left, tile.lanes
    pack = packing.pack_function(module, "pack_left", graph, lanes, store_adjacent)
    f = module.function("ready_rows", [*["ptr"] * 4, *["i64"] * 2])
    arguments, scratch, source, found, rows, depth = f.arguments
    plan = Words(*(arguments[n] for n in range(len(Words._fields))))
    row_table, depth_table = scratch + plan.row_table, scratch + plan.depth_table
    planes, element, size = (
        scratch + plan.left_planes,
        graph.inputs[0].nbytes,
        graph.outputs[0].nbytes,
    )

    def point_at(
        start: Value, apart: Value, row: Callable[[Value], Value], step: Callable[[Value], Value]
    ) -> None:
        _tabulate(scratch + plan.row_at, rows + MOST_ROWS, lambda n: row(n.at_most(rows - 1)))
        _tabulate(scratch + plan.depth_at, depth, step)
        f.store(start, found, 8)
        found[1] = apart

    pitch = (depth + (lanes - 1)) // lanes * lanes
    fits = plan.packing.equals(Rows.AS_THEY_LIE)
    if not reads_in_place(program):
        (row_low, row_high), (low, high) = _extent(row_table, rows), _extent(depth_table, depth)
        count = (row_high - row_low + high - low) // element + 1
        fits &= (count + lanes) * size < plan.left_size
    for case in f.cases(fits, plan.packing.equals(Rows.ALONG_ROWS)):
        if case == 0 and reads_in_place(program):
            point_at(
                source,
                f.integer(size),
                lambda n: offset_in(row_table, n),
                lambda k: offset_in(depth_table, k),
            )
        elif case == 0:
            span = packing.span_function(module, graph, lanes, store_adjacent)
            f.call(span, source + (row_low + low), planes, count, plan.left_size)
            point_at(
                planes,
                plan.left_size,
                lambda n: (offset_in(row_table, n) - row_low) // element * size,
                lambda k: (offset_in(depth_table, k) - low) // element * size,
            )
        elif case == 1:
            f.call(pack, source, row_table, depth_table, planes, rows, depth, lanes, plan.left_size)
            point_at(
                planes,
                plan.left_size,
                lambda n: ((n - n % lanes) * depth + n % lanes) * size,
                lambda k: k * (lanes * size),
            )
        else:
            f.call(pack, source, depth_table, row_table, planes, depth, rows, pitch, plan.left_size)
            point_at(planes, plan.left_size, lambda n: n * pitch * size, lambda k: k * size)
    return f


def _term_table(program: Contract) -> list[int]:
    """For each term: its planes, its sum, and whether it is the first to reach that sum."""
    terms = sorted(program.terms, key=lambda term: term[2])
    firsts = [n == 0 or terms[n - 1][2] != term[2] for n, term in enumerate(terms)]
    return [int(x) for term, first in zip(terms, firsts, strict=True) for x in (*term, first)]


def contract_source(program: Contract, target: Target) -> str:
    """Its arrays are the two inputs, the output, and the scratch memory of all the threads."""
    module, tile = Module(), Tile.of(program, target)
    offsets, ready_rows = packing.offsets_function(module), _rows_function(module, program, tile)
    pack = packing.pack_function(module, "pack_right", program.pack_right, tile.lanes, store_planar)
    finish = packing.finish_function(module, program.finish, tile.lanes)

    f, arguments, (left, right, output, memory), begin, end, seat = Kernel.of(module, 4)
    plan = Words(*(arguments[n] for n in range(len(Words._fields))))
    terms, scratch = module.table(f, _term_table(program)), memory + seat * plan.scratch_size
    row_table, column_table = scratch + plan.row_table, scratch + plan.column_table
    depth_table, own_panels = scratch + plan.depth_table, scratch + plan.right_planes
    is_packed, only_packs = map(plan.column_packing.equals, (Columns.PACKED, Columns.ONLY_PACKED))
    slices = (plan.depth + plan.block_depth - 1) // plan.block_depth
    sums, found = scratch + plan.sums, f.allocate("[2 x i64]")
    sum_at, in_place = scratch + plan.sum_at, plan.sums_in_place > 0
    row_blocks = (plan.rows + plan.block_rows - 1) // plan.block_rows
    column_blocks = (plan.columns + plan.block_columns - 1) // plan.block_columns
    # One more "array" of the batch loops counts the steps that come before a chunk of the depth.
    batch = Table(arguments + plan.batch_loops, 4)

    with f.loop(begin, end) as task:
        row = task % row_blocks * plan.block_rows
        column = task // row_blocks % column_blocks * plan.block_columns
        rows = (plan.rows - row).at_most(plan.block_rows)
        columns = (plan.columns - column).at_most(plan.block_columns)
        a, b, c, first = batch.locate(task // row_blocks // column_blocks)
        last = (first + plan.chunk).at_most(plan.depth)
        # The tables of the task before may still serve, and with one slice, so may its panels.
        is_first, is_sliced = task.equals(begin), plan.depth > plan.block_depth
        is_new = is_first | row.equals(0) | (last - first > plan.block_depth)
        with f.when(is_first | (row_blocks > 1)):
            f.call(offsets, arguments + plan.row_loops, row, rows, row_table)
        with f.when(is_first | (column_blocks > 1)):
            f.call(offsets, arguments + plan.column_loops, column, columns, column_table)
        totals = f.select(in_place, output + c + offset_in(column_table + 16, 0), sums)
        with f.loop(0, rows + MOST_ROWS) as n:
            sum_at[n] = f.select(in_place, offset_in(row_table + 16, n), n * plan.sum_pitch)

        with f.loop(first, last, plan.block_depth) as k:
            depth = (last - k).at_most(plan.block_depth)
            sizes = (columns, depth, plan.panel_width)
            with f.when(is_first | is_sliced):
                f.call(offsets, arguments + plan.depth_loops, k, depth, depth_table)
            number = column // plan.block_columns * slices + k // plan.block_depth
            kept = number * plan.right_size * len(program.pack_right.outputs)
            panels = f.select(
                is_packed, right + kept, f.select(only_packs, output + kept, own_panels)
            )
            with f.when(is_new & plan.column_packing.differs(Columns.PACKED)):
                f.call(
                    pack,
                    right + b,
                    column_table + 8,
                    depth_table + 8,
                    panels,
                    *sizes,
                    plan.right_size,
                )
            with f.when(only_packs, False):
                f.call(ready_rows, arguments, scratch, left + a, found, rows, depth)
            with f.loop(
                0, f.select(only_packs, f.integer(0), f.integer(len(program.terms)))
            ) as number:
                return_if_stopped(arguments)
                term = terms + number * 32
                f.call_at(
                    plan.sweep,
                    f.load("ptr", found, 8) + term[0] * found[1],
                    scratch + plan.row_at,
                    scratch + plan.depth_at,
                    panels + term[1] * plan.right_size,
                    totals + term[2] * plan.sum_size,
                    sum_at,
                    rows,
                    *sizes,
                    term[3].equals(1) & k.equals(first),
                )
        tables = (row_table + 16, column_table + 16)
        with f.when(in_place | only_packs, False):
            f.call(finish, output + c, *tables, sums, rows, columns, plan.sum_pitch, plan.sum_size)
    return str(module)
