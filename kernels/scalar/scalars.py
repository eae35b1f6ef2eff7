"""The types of single numbers: how they promote, and how an exact value is rounded into one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache, reduce
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.interning import cached_property
from gentensor.kernels.scalar.objects import Objects

Exact: TypeAlias = Fraction | float
"""A Fraction, or one of the floats that no Fraction holds: infinities, NaN and -0.0."""

PYTHON_NUMBERS = (int, float, Fraction, Decimal)

_VAST_DIGITS, _VAST_BITS = 999, 3000
"""Decimal and binary exponents far beyond every float. A number out there is rounded to one."""

_WITHIN_FLOAT32 = 1e38
"""Up to this size, a Python float converts to either float type without overflow."""

MPF_SPECIALS = {
    "0.0": (0, 0, 0, 0),
    "nan": (0, 0, -123, -1),
    "inf": (0, 0, -456, -2),
    "-inf": (1, 0, -789, -3),
}
"""mpmath holds a number as its sign, digits, exponent and count of bits. These have no digits."""


@dataclass(frozen=True, eq=False)
class ScalarType:
    """A machine number, or a *wide* real that is the unevaluated sum of several floats (limbs).

    `wide` is the class whose operators, run on limbs, implement the wide arithmetic. A type
    with `objects` holds Python objects.
    """

    name: str
    dtype: np.dtype[Any]
    limbs: int = 1
    wide: Any = None
    objects: Objects | None = None

    @cached_property
    def is_float(self) -> bool:
        return self.dtype.kind == "f" or self.is_half

    @cached_property
    def is_half(self) -> bool:
        """Whether it is a float of 16 bits. Those are only stored, and computed with as float32."""
        return self.dtype in (np.float16, ml_dtypes.bfloat16)

    @cached_property
    def computed(self) -> ScalarType:
        """The type of arithmetic on it."""
        return FLOAT32 if self.is_half else self

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def epsilon(self) -> float:
        """The relative spacing of neighbouring values, or 0 for the exact types."""
        if not self.is_float:
            return 0.0
        return 2 * (float(ml_dtypes.finfo(self.dtype).eps) / 2) ** self.limbs  # type: ignore[no-untyped-call]

    def __reduce__(self) -> tuple[object, ...]:
        """Types are compared by identity, so a pickle names the one that there is."""
        owner = self.objects.algebra if self.objects else self.wide
        return (getattr, (owner, "scalar_type")) if owner else (plain, (self.dtype,))

    def __repr__(self) -> str:
        return self.name


_PLAIN = {
    np.dtype(code): ScalarType(np.dtype(code).name, np.dtype(code))
    for code in (
        "?",
        "i1",
        "i2",
        "i4",
        "i8",
        "u1",
        "u2",
        "u4",
        "u8",
        "f2",
        "f4",
        "f8",
        ml_dtypes.bfloat16,
    )
}


def plain(dtype: DTypeLike) -> ScalarType:
    """The scalar type of a NumPy dtype."""
    try:
        return _PLAIN[np.dtype(dtype).newbyteorder("=")]
    except KeyError:
        raise AlgebraError(
            f"{np.dtype(dtype)} is not a scalar of gentensor, which has bool, 8- to 64-bit "
            "integers, and floats of 16 to 64 bits; convert the data to one of them"
        ) from None


BOOL, INT64, FLOAT32, FLOAT64 = plain(bool), plain(np.int64), plain(np.float32), plain(np.float64)
FLOAT16, BFLOAT16 = plain(np.float16), plain(ml_dtypes.bfloat16)


@cache
def promote(first: ScalarType, second: ScalarType) -> ScalarType:
    """The common type: NumPy's for plain types, else the widest of the wide ones."""
    if first.objects or second.objects:
        if first.objects and second.objects and first is not second:
            if first.objects.cls is int or second.objects.cls is int:
                return second if first.objects.cls is int else first
            raise AlgebraError(f"{first} and {second} do not mix; convert one with astype")
        return first if first.objects else second
    if first.wide or second.wide:
        return max(first, second, key=lambda type_: (bool(type_.wide), -type_.epsilon))
    if first is not second and (first.is_half or second.is_half):
        half, other = (first, second) if first.is_half else (second, first)
        return half if other.dtype.itemsize == 1 else promote(FLOAT32, other.computed)
    return plain(np.promote_types(first.dtype, second.dtype))


def common_type(strong: Iterable[ScalarType], weak: Iterable[ScalarType] = ()) -> ScalarType:
    """The type of a mixed expression. As in NumPy 2, a weak type can only raise the kind."""
    result = reduce(promote, strong, BOOL)
    for type_ in weak:
        if result is BOOL or (type_.is_float and result.is_integer):
            result = type_
    return result


def floating(type_: ScalarType) -> ScalarType:
    """The type in which values of `type_` are divided."""
    if type_.objects:
        return type_.objects.quotients or type_
    return type_ if type_.is_float else FLOAT64


