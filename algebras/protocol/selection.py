"""Choosing between two elements by a condition that may be traced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from gentensor.algebras.protocol.families import align, is_element, is_real, is_traced
from gentensor.algebras.protocol.lifting import overloaded_elementwise
from gentensor.algebras.protocol.nesting import rounded_alike
from gentensor.algebras.protocol.values import Condition, Constant, Given, V, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar import nodes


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
    """`first` where `condition` holds, else `second`. No NaN of the other reaches a gradient."""
    if not is_real(condition):
        raise AlgebraError(f"a condition must be boolean, got {type(condition).__name__}")
    first, second = in_one_algebra(first, second)
    if is_element(first) and not is_real(first):
        return first._fieldwise(lambda a, b: where(condition, a, b), second)
    if is_traced(condition):
        return nodes.select(condition, first, second)
    return first if condition else second
