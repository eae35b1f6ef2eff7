"""The elementary functions. An element computes one by its method of the same name."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from gentensor.algebras.protocol.calculus import floating_point
from gentensor.algebras.protocol.families import is_real, missing, of_same_algebra
from gentensor.algebras.protocol.functions import elementwise
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.nodes import Node, apply

T = TypeVar("T")


@cache
def _on_numbers(op: str) -> Callable[..., Any]:
    return floating_point(partial(apply, op))


def real_function(op: str, *operands: Any) -> Any:
    if not all(map(is_real, operands)):
        raise AlgebraError(f"`{op}` takes real numbers only")
    traced = any(isinstance(operand, Node) for operand in operands)
    return apply(op, *operands) if traced else _on_numbers(op)(*operands)


def _function(op: str, x: T) -> T:
    if is_real(x):
        return real_function(op, x)  # type: ignore[no-any-return]
    if not callable(method := getattr(x, op, None)):
        raise missing(type(x), f"`{op}`", f"{op}(self)")
    return of_same_algebra(x, op, method())  # type: ignore[no-any-return]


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
    """log(1 + x), accurate for a small real x."""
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
def atan2(y: Any, x: Any, /) -> Any:
    """The angle of the point (x, y), from -pi to pi, for reals."""
    return real_function("atan2", y, x)
