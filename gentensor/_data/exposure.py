"""Memory that another library can reach, and so write to without a count."""

from __future__ import annotations

import zlib
from weakref import WeakValueDictionary

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor._engine import door
from gentensor.kernels.runtime.host import allocation_of

_shared: WeakValueDictionary[int, Version] = WeakValueDictionary()


def _checksum(t: Tensor) -> int:
    return zlib.crc32(np.ravel(door.read(t), "K").data)


def expose(t: Tensor) -> None:
    """Note that another library can write to a tensor. If it has been saved, take a checksum."""
    version = t._version
    if version.is_saved and not version.is_exposed:
        whole: Tensor = GenTensor(t._array.whole, t._layout, t._device)  # Only its bytes are read.
        before = _checksum(whole)
        version.has_changed = lambda: _checksum(whole) != before
    version.is_exposed = True


def shared_version(t: Tensor) -> Version:
    """The version of memory that NumPy can also reach: t's own, unless it has one already."""
    key, allocation = allocation_of(t._array)
    version = _shared.setdefault(key, t._version)
    version.allocation = allocation
    return version
