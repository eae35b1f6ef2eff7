"""The gather and its transpose, the segmented fold, on which all indexing by arrays is written.

Indices pick along the first axes of a tensor, one tensor of them for each. They broadcast to
`(*new, *rest)`, where `rest` is the tensor's other axes, and that is the shape of the values.
They come from `bounds`, or are known to be inside.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import broadcast_shape, undoing
from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._engine import door, memory, routines
from gentensor._engine.calls import Call
from gentensor._engine.moving import real_zeros
from gentensor._ops.shaping import serial_sums
from gentensor._ops.shaping.bounds import NOWHERE
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.programs.loops import Index, Nest, Shape, broadcast_access, counters
from gentensor.kernels.programs.primitives import Gather, SegmentedFold
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar.graph import identity, trace
from gentensor.kernels.scalar.nodes import Node, select


class Gathered(NamedTuple):
    """The step that gathered from a tensor of this shape, and put the result's axes in `order`."""

    indices: Sequence[Tensor]
    shape: Shape
    order: tuple[int, ...]


class Scattered(NamedTuple):
    """The step that added values up by these indices."""

    indices: Sequence[Tensor]


def _place(first: Node, *indices_and_steps: Node) -> Node:
    indices, steps = indices_and_steps[::2], indices_and_steps[1::2]
    place, is_inside = first, first >= 0
    for index, step in zip(indices, steps, strict=True):
        place, is_inside = place + index * step, is_inside & (index >= 0)
    return select(is_inside, place, NOWHERE)


def _along_one_axis(t: Tensor, indices: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """A view in which one axis stands for those that are indexed, and the places along it."""
    if len(indices) == 1:
        return t, indices[0]
    line, first, steps = views.spanning(t, len(indices))
    operands = [memory.constant(first, t._device)]
    for index, step in zip(indices, steps, strict=True):
        operands += index, memory.constant(step, t._device)
    return line, maps.of_tensors(_place, *operands)


@lru_cache(maxsize=1024)
def _gather_nest(rest: Shape, index: Shape, order: tuple[int, ...] | None) -> Nest:
    """The loops follow the result's axes, so that it is written in one sweep."""
    shape = broadcast_shape(index, rest)
    order = tuple(range(len(shape))) if order is None else order
    loops = counters(len(shape))
    by_axis = [loops[order.index(axis)] for axis in range(len(shape))]
    source = (Index(), *broadcast_access(rest, by_axis))
    sizes = tuple(shape[axis] for axis in order)
    return Nest(sizes, (source, broadcast_access(index, by_axis), tuple(loops)))


def gather(t: Tensor, indices: Sequence[Tensor], order: tuple[int, ...] | None = None) -> Tensor:
    """The values at checked indices, as a dense tensor with its axes permuted by `order`."""
    line, places = _along_one_axis(t, indices)
    nest = _gather_nest(line.shape[1:], places.shape, order)
    result = memory.empty(nest.sizes, t._layout, t._device)
    door.submit(Call(Gather(stored(t._layout.slot)), nest, (line, places), (result,)))
    if tape.wanted([t]):
        step = Gathered(indices, t.shape, order or tuple(range(result.ndim)))
        tape.record("index", [t], [result], step)
    return result


def along(t: Tensor, places: Tensor, axis: int) -> Tensor:
    """The subtensors at a row of checked places along one axis."""
    in_front = (axis, *range(axis), *range(axis + 1, t.ndim))
    column = views.reshape(places, places.shape + (1,) * (t.ndim - 1))
    return gather(views.permute_dims(t, in_front), [column], undoing(in_front))


@lru_cache(maxsize=1024)
def _segments_nest(rest: Shape, index: Shape) -> Nest:
    loops = counters(len(rest))
    whole, of_index = (Index(), *loops), (Index(), *broadcast_access(index, loops))
    return Nest(rest, (whole, of_index, of_index, whole))


def _fold_into(
    program: SegmentedFold, target: Tensor, indices: Sequence[Tensor], values: Tensor
) -> None:
    if not (values.size and target.size):
        return
    line, places = _along_one_axis(target, indices)
    rest = line.shape[1:]
    new = values.ndim - len(rest)
    terms, varying = math.prod(values.shape[:new]), places.shape[new:]
    places = views.reshape(places, (terms, *varying))
    inputs = views.reshape(values, (terms, *rest)), places, routines.argsort(places, 0)
    door.submit(Call(program, _segments_nest(rest, varying), inputs, (line,)))


@lru_cache(maxsize=256)
def _keeping_the_last(layout: Layout) -> SegmentedFold:
    slot = stored(layout.slot)
    step = trace(lambda earlier, value: [value], slot, slot)
    return SegmentedFold(real_addition(slot).start, step, identity(slot))


def scatter(target: Tensor, indices: Sequence[Tensor], values: Tensor) -> None:
    """Write values at checked indices, off the tape. Where an index repeats, the last stays."""
    _fold_into(_keeping_the_last(target._layout), target, indices, values.detach())


def scatter_sum(values: Tensor, indices: Sequence[Tensor], shape: Shape) -> Tensor:
    """The transpose of `gather`. Values for one place add as reals, in order, so results repeat."""
    layout = values._layout
    result = real_zeros(shape, layout, values._device)
    scalars = views.slots if layout.has_integers else views.plain_components
    sums, terms = scalars(result), scalars(values)
    spread = [views.reshape(t, t.shape + (1,) * (terms.ndim - values.ndim)) for t in indices]
    _fold_into(SegmentedFold(*serial_sums.of_reals(layout.real.slot)), sums, spread, terms)
    if tape.wanted([values]):
        tape.record("scatter", [values], [result], Scattered(indices))
    return result
