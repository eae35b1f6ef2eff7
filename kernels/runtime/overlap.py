"""Whether a program would write over an input before it has read all of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gentensor.kernels.programs.loops import Nest, Walk, points
from gentensor.kernels.programs.primitives import Indexed, Map, Program
from gentensor.kernels.runtime.arrays import Form, HostArray
from gentensor.kernels.runtime.device import BYTE, walk_of
from gentensor.kernels.runtime.host import at_address

_ORIGIN = 1 << 62
"""An address for arrays that are only compared, and never read."""

_MOST_CANDIDATES = 10_000
"""How long NumPy may search for a shared byte before the answer is taken to be yes."""


def _touched(program: Program, walk: Walk, forms: Sequence[Form], n: int, start: int) -> HostArray:
    """An array of the bytes of array n that the program may touch, were that at `start`."""
    axes = [(size, strides[n]) for size, strides in walk.kept + walk.reduced]
    start += _ORIGIN + walk.offsets[n]
    if isinstance(program, Indexed) and forms[n].shape:
        axes.append((forms[n].shape[0], forms[n].strides[0]))
    axes = [(size, stride) for size, stride in axes if stride and size > 1]
    shape, strides = zip(*axes, (forms[n].element_bytes, 1), strict=True)
    return at_address(start, shape, strides, BYTE.type.dtype)


@lru_cache(maxsize=1 << 14)
def overwrites(
    program: Program, nest: Nest, forms: tuple[Form, ...], source: int, target: int, distance: int
) -> bool:
    """Whether the output `target` meets the input `source`, which begins `distance` bytes later.

    A map may write each element where it has just read it.
    """
    walk = walk_of(program, nest, forms)
    if not points(walk.kept + walk.reduced):
        return False
    if isinstance(program, Map):
        is_in_place = (
            walk.offsets[source] + distance == walk.offsets[target]
            and forms[source].element_bytes == forms[target].element_bytes
            and all(loop.strides[source] == loop.strides[target] for loop in walk.kept)
        )
        if is_in_place:
            return False
    read = _touched(program, walk, forms, source, distance)
    written = _touched(program, walk, forms, target, 0)
    try:
        return bool(np.shares_memory(read, written, _MOST_CANDIDATES))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
