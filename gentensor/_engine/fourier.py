"""Transforms of plain complex floats, by each device's array library."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from types import ModuleType

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine.calls import Routine
from gentensor._engine.door import submit
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.runtime.arrays import HostArray

_LEAST_SHARE = 1 << 15
"""The fewest points that repay waking a thread. They take about 0.2 ms."""

_SHARES_PER_THREAD = 4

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
        count = 1 if axis is None else min(x.shape[axis], x.size // _LEAST_SHARE)
        threads = min(get_num_threads(), count)
        if axis is None or threads <= 1:
            self._into(x, result)
        else:
            count = min(count, threads * _SHARES_PER_THREAD)
            pairs = zip(*(np.array_split(y, count, axis) for y in (x, result)), strict=True)
            _share([partial(self._into, *pair) for pair in pairs], threads)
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


@lru_cache(maxsize=1)
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, and so needs a pool of its own."""
    return ThreadPoolExecutor(count, "gentensor")


def _share(tasks: list[Callable[[], None]], threads: int) -> None:
    """Each thread takes the next task, so one that wakes late holds up no other."""
    pending = iter(tasks)

    def work() -> None:
        for task in pending:
            task()

    pool, helpers = _helpers(os.getpid(), get_num_threads() - 1), []
    with suppress(RuntimeError):  # Python starts no work on a thread while it shuts down.
        for _ in range(threads - 1):
            helpers.append(pool.submit(work))
    try:
        work()
    finally:
        tasks.clear()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def run(fourier: Fourier, t: Tensor) -> Tensor:
    """Off the tape. The tensor must not be empty."""
    t._device.refuse_capture("cuFFT may have to make a plan; keep the transform outside")
    return submit(Routine(fourier, [t]))[0]
