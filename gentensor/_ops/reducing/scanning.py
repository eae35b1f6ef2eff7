"""Runs a traced step along the first axis of some tensors, on the `scan` primitive.

The step takes the members of a state and then the inputs, and gives the next state's members.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import saving
from gentensor._engine import memory, moving
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor.kernels.programs.loops import Nest, Shape, counters
from gentensor.kernels.programs.primitives import Scan


class Scanned(NamedTuple):
    """The step that ran `traced` along some inputs."""

    traced: Traced
    wanted: tuple[bool, ...]
    """Which members of the first state, and which inputs, need gradients."""
    inputs: list[Tensor]
    states: tape.SavedOutputs


@lru_cache(maxsize=1024)
def _nest(shape: Shape, members: int, inputs: int, keeps_all: bool) -> Nest:
    *kept, along = counters(len(shape))
    state, sequence = tuple(kept), (along, *kept)
    outputs = [sequence if keeps_all else state] * members
    return Nest((*shape[1:], shape[0]), (*[state] * members, *[sequence] * inputs, *outputs))


def run_into(
    step: Traced, initial: Sequence[Tensor], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """Write each state, or the last if the outputs have no axis for the steps, off the tape."""
    nest = _nest(inputs[0].shape, len(initial), len(inputs), outputs[0].ndim > initial[0].ndim)
    submit(Call(Scan(step.graph), nest, (*initial, *inputs), outputs))


def last_state(step: Traced, initial: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The state after all the steps, off the tape."""
    results = [moving.copied(t, t._device) for t in initial]
    run_into(step, initial, inputs, results)
    return results


def states(step: Traced, initial: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """For each member, its initial value and its value after each step."""
    steps, *shape = inputs[0].shape
    results = [memory.empty((steps + 1, *shape), t._layout, t._device) for t in initial]
    for result, first in zip(results, initial, strict=True):
        moving.copy_into(memory.part(result, (0,)), first)
    run_into(step, initial, inputs, [memory.part(t, (slice(1, None),)) for t in results])
    if wanted := tape.wanted([*initial, *inputs]):
        kept = [saving.kept(t) for t in inputs]
        scanned = Scanned(step, wanted, kept, tape.SavedOutputs(results))
        tape.record(step.name, [*initial, *inputs], results, scanned, [*inputs, *results])
        scanned.states.note_origins(results)
    return results
