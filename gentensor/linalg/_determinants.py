"""Determinants and adjugates, which need a product that commutes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._ops import (
    conversion,
    creation,
    indexing,
    joining,
    ordering,
    ranges,
    reductions,
    statistics,
    views,
)
from gentensor.algebras import GF
from gentensor.algebras.protocol import isfinite, laws, magnitude, unit_scale, where
from gentensor.algebras.protocol.proofs import insist
from gentensor.kernels.scalars import INT64
from gentensor.linalg._coordinates import field_of, multipliers
from gentensor.linalg._echelon import echelon
from gentensor.linalg._elimination import factored
from gentensor.linalg._matrices import (
    Method,
    as_matrices,
    by_lapack,
    diagonal,
    has_lapack,
    identity,
    method_for,
    with_differential,
)


def _commutative(name: str, data: Any) -> Tensor:
    a = as_matrices(name, data, square=True)
    layout = a._layout
    needs = f"{name} needs a commutative ring, and {layout} is not known to be"
    insist(laws.additive_group | laws.distributive, layout, f"{needs} a ring")
    insist(
        laws.commutative_ring,
        layout,
        f"{needs} one. Where factors do not commute, ad - bc depends on their order, and does "
        "not tell whether there is an inverse: use matrix_rank, inv or solve",
    )
    is_whole = layout.is_vector_space and layout.scalar.dtype.kind in "biu"
    return conversion.convert(a, layout.over(INT64)) if is_whole and layout.families else a


def _characteristic(a: Tensor) -> Tensor:
    """The coefficients of det(x - a), highest first, without a division (Berkowitz, 1984)."""
    one = creation.ones((*a.shape[:-2], 1, 1), a.algebra, device=a._device)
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


def _adjugate_without_division(a: Tensor) -> Tensor:
    """By the Cayley-Hamilton theorem."""
    n, coefficients = a.shape[-1], _characteristic(a)
    result = one = views.broadcast_to(identity(n, a), a.shape)
    for k in range(1, n):
        result = a @ result + coefficients[..., k, None, None] * one
    return result.forward() if n % 2 else -result


def _det_without_division(a: Tensor) -> Tensor:
    last = _characteristic(a)[..., -1]
    return -last if a.shape[-1] % 2 else last.forward()


def _inverse(a: Tensor) -> Tensor:
    from gentensor.linalg._solving import inv

    return inv(a)


def _rounds(a: Tensor) -> bool:
    """Whether the division-free formulas would cancel away every digit, and pivots can be had."""
    return a._layout.scalar.is_float and bool(method_for(a._layout).divides or field_of(a._layout))


def _invertibility(a: Tensor) -> Tensor:
    """How far each element is from dividing zero."""
    if field := None if method_for(a._layout).divides else field_of(a._layout):
        scale = unit_scale(ordering.max(magnitude(a), (-2, -1), keepdims=True))
        a = det(multipliers(a * scale, field))
    sizes: Tensor = magnitude(a)
    return sizes


def _by_bordering(a: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant and the adjugate, singular or not, from those of a pivot's Schur complement.

    Only what is left when no entry has an inverse goes without division.
    """
    steps = []
    while (n := a.shape[-1]) > 1:
        scores, rest = _invertibility(a.detach()), None
        stuck = ordering.max(scores, (-2, -1), keepdims=True) == 0
        if statistics.any(stuck):
            rest = _det_without_division(a)[..., None, None], _adjugate_without_division(a)
            a = where(stuck, identity(n, a), a)
        i, j = divmod(ordering.argmax(scores, (-2, -1), keepdims=True), n)
        rows, columns = (
            _first_swapped_with(k, ranges.positions(a, axis)) for k, axis in ((i, -2), (j, -1))
        )
        a = indexing.take_along_axis(indexing.take_along_axis(a, rows, -2), columns, -1)
        pivot, row, column = a[..., :1, :1], a[..., :1, 1:], a[..., 1:, :1]
        ratios = column * _inverse(pivot)
        steps.append((pivot, row, column, ratios, rows, columns, (i > 0) ^ (j > 0), stuck, rest))
        a = a[..., 1:, 1:] - ratios * row
    determinant, cofactors = a, ranges.ones_like(a)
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
    return determinant[..., 0, 0].forward(), cofactors


def _first_swapped_with(other: Tensor, places: Tensor) -> Tensor:
    return where(places == 0, other, where(places == other, 0, places))  # type: ignore[no-any-return]


def _by_elimination(a: Tensor) -> list[Tensor]:
    if has_lapack(a):
        return by_lapack(np.linalg.det, a)
    packed, _, odd = factored("det", a)
    product = diagonal(packed).prod(-1)
    return [where(odd, -product, product)]


@timed
def det(a: Data[Element], /) -> GenTensor[Element]:
    """The determinants of matrices `(..., n, n)` over a commutative ring.

    Machine integers give an exact int64, or `OverflowError`.
    """
    a = _commutative("det", a)
    method, n = method_for(a._layout), a.shape[-1]
    if method is Method.FRACTION_FREE and n:
        form = echelon(a)
        return where(form.odd, -form.matrix[..., -1, -1], form.matrix[..., -1, -1])  # type: ignore[no-any-return]
    if not method.divides:
        return _by_bordering(a)[0] if n and _rounds(a) else _det_without_division(a)

    def differential(known: list[Tensor], change: Tensor) -> list[Tensor]:
        return [reductions.sum(adjugate(known[1]).mT * change, (-2, -1))]

    return with_differential("det", [a], _by_elimination, differential, reads=[a])[0]


@timed
def adjugate(a: Data[Element], /) -> GenTensor[Element]:
    """The transposed cofactors of matrices `(..., n, n)` over a commutative ring.

    `adjugate(a) @ a` is `det(a)` times the identity, whether or not a has an inverse.
    """
    a = _commutative("adjugate", a)
    method = method_for(a._layout)
    if method is Method.FRACTION_FREE and not a._layout.scalar.objects:
        # The result is right modulo 2 ** 64, so another modulus shows whether it has wrapped.
        result, field = _adjugate_without_division(a.astype(np.int64)), GF(2**61 - 1)
        if statistics.any(result.astype(field) != _adjugate_without_division(a.astype(field))):
            raise OverflowError(
                "the adjugate does not fit in int64; convert the matrix to Object(int)"
            )
        return result
    # Near a singular matrix this product is still accurate, but its own derivative is not.
    if method.divides and not tape.wanted([a]) and statistics.all(determinant := det(a)):
        result = determinant[..., None, None] * _inverse(a)
        if statistics.all(isfinite(result)):
            return result
    return _by_bordering(a)[1] if a.size and _rounds(a) else _adjugate_without_division(a)
