"""Runs a call on tensors other than its module's, and refuses one that is no pure function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from gentensor._bridge import sharing
from gentensor._bridge.calls import Call, Outline
from gentensor._bridge.editions import Edition
from gentensor._core.tensor import Tensor
from gentensor._ops.gradients import rules
from gentensor.nn._module import Module
from gentensor.nn._refusals import named_state

_CHANGES_STATE = (
    "it changes Python state, such as an attribute, a list or a variable (if only its first call "
    "does, make that call eagerly)"
)


class NoOperatorError(RuntimeError):
    """A call is no pure function of its tensors."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"a wrapped gentensor layer cannot be an operator in a graph, since {reason}"
        )


class Run(NamedTuple):
    """What a call gave when it was run apart from its module."""

    results: list[Tensor]
    outline: Outline
    written: tuple[int, ...]
    replaced: dict[int, Tensor]
    """The new tensors that it put in the places of buffers. Those count as written."""


def _replaced_buffers(edition: Edition) -> dict[int, Tensor]:
    """After a call, which must have changed nothing else."""
    if edition.walk.holds():
        return {}
    function, before = edition.function, edition.walk.state
    state = named_state(function) if isinstance(function, Module) else {}
    if tuple(state) != edition.names or not edition.is_as_it_was(list(state.values())):
        raise NoOperatorError(_CHANGES_STATE)
    replaced = {n: t for n, t in enumerate(state.values()) if t is not before[n]}
    for n, t in replaced.items():
        if (t.shape, t._layout) != (before[n].shape, before[n]._layout):
            raise NoOperatorError(f"it gives {edition.names[n]} another shape or algebra")
    return replaced


def run_apart(call: Call, inputs: Sequence[Tensor], is_recording: bool) -> Run:
    """For use while the edition is restored."""
    watched = [*inputs[: call.count], *call.edition.walk.foreign]
    writes = [t._version.writes for t in watched]
    with rules.recording(is_recording):
        results, outline = call.run(inputs, is_recording)
    replaced = _replaced_buffers(call.edition)
    changed = (n for n, t in enumerate(watched) if t._version.writes != writes[n])
    written = tuple(sorted({*changed, *replaced}))
    if any(n >= call.count or inputs[n]._is_leaf for n in written):
        raise NoOperatorError("it writes to a weight, or to a tensor that PyTorch cannot see")
    if outline.others:
        raise NoOperatorError(f"it returns an object of type {type(outline.others[0]).__name__}")
    return Run(results, outline, written, replaced)


def taken_in(call: Call, tensors: Sequence[torch.Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """What is to stand in for the state, and all the inputs as they are once it does."""
    state = call.edition.walk.state
    stand_ins = [sharing.read_like(t, x) for t, x in zip(state, tensors, strict=False)]
    return stand_ins, [*state, *map(sharing.ours, tensors[len(state) :])]
