"""The signs and the logarithms of determinants, which may lie far outside the range of floats."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import partial
from numbers import Number
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, filling
from gentensor._data.creation import tensor
from gentensor._data.halves import in_float32
from gentensor._engine.recording import reads_values
from gentensor._engine.routines import lapack
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, reductions, statistics
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import isfinite, laws, log, magnitude, sign, unit_scale, where
from gentensor.algebras.protocol.forward import with_derivatives
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import insist
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import exact
from gentensor.linalg._cofactors import by_bordering, pivots_of
from gentensor.linalg._determinants import suits_floats
from gentensor.linalg._extended import extended, split
from gentensor.linalg._matrices import (
    Method,
    along_one,
    as_matrices,
    has_lapack,
    identity,
    method_for,
    require_division,
)
from gentensor.linalg._series import conjugate, require_lengths, values_of, with_series
from gentensor.linalg._systems import inverse_of


class SlogdetResult(NamedTuple):
    """What `slogdet` gives. The determinant is `sign * exp(logabsdet)`.

    >>> import gentensor as gt
    >>> gt.linalg.slogdet([[-1.0]]).sign.item()
    -1.0
    """

    sign: Tensor
    logabsdet: Tensor


def _in_plain_floats(a: Tensor) -> list[Tensor]:
    if has_lapack(a):
        return lapack("slogdet", a)
    pivots, odd = pivots_of(a)
    signs = sign(sign(pivots).prod(-1))
    return [where(odd & (signs != 0), -signs, signs), reductions.sum(log(magnitude(pivots)), -1)]


def _of_floats(a: Tensor) -> list[Tensor]:
    """Far from 1, the rows are scaled. If that is not enough, each number gets its own exponent."""
    if suits_floats(a):
        return _in_plain_floats(a)
    is_finite = statistics.all(isfinite(a), (-2, -1), keepdims=True)
    if not statistics.all(is_finite):
        others = _of_floats(where(is_finite, a, identity(a.shape[-1], a)))
        pairs = zip(others, _in_plain_floats(a), strict=True)
        return [where(is_finite[..., 0, 0], *pair) for pair in pairs]
    scales = ordering.min(unit_scale(a), -1, keepdims=True)
    scaled = a * scales
    if statistics.all(scaled / scales == a) and suits_floats(scaled):
        signs, logarithm = _in_plain_floats(scaled)
        return [signs, logarithm - reductions.sum(log(scales), (-2, -1))]
    mantissa, exponent = split(by_bordering(extended(a)).determinant)
    two = filling.full((), 2, exponent.algebra, device=a._device)
    return [sign(mantissa), log(magnitude(mantissa)) + exponent * log(two)]


def _logarithm(size: object) -> float:
    """Of a number that may be far out of a float's range, and to full precision near 1."""
    ratio = exact(size)
    if not (isinstance(ratio, Fraction) and ratio):
        if size != ratio and not math.isnan(ratio):
            raise OverflowError(f"slogdet cannot take the logarithm of a pivot of size {size}")
        return float(ratio) or -math.inf
    if Fraction(1, 2) < ratio < 2:
        return math.log1p(ratio - 1)
    exponent = ratio.numerator.bit_length() - ratio.denominator.bit_length()
    return math.log(ratio / Fraction(2) ** exponent) + exponent * math.log(2)


def _of_objects(a: Tensor) -> list[Tensor]:
    """Exact pivots are multiplied first. Those that round might overflow if they were."""
    require_division("slogdet", a._layout)
    factors, odd = pivots_of(a)
    if method_for(a._layout) is Method.FIRST_PIVOT:
        factors = factors.prod(-1, keepdims=True)
    sizes = abs(factors)
    signs = (factors / where(sizes == 0, ranges.ones_like(sizes), sizes)).prod(-1)
    logarithms = tensor([_logarithm(size) for size in sizes.reshape(-1).tolist()], float)
    return [where(odd, -signs, signs), reductions.sum(logarithms.reshape(sizes.shape), -1)]


def _real(x: Value) -> object:
    return with_derivatives(along_one, x)


def _series(a: Tensor, values: list[Tensor], order: int, change: Tensor) -> list[Tensor]:
    """The logarithm of `det(1 + m)` is the trace of `m - m @ m / 2 + ...`."""
    signs, logarithm = values
    is_regular = isfinite(logarithm)[..., None, None]
    inverse = inverse_of(where(is_regular, a, identity(a.shape[-1], a)))
    inverse = where(is_regular, inverse, inverse * math.nan)
    term = inverse = conversion.convert(inverse, change._layout)
    total = reductions.sum(term.mT * change, (-2, -1))
    for n in range(2, order + 1):
        term = -(inverse @ change @ term)
        total = total + reductions.sum(term.mT * change, (-2, -1)) / n
    angle = (total - conjugate(total)) / 2
    turn = ranges.ones_like(angle)
    for n in range(order, 0, -1):
        turn = 1 + angle * turn / n
    growth = mapping.apply(_real, (total,))
    return [conversion.convert(signs, turn._layout) * turn, growth + logarithm]


def _is_of_numbers(layout: Layout) -> bool:
    objects = layout.scalar.objects
    return bool(objects and not layout.families and issubclass(objects.cls, Number))


@timed
@reads_values
@in_float32
@without_tf32
def slogdet(a: object, /) -> SlogdetResult:
    """The signs of the determinants, and the logarithms of their sizes, which do not overflow.

    A sign has size 1, and is of a's algebra. A logarithm is real, and carries derivatives if a
    does. A singular matrix gives 0 and minus infinity, and has a gradient of NaN. For Python's
    numbers, such as Fractions, the logarithm is a float64.

    Args:
        a: Matrices `(..., n, n)` of real or complex numbers.

    >>> import gentensor as gt
    >>> sign, logabsdet = gt.linalg.slogdet([[0.0, 1e300], [1e300, 0.0]])
    >>> sign.item(), round(logabsdet.item(), 3)
    (-1.0, 1381.551)
    """
    a = as_matrices("slogdet", a, square=True, divisible=True)
    insist(
        laws.commutative_ring,
        a._layout,
        f"slogdet needs a commutative ring, and {a._layout} is not known to be one. For "
        "quaternions, add up the logarithms of the singular values instead",
    )
    if _is_of_numbers(a._layout):
        return SlogdetResult(*_of_objects(a))
    if not a._layout.scalar.is_float:
        raise AlgebraError(
            f"slogdet needs real or complex numbers, got {a._layout}; use gt.linalg.det"
        )
    require_lengths("slogdet", a._layout)
    plain = values_of(a)
    values = _of_floats(plain)
    series = partial(_series, plain.forward() if tape.wanted([a]) else plain, values)
    return SlogdetResult(*with_series("slogdet", a, values, series))
