"""The lock under which graphs are interned, back ends loaded and kernels compiled.

Threads that want the same kernel then compile it once, and `fork` waits for the compiler, whose
own locks would stay shut in the child.
"""

from __future__ import annotations

import os
import threading

compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )
