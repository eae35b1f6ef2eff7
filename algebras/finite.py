"""Integers modulo n, and finite fields."""

import operator
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.primes import is_prime, totient

# The Conway polynomial of each degree from 2 to 16, with a bit for each coefficient.
_CONWAY = (
    *(0x7, 0xB, 0x13, 0x25, 0x5B, 0x83, 0x11D, 0x211),
    *(0x46F, 0x805, 0x10EB, 0x201B, 0x40A9, 0x8035, 0x1002D),
)


class _Finite(gt.Algebra[gt.Scalar]):
    value: gt.Scalar
    order: ClassVar[int]
    zero, one = (0,), (1,)

    @classmethod
    def example(cls, *numbers: gt.Scalar) -> Self:
        return cls.unchecked(gt.residue(numbers[0], cls.order))

    @classmethod
    def _units(cls) -> int:
        """How many elements have an inverse."""
        return cls.order - 1

    def conj(self) -> Self:
        return self

    def inverse(self) -> Self:
        inverse = self ** (self._units() - 1)
        culprit = "zero" if self._units() == self.order - 1 else "a multiple of a factor of n"
        message = f"{culprit} has no inverse in {type(self).__name__}"
        checked: Self = gt.require(inverse, (inverse * self).value == 1, message, ZeroDivisionError)
        return checked


class _Residue(_Finite[gt.Scalar]):
    scalar = np.int64

    def __post_init__(self) -> None:
        self.set_fields(gt.residue(self.value, self.order))

    @classmethod
    @cache
    def _units(cls) -> int:
        return totient(cls.order)

    def _wrapped(self, difference: gt.Scalar) -> Self:
        return self.unchecked(gt.where(difference < 0, difference + self.order, difference))

    def __add__(self, other: Self) -> Self:
        return self._wrapped(self.value - (self.order - other.value))  # The sum might overflow.

    def __sub__(self, other: Self) -> Self:
        return self._wrapped(self.value - other.value)

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(gt.multiply_mod(self.value, other.value, self.order))


class _Binary(_Finite[gt.Scalar]):
    """Polynomials over GF(2), a bit for each coefficient, modulo `polynomial`."""

    polynomial: ClassVar[int]
    scalar = np.int32

    def __post_init__(self) -> None:
        bits = gt.residue(self.value, self.order)
        message = (
            f"an element of {type(self).__name__} is a whole number from 0 to {self.order - 1}"
        )
        self.set_fields(gt.require(bits, bits == self.value, message))

    def __add__(self, other: Self) -> Self:
        return self.unchecked(self.value ^ other.value)

    def __neg__(self) -> Self:
        return self

    def __mul__(self, other: Self) -> Self:
        total, shifted = 0, self.value
        for bit in range(self.order.bit_length() - 1):
            total ^= shifted & -(other.value >> bit & 1)
            shifted = gt.where(2 * shifted < self.order, 2 * shifted, 2 * shifted ^ self.polynomial)
        return self.unchecked(total)


@gt.factory
def _residues(n: int) -> type[_Residue]:
    class Residues(
        _Residue[gt.Scalar], laws=gt.laws.field if is_prime(n) else gt.laws.commutative_ring
    ):
        order = residues_modulo = n

    Residues.__name__ = f"GF({n})" if is_prime(n) else f"Mod({n})"
    return Residues


@gt.factory
def _binary_field(degree: int) -> type[_Binary]:
    class BinaryField(_Binary[gt.Scalar], laws=gt.laws.field):
        order, polynomial = 2**degree, _CONWAY[degree - 2]

    BinaryField.__name__ = f"GF(2**{degree})"
    return BinaryField


def _order(name: str, n: int) -> int:
    if not hasattr(n, "__index__") or not 2 <= n < 2**63:
        raise gt.AlgebraError(f"{name} takes a whole number from 2 to 2**63 - 1, got {n!r}")
    return operator.index(n)


def Mod(n: int) -> Any:  # noqa: N802
    """The integers modulo n, held as int64 from 0 to n - 1. For a prime, it is `GF(n)`."""
    return _residues(_order("Mod", n))


def GF(order: int) -> Any:  # noqa: N802
    """The finite field of a prime order below 2 ** 63, or of order 2 ** m for m up to 16.

    In GF(2 ** m), the bits of a value are a polynomial's coefficients, modulo Conway's.
    """
    order = _order("GF", order)
    if is_prime(order):
        return _residues(order)
    if order.bit_count() > 1 or order > 2**16:
        raise gt.AlgebraError(
            f"the order of GF must be a prime, or 2**m for m up to 16, and {order} is neither; "
            f"Mod({order}) is the ring of integers modulo it"
        )
    return _binary_field(order.bit_length() - 1)
