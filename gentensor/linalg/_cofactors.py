"""Determinants together with adjugates, which hold for singular matrices too."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import filling, views
from gentensor._engine.routines import lapack
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.shaping import indexing, joining, ranges
from gentensor.algebras.protocol import inverse, magnitude, unit_scale, where
from gentensor.linalg import _extended
from gentensor.linalg._coordinates import field_of, folded, multipliers
from gentensor.linalg._echelon import echelon
from gentensor.linalg._elimination import factored
from gentensor.linalg._exact import bits_of
from gentensor.linalg._matrices import diagonal, has_lapack, identity, method_for
from gentensor.linalg._systems import inverse_of


def _characteristic(a: Tensor) -> Tensor:
    """The coefficients of det(x - a), highest first, without a division (Berkowitz, 1984)."""
    one = filling.ones((*a.shape[:-2], 1, 1), a.algebra, device=a._device)
    coefficients, zero = one, ranges.zeros_like(one)
    for k in range(a.shape[-1]):
        row = -a[..., k, None, :k]
        column = a[..., :k, k, None]
        terms = [one, -a[..., k, None, k, None]]
        for _ in range(k):
            terms.append(row @ column)
            column = a[..., :k, :k] @ column
        lags = np.subtract.outer(np.arange(k + 2), np.arange(k + 1))
        toeplitz = joining.concat([*terms, zero], -1)[..., 0, :][..., np.maximum(lags, -1)]
        coefficients = toeplitz @ coefficients
    return coefficients[..., 0]


def adjugate_without_division(a: Tensor) -> Tensor:
    """By the Cayley-Hamilton theorem."""
    n, coefficients = a.shape[-1], _characteristic(a)
    result = one = views.broadcast_to(identity(n, a), a.shape)
    for k in range(1, n):
        result = a @ result + coefficients[..., k, None, None] * one
    return result.forward() if n % 2 else -result


def det_without_division(a: Tensor) -> Tensor:
    last = _characteristic(a)[..., -1]
    return -last if a.shape[-1] % 2 else last.forward()


def _inverse_of_pivot(pivot: Tensor) -> Tensor:
    if not _extended.is_extended(pivot):
        return inverse_of(pivot)
    if len(pivot._layout.families) == 1:
        return inverse(pivot)
    # The coordinates of the inverse, times the pivot's matrix, are those of one.
    determinant, cofactors, _ = by_bordering(_extended.multipliers(pivot))
    one = _extended.coordinates(ranges.ones_like(pivot))[..., None, :]
    found = (one @ cofactors)[..., 0, :] / determinant[..., None]
    return folded(found, pivot._layout)


def _invertibility(a: Tensor) -> Tensor:
    """How far each element is from dividing zero."""
    if _extended.is_extended(a):
        if len(a._layout.families) > 1:
            a = by_bordering(_extended.multipliers(a)).determinant
        return _extended.ranks_by_size(a)
    if field := None if method_for(a._layout).divides else field_of(a._layout):
        scale = unit_scale(ordering.max(magnitude(a), (-2, -1), keepdims=True))
        a = multipliers(a * scale, field)
        a = lapack("det", a)[0] if has_lapack(a) else pivots_of(a)[0].prod(-1)
    sizes: Tensor = magnitude(a)
    return sizes


def pivots_of(a: Tensor) -> tuple[Tensor, Tensor]:
    """The pivots of elimination, and whether the order of the rows is odd."""
    if bits_of(a):
        form = echelon(a)
        return diagonal(form.matrix), form.odd
    packed, _, odd = factored("det", a)
    return diagonal(packed), odd


class Bordered(NamedTuple):
    determinant: Tensor
    adjugate: Tensor
    is_within: bool
    """Whether every minor on the way kept within the bounds that were asked for."""


def by_bordering(a: Tensor, bound: float | None = None) -> Bordered:
    """The determinant and the adjugate, singular or not, from those of a pivot's Schur complement.

    Only what is left when no entry has an inverse goes without division. The minors are compared
    with `bound` and its reciprocal.
    """
    steps = []
    while (n := a.shape[-1]) > 1:
        scores, rest = _invertibility(a.detach()), None
        stuck = ordering.max(scores, (-2, -1), keepdims=True) == 0
        if statistics.any(stuck):
            rest = det_without_division(a)[..., None, None], adjugate_without_division(a)
            a = where(stuck, identity(n, a), a)
        i, j = divmod(ordering.argmax(scores, (-2, -1), keepdims=True), n)
        rows, columns = (
            _first_swapped_with(k, ranges.positions(a, axis)) for k, axis in ((i, -2), (j, -1))
        )
        a = indexing.take_along_axis(indexing.take_along_axis(a, rows, -2), columns, -1)
        pivot, row, column = a[..., :1, :1], a[..., :1, 1:], a[..., 1:, :1]
        ratios = column * _inverse_of_pivot(pivot)
        steps.append((pivot, row, column, ratios, rows, columns, (i > 0) ^ (j > 0), stuck, rest))
        a = a[..., 1:, 1:] - ratios * row
    determinant, cofactors, is_within = a, ranges.ones_like(a), True
    for pivot, row, column, ratios, rows, columns, odd, stuck, rest in reversed(steps):
        top = row @ cofactors
        blocks = (determinant + top @ ratios, -top), (-(cofactors @ column), pivot * cofactors)
        cofactors = joining.concat([joining.concat(pair, -1) for pair in blocks], -2)
        cofactors = indexing.take_along_axis(
            indexing.take_along_axis(cofactors, columns.mT, -2), rows.mT, -1
        )
        determinant, cofactors = (where(odd, -x, x) for x in (pivot * determinant, cofactors))
        if rest:
            determinant = where(stuck, rest[0], determinant)
            cofactors = where(stuck, rest[1], cofactors)
        if bound and is_within:
            minors = determinant, cofactors
            is_within = not any(_extended.leaves(t, 1 / bound, bound) for t in minors)
    return Bordered(determinant[..., 0, 0].forward(), cofactors, is_within)


def _first_swapped_with(other: Tensor, places: Tensor) -> Tensor:
    swapped: Tensor = where(places == 0, other, where(places == other, 0, places))
    return swapped
