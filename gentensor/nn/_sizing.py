"""Pooling, and other changes of size, on `(N, *space, channels)` with 1 to 3 spatial axes."""

from __future__ import annotations

import itertools
import math
import operator
from functools import reduce
from typing import Literal

import numpy as np

from gentensor._core.axes import at_axis
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, views
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32
from gentensor._engine import memory
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import means, ordering
from gentensor._ops.sliding.convolution import Sizes, per_axis
from gentensor._ops.sliding.padding import pad
from gentensor.algebras.protocol import magnitude, maximum, where
from gentensor.algebras.protocol.families import components_of, families_of
from gentensor.algebras.protocol.kinship import has_subspace
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.nodes import Node


def _image(name: str, x: object) -> tuple[Tensor, int]:
    image = as_tensor(x)
    if not 3 <= image.ndim <= 5:
        raise ShapeError(
            f"{name} takes (N, *space, channels) with 1 to 3 spatial axes, got shape {image.shape}"
        )
    return image, image.ndim - 2


def _starts(
    name: str, x: Tensor, window: Sizes, stride: Sizes | None, border: Sizes = 0
) -> list[tuple[range, int]]:
    """For each spatial axis, where the windows begin and how long they are."""
    rank, space = x.ndim - 2, x.shape[1:-1]
    sizes, borders = per_axis("the window", window, rank, 1), per_axis("padding", border, rank, 0)
    steps = sizes if stride is None else per_axis("stride", stride, rank, 1)
    if any(2 * b > k for b, k in zip(borders, sizes, strict=True)):
        raise ShapeError(f"{name}: padding {borders} may be at most half of the window {sizes}")
    axes = [
        (range(-b, n + b - k + 1, s), k)
        for n, k, s, b in zip(space, sizes, steps, borders, strict=True)
    ]
    if not all(space) or not all(starts for starts, _ in axes):
        raise ShapeError(
            f"{name}: the window {sizes} is larger than the input's {space}, channels being last"
        )
    return axes


def _padded(x: Tensor, axes: list[tuple[range, int]], mode: str) -> Tensor:
    borders = [(-starts.start,) * 2 for starts, _ in axes]
    return pad(x, [(0, 0), *borders, (0, 0)], mode) if any(map(any, borders)) else x


def _windows(x: Tensor, axes: list[tuple[range, int]]) -> Tensor:
    """A view of a padded image, in which each spatial axis is its windows and then their taps."""
    for n, (starts, size) in enumerate(axes):
        x = views.windows(x, 1 + 2 * n, size, starts.step)
    return x


def _taps(rank: int) -> tuple[int, ...]:
    return tuple(range(2, 2 * rank + 1, 2))


def _value_or_size(x: Value) -> Value:
    """A subspace goes by size, as its whole algebra does, even if it has one field."""
    is_number = len(components_of(x)) == 1 and not has_subspace(families_of(x))
    return x if is_number else magnitude(x)


@timed
def max_pool(
    x: Data[Element], window: Sizes, stride: Sizes | None = None, *, padding: Sizes = 0
) -> GenTensor[Element]:
    """The largest element of each window.

    Reals are compared by value, and other elements by `gt.magnitude`, so an element is kept whole.
    The first of a tie wins.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        window: The window's size, for all the spatial axes or for each.
        stride: The distance between the starts of adjacent windows. By default it is `window`.
        padding: How far windows may reach beyond both ends of an axis, at most half a window.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import max_pool
    >>> max_pool(gt.tensor([[[4 + 0j], [-3 - 4j]]], Complex), 2).components.tolist()
    [[[[-3.0, -4.0]]]]
    """
    x, rank = _image("max_pool", x)
    axes = _starts("max_pool", x, window, stride, padding)
    x = _padded(x, axes, "edge")
    keys = _windows(ordering.keys_of(x, _value_or_size), axes)
    return ordering.by_keys(maximum, _windows(x, axes), keys, _taps(rank))


@timed
def avg_pool(
    x: Data[Element], window: Sizes, stride: Sizes | None = None, *, padding: Sizes = 0
) -> GenTensor[Element]:
    """The mean of each window, in which padding counts as zeros.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        window: The window's size, for all the spatial axes or for each.
        stride: The distance between the starts of adjacent windows. By default it is `window`.
        padding: How far windows may reach beyond both ends of an axis, at most half a window.

    >>> from gentensor.nn.functional import avg_pool
    >>> avg_pool([[[2.0], [4.0]]], 2, padding=1).tolist()
    [[[1.0], [2.0]]]
    """
    x, rank = _image("avg_pool", x)
    axes = _starts("avg_pool", x, window, stride, padding)
    return means.mean(_windows(_padded(x, axes, "constant"), axes), _taps(rank))


