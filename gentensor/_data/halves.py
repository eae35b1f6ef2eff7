"""Operations of several kernels on float16 and bfloat16. They compute in float32 and round once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data.conversion import convert
from gentensor.kernels.scalar.scalars import FLOAT32, ScalarType, common_type

F = TypeVar("F", bound=Callable[..., object])


def widened(t: Tensor) -> Tensor:
    """Over float32 if it is over a half, and else as it is."""
    return convert(t, t._layout.computed)


def rounded(t: Tensor, scalar: ScalarType) -> Tensor:
    """A result over float32 as one over `scalar`, if that is a half."""
    is_wider = scalar.is_half and t._layout.scalar is FLOAT32
    return convert(t, t._layout.over(scalar)) if is_wider else t


def _floats_in(values: Iterable[object]) -> list[ScalarType]:
    found = []
    for value in values:
        if isinstance(value, GenTensor) and value._layout.scalar.is_float:
            found.append(value._layout.scalar)
        elif isinstance(value, tuple):
            found += _floats_in(value)
    return found


def _each(change: Callable[[Tensor], Tensor], value: object) -> object:
    if isinstance(value, tuple):
        items = [_each(change, item) for item in value]
        return getattr(value, "_make", tuple)(items)
    return change(value) if isinstance(value, GenTensor) else value


def in_float32(operation: F) -> F:
    """Give an operation float32 in place of halves. If all its floats are of one, so is its result.

    Operands and results may be in tuples. Options that are given by name, such as a mask, count
    only if no operand comes before them.
    """

    @functools.wraps(operation)
    def with_halves(*args: object, **kwargs: object) -> object:
        scalars = _floats_in(args)
        named = _floats_in(kwargs.values()) if kwargs else []
        if not any(scalar.is_half for scalar in scalars + named):
            return operation(*args, **kwargs)
        stored = common_type(scalars or named)
        options = {name: _each(widened, value) for name, value in kwargs.items()}
        result = operation(*(_each(widened, value) for value in args), **options)
        return _each(functools.partial(rounded, scalar=stored), result)

    return cast(F, with_halves)
