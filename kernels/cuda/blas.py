"""Contractions whose step is a float multiply-add, with cuBLAS for the real products.

One map writes all the planes of each input, strided batched products do the terms, and one map
finishes the sums. Real matrices that cuBLAS can reach where they lie need no map.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from gentensor.kernels.cuda import costs
from gentensor.kernels.cuda.driver import Driver, Gemm, Matrices
from gentensor.kernels.cuda.jobs import most_arrays
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Loop, Walk, merged, points, round_up
from gentensor.kernels.programs.primitives import Contract, Factors, Map
from gentensor.kernels.runtime.plans import Place, Plan, Temporaries, in_turn, places
from gentensor.kernels.scalar.graph import Graph, Slot, trace
from gentensor.kernels.scalar.nodes import cast
from gentensor.kernels.scalar.scalars import ScalarType

_OUTPUT = 2

_MOST_SIZE = 2**31 - 1
"""cuBLAS counts in 32 bits."""

_ROW_ALIGNMENT = 16
"""Tensor cores are at their quickest on rows that begin at a multiple of so many bytes."""

_LEAST_TILE = 32
"""cuBLAS is taken to compute a multiple of so many rows and columns."""

_Groups = tuple[list[Loop], list[Loop], list[Loop]]
"""The loops of an array's batch, its rows and its columns."""


def _groups(walk: Walk) -> list[_Groups]:
    batch, rows, columns = walk.contraction_loops()
    return [(batch, rows, walk.reduced), (batch, walk.reduced, columns), (batch, rows, columns)]


def _overlaps(loops: Sequence[Loop], array: int) -> bool:
    """Whether an element may be met twice, as in a sliding window."""
    reach = 0
    for stride, size in sorted((abs(strides[array]), size) for size, strides in loops if size > 1):
        if stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def suits_blas(program: Contract, walk: Walk) -> bool:
    type_, (left, right, output) = program.step.outputs[0].type, _groups(walk)
    sides = [points(left[0]) * len(program.terms), *map(points, (*output[1:], walk.reduced))]
    return (
        type_.is_float
        and not type_.wide
        and program.step is recipes.real_product(type_).step
        and max(sides) + _ROW_ALIGNMENT <= _MOST_SIZE
        and not any(_overlaps([*chain(*loops)], n) for n, loops in enumerate((left, right)))
    )


def allowed_bytes(program: Contract, walk: Walk) -> int:
    """Planes or blocks take at most twice the memory of the inputs and the output."""
    slots = program.inputs + program.outputs
    sizes = (points(chain(*groups)) for groups in _groups(walk))
    return 2 * sum(size * slot.nbytes for size, slot in zip(sizes, slots, strict=True))


