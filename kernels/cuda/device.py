"""Plans CUDA launches. A GPU and the emulator share all of this, so either one tests it."""

from __future__ import annotations

import ctypes
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gentensor.kernels.cuda.blas import plan_with_blas, suits_blas
from gentensor.kernels.cuda.source import MOST_LOOPS, THREADS, USUAL_LOOPS, cuda_source, packet_of
from gentensor.kernels.cuda.tiles import Tile
from gentensor.kernels.programs.loops import Loop, Walk, ceil_div, points
from gentensor.kernels.programs.primitives import Contract, Fold, Gather, Map, Scan, SegmentedFold
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device, chunk_length
from gentensor.kernels.runtime.flattening import on_components
from gentensor.kernels.runtime.plans import Plan, flipped, in_turn, places
from gentensor.kernels.scalar.graph import identity

WARP = 32
_TERMS_PER_THREAD = 64
_DEPTH_PER_CHUNK = 512

_NARROW = 32
"""A contraction with no more columns than this gets a tile of its own."""

_MANY = 1 << 10
"""The least points for which a specialised kernel is compiled."""


class Grid(NamedTuple):
    """A one-dimensional launch. Kernels stride over their work, so any number of blocks will do."""

    blocks: int
    threads: int = THREADS
    shared_bytes: int = 0


Argument: TypeAlias = HostArray | np.generic
"""A NumPy scalar or an array of one element, which goes by value."""

Function: TypeAlias = Callable[[Grid, Sequence[Argument]], None]


def _room_for(*nests: Sequence[Loop]) -> int:
    return USUAL_LOOPS if max(map(len, nests)) <= USUAL_LOOPS else MOST_LOOPS


def _loop_words(loops: Sequence[Loop], room: int) -> list[int]:
    """The `Loops` structure of the templates."""
    spare = [Loop(1, (0,) * len(loops[0].strides))] * (room - len(loops))
    padded = [*reversed(loops), *spare]
    strides = [stride for loop in padded for stride in loop.strides]
    return [len(loops), points(loops), *(loop.size for loop in padded), *strides]


def _by_value(data: bytes) -> HostArray:
    return np.frombuffer(data, np.dtype([("bytes", np.uint8, (len(data),))]))


def _structure(words: Sequence[int]) -> HostArray:
    return _by_value(np.array(words, np.int64).tobytes())


def _loops(*nests: Sequence[Loop]) -> list[Argument]:
    return [_structure(_loop_words(loops, _room_for(*nests))) for loops in nests]


@dataclass(frozen=True, eq=False)
class Job:
    """A compiled function and all its arguments, but for the addresses of its arrays."""

    device: CudaDevice
    function: Function
    grid: Grid
    offsets: tuple[int, ...]
    arguments: Sequence[Argument]
    uniform: dict[int, int]
    """The bytes of each array that lies on the host and goes by value."""
    counted: tuple[int, ...]

    def run(self, addresses: Sequence[int]) -> None:
        operands: list[Argument] = []
        for n, address in enumerate(map(operator.add, addresses, self.offsets)):
            if n in self.uniform:
                operands.append(_by_value(ctypes.string_at(address, self.uniform[n])))
            elif n in self.counted:
                operands.append(np.int64(address))
            else:
                operands.append(np.uint64(self.device.pointer(address)))
        self.function(self.grid, [*operands, *self.arguments])


