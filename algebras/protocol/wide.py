"""Real numbers held in several floats."""

from __future__ import annotations

import decimal
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import count
from numbers import Integral
from typing import Any, ClassVar, Self, cast, overload

import numpy as np
from numpy.typing import DTypeLike

from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.elementary import real_function
from gentensor.algebras.protocol.families import (
    all_of,
    families_of,
    is_real,
    is_unrelated,
    precedes,
)
from gentensor.algebras.protocol.laws import Laws
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.rewriting import widen
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import (
    MPF_SPECIALS,
    ScalarType,
    encode,
    exact,
    exact_sum,
    plain,
    promote,
)

_POSITIONAL_EXPONENTS = range(-4, 16)
"""The powers of ten at which Python prints a float without an exponent."""


def _divided(op: str, a: object, b: object) -> object:
    """`//` or `%`. Fractions give what a kernel's long division would, and sooner."""
    if is_unrelated(a) or is_unrelated(b):
        return NotImplemented
    if all(is_real(x) and not isinstance(x, Node) for x in (a, b)):
        wide = reduce(promote, (x.scalar_type for x in (a, b) if isinstance(x, WideReal))).wide
        x, y = exact(wide._of(a)), exact(wide._of(b))
        is_usual = isinstance(x, Fraction) and isinstance(y, Fraction) and y != 0
        if is_usual and (result := getattr(operator, op)(x, y)):  # A zero has a sign.
            return wide._of(result)
    return real_function(op, a, b)


