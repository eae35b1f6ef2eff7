"""Plans a contraction on tiles: the block sizes, the packing, and the scratch memory."""

from __future__ import annotations

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from gentensor.kernels.cpu.calls import LEAST_SHARE, Job
from gentensor.kernels.cpu.contract_kernel import (
    Columns,
    Rows,
    Words,
    contract_source,
    reads_in_place,
)
from gentensor.kernels.cpu.jit import LINE, Library, Target
from gentensor.kernels.cpu.packing import ENTRY_BYTES, SPARE_ENTRIES
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.cpu.tiles import OPERATIONS_PER_CYCLE, Tile, sweep_library
from gentensor.kernels.cpu.vectors import operations_in
from gentensor.kernels.cpu.walking import table_of
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs.loops import Loop, Walk, ceil_div, points, round_up
from gentensor.kernels.programs.primitives import Contract
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.plans import Packing, Plan, Temporaries, in_turn, places
from gentensor.kernels.scalar.graph import Graph, identity

_SLICE = 256
_SCRATCH_BYTES = 18 << 20
_LEAST_SCRATCH_BYTES = 1 << 20
_MOST_COLUMNS = 512
_NEAR_BYTES = 256 << 10
_MOST_ROWS = 512
_NEAR_STRIDE = 1024
_CHUNKS = 16
_WIDE = 256
_MOST_TASK_CYCLES = 1 << 29

# The rough costs by which blocks and methods are compared.
_TILE_CYCLES = 40
"""To start one tile on one panel."""
_ENTRY_CYCLES = 4
"""To fill in one entry of a table of offsets."""
_SLICE_CYCLES = 200
_TASK_CYCLES = 400
_PANEL_PENALTY = 1.3
"""How many times longer it takes to pack a vector of columns than one of rows."""


def _odd_lines(size: int) -> int:
    """An odd number of lines keeps rows or planes out of each other's cache sets."""
    return (ceil_div(size, LINE) | 1) * LINE


def _even_blocks(size: int, most: int, unit: int) -> int:
    """The size of equal blocks that cover `size`: a multiple of `unit`, and about `most`."""
    blocks = ceil_div(size, max(most, unit))
    return round_up(ceil_div(size, blocks), unit)


def _span(loops: list[Loop], count: int) -> int:
    """About how many bytes of the left input lie between `count` successive points."""
    span = 0
    for size, (stride, *_) in reversed(loops):
        span += (min(size, count) - 1) * abs(stride)
        count = ceil_div(count, size)
    return span


@lru_cache(maxsize=256)
def _library(program: Contract, target: Target) -> Library:
    return Library(contract_source(program, target), ["kernel"], target)


class Block(NamedTuple):
    rows: int
    columns: int
    depth: int


