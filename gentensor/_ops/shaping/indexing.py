"""Indexing by arrays and masks, with NumPy's rules.

Every such key becomes a view whose leading axes are gathered by integer tensors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gentensor._core import tape
from gentensor._core.axes import at_axis, broadcast_shape, undoing
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import assignment, conversion, copying, creation, filling, operands, views
from gentensor._data.writing import check_writable
from gentensor._engine import failures, memory, routines
from gentensor._ops.shaping import bounds, gathering, ranges
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.scalar.scalars import BOOL


def _is_array(item: object) -> bool:
    is_sequence = isinstance(item, list | tuple | range | bool | np.bool_)
    return is_sequence or (hasattr(item, "shape") and not isinstance(item, np.generic))


def _is_basic(item: object) -> bool:
    return item is None or item is ... or isinstance(item, slice)


def _is_mask(item: object) -> bool:
    return isinstance(item, GenTensor) and item._layout.scalar is BOOL


def as_indices(data: object) -> Tensor:
    """Integers or booleans from anywhere, on the device where they are."""
    t: Tensor = creation.asarray(data)
    if not (t.size or hasattr(data, "shape")):
        return conversion.convert(t, memory.INDICES)
    if t._layout.families or t._layout.scalar.dtype.kind not in "biu":
        raise IndexError(f"an index array holds integers or booleans, got {t._layout}")
    return t


def as_integers(data: object) -> Tensor:
    index = as_indices(data)
    if _is_mask(index):
        raise IndexError("expected integers, got booleans; index with the mask itself, as t[mask]")
    return index


class _Selection(NamedTuple):
    """`indices` pick along the first axes of `view`, into `new` axes. All then go in `order`."""

    view: Tensor
    indices: list[Tensor]
    new: Shape
    order: tuple[int, ...]


def _span(item: object) -> int:
    if isinstance(item, GenTensor) and _is_mask(item):
        return item.ndim
    return 0 if item is None or item is ... else 1


def _spans(t: Tensor, items: Sequence[object]) -> list[int]:
    """How many of the tensor's axes each item of a key takes."""
    spans = [_span(item) for item in items]
    rest = t.ndim - sum(spans)
    if rest < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for shape {t.shape}; use .components to reach inside")
    return [rest if item is ... else span for item, span in zip(items, spans, strict=True)]


