"""The max-plus (tropical) semiring."""

import math
from typing import Any, Self

from gentensor.algebras import protocol as gt


class MaxPlus(
    gt.Algebra[gt.Scalar], laws=gt.laws.commutative_semiring | gt.laws.idempotent_addition
):
    """The reals with `max` for addition and `+` for multiplication.

    Its zero is -inf. Over a signed integer, the lowest value stands for that.
    """

    value: gt.Scalar
    zero = (-math.inf,)
    one = (0,)

    def __add__(self, other: Self) -> Self:
        return type(self)(gt.maximum(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return type(self)(gt.saturating_add(self.value, other.value))

    def __lt__(self, other: Self) -> Any:
        return self.value < other.value
