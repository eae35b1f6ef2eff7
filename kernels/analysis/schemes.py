"""Finds ways to compute a bilinear product with fewer real products, from its table alone.

A scheme is a sum of terms (u, v, w), each one real product:

    c[k] = sum over terms of  w[k] * (sum_i u[i] a[i]) * (sum_j v[j] b[j])

It never swaps factors, so it also holds when a and b are matrices. It is symmetric in its three
parts, so the gradients are the same scheme with u, v and w changing places.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gentensor.kernels.analysis.linearity import Table

Vector: TypeAlias = tuple[Fraction, ...]
Term: TypeAlias = tuple[Vector, ...]
Scheme: TypeAlias = tuple[Term, ...]

_SIGN_STARTS = 256
_SIGN_ROUNDS = 8


def _vector(length: int, entries: Iterable[tuple[int, Fraction | int]]) -> Vector:
    values = [Fraction(0)] * length
    for index, value in entries:
        values[index] += value
    return tuple(values)


def direct_scheme(table: Table, free: int = 1) -> Scheme:
    """One term for each pair of components of two parts, with the coefficients in part `free`.

    With `free=1` this is the block expansion: every component of a meets a signed copy of b.
    """
    groups: defaultdict[tuple[int, ...], list[tuple[int, Fraction]]] = defaultdict(list)
    for *indices, coefficient in table.entries:
        key = tuple(0 if part == free else int(index) for part, index in enumerate(indices))
        groups[key].append((int(indices[free]), coefficient))
    return tuple(
        tuple(
            _vector(length, entries if part == free else [(key[part], 1)])
            for part, length in enumerate(table.shape)
        )
        for key, entries in groups.items()
    )


def _grades(table: Table) -> list[list[int]] | None:
    """Labels for the components of a, b and c such that every entry has label k = i xor j.

    Each bit of the labels solves one linear system over GF(2), an equation for each entry.
    """
    starts = [0, table.shape[0], table.shape[0] + table.shape[1]]
    size = sum(table.shape)
    # Fixing the labels of a[0] and b[0] at zero removes the solutions that only shift them all.
    equations = [1 << starts[0], 1 << starts[1]]
    equations += [1 << i | 1 << starts[1] + j | 1 << starts[2] + k for i, j, k, _ in table.entries]
    pivots: dict[int, int] = {}
    for equation in equations:
        while equation and equation.bit_length() - 1 in pivots:
            equation ^= pivots[equation.bit_length() - 1]
        if equation:
            pivots[equation.bit_length() - 1] = equation
    if 2 ** (size - len(pivots)) > max(table.shape):
        return None
    labels: list[int] = []
    bit = 1
    for unknown in range(size):
        label = 0
        if unknown in pivots:
            for earlier in range(unknown):
                if pivots[unknown] >> earlier & 1:
                    label ^= labels[earlier]
        else:
            label, bit = bit, bit * 2
        labels.append(label)
    parts = [labels[start : start + n] for start, n in zip(starts, table.shape, strict=True)]
    return parts if all(len(set(part)) == len(part) for part in parts) else None


def _best_signs(votes: NDArray[np.int64], shape: tuple[int, int, int]) -> list[list[int]]:
    """Signs for the components that make most entries +1: majority votes from random starts."""
    indices, wanted = votes[:, :3].T, votes[:, 3]
    members = [np.eye(length, dtype=np.int64)[indices[part]] for part, length in enumerate(shape)]
    random = np.random.default_rng(0)
    signs = [random.choice([-1, 1], (_SIGN_STARTS, length)) for length in shape]

    def agreement() -> NDArray[np.int64]:
        first, second, third = (signs[part][:, indices[part]] for part in range(3))
        agrees: NDArray[np.int64] = wanted * first * second * third
        return agrees

    for _, part in product(range(_SIGN_ROUNDS), range(3)):
        tally = agreement() @ members[part].astype(float)
        # Ties flip at random, which walks along the many plateaus.
        signs[part] *= np.where(tally + random.uniform(-0.5, 0.5, tally.shape) < 0, -1, 1)
    best = agreement().sum(axis=1).argmax()
    return [part[best].tolist() for part in signs]


def _hadamard(table: Table) -> Iterator[Scheme]:
    """For e_i e_j = s(i, j) e_(i xor j): a Hadamard transform, then a term for each s but +1."""
    grades = _grades(table)
    votes = [(i, j, k, int(c)) for i, j, k, c in table.entries if abs(c) == 1]
    if grades is None or not votes:
        return
    signs = _best_signs(np.array(votes), table.shape)
    order = 1 << max(map(max, grades)).bit_length()
    transform = tuple(
        tuple(
            tuple(
                Fraction(sign * (-1) ** (label & row).bit_count(), order if part == 2 else 1)
                for sign, label in zip(signs[part], grades[part], strict=True)
            )
            for part in range(3)
        )
        for row in range(order)
    )
    wanted = {(i, j, k): c for i, j, k, c in table.entries}
    place = {label: k for k, label in enumerate(grades[2])}
    errors = []
    for i, j in product(range(table.shape[0]), range(table.shape[1])):
        if (k := place.get(grades[0][i] ^ grades[1][j])) is not None:
            given = signs[0][i] * signs[1][j] * signs[2][k]
            if error := wanted.get((i, j, k), Fraction(0)) - given:
                errors.append((i, j, k, error))
    yield transform + direct_scheme(Table(table.shape, tuple(errors)), free=2)


def _karatsuba(table: Table) -> Iterator[Scheme]:
    """For a commutative product: a_i b_j + a_j b_i = (a_i + a_j)(b_i + b_j) - a_i b_i - a_j b_j."""
    if set(table.entries) != {(j, i, k, c) for i, j, k, c in table.entries}:
        return
    if table.shape[0] != table.shape[1]:
        return
    uses: defaultdict[frozenset[int], list[tuple[int, Fraction]]] = defaultdict(list)
    for i, j, k, coefficient in table.entries:
        if i <= j:
            uses[frozenset({i, j})].append((k, coefficient))
        if i != j:
            uses[frozenset({i})].append((k, -coefficient))
    terms = []
    for indices, entries in uses.items():
        both = _vector(table.shape[0], [(index, 1) for index in indices])
        terms.append((both, both, _vector(table.shape[2], entries)))
    yield tuple(term for term in terms if any(term[2]))


def _nested(table: Table, integral: bool) -> Iterator[Scheme]:
    """For a table that is the Kronecker product of two: the product of their schemes."""
    common = math.gcd(*table.shape)
    for size in range(2, common + 1):
        if common % size or size == max(table.shape):
            continue
        blocks: defaultdict[tuple[int, int, int], list[tuple[int, int, int, Fraction]]]
        blocks = defaultdict(list)
        for i, j, k, c in sorted(table.entries):
            blocks[i // size, j // size, k // size].append((i % size, j % size, k % size, c))
        scaled = {tuple((*e[:3], e[3] / block[0][3]) for e in block) for block in blocks.values()}
        if len(scaled) == 1:
            first, second, third = (length // size for length in table.shape)
            leading = tuple((*at, block[0][3]) for at, block in blocks.items())
            outer = fast_scheme(Table((first, second, third), leading), integral)
            inner = fast_scheme(Table((size, size, size), scaled.pop()), integral)
            yield tuple(
                tuple(tuple(x * y for x in p for y in q) for p, q in zip(s, t, strict=True))
                for s, t in product(outer, inner)
            )


def computes(scheme: Scheme, table: Table) -> bool:
    """Whether the scheme gives exactly the table."""
    scale = math.lcm(*(c.denominator for term in scheme for vector in term for c in vector))
    total = np.zeros(table.shape, dtype=object)
    for term in scheme:
        used = [[index for index, c in enumerate(vector) if c] for vector in term]
        u, v, w = (np.array([int(c * scale) for c in vector if c], object) for vector in term)
        total[np.ix_(*used)] += u[:, None, None] * v[:, None] * w
    for i, j, k, coefficient in table.entries:
        total[i, j, k] -= coefficient * scale**3
    return not np.count_nonzero(total)


@lru_cache(maxsize=256)
def fast_scheme(table: Table, integral: bool = False) -> Scheme:
    """The shortest scheme found. With `integral`, its coefficients are whole, for integers."""
    candidates = [direct_scheme(table, free) for free in (1, 0, 2)]
    candidates += [*_nested(table, integral), *_hadamard(table), *_karatsuba(table)]
    for scheme in sorted(candidates, key=len):
        whole = all(c.denominator == 1 for term in scheme for vector in term for c in vector)
        if (whole or not integral) and computes(scheme, table):
            return scheme
    return candidates[0]
