"""Rearrangements of axes and of elements, with NumPy's meanings."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gentensor._core.axes import Axes, as_axes, as_axis, as_shape, at_axis, broadcast_shape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import filling, maps, operands, views
from gentensor._data.creation import as_tensor
from gentensor._engine import door, memory
from gentensor._ops.shaping import indexing, joining, ranges
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import check_size
from gentensor.kernels.scalar.nodes import Node


def reshape(t: Data[Element], /, shape: int | Iterable[int]) -> GenTensor[Element]:
    """The elements, in order, in another shape, where one size may be -1. A view where possible."""
    return views.reshape(as_tensor(t), shape)


def permute_dims(t: Data[Element], /, axes: Iterable[int]) -> GenTensor[Element]:
    """A view whose axis n is axis `axes[n]` of `t`."""
    return views.permute_dims(as_tensor(t), axes)


def broadcast_to(t: Data[Element], /, shape: int | Iterable[int]) -> GenTensor[Element]:
    """A view that repeats `t` to fill `shape`. It cannot be written to."""
    return views.broadcast_to(as_tensor(t), shape)


def flattened(t: Tensor, axes: Sequence[int]) -> Tensor:
    """Some axes as one, in front of the others."""
    kept = [axis for axis in range(t.ndim) if axis not in axes]
    shape = math.prod(t.shape[axis] for axis in axes), *(t.shape[axis] for axis in kept)
    return views.reshape(views.permute_dims(t, [*sorted(axes), *kept]), shape)


def transpose(t: Data[Element], /, axes: Iterable[int] | None = None) -> GenTensor[Element]:
    """`gt.permute_dims`, which by default reverses the axes."""
    t = as_tensor(t)
    return views.permute_dims(t, range(t.ndim)[::-1] if axes is None else axes)


def swapaxes(t: Data[Element], first: int, second: int, /) -> GenTensor[Element]:
    """A view with two axes in each other's places."""
    t = as_tensor(t)
    a, b = (as_axis(axis, t.shape) for axis in (first, second))
    return views.permute_dims(t, ({a: b, b: a}.get(n, n) for n in range(t.ndim)))


def moveaxis(
    t: Data[Element], /, source: int | Sequence[int], destination: int | Sequence[int]
) -> GenTensor[Element]:
    """A view with some axes in new places, and the rest in their old order."""
    t = as_tensor(t)
    moved, places = (as_axes(axes, t.shape) for axes in (source, destination))
    if len(moved) != len(places):
        raise ShapeError(f"each axis of {source} needs one destination, got {destination}")
    rest = (n for n in range(t.ndim) if n not in moved)
    return views.permute_dims(
        t, (moved[places.index(n)] if n in places else next(rest) for n in range(t.ndim))
    )


def expand_dims(t: Data[Element], /, axis: int | Sequence[int] = 0) -> GenTensor[Element]:
    """A view with new axes of size 1, at the given places in the result."""
    t = as_tensor(t)
    shape = (*t.shape, *[1] * len(as_shape(axis)))
    new = as_axes(axis, shape)
    return t[*(None if n in new else slice(None) for n in range(len(shape)))]


def squeeze(t: Data[Element], /, axis: Axes = None) -> GenTensor[Element]:
    """A view without the given axes of size 1, or without all such."""
    t = as_tensor(t)
    single = {n for n, size in enumerate(t.shape) if size == 1}
    axes = single if axis is None else set(as_axes(axis, t.shape))
    if not axes <= single:
        raise ShapeError(f"only axes of size 1 can be squeezed; got axis {axis} of {t.shape}")
    return t[*(0 if n in axes else slice(None) for n in range(t.ndim))]


