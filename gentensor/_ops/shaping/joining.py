"""Joins tensors into one."""

from __future__ import annotations

from collections.abc import Iterable

from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._data.concatenation import concatenated, stacked
from gentensor._data.creation import alike


@timed
def concat(tensors: Iterable[object], /, axis: int | None = 0) -> Tensor:
    """The tensors end to end along an axis that they have, or flattened if that is None."""
    parts = alike(list(tensors))
    if axis is None:
        return concatenated([views.reshape(t, -1) for t in parts], 0)
    return concatenated(parts, axis)


@timed
def stack(tensors: Iterable[object], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, side by side along a new axis."""
    return stacked(alike(list(tensors)), axis)
