"""Choosing a length, padding to it, and dividing by it."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import filling, views
from gentensor._engine import lasting, memory
from gentensor._ops.shaping import joining
from gentensor.algebras.protocol.families import holds_bounds
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.fft._exact_roots import reciprocal, scalars_of
from gentensor.fft._roots import rounds
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs.loops import ceil_div

ODD_PARTS = (1, 3, 5)
"""A padded length is one of these times a power of two, which wastes at most a quarter of it."""

_ROOT_BITS = 400
"""More than any scalar has."""


def doubled_up_to(odd: int, least: int) -> int:
    """The smallest product of `odd` and a power of two that is at least `least`."""
    return odd << (ceil_div(least, odd) - 1).bit_length()


@lru_cache(maxsize=1024)
def quick_length(least: int) -> int:
    return min(doubled_up_to(odd, least) for odd in ODD_PARTS)


def resized(t: Tensor, n: int, axis: int = -1) -> Tensor:
    """An axis cut to n, or padded with the algebra's zero."""
    axis %= t.ndim
    if n <= t.shape[axis]:
        return t if n == t.shape[axis] else t[(*[slice(None)] * axis, slice(n))]
    shape = (*t.shape[:axis], n - t.shape[axis], *t.shape[axis + 1 :])
    zero = filling.zeros((), t.algebra, device=t._device)
    return joining.concat([t, views.broadcast_to(zero, shape)], axis)


def _single(layout: Layout, value: object) -> Tensor:
    return memory.on_host(np.fromiter(layout.encode(value), layout.scalar.dtype), layout)


def shrunk(t: Tensor, n: int, power: float) -> Tensor:
    """Over `n ** power`, for a power of 0, 1/2 or 1."""
    layout = t._layout
    if not power:
        return t
    if rounds(layout):
        square_root = Fraction(math.isqrt(n << 2 * _ROOT_BITS), 1 << _ROOT_BITS)
        reals = layout_for(
            layout.families[-1:] if holds_bounds(layout.families) else (), layout.scalar
        )
        return t / lasting.table(t._device, _single, reals, n if power == 1 else square_root)
    if power != 1:
        raise AlgebraError(
            f"norm='ortho' divides by a real square root, which {layout} does not hold; use "
            "'backward' or 'forward'"
        )
    if (factor := reciprocal(layout, n)) is None:
        raise AlgebraError(
            f"this transform divides by {n}, and in {layout} the sum of {n} ones has no `inverse`"
        )
    return t * _single(scalars_of(layout), factor).to(t.device)
