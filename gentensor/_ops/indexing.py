"""Indexing by arrays and masks. NumPy or CuPy moves the elements, for any algebra.

Every such key becomes a view whose leading axes are indexed by integer arrays of one shape.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._ops import (
    assignment,
    conversion,
    cotangents,
    creation,
    mapping,
    operands,
    ranges,
    shapes,
    views,
)
from gentensor.algebras.protocol.families import map_components
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.device import Array, Device
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.loops import Shape
from gentensor.kernels.scalars import BOOL, INT64


def _is_array(item: Any) -> bool:
    is_sequence = isinstance(item, list | tuple | range | bool | np.bool_)
    return is_sequence or (hasattr(item, "shape") and not isinstance(item, np.generic))


def as_indices(data: Any, device: Device) -> Tensor:
    """Integers or booleans from anywhere, on a device."""
    t = creation.asarray(data, device=device)
    if not (t.size or hasattr(data, "shape")):
        return conversion.convert(t, layout_for((), INT64))
    if t._layout.families or t._layout.scalar.dtype.kind not in "biu":
        raise IndexError(f"an index array holds integers or booleans, got {t._layout}")
    return t


def _within(index: Array, size: int, axis: int) -> Array:
    """A copy that counts from the start. CuPy would wrap an index that is out of bounds."""
    for end in (int(index.min()), int(index.max())) if index.size else ():
        if not -size <= end < size:
            raise IndexError(f"index {end} is out of bounds for axis {axis} with size {size}")
    index = index.astype(np.int64)
    return index + size * (index < 0)


class _Selection(NamedTuple):
    """`indices` pick along the first axes of `view`. The result's axes then go in `order`."""

    view: Tensor
    indices: list[Array]
    order: list[int]


def _select(t: Tensor, key: tuple[Any, ...]) -> _Selection:
    items = [as_indices(item, t._device) if _is_array(item) else item for item in key]
    is_mask = [isinstance(item, GenTensor) and item._layout.scalar is BOOL for item in items]
    spans = [
        x.ndim if mask else x is not None and x is not ...
        for x, mask in zip(items, is_mask, strict=True)
    ]
    if sum(spans) > t.ndim or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for shape {t.shape}; use .components to reach inside")
    basic: list[Any] = []
    picked: dict[int, Array] = {}
    places, axis, xp = [], 0, t._device.xp
    for place, (item, mask, span) in enumerate(zip(items, is_mask, spans, strict=True)):
        span = t.ndim - sum(spans) if item is ... else span
        if mask:
            if item.shape != t.shape[axis : axis + span]:
                raise IndexError(
                    f"a mask of shape {item.shape} does not fit {t.shape} at axis {axis}"
                )
            found = xp.nonzero(item._array[..., 0] if span else item._array)
            picked.update(enumerate(found, len(basic)))
            basic += [slice(None)] * span or [None]
        elif item is None or item is ... or isinstance(item, slice):
            basic += [slice(None)] * span if item is ... else [item]
        else:
            index = item if isinstance(item, GenTensor) else as_indices(item, t._device)
            picked[len(basic)] = _within(index._array[..., 0], t.shape[axis], axis)
            basic.append(slice(None))
        places += [place] if not (item is None or item is ... or isinstance(item, slice)) else []
        axis += span
    try:
        indices = list(xp.broadcast_arrays(*map(xp.asarray, picked.values())))
    except ValueError:
        listed = " and ".join(str(index.shape) for index in picked.values())
        raise IndexError(f"index arrays of shapes {listed} do not broadcast") from None
    view = views.index(t, tuple(basic))
    view = views.permute_dims(view, [*picked, *(n for n in range(view.ndim) if n not in picked)])
    # As in NumPy, the new axes stay in place only if nothing parts the arrays in the key.
    new, rest = indices[0].ndim, view.ndim - len(indices)
    before = min(picked) if places[-1] - places[0] < len(places) else 0
    order = [*range(new, new + before), *range(new), *range(new + before, new + rest)]
    return _Selection(view, indices, order)


def _gather(t: Tensor, indices: list[Array]) -> Tensor:
    device, shape = t._device, t.shape
    with device.current():
        array = device.timed(lambda: t._array[tuple(index[None] for index in indices)][0])
        result: Tensor = GenTensor(device.xp.ascontiguousarray(array), t._layout, device)
    if tape.wanted([t]):
        tape.record("index", [t], [result], lambda g: [_scatter_sum(g, indices, shape)])
    return result


def _runs(indices: list[Array], shape: Shape, device: Device) -> tuple[Array, Array, Array]:
    """The order that sorts the places picked, those places, and where each run of them ends."""
    xp = device.xp
    with device.current():
        places = xp.zeros(indices[0].size, np.int64)
        for index, size in zip(indices, shape, strict=False):
            places = places * size + index.ravel()
        order = xp.argsort(places, kind="stable")
        places = places[order]
        return order, places, xp.flatnonzero(places != xp.append(places[1:], -1))


