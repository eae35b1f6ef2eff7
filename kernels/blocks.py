"""A bilinear contraction as a real one, with one of its three tensors expanded into real blocks.

The components of the other two then count as rows, columns or depth, and are used where they lie.
That pays when the expanded tensor is much the smallest, as a layer's weight is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from gentensor.kernels import recipes
from gentensor.kernels.device import Array, Device, Launch
from gentensor.kernels.graph import Slot, trace
from gentensor.kernels.linearity import Table
from gentensor.kernels.loops import Loop, Walk, merged, points
from gentensor.kernels.nodes import Node
from gentensor.kernels.programs import Contract, Map
from gentensor.kernels.scalars import ScalarType
from gentensor.kernels.schemes import direct_scheme

RIGHT, OUTPUT = 1, 2


@lru_cache(maxsize=256)
def _converter(table: Table, type_: ScalarType, part: int) -> Map | None:
    """From an element to the rows of its block, or for the output, from those to the element.

    A table with gaps has none: a block's zeros would be wasted work, and turn infinities into NaN.
    """
    other = RIGHT + OUTPUT - part
    cells = {(t[0].index(1), t[other].index(1)): t[part] for t in direct_scheme(table, part)}
    rows, columns = range(table.shape[0]), range(table.shape[other])
    if len(cells) < len(rows) * len(columns):
        return None

    def expand(x: list[Node]) -> list[list[Node]]:
        return [[recipes.combination(cells[i, j], x, type_) for j in columns] for i in rows]

    def gather(*block: list[Node]) -> list[list[Node]]:
        by_component = zip(*(cells[at] for at in product(rows, columns)), strict=True)
        sums = [total for row in block for total in row]
        return [[recipes.combination(row, sums, type_) for row in by_component]]

    if part == RIGHT:
        return Map(trace(expand, Slot(type_, table.shape[RIGHT])))
    return Map(trace(gather, *[Slot(type_, len(columns))] * len(rows)))


class Blocks(NamedTuple):
    """`real` on `walk` reads or writes the blocks, and `converter` those of the tensor `part`."""

    part: int
    real: Contract
    walk: Walk
    converter: Map
    converter_walk: Walk
    scalars: int

    @classmethod
    def of(cls, program: Contract, walk: Walk, part: int) -> Blocks | None:
        table, type_ = program.table, program.outputs[0].type
        converter = table and _converter(table, type_, part)
        if not (table and converter):
            return None
        item, (height, depth, width) = Slot(type_, 1).nbytes, table.shape
        batch, rows, columns = walk.contraction_loops()
        # The left components, and the other ones that stay in place, are two more loops.
        down = Loop(height, (item, 0, 0))
        if part == RIGHT:
            across = Loop(width, (0, 0, item))
            own = [*batch, *walk.reduced, down, *columns, across]
        else:
            across = Loop(depth, (0, item, 0))
            own = [*batch, *rows, down, *columns, across]

        stride, laid, elements = item, list[Loop](), list[tuple[int, int, int]]()
        for loop in reversed(own):
            moves = loop.strides[part] or loop is down or loop is across
            strides = [*loop.strides[:part], stride if moves else 0, *loop.strides[part + 1 :]]
            laid.insert(0, Loop(loop.size, tuple(strides)))
            if loop is down:
                starts = [n * stride for n in range(height)]
            elif moves and loop is not across:
                elements.insert(0, (loop.size, loop.strides[part], stride))
            stride *= loop.size if moves else 1

        offsets = tuple(0 if n == part else offset for n, offset in enumerate(walk.offsets))
        if part == RIGHT:
            first, last = len(batch), len(laid) - len(columns) - 1
            kept, reduced = [*laid[:first], *rows, *laid[last:]], laid[first:last]
            places = (walk.offsets[part], *starts)
            loops = [Loop(size, (own, *[new] * height)) for size, own, new in elements]
        else:
            kept, reduced, places = laid, walk.reduced, (*starts, walk.offsets[part])
            loops = [Loop(size, (*[new] * height, own)) for size, own, new in elements]
        real = Walk(offsets, merged(kept, 3), merged(reduced, 3))
        converting = Walk(places, merged(loops, height + 1), [])
        scalars = points(loops) * height * across.size
        return cls(part, recipes.real_product(type_), real, converter, converting, scalars)

    def plan(self, device: Device, plan_real: Callable[[], Launch]) -> Launch:
        contract, convert = plan_real(), device.plan_map(self.converter, self.converter_walk)
        allocate = device.allocator((self.scalars,), self.real.outputs[0])
        height = len(self.converter_walk.offsets) - 1

        def launch(arrays: Sequence[Array]) -> None:
            (left, right, output), blocks = arrays, allocate()
            if self.part == RIGHT:
                convert((right, *[blocks] * height))
                contract((left, blocks, output))
            else:
                contract((left, right, blocks))
                convert((*[blocks] * height, output))

        return launch
