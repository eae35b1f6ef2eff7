"""Shapes and axes as users give them, checked and made into tuples."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import TypeAlias, TypeVar

from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Shape, check_rank

T = TypeVar("T")

Axes: TypeAlias = int | Sequence[int] | None


@lru_cache(maxsize=4096)
def broadcast_shape(*shapes: Shape) -> Shape:
    """NumPy's own stops at 32 axes, and takes a shape too large for memory for a mismatch."""
    axes = [set(sizes) - {1} for sizes in zip_longest(*(s[::-1] for s in shapes), fillvalue=1)]
    check_rank(axes)
    if any(len(sizes) > 1 or min(sizes, default=0) < 0 for sizes in axes):
        raise ShapeError(
            f"shapes {' and '.join(map(str, shapes))} do not broadcast: counted from the right, "
            "the sizes of each axis must be equal or 1"
        )
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


def as_shape(shape: int | Iterable[int]) -> Shape:
    try:
        return tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    except TypeError as error:
        raise TypeError(
            "sizes, axes and argnums are an integer or a sequence of integers, got a "
            f"{type(shape).__name__} ({error})"
        ) from None


def as_axis(axis: int, shape: Shape) -> int:
    return as_axes(operator.index(axis), shape)[0]


def as_axes(axis: Axes, shape: Shape) -> tuple[int, ...]:
    """Axes as distinct numbers from 0. None means all of them."""
    rank = len(shape)
    given = range(rank) if axis is None else as_shape(axis)
    axes = tuple(number % rank for number in given if -rank <= number < rank)
    if len(set(axes)) != len(given):
        raise ShapeError(f"axes must be distinct and within shape {shape}, got {axis}")
    return axes


def at_axis(axis: int, item: T) -> tuple[T | slice, ...]:
    """The key that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def undoing(order: Sequence[int]) -> tuple[int, ...]:
    """The permutation that puts axes back where they were."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
