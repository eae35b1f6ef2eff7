"""The gradients of maps and folds, which come from the scalar rules of their graphs."""

from __future__ import annotations

import operator

from gentensor._core.tape import Gradients
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, halves, maps, views
from gentensor._engine import tracing
from gentensor._engine.moving import real_zeros
from gentensor._ops.reducing import ordering, reductions, scans
from gentensor.algebras.protocol.families import map_components
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.scalar.nodes import Node, cast


def mapped(step: maps.Mapped, *arrived: Tensor | None) -> Gradients:
    """One map gives the gradients of all operands. Those that were broadcast are then summed."""
    how = tracing.pullback(step.traced, step.wanted, tuple([g is not None for g in arrived]))
    known = dict(step.saved)
    for n, cotangent in enumerate(arrived, len(step.wanted)):
        if cotangent is not None:
            known[n] = cotangent if step.held is None else views.reshape(cotangent, step.held)
    found = {n: views.broadcast_to(known[source], step.shape) for n, source in how.copies.items()}
    if how.traced is not None:
        is_summed = tuple([step.operand_shapes[n] != step.shape for n in how.computed])
        traced = tracing.unrounded(how.traced, is_summed) if True in is_summed else how.traced
        results = maps.run(traced, [known[n] for n in how.reads], step.shape, step.device)
        found.update(zip(how.computed, results, strict=True))
    return [
        halves.rounded(reductions.sum_to(found[n], shape), step.traced.inputs[n].scalar)
        if n in found
        else None
        for n, shape in enumerate(step.operand_shapes)
    ]


def _share_of_component(term: Node, total: Node, cotangent: Node, winners: Node) -> object:
    return where(term == total, cotangent / winners, 0)


def selective_sum(step: reductions.SelectiveSum, cotangent: Tensor) -> Gradients:
    """In each component, the terms that equal the sum share its cotangent."""
    values, best = step.terms.components, step.sums.components
    winners = views.reshape(reductions.sum_of(operator.eq, (values, best), step.axes), best.shape)
    spread = views.reshape(cotangent, step.sums.shape).components
    shares = maps.of_tensors(_share_of_component, values, best, spread, winners)
    return [views.from_components(conversion.astype(shares, values.algebra), step.terms._layout)]


def _wins(x: Node, best: Node) -> object:
    return (x == best) | (x != x)


def _share_of_element(x: Node, best: Node, cotangent: object, winners: Node) -> object:
    return map_components(lambda g: where(_wins(x, best), g / cast(winners, g.type), 0), cotangent)


def extreme(step: ordering.Extreme, cotangent: Tensor) -> Gradients:
    """The elements that equal the extreme share its cotangent."""
    values, best, axes = step
    winners = views.reshape(reductions.sum_of(_wins, (values, best), axes), best.shape)
    spread = views.reshape(cotangent, best.shape)
    return [maps.of_tensors(_share_of_element, values, best, spread, winners)]


def _if_first(place: Node, first: Node, cotangent: object) -> object:
    return map_components(lambda g: where(place == first, g, 0), cotangent)


def chosen(step: ordering.Chosen, cotangent: Tensor) -> Gradients:
    return [maps.of_tensors(_if_first, *step, views.reshape(cotangent, step.first.shape))]


def empty_product(step: scans.EmptyProduct, cotangent: Tensor) -> Gradients:
    return [real_zeros(step.shape, cotangent._layout, cotangent._device)]