class WideReal(Algebra[Any]):
    """The base class of real numbers that are held as the exact sum of several floats.

    The fields are those floats, called limbs, largest first. Declare a subclass with
    `limb=gt.float32` or `gt.float64`, and define `+`, `*`, `/` and `sqrt` on the limbs. They must
    leave each limb the rounded value of what the earlier ones have left over. The constructor takes
    numbers or decimal strings, adds them exactly, and rounds the sum into limbs.

    It counts as one component and serves as a scalar, as in `Quaternion[DoubleFloat]`. It is
    differentiated as the real number that it stands for, and not limb by limb.

    >>> import gentensor as gt
    >>> class Pair(gt.WideReal, limb=gt.float64):
    ...     hi: gt.Scalar
    ...     lo: gt.Scalar = 0
    ...     def __add__(self, other):
    ...         head = self.hi + other.hi
    ...         part = head - self.hi
    ...         tail = (self.hi - (head - part)) + (other.hi - part) + self.lo + other.lo
    ...         hi = head + tail
    ...         return Pair(hi, tail - (hi - head))
    >>> Pair(2**70) + Pair(1)
    Pair('1.180591620717411303425e+21')
    """

    scalar_type: ClassVar[ScalarType]

    def __init_subclass__(
        cls, *, limb: DTypeLike | None = None, laws: Laws | None = None, **options: object
    ) -> None:
        if {"__add__", "__mul__"} & vars(cls).keys() and "plus_product" not in vars(cls):
            cls.plus_product, cls.settled = WideReal.plus_product, WideReal.settled  # type: ignore[method-assign]
        cls._limb = cls._limb if limb is None else limb
        super().__init_subclass__(laws=laws, **options)
        if limb is not None:
            if not plain(limb).is_float or len(cls._names) < 2:
                raise AlgebraError(f"{cls.__name__} needs two or more limbs of float32 or float64")
            cls.scalar_type = ScalarType(cls.__name__, plain(limb).dtype, len(cls._names), cls)
            rest = (0,) * (len(cls._names) - 1)
            cls.zero, cls.one = (0, *rest), (1, *rest)

    def __post_init__(self) -> None:
        """Round any numbers or decimal strings given as limbs, added exactly, into true limbs."""
        limb = self.scalar_type.dtype.type
        ready = all(isinstance(value, limb) for value in self.limbs)
        if not (ready or self._is_traced()):
            self.set_fields(*encode(exact_sum(self.limbs), self.scalar_type))

    @property
    def limbs(self) -> tuple[Any, ...]:
        """The floats whose exact sum this number is, largest first."""
        return self._values()

    def _is_traced(self) -> bool:
        return any(isinstance(limb, Node) for limb in self.limbs)

    @classmethod
    def _of(cls, value: object) -> Self:
        if type(value) is cls:
            return value
        if isinstance(value, Node):
            return cast(Self, widen(value, cls.scalar_type))
        return cls(*encode(value, cls.scalar_type))

    def _with(self, other: object, function: Callable[[WideReal, WideReal], object]) -> object:
        """`function` of this and another real, both in the wider of their types."""
        if families_of(other) or (isinstance(other, Node) and not self._is_traced()):
            return NotImplemented
        type_ = promote(self.scalar_type, getattr(other, "scalar_type", self.scalar_type))
        with np.errstate(all="ignore"):
            return function(type_.wide._of(self), type_.wide._of(other))

    def _meet(
        self, other: object, method: Callable[..., object], name: str, reflected: bool
    ) -> object:
        return self._with(
            other, (lambda a, b: self._operate(name, True, a, b)) if reflected else method
        )

    def __pow__(self, exponent: Any) -> Self:
        if isinstance(exponent, Integral) or not is_real(exponent):
            is_zero = is_real(exponent) and exponent == 0
            return self._of(1) if is_zero else super().__pow__(exponent)
        return cast(Self, real_function("pow", self, exponent))

    def __rpow__(self, base: Any) -> Any:
        return NotImplemented if is_unrelated(base) else real_function("pow", base, self)

    def __floordiv__(self, other: Any) -> Any:
        return _divided("floordiv", self, other)

    def __mod__(self, other: Any) -> Any:
        return _divided("mod", self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _divided("floordiv", other, self)

    def __rmod__(self, other: Any) -> Any:
        return _divided("mod", other, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __int__(self) -> int:
        return int(exact(self))

    __trunc__ = __int__

    def __floor__(self) -> int:
        return math.floor(exact(self))

    def __ceil__(self) -> int:
        return math.ceil(exact(self))

    @overload
    def __round__(self, decimals: None = None) -> int: ...
    @overload
    def __round__(self, decimals: int) -> Self: ...
    def __round__(self, decimals: int | None = None) -> int | Self:
        return round(exact(self)) if decimals is None else self._of(round(exact(self), decimals))

    def plus_product(self, a: Self, b: Self) -> Self:
        """`self + a * b`, the step of a matrix product. To be faster, its limbs may overlap.

        The sum of up to eight such steps in a row then goes through `settled`.
        """
        total: Self = a * b + self
        return total

    def settled(self) -> Self:
        """The same sum with true limbs, if `plus_product` leaves others."""
        return self

    def __neg__(self) -> Self:
        return self._fieldwise(lambda limb: -limb)

    def __abs__(self) -> Self:
        negative = self.limbs[0] < 0
        return type(self)(*[abs(self.limbs[0]), *(where(negative, -x, x) for x in self.limbs[1:])])

    def __lt__(self, other: Any) -> Any:
        return precedes(zip(self.limbs, other.limbs, strict=True))

    def __gt__(self, other: Any) -> Any:
        return self._with(other, lambda a, b: b < a) if is_real(other) else NotImplemented

    def __eq__(self, other: object) -> Any:
        def same(a: WideReal, b: WideReal) -> object:
            return all_of(x == y for x, y in zip(a.limbs, b.limbs, strict=True))

        return self._with(other, same) if is_real(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(exact(self))

    def __bool__(self) -> bool:
        return bool(self.limbs[0] != 0)

    def __float__(self) -> float:
        return float(exact(self))

    def as_integer_ratio(self) -> tuple[int, int]:
        """The exact value, so that `Fraction(*x.as_integer_ratio())` loses nothing."""
        return exact(self).as_integer_ratio()

    @property
    def _mpf_(self) -> tuple[int, int, int, int]:
        """The exact value as mpmath holds one, so that `mpmath.mpf(x)` works."""
        value = exact(self)
        if not (isinstance(value, Fraction) and value):
            return MPF_SPECIALS[str(float(value) + 0.0)]
        zeros = (value.numerator & -value.numerator).bit_length() - 1
        digits = abs(value.numerator) >> zeros
        return (
            int(value < 0),
            digits,
            zeros + 1 - value.denominator.bit_length(),
            digits.bit_length(),
        )

    def __str__(self) -> str:
        value = exact(self)
        if not isinstance(value, Fraction):
            return str(value)
        # As for a float, the fewest digits that read back as this very number.
        for precision in count(1):
            context = decimal.Context(prec=precision)
            digits = context.divide(value.numerator, value.denominator).normalize(context)
            if exact(type(self)(*[digits])) == value:
                break
        return f"{digits:f}" if digits.adjusted() in _POSITIONAL_EXPONENTS else f"{digits:e}"

    def __format__(self, specification: str) -> str:
        if "." not in specification:
            return format(decimal.Decimal(str(self)), specification) if specification else str(self)
        with decimal.localcontext(prec=decimal.MAX_PREC):
            return format(sum(decimal.Decimal(float(limb)) for limb in self.limbs), specification)

    def __repr__(self) -> str:
        return super().__repr__() if self._is_traced() else f"{type(self).__name__}('{self}')"
