"""Convolutional layers and their transposes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Unpack

from gentensor._core.operations import Binary
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._ops.sliding.convolution import Sizes, conv, conv_transpose, per_axis
from gentensor._ops.sliding.padding import pad
from gentensor.algebras import Real
from gentensor.kernels.errors import ShapeError
from gentensor.nn._initialisation import Init, mean_gain
from gentensor.nn._inputs import ExpectedShape
from gentensor.nn._weighted import Side, Weighted, WeightOptions, positive

_MODES = {"zeros": "constant", "edge": "edge", "reflect": "reflect", "circular": "wrap"}
_MODES |= {"zero": "constant", "replicate": "edge"}


class ConvolutionOptions(WeightOptions, total=False):
    """The keywords of a convolution."""

    stride: Sizes
    padding: Sizes | Literal["same", "valid"]
    padding_mode: str
    dilation: Sizes
    groups: int
    algebra: AlgebraOf


class _Convolution(Weighted):
    _space: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        stride: Sizes = 1,
        padding: Sizes | Literal["same", "valid"] = 0,
        padding_mode: str = "zeros",
        dilation: Sizes = 1,
        groups: int = 1,
        algebra: AlgebraOf = Real,
        bias: bool = True,
        fast: bool | None = None,
        accumulate: AlgebraOf = None,
        side: Side = None,
        init: Init = "glorot",
        polar: bool = False,
        device: str | None = None,
    ) -> None:
        rank = len(self._space)
        self.in_channels = positive("in_channels", in_channels)
        self.out_channels = positive("out_channels", out_channels)
        self.kernel_size = per_axis("kernel_size", kernel_size, rank, 1)
        self.stride = per_axis("stride", stride, rank, 1)
        given: Any = (
            {"same": None, "valid": 0}.get(padding, padding)
            if isinstance(padding, str)
            else padding
        )
        self.padding = "same" if given is None else per_axis("padding", given, rank, 0)
        if padding_mode not in _MODES:
            raise ValueError(
                f"padding_mode must be one of {', '.join(_MODES)}; got {padding_mode!r}"
            )
        self.padding_mode = padding_mode
        self.dilation = per_axis("dilation", dilation, rank, 1)
        self.groups = positive("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ShapeError(
                f"groups={groups} must divide both in_channels={in_channels} and "
                f"out_channels={out_channels}"
            )
        shape = (*self.kernel_size, self.in_channels // groups, self.out_channels)
        super().__init__(
            shape,
            mean_gain(init, shape, groups, self._sparsity()),
            algebra=algebra,
            bias=bias,
            fast=fast,
            accumulate=accumulate,
            side=side,
            polar=polar,
            device=device,
        )

    def _sparsity(self) -> int:
        return 1

    def _spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.kernel_size, self.dilation, strict=True)]

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")}

    def _input_shape(self) -> ExpectedShape:
        return "N", *self._space, self.in_channels

    def _borders(self, totals: Iterable[int]) -> list[tuple[int, int]]:
        """The padding before and after each axis, given what "same" needs in all."""
        if isinstance(self.padding, str):
            return [(max(0, total) // 2, total - max(0, total) // 2) for total in totals]
        return [(width, width) for width in self.padding]

    def _padded(self, x: Tensor, borders: Iterable[tuple[int, int]]) -> Tensor:
        return pad(x, [(0, 0), *borders, (0, 0)], _MODES[self.padding_mode])

    def _sum_of_products(
        self, x: Tensor, weight: Tensor, product: Binary, fast: bool | None
    ) -> Tensor:
        options = {**self._options(), "product": product, "fast": fast}
        space, spans = x.shape[1:-1], self._spans()
        axes = zip(space, spans, self.stride, strict=True)
        borders = self._borders(max(0, span - 1 - (n - 1) % step) for n, span, step in axes)
        if any(
            n + sum(border) < span for n, border, span in zip(space, borders, spans, strict=True)
        ):
            raise ShapeError(
                f"{type(self).__name__}'s kernel spans {tuple(spans)}, which is larger than its "
                f"input of size {space} with padding {self.padding}"
            )
        if isinstance(self.padding, str) or _MODES[self.padding_mode] != "constant":
            x, options["padding"] = self._padded(x, borders), 0
        return conv(x, weight, **options)

    def extra_repr(self) -> str:
        options = {**self._options(), "padding_mode": self.padding_mode}
        usual = {
            "stride": 1,
            "padding": 0,
            "dilation": 1,
            "groups": 1,
            "output_padding": 0,
            "padding_mode": "zeros",
        }
        shown = "".join(
            f", {name}={value!r}"
            for name, value in options.items()
            if value not in (usual[name], (usual[name],) * len(self._space))
        )
        sizes = f"{self.in_channels}, {self.out_channels}, {self.kernel_size}"
        return f"{sizes}{shown}, {super().extra_repr()}"


class _TransposedConvolution(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        output_padding: Sizes = 0,
        **options: Unpack[ConvolutionOptions],
    ) -> None:
        self.output_padding = per_axis("output_padding", output_padding, len(self._space), 0)
        super().__init__(in_channels, out_channels, kernel_size, **options)
        if any(map(operator.ge, self.output_padding, map(max, self.stride, self.dilation))):
            raise ShapeError(
                f"output_padding {output_padding} must be below the stride or the dilation"
            )

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "output_padding": self.output_padding}

    def _sparsity(self) -> int:
        return math.prod(self.stride)

    def _sum_of_products(
        self, x: Tensor, weight: Tensor, product: Binary, fast: bool | None
    ) -> Tensor:
        options = {**self._options(), "product": product, "fast": fast}
        if not isinstance(self.padding, str) and _MODES[self.padding_mode] == "constant":
            return conv_transpose(x, weight, **options)
        # The mode extends the input far enough to reach every output, and the rest is cut off.
        spans, key = self._spans(), [slice(None)]
        borders = self._borders(map(operator.sub, spans, self.stride))
        reach = [span // step + 1 for span, step in zip(spans, self.stride, strict=True)]
        for axis, (before, after) in enumerate(borders):
            step, last = self.stride[axis], reach[axis] + x.shape[1 + axis] - 1
            stop = last * step + spans[axis] - after + self.output_padding[axis]
            if stop <= reach[axis] * step + before:
                raise ShapeError(
                    f"{type(self).__name__}: padding {self.padding} leaves no output of {x.shape}"
                )
            key.append(slice(reach[axis] * step + before, stop))
        options |= {"padding": 0, "output_padding": 0}
        extended = self._padded(x, zip(reach, reach, strict=True))
        return conv_transpose(extended, weight, **options)[tuple(key)]


class Conv1d(_Convolution):
    """A convolution over one axis, with the channels last.

    It takes `(N, length, in_channels)` to `(N, length', out_channels)`, where channels count
    elements and not reals. `weight` has shape `(*kernel_size, in_channels / groups, out_channels)`.
    With one group, at each position p and for taps t and input channels i:

        y[n, p, o] = bias[o] + sum of x[n, p * stride + t * dilation - padding, i] * weight[t, i, o]

    Nothing is flipped or conjugated. An axis of size s becomes one of size
    `(s + 2 * padding - (kernel_size - 1) * dilation - 1) // stride + 1`.

    Args:
        in_channels: The number of the input's channels.
        out_channels: The number of the result's channels.
        kernel_size: The number of taps along an axis.
        stride: The distance between the starts of adjacent windows.
        padding: How many elements to add at both ends of an axis. "valid" is 0, and "same" adds
            enough to give the input's size divided by the stride, rounded up.
        padding_mode: What the padding holds: "zeros" (the algebra's zero), "edge", "reflect" or
            "circular".
        dilation: The distance between adjacent taps.
        groups: The number of independent blocks of channels. It divides both numbers of channels.
        algebra: The algebra of the elements. One that names no scalar is over float32.
        bias: Whether to add a bias, which starts at the algebra's zero.
        fast: Whether products may use a scheme with fewer real multiplications, as in `gt.matmul`.
            By default the layer follows the precision mode.
        accumulate: A wider scalar to compute in, such as `DoubleFloat`. The result is rounded once.
        side: "right", the default, makes each term `x * w`. "left" makes it `w * x`.
        init: The scale of the normal initial weights. On average a weight multiplies `abs2` by 2 /
            (fan-in + fan-out) for "glorot", 2 / fan-in for "he" and 1 / fan-in for "lecun".
        polar: Whether the initial weights lie at uniform angles from the real line (Parcollet and
            others, 2019). It needs an algebra such as the complex numbers or the quaternions.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra is exact or has no `+`, or if an input is of another algebra.
        ShapeError: If an input has other axes or channels, or is too small for the kernel.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.Conv1d(2, 5, 3, algebra=Quaternion)
    >>> layer.weight.shape, layer(gt.ones((1, 10, 2), layer.algebra)).shape
    ((3, 2, 5), (1, 8, 5))
    """

    _space = ("length",)


class Conv2d(_Convolution):
    """A convolution over two axes, with the channels last.

    It takes `(N, height, width, in_channels)` to `(N, height', width', out_channels)`, where
    channels count elements and not reals. `weight` has shape
    `(*kernel_size, in_channels / groups, out_channels)`. With one group, at each position p and for
    taps t and input channels i:

        y[n, p, o] = bias[o] + sum of x[n, p * stride + t * dilation - padding, i] * weight[t, i, o]

    Nothing is flipped or conjugated. An axis of size s becomes one of size
    `(s + 2 * padding - (kernel_size - 1) * dilation - 1) // stride + 1`. Each size among the
    arguments is one integer, or a tuple with one for each spatial axis.

    Args:
        in_channels: The number of the input's channels.
        out_channels: The number of the result's channels.
        kernel_size: The number of taps along an axis.
        stride: The distance between the starts of adjacent windows.
        padding: How many elements to add at both ends of an axis. "valid" is 0, and "same" adds
            enough to give the input's size divided by the stride, rounded up.
        padding_mode: What the padding holds: "zeros" (the algebra's zero), "edge", "reflect" or
            "circular".
        dilation: The distance between adjacent taps.
        groups: The number of independent blocks of channels. It divides both numbers of channels.
        algebra: The algebra of the elements. One that names no scalar is over float32.
        bias: Whether to add a bias, which starts at the algebra's zero.
        fast: Whether products may use a scheme with fewer real multiplications, as in `gt.matmul`.
            By default the layer follows the precision mode.
        accumulate: A wider scalar to compute in, such as `DoubleFloat`. The result is rounded once.
        side: "right", the default, makes each term `x * w`. "left" makes it `w * x`.
        init: The scale of the normal initial weights. On average a weight multiplies `abs2` by 2 /
            (fan-in + fan-out) for "glorot", 2 / fan-in for "he" and 1 / fan-in for "lecun".
        polar: Whether the initial weights lie at uniform angles from the real line (Parcollet and
            others, 2019). It needs an algebra such as the complex numbers or the quaternions.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra is exact or has no `+`, or if an input is of another algebra.
        ShapeError: If an input has other axes or channels, or is too small for the kernel.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.Conv2d(2, 5, 3, stride=2, padding=1, algebra=Quaternion)
    >>> layer.weight.shape, layer(gt.ones((1, 8, 6, 2), layer.algebra)).shape
    ((3, 3, 2, 5), (1, 4, 3, 5))
    """

    _space = ("height", "width")


class Conv3d(_Convolution):
    """A convolution over three axes, with the channels last.

    It takes `(N, depth, height, width, in_channels)` to
    `(N, depth', height', width', out_channels)`, where channels count elements and not reals.
    `weight` has shape `(*kernel_size, in_channels / groups, out_channels)`. With one group, at each
    position p and for taps t and input channels i:

        y[n, p, o] = bias[o] + sum of x[n, p * stride + t * dilation - padding, i] * weight[t, i, o]

    Nothing is flipped or conjugated. An axis of size s becomes one of size
    `(s + 2 * padding - (kernel_size - 1) * dilation - 1) // stride + 1`. Each size among the
    arguments is one integer, or a tuple with one for each spatial axis.

    Args:
        in_channels: The number of the input's channels.
        out_channels: The number of the result's channels.
        kernel_size: The number of taps along an axis.
        stride: The distance between the starts of adjacent windows.
        padding: How many elements to add at both ends of an axis. "valid" is 0, and "same" adds
            enough to give the input's size divided by the stride, rounded up.
        padding_mode: What the padding holds: "zeros" (the algebra's zero), "edge", "reflect" or
            "circular".
        dilation: The distance between adjacent taps.
        groups: The number of independent blocks of channels. It divides both numbers of channels.
        algebra: The algebra of the elements. One that names no scalar is over float32.
        bias: Whether to add a bias, which starts at the algebra's zero.
        fast: Whether products may use a scheme with fewer real multiplications, as in `gt.matmul`.
            By default the layer follows the precision mode.
        accumulate: A wider scalar to compute in, such as `DoubleFloat`. The result is rounded once.
        side: "right", the default, makes each term `x * w`. "left" makes it `w * x`.
        init: The scale of the normal initial weights. On average a weight multiplies `abs2` by 2 /
            (fan-in + fan-out) for "glorot", 2 / fan-in for "he" and 1 / fan-in for "lecun".
        polar: Whether the initial weights lie at uniform angles from the real line (Parcollet and
            others, 2019). It needs an algebra such as the complex numbers or the quaternions.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra is exact or has no `+`, or if an input is of another algebra.
        ShapeError: If an input has other axes or channels, or is too small for the kernel.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.Conv3d(2, 5, (1, 3, 3), algebra=Quaternion)
    >>> layer.weight.shape, layer(gt.ones((1, 2, 4, 4, 2), layer.algebra)).shape
    ((1, 3, 3, 2, 5), (1, 2, 2, 2, 5))
    """

    _space = ("depth", "height", "width")


class ConvTranspose1d(_TransposedConvolution):
    """A transposed convolution over one axis, with the channels last.

    It takes `(N, length, in_channels)` to `(N, length', out_channels)`, where channels count
    elements and not reals. `weight` has shape `(*kernel_size, in_channels / groups, out_channels)`.
    Each input position p and tap t add `x[n, p, i] * weight[t, i, o]` to the result at
    `p * stride + t * dilation - padding`.

    An axis of size s becomes one of size
    `(s - 1) * stride + (kernel_size - 1) * dilation + 1 - 2 * padding + output_padding`.

    Args:
        in_channels: The number of the input's channels.
        out_channels: The number of the result's channels.
        kernel_size: The number of taps along an axis.
        output_padding: How many elements to add at the far end of each of the result's axes. It
            must be below the stride or the dilation.
        **options: `stride`, `padding`, `padding_mode`, `dilation`, `groups`, `algebra`, `bias`,
            `fast`, `accumulate`, `side`, `init`, `polar` and `device`, as for `Conv1d`. Here
            `padding` is cut from both ends of the result, and "same" gives the input's size times
            the stride. `padding_mode` says how the input continues beyond its ends. For `init="he"`
            and "lecun", the fan-in counts only the taps that reach an output.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.ConvTranspose1d(2, 5, 3, algebra=Quaternion)
    >>> layer(gt.ones((1, 8, 2), layer.algebra)).shape
    (1, 10, 5)
    """

    _space = Conv1d._space


class ConvTranspose2d(_TransposedConvolution):
    """A transposed convolution over two axes, with the channels last.

    It takes `(N, height, width, in_channels)` to `(N, height', width', out_channels)`, where
    channels count elements and not reals. `weight` has shape
    `(*kernel_size, in_channels / groups, out_channels)`. Each input position p and tap t add
    `x[n, p, i] * weight[t, i, o]` to the result at `p * stride + t * dilation - padding`.

    An axis of size s becomes one of size
    `(s - 1) * stride + (kernel_size - 1) * dilation + 1 - 2 * padding + output_padding`. Each size
    among the arguments is one integer, or a tuple with one for each spatial axis.

    Args:
        in_channels: The number of the input's channels.
        out_channels: The number of the result's channels.
        kernel_size: The number of taps along an axis.
        output_padding: How many elements to add at the far end of each of the result's axes. It
            must be below the stride or the dilation.
        **options: `stride`, `padding`, `padding_mode`, `dilation`, `groups`, `algebra`, `bias`,
            `fast`, `accumulate`, `side`, `init`, `polar` and `device`, as for `Conv2d`. Here
            `padding` is cut from both ends of the result, and "same" gives the input's size times
            the stride. `padding_mode` says how the input continues beyond its ends. For `init="he"`
            and "lecun", the fan-in counts only the taps that reach an output.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.ConvTranspose2d(2, 5, 4, stride=2, padding=1, algebra=Quaternion)
    >>> layer(gt.ones((1, 4, 3, 2), layer.algebra)).shape
    (1, 8, 6, 5)
    """

    _space = Conv2d._space


class ConvTranspose3d(_TransposedConvolution):
    """A transposed convolution over three axes, with the channels last.

    It takes `(N, depth, height, width, in_channels)` to
    `(N, depth', height', width', out_channels)`, where channels count elements and not reals.
    `weight` has shape `(*kernel_size, in_channels / groups, out_channels)`. Each input position p
    and tap t add `x[n, p, i] * weight[t, i, o]` to the result at
    `p * stride + t * dilation - padding`.

    An axis of size s becomes one of size
    `(s - 1) * stride + (kernel_size - 1) * dilation + 1 - 2 * padding + output_padding`. Each size
    among the arguments is one integer, or a tuple with one for each spatial axis.

    Args:
        in_channels: The number of the input's channels.
        out_channels: The number of the result's channels.
        kernel_size: The number of taps along an axis.
        output_padding: How many elements to add at the far end of each of the result's axes. It
            must be below the stride or the dilation.
        **options: `stride`, `padding`, `padding_mode`, `dilation`, `groups`, `algebra`, `bias`,
            `fast`, `accumulate`, `side`, `init`, `polar` and `device`, as for `Conv3d`. Here
            `padding` is cut from both ends of the result, and "same" gives the input's size times
            the stride. `padding_mode` says how the input continues beyond its ends. For `init="he"`
            and "lecun", the fan-in counts only the taps that reach an output.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.ConvTranspose3d(2, 5, (1, 3, 3), algebra=Quaternion)
    >>> layer(gt.ones((1, 2, 2, 2, 2), layer.algebra)).shape
    (1, 2, 4, 4, 5)
    """

    _space = Conv3d._space
