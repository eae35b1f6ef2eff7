"""Loop nests: which element of each array a program touches at each point.

Indices are affine in the loop counters, so broadcasting, transposition and a convolution's
sliding window are all the same thing to a kernel: a stride for each loop.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gentensor.kernels.errors import ShapeError

Shape: TypeAlias = tuple[int, ...]

MOST_AXES = 63
"""NumPy's arrays have 64, and the components take one."""


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def round_up(number: int, unit: int) -> int:
    return ceil_div(number, unit) * unit


def check_size(shape: Shape, element_bytes: int) -> None:
    """Refuse what NumPy could not even describe."""
    check_rank(shape)
    if math.prod(shape) * element_bytes > sys.maxsize:
        raise MemoryError(f"no memory could hold a tensor of shape {shape}")


def check_rank(shape: Sized) -> None:
    if len(shape) > MOST_AXES:
        raise ShapeError(f"a tensor has at most {MOST_AXES} axes, and this needs {len(shape)}")


@dataclass(frozen=True)
class Index:
    """`start` plus, for each (loop, step) of `steps`, that loop's counter times the step."""

    start: int = 0
    steps: tuple[tuple[int, int], ...] = ()

    def __add__(self, other: Index | int) -> Index:
        other = other if isinstance(other, Index) else Index(other)
        return Index(self.start + other.start, self.steps + other.steps)

    def __mul__(self, factor: int) -> Index:
        return Index(self.start * factor, tuple((loop, step * factor) for loop, step in self.steps))


Access: TypeAlias = tuple[Index, ...]
"""An index for each axis of an array."""


def counters(count: int) -> list[Index]:
    """The counters of the loops 0 to `count` - 1."""
    return [Index(0, ((loop, 1),)) for loop in range(count)]


def broadcast_access(shape: Shape, indices: Sequence[Index]) -> Access:
    """How an array follows `indices` when broadcast: right-aligned, with axes of 1 held still."""
    own = indices[len(indices) - len(shape) :]
    return tuple(Index() if size == 1 else index for size, index in zip(shape, own, strict=True))


@dataclass(frozen=True, eq=False)
class Nest:
    """Loops of the given sizes, outermost first, and how each array is indexed within them."""

    sizes: Shape
    accesses: tuple[Access, ...]


@lru_cache(maxsize=4096)
def broadcast_nest(shape: Shape, *shapes: Shape) -> Nest:
    """A loop for each axis of `shape`, over arrays that broadcast to it."""
    indices = counters(len(shape))
    return Nest(shape, tuple(broadcast_access(own, indices) for own in shapes))


class Loop(NamedTuple):
    """A loop as a kernel sees it: its size, and each array's stride along it, in bytes."""

    size: int
    strides: tuple[int, ...]


class FirstAxis(NamedTuple):
    """An array's first axis, for a kernel that moves along it by indices."""

    size: int
    stride: int


def points(loops: Iterable[Loop]) -> int:
    return math.prod(loop.size for loop in loops)


def merged(loops: Iterable[Loop], arrays: int) -> list[Loop]:
    """The same points in the same order, in as few loops as possible but at least one."""
    result: list[Loop] = []
    for loop in loops:
        if result and result[-1].strides == tuple(loop.size * step for step in loop.strides):
            result[-1] = Loop(result[-1].size * loop.size, loop.strides)
        elif loop.size != 1:
            result.append(loop)
    return result or [Loop(1, (0,) * arrays)]


class Walk(NamedTuple):
    """A nest on actual arrays: where each begins, in bytes, and the loops by their role."""

    offsets: tuple[int, ...]
    kept: list[Loop]
    reduced: list[Loop]

    def is_better_along(self, lanes: int) -> bool:
        """Whether `lanes` workers should share the terms of one result, not take a result each."""
        terms, results = self.reduced[-1], self.kept[-1]
        if terms.size < lanes or points(self.kept) < lanes:
            return terms.size > points(self.kept)
        return max(map(abs, terms.strides[:-1])) < max(map(abs, results.strides[:-1]))

    def of_arrays(self, numbers: Sequence[int]) -> Walk:
        """The same loops over some of the arrays, in the given order."""

        def chosen(values: Sequence[int]) -> tuple[int, ...]:
            return tuple([values[n] for n in numbers])

        kept, reduced = (
            merged([Loop(size, chosen(strides)) for size, strides in loops], len(numbers))
            for loops in (self.kept, self.reduced)
        )
        return Walk(chosen(self.offsets), kept, reduced)

    def flipped(self) -> Walk:
        """That of a contraction, with its inputs in the other order."""
        return self.of_arrays([1, 0, *range(2, len(self.offsets))])

    def contraction_loops(self) -> tuple[list[Loop], list[Loop], list[Loop]]:
        """The kept loops as (batch, rows, columns): which move both inputs, the left, the right."""
        rows = [loop for loop in self.kept if not loop.strides[1]]
        columns = [loop for loop in self.kept if loop.strides[1] and not loop.strides[0]]
        batch = [loop for loop in self.kept if loop.strides[0] and loop.strides[1]]
        arrays = len(self.offsets)
        return merged(batch, arrays), merged(rows, arrays), merged(columns, arrays)


def resolve(
    nest: Nest, shapes: Sequence[Shape], strides: Sequence[Shape], inputs: int, kept: set[int]
) -> Walk:
    """Lay a nest over arrays, and check that it stays inside them: kernels do not.

    The loops that are not `kept` are reduced.
    """
    moving = {loop for index in nest.accesses[-1] for loop, _ in index.steps}
    writes = all(nest.sizes[loop] for loop in moving | kept)
    steps = [[0] * len(shapes) for _ in nest.sizes]
    offsets = []
    for array, (access, shape) in enumerate(zip(nest.accesses, shapes, strict=True)):
        touched = all(nest.sizes) if array < inputs else writes
        offset = 0
        if len(access) != len(shape):
            raise ShapeError(f"a kernel expects {len(access)} axes, got shape {shape}")
        for index, size, stride in zip(access, shape, strides[array], strict=True):
            spans = [(nest.sizes[loop] - 1) * step for loop, step in index.steps]
            low, high = (index.start + sum(end(span, 0) for span in spans) for end in (min, max))
            if touched and not 0 <= low <= high < size:
                raise ShapeError(f"a kernel would leave an operand of shape {shape}")
            offset += index.start * stride
            for loop, step in index.steps:
                steps[loop][array] += step * stride
        offsets.append(offset)
    loops = [Loop(size, tuple(row)) for size, row in zip(nest.sizes, steps, strict=True)]
    return Walk(
        tuple(offsets),
        merged((loop for number, loop in enumerate(loops) if number in kept), len(shapes)),
        merged((loop for number, loop in enumerate(loops) if number not in kept), len(shapes)),
    )
