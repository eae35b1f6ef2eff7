"""A wrapped function as it is at one time: its settings, and all else that it reaches.

A recording or a traced graph is right only for the edition that it was made of.
"""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import CellType
from typing import Generic, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from gentensor._bridge import sharing
from gentensor._bridge.layouts import Reading
from gentensor._compile.reach import Reach
from gentensor._compile.replay import Arenas
from gentensor._compile.situations import edition_of_algebras
from gentensor._core.tensor import Tensor
from gentensor._engine import door
from gentensor._guard import memory
from gentensor._guard.fingerprints import Doubt
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.nn._ledger import base_of, known_weights
from gentensor.nn._module import Module, tie_again

T = TypeVar("T")

_MOST_EDITIONS = 8
_MOST_RECENT = 64

_LONGEST_REST = 64
"""A function that is another at every call is looked at again after at most so many calls."""

_Holder: TypeAlias = dict[object, object] | list[object] | CellType


class Recent(dict[Hashable, T], Generic[T]):
    """It forgets its oldest entry to make room."""

    def add(self, key: Hashable, value: T) -> T:
        if len(self) >= _MOST_RECENT:
            self.pop(list(self)[0], None)  # noqa: RUF015 - Another thread may be adding.
        self[key] = value
        return value


class Kind:
    """Editions of one kind are the same function of their state and their arguments."""


_KINDS: WeakValueDictionary[Hashable, Kind] = WeakValueDictionary()


def _contents(holder: _Holder) -> list[object]:
    if isinstance(holder, dict):
        return [*holder, *holder.values()]
    if isinstance(holder, list):
        return holder.copy()
    with suppress(ValueError):
        return [holder.cell_contents]
    return []


