"""The CPU as a device."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gentensor.kernels.cpu import fold, map, memory, methods, scan
from gentensor.kernels.cpu.jit import Target, host
from gentensor.kernels.device import Array, Device, Launch
from gentensor.kernels.graph import Slot, identity
from gentensor.kernels.loops import MOST_AXES, Shape, Walk, check_rank
from gentensor.kernels.programs import Contract, Fold, Map, Scan
from gentensor.kernels.reference import Reference
from gentensor.kernels.scalars import plain

_LARGE_BYTES = 1 << 20


@cache
def _copy(dtype: Any) -> Map:
    return Map(identity(Slot(plain(dtype), 1)))


class Cpu(Device):
    """Runs programs as vector code for `target`, by default the host's own processor."""

    name = "cpu"

    def __init__(self, target: Target | None = None) -> None:
        self.target = target or host()

    def for_objects(self) -> Device:
        return Reference()

    def allocator(self, shape: Shape, slot: Slot) -> Callable[[], Array]:
        check_rank(shape)
        size = math.prod(shape) * slot.nbytes
        if size not in memory.RECYCLED_BYTES or slot.type.objects:
            return super().allocator(shape, slot)
        return partial(memory.recycled, (*shape, slot.scalars), slot.type.dtype, size)

    def assign(self, target: Array, source: Array | int) -> None:
        """NumPy copies on one thread, so a large copy is a map."""
        if (
            target.nbytes < _LARGE_BYTES
            or not isinstance(source, np.ndarray)
            or (source.shape, source.dtype) != (target.shape, target.dtype)
            or target.dtype.hasobject
            or target.ndim > MOST_AXES
            or not target.flags.writeable
            or np.may_share_memory(source, target)
        ):
            super().assign(target, source)
        else:
            self.map(_copy(target.dtype), (source[..., None], target[..., None]))

    def plan_map(self, program: Map, walk: Walk) -> Launch:
        return map.plan_map(program, walk, self.target)

    def plan_fold(self, program: Fold, walk: Walk) -> Launch:
        return fold.plan_fold(self, program, walk, self.target)

    def plan_scan(self, program: Scan, walk: Walk) -> Launch:
        return scan.plan_scan(program, walk, self.target)

    def plan_contract(self, program: Contract, walk: Walk) -> Launch:
        return methods.cheapest(self, program, walk, self.target).plan()
