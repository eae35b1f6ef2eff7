"""Extremes and sorting, by the algebra's `<` or by a key. NaN counts as the greatest in a sort."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Axes, Data, Element, GenTensor, Tensor
from gentensor._guard.memory import derived
from gentensor._ops import (
    indexing,
    mapping,
    operands,
    ranges,
    reductions,
    saving,
    scans,
    shapes,
    tracing,
    views,
)
from gentensor.algebras.protocol.families import carrier_depth, map_components, primal
from gentensor.algebras.protocol.functions import maximum, minimum
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.selection import where
from gentensor.kernels import graph as graphs
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.nodes import cast, constant
from gentensor.kernels.programs import Monoid
from gentensor.kernels.scalars import INT64

Key: TypeAlias = Callable[[Any], Any] | None


def _keys(t: Tensor, key: Key) -> Tensor:
    """What to compare: reals, wherever the order is that of the one component."""
    with tape.no_grad():
        keys: Tensor = t.detach() if key is None else mapping.map(key, t)
    if not isinstance(keys, GenTensor):
        raise AlgebraError("key= must return one value for each element, not a tuple")
    if carrier_depth(keys._layout.families) == 0:
        keys = mapping.apply(primal, (keys.detach(),))
    layout = keys._layout
    try:
        order = tracing.trace_once(operator.lt, (layout, layout)).graph
    except AlgebraError as error:
        raise AlgebraError(
            f"{layout} has no order, so give one by key=, such as key=abs ({error})"
        ) from None
    is_real = (
        layout.width == 1 and order is tracing.trace_once(operator.lt, (layout.real,) * 2).graph
    )
    return keys.components if is_real else keys


@derived
def _choosing(choose: Callable[[Any, Any], Any], layout: Layout) -> Monoid:
    worst = -math.inf if choose is maximum else math.inf
    if layout.scalar.dtype.kind in "bu":
        worst = builtins.max(worst, 0)
    start = graphs.trace(lambda: [[constant(worst, layout.scalar)]])
    return Monoid(tracing.trace_once(choose, (layout, layout)).graph, start, True, True)


def _best(choose: Callable[[Any, Any], Any], keys: Tensor, axes: tuple[int, ...]) -> Tensor:
    if not reductions.count_of(keys, axes):
        raise ShapeError(
            f"there is no {choose.__name__} along the empty axes {axes} of {keys.shape}"
        )
    if keys._layout.families or keys._layout.scalar.objects:  # No element is known to be the worst.
        return reductions.in_pairs(choose, scans.flattened(keys, axes))
    return reductions.reduced(keys, axes, _choosing(choose, keys._layout))


def _wins(x: Any, best: Any) -> Any:
    return (x == best) | (x != x)


def _share(x: Any, best: Any, cotangent: Any, winners: Any) -> Any:
    return map_components(lambda g: where(_wins(x, best), g / cast(winners, g.type), 0), cotangent)


def _place_if_best(x: Any, best: Any, place: Any) -> Any:
    beaten = (x < best) | (best < x) | ((best != best) & (x == x))
    return where(beaten, np.iinfo(np.int64).max, place)


def _first_best(choose: Callable[[Any, Any], Any], keys: Tensor, axes: tuple[int, ...]) -> Tensor:
    keys = scans.flattened(keys, axes)
    inputs = [keys, _best(choose, keys, (0,)), ranges.positions(keys, 0)]
    term = tracing.trace_once(_place_if_best, tuple(t._layout for t in inputs))
    return reductions.fold_terms(term, inputs, (0,), _choosing(minimum, term.outputs[0]))


def _extreme(
    choose: Callable[[Any, Any], Any], t: Any, axis: Axes, keepdims: bool, key: Key
) -> Tensor:
    t = operands.as_tensor(t)
    axes, keys = operands.as_axes(axis, t.shape), _keys(t, key)
    if key is not None or carrier_depth(t._layout.families) == 0:
        first = _first_best(choose, keys, axes)
        result = indexing.take_along_axis(scans.flattened(t, axes), first[None], 0)[0]
        return reductions.kept(result, t, axes, keepdims)
    result = GenTensor(_best(choose, keys, axes)._array, t._layout, t._device)
    if not tape.wanted([t]):
        return reductions.kept(result, t, axes, keepdims)
    values, best = saving.kept(t.detach()), reductions.kept(result.detach(), t, axes)

    def backward(cotangent: Tensor) -> tape.Gradients:
        winners, spread = (
            reductions.kept(x, values, axes)
            for x in (reductions.sum_of(_wins, (values, best), axes), cotangent)
        )
        return [mapping.apply(_share, (values, best, spread, winners))]

    tape.record(choose.__name__, [t], [result], backward, [t, result])
    return reductions.kept(result, t, axes, keepdims)


@timed
def max(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, key: Key = None
) -> GenTensor[Element]:
    """The greatest element over `axis`, or NaN if there is one. Ties share the gradient equally.

    With `key`, a function of an element, it is the first element whose key is the greatest.
    """
    return _extreme(maximum, t, axis, keepdims, key)


@timed
def min(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, key: Key = None
) -> GenTensor[Element]:
    """The least element over `axis`. See `gt.max`."""
    return _extreme(minimum, t, axis, keepdims, key)


def _where_extreme(
    choose: Callable[[Any, Any], Any], t: Any, axis: Axes, keepdims: bool, key: Key
) -> Tensor:
    t = operands.as_tensor(t)
    axes = operands.as_axes(axis, t.shape)
    return reductions.kept(_first_best(choose, _keys(t, key), axes), t, axes, keepdims)


@timed
def argmax(t: Any, /, axis: Axes = None, *, keepdims: bool = False, key: Key = None) -> Tensor:
    """The index of the first greatest element. Several axes count as one flattened axis."""
    return _where_extreme(maximum, t, axis, keepdims, key)


@timed
def argmin(t: Any, /, axis: Axes = None, *, keepdims: bool = False, key: Key = None) -> Tensor:
    """The index of the first least element. Several axes count as one flattened axis."""
    return _where_extreme(minimum, t, axis, keepdims, key)


def _order_of_reals(keys: Tensor) -> Tensor:
    """The array library's stable sort, a limb at a time from the least significant."""
    device, xp = keys._device, keys._device.xp
    with device.current():
        order = None
        for limb in reversed(range(keys._layout.scalar.limbs)):
            values = keys._array[..., limb]
            values = values if order is None else xp.take_along_axis(values, order, -1)
            step = device.timed(partial(xp.argsort, values, kind="stable"))
            order = step if order is None else xp.take_along_axis(order, step, -1)
        return GenTensor(xp.asarray(order, np.int64)[..., None], layout_for((), INT64), device)


