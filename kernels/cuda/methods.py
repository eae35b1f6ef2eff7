"""Chooses how to do a contraction on CUDA, by a rough estimate of its time.

The generated tile takes any contraction, in one launch. cuBLAS is quicker on large real products,
but needs maps around it. A fold suits shapes too thin to fill a tile, as a vector is.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gentensor.kernels.cuda import costs
from gentensor.kernels.cuda.blas import Products, allowed_bytes, in_pieces, suits_blas
from gentensor.kernels.cuda.driver import Driver
from gentensor.kernels.cuda.jobs import most_arrays
from gentensor.kernels.cuda.tiles import Aspect
from gentensor.kernels.cuda.tiling import Tiling
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Walk, points
from gentensor.kernels.programs.primitives import Contract, Fold, WithEpilogue
from gentensor.kernels.runtime.blocks import OUTPUT, RIGHT, Blocks
from gentensor.kernels.runtime.plans import Packing, Plan, flipped, in_turn, places
from gentensor.kernels.scalar.scalars import FLOAT32

_LEAST_FILLED = 1 / 8
"""If no tile would be as full as this, the contraction is a fold."""

_MOST_PRODUCT_STEPS = 1200
"""A longer product is slow to compile as one function, so it always goes through its planes."""

_LEAST_SAVING = 2.0
"""Another method means another compilation, which fewer microseconds do not justify."""

_FEW_BYTES = 16 << 20
"""Planes or blocks may take this much, however small the operands are."""

_MOST_PIECES = 256
"""Planes that are many times larger than their operands are left to the tile."""


class Method(NamedTuple):
    name: str
    microseconds: float
    plan: Callable[[], Plan]
    with_epilogue: Callable[[WithEpilogue, Walk], Plan] | None = None
    """The plan with a map in the same kernel, if there can be one."""


def _flipped(method: Method) -> Method:
    own = method.with_epilogue

    def with_epilogue(program: WithEpilogue, walk: Walk) -> Plan:
        assert own is not None
        return flipped(own(program, walk.flipped()), len(walk.offsets))

    name, microseconds = f"flipped {method.name}", method.microseconds
    return Method(name, microseconds, lambda: flipped(method.plan()), own and with_epilogue)


def _on_tiles(tiling: Tiling) -> Method:
    with_epilogue = tiling.plan_with_epilogue if tiling.chunks == 1 else None
    name = f"{tiling.aspect.name.lower()} tiles, {len(tiling.program.terms)} terms"
    return Method(name, tiling.microseconds, tiling.plan, with_epilogue)


def _stagings(program: Contract) -> list[Contract]:
    """On tensor cores, packing a scheme's planes can take longer than the products it saves."""
    if program.factors is None or program.table is None:
        return [program]
    direct = recipes.stored_like(program, recipes.by_table(program.table, FLOAT32))
    return [program, direct] if len(program.terms) < len(direct.terms) else [program]


def _tilings(device: Driver, program: Contract, walk: Walk) -> Iterator[tuple[Method, float]]:
    """Each with the share of its tiles that it fills. The usual one is first."""
    for each in _stagings(program):
        for aspect in (Aspect.SMALL, Aspect.SQUARE, Aspect.NARROW, Aspect.THIN):
            tiling = Tiling(device, each, walk, aspect)
            yield _on_tiles(tiling), tiling.filled
        for aspect in (Aspect.NARROW, Aspect.THIN):
            tiling = Tiling(device, each.flipped, walk.flipped(), aspect)
            yield _flipped(_on_tiles(tiling)), tiling.filled


