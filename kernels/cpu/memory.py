"""Keeps the memory of a few freed arrays, for the next ones of the same size.

A training step frees and asks for the same sizes every time. The C library gives such blocks back
to the system, and touching fresh pages then takes longer than most kernels do.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gentensor.kernels.cpu.jit import LINE

RECYCLED_BYTES = range(128 << 10, 48 << 20)


class Block(NamedTuple):
    size: int
    address: int
    memory: np.ndarray[Any, Any]

    @classmethod
    def aligned(cls, size: int) -> Block:
        """Unset bytes that begin on a cache line."""
        memory = np.empty(size + LINE, np.uint8)
        skipped = -memory.ctypes.data % LINE
        return cls(size, memory.ctypes.data + skipped, memory[skipped:])


class _Lease:
    """The owner of an array's memory, which all its views keep alive."""

    # There is no lock, as an array may be freed at any moment. Each step on a deque is atomic.
    free: ClassVar[deque[Block]] = deque(maxlen=32)
    most_bytes = 128 << 20

    def __init__(self, block: Block, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._block = block
        data = (block.address, False)
        self.__array_interface__ = {
            "version": 3,
            "data": data,
            "shape": shape,
            "typestr": dtype.str,
        }

    def __del__(self) -> None:
        self.free.append(self._block)
        kept = sum([block.size for block in self.free.copy()])
        while kept > self.most_bytes:
            try:
                kept -= self.free.popleft().size
            except IndexError:  # Another thread was first.
                return


def recycled(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> np.ndarray[Any, Any]:
    """An array of `size` unset bytes, in the block that was freed last, which may be in a cache."""
    for block in reversed(_Lease.free.copy()):
        if block.size == size:
            with suppress(ValueError, IndexError):  # Another thread was first.
                _Lease.free.remove(block)
                return np.asarray(_Lease(block, shape, dtype))
    return np.asarray(_Lease(Block.aligned(size), shape, dtype))


def release() -> None:
    """Give all the kept memory back."""
    _Lease.free.clear()
