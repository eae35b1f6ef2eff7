"""The functions that element methods are written with. Each takes numbers, elements and tensors."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar, cast, overload

import numpy as np

from gentensor.algebras.protocol.families import (
    components_of,
    families_of,
    holds_bounds,
    is_carrier,
    is_element,
    is_real,
    is_traced,
    is_unordered,
    map_components,
    needs_chain_rule,
    of_same_algebra,
    trails,
)
from gentensor.algebras.protocol.forward import function_of, with_derivatives
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.selection import in_one_algebra, where
from gentensor.algebras.protocol.values import Given, V
from gentensor.kernels.errors import Failure
from gentensor.kernels.lowering import evaluation
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import BOOL, floating

T = TypeVar("T")


def _extreme(op: str, first: Any, second: Any) -> Any:
    if is_traced(first, second) and is_real(first) and is_real(second):
        return nodes.apply(op, first, second)
    first, second = in_one_algebra(first, second)
    function = maximum if op == "max" else minimum
    if callable(method := getattr(first, function.__name__, None)):
        return method(second)
    if is_carrier(first) and holds_bounds(families_of(first)):
        return with_derivatives(function, first, second)
    beaten = trails(first, second) if op == "max" else trails(second, first)
    chosen = where(beaten | is_unordered(second), second, first)
    if not families_of(first):
        return chosen
    # Choosing between equal elements one component at a time shares the gradient between them.
    tied = map_components(functools.partial(_extreme, op), first, second)
    return where(first == second, tied, chosen)


@overload
def maximum(first: Given, second: Given, /) -> Any: ...
@overload
def maximum(first: V | float, second: V | float, /) -> V: ...
@overload
def maximum(first: object, second: object, /) -> Any: ...
@elementwise
def maximum(first: Any, second: Any, /) -> Any:
    """The greater by the algebra's `<`, or NaN if either is. Ties share the gradient equally."""
    return _extreme("max", first, second)


@overload
def minimum(first: Given, second: Given, /) -> Any: ...
@overload
def minimum(first: V | float, second: V | float, /) -> V: ...
@overload
def minimum(first: object, second: object, /) -> Any: ...
@elementwise
def minimum(first: Any, second: Any, /) -> Any:
    """The lesser by the algebra's `<`, or NaN if either is. Ties share the gradient equally."""
    return _extreme("min", first, second)


@elementwise
def sqrt(x: T, /) -> T:
    """The square root: NaN for a negative real, and the algebra's own `sqrt` for an element."""
    if isinstance(x, Node):
        return cast(T, nodes.apply("sqrt", x))
    with np.errstate(all="ignore"):
        if needs_chain_rule(x):
            return cast(T, function_of(sqrt, x))
        if is_element(x):
            return cast(T, of_same_algebra(x, "sqrt", x.sqrt()))  # type: ignore[attr-defined]
        if isinstance(x, Fraction) and x >= 0:
            root = Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
            return cast(T, root if root * root == x else math.sqrt(x))
        return cast(
            T, np.sqrt(x) if isinstance(x, np.floating) else float(np.sqrt(float(cast(Any, x))))
        )


@elementwise
def fma(a: Any, b: Any, c: Any, /) -> Any:
    """`a * b + c`. For floats it is rounded only once; nothing else ever fuses the two."""
    if any(map(is_element, (a, b, c))):
        return a * b + c
    if is_traced(a, b, c):
        exact_type = not nodes.joint_type([nodes.as_node(x) for x in (a, b, c)]).is_float
        return a * b + c if exact_type else nodes.apply("fma", a, b, c)
    if not isinstance(result := a * b + c, float | np.floating):
        return result
    return type(result)(evaluation.fused_multiply_add(*np.array([a, b, c], type(result))))


@elementwise
def conj(x: T, /) -> T:
    """The algebra's conjugate. A real is its own."""
    if isinstance(x, Node) and x.type.objects:
        return cast(T, nodes.apply("conj", x))
    return x if is_real(x) else cast(T, of_same_algebra(x, "conj", cast(Any, x).conj()))


@elementwise
def inverse(x: T, /) -> T:
    """The multiplicative inverse."""
    value: Any = x
    return cast(T, 1 / value if is_real(x) else of_same_algebra(x, "inverse", value.inverse()))


@overload
def abs(x: Given, /) -> Any: ...
@overload
def abs(x: V, /) -> V: ...
@overload
def abs(x: object, /) -> Any: ...
@elementwise
def abs(x: Any, /) -> Any:
    """The algebra's absolute value: in a `VectorSpace`, the root of `abs2`, with gradient 0 at 0.

    With dual numbers at any depth, it is the length of the value, as a dual number that carries its
    derivative. For a size that is a plain real, see `magnitude`.
    """
    return builtins.abs(x)


