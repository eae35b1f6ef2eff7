"""Roots of unity in a bilinear algebra over floats, to more digits than its scalar has.

The powers of a rounded root drift, by its error times the exponent. So Newton's method first takes
it to the true root beside it, in decimals, by the algebra's table.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from gentensor._engine import tracing
from gentensor._ops.reducing.addition import Kind, addition_of
from gentensor.algebras.protocol.families import components_of, holds_bounds, identity_element
from gentensor.algebras.protocol.kinship import Families
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.fft._powers import Cycle, by_squaring, vanishing_sums
from gentensor.kernels.analysis.linearity import Table, bilinear_table
from gentensor.kernels.scalar.scalars import FLOAT32, FLOAT64, ScalarType, exact, type_of

Vector: TypeAlias = tuple[Decimal, ...]

_SPARE_DIGITS = 25
"""Beyond those of the scalar, so many are kept, and as many again are computed."""

_NEWTON_STEPS = 12

_ROUNDINGS = 256
"""By how many roundings of its own scalar a given root may miss the true one."""


def without_bounds(families: Families) -> Families:
    """The nesting over the reals that its intervals enclose, if it has any."""
    return families[:-1] if holds_bounds(families) else families


@remembered
def table_of(layout: Layout) -> Table | None:
    """That of the product, if elements add by component and multiply bilinearly."""
    if layout.has_integers or layout.scalar.objects or addition_of(layout).kind is not Kind.LINEAR:
        return None
    product = tracing.trace_product(None, layout, layout)
    return bilinear_table(product.graph) if product.outputs == (layout,) else None


def _one(families: Families) -> list[Fraction]:
    return [Fraction(exact(c)) for c in components_of(identity_element(families, "one"))]


@remembered
def unit_of(layout: Layout) -> tuple[Families, int] | None:
    """The i: the first basis element that squares to -1, in the fewest outer levels with one."""
    for depth in range(1, len(layout.families) + 1):
        families = layout.families[:depth]
        table = table_of(layout_for(families, FLOAT64))
        if table is None or families[-1].one is None:
            return None
        squares: dict[int, dict[int, Fraction]] = {}
        for i, j, k, constant in table.entries:
            if i == j:
                squares.setdefault(i, {})[k] = constant
        minus_one = {k: -c for k, c in enumerate(_one(families)) if c}
        if units := [i for i, square in squares.items() if square == minus_one]:
            return families, min(units)
    return None


class Decimals:
    """The arithmetic of an algebra, for powers that will be rounded to `scalar`."""

    def __init__(self, families: Families, scalar: ScalarType) -> None:
        digits = _SPARE_DIGITS - round(math.log10(min(scalar.epsilon, FLOAT64.epsilon)))
        self._context = Context(digits + _SPARE_DIGITS, traps=[])
        self._last_place = Decimal(f"1e-{digits}")
        self._layout = layout_for(families, FLOAT64)
        table = table_of(self._layout)
        assert table is not None
        self._entries = [(i, j, k, self.vector([c])[0]) for i, j, k, c in table.entries]
        self.one = self.vector(_one(families))

    def vector(self, numbers: Sequence[object]) -> Vector:
        """From finite reals of any type."""
        return tuple(self._context.divide(*exact(x).as_integer_ratio()) for x in numbers)

    def times(self, a: Vector, b: Vector) -> Vector:
        product = [Decimal(0)] * len(a)
        with localcontext(self._context):
            for i, j, k, constant in self._entries:
                if a[i] and b[j]:
                    product[k] += constant * a[i] * b[j]
        return tuple(product)

    def element(self, x: Vector) -> object:
        """Without the last digits, so that a 0 or a 1/2 is exactly that."""
        rounded = (c.quantize(self._last_place, context=self._context) for c in x)
        return self._layout.build(list(map(Fraction, rounded)))

    def polished(self, root: Vector, n: int) -> Vector | None:
        """The solution of `x ** n == 1` that is beside `root`, if there is one."""
        with localcontext(self._context):
            for _ in range(_NEWTON_STEPS):
                error = _minus(by_squaring(root, n, self.times), self.one)
                if _size(error) < self._last_place * n / 10**15:
                    return root
                root = _minus(root, tuple(c / n for c in self.times(root, error)))
        return None

    def is_principal(self, root: Vector, n: int) -> bool:
        with localcontext(self._context):
            sums = vanishing_sums(root, n, self.one, self.plus, self.times)
            return all(_size(total) < self._last_place * n for total in sums)

    def plus(self, a: Vector, b: Vector) -> Vector:
        return tuple(map(self._context.add, a, b))

    def is_near(self, a: Vector, b: Vector, tolerance: float) -> bool:
        with localcontext(self._context):
            return _size(_minus(a, b)) <= _size(b) * Decimal.from_float(tolerance)

    def regroups(self, root: Vector) -> bool:
        """Whether `(x * u) * v == x * (u * v)` for powers u and v of the root, on both sides.

        It is linear in x, so one x whose components have nothing in common stands for all.
        """
        x = tuple(self._context.ln(n + self._context.exp(1)) for n in range(len(root)))
        times, power, tolerance = self.times, root, float(self._last_place)
        for _ in root:  # So many powers span all the others.
            following = times(power, root)
            right = self.is_near(times(times(x, power), root), times(x, following), tolerance)
            left = self.is_near(times(root, times(power, x)), times(following, x), tolerance)
            if not (right and left):
                return False
            power = following
        return True

    def cycle(self, root: Vector, n: int, like: Layout) -> Cycle[Vector]:
        """Beside intervals, the powers are intervals too."""
        own = like if holds_bounds(like.families) else self._layout.over(like.scalar)
        return Cycle(own, n, root, self.one, self.times, self.element)


def _minus(a: Vector, b: Vector) -> Vector:
    return tuple(x - y for x, y in zip(a, b, strict=True))


def _size(x: Vector) -> Decimal:
    return sum(map(abs, x), Decimal(0))


def near_default(numbers: Decimals, unit: int, n: int) -> Vector:
    """`exp(-2 pi i / n)`, to the digits of a float64."""
    z = cmath.exp(-2j * math.pi / n)
    return numbers.vector(
        [z.real * float(c) + z.imag * (k == unit) for k, c in enumerate(numbers.one)]
    )


def tolerance_of(components: Sequence[object]) -> float:
    """How far off a given root may be. Python's floats may have been read from float32."""
    with np.errstate(over="ignore"):
        is_narrow = all(exact(np.float32(float(exact(c)))) == exact(c) for c in components)
    kinds = [kind[0] for kind in map(type_of, components) if kind and not kind[0].is_half]
    return _ROUNDINGS * max(x.epsilon for x in [*kinds, FLOAT32 if is_narrow else FLOAT64])
