"""The elementary functions of a + b * i, as pairs of traced reals."""

from typing import Any

from gentensor.algebras import protocol as gt

Pair = tuple[Any, Any]


def _shift(a: Any) -> Any:
    """exp(a) may overflow where its product with a sine does not, so this much is taken apart."""
    return gt.where(a > 80, 32, 0 * gt.unit_scale(a))  # The product has the type of a.


def _exp_of(shift: Any) -> Any:
    return gt.where(shift == 0, 1, gt.exp(shift))  # A kernel skips the arm that is seldom taken.


def _by_hyperbolic(a: Any, with_sinh: Any, with_cosh: Any) -> Pair:
    """`with_sinh * sinh(a)` and `with_cosh * cosh(a)`."""
    shift = _shift(abs(a))
    a, rest = gt.where(a < 0, a + shift, a - shift), _exp_of(shift)
    return gt.absorbing_product(with_sinh, gt.sinh(a)) * rest, gt.absorbing_product(
        with_cosh, gt.cosh(a)
    ) * rest


def _size(a: Any, b: Any) -> Any:
    scale = gt.unit_scale(gt.maximum(abs(a), abs(b)))
    return gt.sqrt((a * scale) ** 2 + (b * scale) ** 2) / scale


def exp(a: Any, b: Any) -> Pair:
    shift = _shift(a)
    size, rest = gt.exp(a - shift), _exp_of(shift)
    return size * gt.cos(b) * rest, size * gt.sin(b) * rest


def log(a: Any, b: Any) -> Pair:
    size = _size(a, b)
    near_one = gt.log1p((a - 1) * (a + 1) + b * b) / 2
    return gt.where(abs(size - 1) < 0.25, near_one, gt.log(size)), gt.atan2(b, a)


def sqrt(a: Any, b: Any) -> Pair:
    larger = gt.sqrt(_size(a, b) / 2 + gt.where(a < 0, -a, a) / 2)
    smaller = b / gt.where(larger == 0, 1, 2 * larger)
    sign = gt.where((b < 0) | (1 / b < 0), -1, 1)  # -0.0 is below the branch cut.
    return gt.where(a < 0, sign * smaller, larger), gt.where(a < 0, sign * larger, smaller)


def power(a: Any, b: Any, exponent: Any) -> Pair:
    size, angle = _size(a, b) ** exponent, gt.atan2(b, a) * exponent
    return size * gt.cos(angle), size * gt.sin(angle)


def sinh(a: Any, b: Any) -> Pair:
    return _by_hyperbolic(a, gt.cos(b), gt.sin(b))


def cosh(a: Any, b: Any) -> Pair:
    return _by_hyperbolic(a, gt.sin(b), gt.cos(b))[::-1]


def tanh(a: Any, b: Any) -> Pair:
    """(sinh a cosh a + i sin b cos b) / (sinh² a + cos² b), with cosh² a divided out."""
    decay = gt.exp(gt.where(a < 0, a, -a))  # The gradient of 1 / cosh(a) would underflow early.
    t, sech = gt.tanh(a), 2 * decay / (1 + decay * decay)
    denominator = t * t + (gt.cos(b) * sech) ** 2
    return t / denominator, gt.sin(b) * gt.cos(b) * sech * sech / denominator


def sin(a: Any, b: Any) -> Pair:
    return sinh(b, a)[::-1]


def cos(a: Any, b: Any) -> Pair:
    re, im = cosh(b, a)
    return re, -im


def tan(a: Any, b: Any) -> Pair:
    return tanh(b, a)[::-1]


def exp2(a: Any, b: Any) -> Pair:
    size, angle = gt.exp2(a), b * gt.log(2 + 0 * gt.unit_scale(b))
    return size * gt.cos(angle), size * gt.sin(angle)


def expm1(a: Any, b: Any) -> Pair:
    re, im = exp(a, b)
    return gt.where(a > 1, re - 1, gt.expm1(a) * gt.cos(b) - 2 * gt.sin(b / 2) ** 2), im


def log1p(a: Any, b: Any) -> Pair:
    re, im = log(1 + a, b)
    return gt.where(abs(a) + abs(b) < 0.5, gt.log1p(a * (2 + a) + b * b) / 2, re), im


# The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).


def asin(a: Any, b: Any) -> Pair:
    (p, q), (r, s) = sqrt(1 - a, -b), sqrt(1 + a, b)
    return gt.atan2(a, p * r - q * s), gt.asinh(p * s - q * r)


def acos(a: Any, b: Any) -> Pair:
    (p, q), (r, s) = sqrt(1 - a, -b), sqrt(1 + a, b)
    return 2 * gt.atan2(p, r), gt.asinh(q * r - p * s)


def acosh(a: Any, b: Any) -> Pair:
    (p, q), (r, s) = sqrt(a - 1, b), sqrt(a + 1, b)
    return gt.asinh(p * r + q * s), 2 * gt.atan2(q, r)


def atanh(a: Any, b: Any) -> Pair:
    sign = gt.where(a < 0, -1, 1)
    distance = _size(1 - sign * a, b)
    re = sign * gt.log1p(4 * (sign * a / distance) / distance) / 4
    return re, gt.atan2(b, ((1 - a) * (1 + a) - b * b) / 2) / 2


def asinh(a: Any, b: Any) -> Pair:
    return asin(b, a)[::-1]


def atan(a: Any, b: Any) -> Pair:
    return atanh(b, a)[::-1]
