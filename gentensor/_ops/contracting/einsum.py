"""Sums of products written with a label for each axis."""

from __future__ import annotations

import itertools
import operator
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from gentensor._core.precision import is_fast
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import conversion, halves, maps, views
from gentensor._data.creation import as_tensors
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting import contraction
from gentensor._ops.contracting.patterns import Edges, Passes, Pattern
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import shapes
from gentensor.algebras.protocol.proofs import SUMS_OF_PRODUCTS, holds
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Index, Nest, Shape, counters
from gentensor.kernels.scalar.scalars import common_type

Label: TypeAlias = str | int
Labels: TypeAlias = tuple[Label, ...]


class _Labelled(Pattern):
    name = "einsum"

    def __init__(self, labels: tuple[Labels, Labels, Labels], left: Shape, right: Shape) -> None:
        sizes = _sizes([(labels[0], left), (labels[1], right)])
        self.shapes, self._labels = (left, right, tuple(sizes[x] for x in labels[2])), labels
        loops = dict(zip(sizes, counters(len(sizes)), strict=True))
        accesses = (
            tuple(
                loops[x] if size == sizes[x] else Index()
                for x, size in zip(own, shape, strict=True)
            )
            for own, shape in zip(labels, self.shapes, strict=True)
        )
        self._nest = Nest(tuple(sizes.values()), tuple(accesses))

    def passes(self, target: int, edges: Edges) -> Passes:
        return Passes([self._nest], {})

    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        spread, summed = _side_by_side(self._labels, a, b)
        return reductions.sum(maps.broadcast(product, spread), summed)


_pattern = lru_cache(maxsize=1024)(_Labelled)


