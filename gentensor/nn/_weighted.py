"""What linear and convolutional layers share: a weight, a bias, and how they meet a value."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from gentensor import random
from gentensor._core.tensor import Tensor
from gentensor._ops import conversion, creation, operands, tracing
from gentensor.algebras.protocol import Algebra
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of, weight_families
from gentensor.kernels import evaluation
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalars import FLOAT32, FLOAT64
from gentensor.nn._module import Module

Side: TypeAlias = Literal["left", "right"] | None
Init: TypeAlias = Literal["glorot", "he", "lecun"]

_GAIN_SAMPLES = 4096


def _on_the_left(x: Any, weight: Any) -> Any:
    return weight * x


def _weighted(x: Any, weight: Any) -> Any:
    return x.weighted(weight)


def _product_for(layout: Layout, side: Side) -> Callable[[Any, Any], Any]:
    if layout.families and layout.families[0].weighted is not Algebra.weighted:
        if side is not None:
            raise AlgebraError(
                f"{layout} says itself how a weight acts, so its layers take no side"
            )
        return _weighted
    if side not in (None, "left", "right"):
        raise ValueError(f"side must be 'left' (w * x) or 'right' (x * w), got {side!r}")
    return _on_the_left if side == "left" else operator.mul


@lru_cache(maxsize=256)
def _gain(
    product: Callable[[Any, Any], Any], values: Layout, weights: Layout
) -> tuple[float, float]:
    """(gain, degree): weights with components of deviation s scale abs2 by gain * s ** degree.

    The sampled weights are whitened, which makes this exact for a bilinear product.
    """
    if not values.is_vector_space:
        return weights.width, 2
    graph = tracing.trace_once(product, (values.over(FLOAT64), weights.over(FLOAT64))).graph
    samples = np.random.default_rng(0).normal(size=(_GAIN_SAMPLES, weights.width))
    samples = np.linalg.qr(samples)[0] * math.sqrt(_GAIN_SAMPLES)
    unit, doubled = (
        float(
            np.square(evaluation.evaluate(graph, np.eye(values.width)[:, None], s * samples)[0])
            .sum(-1)
            .mean()
        )
        for s in (1, 2)
    )
    return (
        (unit, math.log2(doubled / unit)) if 0 < unit < doubled < math.inf else (weights.width, 2)
    )


def positive(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise ShapeError(f"{name} must be a positive whole number, got {value!r}")
    return operator.index(value)


class Weighted(Module):
    """A layer that sums products of its input and a weight of shape `(*kernel, in, out)`."""

    def __init__(
        self,
        shape: tuple[int, ...],
        groups: int,
        *,
        algebra: Any,
        bias: bool,
        fast: bool,
        accumulate: Any,
        side: Side,
        init: Init,
        device: str | None,
    ) -> None:
        layout = layout_of(algebra, FLOAT32)
        weights = layout_for(weight_families(layout.families), layout.scalar)
        if not layout.scalar.is_float:
            raise AlgebraError(f"a layer needs gradients, and so a float scalar; {layout} is exact")
        self.algebra, self.fast, self.accumulate, self.side = layout.algebra, fast, accumulate, side

        fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1] // groups
        targets = {"glorot": 2 / (fan_in + fan_out), "he": 2 / fan_in, "lecun": 1 / fan_in}
        if init not in targets:
            raise ValueError(f"init must be one of {', '.join(targets)}; got {init!r}")
        gain, degree = _gain(_product_for(layout, side), layout, weights)
        deviation = (targets[init] / gain) ** (1 / degree)
        self.weight = random.normal(
            shape, weights.algebra, std=deviation, device=device, requires_grad=True
        )
        self.bias = (
            creation.zeros(shape[-1], self.algebra, device=device, requires_grad=True)
            if bias
            else None
        )

    def _apply(
        self, operation: Callable[..., Tensor], x: Any, expected: tuple[Any, ...], **options: Any
    ) -> Tensor:
        """The layer's output, where `expected` describes the input's shape for an error."""
        layout, x = layout_of(self.algebra), operands.as_tensors(x, self.weight)[0]
        if x._layout.families != layout.families:
            raise AlgebraError(
                f"{type(self).__name__} takes {layout}, got {x._layout}; read components with "
                "gt.asarray(x, algebra), or embed reals with x.astype(algebra)"
            )
        if x.shape[-1:] != expected[-1:] or (expected[0] != "..." and x.ndim != len(expected)):
            raise ShapeError(
                f"{type(self).__name__} takes shape ({', '.join(map(str, expected))}), with the "
                f"channels last and counted in elements; got {x.shape}"
            )
        product = tracing.Pure(_product_for(layout, self.side))

        def affine(x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
            y = operation(
                x, weight, product=product, fast=self.fast and not self.accumulate, **options
            )
            return y + bias[0] if bias else y

        tensors = [t for t in (x, self.weight, self.bias) if t is not None]
        return (
            conversion.accumulating(self.accumulate, affine, *tensors)
            if self.accumulate
            else affine(*tensors)
        )