def split(t: object, /, sections: int | Iterable[int], axis: int = 0) -> list[Tensor]:
    """Views of so many equal parts along an axis, or of the parts between the given indices."""
    t, axis = operands.along(t, operator.index(axis))
    size = t.shape[axis]
    if isinstance(sections, Iterable):
        ends = [0, *as_shape(sections), size]
    elif sections < 1 or size % sections:
        raise ShapeError(f"an axis of size {size} does not split into {sections} equal parts")
    else:
        ends = [n * size // sections for n in range(sections + 1)]
    return [t[at_axis(axis, slice(*span))] for span in itertools.pairwise(ends)]


def unstack(t: object, /, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of the subtensors along an axis."""
    return tuple(moveaxis(as_tensor(t), axis, 0))


@timed
def repeat(t: Data[Element], /, repeats: object, axis: int | None = None) -> GenTensor[Element]:
    """Each subtensor along an axis, so many times over: one count for all, or one for each."""
    t, axis = operands.along(t, axis)
    given = indexing.as_indices(repeats)
    counts = (door.on_host(given) if given._device.is_host else door.read(given))[..., 0]
    if counts.shape not in ((), (1,), (t.shape[axis],)) or (counts < 0).any():
        raise ShapeError(
            f"repeats must be one count, or {t.shape[axis]} of them, none negative; got {repeats}"
        )
    total = int(np.broadcast_to(counts, t.shape[axis]).sum(dtype=float))
    check_size((total,), memory.INDICES.slot.nbytes)
    if counts.size == 1:
        before, size, after = t.shape[:axis], t.shape[axis], t.shape[axis + 1 :]
        spaced, count = t[at_axis(axis + 1, None)], int(counts.item())
        copies = views.broadcast_to(spaced, (*before, size, count, *after)).forward()
        return copies.reshape(*before, size * count, *after)
    return indexing.take(t, np.repeat(np.arange(t.shape[axis]), counts.astype(np.int64)), axis)


@timed
def tile(t: Data[Element], /, repetitions: int | Iterable[int]) -> GenTensor[Element]:
    """The whole tensor, so many times over along each axis."""
    t, counts = as_tensor(t), as_shape(repetitions)
    if min(counts, default=0) < 0:
        raise ShapeError(f"repetitions cannot be negative, got {counts}")
    pairs = list(itertools.zip_longest(counts[::-1], t.shape[::-1], fillvalue=1))[::-1]
    spaced = t.reshape([n for _, size in pairs for n in (1, size)])
    copies = views.broadcast_to(spaced, itertools.chain(*pairs)).forward()
    return copies.reshape([count * size for count, size in pairs])


def flip(t: Data[Element], /, axis: Axes = None) -> GenTensor[Element]:
    """A view that runs backward along some axes, by default all."""
    t = as_tensor(t)
    axes = as_axes(axis, t.shape)
    return t[*(slice(None, None, -1 if n in axes else 1) for n in range(t.ndim))]


@timed
def roll(t: Data[Element], /, shift: int | Sequence[int], axis: Axes = None) -> GenTensor[Element]:
    """The elements moved along some axes, or along the flattened tensor, and wrapped around."""
    t = as_tensor(t)
    if axis is None:
        return roll(t.reshape(-1), shift, 0).reshape(t.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    (count,) = broadcast_shape((len(shifts),), (len(axes),))
    for n in range(count):
        own = as_axis(axes[n % len(axes)], t.shape)
        cut = -shifts[n % len(shifts)] % max(1, t.shape[own])
        front, back = split(t, [cut], own)
        t = joining.concat([back, front], own)
    return t


def _plane(t: Tensor, axes: Sequence[int]) -> tuple[int, ...]:
    if len(axes) != 2 or t.ndim < 2:
        raise ShapeError(f"expected two axes of a tensor, got {tuple(axes)} of shape {t.shape}")
    return as_axes(axes, t.shape)


def rot90(t: Data[Element], /, k: int = 1, axes: Sequence[int] = (0, 1)) -> GenTensor[Element]:
    """A view turned by k quarter turns, from the first axis toward the second."""
    t = as_tensor(t)
    first, second = _plane(t, axes)
    for _ in range(k % 4):
        t = swapaxes(flip(t, second), first, second)
    return t


@timed
def diagonal(
    t: Data[Element], /, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> GenTensor[Element]:
    """A copy of the elements `t[i, i + offset]`, on a last axis in place of two."""
    t = as_tensor(t)
    t = moveaxis(t, _plane(t, (axis1, axis2)), (-2, -1))[..., max(0, -offset) :, max(0, offset) :]
    return views.diagonal(t).forward()


def _on_or_below(distance: Node, x: object, zero: object) -> object:
    return where(distance <= 0, x, zero)


def _on_or_above(distance: Node, x: object, zero: object) -> object:
    return where(distance >= 0, x, zero)


def _triangle(data: object, k: int, keeps: Callable[[Node, object, object], object]) -> Tensor:
    t = as_tensor(data)
    _plane(t, (-2, -1))
    distance = ranges.from_diagonal(t.shape[-2:], k, t._device)
    return maps.of_tensors(keeps, distance, t, filling.zeros((), t.algebra, device=t._device))


@timed
def tril(t: Data[Element], /, k: int = 0) -> GenTensor[Element]:
    """The matrices on the last two axes, with the algebra's zero above diagonal k."""
    return _triangle(t, k, _on_or_below)


@timed
def triu(t: Data[Element], /, k: int = 0) -> GenTensor[Element]:
    """The matrices on the last two axes, with the algebra's zero below diagonal k."""
    return _triangle(t, k, _on_or_above)
