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
    """Sets each whole element to 0 with probability p, and divides the others by `1 - p`.

    Args:
        x: A tensor of reals or of a `gt.VectorSpace`.
        p: The probability of dropping an element, from 0 to 1.
        training: If it is False, x is returned as it is.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import dropout
    >>> y = dropout(gt.tensor([1 + 1j] * 100, Complex), 0.5)
    >>> sorted({tuple(pair) for pair in y.components.tolist()})
    [(0.0, 0.0), (2.0, 2.0)]
    """
    t, p = as_tensor(x), probability("p", p)
    if not t._layout.is_vector_space:
        raise AlgebraError(f"dropout scales elements, so {t._layout} must be a gt.VectorSpace")
    if not (training and p):
        return t
    keep = random.bernoulli(t.shape, p=1 - p, device=t.device)
    return mapping.apply(_kept, (t, keep, 1 / (1 - p) if p < 1 else 0.0))


class Dropout(Preserving):
    """In training, sets each whole element to 0 with probability p, and scales up the others.

    The others are divided by `1 - p`. After `eval()` the layer returns its input as it is. The
    random numbers come from `gt.random`.

    Args:
        p: The probability of dropping an element, from 0 to 1.

    >>> import gentensor as gt
    >>> layer = gt.nn.Dropout(0.5)
    >>> sorted(set(layer(gt.ones(100)).tolist()))
    [0.0, 2.0]
    >>> layer.eval()(gt.ones(3)).tolist()
    [1.0, 1.0, 1.0]
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability("p", p)

    def forward(self, x: Any) -> Tensor:
        return dropout(x, self.p, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Flatten(Preserving):
    """Reshapes `(N, ...)` to `(N, features)`. Elements stay whole.

    The features of an image go by height, width and channel, since the channels are last.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.nn.Flatten()(gt.zeros((5, 4, 4, 2), Quaternion)).shape
    (5, 32)
    """

    def forward(self, x: Any) -> Tensor:
        t = as_tensor(x)
        return t.reshape(len(t), math.prod(t.shape[1:]))


class _Pool(Preserving):
    def __init__(self, window: Sizes, stride: Sizes | None = None, *, padding: Sizes = 0) -> None:
        self.window, self.stride, self.padding = window, stride, padding

    def extra_repr(self) -> str:
        return f"{self.window}, stride={self.stride or self.window}, padding={self.padding}"


class MaxPool(_Pool):
    """Picks the largest element of each window of `(N, *space, channels)`, with 1 to 3 axes.

    Reals are compared by value, and other elements by `gt.magnitude`, so an element is kept whole.
    The first of a tie wins.

    Args:
        window: The window's size, for all the spatial axes or for each.
        stride: The distance between the starts of adjacent windows. By default it is `window`.
        padding: How far windows may reach beyond both ends of an axis, at most half a window.

    >>> import gentensor as gt
    >>> gt.nn.MaxPool(2)([[[1.0], [-5.0], [2.0], [3.0]]]).tolist()
    [[[1.0], [3.0]]]
    """

    def forward(self, x: Any) -> Tensor:
        return _sizing.max_pool(x, self.window, self.stride, padding=self.padding)


class AvgPool(_Pool):
    """Takes the mean of each window of `(N, *space, channels)`, with 1 to 3 spatial axes.

    Padding counts as zeros in the mean.

    Args:
        window: The window's size, for all the spatial axes or for each.
        stride: The distance between the starts of adjacent windows. By default it is `window`.
        padding: How far windows may reach beyond both ends of an axis, at most half a window.

    >>> import gentensor as gt
    >>> gt.nn.AvgPool(2)([[[1.0], [-5.0], [2.0], [3.0]]]).tolist()
    [[[-2.0], [2.5]]]
    """

    def forward(self, x: Any) -> Tensor:
        return _sizing.avg_pool(x, self.window, self.stride, padding=self.padding)


class Upsample(Preserving):
    """Makes each of the 1 to 3 spatial axes of `(N, *space, channels)` `scale` times as long.

    Args:
        scale: A whole factor, for all the spatial axes or for each.
        mode: "nearest" repeats each element. "linear" interpolates between the centres of pixels
            along every axis, as PyTorch does with `align_corners=False`. "thirds", for a scale of
            2, takes two parts of the nearest element and one of the next nearest.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.nn.Upsample(2)(gt.zeros((1, 4, 3, 8), Quaternion)).shape
    (1, 8, 6, 8)
    """

    def __init__(
        self, scale: Sizes, *, mode: Literal["nearest", "linear", "thirds"] = "nearest"
    ) -> None:
        self.scale, self.mode = scale, mode

    def forward(self, x: Any) -> Tensor:
        return _sizing.upsample(x, self.scale, mode=self.mode)

    def extra_repr(self) -> str:
        return f"{self.scale}, mode={self.mode!r}"
