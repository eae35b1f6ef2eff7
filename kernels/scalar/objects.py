"""Arbitrary Python objects as a scalar type. Only the reference evaluator runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Number, Rational
from typing import Any

import numpy as np

from gentensor.kernels.errors import AlgebraError


@dataclass(frozen=True, eq=False)
class Objects:
    """A class of objects. `convert` makes one from a number, and `algebra` is its public name."""

    cls: type
    convert: Callable[[object], Any]
    zero: Any
    one: Any
    algebra: Any
    quotients: Any = None
    """The scalar type in which they are divided, if it is not their own."""

    def constant(self, number: Fraction | float) -> object:
        """A constant of a graph. 0 and 1 are the identities."""
        if number in (0, 1):
            return self.one if number else self.zero
        if isinstance(number, float):
            return self.convert(number)
        top = self.convert(number.numerator)
        return top if number.denominator == 1 else top / self.convert(number.denominator)

    def own(self, value: object) -> object:
        """A value as one of these objects."""
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, self.cls):
            return value
        converted = (
            self.constant(Fraction(value)) if isinstance(value, Rational) else self.convert(value)
        )
        if self.cls is int and not (
            isinstance(converted, int) and (isinstance(value, str) or converted == value)
        ):
            raise AlgebraError(f"{value!r} is not a whole number; use Object(Fraction)")
        return converted

    def operand(self, value: object) -> object:
        """A value to compute with. A class that is no number says itself what `x * 2` means."""
        return self.own(value) if isinstance(self.zero, Number) else value


def object_array(values: Sequence[object]) -> np.ndarray[Any, Any]:
    """An array of the values themselves, even of those that are sequences."""
    return np.fromiter(values, object, len(values))
