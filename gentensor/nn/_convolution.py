"""Convolutional layers and their transposes."""

from __future__ import annotations

from typing import Any, ClassVar

from gentensor._core.tensor import Tensor
from gentensor._ops.convolution import Sizes, conv, conv_transpose, per_axis
from gentensor.algebras import Real
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.errors import ShapeError
from gentensor.nn._weighted import Init, Side, Weighted, positive


class _Convolution(Weighted):
    _space: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        algebra: Any = Real,
        bias: bool = True,
        fast: bool = True,
        accumulate: Any = None,
        side: Side = None,
        init: Init = "glorot",
        device: str | None = None,
    ) -> None:
        rank = len(self._space)
        self.in_channels = positive("in_channels", in_channels)
        self.out_channels = positive("out_channels", out_channels)
        self.kernel_size = per_axis("kernel_size", kernel_size, rank, 1)
        self.stride = per_axis("stride", stride, rank, 1)
        self.padding = per_axis("padding", padding, rank, 0)
        self.dilation = per_axis("dilation", dilation, rank, 1)
        self.groups = positive("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ShapeError(
                f"groups={groups} must divide both in_channels={in_channels} and "
                f"out_channels={out_channels}"
            )
        super().__init__(
            (*self.kernel_size, self.in_channels // groups, self.out_channels),
            groups,
            algebra=algebra,
            bias=bias,
            fast=fast,
            accumulate=accumulate,
            side=side,
            init=init,
            device=device,
        )

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")}

    def forward(self, x: Any) -> Tensor:
        return self._apply(conv, x, ("N", *self._space, self.in_channels), **self._options())

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self._options().items())
        sizes = f"{self.in_channels}, {self.out_channels}, {self.kernel_size}"
        return f"{type(self).__name__}({sizes}{options}, algebra={layout_of(self.algebra)})"


class _TransposedConvolution(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        output_padding: Sizes = 0,
        **options: Any,
    ) -> None:
        self.output_padding = per_axis("output_padding", output_padding, len(self._space), 0)
        super().__init__(in_channels, out_channels, kernel_size, **options)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "output_padding": self.output_padding}

    def forward(self, x: Any) -> Tensor:
        return self._apply(
            conv_transpose, x, ("N", *self._space, self.in_channels), **self._options()
        )


class Conv1d(_Convolution):
    """`gt.conv` plus a bias, on `(N, length, in_channels)`. The other options are `Linear`'s."""

    _space = ("length",)


class Conv2d(_Convolution):
    """`gt.conv` plus a bias, on `(N, height, width, in_channels)`. See `Conv1d`."""

    _space = ("height", "width")


class Conv3d(_Convolution):
    """`gt.conv` plus a bias, on `(N, depth, height, width, in_channels)`. See `Conv1d`."""

    _space = ("depth", "height", "width")


class ConvTranspose1d(_TransposedConvolution):
    """`gt.conv_transpose` plus a bias. It takes `Conv1d`'s options, and `output_padding`."""

    _space = Conv1d._space


class ConvTranspose2d(_TransposedConvolution):
    """`gt.conv_transpose` plus a bias. It takes `Conv2d`'s options, and `output_padding`."""

    _space = Conv2d._space


class ConvTranspose3d(_TransposedConvolution):
    """`gt.conv_transpose` plus a bias. It takes `Conv3d`'s options, and `output_padding`."""

    _space = Conv3d._space
