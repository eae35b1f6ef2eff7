"""The tape: operations record their steps as data, and `gradients` goes back through them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from itertools import count, groupby
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, overload
from weakref import ref

from gentensor._core import calls, profiling
from gentensor._core.contexts import F, Scope, Stack
from gentensor._core.precision import current_mode, precision
from gentensor._core.tensor import Operation, Origin, Tensor
from gentensor._core.versions import Version


class Deferred:
    """A cotangent in a form that is cheaper to add to than a plain tensor."""

    __slots__ = ()

    def whole(self) -> Tensor:
        """It as a tensor, in memory that nothing else refers to."""
        raise NotImplementedError


Source: TypeAlias = Origin | Tensor
"""Where a gradient goes: to an output of an operation, or to a leaf."""
Cotangent: TypeAlias = Tensor | Deferred
Gradients: TypeAlias = Sequence[Cotangent | None]
Rule: TypeAlias = Callable[..., Gradients]
"""Takes a step and a cotangent, or None, for each output. Gives one of those for each input."""


class Custom(NamedTuple):
    """A step that brings its own rule, which takes only the cotangents."""

    backward: Callable[..., Gradients]
    of_user: Callable[..., object] | None = None
    """The user's own function that it calls, if any."""
    takes_wanted: bool = False
    """Whether `backward` can be told, by `wanted=`, which inputs alone need their gradients."""


_NUMBERS = count()
_recording: Stack[bool] = ContextVar("recording", default=(True,))


if TYPE_CHECKING:  # A checker cannot be told that a class may give back a function.

    @overload
    def no_grad() -> Scope[bool]: ...
    @overload
    def no_grad(function: F) -> F: ...
    def no_grad(function: F | None = None) -> Scope[bool] | F:
        """A context, or a decorator, in which this thread's operations record no gradients."""

else:

    class no_grad(Scope):  # noqa: N801
        """A context, or a decorator, in which this thread's operations record no gradients.

        Inside it, results do not require a gradient, and a leaf may be changed in place.

        Args:
            function: The function to decorate, when it is written as `@gt.no_grad`.

        >>> import gentensor as gt
        >>> w = gt.ones(2, requires_grad=True)
        >>> with gt.no_grad():
        ...     w -= 0.25
        >>> w.tolist(), w.requires_grad
        ([0.75, 0.75], True)
        """

        # It is a class with no state in its instances, since released pickles hold those.
        _stack, _value = _recording, False

        def __new__(cls, function: F | None = None):
            scope = super().__new__(cls)
            return scope if function is None else scope(function)

        def __init__(self):
            pass


@overload
def enable_grad() -> Scope[bool]: ...
@overload
def enable_grad(function: F) -> F: ...
def enable_grad(function: F | None = None) -> Scope[bool] | F:
    """A context, or a decorator, that records gradients even inside `gt.no_grad`.

    Args:
        function: The function to decorate, when it is written as `@gt.enable_grad`.

    >>> import gentensor as gt
    >>> w = gt.ones(2, requires_grad=True)
    >>> with gt.no_grad(), gt.enable_grad():
    ...     (w * w).requires_grad
    True
    """
    scope = Scope(_recording, True)
    return scope if function is None else scope(function)


def mark() -> int:
    """A number between those of all earlier operations and all later ones."""
    return next(_NUMBERS)


def is_recording() -> bool:
    return _recording.get()[0]


def wanted(inputs: Sequence[Tensor]) -> tuple[bool, ...] | None:
    """Which inputs need a gradient, or None if the operation need not be recorded."""
    for tensor in inputs:
        if tensor._origin is not None or tensor._is_leaf or tensor._view is not None:
            break
    else:
        return None
    if not _recording.get()[0]:
        return None
    flags = tuple([tensor._source() is not None for tensor in inputs])
    return flags if True in flags else None


def record(
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    step: object,
    saved: Sequence[Tensor] = (),
    takes_deferred: bool = False,
) -> Operation:
    """Put an operation on the tape.

    `saved` are the tensors whose values the step's rule reads. It reads an operand through
    `saving.kept`, since only that protects one whose memory another library can write to.
    """
    versions = []
    for tensor in saved:
        version = tensor._version
        version.is_saved = True
        versions.append((version, version.writes, version.is_exposed))
    operation = Operation(
        name,
        [tensor._source() for tensor in inputs],
        len(outputs),
        step,
        versions,
        takes_deferred,
        next(_NUMBERS),
        current_mode(),
        calls.is_running(),
    )
    for index, output in enumerate(outputs):
        if output._layout.scalar.is_float:
            output._origin = Origin(operation, index)
    return operation


class SavedOutputs:
    """The outputs of an operation, for its own step to hold.

    Holding the tensors themselves would make a cycle, which only the garbage collector frees.
    """

    def __init__(self, outputs: Sequence[Tensor]) -> None:
        self._values = [output.detach() for output in outputs]
        self._origins: list[tuple[int, ref[Operation]]] = []

    def note_origins(self, outputs: Sequence[Tensor]) -> None:
        """Once the operation has been recorded."""
        self._origins = [(t._origin.output, ref(t._origin.operation)) for t in outputs if t._origin]

    def again(self) -> list[Tensor]:
        outputs = [value.detach() for value in self._values]
        for index, reference in self._origins:
            operation = reference()
            assert operation is not None
            outputs[index]._origin = Origin(operation, index)
        return outputs


