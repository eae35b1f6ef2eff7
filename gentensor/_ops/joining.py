"""Joins tensors into one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import conversion, operands, shapes
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalars import common_type


def alike(values: Sequence[Any]) -> list[Tensor]:
    """The values as tensors of the one algebra and scalar that holds them all."""
    if not values:
        raise ShapeError("there must be at least one tensor to join")
    tensors = operands.as_tensors(*values)
    weak = [type(value) in (int, float) for value in values]
    scalars = [t._layout.scalar for t in tensors]
    scalar = common_type(
        itertools.compress(scalars, (not flag for flag in weak)), itertools.compress(scalars, weak)
    )
    layout = layout_for(max((t._layout.families for t in tensors), key=len), scalar)
    return [conversion.convert(t, layout) for t in tensors]


@timed
def concat(tensors: Iterable[Any], /, axis: int | None = 0) -> Tensor:
    """The tensors end to end along an axis that they have, or flattened if that is None."""
    parts = alike(list(tensors))
    if axis is None:
        parts, axis = [t.reshape(-1) for t in parts], 0
    first = parts[0]
    axis = operands.as_axis(axis, first.shape)
    for t in parts:
        if t.ndim != first.ndim or any(
            t.shape[n] != first.shape[n] for n in range(t.ndim) if n != axis
        ):
            raise ShapeError(
                f"shapes {first.shape} and {t.shape} do not join: only axis {axis} may differ"
            )
    device, ends = first._device, [0, *itertools.accumulate(t.shape[axis] for t in parts)]
    keys = [shapes.at_axis(axis, slice(*span)) for span in itertools.pairwise(ends)]
    shape = (*first.shape[:axis], ends[-1], *first.shape[axis + 1 :])
    result: Tensor = GenTensor(device.empty(shape, first._layout.slot), first._layout, device)
    for key, t in zip(keys, parts, strict=True):
        device.assign(result._array[key], t._array)
    if tape.wanted(parts):
        tape.record("concat", parts, [result], lambda cotangent: [cotangent[key] for key in keys])
    return result


@timed
def stack(tensors: Iterable[Any], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, side by side along a new axis."""
    parts = alike(list(tensors))
    if len(distinct := dict.fromkeys(t.shape for t in parts)) > 1:
        raise ShapeError(f"to be stacked, rows must all have one shape; got {[*distinct][:2]}")
    axis = operands.as_axis(axis, (*parts[0].shape, 1))
    return concat([t[shapes.at_axis(axis, None)] for t in parts], axis)
