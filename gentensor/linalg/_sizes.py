"""Norms and ranks."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, SupportsFloat

import numpy as np

from gentensor._core.axes import Axes, as_axes
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, filling
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32, widened
from gentensor._data.options import without_gradient
from gentensor._engine.recording import reads_values
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, reductions, statistics
from gentensor._ops.reducing.spreads import vector_length, with_gradient
from gentensor._ops.shaping import indexing, ranges, shapes
from gentensor.algebras import Object
from gentensor.algebras.protocol import isfinite, magnitude, where
from gentensor.algebras.protocol.families import is_real
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import exact
from gentensor.linalg._echelon import Tolerance, comparable, default_tolerance, echelon
from gentensor.linalg._matrices import (
    Method,
    as_matrices,
    method_for,
    require_division,
)
from gentensor.linalg._spectral import svd

_LEAST_SCALED_ORDER = 0.25
"""Below it the powers are in range as they are, and a ratio that underflowed would still count."""

_CLEAR_OF_ZERO = 1e-8
"""A singular value above this share of the largest is no rounding error of float64."""


def _unit(extreme: Node) -> Node:
    cannot_scale: Node = (extreme == 0) | ~isfinite(extreme)
    return where(cannot_scale, 1, extreme)


def _power_norm(sizes: Tensor, extreme: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    """The sizes are taken relative to the one that counts most, so that no power overflows."""
    scalar = sizes._layout.scalar
    is_scaled = scalar.is_float and abs(order) >= _LEAST_SCALED_ORDER
    unit = mapping.apply(_unit, (extreme,)) if is_scaled else 1
    total = reductions.sum((sizes / unit) ** order, axes, keepdims=True)
    order = Fraction(exact(order)) if scalar.wide else order
    relative = where(total == 0, 0, total ** (1 / order))

    def gradient(cotangent: Tensor, sizes: Tensor) -> Tensor:
        slopes = (sizes / unit / relative) ** (order - 1)
        gradients: Tensor = where(relative == 0, 0, cotangent * slopes)
        return gradients

    return with_gradient("norm", relative.detach() * unit, sizes, gradient)


def _vector_norm(t: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    if order in (None, 2):
        return vector_length(t, axes)
    if not is_real(order):
        raise ValueError(f"the order of a vector's norm is a number, got {order!r}")
    sizes = magnitude(t)
    if order in (0, 1) or not t.size:
        terms = conversion.convert(sizes != 0, sizes._layout) if order == 0 else sizes
        return reductions.sum(terms, axes, keepdims=True)
    extreme = (ordering.max if order > 0 else ordering.min)(sizes, axes, keepdims=True)
    if order in (math.inf, -math.inf):
        return extreme
    return _power_norm(sizes, extreme.detach(), order, axes)


def _matrix_norm(t: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    if order in (None, "fro"):
        return vector_length(t, axes)
    if order in (2, -2, "nuc"):
        values = svd(shapes.moveaxis(t, axes, (-2, -1)), compute_uv=False)
        return reductions.kept(
            _vector_norm(values, {2: math.inf, -2: -math.inf, "nuc": 1}[order], (-1,)), t, axes
        )
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(
            f"a matrix norm's order is 'fro', 'nuc', or plus or minus 1, 2 or inf; got {order!r}"
        )
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    return _vector_norm(_vector_norm(t, 1, (summed,)), order * math.inf, (compared,))


@timed
@in_float32
@without_tf32
def norm(
    t: object,
    /,
    ord: SupportsFloat | str | None = None,
    axis: Axes = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """A vector norm or a matrix norm, as in NumPy, of the elements' magnitudes.

    By default it is the Euclidean length of the whole tensor, which has gradient 0 at 0.

    Args:
        t: A tensor whose elements have a `gt.magnitude`.
        ord: Over one axis, any number p for the p-norm. Over two, "fro", "nuc", or plus or minus 1,
            2 or infinity. There "nuc", 2 and -2 need an algebra that `svd` takes.
        axis: One axis for a vector norm, or two for a matrix norm. By default it is all of them.
        keepdims: Whether those axes stay, with size 1.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.linalg.norm(gt.tensor([3 + 4j, 2j], Complex), 1).item()
    7.0
    """
    t, ord = as_tensor(t), without_gradient("ord", ord)
    t, axes = conversion.with_division(t), as_axes(axis, t.shape)
    if len(axes) not in (1, 2) and ord is not None:
        raise ShapeError(
            f"a norm of order {ord!r} is over one axis or two, got {axes} of {t.shape}"
        )
    result = (_matrix_norm if len(axes) == 2 else _vector_norm)(t, ord, axes)
    return result if keepdims else shapes.squeeze(result, axes)


def _rank_by_largest_pivots(a: Tensor, tolerance: Tolerance) -> Tensor:
    """With each pivot the largest of all that is left, the pivots fall as singular values do."""
    rank = filling.zeros((*a.shape[:-2], 1, 1), np.int64, device=a._device)
    for _ in range(min(a.shape[-2:])):
        i, j = divmod(ordering.argmax(magnitude(a), (-2, -1), keepdims=True), a.shape[-1])
        row, column = indexing.take_along_axis(a, i, -2), indexing.take_along_axis(a, j, -1)
        pivot = indexing.take_along_axis(row, j, -1)
        found = magnitude(pivot) > tolerance
        a = a - column / where(found, pivot, 1) * row
        used = (ranges.positions(a, -2) == i) | (ranges.positions(a, -1) == j)
        a, rank = where(found & ~used, a, 0), rank + found
    return rank[..., 0, 0]


def _rank_of_integers(a: Tensor) -> Tensor:
    """Floats settle it if the matrices are far from losing rank. Minors soon outgrow int64."""
    values = svd(a, compute_uv=False)
    if statistics.all(values[..., -1] > _CLEAR_OF_ZERO * values[..., 0]):
        return filling.full(a.shape[:-2], min(a.shape[-2:]), device=a._device)
    return echelon(a.astype(Object(int)) if a.device == "cpu" else a).rank


@timed
@reads_values
@without_tf32
def matrix_rank(a: object, /, tolerance: Tolerance = None) -> Tensor:
    """The rank of each matrix, as integers of shape `(...)`.

    An exact algebra gives the exact rank. An inexact one counts the singular values above a
    tolerance, or for double words and Python objects the pivots.

    Args:
        a: Matrices of shape `(..., m, n)`, over a division ring or the integers.
        tolerance: By default it is max(m, n) units in the last place of the largest singular value,
            or 8 times as many of the largest entry where pivots are counted. For halves, the
            default also allows for the rounding of the entries.

    >>> import gentensor as gt
    >>> from gentensor.algebras import GF
    >>> a = [[2, 4, 1], [1, 2, 4]]
    >>> gt.linalg.matrix_rank(a).item(), gt.linalg.matrix_rank(gt.tensor(a, GF(7))).item()
    (2, 1)
    """
    a, tolerance = as_matrices("matrix_rank", a).detach(), without_gradient("tolerance", tolerance)
    stored, a = a._layout.scalar, widened(a)
    if method_for(a._layout) is not Method.FRACTION_FREE:
        a = as_matrices("matrix_rank", a, divisible=True)
        require_division("matrix_rank", a._layout)
    scalar = a._layout.scalar
    if method_for(a._layout) is Method.FRACTION_FREE and not scalar.objects and a.size:
        return _rank_of_integers(a)
    if not (method_for(a._layout) is Method.LARGEST_PIVOT and a.size):
        return echelon(a, tolerance=tolerance).rank
    if scalar.wide or scalar.objects:
        least = default_tolerance(a, (-2, -1)) if tolerance is None else tolerance
        return _rank_by_largest_pivots(a, comparable(least, a))
    values = svd(a, compute_uv=False)
    if tolerance is not None:
        return reductions.sum(values > tolerance, -1)
    least = values[..., :1] * (max(a.shape[-2:]) * scalar.epsilon)
    if stored.is_half:  # Rounding the entries moves no singular value by more than this.
        least = least + norm(values, axis=-1, keepdims=True) * (stored.epsilon / 2)
    return reductions.sum(values > least, -1)
