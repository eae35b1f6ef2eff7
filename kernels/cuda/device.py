"""Plans CUDA launches. A GPU and the emulator share all of this, so either one tests it."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gentensor.kernels.cuda.blas import plan_with_blas, suits_blas
from gentensor.kernels.cuda.source import MOST_LOOPS, THREADS, cuda_source, packet_of
from gentensor.kernels.cuda.tiles import Tile
from gentensor.kernels.device import Array, Device, Launch, chunk_length, flipped, in_turn
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.loops import Loop, Walk, points
from gentensor.kernels.programs import Contract, Fold, Map, Scan

WARP = 32
_TERMS_PER_THREAD = 64
_DEPTH_PER_CHUNK = 512
_NARROW = 32
_MANY = 1 << 10


class Grid(NamedTuple):
    """A one-dimensional launch. Kernels stride over their work, so any number of blocks will do."""

    blocks: int
    threads: int = THREADS
    shared_bytes: int = 0


Kernel: TypeAlias = Callable[[Grid, Sequence[Any]], None]
"""Launches on arguments that are NumPy scalars or one-element arrays, and go by value."""


def _loop_words(loops: Sequence[Loop]) -> list[int]:
    """The `Loops` structure of the templates."""
    if len(loops) > MOST_LOOPS:
        raise ShapeError(
            f"a CUDA kernel walks at most {MOST_LOOPS} axes that cannot be merged, got "
            f"{len(loops)}; reshape or copy the operands first"
        )
    spare = [Loop(1, (0,) * len(loops[0].strides))] * (MOST_LOOPS - len(loops))
    padded = [*reversed(loops), *spare]
    strides = [stride for loop in padded for stride in loop.strides]
    return [len(loops), points(loops), *(loop.size for loop in padded), *strides]


def _by_value(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """An array's bytes as one structure."""
    return np.frombuffer(array.tobytes(), np.dtype([("words", array.dtype, (array.size,))]))


def _structure(words: Sequence[int]) -> np.ndarray[Any, Any]:
    return _by_value(np.array(words, np.int64))


class CudaDevice(Device):
    """A device that runs CUDA C++."""

    most_blocks = 1 << 20
    launch_bytes = 32 << 20

    @abstractmethod
    def kernel(self, source: str, name: str) -> Kernel:
        """Compile a module, and give one of its kernels."""

    def _grid(self, work: int, threads: int = THREADS, shared_bytes: int = 0) -> Grid:
        return Grid(min(-(-work // threads), self.most_blocks), threads, shared_bytes)

    def _launch(
        self, kernel: Kernel, grid: Grid, walk: Walk, plan: list[Any], uniform: Sequence[int] = ()
    ) -> Launch:
        def launch(arrays: Sequence[Array]) -> None:
            operands = [
                _by_value(array) if n in uniform else np.uint64(self.address(array) + offset)
                for n, (array, offset) in enumerate(zip(arrays, walk.offsets, strict=True))
            ]
            kernel(grid, [*operands, *plan])

        return launch

    def _plan_points(self, program: Map, walk: Walk, name: str) -> Launch:
        plan = [_structure(_loop_words(walk.kept))]
        kernel, grid = self.kernel(cuda_source(program), name), self._grid(points(walk.kept))
        return self._launch(kernel, grid, walk, plan, program.uniform)

    def plan_map(self, program: Map, walk: Walk) -> Launch:
        *outer, (size, strides) = walk.kept
        slots, packet = enumerate(program.inputs + program.outputs), packet_of(program)
        adjacent = all(strides[n] == slot.nbytes for n, slot in slots if n not in program.uniform)
        if packet == 1 or not adjacent or size < _MANY:
            return self._plan_points(program, walk, "map")
        whole, rest = divmod(size, packet)
        packets = Loop(whole, tuple(packet * stride for stride in strides))
        ends = map(operator.add, walk.offsets, (whole * step for step in packets.strides))
        parts = {"map_packets": Walk(walk.offsets, [*outer, packets], [])}
        if rest:
            parts["map"] = Walk(tuple(ends), [*outer, Loop(rest, strides)], [])
        return in_turn([self._plan_points(program, part, name) for name, part in parts.items()])

    def plan_fold(self, program: Fold, walk: Walk) -> Launch:
        kernel, terms = self.kernel(cuda_source(program), "fold"), points(walk.reduced)
        team = WARP if program.monoid.reorderable and walk.is_better_along(WARP) else 1
        chunk = chunk_length(program.monoid, walk, _TERMS_PER_THREAD * team)
        chunks = -(-terms // chunk)

        def first_pass(walk: Walk, stride: int) -> Launch:
            loops = [_structure(_loop_words(part)) for part in (walk.kept, walk.reduced)]
            plan = [*loops, *map(np.int64, (chunk, chunks, stride, team))]
            return self._launch(kernel, self._grid(points(walk.kept) * chunks * team), walk, plan)

        return self.in_chunks(program.monoid, walk, chunks, first_pass)

    def plan_scan(self, program: Scan, walk: Walk) -> Launch:
        plan = [_structure(_loop_words(part)) for part in (walk.kept, walk.reduced)]
        kernel, grid = self.kernel(cuda_source(program), "scan"), self._grid(points(walk.kept))
        return self._launch(kernel, grid, walk, plan)

    def plan_contract(self, program: Contract, walk: Walk) -> Launch:
        if suits_blas(program, walk):
            return plan_with_blas(self, program, walk)
        _, m, n = map(points, walk.contraction_loops())
        if m <= _NARROW and n >= _MANY:
            return flipped(self.plan_contract(program.flipped, walk.flipped()))
        depth = points(walk.reduced)
        narrow = n <= _NARROW and m * depth >= _MANY * _NARROW
        tile, source = Tile.of(program, narrow), cuda_source(program, narrow)
        # A deep sum into few results, such as a weight's gradient, is split to fill the GPU.
        chunk = chunk_length(program.monoid, walk, -(-depth // max(1, depth // _DEPTH_PER_CHUNK)))
        chunks = -(-depth // chunk)

        def first_pass(walk: Walk, stride: int) -> Launch:
            batch, rows, columns = walk.contraction_loops()
            words = [n for part in (batch, rows, columns, walk.reduced) for n in _loop_words(part)]
            runs_deep = [
                abs(walk.reduced[-1].strides[n]) < abs(lines[-1].strides[n])
                for n, lines in enumerate((rows, columns))
            ]
            plan = [_structure([*words, chunk, chunks, stride, *runs_deep])]
            repeats = points(batch) * chunks
            tile_rows, tile_columns = tile.down * tile.rows, tile.across * tile.columns
            tiles = -(-m // tile_rows) * -(-n // tile_columns)
            if 8 * m * n < tiles * tile_rows * tile_columns:
                name, grid = "contract_points", self._grid(m * n * repeats)
            else:
                name, threads = "contract_tiles", tile.down * tile.across
                grid = self._grid(tiles * repeats * threads, threads, tile.shared_bytes)
            return self._launch(self.kernel(source, name), grid, walk, plan)

        return self.in_chunks(program.monoid, walk, chunks, first_pass)
