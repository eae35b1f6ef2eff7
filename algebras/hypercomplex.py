"""The elementary functions of complex numbers, quaternions, octonions and their doubles.

An element a + v lies in a copy of the complex plane, where the unit vector along v plays i.
"""

import math
import operator
from collections.abc import Callable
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
            imaginary = [gt.where(c == 0, gt.times_zero(c, im), c * im) for c in axis]

        # On the real line there is no axis, so the derivatives there come from the Taylor series.
        def slope(x: Any, *others: Any) -> Any:
            return gt.derivative(real, x, 1, *others)

        bend = gt.derivative(slope, a, 1, *others)
        on_line = type(self)(
            *[
                real(a, *others) - gt.times_zero(sum(c * c for c in vector), bend / 2),
                *(gt.times_zero(c, slope(a, *others)) for c in vector),
            ]
        )
        off_line = type(self)(*[re, *imaginary])
        return gt.where((length != 0) | cut, off_line, on_line)  # type: ignore[no-any-return]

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

    @gt.floating_point
    def exp(self) -> Self:
        return self._extend(gt.exp, plane.exp)

    @gt.floating_point
    def sin(self) -> Self:
        return self._extend(gt.sin, plane.sin)

    @gt.floating_point
    def cos(self) -> Self:
        return self._extend(gt.cos, plane.cos)

    @gt.floating_point
    def tan(self) -> Self:
        return self._extend(gt.tan, plane.tan)

    @gt.floating_point
    def sinh(self) -> Self:
        return self._extend(gt.sinh, plane.sinh)

    @gt.floating_point
    def cosh(self) -> Self:
        return self._extend(gt.cosh, plane.cosh)

    @gt.floating_point
    def tanh(self) -> Self:
        return self._extend(gt.tanh, plane.tanh)
