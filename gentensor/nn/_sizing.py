"""Pooling, and other changes of size, on `(N, *space, channels)` with 1 to 3 spatial axes."""

from __future__ import annotations

import itertools
import math
import operator
from functools import reduce
from typing import Any, Literal

import numpy as np

from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._ops import creation, indexing, mapping, operands, ordering, reductions, views
from gentensor._ops.convolution import Sizes, per_axis
from gentensor._ops.padding import pad
from gentensor.algebras.protocol import magnitude, where
from gentensor.algebras.protocol.families import components_of
from gentensor.kernels.errors import ShapeError


def _image(name: str, x: Any) -> tuple[Tensor, int]:
    image = operands.as_tensor(x)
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


def _windows(x: Tensor, axes: list[tuple[range, int]]) -> Tensor:
    """`(N, *positions, taps, channels)`. A tap beyond the edge repeats the edge."""
    rank, key = len(axes), []
    for axis, (starts, size) in enumerate(axes):
        places = np.add.outer(starts, range(size)).clip(0, x.shape[1 + axis] - 1)
        key.append(np.expand_dims(places, [n for n in range(2 * rank) if n % rank != axis]))
    taps = math.prod(size for _, size in axes)
    return x[(slice(None), *key)].reshape(
        len(x), *(len(starts) for starts, _ in axes), taps, x.shape[-1]
    )


def _value_or_size(x: Any) -> Any:
    return x if len(components_of(x)) == 1 else magnitude(x)


@timed
def max_pool(
    x: Data[Element], window: Sizes, stride: Sizes | None = None, *, padding: Sizes = 0
) -> GenTensor[Element]:
    """The element of largest `magnitude` in each window, or the largest real. The first wins.

    x is `(N, *space, channels)`, with 1 to 3 spatial axes. The stride defaults to the window.
    """
    x, _ = _image("max_pool", x)
    return ordering.max(
        _windows(x, _starts("max_pool", x, window, stride, padding)), -2, key=_value_or_size
    )


@timed
def avg_pool(
    x: Data[Element], window: Sizes, stride: Sizes | None = None, *, padding: Sizes = 0
) -> GenTensor[Element]:
    """The mean of each window of `(N, *space, channels)`, counting padding as zeros.

    The stride defaults to the window.
    """
    x, _ = _image("avg_pool", x)
    borders = [
        (-starts.start,) * 2 for starts, _ in _starts("avg_pool", x, window, stride, padding)
    ]
    x = pad(x, [(0, 0), *borders, (0, 0)])
    return reductions.mean(_windows(x, _starts("avg_pool", x, window, stride)), -2)


def stride_pool(x: Data[Element], window: Sizes, stride: Sizes | None = None) -> GenTensor[Element]:
    """The first element of each window of `(N, *space, channels)`.

    The stride defaults to the window.
    """
    x, _ = _image("stride_pool", x)
    key = (
        slice(0, starts.stop, starts.step)
        for starts, _ in _starts("stride_pool", x, window, stride)
    )
    return x[(slice(None), *key)].copy()


def _blend(near: Any, far: Any, share: Any, whole: Any) -> Any:
    return where(share == 0, near, (near * (whole - share) + far * share) / whole)


@timed
def upsample(
    x: Data[Element], scale: Sizes, *, mode: Literal["nearest", "linear", "thirds"] = "nearest"
) -> GenTensor[Element]:
    """Each spatial axis of `(N, *space, channels)` made `scale` times as long.

    "linear" interpolates between the centres of pixels. "thirds", for a scale of 2, takes two parts
    of the nearest element and one of the next nearest. Both clamp at the ends.
    """
    x, rank = _image("upsample", x)
    scales = per_axis("scale", scale, rank, 1)
    if mode not in ("nearest", "linear", "thirds"):
        raise ValueError(f"mode must be 'nearest', 'linear' or 'thirds', got {mode!r}")
    if mode == "thirds" and set(scales) != {2}:
        raise ShapeError(f"upsample's mode 'thirds' doubles each axis, got scale {scale}")
    x = x if mode == "nearest" else reductions.divisible(x)
    for axis, factor in enumerate(scales, 1):
        nearest, phase = np.divmod(np.arange(x.shape[axis] * factor), factor)
        near, offsets = indexing.take(x, nearest, axis), 2 * phase + 1 - factor
        if mode != "nearest":
            far = indexing.take(x, (nearest + np.sign(offsets)).clip(0, x.shape[axis] - 1), axis)
            shares = creation.tensor(abs(offsets), x._layout.real.algebra, device=x._device)
            shares = shares.reshape(len(offsets), *[1] * (x.ndim - 1 - axis))
            near = mapping.apply(_blend, (near, far, shares, 3 if mode == "thirds" else 2 * factor))
        x = near
    return x


def _interleaved(rank: int) -> list[int]:
    """From (N, *space, *blocks, C) to each spatial axis beside its block's."""
    return [0, *(1 + axis + part * rank for axis in range(rank) for part in (0, 1)), 2 * rank + 1]


def channel_to_space(x: Data[Element], scale: Sizes) -> GenTensor[Element]:
    """`(N, H, W, s * s * C)` as `(N, s * H, s * W, C)` for a scale s; likewise for 1 and 3 axes.

    `y[n, s h + a, s w + b, c] = x[n, h, w, (a s + b) C + c]`.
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
    """`(N, s * H, s * W, C)` as `(N, H, W, s * s * C)` for a scale s; likewise for 1 and 3 axes.

    It is the inverse of `channel_to_space`.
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
    """The windows of `(N, H, W, C)`, as `(N, H - kH + 1, W - kW + 1, C, kH * kW)`.

    `y[n, h, w, c, a kW + b] = x[n, h + a, w + b, c]`, and likewise for 1 and 3 axes.
    """
    x, _ = _image("image_to_column", x)
    return _windows(x, _starts("image_to_column", x, kernel, 1)).mT


@timed
def column_to_image(x: Data[Element], kernel: Sizes) -> GenTensor[Element]:
    """`(N, H, W, C, kH * kW)` to `(N, H + kH - 1, W + kW - 1, C)`; likewise for 1 and 3 axes.

    It is the adjoint of `image_to_column`: the entries that came from one place are added.
    """
    columns = operands.as_tensor(x)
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
