"""Semirings of one component, in which a matrix product finds best or total paths."""

import math
from typing import Any, Self

import numpy as np

from gentensor.algebras import protocol as gt

_TROPICAL = gt.laws.commutative_semiring | gt.laws.idempotent_addition


class _Ordered(gt.Algebra[gt.Scalar]):
    value: gt.Scalar

    def conj(self) -> Self:
        return self

    def __lt__(self, other: Self) -> Any:
        return self.value < other.value


class MaxPlus(_Ordered[gt.Scalar], laws=_TROPICAL):
    """`+` is the maximum and `*` the sum. Over an integer, the lowest value stands for -inf."""

    zero, one = (-math.inf,), (0,)

    def __add__(self, other: Self) -> Self:
        return type(self)(gt.maximum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return type(self)(gt.saturating_add(self.value, other.value))


class MinPlus(_Ordered[gt.Scalar], laws=_TROPICAL):
    """`+` is the minimum and `*` the sum. Over an integer, the highest value stands for inf."""

    zero, one = (math.inf,), (0,)

    def __add__(self, other: Self) -> Self:
        return type(self)(gt.minimum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return type(self)(gt.saturating_add(self.value, other.value, absorbing=math.inf))


class MaxTimes(_Ordered[gt.Scalar], laws=_TROPICAL):
    """Numbers that are not negative, such as probabilities, with the maximum for `+`."""

    zero, one = (0,), (1,)

    def __post_init__(self) -> None:
        fits = (self.value >= 0) | (self.value != self.value)
        self.set_fields(gt.require(self.value, fits, "a MaxTimes value cannot be negative"))

    @classmethod
    def example(cls, *numbers: gt.Scalar) -> Self:
        return cls(abs(numbers[0]))

    def __add__(self, other: Self) -> Self:
        return self.unchecked(gt.maximum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(self.value * other.value)


class LogSemiring(_Ordered[gt.Scalar], laws=gt.laws.commutative_semiring):
    """Logarithms of numbers that are not negative: `a + b` is log(exp(a) + exp(b))."""

    zero, one = (-math.inf,), (0,)

    @gt.floating_point
    def __add__(self, other: Self) -> Self:
        a, b = self.value, other.value
        # One operand leads even at a tie, so that the derivatives there are the smooth sum's.
        high, low = gt.where(a < b, b, a), gt.where(a < b, a, b)
        is_void = (a == b) & (abs(a) == math.inf)  # Equal infinities have no difference.
        return type(self)(gt.where(is_void, 0.5 * a + 0.5 * b, high + gt.log1p(gt.exp(low - high))))

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.value + other.value)

    def sum_shift(self) -> gt.Scalar:
        """The terms of a sum are shifted by the largest of these."""
        return self.value

    @gt.floating_point
    def to_shifted(self, shift: Any) -> Any:
        """The real that stands for this element, in a sum with that shift."""
        return gt.exp(self.value - shift)

    @classmethod
    def from_shifted(cls, real: Any, shift: Any) -> Self:
        """The element that a real stands for, in a sum with that shift."""
        return cls(gt.log(real) + shift)

    @gt.floating_point
    def star(self) -> Self:
        """one + self + self * self + ..., for `gt.linalg.closure`."""
        x = gt.require(self.value, self.value < 0, "the closure diverges: cycles weigh 1 or more")
        return type(self)(-gt.log(-gt.expm1(x)))


class Boolean(_Ordered[gt.Scalar], laws=_TROPICAL):
    """Truth values, with `or` for `+` and `and` for `*`. Any number but 0 is true."""

    scalar = np.bool_
    zero, one = (False,), (True,)

    def __post_init__(self) -> None:
        self.set_fields(self.value != 0)

    def __add__(self, other: Self) -> Self:
        return self.unchecked(self.value | other.value)

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(self.value & other.value)
