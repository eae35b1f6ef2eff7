"""Index patterns: which elements of two operands meet in each element of a contraction.

A pattern relates three tensors, numbered LEFT, RIGHT and RESULT. Seen as a sum over triples of
their elements it is symmetric, so it also says how to compute either gradient from the other two.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gentensor._core.tensor import Tensor
from gentensor._engine.tracing import Traced
from gentensor.kernels.programs.loops import Nest, Shape

LEFT, RIGHT, RESULT = range(3)

Padding: TypeAlias = tuple[tuple[int, int], ...]


class Passes(NamedTuple):
    """Nests over the three tensors that, run in order, write every element of one of them.

    The other two are first padded, by `paddings[n]` before and after each axis. If the nests
    `overlap`, each writes some elements of a real zero tensor, and those tensors add up.
    """

    nests: Sequence[Nest]
    paddings: dict[int, Padding]
    overlap: bool = False

    def padded_size(self, number: int, shape: Shape) -> int:
        """The elements of a tensor of that number and shape, with its padding if it has any."""
        widths = self.paddings.get(number, ((0, 0),) * len(shape))
        return math.prod(size + sum(pair) for size, pair in zip(shape, widths, strict=True))


class Edges(Enum):
    """What to do about terms that reach past the edge of a tensor."""

    EXACT = auto()
    """Keep those with the operation's own padding, and add none."""
    PADDED = auto()
    """Pad wherever that makes fewer nests. The terms that it adds must vanish."""
    TRIMMED = auto()
    """Leave them all out, and copy nothing. They must vanish."""


class Pattern(ABC):
    name: str
    shapes: tuple[Shape, Shape, Shape]

    pads_left = False
    """Whether the operation itself pads its left operand, with the algebra's zero."""

    @abstractmethod
    def passes(self, target: int, edges: Edges) -> Passes:
        """How to write `target`."""

    @abstractmethod
    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        """The result from element-wise products and `sum`, which hold every term in memory."""


@lru_cache(maxsize=4096)
def arranged(pattern: Pattern, order: tuple[int, ...], edges: Edges) -> Passes:
    """The passes for a kernel whose arrays are indexed like the tensors in `order`, output last."""
    passes = pattern.passes(order[-1], edges)
    nests = [Nest(nest.sizes, tuple(nest.accesses[n] for n in order)) for nest in passes.nests]
    return passes._replace(nests=nests)


@lru_cache(maxsize=4096)
def depth_of(pattern: Pattern) -> int:
    """The most terms that one element of the result has."""

    def terms(nest: Nest) -> int:
        kept = {loop for index in nest.accesses[RESULT] for loop, _ in index.steps}
        return math.prod(size for loop, size in enumerate(nest.sizes) if loop not in kept)

    return max(map(terms, pattern.passes(RESULT, Edges.EXACT).nests), default=0)
