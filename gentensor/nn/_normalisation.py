"""Normalisation. A variance is a mean of `abs2`, so weights are real and biases are elements."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from gentensor._core import tape
from gentensor._core.axes import as_shape
from gentensor._core.tensor import AlgebraOf, GenTensor, Tensor
from gentensor._data import creation, filling, halves, views
from gentensor._data.options import without_gradient
from gentensor._ops.contracting.einsum import einsum
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import means, spreads
from gentensor._ops.reducing.standardising import divisor_of, standardise, standardised
from gentensor._ops.shaping import ranges
from gentensor._ops.sliding.convolution import Sizes
from gentensor._ops.training import running
from gentensor.algebras import Real
from gentensor.algebras.protocol import epsilon, maximum, sqrt, unit_scale, where
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT32, common_type
from gentensor.linalg._orthogonal import whitening
from gentensor.nn._inputs import check_input, widened_to
from gentensor.nn._module import Preserving
from gentensor.nn._weighted import float_layout, positive

_N = TypeVar("_N", bound="_Norm")

_LEAST_RIDGE = 1e-30
"""Keeps a covariance of zero invertible, where `eps` is 0."""


def _rescaled(x: Value, scale: Node, divisor: Node) -> Value:
    return x * scale / divisor


def _normalised(x: Tensor, axes: tuple[int, ...], eps: float) -> Tensor:
    return standardise(x, axes, eps)[0] if x.size else x.copy()


def _stored_scale_and_divisor(variance: Node, eps: Node) -> tuple[Node, Node]:
    """A running variance that has overflowed gives NaN, where it would make every result 0."""
    root = where(variance == math.inf, math.nan, sqrt(variance + eps))
    scale = unit_scale(root)
    return scale, root * scale


def _blended(old: Value, value: Value | float, momentum: Node) -> Value:
    kept: Value = where(momentum == 1, 0, old * (1 - momentum))
    return kept + value * momentum


def _blended_variance(old: Node, total: Node, scale: Node, count: Node, momentum: Node) -> Value:
    """The batch's share may be in range although its variance is not."""
    return _blended(old, 0, momentum) + total / count * momentum / scale / scale


def _ridge(trace: Node, scale: Node, eps: Node) -> Node:
    """Rounding can leave a singular covariance slightly indefinite, by more than eps."""
    return maximum(maximum(4 * epsilon(trace) * trace, eps * scale * scale), _LEAST_RIDGE)


def _in_float32(forward: Callable[[_N, Tensor], Tensor]) -> Callable[[_N, Any], Tensor]:
    """Halves are normalised as float32, and rounded once."""

    @functools.wraps(forward)
    def with_halves(self: _N, x: Any) -> Tensor:
        x = halves.stacked_if_halves(x)
        given = x._layout.scalar if isinstance(x, GenTensor) else None
        if given is None or not given.is_half:
            return forward(self, x)
        own = (t._layout.scalar for t in (self.weight, self.bias) if t is not None)
        return halves.rounded(forward(self, halves.widened(x)), common_type([given, *own]))

    return with_halves


class _Norm(Preserving):
    def __init__(
        self,
        shape: Sizes,
        eps: float,
        affine: bool,
        bias: bool,
        algebra: AlgebraOf,
        device: str | None,
    ) -> None:
        layout = float_layout(type(self).__name__, algebra, scales=True)
        if not without_gradient("eps", eps) >= 0:
            raise ValueError(f"eps must not be negative, got {eps}")
        self.shape = tuple(positive("a size", size) for size in as_shape(shape))
        self.algebra, self.eps = layout.algebra, float(eps)
        self.weight = (
            filling.ones(self.shape, layout.real.algebra, device=device, requires_grad=True)
            if affine
            else None
        )
        self.bias = (
            filling.zeros(self.shape, self.algebra, device=device, requires_grad=True)
            if affine and bias
            else None
        )

    def _input(self, x: object, *leading: str) -> Tensor:
        like = next((t for t in vars(self).values() if isinstance(t, GenTensor)), None)
        return means.divisible(check_input(self, x, (*leading, "...", *self.shape), like))

    def _affine(self, y: Tensor) -> Tensor:
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias

    def extra_repr(self) -> str:
        return f"{', '.join(map(str, self.shape))}, algebra={layout_of(self.algebra)}"


