"""Integers modulo n, and finite fields."""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.conway import CONWAY
from gentensor.algebras.polynomials import Polynomials, tables_of
from gentensor.algebras.primes import is_prime, prime_factors, totient
from gentensor.algebras.toolkit import lookup

_LARGEST_TABLED = 2**16
"""Fields up to this order have Conway's polynomial, and tables of inverses and logarithms."""

_LARGEST_EXTENSION = 2**32


class _Finite(gt.Algebra[gt.Scalar]):
    value: gt.Scalar
    order: ClassVar[int]
    zero, one = (0,), (1,)

    @classmethod
    def example(cls, *numbers: gt.Scalar) -> Self:
        """The element that holds a whole number's residue modulo the order."""
        return cls.unchecked(gt.residue(numbers[0], cls.order))

    @classmethod
    def _units(cls) -> int:
        """How many elements have an inverse."""
        return cls.order - 1

    def conj(self) -> Self:
        """The element itself."""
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


class _Extension(_Finite[gt.Scalar]):
    """Polynomials over a prime field modulo `polynomial`, with a digit for each coefficient."""

    characteristic: ClassVar[int]
    degree: ClassVar[int]
    polynomial: ClassVar[int]

    def __post_init__(self) -> None:
        digits = gt.residue(self.value, self.order)
        message = (
            f"an element of {type(self).__name__} is a whole number from 0 to {self.order - 1}"
        )
        self.set_fields(gt.require(digits, digits == self.value, message))

    @classmethod
    def _ring(cls) -> Polynomials:
        return Polynomials(cls.characteristic, cls.degree, cls.polynomial)

    def _mapped(self, images: Sequence[int]) -> Self:
        """Under the linear map that takes the powers of x to `images`."""
        return self.unchecked(self._ring().mapped(self.value, images))

    def _frobenius(self, times: int) -> Self:
        """`self ** characteristic ** times`, which is linear."""
        return self._mapped(self._ring().frobenius(times))

    def _inverse_by_norm(self) -> Self:
        """Itoh and Tsujii's way: the product of the other conjugates, over that of them all."""
        product, count = self, 1  # The product of the first `count` conjugates.
        for bit in f"{self.degree - 1:b}"[1:]:
            product, count = product * product._frobenius(count), 2 * count
            if bit == "1":
                product, count = self * product._frobenius(1), count + 1
        others = product._frobenius(1)
        if self.characteristic == 2:
            return others
        inverse: Self = others * (self * others) ** (self.characteristic - 2)
        return inverse

    def inverse(self) -> Self:
        if self.order <= _LARGEST_TABLED:
            inverse = self.unchecked(lookup(tables_of(self._ring()).inverses, self.value))
        else:
            inverse = self._inverse_by_norm()
        message = f"zero has no inverse in {type(self).__name__}"
        checked: Self = gt.require(inverse, self.value != 0, message, ZeroDivisionError)
        return checked


class _Binary(_Extension[gt.Scalar]):
    """Coefficients are bits, so a sum is an exclusive or, and a product has no carries."""

    def _mapped(self, images: Sequence[int]) -> Self:
        total = 0
        for bit, image in enumerate(images):
            total ^= image & -(self.value >> bit & 1)
        return self.unchecked(total)

    def __add__(self, other: Self) -> Self:
        return self.unchecked(self.value ^ other.value)

    def __neg__(self) -> Self:
        return self

    def __mul__(self, other: Self) -> Self:
        total, shifted = 0, self.value
        for bit in range(self.degree):
            total ^= shifted & -(other.value >> bit & 1)
            shifted = gt.where(2 * shifted < self.order, 2 * shifted, 2 * shifted ^ self.polynomial)
        return self.unchecked(total)


class _ByLogarithms(_Extension[gt.Scalar]):
    """A product adds logarithms, and a sum is `a * (1 + b / a)`, with Zech's table for `1 +`."""

    def __add__(self, other: Self) -> Self:
        tables, a, b = tables_of(self._ring()), self.value, other.value
        first, second = lookup(tables.logarithms, a), lookup(tables.logarithms, b)
        factor = lookup(tables.successors, second - first + self._units())
        total = lookup(tables.powers, first + factor)
        return self.unchecked(gt.where(a == 0, b, gt.where(b == 0, a, total)))

    def __neg__(self) -> Self:
        return self * self.unchecked(self.characteristic - 1)

    def __mul__(self, other: Self) -> Self:
        tables = tables_of(self._ring())
        exponent = lookup(tables.logarithms, self.value) + lookup(tables.logarithms, other.value)
        return self.unchecked(lookup(tables.powers, exponent))


class _ByDigits(_Extension[gt.Scalar]):
    def __add__(self, other: Self) -> Self:
        return self.unchecked(self._ring().sum(self.value, other.value))

    def __sub__(self, other: Self) -> Self:
        return self.unchecked(self._ring().difference(self.value, other.value))

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(self._ring().product(self.value, other.value))


