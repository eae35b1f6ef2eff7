"""How Python calls a kernel: `kernel(plan, arrays, begin, end, seat)` does tasks begin to end.

`arrays` is a tuple of NumPy arrays, whose addresses the kernel reads for itself: asking for them
in Python takes longer than a small kernel does. `seat` numbers the threads that share the call.
The word before the plan is a flag, which asks the kernel to return without finishing.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from gentensor.kernels.cpu import pool
from gentensor.kernels.cpu.builder import Function, Module, Value
from gentensor.kernels.cpu.interrupts import run_interruptibly
from gentensor.kernels.cpu.jit import Library
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.device import Array

LEAST_SHARE = 1 << 15
"""The least work, in cycles, that is worth handing to another thread."""

MOST_UNBROKEN = 1 << 27
"""The most cycles for which a call may keep Ctrl-C waiting.

That is about 40 ms, as a kernel that waits for memory can take twenty times its estimate.
"""

_WORD_BYTES = 8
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


def return_if_stopped(plan: Value) -> None:
    """Every loop of a kernel that can run for long has this in it."""
    plan.function.return_if(plan.atomic_load(-1, "monotonic").differs(0))


class Call:
    """A kernel with a plan of `tasks`, each of about `cycles`, and best taken `unit` at a time."""

    def __init__(
        self, library: Library, plan: Sequence[int], tasks: int, cycles: float, unit: int = 1
    ) -> None:
        word = ctypes.c_void_p
        self._function = library.function("kernel", word, ctypes.py_object, word, word, word)
        self._kernel = library.address("kernel")
        self._words = (ctypes.c_int64 * (1 + len(plan)))(0, *plan)
        self._plan = ctypes.addressof(self._words) + _WORD_BYTES
        self._tasks, self._unit = tasks, unit
        self._least = (int(LEAST_SHARE / cycles) // unit + 1) * unit
        self._cycles = max(tasks, unit) * cycles  # Idle lanes take as long as busy ones.
        self.most_threads = max(1, min(pool.MOST_THREADS, round(tasks / self._least)))

    def run(self, arrays: Sequence[Array], threads: int = 0) -> None:
        if self.most_threads == 1 and self._cycles <= MOST_UNBROKEN:
            self._function(self._plan, tuple(arrays), 0, self._tasks, 0)
            return
        threads = min(threads or get_num_threads(), self.most_threads)
        if self._cycles <= threads * MOST_UNBROKEN:
            self._share(self._plan, arrays, threads)
        else:
            self._run_long(arrays, threads)

    def _share(self, plan: int, arrays: Sequence[Array], threads: int) -> None:
        even = self._tasks // (threads * _RANGES_PER_THREAD * self._unit) * self._unit
        tasks = range(0, self._tasks, max(self._least, even))
        pool.share(self._kernel, plan, tuple(arrays), tasks, threads)

    def _run_long(self, arrays: Sequence[Array], threads: int) -> None:
        """Other threads may be running the same plan, so the flag is set in a copy."""
        words = type(self._words).from_buffer_copy(self._words)

        def work() -> None:
            self._share(ctypes.addressof(words) + _WORD_BYTES, arrays, threads)

        def stop() -> None:
            words[0] = 1

        run_interruptibly(work, stop)
