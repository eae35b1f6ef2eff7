"""Choosing between two elements by a condition that may be traced."""

from __future__ import annotations

from typing import Any

from gentensor.algebras.protocol.families import align, families_of, is_real, is_traced
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.nesting import rounded_alike
from gentensor.kernels import nodes
from gentensor.kernels.errors import AlgebraError


def in_one_algebra(first: Any, second: Any) -> list[Any]:
    """Two values in one algebra. Bounds are also put in one scalar, so that they round outward."""
    pair = align(first, second)
    return rounded_alike(pair) if getattr(pair[0], "rounding", None) else pair


@elementwise
def where(condition: Any, first: Any, second: Any, /) -> Any:
    """`first` where `condition` holds, else `second`. No NaN of the other reaches a gradient."""
    if not is_real(condition):
        raise AlgebraError(f"a condition must be boolean, got {type(condition).__name__}")
    first, second = in_one_algebra(first, second)
    if families_of(first):
        return first._fieldwise(lambda a, b: where(condition, a, b), second)
    if is_traced(condition):
        return nodes.select(condition, first, second)
    return first if condition else second