def stride_pool(x: Data[Element], window: Sizes, stride: Sizes | None = None) -> GenTensor[Element]:
    """The first element of each window, as a copy.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        window: The window's size, for all the spatial axes or for each.
        stride: The distance between the starts of adjacent windows. By default it is `window`.

    >>> from gentensor.nn.functional import stride_pool
    >>> stride_pool([[[1.0], [2.0], [3.0], [4.0], [5.0]]], 2).tolist()
    [[[1.0], [3.0]]]
    """
    x, _ = _image("stride_pool", x)
    key = (
        slice(0, starts.stop, starts.step)
        for starts, _ in _starts("stride_pool", x, window, stride)
    )
    return x[(slice(None), *key)].copy()


def _blend(before: Element, near: Element, after: Element, offset: Node, whole: Node) -> object:
    """At `offset / whole` of the way from `near` to a neighbour."""
    far, share = where(offset < 0, before, after), abs(offset)
    return where(offset == 0, near, (near * (whole - share) + far * share) / whole)


def _stretched(x: Tensor, axis: int, factor: int, whole: int) -> Tensor:
    """One axis made longer by interpolation."""
    shape = (*x.shape[:axis], x.shape[axis] * factor, *x.shape[axis + 1 :])
    padded = pad(x, [(int(n == axis),) * 2 for n in range(x.ndim)], "edge")
    neighbours = [padded[*at_axis(axis, slice(n, n + x.shape[axis])), None] for n in range(3)]
    offsets = memory.counter((factor,), (2,), x._device, 1 - factor)
    offsets = conversion.convert(offsets, x._layout.real).reshape(-1, *[1] * (x.ndim - 1 - axis))
    blended: Tensor = mapping.apply(_blend, (*neighbours, offsets, whole))
    return blended.reshape(shape)


def _repeated(x: Tensor, scales: tuple[int, ...]) -> Tensor:
    space = list(zip(x.shape[1:-1], scales, strict=True))
    spaced = x[:, *[slice(None), None] * len(space)]
    copies = views.broadcast_to(spaced, (len(x), *itertools.chain(*space), x.shape[-1])).copy()
    return copies.reshape(len(x), *map(math.prod, space), x.shape[-1])


@timed
@in_float32
def upsample(
    x: Data[Element], scale: Sizes, *, mode: Literal["nearest", "linear", "thirds"] = "nearest"
) -> GenTensor[Element]:
    """Makes each spatial axis `scale` times as long. Interpolation repeats the edge at the ends.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        scale: A whole factor, for all the spatial axes or for each.
        mode: "nearest" repeats each element. "linear" interpolates between the centres of pixels
            along every axis, as PyTorch does with `align_corners=False`. "thirds", for a scale of
            2, takes two parts of the nearest element and one of the next nearest.

    >>> from gentensor.nn.functional import upsample
    >>> upsample([[[0.0], [4.0]]], 2, mode="linear").tolist()
    [[[0.0], [1.0], [3.0], [4.0]]]
    """
    x, rank = _image("upsample", x)
    scales = per_axis("scale", scale, rank, 1)
    if mode not in ("nearest", "linear", "thirds"):
        raise ValueError(f"mode must be 'nearest', 'linear' or 'thirds', got {mode!r}")
    if mode == "thirds" and set(scales) != {2}:
        raise ShapeError(f"upsample's mode 'thirds' doubles each axis, got scale {scale}")
    x = x if mode == "nearest" else means.divisible(x)
    if mode == "nearest" or not x.size:
        return _repeated(x, scales)
    for axis, factor in enumerate(scales, 1):
        x = _stretched(x, axis, factor, 3 if mode == "thirds" else 2 * factor)
    return x


def _interleaved(rank: int) -> list[int]:
    """From (N, *space, *blocks, C) to each spatial axis beside its block's."""
    return [0, *(1 + axis + part * rank for axis in range(rank) for part in (0, 1)), 2 * rank + 1]


