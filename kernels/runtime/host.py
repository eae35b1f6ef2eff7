"""Arrays in the host's memory as NumPy's, and the other way round."""

from __future__ import annotations

import numpy as np

from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.runtime.arrays import Array, DType, HostArray, Role, form


class _Memory:
    """What NumPy reads an address from. It becomes the base of NumPy's array."""

    __slots__ = ("__array_interface__", "whole")

    def __init__(self, interface: dict[str, object], whole: Array | None) -> None:
        self.__array_interface__, self.whole = interface, whole


def at_address(
    address: int,
    shape: Shape,
    strides: Shape,
    dtype: DType,
    whole: Array | None = None,
    read_only: bool = False,
) -> HostArray:
    """NumPy's view of memory, which it keeps alive only if that is part of `whole`."""
    interface = {
        "version": 3,
        "data": (address, read_only),
        "shape": shape,
        "strides": strides,
        "typestr": dtype.str,
    }
    array = np.asarray(_Memory(interface, whole))
    return array if array.dtype == dtype else array.view(dtype)  # bfloat16 has no such text.


def as_numpy(array: Array) -> HostArray:
    """A view, with the scalars of each element on a last axis."""
    own = array.form
    assert own.role is not Role.COUNTER
    shape, strides = (*own.shape, own.scalars), (*own.strides, own.dtype.itemsize)
    read_only = own.role is not Role.WRITABLE
    return at_address(array.address, shape, strides, own.dtype, array.whole, read_only)


def from_numpy(values: HostArray) -> Array:
    """The memory of an array whose last axis holds the adjacent scalars of each element."""
    role = Role.WRITABLE if values.flags.writeable else Role.READ_ONLY
    own = form(values.shape[:-1], values.strides[:-1], values.dtype, values.shape[-1], role)
    return Array(values, values.ctypes.data, own)


def allocation_of(array: Array) -> tuple[int, object]:
    """A number that is the same for all views of one allocation, and what keeps that alive."""
    whole = array.whole
    values = whole.owner
    if not isinstance(values, np.ndarray):
        return whole.address, whole
    while isinstance(values.base, np.ndarray):
        values = values.base
    if isinstance(values.base, _Memory) and values.base.whole:
        return allocation_of(values.base.whole)
    return values.ctypes.data if values.size else id(values), values
