"""The contraction kernel: packed panels and a register tile, as in Goto and van de Geijn's GEMM.

A task is one block of the result. For each slice of the depth it packs the block's rows and
columns into planes, and sweeps the register tile over them once for each term. Elements are
found through small tables of offsets, so a sliding window is unrolled only one slice at a time.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from gentensor.kernels.cpu.builder import Function, Module, Value, Variables
from gentensor.kernels.cpu.elements import Elements, load_planar, load_repeated, store_planar
from gentensor.kernels.cpu.jit import Target
from gentensor.kernels.cpu.vectors import compute, lanes_for, shuffle
from gentensor.kernels.cpu.walking import Table
from gentensor.kernels.graph import Graph, Slot
from gentensor.kernels.lowering import lower, stored
from gentensor.kernels.programs import Contract

ENTRY_BYTES = 24
"""An entry of an offset table: the offsets into the left input, the right input and the output."""

SPARE_ENTRIES = 64
"""Offset tables go on for this many entries, repeating the last, to fill the last vectors."""

LINE = 64
"""The bytes in a cache line."""

_MOST_TILE_STEPS = 256
_BAND_TILES = 22
"""The tiles of rows that meet all the columns before the next do, and so stay in level 2."""

_STREAMS = 16
"""How many runs of memory to walk side by side, where the array's order is not the panel's."""


class Plan(NamedTuple):
    """The run-time arguments: sizes in elements, the rest in bytes.

    The `_loops` lie within the plan. The `_offsets`, the planes and the sums lie within the
    scratch memory, where successive planes are `_size` apart.
    """

    rows: Any
    columns: Any
    depth: Any
    block_rows: Any
    block_columns: Any
    block_depth: Any
    batch_loops: Any
    row_loops: Any
    column_loops: Any
    depth_loops: Any
    row_offsets: Any
    column_offsets: Any
    depth_offsets: Any
    left_planes: Any
    right_planes: Any
    sums: Any
    left_size: Any
    right_size: Any
    sum_size: Any


@dataclass(frozen=True)
class Tile:
    """The sums held in registers: `rows` by `vectors` vectors of `lanes`."""

    rows: int
    vectors: int
    lanes: int

    @classmethod
    def of(cls, program: Contract, target: Target) -> Tile:
        """The sums take three quarters of the registers, and hide a multiply-add's latency.

        A long step hides its own latency, and many copies of it would only be slow to compile.
        """
        width = stored(program.step.outputs[0]).width
        lanes = lanes_for([program.step], target.vector_bytes)
        rows, vectors = (target.registers * 3 // 8, 2) if width == 1 else (8 // width, 1)
        copies = _MOST_TILE_STEPS // len(lower(program.step).steps)
        return cls(max(1, min(rows, copies // vectors)), vectors if copies > 1 else 1, lanes)

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def heights(self) -> range:
        """The numbers of rows for which there is code, so that a short last tile wastes little."""
        return range(self.rows, 0, -2)


def _offsets_function(module: Module) -> Function:
    """`offsets(loops, first, count, table)` tabulates `count` points of a loop nest."""
    f = module.function("offsets", ["ptr", "i64", "i64", "ptr"])
    loops, first, count, table = f.arguments
    nest = Table(loops, 3)
    with nest.runs(first, first + count) as run, f.loop(0, run.length) as n:
        entry = table + (run.position - first + n) * ENTRY_BYTES
        for array in range(3):
            entry[array] = run.offsets[array] + n * nest.strides[array]
    last = [(table + (count - 1) * ENTRY_BYTES)[array] for array in range(3)]
    with f.loop(count, count + SPARE_ENTRIES) as n:
        for array in range(3):
            (table + n * ENTRY_BYTES)[array] = last[array]
    return f


def _adjacent(offsets: list[Value], slot: Slot) -> Value:
    steps = [(offset - offsets[0]).equals(n * slot.nbytes) for n, offset in enumerate(offsets)]
    return reduce(operator.and_, steps)


def _elements(slot: Slot, base: Value, offsets: list[Value], adjacent: Value) -> Elements:
    return Elements(slot, len(offsets), lambda lane: base + offsets[lane], adjacent)


def _pack_function(
    module: Module, name: str, pack: Graph, array: int, group: int, groups: int
) -> Function:
    """Packs lines (rows or columns) as [plane][panel][depth][group][component][line].

    A panel is the `groups * group` lines that one tile covers.
    """
    f = module.function(name, ["ptr", "ptr", "i64", "ptr", "i64", "ptr", "i64"])
    source, line_table, lines, depth_table, depth, planes, plane_size = f.arguments
    (element,), plane = pack.inputs, pack.outputs[0]
    lanes = max(2, 1 << (group - 1).bit_length())
    group_bytes = group * plane.nbytes
    count = (lines + (groups * group - 1)) // (groups * group) * groups

    # Reading follows memory: if that runs across the lines, take a few steps of depth at a time.
    across = ((line_table + ENTRY_BYTES)[array] - line_table[array]).equals(element.nbytes)
    steps = f.select(across, f.integer(_STREAMS), depth)
    with f.loop(0, depth, steps) as first, f.loop(0, count) as number:
        entries = line_table + number * (group * ENTRY_BYTES)
        offsets = [(entries + min(n, group - 1) * ENTRY_BYTES)[array] for n in range(lanes)]
        adjacent = _adjacent(offsets, element)
        panel = planes + (number // groups * groups * depth + number % groups) * group_bytes
        with f.loop(first, (first + steps).at_most(depth)) as k:
            base = source + (depth_table + k * ENTRY_BYTES)[array]
            values = _elements(element, base, offsets, adjacent).load()
            for line in range(0, group * element.nbytes, LINE) if array else ():
                f.prefetch(base + offsets[0] + (line + 4 * LINE))
            place = panel + k * (groups * group_bytes)
            for vectors in compute(f, pack, lanes, values):
                store_planar(plane, place, [shuffle(v, None, range(group)) for v in vectors])
                place = place + plane_size
    return f


def _tile_function(module: Module, name: str, program: Contract, tile: Tile, rows: int) -> Function:
    """`tile(left, right, depth, sums, fresh)` adds one pair of panels to the tile's sums."""
    f = module.function(name, ["ptr", "ptr", "i64", "ptr", "i1"])
    left_panel, right_panel, depth, sums, fresh = f.arguments
    (total, left, right), lanes = program.step.inputs, tile.lanes
    cells = [(row, vector) for row in range(rows) for vector in range(tile.vectors)]
    places = [sums + n * lanes * total.nbytes for n in range(len(cells))]
    (start,) = compute(f, program.partial.start, lanes)
    running = [Variables(f, start) for _ in cells]
    if not program.partial.associative:
        with f.when(fresh, False):
            for variables, place in zip(running, places, strict=True):
                variables.set(load_planar(total, place, lanes))

    for line in range(0, len(cells) * lanes * total.nbytes, LINE):
        f.prefetch(sums + line)
    with f.loop(0, depth) as k:
        a_line = left_panel + k * (tile.rows * left.nbytes)
        b_line = right_panel + k * (tile.columns * right.nbytes)
        b = [
            load_planar(right, b_line + n * lanes * right.nbytes, lanes)
            for n in range(tile.vectors)
        ]
        for (row, vector), variables in zip(cells, running, strict=True):
            if vector == 0:
                a = load_repeated(left, a_line + row * left.type.dtype.itemsize, lanes, tile.rows)
            variables.set(compute(f, program.step, lanes, variables.get(), a, b[vector])[0])

    if program.partial.associative:  # Summing each slice by itself keeps long sums accurate.
        with f.when(fresh, False):
            for variables, place in zip(running, places, strict=True):
                earlier = load_planar(total, place, lanes)
                variables.set(
                    compute(f, program.partial.combine, lanes, earlier, variables.get())[0]
                )
    for variables, place in zip(running, places, strict=True):
        store_planar(total, place, variables.get())
    return f


