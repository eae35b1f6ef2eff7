"""Lets a function of elements take tensors too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast

from gentensor.algebras.protocol.families import is_unrelated
from gentensor.algebras.protocol.values import Condition, Value

F = TypeVar("F", bound=Callable[..., object])


class Data:
    """How lists, arrays and the like become operands. The package that has tensors sets it."""

    read: ClassVar[Callable[[str, Sequence[object]], Sequence[object]]]


def elementwise(function: F) -> F:
    """Let a function of elements take tensors too, which then map it over their elements.

    Lists, tuples and arrays are read as tensors.
    """

    @functools.wraps(function)
    def lifted(*operands: object) -> object:
        for operand in operands:
            if hasattr(operand, "_apply_elementwise"):
                return operand._apply_elementwise(function, operands)
        for operand in operands:
            if is_unrelated(operand):
                return lifted(*Data.read(function.__name__, operands))
        return function(*operands)

    vars(lifted)["is_elementwise"] = True
    return cast(F, lifted)


overloaded_elementwise: Callable[[Callable[..., Value | Condition]], Callable[..., Any]] = (
    elementwise
)
"""`elementwise` under overloads. They say what callers may pass, and the body sees only values."""
