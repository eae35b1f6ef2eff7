"""Large contractions whose step is a float multiply-add, with cuBLAS for the real products.

One map writes each input's planes, a matrix product does each term, and a map finishes the sums.
On the emulator, NumPy's product stands in for cuBLAS.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from gentensor.kernels import recipes
from gentensor.kernels.device import Array, Device, Launch, in_turn
from gentensor.kernels.loops import Loop, Walk, merged, points
from gentensor.kernels.programs import Contract, Map

LEAST_SIDE = 256
"""A thinner product spends more on its planes than cuBLAS saves."""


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
    return [*(len(pack.outputs) for pack in packs), sums + (len(program.terms) > sums)]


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


def _plan_piece(device: Device, program: Contract, walk: Walk) -> Launch:
    (scalar,), graphs = (
        program.step.outputs,
        (program.pack_left, program.pack_right, program.finish),
    )
    maps, allocators = [], []
    for array, groups in enumerate(_matrices(walk)):
        graph, loops, stride = graphs[array], list[Loop](), scalar.nbytes
        count = len(graph.inputs + graph.outputs) - 1
        order = slice(None, None, -1 if array == 2 else 1)  # Finishing reads planes, not writes.
        for size, strides in reversed([*chain(*groups)]):
            loops.insert(0, Loop(size, (strides[array], *[stride] * count)[order]))
            stride *= size
        starts = [n * stride for n in range(count)][order]
        offsets = (walk.offsets[array], *starts)[order]
        maps.append(
            (device.plan_map(Map(graph), Walk(offsets, merged(loops, count + 1), [])), count)
        )
        shape = (_plane_counts(program)[array], *map(points, groups))
        allocators.append(device.allocator(shape, scalar))

    def launch(arrays: Sequence[Array]) -> None:
        a, b, sums = planes = [allocate()[..., 0] for allocate in allocators]
        for (pack, count), array, packed in zip(maps[:2], arrays, planes, strict=False):
            pack((array, *[packed] * count))
        begun = set()
        with device.current():
            for i, j, k in program.terms:
                device.xp.matmul(a[i], b[j], out=sums[-1 if k in begun else k])
                if k in begun:
                    device.xp.add(sums[k], sums[-1], out=sums[k])
                begun.add(k)
        finish, count = maps[2]
        finish((*[sums] * count, arrays[2]))

    return launch


def plan_with_blas(device: Device, program: Contract, walk: Walk) -> Launch:
    """The planes take at most twice the memory of the inputs and the output."""
    allowed = 2 * _bytes(walk, [slot.nbytes for slot in program.inputs + program.outputs])
    planes = [count * program.step.outputs[0].nbytes for count in _plane_counts(program)]
    return in_turn([_plan_piece(device, program, part) for part in _pieces(walk, planes, allowed)])
