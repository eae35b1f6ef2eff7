"""The functions that element methods are written with. Each takes numbers, elements and tensors."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import Any, Protocol, SupportsFloat, TypeVar, cast, overload

import numpy as np

from gentensor.algebras.protocol.families import (
    AlgebraType,
    components_of,
    defines,
    families_of,
    holds_bounds,
    is_carrier,
    is_element,
    is_real,
    is_traced,
    is_unordered,
    kind_of,
    map_components,
    needs_chain_rule,
    of_same_algebra,
    own_method,
    trails,
)
from gentensor.algebras.protocol.forward import function_of, with_derivatives
from gentensor.algebras.protocol.lifting import elementwise, overloaded_elementwise
from gentensor.algebras.protocol.selection import in_one_algebra, where
from gentensor.algebras.protocol.values import Condition, Constant, Given, V, Value
from gentensor.kernels.errors import AlgebraError, Failure
from gentensor.kernels.lowering import evaluation
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import BFLOAT16, BOOL, floating

T = TypeVar("T")


class _Measurable(Protocol):
    def abs2(self) -> Value: ...
    def _magnitude(self) -> Value: ...


def _extreme(op: str, first: Value, second: Value) -> Value:
    if is_traced(first, second) and is_real(first) and is_real(second):
        return nodes.apply(op, first, second)
    first, second = in_one_algebra(first, second)
    function = maximum if op == "max" else minimum
    if callable(method := getattr(first, function.__name__, None)):
        own: Value = method(second)
        return own
    if is_carrier(first) and holds_bounds(families_of(first)):
        bounded: Value = with_derivatives(function, first, second)
        return bounded
    beaten = trails(first, second) if op == "max" else trails(second, first)
    chosen = where(beaten | is_unordered(second), second, first)
    if not families_of(first):
        return chosen
    # Choosing between equal elements one component at a time shares the gradient between them.
    tied = map_components(functools.partial(_extreme, op), first, second)
    are_equal: Condition = first == second
    return where(are_equal, tied, chosen)


@overload
def maximum(first: Given, second: Given, /) -> Any: ...
@overload
def maximum(first: V | Constant, second: V | Constant, /) -> V: ...
@overload
def maximum(first: object, second: object, /) -> Any: ...
@overloaded_elementwise
def maximum(first: Value, second: Value, /) -> Value:
    """The greater of two values by the algebra's `<`, or NaN if either is.

    Use it in an algebra's methods in place of Python's `max`, which cannot be traced. Values that
    tie share the gradient equally. An algebra may define a method `maximum` instead of `<`, as
    `Interval` does. For the greatest element of one tensor, see `gt.max`.

    Args:
        first: A number, an element or a tensor.
        second: Another, which is broadcast against the first.

    Raises:
        AlgebraError: If the algebra has no order, as the complex numbers have none.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.maximum([1.0, 5.0], 3.0).tolist()
    [3.0, 5.0]
    >>> gt.maximum(Dual(1, 7), Dual(2, 0))
    Dual(2, 0)
    """
    return _extreme("max", first, second)


@overload
def minimum(first: Given, second: Given, /) -> Any: ...
@overload
def minimum(first: V | Constant, second: V | Constant, /) -> V: ...
@overload
def minimum(first: object, second: object, /) -> Any: ...
@overloaded_elementwise
def minimum(first: Value, second: Value, /) -> Value:
    """The lesser of two values by the algebra's `<`, or NaN if either is.

    Use it in an algebra's methods in place of Python's `min`, which cannot be traced. Values that
    tie share the gradient equally. An algebra may define a method `minimum` instead of `<`, as
    `Interval` does. For the least element of one tensor, see `gt.min`.

    Args:
        first: A number, an element or a tensor.
        second: Another, which is broadcast against the first.

    Raises:
        AlgebraError: If the algebra has no order, as the complex numbers have none.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Interval
    >>> gt.minimum(Interval(0.0, 4.0), Interval(1.0, 2.0))
    Interval(0.0, 2.0)
    """
    return _extreme("min", first, second)


@elementwise
def sqrt(x: T, /) -> T:
    """The square root: NaN for a negative real, and the principal root of an element.

    A Fraction that is a perfect square keeps an exact root. On the negative real line, a
    quaternion's root takes the axis i.

    Args:
        x: A real, complex, dual or interval number, a quaternion, an octonion or a rotor, or a
            tensor of those. Another algebra needs a method `sqrt`, or `analytic`.

    >>> from fractions import Fraction
    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.sqrt(Complex(-4.0, 0.0)), gt.sqrt(Fraction(9, 4)), gt.sqrt(-4.0)
    (Complex(0.0, 2.0), Fraction(3, 2), nan)
    """
    if isinstance(x, Node):
        return cast(T, nodes.apply("sqrt", x))
    with np.errstate(all="ignore"):
        if needs_chain_rule(x):
            return cast(T, function_of(sqrt, x))
        if not defines(type(x), "sqrt") and callable(method := getattr(x, "analytic", None)):
            return of_same_algebra(x, "analytic", method(sqrt))
        if is_element(x):
            return cast(T, own_method(x, "sqrt"))
        if isinstance(x, Fraction) and x >= 0:
            root = Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
            return cast(T, root if root * root == x else math.sqrt(x))
        if isinstance(x, np.floating):
            return cast(T, np.sqrt(x))
        return cast(T, float(np.sqrt(float(cast(SupportsFloat, x)))))


@overload
def fma(a: Given, b: Given, c: Given, /) -> Any: ...
@overload
def fma(a: V | Constant, b: V | Constant, c: V | Constant, /) -> V: ...
@overload
def fma(a: object, b: object, c: object, /) -> Any: ...
@overloaded_elementwise
def fma(a: Value, b: Value, c: Value, /) -> Value:
    """`a * b + c`, which for real floats is rounded only once.

    gentensor never fuses a product and a sum that you write apart, so an algebra that depends on
    exact rounding errors can rely on both forms.

    Args:
        a: A number, an element or a tensor. Elements take their algebra's plain product and sum.
        b: The right factor.
        c: The term to add. The three are broadcast together.

    >>> import gentensor as gt
    >>> x = 1 + 2.0**-30
    >>> gt.fma(x, x, -(x * x)) == 2.0**-60  # What rounding took from the square.
    True
    """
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
    """The conjugate, from the algebra's method `conj`. A real number is its own.

    Args:
        x: A number, an element or a tensor.

    Raises:
        AlgebraError: If the algebra has no `conj`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.conj(Quaternion(1, 2, 3, 4))
    Quaternion(1, -2, -3, -4)
    """
    if isinstance(x, Node) and x.type.objects:
        return cast(T, nodes.apply("conj", x))
    return x if is_real(x) else own_method(x, "conj")


@elementwise
def inverse(x: T, /) -> T:
    """The multiplicative inverse of each element. For that of a matrix, see `gt.linalg.inv`.

    Args:
        x: A number, an element or a tensor. Its algebra needs `inverse` or `__truediv__`.

    Raises:
        ZeroDivisionError: For the zero of a finite field, and where Python's own `1 / x` raises. In
            a tensor of floats, the inverse of 0 is infinite.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual, GF
    >>> gt.inverse(GF(7)(3)), gt.inverse(Dual(2.0, 1.0))
    (GF(7)(5), Dual(0.5, -0.25))
    """
    return cast(T, operator.truediv(1, x)) if is_real(x) else own_method(x, "inverse")


@overload
def abs(x: Given, /) -> Any: ...
@overload
def abs(x: V, /) -> V: ...
@overload
def abs(x: object, /) -> Any: ...
@overloaded_elementwise
def abs(x: Value, /) -> Value:
    """The algebra's absolute value, which in a `VectorSpace` is the Euclidean length.

    That length overflows only if the result does, and has gradient 0 at 0. With dual numbers at any
    depth, it is the length of the value, as a dual number that carries its derivative. For a size
    that is a plain real there too, see `gt.magnitude`.

    Args:
        x: A number, an element or a tensor. Its algebra needs `__abs__`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual, Quaternion
    >>> gt.abs(Quaternion(1, 1, 1, 1)), gt.abs(Dual(-3, 4))
    (2.0, Dual(3, -4))
    """
    return builtins.abs(x)


@overload
def magnitude(x: Given, /) -> Any: ...
@overload
def magnitude(x: V, /) -> V: ...
@overload
def magnitude(x: object, /) -> Any: ...
@overloaded_elementwise
def magnitude(x: Value, /) -> Value:
    """The size of x, which losses, norms, pivots and tolerances go by.

    It is `abs(x)`, except in a vector space whose `abs` gives an element, as that of a dual number
    does. There it is the root of `abs2`. So in a vector space over the reals it is always a plain
    real, which overflows only if the result does, and has gradient 0 at 0.

    Args:
        x: A number, an element or a tensor. Its algebra needs `__abs__`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> gt.magnitude(Dual(-3.0, 4.0))
    5.0
    """
    return builtins.abs(x) if is_real(x) else cast(_Measurable, x)._magnitude()


@overload
def abs2(x: Given, /) -> Any: ...
@overload
def abs2(x: V, /) -> V: ...
@overload
def abs2(x: object, /) -> Any: ...
@overloaded_elementwise
def abs2(x: Value, /) -> Value:
    """The squared size, a real. In a `VectorSpace` it is the sum of the squared components.

    That holds whatever `x * conj(x)` is. It takes no root, so it is exact for integers and smooth
    at 0, which suits a loss.

    Args:
        x: A number, an element or a tensor. Its algebra needs a method `abs2`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.abs2(Quaternion(1, 2, 3, 4))
    30
    """
    return x * conj(x) if is_real(x) else cast(_Measurable, x).abs2()


@overload
def unit_scale(x: Given, /) -> Any: ...
@overload
def unit_scale(x: V, /) -> V: ...
@overload
def unit_scale(x: object, /) -> Any: ...
@overloaded_elementwise
def unit_scale(x: Value, /) -> Value:
    """A power of two that brings the largest component of x near 1.

    Scaling by it is exact, and keeps squares from overflowing or vanishing. Its gradient is 0.

    Args:
        x: A number, an element or a tensor. Exact numbers, and algebras that are no vector spaces,
            give 1.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> z = Complex(3 * 2.0**600, 4 * 2.0**600)
    >>> z * gt.unit_scale(z)
    Complex(0.75, 1.0)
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
    scaled = cast(Value, x) * unit_scale(x)
    size = magnitude(scaled)
    return cast(T, where(size == 0, 0, scaled / where(size == 0, 1, size)))


