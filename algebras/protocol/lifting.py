"""Lets a function of elements take tensors too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast

from gentensor.algebras.protocol.families import is_unrelated

F = TypeVar("F", bound=Callable[..., Any])


class Data:
    """How lists, arrays and the like become operands. The package that has tensors sets it."""

    read: ClassVar[Callable[[str, Sequence[Any]], list[Any]]]


def elementwise(function: F) -> F:
    """Let a function of elements take tensors too, which then map it over their elements.

    Lists, tuples and arrays are read as tensors.
    """

    @functools.wraps(function)
    def lifted(*operands: Any) -> Any:
        for operand in operands:
            if hasattr(operand, "_apply_elementwise"):
                return operand._apply_elementwise(function, operands)
        for operand in operands:
            if is_unrelated(operand):
                return lifted(*Data.read(function.__name__, operands))
        return function(*operands)

    lifted.is_elementwise = True  # type: ignore[attr-defined]
    return cast(F, lifted)
