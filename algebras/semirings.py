"""Semirings of one component, in which a matrix product finds best or total paths."""

import math
from typing import Any, Self

import numpy as np

from gentensor.algebras import protocol as gt

_TROPICAL = gt.laws.commutative_semiring | gt.laws.idempotent_addition


class _Ordered(gt.Algebra[gt.Scalar]):
    value: gt.Scalar

    def conj(self) -> Self:
        """The element itself."""
        return self

    def __lt__(self, other: Self) -> Any:
        return self.value < other.value


class MaxPlus(_Ordered[gt.Scalar], laws=_TROPICAL):
    """The max-plus semiring: `a + b` is the maximum, and `a * b` the sum of the values.

    So a matrix product finds the best score of a path. Its gradient goes to the winning path, and
    paths that tie share it. `zero` is -inf and `one` is 0. Over an integer dtype, the ends of the
    range stand for the infinities, and products saturate.

    Args:
        value: A number, or -inf. Over floats, the product of inf and `zero` is NaN.

    >>> from gentensor.algebras import MaxPlus
    >>> MaxPlus(2) + MaxPlus(5), MaxPlus(2) * MaxPlus(5)
    (MaxPlus(5), MaxPlus(7))
    """

    zero, one = (-math.inf,), (0,)

    def __add__(self, other: Self) -> Self:
        return type(self)(gt.maximum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return type(self)(gt.saturating_add(self.value, other.value))


class MinPlus(_Ordered[gt.Scalar], laws=_TROPICAL):
    """The min-plus semiring: `a + b` is the minimum, and `a * b` the sum of the values.

    So a matrix product finds the length of a shortest path. Its gradient goes to the winning path,
    and paths that tie share it. `zero` is inf and `one` is 0. Over an integer dtype, the ends of
    the range stand for the infinities, and products saturate.

    Args:
        value: A number, or inf for no path. Over floats, the product of -inf and `zero` is NaN.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> roads = gt.tensor([[0, 1, 9], [math.inf, 0, 2], [math.inf, math.inf, 0]], MinPlus)
    >>> (roads @ roads)[0, 2].item()
    MinPlus(3.0)
    """

    zero, one = (math.inf,), (0,)

    def __add__(self, other: Self) -> Self:
        return type(self)(gt.minimum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return type(self)(gt.saturating_add(self.value, other.value, absorbing=math.inf))


class MaxTimes(_Ordered[gt.Scalar], laws=_TROPICAL):
    """The Viterbi semiring: `a + b` is the maximum, and `a * b` the product of the values.

    So a matrix product finds the probability of the likeliest path. `zero` is 0 and `one` is 1.

    Args:
        value: A number that is not negative. A negative one raises `ValueError`.

    >>> from gentensor.algebras import MaxTimes
    >>> MaxTimes(0.5) * MaxTimes(0.5) + MaxTimes(0.125)
    MaxTimes(0.25)
    """

    zero, one = (0,), (1,)

    def __post_init__(self) -> None:
        fits = (self.value >= 0) | (self.value != self.value)
        self.set_fields(gt.require(self.value, fits, "a MaxTimes value cannot be negative"))

    @classmethod
    def example(cls, *numbers: gt.Scalar) -> Self:
        """The element that holds the size of a number."""
        return cls(abs(numbers[0]))

    def __add__(self, other: Self) -> Self:
        return self.unchecked(gt.maximum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(self.value * other.value)


class LogSemiring(_Ordered[gt.Scalar], laws=gt.laws.commutative_semiring):
    """Numbers that are not negative, held as their logarithms so that products cannot underflow.

    `a + b` is `log(exp(a) + exp(b))`, and `a * b` is the sum of the values. So a matrix product
    gives the logarithm of the total probability of all paths. `zero` is -inf and `one` is 0.

    Args:
        value: The logarithm.

    >>> from gentensor.algebras import LogSemiring
    >>> tiny = LogSemiring(-5000.0)
    >>> round((tiny + tiny).value, 6), tiny * tiny
    (-4999.306853, LogSemiring(-10000.0))
    """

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
    """Truth values, with `or` for `+` and `and` for `*`. A matrix product finds what is reachable.

    It is always held in `gt.bool`, and takes no subscript.

    Args:
        value: A truth value. Any number but 0 is true.

    >>> from gentensor.algebras import Boolean
    >>> Boolean(True) + Boolean(True), Boolean(True) * Boolean(0)
    (Boolean(True), Boolean(False))
    """

    scalar = np.bool_
    zero, one = (False,), (True,)

    def __post_init__(self) -> None:
        self.set_fields(self.value != 0)

    def __add__(self, other: Self) -> Self:
        return self.unchecked(self.value | other.value)

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(self.value & other.value)