@elementwise
def next_up(x: T, /) -> T:
    """The next float above a real, in its own dtype. The next one below is `-next_up(-x)`.

    Args:
        x: A real number or a real tensor. What is no plain float, such as an integer or an element
            of an algebra, is returned as it is.

    >>> import gentensor as gt
    >>> gt.next_up(1.0) - 1 == 2.0**-52
    True
    """
    if isinstance(x, Node):
        stored = x.args[0] if x.op == "cast" and x.args[0].type.is_half else x
        return cast(T, nodes.cast(nodes.neighbour(stored, 1), x.type)) if x.type.is_float else x
    if isinstance(x, np.floating | BFLOAT16.dtype.type):
        return cast(T, np.nextafter(x, type(x)(np.inf)))
    return cast(T, math.nextafter(x, math.inf)) if isinstance(x, float) else x


@functools.lru_cache(maxsize=256)
def _requirement(failure: Failure) -> Callable[[object, object], object]:
    def require(value: object, condition: object) -> object:
        if not isinstance(condition, Node):
            if not condition:
                raise failure.error(failure.message)
            return value

        def checked(component: Value) -> Node:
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
    value: object, condition: object, message: str, error: type[Exception] = ValueError
) -> object:
    """`value` if a condition holds, and otherwise an error. It is the `assert` of traced code.

    A kernel cannot raise, so it sets a flag. On the CPU the operation then raises before it
    returns, and on a GPU the next read of a result does. The check is a part of the value that is
    returned, so use that value: if you drop it, a kernel drops the check too.

    Args:
        value: A number, an element or a tensor.
        condition: A truth value, which may be traced or a tensor.
        message: The error's text. It is fixed, and cannot show the value.
        error: The class of the exception.

    >>> import gentensor as gt
    >>> def checked_root(x):
    ...     return gt.sqrt(gt.require(x, x >= 0, "x must not be negative"))
    >>> gt.map(checked_root, gt.tensor([4.0, -1.0]))
    Traceback (most recent call last):
    ValueError: x must not be negative (at index (1,))
    """
    failure = cast(Hashable, Failure(error, message))  # mypy misreads the hash of a class.
    return _requirement(failure)(value, condition)


def fields_of(x: Any, /) -> tuple[Any, ...]:
    """The values of an element's fields, as a tuple in the order of their declaration.

    A field that holds a tuple or another element stays whole.

    Args:
        x: An element. A tensor has each field as an attribute instead.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex, Dual
    >>> gt.fields_of(Complex(Dual(1, 2), Dual(3, 4)))
    (Dual(1, 2), Dual(3, 4))
    """
    if not isinstance(type(x), AlgebraType):
        raise AlgebraError(
            f"fields_of takes an element, got {kind_of(x)}; a tensor has each field as an "
            "attribute, as in `t.re`"
        )
    return tuple([getattr(x, name) for name in x._names])
