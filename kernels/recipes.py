"""Builds contractions: from a bilinear scheme, or from any product and sum."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from gentensor.kernels.graph import Graph, Slot, componentwise, identity, trace
from gentensor.kernels.nodes import Node, apply, cast, constant
from gentensor.kernels.programs import Contract, Monoid
from gentensor.kernels.scalars import ScalarType
from gentensor.kernels.schemes import Scheme, Vector


@lru_cache(maxsize=256)
def real_addition(slot: Slot) -> Monoid:
    """Addition of each component as a number."""
    zero = trace(lambda: [[constant(0, slot.type)] * slot.width])
    return Monoid(componentwise(operator.add, slot), zero, associative=True, commutative=True)


def _scale(factor: Fraction, node: Node) -> Node:
    if factor < 0:
        return -_scale(-factor, node)
    return node if factor == 1 else node * constant(factor, node.type)


def _factored(terms: Sequence[tuple[Fraction, Node]], whole: bool) -> tuple[Fraction, Node]:
    """A sum as (factor, node). Halving, with factors pulled out, lets rows share partial sums."""
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    (p, first), (q, second) = _factored(terms[:middle], whole), _factored(terms[middle:], whole)
    if whole and (q / p).denominator != 1:
        return Fraction(1), _scale(p, first) + _scale(q, second)
    return p, first + _scale(q / p, second) if q / p > 0 else first - _scale(-q / p, second)


def _combination(coefficients: Vector, nodes: Sequence[Node], type_: ScalarType) -> Node:
    terms = [(c, cast(node, type_)) for c, node in zip(coefficients, nodes, strict=True) if c]
    return _scale(*_factored(terms, type_.is_integer)) if terms else constant(0, type_)


def from_scheme(scheme: Scheme, left: Slot, right: Slot, type_: ScalarType) -> Contract:
    """A contraction whose inner step is one real multiply-add in `type_`."""
    planes = [list(dict.fromkeys(term[part] for term in scheme)) for part in range(3)]
    places = [{vector: index for index, vector in enumerate(part)} for part in planes]
    one = Slot(type_, 1)

    def pack(slot: Slot, rows: list[Vector]) -> Graph:
        return trace(lambda x: [[_combination(row, x, type_)] for row in rows], slot)

    def step(total: list[Node], a: list[Node], b: list[Node]) -> list[list[Node]]:
        return [[apply("fma", *a, *b, *total) if type_.is_float else a[0] * b[0] + total[0]]]

    def finish(*sums: list[Node]) -> list[list[Node]]:
        nodes = [total for (total,) in sums]
        return [[_combination(row, nodes, type_) for row in zip(*planes[2], strict=True)]]

    return Contract(
        pack_left=pack(left, planes[0]),
        pack_right=pack(right, planes[1]),
        terms=tuple((places[0][u], places[1][v], places[2][w]) for u, v, w in scheme),
        step=trace(step, one, one, one),
        partial=real_addition(one),
        finish=trace(finish, *[one] * len(planes[2])),
        monoid=real_addition(Slot(type_, len(planes[2][0]))),
    )


@lru_cache(maxsize=256)
def from_product(product: Graph, monoid: Monoid) -> Contract:
    """A contraction whose inner step is the whole product and sum of elements."""
    (left, right), (total,) = product.inputs, product.outputs
    return Contract(
        pack_left=identity(left),
        pack_right=identity(right),
        terms=((0, 0, 0),),
        step=trace(lambda s, a, b: monoid.combine(s, *product(a, b)), total, left, right),
        partial=monoid,
        finish=identity(total),
        monoid=monoid,
    )
