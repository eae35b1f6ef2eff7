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
        *sizes: Sizes,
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
        self._layer = type(self)._real(
            *reals, *sizes, algebra=scalar, bias=False, device=device, **options
        )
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
    """`Linear` over an algebra of dimension n that is learnt: `PHMLinear(in, out, n=4)`.

    It takes `(..., in)` to `(..., out)`. Each n adjacent reals are one element, and
    `e_i e_j = sum_k table[i, j, k] e_k`. The weight is `(in / n, out / n, n)`. With `algebra=`, the
    features count that algebra's elements, and n is by default its dimension; its own product is
    not used.
    """

    _real = Linear


class PHMConv1d(_Phm):
    """`Conv1d` with a table that is learnt: `PHMConv1d(in, out, kernel_size, n=4)`.

    It takes `(N, length, in)`. The weight is `(*kernel_size, in / (groups * n), out / n, n)`. See
    `PHMLinear`.
    """

    _real = Conv1d


class PHMConv2d(_Phm):
    """`Conv2d` with a table that is learnt: `PHMConv2d(in, out, kernel_size, n=4)`.

    It takes `(N, height, width, in)`. The weight is
    `(*kernel_size, in / (groups * n), out / n, n)`. See `PHMLinear`.
    """

    _real = Conv2d


class PHMConv3d(_Phm):
    """`Conv3d` with a table that is learnt: `PHMConv3d(in, out, kernel_size, n=4)`.

    It takes `(N, depth, height, width, in)`. The weight is
    `(*kernel_size, in / (groups * n), out / n, n)`. See `PHMLinear`.
    """

    _real = Conv3d
