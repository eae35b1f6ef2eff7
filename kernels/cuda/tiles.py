"""The shape of a contraction's tile in a CUDA block."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from gentensor.kernels.cuda.costs import CYCLES_PER_FRAGMENT
from gentensor.kernels.cuda.driver import WARP
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.rewriting import lower
from gentensor.kernels.programs.loops import round_up
from gentensor.kernels.programs.primitives import MOST_FUSED_ARRAYS, Contract, Factors
from gentensor.kernels.scalar.graph import Graph, Slot

WIDEST_ACCESS = 16

_OFFSET_BYTES = 8
_REGISTER_BYTES = 4

_MOST_REGISTERS = 170
"""What a thread gives to its sums and their operands, of its 255."""

_REGISTERS_PER_OPERATION = 3
"""They are set aside for the intermediate values of each operation of a step."""

_INSTRUCTIONS_PER_COPY = 5
_CYCLES_PER_READ = 8
"""Of 16 bytes by each thread of a warp, while the other schedulers read shared memory too."""

_MOST_DEPTH = 16
_MOST_STEPS = 700

# The loop over the depth is unrolled if a thread's sums are small and its step is short.
_UNROLLED = 4
_LIGHT_SUM_BYTES = 256
_LIGHT_OPERATIONS = 8

# One instruction of the tensor cores multiplies 16 rows by 8 columns, over 32 bytes of depth. Each
# thread holds 4 words of the left factor, 2 of the right one and 4 sums.
_FRAGMENT_ROWS, _FRAGMENT_COLUMNS = 16, 8
_LEFT_WORDS, _RIGHT_WORDS, _SUM_WORDS = 4, 2, 4
_THREADS_ALONG_DEPTH = 4
_MOST_FRAGMENT_DEPTHS = 4

_MOST_FRAGMENT_REGISTERS, _MOST_FOR_ONE_FRAGMENT = 184, 192
"""With more, NVRTC spills. A warp with one fragment has no next one to load meanwhile."""


class Aspect(Enum):
    """Which results a tile suits. Each is a kernel of its own."""

    SQUARE = auto()
    NARROW = auto()
    """About 32 columns."""
    THIN = auto()
    """About 8 columns."""
    SMALL = auto()
    """Too few to fill the GPU with larger tiles."""


# The threads down and across a block, and the results down and across each, largest first.
_OF_THREADS = {
    Aspect.SQUARE: [(16, 16, 8, 8), (16, 16, 8, 4), (16, 16, 4, 4), (16, 16, 4, 2)],
    Aspect.NARROW: [(32, 8, 8, 4), (32, 8, 4, 4), (32, 8, 2, 4)],
    Aspect.THIN: [(128, 2, 1, 4), (64, 4, 1, 2)],
    Aspect.SMALL: [(16, 16, 2, 2), (16, 16, 2, 1), (16, 16, 1, 1), (8, 8, 1, 1), (4, 4, 1, 1)],
}

# The warps down and across a block, and the fragments down and across each.
_OF_WARPS = {
    Aspect.SQUARE: [(2, 4, 4, 4), (4, 2, 2, 4), (4, 2, 1, 4), (2, 4, 1, 2)],
    Aspect.NARROW: [(8, 1, 2, 4), (8, 1, 1, 4), (4, 2, 1, 2)],
    Aspect.THIN: [(8, 1, 1, 1)],
    Aspect.SMALL: [(2, 4, 1, 1), (1, 2, 1, 1)],
}


class Tile(NamedTuple):
    """`down` by `across` workers, each with `rows` by `columns` results in registers.

    On tensor cores a worker is a warp, and a result a fragment. Otherwise it is a thread. Inputs
    come to shared memory `depth` terms at a time, with their lines `pitches` bytes apart.
    """

    on_tensor_cores: bool
    down: int
    across: int
    rows: int
    columns: int
    depth: int
    pitches: tuple[int, int]
    unrolled: int = 1

    @property
    def threads(self) -> int:
        return self.down * self.across * (WARP if self.on_tensor_cores else 1)

    @property
    def height(self) -> int:
        return self.down * self.rows * (_FRAGMENT_ROWS if self.on_tensor_cores else 1)

    @property
    def width(self) -> int:
        return self.across * self.columns * (_FRAGMENT_COLUMNS if self.on_tensor_cores else 1)

    def shared_bytes(self, program: Contract, arrays: int = MOST_FUSED_ARRAYS) -> int:
        """The size of the template's `Shared`: the offsets, a slice, and a second one or panels."""
        lines = self.height, self.width
        offsets = _OFFSET_BYTES * (sum(lines) * arrays + 4 * self.depth)
        slices = [count * pitch for count, pitch in zip(lines, self.pitches, strict=True)]
        panels = [
            count * self.depth * sum(slot.nbytes for slot in pack.outputs)
            for count, pack in zip(lines, (program.pack_left, program.pack_right), strict=True)
        ]
        parts = [offsets, *slices, *(slices if self.on_tensor_cores else panels)]
        return sum(round_up(part, WIDEST_ACCESS) for part in parts)


@lru_cache(maxsize=1024)
def _operations(graph: Graph) -> int:
    return sum(1 for step in lower(graph, cuda=True).steps if step.args)


