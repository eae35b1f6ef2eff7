"""Extremes and sorting, by the algebra's `<` or by a key. NaN counts as the greatest in a sort."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gentensor._core import tape
from gentensor._core.axes import Axes, as_axes
from gentensor._core.operations import Unary
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import operands, saving, views
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32, widened
from gentensor._engine import routines, tracing
from gentensor._guard.memory import derived
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import gathering, indexing, ranges, shapes
from gentensor.algebras.protocol.basics import maximum, minimum
from gentensor.algebras.protocol.families import carrier_depth, primal
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.primitives import Monoid
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import Node, constant

Key: TypeAlias = Unary | None
Choice: TypeAlias = Callable[..., Tensor]
"""`maximum` or `minimum`."""


class Extreme(NamedTuple):
    """The step that found the `best` of some values. That keeps the reduced axes."""

    values: Tensor
    best: Tensor
    axes: tuple[int, ...]


class Chosen(NamedTuple):
    """The step that took, of the elements at some `places`, the one at `first`."""

    places: Tensor
    first: Tensor


def keys_of(t: Tensor, key: Key) -> Tensor:
    """What to compare: reals, wherever the order is that of the one component."""
    with tape.no_grad():
        t = widened(t.detach())
        keys: Tensor = t if key is None else mapping.map(key, t)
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
def _choosing(choose: Choice, layout: Layout) -> Monoid:
    worst = -math.inf if choose is maximum else math.inf
    if layout.scalar.dtype.kind in "bu":
        worst = builtins.max(worst, 0)
    start = graphs.trace(lambda: [[constant(worst, layout.scalar)]])
    return Monoid(tracing.trace_once(choose, (layout, layout)).graph, start, True, True)


def _best(choose: Choice, keys: Tensor, axes: tuple[int, ...]) -> Tensor:
    if not reductions.count_of(keys, axes):
        raise ShapeError(
            f"there is no {choose.__name__} along the empty axes {axes} of {keys.shape}"
        )
    if keys._layout.families or keys._layout.scalar.objects:  # No element is known to be the worst.
        return reductions.in_pairs(choose, shapes.flattened(keys, axes))
    return reductions.reduced(keys, axes, _choosing(choose, keys._layout))


def _place_if_best(x: Value, best: Value, place: Node) -> object:
    beaten = (x < best) | (best < x) | ((best != best) & (x == x))
    return where(beaten, np.iinfo(np.int64).max, place)


def _places(t: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The flattened index over some axes, shaped to broadcast against the tensor."""
    shape = [size if axis in axes else 1 for axis, size in enumerate(t.shape)]
    return views.reshape(ranges.indices(math.prod(shape), t._device), shape)


