"""Derivatives from a power series in the change of a matrix.

A function states its series around the matrix's value, to any order that is asked for. The change
is 0 on the tape, where the series of order n has the right derivatives up to the nth. In an algebra
that carries derivatives, as the dual numbers do, the change is those, and a power of it is 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, filling, saving
from gentensor._ops.elementwise import mapping
from gentensor._ops.gradients.rules import sent_back
from gentensor._ops.reducing.spreads import vector_length
from gentensor.algebras.protocol import conj, laws, where
from gentensor.algebras.protocol.families import (
    carrier_depth,
    embedded_fields,
    families_of,
    is_carrier,
    is_element,
    primal,
)
from gentensor.algebras.protocol.forward import with_derivatives
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.proofs import insist
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64
from gentensor.linalg._matrices import require_conjugates

Series: TypeAlias = Callable[..., Sequence[Tensor]]
"""From an order and a change of the matrices to the results, right up to that order."""


def _has_chain_rule(family: type) -> bool:
    return carrier_depth((family,)) == 0


def carries(layout: Layout) -> bool:
    """Whether the elements hold derivatives beside their values."""
    return carrier_depth(layout.families) is not None


def of_values(layout: Layout) -> Layout:
    """The algebra of the values, such as `Complex` for `Complex[Dual]`."""
    if not carries(layout):
        return layout
    return layout_for(
        tuple(each for each in layout.families if not _has_chain_rule(each)), layout.scalar
    )


def values_of(t: Tensor) -> Tensor:
    """The elements without the derivatives that they carry, off the tape."""
    return mapping.apply(primal, (t.detach(),)) if carries(t._layout) else t.detach()


@remembered
def _carried_order(layout: Layout) -> int:
    """The highest power of a change that is not 0."""
    if not carries(layout):
        return 0
    carriers = layout_for(tuple(filter(_has_chain_rule, layout.families)), FLOAT64)
    parts = [0.0, *(1 / n for n in range(1, carriers.width))]
    power = change = carriers.build(parts)
    for order in range(1, carriers.width):
        power = power * change
        if power == 0:
            return order
    raise AlgebraError(
        f"{layout} has a `chain_rule`, but its `*` does not multiply values with their "
        "derivatives: no power of an element whose value is 0 is 0"
    )


def require_lengths(name: str, layout: Layout) -> None:
    """The values must be as those of R, C and H are. They may carry derivatives."""
    if carries(layout):
        insist(laws.ring, layout, f"{name} needs a ring, and {layout} is not known to be one")
    require_conjugates(name, of_values(layout))


def _conjugate(x: Value) -> object:
    return with_derivatives(conj, x)


def conjugate(t: Tensor) -> Tensor:
    """That of the values, with its derivatives. A dual number's own `conj` would negate them."""
    return mapping.apply(_conjugate, (t,)) if carries(t._layout) else conj(t)


def adjoint(t: Tensor) -> Tensor:
    """The transpose of the `conjugate`."""
    return conjugate(t).mT


class Choice:
    """Makes a gradient NaN if it depends on an arbitrary choice in the first result.

    `turning` gives the part of a cotangent that would change that choice. Once a gradient has been
    recorded, only a share of each later cotangent comes this way, and it cannot be judged alone.
    """

    def __init__(self, turning: Callable[[Tensor], Tensor], epsilon: float) -> None:
        self._turning, self._noise, self._is_whole = turning, epsilon**0.5, True

    def judged(self, gradient: Tensor, cotangent: Tensor | None) -> Tensor:
        is_whole, self._is_whole = self._is_whole, self._is_whole and not tape.is_recording()
        if cotangent is None or not is_whole or carries(cotangent._layout):
            return gradient
        with tape.no_grad():
            turn, reach = (
                vector_length(t, (-2, -1)) for t in (self._turning(cotangent), cotangent)
            )
            one = filling.ones((), turn.algebra, device=turn._device)
            factor: Tensor = where(turn > self._noise * reach, math.nan, one)
        return gradient * factor


def _going_back(series: Series, wanted: Sequence[bool], seeded: Sequence[bool]) -> Series:
    """The series of the gradients. After the inputs, it takes the cotangents that there are."""

    def gradients(order: int, *tensors: Tensor) -> list[Tensor]:
        inputs, cotangents = tensors[: len(wanted)], iter(tensors[len(wanted) :])
        arrived = [next(cotangents) if flag else None for flag in seeded]
        deeper = partial(series, order + 1 if wanted[0] else order)
        return [g for g in sent_back(deeper, inputs, wanted, arrived) if g is not None]

    return gradients


def _record(
    name: str,
    series: Series,
    order: int,
    inputs: Sequence[Tensor],
    results: Sequence[Tensor],
    choice: Choice | None = None,
) -> None:
    """The gradient is recorded in the same way, so each derivative takes one more term."""
    if not (flags := tape.wanted(inputs)):
        return
    kept = [saving.kept(t) for t in inputs]

    def backward(*arrived: Tensor | None, wanted: Sequence[bool] = flags) -> tape.Gradients:
        back = _going_back(series, wanted, [g is not None for g in arrived])
        given = [*kept, *(g for g in arrived if g is not None)]
        with tape.no_grad():
            gradients = [g.detach() for g in back(order, *(t.detach() for t in given))]
        _record(name, back, order, given, gradients)
        found = iter([choice.judged(g, arrived[0]) for g in gradients] if choice else gradients)
        return [next(found) if flag else None for flag in wanted]

    tape.record(name, inputs, results, tape.Custom(backward, takes_wanted=True), inputs)


def _with_value(x: Value, value: Value) -> Value:
    """The derivatives of x on another value, which then stays as it is even if they are NaN."""
    if is_carrier(x):
        first, *changes = embedded_fields(x)
        return x._unchecked(_with_value(first, value), *changes)
    if is_element(x) and carrier_depth(families_of(x)) is not None:
        return x._fieldwise(_with_value, value)
    return value


def with_series(
    name: str, a: Tensor, values: Sequence[Tensor], series: Series, choice: Choice | None = None
) -> list[Tensor]:
    """The results for a, from the `values` that they have for its values, and their `series`."""
    order = _carried_order(a._layout)
    if not (order or tape.wanted([a])):
        return list(values)
    change = a - conversion.convert(values_of(a), a._layout)
    with tape.no_grad():
        if order:
            pairs = zip(series(order, change.detach()), values, strict=True)
            results = [mapping.apply(_with_value, pair) for pair in pairs]
        else:
            results = [t.forward() for t in values]
    _record(name, series, order, [change], results, choice)
    return results
