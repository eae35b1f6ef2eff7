"""Lets Ctrl-C stop a long kernel.

Python handles a signal only on its main thread, and only between native calls. So that thread
hands a long kernel to another and waits. If a handler raises, it asks the kernel to return early.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_WAKING_SECONDS = 0.05


def receive(queue: SimpleQueue[T]) -> T:
    """The next item. A signal that another thread receives does not end a wait, so each is short.

    Futures and events take their locks in Python code, where Ctrl-C could leave one held.
    """
    while True:
        with suppress(Empty):
            return queue.get(timeout=_WAKING_SECONDS)


def run_interruptibly(work: Callable[[], object], stop: Callable[[], None]) -> None:
    """Do `work`, which after `stop` returns soon, or does nothing if it has not begun."""
    if threading.current_thread() is not threading.main_thread():
        work()
        return
    outcome: SimpleQueue[BaseException | None] = SimpleQueue()
    working = threading.Lock()

    def run() -> None:
        try:
            with working:
                work()
        except BaseException as error:
            outcome.put(error)
        else:
            outcome.put(None)

    try:
        threading.Thread(target=run, name="gentensor", daemon=True).start()
        error = receive(outcome)
    except BaseException:
        stop()
        with working:  # Nothing may write to the caller's arrays after this.
            raise
    if error is not None:
        raise error
