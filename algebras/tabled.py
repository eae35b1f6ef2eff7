"""Algebras given by their structure constants."""

import operator
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Value, by_table, sum_of_multiples

Constants: TypeAlias = Mapping[tuple[int, int, int], Fraction | int]
"""The non-zero c in `e_i e_j = sum of c e_k`, under the key (i, j, k)."""

_Entry: TypeAlias = tuple[tuple[int, int, int], Fraction]

MOST_CONSTANTS = 8192
"""A product takes up to three operations for each, and its gradient twice that."""


class Tabled(gt.VectorSpace[gt.Scalar]):
    """A base for algebras whose product is given by the class's `constants`."""

    constants: ClassVar[Constants]

    @by_table
    def __mul__(self, other: Self) -> Self:
        if type(other) is not type(self):  # Its fields would be taken for this algebra's.
            return NotImplemented
        a, b = gt.fields_of(self), gt.fields_of(other)
        terms: list[list[tuple[Fraction | int, Value]]] = [[] for _ in a]
        for (i, j, k), constant in self.constants.items():
            terms[k].append((constant, a[i] * b[j]))
        return type(self)(*map(sum_of_multiples, terms))

    # Subspaces read their terms off the table. A class that overrides the method loses this mark.
    vars(__mul__)["constants_of"] = operator.attrgetter("constants")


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

    It is a `gt.VectorSpace`. Its `one`, if it has one, and its laws are derived exactly from the
    table. Equal arguments give the same class.

    Args:
        name: The name that it prints as.
        constants: Nested lists or an array of shape `(d, d, d)`. The entries are integers,
            Fractions or floats, which are taken exactly. At most 8,192 may differ from 0.

    Raises:
        ShapeError: If the constants form no cube.
        AlgebraError: If one is no finite real, or there are too many.

    >>> import gentensor as gt
    >>> Golden = gt.from_table("Golden", [[[1, 0], [0, 1]], [[0, 1], [1, 1]]])  # e1 e1 = 1 + e1
    >>> Golden.one, Golden(0, 1) ** 10
    ((1, 0), Golden(34, 55))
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
