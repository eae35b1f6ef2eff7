"""Indices for a function that gives Python objects. A quotient of them is no float."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from numbers import Number
from typing import TypeVar, cast

import numpy as np

from gentensor.algebras.protocol.families import is_element
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.scalar.objects import Objects
from gentensor.kernels.scalar.scalars import ScalarType, floating

T = TypeVar("T")

_WHOLE_OPERATORS = ("add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "and", "or", "xor")


def _quotient(objects: Objects, top: int, bottom: int) -> object:
    return objects.convert(int(top)) / objects.convert(int(bottom))


@cache
def _index_class(objects: Objects) -> type[int]:
    """Integers that stay of their class, until a quotient makes one of the objects."""
    index: type[int] = type("Index", (int,), {})

    def divide(top: object, bottom: object) -> object:
        if not (isinstance(top, int) and isinstance(bottom, int)):
            return NotImplemented
        return _quotient(objects, top, bottom)

    def power(base: int, exponent: object, modulus: int | None = None) -> object:
        if not (isinstance(base, int) and isinstance(exponent, int)):
            return NotImplemented
        if exponent < 0 and modulus is None:
            return _quotient(objects, 1, int(base) ** -int(exponent))
        return index(pow(int(base), int(exponent), modulus))

    def staying(method: Callable[..., object]) -> Callable[..., object]:
        def operator(*operands: object) -> object:
            result = method(*operands)
            return index(result) if type(result) is int else result

        return operator

    for name in ("neg", "abs", *_WHOLE_OPERATORS, *(f"r{name}" for name in _WHOLE_OPERATORS)):
        setattr(index, f"__{name}__", staying(getattr(int, f"__{name}__")))
    for name, method in {"truediv": divide, "pow": power}.items():
        setattr(index, f"__{name}__", method)
        setattr(index, f"__r{name}__", lambda right, left, method=method: method(left, right))
    return index


def _plain(value: T) -> T:
    """The value with Python's own integers."""
    if is_element(value):
        return cast(T, value._unchecked(*map(_plain, value._values())))
    return cast(T, int(value)) if isinstance(value, int) and type(value) is not bool else value


def evaluate(f: Callable[..., object], shape: Shape, scalar: ScalarType) -> list[object]:
    """`f` of each index, in order."""
    objects = floating(scalar).objects
    assert objects is not None
    index = _index_class(objects) if isinstance(objects.zero, Number) else int
    results = (f(*map(index, place)) for place in np.ndindex(shape))
    return [_plain(x) for x in results]
