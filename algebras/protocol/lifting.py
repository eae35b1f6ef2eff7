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
    """Decorate a function of elements so that it takes tensors too, as `gt.exp` does.

    If any operand is a tensor, the function is traced and mapped over the broadcast operands in one
    kernel, with gradients. Lists, tuples and arrays are read as tensors. On numbers and elements
    alone it runs as plain Python.

    Args:
        function: It takes numbers and elements by position, and cannot use `if` on their values.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> @gt.elementwise
    ... def commutator(a, b):
    ...     return a * b - b * a
    >>> i, j = Quaternion(0, 1, 0, 0), Quaternion(0, 0, 1, 0)
    >>> commutator(i, j)
    Quaternion(0, 0, 0, 2)
    >>> commutator(gt.tensor([[0.0, 1, 0, 0], [0, 0, 1, 0]], Quaternion), j).z.tolist()
    [2.0, 0.0]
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
