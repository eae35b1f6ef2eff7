"""How many threads the CPU kernels may use."""

from __future__ import annotations

import math
import operator
import os
from contextlib import suppress
from pathlib import Path

from gentensor.kernels.runtime.device import plan

_LIMITS = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT")
"""The variables by which launchers such as torchrun, Dask and joblib share out the cores."""

_QUOTA = Path("/sys/fs/cgroup/cpu.max")
"""A container's share of processor time and its period, or "max" for the share if it is free."""


def _default_threads() -> int:
    """The cores that the process may use, or fewer if its container or environment says so."""
    threads = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):
        share, period = map(int, _QUOTA.read_text().split())
        threads = min(threads, math.ceil(share / period))
    for name in _LIMITS:
        # A list has a number for each level of nesting. As in OpenMP, a bad value sets no limit.
        outermost = os.environ.get(name, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            threads = min(threads, int(outermost))
    return threads


_threads = _default_threads()


def set_num_threads(n: int) -> None:
    """Set the most threads that a CPU kernel may use. Results do not depend on the number.

    Args:
        n: The number of threads, for the whole process.

    Raises:
        ValueError: If `n` is less than 1.

    >>> import gentensor as gt
    >>> before = gt.get_num_threads()
    >>> gt.set_num_threads(1)
    >>> gt.get_num_threads()
    1
    >>> gt.set_num_threads(before)
    """
    global _threads
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, got {n}")
    _threads = operator.index(n)
    plan.cache_clear()  # A plan has its number of threads, and scratch memory for each.


def get_num_threads() -> int:
    """The most threads that a CPU kernel may use.

    At first it is the number of cores that the process may use, or its container's CPU quota,
    `OMP_NUM_THREADS` or `OMP_THREAD_LIMIT` if one of those is lower when gentensor is imported.

    >>> import gentensor as gt
    >>> gt.get_num_threads() >= 1
    True
    """
    return _threads
