"""How many threads the CPU kernels may use."""

from __future__ import annotations

import operator
import os

_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_num_threads(n: int) -> None:
    """Run CPU kernels on up to `n` threads. Results do not depend on the number."""
    global _threads
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, got {n}")
    _threads = operator.index(n)


def get_num_threads() -> int:
    """The most threads that a CPU kernel uses. At first, the cores that the process may use."""
    return _threads
