"""Memory that another library can reach, and so write to without a count."""

from __future__ import annotations

import bisect
import threading
import zlib
from typing import NamedTuple
from weakref import WeakSet, WeakValueDictionary, ref

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor._engine import door
from gentensor.kernels.interning import interned
from gentensor.kernels.runtime.arrays import Array, reach
from gentensor.kernels.runtime.host import allocation_of

_LEAST_SPANS = 256
"""Spans whose memory has gone are swept out only when there are more than this."""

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


class _Span(NamedTuple):
    start: int
    end: int
    version: ref[Version]
    holders: WeakSet[Array]
    """Once these have gone, the addresses may be another allocation's."""


class _Spans:
    """The memory of a GPU that other libraries can reach, in parts that do not overlap.

    DLPack does not tell which allocation an array is part of, so arrays are matched by address.
    """

    def __init__(self) -> None:
        self._spans: list[_Span] = []
        self._limit, self._lock = _LEAST_SPANS, threading.RLock()

    def version_of(self, whole: Array, own: Version) -> Version:
        low, high = reach(whole.form.shape, whole.form.strides)
        start, end = whole.address + low, whole.address + high + whole.form.element_bytes
        with self._lock:
            if len(self._spans) > self._limit:
                self._spans = [x for x in self._spans if x.version() and x.holders]
                self._limit = 2 * len(self._spans) + _LEAST_SPANS
            first = bisect.bisect_right(self._spans, start, key=lambda x: x.end)
            stop = bisect.bisect_left(self._spans, end, key=lambda x: x.start)
            for span in self._spans[first:stop]:
                if (version := span.version()) and span.holders:
                    span.holders.add(whole)
                    return version
            self._spans[first:stop] = [_Span(start, end, ref(own), WeakSet([whole]))]
        return own


_spans_of = interned(lambda device: _Spans())


def shared_version(t: Tensor) -> Version:
    """The version of memory that another library can reach: t's own, unless it has one already."""
    if not t._device.is_host:
        whole = t._array.whole
        return _spans_of(t._device).version_of(whole, t._version) if t.size else t._version
    key, allocation = allocation_of(t._array)
    version = _shared.setdefault(key, t._version)
    version.allocation = allocation
    return version
