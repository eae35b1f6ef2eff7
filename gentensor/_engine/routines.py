"""What is left to each device's array library: sorts, searches and LAPACK."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import memory
from gentensor._engine.calls import Call, Routine
from gentensor._engine.door import submit
from gentensor._engine.recording import about_to_read
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.kernels.programs.loops import broadcast_nest
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.graph import Slot, trace
from gentensor.kernels.scalar.nodes import Node, bitcast, select
from gentensor.kernels.scalar.scalars import ScalarType, plain


@dataclass(frozen=True)
class _Argsort:
    axis: int

    def __call__(self, library: ModuleType, keys: HostArray) -> list[HostArray]:
        return [library.argsort(keys, self.axis, kind="stable").astype(np.int64, copy=False)]


@lru_cache(maxsize=16)
def _ranking(floats: ScalarType) -> Map:
    """From floats to integers in the same order. The two zeros are equal, and so are all NaNs."""
    integers = plain(np.dtype(f"i{floats.dtype.itemsize}"))
    largest = int(np.iinfo(integers.dtype).max)
    infinity = np.array(np.inf, floats.dtype).view(integers.dtype).item()

    def rank(x: Sequence[Node]) -> list[list[Node]]:
        bits = bitcast(x[0], integers)
        size = bits & largest
        return [[select(size > infinity, largest, select(bits < 0, -size, size))]]

    return Map(trace(rank, Slot(floats, 1)))


def _ranks(keys: Tensor) -> Tensor:
    """CuPy sorts a NaN by its sign and its bits, and cannot sort bfloat16."""
    program, shape = _ranking(keys._layout.scalar), keys.shape
    ranks = memory.empty(shape, layout_for((), program.outputs[0].type), keys._device)
    submit(Call(program, broadcast_nest(shape, shape, shape), (keys,), (ranks,)))
    return ranks


def argsort(keys: Tensor, axis: int) -> Tensor:
    """The stable order of plain scalars or objects along an axis, with NaN last."""
    if keys._layout.scalar.is_float and not keys._device.is_host:
        keys = _ranks(keys)
    return submit(Routine(_Argsort(axis % keys.ndim - keys.ndim), [keys]))[0]


def _sort(library: ModuleType, integers: HostArray) -> list[HostArray]:
    return [library.sort(integers)]


def sort(integers: Tensor) -> Tensor:
    """A row of integers in order, several times as quickly as `argsort` finds that order."""
    return submit(Routine(_sort, [integers]))[0]


def _search(library: ModuleType, ordered: HostArray, wanted: HostArray) -> list[HostArray]:
    return [library.searchsorted(ordered, wanted).astype(np.int64, copy=False)]


def count_below(ordered: Tensor, wanted: Tensor) -> Tensor:
    """For each wanted integer, how many of a sorted row of them are less."""
    return submit(Routine(_search, [ordered, wanted]))[0]


def _nonzero(library: ModuleType, mask: HostArray) -> list[HostArray]:
    return [places.astype(np.int64, copy=False) for places in library.nonzero(mask)]


def nonzero(mask: Tensor) -> Sequence[Tensor]:
    """For each axis, the indices of the elements that are true. Their number takes a wait."""
    about_to_read(mask)
    mask._device.refuse_capture("a mask cannot set the size of a result in it; use gt.where")
    return submit(Routine(_nonzero, [mask], waits=True))


@dataclass(frozen=True)
class _Lapack:
    name: str
    options: dict[str, object]

    def __call__(self, library: ModuleType, *matrices: HostArray) -> Sequence[HostArray]:
        with np.errstate(all="ignore"):
            found = getattr(library.linalg, self.name)(*matrices, **self.options)
        return found if isinstance(found, tuple) else [found]


def lapack(name: str, *matrices: Tensor, **options: object) -> list[Tensor]:
    """The function of that name in `numpy.linalg` or CuPy's, on real or complex plain floats."""
    matrices[0]._device.refuse_capture(f"`{name}` must wait for its result; keep it outside")
    return list(submit(Routine(_Lapack(name, options), matrices, waits=True)))
