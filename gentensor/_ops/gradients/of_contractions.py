"""The gradients of contractions, which are contractions or folds over the same pattern."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from gentensor._core import tape
from gentensor._core.tape import Gradients
from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting.contraction import BilinearProduct, GeneralProduct
from gentensor._ops.contracting.passes import run_passes
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.programs.primitives import Fold
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import Node, cast, select


def bilinear(step: BilinearProduct, cotangent: Tensor) -> Gradients:
    """Each gradient is the same product, of the cotangent and the other operand."""
    return [
        step.method.solve(step.pattern, n, {**other, step.target: cotangent}) if other else None
        for n, other in step.others.items()
    ]


@lru_cache(maxsize=1024)
def _folds(product: Traced, selective: bool) -> tuple[Fold, Fold, Fold]:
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
        return Fold(traced, real_addition(graph.inputs[operand]))

    count = graphs.trace(
        lambda *x: [[cast(won, result.type) for won in wins(*x)]], *graph.inputs, result
    )
    return gradient(LEFT), gradient(RIGHT), Fold(count, real_addition(result))


def _shared(cotangent: Node, winners: Node) -> object:
    return cotangent / select(winners == 0, 1, winners)


def shared_among(winners: Tensor, cotangent: Tensor) -> Tensor:
    """Each component of a cotangent, over the number of terms that tie for it."""
    shares = maps.of_tensors(_shared, cotangent.components, winners.components)
    return views.from_components(shares, cotangent._layout)


def general(
    pullback: Callable[..., tuple[Sequence[Tensor], Callable[..., list[Tensor]]]],
    step: GeneralProduct,
    cotangent: Tensor,
) -> Gradients:
    """Folds that compute each product again. They have no gradients of their own.

    So for a higher derivative, `pullback` differentiates the product's definition.
    """
    product, pattern, selective, wanted, operands, result = step
    if tape.is_recording():
        _, back = pullback(lambda *pair: [pattern.by_definition(product, *pair)], *operands)
        return back(cotangent)
    *folds, count = _folds(product, selective)
    known = [(LEFT, operands[0]), (RIGHT, operands[1]), (RESULT, result)]
    if selective:
        winners = run_passes(count, pattern, known, RESULT, result._layout, exact=True)
        cotangent = shared_among(winners, cotangent)
    known.append((RESULT, cotangent))
    return [
        run_passes(folds[n], pattern, known, n, t._layout, exact=True) if wanted[n] else None
        for n, t in enumerate(operands)
    ]
