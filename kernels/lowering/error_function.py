"""The two polynomials that make up `erf`, worked out for any precision when they are first needed.

Near 0 it is a Taylor series. Beyond that it is 1 - exp(-x²) p(t), where t = (x - c) / (x + c), and
p interpolates at Chebyshev points.
"""

from __future__ import annotations

import math
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import cache

from gentensor.kernels.lowering.expansions import Expansion, limbs_for, series
from gentensor.kernels.scalar.constants import root_of_pi
from gentensor.kernels.scalar.nodes import apply

START_OF_TAIL = 1

_BITS_PER_POINT = 3.2
"""A little less than each point of interpolation gains, as measured from 28 to 110 bits."""


def end_of_tail(bits: int) -> float:
    """Beyond it, `erf` is 1 to so many bits."""
    return math.sqrt(bits * math.log(2))


def _taylor_coefficient(n: int) -> Fraction:
    return Fraction((-1) ** n, math.factorial(n) * (2 * n + 1))


def near_zero(x: Expansion, bits: int) -> Expansion:
    """erf(x), up to `START_OF_TAIL`."""
    return x * (series(x * x, _taylor_coefficient, START_OF_TAIL**2, bits) * (2 / root_of_pi()))


def _exact_scaled_complement(x: Decimal) -> Decimal:
    """exp(x²) (1 - erf(x)), by a series of positive terms for exp(x²) erf(x)."""
    total, term, odd = Decimal(0), x, 1
    while total + term != total:
        odd += 2
        total, term = total + term, term * 2 * x * x / odd
    return (x * x).exp() - 2 * total * root_of_pi().denominator / root_of_pi().numerator


def _through(points: list[Decimal], values: list[Decimal]) -> list[Decimal]:
    """The coefficients of the polynomial with these values, by Newton's divided differences."""
    differences = list(values)
    for gap in range(1, len(points)):
        for n in reversed(range(gap, len(points))):
            differences[n] = (differences[n] - differences[n - 1]) / (points[n] - points[n - gap])
    coefficients: list[Decimal] = []
    for point, difference in zip(points[::-1], differences[::-1], strict=True):
        pairs = zip([difference, *coefficients], [*coefficients, Decimal(0)], strict=True)
        coefficients = [lower - point * own for lower, own in pairs]
    return coefficients


@cache
def _tail(bits: int) -> tuple[float, float, list[Fraction]]:
    """c, the largest size of t, and the coefficients of p."""
    centre = math.sqrt(START_OF_TAIL * end_of_tail(bits))
    radius = (centre - START_OF_TAIL) / (centre + START_OF_TAIL)
    count = math.ceil(bits / _BITS_PER_POINT)
    with localcontext(Context(prec=bits + 20)):  # The difference loses about 0.3 digits a bit.
        points = [Decimal(radius * math.cos(math.pi * (n + 0.5) / count)) for n in range(count)]
        values = [_exact_scaled_complement(Decimal(centre) * (1 + t) / (1 - t)) for t in points]
        return centre, radius, list(map(Fraction, _through(points, values)))


def scaled_complement(x: Expansion, bits: int) -> Expansion:
    """exp(x²) (1 - erf(x)), from `START_OF_TAIL` to `end_of_tail`.

    Horner's rule takes only as many limbs for each term as its size and the later ones' call for.
    """
    centre, radius, coefficients = _tail(bits)
    t = (x - centre) / (x + centre)
    total, length = Expansion.of(coefficients[-1], 1), 1
    for n, coefficient in reversed(list(enumerate(coefficients[:-1]))):
        length = max(length, limbs_for(bits + math.log2(abs(coefficient) * radius**n)))
        if length == 1:
            total = Expansion([apply("fma", total.head, t.head, coefficient)], 1)
        else:
            total = Expansion.of(total, length) * t + coefficient
    return Expansion.of(total, x.length)
