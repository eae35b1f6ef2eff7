"""Activations and losses. An activation of the reals acts on each component."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._ops import mapping, operands, reductions
from gentensor.algebras.protocol import abs2, where
from gentensor.algebras.protocol.families import map_components
from gentensor.kernels.errors import AlgebraError, ShapeError

__all__ = ["hardtanh", "mse_loss", "relu"]


def _relu(x: Any) -> Any:
    return map_components(lambda c: where(c <= 0, 0, c), x)


def relu(x: Any) -> Tensor:
    """`max(0, c)` for each component c. The gradient at 0 is 0."""
    return mapping.apply(_relu, operands.as_tensors(x))  # type: ignore[no-any-return]


def _hardtanh(x: Any, low: Any, high: Any) -> Any:
    return map_components(lambda c: where(c <= low, low, where(c >= high, high, c)), x)


def hardtanh(x: Any, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Each component clamped to the range. The gradient is 0 at its ends and beyond."""
    if not min_val <= max_val:
        raise ValueError(f"min_val {min_val} must not exceed max_val {max_val}")
    return mapping.apply(_hardtanh, (*operands.as_tensors(x), min_val, max_val))  # type: ignore[no-any-return]


def _loss(term: Callable[[Any, Any], Any], x: Any, target: Any, reduction: str) -> Tensor:
    x, target = operands.as_tensors(x, target)
    if x._layout.families != target._layout.families:
        raise AlgebraError(f"a loss compares like with like, got {x._layout} and {target._layout}")
    if x.shape != target.shape:
        raise ShapeError(
            f"a loss needs a target of the input's shape {x.shape}, got {target.shape}"
        )
    if reduction == "none":
        return mapping.apply(term, (x, target))  # type: ignore[no-any-return]
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    total = reductions.sum_of(term, (x, target), tuple(range(x.ndim)))
    return total / float(x.size) if reduction == "mean" else total


def _squared_error(x: Any, target: Any) -> Any:
    return abs2(1.0 * x - target)  # Integers, such as 8-bit pixels, would wrap around.


@timed
def mse_loss(
    input: Any, target: Any, *, reduction: Literal["mean", "sum", "none"] = "mean"
) -> Tensor:
    """The mean over elements of `abs2(input - target)`, for tensors of one shape and algebra."""
    return _loss(_squared_error, input, target, reduction)
