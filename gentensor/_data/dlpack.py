"""bfloat16 through DLPack. NumPy passes only its own dtypes, so it travels as uint16."""

from __future__ import annotations

import ctypes
from types import ModuleType
from typing import Protocol

import numpy as np

from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.scalars import BFLOAT16

_UNSIGNED, _BFLOAT = 1, 4
"""DLPack's codes for kinds of number."""

_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""Where the code lies in each kind of capsule. The count of bits follows it."""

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


def capsule_of(array: HostArray, **options: object) -> object:
    """`__dlpack__` of an array of NumPy's or CuPy's."""
    is_bfloat = array.dtype == BFLOAT16.dtype
    capsule = (array.view(np.uint16) if is_bfloat else array).__dlpack__(**options)  # type: ignore[arg-type]
    if is_bfloat:
        _recoded(capsule, _UNSIGNED, _BFLOAT)
    return capsule


class _AsBits:
    def __init__(self, producer: Producer) -> None:
        self._producer, self.is_bfloat = producer, False
        self.__dlpack_device__ = producer.__dlpack_device__

    def __dlpack__(self, **options: object) -> object:
        capsule = self._producer.__dlpack__(**options)
        self.is_bfloat = _recoded(capsule, _BFLOAT, _UNSIGNED)
        return capsule


def imported(library: ModuleType, producer: Producer) -> HostArray:
    """`library.from_dlpack`, which takes bfloat16 too."""
    bits = _AsBits(producer)
    array: HostArray = library.from_dlpack(bits)
    return array.view(BFLOAT16.dtype) if bits.is_bfloat else array
