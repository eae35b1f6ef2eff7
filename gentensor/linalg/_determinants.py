"""Determinants and adjugates, which need a product that commutes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gentensor._core import tape
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, saving, views
from gentensor._data.halves import in_float32
from gentensor._engine.moving import real_zeros
from gentensor._engine.recording import reads_values
from gentensor._engine.routines import lapack
from gentensor._ops.gradients.rules import pullback
from gentensor._ops.reducing import reductions, statistics
from gentensor.algebras import Mod
from gentensor.algebras.protocol import isfinite, laws, log2, maximum, where
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.proofs import insist
from gentensor.kernels.scalar.scalars import FLOAT64, INT64
from gentensor.linalg._cofactors import (
    adjugate_without_division,
    by_bordering,
    det_without_division,
    pivots_of,
)
from gentensor.linalg._coordinates import field_of, growth_of
from gentensor.linalg._echelon import echelon
from gentensor.linalg._extended import can_extend, extended, leaves, rounded
from gentensor.linalg._matrices import (
    Method,
    as_matrices,
    has_lapack,
    method_for,
)
from gentensor.linalg._systems import inverse_of

_FIRST_MODULUS = 2**61 - 1


class _Bounds(NamedTuple):
    """Sizes up to which, and down to whose reciprocals, plain floats are trusted."""

    entry: float
    """Such entries need no further check."""
    pivot: float
    """Beside such pivots, a step of elimination that underflows does no harm."""
    minor: float
    """A further pivot cannot take such a minor out of range unnoticed."""


_BOUNDS = {
    np.dtype(np.float32): _Bounds(2.0**24, 2.0**32, 2.0**90),
    np.dtype(np.float64): _Bounds(2.0**64, 2.0**256, 2.0**896),
}


def _commutative(name: str, data: object) -> Tensor:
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
    return a


def _is_whole(layout: Layout) -> bool:
    """Whether these are machine integers, or vectors of them."""
    return layout.is_vector_space and layout.scalar.dtype.kind in "biu"


def _most_bits(a: Tensor) -> float:
    """A bound on the bits of any minor's components, from the sums of the rows' sizes."""
    layout = a._layout.over(FLOAT64)
    if not (growth := growth_of(layout)):
        return 64.0  # Nothing bounds such a product, and one modulus is tried.
    reals = conversion.convert(a, layout).components
    rows = abs(reals).reshape(*a.shape[:-1], -1).sum(-1)
    return float(log2(maximum(rows * growth, 1)).sum(-1).max().item()) + 1


def _unwrapped(name: str, function: Callable[[Tensor], Tensor], a: Tensor) -> Tensor:
    """A function without division, of integers, in int64.

    The result is right modulo 2 ** 64. It has not wrapped if it is right modulo enough others too.
    """
    result = function(conversion.convert(a, a._layout.over(INT64)))
    bits = _most_bits(a) if a.size else 0
    known, moduli = 2**64, itertools.count(_FIRST_MODULUS, -2)
    while bits >= 63 and known.bit_length() <= bits + 2:
        modulus = next(n for n in moduli if math.gcd(n, known) == 1)
        ring = layout_for((*a._layout.families, Mod(modulus)), INT64)
        if statistics.any(_residues(result, ring) != function(_residues(a, ring))):
            exact = "Object(int)"
            for family in reversed(a._layout.families):
                exact = f"{family.__name__}[{exact}]"
            raise OverflowError(f"the {name} does not fit in int64; convert the matrix to {exact}")
        known *= modulus
    return result


def _residues(t: Tensor, ring: Layout) -> Tensor:
    return views.from_components(t.components.astype(ring.families[-1]).components, ring)


def _rounds(a: Tensor) -> bool:
    """Whether the division-free formulas would cancel away every digit, and pivots can be had."""
    return a._layout.scalar.is_float and bool(method_for(a._layout).divides or field_of(a._layout))


def _bounds(a: Tensor) -> _Bounds:
    return _BOUNDS[a._layout.scalar.dtype]


def suits_floats(a: Tensor) -> bool:
    """Whether elimination can do without exponents that are kept apart."""
    if not (a.size and can_extend(a._layout)):
        return True
    entry, pivot, _ = _bounds(a)
    if not leaves(a, 1 / entry, entry):
        return True
    if not method_for(a._layout).divides or leaves(a, 0.0, pivot):
        return False
    pivots, _ = pivots_of(a.detach())
    return bool(statistics.all(pivots)) and not leaves(pivots, 1 / pivot, pivot)


def _minor_bound(a: Tensor) -> float | None:
    return _bounds(a).minor if can_extend(a._layout) else None


def _plain_det(a: Tensor) -> Tensor | None:
    """Of matrices that suit floats, or None if a step left the range all the same."""
    if has_lapack(a):
        return lapack("det", a)[0]  # NumPy multiplies the pivots as logarithms.
    if not method_for(a._layout).divides:
        found = by_bordering(a, _minor_bound(a))
        return found.determinant if found.is_within else None
    pivots, odd = pivots_of(a)
    if not (bound := _minor_bound(a)):
        product = pivots.prod(-1)
    elif leaves(pivots, 1 / bound, bound):
        return None
    else:
        product = rounded(extended(pivots).prod(-1))
    signed: Tensor = where(odd, -product, product)
    return signed


def _by_pivots(a: Tensor) -> Tensor:
    found = _plain_det(a) if suits_floats(a) else None
    return rounded(by_bordering(extended(a)).determinant) if found is None else found


@timed
@reads_values
@in_float32
@without_tf32
def det(a: Data[Element], /) -> GenTensor[Element]:
    """The determinant of each matrix, as a tensor of shape `(...)`.

    Over floats, the determinant and its gradient overflow or vanish only if they are out of range.

    Args:
        a: Matrices of shape `(..., n, n)`, over a commutative ring. Machine integers, also as the
            components of an algebra, give an exact result in int64.

    Raises:
        AlgebraError: If the algebra is not a commutative ring, as the quaternions are not.
        OverflowError: If an exact result does not fit in int64. `Object(int)` has no such limit.

    >>> import gentensor as gt
    >>> from gentensor.algebras import GF
    >>> gt.linalg.det(gt.tensor([[1, 2], [3, 4]], GF(7))).item() == GF(7)(5)
    True
    """
    a = _commutative("det", a)
    method, n = method_for(a._layout), a.shape[-1]
    if method is Method.FRACTION_FREE and n:
        form = echelon(a)
        signed: Tensor = where(form.odd, -form.matrix[..., -1, -1], form.matrix[..., -1, -1])
        return signed
    if _is_whole(a._layout) and a._layout.families:
        return _unwrapped("determinant", det_without_division, a)
    if not (method.divides or (n and _rounds(a))):
        return det_without_division(a)

    with tape.no_grad():
        result = _by_pivots(a.detach()).detach()
    if tape.wanted([a]):
        tape.record("det", [a], [result], tape.Custom(partial(_gradient, saving.kept(a))), [a])
    return result


def _gradient(a: Tensor, cotangent: Tensor) -> list[Tensor]:
    """The adjugate is recorded only for a higher derivative, which takes its slower method."""
    cofactors = adjugate(a).mT
    zero = real_zeros(a.shape, a._layout, a._device)
    _, back = pullback(lambda change: [reductions.sum(cofactors * change, (-2, -1))], zero)
    return back(cotangent)


def _by_inverse(a: Tensor) -> Tensor | None:
    """The determinant times the inverse, if both exist and are in range."""
    determinant, bound = _plain_det(a), _minor_bound(a)
    if determinant is None or not statistics.all(determinant):
        return None
    if bound and leaves(determinant, 1 / bound):
        return None
    result = determinant[..., None, None] * inverse_of(a)
    return result if statistics.all(isfinite(result)) else None


@timed
@reads_values
@in_float32
@without_tf32
def adjugate(a: Data[Element], /) -> GenTensor[Element]:
    """The transposed matrix of cofactors.

    `adjugate(a) @ a` is `det(a)` times the identity, whether or not a has an inverse.

    Args:
        a: Matrices of shape `(..., n, n)`, over a commutative ring.

    >>> import gentensor as gt
    >>> gt.linalg.adjugate([[1, 2], [3, 6]]).tolist()
    [[6, -2], [-3, 1]]
    """
    a = _commutative("adjugate", a)
    if _is_whole(a._layout):
        return _unwrapped("adjugate", adjugate_without_division, a)
    is_recorded, is_plain = tape.wanted([a]), suits_floats(a)
    # Near a singular matrix this product is still accurate, but its own derivative is not.
    may_invert = method_for(a._layout).divides and is_plain and not is_recorded
    if may_invert and (result := _by_inverse(a)) is not None:
        return result
    if not (a.size and _rounds(a)):
        return adjugate_without_division(a)
    plain = by_bordering(a, _minor_bound(a)) if is_plain or is_recorded else None
    if plain and is_plain and plain.is_within:
        return plain.adjugate
    result = rounded(by_bordering(extended(a)).adjugate)
    if plain and is_recorded:
        tape.record(
            "adjugate", [plain.adjugate], [result], tape.Custom(lambda cotangent: [cotangent])
        )
    return result
