"""Multivectors in which only some blades are present, for formulas that need no others."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import ClassVar, Protocol, TypeVar

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Condition, Value

Blade = tuple[int, ...]
"""A product of generators, by their numbers from 1 up."""


class Graded(Value, Protocol):
    """An element of a Clifford algebra, which has one field for each of its `blades`."""

    squares: ClassVar[tuple[int, ...]]
    blades: ClassVar[list[Blade]]


G = TypeVar("G", bound=Graded)


@cache
def blade_product(a: Blade, b: Blade, squares: tuple[int, ...]) -> tuple[int, Blade]:
    """The sign, which is 0 if the two share a null generator, and the blade."""
    swaps = sum(x > y for x in a for y in b)
    sign = (-1) ** swaps * math.prod(squares[x - 1] for x in a if x in b)
    return sign, tuple(sorted(set(a) ^ set(b)))


def _commute(a: Blade, b: Blade) -> bool:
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
        return algebra(*(self.parts.get(blade, 0) for blade in algebra.blades))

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
        return self.without(2, 3, 6) - self.grades(2, 3, 6)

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

    def dot(self, other: Blades) -> Value:
        """The scalar part of the product."""
        return self.times(other, 0).scalar

    def symmetric(self, other: Blades) -> Blades:
        """Half of `a b + b a`."""
        return self._product(other, lambda a, b, blade: _commute(a, b))

    def squared(self) -> Blades:
        """The square, in which pairs of blades either cancel or count twice."""
        pairs = self._product(self, lambda a, b, blade: a < b and _commute(a, b))
        return pairs + pairs + self.times(self, 0)

    def antisymmetric(self, other: Blades) -> Blades:
        """Half of `a b - b a`."""
        return self._product(other, lambda a, b, blade: not _commute(a, b))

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
