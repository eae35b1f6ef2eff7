"""Sums of products, on the `contract` primitive: chooses the method, and differentiates it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from gentensor._core import tape
from gentensor._core.precision import is_fast
from gentensor._core.tensor import Tensor
from gentensor._guard.memory import derived
from gentensor._ops import (
    autograd,
    conversion,
    mapping,
    objects,
    saving,
    tracing,
    views,
)
from gentensor._ops.addition import Kind, addition_of
from gentensor._ops.passes import run_passes
from gentensor._ops.patterns import (
    LEFT,
    RESULT,
    RIGHT,
    Pattern,
    depth_of,
)
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol.nesting import MOST_COMPONENTS, Layout, layout_for
from gentensor.algebras.protocol.proofs import modulus_of
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels import graph as graphs
from gentensor.kernels import recipes, residues
from gentensor.kernels.derivatives import pull_back
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.linearity import Table, bilinear_table, linear_in
from gentensor.kernels.nodes import Node, cast, select
from gentensor.kernels.programs import Contract, Fold
from gentensor.kernels.scalars import INT64
from gentensor.kernels.schemes import direct_scheme, fast_scheme


@dataclass(frozen=True, eq=False)
class _Bilinear:
    """A bilinear product. Its gradients are bilinear products too, by the same table."""

    table: Table
    layouts: tuple[Layout, Layout, Layout]
    fast: bool
    """Whether it may use a scheme, and terms that vanish unless they meet an infinity."""

    @cache  # noqa: B019
    def program(self, target: int) -> Contract:
        order = [*(n for n in range(3) if n != target), target]
        scalar = self.layouts[target].scalar
        table = self.table.permuted(order)
        found = fast_scheme(self.table, scalar.is_integer) if self.fast else ()
        if not 0 < len(found) < len(direct_scheme(table)):
            return recipes.by_table(table, scalar)
        scheme = tuple(tuple(term[n] for n in order) for term in found)
        return recipes.from_scheme(scheme, table, scalar)

    def solve(self, pattern: Pattern, target: int, known: dict[int, Tensor]) -> Tensor:
        """One of the three tensors, or its gradient, from the other two."""
        inputs = sorted(known.items())
        layout = self.layouts[target]
        result = run_passes(
            self.program(target), pattern, inputs, target, layout, exact=not self.fast
        )
        tensors = [tensor for _, tensor in inputs]
        if wanted := tape.wanted(tensors):
            # Each gradient reads the other operand alone.
            others = [
                {n: saving.kept(other)} if is_wanted else None
                for is_wanted, (n, other) in zip(wanted, inputs[::-1], strict=True)
            ]
            numbers = [n for n, _ in inputs]

            def backward(cotangent: Tensor) -> tape.Gradients:
                return [
                    self.solve(pattern, n, {**other, target: cotangent}) if other else None
                    for n, other in zip(numbers, others, strict=True)
                ]

            saved = list(itertools.compress(tensors[::-1], wanted))
            tape.record(pattern.name, tensors, [result], backward, saved)
        return result


@derived
def _linear_method(
    product: Traced, fast: bool, pads_left: bool
) -> tuple[_Bilinear, dict[int, Traced]] | None:
    """The product as a bilinear one, and the matrix that replaces an operand for that, if any."""
    (result,) = product.outputs
    layouts = [layout.over(result.scalar) for layout in product.inputs]
    if addition_of(result).kind is not Kind.LINEAR or (
        pads_left and not layouts[0].is_vector_space
    ):
        return None
    if table := bilinear_table(product.graph):
        return _Bilinear(table, (layouts[0], layouts[1], result), fast), {}
    # The matrix of a zero need not be zero, so a padded operand cannot be the one replaced.
    for replaced in (RIGHT,) if pads_left else (RIGHT, LEFT):
        linear = linear_in(product.graph, 1 - replaced)
        if linear and linear.matrix.outputs[0].width <= MOST_COMPONENTS:
            layouts[replaced] = layout_for(
                (plain_vector(linear.matrix.outputs[0].width),), result.scalar
            )
            matrix = tracing.of_graph(
                "matrix", linear.matrix, [product.inputs[replaced]], layouts[replaced]
            )
            bilinear = _Bilinear(linear.table, (layouts[0], layouts[1], result), fast)
            return bilinear, {replaced: matrix}
    return None


@lru_cache(maxsize=1024)
def _gradient_programs(product: Traced, selective: bool) -> tuple[Fold, Fold, Fold]:
    """Folds for the two gradients, of (a, b, result, cotangent), and for the count of winners."""
    graph, (result,) = product.graph, product.graph.outputs

    def wins(a: list[Node], b: list[Node], total: list[Node]) -> list[Node]:
        return [term == best for term, best in zip(graph(a, b)[0], total, strict=True)]

    def gradient(operand: int) -> Fold:
        def term(
            a: list[Node], b: list[Node], total: list[Node], g: list[Node]
        ) -> list[list[Node]]:
            if selective:
                g = [select(won, share, 0) for won, share in zip(wins(a, b, total), g, strict=True)]
            return [pull_back(graph, [a, b], [g])[operand]]

        traced = graphs.trace(term, *graph.inputs, result, result)
        return Fold(traced, recipes.real_addition(graph.inputs[operand]))

    count = graphs.trace(
        lambda *x: [[cast(won, result.type) for won in wins(*x)]], *graph.inputs, result
    )
    return gradient(LEFT), gradient(RIGHT), Fold(count, recipes.real_addition(result))


@derived
def _over_residues(product: Traced) -> tuple[Table, residues.Ring] | None:
    """The table and the ring, if this is an algebra's own product, and bilinear modulo some n."""
    (layout,) = product.outputs
    modulus = modulus_of(layout.families)
    if not modulus or layout.scalar is not INT64 or product.inputs != (layout, layout):
        return None
    base, outer = (layout_for(part, INT64) for part in (layout.families[-1:], layout.families[:-1]))
    own, of_base = (tracing.trace_product(None, x, x).graph for x in (layout, base))
    if product.graph is not own or not outer.is_vector_space:
        return None
    try:
        table = bilinear_table(tracing.trace_product(None, outer, outer).graph)
    except (AttributeError, TypeError):  # The outer algebra needs more of a field than arithmetic.
        return None
    ring = residues.Ring(modulus, addition_of(base).monoid.combine, of_base)
    return None if table is None else (table, ring)