@gt.factory
def _residues(n: int) -> type[_Residue]:
    class Residues(
        _Residue[gt.Scalar], laws=gt.laws.field if is_prime(n) else gt.laws.commutative_ring
    ):
        order = residues_modulo = n

    Residues.__name__ = f"GF({n})" if is_prime(n) else f"Mod({n})"
    return Residues


def _conway(p: int, m: int) -> int | None:
    return CONWAY[p][m - 2] if p**m <= _LARGEST_TABLED else None


@gt.factory
def _extension_field(p: int, m: int, modulus: int) -> type[_Extension]:
    if not Polynomials(p, m, modulus).is_field():
        raise gt.AlgebraError(
            f"the polynomial {modulus}, which is {Polynomials(p, m, modulus)}, has factors modulo "
            f"{p}, and GF({p}**{m}) needs an irreducible one"
        )
    is_small = p**m <= _LARGEST_TABLED
    odd = _ByLogarithms if is_small else _ByDigits
    base: Any = _Binary if p == 2 else odd

    class Field(base, laws=gt.laws.field):  # type: ignore[misc,call-arg]
        scalar = np.int32 if is_small else np.int64
        order, characteristic, degree, polynomial = p**m, p, m, modulus

    Field.__name__ = f"GF({p}**{m})" if modulus == _conway(p, m) else f"GF({p}**{m}, {modulus})"
    return Field


def _binary_field(degree: int) -> Any:
    """Pickles of release 0.1.0 name this function."""
    return GF(2**degree)


def _order(name: str, n: int) -> int:
    if not hasattr(n, "__index__") or not 2 <= n < 2**63:
        raise gt.AlgebraError(f"{name} takes a whole number from 2 to 2**63 - 1, got {n!r}")
    return operator.index(n)


def Mod(n: int) -> Any:  # noqa: N802
    """The ring of the integers modulo n. For a prime, it is the field `GF(n)`.

    An element has one field, `value`, which is an int64 from 0 to n - 1. Any whole number is
    reduced to that. The inverse of an element that shares a factor with n raises
    `ZeroDivisionError`.

    Args:
        n: The modulus, from 2 to 2**63 - 1.

    >>> from gentensor.algebras import Mod
    >>> Clock = Mod(12)
    >>> Clock(9) + Clock(5), 1 / Clock(5)
    (Mod(12)(2), Mod(12)(5))
    """
    return _residues(_order("Mod", n))


def _prime_and_degree(order: int) -> tuple[int, int]:
    p, *others = prime_factors(order)
    if others:
        raise gt.AlgebraError(
            f"the order of GF must be a prime or a power of one, and {order} is neither; "
            f"Mod({order}) is the ring of integers modulo it"
        )
    return p, round(math.log(order, p))


def _monic(polynomial: SupportsIndex, p: int, m: int) -> int:
    if not hasattr(polynomial, "__index__") or not p**m <= operator.index(polynomial) < 2 * p**m:
        raise gt.AlgebraError(
            f"the polynomial of GF({p}**{m}) is monic and of degree {m}, so with its coefficients "
            f"as digits in base {p} it is a whole number from {p**m} to {2 * p**m - 1}; got "
            f"{polynomial!r}"
        )
    return operator.index(polynomial)


def GF(order: int, polynomial: SupportsIndex | None = None) -> Any:  # noqa: N802
    """The finite field with `order` elements.

    An element of GF(p ** m) is a polynomial over the integers modulo p, held as the number whose
    digits in base p are its coefficients. For m > 1, the class has the attributes `order`,
    `characteristic`, `degree` and `polynomial`.

    Args:
        order: A prime below 2 ** 63, or a power of a prime up to 2 ** 32.
        polynomial: The monic, irreducible polynomial of degree m by which products are reduced,
            as a number in the same way. The default is Conway's, for an order up to 2 ** 16.

    >>> from gentensor.algebras import GF
    >>> GF(9)(3) * GF(9)(3)
    GF(3**2)(4)
    >>> aes = GF(2**8, polynomial=0x11B)
    >>> aes(0x53) * aes(0xCA)
    GF(2**8, 283)(1)
    """
    p, m = _prime_and_degree(_order("GF", order))
    if m > 1 and p**m > _LARGEST_EXTENSION:
        raise gt.AlgebraError(f"GF takes a power of a prime up to 2**32, got {p}**{m}")
    modulus = None if polynomial is None else _monic(polynomial, p, m)
    if m == 1:  # Every polynomial of degree 1 gives the same field.
        return _residues(p)
    if (modulus := modulus or _conway(p, m)) is None:
        raise gt.AlgebraError(
            f"GF has Conway's polynomials for orders up to 2**16; for {p}**{m}, pass an "
            "irreducible one as polynomial="
        )
    return _extension_field(p, m, modulus)