def channel_to_space(x: Data[Element], scale: Sizes) -> GenTensor[Element]:
    """Spreads the channels over blocks of pixels: `(N, H, W, s * s * C)` to `(N, s * H, s * W, C)`.

    For two axes and a scale s, `y[n, s h + a, s w + b, c] = x[n, h, w, (a s + b) C + c]`. PyTorch's
    `pixel_shuffle` orders the channels differently, with c first.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        scale: The size of a block, for all the spatial axes or for each.

    >>> from gentensor.nn.functional import channel_to_space
    >>> channel_to_space([[[1, 2, 3, 4]]], 2).tolist()
    [[[1, 2], [3, 4]]]
    """
    x, rank = _image("channel_to_space", x)
    scales = per_axis("scale", scale, rank, 1)
    channels, rest = divmod(x.shape[-1], math.prod(scales))
    if rest:
        raise ShapeError(
            f"channel_to_space: blocks of {scales} do not divide {x.shape[-1]} channels"
        )
    blocks = views.permute_dims(x.reshape(*x.shape[:-1], *scales, channels), _interleaved(rank))
    return blocks.reshape(len(x), *map(operator.mul, x.shape[1:-1], scales), channels)


def space_to_channel(x: Data[Element], scale: Sizes) -> GenTensor[Element]:
    """Gathers blocks of pixels into channels: `(N, s * H, s * W, C)` to `(N, H, W, s * s * C)`.

    It is the inverse of `channel_to_space`.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        scale: The size s of a block, for all the spatial axes or for each. It must divide them.

    >>> from gentensor.nn.functional import space_to_channel
    >>> space_to_channel([[[1, 2], [3, 4]]], 2).tolist()
    [[[1, 2, 3, 4]]]
    """
    x, rank = _image("space_to_channel", x)
    scales, space = per_axis("scale", scale, rank, 1), x.shape[1:-1]
    if any(map(operator.mod, space, scales)):
        raise ShapeError(f"space_to_channel by {scales} needs sizes that those divide, got {space}")
    coarse = list(map(operator.floordiv, space, scales))
    blocks = x.reshape(len(x), *itertools.chain(*zip(coarse, scales, strict=True)), x.shape[-1])
    blocks = views.permute_dims(blocks, np.argsort(_interleaved(rank)))
    return blocks.reshape(len(x), *coarse, math.prod(scales) * x.shape[-1])


@timed
def image_to_column(x: Data[Element], kernel: Sizes) -> GenTensor[Element]:
    """Copies out every window: `(N, H, W, C)` to `(N, H - kH + 1, W - kW + 1, C, kH * kW)`.

    For two axes, `y[n, h, w, c, a kW + b] = x[n, h + a, w + b, c]`.

    Args:
        x: A tensor of shape `(N, *space, channels)`, with 1 to 3 spatial axes.
        kernel: The window's size, for all the spatial axes or for each.

    >>> from gentensor.nn.functional import image_to_column
    >>> image_to_column([[[1.0], [2.0], [3.0]]], 2).tolist()
    [[[[1.0, 2.0]], [[2.0, 3.0]]]]
    """
    x, rank = _image("image_to_column", x)
    axes = _starts("image_to_column", x, kernel, 1)
    order = (0, *range(1, 2 * rank + 2, 2), *_taps(rank))
    columns = views.permute_dims(_windows(x, axes), order).copy()
    return columns.reshape(*columns.shape[: rank + 2], math.prod(size for _, size in axes))


@timed
@in_float32
def column_to_image(x: Data[Element], kernel: Sizes) -> GenTensor[Element]:
    """Adds windows back into an image: `(N, H, W, C, kH * kW)` to `(N, H + kH - 1, W + kW - 1, C)`.

    It is the adjoint of `image_to_column`, so the entries that came from one place are added.

    Args:
        x: A tensor of shape `(N, *space, channels, taps)`, with 1 to 3 spatial axes.
        kernel: The window's size, for all the spatial axes or for each. Its product is `taps`.

    >>> from gentensor.nn.functional import column_to_image
    >>> column_to_image([[[[1.0, 2.0]], [[2.0, 3.0]]]], 2).tolist()
    [[[1.0], [4.0], [3.0]]]
    """
    columns = as_tensor(x)
    sizes = per_axis("kernel", kernel, max(1, columns.ndim - 3), 1)
    if not 4 <= columns.ndim <= 6 or columns.shape[-1] != math.prod(sizes):
        raise ShapeError(
            f"column_to_image takes (N, *space, channels, {math.prod(sizes)}), got {columns.shape}"
        )
    images = (
        pad(
            columns[..., n],
            [(0, 0), *((t, k - 1 - t) for t, k in zip(tap, sizes, strict=True)), (0, 0)],
        )
        for n, tap in enumerate(np.ndindex(sizes))
    )
    return reduce(operator.add, images)
