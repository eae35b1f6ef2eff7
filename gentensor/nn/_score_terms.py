"""What turns the dot products of attention into its weights: the scale, masks and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor import random
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, singles, views
from gentensor._engine import memory, tracing
from gentensor._engine.tracing import Traced, Uniform
from gentensor.algebras.protocol import where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs.loops import Shape, ceil_div
from gentensor.kernels.runtime.arrays import dense_strides
from gentensor.kernels.scalar.nodes import Node, constant, select
from gentensor.random._philox import UINT64, philox

DRAWN_AT_ONCE = 4
"""One value of the generator has 128 bits, and each weight takes 32."""

_WORD = 2**32
_KEY = 0x243F6A8885A308D3
"""Any key will do, as the random number that tells one call from another is in the counter."""


def _added(score: Node, mask: Node) -> Node:
    return score + mask


def _hidden_if(score: Node, mask: Node) -> Node:
    return select(mask, -math.inf, score)


def _hidden_unless(score: Node, mask: Node) -> Node:
    return select(mask, score, -math.inf)


def hidden_if_later(score: Node, distance: Node) -> Node:
    return select(distance > 0, -math.inf, score)


class Mask(NamedTuple):
    """Values with an axis for each of the scores', and what one of them makes of a score."""

    values: Tensor
    apply: Callable[[Node, Node], Node]

    @classmethod
    def of(cls, name: str, t: Tensor, real: Layout, *, true_hides: bool) -> Mask:
        if t.algebra is np.bool_:
            return cls(t, _hidden_if if true_hides else _hidden_unless)
        if t._layout.families or not t._layout.scalar.is_float:
            raise AlgebraError(
                f"{name} is booleans that {'hide' if true_hides else 'admit'} keys, or reals to "
                f"add to scores; got {t._layout}"
            )
        return cls(conversion.convert(t, real), _added)


def _times(x: Node, scale: Node) -> Node:
    return x * scale


@lru_cache(maxsize=64)
def _drawing(real: Layout) -> Traced:
    def dropout(place: Node, draw: Node, least: Node, gain: Node) -> object:
        words = philox(constant(_KEY, UINT64), place, draw)
        halves = [half for word in words for half in (word & (_WORD - 1), word >> 32)]
        return plain_vector(DRAWN_AT_ONCE)(*[where(half >= least, gain, 0) for half in halves])

    numbers = Uniform((), UINT64, weak=False), Uniform((), real.scalar, weak=False)
    return tracing.trace(dropout, (memory.INDICES, real.over(UINT64), *numbers))


class Dropout(NamedTuple):
    """The factor of each weight is a function of its place and of `draw`, so none is stored."""

    p: float
    draw: Tensor

    @classmethod
    def fresh(cls, p: float, device: str) -> Dropout:
        return cls(p, random.integers((), np.uint64, high=2**64, device=device))

    def places(self, shape: Shape) -> Tensor:
        """A counter with a number for each few scores of a row."""
        grouped = *shape[:-1], ceil_div(shape[-1], DRAWN_AT_ONCE)
        return memory.counter(grouped, dense_strides(grouped, 1), self.draw._device)

    def kernel(self, places: Tensor, real: Layout) -> tuple[Traced, list[Tensor]]:
        """A map that gives the factors at some places, and its operands."""
        traced = _drawing(real)
        least = memory.on_host(np.array([round(self.p * _WORD)], np.uint64), traced.inputs[2])
        gain = singles.single(1 / (1 - self.p) if self.p < 1 else 0.0, real)
        return traced, [places, self.draw, least, gain]


def in_rows(factors: Tensor, keys: int) -> Tensor:
    """The results of `Dropout.kernel`, as a real for each score."""
    rows = *factors.shape[:-1], factors.shape[-1] * DRAWN_AT_ONCE
    return memory.part(views.reshape(views.plain_components(factors), rows), (..., slice(keys)))


class Terms(NamedTuple):
    """With no `scale`, it is one over the root of the number of terms in a dot product."""

    masks: tuple[Mask, ...] = ()
    is_causal: bool = False
    dropout: Dropout | None = None
    scale: float | None = None

    def scaling(self, query: Tensor) -> tuple[Traced, Tensor]:
        """A map that scales reals, and its second operand."""
        real, count = query._layout, max(1, query.shape[-1])
        scale: float | Fraction = count**-0.5 if self.scale is None else self.scale
        if self.scale is None and real.scalar.wide:
            scale = Fraction(math.isqrt(4**256 // count), 2**256)
        traced = tracing.trace_once(_times, (real, Uniform((), real.scalar, weak=False)))
        return traced, singles.single(scale, real)
