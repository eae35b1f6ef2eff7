"""A contraction on the generated tile, which is an implicit GEMM: any affine nest is a matrix."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gentensor.kernels.cuda import costs
from gentensor.kernels.cuda.driver import Driver
from gentensor.kernels.cuda.jobs import Job, loop_words, room_for, structure
from gentensor.kernels.cuda.source import contract_source
from gentensor.kernels.cuda.tiles import WIDEST_ACCESS, Aspect, Tile, cycles_per_term, tile_for
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs.loops import Loop, Nest, Walk, ceil_div, counters, points, round_up
from gentensor.kernels.programs.primitives import Contract, WithEpilogue
from gentensor.kernels.runtime.arrays import HostArray, dense_form
from gentensor.kernels.runtime.device import chunk_length, walk_of
from gentensor.kernels.runtime.plans import Plan

_LEAST_CHUNK = 128
"""A sum is split to fill the GPU, but into no shorter chunks than this."""

_CHUNK_UNIT = 64
"""The depth of every tile divides it."""

_MOST_CHUNK = 4096
"""A longer sum is split for its accuracy, if there is memory for the parts."""

_CHECK_TOLERANCE = 0.02
"""Of the largest result. Rounding a plane costs a tenth of this, and a misplaced term far more."""


def _job(
    device: Driver,
    program: Contract | WithEpilogue,
    tile: Tile,
    walk: Walk,
    chunk: int,
    chunk_stride: int = 0,
    is_plain: bool = False,
) -> Job:
    """If it `is_plain`, the kernel takes its inputs for misaligned, and copies them by hand."""
    batch, rows, columns = walk.contraction_loops()
    depth = [Loop(size, strides[:2]) for size, strides in walk.reduced]
    room, chunks = room_for(batch, rows, columns, depth), ceil_div(points(depth), chunk)
    words = [word for loops in (batch, rows, columns, depth) for word in loop_words(loops, room)]
    words += chunk, chunks, chunk_stride
    for n, lines in enumerate((rows, columns)):
        strides = (loop.strides[n] for loop in walk.kept + depth)
        runs_deep = abs(depth[-1].strides[n]) < abs(lines[-1].strides[n])
        words += runs_deep, functools.reduce(operator.or_, strides, is_plain) % WIDEST_ACCESS

    tiles = ceil_div(points(rows), tile.height) * ceil_div(points(columns), tile.width)
    contract = program if isinstance(program, Contract) else program.contract
    shared_bytes = tile.shared_bytes(contract, len(walk.offsets))
    grid = device.grid(tiles * points(batch) * chunks * tile.threads, tile.threads, shared_bytes)
    function = device.kernel(contract_source(program, tile, room), "contract")
    by_value = () if isinstance(program, Contract) else program.uniform
    uniform = {n: program.inputs[n].nbytes for n in by_value}
    return Job(device, function, grid, walk.offsets, [structure(words)], uniform)


@lru_cache(maxsize=1024)
def check_tile(device: Driver, program: Contract, tile: Tile) -> None:
    """Raise unless the kernel agrees with one that has no tensor cores and no asynchronous copies.

    The emulator's model of those instructions could be wrong in the same way as the template.
    """
    m, k, n = sizes = tile.height + 1, 2 * tile.depth + 3, tile.width + 1
    random, (row, inner, column) = np.random.default_rng(0), counters(3)
    inputs = [
        device.upload(random.integers(3, size=(*shape, slot.scalars)).astype(slot.type.dtype))
        for shape, slot in zip(((m, k), (k, n)), program.inputs, strict=True)
    ]
    arrays = [*inputs, device.empty(dense_form((m, n), program.outputs[0]))]
    nest = Nest(sizes, ((row, inner), (inner, column), (row, column)))
    walk = walk_of(program, nest, [array.form for array in arrays])

    def result(own: Contract, tile: Tile, is_plain: bool) -> HostArray:
        _job(device, own, tile, walk, k, 0, is_plain).run([array.address for array in arrays])
        return device.download(arrays[-1])

    found = result(program, tile, is_plain=False)
    if tile.on_tensor_cores:
        plain = replace(program, factors=None)
        expected = result(plain, tile_for(plain, Aspect.SMALL, device.shared_bytes), is_plain=True)
        agrees = (abs(found - expected) <= _CHECK_TOLERANCE * abs(expected).max()).all()
    else:
        agrees = found.tobytes() == result(program, tile, is_plain=True).tobytes()
    if not agrees:
        used = "tensor cores" if tile.on_tensor_cores else "asynchronous copies"
        raise DeviceError(
            f"a kernel that uses {used} gave a wrong product in its trial on {device.name}. "
            "This is a fault of gentensor's; please report it with the output of `gentensor info`"
        )


@dataclass(frozen=True)
class Tiling:
    device: Driver
    program: Contract
    walk: Walk
    aspect: Aspect

    @cached_property
    def tile(self) -> Tile:
        return tile_for(self.program, self.aspect, self.device.shared_bytes)

    @cached_property
    def _tiles(self) -> int:
        batch, m, n = map(points, self.walk.contraction_loops())
        return batch * ceil_div(m, self.tile.height) * ceil_div(n, self.tile.width)

    @property
    def filled(self) -> float:
        """The share of the tiles that lies inside the result."""
        return points(self.walk.kept) / (self._tiles * self.tile.height * self.tile.width)

    @cached_property
    def _chunk(self) -> int:
        """A deep sum into few results, such as a weight's gradient, is split to fill the GPU."""
        depth = points(self.walk.reduced)
        chunks = min(depth // _LEAST_CHUNK, costs.PROCESSORS // self._tiles)
        wanted = min(_MOST_CHUNK, ceil_div(depth, max(1, chunks)))
        return round_up(chunk_length(self.program.monoid, self.walk, wanted), _CHUNK_UNIT)

    @property
    def chunks(self) -> int:
        return ceil_div(points(self.walk.reduced), self._chunk)

    @property
    def microseconds(self) -> float:
        tile, program = self.tile, self.program
        cycles = min(self._chunk, points(self.walk.reduced)) * cycles_per_term(program, tile)
        rounds = ceil_div(self._tiles * self.chunks, costs.PROCESSORS)
        arithmetic = rounds * costs.of_block(cycles, tile.threads)
        written = points(self.walk.kept) * program.outputs[0].nbytes * (2 * self.chunks - 1)
        return min(2, self.chunks) * costs.LAUNCH + arithmetic + costs.moving(written)

    def _plan(self, program: Contract | WithEpilogue, walk: Walk, stride: int = 0) -> Plan:
        if self.device.checks_tiles:
            check_tile(self.device, self.program, self.tile)
        return _job(self.device, program, self.tile, walk, self._chunk, stride).plan()

    def plan(self) -> Plan:
        first_pass = functools.partial(self._plan, self.program)
        return self.device.in_chunks(self.program.monoid, self.walk, self.chunks, first_pass)

    def plan_with_epilogue(self, program: WithEpilogue, walk: Walk) -> Plan:
        """For a sum in one chunk."""
        return self._plan(program._replace(contract=self.program), walk)
