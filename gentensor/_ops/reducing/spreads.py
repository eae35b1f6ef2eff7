"""Sums of squares that neither overflow nor vanish, for variances, lengths and normalisation.

The pass that finds the mean also finds how far the elements lie apart, and from that a power of two
that brings their deviations near 1. Scaling by it is exact, so usual values keep every bit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import as_axes
from gentensor._core.tensor import Tensor
from gentensor._data import saving, views
from gentensor._engine import tracing
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import means, ordering, reductions
from gentensor.algebras.protocol.basics import abs2, fields_of, sqrt, unit_scale
from gentensor.algebras.protocol.families import components_of, families_of, map_components
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.programs.primitives import Monoid
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import Node, constant

Axes = tuple[int, ...]


class Spread(NamedTuple):
    """The mean over some axes, which are kept, and the scale for the deviations from it."""

    centre: Tensor
    scale: Tensor


def can_scale(t: Tensor) -> bool:
    return bool(t.size) and means.adds_as_floats(t._layout)


def _larger(first: Node, second: Node) -> Node:
    """Cheaper than `maximum`, as it passes over a NaN, which the sums will show."""
    return where(second > first, second, first)


@cache
def _sums_and_maxima(slot: graphs.Slot, sums: int) -> Monoid:
    """Adds the first few components, and keeps the largest of each of the others."""

    def combine(total: list[Node], term: list[Node]) -> list[list[Node]]:
        pairs = enumerate(zip(total, term, strict=True))
        return [[a + b if n < sums else _larger(a, b) for n, (a, b) in pairs]]

    return Monoid(graphs.trace(combine, slot, slot), real_addition(slot).start, True, True)


def _survey(x: Value, first: Value) -> object:
    return plain_vector(3).unchecked(x, x * means.SHRINK, map_components(abs, x - first))


def _within(mean: Node, first: Node, reach: Node) -> Node:
    """Rounding must not take a mean outside its terms, or equal ones would seem to deviate."""
    low, high = first - reach, first + reach
    return where(mean < low, low, where(mean > high, high, mean))


def _centre_and_scale(survey: Value, first: Value, count: Node, floor: Node) -> tuple[Value, Node]:
    total, shrunk, reach = fields_of(survey)
    centre = map_components(_within, means.quotient(total, shrunk, count), first, reach)
    return centre, unit_scale(reduce(_larger, components_of(reach), floor))


def spread_of(t: Tensor, axes: Axes, floor: float = 0.0) -> Spread:
    """In one pass. Deviations below `floor` are scaled as if they were that large."""
    if t._layout.width > means.WIDEST_WHOLE:
        centre, scales = spread_of(t.components, axes, floor)
        return Spread(views.from_components(centre, t._layout), ordering.min(scales, -1))
    first = t.detach()[tuple([slice(1 if n in axes else None) for n in range(t.ndim)])]
    term = tracing.trace_once(_survey, (t._layout,) * 2)
    monoid = _sums_and_maxima(term.outputs[0].slot, 2 * t._layout.width)
    survey = reductions.fold_terms(term, [t, first], axes, monoid, keepdims=True)
    count, shape = float(reductions.count_of(t, axes)), t.shape
    centre, scale = mapping.apply_for_several(_centre_and_scale, (survey, first, count, floor))
    if tape.wanted([t]):
        step = tape.Custom(lambda g: [views.broadcast_to(g / count, shape)])
        tape.record("mean", [t], [centre], step)
    return Spread(centre, scale)


def _largest_component(x: Value) -> Node:
    components: list[Node] = components_of(x)
    return reduce(_larger, map(abs, components))


def _scale(largest: Node, floor: Node) -> Node:
    return unit_scale(_larger(largest, floor))


def scale_of(t: Tensor, axes: Axes, floor: float = 0.0) -> Tensor:
    """The scale for the elements themselves, over some axes, which are kept."""
    monoid = _sums_and_maxima(t._layout.real.slot, 0)
    term = tracing.trace_once(_largest_component, (t._layout,))
    largest = reductions.fold_terms(term, [t], axes, monoid, keepdims=True)
    return mapping.apply(_scale, (largest, floor))


def deviation(x: Value, centre: Value, scale: Node) -> Value:
    """`(x - centre) * scale`, where the difference by itself may overflow."""
    before, after = where(scale < 1, scale, 1), where(scale < 1, 1, scale)
    return (x * before - centre * before) * after


def _squared_deviation(x: Value, centre: Value, scale: Node) -> Value:
    return abs2(deviation(x, centre, scale))


def _scaled_square(x: Value, scale: Node) -> Value:
    return abs2(x * scale)


def total_of(function: Callable[..., object], inputs: list[Tensor], axes: Axes) -> Tensor:
    term = tracing.trace_once(function, tuple([t._layout for t in inputs]))
    addition = real_addition(term.outputs[0].slot)
    total = reductions.fold_terms(term, inputs, axes, addition, keepdims=True)
    reductions.record_sum(term, inputs, axes, total)
    return total


def squared_deviations(t: Tensor, spread: Spread, axes: Axes) -> Tensor:
    """The sum of `abs2` of the scaled deviations, over some axes, which are kept."""
    return total_of(_squared_deviation, [t, *spread], axes)


def squares(t: Tensor, scale: Tensor, axes: Axes) -> Tensor:
    """The sum of `abs2` of the scaled elements, over some axes, which are kept."""
    return total_of(_scaled_square, [t, scale], axes)


def with_gradient(
    name: str, result: Tensor, t: Tensor, rule: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`result`, whose gradient by t is `rule(cotangent, t)`, made of recorded operations.

    Going back step by step would undo the scale and then apply it, and leave the range in between.
    """
    if not tape.wanted([t]):
        return result
    result, saved = result.detach(), saving.kept(t)
    tape.record(name, [t], [result], tape.Custom(lambda g: [rule(g, saved)]), [t])
    return result


