"""Double-word reals: a number held as the unevaluated sum of two floats.

The algorithms are those analysed by Joldes, Muller and Popescu (2017) and, for the square root,
by Lefèvre, Louvet, Muller, Picot and Rideau (2023). With u the unit roundoff of a limb, the
relative errors are at most 3u² + 13u³ for `+`, 4u² for `*`, 15u² + 56u³ for `/` and 25u²/8 for
`sqrt`, away from overflow and underflow.
"""

import math
from typing import Any, Self, TypeVar

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Node, Value

Limb = TypeVar("Limb", Node, Value)


def two_sum(a: Limb, b: Limb) -> tuple[Limb, Limb]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _fast_two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The same, when a's exponent is at least b's."""
    total = a + b
    return total, b - (total - a)


def _two_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and exactly what the rounding lost."""
    product = a * b
    return product, gt.fma(a, b, -product)


class DoubleWord(gt.WideReal, laws=gt.laws.field):
    """hi + lo, where hi is that sum rounded to one limb."""

    hi: Any
    lo: Any = 0

    def _result(self, head: Value, tail: Value, rough: Value) -> Self:
        """head + tail. Where that is 0 or not finite, IEEE arithmetic on the heads decides."""
        hi, lo = _fast_two_sum(head, tail)
        special = (hi != hi) | ((hi == 0) & (rough == 0))
        return type(self)(
            gt.where(special, rough, hi), gt.where(abs(hi) < math.inf, lo, self._no_limb)
        )

    @property
    def _no_limb(self) -> Value:
        zero: Value = self.scalar_type.dtype.type(0)
        return zero

    def __add__(self, other: Self) -> Self:
        high, high_error = two_sum(self.hi, other.hi)
        low, low_error = two_sum(self.lo, other.lo)
        head, tail = _fast_two_sum(high, high_error + low)
        return self._result(head, low_error + tail, high)

    def __mul__(self, other: Self) -> Self:
        head, error = _two_product(self.hi, other.hi)
        cross = gt.fma(self.lo, other.hi, gt.fma(self.hi, other.lo, self.lo * other.lo))
        return self._result(head, error + cross, head)

    def plus_product(self, a: Self, b: Self) -> Self:
        """The heads add as floats, and all that those lose gathers in the tail: 12 operations."""
        head, error = _two_product(a.hi, b.hi)
        hi, lost = two_sum(self.hi, head)
        return self.unchecked(hi, self.lo + (lost + gt.fma(a.lo, b.hi, gt.fma(a.hi, b.lo, error))))

    def settled(self) -> Self:
        """The same sum with true limbs, after some steps of `plus_product`."""
        hi, lo = two_sum(self.hi, gt.where(abs(self.lo) < math.inf, self.lo, self._no_limb))
        return self.unchecked(hi, gt.where(abs(hi) < math.inf, lo, self._no_limb))

    def __truediv__(self, other: Self) -> Self:
        head = self.hi / other.hi
        product, error = _two_product(other.hi, head)
        high, low = _fast_two_sum(product, gt.fma(other.lo, head, error))
        remainder = (self.hi - high) + (self.lo - low)
        return self._result(head, remainder / other.hi, head)

    def sqrt(self) -> Self:
        """The square root, or NaN for a negative number."""
        head = gt.sqrt(self.hi)
        remainder = self.lo + gt.fma(-head, head, self.hi)
        return self._result(head, remainder / (head + head), head)


class DoubleFloat(DoubleWord, limb=np.float32):
    """A real held as two float32: about 14 digits, with the range of float32.

    It is a scalar, so it counts as one component and serves as a subscript, as in
    `Complex[DoubleFloat]`.

    Args:
        hi: A number, or a decimal string.
        lo: Another, which is added exactly. The sum is then rounded into the two fields.

    >>> from gentensor.algebras import DoubleFloat
    >>> (DoubleFloat(2**40) + 1) - 2**40
    DoubleFloat('1')
    """


class DoubleDouble(DoubleWord, limb=np.float64):
    """A real held as two float64: about 31 digits, with the range of float64.

    It is a scalar, so it counts as one component and serves as a subscript, as in
    `Complex[DoubleDouble]`.

    Args:
        hi: A number, or a decimal string. Write `"0.1"` for a tenth, since the float `0.1` has
            already been rounded.
        lo: Another, which is added exactly. The sum is then rounded into the two fields.

    >>> import gentensor as gt
    >>> from gentensor.algebras import DoubleDouble
    >>> f"{gt.sqrt(DoubleDouble(2)):.30f}"
    '1.414213562373095048801688724210'
    """
