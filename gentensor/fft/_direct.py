"""Convolution by its definition, which any algebra has, and which is quickest for few terms."""

from __future__ import annotations

import math

from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine.tracing import Pure
from gentensor._ops.shaping import shapes
from gentensor._ops.sliding.convolution import conv, conv_transpose
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.proofs import qualifies
from gentensor.fft._butterflies import on_the_left

MOST_TERMS = 32
"""If an operand is no longer, the direct sums are quicker than three transforms."""

_OF_ZERO = laws.additive_monoid | laws.ANNIHILATION
_SWAPPED = Pure(on_the_left)


def as_columns(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Both as matrices, with a column for each member of the batch that they broadcast to."""
    batch = broadcast_shape(a.shape[:-1], b.shape[:-1])
    first, second = (
        views.reshape(views.broadcast_to(t, (*batch, t.shape[-1])), (math.prod(batch), -1)).mT
        for t in (a, b)
    )
    return first, second


def from_columns(columns: Tensor, a: Tensor, b: Tensor) -> Tensor:
    batch = broadcast_shape(a.shape[:-1], b.shape[:-1])
    return views.reshape(shapes.transpose(columns), (*batch, len(columns)))


def of_columns(a: Tensor, b: Tensor) -> Tensor:
    """The shorter is the kernel.

    A transposed convolution has just the terms that belong, but takes a launch for each sum at its
    ends. A padded one takes a single launch, and multiplies by zeros.
    """
    signal, kernel, product = (a, b, None) if len(a) >= len(b) else (b, a, _SWAPPED)
    layout, groups, x = a._layout, a.shape[1], signal[None]
    may_be_infinite = layout.scalar.is_float and len(kernel) <= MOST_TERMS
    if may_be_infinite or not qualifies(_OF_ZERO, layout):
        return conv_transpose(x, kernel[:, None], groups=groups, product=product, fast=False)[0]
    flipped, padding = kernel[::-1, None], len(kernel) - 1
    return conv(x, flipped, padding=padding, groups=groups, product=product, fast=False)[0]


def convolved(a: Tensor, b: Tensor) -> Tensor:
    return from_columns(of_columns(*as_columns(a, b)), a, b)
