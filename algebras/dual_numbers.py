"""The dual numbers, whose second component carries a derivative."""

import operator
from collections.abc import Callable
from functools import cache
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

    def analytic(self, function: Callable[..., Any]) -> Self:
        return _extension(function)(self)  # type: ignore[no-any-return]

    def power(self, exponent: Any) -> Self:
        return _extension(operator.pow)(self, exponent)  # type: ignore[no-any-return]

    def sqrt(self) -> Self:
        return self.analytic(gt.sqrt)


@cache
def _extension(function: Callable[..., Any]) -> Callable[..., Any]:
    """f(re) + f'(re) eps. Over a scalar that does not commute, the derivative is along eps."""

    @gt.floating_point
    def extended(x: Any, *others: Any) -> Any:
        return type(x)(function(x.re, *others), gt.derivative(function, x.re, x.eps, *others))

    return extended