def slope(x: Value, weight: Node) -> Value:
    """The gradient of `weight * abs2(x)`."""
    layout = layout_for(families_of(x), weight.type)
    graph = tracing.trace_once(abs2, (layout,)).graph
    (unit,) = pull_back(graph, [components_of(x)], [[constant(1, weight.type)]])
    gradient: Value = layout.build(unit)
    return gradient * weight


def _variance(total: Node, scale: Node, count: Node) -> Node:
    return total / count / scale / scale


def _variance_slope(x: Value, centre: Value, weight: Node) -> Value:
    """Twice the difference may overflow where its product with the weight does not."""
    return slope(x * 0.25 - centre * 0.25, 4 * weight)


def variance(t: Tensor, axes: Axes, count: float) -> Tensor:
    """The sum of the squared deviations over `count`, with the axes kept."""
    spread = spread_of(t, axes)
    with tape.no_grad():
        total = squared_deviations(t, spread, axes)

    def gradient(cotangent: Tensor, t: Tensor) -> Tensor:
        return mapping.apply(_variance_slope, (t, spread.centre, cotangent / count))

    return with_gradient("var", mapping.apply(_variance, (total, spread.scale, count)), t, gradient)


def root(total: Value) -> Value:
    """A square root whose gradient at 0 is 0."""
    is_zero: Condition = total == 0
    return where(is_zero, 0, sqrt(total))


def _unscaled_root(total: Node, scale: Node, count: Node) -> Node:
    return sqrt(total / count) / scale


def _through_root(cotangent: Node, total: Node, count: Node) -> Node:
    is_zero: Condition = total / count == 0
    return where(is_zero, 0, cotangent / (2 * sqrt(total * count)))


def _deviation_slope(x: Value, centre: Value, scale: Node, weight: Node) -> Value:
    return slope(deviation(x, centre, scale), weight)


def standard_deviation(t: Tensor, axes: Axes, count: float) -> Tensor:
    """The root of `variance`, which need not be in range itself."""
    spread = spread_of(t, axes)
    total = squared_deviations(t, spread, axes)

    def gradient(cotangent: Tensor, t: Tensor) -> Tensor:
        weight = mapping.apply(_through_root, (cotangent, total, count))
        return mapping.apply(_deviation_slope, (t, *spread, weight))

    result = mapping.apply(_unscaled_root, (total.detach(), spread.scale, count))
    return with_gradient("std", result, t, gradient)


def _scaled_slope(x: Value, scale: Node, weight: Node) -> Value:
    return slope(x * scale, weight)


def vector_length(t: Tensor, axes: Sequence[int]) -> Tensor:
    """The Euclidean length over some axes, which are kept. It overflows only if the result does."""
    axes = as_axes(axes, t.shape)
    if not can_scale(t):
        lengths = mapping.apply(root, (reductions.sum_of(abs2, [t], axes),))
        return reductions.kept(lengths, t, axes)
    scale = scale_of(t, axes)
    total = squares(t, scale, axes)

    def gradient(cotangent: Tensor, t: Tensor) -> Tensor:
        weight = mapping.apply(_through_root, (cotangent, total, 1.0))
        return mapping.apply(_scaled_slope, (t, scale, weight))

    result = mapping.apply(_unscaled_root, (total.detach(), scale, 1.0))
    return with_gradient("norm", result, t, gradient)
