"""An analytic function f of a + v, with derivative rules that hold to every order.

With L the length of the vector v, it is U + v * V, where U = Re f(a + i L) and
V = Im f(a + i L) / L. The length is not smooth at 0, but U and V are smooth in L², so they are
differentiated by that. Each derivative is a rule's own kind of value again, and is computed
directly: by a recurrence away from the real line, and by a series in L² near it, where the
recurrence would cancel.

To keep everything in range, lengths are measured in a `unit` that counts as a constant. The
variable is then h = L² / (2 * unit), and the rules are written for Q = V * unit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from gentensor.algebras import protocol as gt
from gentensor.algebras.holomorphic import Function, Point
from gentensor.algebras.toolkit import Node, as_traced, with_gradient_of, with_rule

_TERMS = 10
"""Of a series in L². Eight reach the last digit, and the rest allow for growing coefficients."""

Shares = list[Node | None]


@dataclass(frozen=True)
class _ComplexPart:
    """The real or the imaginary part of a derivative of f, in the complex plane."""

    function: Function
    order: int
    imaginary: bool

    def of(self, a: Node, b: Node, *parameter: Node) -> Node:
        """The parameter, if there is one, is a real or the two parts of a complex number."""
        others = [Point(*parameter)] if len(parameter) == 2 else parameter
        value = self.function.at(Point(a, b), self.order, *others)
        return with_rule(value.im if self.imaginary else value.re, self, a, b, *parameter)

    def _cauchy_riemann(self, *args: Node) -> list[Node]:
        """For a part of a slope, the derivatives of that part by a and by b."""
        other = replace(self, imaginary=not self.imaginary).of(*args)
        return [self.of(*args), other if self.imaginary else -other]

    def __call__(self, g: Node, *args: Node) -> Shares:
        slopes = replace(self, order=self.order + 1)._cauchy_riemann(*args)
        if len(args) > 2:
            slopes += replace(self, function=self.function.by_parameter())._cauchy_riemann(*args)
        return [gt.absorbing_product(g, slope) for slope in slopes[: len(args)]]


def in_the_plane(function: Function, a: Node, b: Node, *parameter: Node) -> list[Node]:
    """The two components of f(a + b * i)."""
    return [_ComplexPart(function, 0, part).of(a, b, *parameter) for part in (False, True)]


def _reach(function: Function, a: Node, *others: Node) -> Node | float:
    """The length up to which the series serves."""
    return function.radius(a, *others) * min(gt.epsilon(a) ** (1 / 16), 0.25)


class _Place(NamedTuple):
    """Where f is taken. `length` has the value of L, but its gradient is that of h."""

    a: Node
    length: Node
    unit: Node
    others: tuple[Node, ...]

    @classmethod
    def of(cls, args: Sequence[Node]) -> _Place:
        return cls(args[0], args[1], args[2], tuple(args[3:]))

    @property
    def args(self) -> tuple[Node, ...]:
        return self.a, self.length, self.unit, *self.others

    def in_plane(self, function: Function, order: int) -> Point:
        return function.at(Point(self.a, self.length), order, *self.others)

    def per_unit(self, x: Node) -> Node:
        """On a cut the axis is i, and nothing changes across it."""
        ratio: Node = gt.where(self.length == 0, 0, x / self.unit)
        return ratio


def _shares(g: Node, *slopes: Node | None) -> Shares:
    return [None if slope is None else gt.absorbing_product(g, slope) for slope in slopes]


@dataclass(frozen=True)
class _Real:
    """The derivative of U of some order by a."""

    function: Function
    order: int = 0

    def of(self, place: _Place) -> Node:
        return with_rule(place.in_plane(self.function, self.order).re, self, *place.args)

    def __call__(self, g: Node, *args: Node) -> Shares:
        place, order = _Place.of(args), self.order + 1
        # Under an absorbing product's `where`, a kernel could not skip the series that Q shares.
        by_h = -g * _Factor(self.function, order, 0).of(place)
        by_h = gt.where((g == 0) & (by_h != by_h), 0, by_h)
        rest = [_Real(self.function.by_parameter(), self.order).of(place) for _ in place.others]
        by_a = gt.absorbing_product(g, _Real(self.function, order).of(place))
        return [by_a, by_h, None, *_shares(g, *rest)]


@dataclass(frozen=True)
class _Imaginary:
    """The derivative of c * V of some order by a, where c is a component of v."""

    function: Function
    order: int = 0

    def of(self, place: _Place, c: Node, in_units: Node, on_axis: Node) -> Node:
        """`in_units` is c / unit, and `on_axis` is c / L."""
        im = place.in_plane(self.function, self.order).im
        value = gt.absorbing_product(on_axis, gt.where(im == 0, 0, im))
        return with_rule(value, self, c, in_units, on_axis, *place.args)

    def __call__(self, g: Node, c: Node, in_units: Node, on_axis: Node, *args: Node) -> Shares:
        place, function, order = _Place.of(args), self.function, self.order
        by_c = _Factor(function, order, 0, per_unit=True).of(place)
        by_a = _Imaginary(function, order + 1).of(place, c, in_units, on_axis)
        by_h = gt.absorbing_product(in_units, _Factor(function, order, 1).of(place))
        rest = [
            _Imaginary(function.by_parameter(), order).of(place, c, in_units, on_axis)
            for _ in place.others
        ]
        return _shares(g, by_c, None, None, by_a, by_h, None, *rest)


@dataclass(frozen=True)
class _Factor:
    """A derivative of Q, or with `per_unit` of V, of some orders by a and by h."""

    function: Function
    by_a: int
    by_h: int
    per_unit: bool = False

    def _by_series(self, place: _Place) -> Node:
        """V is the sum over j of (-L²) ** j / (2 j + 1)! times f's derivative of order 2 j + 1."""
        shift = self.by_h + self.per_unit
        order = self.by_a + shift
        powers = range(self.by_h, self.by_h + _TERMS + order // 4)
        series = self.function.taylor(place.a, order, place.unit, *place.others)
        coefficients = list(islice(series, 2 * powers[-1] + 2 - shift))
        terms = []
        for j in powers:
            weight = (-1) ** j * 2**self.by_h * math.perm(j, self.by_h)
            terms.append(
                coefficients[2 * j + 1 - shift] * Fraction(weight, math.perm(2 * j + 1, shift))
            )
        square, rest = (place.length / place.unit) ** 2, terms[-1]
        for term in reversed(terms[1:-1]):
            rest = rest * square + term
        tail: Node = gt.absorbing_product(square, rest)
        return terms[0] + tail

    def _by_recurrence(self, place: _Place, by_a: int, by_h: int) -> Node:
        """From 2 h dQ/dh + Q = unit * dU/da, and dU/dh = -dQ/da."""
        ratio: Node = gt.where(place.length == 0, 1, place.unit / place.length)
        if by_h == 0:
            return place.in_plane(self.function, by_a).im * ratio
        if by_h == 1:
            of_real = place.in_plane(self.function, by_a + 1).re
        else:
            of_real = -self._by_recurrence(place, by_a + 2, by_h - 2)
        lower = place.per_unit(self._by_recurrence(place, by_a, by_h - 1))
        return (of_real - (2 * by_h - 1) * lower) * (ratio * ratio)

    def of(self, place: _Place) -> Node:
        far = self._by_recurrence(place, self.by_a, self.by_h)
        is_near = place.length <= _reach(self.function, place.a, *place.others)
        far = place.per_unit(far) if self.per_unit else far
        return with_rule(gt.where(is_near, self._by_series(place), far), self, *place.args)

    def __call__(self, g: Node, *args: Node) -> Shares:
        place = _Place.of(args)
        by_a, by_h = replace(self, by_a=self.by_a + 1), replace(self, by_h=self.by_h + 1)
        rest = [
            replace(self, function=self.function.by_parameter()).of(place) for _ in place.others
        ]
        return _shares(g, by_a.of(place), by_h.of(place), None, *rest)


def _rule_for_h(g: Node, *args: Node) -> Shares:
    """The arguments are the components of v, and then those of v / unit, which are the slopes."""
    in_units = args[len(args) // 2 :]
    return [*(gt.absorbing_product(slope, g) for slope in in_units), *[None] * len(in_units)]


def _axis(vector: Sequence[Node], length: Node) -> list[Node]:
    """The unit vector, or i for 0. Infinite components count as equal, as they do in `atan2`."""
    share = gt.rsqrt(sum((gt.where(gt.isinf(c), 1, 0) for c in vector), as_traced(0, like=length)))
    limits = [gt.where(gt.isinf(c), gt.where(c < 0, -share, share), 0 * c) for c in vector]
    # With one condition for all components, a kernel skips the limits.
    is_infinite, divisor = length == math.inf, gt.where(length == 0, 1, length)
    axis = [gt.where(is_infinite, at, c / divisor) for at, c in zip(limits, vector, strict=True)]
    return [gt.where(length == 0, 1, axis[0]), *axis[1:]]


def along_its_axis(
    function: Function, a: Node, vector: Sequence[Node], length: Node, *others: Node
) -> list[Node]:
    """The components of f(a + vector), given the vector's length. On a cut, the axis is i."""
    reach = _reach(function, a, *others)
    unit = gt.where(length <= reach, reach, length)
    unit = with_gradient_of(gt.where((unit > 0) & (unit < math.inf), unit, 1), None)
    on_cut = (length == 0) & (reach < 0)
    in_units = [gt.where(on_cut, int(n == 0), c / unit) for n, c in enumerate(vector)]
    axis = _axis(vector, length)
    place = _Place(a, with_rule(length, _rule_for_h, *vector, *in_units), unit, others)
    imaginary = _Imaginary(function)
    return [
        _Real(function).of(place),
        *(imaginary.of(place, *parts) for parts in zip(vector, in_units, axis, strict=True)),
    ]
