"""The host's memory, allocated in the quickest way for its size.

A training step frees and asks for the same sizes every time. The C library gives large blocks back
to the system, and touching fresh pages then takes longer than most kernels do. So a few freed
blocks are kept, for the next arrays of the same size.
"""

from __future__ import annotations

import ctypes
from collections import deque
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np

from gentensor.kernels.cpu.jit import LINE
from gentensor.kernels.runtime.arrays import Array, Form, HostArray

RECYCLED_BYTES = range(128 << 10, 48 << 20)

_SMALL_BYTES = 2048
"""ctypes gives an address sooner than NumPy does, but clears the memory, which is slow above it."""

_SMALL_BLOCKS = [ctypes.c_char * size for size in range(LINE, _SMALL_BYTES + LINE + 1, LINE)]


def _address_of(memory: HostArray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory.data))


class Block(NamedTuple):
    size: int
    address: int
    memory: HostArray

    @classmethod
    def aligned(cls, size: int) -> Block:
        """Unset bytes that begin on a cache line."""
        memory = np.empty(size + LINE, np.uint8)
        start = _address_of(memory)
        return cls(size, start + -start % LINE, memory)


class _Lease:
    """The owner of an array's memory, which gives the block back when it is freed."""

    # There is no lock, as an array may be freed at any moment. Each step on a deque is atomic.
    free: ClassVar[deque[Block]] = deque(maxlen=32)
    most_bytes = 128 << 20

    def __init__(self, block: Block) -> None:
        self._block = block

    def __del__(self) -> None:
        self.free.append(self._block)
        kept = sum([block.size for block in self.free.copy()])
        while kept > self.most_bytes:
            try:
                kept -= self.free.popleft().size
            except IndexError:  # Another thread was first.
                return


def _recycled(size: int) -> Block:
    """The block that was freed last, which may still be in a cache."""
    for block in reversed(_Lease.free.copy()):
        if block.size == size:
            with suppress(ValueError, IndexError):  # Another thread was first.
                _Lease.free.remove(block)
                return block
    return Block.aligned(size)


def allocate(form: Form) -> Array:
    """Unset elements."""
    size = form.nbytes
    if form.dtype.hasobject:
        objects = np.empty(size // form.dtype.itemsize, object)
        return Array(objects, objects.ctypes.data, form)
    if size <= _SMALL_BYTES:
        small = _SMALL_BLOCKS[size // LINE]()
        return Array(small, ctypes.addressof(small), form)
    if size in RECYCLED_BYTES:
        block = _recycled(size)
        return Array(_Lease(block), block.address, form)
    memory = np.empty(size, np.uint8)
    return Array(memory, _address_of(memory), form)


def release() -> None:
    """Give all the kept memory back."""
    _Lease.free.clear()
