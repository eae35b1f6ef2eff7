"""Finds a module's state, and tells it from what calls have left."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops.shaping.joining import stack
from gentensor.nn._containers import Path, contents
from gentensor.nn._ledger import Holder, is_tie, living
from gentensor.sparse import SparseMatrix


class Role(Enum):
    STATE = auto()
    TIE = auto()
    PASSING = auto()
    """A weight as a call's working value. It has its name from another place, if there is one."""
    STORED = auto()
    """Left by a call, or the result of a recorded operation."""


class Place(NamedTuple):
    """Where a tensor is: at `path` in `module`, which is at `prefix` in the one searched."""

    prefix: Path
    module: Holder
    path: Path
    tensor: Tensor

    @property
    def name(self) -> str:
        return ".".join(map(str, self.prefix + self.path))

    @property
    def label(self) -> str:
        return ".".join([type(self.module).__name__, *map(str, self.path)])


def _own(module: Holder) -> Iterator[tuple[Path, object]]:
    for name, value in module._attributes():
        yield from contents(value, (name,))


def own_places(module: Holder) -> list[Place]:
    """Its tensors, without those of the modules inside it."""
    return [Place((), module, path, t) for path, t in _own(module) if isinstance(t, GenTensor)]


def walk(module: Holder, prefix: Path, seen: set[int]) -> Iterator[Place | tuple[Path, Holder]]:
    """The module, and then the tensors and the modules in it, in the order of the attributes."""
    seen.add(id(module))
    yield prefix, module
    for path, value in _own(module):
        if isinstance(value, GenTensor):
            yield Place(prefix, module, path, value)
        elif isinstance(value, Holder) and id(value) not in seen:
            yield from walk(value, prefix + path, seen)


def places_in(module: Holder) -> list[Place]:
    return [item for item in walk(module, (), set()) if isinstance(item, Place)]


def coordinates_in(module: Holder) -> dict[str, Tensor]:
    """Those of each sparse matrix whose values are in the state, as `(2, nnz)`, by dotted name."""
    own, found = {*state_in(module)}, {}
    for item in walk(module, (), set()):
        for path, value in () if isinstance(item, Place) else _own(item[1]):
            if isinstance(value, SparseMatrix) and value.values in own:
                name = ".".join(map(str, (*item[0], *path, "coordinates")))
                found[name] = stack(value.coordinates())
    return found


def is_in_a_sparse_matrix(place: Place) -> bool:
    return place.path[-1] == "values" and any(
        isinstance(value, SparseMatrix) and value.values is place.tensor
        for _, value in _own(place.module)
    )


def parameters_in(value: object) -> list[Tensor]:
    found = []
    for _, member in contents(value):
        if isinstance(member, GenTensor):
            found.append(member)
        elif isinstance(member, Holder):
            found += [place.tensor for place in places_in(member)]
    return [t for t in found if t._is_leaf]


def role_of(place: Place) -> Role:
    ledger, name, t = place.module._ledger, place.path[0], place.tensor
    if ledger.stored.has(name, t):
        return Role.STORED
    if t._origin is None:
        return Role.PASSING if ledger.passing.has(name, t) else Role.STATE
    if is_tie(t):
        return Role.TIE
    return Role.STATE if ledger.updated.has(name, t) else Role.STORED


def state_in(module: Holder) -> list[Tensor]:
    """Each tensor of the state once, with no check of the others."""
    places = (p for p in places_in(module) if role_of(p) in (Role.STATE, Role.PASSING))
    return list({id(place.tensor): place.tensor for place in places}.values())


def has_an_owner(t: Tensor, besides: tuple[Holder, Path] | None = None) -> bool:
    """Whether it is in the state of any module at all, in some place `besides` the one given."""
    for module in [*(besides or ())[:1], *list(living.values())]:
        for place in own_places(module):
            is_excepted = besides and module is besides[0] and place.path == besides[1]
            if place.tensor is t and not is_excepted and role_of(place) is Role.STATE:
                return True
    return False


def shares_a_parent(root: Holder, weight: Tensor) -> bool:
    """Whether some larger model holds both, as when a block's function refers to that model."""
    for module in list(living.values()):
        items = list(walk(module, (), set()))
        has_root = any(not isinstance(item, Place) and item[1] is root for item in items)
        if has_root and any(t is weight for t in state_in(module)):
            return True
    return False


def follow_wrappers(module: Holder, caller: object = None) -> None:
    """Take over the weights and the freezing that were changed through a wrapper.

    That has been done already for the wrappers of a module that is calling this one.
    """
    done = (caller._ledger.wrappers if isinstance(caller, Holder) else None) or ()
    for wrapper in list(module._ledger.wrappers or ()):
        if wrapper not in done:
            wrapper.pass_on_changes()
