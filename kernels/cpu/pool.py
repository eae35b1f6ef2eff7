"""The one thread pool on which all CPU kernels run.

Its workers live in generated code and never take the GIL, so sharing a job costs about a
microsecond. Each has a *seat*, where it spins for a moment after a job and then sleeps on a lock.
Seat 0 is the caller's, who works too, and waits only for the workers that joined in.
"""

from __future__ import annotations

import ctypes
import os
import threading
from enum import IntEnum

import numpy as np

from gentensor.kernels.cpu.builder import Function, Module, Value, Variables
from gentensor.kernels.cpu.jit import Library, Target, host
from gentensor.kernels.interning import interned

MOST_THREADS = 1024

_SPINS = 16_000
"""About a millisecond: longer than Python takes to get from one kernel to the next."""

_SEAT_BYTES = 128

_WHOLE_SYSTEM = 15
"""The scope of ARM's instruction barrier, which takes about as long as x86's `pause`."""

_Job = IntEnum(
    "_Job", "KERNEL PLAN ARRAYS END GRAIN THREADS NEXT BUSY OPEN ACTIVE ACQUIRE RELEASE", start=0
)
_Seat = IntEnum("_Seat", "INVITED ASLEEP LOCK", start=0)


def _seat(job: Value, number: Value | int) -> Value:
    return job + _SEAT_BYTES + number * _SEAT_BYTES


def _wake(job: Value, seat: Value) -> None:
    f = job.function
    with f.when(seat.atomic("xchg", _Seat.ASLEEP, 0).equals(1)):
        f.call_at(job[_Job.RELEASE], seat[_Seat.LOCK])


def _wait(job: Value, seat: Value, table: Value, index: int, wanted: int, target: Target) -> None:
    """Until `table[index] == wanted`. Whoever clears `ASLEEP` owes the sleeper a release."""
    f = job.function
    spins = Variables(f, [f.integer(0)])
    with f.repeat(lambda: table.atomic_load(index).differs(wanted)):
        (count,) = spins.get()
        spins.set([count + 1])
        if target.triple.startswith("x86"):
            f.hint("llvm.x86.sse2.pause")
        elif target.is_arm:  # Its `yield` takes no time, and the spins would be over at once.
            f.hint("llvm.aarch64.isb", f.word(_WHOLE_SYSTEM))
        with f.when(count > _SPINS):
            seat.atomic("xchg", _Seat.ASLEEP, 1)
            sleeps = Variables(f, [f.integer(1)])
            with f.when(table.atomic_load(index).equals(wanted)):
                sleeps.set([f.integer(1) - seat.atomic("xchg", _Seat.ASLEEP, 0)])
            with f.when(sleeps.get()[0].equals(1)):
                f.call_at(job[_Job.ACQUIRE], seat[_Seat.LOCK], f.word(1))


def _drain(job: Value, number: Value) -> None:
    """Take ranges of tasks until there are none left."""
    f = job.function
    grain, end = job[_Job.GRAIN], job[_Job.END]
    position = Variables(f, [job.atomic("add", _Job.NEXT, grain)])
    with f.until(position, end) as begin:
        stop = (begin + grain).at_most(end)
        f.call_at(job[_Job.KERNEL], job[_Job.PLAN], job[_Job.ARRAYS], begin, stop, number)
        position.set([job.atomic("add", _Job.NEXT, grain)])


def _serve(f: Function, target: Target) -> None:
    job, number = f.arguments
    seat = _seat(job, number)
    with f.repeat(lambda: number > 0):
        _wait(job, seat, seat, _Seat.INVITED, 1, target)
        seat.atomic("xchg", _Seat.INVITED, 0)
        job.atomic("add", _Job.ACTIVE, 1)
        with f.when(job.atomic_load(_Job.OPEN).equals(1)), f.when(number < job[_Job.THREADS]):
            _drain(job, number)
        job.atomic("sub", _Job.ACTIVE, 1)
        _wake(job, _seat(job, 0))


def _share(f: Function, target: Target) -> None:
    job, *fields = f.arguments
    kernel, plan, arrays, end, _, threads, begin = fields
    is_busy = job.atomic("xchg", _Job.BUSY, 1).equals(1)
    with f.when(is_busy):  # Another thread has the pool.
        f.call_at(kernel, plan, arrays, begin, end, 0)
    with f.when(is_busy, False):
        for index, value in enumerate(fields):
            job[index] = value
        job.atomic("xchg", _Job.OPEN, 1)
        with f.loop(1, threads) as number:
            _seat(job, number).atomic("xchg", _Seat.INVITED, 1)
            _wake(job, _seat(job, number))
        _drain(job, f.integer(0))
        job.atomic("xchg", _Job.OPEN, 0)
        _wait(job, _seat(job, 0), job, _Job.ACTIVE, 0, target)
        job.atomic("xchg", _Job.BUSY, 0)


def pool_source(target: Target) -> str:
    module = Module()
    _serve(module.function("serve", ["ptr", "i64"], exported=True), target)
    _share(module.function("share", ["ptr", *["i64"] * 7], exported=True), target)
    return str(module)


@interned
def _library() -> Library:
    return Library(pool_source(host()), ["serve", "share"], host())


def _python_function(name: str) -> int:
    """Python's own locks are portable, and work without the GIL."""
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


class _Pool:
    def __init__(self) -> None:
        self._memory = np.zeros((1 + MOST_THREADS, _SEAT_BYTES // 8), np.uint64)
        self._memory[0, _Job.ACQUIRE] = _python_function("PyThread_acquire_lock")
        self._memory[0, _Job.RELEASE] = _python_function("PyThread_release_lock")
        self._address, self._seats, self._growing = self._memory.ctypes.data, 0, threading.Lock()

    def _grow(self, seats: int) -> None:
        word = ctypes.c_void_p
        self._share = _library().function("share", *[word] * 3, ctypes.c_char_p, *[word] * 4)
        allocate = ctypes.CFUNCTYPE(word)(_python_function("PyThread_allocate_lock"))
        acquire = ctypes.CFUNCTYPE(None, word, ctypes.c_int)(int(self._memory[0, _Job.ACQUIRE]))
        with self._growing:
            while (number := self._seats) < seats:
                self._memory[1 + number, _Seat.LOCK] = lock = allocate()
                acquire(lock, 1)
                self._seats += 1  # Interrupted here, the pool has an empty seat, which is harmless.
                if number:
                    threading.Thread(None, self._serve, "gentensor", (number,), daemon=True).start()

    def _serve(self, number: int) -> None:
        _library().function("serve", ctypes.c_void_p, ctypes.c_void_p)(self._address, number)

    def entry(self, threads: int) -> tuple[int, int]:
        if threads > self._seats:
            self._grow(threads)
        return _library().address("share"), self._address

    def share(self, kernel: int, plan: int, arrays: bytes, tasks: range, threads: int) -> None:
        if threads > self._seats:
            self._grow(threads)
        self._share(
            self._address, kernel, plan, arrays, tasks.stop, tasks.step, threads, tasks.start
        )


_pool = _Pool()


def _forget_threads() -> None:
    """Threads do not survive `fork`, so a child starts a pool of its own."""
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def share(kernel: int, plan: int, arrays: bytes, tasks: range, threads: int) -> None:
    """Run a kernel on some tasks, `tasks.step` at a time, and wait for it."""
    _pool.share(kernel, plan, arrays, tasks, threads)


def entry(threads: int) -> tuple[int, int]:
    """For generated code that shares jobs: the address of `share`, and its first argument."""
    return _pool.entry(threads)
