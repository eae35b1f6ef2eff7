"""The dual numbers, whose second component carries a derivative."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.hypercomplex import Hypercomplex
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.forward import vanishing_with, with_derivatives
from gentensor.kernels.scalar.constants import pi

_LAWS = gt.laws.commutative_ring | gt.laws.vector_space | gt.laws.involution


class Dual(gt.VectorSpace[gt.Scalar], laws=_LAWS):
    """re + eps * e, where e * e = 0. Factors keep their order, so the scalar need not commute.

    A function f gives `Dual(f(re), f'(re) * eps)`. The order is that of `re` alone, while `==`
    compares both fields.

    >>> abs(Dual(-3, 4)), Dual(-2.0, 1.0) ** Dual(3.0, 0.0)
    (Dual(3, -4), Dual(-8.0, 12.0))
    """

    re: gt.Scalar
    eps: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.re * other.re, self.re * other.eps + self.eps * other.re)

    def __truediv__(self, other: Self) -> Self:
        re = self.re / other.re
        change = self.eps - vanishing_with(other.eps, re * other.eps)
        return type(self)(re, vanishing_with(change, change / other.re))

    def __lt__(self, other: Self) -> Any:
        return self.re < other.re

    def conj(self) -> Self:
        return type(self)(self.re, -self.eps)

    @classmethod
    def chain_rule(cls, function: Callable[..., Any], *operands: Any) -> Self:
        """A function of dual numbers and constants, from its derivative along each `eps`."""
        values = [x.re if isinstance(x, cls) else x for x in operands]
        changes = [
            _change(function, values, place, x.eps)
            for place, x in enumerate(operands)
            if isinstance(x, cls)
        ]
        return cls(function(*values), reduce(operator.add, changes))

    def analytic(self, function: Callable[..., Any]) -> Self:
        return with_derivatives(function, self)  # type: ignore[no-any-return]

    def power(self, exponent: Any) -> Self:
        return with_derivatives(operator.pow, self, exponent)  # type: ignore[no-any-return]

    def integer_power(self, n: int) -> Self:
        """Asked for over intervals, where the bounds of a product would be wider."""
        return type(self)(self.re**n, self.re ** (n - 1) * n * self.eps)

    @gt.floating_point
    def sqrt(self) -> Self:
        root = self.analytic(gt.sqrt)
        if not _has_many_axes(self.re):
            return root
        crosses, axis = _crossing(self)
        re = axis * gt.sqrt(abs(self.re))
        return gt.where(crosses, type(self)(re, self.eps / (2 * re)), root)  # type: ignore[no-any-return]

    @gt.floating_point
    def log(self) -> Self:
        logarithm = self.analytic(gt.log)
        if not _has_many_axes(self.re):
            return logarithm
        crosses, axis = _crossing(self)
        re = gt.log(abs(self.re)) + axis * pi()
        return gt.where(crosses, type(self)(re, self.eps / self.re), logarithm)  # type: ignore[no-any-return]


def _change(function: Callable[..., Any], values: list[Any], place: int, eps: Any) -> Any:
    """How a function changes as one of its arguments moves along eps."""
    x, others = values[place], values[:place] + values[place + 1 :]
    innermost = x
    while isinstance(innermost, Dual):
        innermost = innermost.re
    if callable(slope := getattr(innermost, "slope", None)):  # Bounds are no coordinates.
        return slope(function, place, *values) * eps

    def of_that_first(x: Any, *others: Any) -> Any:
        return function(*others[:place], x, *others[place:])

    moved = of_that_first if place else function
    change = gt.derivative(moved, x, eps, *others)
    if not is_real(change) or not is_real(eps):
        return vanishing_with(eps, change)
    # Unlike a plain 0, this product still has the slope as its own derivative by eps.
    zero = gt.absorbing_product(eps, gt.derivative(moved, x, 1, *others))
    return vanishing_with(eps, change, zero)


def _has_many_axes(x: Any) -> bool:
    """Whether a negative number of this algebra has a sphere of roots, as a quaternion has."""
    return isinstance(x, Hypercomplex) and len(fields := gt.fields_of(x)) > 2 and is_real(fields[0])


def _crossing(x: Any) -> tuple[Any, Any]:
    """Whether eps leads off the negative real line, and along which axis.

    A root or a logarithm has a derivative there only if it takes that axis. Such a dual
    quaternion is a translation with a full turn.
    """
    vector = x.eps - gt.conj(x.eps)
    is_negative = (gt.fields_of(x.re)[0] < 0) & (x.re == gt.conj(x.re))
    return is_negative & (vector != 0), gt.normalize(vector)