def cycles_per_term(program: Contract, tile: Tile) -> float:
    """What a warp spends on each step of the depth, by a count of its instructions."""
    packs, cells = (program.pack_left, program.pack_right), tile.rows * tile.columns
    left, right = (_operations(pack) + len(pack.outputs) for pack in packs)
    copying = _INSTRUCTIONS_PER_COPY * (tile.height + tile.width) / tile.threads
    if tile.on_tensor_cores:
        products = cells * len(program.terms) / _fragment_depth(program)
        packing = tile.rows * _FRAGMENT_ROWS * left + tile.columns * _FRAGMENT_COLUMNS * right
        return max(products * CYCLES_PER_FRAGMENT, products + packing / WARP + copying)
    packing = tile.height * left + tile.width * right
    left_bytes, right_bytes = (sum(slot.nbytes for slot in pack.outputs) for pack in packs)
    reading = (tile.rows * left_bytes + tile.columns * right_bytes) / WIDEST_ACCESS
    words = max(1, program.step.outputs[0].type.dtype.itemsize // _REGISTER_BYTES)
    arithmetic = cells * len(program.terms) * _operations(program.step) * words
    return max(arithmetic, _CYCLES_PER_READ * reading) + reading + packing / tile.threads + copying


def _fragment_depth(program: Contract) -> int:
    return 8 if program.factors is Factors.TF32 else 16


def run_of(plane: Slot, lines: int) -> int:
    """How many of a thread's lines it reads from a panel at once."""
    if WIDEST_ACCESS % plane.nbytes:
        return 1
    return min(lines, WIDEST_ACCESS // plane.nbytes)


def _halvings(most: int, least: int) -> Iterator[int]:
    while most >= least:
        yield most
        most //= 2


def _of_threads(program: Contract, aspect: Aspect) -> Iterator[Tile]:
    """Those whose sums fit the registers, best first. One spare access spreads lines over banks."""
    groups = (program.pack_left.outputs, program.pack_right.outputs, program.finish.inputs)
    left, right, sums = (sum(slot.nbytes for slot in slots) for slots in groups)
    operations = _operations(program.step)
    for down, across, rows, columns in _OF_THREADS[aspect] + _OF_THREADS[Aspect.SMALL]:
        held = rows * columns * sums + min(rows * left, columns * right)
        registers = held / _REGISTER_BYTES + _REGISTERS_PER_OPERATION * operations
        steps = rows * columns * len(program.terms) * operations
        if (registers > _MOST_REGISTERS or steps > _MOST_STEPS) and rows * columns > 1:
            continue
        is_light = rows * columns * sums <= _LIGHT_SUM_BYTES and operations < _LIGHT_OPERATIONS
        for depth in _halvings(_MOST_DEPTH, 1):
            first, second = (
                depth * slot.nbytes + math.gcd(slot.nbytes, WIDEST_ACCESS)
                for slot in program.inputs
            )
            unrolled = _UNROLLED if is_light else 1
            yield Tile(False, down, across, rows, columns, depth, (first, second), unrolled)


def _fragment_pitch(slot: Slot, depth: int, instruction_depth: int) -> int:
    """The padding lets the threads that read at once, each its run of a line, miss each other."""
    run = instruction_depth // _THREADS_ALONG_DEPTH * slot.nbytes
    padding = _THREADS_ALONG_DEPTH * run if run <= WIDEST_ACCESS else WIDEST_ACCESS
    return round_up(depth * slot.nbytes + padding, WIDEST_ACCESS)


def _of_warps(program: Contract, aspect: Aspect) -> Iterator[Tile]:
    left, right = (len(pack.outputs) for pack in (program.pack_left, program.pack_right))
    least = _fragment_depth(program)
    for down, across, rows, columns in _OF_WARPS[aspect] + _OF_WARPS[Aspect.SMALL]:
        sums = rows * columns * len(program.finish.inputs) * _SUM_WORDS
        most = _MOST_FOR_ONE_FRAGMENT if rows * columns == 1 else _MOST_FRAGMENT_REGISTERS
        if sums + rows * left * _LEFT_WORDS + right * _RIGHT_WORDS > most:
            continue
        for depth in _halvings(least * _MOST_FRAGMENT_DEPTHS, least):
            first, second = (_fragment_pitch(slot, depth, least) for slot in program.inputs)
            yield Tile(True, down, across, rows, columns, depth, (first, second))


@lru_cache(maxsize=1024)
def tile_for(program: Contract, aspect: Aspect, shared_bytes: int) -> Tile:
    """The largest tile that fits. An element too large for any fragment takes plain arithmetic."""
    on_tensor_cores = _of_warps(program, aspect) if program.factors else ()
    for tile in (*on_tensor_cores, *_of_threads(program, aspect)):
        if tile.shared_bytes(program) <= shared_bytes:
            return tile
    packed = sum(slot.nbytes for slot in program.pack_left.outputs + program.pack_right.outputs)
    raise AlgebraError(
        f"a pair of these elements needs {packed} bytes of shared memory once packed, "
        "which is too much for a CUDA block; use the CPU"
    )