def _first_best(choose: Choice, keys: Tensor, places: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The axes are kept."""
    inputs = [keys, reductions.kept(_best(choose, keys, axes), keys, axes), places]
    term = tracing.trace_once(_place_if_best, tuple(t._layout for t in inputs))
    least = _choosing(minimum, term.outputs[0])
    return reductions.fold_terms(term, inputs, axes, least, keepdims=True)


def by_keys(choose: Choice, t: Tensor, keys: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The first element with the best key over some axes."""
    places, axes = _places(t, axes), tuple(sorted(axes))
    first = _first_best(choose, keys, places, axes)
    others = [axis for axis in range(t.ndim) if axis not in axes]
    rest = views.reshape(first, [t.shape[axis] for axis in others])
    indices: list[Tensor] = []
    for axis in reversed(axes[1:]):
        rest, index = mapping.apply_for_several(divmod, (rest, t.shape[axis]))
        indices.insert(0, index)
    source = views.permute_dims(t.detach(), [*axes, *others])
    result = gathering.gather(source if axes else source[None], [rest, *indices])
    if tape.wanted([t]):
        tape.record(choose.__name__, [t], [result], Chosen(places, first))
    return result


def _extreme(choose: Choice, t: object, axis: Axes, keepdims: bool, key: Key) -> Tensor:
    if isinstance(axis, float) or (isinstance(axis, GenTensor) and axis._layout.scalar.is_float):
        raise TypeError(
            f"the second argument is an axis; to compare two operands, use gt.{choose.__name__}"
        )
    t = as_tensor(t)
    axes, keys = as_axes(axis, t.shape), keys_of(t, key)
    if key is not None or carrier_depth(t._layout.families) == 0:
        return reductions.kept(by_keys(choose, t, keys, axes), t, axes, keepdims)
    result = _best(choose, keys, axes)
    if keys._layout is not t._layout:
        result = views.from_components(result, t._layout).detach()
    if tape.wanted([t]):
        step = Extreme(saving.kept(t.detach()), reductions.kept(result.detach(), t, axes), axes)
        tape.record(choose.__name__, [t], [result], step, [t, result])
    return reductions.kept(result, t, axes, keepdims)


@timed
@in_float32
def max(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, key: Key = None
) -> GenTensor[Element]:
    """The greatest element over some axes, by the algebra's `<` or by a key.

    Without a key, any NaN makes the result NaN, and tied elements share the gradient equally. With
    one, the result is the first element whose key is the greatest. `gt.argmax` gives the index, and
    `gt.maximum` compares two tensors.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        key: A function of an element, such as `abs`, whose results are compared in its place. An
            algebra without `<` needs one.

    Raises:
        AlgebraError: If the algebra has no order, and there is no key.
        ShapeError: If an axis to reduce is empty.

    >>> import gentensor as gt
    >>> gt.max([1 + 1j, 3j, 2], key=abs)
    GenTensor((0., 3.), Complex[float64])
    """
    return _extreme(maximum, t, axis, keepdims, key)


@timed
@in_float32
def min(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, key: Key = None
) -> GenTensor[Element]:
    """The least element over some axes, by the algebra's `<` or by a key.

    NaN, ties and errors are as for `gt.max`. `gt.argmin` gives the index, and `gt.minimum` compares
    two tensors.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        key: A function of an element, such as `abs`, whose results are compared in its place. An
            algebra without `<` needs one.

    >>> import gentensor as gt
    >>> gt.min([[3.0, 1.0], [2.0, 5.0]], axis=1).tolist()
    [1.0, 2.0]
    """
    return _extreme(minimum, t, axis, keepdims, key)


def _where_extreme(choose: Choice, t: object, axis: Axes, keepdims: bool, key: Key) -> Tensor:
    t = as_tensor(t)
    axes = as_axes(axis, t.shape)
    first = _first_best(choose, keys_of(t, key), _places(t, axes), axes)
    return first if keepdims else shapes.squeeze(first, axes)


@timed
def argmax(t: object, /, axis: Axes = None, *, keepdims: bool = False, key: Key = None) -> Tensor:
    """The index of the first greatest element, or of the first NaN, as int64.

    Args:
        t: A tensor, or data for one.
        axis: An axis, or several that count as one flattened axis. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        key: A function of an element, such as `abs`, whose results are compared in its place. An
            algebra without `<` needs one.

    >>> import gentensor as gt
    >>> gt.argmax([1 + 1j, 3j, 2], key=abs).item()
    1
    """
    return _where_extreme(maximum, t, axis, keepdims, key)


@timed
def argmin(t: object, /, axis: Axes = None, *, keepdims: bool = False, key: Key = None) -> Tensor:
    """The index of the first least element, or of the first NaN, as int64.

    Args:
        t: A tensor, or data for one.
        axis: An axis, or several that count as one flattened axis. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        key: A function of an element, such as `abs`, whose results are compared in its place. An
            algebra without `<` needs one.

    >>> import gentensor as gt
    >>> gt.argmin([[3.0, 1.0], [2.0, 5.0]], axis=1).tolist()
    [1, 0]
    """
    return _where_extreme(minimum, t, axis, keepdims, key)


def _order_of_reals(keys: Tensor) -> Tensor:
    """The array library's stable sort, a limb at a time from the least significant."""
    if not keys._layout.scalar.wide:
        return routines.argsort(keys, -1)
    last, *others = shapes.unstack(keys.limbs, -1)[::-1]
    order = routines.argsort(last, -1)
    for limb in others:
        by_limb = routines.argsort(indexing.take_along_axis(limb, order), -1)
        order = indexing.take_along_axis(order, by_limb)
    return order


def _exchanged(a: Value, b: Value, own: Node, other: Node, is_lower: Node) -> object:
    def before(x: Value, y: Value) -> Condition:
        only_y_is_nan: Condition = (x == x) & (y != y)
        return (x < y) | only_y_is_nan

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
    t: object, /, axis: int | None = -1, *, descending: bool = False, key: Key = None
) -> Tensor:
    """The indices that sort a tensor along an axis, as int64.

    The sort is stable in either direction, so equal elements keep their order. NaN counts as the
    greatest.

    Args:
        t: A tensor, or data for one.
        axis: The axis to sort along. None flattens the tensor.
        descending: Whether the greatest comes first.
        key: A function of an element, such as `abs`, whose results are compared in its place. An
            algebra without `<` needs one.

    >>> import gentensor as gt
    >>> gt.argsort([2.0, 5.0, 2.0], descending=True).tolist()
    [1, 0, 2]
    """
    t, axis = operands.along(t, axis)
    keys = shapes.moveaxis(keys_of(t, key), axis, -1)
    keys = keys[..., ::-1] if descending else keys
    order = _order_by_network(keys) if keys._layout.families else _order_of_reals(keys)
    order = (keys.shape[-1] - 1) - order[..., ::-1] if descending else order
    return shapes.moveaxis(order, -1, axis)


@timed
def sort(
    t: Data[Element], /, axis: int | None = -1, *, descending: bool = False, key: Key = None
) -> GenTensor[Element]:
    """A copy that is sorted along an axis. `gt.argsort` gives the indices.

    The sort is stable in either direction, and NaN counts as the greatest. Each gradient goes back
    to the place that its element came from.

    Args:
        t: A tensor, or data for one.
        axis: The axis to sort along. None flattens the tensor.
        descending: Whether the greatest comes first.
        key: A function of an element, such as `abs`, whose results are compared in its place. An
            algebra without `<` needs one.

    >>> import gentensor as gt
    >>> gt.sort([3j, 1 + 1j, 2], key=abs)
    GenTensor([(1., 1.), (2., 0.), (0., 3.)], Complex[float64])
    """
    t, axis = operands.along(t, axis)
    return indexing.take_along_axis(t, argsort(t, axis, descending=descending, key=key), axis)