def _blocks(
    device: Driver, program: Contract, walk: Walk, part: int
) -> tuple[Blocks, Products] | None:
    """None unless the blocks, and any copies that cuBLAS needs of the other two, fit the memory."""
    blocks = Blocks.of(program, walk, part) if _is_short(program) else None
    if blocks is None or not suits_blas(blocks.real, blocks.walk):
        return None
    if len(blocks.converter_walk.offsets) > most_arrays(blocks.converter_walk.kept):
        return None
    products = Products(device, blocks.real, blocks.walk)
    fits = blocks.nbytes + products.nbytes <= max(_FEW_BYTES, allowed_bytes(program, walk))
    return (blocks, products) if fits else None


def _in_blocks(device: Driver, program: Contract, walk: Walk) -> Iterator[Method]:
    for part, name in ((RIGHT, "cuBLAS on blocks"), (OUTPUT, "cuBLAS on blocks of sums")):
        if found := _blocks(device, program, walk, part):
            blocks, products = found
            time = products.microseconds + costs.LAUNCH + costs.moving(blocks.nbytes)
            yield Method(name, time, partial(blocks.plan, device, products.plan))


def _in_planes(device: Driver, program: Contract, walk: Walk) -> Iterator[Method]:
    whole = Products(device, program, walk)
    if not whole.can_launch:
        return
    every = in_pieces(whole, max(_FEW_BYTES, allowed_bytes(program, walk)))
    pieces = list(itertools.islice(every, _MOST_PIECES))
    if next(every, None) is None:
        time = sum(piece.microseconds for piece in pieces)
        yield Method("cuBLAS", time, lambda: in_turn((x.plan(), places(0, 1, 2)) for x in pieces))


def _by_cublas(device: Driver, program: Contract, walk: Walk) -> Iterator[Method]:
    if suits_blas(program, walk):
        yield from _in_planes(device, program, walk)
        yield from _in_blocks(device, program, walk)
        yield from map(_flipped, _in_blocks(device, program.flipped, walk.flipped()))


def _is_short(program: Contract) -> bool:
    return len(program.product.steps) <= _MOST_PRODUCT_STEPS


def _as_fold(device: Driver, program: Contract, walk: Walk) -> Method:
    read = points(walk.kept + walk.reduced) * sum(slot.nbytes for slot in program.inputs)
    plan = partial(device.plan_fold, Fold(program.product, program.monoid), walk)
    return Method("fold", costs.LAUNCH + costs.moving(read), plan)


def methods(device: Driver, program: Contract, walk: Walk) -> Iterator[Method]:
    """All that apply, whether they suit the shape or not."""
    yield from (method for method, _ in _tilings(device, program, walk))
    yield from _by_cublas(device, program, walk)
    if _is_short(program):
        yield _as_fold(device, program, walk)


def cheapest(device: Driver, program: Contract, walk: Walk) -> Method:
    tilings, filled = zip(*_tilings(device, program, walk), strict=True)
    is_vector = 1 in map(points, walk.contraction_loops()[1:])
    if _is_short(program) and (is_vector or max(filled) < _LEAST_FILLED):
        return _as_fold(device, program, walk)
    usual: Method = tilings[0]
    if usual.microseconds <= costs.LAUNCH + _LEAST_SAVING:
        return usual
    others: list[Method] = [*tilings, *_by_cublas(device, program, walk)]
    best = min(others, key=lambda method: method.microseconds)
    return best if best.microseconds + _LEAST_SAVING < usual.microseconds else usual


def with_expanded_input(
    device: Driver, program: Contract, walk: Walk, shared: int
) -> Packing | None:
    """cuBLAS on the blocks of the input `shared`, if that is quickest once they are written."""
    if not suits_blas(program, walk):
        return None
    is_flipped = shared != RIGHT
    own, its_walk = (program.flipped, walk.flipped()) if is_flipped else (program, walk)
    if (found := _blocks(device, own, its_walk, RIGHT)) is None:
        return None
    blocks, products = found
    if products.microseconds + _LEAST_SAVING >= cheapest(device, program, walk).microseconds:
        return None
    use = flipped(products.plan()) if is_flipped else products.plan()
    return Packing(blocks.plan_conversion(device), use, blocks.nbytes)
