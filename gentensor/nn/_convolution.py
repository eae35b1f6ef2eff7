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
    """`gt.conv` plus a bias, from `(N, length, in_channels)` to `(N, new length, out_channels)`.

    `weight` is `(*kernel_size, in_channels / groups, out_channels)`. With `padding="same"`, the
    length is divided by the stride and rounded up. `padding_mode` is "zeros", "edge", "reflect" or
    "circular". The other options are `Linear`'s.
    """

    _space = ("length",)


class Conv2d(_Convolution):
    """`gt.conv` plus a bias, on `(N, height, width, in_channels)`. See `Conv1d`."""

    _space = ("height", "width")


class Conv3d(_Convolution):
    """`gt.conv` plus a bias, on `(N, depth, height, width, in_channels)`. See `Conv1d`."""

    _space = ("depth", "height", "width")


class ConvTranspose1d(_TransposedConvolution):
    """`gt.conv_transpose` plus a bias, on `(N, length, in_channels)`.

    It gives `out_channels` channels, of length
    `(length - 1) * stride + (kernel_size - 1) * dilation + 1 - 2 * padding + output_padding`. With
    `padding="same"`, the length is multiplied by the stride. `padding_mode` says how the input goes
    on beyond its ends. The weight's shape and the other options are `Conv1d`'s.
    """

    _space = Conv1d._space


class ConvTranspose2d(_TransposedConvolution):
    """`gt.conv_transpose` plus a bias, on `(N, height, width, in_channels)`.

    Each spatial axis changes as in `ConvTranspose1d`, whose options it takes.
    """

    _space = Conv2d._space


class ConvTranspose3d(_TransposedConvolution):
    """`gt.conv_transpose` plus a bias, on `(N, depth, height, width, in_channels)`.

    Each spatial axis changes as in `ConvTranspose1d`, whose options it takes.
    """

    _space = Conv3d._space
