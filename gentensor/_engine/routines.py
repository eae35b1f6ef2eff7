"""What is left to each device's array library: sorts, searches and LAPACK."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine.calls import Routine
from gentensor._engine.door import submit
from gentensor._engine.recording import about_to_read
from gentensor.kernels.runtime.arrays import HostArray


@dataclass(frozen=True)
class _Argsort:
    axis: int

    def __call__(self, library: ModuleType, keys: HostArray) -> list[HostArray]:
        return [library.argsort(keys, self.axis, kind="stable").astype(np.int64, copy=False)]


def argsort(keys: Tensor, axis: int) -> Tensor:
    """The stable order of plain scalars or objects along an axis, with NaN last."""
    return submit(Routine(_Argsort(axis), [keys]))[0]


def _nonzero(library: ModuleType, mask: HostArray) -> list[HostArray]:
    return [places.astype(np.int64, copy=False) for places in library.nonzero(mask)]


def nonzero(mask: Tensor) -> Sequence[Tensor]:
    """For each axis, the indices of the elements that are true. Their number takes a wait."""
    about_to_read(mask)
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
    return list(submit(Routine(_Lapack(name, options), matrices, waits=True)))
