"""Contractions of an algebra with shifted sums, as contractions of reals.

Each row and each column is shifted by its own maximum, so a result's shift is only a bound on its
terms. Where that is too far above them, the result is *in doubt*. It is then summed term by term,
in folds that are gated by the doubts, so nothing is read back and the other results cost nothing.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, maps, saving, views
from gentensor._engine import tracing
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting.passes import run_passes
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT, Edges, Pattern, depth_of
from gentensor._ops.reducing import reductions, shifted_sums
from gentensor._ops.reducing.shifted_sums import TRUTHS, Placed, Steps, traced_as
from gentensor._ops.reducing.shifting import Shifting, smallest
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.analysis.derivatives import push_forward
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.primitives import Fold, Monoid
from gentensor.kernels.scalar.graph import componentwise, trace
from gentensor.kernels.scalar.nodes import Node, apply, constant, select, select_each

_TERMS_PER_ELEMENT = 3
"""Shifting an element of an operand or of the result costs about as much as so many terms."""

_TERMS_PER_CALL = 1 << 15
"""So many terms take about as long as the further launches do."""

_MOST_CANCELLATION = 16
"""A result is in doubt if the numbers that it is made from are so many times its own size."""

_SEVERAL_TERMS = 1.125
"""A sum of reals that is this large has no one term that it could keep the digits of."""


class OfPattern(NamedTuple):
    """The terms of a contraction."""

    pattern: Pattern
    result: int = RESULT

    @property
    def name(self) -> str:
        return self.pattern.name

    def fold(self, program: Fold, inputs: Sequence[Placed], target: int, layout: Layout) -> Tensor:
        placed = [*inputs[:RESULT], *[(n, _as_numbers(t)) for n, t in inputs[RESULT:]]]
        return run_passes(program, self.pattern, placed, target, layout, exact=True)


def _as_numbers(t: Tensor) -> Tensor:
    """Only an operand is padded with the algebra's zero. A cotangent's padding is 0."""
    layout = t._layout
    if layout.is_vector_space:
        return t
    numbers = layout_for((plain_vector(layout.width),) if layout.width > 1 else (), layout.scalar)
    return views.from_components(views.plain_components(t), numbers)


@lru_cache(maxsize=4096)
def shared_axes(pattern: Pattern, operand: int) -> dict[int, int]:
    """The axes of an operand that every term indexes as it does one of the result, and those."""
    nests, paddings, _ = pattern.passes(RESULT, Edges.EXACT)
    shape, found = pattern.shapes[operand], dict[int, int]()
    widths = paddings.get(operand, ((0, 0),) * len(shape))
    for other, size in enumerate(pattern.shapes[RESULT]):
        for axis in (axis for axis in range(len(shape)) if axis not in found):
            pairs = ((nest.accesses[operand][axis], nest.accesses[RESULT][other]) for nest in nests)
            if shape[axis] == size > 1 and not any(widths[axis]) and all(x == y for x, y in pairs):
                found[axis] = other
                break
    return found


def moved(t: Tensor, places: dict[int, int], rank: int) -> Tensor:
    """A view of some rank, with each of some axes in a new place. The others have size 1."""
    order = sorted(places, key=places.__getitem__)
    sizes = {place: t.shape[axis] for axis, place in places.items()}
    in_order = views.permute_dims(t, [*order, *[n for n in range(t.ndim) if n not in places]])
    return views.reshape(in_order, [sizes.get(place, 1) for place in range(rank)])


def is_in_range(total: Node) -> Node:
    """Whether a sum of reals is finite, and so large that no term which underflowed counts."""
    least = smallest(total.type) / total.type.epsilon**2
    return (abs(total) >= least) & (abs(total) < math.inf)


def shifted_real(shifting: Shifting, element: list[Node], shift: Node) -> Node:
    """A row with an infinity or NaN is all 0, which puts its own results in doubt, and no others.

    Subnormal numbers are 0 too, since some processors multiply them slowly.
    """
    real = shifting.real(element, shift)
    return select((abs(shift) < math.inf) & ~(abs(real) < smallest(real.type)), real, 0)


def size_of(numbers: Sequence[Node]) -> Node:
    return reduce(operator.add, map(abs, numbers))


def _shifted_back(shifting: Shifting, total: Node, shift: Node) -> list[list[Node]]:
    """The result, and whether it is in doubt."""
    result = shifting.element(total, shift)
    (slopes,) = push_forward(shifting.from_shifted, [[total], [shift]], [[total]])
    distance = size_of(list(map(operator.sub, result, shifting.element(1, shift))))
    keeps_digits = size_of(slopes) + distance <= _MOST_CANCELLATION * size_of(result)
    return [result, [~(is_in_range(total) & (keeps_digits | (abs(total) >= _SEVERAL_TERMS)))]]


class _Programs(NamedTuple):
    shift: Traced
    maximum: Monoid
    to_real: Traced
    to_result: Traced
    settle: Traced


@lru_cache(maxsize=256)
def _programs(steps: Steps) -> _Programs:
    shifting = steps.shifting
    layout, real = shifting.layout, shifting.layout.real
    lowest = trace(lambda: [[constant(-math.inf, real.scalar)]])
    larger = componentwise(partial(apply, "max"), real.slot)

    def settle(result: list[Node], doubt: list[Node], *others: list[Node]) -> list[list[Node]]:
        return [select_each(doubt[0], steps.finished(*others), result)]

    return _Programs(
        traced_as(shifting.sum_shift, [layout], real),
        Monoid(larger, lowest, associative=True, commutative=True),
        traced_as(lambda x, s: [[shifted_real(shifting, x, *s)]], [layout, real], real),
        traced_as(
            lambda x, s, t: _shifted_back(shifting, x[0], s[0] + t[0]), [real] * 3, layout, TRUTHS
        ),
        traced_as(settle, [layout, TRUTHS, layout, real, real], layout),
    )


def real_product(pattern: Pattern, first: Placed, second: Placed, target: int) -> Tensor:
    """No precision mode rounds its factors, since the doubts count on every digit."""
    layout = first[1]._layout
    return run_passes(recipes.real_product(layout.scalar), pattern, [first, second], target, layout)


class Shifted(NamedTuple):
    """Two operands as reals, with their shifts along their own axes and along the result's."""

    reals: list[Tensor]
    shifts: list[Tensor]
    of_results: list[Tensor]

    @classmethod
    def of(cls, steps: Steps, pattern: Pattern, operands: Sequence[Tensor]) -> Shifted:
        programs, found = _programs(steps), cls([], [], [])
        for number, t in enumerate(operands):
            shared = shared_axes(pattern, number)
            axes = tuple([axis for axis in range(t.ndim) if axis not in shared])
            shift = reductions.fold_terms(programs.shift, [t], axes, programs.maximum, True)
            found.reals.append(maps.broadcast(programs.to_real, [t, shift]))
            found.shifts.append(shift)
            found.of_results.append(moved(shift, shared, len(pattern.shapes[RESULT])))
        return found

    def totals(self, pattern: Pattern) -> list[Tensor]:
        """The sums of the reals, and the two parts of their shifts."""
        total = real_product(pattern, (LEFT, self.reals[LEFT]), (RIGHT, self.reals[RIGHT]), RESULT)
        return [total, *self.of_results]


