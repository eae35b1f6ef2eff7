"""The dual numbers, whose second component carries a derivative."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.hypercomplex import Hypercomplex
from gentensor.algebras.toolkit import Condition, Value, is_real, vanishing_with, with_derivatives

_LAWS = gt.laws.commutative_ring | gt.laws.vector_space | gt.laws.involution

_REAL_DOMAINS: dict[Callable[..., object], tuple[float, float]] = {
    **dict.fromkeys((gt.sqrt, gt.cbrt, gt.log, gt.log2, gt.log10), (0, math.inf)),
    **dict.fromkeys((gt.asin, gt.acos, gt.atanh), (-1, 1)),
    operator.pow: (0, math.inf),
    gt.log1p: (-1, math.inf),
    gt.acosh: (1, math.inf),
}
"""For each function of quaternions that has a cut, the part of the real line that is off it."""


class Dual(gt.VectorSpace[gt.Scalar], laws=_LAWS):
    """The dual number `re + eps * e`, where `e * e = 0`. It carries a derivative.

    A function f gives `Dual(f(re), f'(re) * eps)`, and `Dual[Dual]` gives second derivatives. The
    order is that of `re` alone, while `==` compares both fields. Factors keep their order, so the
    scalar need not commute: `Dual[Quaternion]` is the dual quaternions.

    Args:
        re: The value.
        eps: Its derivative.

    >>> from gentensor.algebras import Dual
    >>> x = Dual(3, 1)
    >>> x * x + 2 * x
    Dual(15, 8)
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
        """The conjugate, which negates `eps` and leaves `re` as it is."""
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
        value = function(*values)
        change: Any = reduce(operator.add, changes)
        result = cls(value, change)
        has_cut = function in _REAL_DOMAINS and _has_many_axes(values[0])
        if not (has_cut and all(map(is_real, values[1:]))):
            return result
        slope = gt.derivative(function, values[0], 1, *values[1:])
        mended = _in_its_plane(operands[0], value, slope, *changes[1:])
        chosen: Self = gt.where(_is_over_the_cut(function, *values), mended, result)
        return chosen

    def analytic(self, function: Callable[..., object]) -> Self:
        """An elementary function, such as `gt.sin`, with its derivative."""
        result: Self = with_derivatives(function, self)
        return result

    def power(self, exponent: object) -> Self:
        """`self ** exponent`, with its derivative."""
        result: Self = with_derivatives(operator.pow, self, exponent)
        return result

    def integer_power(self, n: int) -> Self:
        """Asked for over intervals, where the bounds of a product would be wider."""
        return type(self)(self.re**n, self.re ** (n - 1) * n * self.eps)

    def sqrt(self) -> Self:
        """The square root, with its derivative."""
        return self.analytic(gt.sqrt)

    def log(self) -> Self:
        """The natural logarithm, with its derivative."""
        return self.analytic(gt.log)


def _change(function: Callable[..., Value], values: list[Value], place: int, eps: Value) -> Value:
    """How a function changes as one of its arguments moves along eps."""
    x, others = values[place], values[:place] + values[place + 1 :]
    innermost = x
    while isinstance(innermost, Dual):
        innermost = innermost.re
    if callable(slope := getattr(innermost, "slope", None)):  # Bounds are no coordinates.
        bounds: Value = slope(function, place, *values)
        return bounds * eps

    def of_that_first(x: Value, *others: Value) -> Value:
        return function(*others[:place], x, *others[place:])

    moved = of_that_first if place else function
    change: Value = gt.derivative(moved, x, eps, *others)
    if not is_real(change) or not is_real(eps):
        return vanishing_with(eps, change)
    # Unlike a plain 0, this product still has the slope as its own derivative by eps.
    zero: Value = gt.absorbing_product(eps, gt.derivative(moved, x, 1, *others))
    return vanishing_with(eps, change, zero)


def _has_many_axes(x: object) -> bool:
    """Whether a negative number of this algebra has a sphere of roots, as a quaternion has."""
    return isinstance(x, Hypercomplex) and len(fields := gt.fields_of(x)) > 2 and is_real(fields[0])


def _is_over_the_cut(function: Callable[..., Value], x: Value, *exponent: Value) -> Condition:
    least, most = _REAL_DOMAINS[function]
    a = gt.fields_of(x)[0]
    is_outside: Condition = ((a < least) | (a > most)) & gt.isfinite(x)
    return reduce(operator.and_, (gt.round(p) != p for p in exponent), is_outside)


def _in_its_plane(x: Dual, value: Value, slope: Value, *further_changes: Value) -> Dual:
    """A function of x, from its value and its slope along the real line, for an x over its cut.

    There the slope across x's plane grows without bound, and would swamp the one within it. On
    the cut itself, only the plane of eps has a slope. Such a dual quaternion is a translation
    with a full turn.
    """
    vector, moves = (type(q)(0, *gt.fields_of(q)[1:]) for q in (x.re, x.eps))
    length, axis = abs(vector), gt.normalize(gt.where(vector == 0, moves, vector))
    has_axis = (vector != 0) | (moves != 0)

    def along(q: Value) -> Value:
        length: Value = sum(map(operator.mul, gt.fields_of(q), gt.fields_of(axis)))
        return length

    def turned(q: Value) -> Value:
        """On the cut, a function has chosen the axis i."""
        re, im, *_ = gt.fields_of(q)
        result: Value = gt.where((vector == 0) & has_axis, re + axis * im, q)
        return result

    across = moves - axis * along(moves)
    across = across - axis * along(across)  # This clears what rounding left along the axis.
    within = gt.fields_of(x.eps)[0] + axis * along(moves)
    change = vanishing_with(within, turned(slope) * within)
    change = change + gt.where(vector == 0, 0, across / length * along(value))
    return type(x)(turned(value), sum(map(turned, further_changes), change))
