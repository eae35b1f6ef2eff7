"""Normalisation. A variance is a mean of `abs2`, so weights are real and biases are elements."""

from __future__ import annotations

import math
import operator
from typing import Any

from gentensor import linalg
from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import creation, mapping, operands, ranges, reductions, views
from gentensor._ops.convolution import Sizes
from gentensor._ops.einsum import einsum
from gentensor._ops.options import without_gradient
from gentensor.algebras import Real
from gentensor.algebras.protocol import abs2, epsilon, maximum, sqrt
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalars import FLOAT32
from gentensor.nn._module import Preserving
from gentensor.nn._weighted import check_input, float_layout, positive


def _standardised(x: Any, mean: Any, variance: Any, eps: Any) -> Any:
    return (x - mean) / sqrt(variance + eps)


def _normalised(x: Tensor, axes: tuple[int, ...], eps: float) -> Tensor:
    moments = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return mapping.apply(_standardised, (x, *moments, eps))  # type: ignore[no-any-return]


class _Norm(Preserving):
    def __init__(
        self, shape: Sizes, eps: float, affine: bool, bias: bool, algebra: Any, device: str | None
    ) -> None:
        layout = float_layout(type(self).__name__, algebra, scales=True)
        if not without_gradient("eps", eps) >= 0:
            raise ValueError(f"eps must not be negative, got {eps}")
        self.shape = tuple(positive("a size", size) for size in operands.as_shape(shape))
        self.algebra, self.eps = layout.algebra, float(eps)
        options: Any = {"device": device, "requires_grad": True}
        self.weight = creation.ones(self.shape, layout.real.algebra, **options) if affine else None
        self.bias = creation.zeros(self.shape, self.algebra, **options) if affine and bias else None

    def _input(self, x: Any, *leading: str) -> Tensor:
        like = next((t for t in vars(self).values() if isinstance(t, GenTensor)), None)
        return reductions.divisible(check_input(self, x, (*leading, "...", *self.shape), like))

    def _affine(self, y: Tensor) -> Tensor:
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias

    def extra_repr(self) -> str:
        return f"{', '.join(map(str, self.shape))}, algebra={layout_of(self.algebra)}"


class BatchNorm(_Norm):
    """Normalises each channel of `(N, ..., channels)` over all the other axes.

    A channel has one variance. With `whiten`, it has the whole covariance of its components, which
    becomes the identity, and its weight is a real matrix. After `eval()` the running statistics
    serve, which follow PyTorch's rule.
    """

    def __init__(
        self,
        channels: int,
        *,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        whiten: bool = False,
        algebra: Any = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(operator.index(channels), eps, affine, True, algebra, device)
        if momentum is None or not 0 <= without_gradient("momentum", momentum) <= 1:
            raise ValueError(f"momentum must be from 0 to 1, got {momentum}")
        self.momentum, self.whiten, layout = float(momentum), whiten, layout_of(self.algebra)
        self.running_mean = creation.zeros(channels, self.algebra, device=device)
        self.running_var = creation.ones(channels, layout.real.algebra, device=device)
        if whiten:
            self.running_var = self.running_var[:, None, None] * ranges.eye(
                layout.width, layout.real.algebra, device=device
            )
            self.weight = creation.tensor(self.running_var, requires_grad=True) if affine else None

    def forward(self, x: Any) -> Tensor:
        x = self._input(x, "N")
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        if self.training and len(rows) < 2:
            raise ShapeError(
                f"BatchNorm needs two values or more for each channel to train, got shape {x.shape}"
            )
        mean = rows.mean(0) if self.training else self.running_mean.copy()
        if self.whiten:
            y, variance = self._whitened(rows - mean)
        else:
            variance = rows.var(0) if self.training else self.running_var.copy()
            y = self._affine(mapping.apply(_standardised, (rows, mean, variance, self.eps)))
        if self.training:
            momentum = without_gradient("momentum", self.momentum)
            with tape.no_grad():
                self.running_mean += momentum * (mean - self.running_mean)
                self.running_var += momentum * (
                    variance * (len(rows) / (len(rows) - 1)) - self.running_var
                )
        return y.reshape(x.shape)

    def _whitened(self, centred: Tensor) -> tuple[Tensor, Tensor]:
        """With the covariance l l^T, the inverse of l whitens."""
        layout = centred._layout
        reals = centred.components.reshape(*centred.shape, layout.width)
        covariance = (
            einsum("nci,ncj->cij", reals, reals) / len(reals)
            if self.training
            else self.running_var.copy()
        )
        # Rounding can leave a singular covariance slightly indefinite, by more than eps.
        rounding = 4 * epsilon(covariance) * einsum("cii->c", covariance.detach())[:, None, None]
        ridge = maximum(rounding, max(self.eps, 1e-30)) * ranges.eye(
            layout.width, reals.algebra, device=reals._device
        )
        matrix = linalg.inv(linalg.cholesky(covariance + ridge))
        y = einsum("cij,ncj->nci", matrix if self.weight is None else self.weight @ matrix, reals)
        y = views.from_components(
            y.reshape(centred.components.shape), layout.over(y._layout.scalar)
        )
        return y if self.bias is None else y + self.bias, covariance

    def extra_repr(self) -> str:
        return super().extra_repr() + ", whiten=True" * self.whiten


class LayerNorm(_Norm):
    """Normalises each subtensor on the last axes of `(..., *shape)`."""

    def __init__(
        self,
        shape: Sizes,
        *,
        eps: float = 1e-5,
        affine: bool = True,
        bias: bool = True,
        algebra: Any = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(shape, eps, affine, bias, algebra, device)

    def forward(self, x: Any) -> Tensor:
        return self._affine(
            _normalised(self._input(x), tuple(range(-len(self.shape), 0)), self.eps)
        )


class GroupNorm(_Norm):
    """Normalises each group of adjacent channels of `(N, ..., channels)`, for each n apart."""

    def __init__(
        self,
        groups: int,
        channels: int,
        *,
        eps: float = 1e-5,
        affine: bool = True,
        algebra: Any = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(operator.index(channels), eps, affine, True, algebra, device)
        self.groups = positive("groups", groups)
        if channels % groups:
            raise ShapeError(f"GroupNorm's groups={groups} must divide its channels={channels}")

    def forward(self, x: Any) -> Tensor:
        x = self._input(x, "N")
        grouped = x.reshape(
            len(x), math.prod(x.shape[1:-1]), self.groups, x.shape[-1] // self.groups
        )
        return self._affine(_normalised(grouped, (1, 3), self.eps).reshape(x.shape))

    def extra_repr(self) -> str:
        return f"{self.groups}, {super().extra_repr()}"


class RMSNorm(_Norm):
    """Divides by the root of the mean `abs2` over the last axes. `eps` defaults to the scalar's."""

    def __init__(
        self,
        shape: Sizes,
        *,
        eps: float | None = None,
        affine: bool = True,
        algebra: Any = Real,
        device: str | None = None,
    ) -> None:
        eps = layout_of(algebra, FLOAT32).scalar.epsilon if eps is None else eps
        super().__init__(shape, eps, affine, False, algebra, device)

    def forward(self, x: Any) -> Tensor:
        x = self._input(x)
        square = reductions.mean(abs2(x), tuple(range(-len(self.shape), 0)), keepdims=True)
        return self._affine(mapping.apply(_standardised, (x, 0, square, self.eps)))
