"""Dropout, and the modules that only call a function."""

from __future__ import annotations

import math
from typing import Any, Literal

from gentensor import random
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data.creation import as_tensor
from gentensor._data.options import without_gradient
from gentensor._ops.elementwise import mapping
from gentensor._ops.sliding.convolution import Sizes
from gentensor.algebras.protocol import where
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node
from gentensor.nn import _sizing
from gentensor.nn._module import Preserving


def probability(name: str, p: float) -> float:
    if not 0 <= without_gradient(name, p) <= 1:
        raise ValueError(f"{name} must be a probability, from 0 to 1; got {p}")
    return float(p)


def _kept(x: Value, keep: Node, scale: Node) -> Value:
    return where(keep, x * scale, 0)


@timed
def dropout(x: Data[Element], p: float = 0.5, training: bool = True) -> GenTensor[Element]:
    """Each whole element becomes 0 with probability p, and the rest are divided by 1 - p."""
    t, p = as_tensor(x), probability("p", p)
    if not t._layout.is_vector_space:
        raise AlgebraError(f"dropout scales elements, so {t._layout} must be a gt.VectorSpace")
    if not (training and p):
        return t
    keep = random.bernoulli(t.shape, p=1 - p, device=t.device)
    return mapping.apply(_kept, (t, keep, 1 / (1 - p) if p < 1 else 0.0))


class Dropout(Preserving):
    """`functional.dropout` while training, and nothing after `eval()`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability("p", p)

    def forward(self, x: Any) -> Tensor:
        return dropout(x, self.p, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Flatten(Preserving):
    """`(N, ...)` as `(N, features)`."""

    def forward(self, x: Any) -> Tensor:
        t = as_tensor(x)
        return t.reshape(len(t), math.prod(t.shape[1:]))


class _Pool(Preserving):
    def __init__(self, window: Sizes, stride: Sizes | None = None, *, padding: Sizes = 0) -> None:
        self.window, self.stride, self.padding = window, stride, padding

    def extra_repr(self) -> str:
        return f"{self.window}, stride={self.stride or self.window}, padding={self.padding}"


class MaxPool(_Pool):
    """`functional.max_pool`, on `(N, *space, channels)` with 1 to 3 spatial axes."""

    def forward(self, x: Any) -> Tensor:
        return _sizing.max_pool(x, self.window, self.stride, padding=self.padding)


class AvgPool(_Pool):
    """`functional.avg_pool`, on `(N, *space, channels)` with 1 to 3 spatial axes."""

    def forward(self, x: Any) -> Tensor:
        return _sizing.avg_pool(x, self.window, self.stride, padding=self.padding)


class Upsample(Preserving):
    """`functional.upsample`, on `(N, *space, channels)`."""

    def __init__(
        self, scale: Sizes, *, mode: Literal["nearest", "linear", "thirds"] = "nearest"
    ) -> None:
        self.scale, self.mode = scale, mode

    def forward(self, x: Any) -> Tensor:
        return _sizing.upsample(x, self.scale, mode=self.mode)

    def extra_repr(self) -> str:
        return f"{self.scale}, mode={self.mode!r}"
