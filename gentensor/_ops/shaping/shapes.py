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
    """The same elements, in C order, in another shape. It is a view where the strides allow one.

    Args:
        t: A tensor, or data for one.
        shape: The new sizes. One of them may be -1, and is then worked out from the others.

    Raises:
        ShapeError: If the shape holds another number of elements.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.reshape(gt.ones(6, Quaternion), (2, -1)).shape
    (2, 3)
    """
    return views.reshape(as_tensor(t), shape)


def permute_dims(t: Data[Element], /, axes: Iterable[int]) -> GenTensor[Element]:
    """A view whose axis n is axis `axes[n]` of `t`. It is PyTorch's `permute`.

    Args:
        t: A tensor, or data for one.
        axes: A permutation of all the axes.

    >>> import gentensor as gt
    >>> gt.permute_dims(gt.ones((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    return views.permute_dims(as_tensor(t), axes)


def broadcast_to(t: Data[Element], /, shape: int | Iterable[int]) -> GenTensor[Element]:
    """A read-only view that repeats a tensor to fill a shape.

    Args:
        t: A tensor, or data for one.
        shape: The new shape. Counted from the right, each size of `t` must equal its own or be 1.

    >>> import gentensor as gt
    >>> gt.broadcast_to([1, 2], (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    return views.broadcast_to(as_tensor(t), shape)


def flattened(t: Tensor, axes: Sequence[int]) -> Tensor:
    """Some axes as one, in front of the others."""
    kept = [axis for axis in range(t.ndim) if axis not in axes]
    shape = math.prod(t.shape[axis] for axis in axes), *(t.shape[axis] for axis in kept)
    return views.reshape(views.permute_dims(t, [*sorted(axes), *kept]), shape)


def transpose(t: Data[Element], /, axes: Iterable[int] | None = None) -> GenTensor[Element]:
    """A view with the axes permuted, as in NumPy. PyTorch's `transpose` is `gt.swapaxes`.

    Args:
        t: A tensor, or data for one.
        axes: A permutation of all the axes. The default reverses them.

    >>> import gentensor as gt
    >>> gt.transpose(gt.ones((2, 3, 4))).shape
    (4, 3, 2)
    """
    t = as_tensor(t)
    return views.permute_dims(t, range(t.ndim)[::-1] if axes is None else axes)


def swapaxes(t: Data[Element], first: int, second: int, /) -> GenTensor[Element]:
    """A view with two axes exchanged.

    Args:
        t: A tensor, or data for one.
        first: One axis.
        second: The other axis.

    >>> import gentensor as gt
    >>> gt.swapaxes(gt.ones((2, 3, 4)), 0, 1).shape
    (3, 2, 4)
    """
    t = as_tensor(t)
    a, b = (as_axis(axis, t.shape) for axis in (first, second))
    return views.permute_dims(t, ({a: b, b: a}.get(n, n) for n in range(t.ndim)))


def moveaxis(
    t: Data[Element], /, source: int | Sequence[int], destination: int | Sequence[int]
) -> GenTensor[Element]:
    """A view with some axes in new places, and the rest in their old order.

    Args:
        t: A tensor, or data for one.
        source: The axis or axes to move.
        destination: The place of each in the result.

    >>> import gentensor as gt
    >>> gt.moveaxis(gt.ones((8, 3, 5, 5)), 1, -1).shape  # channels last
    (8, 5, 5, 3)
    """
    t = as_tensor(t)
    moved, places = (as_axes(axes, t.shape) for axes in (source, destination))
    if len(moved) != len(places):
        raise ShapeError(f"each axis of {source} needs one destination, got {destination}")
    rest = (n for n in range(t.ndim) if n not in moved)
    return views.permute_dims(
        t, (moved[places.index(n)] if n in places else next(rest) for n in range(t.ndim))
    )


def expand_dims(t: Data[Element], /, axis: int | Sequence[int] = 0) -> GenTensor[Element]:
    """A view with new axes of size 1. It is PyTorch's `unsqueeze`.

    Args:
        t: A tensor, or data for one.
        axis: The place of the new axis in the result, or the places of several.

    >>> import gentensor as gt
    >>> gt.expand_dims(gt.ones(3), (0, -1)).shape
    (1, 3, 1)
    """
    t = as_tensor(t)
    shape = (*t.shape, *[1] * len(as_shape(axis)))
    new = as_axes(axis, shape)
    return t[*(None if n in new else slice(None) for n in range(len(shape)))]


def squeeze(t: Data[Element], /, axis: Axes = None) -> GenTensor[Element]:
    """A view without axes of size 1.

    Args:
        t: A tensor, or data for one.
        axis: The axis or axes to drop. The default is all those of size 1.

    Raises:
        ShapeError: If a given axis has another size.

    >>> import gentensor as gt
    >>> gt.squeeze(gt.ones((1, 3, 1)), 0).shape
    (3, 1)
    """
    t = as_tensor(t)
    single = {n for n, size in enumerate(t.shape) if size == 1}
    axes = single if axis is None else set(as_axes(axis, t.shape))
    if not axes <= single:
        raise ShapeError(f"only axes of size 1 can be squeezed; got axis {axis} of {t.shape}")
    return t[*(0 if n in axes else slice(None) for n in range(t.ndim))]


def split(t: object, /, sections: int | Iterable[int], axis: int = 0) -> list[Tensor]:
    """A list of views that cut a tensor along an axis.

    Args:
        t: A tensor, or data for one.
        sections: The number of equal parts, or the indices at which to cut. As in NumPy and unlike
            PyTorch, these are not the sizes of the parts.
        axis: The axis to cut.

    Raises:
        ShapeError: If the axis does not divide into that many equal parts.

    >>> import gentensor as gt
    >>> [part.tolist() for part in gt.split([1, 2, 3, 4], [1, 3])]
    [[1], [2, 3], [4]]
    """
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
    """A tuple of views, one for each index along an axis. It undoes `gt.stack`.

    Args:
        t: A tensor, or data for one.
        axis: The axis to take apart, which the views lack.

    >>> import gentensor as gt
    >>> [column.tolist() for column in gt.unstack([[1, 2], [3, 4]], axis=1)]
    [[1, 3], [2, 4]]
    """
    return tuple(moveaxis(as_tensor(t), axis, 0))


@timed
def repeat(t: Data[Element], /, repeats: object, axis: int | None = None) -> GenTensor[Element]:
    """A copy in which each subtensor along an axis is repeated, as in NumPy.

    It is PyTorch's `repeat_interleave`. Its `repeat`, which repeats the whole tensor, is `gt.tile`.

    Args:
        t: A tensor, or data for one.
        repeats: One count for all the subtensors, or a count for each.
        axis: The axis to repeat along. The default flattens the tensor.

    >>> import gentensor as gt
    >>> gt.repeat([1, 2], 2).tolist()
    [1, 1, 2, 2]
    """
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
    """A copy in which the whole tensor is repeated along each axis.

    Args:
        t: A tensor, or data for one.
        repetitions: The count for each axis, matched from the right. Extra counts add axes in
            front.

    >>> import gentensor as gt
    >>> gt.tile([1, 2], (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    t, counts = as_tensor(t), as_shape(repetitions)
    if min(counts, default=0) < 0:
        raise ShapeError(f"repetitions cannot be negative, got {counts}")
    pairs = list(itertools.zip_longest(counts[::-1], t.shape[::-1], fillvalue=1))[::-1]
    spaced = t.reshape([n for _, size in pairs for n in (1, size)])
    copies = views.broadcast_to(spaced, itertools.chain(*pairs)).forward()
    return copies.reshape([count * size for count, size in pairs])


def flip(t: Data[Element], /, axis: Axes = None) -> GenTensor[Element]:
    """A view that runs backward along some axes.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.

    >>> import gentensor as gt
    >>> gt.flip([[1, 2], [3, 4]], axis=1).tolist()
    [[2, 1], [4, 3]]
    """
    t = as_tensor(t)
    axes = as_axes(axis, t.shape)
    return t[*(slice(None, None, -1 if n in axes else 1) for n in range(t.ndim))]


@timed
def roll(t: Data[Element], /, shift: int | Sequence[int], axis: Axes = None) -> GenTensor[Element]:
    """A copy with the elements shifted along some axes. Those that leave one end enter the other.

    Args:
        t: A tensor, or data for one.
        shift: How far to move toward higher indices: one count, or a count for each axis.
        axis: An axis or a sequence of axes. The default shifts the flattened tensor, and restores
            its shape.

    >>> import gentensor as gt
    >>> gt.roll([1, 2, 3, 4], 1).tolist()
    [4, 1, 2, 3]
    """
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
    """A view that is turned by quarter turns in the plane of two axes.

    Args:
        t: A tensor, or data for one.
        k: The number of quarter turns.
        axes: The two axes. A turn goes from the first toward the second, which for a printed matrix
            is anticlockwise.

    >>> import gentensor as gt
    >>> gt.rot90([[1, 2], [3, 4]]).tolist()
    [[2, 4], [1, 3]]
    """
    t = as_tensor(t)
    first, second = _plane(t, axes)
    for _ in range(k % 4):
        t = swapaxes(flip(t, second), first, second)
    return t


@timed
def diagonal(
    t: Data[Element], /, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> GenTensor[Element]:
    """A copy of the elements `t[i, i + offset]`, on a last axis that replaces two others.

    Args:
        t: A tensor of at least two axes, or data for one.
        offset: How far the diagonal is above the main one. A negative one is below it.
        axis1: The axis of the rows.
        axis2: The axis of the columns.

    >>> import gentensor as gt
    >>> gt.diagonal([[1, 2, 3], [4, 5, 6]], 1).tolist()
    [2, 6]
    """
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
    """The lower triangle of each matrix, with the algebra's zero above it.

    Args:
        t: Matrices of shape `(..., m, n)`.
        k: The last diagonal to keep. 0 is the main one, and positive ones are above it.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.tril(gt.tensor([[1.0, 2.0], [3.0, 4.0]], MinPlus)).value.tolist()
    [[1.0, inf], [3.0, 4.0]]
    """
    return _triangle(t, k, _on_or_below)


@timed
def triu(t: Data[Element], /, k: int = 0) -> GenTensor[Element]:
    """The upper triangle of each matrix, with the algebra's zero below it.

    Args:
        t: Matrices of shape `(..., m, n)`.
        k: The first diagonal to keep. 0 is the main one, and positive ones are above it.

    >>> import gentensor as gt
    >>> gt.triu([[1.0, 2.0], [3.0, 4.0]], 1).tolist()
    [[0.0, 2.0], [0.0, 0.0]]
    """
    return _triangle(t, k, _on_or_above)
