"""`gt.profile`: where this thread's time goes."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import TypeVar, cast

from gentensor._core import habits

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")


@dataclass
class Timing:
    """The seconds that the calls of an operation spent in kernels, and around them."""

    calls: int = 0
    kernel: float = 0
    overhead: float = 0


@dataclass(repr=False)
class Profile:
    """What `gt.profile` has measured. Printed, it is a table.

    `operations` has the timing of each operation by name. `launches` counts the kernels, copies and
    library routines that were launched, and `waits` the times that Python read from a device.
    """

    operations: dict[str, Timing] = field(default_factory=dict)
    launches: int = 0
    waits: int = 0

    def __repr__(self) -> str:
        rows = sorted(self.operations.items(), key=lambda row: -row[1].kernel - row[1].overhead)
        width = max(map(len, ["operation", *self.operations]))
        lines = [f"{'operation':{width}}  {'calls':>7}  {'kernel ms':>10}  {'overhead ms':>11}"]
        lines += [
            f"{name:{width}}  {t.calls:7}  {t.kernel * 1e3:10.3f}  {t.overhead * 1e3:11.3f}"
            for name, t in rows
        ]
        return "\n".join([*lines, f"launches: {self.launches}, waits: {self.waits}"])


class _Active(threading.local):
    profiles: tuple[Profile, ...] = ()
    kernel_seconds: float | None = None
    """The time in kernels of the operation that is being timed, if one is."""


active = _Active()


@contextmanager
def profile() -> Iterator[Profile]:
    """A context that times this thread's operations, and counts their launches and waits.

    An operation's time includes that of the operations which it uses, and the overhead of its first
    call includes compilation. On a GPU, the profile waits for each kernel, but does not count that
    as a wait.

    Returns:
        A context whose value prints as a table. Its `operations` maps each name to the `calls` and
        the seconds of `kernel` time and of `overhead`. `launches` counts the kernels, copies and
        library routines, and `waits` the times that Python read from a device.

    >>> import gentensor as gt
    >>> x = gt.ones(3)
    >>> with gt.profile() as times:
    ...     total = (x * x).sum().item()
    >>> times.launches, times.waits
    (2, 1)
    """
    result, outer = Profile(), active.profiles
    active.profiles = (*outer, result)
    try:
        yield result
    finally:
        active.profiles = outer


def call(name: str, function: Callable[..., T], /, *arguments: object, **options: object) -> T:
    """Call an operation, and time it unless it is part of another."""
    if not active.profiles or active.kernel_seconds is not None:
        return function(*arguments, **options)
    active.kernel_seconds, start = 0.0, perf_counter()
    try:
        return function(*arguments, **options)
    finally:
        total, kernel, active.kernel_seconds = perf_counter() - start, active.kernel_seconds, None
        for own in active.profiles:
            timing = own.operations.setdefault(name.strip("_"), Timing())
            timing.calls += 1
            timing.kernel += kernel
            timing.overhead += total - kernel


def timed(function: F) -> F:
    """Make a function an operation that a profile lists under its name."""

    @functools.wraps(function)
    def operation(*arguments: object, **options: object) -> object:
        try:
            if not active.profiles:
                return function(*arguments, **options)
            return call(function.__name__, function, *arguments, **options)
        except TypeError as error:
            habits.explain_keywords(error, options)
            raise

    return cast(F, operation)
