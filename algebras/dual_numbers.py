"""The dual numbers, whose second component carries a derivative."""

import operator
from collections.abc import Callable
from typing import Any, Self

from gentensor.algebras import protocol as gt

_LAWS = gt.laws.commutative_ring | gt.laws.vector_space | gt.laws.involution


class Dual(gt.VectorSpace[gt.Scalar], laws=_LAWS):
    """re + eps * e, where e * e = 0. Factors keep their order, so the scalar need not commute."""

    re: gt.Scalar
    eps: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.re * other.re, self.re * other.eps + self.eps * other.re)

    def __truediv__(self, other: Self) -> Self:
        re = self.re / other.re
        return type(self)(re, (self.eps - re * other.eps) / other.re)

    def conj(self) -> Self:
        return type(self)(self.re, -self.eps)

    def _extend(self, function: Callable[..., Any], *others: Any) -> Self:
        """f(re) + f'(re) eps. Over a scalar that does not commute, the derivative is along eps."""
        slope = gt.derivative(function, self.re, self.eps, *others)
        return type(self)(function(self.re, *others), slope)

    @gt.floating_point
    def power(self, exponent: Any) -> Self:
        return self._extend(operator.pow, exponent)

    @gt.floating_point
    def sqrt(self) -> Self:
        return self._extend(gt.sqrt)

    @gt.floating_point
    def exp(self) -> Self:
        return self._extend(gt.exp)

    @gt.floating_point
    def log(self) -> Self:
        return self._extend(gt.log)

    @gt.floating_point
    def sin(self) -> Self:
        return self._extend(gt.sin)

    @gt.floating_point
    def cos(self) -> Self:
        return self._extend(gt.cos)

    @gt.floating_point
    def tan(self) -> Self:
        return self._extend(gt.tan)

    @gt.floating_point
    def sinh(self) -> Self:
        return self._extend(gt.sinh)

    @gt.floating_point
    def cosh(self) -> Self:
        return self._extend(gt.cosh)

    @gt.floating_point
    def tanh(self) -> Self:
        return self._extend(gt.tanh)
