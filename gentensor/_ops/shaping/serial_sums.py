"""Sums that take their terms one after another, however many there are."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from gentensor.algebras.double_word import two_sum
from gentensor.kernels.programs.primitives import Monoid
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar.graph import Graph, Slot, identity, trace
from gentensor.kernels.scalar.nodes import Node, cast, select
from gentensor.kernels.scalar.scalars import FLOAT64


class SerialSum(NamedTuple):
    """`finish(total)`, where the total goes from `start` by `step(total, term)`."""

    start: Graph
    step: Graph
    finish: Graph


def by_monoid(monoid: Monoid) -> SerialSum:
    return SerialSum(monoid.start, monoid.combine, identity(monoid.combine.outputs[0]))


def _in_float64(slot: Slot) -> SerialSum:
    wide = Slot(FLOAT64, slot.width)

    def step(total: list[Node], term: list[Node]) -> list[list[Node]]:
        return [[a + cast(b, FLOAT64) for a, b in zip(total, term, strict=True)]]

    finish = trace(lambda total: [[cast(x, slot.type) for x in total]], wide)
    return SerialSum(real_addition(wide).start, trace(step, wide, slot), finish)


def _compensated(slot: Slot) -> SerialSum:
    """The total has the rounded sums, and then what their roundings have lost."""
    width, both = slot.width, Slot(slot.type, 2 * slot.width)

    def step(total: list[Node], term: list[Node]) -> list[list[Node]]:
        sums, errors = zip(*map(two_sum, total[:width], term), strict=True)
        return [[*sums, *(lost + error for lost, error in zip(total[width:], errors, strict=True))]]

    def finish(total: list[Node]) -> list[list[Node]]:
        pairs = zip(total[:width], total[width:], strict=True)
        return [[select(lost == lost, rounded + lost, rounded) for rounded, lost in pairs]]

    return SerialSum(real_addition(both).start, trace(step, both, slot), trace(finish, both))


@lru_cache(maxsize=256)
def of_reals(slot: Slot) -> SerialSum:
    """Components add as numbers, and floats with twice their digits, to keep the small terms."""
    if slot.type.wide or not slot.type.is_float:
        return by_monoid(real_addition(slot))
    return _compensated(slot) if slot.type is FLOAT64 else _in_float64(slot)
