"""What kind of addition an algebra has, which decides how sums are taken and differentiated."""

from __future__ import annotations

import math
import operator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from gentensor._engine import tracing
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import check_zero, holds, is_neutral
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.analysis.polynomials import expand
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs.primitives import Monoid
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.graph import Graph


class Kind(Enum):
    LINEAR = auto()
    """Components add as numbers: every term gets the whole cotangent."""
    SELECTIVE = auto()
    """Each component is a maximum or a minimum: the winners share the cotangent."""
    GENERAL = auto()
    """Anything else: the gradient goes back through each addition."""


class Addition(NamedTuple):
    kind: Kind
    monoid: Monoid


def _selection(combine: Graph) -> str | None:
    """The operation, "max" or "min", if adding only applies that to each component."""
    slot = combine.outputs[0]
    swapped = graphs.trace(lambda a, b: combine(b, a), slot, slot)
    for op in ("max", "min"):
        if graphs.componentwise(partial(nodes.apply, op), slot) in (combine, swapped):
            return op
    return None


def _have_equal_polynomials(first: Graph, second: Graph) -> bool:
    polynomials = expand(first)
    return bool(polynomials) and polynomials == expand(second)


@remembered
def addition_of(layout: Layout) -> Addition:
    """For a half it is that of float32, in which its sums are taken."""
    layout = layout.computed
    traced = tracing.trace_once(operator.add, (layout, layout))
    if traced.outputs != (layout,):
        raise AlgebraError(f"a sum of {layout} must be a {layout}, got {traced.outputs[0]}")
    combine, real = traced.graph, real_addition(layout.slot)
    start = graphs.trace(lambda: [layout.identity("zero")])
    linear = combine is real.combine or _have_equal_polynomials(combine, real.combine)
    if linear and start is real.start and not layout.scalar.objects:
        return Addition(Kind.LINEAR, real)
    check_zero(layout)
    if layout.scalar.objects:
        return Addition(Kind.GENERAL, Monoid(combine, start, associative=False, commutative=False))
    if _selection(combine):
        return Addition(Kind.SELECTIVE, Monoid(combine, start, associative=True, commutative=True))
    associative = holds(laws.associative_addition, layout) and is_neutral(layout, "zero")
    commutative = associative and holds(laws.commutative_addition, layout)
    return Addition(Kind.GENERAL, Monoid(combine, start, associative, commutative))


@remembered
def monoid_of_terms(layout: Layout) -> Monoid:
    """For a sum of at least one term. A maximum or a minimum then takes no account of `zero`."""
    kind, monoid = addition_of(layout)
    if kind is not Kind.SELECTIVE or is_neutral(layout, "zero"):
        return monoid
    lowest = 0 if layout.scalar.dtype.kind in "bu" else -math.inf
    end = lowest if _selection(monoid.combine) == "max" else math.inf
    start = graphs.trace(lambda: [[nodes.constant(end, layout.scalar)] * layout.width])
    return monoid._replace(start=start)
