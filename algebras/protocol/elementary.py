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
    """The exponential."""
    return _function("exp", x)


@elementwise
def log(x: T, /) -> T:
    """The natural logarithm: NaN for a negative real, and the principal value for an element."""
    return _function("log", x)


@elementwise
def log1p(x: T, /) -> T:
    """log(1 + x), accurate for a small x."""
    return _function("log1p", x)


@elementwise
def sin(x: T, /) -> T:
    """The sine."""
    return _function("sin", x)


@elementwise
def cos(x: T, /) -> T:
    """The cosine."""
    return _function("cos", x)


@elementwise
def tan(x: T, /) -> T:
    """The tangent."""
    return _function("tan", x)


@elementwise
def sinh(x: T, /) -> T:
    """The hyperbolic sine."""
    return _function("sinh", x)


@elementwise
def cosh(x: T, /) -> T:
    """The hyperbolic cosine."""
    return _function("cosh", x)


@elementwise
def tanh(x: T, /) -> T:
    """The hyperbolic tangent."""
    return _function("tanh", x)


@elementwise
def exp2(x: T, /) -> T:
    """2 ** x."""
    return _function("exp2", x)


@elementwise
def expm1(x: T, /) -> T:
    """exp(x) - 1, accurate for a small x."""
    return _function("expm1", x)


@elementwise
def log2(x: T, /) -> T:
    """The logarithm to base 2."""
    return _function("log2", x)


@elementwise
def log10(x: T, /) -> T:
    """The logarithm to base 10."""
    return _function("log10", x)


@elementwise
def cbrt(x: T, /) -> T:
    """The cube root: the real one of a real, and the principal one of an element."""
    return _function("cbrt", x)


@elementwise
def asin(x: T, /) -> T:
    """The inverse sine."""
    return _function("asin", x)


@elementwise
def acos(x: T, /) -> T:
    """The inverse cosine."""
    return _function("acos", x)


@elementwise
def atan(x: T, /) -> T:
    """The inverse tangent."""
    return _function("atan", x)


@elementwise
def asinh(x: T, /) -> T:
    """The inverse hyperbolic sine."""
    return _function("asinh", x)


@elementwise
def acosh(x: T, /) -> T:
    """The inverse hyperbolic cosine."""
    return _function("acosh", x)


@elementwise
def atanh(x: T, /) -> T:
    """The inverse hyperbolic tangent."""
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
    """The angle of the point (x, y), from -pi to pi, for reals, dual numbers and intervals."""
    if is_carrier(y) or is_carrier(x):
        angle: Value = with_derivatives(atan2, y, x)
    elif callable(getattr(y, "atan2", None) or getattr(x, "atan2", None)):
        rise, run = align(y, x)
        angle = of_same_algebra(rise, "atan2", rise.atan2(run))
    else:
        angle = real_function("atan2", y, x)
    return angle
