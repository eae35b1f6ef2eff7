"""Sums of products over two elements, with one summed axis packed into the bits of words."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import undoing
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import memory
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting.passes import run_passes
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT, Edges, Passes, Pattern
from gentensor._ops.contracting.two_elements import are_all, two_elements_under
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.kernels.programs import bits
from gentensor.kernels.programs.bits import WORD_BITS, Pair
from gentensor.kernels.programs.loops import Access, Index, Nest, Shape, ceil_div, counters

WORDS = layout_for((), bits.WORD.type)

_LEAST_TERMS = 1 << 17
"""A plain product of fewer takes no longer than the launches that would pack its operands."""

_LEAST_BITS = 8
"""A shorter axis would leave the words nearly empty."""

_LEAST_USES = 2
"""The terms for each element of the operands, below which packing is most of the work."""


def _in_words(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], ceil_div(shape[axis], WORD_BITS), *shape[axis + 1 :])


@lru_cache(maxsize=1024)
def _packing_nests(shape: Shape, axis: int) -> list[Nest]:
    """One for the full words, and one for a last word that is not."""
    *loops, bit = counters(len(shape) + 1)
    full, rest = divmod(shape[axis], WORD_BITS)
    nests = []
    for first, words, count in ((0, full, WORD_BITS), (full, 1, rest)):
        if words and count:
            source, target = list(loops), list(loops)
            target[axis] = loops[axis] + first
            source[axis] = target[axis] * WORD_BITS + bit * -1 + (count - 1)
            sizes = (*shape[:axis], words, *shape[axis + 1 :], count)
            nests.append(Nest(sizes, (tuple(source), tuple(target))))
    return nests


def packed(t: Tensor, axis: int, pair: Pair) -> Tensor:
    """Words in which bit j of word w is the element at `32 w + j` along an axis. The rest are 0."""
    order = views.order_in_memory(t)
    t, axis = views.permute_dims(t, order), order.index(axis)
    words = memory.empty(_in_words(t.shape, axis), WORDS, t._device)
    for nest in _packing_nests(t.shape, axis):
        submit(Call(bits.packing(pair), nest, (t,), (words,)))
    return views.permute_dims(words, undoing(order))


class _Axes(NamedTuple):
    """An axis of each operand."""

    left: int
    right: int


class _OnWords(Pattern):
    """A pattern's result, from operands that are packed along `axes`."""

    def __init__(self, whole: Pattern, axes: _Axes, passes: Passes) -> None:
        left, right, result = whole.shapes
        self.name, self.axes, self._passes = whole.name, axes, passes
        self.shapes = _in_words(left, axes.left), _in_words(right, axes.right), result

    def passes(self, target: int, edges: Edges) -> Passes:
        assert target == RESULT
        return self._passes

    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        raise TypeError("words have no gradient")


def _without_single_steps(access: Access, nest: Nest) -> Access:
    """A loop of one point, such as that over a convolution's only group, moves nothing."""
    return tuple(
        Index(index.start, tuple(step for step in index.steps if nest.sizes[step[0]] > 1))
        for index in access
    )


def _axes_along(access: Access, loop: int) -> list[int]:
    return [axis for axis, index in enumerate(access) if loop in dict(index.steps)]


def _plain_sums(pattern: Pattern, passes: Passes, nest: Nest) -> dict[_Axes, int]:
    """The summed loops that run along one whole axis of each operand, by those axes."""
    found, accesses = {}, [_without_single_steps(access, nest) for access in nest.accesses]
    for loop, counter in enumerate(counters(len(nest.sizes))):
        left, right, result = (_axes_along(access, loop) for access in accesses)
        if len(left) != 1 or len(right) != 1 or result:
            continue
        axes = _Axes(*left, *right)
        if all(
            accesses[n][axis] == counter
            and pattern.shapes[n][axis] == nest.sizes[loop]
            and (n not in passes.paddings or passes.paddings[n][axis] == (0, 0))
            for n, axis in zip((LEFT, RIGHT), axes, strict=True)
        ):
            found[axes] = loop
    return found


@lru_cache(maxsize=1024)
def _on_words(pattern: Pattern) -> _OnWords | None:
    """It packs the longest axis that it can. None if that would gain nothing."""
    passes, (left, right, _) = pattern.passes(RESULT, Edges.EXACT), pattern.shapes
    terms = sum(math.prod(nest.sizes) for nest in passes.nests)
    if terms < max(_LEAST_TERMS, _LEAST_USES * (math.prod(left) + math.prod(right))):
        return None
    sums = [_plain_sums(pattern, passes, nest) for nest in passes.nests]
    shared = [axes for axes in sums[0] if all(axes in others for others in sums)]
    axes = max(shared, key=lambda axes: left[axes.left], default=None)
    if axes is None or left[axes.left] < _LEAST_BITS:
        return None
    nests = [
        Nest(_in_words(nest.sizes, loops[axes]), nest.accesses)
        for nest, loops in zip(passes.nests, sums, strict=True)
    ]
    return _OnWords(pattern, axes, passes._replace(nests=nests))


def through_bits(product: Traced, pattern: Pattern, a: Tensor, b: Tensor) -> Tensor | None:
    """The contraction, if its operands have only two elements and it is large enough to gain."""
    elements = two_elements_under(product)
    if elements is None or tape.wanted([a, b]):
        return None
    on_words, (layout,) = _on_words(pattern), product.outputs
    if on_words is None or not all(t._layout is layout and are_all(elements, t) for t in (a, b)):
        return None
    pair, (left, right) = elements.pair, on_words.axes
    inputs = [(LEFT, packed(a, left, pair)), (RIGHT, packed(b, right, pair))]
    return run_passes(bits.along_bits(pair), on_words, inputs, RESULT, layout, exact=True)
