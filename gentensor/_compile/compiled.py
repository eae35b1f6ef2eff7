"""`gt.compile`: finds the recording that fits a call, or makes one."""

from __future__ import annotations

import functools
import sys
import types
import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from gentensor import _moved
from gentensor._compile import places, reports
from gentensor._compile.nests import flattened
from gentensor._compile.recorder import SHARES_MEMORY, Listener
from gentensor._compile.recordings import Recording
from gentensor._compile.replay import Arenas
from gentensor._compile.reruns import Rerun
from gentensor._compile.situations import Key, Situation, States, with_plain_floats
from gentensor._core import profiling
from gentensor._engine.recording import current, heard_by
from gentensor._ops.gradients.autograd import accumulating

P = ParamSpec("P")
R = TypeVar("R")

MOST_RECORDINGS = 64
"""Beyond so many, the one that has gone unused the longest is dropped."""

_LONGEST_REST = 1024
"""A function that cannot be replayed is looked at again after at most so many calls."""

_CHANGES_STATE = "it changes Python state, such as an attribute, a list, a variable or a schedule"


class NotCompiledWarning(UserWarning, RuntimeWarning):
    """A function that `gt.compile` was given runs as plain Python."""


class Compiled(Generic[P, R]):
    """What `gt.compile` gives for a function."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._recordings: dict[Key, list[Recording]] = {}
        self._by_age: OrderedDict[Recording, Key] = OrderedDict()
        self._states = States(function)
        self._arenas = Arenas()
        self._obstacle: str | None = None
        self._last_reason = ""
        self._has_changed_state = False
        self._misses = self._refusals = self._rest = 0

    def __get__(self, instance: object, owner: type | None = None, /) -> Callable[..., R]:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        """Recordings stay behind."""
        found: object = sys.modules.get(getattr(self._function, "__module__", ""))
        name = getattr(self._function, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (compile, (self._function,))

    def _contents(self) -> tuple[object, ...]:
        return (self._function,)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if current.recorder is not None:
            return self._function(*args, **kwargs)
        if self._rest and not self._recordings:
            self._rest -= 1
            return self._function(*args, **kwargs)
        with accumulating:  # Another thread's backward pass must not change a gradient meanwhile.
            call = self._states.situation(flattened((args, kwargs)))
            recording, values = self._find(call)
            if recording is not None and recording.is_complete:
                self._by_age.move_to_end(recording)
                if recording.sets_gradients:
                    return self._replay(recording, call, values)
            elif any(t._device.is_capturing() for t in call.slots.tensors):
                recording = None  # Its constants would have values only once the graph had run.
            elif not (obstacle := self._obstacle_to(call)):
                return self._record(call, recording, args, kwargs)
            else:
                recording = None
                self._refuse(obstacle)
        if recording is None:
            return self._function(*args, **kwargs)
        return self._replay(recording, call, values)

    def report(self) -> None:
        """Print the recordings, why each was made, and their kernels and memory."""
        recordings = [each for alike in self._recordings.values() for each in alike]
        print(reports.text(self._name, recordings, self._obstacle))

    @property
    def _name(self) -> str:
        return str(getattr(self._function, "__qualname__", type(self._function).__name__))

    def _find(self, call: Situation) -> tuple[Recording | None, list[float]]:
        floats = call.floats
        for recording in self._recordings.get(call.key, ()):
            if (values := recording.formulae.values(floats)) is not None:
                return recording, values
        return None, floats

    def _drop(self, recording: Recording) -> None:
        key = self._by_age.pop(recording)
        self._recordings[key].remove(recording)
        if not self._recordings[key]:
            del self._recordings[key]

    def _obstacle_to(self, call: Situation) -> str | None:
        if self._misses >= MOST_RECORDINGS:
            self._misses -= 1
            return f"every call needs a new recording; at the last, {self._last_reason}"
        return self._states.obstacle_to(call)

    def _refuse(self, obstacle: str) -> None:
        self._rest = min(2**self._refusals - 1, _LONGEST_REST)
        self._refusals += self._rest < _LONGEST_REST
        is_first, self._obstacle = self._obstacle is None, obstacle
        if is_first:
            message = f"gt.compile runs `{self._name}` as plain Python, since {obstacle}"
            warnings.warn(message, NotCompiledWarning, stacklevel=places.depth_in_package())

    def _record(
        self,
        call: Situation,
        incomplete: Recording | None,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> R:
        alike, last = (
            self._recordings.get(call.key, []),
            next(reversed(self._by_age.values()), None),
        )
        why = reports.OTHER_COTANGENTS if incomplete else reports.why(call.key, last, bool(alike))
        self._last_reason = why
        self._misses += 1
        with self._states.watched(call, [each.formulae for each in alike], args, kwargs) as watch:
            listener = Listener(call.slots, watch.rates, call.shared_arrays)
            watch.formulae.binder = listener
            with heard_by(listener):
                result = cast(Callable[..., R], self._function)(*watch.args, **watch.kwargs)
            patterns = incomplete.patterns if incomplete else set()
            recording = Recording(listener, watch.formulae, result, patterns, why)
        if incomplete:
            self._drop(incomplete)
        if call.shares_container(result):
            listener.give_up("it returns a list or a dict that it did not make")
        if recording.may_raise and call.reach.catches:
            listener.give_up("it may catch the error of a kernel")
        if recording.writes_exposed and call.shared_arrays:
            listener.give_up(SHARES_MEMORY)
        if listener.obstacle:
            self._refuse(listener.obstacle)
        elif watch.has_changed and self._has_changed_state:  # A first call may set things up.
            self._refuse(_CHANGES_STATE)
        self._has_changed_state = watch.has_changed
        is_sound = (
            not (watch.has_changed or listener.obstacle) and call.reach.inner_evidence.holds()
        )
        if is_sound and not (recording.writes_exposed and call.slots.overlap_unseen()):
            self._recordings.setdefault(call.key, []).append(recording)
            self._by_age[recording] = call.key
            if len(self._by_age) > MOST_RECORDINGS:
                self._drop(next(iter(self._by_age)))
        return cast(R, with_plain_floats(result))

    def _replay(self, recording: Recording, call: Situation, values: list[float]) -> R:
        def plainly() -> R:
            args, kwargs = call.arguments()
            return cast(Callable[..., R], self._function)(*args, **kwargs)

        if recording.writes_exposed and call.slots.overlap_unseen():
            return plainly()
        self._misses, self._has_changed_state = 0, False
        is_unchanged = functools.partial(self._states.is_unchanged, call)
        rerun = functools.partial(Rerun, plainly, is_unchanged, call.slots.tensors)
        replay = recording.replay
        return cast(R, profiling.call("compiled", replay, call.slots, values, self._arenas, rerun))


module_compilers: list[Callable[[object], object | None]] = []
"""Each gives the compiled form of a module, or None for anything else. `nn` fills it."""

F = TypeVar("F", bound="_HasParameters")


class _HasParameters(Protocol):
    def parameters(self) -> object: ...
    def __call__(self, *args: Any, **kwargs: Any) -> object: ...


@overload
def compile(f: F, /) -> F: ...  # type: ignore[overload-overlap]
@overload
def compile(f: Callable[P, R], /) -> Compiled[P, R]: ...
def compile(f: Callable[..., object], /) -> Callable[..., object]:
    """A function, method or module that runs as fused kernels, with no Python between them.

    Each call gives what `f` would, and leaves tensors, gradients, optimisers and random numbers as
    `f` would, to rounding. A call with new shapes, or after a change to anything that `f` reaches,
    runs `f` itself and records its kernels. Later calls like it replay that recording.

    Args:
        f: Its arguments and results may be tensors, numbers, and lists, tuples and dicts of them.
            If it cannot be replayed, as when it prints or changes an attribute, it runs as plain
            Python, with one warning that names the cause.

    Returns:
        A function with a method `report()`, which prints its recordings. For a module, it is a
        module with the same parameters and state.

    Raises:
        TraceError: From a call, if `f` reads a tensor's value, as `item()` and `if t` do.

    >>> import gentensor as gt
    >>> @gt.compile
    ... def distance(a, b):
    ...     return gt.sqrt(gt.square(a - b).sum())
    >>> [distance(gt.ones(4), gt.full(4, x)).item() for x in (2.0, 3.0)]
    [2.0, 4.0]
    """
    if not callable(f):
        raise TypeError(
            f"gt.compile takes a function, a method or a module, got {type(f).__name__}"
        )
    modules = (each(f) for each in module_compilers)
    module = next((each for each in modules if each is not None), None)
    return cast("Callable[..., object]", module) if module is not None else Compiled(f)


_moved.publish(compile, "gentensor")
