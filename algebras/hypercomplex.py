"""The elementary functions of complex numbers, quaternions, octonions and their doubles.

An element a + v lies in a copy of the complex plane, where the unit vector along v plays i.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, Self

from gentensor.algebras import complex_plane as plane
from gentensor.algebras import protocol as gt
from gentensor.algebras.composition import Composition


class Hypercomplex(Composition[gt.Scalar]):
    """A base for algebras in which each element without a real part squares to -abs2."""

    def _extend(
        self,
        real: Callable[..., Any],
        in_plane: Callable[..., plane.Pair],
        *others: Any,
        cut: Any = False,
    ) -> Self:
        """A function, from its real and complex forms. `cut` is where the real one fails."""
        a, vector = self._real_part(), gt.fields_of(self)[1:]
        if len(vector) == 1:
            length = vector[0]
            re, *imaginary = in_plane(a, length, *others)
        else:
            length = abs(type(self)(*[0, *vector]))
            re, im = in_plane(a, length, *others)
            axis = [gt.where(length == 0, int(n == 0), c / length) for n, c in enumerate(vector)]
            imaginary = [gt.absorbing_product(c, im) for c in axis]

        # On the real line there is no axis, so on it and just beside it the Taylor series serves.
        def slope(x: Any, *others: Any) -> Any:
            return gt.derivative(real, x, 1, *others)

        bend = gt.derivative(slope, a, 1, *others)
        on_line = type(self)(
            *[
                real(a, *others)
                - sum(gt.absorbing_product(c, gt.absorbing_product(c, bend / 2)) for c in vector),
                *(gt.absorbing_product(c, slope(a, *others)) for c in vector),
            ]
        )
        beside = abs(length) < gt.epsilon(a) ** 2 * gt.minimum(abs(a), 1)
        serves = ((length == 0) | gt.isfinite(bend)) & (cut ^ True)
        off_line = type(self)(*[re, *imaginary])
        near = gt.where(serves, on_line, off_line)  # A kernel skips the arm that is seldom taken.
        return gt.where((length == 0) | beside, near, off_line)  # type: ignore[no-any-return]

    def _real_part(self) -> Any:
        a = gt.fields_of(self)[0]
        if isinstance(a, gt.Algebra):
            raise gt.AlgebraError(
                f"{type(self).__name__} has elementary functions only over real scalars, not "
                f"over {type(a).__name__}"
            )
        return a

    def _moderating_scale(self) -> Any:
        """A power of four that keeps the size from overflowing or being subnormal. Mostly 1."""
        size = abs(self)
        subnormal = (size > 0) & (size * gt.unit_scale(size) < 0.5)
        return gt.where(
            size == math.inf, 2.0**-8, gt.where(subnormal, 2.0**60, 1 + 0 * gt.unit_scale(size))
        )

    @gt.floating_point
    def log(self) -> Self:
        """On the negative real line, the axis is i."""
        cut, scale = self._real_part() < 0, self._moderating_scale()
        re, *vector = gt.fields_of((self * scale)._extend(gt.log, plane.log, cut=cut))
        return type(self)(*[re - gt.log(scale), *vector])

    @gt.floating_point
    def sqrt(self) -> Self:
        """On the negative real line, the axis is i."""
        cut, scale = self._real_part() < 0, self._moderating_scale()
        return (self * scale)._extend(gt.sqrt, plane.sqrt, cut=cut) / gt.sqrt(scale)  # type: ignore[no-any-return]

    @gt.floating_point
    def power(self, exponent: Any) -> Self:
        """`self ** exponent` for a real exponent."""
        a, scale = self._real_part(), self._moderating_scale()
        cut = (a < 0) & ((-1) ** exponent != (-1) ** exponent)  # That is NaN unless it is whole.
        scaled = (self * scale)._extend(operator.pow, plane.power, exponent, cut=cut)
        return scaled * scale**-exponent  # type: ignore[no-any-return]

    def log2(self) -> Self:
        return _log_to(self, 2)  # type: ignore[no-any-return]

    def log10(self) -> Self:
        return _log_to(self, 10)  # type: ignore[no-any-return]

    def cbrt(self) -> Self:
        return self.power(Fraction(1, 3))

    def analytic(self, function: Callable[..., Any]) -> Self:
        return _extension(function)(self)  # type: ignore[no-any-return]

    def cast_to(self, algebra: Any) -> Any:
        """Each of these algebras is the first half of its double."""
        fields = gt.fields_of(self)
        if not issubclass(algebra, Hypercomplex) or len(algebra.one) < len(fields):
            return NotImplemented
        return algebra(*fields, *algebra.one[len(fields) :])


@gt.floating_point
def _log_to(x: Any, base: Any) -> Any:
    return x.log() / gt.log(base)


@cache
def _extension(function: Callable[..., Any]) -> Callable[[Any], Any]:
    @gt.floating_point
    def extended(x: Any) -> Any:
        real = function(x._real_part())
        return x._extend(function, getattr(plane, function.__name__), cut=real != real)

    return extended
