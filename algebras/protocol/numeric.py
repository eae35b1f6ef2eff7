"""NumPy's other element-wise functions, written on the few that a kernel has."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from numbers import Rational
from typing import Any, TypeVar, cast, overload

import numpy as np

from gentensor.algebras.protocol.basics import (
    direction,
    inverse,
    magnitude,
    maximum,
    minimum,
    sqrt,
)
from gentensor.algebras.protocol.calculus import floating_point
from gentensor.algebras.protocol.elementary import exp, log, log1p, real_function, sinh
from gentensor.algebras.protocol.families import (
    align,
    all_of,
    any_of,
    carrier_depth,
    common_families,
    components_of,
    differs_from_zero,
    embed,
    equal,
    families_of,
    holds_bounds,
    is_real,
    is_unordered,
    map_components,
    of_same_algebra,
    primal,
)
from gentensor.algebras.protocol.forward import (
    is_differentiated_number,
    keeping_constants,
    with_derivatives,
)
from gentensor.algebras.protocol.lifting import elementwise, overloaded_elementwise
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Condition, Constant, Given, V, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node, apply, constant
from gentensor.kernels.scalar.scalars import FLOAT64

T = TypeVar("T")


def _is_nan(x: object) -> Condition:
    return x != x


def _is_exact(x: Value) -> bool:
    return not x.type.is_float if isinstance(x, Node) else isinstance(x, Rational)


def _nearest(x: Value) -> Value:
    if isinstance(x, Node) and _is_exact(x):
        return apply("rint", x) if x.type.objects else x
    return builtins.round(x) if isinstance(x, Rational) else real_function("rint", x)


def _floor(x: Value) -> Value:
    near = _nearest(x)
    return x if near is x else where(near > x, near - 1, near)


def _ceil(x: Value) -> Value:
    return x if _nearest(x) is x else -_floor(-x)


@elementwise
def floor(x: T, /) -> T:
    """Each component rounded down to a whole number, in the same dtype.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.floor(Complex(1.5, -1.5))
    Complex(1.0, -2.0)
    """
    return map_components(_floor, x)


@elementwise
def ceil(x: T, /) -> T:
    """Each component rounded up to a whole number, in the same dtype.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.ceil(Complex(1.5, -1.5))
    Complex(2.0, -1.0)
    """
    return map_components(_ceil, x)


@elementwise
def trunc(x: T, /) -> T:
    """Each component rounded toward zero, in the same dtype.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.trunc(Complex(1.5, -1.5))
    Complex(1.0, -1.0)
    """
    return map_components(lambda c: where(c < 0, _ceil(c), _floor(c)), x)


def _to_decimals(decimals: int, x: Value) -> Value:
    scale: int = 10 ** abs(decimals)
    if isinstance(x, Node) and not (x.type.is_float or x.type.objects) and decimals < 0:
        tens, excess = x // scale, x % scale - (scale - x % scale)
        is_odd_tie: Node = (excess == 0) & (tens % 2 == 1)
        return (tens + ((excess > 0) | is_odd_tie)) * scale
    if not decimals or (decimals > 0 and _nearest(x) is x):
        return _nearest(x)
    if decimals < 0:
        return _nearest(x / scale) * scale
    scaled = _nearest(x * scale)
    exact = scaled / (Fraction(scale) if isinstance(scaled, int) else scale)
    return where(isfinite(scaled), exact, x)


@lru_cache(maxsize=64)
def _rounding(decimals: int) -> Callable[[object], object]:
    def round(x: object) -> object:
        return map_components(partial(_to_decimals, decimals), x)

    return elementwise(round)


def round(x: T, /, decimals: int = 0) -> T:
    """Each component rounded to a number of decimals. A tie goes to the even neighbour.

    Args:
        x: A number, an element or a tensor.
        decimals: The digits to keep after the point. If it is negative, it rounds to tens, hundreds
            and so on.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.round(Complex(2.5, 3.5)), gt.round(3.14159, 2)
    (Complex(2.0, 4.0), 3.14)
    """
    return cast(T, _rounding(operator.index(decimals))(x))


@elementwise
def normalize(x: T, /) -> T:
    """The unit element that x is a multiple of, and 0 at 0. It does not overflow.

    That is `x / abs(x)`, unless the algebra has a method `normalize`, as a multivector has. A dual
    quaternion becomes a rigid motion, with its translation kept. Each element is scaled by itself,
    and not along an axis.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.normalize(Complex(3.0, 4.0))
    Complex(0.6, 0.8)
    """
    if callable(method := getattr(x, "normalize", None)) and not is_real(x):
        return of_same_algebra(x, "normalize", method())
    if is_differentiated_number(x):
        return sign(x)
    if carrier_depth(families_of(x)) is not None:
        return cast(T, with_derivatives(normalize, x))
    return direction(x)


def _real_sign(x: Value) -> Value:
    is_unsigned = isinstance(x, Node) and x.type.dtype.kind in "bu"
    return where(x > 0, 1, x if is_unsigned else where(x < 0, -1, _nearest(abs(x))))


@elementwise
def sign(x: T, /) -> T:
    """-1, 0 or 1 for a real, and NaN for NaN. For an element it is `x / abs(x)`, and 0 at 0.

    An algebra may define a method `sign` instead, as `Interval` does.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.sign(-2.5), gt.sign(Complex(3.0, 4.0))
    (-1, Complex(0.6, 0.8))
    """
    if is_differentiated_number(x):
        return cast(T, embed(sign(primal(x)), families_of(x)))
    if carrier_depth(families_of(x)) is not None:
        return cast(T, with_derivatives(sign, x))
    if not is_real(x):
        return cast(T, method()) if callable(method := getattr(x, "sign", None)) else direction(x)
    return map_components(_real_sign, x)


@elementwise
def square(x: T, /) -> T:
    """`x * x`, with the algebra's product. For the square of the size, see `gt.abs2`.

    For an interval it is tighter than the product, whose two factors vary apart.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex, Interval
    >>> gt.square(Complex(0, 1)), gt.square(Interval(-1, 2)) == Interval(0, 4)
    (Complex(-1, 0), True)
    """
    if holds_bounds(families_of(x)):
        return cast(T, operator.pow(x, 2))
    return cast(T, keeping_constants(x, operator.mul(x, x)))


@elementwise
def cube(x: T, /) -> T:
    """`x * x * x`, with the algebra's product. For an interval it is tighter than that product.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.cube(Dual(2, 1))
    Dual(8, 12)
    """
    if holds_bounds(families_of(x)):
        return cast(T, operator.pow(x, 3))
    return cast(T, keeping_constants(x, operator.mul(square(x), x)))


def reciprocal(x: T, /) -> T:
    """The multiplicative inverse of each element: `gt.inverse`, by NumPy's name.

    Unlike NumPy's, it gives floats for integers.

    Args:
        x: A number, an element or a tensor. Its algebra needs `inverse` or `__truediv__`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import GF
    >>> gt.reciprocal(4), gt.reciprocal(GF(7)(4))
    (0.25, GF(7)(2))
    """
    return inverse(x)


@elementwise
def rsqrt(x: T, /) -> T:
    """`1 / sqrt(x)`.

    Args:
        x: A number, an element or a tensor. Its algebra needs `sqrt` and an inverse.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.rsqrt(Dual(4.0, 1.0))
    Dual(0.5, -0.0625)
    """
    return inverse(sqrt(x))


@floating_point
def _log_cosh(x: Node) -> Node:
    size, two = abs(x), constant(2, x.type)
    return where(size < 1, log1p(2 * sinh(x / 2) ** 2), size + log1p(exp(-2 * size)) - log(two))


@elementwise
def log_cosh(x: T, /) -> T:
    """`log(cosh(c))` for each component c, without overflow.

    It is about `c**2 / 2` near 0 and `abs(c) - log(2)` far from it, so it makes a robust loss.

    Args:
        x: A real, an element of a vector space, or a tensor of those.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.round(gt.log_cosh(Complex(0.0, 1000.0)), 6)
    Complex(0.0, 999.306853)
    """
    if not layout_for(families_of(x), FLOAT64).is_vector_space:
        raise AlgebraError(f"log_cosh takes reals and vector spaces, got {type(x).__name__}")
    return map_components(_log_cosh, x)


@elementwise
def step(x: T, /) -> T:
    """For each component, 1 if it is 0 or more, and otherwise 0. NaN gives 0.

    Args:
        x: A number, an element or a tensor.

    >>> import gentensor as gt
    >>> gt.step([-1.0, 0.0, 2.0]).tolist()
    [0.0, 1.0, 1.0]
    """
    return map_components(
        lambda c: where(c >= 0, 1, constant(0, c.type) if isinstance(c, Node) else 0), x
    )


@elementwise
def nan_as_zero(x: T, /) -> T:
    """x with 0 in place of each component that is NaN. Infinities stay.

    Args:
        x: A number, an element or a tensor.

    >>> import math
    >>> import gentensor as gt
    >>> gt.nan_as_zero([math.nan, math.inf, 1.0]).tolist()
    [0.0, inf, 1.0]
    """
    return map_components(lambda c: where(c != c, 0, c), x)


@overload
def isnan(x: Given, /) -> Any: ...
@overload
def isnan(x: Value, /) -> Condition: ...
@overload
def isnan(x: object, /) -> Any: ...
@overloaded_elementwise
def isnan(x: Value, /) -> Condition:
    """Whether any component of an element is NaN.

    Args:
        x: A number or an element, which gives a bool, or a tensor, which gives a boolean tensor of
            its shape.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.isnan(Complex(1.0, math.nan))
    True
    """
    return any_of(map(_is_nan, components_of(x)))


def _is_infinite(x: Value) -> Condition:
    if isinstance(x, Node) and x.type.objects:
        is_infinite: Condition = (x != 0) & (x + x == x)
    else:
        is_infinite = x != x if _is_exact(x) else abs(x) == math.inf
    return is_infinite


@overload
def isinf(x: Given, /) -> Any: ...
@overload
def isinf(x: Value, /) -> Condition: ...
@overload
def isinf(x: object, /) -> Any: ...
@overloaded_elementwise
def isinf(x: Value, /) -> Condition:
    """Whether any component of an element is infinite.

    An integer never is, even where it stands for a tropical zero.

    Args:
        x: A number or an element, which gives a bool, or a tensor, which gives a boolean tensor of
            its shape.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import Interval
    >>> gt.isinf(Interval(0.0, math.inf))
    True
    """
    return any_of(map(_is_infinite, components_of(x)))


@overload
def isfinite(x: Given, /) -> Any: ...
@overload
def isfinite(x: Value, /) -> Condition: ...
@overload
def isfinite(x: object, /) -> Any: ...
@overloaded_elementwise
def isfinite(x: Value, /) -> Condition:
    """Whether no component of an element is infinite or NaN.

    Args:
        x: A number or an element, which gives a bool, or a tensor, which gives a boolean tensor of
            its shape.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.isfinite(Complex(1.0, 2.0)), gt.isfinite(Complex(1.0, math.inf))
    (True, False)
    """
    return (isnan(x) | isinf(x)) ^ True


@overloaded_elementwise
def _isclose(a: Value, b: Value, rtol: Value, atol: Value, equal_nan: Value) -> Condition:
    nans_match: Condition = equal_nan != 0
    same = equal(a, b) | (nans_match & isnan(a) & isnan(b))
    layout = layout_for(common_families([a, b]), FLOAT64)
    if not layout.scalar.is_float:
        return same
    if layout.is_vector_space:
        return same | (isfinite(b) & (magnitude(a - 1.0 * b) <= atol + rtol * magnitude(1.0 * b)))
    pairs = zip(*map(components_of, align(a, b)), strict=True)
    each: list[Condition] = [
        x == y if entry.fixed else _isclose(x, y, rtol, atol, equal_nan)
        for (x, y), entry in zip(pairs, layout.entries, strict=True)
    ]
    return all_of(each)


def isclose(
    a: object, b: object, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    """Whether `magnitude(a - b) <= atol + rtol * magnitude(b)`, for each element.

    Outside vector spaces, that is asked of each component. Integer fields, and elements of an
    algebra that is held only in integers, must be equal. For tests, see
    `gentensor.testing.assert_close`.

    Args:
        a: A number, an element or a tensor.
        b: The reference, which is broadcast against it. An infinity is close only to itself.
        rtol: The tolerance relative to the size of b.
        atol: The absolute tolerance.
        equal_nan: Whether two elements that both have a NaN count as close.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.isclose(Complex(1000.0, 0.001), Complex(1000.0, 0.0))
    True
    """
    return _isclose(a, b, rtol, atol, bool(equal_nan))


@overloaded_elementwise
def _at_least(x: Value, low: Value) -> Value:
    if holds_bounds(families_of(x) or families_of(low)):
        return maximum(x, low)
    return where((x < low) | is_unordered(low), low, x)


@overloaded_elementwise
def _clip(x: Value, low: Value, high: Value) -> Value:
    raised: Value = _at_least(x, low)
    if holds_bounds(families_of(raised) or families_of(high)):
        return minimum(raised, high)
    return where((high < raised) | is_unordered(high), high, raised)


@overload
def clip(x: Given, /, min: object = None, max: object = None) -> Any: ...
@overload
def clip(x: V, /, min: V | Constant | None = None, max: V | Constant | None = None) -> V: ...
@overload
def clip(x: object, /, min: object = None, max: object = None) -> Any: ...
def clip(x: object, /, min: object = None, max: object = None) -> object:
    """x held between two bounds, by the algebra's `<`. At a bound, the gradient is still x's.

    Args:
        x: A number, an element or a tensor, of an algebra with an order or of intervals.
        min: The lower bound, or None for no bound. It is broadcast against x.
        max: The upper bound, or None. If it is below `min`, it wins, as in NumPy.

    >>> import gentensor as gt
    >>> gt.clip([-2.0, 0.5, 3.0], 0, 1).tolist()
    [0.0, 0.5, 1.0]
    """
    scalar = x.type.dtype.type if isinstance(x, Node) else getattr(x, "algebra", None)
    if isinstance(scalar, type) and issubclass(scalar, np.integer):
        # As in NumPy, a bound that the integers cannot reach need not fit in them.
        limits = np.iinfo(scalar)
        if type(min) is int and min < limits.min:
            min = None
        stays_within = min is None or (
            (type(min) is int or type(min) is float) and min <= limits.max
        )
        if type(max) is int and max > limits.max and stays_within:
            max = None
    low = x if min is None else min
    return _at_least(x, low) if max is None else _clip(x, low, max)


@elementwise
def is_nonzero(x: object, /) -> Any:
    """The truth of a number, or of an element: whether it is not the algebra's zero."""
    return differs_from_zero(x)


