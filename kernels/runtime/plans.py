"""A planned program as data: kernels in order, and where each finds its arrays.

A plan runs on plain addresses, one for each array of the program, and on one block of scratch
memory that holds all its temporaries.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from gentensor.kernels.programs.loops import round_up

SCRATCH = -1
"""The number of the scratch memory, which follows a plan's arrays."""

_ALIGNMENT = 256
"""Temporaries begin on a cache line, and as cuBLAS likes them."""


class Kernel(Protocol):
    """Code that is ready to run, with all its sizes and strides."""

    def run(self, addresses: Sequence[int]) -> None: ...


class Place(NamedTuple):
    """So many bytes into the array of some number."""

    array: int
    offset: int = 0


class Launch(NamedTuple):
    kernel: Kernel
    places: tuple[Place, ...]


def places(*arrays: int) -> tuple[Place, ...]:
    return tuple(map(Place, arrays))


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    launches: tuple[Launch, ...] = ()
    scratch: int = 0
    """The bytes of scratch memory."""
    only: Kernel | None = field(default=None, repr=False)
    """The kernel, if the plan is nothing but that on the program's own arrays."""

    @classmethod
    def of(cls, kernel: Kernel, arrays: int) -> Plan:
        return cls((Launch(kernel, places(*range(arrays))),), only=kernel)


class Packing(NamedTuple):
    """A contraction in two parts, for an input that serves many times.

    `pack` runs on that input and `nbytes` of memory, which `use` takes in the input's place.
    """

    pack: Plan
    use: Plan
    nbytes: int


class Temporaries:
    """Lays out the arrays that only exist between the parts of one plan."""

    def __init__(self) -> None:
        self.nbytes = 0

    def add(self, nbytes: int) -> Place:
        place = Place(SCRATCH, self.nbytes)
        self.nbytes += round_up(nbytes, _ALIGNMENT)
        return place


def in_turn(
    parts: Iterable[tuple[Plan, Sequence[Place]]], temporaries: Temporaries | None = None
) -> Plan:
    """Plans one after another, each on some places. Their own scratch follows the temporaries."""
    shared = temporaries.nbytes if temporaries else 0
    launches, scratch = [], 0
    for plan, given in parts:
        outer = [*given, Place(SCRATCH, shared)]
        for kernel, own in plan.launches:
            moved = (Place(outer[n].array, outer[n].offset + offset) for n, offset in own)
            launches.append(Launch(kernel, tuple(moved)))
        scratch = max(scratch, plan.scratch)
    return Plan(tuple(launches), shared + scratch)


def flipped(plan: Plan, arrays: int = 3) -> Plan:
    """A contraction's plan, for its inputs in the other order."""
    return in_turn([(plan, places(1, 0, *range(2, arrays)))])