class CudaDevice(Device):
    """A device that runs CUDA C++."""

    is_host = False
    most_blocks = 1 << 20
    launch_bytes = 32 << 20

    @abstractmethod
    def kernel(self, source: str, name: str) -> Function:
        """Compile a module, and give one of its kernels."""

    def pointer(self, address: int) -> int:
        """What a kernel must be given for an address of this device."""
        return address

    def _grid(self, work: int, threads: int = THREADS, shared_bytes: int = 0) -> Grid:
        return Grid(min(ceil_div(work, threads), self.most_blocks), threads, shared_bytes)

    def _plan(
        self, function: Function, grid: Grid, walk: Walk, arguments: Sequence[Argument]
    ) -> Plan:
        job = Job(self, function, grid, walk.offsets, arguments, {}, ())
        return Plan.of(job, len(walk.offsets))

    def _plan_points(self, program: Map, walk: Walk, name: str) -> Plan:
        function = self.kernel(cuda_source(program, most_loops=_room_for(walk.kept)), name)
        uniform = {n: program.inputs[n].nbytes for n in program.uniform}
        grid, arguments = self._grid(points(walk.kept)), _loops(walk.kept)
        job = Job(self, function, grid, walk.offsets, arguments, uniform, program.counted)
        return Plan.of(job, len(walk.offsets))

    def plan_map(self, program: Map, walk: Walk) -> Plan:
        if program.function is identity(program.outputs[0]):  # A copy has no use for elements.
            program, loops = on_components(program, walk.kept)
            walk = walk._replace(kept=loops)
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
        arrays = places(*range(len(strides)))
        return in_turn((self._plan_points(program, w, name), arrays) for name, w in parts.items())

    def plan_fold(self, program: Fold, walk: Walk) -> Plan:
        team = WARP if program.monoid.reorderable and walk.is_better_along(WARP) else 1
        chunk = chunk_length(program.monoid, walk, _TERMS_PER_THREAD * team)
        chunks = ceil_div(points(walk.reduced), chunk)

        def first_pass(walk: Walk, stride: int) -> Plan:
            source = cuda_source(program, most_loops=_room_for(walk.kept, walk.reduced))
            sizes = map(np.int64, (chunk, chunks, stride, team))
            grid = self._grid(points(walk.kept) * chunks * team)
            arguments = [*_loops(walk.kept, walk.reduced), *sizes]
            return self._plan(self.kernel(source, "fold"), grid, walk, arguments)

        return self.in_chunks(program.monoid, walk, chunks, first_pass)

    def plan_scan(self, program: Scan, walk: Walk) -> Plan:
        function = self.kernel(cuda_source(program, most_loops=_room_for(walk.kept)), "scan")
        grid = self._grid(points(walk.kept))
        return self._plan(function, grid, walk, _loops(walk.kept, walk.reduced))

    def plan_gather(self, program: Gather, walk: Walk, source: Loop) -> Plan:
        function = self.kernel(cuda_source(program, most_loops=_room_for(walk.kept)), "gather")
        arguments = [*_loops(walk.kept), np.int64(source.size), np.int64(source.strides[0])]
        return self._plan(function, self._grid(points(walk.kept)), walk, arguments)

    def plan_segments(self, program: SegmentedFold, walk: Walk, terms: Loop, output: Loop) -> Plan:
        function = self.kernel(cuda_source(program, most_loops=_room_for(walk.kept)), "segments")
        axes = _structure([terms.size, *terms.strides[:3], output.size, output.strides[3]])
        grid = self._grid(terms.size * points(walk.kept))
        return self._plan(function, grid, walk, [*_loops(walk.kept), axes])

    def plan_contract(self, program: Contract, walk: Walk) -> Plan:
        if suits_blas(program, walk):
            return plan_with_blas(self, program, walk)
        _, m, n = map(points, walk.contraction_loops())
        if m <= _NARROW and n >= _MANY:
            return flipped(self.plan_contract(program.flipped, walk.flipped()))
        depth = points(walk.reduced)
        narrow = n <= _NARROW and m * depth >= _MANY * _NARROW
        tile = Tile.of(program, narrow)
        # A deep sum into few results, such as a weight's gradient, is split to fill the GPU.
        wanted = ceil_div(depth, max(1, depth // _DEPTH_PER_CHUNK))
        chunk = chunk_length(program.monoid, walk, wanted)
        chunks = ceil_div(depth, chunk)

        def first_pass(walk: Walk, stride: int) -> Plan:
            batch, rows, columns = walk.contraction_loops()
            nests = (batch, rows, columns, walk.reduced)
            room = _room_for(*nests)
            words = [word for loops in nests for word in _loop_words(loops, room)]
            runs_deep = [
                abs(walk.reduced[-1].strides[n]) < abs(lines[-1].strides[n])
                for n, lines in enumerate((rows, columns))
            ]
            arguments = [_structure([*words, chunk, chunks, stride, *runs_deep])]
            repeats = points(batch) * chunks
            tile_rows, tile_columns = tile.down * tile.rows, tile.across * tile.columns
            tiles = ceil_div(m, tile_rows) * ceil_div(n, tile_columns)
            if 8 * m * n < tiles * tile_rows * tile_columns:
                name, grid = "contract_points", self._grid(m * n * repeats)
            else:
                name, threads = "contract_tiles", tile.down * tile.across
                grid = self._grid(tiles * repeats * threads, threads, tile.shared_bytes)
            function = self.kernel(cuda_source(program, narrow, room), name)
            return self._plan(function, grid, walk, arguments)

        return self.in_chunks(program.monoid, walk, chunks, first_pass)