@elementwise
def logical_and(a: object, b: object, /) -> Any:
    """Whether neither is zero. An element is true unless it is its algebra's `zero`.

    Args:
        a: A number, an element or a tensor.
        b: Another, which is broadcast against the first.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.logical_and(Complex(0, 1), 2), gt.logical_and(Complex(0, 0), 2)
    (True, False)
    """
    return is_nonzero(a) & is_nonzero(b)


@elementwise
def logical_or(a: object, b: object, /) -> Any:
    """Whether either is not zero. An element is true unless it is its algebra's `zero`.

    Args:
        a: A number, an element or a tensor.
        b: Another, which is broadcast against the first.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.logical_or(Complex(0, 1), 0), gt.logical_or(Complex(0, 0), 0)
    (True, False)
    """
    return is_nonzero(a) | is_nonzero(b)


@elementwise
def logical_xor(a: object, b: object, /) -> Any:
    """Whether just one is not zero. An element is true unless it is its algebra's `zero`.

    Args:
        a: A number, an element or a tensor.
        b: Another, which is broadcast against the first.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.logical_xor(Complex(0, 1), 0), gt.logical_xor(Complex(0, 1), 2)
    (True, False)
    """
    return is_nonzero(a) ^ is_nonzero(b)


@elementwise
def logical_not(x: object, /) -> Any:
    """Whether an element is its algebra's `zero`, which need not be the number 0.

    Args:
        x: A number, an element or a tensor.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.logical_not(MinPlus(math.inf)), gt.logical_not(MinPlus(0.0))
    (True, False)
    """
    return is_nonzero(x) ^ True
