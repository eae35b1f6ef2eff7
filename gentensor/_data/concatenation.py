"""Joins tensors of one algebra into one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import as_axis, at_axis
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import memory, moving
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.runtime.arrays import Key


class Concatenated(NamedTuple):
    """The step that put each input at its key."""

    keys: list[Key]


def concatenated(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    axis = as_axis(axis, first.shape)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for t in parts:
        if t.ndim != first.ndim or (t.shape[:axis], t.shape[axis + 1 :]) != (before, after):
            raise ShapeError(
                f"shapes {first.shape} and {t.shape} do not join: only axis {axis} may differ"
            )
    ends = [0, *itertools.accumulate(t.shape[axis] for t in parts)]
    keys: list[Key] = [at_axis(axis, slice(*span)) for span in itertools.pairwise(ends)]
    result = memory.empty((*before, ends[-1], *after), first._layout, first._device)
    for key, t in zip(keys, parts, strict=True):
        moving.copy_into(memory.part(result, key), t)
    if tape.wanted(parts):
        tape.record("concat", parts, [result], Concatenated(keys))
    return result


def stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    if len(distinct := dict.fromkeys(t.shape for t in parts)) > 1:
        raise ShapeError(f"to be stacked, rows must all have one shape; got {[*distinct][:2]}")
    axis = as_axis(axis, (*parts[0].shape, 1))
    return concatenated([views.index(t, at_axis(axis, None)) for t in parts], axis)
