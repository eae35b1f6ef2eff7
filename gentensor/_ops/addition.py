"""What kind of addition an algebra has, which decides how sums are taken and differentiated."""

from __future__ import annotations

import operator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from gentensor._guard.memory import derived
from gentensor._ops import tracing
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import holds
from gentensor.kernels import graph as graphs
from gentensor.kernels import nodes
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.graph import Graph
from gentensor.kernels.polynomials import expand
from gentensor.kernels.programs import Monoid
from gentensor.kernels.recipes import real_addition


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


def _is_selective(combine: Graph) -> bool:
    slot = combine.outputs[0]
    swapped = graphs.trace(lambda a, b: combine(b, a), slot, slot)
    choices = [graphs.componentwise(partial(nodes.apply, op), slot) for op in ("max", "min")]
    return combine in choices or swapped in choices


@derived
def addition_of(layout: Layout) -> Addition:
    traced = tracing.trace_once(operator.add, (layout, layout))
    if traced.outputs != (layout,):
        raise AlgebraError(f"a sum of {layout} must be a {layout}, got {traced.outputs[0]}")
    combine, real = traced.graph, real_addition(layout.slot)
    start = graphs.trace(lambda: [layout.identity("zero")])
    linear = combine is real.combine or (expand(combine) or False) == expand(real.combine)
    if layout.scalar.objects:
        return Addition(Kind.GENERAL, Monoid(combine, start, associative=False, commutative=False))
    if linear and start is real.start:
        return Addition(Kind.LINEAR, real)
    if _is_selective(combine):
        return Addition(Kind.SELECTIVE, Monoid(combine, start, associative=True, commutative=True))
    associative = holds(laws.associative_addition, layout.families)
    commutative = holds(laws.commutative_addition, layout.families)
    return Addition(Kind.GENERAL, Monoid(combine, start, associative, commutative))
