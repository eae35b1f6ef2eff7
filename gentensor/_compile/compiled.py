"""`gt.compile`: finds the recording that fits a call, or makes one."""

from __future__ import annotations

import functools
import operator
import sys
import types
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar, cast, overload

from gentensor import _moved
from gentensor._compile import places, reports
from gentensor._compile.nests import Flat, flattened
from gentensor._compile.reach import Reach
from gentensor._compile.recorder import Listener
from gentensor._compile.recordings import Recording
from gentensor._compile.replay import Arenas
from gentensor._compile.reruns import Rerun
from gentensor._compile.slots import Slots
from gentensor._core import profiling, tape
from gentensor._core.precision import current_mode
from gentensor._data import saving
from gentensor._engine.recording import current, heard_by
from gentensor._guard import memory
from gentensor._guard.fingerprints import Counted, Doubt
from gentensor._ops.gradients.autograd import accumulating
from gentensor.kernels.cpu.threads import get_num_threads

P = ParamSpec("P")
R = TypeVar("R")

MOST_RECORDINGS = 64
"""Beyond so many, the one that has gone unused the longest is dropped."""

_MOST_STATES = 4
"""So many states of Python's objects, such as training and not, are known without a new walk."""

_LONGEST_REST = 1024
"""A function that cannot be replayed is looked at again after at most so many calls."""

_CHANGES_STATE = "it changes Python state, such as an attribute, a list, a variable or a schedule"


class NotCompiledWarning(UserWarning, RuntimeWarning):
    """A function that `gt.compile` was given runs as plain Python."""


@memory.derived
def _edition_of_algebras() -> object:
    """It is another object once any algebra is found to have changed."""
    return object()


class _Hashed:
    """A long tuple that is hashed only once."""

    def __init__(self, key: tuple[object, ...]) -> None:
        self._key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Hashed) and self._key == other._key


class _State(NamedTuple):
    """What the function and some of its arguments reached at one time."""

    others: list[object]
    reach: Reach
    key: _Hashed


class Key(NamedTuple):
    """All that a recording assumes."""

    arguments: Hashable
    state: Hashable
    tensors: Hashable
    modes: Hashable


def _modes() -> Hashable:
    return tape.is_recording(), current_mode(), get_num_threads(), saving.is_watching()


def _is_same(first: Flat, second: Flat) -> bool:
    leaves = ([*flat.tensors, *flat.others] for flat in (first, second))
    return first.outline == second.outline and all(map(operator.is_, *leaves))


