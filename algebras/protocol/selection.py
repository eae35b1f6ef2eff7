"""Choosing between two elements by a condition that may be traced."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Rational
from typing import Any, overload

from gentensor.algebras.protocol.families import (
    align,
    components_of,
    families_of,
    free_components,
    is_element,
    is_real,
    is_traced,
)
from gentensor.algebras.protocol.lifting import overloaded_elementwise
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.algebras.protocol.values import Condition, Constant, Given, V, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.nodes import Node, as_node, joint_type
from gentensor.kernels.scalar.scalars import FLOAT64, exact, floating


def rounded_alike(values: Sequence[object]) -> list[Value]:
    """Elements of an algebra with `rounding`, over one scalar: Fractions, if all are exact."""
    parts, families = [components_of(value) for value in values], families_of(values[0])
    components = [component for value in values for component in free_components(value)]
    layout = layout_for(families, floating(joint_type(list(map(as_node, components)))))
    if any(isinstance(component, Node) for part in parts for component in part):
        return [layout.build(layout.convert(value)) for value in values]
    if all(isinstance(component, Rational) for component in components):
        return [layout.build(list(map(exact, part))) for part in parts]
    stored = [layout.encode(value) for value in values]
    if layout.scalar is FLOAT64:
        return list(map(layout.decode, stored))
    return list(map(layout.held, stored))


def in_one_algebra(first: object, second: object) -> Sequence[Value]:
    """Two values in one algebra. Bounds are also put in one scalar, so that they round outward."""
    pair = align(first, second)
    return rounded_alike(pair) if getattr(pair[0], "rounding", None) else pair


@overload
def where(condition: object, first: Given, second: Given, /) -> Any: ...
@overload
def where(condition: Condition, first: V | Constant, second: V | Constant, /) -> V: ...
@overload
def where(condition: object, first: object, second: object, /) -> Any: ...
@overloaded_elementwise
def where(condition: Condition, first: Value, second: Value, /) -> Value:
    """`first` where a condition holds, and `second` elsewhere.

    Use it in an algebra's methods in place of `if`, which cannot be traced. Inside one traced
    function, a NaN or an infinity in the value that is not chosen reaches no gradient. Unlike
    NumPy's, it has no form with one argument.

    Args:
        condition: A truth value, or a real tensor in which all but 0 is true. Join conditions with
            `&`, `|` and `~`.
        first: A number, an element or a tensor.
        second: Another, of an algebra that mixes with the first's. The three are broadcast
            together.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> z = gt.tensor([[1.0, 2.0], [-3.0, 4.0]], Complex)
    >>> gt.where(z.re > 0, z, 0).tolist()
    [Complex(1.0, 2.0), Complex(0.0, 0.0)]
    """
    if not is_real(condition):
        raise AlgebraError(f"a condition must be boolean, got {type(condition).__name__}")
    first, second = in_one_algebra(first, second)
    if is_element(first) and not is_real(first):
        return first._fieldwise(lambda a, b: where(condition, a, b), second)
    if is_traced(condition):
        return nodes.select(condition, first, second)
    return first if condition else second
