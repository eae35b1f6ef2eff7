"""All that a call depends on: its arguments, the Python state that it reaches, and the modes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

from gentensor._compile.floats import FLOATS, Formulae, Varying, plain, plain_within, substitute
from gentensor._compile.nests import Flat, flattened
from gentensor._compile.rates import Rates
from gentensor._compile.reach import Reach
from gentensor._compile.slots import Slots
from gentensor._core import tape
from gentensor._core.precision import current_mode
from gentensor._core.tensor import Origin, Tensor
from gentensor._data import saving
from gentensor._guard import memory
from gentensor._guard.fingerprints import Counted, Doubt
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.runtime.arrays import HostArray

_MOST_STATES = 4
"""So many states of Python's objects, such as training and not, are known without a new walk."""


@memory.derived
def edition_of_algebras() -> object:
    """It is another object once any algebra is found to have changed."""
    return object()


class _Hashed:
    """A long tuple that is hashed only once."""

    def __init__(self, key: tuple[object, ...]) -> None:
        self._key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Hashed) or self._key != other._key:
            return False
        self._key = other._key  # The next comparison is of one tuple with itself.
        return True


class Key(NamedTuple):
    """All that a recording assumes, but for the values of floats."""

    arguments: Hashable
    state: Hashable
    tensors: Hashable
    modes: Hashable


class Situation(NamedTuple):
    given: Flat
    reach: Reach
    slots: Slots
    key: Key

    @property
    def floats(self) -> list[float]:
        return self.given.floats + self.reach.floats

    @property
    def shared_arrays(self) -> list[HostArray]:
        """Those of NumPy's that it reaches, and that may share memory with one of its tensors."""
        return [self.reach.arrays[n] for n in self.slots.sharing(self.reach.arrays)]

    def shares_container(self, result: object) -> bool:
        """Whether a result has a list or a dict that the caller has too, and not a new one."""
        known = self.reach.holder_numbers.keys() | map(id, self.given.containers)
        return not known.isdisjoint(map(id, flattened(result).containers))

    def arguments(self) -> tuple[tuple[object, ...], dict[str, object]]:
        return cast("tuple[tuple[object, ...], dict[str, object]]", self.given.rebuilt())


class _State(NamedTuple):
    """What the function and some of its arguments reached at one time."""

    others: list[object]
    reach: Reach
    key: _Hashed


@dataclass
class Watch:
    """The arguments for a call that is recorded, and afterwards whether it changed Python state."""

    formulae: Formulae
    args: tuple[object, ...]
    kwargs: dict[str, object]
    rates: Rates
    has_changed: bool = False


