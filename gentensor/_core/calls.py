"""Which modules this thread is calling. It lets `nn` tell a call's results from weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from weakref import WeakValueDictionary


@dataclass(eq=False, slots=True)
class Call:
    """One call of a module, while it lasts."""

    module: object
    arguments: object
    outer: Call | None
    built: list[object]
    """The modules that it has constructed."""
    at_exit: list[Callable[[], None]]

    def and_outer(self) -> Iterator[Call]:
        call: Call | None = self
        while call is not None:
            yield call
            call = call.outer


running: ContextVar[Call | None] = ContextVar("call", default=None)
"""The innermost call."""

leaves_of_calls: WeakValueDictionary[int, object] = WeakValueDictionary()
"""The tensors that a call has made to require a gradient, by their ids."""


def is_running() -> bool:
    return running.get() is not None


def note_leaf(t: object) -> None:
    if is_running():
        leaves_of_calls[id(t)] = t
