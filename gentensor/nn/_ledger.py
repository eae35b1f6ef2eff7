"""What a module remembers of how its tensors came to it: by an assignment, or from a call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from gentensor._core.tensor import GenTensor, Tensor
from gentensor.nn._containers import Path, contents, is_container, tensors_in


class Marks:
    """Some tensors, each with the attribute that holds it. It keeps none of them alive."""

    def __init__(self) -> None:
        self._tensors: WeakValueDictionary[tuple[Hashable, int], Tensor] = WeakValueDictionary()

    def add(self, attribute: Hashable, t: Tensor) -> None:
        self._tensors[attribute, id(t)] = t

    def discard(self, attribute: Hashable, t: Tensor) -> None:
        self._tensors.pop((attribute, id(t)), None)

    def has(self, attribute: Hashable, t: Tensor) -> bool:
        return (attribute, id(t)) in self._tensors


def is_tie(t: Tensor) -> bool:
    """Whether it is a view of a parameter, whose gradient goes to that parameter."""
    return t._origin is not None and t._view is not None and t._view.base._origin is None


def is_weight(t: Tensor) -> bool:
    """Whether it is a parameter that is not frozen, or is tied to one."""
    return t._view.base._is_leaf if t._view is not None and is_tie(t) else t._is_leaf


class Ledger:
    def __init__(self) -> None:
        self.stored = Marks()
        """What calls have added, which is no part of the state."""
        self.borrowed = Marks()
        """Those of the stored that were the call's arguments, and so are never its weights."""
        self.updated = Marks()
        """Recorded results that calls have put in the place of state."""
        self.assigned = Marks()
        """Recorded results that were assigned outside any call."""
        self.last: dict[Path, Tensor] = {}
        """The last tensor of the state, or tie, that was seen in each place."""
        self.watched: frozenset[str] = frozenset()
        """The attributes that hold a container which a call could change."""

    def __reduce__(self) -> tuple[Callable[[], Ledger], tuple[()]]:
        """Its marks are for these very tensors, and would not fit their copies."""
        return Ledger, ()

    def note_attribute(self, name: str, value: object) -> None:
        """Remember the places of its tensors, and whether calls must watch it."""
        is_mutable = False
        for path, member in contents(value, (name,)):
            if isinstance(member, GenTensor):
                self._note_place(path, member)
            elif is_container(member) and not isinstance(member, tuple):
                is_mutable = True
        if is_mutable != (name in self.watched):
            self.watched = self.watched | {name} if is_mutable else self.watched - {name}

    def _note_place(self, path: Path, t: Tensor) -> None:
        if self.stored.has(path[0], t) or (t._origin and not is_tie(t)):
            return
        last = self.last.get(path)
        # A weight that has given way to a constant is remembered, and the next search refuses that.
        if last is None or not is_weight(last) or t.requires_grad:
            self.last[path] = t

    def forget(self, name: str) -> None:
        self.last = {path: t for path, t in list(self.last.items()) if path[0] != name}

    def note_write_by_call(self, name: str, old: object, new: object, arguments: object) -> None:
        """A call may update the state that there is, and make parameters, but adds nothing else."""
        tensors = tensors_in(new)
        if not tensors:
            return
        if any(self._is_state(name, t) for t in tensors_in(old)):
            for t in tensors:
                if t._origin:
                    self.updated.add(name, t)
            return
        given = set(map(id, tensors_in(arguments)))
        if all(id(t) in given for t in tensors if t._is_leaf):
            for t in tensors:
                self.stored.add(name, t)
                if id(t) in given:
                    self.borrowed.add(name, t)

    def is_stored_weight(self, name: Hashable, t: Tensor) -> bool:
        """Whether a call stored it as a constant, and it has been told to require a gradient."""
        return t._is_leaf and self.stored.has(name, t) and not self.borrowed.has(name, t)

    def adopt_weights(self, name: str, value: object) -> None:
        """A call may assign a parameter first, and only then say that it requires a gradient."""
        for t in tensors_in(value):
            if self.is_stored_weight(name, t):
                self.stored.discard(name, t)
                self.note_attribute(name, value)

    def _is_state(self, name: str, t: Tensor) -> bool:
        if self.stored.has(name, t):
            return False
        return t._origin is None or self.updated.has(name, t) or is_tie(t)


living: WeakValueDictionary[int, Holder] = WeakValueDictionary()
"""All modules, by their ids. A weight that one of them lacks may be another's."""


class Holder:
    """The part of `Module` that the search for its state needs."""

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger()

    def _attributes(self) -> Iterable[tuple[Any, object]]:
        return [item for item in list(vars(self).items()) if item[0] != "_ledger"]
