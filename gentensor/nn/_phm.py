"""Parameterised hypercomplex multiplication (Zhang and others, 2021): a table that is learnt."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from gentensor import random
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import filling, views
from gentensor._ops.contracting.einsum import einsum
from gentensor._ops.sliding.convolution import Sizes
from gentensor.algebras import Real
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.errors import ShapeError
from gentensor.nn._convolution import Conv1d, Conv2d, Conv3d
from gentensor.nn._initialisation import Init, mean_gain
from gentensor.nn._inputs import check_input, widened_to
from gentensor.nn._linear import Linear
from gentensor.nn._module import Preserving
from gentensor.nn._weighted import Weighted, float_layout, positive


class _Phm(Preserving):
    """Expands its weights by its table, and has a real layer without parameters do the rest."""

    _real: ClassVar[Callable[..., Weighted]]

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        n: int | None = None,
        algebra: AlgebraOf = Real,
        bias: bool = True,
        init: Init = "glorot",
        device: str | None = None,
        **options: Any,
    ) -> None:
        name = type(self).__name__
        layout = float_layout(name, algebra, scales=True)
        if n is None and layout.width == 1:
            raise TypeError(
                f"{name} needs n=, the dimension of the algebra to learn, or an algebra="
            )
        self.algebra, self.n = layout.algebra, positive("n", layout.width if n is None else n)
        self.in_features = positive("in_features", in_features)
        self.out_features = positive("out_features", out_features)
        reals = [size * layout.width for size in (in_features, out_features)]
        groups = positive("groups", options.get("groups", 1))
        if any(size % (self.n * groups) for size in reals):
            raise ShapeError(
                f"{name}: n={self.n} times groups={groups} must divide each of {reals} reals"
            )
        scalar = layout.real.algebra
        self._layer = type(self)._real(*reals, algebra=scalar, bias=False, device=device, **options)
        shape = self._layer.weight.shape
        del self._layer.weight
        deviation = mean_gain(init, shape, groups) ** 0.5
        self.table = random.normal(
            (self.n,) * 3, scalar, std=self.n**-0.5, device=device, requires_grad=True
        )
        blocks = (*shape[:-2], shape[-2] // self.n, shape[-1] // self.n, self.n)
        self.weight = random.normal(
            blocks, scalar, std=deviation, device=device, requires_grad=True
        )
        self.bias = (
            filling.zeros(out_features, self.algebra, device=device, requires_grad=True)
            if bias
            else None
        )

    def forward(self, x: Any) -> Tensor:
        x = check_input(self, x, (*self._layer._input_shape()[:-1], self.in_features), self.weight)
        x = widened_to(x, layout_of(self.algebra).families)
        layout, (*kernel, rows, columns, n) = x._layout, self.weight.shape
        fast, accumulate = self._layer.fast, self._layer.accumulate
        weight = einsum(
            "...foj,ijk->...fiok", self.weight, self.table, fast=fast, accumulate=accumulate
        )
        bias = None if self.bias is None else self.bias.components.reshape(-1)
        reals = x.components.reshape(*x.shape[:-1], self.in_features * layout.width)
        y = self._layer._affine(reals, weight.reshape(*kernel, rows * n, columns * n), bias)
        y = y.reshape(*y.shape[:-1], self.out_features, *layout.component_shape)
        return views.from_components(y, layout.over(y._layout.scalar))

    def extra_repr(self) -> str:
        sizes = f"{self.in_features}, {self.out_features}, n={self.n}"
        return f"{sizes}, algebra={layout_of(self.algebra)}"


class PHMLinear(_Phm):
    """A dense layer that learns the multiplication table of an algebra (Zhang and others, 2021).

    It takes `(..., in_features)` to `(..., out_features)`. Each n adjacent reals are one element of
    the learnt algebra, whose basis multiplies as `e_i e_j = sum over k of table[i, j, k] e_k`.
    `table` and `weight` are both real parameters. Over the reals, `weight` has shape
    `(in_features / n, out_features / n, n)`, which is n times fewer reals than `Linear` has.

    Args:
        in_features: The number of elements of `algebra` on the input's last axis.
        out_features: The number of such elements on the result's last axis.
        n: The dimension of the algebra to learn. It must divide the numbers of reals in the input's
            and the result's last axes. By default it is the dimension of `algebra`.
        algebra: The algebra of the input and the result. Its own product is not used.
        bias: Whether to add a bias, which starts at zero.
        init: The scale of the initial weights: "glorot", "he" or "lecun", as for `Linear`.
        device: The device of the parameters.
        **options: `fast` and `accumulate`, as for `Linear`.

    >>> import gentensor as gt
    >>> layer = gt.nn.PHMLinear(8, 12, n=4)
    >>> layer.table.shape, layer.weight.shape, layer(gt.ones((5, 8), gt.float32)).shape
    ((4, 4, 4), (2, 3, 4), (5, 12))
    """

    _real = Linear


class _PhmConvolution(_Phm):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        kernel_size: Sizes,
        *,
        n: int | None = None,
        algebra: AlgebraOf = Real,
        **options: Any,
    ) -> None:
        super().__init__(
            in_features, out_features, n=n, algebra=algebra, kernel_size=kernel_size, **options
        )


class PHMConv1d(_PhmConvolution):
    """A `Conv1d` that learns the multiplication table of an algebra, as `PHMLinear` does.

    It takes `(N, length, in_features)`, and gives `out_features` channels. Each n adjacent reals of
    the channels are one element of the learnt algebra. `table` has shape `(n, n, n)`, and over the
    reals `weight` has shape `(*kernel_size, in_features / (groups * n), out_features / n, n)`.

    Args:
        in_features: The number of the input's channels, in elements of `algebra`.
        out_features: The number of the result's channels.
        kernel_size: The number of taps, for all the spatial axes or for each.
        n: The dimension of the algebra to learn. It must divide the numbers of reals in the input's
            and the result's last axes. By default it is the dimension of `algebra`.
        algebra: The algebra of the input and the result. Its own product is not used.
        **options: `stride`, `padding`, `padding_mode`, `dilation`, `groups`, `bias`, `fast`,
            `accumulate`, `init` and `device`, as for `Conv1d`.

    >>> import gentensor as gt
    >>> layer = gt.nn.PHMConv1d(4, 8, 3, n=4)
    >>> layer.weight.shape, layer(gt.ones((1, 10, 4), gt.float32)).shape
    ((3, 1, 2, 4), (1, 8, 8))
    """

    _real = Conv1d


class PHMConv2d(_PhmConvolution):
    """A `Conv2d` that learns the multiplication table of an algebra, as `PHMLinear` does.

    It takes `(N, height, width, in_features)`, and gives `out_features` channels. Each n adjacent
    reals of the channels are one element of the learnt algebra. `table` has shape `(n, n, n)`, and
    over the reals `weight` has shape
    `(*kernel_size, in_features / (groups * n), out_features / n, n)`.

    Args:
        in_features: The number of the input's channels, in elements of `algebra`.
        out_features: The number of the result's channels.
        kernel_size: The number of taps, for all the spatial axes or for each.
        n: The dimension of the algebra to learn. It must divide the numbers of reals in the input's
            and the result's last axes. By default it is the dimension of `algebra`.
        algebra: The algebra of the input and the result. Its own product is not used.
        **options: `stride`, `padding`, `padding_mode`, `dilation`, `groups`, `bias`, `fast`,
            `accumulate`, `init` and `device`, as for `Conv2d`.

    >>> import gentensor as gt
    >>> layer = gt.nn.PHMConv2d(4, 8, 3, n=4)
    >>> layer.weight.shape, layer(gt.ones((1, 6, 6, 4), gt.float32)).shape
    ((3, 3, 1, 2, 4), (1, 4, 4, 8))
    """

    _real = Conv2d


class PHMConv3d(_PhmConvolution):
    """A `Conv3d` that learns the multiplication table of an algebra, as `PHMLinear` does.

    It takes `(N, depth, height, width, in_features)`, and gives `out_features` channels. Each n
    adjacent reals of the channels are one element of the learnt algebra. `table` has shape
    `(n, n, n)`, and over the reals `weight` has shape
    `(*kernel_size, in_features / (groups * n), out_features / n, n)`.

    Args:
        in_features: The number of the input's channels, in elements of `algebra`.
        out_features: The number of the result's channels.
        kernel_size: The number of taps, for all the spatial axes or for each.
        n: The dimension of the algebra to learn. It must divide the numbers of reals in the input's
            and the result's last axes. By default it is the dimension of `algebra`.
        algebra: The algebra of the input and the result. Its own product is not used.
        **options: `stride`, `padding`, `padding_mode`, `dilation`, `groups`, `bias`, `fast`,
            `accumulate`, `init` and `device`, as for `Conv3d`.

    >>> import gentensor as gt
    >>> layer = gt.nn.PHMConv3d(4, 8, 3, n=4)
    >>> layer.weight.shape, layer(gt.ones((1, 4, 4, 4, 4), gt.float32)).shape
    ((3, 3, 3, 1, 2, 4), (1, 2, 2, 2, 8))
    """

    _real = Conv3d