def _add_within_run(total: Any, earlier: Any, same: Any) -> Any:
    return where(same, map_components(operator.add, total, earlier), total)


def _scatter_sum(values: Tensor, indices: list[Array], shape: Shape) -> Tensor:
    """The adjoint of `_gather`. Values for one place add as a tree, so that results repeat."""
    device, rest = values._device, shape[len(indices) :]
    result = cotangents.zeros(shape, values._layout, device)
    order, places, ends = _runs(indices, shape, device)
    with tape.no_grad(), device.current():
        sums, distance = _gather(views.reshape(values, (len(order), *rest)), [order]), 1
        while (same := places[distance:] == places[:-distance]).any():
            flags: Tensor = GenTensor(
                same.reshape(-1, *[1] * len(rest), 1), layout_for((), BOOL), device
            )
            sums[distance:] = mapping.apply(
                _add_within_run, (sums[distance:], sums[:-distance], flags)
            )
            distance *= 2
        result._array[tuple(index.ravel()[order[ends]] for index in indices)] = sums._array[ends]
    if tape.wanted([values]):
        tape.record("scatter", [values], [result], lambda g: [_gather(g, indices)])
    return result


def _is_one_integer(item: Any) -> bool:
    if isinstance(item, GenTensor):
        return not (item.ndim or item._layout.families) and item._layout.scalar.is_integer
    return isinstance(item, np.ndarray) and not item.ndim and item.dtype.kind in "iu"


def _as_key(key: Any) -> tuple[Any, ...] | None:
    """The items of a key, if any is an array."""
    items = key if isinstance(key, tuple) else (key,)
    return items if any(map(_is_array, items)) else None


@timed
def getitem(t: Tensor, key: Any) -> Tensor:
    if (items := _as_key(key)) is None:
        return views.index(t, key)
    if all(_is_one_integer(item) for item in items if _is_array(item)):
        return views.index(t, items).forward()  # Its gradient costs only as much as the part.
    with t._device.current():
        view, indices, order = _select(t, items)
    result = views.permute_dims(_gather(view, indices), order)
    result._view = None
    return result


@timed
def setitem(t: Tensor, key: Any, value: Any) -> None:
    """Where an index repeats, the last value stays, on every device."""
    if (items := _as_key(key)) is None:
        return assignment.assign(views.index(t, key), value)
    assignment.check_writable(t)
    device, layout = t._device, t._layout
    with device.current():
        view, indices, order = _select(t, items)
        rest = view.shape[len(indices) :]
        values = cotangents.zeros((*indices[0].shape, *rest), layout, device)
        assignment.assign(views.permute_dims(values, order), value)
        ranks, _, ends = _runs(indices, view.shape, device)
        values = _gather(views.reshape(values, (len(ranks), *rest)), [ranks[ends]])
        indices = [index.ravel()[ranks[ends]] for index in indices]
        if tape.wanted([t, values]):
            written = creation.zeros(
                (*view.shape[: len(indices)], *[1] * len(rest)), bool, device=device
            )
            written._array[tuple(indices)] = True
            assignment.assign(view, where(written, _scatter_sum(values, indices, view.shape), view))
        else:
            view._array[tuple(indices)] = values._array
            t._version.writes += 1
    return None


@timed
def take(t: Data[Element], indices: Any, /, axis: int | None = None) -> GenTensor[Element]:
    """The subtensors at `indices` along an axis, or the elements of the flattened tensor.

    The axes of `indices` take the place of that axis.
    """
    t, axis = operands.along(t, axis)
    return t[shapes.at_axis(axis, _integers(indices, t._device))]


def _integers(indices: Any, device: Device) -> Tensor:
    index = as_indices(indices, device)
    if index._layout.scalar is BOOL:
        raise IndexError("expected integers, got booleans; index with the mask itself, as t[mask]")
    return index


@timed
def take_along_axis(t: Data[Element], indices: Any, /, axis: int | None = -1) -> GenTensor[Element]:
    """For each position on the other axes, the elements at its own `indices` along one axis."""
    t, axis = operands.along(t, axis)
    index = _integers(indices, t._device)
    if index.ndim != t.ndim:
        raise ShapeError(
            f"the indices need the {t.ndim} axes of {t.shape}, got shape {index.shape}"
        )
    # Last axes along which the indices do not vary move in one piece.
    used = t.ndim
    while used > axis + 1 and index.shape[used - 1] == 1:
        used -= 1
    key = (index if n == axis else ranges.positions(t, n) for n in range(used))
    return t[*(item[..., *[0] * (t.ndim - used)] for item in key)]


def ndenumerate(t: Any, /) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each element with its index, in order. Elements are as `item` gives them."""
    t = operands.as_tensor(t)
    return zip(np.ndindex(t.shape), t.detach().reshape(-1).tolist(), strict=True)
