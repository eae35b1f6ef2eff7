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
    """The tensors joined end to end along an axis that they already have.

    Args:
        tensors: Tensors, or data for them, whose other axes agree. They are converted to the one
            algebra and scalar that holds them all.
        axis: The axis to join along. None flattens the tensors first.

    >>> import gentensor as gt
    >>> gt.concat([[1j, 2j], [3.0]])
    GenTensor([(0., 1.), (0., 2.), (3., 0.)], Complex[float64])
    """
    parts = _parts("concat", tensors, axis)
    if axis is None:
        return concatenated([views.reshape(t, -1) for t in parts], 0)
    return concatenated(parts, axis)


@timed
def stack(tensors: Iterable[object], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis.

    Args:
        tensors: Tensors, or data for them. They are converted to the one algebra and scalar that
            holds them all.
        axis: The place of the new axis in the result.

    >>> import gentensor as gt
    >>> gt.stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    return stacked(_parts("stack", tensors, axis), axis)