class Tiling:
    """One contraction cut into blocks. Only the cuts of the depth affect the result.

    If it `is_packed`, its right input is packed beforehand, and it must have no batch.
    """

    def __init__(
        self, program: Contract, walk: Walk, target: Target, is_packed: bool = False
    ) -> None:
        self.program, self.walk, self.target, self.is_packed = program, walk, target, is_packed
        self.groups = [*walk.contraction_loops(), walk.reduced]
        self.batch, self.rows, self.columns, self.depth = map(points, self.groups)
        self.left_bytes, self.right_bytes, self.sum_bytes = (
            sum(slot.nbytes for slot in slots)
            for slots in (
                program.pack_left.outputs,
                program.pack_right.outputs,
                program.finish.inputs,
            )
        )
        widest = Tile.of(program, target)
        vectors = _even_blocks(ceil_div(self.columns, widest.lanes), widest.vectors, 1)
        self.tile, self.panel_width = widest.fitted(self.rows, vectors), vectors * widest.lanes

        # A deep sum into few results, such as a weight's gradient, is split among the threads.
        sides = (self.rows, self.columns)
        blocks = self.batch * ceil_div(self.rows, _WIDE) * ceil_div(self.columns, _WIDE)
        chunks = min(_CHUNKS // blocks, self.depth // max(_SLICE, 4 * min(sides)))
        splits = program.monoid.associative and chunks > 1 and not is_packed
        self.chunk = ceil_div(self.depth, chunks) if splits else self.depth
        most = _SLICE // min(2, program.step.inputs[1].width)  # Rounding errors grow with it.
        if abs(walk.reduced[-1].strides[0]) >= LINE and self.columns < _WIDE:
            most = min(most, _SLICE // 2)  # Each step may keep a line of the left in the cache.
        self.slice = _even_blocks(self.chunk, most if self.chunk > 1.5 * most else self.chunk, 1)

    def block(self, threads: int) -> Block:
        tile, k, width = self.tile, self.slice, self.panel_width
        # With few rows, packed columns are hardly reused, and are best kept few and near.
        n = _even_blocks(self.columns, min(_MOST_COLUMNS, 8 * self.rows), width)
        near = _NEAR_BYTES // (n * self.sum_bytes)
        m = _even_blocks(self.rows, min(_MOST_ROWS, max(near, 2 * n)), tile.rows)
        repeats = self.batch * ceil_div(self.depth, self.chunk)
        elements = (self.rows * self.depth, self.columns * self.depth, self.rows * self.columns)
        slots = self.program.inputs + self.program.outputs
        operands = self.batch * sum(n * s.nbytes for n, s in zip(elements, slots, strict=True))
        allowed = min(_SCRATCH_BYTES, max(_LEAST_SCRATCH_BYTES, 3 * operands // (2 * threads)))

        def too_coarse() -> bool:
            scratch = k * (m * self.left_bytes + n * self.right_bytes) + m * n * self.sum_bytes
            tasks = repeats * ceil_div(self.rows, m) * ceil_div(self.columns, n)
            idle = tasks < 4 * threads and tasks % threads
            most = 4 * LEAST_SHARE if idle else _MOST_TASK_CYCLES
            return scratch > allowed or self.cycles(Block(m, n, k)) > most

        while too_coarse() and (m > tile.rows or n > width):
            if n > width and (n >= m or m == tile.rows):
                n = min(_even_blocks(self.columns, n - width, width), n - width)
            else:
                m = min(_even_blocks(self.rows, m - tile.rows, tile.rows), m - tile.rows)
        return Block(m, n, k)

    def packing(self, block: Block) -> tuple[Rows, int]:
        """How to ready the rows, and how many elements of a slice that packs."""
        _, rows, _, depth = self.groups
        element, (m, n, k) = self.program.inputs[0].nbytes, block
        across, along = (abs(loops[-1].strides[0]) for loops in (rows, depth))
        if reads_in_place(self.program):
            is_spread = along <= _NEAR_STRIDE or along == _odd_lines(along)
            if n < _WIDE and (is_spread or k < 64):
                return Rows.AS_THEY_LIE, 0
        elif all(loop.strides[0] % element == 0 for loop in rows + depth):
            span = (_span(rows, m) + _span(depth, k)) // element + 1
            if span <= m * k:
                return Rows.AS_THEY_LIE, span
        if min(m, k) < self.tile.lanes:
            return Rows.ALONG_ROWS if m > k else Rows.ALONG_DEPTH, m * k
        return Rows.ALONG_ROWS if across < along else Rows.ALONG_DEPTH, m * k

    def _sums_in_place(self, columns: list[Loop]) -> bool:
        """Whether the tile's vectors are just what the output holds, and so need no finishing."""
        (total,), (size, strides) = self.program.outputs, columns[-1]
        return (
            self.program.finish is identity(total)
            and total.scalars == len(columns) == 1
            and (strides[2], size % self.tile.lanes) == (total.nbytes, 0)
        )

    def _moving(self, graph: Graph, array: int, along: list[Loop]) -> float:
        """The cycles to pack or to finish one vector."""
        element, lanes = (self.program.inputs + self.program.outputs)[array], self.tile.lanes
        is_dense = along[-1].strides[array] == element.nbytes and (
            len(along) == 1 or along[-1].size % lanes == 0
        )
        pieces = lanes * element.nbytes / 16
        moves = (
            pieces if element.nbytes % 16 == 0 else element.width * (2 if is_dense else 1.5 * lanes)
        )
        return (
            2
            + moves
            + operations_in(graph) / OPERATIONS_PER_CYCLE
            + 2 * len(graph.inputs + graph.outputs)
        )

    def _packing_columns(self, block: Block) -> float:
        vectors = block.depth * ceil_div(min(block.columns, self.columns), self.tile.lanes)
        return _PANEL_PENALTY * vectors * self._moving(self.program.pack_right, 1, self.groups[2])

    def cycles(self, block: Block) -> float:
        """A rough cost of one task."""
        program, tile, (_, rows, columns, depth) = self.program, self.tile, self.groups
        m, n = min(block.rows, self.rows), min(block.columns, self.columns)
        vectors, panels = ceil_div(n, tile.lanes), ceil_div(n, self.panel_width)
        whole, rest = divmod(vectors, self.panel_width // tile.lanes)
        step = whole * tile.step_cycles(self.panel_width // tile.lanes)
        step += tile.step_cycles(rest) if rest else 0
        stores = 3 * tile.rows * vectors * program.step.inputs[2].scalars
        sweep = ceil_div(m, tile.rows) * (block.depth * step + stores + _TILE_CYCLES * panels)
        how, packed = self.packing(Block(m, n, block.depth))
        lines = rows if how is Rows.ALONG_ROWS else depth
        left = packed / tile.lanes * self._moving(program.pack_left, 0, lines)
        right = 0.0 if self.is_packed else self._packing_columns(block)
        tables = _ENTRY_CYCLES * (m + block.depth)
        each = len(program.terms) * sweep + left + right + tables + _SLICE_CYCLES
        finish = 0.0
        if not self._sums_in_place(columns):
            finish = m * vectors * self._moving(program.finish, 2, columns)
        slices = ceil_div(self.chunk, block.depth)
        return slices * each + finish + _ENTRY_CYCLES * (m + n) + _TASK_CYCLES

    def tasks(self, block: Block) -> int:
        blocks = ceil_div(self.rows, block.rows) * ceil_div(self.columns, block.columns)
        return self.batch * ceil_div(self.depth, self.chunk) * blocks

    def total_cycles(self) -> float:
        block = self.block(1)
        return self.tasks(block) * self.cycles(block)

    @cached_property
    def _sweep(self) -> Library:
        return sweep_library(self.tile, self.target)

    def _arguments(
        self, walk: Walk, chunk_stride: int, block: Block
    ) -> tuple[Words[int], list[int]]:
        """The kernel's run-time arguments, and the tables of loops that follow them."""
        batch, rows, columns = walk.contraction_loops()
        outer = [Loop(size, (*strides, 0)) for size, strides in batch]
        outer.append(Loop(ceil_div(self.depth, self.chunk), (0, 0, chunk_stride, self.chunk)))
        tables = [
            table_of(outer, (*walk.offsets, 0)),
            *map(table_of, (rows, columns, walk.reduced)),
        ]
        program, lanes, (m, n, k) = self.program, self.tile.lanes, block
        total, left, right = (slot.nbytes for slot in program.step.inputs)
        row_pitch, sum_pitch = round_up(k, lanes), _odd_lines(n * total)
        plane_sizes = [
            _odd_lines(size)
            for size in (
                (round_up(m, lanes) + lanes) * row_pitch * left,
                n * k * right,
                m * sum_pitch,
            )
        ]
        counts = map(
            len, (program.pack_left.outputs, program.pack_right.outputs, program.finish.inputs)
        )
        regions = [
            round_up((lines + SPARE_ENTRIES) * ENTRY_BYTES, LINE) for lines in (m, n, k, m, k, m)
        ]
        regions += [size * count for size, count in zip(plane_sizes, counts, strict=True)]
        tables_at = accumulate(
            (8 * len(table) for table in tables[:-1]), initial=8 * len(Words._fields)
        )
        sizes = (self.rows, self.columns, self.depth, *block, self.chunk, self.panel_width)
        starts = accumulate(regions, initial=0)
        plan = Words._make(
            [
                self._sweep.address("sweep"),
                *sizes,
                self.packing(block)[0],
                Columns.PACKED if self.is_packed else Columns.PACKED_BY_TASK,
                self._sums_in_place(columns),
                sum_pitch,
                *tables_at,
                *starts,
                *plane_sizes,
            ]
        )
        return plan, [number for table in tables for number in table]

    def _launch(self, words: Words[int], tables: list[int], tasks: int, cycles: float) -> Plan:
        library, temporaries = _library(self.program, self.target), Temporaries()
        job = Job(library, [*words, *tables], 4, tasks, cycles, callee=self._sweep)
        scratch = temporaries.add(words.scratch_size * job.threads)
        return in_turn([(job.plan(), (*places(0, 1, 2), scratch))], temporaries)

    def plan(self, device: Device) -> Plan:
        block, chunks = self.block(get_num_threads()), ceil_div(self.depth, self.chunk)

        def first_pass(walk: Walk, chunk_stride: int) -> Plan:
            words, tables = self._arguments(walk, chunk_stride, block)
            return self._launch(words, tables, self.tasks(block), self.cycles(block))

        return device.in_chunks(self.program.monoid, self.walk, chunks, first_pass)

    def plan_packing(self) -> Packing:
        block = self.block(get_num_threads())
        words, tables = self._arguments(self.walk, 0, block)
        blocks, slices = ceil_div(self.columns, block.columns), ceil_div(self.depth, block.depth)
        one_row = words._replace(rows=1, column_packing=Columns.ONLY_PACKED)
        pack = self._launch(one_row, tables, blocks, slices * self._packing_columns(block))
        return Packing(
            in_turn([(pack, places(0, 0, 1))]),
            self._launch(words, tables, self.tasks(block), self.cycles(block)),
            blocks * slices * len(self.program.pack_right.outputs) * words.right_size,
        )
