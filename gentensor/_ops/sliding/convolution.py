"""Convolutions and their transposes, in one to three spatial dimensions."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from gentensor._core.operations import Binary
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor, Tensor
from gentensor._data import conversion
from gentensor._data.creation import as_tensors
from gentensor._ops.contracting import contraction
from gentensor._ops.sliding.segments import Axis
from gentensor._ops.sliding.windows import Window
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Shape

Sizes: TypeAlias = int | Sequence[int]


def per_axis(name: str, value: Sizes, rank: int, least: int) -> Shape:
    """One whole number, or one for each spatial axis, as a tuple."""
    if type(value) is int and value >= least:
        return (value,) * rank
    if type(value) is tuple and [*map(type, value)] == [int] * rank and min(value) >= least:
        return value
    values = (
        tuple(value)
        if isinstance(value, Iterable) and not isinstance(value, str)
        else (value,) * rank
    )
    if len(values) != rank or not all(hasattr(n, "__index__") and n >= least for n in values):
        raise ShapeError(
            f"{name} must be a whole number of at least {least}, or {rank} of them; got {value!r}"
        )
    return tuple(map(operator.index, values))


@lru_cache(maxsize=1024)
def _window(
    x: Shape, w: Shape, options: tuple[Shape, ...], groups: int, transposed: bool
) -> Window:
    if groups < 1 or w[-1] % groups or x[-1] != w[-2] * groups:
        raise ShapeError(
            f"with groups={groups}, a kernel (*taps, in / groups, out) of shape {w} needs "
            f"{w[-2] * groups} input channels, last, and out divisible by groups; got input {x}"
        )
    axes = []
    for size, taps, stride, padding, dilation, extra in zip(x[1:-1], w[:-2], *options, strict=True):
        span = (taps - 1) * dilation + 1
        if extra >= max(stride, dilation):
            raise ShapeError(f"output_padding {extra} must be below the stride or the dilation")
        wide = (size - 1) * stride + span - 2 * padding + extra if transposed else size
        narrow = size if transposed else (size + 2 * padding - span) // stride + 1
        if min(wide, narrow, taps) < 1:
            raise ShapeError(
                f"a kernel of {w[:-2]} with dilation {options[2]} and padding {options[1]} leaves "
                f"no output from an input of size {x[1:-1]}"
            )
        axes.append(Axis(wide, narrow, taps, stride, dilation, padding))
    return Window(x[0], axes, (x[-1], w[-1]), groups, transposed)


def _pattern(x: Tensor, w: Tensor, groups: int, transposed: bool, *sizes: Sizes) -> Window:
    if x.ndim != w.ndim or not 3 <= x.ndim <= 5:
        raise ShapeError(
            "a convolution takes an input (N, *space, in) and a kernel (*taps, in / groups, out) "
            f"with the same 1 to 3 spatial axes; got {x.shape} and {w.shape}"
        )
    rank, (stride, padding, dilation, output_padding) = x.ndim - 2, sizes
    options = (
        per_axis("stride", stride, rank, 1),
        per_axis("padding", padding, rank, 0),
        per_axis("dilation", dilation, rank, 1),
        per_axis("output_padding", output_padding, rank, 0),
    )
    return _window(x.shape, w.shape, options, operator.index(groups), transposed)


def _slide(
    pattern: Window,
    x: Tensor,
    w: Tensor,
    product: Binary | None,
    fast: bool | None,
    accumulate: AlgebraOf,
) -> Tensor:
    if pattern.is_sparse:
        if accumulate is not None:  # The gradients of the windows add up in that scalar too.
            return conversion.accumulating(
                accumulate, lambda x, w: _slide(pattern, x, w, product, False, None), x, w
            )
        pattern, x = pattern.unrolled(x)
    return contraction.contract(pattern, x, w, product, fast, accumulate)


@timed
def conv(
    x: Data[Element],
    w: object,
    *,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    product: Binary | None = None,
    fast: bool | None = None,
    accumulate: AlgebraOf = None,
) -> GenTensor[Element]:
    """The convolution of a batch with a kernel, over one to three spatial axes.

        y[n, p, o] = sum over t and i of  x[n, p * stride + t * dilation - padding, i] * w[t, i, o]

    As in PyTorch, nothing is flipped or conjugated. Unlike there, the channels come last. `stride`,
    `padding` and `dilation` are each one integer, or one for each spatial axis.

    Args:
        x: The input, of shape `(N, *space, in)`.
        w: The kernel, of shape `(*kernel, in / groups, out)`.
        stride: The step from one window to the next.
        padding: How many of the algebra's zeros are added at both ends of an axis.
        dilation: The step from one tap of the kernel to the next.
        groups: The number of groups that the channels are divided into. Each output channel reads
            only the inputs of its own group.
        product: A function of two elements that replaces `*`.
        fast: Whether to use a scheme with fewer real products, as for `gt.matmul`.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end.

    Returns:
        A tensor of shape `(N, *space, out)`, in which each spatial size has become `(size + 2 *
        padding - dilation * (kernel - 1) - 1) // stride + 1`.

    Raises:
        ShapeError: If the channels do not agree, or the kernel is larger than the padded input.

    >>> import gentensor as gt
    >>> x = gt.tensor([1.0, 2.0, 4.0, 8.0]).reshape(1, 4, 1)
    >>> w = gt.tensor([-1.0, 1.0]).reshape(2, 1, 1)
    >>> gt.conv(x, w).ravel().tolist()
    [1.0, 2.0, 4.0]
    """
    x, w = as_tensors(x, w)
    pattern = _pattern(x, w, groups, False, stride, padding, dilation, 0)
    return _slide(pattern, x, w, product, fast, accumulate)


@timed
def conv_transpose(
    x: Data[Element],
    w: object,
    *,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    product: Binary | None = None,
    fast: bool | None = None,
    accumulate: AlgebraOf = None,
) -> GenTensor[Element]:
    """The transposed convolution, which spreads each element of the input by a kernel.

        y[n, p * stride + t * dilation - padding, o]  gets the terms  x[n, p, i] * w[t, i, o]

    `stride`, `padding`, `output_padding` and `dilation` are each one integer, or one for each of
    the one to three spatial axes.

    Args:
        x: The input, of shape `(N, *space, in)`.
        w: The kernel, of shape `(*kernel, in / groups, out)`.
        stride: The step in the output between neighbours in the input.
        padding: How many positions are cut from both ends of an axis of the output.
        output_padding: How many are added at its far end. It must be less than the stride or the
            dilation.
        dilation: The step from one tap of the kernel to the next.
        groups: The number of groups that the channels are divided into, as for `gt.conv`.
        product: A function of two elements that replaces `*`.
        fast: Whether to use a scheme with fewer real products, as for `gt.matmul`.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end.

    Returns:
        A tensor of shape `(N, *space, out)`, in which each spatial size has become `(size - 1) *
        stride + dilation * (kernel - 1) + 1 - 2 * padding + output_padding`.

    >>> import gentensor as gt
    >>> x = gt.tensor([1.0, 2.0]).reshape(1, 2, 1)
    >>> w = gt.tensor([1.0, 10.0]).reshape(2, 1, 1)
    >>> gt.conv_transpose(x, w, stride=2).ravel().tolist()
    [1.0, 10.0, 2.0, 20.0]
    """
    x, w = as_tensors(x, w)
    pattern = _pattern(x, w, groups, True, stride, padding, dilation, output_padding)
    return contraction.contract(pattern, x, w, product, fast, accumulate)
