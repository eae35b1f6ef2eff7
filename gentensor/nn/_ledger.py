"""What a module remembers of how its tensors came to it: by an assignment, or from a call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import ClassVar, Protocol
from weakref import WeakSet, WeakValueDictionary, ref

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._engine.memory import view_of
from gentensor._guard.fingerprints import Bookkeeping
from gentensor.kernels.interning import cached_property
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


def base_of(t: Tensor) -> Tensor:
    """The parameter that it is tied to, or else itself."""
    return t._view.base if t._view is not None and is_tie(t) else t


def is_weight(t: Tensor) -> bool:
    """Whether it is a parameter that is not frozen, or is tied to one."""
    return base_of(t)._is_leaf


known_weights: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
"""The tensors that have been some module's parameters, by their ids."""


def placed_in(value: object, path: Path = ()) -> dict[Path, Tensor]:
    if isinstance(value, GenTensor):
        return {path: value}
    return {where: t for where, t in contents(value, path) if isinstance(t, GenTensor)}


class Wrapper(Protocol):
    def pass_on_changes(self) -> None:
        """Give the module what has been changed through the wrapper."""


class Ledger(Bookkeeping):
    structure: ClassVar[object] = object()
    """It is replaced whenever a module that has been searched gains a module or a container."""

    def __init__(self) -> None:
        self.stored = Marks()
        """What calls have added, which is no part of the state."""
        self.borrowed = Marks()
        """Those of the stored that were the call's arguments, and so are never its weights."""
        self.passing = Marks()
        """Weights that have a place elsewhere, and are here as a call's working value."""
        self.updated = Marks()
        """Recorded results that have been put in the place of state."""
        self.last: dict[Path, Tensor] = {}
        """The last tensor of the state, or tie, that was seen in each place."""
        self.aliases: set[Path] = set()
        """The places that held no weight until they were given one from another place."""
        self.scratch: set[str] = set()
        """The attributes that held no state when a result was stored in them."""
        self.copied_ties: list[Path] = []
        """The ties that came with a copy of the module, perhaps without their parameter's owner."""
        self.watched: frozenset[str] = frozenset()
        """The attributes that have held a container which a call could change."""
        self.watched_inside: tuple[object, list[tuple[ref[Holder], str]]] = None, []
        """The `structure` at the last search, and the containers that it found in inner modules."""
        self.is_searched = False
        """Whether such a search, from any module, has come by this one."""
        self.listing: object = None
        """Keeps alive the record of the last `parameters()`, for an optimiser to take."""
        self.wrappers: WeakSet[Wrapper] | None = None
        """Those that share the module's state with another library."""

    def __reduce__(self) -> tuple[Callable[[], Ledger], tuple[()]]:
        """Its marks are for these very tensors, and would not fit their copies."""
        return Ledger, ()

    def note_attribute(self, name: str, value: object) -> None:
        """Remember the places of its tensors, and whether calls must watch it."""
        for path, member in contents(value, (name,)):
            if isinstance(member, GenTensor):
                self._note_place(path, member)
            elif (
                name not in self.watched and is_container(member) and not isinstance(member, tuple)
            ):
                self.watched |= {name}
                self._note_structure()
            elif isinstance(member, Holder):
                self._note_structure()

    def _note_structure(self) -> None:
        if self.is_searched:
            Ledger.structure = object()

    def _note_place(self, path: Path, t: Tensor) -> None:
        if t._origin and not is_tie(t):
            return
        if self.stored.has(path[0], t) or self.passing.has(path[0], t):
            return
        last = self.last.get(path)
        if last is None or not is_weight(last):
            if last is not t and id(base_of(t)) in known_weights:
                self.aliases.add(path)
        elif not t.requires_grad:
            return  # A weight that has given way to a constant is kept, for a search to refuse.
        self.last[path] = t
        if t._is_leaf:
            known_weights[id(t)] = t

    def forget(self, name: str) -> None:
        self.last = {path: t for path, t in list(self.last.items()) if path[0] != name}
        self.aliases = {path for path in list(self.aliases) if path[0] != name}

    def state_of(self, name: str, value: object, path: Path = ()) -> dict[Path, Tensor]:
        """The state and the ties in what an attribute held, or in a part of it."""
        return {where: t for where, t in placed_in(value, path).items() if self._is_state(name, t)}

    def note_write_by_call(
        self, name: str, before: Mapping[Path, Tensor], new: Mapping[Path, Tensor], given: object
    ) -> None:
        """A call may update the state `before`, and make parameters, but adds nothing else.

        `given` holds the call's arguments.
        """
        kept, added = set(map(id, before.values())), []
        for path, t in new.items():
            old = before.get(path)
            if id(t) in kept or self.stored.has(name, t):
                continue
            if old is None or (t._origin and (name in self.scratch or _yields(old, t))):
                added.append(t)
            elif t._origin:
                self.updated.add(name, t)
        if not added:
            return
        arguments = set(map(id, tensors_in(given)))
        leaves = [t for t in added if t._is_leaf and id(t) not in arguments]
        if any(id(t) not in known_weights for t in leaves):
            return  # New parameters may come with constants of their own.
        for t in added:
            if id(t) in arguments:
                self.borrowed.add(name, t)
            elif t._is_leaf:
                self.passing.add(name, t)
                continue
            self.stored.add(name, t)

    def note_write_between_calls(self, name: str, old: object, new: Mapping[Path, Tensor]) -> None:
        """What is assigned is state, unless it is a result or takes over from a stored one."""
        stored = {id(view_of(t)) for t in tensors_in(old) if not self._is_state(name, t)}
        for path, t in new.items():
            last = self.last.get(path)
            if t._origin and not is_tie(t):
                if last is not None and not is_weight(last) and name not in self.scratch:
                    self.updated.add(name, t)
            elif name in self.scratch and id(base_of(t)) in known_weights:
                (self.passing if t._is_leaf else self.stored).add(name, t)
            elif not t.requires_grad and id(view_of(t)) in stored:  # It has only been detached.
                self.stored.add(name, t)
            elif len(path) == 1 and t is not old:
                self.stored.discard(name, t)

    def note_scratch(self, name: str) -> None:
        """The attribute has been given a result. If it has no state, it is for such results."""
        if self.is_unsettled(name):
            self.scratch.add(name)

    def is_unsettled(self, name: str) -> bool:
        """Whether the attribute is known neither to hold state nor to be for results."""
        return name not in self.scratch and all(path[0] != name for path in list(self.last))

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
        if self.stored.has(name, t) or self.passing.has(name, t):
            return False
        return t._origin is None or self.updated.has(name, t) or is_tie(t)


def _yields(old: Tensor, result: Tensor) -> bool:
    """Whether a result that takes a weight's place is only stored there. A new tie is state."""
    return is_weight(old) and not is_tie(result)


living: WeakValueDictionary[int, Holder] = WeakValueDictionary()
"""All modules, by their ids. A weight that one of them lacks may be another's."""


class Holder:
    """The part of `Module` that the search for its state needs."""

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger()

    def _attributes(self) -> Iterable[tuple[Hashable, object]]:
        return [item for item in list(vars(self).items()) if item[0] != "_ledger"]