def type_of(number: object) -> tuple[ScalarType, bool] | None:
    """A number's type and whether that is weak, as Python's numbers are. None for other objects."""
    if isinstance(number, np.generic):
        is_real = number.dtype.kind in "biuf" or number.dtype == BFLOAT16.dtype
        return (plain(number.dtype), False) if is_real else None
    if isinstance(number, PYTHON_NUMBERS):
        whole = BOOL if isinstance(number, bool) else INT64
        return (whole if isinstance(number, int) else FLOAT64), True
    wide = getattr(type(number), "scalar_type", None)
    return (wide, False) if isinstance(wide, ScalarType) else None


def is_mpf(number: object) -> bool:
    """Whether it is one of mpmath's reals."""
    return type_of(number) is None and hasattr(number, "_mpf_")


def exact(number: Any) -> Exact:
    """The exact value of a number of any type, or of a decimal string."""
    if isinstance(number, np.generic):
        number = number.item()
    if isinstance(number, str):
        try:
            number = Decimal(number)
        except ArithmeticError:
            raise AlgebraError(f"{number!r} is not a decimal number") from None
    if isinstance(number, Decimal) and not (
        number.is_normal() and abs(number.adjusted()) < _VAST_DIGITS
    ):
        number = float(number)  # A zero has a sign, and a vast Fraction could fill the memory.
    if isinstance(number, float):
        negative_zero = number == 0 and math.copysign(1, number) < 0
        return Fraction(number) if math.isfinite(number) and not negative_zero else number
    if isinstance(number, PYTHON_NUMBERS):
        return Fraction(number)
    if is_mpf(number):
        sign, digits, exponent, bits = number._mpf_
        if not digits or abs(exponent + bits) > _VAST_BITS:
            return exact(float(number))
        return int(-digits if sign else digits) * Fraction(2) ** int(exponent)
    if type_of(number) is None:
        raise AlgebraError(f"expected a real number, got {number!r} ({type(number).__name__})")
    return exact_sum(number.limbs)


def exact_sum(limbs: Iterable[object]) -> Exact:
    """The value that a sequence of limbs stands for."""
    head, *tail = (exact(limb) for limb in limbs)
    return sum((limb for limb in tail if limb), head)


def nearest(value: Exact, dtype: np.dtype[np.floating]) -> np.floating:
    """The float of `dtype` nearest to `value`, rounded once."""
    try:
        double = float(value)
    except OverflowError:
        double = math.inf if value > 0 else -math.inf
    if dtype.itemsize == 8:
        return np.float64(double)
    # Rounding to odd first makes the second rounding agree with a direct one.
    if math.isfinite(double) and double != value and not np.float64(double).view(np.int64) & 1:
        double = math.nextafter(double, math.inf if value > double else -math.inf)
    with np.errstate(over="ignore"):
        return dtype.type(double if dtype.itemsize == 4 else _odd_float32(double))


def _odd_float32(double: float) -> np.float32:
    """ml_dtypes would go through the nearest float32, and so round twice."""
    single = np.float32(double)
    if not math.isfinite(single) or float(single) == double or single.view(np.int32) & 1:
        return single
    end = np.float32(math.inf if double > float(single) else -math.inf)
    return np.float32(np.nextafter(single, end))


def encode(number: object, type_: ScalarType) -> list[Any]:
    """The limbs that store `number`. The ends of an integer range stand for the infinities."""
    if type_.objects:
        return [type_.objects.own(number)]
    if (
        type_.is_float
        and not (type_.wide or type_.is_half)
        and type(number) is float
        and abs(number) < _WITHIN_FLOAT32
    ):
        return [type_.dtype.type(number)]
    value = exact(number)
    if type_.is_float:
        limbs = _split(value, type_)
        # A last limb that was rounded up to half an ulp can belong to the neighbouring head.
        return _split(exact_sum(limbs), type_) if type_.wide else limbs
    if value != value:
        raise ValueError(f"{type_} cannot hold a NaN; fill or drop it first, or use a float scalar")
    if type_ is BOOL:
        return [np.bool_(value != 0)]
    limits = np.iinfo(type_.dtype)
    if value == math.inf or (value == -math.inf and limits.min < 0):
        return [type_.dtype.type(limits.max if value > 0 else limits.min)]
    if not limits.min - 1 < value < limits.max + 1:
        raise OverflowError(f"{number} does not fit in {type_}; use a wider or a float scalar")
    return [type_.dtype.type(int(value))]


def _split(value: Exact, type_: ScalarType) -> list[np.floating]:
    limbs = [nearest(value, type_.dtype)]
    while len(limbs) < type_.limbs:
        value = value - Fraction(float(limbs[-1])) if np.isfinite(limbs[-1]) else Fraction(0)
        limbs.append(nearest(value or Fraction(0), type_.dtype))
    return limbs
