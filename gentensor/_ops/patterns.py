"""Index patterns: which elements of two operands meet in each element of a contraction.

A pattern relates three tensors, numbered LEFT, RIGHT and RESULT. Seen as a sum over triples of
their elements it is symmetric, so it also says how to compute either gradient from the other two.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gentensor._core.tensor import Tensor
from gentensor._ops.tracing import Traced
from gentensor.kernels.loops import Nest, Shape

LEFT, RIGHT, RESULT = range(3)

Padding: TypeAlias = tuple[tuple[int, int], ...]


class Passes(NamedTuple):
    """Nests over the three tensors that together write each element of one of them once.

    The other two are first padded, by `paddings[n]` before and after each axis.
    """

    nests: Sequence[Nest]
    paddings: dict[int, Padding]


class Pattern(ABC):
    name: str
    shapes: tuple[Shape, Shape, Shape]

    pads_left = False
    """Whether the operation itself pads its left operand, with the algebra's zero."""

    @abstractmethod
    def passes(self, target: int, exact: bool) -> Passes:
        """How to write `target`. Unless `exact`, padding may add terms, which must then vanish."""

    @abstractmethod
    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        """The result from element-wise products and `sum`, which hold every term in memory."""


@lru_cache(maxsize=4096)
def arranged(pattern: Pattern, order: tuple[int, ...], exact: bool) -> Passes:
    """The passes for a kernel whose arrays are indexed like the tensors in `order`, output last."""
    nests, paddings = pattern.passes(order[-1], exact)
    return Passes(
        [Nest(nest.sizes, tuple(nest.accesses[n] for n in order)) for nest in nests], paddings
    )


@lru_cache(maxsize=4096)
def depth_of(pattern: Pattern) -> int:
    """The most terms that one element of the result has."""

    def terms(nest: Nest) -> int:
        kept = {loop for index in nest.accesses[RESULT] for loop, _ in index.steps}
        return math.prod(size for loop, size in enumerate(nest.sizes) if loop not in kept)

    return max(map(terms, pattern.passes(RESULT, exact=True).nests), default=0)