class ShiftedProduct(NamedTuple):
    """The step that multiplied shifted reals. It keeps only its operands."""

    steps: Steps
    pattern: Pattern
    operands: Sequence[Tensor]
    wanted: tuple[bool, ...]


def _through_reals(steps: Steps, pattern: Pattern, operands: Sequence[Tensor]) -> Tensor:
    programs, device = _programs(steps), operands[0]._device
    totals = Shifted.of(steps, pattern, operands).totals(pattern)
    result, doubt = maps.run(programs.to_result, totals, None, device)
    del totals
    exact = shifted_sums.top_and_parts(steps, OfPattern(pattern), operands, doubt)
    maps.run_into(programs.settle, [result, doubt, *exact], [result])
    return result


@lru_cache(maxsize=4096)
def _gains_by_reals(pattern: Pattern) -> bool:
    sizes = list(map(math.prod, pattern.shapes))
    return depth_of(pattern) * sizes[RESULT] > _TERMS_PER_ELEMENT * sum(sizes) + _TERMS_PER_CALL


def contract(shifting: Shifting, product: Traced, pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    """The sums of `product`, which go through real products if it is the algebra's own `*`."""
    layout, operands = shifting.layout, [a, b]
    is_own = (
        shifting.multiply is not None
        and a._layout.families == b._layout.families == layout.families
        and product.graph is tracing.trace_product(None, a._layout, b._layout).graph
    )
    if is_own:
        operands = [conversion.convert(t, layout) for t in operands]
        product = tracing.trace_product(None, layout, layout)
    steps = shifted_sums.steps_of(shifting, product)
    if not (is_own and _gains_by_reals(pattern)):
        return shifted_sums.shifted_sum(steps, OfPattern(pattern), operands)
    with tape.no_grad():
        result = _through_reals(steps, pattern, operands)
    if wanted := tape.wanted(operands):
        step = ShiftedProduct(steps, pattern, list(map(saving.kept, operands)), wanted)
        tape.record(pattern.name, operands, [result], step, operands)
    return result