@overload
def magnitude(x: Given, /) -> Any: ...
@overload
def magnitude(x: V, /) -> V: ...
@overload
def magnitude(x: object, /) -> Any: ...
@elementwise
def magnitude(x: Any, /) -> Any:
    """The size of x as a plain real, which losses, norms, pivots and tolerances go by.

    It is `abs(x)`, except in a vector space whose `abs` gives an element, as that of a dual number
    does. There it is the root of `abs2`. It overflows only if the result does, and has gradient 0
    at 0.

    >>> import gentensor as gt
    >>> gt.magnitude(gt.algebras.Dual(-3.0, 4.0))
    5.0
    """
    return builtins.abs(x) if is_real(x) else x._magnitude()


@overload
def abs2(x: Given, /) -> Any: ...
@overload
def abs2(x: V, /) -> V: ...
@overload
def abs2(x: object, /) -> Any: ...
@elementwise
def abs2(x: Any, /) -> Any:
    """The squared size, a real: in a `VectorSpace`, the sum of the squared components."""
    return x * conj(x) if is_real(x) else x.abs2()


@overload
def unit_scale(x: Given, /) -> Any: ...
@overload
def unit_scale(x: V, /) -> V: ...
@overload
def unit_scale(x: object, /) -> Any: ...
@elementwise
def unit_scale(x: Any, /) -> Any:
    """A power of two that brings the largest component of x near 1. Exact numbers give 1.

    Scaling by it is exact, and keeps squares from overflowing or vanishing. Its gradient is 0.
    """
    if not all(family._scales for family in families_of(x)):
        return 1
    components = components_of(x)
    if is_traced(*components):
        traced = [nodes.as_node(component) for component in components]
        type_ = floating(nodes.joint_type(traced))
        if type_.objects:
            return 1
        sizes = (builtins.abs(nodes.cast(node, type_)) for node in traced)
        return nodes.apply("unit_scale", functools.reduce(maximum, sizes))
    largest = functools.reduce(maximum, map(builtins.abs, components))
    head = getattr(largest, "limbs", [largest])[0]
    if not isinstance(head, float | np.floating):
        return 1.0 if isinstance(head, np.integer) else 1  # A machine integer's square would wrap.
    return type(head)(evaluation.unit_scale(np.asarray(head)))


@elementwise
def direction(x: T, /) -> T:
    """`x / magnitude(x)`, and 0 at 0. It does not overflow."""
    scaled = cast(Any, x) * unit_scale(x)
    size = magnitude(scaled)
    return cast(T, where(size == 0, 0, scaled / where(size == 0, 1, size)))


@elementwise
def next_up(x: T, /) -> T:
    """The next float above a real. An exact number has none, and stays."""
    if isinstance(x, Node):
        return cast(T, nodes.apply("next_up", x)) if x.type.is_float else x
    if isinstance(x, np.floating):
        return cast(T, np.nextafter(x, np.inf))
    return cast(T, math.nextafter(x, math.inf)) if isinstance(x, float) else x


@functools.lru_cache(maxsize=256)
def _requirement(failure: Failure) -> Callable[[Any, Any], Any]:
    def require(value: Any, condition: Any) -> Any:
        if not isinstance(condition, Node):
            if not condition:
                raise failure.error(failure.message)
            return value

        def checked(component: Any) -> Node:
            node = nodes.as_node(component)
            arguments = (node, nodes.cast(condition, BOOL))
            return Node("checked", node.type, arguments, failure, node.weak)

        return map_components(checked, value)

    return elementwise(require)


@overload
def require(
    value: Given, condition: object, message: str, error: type[Exception] = ValueError
) -> Any: ...
@overload
def require(
    value: V, condition: object, message: str, error: type[Exception] = ValueError
) -> V: ...
@overload
def require(
    value: object, condition: object, message: str, error: type[Exception] = ValueError
) -> Any: ...
def require(
    value: Any, condition: object, message: str, error: type[Exception] = ValueError
) -> Any:
    """`value`, if the condition holds. Else it raises, for a tensor once the kernel has run."""
    failure: Any = Failure(error, message)
    return _requirement(failure)(value, condition)


def fields_of(x: Any, /) -> tuple[Any, ...]:
    """The values of an element's fields, in order."""
    return tuple(x._values())
