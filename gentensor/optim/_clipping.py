"""Limits on gradients, applied in place between `backward` and a step."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from gentensor import linalg
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data.free_components import free_parts
from gentensor._data.halves import widened
from gentensor._data.options import without_gradient
from gentensor._ops.grouping.table_rows import Rows, gradient_of
from gentensor._ops.shaping.joining import concat
from gentensor.algebras.protocol import clip, minimum
from gentensor.optim._groups import as_parameters


def _with_gradients(params: Tensor | Iterable[Tensor], limit: float) -> list[Tensor]:
    if not without_gradient("a gradient's limit", limit) >= 0:
        raise ValueError(f"a gradient's limit must not be negative, got {limit}")
    listed = as_parameters([params] if isinstance(params, GenTensor) else params)
    return [t for t in listed if t._grad is not None]


def _parts(t: Tensor) -> list[Tensor]:
    """Views of a gradient's components that are no integer fields. Sparse rows are first merged."""
    gradient = gradient_of(t)
    assert gradient is not None
    if not isinstance(gradient, Rows):
        return free_parts(gradient)
    t._grad = merged = gradient.merged()
    return free_parts(merged.tensors[1])


def _norm(t: Tensor, parts: list[Tensor], norm_type: float) -> Tensor:
    gradient = gradient_of(t)
    if isinstance(gradient, Rows) and norm_type < 0:  # Only such a norm counts the unused rows.
        parts = free_parts(gradient.whole())
    return linalg.norm(widened(_joined(parts)).reshape(-1), norm_type)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else concat(parts, axis=-1)


def clip_grad_value(params: Tensor | Iterable[Tensor], limit: float) -> None:
    """Clamp each real component of the gradients between `-limit` and `limit`, in place.

    Args:
        params: A tensor or several. Those that have no gradient are skipped.
        limit: A number that is not negative.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.clip_grad_value([w], 7)
    >>> w.grad.components.tolist()
    [[6.0, 7.0]]
    """
    for gradient in chain.from_iterable(map(_parts, _with_gradients(params, limit))):
        gradient[...] = clip(gradient, -float(limit), float(limit))


def clip_grad_norm(
    params: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale the gradients down in place, so that together they have at most a given norm.

    Args:
        params: A tensor or several. Those that have no gradient are skipped.
        max_norm: The largest norm to allow, of all the real components as one vector.
        norm_type: The order of the norm, which may be `math.inf`.

    Returns:
        The norm that the gradients had, as a real tensor. For halves it is a float32.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.clip_grad_norm([w], 5).item()
    10.0
    >>> w.grad.components.numpy().round(4).tolist()
    [[3.0, 4.0]]
    """
    listed, norm_type = _with_gradients(params, max_norm), without_gradient("norm_type", norm_type)
    gradients = list(map(_parts, listed))
    norms = [_norm(t, parts, norm_type) for t, parts in zip(listed, gradients, strict=True)]
    total = linalg.norm([norm.to(norms[0].device) for norm in norms] or [0.0], norm_type)
    scale = minimum(float(max_norm) / (total + 1e-6), 1)
    for gradient in chain.from_iterable(gradients):
        gradient *= scale.to(gradient.device)
    return total
