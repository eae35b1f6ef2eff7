"""Builds contractions: from a bilinear scheme, or from any product and sum."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from gentensor.kernels.analysis.linearity import Table
from gentensor.kernels.analysis.schemes import Scheme, Vector, direct_scheme
from gentensor.kernels.programs.primitives import Contract, Factors, Monoid
from gentensor.kernels.scalar.graph import Graph, Slot, componentwise, identity, trace
from gentensor.kernels.scalar.nodes import Node, apply, cast, constant
from gentensor.kernels.scalar.scalars import FLOAT32, ScalarType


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
    if (q / p).denominator.bit_count() > 1 or (
        whole and (q / p).denominator > 1
    ):  # It would round.
        return Fraction(1), _scale(p, first) + _scale(q, second)
    return p, first + _scale(q / p, second) if q / p > 0 else first - _scale(-q / p, second)


def combination(coefficients: Vector, nodes: Sequence[Node], type_: ScalarType) -> Node:
    terms = [(c, cast(node, type_)) for c, node in zip(coefficients, nodes, strict=True) if c]
    return _scale(*_factored(terms, type_.is_integer)) if terms else constant(0, type_)


def is_signed_copy(coefficients: Vector) -> bool:
    """Whether their combination is one component, up to its sign, and so needs no rounding."""
    return [abs(c) for c in coefficients if c] == [1]


def _products(table: Table, a: list[Node], b: list[Node], sums: dict[int, Node]) -> list[Node]:
    """The product by a table, added to whatever `sums` has for each component."""
    for i, j, k, coefficient in table.entries:
        factor = _scale(coefficient, b[j])
        sums[k] = _multiply_add(a[i], factor, sums[k]) if k in sums else a[i] * factor
    return [sums.get(k, constant(0, a[0].type)) for k in range(table.shape[2])]


def _multiply_add(a: Node, b: Node, total: Node) -> Node:
    return apply("fma", a, b, total) if total.type.is_float else a * b + total


def from_scheme(scheme: Scheme, table: Table, type_: ScalarType) -> Contract:
    """A contraction, by a scheme for `table`, whose inner step is one multiply-add in `type_`."""
    planes = [list(dict.fromkeys(term[part] for term in scheme)) for part in range(3)]
    places = [{vector: index for index, vector in enumerate(part)} for part in planes]
    one, left, right, output = (Slot(type_, width) for width in (1, *table.shape))

    def pack(slot: Slot, rows: list[Vector]) -> Graph:
        return trace(lambda x: [[combination(row, x, type_)] for row in rows], slot)

    def step(total: list[Node], a: list[Node], b: list[Node]) -> list[list[Node]]:
        if type_.wide:
            return [[Node("plus_product", type_, (*total, *a, *b))]]
        return [[_multiply_add(a[0], b[0], total[0])]]

    def finish(*sums: list[Node]) -> list[list[Node]]:
        nodes = [total for (total,) in sums]
        return [[combination(row, nodes, type_) for row in zip(*planes[2], strict=True)]]

    return Contract(
        pack_left=pack(left, planes[0]),
        pack_right=pack(right, planes[1]),
        terms=tuple((places[0][u], places[1][v], places[2][w]) for u, v, w in scheme),
        step=trace(step, one, one, one),
        partial=real_addition(one),
        finish=trace(finish, *[one] * len(planes[2])),
        monoid=real_addition(output),
        product=trace(lambda a, b: [_products(table, a, b, {})], left, right),
        table=None if table.shape == (1, 1, 1) else table,
        settle=trace(lambda s: [[Node("settled", type_, (*s,))]], one) if type_.wide else None,
    )


@lru_cache(maxsize=256)
def by_table(table: Table, type_: ScalarType) -> Contract:
    """A contraction with one real product for each pair of components that meet."""
    return from_scheme(direct_scheme(table), table, type_)


def real_product(type_: ScalarType) -> Contract:
    return by_table(Table((1, 1, 1), ((0, 0, 0, Fraction(1)),)), type_)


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
        product=product,
    )


@lru_cache(maxsize=256)
def in_one_step(table: Table, type_: ScalarType) -> Contract:
    """A contraction whose inner step is all of a table's multiply-adds, on whole elements."""
    staged = by_table(table, type_)

    def step(total: list[Node], a: list[Node], b: list[Node]) -> list[list[Node]]:
        return [_products(table, a, b, dict(enumerate(total)))]

    whole = from_product(staged.product, staged.monoid)
    return replace(whole, step=trace(step, *whole.step.inputs))


@lru_cache(maxsize=256)
def on_tensor_cores(program: Contract, factors: Factors | None, stored: ScalarType) -> Contract:
    """A contraction of float32 multiply-adds, for inputs that are `stored` as float32 or halves."""

    def widening(graph: Graph) -> Graph:
        def call(*inputs: list[Node]) -> list[list[Node]]:
            return graph(*([cast(x, FLOAT32) for x in element] for element in inputs))

        return trace(call, *(slot._replace(type=stored) for slot in graph.inputs))

    return replace(
        program,
        pack_left=widening(program.pack_left),
        pack_right=widening(program.pack_right),
        product=widening(program.product),
        factors=factors,
    )


def stored_like(model: Contract, program: Contract) -> Contract:
    """A bilinear program whose inputs are stored and rounded as the model's are."""
    stored = model.inputs[0].type
    if model.factors is None and not stored.is_half:
        return program
    return on_tensor_cores(program, model.factors, stored)


def real_like(program: Contract) -> Contract:
    """The product of a bilinear program's single scalars."""
    return stored_like(program, real_product(program.step.outputs[0].type))
