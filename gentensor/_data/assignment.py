"""Writing into a tensor: `t[...] = value` and the in-place operators."""

from __future__ import annotations

import numpy as np

from gentensor._core import tape
from gentensor._core.axes import broadcast_shape
from gentensor._core.operations import Binary
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import containers, conversion, creation, objects, singles
from gentensor._data.copying import device_of
from gentensor._data.creation import as_tensors
from gentensor._data.writing import check_writable, write
from gentensor._engine import door, failures
from gentensor.algebras.numpy_types import as_element
from gentensor.algebras.protocol.kinship import fits
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalar.scalars import is_mpf


def _raise_failures_since(checked_calls: int, target: Tensor) -> None:
    """Wait for any later call that may fail, so that its failure does not spoil the target."""
    if failures.checked_calls(target._device) > checked_calls:
        door.check(target._device)


@timed
def assign(target: Tensor, value: object) -> None:
    """Write `value`, converted and broadcast, as if all of it were read first."""
    check_writable(target)
    layout, device = target._layout, device_of((target, value))
    if layout.scalar.objects and not isinstance(value, GenTensor):
        value = objects.from_data(value, layout, embed=True)
    elif layout.scalar.wide and (isinstance(value, str) or is_mpf(value)):
        value = creation.asarray(value, layout.real.algebra, device=device)
    elif singles.is_single(value):
        write(target, singles.single(as_element(value), layout))
        return
    elif not isinstance(value, GenTensor):
        value = as_tensors(target, value)[1]
        containers.check_no_nan(value, layout)
    before = failures.checked_calls(target._device)
    value = conversion.convert(as_tensors(target, value)[1], layout)
    _raise_failures_since(before, target)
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
    if broadcast_shape(value.shape, target.shape) != target.shape:
        raise ShapeError(f"cannot write a value of shape {value.shape} into shape {target.shape}")
    write(target, value)


def update(t: Tensor, function: Binary, other: object) -> Tensor:
    """`t = function(t, other)`, in place."""
    check_writable(t)
    inputs = [t, other]
    if tape.wanted([x for x in inputs if isinstance(x, GenTensor)]):
        # The tape may keep the operands, so those that are about to be overwritten are copied.
        inputs = [
            x.copy() if isinstance(x, GenTensor) and x._version is t._version else x for x in inputs
        ]
    before = failures.checked_calls(t._device)
    result = function(*inputs)
    kinds = (result._layout.scalar.computed.dtype, t._layout.scalar.computed.dtype)
    if not (fits(result._layout.families, t._layout.families) and np.can_cast(*kinds, "same_kind")):
        raise AlgebraError(f"the result, of {result._layout}, does not fit in place in {t._layout}")
    if result.shape != t.shape:
        raise ShapeError(f"the result, of shape {result.shape}, does not fit in place in {t.shape}")
    _raise_failures_since(before, t)
    assign(t, result)
    return t
