"""Operations of several kernels on float16 and bfloat16. They compute in float32 and round once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar, cast

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data.containers import kinds_in
from gentensor._data.conversion import convert
from gentensor._data.creation import as_tensor, beside
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import components_of
from gentensor.kernels.scalar.scalars import FLOAT32, ScalarType, common_type

F = TypeVar("F", bound=Callable[..., object])


def widened(t: Tensor) -> Tensor:
    """Over float32 if it is over a half, and else as it is."""
    return convert(t, t._layout.computed)


def rounded(t: Tensor, scalar: ScalarType) -> Tensor:
    """A result over float32 as one over `scalar`, if that is a half."""
    is_wider = scalar.is_half and t._layout.scalar is FLOAT32
    return convert(t, t._layout.over(scalar)) if is_wider else t


def _has_halves(value: object) -> bool:
    if isinstance(value, GenTensor):
        return value._layout.scalar.is_half
    is_mixed = isinstance(value, list | tuple) and GenTensor in kinds_in(value)
    return is_mixed and any(map(_has_halves, cast(Iterable[object], value)))


def stacked_if_halves(value: object) -> object:
    """A list with tensors of halves as one tensor, and anything else as it is."""
    return as_tensor(value) if isinstance(value, list) and _has_halves(value) else value


def _each(change: Callable[[Tensor], Tensor], value: object) -> object:
    if isinstance(value, tuple):
        items = [_each(change, item) for item in value]
        return getattr(value, "_make", tuple)(items)
    return change(value) if isinstance(value, GenTensor) else value


def _typed(values: Iterable[object]) -> Iterator[object]:
    """The tensors, arrays and NumPy numbers among them, also in tuples and elements."""
    for value in values:
        if isinstance(value, tuple):
            yield from _typed(value)
        elif isinstance(value, Algebra):
            yield from _typed(components_of(value))
        elif isinstance(value, GenTensor) or hasattr(type(value), "dtype"):
            yield value


def _stored(operands: Iterable[object]) -> ScalarType:
    """The scalar that the floats among them promote to."""
    typed = list(_typed(operands))
    scalars = (
        (x if isinstance(x, GenTensor) else beside(x, typed, None))._layout.scalar for x in typed
    )
    return common_type(scalar for scalar in scalars if scalar.is_float)


def in_float32(operation: F) -> F:
    """Give an operation float32 in place of halves. If all its floats are of one, so is its result.

    Operands and results may be in tuples. Options that can only be given by name, such as a mask,
    have no say in the result's scalar.
    """
    parameters = inspect.signature(operation).parameters.values()
    options = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}

    @functools.wraps(operation)
    def with_halves(*args: object, **kwargs: object) -> object:
        if not any(map(_has_halves, (*args, *kwargs.values()) if kwargs else args)):
            return operation(*args, **kwargs)
        args = tuple(map(stacked_if_halves, args))
        kwargs = {name: stacked_if_halves(value) for name, value in kwargs.items()}
        stored = _stored([*args, *(kwargs[name] for name in kwargs.keys() - options)])
        named = {name: _each(widened, value) for name, value in kwargs.items()}
        result = operation(*(_each(widened, value) for value in args), **named)
        return _each(functools.partial(rounded, scalar=stored), result)

    return cast(F, with_halves)
