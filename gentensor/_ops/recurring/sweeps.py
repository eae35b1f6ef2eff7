"""Goes through all the steps of time as series of calls, with no Python between the steps.

Time is the first axis, and the batch the second. A history has the state before each step, and
the one after the last. `masks` holds one tensor of `(time, batch)` if the rule `is_masked`, and is
else empty. Nothing here is on the tape.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core.tensor import Tensor
from gentensor._data.views import broadcast_to, plain_components
from gentensor._engine import memory
from gentensor._engine.calls import Part, Parts, Series
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._ops.recurring.gates import Rule
from gentensor.kernels.programs.loops import Access, Index, Nest, Shape, counters
from gentensor.kernels.programs.primitives import Contract

_MOST_STEPS = 32
"""Each step of a series is planned by itself, so a longer one would be slow to start."""


class Sweep(NamedTuple):
    """A step's product and its map, for a state of `batch` by `size` elements."""

    rule: Rule
    product: Contract
    gates: Traced
    batch: int
    size: int
    components: Shape

    @property
    def state(self) -> Access:
        """How the map indexes a state's components."""
        return tuple(counters(2 + len(self.components)))


_Operand = tuple[int, Access]
"""The number of a tensor, and how a call indexes it."""


def _stretches(steps: int) -> Iterator[tuple[int, int]]:
    """The start and the length of each. Powers of two let all sequences share a few plans."""
    start = 0
    while start < steps:
        length = min(_MOST_STEPS, 1 << (steps - start).bit_length() - 1)
        yield start, length
        start += length


def _during(tensors: Sequence[Tensor], start: int, length: int) -> list[Tensor]:
    key = (slice(start, start + length),)
    return [memory.part(t, key) for t in tensors]


def _each_gate(sweep: Sweep, tensor: int, *leading: Index) -> list[_Operand]:
    _, unit, *component = sweep.state
    starts = range(0, sweep.rule.gates * sweep.size, sweep.size)
    return [(tensor, (*leading, unit + start, *component)) for start in starts]


def _gating(sweep: Sweep, inputs: Sequence[_Operand], outputs: Sequence[_Operand]) -> Part:
    accesses = tuple(access for _, access in (*inputs, *outputs))
    nest = Nest((sweep.batch, sweep.size, *sweep.components), accesses)
    sources, targets = ([tensor for tensor, _ in operands] for operands in (inputs, outputs))
    return Part(sweep.gates.program, nest, sources, targets, sweep.gates.checks)


@lru_cache(maxsize=512)
def _forward_calls(sweep: Sweep, steps: int) -> Parts:
    """Its tensors are those of `forward`, in order. Products take elements, and maps reals."""
    rule, (row, inner, column), parts = sweep.rule, counters(3), []
    weight, product, given, hidden, *rest = range(5 + rule.is_masked + rule.states + rule.drives)
    masks, (first, *rest) = rest[: rule.is_masked], rest[rule.is_masked :]
    histories, biases = rest[: rule.states], rest[rule.states :]
    drives, state = (given, hidden)[: rule.drives], sweep.state
    for now in map(Index, range(steps)):
        accesses = (now, row, inner), (inner, column), (now, row, column)
        nest = Nest((sweep.batch, sweep.size, rule.gates * sweep.size), accesses)
        inputs = [x for n in (given, hidden) for x in _each_gate(sweep, n, now, row)]
        inputs += [x for n in biases for x in _each_gate(sweep, n)]
        inputs += [(n, (now, *state)) for n in histories]
        inputs += [(n, (now, row)) for n in masks]
        outputs = [x for n in drives for x in _each_gate(sweep, n, now, row)]
        outputs += [(n, (now + 1, *state)) for n in histories]
        parts.append(Part(sweep.product, nest, (first, weight), (product,)))
        parts.append(_gating(sweep, inputs, outputs))
    return Parts(parts)


def forward(
    sweep: Sweep,
    weight: Tensor,
    biases: Sequence[Tensor],
    given: Tensor,
    histories: Sequence[Tensor],
    masks: Sequence[Tensor],
) -> list[Tensor]:
    """Fill the histories on from their first states, and give the drives.

    The first drive takes the place of `given`, which is the input's product.
    """
    steps, layout, device = len(given), given._layout, given._device
    if sweep.rule.is_summed:  # No step needs the product of another, so they all have one place.
        product = broadcast_to(memory.empty(given.shape[1:], layout, device), given.shape)
    else:
        product = memory.empty(given.shape, layout, device)
    by_step = [product, *map(plain_components, (given, product)), *masks]
    by_state = [histories[0], *map(plain_components, histories)]
    constants = [*map(plain_components, biases)]
    for start, length in _stretches(steps):
        own = _during(by_step, start, length) + _during(by_state, start, length + 1)
        submit(Series(_forward_calls(sweep, length), [weight, *own, *constants], steady=(0,)))
    return [given, product][: sweep.rule.drives]


@lru_cache(maxsize=512)
def _backward_calls(sweep: Sweep, steps: int) -> Parts:
    """Its tensors are those of `backward`, in order. The product writes what is `passed`."""
    rule, (row, inner, column), parts = sweep.rule, counters(3), []
    weight, product, passed, *rest = range(5 + 2 * (rule.states + rule.drives) + rule.is_masked)
    carried, (last_gradient, outside, *rest) = rest[: rule.states], rest[rule.states :]
    histories, rest = rest[: rule.states], rest[rule.states :]
    drives, rest = rest[: rule.drives], rest[rule.drives :]
    gradients, masks, state = rest[: rule.drives], rest[rule.drives :], sweep.state
    for now in map(Index, reversed(range(steps))):
        inputs = [x for n in drives for x in _each_gate(sweep, n, now, row)]
        inputs += [(n, (now, *state)) for n in histories]
        inputs += [(n, (now, row)) for n in masks]
        inputs += [(n, state) for n in (*carried, passed)]
        inputs.append((outside, (now, *state)))
        outputs = [x for n in gradients for x in _each_gate(sweep, n, now, row)]
        outputs += [(n, state) for n in carried]
        accesses = (inner, column), (now, row, column), (row, inner)
        nest = Nest((sweep.batch, sweep.size, rule.gates * sweep.size), accesses)
        parts.append(_gating(sweep, inputs, outputs))
        parts.append(Part(sweep.product, nest, (weight, last_gradient), (product,)))
    return Parts(parts)


def backward(
    sweep: Sweep,
    weight: Tensor,
    drives: Sequence[Tensor],
    histories: Sequence[Tensor],
    masks: Sequence[Tensor],
    outside: Tensor,
    passed: Tensor,
    carried: Sequence[Tensor],
) -> list[Tensor]:
    """The gradients of the drives, where the first state has the cotangents `outside`.

    `carried` are those that reach each state through the gates, and `passed` reaches the first
    through the product. They are updated in place, from after the last step to before the first.
    """
    gradients = [memory.empty(t.shape, t._layout, t._device) for t in drives]
    constants = [weight, passed, *map(plain_components, (passed, *carried))]
    by_step = [gradients[-1], *map(plain_components, (outside, *histories, *drives, *gradients))]
    for start, length in reversed([*_stretches(len(outside))]):
        own = _during([*by_step, *masks], start, length)
        submit(Series(_backward_calls(sweep, length), [*constants, *own], steady=(0,)))
    return gradients
