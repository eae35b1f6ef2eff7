"""The one thread pool on which all CPU kernels run."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue


class _Job:
    """Ranges of tasks that any thread may take. The caller waits only for those who joined in."""

    def __init__(self, work: Callable[[int, int], None], tasks: int, grain: int) -> None:
        self._work, self._tasks, self._grain = work, tasks, grain
        self._starts = iter(range(0, tasks, grain))
        self._changed = threading.Condition()
        self._helping = 0
        self._closed = False
        self.error: BaseException | None = None

    def drain(self) -> None:
        while True:
            with self._changed:
                begin = None if self._closed else next(self._starts, None)
            if begin is None:
                return
            self._work(begin, min(begin + self._grain, self._tasks))

    def help(self) -> None:
        with self._changed:
            self._helping += 1
        try:
            self.drain()
        except BaseException as error:
            self.error = error
        finally:
            with self._changed:
                self._helping -= 1
                self._changed.notify()

    def close(self) -> None:
        """Start no more ranges, and outlast the running ones, which use the caller's memory."""
        while True:
            try:
                with self._changed:
                    self._closed = True
                    self._changed.wait_for(lambda: not self._helping)
                    return
            except KeyboardInterrupt as interrupt:
                self.error = interrupt


class _Pool:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self._workers = 0
        self._lock = threading.Lock()

    def grow(self, workers: int) -> None:
        with self._lock:
            while self._workers < workers:
                threading.Thread(target=self._serve, name="gentensor", daemon=True).start()
                self._workers += 1

    def _serve(self) -> None:
        while True:
            self.jobs.get().help()


def _forget_threads() -> None:
    """Threads do not survive `fork`, so a child starts a pool of its own."""
    global _pool
    _pool = _Pool()


_pool = _Pool()
_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def set_num_threads(n: int) -> None:
    """Run CPU kernels on up to `n` threads. Results do not depend on the number."""
    global _threads
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, got {n}")
    _threads = operator.index(n)


def get_num_threads() -> int:
    """The most threads that a CPU kernel uses. At first, the cores that the process may use."""
    return _threads


def run_in_parallel(work: Callable[[int, int], None], tasks: int, grain: int) -> None:
    """Call `work(begin, end)` on ranges of `grain` tasks that cover them all, and wait."""
    job = _Job(work, tasks, grain)
    helpers = min(_threads, -(-tasks // grain)) - 1
    _pool.grow(helpers)
    try:
        for _ in range(helpers):
            _pool.jobs.put(job)
        job.drain()
    finally:
        job.close()
    if job.error is not None:
        raise job.error
