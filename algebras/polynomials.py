"""Polynomials modulo a prime and a monic polynomial, each held as the number with its digits."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gentensor.algebras import protocol as gt
from gentensor.algebras.primes import prime_factors
from gentensor.algebras.toolkit import Node, as_traced

Whole: TypeAlias = Any
"""An int, an array of int64, or a traced whole number."""


def _divmod(x: Whole, p: int) -> tuple[Whole, Whole]:
    """A kernel divides in floats, which have vector instructions. That is exact up to 2 ** 50."""
    if not isinstance(x, Node):
        return x // p, x % p
    x = as_traced(x, as_traced(np.float64(0)))
    quotient = gt.round((x - (p - 1) / 2) * (1 / p))
    return quotient, x - quotient * p


class Polynomials(NamedTuple):
    """Those of degree below `degree` over the integers modulo `p`, with products modulo `modulus`.

    A polynomial is the number whose digits in base p are its coefficients, so x is p. There may be
    up to 2 ** 32 of them, and the degree is at least 2.
    """

    p: int
    degree: int
    modulus: int

    def __str__(self) -> str:
        """The modulus, written out."""
        terms = []
        for k, digit in enumerate([*self._digits(self.modulus - self.p**self.degree), 1]):
            power = {0: "", 1: "x"}.get(k, f"x^{k}")
            if digit:
                terms.append(power if digit == 1 and k else f"{digit}{power}")
        return " + ".join(reversed(terms))

    def _digits(self, number: Whole) -> list[Whole]:
        """The lowest comes first."""
        digits = []
        for _ in range(self.degree):
            number, digit = _divmod(number, self.p)
            digits.append(digit)
        return digits

    def _number(self, coefficients: Sequence[Whole]) -> Whole:
        """The polynomial with these coefficients, which need not be reduced."""
        number = 0
        for coefficient in reversed(coefficients):
            number = number * self.p + _divmod(coefficient, self.p)[1]
        return as_traced(number, as_traced(np.int64(0))) if isinstance(number, Node) else number

    def _plus_multiples(
        self, start: Sequence[Whole], factors: Sequence[Whole], polynomials: Sequence[int]
    ) -> Whole:
        totals = list(start)
        for factor, polynomial in zip(factors, polynomials, strict=True):
            for k, digit in enumerate(self._digits(polynomial)):
                if digit:
                    totals[k] = totals[k] + (factor if digit == 1 else factor * digit)
        return self._number(totals)

    def sum(self, a: Whole, b: Whole) -> Whole:
        return self._number([x + y for x, y in zip(self._digits(a), self._digits(b), strict=True)])

    def difference(self, a: Whole, b: Whole) -> Whole:
        return self._number([x - y for x, y in zip(self._digits(a), self._digits(b), strict=True)])

    def product(self, a: Whole, b: Whole) -> Whole:
        m, first, second = self.degree, self._digits(a), self._digits(b)
        terms = [0] * (2 * m - 1)
        for i, x in enumerate(first):
            for j, y in enumerate(second):
                terms[i + j] = terms[i + j] + x * y
        return self._plus_multiples(terms[:m], terms[m:], _high_powers(self))

    def mapped(self, a: Whole, images: Sequence[int]) -> Whole:
        """a under the linear map that takes the powers of x to `images`."""
        return self._plus_multiples([0] * self.degree, self._digits(a), images)

    def power(self, a: int, exponent: int) -> int:
        result = 1
        for bit in f"{exponent:b}":
            result = self.product(result, result)
            result = self.product(result, a) if bit == "1" else result
        return result

    def frobenius(self, times: int) -> tuple[int, ...]:
        """The powers of x, each raised to the power `p ** times`."""
        return _frobenius(self, times)

    def is_field(self) -> bool:
        """Rabin's test of whether the modulus is irreducible.

        If `x ** p ** degree` is x, the modulus has no repeated factor, and each has a degree that
        divides its own. A factor of a lower degree d would divide `x ** p ** d - x`, which would
        then be no unit.
        """
        x, order = self.p, self.p**self.degree
        lower = (self.power(x, self.p ** (self.degree // r)) for r in prime_factors(self.degree))
        return self.power(x, order) == x and all(
            self.power(self.difference(y, x), order - 1) == 1 for y in lower
        )


@lru_cache(maxsize=256)
def _high_powers(ring: Polynomials) -> tuple[int, ...]:
    """Those of x from the degree on, as far as a product reaches."""
    powers = [ring.difference(0, ring.modulus - ring.p**ring.degree)]
    times_x = [*(ring.p**k for k in range(1, ring.degree)), powers[0]]
    while len(powers) < ring.degree - 1:
        powers.append(ring.mapped(powers[-1], times_x))
    return tuple(powers)


@lru_cache(maxsize=256)
def _frobenius(ring: Polynomials, times: int) -> tuple[int, ...]:
    images, of_x = [1], ring.power(ring.p, ring.p**times)
    while len(images) < ring.degree:
        images.append(ring.product(images[-1], of_x))
    return tuple(images)


class Tables(NamedTuple):
    """Those of a field with n units, to the base of a primitive element g.

    The logarithm of zero is 2 n, and `powers` ends there with a zero. A lookup past the end takes
    that too, so a product needs no test for zero.
    """

    logarithms: NDArray[np.int32]
    powers: NDArray[np.int32]
    successors: NDArray[np.int32]
    """For each k below 2 n, the logarithm of `1 + g ** k`."""
    inverses: NDArray[np.int32]


@lru_cache(maxsize=32)
def tables_of(field: Polynomials) -> Tables:
    n = field.p**field.degree - 1
    primitive = next(
        g
        for g in range(field.p, n + 1)
        if all(field.power(g, n // r) != 1 for r in prime_factors(n))
    )
    powers = np.ones(1, np.int64)
    while len(powers) < n:
        factor = field.power(primitive, len(powers))
        images = [field.product(field.p**k, factor) for k in range(field.degree)]
        powers = np.concatenate([powers, field.mapped(powers, images)])[:n]
    logarithms, inverses = np.full(n + 1, 2 * n), np.zeros(n + 1, np.int64)
    logarithms[powers], inverses[powers] = np.arange(n), powers[-np.arange(n)]
    successors = logarithms[field.sum(powers, 1)]
    tables = logarithms, np.concatenate([powers, powers, [0]]), np.tile(successors, 2), inverses
    return Tables(*(table.astype(np.int32) for table in tables))
