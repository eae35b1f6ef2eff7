"""What the tape must know about memory: how often it was written, and who else can write to it."""

from __future__ import annotations

import zlib
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gentensor.kernels.device import Array, Device


class _Seal(NamedTuple):
    """A checksum of memory, taken when another library was first given it."""

    memory: Array
    device: Device
    checksum: int


def _checksum(memory: Array, device: Device) -> int:
    return zlib.crc32(np.ravel(device.download(memory), "K").data)


def _owner(array: Array) -> Array:
    while isinstance(array.base, type(array)):
        array = array.base
    return array


class Version:
    """Counts the writes to some memory. All the tensors that view it share one."""

    writes = 0
    is_saved = False
    """Whether an operation has ever kept the memory for its gradient."""
    is_exposed = False
    """Whether another library can write to it, which `writes` does not count."""
    _seal: _Seal | None = None
    _owner: Array = None

    def expose(self, array: Array, device: Device) -> None:
        """Note that another library can write to `array`, which views this memory."""
        if self.is_saved and not self.is_exposed:
            memory = _owner(array)
            self._seal = _Seal(memory, device, _checksum(memory, device))
        self.is_exposed = True

    def is_seal_broken(self) -> bool:
        """Whether the memory has changed since it was exposed, if it was saved before that."""
        seal = self._seal
        return seal is not None and _checksum(seal.memory, seal.device) != seal.checksum


_SHARED: WeakValueDictionary[int, Version] = WeakValueDictionary()


def shared_version(array: Array, version: Version) -> Version:
    """The version of memory that NumPy can also reach: `version`, unless it has one already."""
    array = _owner(array)
    version = _SHARED.setdefault(array.ctypes.data if array.size else id(array), version)
    version._owner = array  # Its address stays its own for as long as the entry lasts.
    return version
