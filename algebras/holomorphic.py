"""The derivatives of every order of the elementary functions, in the plane and on the real line.

A formula here takes a traced real or a `Point` alike. None is itself differentiated.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count, islice
from typing import Any, TypeVar

from gentensor.algebras import complex_plane as plane
from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Node, Value, log_of_two


@dataclass(frozen=True, eq=False)
class Point:
    """A traced complex number. A real operand leaves the sign of a zero `im` as it is."""

    re: Node
    im: Node

    def __add__(self, other: Point | Value) -> Point:
        if isinstance(other, Point):
            return Point(self.re + other.re, self.im + other.im)
        return Point(self.re + other, self.im)

    def __mul__(self, other: Point | Value) -> Point:
        if isinstance(other, Point):
            a, b = self, other
            return Point(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
        return Point(self.re * other, self.im * other)

    __radd__, __rmul__ = __add__, __mul__


Number = TypeVar("Number", Node, Point)
"""A traced real or a `Point`: a formula gives the kind that it takes."""


def _call(name: str, x: Number) -> Number:
    if isinstance(x, Point):
        return Point(*getattr(plane, name)(x.re, x.im))
    real: Node = getattr(gt, name)(x)
    return real


def _size(x: Point | Node) -> Node:
    """That of the larger part."""
    return gt.maximum(abs(x.re), abs(x.im)) if isinstance(x, Point) else abs(x)


def _zero_where(condition: Node, x: Number) -> Number:
    if isinstance(x, Point):
        return Point(gt.where(condition, 0, x.re), gt.where(condition, 0, x.im))
    return gt.where(condition, 0, x)


def _inverse(x: Number) -> Number:
    if not isinstance(x, Point):
        return 1 / x
    size = _size(x)
    scale = gt.unit_scale(size)
    a, b = x.re * scale, x.im * scale
    norm = a * a + b * b
    re, im = a / norm * scale, -b / norm * scale
    re, im = gt.where(size == 0, math.inf, re), gt.where(size == 0, 0, im)
    return _zero_where(size == math.inf, Point(re, im))


@dataclass(frozen=True)
class Function:
    """An analytic function that is real on part of the real line. `others` are its parameters."""

    name: str

    def at(self, z: Point, order: int, *others: Node | Point) -> Point:
        """The derivative of this order, or for order 0 the value."""
        return self.derivative(z, order, *others) if order else _call(self.name, z)

    def derivative(self, x: Number, order: int, *others: Node | Point) -> Number:
        """The derivative of an order from 1 up."""
        raise NotImplementedError

    def taylor(self, a: Node, order: int, step: Node, *others: Node) -> Iterator[Node]:
        """The coefficients of that derivative at `a + step * t`, in rising powers of t."""
        raise NotImplementedError

    def radius(self, a: Node, *others: Node) -> Node | float:
        """A distance from a over which those coefficients hardly grow. It is negative on a cut."""
        raise NotImplementedError

    def by_parameter(self) -> Function:
        """The derivative by the parameter, for a function that has one."""
        raise NotImplementedError


@dataclass(frozen=True)
class _Entire(Function):
    """Its derivatives are the functions of `cycle` in turn, with these signs, times powers."""

    cycle: tuple[tuple[int, str], ...]
    rate: Fraction = Fraction(1)

    def derivative(self, x: Number, order: int, *others: Node | Point) -> Number:
        sign, name = self.cycle[(order - 1) % len(self.cycle)]
        factor = sign * self.rate**order
        return _call(name, x) if factor == 1 else _call(name, x) * factor

    def taylor(self, a: Node, order: int, step: Node, *others: Node) -> Iterator[Node]:
        weight: Node | Fraction | int = 1
        for n in count():
            yield self.derivative(a, order + n) * weight
            weight = weight * step * Fraction(1, n + 1)

    def radius(self, a: Node, *others: Node) -> Node | float:
        return 4


@dataclass(frozen=True)
class _Tangent(Function):
    """y' = 1 + sign * y², which is taken as 1 / cosine² so that the tails keep their digits."""

    cosine: str
    sign: int

    def _series(self, x: Number, step: Node | int) -> Iterator[Number]:
        secant = _inverse(_call(self.cosine, x))
        terms = [_call(self.name, x), secant * secant * step]
        yield from terms
        for n in count(1):
            pairs = [terms[k] * terms[n - k] for k in range(n // 2 + 1)]
            if n % 2 == 0:
                pairs[-1] = pairs[-1] * 0.5
            terms.append(sum(pairs[1:], pairs[0]) * step * Fraction(2 * self.sign, n + 1))
            yield terms[-1]

    def derivative(self, x: Number, order: int, *others: Node | Point) -> Number:
        return next(islice(self._series(x, 1), order, None)) * math.factorial(order)

    def taylor(self, a: Node, order: int, step: Node, *others: Node) -> Iterator[Node]:
        scale = (1 / step) ** order
        for n, term in enumerate(islice(self._series(a, step), order, None)):
            yield term * scale * math.perm(n + order, order)

    def radius(self, a: Node, *others: Node) -> Node | float:
        return abs(gt.cos(a)) if self.sign > 0 else 1.5


@dataclass(frozen=True)
class _Inverse(Function):
    """Its slope g is a multiple of (1 + sign * x²) ** exponent, so each derivative of g follows
    from the two before it."""

    sign: int
    exponent: Fraction

    def _quadratic(self, x: Number) -> tuple[Number, Node]:
        """(1 + sign * x²) * scale², and that scale."""
        scale = gt.unit_scale(gt.maximum(_size(x), 1))
        x = x * scale
        if not isinstance(x, Point):
            return (scale * scale + x * x if self.sign > 0 else (scale - x) * (scale + x)), scale
        minus, plus = (x.im, x.re) if self.sign > 0 else (x.re, x.im)
        re = (scale - minus) * (scale + minus) + plus * plus
        return Point(re, 2 * self.sign * x.re * x.im), scale

    def _slope(self, x: Number) -> Number:
        if self.name == "acosh":
            return _inverse(_call("sqrt", x + -1) * _call("sqrt", x + 1))
        quadratic, scale = self._quadratic(x)
        if self.exponent == -1:
            return _inverse(quadratic) * scale * scale
        return _inverse(_call("sqrt", quadratic)) * (-scale if self.name == "acos" else scale)

    def _series(self, x: Number, order: int, step: Node | int) -> Iterator[Number]:
        quadratic, scale = self._quadratic(x)
        inverse = _inverse(quadratic)
        term, before = self._slope(x), None
        last_stride, last_divisor = scale, 1
        for k in count():
            # Up to the order asked for, the terms are plain derivatives.
            stride, divisor = scale, 1
            if k + 1 >= order:
                yield term
                stride, divisor = step * scale, k + 2 - order
            factor = 2 * self.sign * (self.exponent - k) / divisor
            after = x * scale * inverse * stride * factor * term
            if before is not None:
                factor = self.sign * k * (2 * self.exponent - k + 1) / (divisor * last_divisor)
                after = after + inverse * (stride * last_stride) * factor * before
            term, before, last_stride, last_divisor = after, term, stride, divisor

    def derivative(self, x: Number, order: int, *others: Node | Point) -> Number:
        return _zero_where(_size(x) == math.inf, next(self._series(x, order, 1)))

    def taylor(self, a: Node, order: int, step: Node, *others: Node) -> Iterator[Node]:
        return self._series(a, order, step)

    def radius(self, a: Node, *others: Node) -> Node | float:
        if self.sign > 0:
            return gt.maximum(abs(a), 1)
        return a - 1 if self.name == "acosh" else 1 - abs(a)


@dataclass(frozen=True)
class _Binomial(Function):
    """A logarithm or a square root: its slope is a multiple of (x + offset) ** exponent."""

    exponent: Fraction
    offset: int = 0

    def _base(self, x: Number) -> Number:
        return x + self.offset if self.offset else x

    def derivative(self, x: Number, order: int, *others: Node | Point) -> Number:
        inverse = _inverse(self._base(x))
        result = inverse if self.exponent == -1 else _inverse(_call("sqrt", x)) * 0.5
        for k in range(order - 1):
            result = result * inverse * (self.exponent - k)
        return result

    def taylor(self, a: Node, order: int, step: Node, *others: Node) -> Iterator[Node]:
        term, ratio = self.derivative(a, order), step / self._base(a)
        for n in count():
            yield term
            term = term * ratio * ((self.exponent + 1 - order - n) / (n + 1))

    def radius(self, a: Node, *others: Node) -> Node | float:
        return self._base(a)


@dataclass(frozen=True)
class Power(Function):
    """x ** p * log(x) ** logs, which is the power's derivative of order `logs` by p.

    Each derivative by x is a power of x times a polynomial in log x.
    """

    logs: int = 0

    @staticmethod
    def _next(polynomial: list[Any], exponent: Node | Point) -> list[Any]:
        """The polynomial in the derivative of x ** exponent times this one."""
        result = [coefficient * exponent for coefficient in polynomial]
        for n in range(1, len(polynomial)):
            result[n - 1] = result[n - 1] + n * polynomial[n]
        return result

    def _polynomial(self, order: int, exponent: Node | Point) -> list[Any]:
        polynomial: list[Any] = [*[0] * self.logs, 1]
        for k in range(order):
            polynomial = self._next(polynomial, exponent + -k)
        return polynomial

    @staticmethod
    def _term(power: Number, polynomial: list[Any], x: Number) -> Number:
        """Their product, in which a factor that is 0 absorbs an infinite one."""
        total, vanishes = polynomial[-1], _size(polynomial[-1]) == 0
        for coefficient in reversed(polynomial[:-1]):
            total = _zero_where(vanishes, total * _call("log", x)) + coefficient
            vanishes = vanishes & (_size(coefficient) == 0)
        term: Number = _zero_where(vanishes | (_size(power) == 0), power * total)
        return term

    @classmethod
    def _power(cls, x: Any, exponent: Any, order: int) -> Any:
        """x ** (exponent - order)."""
        lowered = exponent + -order if order else exponent
        if isinstance(exponent, Point):
            return Point(*plane.complex_power(x.re, x.im, lowered.re, lowered.im))
        if order > 1 and exponent.type.wide:
            # A wide power is so long that a kernel has no room for one of each order.
            quotient = cls._power(x, exponent, order - 1) * _inverse(x)
            of_zero = gt.where(lowered < 0, math.inf, gt.where(lowered == 0, 1, 0))
            return _zero_where(_size(x) == 0, quotient) + gt.where(_size(x) == 0, of_zero, 0)
        return Point(*plane.power(x.re, x.im, lowered)) if isinstance(x, Point) else x**lowered

    def at(self, z: Point, order: int, *others: Node | Point) -> Point:
        (exponent,) = others
        result: Point = self._power(z, exponent, order)
        if order or self.logs:
            result = self._term(result, self._polynomial(order, exponent), z)
        if self.logs and not order:  # As for reals, 0 ** p counts as constant in p at p = 0.
            result = _zero_where((_size(z) == 0) & (_size(exponent) == 0), result)
        return result

    def taylor(self, a: Node, order: int, step: Node, *others: Node) -> Iterator[Node]:
        (exponent,) = others
        power, polynomial = self._power(a, exponent, order), self._polynomial(order, exponent)
        first = self._term(power, polynomial, a)
        yield first
        polynomial = [gt.absorbing_product(coefficient, power) for coefficient in polynomial]
        ratio = step / a
        for n in count(1):
            polynomial = self._next(polynomial, exponent - (order + n - 1))
            polynomial = [coefficient * (ratio * Fraction(1, n)) for coefficient in polynomial]
            term = polynomial[-1]
            for coefficient in reversed(polynomial[:-1]):
                term = term * gt.log(a) + coefficient
            # At 0 the step is 1, and the series has one term or none.
            sole = 0 if self.logs else math.perm(order + n, order)
            yield gt.where(a == 0, gt.where(exponent == order + n, sole, 0 * first), term)

    def radius(self, a: Node, *others: Node) -> Node | float:
        (exponent,) = others
        distance = a if self.logs else gt.where(plane.is_whole(exponent), abs(a), a)
        return distance / gt.maximum(abs(exponent) * 0.5, 1)

    def by_parameter(self) -> Function:
        return replace(self, logs=self.logs + 1)


_HALF = Fraction(1, 2)

FUNCTIONS: dict[str, Function] = {
    function.name: function
    for function in (
        _Entire("exp", ((1, "exp"),)),
        _Entire("expm1", ((1, "exp"),)),
        _Entire("exp2", ((1, "exp2"),), log_of_two().limit_denominator(1 << 256)),
        _Entire("sin", ((1, "cos"), (-1, "sin"), (-1, "cos"), (1, "sin"))),
        _Entire("cos", ((-1, "sin"), (-1, "cos"), (1, "sin"), (1, "cos"))),
        _Entire("sinh", ((1, "cosh"), (1, "sinh"))),
        _Entire("cosh", ((1, "sinh"), (1, "cosh"))),
        _Tangent("tan", "cos", 1),
        _Tangent("tanh", "cosh", -1),
        _Inverse("asin", -1, -_HALF),
        _Inverse("acos", -1, -_HALF),
        _Inverse("acosh", -1, -_HALF),
        _Inverse("asinh", 1, -_HALF),
        _Inverse("atan", 1, Fraction(-1)),
        _Inverse("atanh", -1, Fraction(-1)),
        _Binomial("log", Fraction(-1)),
        _Binomial("log1p", Fraction(-1), offset=1),
        _Binomial("sqrt", -_HALF),
        Power("power"),
    )
}
