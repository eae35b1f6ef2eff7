"""Tensors as other libraries' arrays: `np.asarray`, and DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._core.versions import shared_version
from gentensor._ops import conversion
from gentensor.algebras.numpy_types import algebra_of, dtype_of
from gentensor.kernels.device import Array
from gentensor.kernels.errors import AlgebraError


def as_numpy(t: Tensor, dtype: Any, copy: bool | None) -> np.ndarray[Any, Any]:
    if tape.wanted([t]):
        # Libraries answer a TypeError by reading each element as a float.
        raise RuntimeError(
            "a tensor that requires a gradient would lose it as a NumPy array. Use gentensor's own "
            "function, or pass t.detach() or t.numpy() to use only its values"
        )
    array = conversion.to_numpy(t, read_only=bool(copy))
    native = None if dtype is None else algebra_of(np.dtype(dtype))
    if native and t._layout.width > 1 and array.dtype.kind != "c":
        if t._layout.families != native[:1]:
            raise AlgebraError(f"NumPy's {np.dtype(dtype)} cannot hold elements of {t._layout}")
        return np.asarray(np.array(array, native[1], copy=copy).view(dtype)[..., 0])
    if (
        copy is False
        and array.size
        and not np.may_share_memory(array, t._device.download(t._array))
    ):
        raise ValueError(f"NumPy cannot view a tensor of {t._layout} on {t.device} without a copy")
    return np.array(array, dtype, copy=copy)


def exported(t: Tensor, copy: bool | None = None) -> Array:
    """The array that `t.numpy()` would give, but on the tensor's device and fit for DLPack."""
    layout, array = t._layout, t._array
    if layout.scalar.wide or layout.scalar.objects:
        way = "its .limbs" if layout.scalar.wide else "a tensor of floats"
        raise BufferError(f"DLPack has no type for {layout}; pass {way}")
    if t.requires_grad:
        raise BufferError("a tensor that requires a gradient cannot be shared; detach() it first")
    # PyTorch aborts on a negative stride, and writes to memory that is marked read-only.
    is_host = isinstance(array, np.ndarray)
    odd = any(step < 0 or step % array.itemsize for step in array.strides)
    if odd or (is_host and not array.flags.writeable):
        if copy is False:
            raise BufferError("a reversed or read-only tensor cannot be shared without a copy")
        array = t.forward()._array
    elif not copy:
        t._version.expose(array, t._device)
        if is_host:
            shared_version(array, t._version)
    if (dtype := dtype_of(layout.families, array.dtype)) is not None:
        array = array.view(dtype)
    return array[..., 0] if array.shape[-1] == 1 else array
