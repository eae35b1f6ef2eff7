"""Roots of unity and reciprocals in algebras that do not round, by their own arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Number, Rational

import numpy as np

from gentensor.algebras.primes import is_prime, prime_factors
from gentensor.algebras.protocol import inverse, laws
from gentensor.algebras.protocol.families import components_of, identity_element
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.proofs import modulus_of, qualifies
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.fft._powers import Cycle, by_squaring, vanishing_sums
from gentensor.kernels.errors import AlgebraError

_OBJECTS_TOLERANCE = 1e-12
"""For each term of a sum of Python objects that round, such as mpmath's."""

_TRIED_SUMS = 16


class Elements:
    """The arithmetic of single elements on the host, which is held to the scalar as a kernel's."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.zero, self.one = (
            self.held(identity_element(layout.families, name)) for name in ("zero", "one")
        )

    def held(self, x: object) -> Value:
        held: Value = self.layout.held(self.layout.encode(x))
        return held

    def plus(self, a: Value, b: Value) -> Value:
        with np.errstate(all="ignore"):
            return self.held(a + b)

    def times(self, a: Value, b: Value) -> Value:
        with np.errstate(all="ignore"):
            return self.held(a * b)

    def are_equal(self, a: Value, b: Value, terms: int = 1) -> bool:
        objects = self.layout.scalar.objects
        if objects and issubclass(objects.cls, Number) and not issubclass(objects.cls, Rational):
            gaps = components_of(a - b) if self.layout.families else [a - b]
            return all(abs(gap) <= _OBJECTS_TOLERANCE * terms for gap in gaps)
        return self.layout.encode(a) == self.layout.encode(b)

    def is_principal(self, root: Value, n: int) -> bool:
        sums = vanishing_sums(root, n, self.one, self.plus, self.times)
        is_root = self.are_equal(by_squaring(root, n, self.times), self.one, n)
        return is_root and all(self.are_equal(total, self.zero, n) for total in sums)

    def cycle(self, root: Value, n: int) -> Cycle[Value]:
        return Cycle(self.layout, n, root, self.one, self.times, self.held)


def scalars_of(layout: Layout) -> Layout:
    """What is left inside the outer vector spaces. Its elements commute with those levels."""
    families = layout.families
    while families and families[0]._scales:
        families = families[1:]
    return layout_for(families, layout.scalar)


@remembered
def reciprocal(layout: Layout, n: int) -> Value | None:
    """The inverse of the sum of n ones, among `scalars_of(layout)`, if it has one."""
    own = scalars_of(layout)
    numbers, modulus = Elements(own), modulus_of(own.families)
    total = by_squaring(numbers.one, n, numbers.plus)
    try:
        if modulus and len(own.families) == 1:
            return numbers.held(own.build([pow(n, -1, modulus)]))
        with np.errstate(all="ignore"):
            found = numbers.held(inverse(total) if own.families else numbers.one / total)
    except (AlgebraError, ArithmeticError, TypeError, ValueError):
        return None
    return found if numbers.are_equal(numbers.times(found, total), numbers.one) else None


@remembered
def prime_power_of(layout: Layout) -> tuple[int, int] | None:
    """p and m, if the algebra says that it is GF(p ** m) with coefficients for digits, and is."""
    if len(layout.families) != 1:
        return None
    if modulus := modulus_of(layout.families):
        return (modulus, 1) if is_prime(modulus) else None
    p, m = (getattr(layout.families[0], name, None) for name in ("characteristic", "degree"))
    if not (isinstance(p, int) and isinstance(m, int) and qualifies(laws.field, layout)):
        return None
    return (p, m) if _has_digits(layout, p, m) else None


def _has_digits(layout: Layout, p: int, m: int) -> bool:
    if layout.width != 1 or not layout.scalar.is_integer or not is_prime(p) or m < 1:
        return False
    if m * math.log2(p) > math.log2(np.iinfo(layout.scalar.dtype).max + 1):
        return False
    numbers, places = Elements(layout), [p**i for i in range(m)]

    def gives(combine: Callable[[Value, Value], Value], a: int, b: int, result: int) -> bool:
        x, y, z = (layout.build([value]) for value in (a, b, result))
        return numbers.are_equal(combine(x, y), z)

    pairs = np.random.default_rng(0).integers(p**m, size=(_TRIED_SUMS, 2), dtype=np.uint64).tolist()
    return all(gives(numbers.times, p, x, p * x) for x in places[:-1]) and all(
        gives(numbers.plus, a, b, sum((a // x + b // x) % p * x for x in places)) for a, b in pairs
    )


@remembered
def primitive_element(layout: Layout) -> Value:
    """The one of least value whose powers are all of a finite field but 0."""
    p, m = prime_power_of(layout) or (0, 0)
    numbers, units = Elements(layout), p**m - 1
    cofactors = [units // q for q in prime_factors(units)]
    for value in range(1 if m == 1 else p, p**m):  # Those below p stay within GF(p).
        x = numbers.held(layout.build([value]))
        powers = (by_squaring(x, cofactor, numbers.times) for cofactor in cofactors)
        if not any(numbers.are_equal(power, numbers.one) for power in powers):
            return x
    raise AlgebraError(f"{layout} has no primitive element, and so is no field")
