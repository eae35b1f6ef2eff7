"""The elementary functions.

An element computes one by its method of the same name, or else by `analytic(function)`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast, overload

from gentensor.algebras.protocol.calculus import floating_point
from gentensor.algebras.protocol.families import (
    align,
    is_carrier,
    is_real,
    missing,
    needs_chain_rule,
    of_same_algebra,
)
from gentensor.algebras.protocol.forward import function_of, with_derivatives
from gentensor.algebras.protocol.lifting import elementwise, overloaded_elementwise
from gentensor.algebras.protocol.values import Constant, Given, V, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node, apply

T = TypeVar("T")


@cache
def _on_numbers(op: str) -> Callable[..., Value]:
    return floating_point(partial(apply, op))


def real_function(op: str, *operands: object) -> Value:
    if not all(map(is_real, operands)):
        raise AlgebraError(f"`{op}` takes real numbers only")
    traced = any(isinstance(operand, Node) for operand in operands)
    return apply(op, *operands) if traced else _on_numbers(op)(*operands)


def _function(op: str, x: T) -> T:
    if is_real(x):
        return cast(T, real_function("atan2", x, 1) if op == "atan" else real_function(op, x))
    if needs_chain_rule(x):
        return cast(T, function_of(globals()[op], x))
    if callable(method := getattr(x, op, None)):
        return of_same_algebra(x, op, method())
    if callable(method := getattr(x, "analytic", None)):
        return of_same_algebra(x, "analytic", method(globals()[op]))
    raise missing(type(x), f"`{op}`", f"{op}(self)")


@elementwise
def exp(x: T, /) -> T:
    """The exponential, `1 + x + x**2 / 2 + ...`, with the algebra's own product.

    For the exponential of each component, write `gt.componentwise(gt.exp, x)`. For that of a
    matrix, see `gt.linalg.expm`. Integers give floats, as in the other elementary functions.

    Args:
        x: A real, complex, dual or interval number, a quaternion, an octonion or a multivector, or
            a tensor of those. Another algebra needs a method `exp`, or `analytic`.

    Raises:
        AlgebraError: If the algebra has neither method.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.round(gt.exp(Quaternion(0, 0, math.pi / 3, 0)), 6)
    Quaternion(0.5, 0.0, 0.866025, 0.0)
    >>> gt.exp([0.0, -math.inf]).tolist()
    [1.0, 0.0]
    """
    return _function("exp", x)


@elementwise
def log(x: T, /) -> T:
    """The natural logarithm: NaN for a negative real, and the principal value for an element.

    On the negative real line, a complex number takes the side that the sign of its zero gives, and
    a quaternion takes the axis i.

    Args:
        x: A real, complex, dual or interval number, a quaternion, an octonion or a rotor, or a
            tensor of those. Another algebra needs a method `log`, or `analytic`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.log(-1.0), gt.round(gt.log(Complex(-1.0, 0.0)), 6)
    (nan, Complex(0.0, 3.141593))
    """
    return _function("log", x)


@elementwise
def log1p(x: T, /) -> T:
    """`log(1 + x)`, without the loss of digits that the sum has for a small x.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> gt.log1p(1e-20), gt.log(1 + 1e-20)
    (1e-20, 0.0)
    """
    return _function("log1p", x)


@elementwise
def sin(x: T, /) -> T:
    """The sine, of an angle in radians.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.sin(Dual(0.0, 1.0))  # The value at 0, and the derivative there.
    Dual(0.0, 1.0)
    """
    return _function("sin", x)


@elementwise
def cos(x: T, /) -> T:
    """The cosine, of an angle in radians.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> round(gt.cos(Complex(0.0, 1.0)).re, 6)  # cos(i) is cosh(1).
    1.543081
    """
    return _function("cos", x)


@elementwise
def tan(x: T, /) -> T:
    """The tangent, of an angle in radians. An interval that holds a pole gives the whole line.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Interval
    >>> gt.tan(Interval(1.0, 2.0))
    Interval(-inf, inf)
    """
    return _function("tan", x)


@elementwise
def sinh(x: T, /) -> T:
    """The hyperbolic sine, `(exp(x) - exp(-x)) / 2`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import math
    >>> import gentensor as gt
    >>> round(gt.sinh(math.log(2)), 6)
    0.75
    """
    return _function("sinh", x)


@elementwise
def cosh(x: T, /) -> T:
    """The hyperbolic cosine, `(exp(x) + exp(-x)) / 2`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import math
    >>> import gentensor as gt
    >>> round(gt.cosh(math.log(2)), 6)
    1.25
    """
    return _function("cosh", x)


@elementwise
def tanh(x: T, /) -> T:
    """The hyperbolic tangent, `sinh(x) / cosh(x)`.

    This is the function of the whole element, which has poles off the real line. The activation
    that acts on each component is `gt.nn.functional.tanh`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.tanh(Dual(0.0, 1.0)), gt.tanh(math.inf)
    (Dual(0.0, 1.0), 1.0)
    """
    return _function("tanh", x)


@elementwise
def exp2(x: T, /) -> T:
    """`2 ** x`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> round(gt.exp2(10), 6)
    1024.0
    """
    return _function("exp2", x)


@elementwise
def expm1(x: T, /) -> T:
    """`exp(x) - 1`, without the loss of digits that the difference has for a small x.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> gt.expm1(1e-20), gt.exp(1e-20) - 1
    (1e-20, 0.0)
    """
    return _function("expm1", x)


@elementwise
def log2(x: T, /) -> T:
    """The logarithm to base 2. It has the domain and the principal value of `gt.log`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> round(gt.log2(1024), 6)
    10.0
    """
    return _function("log2", x)


@elementwise
def log10(x: T, /) -> T:
    """The logarithm to base 10. It has the domain and the principal value of `gt.log`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> round(gt.log10(0.001), 6)
    -3.0
    """
    return _function("log10", x)


@elementwise
def cbrt(x: T, /) -> T:
    """The cube root: the real one of a real, and the principal one of a complex number.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> round(gt.cbrt(-8.0), 6), gt.round(gt.cbrt(Complex(-8.0, 0.0)), 6)
    (-2.0, Complex(1.0, 1.732051))
    """
    return _function("cbrt", x)


@elementwise
def asin(x: T, /) -> T:
    """The inverse sine, also named `arcsin`. For a real outside -1 to 1, it is NaN.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import math
    >>> import gentensor as gt
    >>> round(gt.asin(0.5) / math.pi, 6), gt.asin(2.0)
    (0.166667, nan)
    """
    return _function("asin", x)


@elementwise
def acos(x: T, /) -> T:
    """The inverse cosine, also named `arccos`. For a real outside -1 to 1, it is NaN.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import math
    >>> import gentensor as gt
    >>> round(gt.acos(0.5) / math.pi, 6)
    0.333333
    """
    return _function("acos", x)


@elementwise
def atan(x: T, /) -> T:
    """The inverse tangent, also named `arctan`. For a real, it is from -pi / 2 to pi / 2.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.round(gt.atan(Dual(1.0, 1.0)), 6)  # pi / 4, and the derivative.
    Dual(0.785398, 0.5)
    """
    return _function("atan", x)


@elementwise
def asinh(x: T, /) -> T:
    """The inverse hyperbolic sine, also named `arcsinh`.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> round(gt.exp(gt.asinh(0.75)), 6)
    2.0
    """
    return _function("asinh", x)


@elementwise
def acosh(x: T, /) -> T:
    """The inverse hyperbolic cosine, also named `arccosh`. For a real below 1, it is NaN.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> round(gt.exp(gt.acosh(1.25)), 6), gt.acosh(0.0)
    (2.0, nan)
    """
    return _function("acosh", x)


@elementwise
def atanh(x: T, /) -> T:
    """The inverse hyperbolic tangent, also named `arctanh`. For a real outside -1 to 1, it is NaN.

    Args:
        x: A real, complex, dual or interval number, a quaternion or an octonion, or a tensor of
            those. Another algebra needs a method of this name, or `analytic`.

    >>> import gentensor as gt
    >>> round(gt.exp(gt.atanh(0.6)), 6), gt.atanh(1.0)
    (2.0, inf)
    """
    return _function("atanh", x)


@elementwise
def erf(x: T, /) -> T:
    """The error function: `2 / sqrt(pi)` times the integral of `exp(-t * t)` from 0 to x.

    Args:
        x: A real number, a dual number or an interval, or a tensor of them.

    Raises:
        AlgebraError: For complex numbers, quaternions and other algebras that define no `erf`.

    >>> import gentensor as gt
    >>> [round(y, 6) for y in gt.erf([0.0, 1.0, -float("inf")]).tolist()]
    [0.0, 0.842701, -1.0]
    """
    return _function("erf", x)


@overload
def atan2(y: Given, x: Given, /) -> Any: ...
@overload
def atan2(y: V | Constant, x: V | Constant, /) -> V: ...
@overload
def atan2(y: object, x: object, /) -> Any: ...
@overloaded_elementwise
def atan2(y: Value, x: Value, /) -> Value:
    """The angle of the point (x, y), from -pi to pi. It is also named `arctan2`.

    Args:
        y: A real, a dual number or an interval, or a tensor of those. Another algebra needs a
            method `atan2(self, x)`.
        x: Another, which is broadcast against the first.

    >>> import math
    >>> import gentensor as gt
    >>> round(gt.atan2(1.0, -1.0) / math.pi, 6)
    0.75
    """
    if is_carrier(y) or is_carrier(x):
        angle: Value = with_derivatives(atan2, y, x)
    elif callable(getattr(y, "atan2", None) or getattr(x, "atan2", None)):
        rise, run = align(y, x)
        angle = of_same_algebra(rise, "atan2", rise.atan2(run))
    else:
        angle = real_function("atan2", y, x)
    return angle
