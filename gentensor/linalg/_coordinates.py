"""Elements as vectors over a field, and as the matrices by which they multiply."""

from __future__ import annotations

import itertools
from collections import defaultdict

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import tracing
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.analysis.linearity import bilinear_table
from gentensor.kernels.scalar.scalars import FLOAT64
from gentensor.linalg._matrices import method_for


@remembered
def field_of(layout: Layout) -> Layout | None:
    """The field over which the algebra is a vector space with a bilinear product, if it is."""
    outer = tuple(itertools.takewhile(lambda family: family._scales, layout.families))
    inner = layout_for(layout.families[len(outer) :], layout.scalar)
    if not (outer and inner.width == 1 and method_for(inner).divides):
        return None
    reals = layout_for(outer, FLOAT64)
    return inner if bilinear_table(tracing.trace_product(None, reals, reals).graph) else None


@remembered
def growth_of(layout: Layout) -> float | None:
    """How far a product's size can exceed that of its factors, or None if it is not bilinear.

    A size is here the sum of the components' sizes.
    """
    if not layout.families:
        return 1.0
    reals = layout.over(FLOAT64)
    if not (table := bilinear_table(tracing.trace_product(None, reals, reals).graph)):
        return None
    weights: defaultdict[tuple[int, int], float] = defaultdict(float)
    for i, j, _, coefficient in table.entries:
        weights[i, j] += abs(float(coefficient))
    return max(weights.values())


def unfolded(t: Tensor, field: Layout) -> Tensor:
    """The coordinates, on a new last axis."""
    return views.from_components(t.components.reshape(*t.shape, t._layout.width), field)


def folded(t: Tensor, layout: Layout) -> Tensor:
    return views.from_components(
        t.components.reshape(*t.shape[:-1], *layout.component_shape), layout
    )


def multipliers(t: Tensor, field: Layout, right: bool = False) -> Tensor:
    """For each element x, on two new axes, the matrix whose row c holds `x * e_c`, or `e_c * x`."""
    units = folded(ranges.eye(t._layout.width, field.algebra, device=t._device), t._layout)
    return unfolded(units * t[..., None] if right else t[..., None] * units, field)
