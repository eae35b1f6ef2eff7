"""Writing into a tensor: `t[...] = value` and the in-place operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import (
    containers,
    conversion,
    cotangents,
    creation,
    objects,
    operands,
    reductions,
    views,
)
from gentensor.algebras.numpy_types import as_element
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalars import is_mpf


def check_writable(t: Tensor) -> None:
    array = t._array
    axes = zip(array.shape, array.strides, strict=True)
    repeats = 0 in array.strides and array.size and any(n > 1 and not step for n, step in axes)
    if repeats or (isinstance(array, np.ndarray) and not array.flags.writeable):
        raise ValueError("this tensor views read-only or broadcast memory; write to a copy() of it")
    if tape.is_recording() and (t._view.base if t._view else t)._is_leaf:
        raise RuntimeError(
            "a leaf tensor that requires a gradient can be changed in place only under gt.no_grad()"
        )
    if tape.is_recording() and t._view and not t._view.on_tape:
        raise RuntimeError("a view taken under gt.no_grad() can be written to only under it too")


def _record_overwrite(target: Tensor, value: Tensor) -> None:
    """The owner of the memory becomes the result of an operation on its old self and `value`."""
    base, select = target._view[:2] if target._view else (target, lambda x: x)
    shape, strides = value.shape, base._array.strides[:-1]

    def laid_out_as_base(cotangent: Tensor) -> Tensor:
        """A copy of which `select` gives a view, as it does of the base."""
        order = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
        flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)
        copy = views.permute_dims(cotangent[flips], order).copy()
        return views.permute_dims(copy, np.argsort(order))[flips]

    def backward(cotangent: tape.Cotangent) -> tape.Gradients:
        rest = tape.whole(cotangent)
        if rest is cotangent or select(rest)._version is not rest._version:
            rest = laid_out_as_base(rest)
        written = select(rest)
        gradient = reductions.sum_to(written.copy(), shape)
        assign(written, cotangents.zeros((), written._layout, written._device))
        return [cotangents.Total(rest), gradient]

    before = base._origin
    tape.record("assignment", [base, value], [base], backward, takes_deferred=True)
    tape.move_retention(base, before)


@timed
def assign(target: Tensor, value: Any) -> None:
    """Write `value`, converted and broadcast, as if all of it were read first."""
    check_writable(target)
    layout, device = target._layout, operands.device_of((target, value))
    if layout.scalar.objects and not isinstance(value, GenTensor):
        value = objects.from_data(value, layout, embed=True)
    elif layout.scalar.wide and (isinstance(value, str) or is_mpf(value)):
        value = creation.asarray(value, layout.real.algebra, device=device)
    elif operands.is_single(value):
        element = operands.single(as_element(value), layout)._array
        value = GenTensor(device.upload(element), layout, device)
    elif not isinstance(value, GenTensor):
        value = operands.as_tensors(target, value)[1]
        containers.check_no_nan(value, layout)
    value = conversion.convert(operands.as_tensors(target, value)[1], layout)
    if (
        layout.width > 1
        and value.shape == (*target.shape, layout.width)
        and value.size > target.size
    ):
        raise ShapeError(
            f"cannot write a value of shape {value.shape} into shape {target.shape}; if its last "
            "axis holds components, read it with gt.asarray(value, algebra) first"
        )
    while value.ndim > target.ndim and len(value) == 1:
        value = value[0]
    if operands.broadcast_shape(value.shape, target.shape) != target.shape:
        raise ShapeError(f"cannot write a value of shape {value.shape} into shape {target.shape}")
    if tape.wanted([target, value]):
        _record_overwrite(target, value)
    target._version.writes += 1  # First, since Ctrl-C may stop the copy part of the way.
    device.assign(target._array, value._array)


def update(t: Tensor, function: Callable[[Any, Any], Any], other: Any) -> Tensor:
    """`t = function(t, other)`, in place."""
    check_writable(t)
    inputs = [t, other]
    if tape.wanted([x for x in inputs if isinstance(x, GenTensor)]):
        # The tape may keep the operands, so those that are about to be overwritten are copied.
        inputs = [x.copy() if getattr(x, "_version", None) is t._version else x for x in inputs]
    result = function(*inputs)
    kinds = (result._layout.scalar.dtype, t._layout.scalar.dtype)
    if result._layout.families != t._layout.families or not np.can_cast(*kinds, "same_kind"):
        raise AlgebraError(f"the result, of {result._layout}, does not fit in place in {t._layout}")
    if result.shape != t.shape:
        raise ShapeError(f"the result, of shape {result.shape}, does not fit in place in {t.shape}")
    assign(t, result)
    return t
