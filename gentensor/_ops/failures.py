"""Maps that can fail, as an inverse in a finite field can: their kernels also put out flags."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from gentensor._ops.tracing import Traced
from gentensor.kernels.device import Array, Device
from gentensor.kernels.loops import Shape

_MOST_FLAGS = 1 << 20


def _pieces(shape: Shape) -> Iterator[tuple[slice, ...]]:
    """Keys that cover a shape in order, each with few enough elements."""
    steps = [max(1, _MOST_FLAGS // max(1, math.prod(shape[n + 1 :]))) for n in range(len(shape))]
    axes = zip(shape, steps, strict=True)
    return product(*([slice(n, n + step) for n in range(0, size, step)] for size, step in axes))


def _piece_of(array: Array, key: tuple[slice, ...]) -> Array:
    own = zip(key[len(key) + 1 - array.ndim :], array.shape, strict=False)
    return array[tuple([slice(None) if size == 1 else part for part, size in own])]


def run_checked(traced: Traced, device: Device, arrays: Sequence[Array]) -> None:
    """Raise the first failure. The flags cover a piece at a time, and so take little memory."""
    for key in _pieces(arrays[-1].shape[:-1]):
        pieces = [_piece_of(array, key) for array in arrays]
        pieces.append(device.empty(pieces[-1].shape[:-1], traced.program.outputs[-1]))
        device.map(traced.program, pieces)
        flags = device.download(pieces[-1])
        if flags.any():
            *within, number = np.unravel_index(flags.argmax(), flags.shape)
            index = tuple(part.start + int(n) for part, n in zip(key, within, strict=True))
            error, message = traced.failures[number]
            raise error(f"{message} (at index {index})" if index else message)
