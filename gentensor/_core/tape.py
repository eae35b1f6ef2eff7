"""The tape: operations record how to go back, and `gradients` goes back through them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ContextDecorator, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from gentensor._core.tensor import Tensor

Gradients: TypeAlias = "Sequence[Tensor | None]"
Backward: TypeAlias = Callable[..., Gradients]
"""Takes a cotangent, or None, for each output, and gives a gradient, or None, for each input."""

_NUMBERS = count()


class _Mode(threading.local):
    def __init__(self) -> None:
        self.pauses = 0


_mode = _Mode()


class no_grad(ContextDecorator):  # noqa: N801
    """A context, or a decorator, in which this thread's operations record no gradients."""

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        self = super().__new__(cls)
        return self if function is None else self(function)

    def __enter__(self) -> None:
        _mode.pauses += 1

    def __exit__(self, *exception: object) -> None:
        _mode.pauses -= 1


@contextmanager
def enable_grad() -> Iterator[None]:
    """A context, or a decorator, that records gradients even inside `no_grad`."""
    pauses, _mode.pauses = _mode.pauses, 0
    try:
        yield
    finally:
        _mode.pauses = pauses


def is_recording() -> bool:
    return not _mode.pauses


class Version:
    """Counts the writes to some memory. All the tensors that view it share one."""

    writes = 0
    owner: Any = None


_SHARED: WeakValueDictionary[int, Version] = WeakValueDictionary()


def shared_version(array: Any, version: Version) -> Version:
    """The version of memory that NumPy can also reach: `version`, unless it has one already."""
    while isinstance(array.base, type(array)):
        array = array.base
    version = _SHARED.setdefault(array.ctypes.data if array.size else id(array), version)
    version.owner = array  # Its address stays its own for as long as the entry lasts.
    return version


@dataclass(eq=False, slots=True)
class Operation:
    """One entry of the tape. Later entries have higher numbers."""

    name: str
    sources: list[Origin | Tensor | None]
    outputs: int
    backward: Backward | None
    """None once what it saved has been let go."""
    saved: list[tuple[Version, int]]
    number: int = field(default_factory=_NUMBERS.__next__)


class Origin(NamedTuple):
    """Which output of which operation a tensor is."""

    operation: Operation
    output: int


def wanted(inputs: Sequence[Tensor]) -> tuple[bool, ...] | None:
    """Which inputs need a gradient, or None if the operation need not be recorded."""
    if _mode.pauses:
        return None
    flags = tuple([tensor.requires_grad for tensor in inputs])
    return flags if True in flags else None


def record(
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    backward: Backward,
    saved: Sequence[Tensor] = (),
) -> None:
    """Put an operation on the tape. `saved` are the tensors whose values `backward` reads."""
    versions = [(tensor._version, tensor._version.writes) for tensor in saved]
    operation = Operation(name, [t._source() for t in inputs], len(outputs), backward, versions)
    for index, output in enumerate(outputs):
        if output._layout.scalar.is_float:
            output._origin = Origin(operation, index)


def _operations_behind(origin: Origin) -> list[Operation]:
    """What led to a tensor, latest first."""
    found, pending = {origin.operation}, [origin.operation]
    while pending:
        operation = pending.pop()
        if operation.backward is None:
            raise RuntimeError(
                f"an earlier backward has freed what `{operation.name}` saved; compute the result "
                "again, or give the earlier call retain_graph=True"
            )
        if any(version.writes != writes for version, writes in operation.saved):
            raise RuntimeError(
                f"a tensor that `{operation.name}` saved for its gradient was changed in place "
                "afterwards; change a copy of it, or call backward before the change"
            )
        for source in operation.sources:
            if isinstance(source, Origin) and source.operation not in found:
                found.add(source.operation)
                pending.append(source.operation)
    return sorted(found, key=lambda operation: -operation.number)


def gradients(
    output: Tensor, cotangent: Tensor, add: Callable[[Tensor, Tensor], Tensor], retain: bool
) -> list[tuple[Tensor, Tensor]]:
    """Each leaf behind `output`, with its gradient. Unless `retain`, saved tensors are freed."""
    pending: dict[Any, tuple[Any, Tensor]] = {}

    def send(source: Origin | Tensor | None, gradient: Tensor | None) -> None:
        if source is not None and gradient is not None:
            key = source if isinstance(source, Origin) else id(source)
            pending[key] = source, add(pending[key][1], gradient) if key in pending else gradient

    start = output._source()
    send(start, cotangent)
    for operation in _operations_behind(start) if isinstance(start, Origin) else ():
        arrived = [pending.pop((operation, n), (None, None))[1] for n in range(operation.outputs)]
        if operation.backward and any(gradient is not None for gradient in arrived):
            for source, gradient in zip(
                operation.sources, operation.backward(*arrived), strict=True
            ):
                send(source, gradient)
            if operation.saved and not retain:
                operation.backward = None
    return list(pending.values())
