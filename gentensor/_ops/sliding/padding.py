"""Borders: added, and taken off."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import ArrayLike

from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, filling, maps
from gentensor._data.creation import as_tensor
from gentensor._engine import memory
from gentensor._ops.reducing import means, ordering
from gentensor._ops.shaping import gathering, joining, shapes
from gentensor.algebras.protocol.numeric import round
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.scalar.nodes import Node, select


def _edge(place: Node, size: Node) -> Node:
    return select(place < 0, 0, select(place < size, place, size - 1))


def _reflect(place: Node, size: Node) -> Node:
    period = select(size > 1, 2 * size - 2, 1)
    return select(place % period < size, place % period, period - place % period)


def _symmetric(place: Node, size: Node) -> Node:
    within = place % (2 * size)
    return select(within < size, within, 2 * size - 1 - within)


_BY_INDEX = {"edge": _edge, "reflect": _reflect, "symmetric": _symmetric, "wrap": operator.mod}
"""Which element of an axis of some size stands at a place, which may be outside it."""

_BY_STATISTIC = ("maximum", "minimum", "mean")


def _widths(widths: ArrayLike, rank: int) -> list[list[int]]:
    given = np.asarray(widths)
    fits = given.shape in ((), (1,), (2,), (1, 1), (1, 2), (rank, 1), (rank, 2))
    if not fits or given.dtype.kind not in "iu" or (given < 0).any():
        raise ShapeError(
            f"widths must be a count, a pair (before, after), or a pair for each of {rank} axes, "
            f"with none negative; got {widths!r}"
        )
    pairs: list[list[int]] = np.broadcast_to(given, (max(1, rank), 2))[:rank].tolist()
    return pairs


def _inside(widths: list[list[int]], shape: Shape) -> tuple[slice, ...]:
    pairs = zip(widths, shape, strict=True)
    return tuple(slice(before, size - after) for (before, after), size in pairs)


def _by_index(t: Tensor, mode: str, axis: int, before: int, after: int) -> Tensor:
    size, device = t.shape[axis], t._device
    places = memory.counter((before + size + after,), (1,), device, -before)
    sources = maps.of_tensors(_BY_INDEX[mode], places, memory.constant(size, device))
    return gathering.along(t, sources, axis)


def _statistic(t: Tensor, mode: str, axis: int, key: ordering.Key) -> Tensor:
    if mode != "mean":
        extreme = ordering.max if mode == "maximum" else ordering.min
        return extreme(t, axis, keepdims=True, key=key)
    mean = means.mean(t, axis, keepdims=True)
    is_whole = mean._layout is not t._layout
    return conversion.convert(round(mean) if is_whole else mean, t._layout)


@timed
def pad(
    t: Data[Element],
    /,
    widths: ArrayLike,
    mode: str = "constant",
    *,
    constant_values: object = None,
    key: ordering.Key = None,
) -> GenTensor[Element]:
    """A copy of a tensor with borders added, as in NumPy.

    Args:
        t: A tensor, or data for one.
        widths: One count for every border, a pair `(before, after)` for every axis, or a list with
            such a pair for each axis, from the first.
        mode: What the borders hold. "constant" is one element. "edge", "reflect", "symmetric" and
            "wrap" copy elements. "maximum", "minimum" and "mean" are taken along each axis in turn.
        constant_values: The number or element of a constant border. The default is the algebra's
            zero.
        key: A function of an element, by which "maximum" and "minimum" compare.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.pad(gt.tensor([1.0, 2.0], MinPlus), (1, 0))
    GenTensor([inf,  1.,  2.], MinPlus[float64])
    >>> gt.pad([1.0, 2.0, 3.0], 2, "reflect").tolist()
    [3.0, 2.0, 1.0, 2.0, 3.0, 2.0, 1.0]
    """
    t = as_tensor(t)
    if mode not in ("constant", *_BY_INDEX, *_BY_STATISTIC):
        raise ValueError(
            f"mode must be one of constant, {', '.join([*_BY_INDEX, *_BY_STATISTIC])}; got {mode!r}"
        )
    if constant_values is not None and (
        mode != "constant" or isinstance(constant_values, tuple | list)
    ):
        raise ValueError("constant_values is one number or element, for mode='constant'")
    pairs = _widths(widths, t.ndim)
    shape = tuple(size + sum(pair) for size, pair in zip(t.shape, pairs, strict=True))
    if mode == "constant":
        result = filling.zeros(shape, t.algebra, device=t._device)
        if constant_values is not None:
            result[...] = constant_values
        result[_inside(pairs, shape)] = t
        return result
    result = t if any(map(any, pairs)) else t.forward()
    for axis, pair in ((axis, pair) for axis, pair in enumerate(pairs) if any(pair)):
        if not t.shape[axis]:
            raise ShapeError(f"axis {axis} of {t.shape} is empty, so only a constant can pad it")
        if mode in _BY_INDEX:
            result = _by_index(result, mode, axis, *pair)
        else:
            before, after = (
                shapes.repeat(_statistic(result, mode, axis, key), n, axis) for n in pair
            )
            result = joining.concat([before, result, after], axis)
    return result


def trim(t: Data[Element], /, widths: ArrayLike) -> GenTensor[Element]:
    """A view without the borders. It undoes `gt.pad` with the same widths.

    Args:
        t: A tensor, or data for one.
        widths: One count for every border, a pair `(before, after)` for every axis, or a list with
            such a pair for each axis.

    Raises:
        ShapeError: If the borders are wider than the tensor.

    >>> import gentensor as gt
    >>> gt.trim([1, 2, 3, 4], (1, 2)).tolist()
    [2]
    """
    t = as_tensor(t)
    pairs = _widths(widths, t.ndim)
    if any(sum(pair) > size for pair, size in zip(pairs, t.shape, strict=True)):
        raise ShapeError(f"cannot trim {pairs} from shape {t.shape}")
    return t[_inside(pairs, t.shape)]
