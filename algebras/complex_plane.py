"""The values of the elementary functions at a + b * i, as pairs of traced reals.

Infinities, NaN and the signs of zeros are those of C99's Annex G. Where it leaves a sign open,
they are those of `cmath`, or NumPy's where that raises. These formulas are never differentiated:
`holomorphic.py` has the derivatives.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Condition, Node, has_minus_sign, log_of_two, pi

Pair = tuple[Node, Node]
Constant = float | Fraction

_SHRINK, _GROW = -8, 64
"""The even powers of two that bring a huge size, and a subnormal one, well into the range."""


def with_sign_of(x: Node, size: Node | float) -> Node:
    """`size`, negated if x has a minus sign."""
    signed: Node = gt.where(has_minus_sign(x), -size, size)
    return signed


def is_whole(x: Node) -> Node:
    whole: Node = gt.round(x) == x
    return whole


def _is_finite(x: Node) -> Node:
    return abs(x) < math.inf


def _either_is_infinite(a: Node, b: Node) -> Condition:
    return gt.isinf(a) | gt.isinf(b)


def _largest(x: Node) -> float:
    return math.inf if x.type.objects else float(np.finfo(x.type.dtype).max)


class Moderation(NamedTuple):
    """A power of two, 2 ** k, that keeps a size from overflowing or being subnormal. Mostly 1."""

    huge: Node
    subnormal: Node

    def _either(self, if_huge: Constant, if_subnormal: Constant, otherwise: Constant) -> Node:
        unless_huge: Node = gt.where(self.subnormal, if_subnormal, otherwise)
        return gt.where(self.huge, if_huge, unless_huge)

    def to_the(self, exponent: float) -> Node:
        """Its power by a Python number, for which that is exact."""
        return self._either(2.0 ** (_SHRINK * exponent), 2.0 ** (_GROW * exponent), 1)

    def logarithm(self) -> Node:
        return self._either(_SHRINK * log_of_two(), _GROW * log_of_two(), 0)

    def inverse_power(self, exponent: Node) -> Node:
        """Its power by `-exponent`. A kernel skips the arm that is seldom taken."""
        power: Node = gt.exp2(exponent * gt.where(self.huge, -_SHRINK, -_GROW))
        return gt.where(self.huge | self.subnormal, power, 1)


def moderation(largest: Node) -> Moderation:
    """The moderation for an element whose largest component has this size."""
    subnormal = (largest > 0) & (largest * gt.unit_scale(largest) < 0.5)
    return Moderation(largest > _largest(largest) * 2.0**_SHRINK, subnormal)


def _size(a: Node, b: Node) -> tuple[Node, Moderation]:
    """The size times its moderation, and that moderation."""
    largest = gt.maximum(abs(a), abs(b))
    moderate, scale = moderation(largest), gt.unit_scale(largest)
    root = gt.sqrt((a * scale) ** 2 + (b * scale) ** 2)
    if root.type.wide:  # Only a plain float is always the root of its square.
        root = gt.where(b == 0, abs(a * scale), root)
    size = root / (scale * moderate.to_the(-1))
    return gt.where(_either_is_infinite(a, b), math.inf, size), moderate


def _halved_near_overflow(a: Node, size: Node) -> tuple[Node, Node]:
    """exp(a) may overflow where its product with a sine does not, so there it is a square."""
    halved = size > math.log(_largest(a)) - 1
    return gt.where(halved, a * 0.5, a), halved


def _polar(size: Node, angle: Node, factor: Node | int = 1) -> Pair:
    """`size * factor` in a direction. A size of 0 or infinity stays so if that is unknown."""
    re, im = size * gt.cos(angle) * factor, size * gt.sin(angle) * factor
    lost = ~_is_finite(angle)
    re = gt.where(lost & ((size == 0) | (size == math.inf)), size, re)
    return re, gt.where(angle == 0, angle, gt.where(lost & (size == 0), 0, im))


def _growing(function: Callable[[Node], Node], a: Node, angle: Node) -> Pair:
    part, halved = _halved_near_overflow(a, a)
    size = function(part)
    size = gt.where(_is_finite(angle) | ~_is_finite(a), size, math.nan)
    return _polar(size, angle, gt.where(halved, size, 1))


def exp(a: Node, b: Node) -> Pair:
    return _growing(gt.exp, a, b)


def exp2(a: Node, b: Node) -> Pair:
    return _growing(gt.exp2, a, b * log_of_two())


def expm1(a: Node, b: Node) -> Pair:
    re, im = exp(a, b)
    small = gt.expm1(a) * gt.cos(b) - 2 * gt.sin(b / 2) ** 2
    return gt.where((a > 1) | ~_is_finite(b), re - 1, small), im


def log(a: Node, b: Node) -> Pair:
    size, moderate = _size(a, b)
    high, low = gt.maximum(abs(a), abs(b)), gt.minimum(abs(a), abs(b))
    near_one = gt.log1p((high - 1) * (high + 1) + low * low) / 2
    is_near_one = (abs(size - 1) < 0.25) & (low != 0)
    return gt.where(is_near_one, near_one, gt.log(size) - moderate.logarithm()), gt.atan2(b, a)


def log1p(a: Node, b: Node) -> Pair:
    re, im = log(1 + a, b)
    small = gt.log1p(gt.where(b == 0, a, a * (2 + a) + b * b)) * gt.where(b == 0, 1, 0.5)
    return gt.where(abs(a) + abs(b) < 0.5, small, re), im


def sqrt(a: Node, b: Node) -> Pair:
    size, moderate = _size(a, b)
    careful = gt.sqrt((size + abs(a) * moderate.to_the(1)) * 0.5) * moderate.to_the(-0.5)
    careful = gt.where(gt.isinf(b), math.inf, careful)
    divisor = gt.where((careful == 0) | gt.isinf(b), 1, 2 * careful)
    # A kernel skips the careful arm where the squares are well within the range.
    square, bound = a * a + b * b, math.sqrt(_largest(a))
    is_usual = (square > 1 / bound) & (square < bound)
    usual = gt.sqrt((gt.sqrt(square) + abs(a)) * 0.5)
    larger = gt.where(is_usual, usual, careful)
    smaller = abs(b) / gt.where(is_usual, 2 * usual, divisor)
    return gt.where(a < 0, smaller, larger), with_sign_of(b, gt.where(a < 0, larger, smaller))


def power(a: Node, b: Node, exponent: Node) -> Pair:
    """For a real exponent. A whole power of -z is taken where that has the smaller angle."""
    size, moderate = _size(a, b)
    mirrored = has_minus_sign(a) & is_whole(exponent)
    angle = gt.atan2(gt.where(mirrored, -b, b), gt.where(mirrored, -a, a))
    angle = gt.where(angle == 0, angle, gt.absorbing_product(exponent, angle))
    re, im = _polar(size**exponent * moderate.inverse_power(exponent), angle)
    negated = mirrored & ~is_whole(exponent * 0.5)
    return gt.where(negated, -re, re), gt.where(negated, -im, im)


def complex_power(a: Node, b: Node, c: Node, d: Node) -> Pair:
    """For the exponent c + d * i. A part of either that is 0 absorbs an infinite logarithm."""

    def times(x: Node, y: Node) -> Node:
        product: Node = gt.where(y == 0, y, gt.absorbing_product(x, y))
        return product

    length, angle = log(a, b)
    return exp(times(c, length) - times(d, angle), times(c, angle) + times(d, length))


def _hyperbolic(a: Node) -> tuple[Node, Node, Node]:
    """(s, c, factor) such that sinh a = s * factor and cosh a = c * factor."""
    part, halved = _halved_near_overflow(a, abs(a))
    return gt.sinh(part), gt.cosh(part), gt.where(halved, 2 * gt.cosh(part), 1)


def sinh(a: Node, b: Node) -> Pair:
    s, c, factor = _hyperbolic(a)
    keeps_size = ~_is_finite(b) & ((a == 0) | gt.isinf(a))
    re = gt.where(keeps_size, gt.where((a == 0) & (b == b), a, abs(a)), gt.cos(b) * s * factor)
    return re, gt.where(b == 0, b, gt.sin(b) * c * factor)


def cosh(a: Node, b: Node) -> Pair:
    s, c, factor = _hyperbolic(a)
    re = gt.where(~_is_finite(b) & gt.isinf(a), math.inf, gt.cos(b) * c * factor)
    im = gt.where(b == 0, with_sign_of(a, b), gt.sin(b) * s * factor)
    return re, gt.where(((a == 0) & ~_is_finite(b)) | ((b == 0) & (a != a)), 0, im)


def tanh(a: Node, b: Node) -> Pair:
    """(sinh a cosh a + i sin b cos b) / (sinh² a + cos² b), with cosh² a divided out."""
    decay = gt.exp(-abs(a))
    t, sech = gt.tanh(a), 2 * decay / (1 + decay * decay)
    denominator = t * t + (gt.cos(b) * sech) ** 2
    re, im = t / denominator, gt.sin(b) * gt.cos(b) * sech * sech / denominator
    re = gt.where((b == 0) | gt.isinf(a) | ((a == 0) & gt.isinf(b)), t, re)
    return re, gt.where(b == 0, b, gt.where(gt.isinf(a) & ~_is_finite(b), 0, im))


def _turned(function: Callable[[Node, Node], Pair], a: Node, b: Node) -> Pair:
    """-i * function(i * z)."""
    re, im = function(-b, a)
    return im, -re


def sin(a: Node, b: Node) -> Pair:
    re, im = _turned(sinh, a, b)
    return re, gt.where(gt.isinf(a) & gt.isinf(b), math.inf, im)


def cos(a: Node, b: Node) -> Pair:
    return cosh(-b, a)


def tan(a: Node, b: Node) -> Pair:
    return _turned(tanh, a, b)


# The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).


def _roots(a: Node, b: Node) -> tuple[Node, Node, Node, Node]:
    """(p, r, divisor, height) for b >= 0, where asin z = atan2(a, divisor) + height * i.

    p and r are the real parts of the roots of 1 - z and 1 + z.
    """
    (p, q), (r, s) = sqrt(1 - a, -b), sqrt(1 + a, b)
    huge = moderation(gt.maximum(abs(a), b)).huge  # There asinh x is log(2 x), and x may overflow.
    shrink = gt.where(huge, 2.0**_SHRINK, 1)
    height = gt.asinh(p * shrink * s - q * shrink * r)
    height = height + gt.where(huge, -_SHRINK * log_of_two(), 0)
    divisor = gt.where(huge, b, p * r - q * s)
    infinite = _either_is_infinite(a, b)
    return p, r, divisor, gt.where(infinite, math.inf, height)


def asinh(a: Node, b: Node) -> Pair:
    _, _, divisor, height = _roots(abs(b), abs(a))
    angle = gt.where(b == 0, 0, gt.atan2(abs(b), divisor))
    return with_sign_of(a, height), with_sign_of(b, angle)


def _angle_and_height(a: Node, b: Node) -> Pair:
    """The sizes of the two parts of acos z."""
    p, r, _, height = _roots(a, abs(b))
    infinite = _either_is_infinite(a, b)
    angle = gt.atan2(gt.where(infinite, abs(b), p), gt.where(infinite, a, r))
    return angle * gt.where(infinite, 1, 2), height


def acos(a: Node, b: Node) -> Pair:
    angle, height = _angle_and_height(a, b)
    return gt.where(a == 0, pi() / 2, angle), with_sign_of(-b, height)


def acosh(a: Node, b: Node) -> Pair:
    angle, height = _angle_and_height(a, b)
    return height, with_sign_of(b, angle)


def atanh(a: Node, b: Node) -> Pair:
    x, y = abs(a), abs(b)
    size, moderate = _size(1 - x, y)
    # Beside the pole 4 x / size² overflows, and its fourth root serves.
    at_pole = (x == 1) & (y < 4 / math.sqrt(_largest(a)))
    inverse = gt.where(at_pole, 2, moderate.to_the(1)) / gt.where(at_pole, gt.sqrt(2 * y), size)
    excess = gt.where(at_pole, inverse - 1, 4 * (x * inverse) * inverse)
    re = gt.log1p(excess) * gt.where(at_pole, 1, Fraction(1, 4))
    im = gt.atan2(y, ((1 - x) * (1 + x) - y * y) / 2) / 2
    infinite = _either_is_infinite(a, b)
    re, im = gt.where(infinite | (a == 0), 0, re), gt.where(infinite & (b == b), pi() / 2, im)
    return with_sign_of(a, re), with_sign_of(b, im)


def asin(a: Node, b: Node) -> Pair:
    return _turned(asinh, a, b)


def atan(a: Node, b: Node) -> Pair:
    return _turned(atanh, a, b)
