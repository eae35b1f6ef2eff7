"""Multivectors in which only some blades are present, for formulas that need no others."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, ClassVar, Protocol, Self, TypeVar

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Condition, Value, nesting_of, whole_of

Blade = tuple[int, ...]
"""A product of generators, by their numbers from 1 up."""


class Graded(Value, Protocol):
    """An element of a Clifford algebra or a subspace of one, with a field for each blade."""

    squares: ClassVar[tuple[int, ...]]
    blades: ClassVar[list[Blade]]

    def __add__(self, other: object, /) -> Self: ...
    def __radd__(self, other: object, /) -> Self: ...
    def __sub__(self, other: object, /) -> Self: ...
    def __mul__(self, other: object, /) -> Self: ...
    def __truediv__(self, other: object, /) -> Self: ...
    def __pow__(self, other: object, /) -> Self: ...


G = TypeVar("G", bound=Graded)


REVERSED = (2, 3, 6, 7)
"""The grades whose blades change sign when their generators are taken in the opposite order."""

CONJUGATED = (1, 2, 5, 6)
"""Those that Clifford's conjugate negates."""


def algebra_of(x: object) -> type[Graded]:
    """The outermost algebra of an element or a tensor."""
    return nesting_of(x)[0]


def name_of(blade: Blade) -> str:
    return f"e{''.join(map(str, blade))}" if blade else "s"


def spanned(algebra: object, blades: Iterable[Blade]) -> Any:
    """The subspace of some blades of an algebra, or of its scalars if there are none."""
    return _spanned(whole_of(algebra), frozenset(blades) or frozenset([()]))


@cache
def _spanned(whole: type[Graded], blades: frozenset[Blade]) -> Any:
    return whole if len(blades) == len(whole.blades) else gt.subspace(whole, map(name_of, blades))


@cache
def generated(algebra: type[Graded]) -> Any:
    """The least subspace that holds the scalars and all products of a subspace's elements."""
    if whole_of(algebra) is algebra:
        return algebra
    found: set[Blade] = {()}
    last = {*found}
    while last:
        products = (blade_product(a, b, algebra.squares) for a in last for b in algebra.blades)
        last = {blade for sign, blade in products if sign} - found
        found |= last
    return spanned(algebra, found)


@cache
def blade_product(a: Blade, b: Blade, squares: tuple[int, ...]) -> tuple[int, Blade]:
    """The sign, which is 0 if the two share a null generator, and the blade."""
    swaps = sum(x > y for x in a for y in b)
    sign = (-1) ** swaps * math.prod(squares[x - 1] for x in a if x in b)
    return sign, tuple(sorted(set(a) ^ set(b)))


def commute(a: Blade, b: Blade) -> bool:
    return (len(a) * len(b) - len(set(a) & set(b))) % 2 == 0


