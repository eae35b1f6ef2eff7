"""The greatest or the least few elements along an axis."""

from __future__ import annotations

import math
import operator
from typing import Generic, NamedTuple

from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import operands, views
from gentensor._ops.reducing import ordering
from gentensor._ops.shaping import indexing, joining, ranges, shapes
from gentensor.algebras.protocol import isnan, where
from gentensor.kernels.errors import ShapeError

_LEAST_BLOCK = 6
"""With blocks of fewer keys than this, too many candidates are left for the search to pay."""

_LEAST_KEYS = 20_000
"""Fewer are sorted in about the time that the search's own launches take."""


class TopK(NamedTuple, Generic[Element]):
    """What `gt.topk` finds."""

    values: GenTensor[Element]
    indices: Tensor


def _best_of_each(blocks: Tensor, largest: bool) -> Tensor:
    """The key that a sort of the last axis would put first, with NaN as the greatest."""
    if largest:
        return ordering.max(blocks, -1)
    if not blocks._layout.scalar.is_float:
        return ordering.min(blocks, -1)
    is_nan = isnan(blocks)
    least = ordering.min(where(is_nan, math.inf, blocks), -1)
    best: Tensor = where(ordering.min(is_nan, -1), math.nan, least)
    return best


def _first_in_order(keys: Tensor, k: int, largest: bool) -> Tensor:
    """The first k indices of a stable sort of the last axis.

    A long axis is cut into blocks. The k best keys lie in the k blocks whose own best come first,
    or after the last whole block, so only those are sorted.
    """
    *rows, size = keys.shape
    block = math.isqrt(size // max(k, 1))
    is_real = not (keys._layout.families or keys._layout.scalar.objects)
    if not is_real or block < _LEAST_BLOCK or keys.size < _LEAST_KEYS:
        return ordering.argsort(keys, descending=largest)[..., :k]
    count, rest = divmod(size, block)
    blocks = keys[..., : size - rest].reshape(*rows, count, block)
    chosen = ordering.sort(_first_in_order(_best_of_each(blocks, largest), k, largest))
    places = ranges.indices(size, keys._device)
    in_blocks = (chosen[..., None] * block + places[:block]).reshape(*rows, k * block)
    left_over = views.broadcast_to(places[size - rest :], (*rows, rest))
    candidates = joining.concat([in_blocks, left_over], -1)
    order = ordering.argsort(indexing.take_along_axis(keys, candidates), descending=largest)
    return indexing.take_along_axis(candidates, order[..., :k])


@timed
def topk(
    t: Data[Element],
    /,
    k: int,
    axis: int | None = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    key: ordering.Key = None,
) -> TopK[Element]:
    """The k greatest elements along an axis, and their indices. NaN counts as the greatest.

    Of equal elements, the earlier comes first. Gradients go to the elements that were chosen.

    Args:
        t: A tensor of an ordered algebra, or of any with `key`.
        k: How many to take, from 0 to the size of the axis.
        axis: The axis to choose along. None flattens the tensor.
        largest: False takes the least elements, in rising order.
        sorted: PyTorch's option. The result is sorted either way.
        key: A function of an element, whose results are compared in its place.

    Returns:
        The named pair `(values, indices)`, each with the size k on that axis.

    >>> import gentensor as gt
    >>> values, indices = gt.topk([1.0, 5.0, 3.0, 5.0], 3)
    >>> values.tolist(), indices.tolist()
    ([5.0, 5.0, 3.0], [1, 3, 2])
    """
    t, axis = operands.along(t, axis)
    if not 0 <= operator.index(k) <= t.shape[axis]:
        raise ShapeError(
            f"k must be from 0 to {t.shape[axis]}, the size of axis {axis} of {t.shape}; got {k}"
        )
    keys = shapes.moveaxis(ordering.keys_of(t, key), axis, -1)
    order = _first_in_order(keys, operator.index(k), largest)
    indices = shapes.moveaxis(order, -1, axis).copy()  # A view could keep a whole sort alive.
    return TopK(indexing.take_along_axis(t, indices, axis), indices)
