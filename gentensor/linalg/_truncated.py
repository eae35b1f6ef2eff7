"""A singular value decomposition that is cut at a rank, and how its subspaces follow the matrix.

Nothing here divides by the gap between two values that are both kept, so they may coincide.
"""

from __future__ import annotations

from typing import NamedTuple, SupportsFloat

from gentensor._core.tensor import Tensor
from gentensor._data import conversion, filling
from gentensor._data.options import without_gradient
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.reducing.spreads import vector_length
from gentensor.algebras.protocol import clip, isfinite, unit_scale, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.scalar.scalars import ScalarType
from gentensor.linalg._series import adjoint, values_of
from gentensor.linalg._spectral import svd

_SCALES = 2.0**-32, 2.0**64
"""These make room for any norm, and for subnormals. More would lose small entries or gradients."""


def as_tolerance(name: str, value: SupportsFloat | None) -> float | None:
    if value is None:
        return None
    tolerance = float(without_gradient(name, value))
    if not tolerance >= 0:
        raise ValueError(f"{name} must be 0 or more, got {value!r}")
    return tolerance


def _largest(sizes: Tensor) -> Tensor:
    if not sizes.size:
        return filling.zeros((*sizes.shape[:-2], 1, 1), sizes.algebra, device=sizes._device)
    return ordering.max(sizes, (-2, -1), keepdims=True)


def _scale(a: Tensor) -> Tensor:
    if not a.size:
        return filling.ones((*a.shape[:-2], 1, 1), a._layout.real.algebra, device=a._device)
    scale: Tensor = clip(ordering.min(unit_scale(a), (-2, -1), keepdims=True), *_SCALES)
    return scale


class Truncated(NamedTuple):
    """The matrices times `scale` are `(u * values) @ v.H`. All of it is off the tape."""

    u: Tensor
    values: Tensor
    """A row `(..., 1, k)`, as `is_kept` is."""
    v: Tensor
    is_kept: Tensor
    scale: Tensor

    @property
    def reciprocals(self) -> Tensor:
        """Of the values that are kept, and 0 for the others."""
        found: Tensor = where(self.is_kept, 1 / self.values, 0)
        return found

    def vectors(self, layout: Layout) -> tuple[Tensor, Tensor]:
        """The k columns of u and v that have values, in an algebra that may carry derivatives."""
        k = self.values.shape[-1]
        u, v = (conversion.convert(t[..., :k], layout) for t in (self.u, self.v))
        return u, v


def truncated(
    name: str,
    a: Tensor,
    stored: ScalarType,
    atol: float | None = None,
    rtol: float | None = None,
    *,
    full: bool = False,
) -> Truncated:
    """Keep the values above `atol + rtol * largest`. By default, as `matrix_rank` does."""
    if not statistics.all(isfinite(a.detach())):
        raise ValueError(f"{name} needs finite entries, and got an infinity or NaN")
    a = values_of(a)
    scale = _scale(a)
    u, values, vh = svd(a * scale, full)
    values = values[..., None, :]
    usual = max(a.shape[-2:]) * a._layout.scalar.epsilon
    least = _largest(values) * (usual if rtol is None else min(rtol, 1.0))
    if rtol is None and stored.is_half:  # Rounding the entries moves no value by more than this.
        least = least + vector_length(values, (-1,)) * (stored.epsilon / 2)
    if atol:
        least = least + scale * atol
    return Truncated(u, values, vh.H, values > least, scale)


class Moved(NamedTuple):
    """The kept columns of u and v span the kept subspaces again once `du` and `dv` are added."""

    u: Tensor
    v: Tensor
    du: Tensor
    dv: Tensor
    image: Tensor
    """The change of `a @ v`."""


def moved(parts: Truncated, order: int, change: Tensor) -> Moved:
    """Each round corrects the subspaces by what the matrix maps out of them, and gains an order."""
    values, reciprocals, change = parts.values, parts.reciprocals, change * parts.scale
    all_u, all_v = parts.vectors(change._layout)
    u, v = (where(parts.is_kept, t, 0) for t in (all_u, all_v))
    dropped = where(parts.is_kept, 0, values)
    ratios = dropped.mT * reciprocals
    weights = ratios / (1 - ratios * ratios)

    def stray(image: Tensor, own: Tensor, shift: Tensor) -> Tensor:
        """The part of an image that lies outside the span of `own + shift`."""
        return image - (own + shift) @ (adjoint(own) @ image) - shift * values

    du, dv = 0 * u, 0 * v
    image, coimage = change @ v, adjoint(change) @ u
    for _ in range(order):
        left, right = stray(image, u, du), stray(coimage, v, dv)
        of_left, of_right = adjoint(all_u) @ left, adjoint(all_v) @ right
        du = du + (left + all_u @ (weights * (ratios * of_left + of_right))) * reciprocals
        dv = dv + (right + all_v @ (weights * (ratios * of_right + of_left))) * reciprocals
        if order > 1:
            image = change @ (v + dv) + (all_u * dropped) @ (adjoint(all_v) @ dv)
            coimage = adjoint(change) @ (u + du) + (all_v * dropped) @ (adjoint(all_u) @ du)
    return Moved(u, v, du, dv, image)
