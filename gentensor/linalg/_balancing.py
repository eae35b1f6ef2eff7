"""Similarity transforms by powers of two, which bring each row near its column in size."""

from __future__ import annotations

import math

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import conversion
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import clip, exp2, floor, isfinite, log2, trunc, where
from gentensor.kernels.scalar.nodes import Node

LEAST_GAIN = 32
"""A matrix is left as it is unless one of its entries would shrink by so many bits."""

_MOST_SWEEPS = 256


def _moved(exponent: Node, of_row: Node, of_column: Node, limit: Node) -> Node:
    """Half of the step that would make the two equal, since all the rows move at once."""
    gap = of_row - of_column
    moved: Node = clip(exponent + where(isfinite(gap), trunc(gap / 4), 0), -limit, limit)
    return moved


def exponents(sizes: Tensor, like: Tensor) -> Tensor:
    """The powers of two `(..., 1, n)` that balance matrices whose entries have these sizes.

    Each multiplies its column, and divides its row.
    """
    is_diagonal = ranges.positions(sizes, -2) == ranges.positions(sizes, -1)
    logs = where(is_diagonal, -math.inf, log2(sizes))
    limit = float(-np.finfo(like._layout.scalar.dtype).minexp)
    own = ranges.zeros_like(sizes[..., 0])
    for _ in range(_MOST_SWEEPS):
        shifts = own[..., None, :] - own[..., None]
        largest = (ordering.max(logs + shifts, axis) for axis in (-1, -2))
        before, own = own, mapping.apply(_moved, (own, *largest, limit))
        if statistics.all(own == before):
            break
    is_far = statistics.any(isfinite(logs) & (shifts < -LEAST_GAIN), (-2, -1), keepdims=True)
    chosen: Tensor = where(is_far, own[..., None, :], 0)
    return chosen


def shifted(a: Tensor, powers: Tensor) -> Tensor:
    """`a * 2 ** powers`, in two steps, as one factor could lie outside the range."""
    half = floor(powers / 2)
    for part in (half, powers - half):
        a = a * conversion.convert(exp2(part), a._layout.real)
    return a
