"""Mathematical constants, as fractions with more digits than any scalar holds."""

import math
from fractions import Fraction
from functools import cache

_CONSTANT_BITS = 2400


def _inverse_tangent(n: int, sign: int) -> Fraction:
    """atan(1 / n) for a sign of -1, and atanh(1 / n) for +1."""
    one, terms = 1 << _CONSTANT_BITS, range(int(_CONSTANT_BITS / math.log2(n * n)) + 1)
    return Fraction(sum(sign**k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in terms), one)


@cache
def pi() -> Fraction:
    return 16 * _inverse_tangent(5, -1) - 4 * _inverse_tangent(239, -1)  # Machin's formula


@cache
def root_of_pi() -> Fraction:
    return Fraction(math.isqrt(int(pi() * 4**_CONSTANT_BITS)), 2**_CONSTANT_BITS)


@cache
def natural_logarithm(n: int) -> Fraction:
    """That of 2 or of 10."""
    two = 2 * _inverse_tangent(3, 1)
    return {2: two, 10: 3 * two + 2 * _inverse_tangent(9, 1)}[n]