def _where_true(mask: Tensor, t: Tensor, axis: int) -> list[Tensor]:
    """A mask with no axes picks along a new axis of size 1."""
    if mask.shape != t.shape[axis : axis + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit {t.shape} at axis {axis}")
    found = routines.nonzero(views.reshape(mask, mask.shape or 1))
    return [copying.to(places, t._device) for places in found]


def _select(t: Tensor, key: Sequence[object]) -> _Selection:
    items: list[Any] = [item if _is_basic(item) else as_indices(item) for item in key]
    basic: list[object] = []
    picked: dict[int, Tensor] = {}
    axis = 0
    for item, span in zip(items, _spans(t, items), strict=True):
        if _is_basic(item):
            basic += [slice(None)] * span if item is ... else [item]
        elif _is_mask(item):
            picked.update(enumerate(_where_true(item, t, axis), len(basic)))
            basic += [slice(None)] * span if span else [None]
        else:
            picked[len(basic)] = bounds.along_axis(item, t.shape[axis], axis, t._device)
            basic.append(slice(None))
        axis += span
    try:
        new = broadcast_shape(*(index.shape for index in picked.values()))
    except ShapeError:
        listed = " and ".join(str(index.shape) for index in picked.values())
        raise IndexError(f"index arrays of shapes {listed} do not broadcast") from None
    view = views.index(t, tuple(basic))
    others = [n for n in range(view.ndim) if n not in picked]
    indices = [views.reshape(index, index.shape + (1,) * len(others)) for index in picked.values()]
    # As in NumPy, the new axes stay in place only if nothing parts the arrays in the key.
    places = [n for n, item in enumerate(items) if not _is_basic(item)]
    before = min(picked) if places[-1] - places[0] < len(places) else 0
    rest = range(len(new), len(new) + len(others))
    order = (*rest[:before], *range(len(new)), *rest[before:])
    return _Selection(views.permute_dims(view, [*picked, *others]), indices, new, order)


def _is_one_integer(item: object) -> bool:
    """Whether it is one whose value the host has."""
    if isinstance(item, GenTensor):
        is_number = not (item.ndim or item._layout.families)
        return is_number and item._layout.scalar.is_integer and item._device.is_host
    return isinstance(item, np.ndarray) and not item.ndim and item.dtype.kind in "iu"


def _as_key(key: object) -> tuple[object, ...] | None:
    """The items of a key, if any is an array."""
    items = key if isinstance(key, tuple) else (key,)
    return items if any(map(_is_array, items)) else None


@timed
def getitem(t: Tensor, key: object) -> Tensor:
    if (items := _as_key(key)) is None:
        return views.index(t, key)
    if all(_is_one_integer(item) for item in items if _is_array(item)):
        return copying.copy(views.index(t, items))  # Its gradient costs only as much as the part.
    view, indices, _, order = _select(t, items)
    return gathering.gather(view, indices, order)


def _write_recorded(view: Tensor, indices: list[Tensor], new: Shape, values: Tensor) -> None:
    """Each place takes the last value that is meant for it, if there is one."""
    count, rest, device = math.prod(new), view.shape[len(indices) :], view._device
    spare = (1,) * len(rest)
    last = filling.full((*view.shape[: len(indices)], *spare), bounds.NOWHERE, device=device)
    gathering.scatter(last, indices, views.reshape(ranges.indices(count, device), new + spare))
    chosen = gathering.gather(views.reshape(values, (count, *rest)), [last])
    assignment.assign(view, where(last == bounds.NOWHERE, view, chosen))


@timed
def setitem(t: Tensor, key: object, value: object) -> None:
    """Where an index repeats, the last value stays, on every device."""
    if (items := _as_key(key)) is None:
        assignment.assign(views.index(t, key), value)
        return
    check_writable(t)
    before = failures.checked_calls(t._device)
    view, indices, new, order = _select(t, items)
    if failures.checked_calls(t._device) > before:  # A bad index must not leave half a write.
        indices[0] = bounds.unless_failed(indices[0])
    values = memory.empty(new + view.shape[len(indices) :], t._layout, t._device)
    assignment.assign(views.permute_dims(values, order), value)
    is_recorded = tape.wanted([t, values])
    if is_recorded and values.size:
        _write_recorded(view, indices, new, values)
    elif is_recorded:  # No place changes, but the value is still owed a gradient of zero.
        assignment.assign(view[None][:0], views.reshape(values, (0, *view.shape)))
    else:
        gathering.scatter(view, indices, values)


@timed
def take(t: Data[Element], indices: object, /, axis: int | None = None) -> GenTensor[Element]:
    """A copy of the subtensors at some indices along an axis.

    Args:
        t: A tensor, or data for one.
        indices: Integers, whose axes take the place of `axis`. Negative ones count from the end.
        axis: The axis to pick along. The default flattens the tensor.

    Raises:
        IndexError: If an index is out of bounds, or is not an integer.

    >>> import gentensor as gt
    >>> gt.take([[1, 2, 3], [4, 5, 6]], [2, 0], axis=1).tolist()
    [[3, 1], [6, 4]]
    """
    t, axis = operands.along(t, axis)
    return getitem(t, at_axis(axis, as_integers(indices)))


@timed
def take_along_axis(
    t: Data[Element], indices: object, /, axis: int | None = -1
) -> GenTensor[Element]:
    """For each position on the other axes, the elements at its own indices along one axis.

    It is PyTorch's `gather`. Along the last axis of a matrix, `result[i, j]` is
    `t[i, indices[i, j]]`.

    Args:
        t: A tensor, or data for one.
        indices: Integers with as many axes as `t`. The other axes broadcast against those of `t`.
        axis: The axis to pick along. None flattens the tensor.

    Raises:
        IndexError: If an index is out of bounds, or the other axes do not broadcast.

    >>> import gentensor as gt
    >>> gt.take_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [0]]).tolist()
    [[3], [4]]
    """
    t, axis = operands.along(t, axis)
    index = as_integers(indices)
    if index.ndim != t.ndim:
        raise ShapeError(
            f"the indices need the {t.ndim} axes of {t.shape}, got shape {index.shape}"
        )
    in_front = (axis, *range(axis), *range(axis + 1, t.ndim))
    places = bounds.along_axis(index, t.shape[axis], axis, t._device)
    source, places = views.permute_dims(t, in_front), views.permute_dims(places, in_front)
    try:
        rest = broadcast_shape(source.shape[1:], places.shape[1:])
    except ShapeError:
        raise IndexError(
            f"indices of shape {index.shape} do not broadcast with {t.shape} off axis {axis}"
        ) from None
    source = views.broadcast_to(source, (len(source), *rest))
    return gathering.gather(source, [places], undoing(in_front))


def ndenumerate(t: object, /) -> Iterator[tuple[tuple[int, ...], Any]]:
    """An iterator over the pairs `(index, element)` of a tensor, in C order.

    Args:
        t: A tensor, or data for one. Its elements come out as `item()` gives them.

    >>> import gentensor as gt
    >>> list(gt.ndenumerate([[5, 6]]))
    [((0, 0), 5), ((0, 1), 6)]
    """
    tensor = creation.as_tensor(t)
    return zip(np.ndindex(tensor.shape), tensor.detach().reshape(-1).tolist(), strict=True)
