"""The gradients of shifted sums, which compute each term again and keep none."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor._core import tape
from gentensor._core.tape import Gradients
from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting import shifted_products
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT, Pattern
from gentensor._ops.contracting.shifted_products import (
    OfPattern,
    Shifted,
    ShiftedProduct,
)
from gentensor._ops.reducing import reductions, shifted_sums
from gentensor._ops.reducing.shifted_sums import (
    TRUTHS,
    Placed,
    RealSum,
    ShiftedSum,
    Steps,
    Terms,
    for_each_result,
    real_fold,
    traced_as,
)
from gentensor._ops.reducing.shifting import Shifting
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.programs.primitives import Fold, Monoid
from gentensor.kernels.scalar.graph import Graph, componentwise, trace
from gentensor.kernels.scalar.nodes import Node, cast, constant, select, select_each

_MOST_WEIGHTS = 2.0**40
"""So many weights that are not in doubt can add up without overflow."""


@lru_cache(maxsize=1024)
def _gradient_of(term: Graph, number: int) -> Graph:
    """That by one input, from all of them and a cotangent. It is float32 for a half."""

    def gradient(*vectors: list[Node]) -> list[list[Node]]:
        found = pull_back(term, vectors[:-1], vectors[-1:])[number]
        return [[cast(x, x.type.computed) for x in found]]

    return trace(gradient, *term.inputs, *term.outputs)


def real_sum(step: RealSum, cotangent: Tensor) -> Gradients:
    """Each gradient is a real sum over the same terms."""
    term, terms, inputs, target, wanted = step
    known = [*inputs, (target, cotangent)]
    return [
        shifted_sums.real_sum(_gradient_of(term, n), terms, known, number, t._layout)
        if wanted[n]
        else None
        for n, (number, t) in enumerate(inputs[: len(wanted)])
    ]


def _weight(shifting: Shifting, total: Node, shift: Node, cotangent: list[Node]) -> Node:
    """The cotangent of a sum of reals, from that of the element which it stands for."""
    return pull_back(shifting.from_shifted, [[total], [shift]], [cotangent])[0][0]


@lru_cache(maxsize=1024)
def _weighing(steps: Steps) -> Traced:
    layout = steps.shifting.layout
    return traced_as(
        lambda total, top, g: [[_weight(steps.shifting, total[0], steps.shift(top), g)]],
        [layout.real, layout, layout],
        layout.real,
    )


def _term_by_term(
    step: ShiftedSum | ShiftedProduct, terms: Terms, top: Tensor, total: Tensor | None, g: Tensor
) -> Gradients:
    steps, inputs = step.steps, [*enumerate(step.operands), (terms.result, top)]
    if total is None or tape.is_recording():
        real = steps.shifting.layout.real
        total = shifted_sums.real_sum(steps.real, terms, inputs, terms.result, real)
    weights = maps.broadcast(_weighing(steps), [total, top, g])
    return real_sum(RealSum(steps.real, terms, inputs, terms.result, step.wanted), weights)


def shifted_sum(step: ShiftedSum, cotangent: Tensor) -> Gradients:
    return _term_by_term(step, step.terms, step.top, step.total, cotangent)


class _Programs(NamedTuple):
    """Those for the gradient of a product that goes through reals."""

    weigh: Traced
    """From the sums of reals, their shifts and a cotangent, to the weights and the doubts."""
    weigh_doubts: Traced
    of_doubts: tuple[Fold, Fold]
    any_of: Monoid
    join: Traced
    """From an operand, its shift, the gradient of its reals and that of the doubts, to its own."""


@lru_cache(maxsize=256)
def _programs(steps: Steps) -> _Programs:
    shifting = steps.shifting
    layout, real = shifting.layout, shifting.layout.real
    largest = float(np.finfo(real.scalar.dtype).max) / _MOST_WEIGHTS

    def weigh(total: list[Node], s: list[Node], t: list[Node], g: list[Node]) -> list[list[Node]]:
        weight = _weight(shifting, total[0], s[0] + t[0], g)
        is_sure = shifted_products.is_in_range(total[0]) & (abs(weight) < largest)
        is_used = shifted_products.size_of(g) != 0
        return [[select(is_sure, weight, 0)], [~is_sure & is_used]]

    def weigh_doubts(doubt: list[Node], *others: list[Node]) -> list[list[Node]]:
        return [select_each(doubt[0], _weighing(steps).graph(*others)[0], [0])]

    def of_doubts(number: int) -> Fold:
        gradient = _gradient_of(steps.real, number)

        def term(*vectors: list[Node]) -> list[list[Node]]:
            return [select_each(vectors[-1][0] != 0, gradient(*vectors)[0], [0] * layout.width)]

        return shifted_sums.gated(real_fold(trace(term, *gradient.inputs)))

    def join(x: list[Node], s: list[Node], g: list[Node], rest: list[Node]) -> list[list[Node]]:
        found = pull_back(shifting.to_shifted, [x, s], [g])[0]
        return [select_each(abs(s[0]) < math.inf, list(map(operator.add, found, rest)), rest)]

    false = trace(lambda: [[constant(False, TRUTHS.scalar)]])
    return _Programs(
        traced_as(weigh, [real, real, real, layout], real, TRUTHS),
        traced_as(weigh_doubts, [TRUTHS, real, layout, layout], real),
        (of_doubts(LEFT), of_doubts(RIGHT)),
        Monoid(componentwise(operator.or_, TRUTHS.slot), false, associative=True, commutative=True),
        traced_as(join, [layout, real, real, layout], layout),
    )


def _through_reals(
    step: ShiftedProduct, cotangent: Tensor
) -> tuple[dict[int, Tensor], Sequence[Tensor], Tensor]:
    """The gradients of the operands' reals, their shifts, and the results that these leave out."""
    steps, pattern, operands, wanted = step
    shifted = Shifted.of(steps, pattern, operands)
    weights, doubt = maps.run(
        _programs(steps).weigh, [*shifted.totals(pattern), cotangent], None, cotangent._device
    )
    found = {}
    for number, other in ((LEFT, RIGHT), (RIGHT, LEFT)):
        reals = other, shifted.reals.pop()  # Each is freed once it has served.
        if wanted[number]:
            found[number] = shifted_products.real_product(pattern, reals, (RESULT, weights), number)
    return found, shifted.shifts, doubt