def _sweep_function(module: Module, name: str, program: Contract, tile: Tile) -> Function:
    """Sweeps the tile over one plane of each input. Sums lie as [panel][row][vector]."""
    tiles = {n: _tile_function(module, f"{name}_{n}", program, tile, n) for n in tile.heights}
    f = module.function(name, ["ptr", "i64", "ptr", "i64", "i64", "ptr", "i64", "i1"])
    left_plane, rows, right_plane, columns, depth, sums, block_rows, fresh = f.arguments
    total, left, right = program.step.inputs
    band = _BAND_TILES * tile.rows
    with (
        f.loop(0, rows, band) as first,
        f.loop(0, columns, tile.columns) as column,
        f.loop(first, (first + band).at_most(rows), tile.rows) as row,
    ):
        a = left_plane + row * depth * left.nbytes
        b = right_plane + column * depth * right.nbytes
        place = sums + (column * block_rows + row * tile.columns) * total.nbytes
        height = (rows - row).at_most(tile.rows)
        for n, function in tiles.items():
            with f.when((height > n - 2) & (height < n + 1)):
                f.call(function, a, b, depth, place, fresh)
    return f


def _finish_function(module: Module, name: str, program: Contract, tile: Tile) -> Function:
    """Turns a block's sums into elements, and stores them."""
    f = module.function(name, ["ptr", "ptr", "i64", "ptr", "i64", "ptr", "i64", "i64"])
    output, row_table, rows, column_table, columns, sums, sum_size, block_rows = f.arguments
    total, (element,), lanes = program.step.outputs[0], program.outputs, tile.lanes
    with f.loop(0, rows, _STREAMS) as first, f.loop(0, columns, lanes) as column:
        offsets = [(column_table + (column + n) * ENTRY_BYTES)[2] for n in range(lanes)]
        adjacent, within = _adjacent(offsets, element), column % tile.columns
        panel = sums + ((column - within) * block_rows + within) * total.nbytes
        with f.loop(first, (first + _STREAMS).at_most(rows)) as row:
            place = panel + row * (tile.columns * total.nbytes)
            planes = [
                load_planar(total, place + sum_size * n, lanes)
                for n in range(len(program.finish.inputs))
            ]
            base = output + (row_table + row * ENTRY_BYTES)[2]
            _elements(element, base, offsets, adjacent).store(
                compute(f, program.finish, lanes, *planes)[0]
            )
    return f