def _sizes(labelled: Iterable[tuple[Labels, Shape]]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for labels, shape in labelled:
        for label, size in zip(labels, shape, strict=True):
            if size != 1 and sizes.get(label, 1) not in (1, size):
                name = f"label {label!r}" if isinstance(label, str) else "a shared axis"
                raise ShapeError(
                    f"{name} has size {sizes[label]} in one place and {size} in another"
                )
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    return sizes


def _arranged(t: Tensor, own: Labels, wanted: Labels) -> Tensor:
    """A view with an axis for each wanted label: of size 1, where it has none of its own."""
    t = views.permute_dims(t, [own.index(x) for x in wanted if x in own])
    return t[*(slice(None) if x in own else None for x in wanted)]


def _side_by_side(
    labels: Sequence[Labels], *tensors: Tensor
) -> tuple[list[Tensor], tuple[int, ...]]:
    """Views that broadcast together, with the result's axes first, and the axes to sum."""
    *inputs, result = labels
    every = tuple(dict.fromkeys(itertools.chain(result, *inputs)))
    spread = [_arranged(t, own, every) for t, own in zip(tensors, inputs, strict=True)]
    return spread, tuple(range(len(result), len(every)))


def _pair(labels: tuple[Labels, Labels, Labels], a: Tensor, b: Tensor, fast: bool) -> Tensor:
    pattern, (left, right, result) = _pattern(labels, a.shape, b.shape), map(set, labels)
    if left | right == result:
        (first, second), _ = _side_by_side(labels, a, b)
        return first * second
    if result <= left & right and a._layout.scalar.is_float:  # A register tile would reuse nothing.
        return reductions.sum_of(operator.mul, *_side_by_side(labels, a, b))
    return contraction.contract(pattern, a, b, None, fast, None)


def _without_repeats(t: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            first, second = [n for n, x in enumerate(labels) if x == label][:2]
            if t.shape[first] != t.shape[second]:
                raise ShapeError(f"label {label!r} repeats on axes of different sizes in {t.shape}")
            t = shapes.diagonal(t, 0, first, second)
            labels = (*(x for n, x in enumerate(labels) if n not in (first, second)), label)
    return t, labels


def contracted(
    tensors: Sequence[Tensor],
    labels: Sequence[Labels],
    result: Labels,
    fast: bool | None = None,
    accumulate: AlgebraOf = None,
) -> Tensor:
    """The factors multiplied from left to right, and summed over the labels not in `result`."""
    fast = is_fast(fast)
    if accumulate is not None:
        return conversion.accumulating(
            accumulate, lambda *x: contracted(x, labels, result, fast=False), *tensors
        )
    _sizes(zip(labels, (t.shape for t in tensors), strict=True))
    scalar = common_type(t._layout.scalar for t in tensors)
    if len(tensors) > 2:  # The first products would otherwise wrap or round in a narrower type.
        tensors = [conversion.convert(t, t._layout.over(scalar.computed)) for t in tensors]
    (total, own), *rest = map(_without_repeats, tensors, labels)
    if not rest:
        (spread,), summed = _side_by_side([own, result], total)
        return reductions.sum(spread, summed) if summed else spread.forward()
    for n, (factor, theirs) in enumerate(rest, 1):
        kept = tuple(dict.fromkeys(own + theirs))
        if n == len(rest):
            kept = result
        elif all(holds(SUMS_OF_PRODUCTS, t._layout) for t in tensors):
            # Only then may a sum be taken before the later factors multiply its terms.
            needed = set(itertools.chain(result, *(later for _, later in rest[n:])))
            kept = tuple(x for x in kept if x in needed)
        total, own = _pair((own, theirs, kept), total, factor, fast), kept
    return halves.rounded(total, scalar)


def _labels_of(text: str, rank: int) -> Labels:
    """Letters, and for the axes of `...` their distances from the last of them."""
    before, dots, after = text.partition("...")
    if stray := set(before + after) - set(string.ascii_letters):
        raise ValueError(
            f"subscripts are letters and at most one ... each; got {min(stray)!r} in {text!r}"
        )
    spare = rank - len(before + after)
    if spare < 0 or (spare and not dots):
        raise ShapeError(f"the subscripts {text!r} do not fit an operand with {rank} axes")
    return (*before, *range(-spare, 0), *after)


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    if not isinstance(subscripts, str):
        raise TypeError(
            f"einsum takes subscripts first, such as 'ij,jk->ik'; got {type(subscripts).__name__}"
        )
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(terms := given.split(",")) != len(ranks):
        raise ShapeError(f"{subscripts!r} is for {len(terms)} operands, got {len(ranks)}")
    labels = list(map(_labels_of, terms, ranks))
    counts = Counter(itertools.chain(*labels))
    spare = sum(isinstance(label, int) for label in counts)
    if not arrow:
        wanted = "..." + "".join(
            sorted(x for x, n in counts.items() if isinstance(x, str) and n == 1)
        )
    elif spare and "..." not in wanted:
        raise ShapeError(f"the result of {subscripts!r} needs ... for the axes that ... stands for")
    result = _labels_of(wanted, len(wanted.replace("...", "")) + spare)
    if len(set(result)) < len(result) or not counts.keys() >= set(result):
        raise ValueError(
            f"the result of {subscripts!r} must name labels of the operands, each once"
        )
    return labels, result


@timed
def einsum(
    subscripts: str, /, *tensors: object, fast: bool | None = None, accumulate: AlgebraOf = None
) -> Tensor:
    """A sum of products in NumPy's notation, such as "bij,bjk->bik".

    Factors multiply from left to right as they are written, since the algebra need not commute. The
    operands are never reordered, so put the cheap products first.

    Args:
        subscripts: A letter for each axis of each operand, with `...` for any further axes. The
            letters after `->` are the result's axes, and the others are summed. Without `->`, the
            result has the letters that occur once, in alphabetical order.
        *tensors: The operands.
        fast: Whether to use a scheme with fewer real products, as for `gt.matmul`.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end.

    Raises:
        ShapeError: If the subscripts do not fit the operands, or a letter has two sizes.

    >>> import gentensor as gt
    >>> gt.einsum("ij,j->i", [[1j, 2], [3, 4]], [1j, 1])
    GenTensor([(1., 0.), (4., 3.)], Complex[float64])
    """
    factors = as_tensors(*tensors)
    return contracted(factors, *_parse(subscripts, [t.ndim for t in factors]), fast, accumulate)
