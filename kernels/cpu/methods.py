"""Chooses how to do a contraction, by a rough count of cycles.

Tiles on planes suit large matrices. Real blocks suit a tensor much smaller than the other two,
and a fold suits shapes too thin to reuse what is packed. Each can take the inputs either way round.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gentensor.kernels.cpu import ordering
from gentensor.kernels.cpu.contract import Tiling
from gentensor.kernels.cpu.fold import fold_lanes, goes_along
from gentensor.kernels.cpu.jit import Target
from gentensor.kernels.cpu.map import filling_lanes
from gentensor.kernels.cpu.vectors import operations_in
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Walk, points, round_up
from gentensor.kernels.programs.primitives import Contract, Fold
from gentensor.kernels.runtime.blocks import OUTPUT, RIGHT, Blocks
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.plans import Packing, Plan, flipped
from gentensor.kernels.scalar.graph import Slot

_LAUNCH_CYCLES = 8000
_MOST_WHOLE = 4

# The rough costs of a fold: each step, each start of a loop, and merging a vector's lanes.
_STEP_CYCLES = 4
_LOOP_CYCLES = 20
_MERGE_CYCLES = 100
_MERGE_CYCLES_PER_OPERATION = 10

_FLIPPED_PENALTY = 1.05
"""The operands change places only for a gain of more than this factor."""

_FEW_SCALARS = 1 << 16
"""Blocks of this many scalars are allowed however small the operands are."""

_LEAST_SAVING = 30_000
"""Another method means another compilation, which a few microseconds do not justify."""

_LEAST_PACKING_GAIN = 1.05
"""An input is packed beforehand, which takes memory, only for a gain of more than this factor."""

_MOST_PRODUCT_STEPS = 600
"""A longer product is slow to compile, and its planes are cheap beside it."""


class Method(NamedTuple):
    name: str
    cycles: float
    plan: Callable[[], Plan]


@dataclass(frozen=True)
class _ByRange:
    """Looks at the inputs' range, and runs the cheaper tiling if that shows that no NaN arises."""

    device: Device
    careful: Tiling
    cheaper: Tiling

    @cached_property
    def _careful_plan(self) -> Plan:
        return self.careful.plan(self.device)

    @cached_property
    def _cheaper_plan(self) -> Plan:
        return self.cheaper.plan(self.device)

    def run(self, addresses: Sequence[int]) -> None:
        is_safe = ordering.cannot_give_nan(self.careful.program, self.careful.walk, addresses)
        self.device.launch(self._cheaper_plan if is_safe else self._careful_plan, addresses)


def _on_tiles(device: Device, program: Contract, walk: Walk, target: Target) -> Method:
    tiling, unchecked = Tiling(program, walk, target), ordering.without_nan_checks(program)
    if unchecked is None:
        return Method("tiles", tiling.total_cycles(), partial(tiling.plan, device))
    by_range = _ByRange(device, tiling, Tiling(unchecked, walk, target))
    return Method("tiles", tiling.total_cycles(), partial(Plan.of, by_range, 3))


def _loading(slot: Slot, stride: int, lanes: int) -> float:
    if stride == 0:
        return slot.width
    if slot.nbytes % 16 == 0:
        return lanes * slot.nbytes / 16 * (0.4 if stride == slot.nbytes else 1.5)
    return slot.width * (2 if stride == slot.nbytes else 1.5 * lanes)


def _as_fold(device: Device, program: Contract, walk: Walk, target: Target) -> Method:
    fold = Fold(program.product, program.monoid)
    lanes, adding = fold_lanes(fold, target), operations_in(fold.monoid.combine)
    along = goes_along(fold, walk, lanes)
    size, strides = walk.reduced[-1] if along else filling_lanes(walk.kept, lanes)[-1]
    *loads, store = map(partial(_loading, lanes=lanes), fold.inputs + fold.outputs, strides)
    arithmetic = (operations_in(fold.term) + adding) / 2
    step = _STEP_CYCLES + sum(loads) + arithmetic + _LOOP_CYCLES / walk.reduced[-1].size
    vectors = points(walk.kept) * round_up(size, lanes) / size / lanes
    if along:
        finish: float = points(walk.kept) * (_MERGE_CYCLES + _MERGE_CYCLES_PER_OPERATION * adding)
    else:
        finish = vectors * (_LOOP_CYCLES + store)
    cycles = vectors * points(walk.reduced) * step + finish
    return Method("fold", cycles, partial(device.plan_fold, fold, walk))


def _in_blocks(device: Device, program: Contract, walk: Walk, target: Target) -> Iterator[Method]:
    (_, right, output), every = program.inputs + program.outputs, walk.kept + walk.reduced
    sizes = [points(loop for loop in every if loop.strides[n]) for n in range(3)]
    smallest_other = max(sizes[1] * right.width, sizes[2] * output.width)
    for part, name in ((RIGHT, "blocks"), (OUTPUT, "blocks of sums")):
        blocks = Blocks.of(program, walk, part)
        if blocks and blocks.scalars <= max(_FEW_SCALARS, smallest_other):
            real = cheapest(device, blocks.real, blocks.walk, target)
            cycles = real.cycles + blocks.scalars + _LAUNCH_CYCLES
            yield Method(f"{name}, {real.name}", cycles, partial(blocks.plan, device, real.plan))


def _flipped(method: Method) -> Method:
    cycles = _FLIPPED_PENALTY * method.cycles
    return Method(f"flipped {method.name}", cycles, lambda: flipped(method.plan()))


def _stagings(program: Contract) -> list[Contract]:
    """A small element fits the registers whole, and then needs no planes but to save products."""
    table, type_ = program.table, program.outputs[0].type
    if (
        not table
        or type_.wide
        or table.shape[2] > _MOST_WHOLE
        or len(table.entries) > _MOST_WHOLE**2
    ):
        return [program]
    whole = recipes.in_one_step(table, type_)
    return [program, whole] if len(program.terms) < len(table.entries) else [whole]


def methods(device: Device, program: Contract, walk: Walk, target: Target) -> Iterator[Method]:
    """All that apply, the usual one first."""
    for each in _stagings(program):
        yield _on_tiles(device, each, walk, target)
        yield _flipped(_on_tiles(device, each.flipped, walk.flipped(), target))
    if len(program.product.steps) <= _MOST_PRODUCT_STEPS:
        yield _as_fold(device, program, walk, target)
        yield from _in_blocks(device, program, walk, target)
        yield from map(_flipped, _in_blocks(device, program.flipped, walk.flipped(), target))


def cheapest(device: Device, program: Contract, walk: Walk, target: Target) -> Method:
    found = methods(device, program, walk, target)
    usual = next(found)
    if usual.cycles < _LEAST_SAVING:
        return usual
    best = min(found, key=lambda method: method.cycles)
    return best if best.cycles + _LEAST_SAVING < usual.cycles else usual


def with_packed_input(
    device: Device, program: Contract, walk: Walk, shared: int, target: Target
) -> Packing | None:
    """Tiles whose columns are those of the input `shared`, unless they would gain too little."""
    if shared != RIGHT:
        found = with_packed_input(device, program.flipped, walk.flipped(), RIGHT, target)
        return found and found._replace(use=flipped(found.use))
    if ordering.without_nan_checks(program) is not None:
        return None
    tilings = (Tiling(each, walk, target, is_packed=True) for each in _stagings(program))
    best = min(tilings, key=Tiling.total_cycles)
    usual = cheapest(device, program, walk, target)
    is_worth = best.batch == 1 and _LEAST_PACKING_GAIN * best.total_cycles() < usual.cycles
    return best.plan_packing() if is_worth else None
