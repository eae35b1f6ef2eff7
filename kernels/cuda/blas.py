"""Large contractions whose step is a float multiply-add, with cuBLAS for the real products.

One map writes each input's planes, a matrix product does each term, and a map finishes the sums.
On the emulator, NumPy's product stands in for cuBLAS.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Loop, Walk, merged, points
from gentensor.kernels.programs.primitives import Contract, Map
from gentensor.kernels.runtime.arrays import Array, Form, dense_form
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.plans import Place, Plan, Temporaries, in_turn, places
from gentensor.kernels.scalar.graph import Graph, Slot

LEAST_SIDE = 256
"""A thinner product spends more on its planes than cuBLAS saves."""

_OUTPUT = 2


def _matrices(walk: Walk) -> list[tuple[list[Loop], ...]]:
    """For each of the three arrays, the loops of its batch, its rows and its columns."""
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
    type_, (left, right, _) = program.step.outputs[0].type, _matrices(walk)
    return (
        min(map(points, (*left[1:], right[2]))) >= LEAST_SIDE
        and type_.is_float
        and not type_.wide
        and program.step is recipes.real_product(type_).step
        and not any(_overlaps([*chain(*loops)], n) for n, loops in enumerate((left, right)))
    )


def _plane_counts(program: Contract) -> list[int]:
    """The sums have a spare plane if some of them take several terms."""
    sums = len(program.finish.inputs)
    packs = (program.pack_left, program.pack_right)
    spare = 1 if len(program.terms) > sums else 0
    return [*(len(pack.outputs) for pack in packs), sums + spare]


def _bytes(walk: Walk, per_element: Sequence[int]) -> int:
    sizes = (points(chain(*loops)) for loops in _matrices(walk))
    return sum(size * each for size, each in zip(sizes, per_element, strict=True))


def _pieces(walk: Walk, per_element: Sequence[int], allowed: int) -> Iterator[Walk]:
    """Parts of the result whose planes fit in `allowed` bytes, by halving its longest loop."""
    n = max(range(len(walk.kept)), key=lambda n: walk.kept[n].size)
    size, strides = walk.kept[n]
    if size == 1 or _bytes(walk, per_element) <= allowed:
        yield walk
        return
    for start, stop in ((0, size // 2), (size // 2, size)):
        offsets = tuple(x + start * stride for x, stride in zip(walk.offsets, strides, strict=True))
        kept = [*walk.kept[:n], Loop(stop - start, strides), *walk.kept[n + 1 :]]
        yield from _pieces(Walk(offsets, kept, walk.reduced), per_element, allowed)


@dataclass(frozen=True)
class _MatrixProduct:
    """cuBLAS's product of two batches of dense matrices."""

    device: Device
    forms: tuple[Form, ...]

    def run(self, addresses: Sequence[int]) -> None:
        arrays = map(Array, (None,) * 3, addresses, self.forms)
        a, b, product = (self.device.to_library(array)[..., 0] for array in arrays)
        with self.device.current():
            self.device.library.matmul(a, b, out=product)


def _plan_planes(device: Device, graph: Graph, walk: Walk, array: int, scalar: Slot) -> Plan:
    """The map between one of the three arrays and its planes, which it gets one by one."""
    count = len(graph.inputs + graph.outputs) - 1
    order = slice(None, None, -1 if array == _OUTPUT else 1)  # Finishing reads planes.
    loops, stride = list[Loop](), scalar.nbytes
    for size, strides in reversed([*chain(*_matrices(walk)[array])]):
        loops.insert(0, Loop(size, (strides[array], *[stride] * count)[order]))
        stride *= size
    offsets = (walk.offsets[array], *[0] * count)[order]
    return device.plan_map(Map(graph), Walk(offsets, merged(loops, count + 1), []))


def _plan_piece(device: Device, program: Contract, walk: Walk) -> Plan:
    (scalar,), temporaries = program.step.outputs, Temporaries()
    forms = tuple(dense_form(tuple(map(points, groups)), scalar) for groups in _matrices(walk))
    left, right, sums = (
        [temporaries.add(form.nbytes) for _ in range(count)]
        for form, count in zip(forms, _plane_counts(program), strict=True)
    )
    multiply = Plan.of(_MatrixProduct(device, forms), 3)
    along_sums = Loop(math.prod(forms[_OUTPUT].shape), (scalar.nbytes,) * 3)
    add = device.plan_map(Map(program.partial.combine), Walk((0, 0, 0), [along_sums], []))

    parts = [
        (_plan_planes(device, program.pack_left, walk, 0, scalar), [Place(0), *left]),
        (_plan_planes(device, program.pack_right, walk, 1, scalar), [Place(1), *right]),
    ]
    begun = set()
    for i, j, k in program.terms:
        parts.append((multiply, [left[i], right[j], sums[-1 if k in begun else k]]))
        if k in begun:
            parts.append((add, [sums[k], sums[-1], sums[k]]))
        begun.add(k)
    finish = _plan_planes(device, program.finish, walk, _OUTPUT, scalar)
    parts.append((finish, [*sums[: len(program.finish.inputs)], Place(_OUTPUT)]))
    return in_turn(parts, temporaries)


def plan_with_blas(device: Device, program: Contract, walk: Walk) -> Plan:
    """The planes take at most twice the memory of the inputs and the output."""
    allowed = 2 * _bytes(walk, [slot.nbytes for slot in program.inputs + program.outputs])
    planes = [count * program.step.outputs[0].nbytes for count in _plane_counts(program)]
    pieces = _pieces(walk, planes, allowed)
    return in_turn((_plan_piece(device, program, piece), places(0, 1, 2)) for piece in pieces)