def _term_table(program: Contract) -> list[int]:
    """For each term: its planes, its sum, and whether it is the first to reach that sum."""
    terms = sorted(program.terms, key=lambda term: term[2])
    firsts = [n == 0 or terms[n - 1][2] != term[2] for n, term in enumerate(terms)]
    return [int(x) for term, first in zip(terms, firsts, strict=True) for x in (*term, first)]


def _task_function(
    module: Module, name: str, program: Contract, tile: Tile, shared: dict[str, Function]
) -> None:
    pack_left = _pack_function(module, f"{name}_left", program.pack_left, 0, tile.rows, 1)
    pack_right = _pack_function(
        module, f"{name}_right", program.pack_right, 1, tile.lanes, tile.vectors
    )
    offsets, sweep, finish = shared["offsets"], shared["sweep"], shared["finish"]
    f = module.function(name, ["ptr", "i64", "i64", "ptr", "ptr", "ptr", "ptr"], exported=True)
    arguments, begin, end, left, right, output, scratch = f.arguments
    plan = Plan(*(arguments[n] for n in range(len(Plan._fields))))
    terms = module.table(f, _term_table(program))
    row_table, column_table = scratch + plan.row_offsets, scratch + plan.column_offsets
    depth_table, sums = scratch + plan.depth_offsets, scratch + plan.sums
    a_planes, b_planes = scratch + plan.left_planes, scratch + plan.right_planes
    row_blocks = (plan.rows + plan.block_rows - 1) // plan.block_rows
    column_blocks = (plan.columns + plan.block_columns - 1) // plan.block_columns

    with f.loop(begin, end) as task:
        row = task % row_blocks * plan.block_rows
        column = task // row_blocks % column_blocks * plan.block_columns
        rows = (plan.rows - row).at_most(plan.block_rows)
        columns = (plan.columns - column).at_most(plan.block_columns)
        starts, _ = Table(arguments + plan.batch_loops, 3).locate(
            task // row_blocks // column_blocks
        )
        a, b, c = left + starts[0], right + starts[1], output + starts[2]
        f.call(offsets, arguments + plan.row_loops, row, rows, row_table)
        f.call(offsets, arguments + plan.column_loops, column, columns, column_table)

        with f.loop(0, plan.depth, plan.block_depth) as k:
            depth = (plan.depth - k).at_most(plan.block_depth)
            f.call(offsets, arguments + plan.depth_loops, k, depth, depth_table)
            f.call(pack_left, a, row_table, rows, depth_table, depth, a_planes, plan.left_size)
            f.call(
                pack_right, b, column_table, columns, depth_table, depth, b_planes, plan.right_size
            )
            with f.loop(0, len(program.terms)) as number:
                term = terms + number * 32
                a_plane = a_planes + term[0] * plan.left_size
                b_plane = b_planes + term[1] * plan.right_size
                total, fresh = sums + term[2] * plan.sum_size, term[3].equals(1) & k.equals(0)
                f.call(sweep, a_plane, rows, b_plane, columns, depth, total, plan.block_rows, fresh)

        f.call(
            finish, c, row_table, rows, column_table, columns, sums, plan.sum_size, plan.block_rows
        )


def contract_source(program: Contract, target: Target) -> str:
    """The kernels `straight` and `flipped`, whose vectors run along the right or the left input."""
    module, tile = Module(), Tile.of(program, target)
    shared = {
        "offsets": _offsets_function(module),
        "finish": _finish_function(module, "finish", program, tile),
    }
    for name, oriented in (("straight", program), ("flipped", program.flipped)):
        shared["sweep"] = _sweep_function(module, f"{name}_sweep", oriented, tile)
        _task_function(module, name, oriented, tile, shared)
    return str(module)
