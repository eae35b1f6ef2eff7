"""How Python calls a kernel: `kernel(plan, arrays, begin, end, seat)` does tasks begin to end.

`arrays` is a tuple of NumPy arrays, whose addresses the kernel reads for itself: asking for them
in Python takes longer than a small kernel does. `seat` numbers the threads that share the call.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from gentensor.kernels.cpu import pool
from gentensor.kernels.cpu.builder import Function, Module, Value
from gentensor.kernels.cpu.jit import Library
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.device import Array

LEAST_SHARE = 1 << 15
"""The least work, in cycles, that is worth handing to another thread."""

MOST_UNBROKEN = 1 << 29
"""The cycles after which a thread comes back to Python, so that Ctrl-C is seen."""

_RANGES_PER_THREAD = 16


class Kernel(NamedTuple):
    """A kernel that is being written, and its arguments."""

    function: Function
    plan: Value
    arrays: list[Value]
    begin: Value
    end: Value
    seat: Value

    @classmethod
    def of(cls, module: Module, arrays: int) -> Kernel:
        f = module.function("kernel", ["ptr", "ptr", "i64", "i64", "i64"], exported=True)
        plan, given, begin, end, seat = f.arguments
        objects = [f.load("ptr", given + (tuple.__basicsize__ + 8 * n), 8) for n in range(arrays)]
        # The address of the data is the first field of NumPy's array structure.
        data = [f.load("ptr", array + object.__basicsize__, 8) for array in objects]
        return cls(f, plan, data, begin, end, seat)


class Call:
    """A kernel with a plan of `tasks`, each of about `cycles`, and best taken `unit` at a time."""

    def __init__(
        self, library: Library, plan: Sequence[int], tasks: int, cycles: float, unit: int = 1
    ) -> None:
        word = ctypes.c_void_p
        self._function = library.function("kernel", word, ctypes.py_object, word, word, word)
        self._kernel = library.address("kernel")
        self._numbers = (ctypes.c_int64 * len(plan))(*plan)
        self._plan, self._tasks, self._unit = ctypes.addressof(self._numbers), tasks, unit
        self._least, self._most = (
            (int(budget / cycles) // unit + 1) * unit for budget in (LEAST_SHARE, MOST_UNBROKEN)
        )
        self.most_threads = max(1, min(pool.MOST_THREADS, round(tasks / self._least)))

    def run(self, arrays: Sequence[Array], threads: int = 0) -> None:
        if self.most_threads == 1:
            return self._function(self._plan, tuple(arrays), 0, self._tasks, 0)  # type: ignore[no-any-return]
        threads = min(threads or get_num_threads(), self.most_threads)
        for begin in range(0, self._tasks, threads * self._most):
            end = min(begin + threads * self._most, self._tasks)
            even = (end - begin) // (threads * _RANGES_PER_THREAD * self._unit) * self._unit
            tasks = range(begin, end, max(self._least, even))
            pool.share(self._kernel, self._plan, tuple(arrays), tasks, threads)
        return None
