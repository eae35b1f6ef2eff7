"""Traced numbers of any precision, each the unevaluated sum of some float64 limbs.

The elementary functions are computed in these, with a limb more than their result needs. The
arithmetic is the cheap kind: its error is small beside the operands, not beside a result that
cancels. Call `normalised` after a cancellation.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import count, takewhile
from typing import TypeAlias

from gentensor.kernels.scalar.nodes import Node, apply, bitcast, constant, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64

Operand: TypeAlias = "Expansion | Node | Fraction | float"

_BITS_PER_LIMB = 50
"""Three of the 53 are left for rounding errors to gather in."""


def limbs_for(bits: float) -> int:
    return math.ceil(bits / _BITS_PER_LIMB)


def two_sum(a: Node, b: Node) -> tuple[Node, Node]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def power_of_two(exponent: Node) -> Node:
    """2 ** exponent, for a whole float in the normal range. The sum has it in its last bits."""
    return bitcast(bitcast(exponent + (2.0**52 + 1023), INT64) << 52, FLOAT64)


class Expansion:
    """At most `length` limbs, largest first."""

    def __init__(self, limbs: Sequence[Node], length: int) -> None:
        self.limbs, self.length = list(limbs[:length]), length

    @classmethod
    def of(cls, value: Operand, length: int) -> Expansion:
        """An expansion, a node or an exact number, in so many limbs."""
        if isinstance(value, Expansion | Node):
            return cls(value.limbs if isinstance(value, Expansion) else [value], length)
        if not value or not math.isfinite(value):
            return cls([constant(value, FLOAT64)], length)
        limbs: list[Node] = []
        rest = Fraction(value)
        while rest and len(limbs) < length:
            limbs.append(constant(float(rest), FLOAT64))
            rest -= Fraction(float(rest))
        return cls(limbs, length)

    @classmethod
    def total(cls, levels: Sequence[Sequence[Node]], length: int) -> Expansion:
        """The sum of terms that are listed by the limb whose size they have."""
        limbs: list[Node] = []
        carried: list[Node] = []
        for level in range(length):
            terms, carried = [*(levels[level] if level < len(levels) else ()), *carried], []
            for term in terms[1:]:
                terms[0], error = two_sum(terms[0], term)
                carried.append(error)
            limbs += terms[:1]
        return cls(limbs, length)

    @property
    def head(self) -> Node:
        return self.limbs[0]

    def each(self, function: Callable[[Node], Node]) -> Expansion:
        return Expansion([function(limb) for limb in self.limbs], self.length)

    def normalised(self) -> Expansion:
        """The same sum, with each limb below an ulp of the one before."""
        limbs = list(self.limbs)
        for _ in limbs[1:]:
            for n in reversed(range(len(limbs) - 1)):
                limbs[n], limbs[n + 1] = two_sum(limbs[n], limbs[n + 1])
        return Expansion(limbs, self.length)

    def tidied(self) -> Expansion:
        """`normalised`, for a sum in which nothing has cancelled."""
        if len(self.limbs) != 2:
            return self.normalised()
        head, tail = self.limbs
        return Expansion([head + tail, tail - (head + tail - head)], self.length)

    def where(self, condition: Node, other: Operand) -> Expansion:
        """`other` where the condition holds, else this."""
        pair = Expansion.of(other, self.length).limbs, self.limbs
        size = max(map(len, pair))
        first, second = ([*limbs, *[0.0] * (size - len(limbs))] for limbs in pair)
        return Expansion(
            [select(condition, *arms) for arms in zip(first, second, strict=True)], self.length
        )

    def scaled(self, exponent: Node) -> Expansion:
        """This times 2 ** exponent, in two steps, so that it reaches both ends of the range."""
        half = apply("rint", exponent * 0.5)
        return self.each(lambda limb: limb * power_of_two(half) * power_of_two(exponent - half))

    def __neg__(self) -> Expansion:
        return self.each(lambda limb: -limb)

    def __abs__(self) -> Expansion:
        return self.where(self.head < 0, -self)

    def __add__(self, other: Operand) -> Expansion:
        theirs = Expansion.of(other, self.length).limbs
        levels = [self.limbs[n : n + 1] + theirs[n : n + 1] for n in range(self.length)]
        return Expansion.total(levels, self.length)

    def plus_larger(self, other: Operand) -> Expansion:
        """The sum with something at least as large. In two limbs, that takes half the work."""
        if self.length != 2:
            return self.__add__(other)
        head, *tail = Expansion.of(other, 2).limbs
        total = head + self.head
        return Expansion([total, sum([*self.limbs[1:], *tail], self.head - (total - head))], 2)

    def __sub__(self, other: Operand) -> Expansion:
        return self + -Expansion.of(other, self.length)

    def __mul__(self, other: Operand) -> Expansion:
        levels: list[list[Node]] = [[] for _ in range(2 * self.length)]
        for i, a in enumerate(self.limbs):
            for j, b in enumerate(Expansion.of(other, self.length).limbs):
                levels[i + j].append(a * b)
                levels[i + j + 1].append(apply("fma", a, b, -(a * b)))
        return Expansion.total(levels, self.length)

    def __truediv__(self, other: Expansion) -> Expansion:
        """Long division, a limb at a time."""
        divisor, rest, digits = other.normalised(), self, []
        for _ in range(self.length):
            rest = rest.normalised()
            digits.append(rest.head / divisor.head)
            rest = rest - divisor * digits[-1]
        return Expansion(digits, self.length)

    def sqrt(self) -> Expansion:
        """Newton's method, which gains a limb at each step."""
        x = self.normalised()
        root = rough = Expansion([apply("sqrt", x.head)], self.length)
        for _ in range(self.length - 1):
            root = root + (x - root * root).normalised().head / (2 * rough.head)
        return root.where(x.head == 0, rough)


def series(
    x: Expansion, coefficient: Callable[[int], Fraction], radius: float, bits: int
) -> Expansion:
    """A power series whose first coefficient is 1, to so many bits for |x| up to `radius`.

    Each term must exceed the sum of the later ones. Horner's rule takes only as many limbs for each
    term as that term's size calls for.
    """
    needed = (bits + math.log2(abs(coefficient(n))) + n * math.log2(radius) for n in count())
    lengths = [limbs_for(own) for own in takewhile(lambda own: own > 0, needed)]
    total = Expansion.of(coefficient(len(lengths) - 1), 1)
    for n, length in reversed(list(enumerate(lengths[:-1]))):
        if length == 1:
            total = Expansion([apply("fma", total.head, x.head, coefficient(n))], 1)
        else:
            total = (Expansion.of(total, length) * x).plus_larger(coefficient(n))
    return Expansion.of(total, x.length)
