"""Limits on gradients, applied in place between `backward` and a step."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from gentensor import linalg
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data.free_components import free_parts
from gentensor._data.halves import widened
from gentensor._data.options import without_gradient
from gentensor._ops.shaping.joining import concat
from gentensor.algebras.protocol import clip, minimum
from gentensor.optim._groups import as_parameters


def _gradients(params: Tensor | Iterable[Tensor], limit: float) -> list[list[Tensor]]:
    """For each gradient, views of its components that are no integer fields."""
    if not without_gradient("a gradient's limit", limit) >= 0:
        raise ValueError(f"a gradient's limit must not be negative, got {limit}")
    listed = as_parameters([params] if isinstance(params, GenTensor) else params)
    return [free_parts(t.grad) for t in listed if t.grad is not None]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else concat(parts, axis=-1)


def clip_grad_value(params: Tensor | Iterable[Tensor], limit: float) -> None:
    """Clamp each real component of the gradients between `-limit` and `limit`."""
    for gradient in chain.from_iterable(_gradients(params, limit)):
        gradient[...] = clip(gradient, -float(limit), float(limit))


def clip_grad_norm(
    params: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale the gradients down, so that all their components together have at most this norm.

    It gives the norm that they had, which for halves is a float32.
    """
    gradients, norm_type = _gradients(params, max_norm), without_gradient("norm_type", norm_type)
    norms = [linalg.norm(widened(_joined(parts)).reshape(-1), norm_type) for parts in gradients]
    total = linalg.norm([norm.to(norms[0].device) for norm in norms] or [0.0], norm_type)
    scale = minimum(float(max_norm) / (total + 1e-6), 1)
    for gradient in chain.from_iterable(gradients):
        gradient *= scale.to(gradient.device)
    return total
