"""The elementary functions of complex numbers, quaternions, octonions and their doubles.

An element a + v lies in a copy of the complex plane, where the unit vector along v plays i.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache, reduce
from typing import Any, Self, TypeVar

import numpy as np

from gentensor.algebras import complex_plane as plane
from gentensor.algebras import protocol as gt
from gentensor.algebras.composition import Composition
from gentensor.algebras.toolkit import Node, Value, as_traced, with_gradient_of

H = TypeVar("H", bound="Hypercomplex")


class Hypercomplex(Composition[gt.Scalar]):
    """A base for algebras in which each element without a real part squares to -abs2."""

    def _extend(self, name: str, *others: Node) -> Self:
        """The function of this name in `holomorphic.py`, which is loaded only now."""
        from gentensor.algebras.extension import along_its_axis, in_the_plane
        from gentensor.algebras.holomorphic import FUNCTIONS

        a, vector = self._real_part(), gt.fields_of(self)[1:]
        if len(vector) == 1:
            return type(self)(*in_the_plane(FUNCTIONS[name], a, *vector, *others))
        length = abs(type(self)(*[0, *vector]))
        return type(self)(*along_its_axis(FUNCTIONS[name], a, vector, length, *others))

    def _real_part(self) -> Node:
        a: Node = gt.fields_of(self)[0]
        if isinstance(a, gt.Algebra):
            raise gt.AlgebraError(
                f"{type(self).__name__} has elementary functions only over real scalars, not "
                f"over {type(a).__name__}"
            )
        return a

    def _moderation(self) -> plane.Moderation | None:
        """What keeps the length of the vector in range. A complex number needs none."""
        self._real_part()
        sizes = [abs(field) for field in gt.fields_of(self)]
        return plane.moderation(reduce(gt.maximum, sizes)) if len(sizes) > 2 else None

    @gt.floating_point
    def log(self) -> Self:
        """The principal logarithm. On the negative real line, its axis is i."""
        if (moderate := self._moderation()) is None:
            return self._extend("log")
        re, *vector = gt.fields_of((self * moderate.to_the(1))._extend("log"))
        return type(self)(*[re - moderate.logarithm(), *vector])

    @gt.floating_point
    def sqrt(self) -> Self:
        """The principal square root. On the negative real line, its axis is i."""
        if (moderate := self._moderation()) is None:
            return self._extend("sqrt")
        root: Self = (self * moderate.to_the(1))._extend("sqrt") * moderate.to_the(-0.5)
        return root

    @gt.floating_point
    def power(self, exponent: Any) -> Self:
        """`self ** exponent` for a real exponent."""
        if (moderate := self._moderation()) is None:
            return self._extend("power", exponent)
        scaled = (self * moderate.to_the(1))._extend("power", exponent)
        power: Self = scaled * moderate.inverse_power(exponent)
        return power

    @gt.floating_point
    def _power_by_element(self, exponent: Self) -> Self:
        """`exp(log(self) * exponent)`, and its limit where the logarithm is infinite."""
        p, *vector = gt.fields_of(exponent)
        if len(vector) == 1:
            return self._extend("power", p, *vector)
        is_real = reduce(operator.and_, (c == 0 for c in vector))
        # At 0, an exponent that is not real gives only the derivatives of orders below p.
        like_p = gt.where(p == 0, math.nan, p - gt.where(plane.is_whole(p), 0.5, 0))
        limit = self.power(gt.where(is_real, p, like_p))
        is_limit = gt.logical_not(self) | (gt.isinf(self) & is_real)
        power: Self = gt.where(is_limit, limit, gt.exp(self.log() * exponent))
        return power

    def inverse(self) -> Self:
        """The conjugate over the norm. Over floats, that of 0 is infinite, as `1 / x` is."""
        re, *vector = gt.fields_of(super().inverse())
        re = gt.where(gt.logical_not(self), math.inf, re) if _is_float(re) else re
        return type(self)(*[re, *vector])

    def _quotient_at_limits(self, divisor: Self, quotient: Self) -> Self:
        """Where the formula gives NaN, this finds the infinity or the zero, as C99 does."""
        usual = super()._quotient_at_limits(divisor, quotient)
        if not all(map(_is_float, gt.fields_of(quotient))):
            return usual
        lost = gt.isnan(quotient)
        if not isinstance(lost, Node):
            return _limit_of_quotient(self, divisor) if lost else quotient
        mended = gt.where(lost, _limit_of_quotient(self, divisor), quotient)
        return type(self)(*map(with_gradient_of, gt.fields_of(mended), gt.fields_of(usual)))

    def log2(self) -> Self:
        """The principal logarithm to base 2."""
        return _log_to(self, 2)

    def log10(self) -> Self:
        """The principal logarithm to base 10."""
        return _log_to(self, 10)

    def cbrt(self) -> Self:
        """The principal cube root."""
        return self.power(Fraction(1, 3))

    def analytic(self, function: Callable[..., object]) -> Self:
        """An elementary function of this element, such as `gt.sin`, which calls this method."""
        if function is gt.erf:
            raise gt.AlgebraError(
                f"{type(self).__name__} has no `erf`; for that of each component, write "
                "gt.componentwise(gt.erf, x)"
            )
        return _extension(function.__name__)(self)

    def cast_to(self, algebra: Any) -> Any:
        """Each of these algebras is the first half of its double."""
        fields = gt.fields_of(self)
        if not issubclass(algebra, Hypercomplex) or len(algebra.one) < len(fields):
            return NotImplemented
        return algebra(*fields, *algebra.one[len(fields) :])


@gt.floating_point
def _log_to(x: H, base: Value) -> H:
    logarithm: H = x.log() / gt.log(base)
    return logarithm


def _is_float(x: object) -> bool:
    return (
        x.type.is_float if isinstance(x, Node) else isinstance(x, float | np.floating | gt.WideReal)
    )


def _direction(x: H) -> H:
    """1 for each infinite component and 0 for the others, with their signs."""
    sizes = [gt.where(gt.isinf(c), 1.0, as_traced(0, like=c)) for c in gt.fields_of(x)]
    return type(x)(*map(plane.with_sign_of, gt.fields_of(x), sizes))


@gt.floating_point
def _limit_of_quotient(x: H, y: Hypercomplex) -> H:
    by_zero = x * plane.with_sign_of(gt.fields_of(y)[0], math.inf)
    of_infinity = gt.isinf(x) & gt.isfinite(y)
    by_infinity = gt.isfinite(x) & gt.isinf(y)
    left = gt.where(of_infinity, _direction(x), x * gt.unit_scale(x))
    right = gt.where(by_infinity, _direction(y), y * gt.unit_scale(y))
    size = gt.where(of_infinity, math.inf, gt.where(by_infinity, 0, 1 / gt.unit_scale(x)))
    quotient = left * gt.conj(right) / gt.abs2(right) * size * gt.unit_scale(y)
    limit: H = gt.where(y == 0, by_zero, quotient)
    return limit


@cache
def _extension(name: str) -> Callable[[H], H]:
    @gt.floating_point
    def extended(x: H) -> H:
        return x._extend(name)

    return extended
