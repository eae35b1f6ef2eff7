"""How a kernel is called: `kernel(words, addresses, begin, end, seat)` does tasks begin to end.

`words` holds its sizes and strides, and `addresses` those of its arrays. `seat` numbers the threads
that share the call. The word before the first is a flag, which asks the kernel to return early.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from gentensor.kernels.cpu import pool
from gentensor.kernels.cpu.builder import Function, Module, Value
from gentensor.kernels.cpu.interrupts import run_interruptibly
from gentensor.kernels.cpu.jit import Library
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.runtime.plans import Plan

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
        addresses = [f.load("ptr", given + _WORD_BYTES * n, 1) for n in range(arrays)]
        return cls(f, plan, addresses, begin, end, seat)


def return_if_stopped(plan: Value) -> None:
    """Every loop of a kernel that can run for long has this in it."""
    plan.function.return_if(plan.atomic_load(-1, "monotonic").differs(0))


class Job:
    """A kernel's address, its words, and how its tasks are shared among the threads.

    There are `tasks` of about `cycles` each, which are best taken `unit` at a time. If the
    words hold an address in another library, that is the `callee`, which must stay loaded.
    """

    def __init__(
        self,
        library: Library,
        words: Sequence[int],
        arrays: int,
        tasks: int,
        cycles: float,
        unit: int = 1,
        callee: Library | None = None,
    ) -> None:
        self._callee = callee
        least = (int(LEAST_SHARE / cycles) // unit + 1) * unit
        self.address, self.arrays = library.address("kernel"), arrays
        self.words = (ctypes.c_int64 * (1 + len(words)))(0, *words)
        self.threads = max(1, min(get_num_threads(), pool.MOST_THREADS, round(tasks / least)))
        even = tasks // (self.threads * _RANGES_PER_THREAD * unit) * unit
        self.tasks = range(0, tasks, max(least, even))
        # Idle lanes take as long as busy ones.
        self.cycles = max(tasks, unit) * cycles / self.threads
        self.is_long = self.cycles > MOST_UNBROKEN

        self.first_word = ctypes.addressof(self.words) + _WORD_BYTES
        # With no declared types, ctypes passes these as they are, which is a third quicker.
        self._function = library.function("kernel")
        self._words, self._end = ctypes.c_void_p(self.first_word), ctypes.c_void_p(tasks)
        self._pack = struct.Struct(f"{arrays}q").pack

    def plan(self) -> Plan:
        return Plan.of(self, self.arrays)

    def run(self, addresses: Sequence[int]) -> None:
        block = self._pack(*addresses)
        if self.is_long:
            self._run_long(block)
        elif self.threads == 1:
            self._function(self._words, block, None, self._end, None)
        else:
            pool.share(self.address, self.first_word, block, self.tasks, self.threads)

    def _run_long(self, block: bytes) -> None:
        """Other threads may be running the same job, so the flag is set in a copy."""
        words = type(self.words).from_buffer_copy(self.words)

        def work() -> None:
            first_word = ctypes.addressof(words) + _WORD_BYTES
            pool.share(self.address, first_word, block, self.tasks, self.threads)

        def stop() -> None:
            words[0] = 1

        run_interruptibly(work, stop)