class BatchNorm(_Norm):
    """Normalises each channel of `(N, ..., channels)` over all the other axes.

    The result is `(x - mean) / sqrt(variance + eps) * weight + bias`. A channel has one real
    variance, the mean of `abs2(x - mean)`, so an element is scaled as a whole. The weight is real,
    and the bias is an element. This one class serves any number of spatial axes.

    Training uses the batch's statistics, and moves `running_mean` and `running_var` toward them by
    PyTorch's rule. After `eval()` the layer uses those two, and a channel whose running variance
    has overflowed gives NaN.

    Args:
        channels: The length of the input's last axis.
        eps: It is added to the variance, under the root.
        momentum: The share of each batch in the running statistics, from 0 to 1.
        affine: Whether to learn a weight, which starts at 1, and a bias, which starts at zero.
        whiten: Whether to make the covariance of each channel's components the identity, except
            along directions whose variance is below `eps` or lost in the rounding of the largest. A
            channel's weight and running variance are then real matrices.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        device: The device of the parameters and the running statistics.

    Raises:
        ShapeError: If a batch in training has fewer than two values for each channel.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> x = gt.tensor([[3 + 4j], [-3 - 4j]], Complex)
    >>> gt.nn.BatchNorm(1, algebra=x.algebra)(x).components.numpy().round(4).tolist()
    [[[0.6, 0.8]], [[-0.6, -0.8]]]
    """

    _statistics = ("running_mean", "running_var")
    """The attributes that `astype` keeps at float32 or wider."""

    def __init__(
        self,
        channels: int,
        *,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        whiten: bool = False,
        algebra: AlgebraOf = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(operator.index(channels), eps, affine, True, algebra, device)
        if momentum is None or not 0 <= without_gradient("momentum", momentum) <= 1:
            raise ValueError(f"momentum must be from 0 to 1, got {momentum}")
        self.momentum, self.whiten, layout = float(momentum), whiten, layout_of(self.algebra)
        real = layout.real.computed.algebra  # A variance soon passes the largest float16.
        self.running_mean = filling.zeros(channels, layout.computed.algebra, device=device)
        self.running_var = filling.ones(channels, real, device=device)
        if whiten:
            self.running_var = self.running_var[:, None, None] * ranges.eye(
                layout.width, real, device=device
            )
            weight = creation.tensor(self.running_var, layout.real.algebra, requires_grad=True)
            self.weight = weight if affine else None

    @_in_float32
    def forward(self, x: Any) -> Tensor:
        x = widened_to(self._input(x, "N"), layout_of(self.algebra).families)
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        if self.training and len(rows) < 2:
            raise ShapeError(
                f"BatchNorm needs two values or more for each channel to train, got shape {x.shape}"
            )
        if self.whiten:
            y = self._whitened(rows)
        elif self.training:
            y, moments = standardise(rows, (0,), self.eps)
            self._follow(moments.centre[0], moments.total[0], moments.scale[0], len(rows))
            y = self._affine(y)
        else:
            units = mapping.apply_for_several(
                _stored_scale_and_divisor, (self.running_var, self.eps)
            )
            y = self._affine(mapping.apply(standardised, (rows, self.running_mean.copy(), *units)))
        return y.reshape(x.shape)

    def _follow(self, mean: Tensor, total: Tensor, scale: Tensor, count: int) -> None:
        """Move the running statistics toward a batch's, from its sum of scaled squares."""
        momentum = without_gradient("momentum", self.momentum)
        with tape.no_grad():
            centre = mapping.apply(_blended, (self.running_mean, mean, momentum))
            variance = mapping.apply(
                _blended_variance, (self.running_var, total, scale, count - 1.0, momentum)
            )
            running.advance(self.running_mean, centre)
            running.advance(self.running_var, variance)

    def _whitened(self, rows: Tensor) -> Tensor:
        """With the covariance l l^T of the scaled deviations, the inverse of l whitens them."""
        if self.training:
            centre, scale = (t[0] for t in spreads.spread_of(rows, (0,), math.sqrt(self.eps)))
        else:
            largest = einsum("cii->ci", self.running_var).max(-1)
            centre = self.running_mean.copy()
            scale, _ = mapping.apply_for_several(_stored_scale_and_divisor, (largest, self.eps))
        centred = mapping.apply(spreads.deviation, (rows, centre, scale))
        layout, scale = centred._layout, scale[:, None, None]
        reals = centred.components.reshape(*centred.shape, layout.width)
        if self.training:
            total = einsum("nci,ncj->cij", reals, reals)
            covariance = total / len(reals)
        else:
            covariance = self.running_var * scale * scale
        trace = einsum("cii->c", covariance.detach())[:, None, None]
        ridge = mapping.apply(_ridge, (trace, scale, self.eps)) * ranges.eye(
            layout.width, reals.algebra, device=reals._device
        )
        matrix = whitening(covariance + ridge)
        y = einsum("cij,ncj->nci", matrix if self.weight is None else self.weight @ matrix, reals)
        y = views.from_components(
            y.reshape(centred.components.shape), layout.over(y._layout.scalar)
        )
        if self.training:
            self._follow(centre, total, scale, len(rows))
        return y if self.bias is None else y + self.bias

    def extra_repr(self) -> str:
        return super().extra_repr() + (", whiten=True" if self.whiten else "")


class LayerNorm(_Norm):
    """Normalises an input of shape `(..., *shape)` over its last axes.

    The result is `(x - mean) / sqrt(variance + eps) * weight + bias`, where the variance is the
    mean of `abs2(x - mean)`. The weight is real, the bias holds elements, and both have `shape`.

    Args:
        shape: The size of the last axis, or the sizes of the last few.
        eps: It is added to the variance, under the root.
        affine: Whether to learn a weight, which starts at 1, and a bias, which starts at zero.
        bias: False leaves out the bias alone.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        device: The device of the parameters.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> x = gt.tensor([4 + 4j, -2 - 4j], Complex)
    >>> gt.nn.LayerNorm(2, algebra=x.algebra)(x).components.numpy().round(4).tolist()
    [[0.6, 0.8], [-0.6, -0.8]]
    """

    def __init__(
        self,
        shape: Sizes,
        *,
        eps: float = 1e-5,
        affine: bool = True,
        bias: bool = True,
        algebra: AlgebraOf = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(shape, eps, affine, bias, algebra, device)

    @_in_float32
    def forward(self, x: Any) -> Tensor:
        x = self._input(x)
        axes = tuple(range(x.ndim - len(self.shape), x.ndim))
        return self._affine(_normalised(x, axes, self.eps))


class GroupNorm(_Norm):
    """Normalises each group of adjacent channels of `(N, ..., channels)`, in each sample.

    The result is `(x - mean) / sqrt(variance + eps) * weight + bias`. The mean, and the variance as
    a mean of `abs2(x - mean)`, are over a group's channels and all the spatial axes. Each channel
    has a real weight, and a bias that is an element.

    Args:
        groups: The number of groups, which must divide `channels`.
        channels: The length of the input's last axis.
        eps: It is added to the variance, under the root.
        affine: Whether to learn a weight, which starts at 1, and a bias, which starts at zero.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        device: The device of the parameters.

    >>> import gentensor as gt
    >>> gt.nn.GroupNorm(2, 4)([[1.0, 3.0, 50.0, 10.0]]).numpy().round(3).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """

    def __init__(
        self,
        groups: int,
        channels: int,
        *,
        eps: float = 1e-5,
        affine: bool = True,
        algebra: AlgebraOf = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(operator.index(channels), eps, affine, True, algebra, device)
        self.groups = positive("groups", groups)
        if channels % groups:
            raise ShapeError(f"GroupNorm's groups={groups} must divide its channels={channels}")

    @_in_float32
    def forward(self, x: Any) -> Tensor:
        x = self._input(x, "N")
        grouped = x.reshape(
            len(x), math.prod(x.shape[1:-1]), self.groups, x.shape[-1] // self.groups
        )
        return self._affine(_normalised(grouped, (1, 3), self.eps).reshape(x.shape))

    def extra_repr(self) -> str:
        return f"{self.groups}, {super().extra_repr()}"


class RMSNorm(_Norm):
    """Divides an input of shape `(..., *shape)` by its root mean square over the last axes.

    The result is `x / sqrt(mean(abs2(x)) + eps) * weight`, with a real weight and no bias.

    Args:
        shape: The size of the last axis, or the sizes of the last few.
        eps: It is added under the root. By default it is the machine epsilon of the layer's scalar,
            or of float32 for a half.
        affine: Whether to learn a weight, which starts at 1.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        device: The device of the parameters.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> x = gt.tensor([3 + 4j, 5j], Complex)
    >>> gt.nn.RMSNorm(2, algebra=x.algebra)(x).components.numpy().round(4).tolist()
    [[0.6, 0.8], [0.0, 1.0]]
    """

    def __init__(
        self,
        shape: Sizes,
        *,
        eps: float | None = None,
        affine: bool = True,
        algebra: AlgebraOf = Real,
        device: str | None = None,
    ) -> None:
        eps = layout_of(algebra, FLOAT32).computed.scalar.epsilon if eps is None else eps
        super().__init__(shape, eps, affine, False, algebra, device)

    @_in_float32
    def forward(self, x: Any) -> Tensor:
        x = self._input(x)
        axes = tuple(range(x.ndim - len(self.shape), x.ndim))
        scale, count = spreads.scale_of(x, axes, math.sqrt(self.eps)), float(math.prod(self.shape))
        divisor = mapping.apply(
            divisor_of, (spreads.squares(x, scale, axes), scale, count, self.eps)
        )
        return self._affine(mapping.apply(_rescaled, (x, scale, divisor)))
