"""One direction of one recurrent layer, as one entry on the tape.

The input's product, and the gradients of both weights, are each one product for all the steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import saving
from gentensor._data.concatenation import stacked
from gentensor._engine import memory, moving
from gentensor._ops.contracting.contraction import Bilinear
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT
from gentensor._ops.contracting.products import matmul_pattern
from gentensor._ops.gradients import cotangents, rules
from gentensor._ops.recurring import gates, sweeps
from gentensor._ops.recurring.gates import Rule
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import shapes


class _Operands(NamedTuple):
    """The weights are the input's and the first state's, and there is a bias for each drive."""

    x: Tensor
    weights: Sequence[Tensor]
    biases: Sequence[Tensor]
    states: Sequence[Tensor]

    @classmethod
    def of(cls, rule: Rule, tensors: Sequence[Tensor]) -> _Operands:
        x, of_input, of_state, *rest = tensors
        return cls(x, (of_input, of_state), rest[: rule.drives], rest[rule.drives :])


def _times(method: Bilinear, x: Tensor, weight: Tensor) -> Tensor:
    return method.solve(matmul_pattern(x.shape, weight.shape), RESULT, {LEFT: x, RIGHT: weight})


def _step_by_step(
    rule: Rule, methods: Sequence[Bilinear], masks: Sequence[Tensor], *tensors: Tensor
) -> list[Tensor]:
    """The same results from recorded operations, which have derivatives of every order."""
    x, weights, biases, states = _Operands.of(rule, tensors)
    outputs = []
    for now, given in enumerate(shapes.unstack(_times(methods[0], x, weights[0]))):
        hidden = _times(methods[1], states[0], weights[1])
        products = [given + hidden] if rule.is_summed else [given, hidden]
        drives = [product + bias for product, bias in zip(products, biases, strict=True)]
        states = gates.next_states(rule, drives, states, masks[0][now] if masks else None)
        outputs.append(states[0])
    return [stacked(outputs, 0), *states[1:]]


class _Saved(NamedTuple):
    """What the gradient reads."""

    rule: Rule
    methods: Sequence[Bilinear]
    operands: Sequence[Tensor]
    drives: Sequence[Tensor]
    histories: Sequence[Tensor]
    masks: Sequence[Tensor]

    def gradients(self, *arrived: Tensor | None, wanted: Sequence[bool]) -> tape.Gradients:
        rule, methods, operands, drives, histories, masks = self
        if tape.is_recording():
            by_steps = partial(_step_by_step, rule, methods, masks)
            return rules.sent_back(by_steps, operands, wanted, arrived)
        x, weights, biases, states = _Operands.of(rule, operands)
        outside, *of_last = arrived
        (batch, size), layout, device = states[0].shape, states[0]._layout, x._device
        if outside is None:
            outside = moving.real_zeros((len(x), batch, size), layout, device)
        passed, *carried = (
            moving.real_zeros((batch, size), layout, device)
            if g is None
            else moving.copied(g, device)
            for g in (None, None, *of_last)
        )
        step = gates.going_back(rule, rule.traced(layout.real))
        sweep = sweeps.Sweep(
            rule, methods[1].program(LEFT, device), step, batch, size, layout.component_shape
        )
        of_drives = sweeps.backward(
            sweep, weights[1], drives, histories, masks, outside, passed, carried
        )

        def solved(number: int, left: Tensor, target: int) -> Tensor:
            known = {LEFT: left, RIGHT: weights[number], RESULT: of_drives[-number]}
            del known[target]
            pattern = matmul_pattern(left.shape, weights[number].shape)
            return methods[number].solve(pattern, target, known)

        x_wanted, input_wanted, hidden_wanted, *others_wanted = wanted
        of_biases = zip(of_drives, biases, others_wanted, strict=False)
        return [
            solved(0, x, LEFT) if x_wanted else None,
            solved(0, x, RIGHT) if input_wanted else None,
            solved(1, memory.part(histories[0], (slice(-1),)), RIGHT) if hidden_wanted else None,
            *(reductions.sum_to(g, bias.shape) if asked else None for g, bias, asked in of_biases),
            cotangents.add(passed, carried[0]) if others_wanted[rule.drives] else None,
            *carried[1:],
        ]


@timed
def recurrence(
    rule: Rule,
    methods: Sequence[Bilinear],
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    states: Sequence[Tensor],
    mask: Tensor | None = None,
) -> list[Tensor]:
    """The first state after each step of `(time, batch, inputs)`, and the last of each other one.

    `methods` and `weights` give the products of the input and of the first state, and there is a
    bias for each drive. The biases, the states and both products have one layout. Nothing may write
    to the results. `mask` is reals of `(time, batch)`, which nothing writes to. The states stay
    where it is 0.
    """
    rule, masks = (rule, []) if mask is None else (gates.masked(rule), [mask])
    (batch, size), layout, device = states[0].shape, states[0]._layout, x._device
    histories = [memory.empty((len(x) + 1, batch, size), layout, device) for _ in states]
    for history, state in zip(histories, states, strict=True):
        moving.copy_into(memory.part(history, (0,)), state)
    with tape.no_grad():
        given = _times(methods[0], x, weights[0])
    step = gates.going_forward(rule, rule.traced(layout.real))
    sweep = sweeps.Sweep(
        rule, methods[1].program(RESULT, device), step, batch, size, layout.component_shape
    )
    drives = sweeps.forward(sweep, weights[1], biases, given, histories, masks)
    results = [memory.part(histories[0], (slice(1, None),))]
    results += [memory.part(history, (-1,)) for history in histories[1:]]

    operands = [x, *weights, *biases, *states]
    if wanted := tape.wanted(operands):
        if not wanted[1]:  # Only a higher derivative reads x then, so its owner may change it.
            operands[0] = x.copy()
        kept = [*map(saving.kept, operands)]
        saved = _Saved(rule, methods, kept, drives, histories, masks)
        backward = tape.Custom(partial(saved.gradients, wanted=wanted), takes_wanted=True)
        tape.record("recurrence", operands, results, backward, operands)
    return results
