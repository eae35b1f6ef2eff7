"""An operation that must read values, as one step of a recording, and its gradient as another."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gentensor._compile.floats import plain
from gentensor._compile.nests import Flat, flattened
from gentensor._core import tape
from gentensor._core.precision import current_mode, precision
from gentensor._core.tensor import Tensor
from gentensor._data import saving
from gentensor._engine.recording import Work, as_step
from gentensor._ops.gradients.rules import sent_back


def _going_back(work: Work, wanted: tuple[bool, ...], seeded: tuple[bool, ...]) -> Work:
    """The function from the inputs and the cotangents to the gradients. It runs `work` again."""

    def gradients(*tensors: Tensor) -> Sequence[Tensor]:
        inputs, cotangents = tensors[: len(wanted)], iter(tensors[len(wanted) :])
        arrived = [next(cotangents) if flag else None for flag in seeded]
        return [g for g in sent_back(work, inputs, wanted, arrived) if g is not None]

    return gradients


def _recorded(name: str, work: Work, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    off_the_tape = precision(current_mode())(tape.no_grad(work))
    results = [t.detach() for t in as_step(off_the_tape, [t.detach() for t in inputs])]
    if flags := tape.wanted(inputs):
        kept = [saving.kept(t) for t in inputs]

        def backward(*arrived: Tensor | None, wanted: tuple[bool, ...] = flags) -> tape.Gradients:
            back = _going_back(work, wanted, tuple([g is not None for g in arrived]))
            found = iter(_recorded(name, back, [*kept, *(g for g in arrived if g is not None)]))
            return [next(found) if flag else None for flag in wanted]

        tape.record(name, inputs, results, tape.Custom(backward, takes_wanted=True), inputs)
    return results


def as_one_step(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    outline, inputs, floats, others, _ = flattened((tuple(args), dict(kwargs)))
    floats = list(map(plain, floats))
    others = [copy.copy(x) if isinstance(x, np.ndarray) else x for x in others]
    first: list[Flat] = []

    def work(*tensors: Tensor) -> list[Tensor]:
        given = Flat(outline, list(tensors), floats, others, []).rebuilt()
        assert isinstance(given, tuple)
        result = flattened(function(*given[0], **given[1]))
        if not first:
            first.append(result._replace(tensors=[]))
        return result.tensors

    results = _recorded(function.__name__, work, inputs)
    return first[0]._replace(tensors=list(results)).rebuilt()