def _are_same(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def with_plain_floats(result: object) -> object:
    flat = flattened(result)
    if not any(isinstance(x, Varying) for x in flat.floats):
        return result
    return flat._replace(floats=list(map(plain, flat.floats))).rebuilt()


def _may_vary(call: Situation, earlier: Sequence[Formulae]) -> list[int]:
    """The floats that are arguments, and those that have been seen to change.

    Code that could tell a stand-in's type gets none.
    """
    if "type" in call.reach.names:
        return []
    floats, given = call.floats, len(call.given.floats)
    changed = {
        n
        for formulae in earlier
        for n, old in enumerate(formulae.first)
        if n in formulae.varying or old.hex() != floats[n].hex()
    }
    return [n for n in range(len(floats)) if n < given or n in changed]


def _with_stand_ins(
    args: tuple[object, ...], kwargs: dict[str, object], stand_ins: dict[int, Varying]
) -> tuple[tuple[object, ...], dict[str, object]]:
    """Containers stay the caller's own, as the function may change them."""
    count = 0

    def replaced(value: object) -> object:
        nonlocal count
        number, count = count, count + len(flattened(value).floats)
        return stand_ins.get(number, value) if type(value) in FLOATS else value

    return tuple(map(replaced, args)), {name: replaced(value) for name, value in kwargs.items()}


def _identities(containers: list[object], reach: Reach) -> tuple[int, ...]:
    """Which of the lists and dicts among some arguments are one, or are one that is reached."""
    first: dict[int, int] = {}
    numbers = enumerate(map(id, containers))
    return tuple([reach.holder_numbers.get(x, ~first.setdefault(x, n)) for n, x in numbers])


def _leaves(flat: Flat) -> list[object]:
    return [*flat.tensors, *flat.floats, *flat.others]


def _standing(t: Tensor) -> list[object]:
    """A write through a view moves its base on the tape, and the view only once it is asked."""
    source = t._source()
    return [t._array, source, source.operation.retained if isinstance(source, Origin) else None]


class States:
    """Knows what one function reaches, and walks over that again only after a change."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._known: list[_State] = []
        self._changeable: dict[Counted, None] = {}

    def _walk(self, others: list[object]) -> Reach:
        guess = self._known[0].reach.names if self._known else frozenset()
        return Reach.of(self._function, *others, guess=guess)

    def _state(self, others: list[object]) -> _State:
        for state in self._known:
            if _are_same(others, state.others) and state.reach.holds():
                return state
        reach = self._walk(others)
        state = _State(others, reach, _Hashed(reach.key))
        self._known = [state, *self._known[: _MOST_STATES - 1]]
        return state

    def situation(self, given: Flat) -> Situation:
        for algebra in self._changeable:
            memory.refresh(algebra)
        _, reach, key = self._state(given.others)
        slots = Slots(given.tensors + reach.tensors)
        modes = tape.is_recording(), current_mode(), get_num_threads(), saving.is_watching()
        state, tensors = (key, edition_of_algebras()), (slots.key, slots.sharing(reach.arrays))
        arguments = given.outline, _identities(given.containers, reach)
        return Situation(given, reach, slots, Key(arguments, state, tensors, modes))

    def obstacle_to(self, call: Situation) -> str | None:
        """What keeps a call from being recorded, if anything."""
        layouts = {t._layout for t in call.slots.tensors}
        if any(layout.scalar.objects for layout in layouts):
            return "it computes with Python objects"
        changeable = memory.changeable(call.reach.algebras.union(*(x.families for x in layouts)))
        self._changeable |= dict.fromkeys(changeable)
        for algebra in changeable:
            if Doubt.DATA in memory.refresh(algebra):
                return f"the methods of {algebra.__name__} reach something that cannot be seen"
        return call.reach.obstacle

    def is_unchanged(self, call: Situation) -> bool:
        """Whether the Python state is as it was at a call."""
        if call.reach.holds():
            return True
        now, then = self._walk(call.given.others), call.reach
        have_same_floats = list(map(float.hex, now.floats)) == list(map(float.hex, then.floats))
        return now.key == then.key and have_same_floats and _are_same(now.tensors, then.tensors)

    @contextmanager
    def watched(
        self,
        call: Situation,
        earlier: Sequence[Formulae],
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> Iterator[Watch]:
        """Within it, stand-ins take the places of the floats that may vary."""
        given, reach, floats = call.given, call.reach, call.floats
        formulae = Formulae(floats, _may_vary(call, earlier))
        stand_ins = {n: Varying(formulae, n, floats[n]) for n in formulae.varying}
        reached = {id(floats[n]): x for n, x in stand_ins.items() if n >= len(given.floats)}
        if reached:
            substitute(reach.holders, lambda x: reached.get(id(x), x))
            reach = self._walk(given.others)
        rates = Rates(reach.optimizers, formulae)
        watch = Watch(formulae, *_with_stand_ins(args, kwargs, stand_ins), rates)
        before = flattened((watch.args, watch.kwargs))
        for n, x in enumerate(before.floats + reach.floats):
            formulae.place(n, x)
        standing = list(map(_standing, call.slots.tensors))
        try:
            yield watch
            after = flattened((watch.args, watch.kwargs))
            watch.has_changed = rates.have_changed or not (
                reach.evidence.holds()
                and all(map(_are_same, standing, map(_standing, call.slots.tensors)))
                and before.outline == after.outline
                and _are_same(_leaves(before), _leaves(after))
            )
        finally:
            formulae.binder = None
            if stand_ins:
                now = self._walk([*given.others, watch.args, watch.kwargs])
                substitute(reach.holders + now.holders, plain_within)