def _in_place(groups: _Groups, array: int, item: int) -> Matrices | None:
    """An array of single scalars as it lies, if cuBLAS can describe that."""
    axes = [merged((Loop(x.size, x.strides[array : array + 1]) for x in own), 1) for own in groups]
    if any(len(own) > 1 or own[0].strides[0] < 0 or own[0].strides[0] % item for own in axes):
        return None
    batch, rows, columns = (Loop(own[0].size, (own[0].strides[0] // item,)) for own in axes)
    for is_transposed, along, across in ((False, rows, columns), (True, columns, rows)):
        leading = across.strides[0] if across.size > 1 else along.size
        if (along.size == 1 or along.strides == (1,)) and along.size <= leading <= _MOST_SIZE:
            return Matrices(is_transposed, leading, batch.strides[0])
    return None


@lru_cache(maxsize=1024)
def _storing(pack: Graph, type_: ScalarType) -> Graph:
    return trace(lambda x: [[cast(plane, type_)] for (plane,) in pack(x)], *pack.inputs)


class _Planes(NamedTuple):
    """How cuBLAS gets one of the three arrays. Without a `graph`, it is one plane as it lies."""

    array: int
    groups: _Groups
    matrices: Matrices
    scalar: Slot
    graph: Graph | None

    @classmethod
    def written(cls, array: int, groups: _Groups, scalar: Slot, graph: Graph) -> _Planes:
        """Planes run the same way as the array does, so that both are read in order."""
        _, rows, columns = groups
        down, across = (abs(own[-1].strides[array]) for own in (rows, columns))
        is_transposed = not down or 0 < across < down
        lines, length = map(points, (rows, columns) if is_transposed else (columns, rows))
        leading = round_up(length, _ROW_ALIGNMENT // scalar.nbytes)
        return cls(array, groups, Matrices(is_transposed, leading, lines * leading), scalar, graph)

    @property
    def planes(self) -> int:
        """How many are written."""
        return len(self.graph.inputs + self.graph.outputs) - 1 if self.graph else 0

    @property
    def plane_bytes(self) -> int:
        return points(self.groups[0]) * self.matrices.stride * self.scalar.nbytes

    def plan(self, device: Driver, offset: int) -> Plan:
        """The map between the array and the memory of its planes, which are its two arrays."""
        assert self.graph is not None
        (batch, rows, columns), (is_transposed, leading, stride) = self.groups, self.matrices
        outer, inner = (rows, columns) if is_transposed else (columns, rows)
        order = slice(None, None, -1 if self.array == _OUTPUT else 1)  # Finishing reads planes.
        loops: list[Loop] = []
        for group, scalars in ((inner, 1), (outer, leading), (batch, stride)):
            step = scalars * self.scalar.nbytes
            for size, strides in reversed(group):
                loops.insert(0, Loop(size, (strides[self.array], *[step] * self.planes)[order]))
                step *= size
        starts = [n * self.plane_bytes for n in range(self.planes)]
        offsets = (*starts, offset) if self.array == _OUTPUT else (offset, *starts)
        plan = device.plan_map(Map(self.graph), Walk(offsets, merged(loops, len(offsets)), []))
        return in_turn([(plan, places(0, *[1] * self.planes)[order])])


class _Run(NamedTuple):
    """Terms whose planes and sums follow one another, so that they are one batch."""

    first: tuple[int, int, int]
    length: int
    adds: bool


@lru_cache(maxsize=256)
def _runs(program: Contract) -> list[_Run]:
    """A scheme that uses each plane once, as the fast ones do, is a single run."""
    runs: list[_Run] = []
    begun = set()
    for term in program.terms:
        adds, last = term[_OUTPUT] in begun, runs[-1] if runs else None
        if last and last.adds == adds and term == tuple(n + last.length for n in last.first):
            runs[-1] = last._replace(length=last.length + 1)
        else:
            runs.append(_Run(term, 1, adds))
        begun.add(term[_OUTPUT])
    return runs


@dataclass(frozen=True)
class _Call:
    """A kernel on the two factors, the product and the workspace."""

    device: Driver
    gemm: Gemm

    def run(self, addresses: Sequence[int]) -> None:
        self.device.multiply(self.gemm, *addresses)


def _transposed(matrices: Matrices) -> Matrices:
    return matrices._replace(is_transposed=not matrices.is_transposed)


@dataclass(frozen=True)
class Products:
    """A whole contraction by cuBLAS, however much memory its planes take."""

    device: Driver
    program: Contract
    walk: Walk

    @cached_property
    def _planes(self) -> list[_Planes]:
        program, (total,) = self.program, self.program.step.outputs
        half = program.factors and program.factors.half
        factor = total._replace(type=half) if half else total
        real = recipes.real_like(program)
        graphs = program.pack_left, program.pack_right, program.finish
        is_real = graphs == (real.pack_left, real.pack_right, real.finish)
        found = []
        for n, (groups, slot) in enumerate(
            zip(_groups(self.walk), program.inputs + program.outputs, strict=True)
        ):
            scalar = total if n == _OUTPUT else factor
            if is_real and slot == scalar and (matrices := _in_place(groups, n, slot.nbytes)):
                found.append(_Planes(n, groups, matrices, scalar, None))
            else:
                graph = graphs[n] if n == _OUTPUT else _storing(graphs[n], scalar.type)
                found.append(_Planes.written(n, groups, scalar, graph))
        return found

    @property
    def nbytes(self) -> int:
        return sum(own.planes * own.plane_bytes for own in self._planes)

    @property
    def can_launch(self) -> bool:
        """Each plane is an array of a map, as is the tensor that it comes from."""
        return all(own.planes < most_arrays([*chain(*own.groups)]) for own in self._planes)

    @property
    def microseconds(self) -> float:
        batch, m, n = map(points, self.walk.contraction_loops())
        padded = batch * round_up(m, _LEAST_TILE) * round_up(n, _LEAST_TILE)
        arithmetic = costs.of_cublas(padded * points(self.walk.reduced), self.program.factors)
        traffic = sum(points(chain(*own.groups)) * own.scalar.nbytes for own in self._planes)
        time = len(self.program.terms) * max(arithmetic, costs.moving(traffic))
        for own, slot in zip(self._planes, self.program.inputs + self.program.outputs, strict=True):
            if own.graph is not None:
                moved = points(chain(*own.groups)) * slot.nbytes + own.planes * own.plane_bytes
                time += costs.LAUNCH + costs.moving(moved)
        return time + len(_runs(self.program)) * costs.CUBLAS_CALL

    def _multiply(self, run: _Run) -> Plan:
        """cuBLAS's result runs down its columns. One that runs across is b.T @ a.T."""
        batch, m, n = map(points, self.walk.contraction_loops())
        (a, b, c), order = (own.matrices for own in self._planes), places(0, 1, 2, 3)
        if c.is_transposed:
            m, n, a, b, c = n, m, _transposed(b), _transposed(a), _transposed(c)
            order = places(1, 0, 2, 3)
        factor, _, total = (own.scalar.type for own in self._planes)
        sizes = m, n, points(self.walk.reduced), batch * run.length
        gemm = Gemm(*sizes, a, b, c, factor, total, self.program.factors is Factors.TF32, run.adds)
        return in_turn([(Plan.of(_Call(self.device, gemm), 4), order)])

    def plan(self) -> Plan:
        temporaries, starts, maps = Temporaries(), [], {}
        for own, offset in zip(self._planes, self.walk.offsets, strict=True):
            if own.graph is None:
                starts.append(Place(own.array, offset))
            else:
                starts.append(temporaries.add(own.planes * own.plane_bytes))
                maps[own.array] = own.plan(self.device, offset), [Place(own.array), starts[-1]]
        workspace = temporaries.add(self.device.workspace_bytes)
        parts = [maps[n] for n in range(_OUTPUT) if n in maps]
        for run in _runs(self.program):
            firsts = [
                Place(start.array, start.offset + plane * own.plane_bytes)
                for start, plane, own in zip(starts, run.first, self._planes, strict=True)
            ]
            parts.append((self._multiply(run), [*firsts, workspace]))
        if _OUTPUT in maps:
            parts.append(maps[_OUTPUT])
        return in_turn(parts, temporaries)


def in_pieces(whole: Products, allowed: int) -> Iterator[Products]:
    """Parts of the result whose planes fit in `allowed` bytes, by halving its longest loop."""
    device, program, walk = whole.device, whole.program, whole.walk
    n = max(range(len(walk.kept)), key=lambda n: walk.kept[n].size)
    size, strides = walk.kept[n]
    if size == 1 or whole.nbytes <= allowed:
        yield whole
        return
    for start, stop in ((0, size // 2), (size // 2, size)):
        offsets = tuple(x + start * stride for x, stride in zip(walk.offsets, strides, strict=True))
        kept = [*walk.kept[:n], Loop(stop - start, strides), *walk.kept[n + 1 :]]
        yield from in_pieces(Products(device, program, Walk(offsets, kept, walk.reduced)), allowed)