def _shared(cotangent: Any, winners: Any) -> Any:
    return cotangent / (winners + (winners == 0))


def _general(product: Traced, pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    """Any product under any addition. Gradients are folds that compute each product again."""
    (layout,) = product.outputs
    kind, monoid = addition_of(layout)
    if layout.scalar.objects:
        objects.refuse_gradients([a, b])
    wanted = tape.wanted([a, b]) if layout.scalar.is_float else None
    if wanted and kind is Kind.GENERAL:
        return pattern.by_definition(product, a, b)
    inputs = [(LEFT, a), (RIGHT, b)]
    program = recipes.from_product(product.graph, monoid)
    if modular := _over_residues(product):
        program = residues.through_floats(program, *modular, depth_of(pattern))
    result = run_passes(program, pattern, inputs, RESULT, layout, exact=True)
    if wanted:
        saved = [a, b, result] if kind is Kind.SELECTIVE else [a, b]
        pair = saving.kept(a), saving.kept(b)
        known = [(LEFT, pair[0]), (RIGHT, pair[1]), (RESULT, result.detach())]

        def backward(cotangent: Tensor) -> tape.Gradients:
            if tape.is_recording():  # The folds below have no gradients of their own.
                _, back = autograd.pullback(lambda *x: [pattern.by_definition(product, *x)], *pair)
                return back(cotangent)
            *programs, count = _gradient_programs(product, kind is Kind.SELECTIVE)
            if kind is Kind.SELECTIVE:
                winners = run_passes(count, pattern, known, RESULT, layout, exact=True)
                shares = mapping.apply(_shared, (cotangent.components, winners.components))
                cotangent = views.from_components(shares, layout)
            return [
                run_passes(
                    programs[n], pattern, [*known, (RESULT, cotangent)], n, t._layout, exact=True
                )
                if wanted[n]
                else None
                for n, t in inputs
            ]

        tape.record(pattern.name, [a, b], [result], backward, saved)
    return result


def contract(
    pattern: Pattern,
    a: Tensor,
    b: Tensor,
    product: Callable[[Any, Any], Any] | None,
    fast: bool | None,
    accumulate: Any,
) -> Tensor:
    """The sums of `product` (by default `*`) of the elements that `pattern` brings together."""
    if accumulate is not None:
        return conversion.accumulating(
            accumulate, lambda x, y: contract(pattern, x, y, product, False, None), a, b
        )
    traced = tracing.trace_product(product, a._layout, b._layout)
    if traced.returns_tuple:
        raise AlgebraError("product= must return one element, not a tuple")
    method = _linear_method(traced, is_fast(fast), pattern.pads_left)
    if method is None:
        return _general(traced, pattern, a, b)
    bilinear, matrices = method
    known = {
        n: mapping.broadcast(matrices[n], [t])
        if n in matrices
        else conversion.convert(t, bilinear.layouts[n])
        for n, t in ((LEFT, a), (RIGHT, b))
    }
    return bilinear.solve(pattern, RESULT, known)