def record_with_outputs(
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    backward: Callable[..., Gradients],
    saved: Sequence[Tensor],
    of_user: Callable[..., object] | None = None,
    takes_wanted: bool = False,
) -> None:
    """Record a step whose own `backward(outputs, *cotangents)` reads its outputs and `saved`."""
    kept = SavedOutputs(outputs)

    def back(*cotangents: Tensor | None, **options: object) -> Gradients:
        return backward(kept.again(), *cotangents, **options)

    record(name, inputs, outputs, Custom(back, of_user, takes_wanted), [*saved, *outputs])
    kept.note_origins(outputs)


def move_retention(t: Tensor, before: Origin | None) -> None:
    """After a write has given `t` a new origin, the gradient that it retains is the new value's."""
    if before is None or t._origin is None:
        return
    old, new = before.operation, t._origin.operation
    new.retained += tuple((t._origin.output, keeper) for _, keeper in old.retained if keeper() is t)
    old.retained = tuple(pair for pair in old.retained if pair[1]() is not t)


def operations_among(
    sources: Iterable[Source | None], is_among: Callable[[Operation], bool]
) -> list[Operation]:
    """What led to some sources, earliest first, as far back as operations pass a test."""
    found: set[Operation] = set()
    pending = list(sources)
    while pending:
        source = pending.pop()
        operation = source.operation if isinstance(source, Origin) else None
        if operation and operation not in found and is_among(operation):
            found.add(operation)
            pending += operation.sources
    return sorted(found, key=attrgetter("number"))


def operations_behind(tensors: Iterable[Tensor], since: int = 0) -> list[Operation]:
    """What led to some tensors, earliest first, from the operation numbered `since` on."""
    return operations_among([t._source() for t in tensors], lambda each: each.number >= since)


def depending_on(
    ends: Iterable[Source], operations: list[Operation]
) -> dict[Operation, tuple[bool, ...]]:
    """Those of the operations that depend on the ends, each with which of its inputs do."""
    known = set(ends)
    found: dict[Operation, tuple[bool, ...]] = {}
    for operation in operations:
        flags = tuple(
            source in known or (isinstance(source, Origin) and source.operation in found)
            for source in operation.sources
        )
        if True in flags:
            found[operation] = flags
    return found


def check_saved(operations: Iterable[Operation]) -> None:
    """Refuse to go back through operations whose saved values are gone."""
    checked: set[Version] = set()
    for operation in operations:
        if operation.step is None:
            raise RuntimeError(
                f"an earlier backward has freed what `{operation.name}` saved; compute the result "
                "again, or give the earlier call retain_graph=True"
            )
        for version, writes, was_exposed in operation.saved:
            is_changed = version.writes != writes
            if version.has_changed and not was_exposed and version not in checked:
                checked.add(version)
                is_changed = is_changed or version.has_changed()
            if is_changed:
                raise RuntimeError(
                    f"a tensor that `{operation.name}` saved for its gradient was changed in place "
                    "afterwards; change a copy of it, or call backward before the change"
                )


def whole(cotangent: Cotangent) -> Tensor:
    return cotangent.whole() if isinstance(cotangent, Deferred) else cotangent


def gradients(
    seeds: Sequence[tuple[Source | None, Tensor]],
    operations: list[Operation],
    rule: Callable[..., Gradients],
    add: Callable[[Cotangent, Cotangent], Cotangent],
    retain: bool,
) -> list[tuple[Source, Cotangent]]:
    """Send cotangents back through some operations, by `rule(operation, *cotangents)`.

    It tells where they end: at the leaves, at the tensors that retain their gradients, and at the
    outputs of other operations. Unless `retain`, saved tensors are freed on the way.
    """
    pending: dict[tuple[Operation, int] | int, tuple[Origin | Tensor, Cotangent]] = {}

    def send(source: Origin | Tensor | None, gradient: Cotangent | None) -> None:
        if source is not None and gradient is not None:
            key = source if isinstance(source, Origin) else id(source)
            pending[key] = source, add(pending[key][1], gradient) if key in pending else gradient

    def go_back(operation: Operation) -> None:
        arrived: list[Cotangent | None] = [None] * operation.outputs
        as_they_are, is_reached = operation.takes_deferred and not operation.retained, False
        for n in range(operation.outputs):
            if entry := pending.pop((operation, n), None):
                arrived[n], is_reached = entry[1] if as_they_are else whole(entry[1]), True
        for n, keeper in operation.retained:
            send(keeper(), arrived[n])
        if operation.step is not None and is_reached:
            name = f"gradient of {operation.name}"
            found = profiling.call(name, rule, operation, *arrived)
            for source, gradient in zip(operation.sources, found, strict=True):
                send(source, gradient)
            if operation.saved and not retain:
                operation.step = None

    check_saved(operations)
    for source, cotangent in seeds:
        send(source, cotangent)
    for mode, stretch in groupby(reversed(operations), attrgetter("mode")):
        with precision(mode):
            for operation in stretch:
                go_back(operation)
    return list(pending.values())
