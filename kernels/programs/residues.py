"""Contractions modulo n, as exact float64 products of limbs.

Floats multiply and add several times faster than residues do. Each residue is cut into limbs so
short that a whole sum of their products stays below 2 ** 53, and is reduced only once, at the end.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import product
from typing import NamedTuple

from gentensor.kernels.analysis.linearity import Table
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import ceil_div
from gentensor.kernels.programs.primitives import Contract
from gentensor.kernels.scalar.graph import Graph, Slot, trace
from gentensor.kernels.scalar.nodes import Node, cast, constant, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64

_EXACT_BITS = 53
_MOST_LIMBS = 4
_LEAST_DEPTH = 2048
"""Shallower sums use the same limbs, and so the same kernel."""


class Ring(NamedTuple):
    """The integers modulo `n`, held as int64 from 0 to n - 1."""

    n: int
    add: Graph
    multiply: Graph


def _limb_widths(n: int, table: Table, depth: int) -> tuple[int, int] | None:
    """The bits in a limb of either operand, for the fewest products that stay exact."""
    growth: Counter[int] = Counter()
    for _, _, k, coefficient in table.entries:
        growth[k] += abs(int(coefficient))
    room = _EXACT_BITS - (max(depth, _LEAST_DEPTH) * max(growth.values()) - 1).bit_length()
    bits = (n - 1).bit_length()
    for left, right in sorted(
        product(range(1, _MOST_LIMBS + 1), repeat=2), key=lambda c: c[0] * c[1]
    ):
        if ceil_div(bits, left) + ceil_div(bits, right) <= room:
            return ceil_div(bits, left), ceil_div(bits, right)
    return None


@lru_cache(maxsize=256)
def _on_limbs(plain: Contract, table: Table, ring: Ring, widths: tuple[int, int]) -> Contract:
    left, right = (range(0, (ring.n - 1).bit_length(), width) for width in widths)
    pairs = list(product(range(len(left)), range(len(right))))
    # The limbs are the components of a larger bilinear product, with a result for each pair.
    entries = tuple(
        (i * len(left) + p, j * len(right) + q, k * len(pairs) + number, coefficient)
        for i, j, k, coefficient in table.entries
        for number, (p, q) in enumerate(pairs)
    )
    first, second, third = table.shape
    shape = (first * len(left), second * len(right), third * len(pairs))
    real = recipes.by_table(Table(shape, entries), FLOAT64)

    def packing(pack: Graph, slot: Slot, shifts: range) -> Graph:
        def limbs(x: list[Node]) -> list[Node]:
            x = [select((c < 0) | (c >= ring.n), c % ring.n, c) for c in x]  # As `*` would.
            return [cast(c >> shift & 2**shifts.step - 1, FLOAT64) for c in x for shift in shifts]

        return trace(lambda x: pack(limbs(x)), slot)

    def finish(*sums: list[Node]) -> list[list[Node]]:
        (totals,) = real.finish(*sums)
        weights = [constant(pow(2, left[p] + right[q], ring.n), INT64) for p, q in pairs]
        terms = [
            ring.multiply([cast(total, INT64) % ring.n], [weight])[0]
            for total, weight in zip(totals, weights * third, strict=True)
        ]
        groups = (terms[start : start + len(pairs)] for start in range(0, len(terms), len(pairs)))
        return [[reduce(lambda x, y: ring.add(x, y)[0], group)[0] for group in groups]]

    return replace(
        real,
        pack_left=packing(real.pack_left, plain.inputs[0], left),
        pack_right=packing(real.pack_right, plain.inputs[1], right),
        finish=trace(finish, *real.finish.inputs),
        monoid=plain.monoid,
        product=plain.product,
        table=None,
    )


def through_floats(plain: Contract, table: Table, ring: Ring, depth: int) -> Contract:
    """`plain`, whose product is `table` over `ring`, for sums of up to `depth` terms."""
    whole = all(entry[3].denominator == 1 for entry in table.entries)
    widths = _limb_widths(ring.n, table, depth) if whole else None
    return plain if widths is None else _on_limbs(plain, table, ring, widths)
