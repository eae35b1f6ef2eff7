"""Division in the algebras where an element times its conjugate is a scalar, its norm."""

from typing import Any, Self, TypeVar

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Condition, Value, holds_bounds, primal

V = TypeVar("V", bound=Value)

_SCALE_NEAR_OVERFLOW = 2.0**-100
"""A dividend with a smaller `unit_scale` is within 2 ** 28 of float32's largest number."""

_HEADROOM = 2**9
"""Such a dividend is shrunk by this factor, so that the sums of a product stay finite."""


def commuting(x: object, divisor: V) -> V:
    """A scalar of x, for a formula for the inverse that needs the scalars to commute."""
    if not gt.laws.commutative_multiplication <= gt.laws_of(divisor):
        raise gt.AlgebraError(
            f"{type(x).__name__} divides only over a scalar that is known to commute, which "
            f"{type(divisor).__name__} is not"
        )
    return divisor


def value_scale(x: object) -> Any:
    """The `unit_scale` of x without its derivatives, which may be of any other size."""
    return gt.unit_scale(primal(x))


def _is_infinite(x: Value) -> Condition:
    """An unbounded interval holds only finite numbers, and a derivative is no part of a value."""
    if holds_bounds(x):
        return False
    value: Value = primal(x)
    return gt.isinf(value)


class Composition(gt.VectorSpace[gt.Scalar]):
    """A base for algebras with `x * conj(x) = norm(x) * one`, whose first field is the unit's."""

    def conj(self) -> Self:
        """The conjugate, which negates every field but the first."""
        real, *others = gt.fields_of(self)
        return type(self)(*[real, *(-field for field in others)])

    def _norm(self) -> Value:
        norm: Value = gt.fields_of(self * gt.conj(self))[0]
        return commuting(self, norm)

    def inverse(self) -> Self:
        """`conj(x)` over the norm `x * conj(x)`."""
        scale = value_scale(self)  # The norm of an unscaled element may overflow or vanish.
        unit = self * scale
        inverse: Self = gt.where(_is_infinite(self), 0, gt.conj(unit) / unit._norm() * scale)
        return inverse

    def __truediv__(self, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        scale = value_scale(other)
        unit = other * scale
        near_overflow = gt.unit_scale(self * scale) < _SCALE_NEAR_OVERFLOW
        down, up = gt.where(near_overflow, 1 / _HEADROOM, 1), gt.where(near_overflow, _HEADROOM, 1)
        quotient = self * down * scale * gt.conj(unit) / unit._norm() * up
        return self._quotient_at_limits(other, quotient)

    def _quotient_at_limits(self, divisor: Self, quotient: Self) -> Self:
        """The quotient, mended where an operand is outside the formula's range."""
        mended: Self = gt.where(_is_infinite(divisor) & gt.isfinite(self), 0, quotient)
        return mended