def _exchanged(a: Any, b: Any, own: Any, other: Any, is_lower: Any) -> Any:
    def before(x: Any, y: Any) -> Any:
        return (x < y) | ((x == x) & (y != y))

    comes_first = before(a, b) | (~before(b, a) & (own < other))
    return where(comes_first == is_lower, own, other)


def _order_by_network(keys: Tensor) -> Tensor:
    """Batcher's bitonic sort, which needs only `<`. An element without a partner stays."""
    places = ranges.positions(keys, -1)
    order, count = views.broadcast_to(places, keys.shape).copy(), keys.shape[-1]
    for level in range(builtins.max(0, count - 1).bit_length()):
        for flipped in [(2 << level) - 1, *(1 << lower for lower in reversed(range(level)))]:
            partners = where(places ^ flipped < count, places ^ flipped, places)
            current = indexing.take_along_axis(keys, order)
            pairs = current, current[..., partners], order, order[..., partners]
            order = mapping.apply(_exchanged, (*pairs, places < partners))
    return order


@timed
def argsort(
    t: Any, /, axis: int | None = -1, *, descending: bool = False, key: Key = None
) -> Tensor:
    """The indices that sort an axis. Equal elements keep their order, in either direction."""
    t, axis = operands.along(t, axis)
    keys = shapes.moveaxis(_keys(t, key), axis, -1)
    keys = keys[..., ::-1] if descending else keys
    order = _order_by_network(keys) if keys._layout.families else _order_of_reals(keys)
    order = (keys.shape[-1] - 1) - order[..., ::-1] if descending else order
    return shapes.moveaxis(order, -1, axis)


@timed
def sort(
    t: Data[Element], /, axis: int | None = -1, *, descending: bool = False, key: Key = None
) -> GenTensor[Element]:
    """The elements sorted along an axis, by `gt.argsort`."""
    t, axis = operands.along(t, axis)
    return indexing.take_along_axis(t, argsort(t, axis, descending=descending, key=key), axis)