def _of_doubts(step: ShiftedProduct, cotangent: Tensor, doubt: Tensor) -> list[Placed]:
    """The operands, with the tops and the weights of the results that are in doubt."""
    steps, terms, layout = step.steps, OfPattern(step.pattern), step.steps.shifting.layout
    inputs = list(enumerate(step.operands))
    top = for_each_result(terms, steps.tops, inputs, layout, doubt)
    inputs.append((RESULT, top))
    weights = for_each_result(terms, real_fold(steps.real), inputs, layout.real, doubt)
    maps.run_into(_programs(steps).weigh_doubts, [doubt, weights, top, cotangent], [weights])
    return [*inputs, (RESULT, weights)]


def _meets_doubt(pattern: Pattern, number: int, doubt: Tensor, any_of: Monoid) -> Tensor:
    """For each element of an operand, whether a result that it may have a part in is in doubt."""
    shape = pattern.shapes[number]
    places = {other: axis for axis, other in shifted_products.shared_axes(pattern, number).items()}
    axes = tuple([axis for axis in range(doubt.ndim) if axis not in places])
    found = reductions.kept(reductions.reduced(doubt, axes, any_of), doubt, axes)
    return views.broadcast_to(shifted_products.moved(found, places, len(shape)), shape)


def shifted_product(step: ShiftedProduct, cotangent: Tensor) -> Gradients:
    """Two more real products, and folds for the results in doubt.

    A gradient that is itself recorded goes term by term: its own derivatives would divide by
    powers of the sums of reals, which underflow long before those sums do.
    """
    steps, pattern, operands, _ = step
    terms, layout = OfPattern(pattern), steps.shifting.layout
    if tape.is_recording():
        top = terms.fold(steps.tops, list(enumerate(operands)), RESULT, layout)
        return _term_by_term(step, terms, top, None, cotangent)
    programs, gradients = _programs(steps), dict[int, Tensor]()
    of_reals, shifts, doubt = _through_reals(step, cotangent)
    inputs = _of_doubts(step, cotangent, doubt)
    for n in list(of_reals):
        gate = _meets_doubt(pattern, n, doubt, programs.any_of)
        gradients[n] = found = terms.fold(programs.of_doubts[n], [*inputs, (n, gate)], n, layout)
        maps.run_into(programs.join, [operands[n], shifts[n], of_reals.pop(n), found], [found])
    return [gradients.get(LEFT), gradients.get(RIGHT)]
