"""The elementary functions of a + b * i, as pairs of traced reals."""

from typing import Any

from gentensor.algebras import protocol as gt

Pair = tuple[Any, Any]


def _shift(a: Any) -> Any:
    """exp(a) may overflow where its product with a sine does not, so this much is taken apart."""
    return gt.where(a > 80, 32, 0 * gt.unit_scale(a))  # The product has the type of a.


def _times(zero_or_not: Any, factor: Any) -> Any:
    """A product in which 0 absorbs even an overflow."""
    return gt.where(zero_or_not == 0, gt.times_zero(zero_or_not, factor), zero_or_not * factor)


def _by_hyperbolic(a: Any, with_sinh: Any, with_cosh: Any) -> Pair:
    """`with_sinh * sinh(a)` and `with_cosh * cosh(a)`."""
    shift = _shift(abs(a))
    a, rest = gt.where(a < 0, a + shift, a - shift), gt.exp(shift)
    return _times(with_sinh, gt.sinh(a)) * rest, _times(with_cosh, gt.cosh(a)) * rest


def _size(a: Any, b: Any) -> Any:
    scale = gt.unit_scale(gt.maximum(abs(a), abs(b)))
    return gt.sqrt((a * scale) ** 2 + (b * scale) ** 2) / scale


def exp(a: Any, b: Any) -> Pair:
    shift = _shift(a)
    size, rest = gt.exp(a - shift), gt.exp(shift)
    return size * gt.cos(b) * rest, size * gt.sin(b) * rest


def log(a: Any, b: Any) -> Pair:
    size = _size(a, b)
    near_one = gt.log1p((a - 1) * (a + 1) + b * b) / 2
    return gt.where(abs(size - 1) < 0.25, near_one, gt.log(size)), gt.atan2(b, a)


def sqrt(a: Any, b: Any) -> Pair:
    larger = gt.sqrt(_size(a, b) / 2 + gt.where(a < 0, -a, a) / 2)
    smaller = b / (2 * larger)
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
