"""What this machine can do at best: multiply-adds and copied bytes a second."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from gentensor.kernels.cpu.builder import Module, Variables
from gentensor.kernels.cpu.elements import load_planar, store_planar
from gentensor.kernels.cpu.jit import Library, host
from gentensor.kernels.cpu.vectors import compute
from gentensor.kernels.scalar.graph import Slot, componentwise
from gentensor.kernels.scalar.nodes import apply
from gentensor.kernels.scalar.scalars import plain

CHAINS = 12
"""Enough independent sums to hide a multiply-add's latency, and few enough for 16 registers."""


def _best_rate(amount, calls):
    """The highest rate seen, with the calls on a thread each."""
    best = 0
    with ThreadPoolExecutor(len(calls)) as threads:
        for _ in range(15):
            start = time.perf_counter()
            list(threads.map(lambda call: call(), calls))
            best = max(best, amount * len(calls) / (time.perf_counter() - start))
    return best


def _multiply_adds(dtype, threads, steps=10**7):
    slot, module = Slot(plain(dtype), CHAINS), Module()
    lanes = host().vector_bytes // slot.type.dtype.itemsize
    f = module.function("spin", ["ptr"], exported=True)
    sums = Variables(f, load_planar(slot, f.arguments[0], lanes))
    with f.loop(0, steps):
        sums.set(
            *compute(f, componentwise(lambda x: apply("fma", x, x, x), slot, 1), lanes, sums.get())
        )
    store_planar(slot, f.arguments[0], sums.get())
    spin = Library(str(module), ["spin"], host()).function("spin", ctypes.c_void_p)
    zeros = np.zeros(CHAINS * lanes, dtype)
    return _best_rate(steps * zeros.size, [lambda: spin(zeros.ctypes.data)] * threads)


def _bytes_copied(threads):
    pairs = np.ones((threads, 2, (256 << 20) // threads), np.uint8)
    return _best_rate(pairs[0].nbytes, [lambda pair=pair: np.copyto(*pair) for pair in pairs])


@cache
def limit(kind, threads):
    """Multiply-adds a second in "float32" or "float64", or "bytes" read and written by a copy."""
    return _bytes_copied(threads) if kind == "bytes" else _multiply_adds(np.dtype(kind), threads)