@dataclass(frozen=True)
class Blades:
    """A sum of blades with real coefficients. A blade that is absent costs no arithmetic."""

    squares: tuple[int, ...]
    parts: dict[Blade, Value]

    @classmethod
    def of(cls, x: Graded) -> Blades:
        return cls(x.squares, dict(zip(x.blades, gt.fields_of(x), strict=True)))

    def element(self, algebra: type[G]) -> G:
        """In that algebra or subspace, which is widened if it lacks some of the blades."""
        wider: type[G] = spanned(algebra, {*algebra.blades, *self.parts})
        return wider(*(self.parts.get(blade, 0) for blade in wider.blades))

    def least(self, algebra: object) -> Any:
        """In the least subspace of an algebra that has these blades."""
        return self.element(spanned(algebra, self.parts))

    def basis(self, grade: int) -> list[Blades]:
        """Each of the algebra's blades of one grade."""
        words = itertools.combinations(range(1, len(self.squares) + 1), grade)
        return [Blades(self.squares, {word: 1}) for word in words]

    def number(self, value: Value) -> Blades:
        return Blades(self.squares, {(): value})

    def _kept(self, keep: Callable[[Blade], bool]) -> Blades:
        return Blades(self.squares, {b: c for b, c in self.parts.items() if keep(b)})

    def _each(self, function: Callable[[Value], Value]) -> Blades:
        return Blades(self.squares, {b: function(c) for b, c in self.parts.items()})

    def grades(self, *grades: int) -> Blades:
        return self._kept(lambda blade: len(blade) in grades)

    def without(self, *grades: int) -> Blades:
        return self._kept(lambda blade: len(blade) not in grades)

    @property
    def scalar(self) -> Value:
        return self.parts.get((), 0)

    def null_generators(self, blade: Blade) -> int:
        return sum(not self.squares[n - 1] for n in blade)

    @property
    def body(self) -> Blades:
        """The blades that have no null generator. Of a motor, that is the rotation."""
        return self._kept(lambda blade: not self.null_generators(blade))

    @property
    def largest(self) -> Value:
        """The size of the largest coefficient."""
        return reduce(gt.maximum, map(abs, self.parts.values()), 0)

    @property
    def is_zero(self) -> Condition:
        is_zero: Condition = self.largest == 0
        return is_zero

    def reverse(self) -> Blades:
        return self.without(*REVERSED) - self.grades(*REVERSED)

    def without_null_generators(self) -> Blades:
        """The same coefficients, in the algebra where the null generators square to +1."""
        return replace(self, squares=tuple(square or 1 for square in self.squares))

    def __neg__(self) -> Blades:
        return self._each(operator.neg)

    def __add__(self, other: Blades | Value) -> Blades:
        parts = dict(self.parts)
        addend = other if isinstance(other, Blades) else self.number(other)
        for blade, c in addend.parts.items():
            parts[blade] = parts[blade] + c if blade in parts else c
        return Blades(self.squares, parts)

    def __sub__(self, other: Blades | Value) -> Blades:
        return self + -other

    def __mul__(self, other: Blades | Value) -> Blades:
        if isinstance(other, Blades):
            return self._product(other, lambda a, b, blade: True)
        return self._each(lambda c: c * other)

    def __truediv__(self, divisor: Value) -> Blades:
        return self._each(lambda c: c / divisor)

    def times(self, other: Blades, *grades: int) -> Blades:
        """Some grades of the product."""
        return self._product(other, lambda a, b, blade: len(blade) in grades)

    def outer(self, other: Blades) -> Blades:
        return self._product(other, lambda a, b, blade: len(blade) == len(a) + len(b))

    def inner(self, other: Blades) -> Blades:
        return self._product(other, lambda a, b, blade: len(blade) == abs(len(a) - len(b)))

    def left_contraction(self, other: Blades) -> Blades:
        return self._product(other, lambda a, b, blade: len(blade) == len(b) - len(a))

    def right_contraction(self, other: Blades) -> Blades:
        return self._product(other, lambda a, b, blade: len(blade) == len(a) - len(b))

    def _complement(self, on_the_right: bool) -> Blades:
        """For each blade the one that wedges with it, on that side, to the pseudoscalar."""
        parts = {}
        for blade, c in self.parts.items():
            rest = tuple(n for n in range(1, len(self.squares) + 1) if n not in blade)
            pair = (blade, rest) if on_the_right else (rest, blade)
            parts[rest] = c if blade_product(*pair, self.squares)[0] > 0 else -c
        return Blades(self.squares, parts)

    def regressive(self, other: Blades) -> Blades:
        """It goes through complements, which need no metric, and not through `dual`."""
        return self._complement(True).outer(other._complement(True))._complement(False)

    def dual(self) -> Blades:
        """The quotient by the pseudoscalar, in which null generators count as squaring to +1."""
        metric, whole = self.without_null_generators().squares, (*range(1, len(self.squares) + 1),)
        square, parts = blade_product(whole, whole, metric)[0], {}
        for blade, c in self.parts.items():
            sign, rest = blade_product(blade, whole, metric)
            parts[rest] = c if sign == square else -c
        return Blades(self.squares, parts)

    def dot(self, other: Blades) -> Value:
        """The scalar part of the product."""
        return self.times(other, 0).scalar

    def symmetric(self, other: Blades) -> Blades:
        """Half of `a b + b a`."""
        return self._product(other, lambda a, b, blade: commute(a, b))

    def squared(self) -> Blades:
        """The square, in which pairs of blades either cancel or count twice."""
        pairs = self._product(self, lambda a, b, blade: a < b and commute(a, b))
        return pairs + pairs + self.times(self, 0)

    def antisymmetric(self, other: Blades) -> Blades:
        """Half of `a b - b a`."""
        return self._product(other, lambda a, b, blade: not commute(a, b))

    def _product(self, other: Blades, keep: Callable[[Blade, Blade, Blade], bool]) -> Blades:
        parts: dict[Blade, Value] = {}
        for (a, x), (b, y) in itertools.product(self.parts.items(), other.parts.items()):
            sign, blade = blade_product(a, b, self.squares)
            if not (sign and keep(a, b, blade)):
                continue
            if blade in parts:
                parts[blade] = parts[blade] + x * y if sign > 0 else parts[blade] - x * y
            else:
                parts[blade] = x * y if sign > 0 else -(x * y)
        return Blades(self.squares, parts)


def choose(condition: Condition, first: Blades, second: Blades) -> Blades:
    """`gt.where`, blade by blade."""
    parts = {
        blade: gt.where(condition, first.parts.get(blade, 0), second.parts.get(blade, 0))
        for blade in first.parts | second.parts
    }
    return Blades(first.squares, parts)


def half(bivector: Blades, unit: Blades) -> Blades:
    """The part b of a bivector with `unit * b = b`, for a 4-vector that squares to 1."""
    turned = unit.times(bivector, 2)
    return (unit.times(turned, 2) + turned) / 2
