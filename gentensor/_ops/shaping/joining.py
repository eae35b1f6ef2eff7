"""Joins tensors into one."""

from __future__ import annotations

from collections.abc import Iterable

from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import views
from gentensor._data.concatenation import concatenated, stacked
from gentensor._data.creation import alike


def _parts(name: str, tensors: Iterable[object], axis: object) -> list[Tensor]:
    if isinstance(axis, GenTensor) and axis.ndim:
        raise TypeError(f"{name} takes its tensors in one list, as in gt.{name}([a, b])")
    return alike(list(tensors))


@timed
def concat(tensors: Iterable[object], /, axis: int | None = 0) -> Tensor:
    """The tensors end to end along an axis that they have, or flattened if that is None."""
    parts = _parts("concat", tensors, axis)
    if axis is None:
        return concatenated([views.reshape(t, -1) for t in parts], 0)
    return concatenated(parts, axis)


@timed
def stack(tensors: Iterable[object], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, side by side along a new axis."""
    return stacked(_parts("stack", tensors, axis), axis)