def are_same(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _put(holders: Sequence[_Holder], contents: Sequence[list[object]]) -> None:
    for holder, items in zip(holders, contents, strict=True):
        if are_same(_contents(holder), items):
            continue
        if isinstance(holder, dict):
            keys, values = items[: len(items) // 2], items[len(items) // 2 :]
            if list(holder) != keys:
                holder.clear()
            holder.update(zip(keys, values, strict=True))
        elif isinstance(holder, list):
            holder[:] = items
        elif items:
            holder.cell_contents = items[0]


class Walk:
    """What a function and its `others`, the arguments that are not plain data, reach now."""

    def __init__(
        self, function: object, others: Sequence[object], state: Mapping[str, Tensor]
    ) -> None:
        reach = Reach(function, *others, hasty=False)  # It is a cycle, and so is not kept.
        self._evidence, self.holders, self.algebras = reach.evidence, reach.holders, reach.algebras
        self.obstacle = "it reaches an optimiser" if reach.optimizers else reach.obstacle
        self.catches = reach.catches
        self.state = list(state.values())
        self.foreign: list[Tensor] = []
        """The tensors that are neither state nor tied to it."""
        self.has_ties = False
        names = {id(t): name for name, t in state.items()}
        places: list[Hashable] = []
        for t in reach.tensors:
            base = base_of(t)
            if id(t) in names:
                places.append(names[id(t)])
            elif id(base) in names:
                self.has_ties = True
                places.append((names[id(base)], t.shape, _place_in(t, base)))
            else:
                self.foreign.append(t)
                places.append((id(t), t._array, t._is_leaf))
        families = tuple((name, t._layout.families) for name, t in state.items())
        floats = tuple(map(float.hex, reach.floats))
        self.signature = reach.key, floats, tuple(places), families
        self._standing = [(t, t._array, t._is_leaf) for t in self.foreign]

    def stamp(self) -> int:
        """It changes when a foreign tensor is written to. NumPy's writes are not counted."""
        stamp = sum(t._version.writes for t in self.foreign)
        for t in self.foreign:
            if t._version.is_exposed and t._device.is_host:
                stamp = zlib.crc32(door.read(t).tobytes(), stamp)
        return stamp

    def check_stamp(self, stamp: int) -> None:
        if stamp != self.stamp():
            raise RuntimeError(
                "a tensor that a wrapped function uses was changed in place after the call; change "
                "a copy of it, or call backward before the change"
            )

    def has_same_tensors(self, other: Walk) -> bool:
        return are_same(self.foreign, other.foreign)

    def holds(self) -> bool:
        for t, array, is_leaf in self._standing:
            if t._array is not array or t._is_leaf != is_leaf:
                return False
        return self._evidence.holds()


def _place_in(tie: Tensor, base: Tensor) -> Hashable:
    """Where a view is in its base, counted in scalars, so that it is the same for any scalar."""
    form, size = tie._array.form, tie._array.form.dtype.itemsize
    steps = (tie._array.address - base._array.address, *form.strides, *base._array.form.strides)
    return tie._layout.families, tuple(step // size for step in steps)


class Edition:
    def __init__(
        self,
        function: Callable[..., object],
        reading: Reading,
        others: Sequence[object],
        names: Sequence[str],
        walk: Walk,
    ) -> None:
        self.function, self.reading, self.others, self.names = function, reading, others, names
        layouts = [*(t._layout for t in walk.state), *(layout_of(x) for _, x in reading.named)]
        self._changeable = memory.changeable(
            walk.algebras.union(*(layout.families for layout in layouts))
        )
        self.obstacle = walk.obstacle
        """Why it cannot be known to be a pure function, if it cannot."""
        for algebra in self._changeable:
            if Doubt.DATA in memory.refresh(algebra):
                self.obstacle = f"the methods of {algebra.__name__} reach what cannot be seen"
        self.algebras = edition_of_algebras()
        self.buffers = [n for n, t in enumerate(walk.state) if id(t) not in known_weights]
        whose = id(function) if self.obstacle else None
        key = walk.signature, self.algebras, reading.named, reading.axis, whose
        self.kind = _KINDS.setdefault(key, Kind())
        self.arenas = Arenas()
        self.has_been_restored = False
        self.callers: Recent[object] = Recent()
        """What the layers above keep for each outline of arguments."""
        self.renew(walk)

    def renew(self, walk: Walk) -> None:
        """Take over a later walk that has the same signature."""
        self.walk = walk
        self._holders: list[_Holder] = [
            holder
            for holder in walk.holders
            if isinstance(holder, list | CellType)
            or (isinstance(holder, dict) and "__builtins__" not in holder)
        ]
        self._contents = list(map(_contents, self._holders))

    def has_same_algebras(self) -> bool:
        for algebra in self._changeable:
            memory.refresh(algebra)
        return self.algebras is edition_of_algebras()

    def holds(self) -> bool:
        return self.walk.holds() and self.has_same_algebras()

    def present_walk(self) -> Walk:
        """Its own, unless ties have just been taken anew, as they are for lent weights."""
        if self.walk.holds():
            return self.walk
        return Walk(self.function, self.others, dict(zip(self.names, self.walk.state, strict=True)))

    def is_as_it_was(self, state: Sequence[Tensor]) -> bool:
        """Whether the settings are equal to what they were, although some may be other objects."""
        if self.walk.holds():
            return True
        now = Walk(self.function, self.others, dict(zip(self.names, state, strict=True)))
        return now.signature == self.walk.signature

    @contextmanager
    def restored(self, stand_ins: Sequence[Tensor]) -> Iterator[None]:
        """Within it the function has this edition's settings, and other tensors for its state.

        Whatever it then changes in its attributes, lists and cells is undone.
        """
        with sharing.lock:
            self.has_been_restored = True
            holders, walk = self._holders, self.walk
            now = list(map(_contents, holders))
            try:
                _put(holders, self._contents)
                if not self.is_as_it_was(walk.state):
                    raise RuntimeError(
                        "a wrapped layer must run again as it was when it was called or traced, "
                        "but a global variable, an array or a class that it uses has changed; "
                        "make that an attribute of the module, or an argument"
                    )
                try:
                    with sharing.borrowing(walk.state, stand_ins):
                        self._tie_again()
                        yield
                finally:
                    self._tie_again()
            finally:
                _put(holders, now)

    def _tie_again(self) -> None:
        if self.walk.has_ties and isinstance(self.function, Module):
            tie_again(self.function)


def _let_go(editions: Iterable[Edition | None]) -> None:
    """Callers refer to their edition, and that cycle would keep its memory until a collection."""
    for edition in filter(None, editions):
        edition.callers.clear()


class Editions:
    """The last few of one wrapper, such as one for training and one for evaluation."""

    def __init__(self, function: Callable[..., object], reading: Reading) -> None:
        self._function, self._reading = function, reading
        self._known: list[Edition] = []
        self._unexamined: Edition | None = None
        self._misses = self._rest = 0

    def __del__(self) -> None:
        _let_go([*self._known, self._unexamined])

    @property
    def have_been_restored(self) -> bool:
        return any(edition.has_been_restored for edition in self._known)

    def known(self, others: Sequence[object]) -> Edition | None:
        for edition in self._known:
            is_for_these = not (others or edition.others) or are_same(others, edition.others)
            if is_for_these and edition.holds():
                self._misses = self._rest = 0
                return edition
        return None

    def for_an_eager_call(self, others: Sequence[object], state: Mapping[str, Tensor]) -> Edition:
        """`current`, unless walks have lately been in vain. They cost more than a small call."""
        if not self._rest:
            self._misses += 1
            if self._misses > _MOST_EDITIONS:
                self._rest = min(self._misses, _LONGEST_REST)
            return self.current(others, state)
        self._rest -= 1
        last, names = self._unexamined, tuple(state)
        used = [*others, *state.values()]
        if last and last.names == names and are_same(used, [*last.others, *last.walk.state]):
            return last
        _let_go([last])
        edition = Edition(self._function, self._reading, others, names, Walk(None, (), state))
        edition.obstacle = "its settings change at every call"
        self._unexamined = edition
        return edition

    def current(self, others: Sequence[object], state: Mapping[str, Tensor]) -> Edition:
        edition = self.known(others)
        if edition is not None and are_same(edition.walk.state, list(state.values())):
            return edition
        walk = Walk(self._function, others, state)
        for edition in self._known:
            is_alike = are_same(others, edition.others) and edition.has_same_algebras()
            if is_alike and edition.walk.signature == walk.signature:
                edition.renew(walk)
                self._misses = self._rest = 0
                break
        else:
            edition = Edition(self._function, self._reading, others, tuple(state), walk)
        # One with tensors from outside the state would keep them, and their tape, alive.
        rest = [each for each in self._known if each is not edition]
        rest = [each for each in rest if not each.walk.foreign or each.walk.has_same_tensors(walk)]
        before, self._known = self._known, [edition, *rest[: _MOST_EDITIONS - 1]]
        _let_go(each for each in before if each not in self._known)
        return edition
