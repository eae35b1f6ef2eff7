"""What follows, for an algebra's methods, from some of its operands' fields being zero."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from gentensor.algebras.protocol.families import AlgebraType, by_name, families_of
from gentensor.algebras.protocol.kinship import Families, are_alike, wholes
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.analysis.linearity import bilinear_table
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.scalar.graph import Graph, Step, componentwise, replay, trace
from gentensor.kernels.scalar.nodes import Node, constant
from gentensor.kernels.scalar.scalars import FLOAT64

_ZERO_WITH_FIRST = {"neg", "abs", "sqrt", "cast", "div", "checked", "ruled"}
_ZERO_WITH_ANY = {"mul", "times_zero"}
_ZERO_WITH_ALL = {"add", "sub", "max", "min"}

_Constant: TypeAlias = tuple[int, int, int, Fraction]
"""The places of a term's two factors and of its result, and its constant."""


class Term(NamedTuple):
    """`constant * a[left] * b[right]`, by the places of the values in their own subspaces."""

    left: int
    right: int
    constant: Fraction


def _is_zero(step: Step, args: list[bool]) -> bool:
    if step.op == "const":
        return step.number == 0
    if step.op in _ZERO_WITH_FIRST:
        return args[0]
    if step.op in _ZERO_WITH_ANY:
        return any(args)
    if step.op == "fma":
        return (args[0] or args[1]) and args[2]
    return all(args[1:]) if step.op == "where" else step.op in _ZERO_WITH_ALL and all(args)


def _folding_zeros(step: Step, args: list[Node]) -> Node:
    is_zero = _is_zero(step, list(map(_is_literal_zero, args)))
    return constant(0, step.type) if is_zero else replay(step, args)


def _is_literal_zero(node: Node) -> bool:
    return node.op == "const" and bool(node.value == 0)


def _in_whole(function: Callable[..., object], *operands: Families) -> Graph:
    """A function within an algebra, of elements of its subspaces. A sure 0 is a constant."""
    whole = layout_for(wholes(operands[0]), FLOAT64)
    layouts = [layout_for(families, FLOAT64) for families in operands]

    def on_components(*vectors: list[Node]) -> list[list[Node]]:
        result = function(
            *(by_name(x, whole.families) for x in map(Layout.build, layouts, vectors))
        )
        if not are_alike(families_of(result), whole.families):
            raise AlgebraError(f"the result is no {whole.families[0]}")
        return [whole.convert(result)]

    graph = trace(on_components, *(layout.slot for layout in layouts))
    return trace(lambda *vectors: graph.evaluate(_folding_zeros, vectors), *graph.inputs)


def _zeros_of(graph: Graph) -> list[bool]:
    results = (graph.steps[n] for n in graph.results[0])
    return [step.op == "const" and step.number == 0 for step in results]


def adds_by_components(algebra: AlgebraType) -> bool:
    slot = layout_for((algebra,), FLOAT64).slot
    return _in_whole(operator.add, (algebra,), (algebra,)) is componentwise(operator.add, slot)


def _traced_table(left: AlgebraType, right: AlgebraType) -> Sequence[_Constant]:
    graph = _in_whole(operator.mul, (left,), (right,))
    if all(_zeros_of(graph)):
        return []
    if (table := bilinear_table(graph)) is None:
        (whole,) = wholes((left,))
        raise AlgebraError(f"the product of {whole} is not bilinear, so it has no subspaces")
    return table.entries


def _stated_table(left: AlgebraType, right: AlgebraType) -> Sequence[_Constant]:
    """A part of the table that the whole multiplies by. To trace all of it may take seconds."""
    (whole,) = wholes((left,))
    places = {entry.name: n for n, entry in enumerate(whole._entries)}
    rows, columns = (
        {places[entry.name]: n for n, entry in enumerate(own._entries)} for own in (left, right)
    )
    return sorted(
        (rows[i], columns[j], k, Fraction(factor))
        for (i, j, k), factor in whole.__mul__.constants_of(whole).items()
        if i in rows and j in columns
    )


@remembered
def _product_terms(layout: Layout, right: AlgebraType) -> dict[str, list[Term]]:
    (whole,) = wholes(layout.families)
    table = _stated_table if hasattr(whole.__mul__, "constants_of") else _traced_table
    terms: dict[str, list[Term]] = {}
    for i, j, k, factor in table(layout.families[0], right):
        terms.setdefault(whole._entries[k].name, []).append(Term(i, j, factor))
    return terms


def product_terms(left: AlgebraType, right: AlgebraType) -> dict[str, list[Term]]:
    """For two subspaces, the terms of each component of their product that is not always 0."""
    return _product_terms(layout_for((left,), FLOAT64), right)


@remembered
def reached_by(layout: Layout, method: str, arguments: Sequence[object]) -> set[str] | None:
    """The components that a method of the whole can make non-zero, or None if that is unknown."""
    try:
        graph = _in_whole(operator.methodcaller(method, *arguments), layout.families)
    except (AlgebraError, TraceError):
        return None
    zeros, entries = _zeros_of(graph), layout.families[0]._whole._entries
    each = len(zeros) // len(entries)
    return {entry.name for n, entry in enumerate(entries) if not all(zeros[n * each :][:each])}
