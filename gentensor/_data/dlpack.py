"""What NumPy and CuPy leave out of DLPack: bfloat16, which travels as uint16, and the flags."""

from __future__ import annotations

import ctypes
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.scalars import BFLOAT16

_UNSIGNED, _BFLOAT = 1, 4
"""DLPack's codes for kinds of number."""

_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""Where the code lies in each kind of capsule. The count of bits follows it."""

_FLAGS_OFFSET = 24
_READ_ONLY, _COPIED = 1, 2

_ON_A_GPU = 2, 13
"""DLPack's codes for CUDA's memory, plain and managed."""

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer(Protocol):
    def __dlpack__(self, **options: object) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


def _recoded(capsule: object, old: int, new: int) -> bool:
    """Change the kind of the numbers of 16 bits in a capsule, and say whether it had those."""
    name = _name_of(capsule)
    dtype = (ctypes.c_uint8 * 2).from_address(_pointer_of(capsule, name) + _CODE_OFFSETS[name])
    is_found = list(dtype) == [old, 16]
    if is_found:
        dtype[0] = new
    return is_found


def _flags(capsule: object) -> ctypes.c_uint64:
    """Only a versioned capsule has any."""
    name = _name_of(capsule)
    if name != b"dltensor_versioned":
        return ctypes.c_uint64()
    return ctypes.c_uint64.from_address(_pointer_of(capsule, name) + _FLAGS_OFFSET)


def gpu_of(producer: Producer) -> str | None:
    """The name of the GPU that an array lies on, if it lies on one."""
    kind, number = producer.__dlpack_device__()
    return f"cuda:{number}" if kind in _ON_A_GPU else None


class Outgoing(NamedTuple):
    """An array of NumPy's or CuPy's as a producer. If it `is_copy`, nothing else refers to it."""

    array: HostArray
    is_copy: bool = False

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: object) -> object:
        is_bfloat = self.array.dtype == BFLOAT16.dtype
        if self.is_copy:  # CuPy refuses to copy.
            options["copy"] = None
        capsule = (self.array.view(np.uint16) if is_bfloat else self.array).__dlpack__(**options)  # type: ignore[arg-type]
        if is_bfloat:
            _recoded(capsule, _UNSIGNED, _BFLOAT)
        if self.is_copy:
            _flags(capsule).value |= _COPIED
        return capsule


class Incoming:
    """Another library's array, and what its capsule has told of it."""

    def __init__(self, producer: Producer) -> None:
        self._producer, self._is_bfloat, self.is_read_only = producer, False, False
        self.__dlpack_device__ = producer.__dlpack_device__

    def __dlpack__(self, **options: object) -> object:
        capsule = self._producer.__dlpack__(**options)
        self._is_bfloat = _recoded(capsule, _BFLOAT, _UNSIGNED)
        self.is_read_only = bool(_flags(capsule).value & _READ_ONLY)
        return capsule

    def as_array(self, library: ModuleType) -> HostArray:
        array: HostArray = library.from_dlpack(self)
        return array.view(BFLOAT16.dtype) if self._is_bfloat else array


def imported(producer: Producer) -> HostArray:
    """`np.from_dlpack`, which takes bfloat16 too."""
    return Incoming(producer).as_array(np)
