"""Algebras given by their structure constants."""

import operator
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Value

Constants: TypeAlias = Mapping[tuple[int, int, int], Fraction | int]
"""The non-zero c in `e_i e_j = sum of c e_k`, under the key (i, j, k)."""

_Entry: TypeAlias = tuple[tuple[int, int, int], Fraction]

MOST_CONSTANTS = 8192
"""A product takes up to three operations for each, and its gradient twice that."""

A = TypeVar("A", bound=gt.Algebra)


def _multiple(x: Value, count: int) -> Value:
    """x added to itself. In a finite field, that is not the product with the element `count`."""
    if count <= 1:
        return x
    half = _multiple(x, count // 2)
    return half + half + x if count % 2 else half + half


def _scaled(x: Value, factor: Fraction | int) -> Value:
    if isinstance(x, gt.Algebra) and not isinstance(x, gt.VectorSpace | gt.WideReal):
        x = _multiple(x, factor.numerator)
        return x if factor.denominator == 1 else x / _multiple(x**0, factor.denominator)
    if factor == 1:
        return x
    return x * (factor.numerator if factor.denominator == 1 else factor)


def multiply(constants: Constants, first: A, second: object) -> A:
    a, b = gt.fields_of(first), gt.fields_of(second)
    sums: dict[int, Value] = {}
    for (i, j, k), constant in constants.items():
        term = _scaled(a[i] * b[j], constant if constant > 0 else -constant)
        if k not in sums:
            sums[k] = term if constant > 0 else -term
        else:
            sums[k] = sums[k] + term if constant > 0 else sums[k] - term
    return type(first)(*(sums.get(k, 0) for k in range(len(a))))


class Tabled(gt.VectorSpace[gt.Scalar]):
    """A base for algebras whose product is given by the class's `constants`."""

    constants: ClassVar[Constants]

    def __mul__(self, other: Self) -> Self:
        return multiply(self.constants, self, other)


def _identity(size: int, constants: Constants) -> tuple[Fraction | int, ...] | None:
    """The e with e x = x e = x, if there is one, by exact elimination."""
    equations = {(side, k, k): {size: Fraction(1)} for side in "lr" for k in range(size)}
    for (i, j, k), constant in constants.items():
        equations.setdefault(("l", j, k), {})[i] = Fraction(constant)
        equations.setdefault(("r", i, k), {})[j] = Fraction(constant)
    pivots: dict[int, dict[int, Fraction]] = {}
    for row in equations.values():
        while row and (first := min(row)) in pivots:
            pivot, factor = pivots[first], row[first]
            row = {n: row.get(n, 0) - factor * pivot.get(n, Fraction()) for n in row | pivot}
            row = {n: c for n, c in row.items() if c}
        if row:
            pivots[first] = {n: c / row[first] for n, c in row.items()}
    if size in pivots:  # The equations give 0 = 1.
        return None
    values = {size: Fraction(-1)}
    for unknown in reversed(range(size)):
        terms = (-c * values[n] for n, c in pivots[unknown].items() if n != unknown)
        values[unknown] = reduce(operator.add, terms, Fraction())
    return tuple(int(v) if v.denominator == 1 else v for v in map(values.__getitem__, range(size)))


@gt.factory
def _from_entries(name: str, size: int, entries: tuple[_Entry, ...]) -> type[Tabled]:
    class FromTable(Tabled[gt.Scalar], laws=gt.laws.derived):
        """An algebra given by its multiplication table."""

        __annotations__ = {f"e{n}": gt.Scalar for n in range(size)}
        constants = MappingProxyType(dict(entries))
        one = _identity(size, constants)

    FromTable.__name__ = name
    return FromTable


def from_table(name: str, constants: object) -> Any:
    """The algebra with fields e0, e1, ... in which `e_i e_j = sum_k constants[i][j][k] e_k`.

    The constants may be integers, Fractions or floats, and are taken exactly. Its `one`, if it
    has one, and its laws are derived from them.
    """
    if not isinstance(name, str):
        raise TypeError(
            f"from_table takes a name and then the constants, got {type(name).__name__}"
        )
    table = np.asarray(constants, object)
    if table.ndim != 3 or len(set(table.shape)) > 1 or not table.size:
        raise gt.ShapeError(f"the constants must form a cube of shape (d, d, d), got {table.shape}")
    places = np.argwhere(table != 0).tolist()
    if len(places) > MOST_CONSTANTS:
        raise gt.AlgebraError(
            f"{name} has {len(places):,} non-zero constants, and at most {MOST_CONSTANTS:,} "
            "compile in reasonable time"
        )
    entries: list[_Entry] = []
    for place in places:
        i, j, k = place
        value = table[i, j, k]
        try:
            constant = Fraction(value.item() if isinstance(value, np.generic) else value)
        except (TypeError, ValueError, OverflowError):
            raise gt.AlgebraError(
                f"constant {place} must be a finite real number, got {value!r}"
            ) from None
        entries.append(((i, j, k), constant))
    return _from_entries(name, len(table), tuple(entries))
