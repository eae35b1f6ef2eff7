"""Hands a recurrent cell to the operation that does all its steps, if that computes the same."""

from __future__ import annotations

from collections.abc import Sequence

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, halves, views
from gentensor._engine import tracing
from gentensor._engine.moving import real_zeros
from gentensor._ops.contracting.contraction import with_weight
from gentensor._ops.contracting.patterns import LEFT
from gentensor._ops.recurring.gates import Rule
from gentensor._ops.recurring.recurrence import recurrence
from gentensor.algebras.protocol.families import Families
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.scalar.scalars import common_type
from gentensor.nn._linear import Linear
from gentensor.nn._weighted import _product_for


def _is_plain(linear: Linear, x: Tensor, outputs: int, families: Families) -> bool:
    """Whether a call of it on x is just a product with its weight, plus a bias of `families`."""
    if type(linear) is not Linear or "forward" in vars(linear) or linear.accumulate:
        return False
    weight, bias = linear.weight, linear.bias

    def fits(t: object, *shape: int) -> bool:
        return isinstance(t, GenTensor) and t.shape == shape and t._device is x._device

    return (
        layout_of(linear.algebra).families == families
        and fits(weight, x.shape[-1], outputs)
        and (bias is None or (fits(bias, outputs) and bias._layout.families == families))
    )


def _common_layout(linears: Sequence[Linear], x: Tensor, state: Sequence[Tensor]) -> Layout | None:
    """The state's, over the scalar of the input's product, unless a later step widens that."""
    scalar = common_type([x._layout.scalar, linears[0].weight._layout.scalar])
    others = [linears[1].weight, *state, *(each.bias for each in linears if each.bias is not None)]
    widest = common_type([scalar, *(t._layout.scalar for t in others)])
    return state[0]._layout.over(scalar) if scalar.is_float and widest is scalar else None


def _biases(rule: Rule, linears: Sequence[Linear], layout: Layout) -> list[Tensor]:
    biases = [
        real_zeros(each.weight.shape[1:], layout, each.weight._device)
        if each.bias is None
        else conversion.convert(each.bias, layout)
        for each in linears
    ]
    return [biases[0] + biases[1]] if rule.is_summed else biases


def fused(
    rule: Rule,
    linears: tuple[Linear, Linear],
    x: Tensor,
    way: int,
    state: Sequence[Tensor],
    mask: Tensor | None,
) -> tuple[Tensor, list[Tensor]] | None:
    """The outputs and the final state for the input's map and the state's, as views to be copied.

    It is None where the maps must be called at each step: for products that are not linear in the
    values, for `accumulate`, and for layers that have been put in the place of a `Linear`.
    """
    size, families = rule.gates * state[0].shape[-1], state[0]._layout.families
    pairs = zip(linears, (x, state[0]), strict=True)
    if not all(_is_plain(linear, t, size, families) for linear, t in pairs):
        return None
    if (layout := _common_layout(linears, x, state)) is None:
        return None
    stored, layout = layout.scalar, layout.computed
    methods, weights = [], []
    for each, given in zip(linears, (x._layout.over(layout.scalar), layout), strict=True):
        product = tracing.Pure(_product_for(layout, each.side))
        found = with_weight(given, each.weight, product, each.fast, layout)
        if found is None and given is not layout:  # A subspace's products may lack some fields.
            found = with_weight(layout, each.weight, product, each.fast, layout)
        if found is None:
            return None
        methods.append(found[0])
        weights.append(found[1])

    def in_order(t: Tensor) -> Tensor:
        return t if way == 1 else views.index(t, slice(None, None, -1))

    x = conversion.convert(x, methods[0].layouts[LEFT])
    by_time = in_order(views.permute_dims(x, (1, 0, 2)))
    first = [conversion.convert(t, layout) for t in state]
    biases = _biases(rule, linears, layout)
    if mask is not None:
        mask = conversion.convert(in_order(views.permute_dims(mask, (1, 0))), layout.real)
    results = recurrence(rule, methods, by_time, weights, biases, first, mask)
    outputs, *others = (halves.rounded(t, stored) for t in results)
    return views.permute_dims(in_order(outputs), (1, 0, 2)), [views.index(outputs, -1), *others]
