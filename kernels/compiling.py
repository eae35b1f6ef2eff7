"""The lock under which graphs are interned, back ends loaded and kernels compiled.

Threads that want the same kernel then compile it once, and `fork` waits for the compiler, whose
own locks would stay shut in the child.
"""

from __future__ import annotations

import os
import threading

compiling = threading.RLock()

inner_locks: list[threading.RLock] = []
"""The compiler's own locks that a thread may also hold without this one, which comes first."""


def _before_fork() -> None:
    compiling.acquire()
    _held.extend(inner_locks)
    for lock in _held:
        lock.acquire()


def _in_parent() -> None:
    while _held:
        _held.pop().release()
    compiling.release()


def _in_child() -> None:
    for lock in (*_held, compiling):
        lock._at_fork_reinit()  # type: ignore[attr-defined]
    _held.clear()


_held: list[threading.RLock] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
