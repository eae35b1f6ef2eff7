"""A bilinear contraction as a real one, with one of its three tensors expanded into real blocks.

The components of the other two then count as rows, columns or depth, and are used where they lie.
That pays when the expanded tensor is much the smallest, as a layer's weight is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from gentensor.kernels.analysis.linearity import Table
from gentensor.kernels.analysis.schemes import direct_scheme
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Loop, Walk, merged
from gentensor.kernels.programs.primitives import Contract, Map
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.plans import Plan, Temporaries, in_turn, places
from gentensor.kernels.scalar.graph import Slot, trace
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import ScalarType

RIGHT, OUTPUT = 1, 2


@lru_cache(maxsize=256)
def _converter(table: Table, type_: ScalarType, part: int) -> Map | None:
    """From an element to the rows of its block, or for the output, from those to the element.

    A table with gaps has none: a block's zeros would be wasted work, and turn infinities into NaN.
    Nor has one whose blocks of halves would need rounding, as a sum or a multiple of one does.
    """
    other = RIGHT + OUTPUT - part
    cells = {(t[0].index(1), t[other].index(1)): t[part] for t in direct_scheme(table, part)}
    rows, columns = range(table.shape[0]), range(table.shape[other])
    if len(cells) < len(rows) * len(columns):
        return None
    if type_.is_half and not all(map(recipes.is_signed_copy, cells.values())):
        return None

    def expand(x: list[Node]) -> list[list[Node]]:
        block = [
            [recipes.combination(cells[i, j], x, type_.computed) for j in columns] for i in rows
        ]
        return [[cast(entry, type_) for entry in row] for row in block]

    def gather(*block: list[Node]) -> list[list[Node]]:
        by_component = zip(*(cells[at] for at in product(rows, columns)), strict=True)
        sums = [total for row in block for total in row]
        return [[recipes.combination(row, sums, type_) for row in by_component]]

    if part == RIGHT:
        return Map(trace(expand, Slot(type_, table.shape[RIGHT])))
    return Map(trace(gather, *[Slot(type_, len(columns))] * len(rows)))


def _with_stride(loop: Loop, array: int, stride: int) -> Loop:
    return Loop(loop.size, (*loop.strides[:array], stride, *loop.strides[array + 1 :]))


def _laid_out(loops: list[Loop], array: int, step: int) -> tuple[list[Loop], int]:
    """The loops with that array made dense in steps of so many bytes, and its bytes in all."""
    laid: list[Loop] = []
    for loop in reversed(loops):
        laid.insert(0, _with_stride(loop, array, step if loop.strides[array] else 0))
        step *= loop.size if loop.strides[array] else 1
    return laid, step


class Blocks(NamedTuple):
    """`real` on `walk` reads or writes the blocks, and `converter` those of the tensor `part`."""

    part: int
    real: Contract
    walk: Walk
    converter: Map
    converter_walk: Walk
    nbytes: int

    @property
    def scalars(self) -> int:
        return self.nbytes // (self.real.inputs + self.real.outputs)[self.part].nbytes

    @classmethod
    def of(cls, program: Contract, walk: Walk, part: int) -> Blocks | None:
        table, slots = program.table, program.inputs + program.outputs
        converter = table and _converter(table, slots[part].type, part)
        if not (table and converter):
            return None
        items = [Slot(slot.type, 1).nbytes for slot in slots]
        item, height, other = items[part], table.shape[0], RIGHT + OUTPUT - part
        batch, rows, columns = walk.contraction_loops()
        # The left components run down a block, and those of the other tensor in place, across it.
        down = Loop(height, (items[0], 0, 0))
        across = _with_stride(Loop(table.shape[other], (0, 0, 0)), other, items[other])
        before = [*batch, *(walk.reduced if part == RIGHT else rows)]

        # The blocks lie as one real matrix, in the order of these loops.
        across = _with_stride(across, part, item)
        new_columns, row_bytes = _laid_out(columns, part, across.size * item)
        new_before, size = _laid_out(before, part, height * row_bytes)
        down = _with_stride(down, part, row_bytes)
        if part == RIGHT:
            kept = [*new_before[: len(batch)], *rows, *new_columns, across]
            reduced = [*new_before[len(batch) :], down]
        else:
            kept, reduced = [*new_before, down, *new_columns, across], walk.reduced
        offsets = tuple(0 if n == part else offset for n, offset in enumerate(walk.offsets))
        real = Walk(offsets, merged(kept, 3), merged(reduced, 3))

        def arrays(element: int, block_rows: Iterable[int]) -> tuple[int, ...]:
            return (element, *block_rows) if part == RIGHT else (*block_rows, element)

        loops = [
            Loop(old.size, arrays(old.strides[part], [new.strides[part]] * height))
            for old, new in zip(before + columns, new_before + new_columns, strict=True)
            if old.strides[part]
        ]
        starts = arrays(walk.offsets[part], range(0, height * row_bytes, row_bytes))
        converting = Walk(starts, merged(loops, height + 1), [])
        return cls(part, recipes.real_like(program), real, converter, converting, size)

    def plan_conversion(self, device: Device) -> Plan:
        """The map between the tensor `part` and the memory of its blocks, its arrays 0 and 1."""
        rows = [1] * (len(self.converter_walk.offsets) - 1)
        arrays = places(0, *rows) if self.part == RIGHT else places(*rows, 0)
        return in_turn([(device.plan_map(self.converter, self.converter_walk), arrays)])

    def plan(self, device: Device, plan_real: Callable[[], Plan]) -> Plan:
        contract, convert = plan_real(), self.plan_conversion(device)
        temporaries, (left, right, output) = Temporaries(), places(0, 1, 2)
        blocks = temporaries.add(self.nbytes)
        if self.part == RIGHT:
            parts = [(convert, [right, blocks]), (contract, [left, blocks, output])]
        else:
            parts = [(contract, [left, right, blocks]), (convert, [output, blocks])]
        return in_turn(parts, temporaries)