class Compiled(Generic[P, R]):
    """What `gt.compile` gives for a function."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._recordings: OrderedDict[Key, Recording] = OrderedDict()
        self._states: list[_State] = []
        self._changeable: dict[Counted, None] = {}
        self._edition = _edition_of_algebras()
        self._arenas = Arenas()
        self._obstacle: str | None = None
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
        given = flattened((args, kwargs))
        with accumulating:  # Another thread's backward pass must not change a gradient meanwhile.
            state = self._state_of(given.others)
            slots = Slots(given.tensors + state.reach.tensors)
            key = Key(given.outline, state.key, slots.key, _modes())
            recording = self._recordings.get(key)
            if recording is not None and recording.is_complete:
                self._recordings.move_to_end(key)
                if recording.sets_gradients:
                    return self._replay(recording, given, state, slots)
            elif not (obstacle := self._obstacle_to(state, slots)):
                return self._record(key, state, slots, given, (args, kwargs))
            else:
                recording = None
                self._refuse(obstacle)
        if recording is None:
            return self._function(*args, **kwargs)
        return self._replay(recording, given, state, slots)

    def report(self) -> None:
        """Print the recordings, why each was made, and their kernels and memory."""
        name = getattr(self._function, "__qualname__", type(self._function).__name__)
        print(reports.text(name, list(self._recordings.values()), self._obstacle))

    def _state_of(self, others: list[object]) -> _State:
        for algebra in self._changeable:
            memory.refresh(algebra)
        if self._edition is not _edition_of_algebras():
            self._edition, self._states = _edition_of_algebras(), []
            self._recordings.clear()
        for state in self._states:
            are_same = len(others) == len(state.others) and all(
                map(operator.is_, others, state.others)
            )
            if are_same and state.reach.holds():
                return state
        reach = Reach.of(self._function, *others)
        key = _Hashed(reach.key)
        known = (each.state for each in self._recordings if each.state == key)
        state = _State(others, reach, cast(_Hashed, next(known, key)))
        self._states = [state, *self._states[: _MOST_STATES - 1]]
        return state

    def _obstacle_to(self, state: _State, slots: Slots) -> str | None:
        layouts = {t._layout for t in slots.tensors}
        if any(layout.scalar.objects for layout in layouts):
            return "it computes with Python objects"
        algebras = state.reach.algebras.union(*(layout.families for layout in layouts))
        changeable = memory.changeable(algebras)
        self._changeable |= dict.fromkeys(changeable)
        for algebra in changeable:
            if Doubt.DATA in memory.refresh(algebra):
                return f"the methods of {algebra.__name__} reach something that cannot be seen"
        if self._misses >= MOST_RECORDINGS:
            self._misses -= 1
            return "its arguments or what it reaches are new at every call"
        return state.reach.obstacle

    def _refuse(self, obstacle: str) -> None:
        self._rest = min(2**self._refusals - 1, _LONGEST_REST)
        self._refusals += self._rest < _LONGEST_REST
        is_first, self._obstacle = self._obstacle is None, obstacle
        if is_first:
            name = getattr(self._function, "__qualname__", type(self._function).__name__)
            message = f"gt.compile runs `{name}` as plain Python, since {obstacle}"
            warnings.warn(message, NotCompiledWarning, stacklevel=places.depth_in_package())

    def _record(
        self,
        key: Key,
        state: _State,
        slots: Slots,
        given: Flat,
        call: tuple[tuple[Any, ...], dict[str, Any]],
    ) -> R:
        listener, earlier = Listener(slots), self._recordings.pop(key, None)
        standing = [(t._array, t._is_leaf, t._origin) for t in slots.tensors]
        with heard_by(listener):
            result = self._function(*call[0], **call[1])
        self._misses += 1
        last = next(reversed(self._recordings), None)
        why = reports.why(key, last) if earlier is None else reports.OTHER_COTANGENTS
        recording = Recording(listener, result, earlier.patterns if earlier else set(), why)
        is_unchanged = (
            state.reach.evidence.holds()
            and _is_same(given, flattened(call))
            and standing == [(t._array, t._is_leaf, t._origin) for t in slots.tensors]
        )
        if recording.may_raise and state.reach.catches:
            listener.give_up("it may catch the error of a kernel")
        if listener.obstacle:
            self._refuse(listener.obstacle)
        elif not is_unchanged and self._has_changed_state:  # A first call may set things up.
            self._refuse(_CHANGES_STATE)
        self._has_changed_state = not is_unchanged
        is_sound = is_unchanged and not listener.obstacle and state.reach.inner_evidence.holds()
        if is_sound and not (recording.writes_exposed and slots.overlap_unseen()):
            self._recordings[key] = recording
            if len(self._recordings) > MOST_RECORDINGS:
                self._recordings.popitem(last=False)
        return result

    def _replay(self, recording: Recording, given: Flat, state: _State, slots: Slots) -> R:
        def plainly() -> R:
            args, kwargs = cast("tuple[tuple[Any, ...], dict[str, Any]]", given.rebuilt())
            return self._function(*args, **kwargs)

        def is_unchanged() -> bool:
            if state.reach.holds():
                return True
            now = Reach.of(self._function, *given.others)
            return now.key == state.reach.key and all(
                map(operator.is_, now.tensors, state.reach.tensors)
            )

        if recording.writes_exposed and slots.overlap_unseen():
            return plainly()
        self._misses = 0
        rerun = functools.partial(Rerun, plainly, is_unchanged, slots.tensors)
        return cast(R, profiling.call("compiled", recording.replay, slots, self._arenas, rerun))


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
