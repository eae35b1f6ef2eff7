"""Transforms of plain complex floats, by each device's array library."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine.calls import Routine
from gentensor._engine.door import submit
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.runtime.arrays import HostArray

_LEAST_SHARE = 1 << 16
"""The fewest points that repay starting a thread, which takes about as long as 2 ** 14 do."""

_POCKETFFT = getattr(np.fft, "_pocketfft_umath", None)
"""The ufuncs behind `numpy.fft`, which take the scale as an argument.

The public functions pass a scale of 1 as an integer. That makes NumPy convert complex64 to
complex128 and back, and take six times as long.
"""


@dataclass(frozen=True)
class Fourier:
    """The sums of `x[j] * exp(sign 2 pi i j k / n)` along the last axis, over `n ** shrinking`."""

    sign: int
    shrinking: float

    def __call__(self, library: ModuleType, x: HostArray) -> Sequence[HostArray]:
        if library is not np:
            return [self._by_public_function(library, x)]
        result = np.empty_like(x, order="K" if all(x.strides) else "C")
        axis = max(range(x.ndim - 1), key=lambda n: x.shape[n], default=None)
        if axis is None or (shares := _shares(x.shape[axis], x.size)) == 1:
            self._into(x, result)
            return [result]
        first, *rest = zip(*(np.array_split(y, shares, axis) for y in (x, result)), strict=True)
        with ThreadPoolExecutor(len(rest), "gentensor") as pool:
            others = [pool.submit(self._into, *part) for part in rest]
            self._into(*first)
        for other in others:
            other.result()
        return [result]

    def _by_public_function(self, library: ModuleType, x: HostArray) -> HostArray:
        norms = ("backward", "ortho", "forward")[:: -self.sign]
        function = library.fft.fft if self.sign < 0 else library.fft.ifft
        result: HostArray = function(x, norm=norms[int(2 * self.shrinking)])
        return result

    def _into(self, x: HostArray, result: HostArray) -> None:
        with np.errstate(all="ignore"):
            if _POCKETFFT is None:
                result[...] = self._by_public_function(np, x)
            else:
                scale = x.real.dtype.type(x.shape[-1] ** -self.shrinking)
                (_POCKETFFT.fft if self.sign < 0 else _POCKETFFT.ifft)(x, scale, out=result)


def _shares(rows: int, points: int) -> int:
    return max(1, min(get_num_threads(), rows, points // _LEAST_SHARE))


def run(fourier: Fourier, t: Tensor) -> Tensor:
    """Off the tape. The tensor must not be empty."""
    t._device.refuse_capture("cuFFT may have to make a plan; keep the transform outside")
    return submit(Routine(fourier, [t]))[0]
