"""A planned launch, and the structures that the templates take by value."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gentensor.kernels.cuda.driver import Argument, Driver, Function, Grid
from gentensor.kernels.programs.loops import Loop, points
from gentensor.kernels.runtime.arrays import DType, HostArray
from gentensor.kernels.runtime.plans import Plan

USUAL_LOOPS = 16
MOST_LOOPS = 64
"""A kernel's parameters have room for so many loops. It gets the larger room only if it must."""

_MOST_PARAMETER_WORDS = 32764 // 8
"""CUDA's limit on all the parameters of a kernel."""


def room_for(*nests: Sequence[Loop]) -> int:
    return USUAL_LOOPS if max(map(len, nests)) <= USUAL_LOOPS else MOST_LOOPS


def most_arrays(loops: Sequence[Loop]) -> int:
    """How many a map over these loops can have, before its `Places` and `Loops` are too large."""
    room = room_for(loops)
    return (_MOST_PARAMETER_WORDS - 3 - room) // (2 + room)


def loop_words(loops: Sequence[Loop], room: int) -> list[int]:
    """The `Loops` structure of the templates."""
    spare = [Loop(1, (0,) * len(loops[0].strides))] * (room - len(loops))
    padded = [*reversed(loops), *spare]
    strides = [stride for loop in padded for stride in loop.strides]
    return [len(loops), points(loops), *(loop.size for loop in padded), *strides]


@lru_cache(maxsize=256)
def _opaque(nbytes: int) -> DType:
    return np.dtype(f"V{nbytes}")  # CuPy takes longer over a dtype with fields.


def by_value(data: bytes) -> HostArray:
    return np.frombuffer(data, _opaque(len(data)))


def structure(words: Sequence[int]) -> HostArray:
    return by_value(struct.pack(f"{len(words)}q", *words))


def loop_structures(*nests: Sequence[Loop]) -> list[Argument]:
    return [structure(loop_words(loops, room_for(*nests))) for loops in nests]


@dataclass(frozen=True, eq=False)
class Job:
    """A compiled function and all its arguments, but for the addresses of its arrays.

    The function takes a `Places` structure, then the uniform elements, and then the `arguments`.
    """

    device: Driver
    function: Function
    grid: Grid
    offsets: tuple[int, ...]
    arguments: Sequence[Argument]
    uniform: dict[int, int] = field(default_factory=dict)
    """The bytes of each array that lies on the host and goes by value."""
    counted: tuple[int, ...] = ()

    def plan(self) -> Plan:
        return Plan.of(self, len(self.offsets))

    def run(self, addresses: Sequence[int]) -> None:
        none = [0] * len(addresses)
        self.run_by_table(addresses, 0, none, none)

    def run_by_table(
        self, addresses: Sequence[int], table: int, entries: Sequence[int], bases: Sequence[int]
    ) -> None:
        """A launch that stays right when the arrays move, if a table on the device follows them.

        `entries` are the places in the table of the `bases` that the addresses count from, or for a
        uniform element, of its value.
        """
        numbers, values = [], []
        for n, address in enumerate(map(operator.add, addresses, self.offsets)):
            if n in self.uniform:
                values.append(by_value(ctypes.string_at(address, self.uniform[n])))
            elif n not in self.counted:
                address = self.device.pointer(address)
            numbers.append(address - bases[n])
        places = structure([table, *numbers, *entries])
        self.function(self.grid, [places, *values, *self.arguments])
