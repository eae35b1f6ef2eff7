"""Finds a module's state, and refuses a weight that would be neither trained nor saved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from gentensor._core import calls, tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor.nn._containers import Path, contents
from gentensor.nn._ledger import Holder, Ledger, is_tie, is_weight, living


class Role(Enum):
    STATE = auto()
    TIE = auto()
    STORED = auto()
    """Left by a call, or computed from a call's result."""
    STRAY = auto()
    """Any other result of a recorded operation."""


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


def parameters_in(value: object) -> list[Tensor]:
    found = []
    for _, member in contents(value):
        if isinstance(member, GenTensor):
            found.append(member)
        elif isinstance(member, Holder):
            found += [place.tensor for place in places_in(member)]
    return [t for t in found if t._is_leaf]


def sources_behind(t: Tensor) -> Iterator[tape.Operation | Tensor]:
    """The operations and the leaves that led to a tensor, one by one, so that a search can stop."""
    pending: list[tape.Origin | Tensor | None] = [t._origin]
    seen = set()
    while pending:
        source = pending.pop()
        if isinstance(source, GenTensor):
            yield source
        elif source is not None and source.operation not in seen:
            seen.add(source.operation)
            yield source.operation
            # Leaves come first, since they may end the search.
            pending += sorted(source.operation.sources, key=lambda s: isinstance(s, GenTensor))


def comes_from_a_call(t: Tensor) -> bool:
    return any(isinstance(step, tape.Operation) and step.in_call for step in sources_behind(t))


def _held_a_weight(place: Place) -> bool:
    last = place.module._ledger.last.get(place.path)
    return last is not None and last is not place.tensor and is_weight(last)


def role_of(place: Place) -> Role:
    ledger, name, t = place.module._ledger, place.path[0], place.tensor
    if ledger.stored.has(name, t):
        return Role.STORED
    if t._origin is None:
        return Role.STATE
    if is_tie(t):
        return Role.TIE
    if _held_a_weight(place):
        return Role.STRAY
    if ledger.updated.has(name, t):
        return Role.STATE
    is_member = len(place.path) > 1 and not ledger.assigned.has(name, t)
    return Role.STORED if is_member and comes_from_a_call(t) else Role.STRAY


def state_in(module: Holder) -> list[Tensor]:
    """Each tensor of the state once, with no check of the others."""
    tensors = (place.tensor for place in places_in(module) if role_of(place) is Role.STATE)
    return list({id(t): t for t in tensors}.values())


def has_an_owner(t: Tensor) -> bool:
    """Whether it is in the state of any module at all."""
    for module in list(living.values()):
        for place in own_places(module):
            if place.tensor is t and role_of(place) is Role.STATE:
                return True
    return False


def refuse_result(label: str) -> ValueError:
    return ValueError(
        f"{label} is the result of a recorded operation, so it would be neither trained nor "
        "saved. For a weight, assign gt.tensor(value, requires_grad=True), and for a constant, "
        "value.detach(). If each call computes it, leave it None until then"
    )


def _check_stored(place: Place, held: set[int]) -> None:
    """A call that makes a leaf and keeps only a result of it alone has meant to make a weight."""
    leaves = (source for source in sources_behind(place.tensor) if isinstance(source, GenTensor))
    if all(
        id(t) not in held and id(t) in calls.leaves_of_calls and not has_an_owner(t) for t in leaves
    ):
        raise refuse_result(place.label)


def _check_view(place: Place, base: Tensor, held: set[int]) -> None:
    if id(base) not in held and not has_an_owner(base):
        raise ValueError(
            f"{place.label} is a view of a tensor that no module holds, so it would be neither "
            "trained nor saved; assign gt.tensor(value, requires_grad=True), or take the view "
            "from a parameter that is an attribute"
        )


def _check(place: Place, role: Role, held: set[int]) -> None:
    t = place.tensor
    if role is Role.STRAY:
        raise refuse_result(place.label)
    if role is Role.STORED and t._origin:
        _check_stored(place, held)
    elif role is Role.STORED:
        is_weight_now = place.module._ledger.is_stored_weight(place.path[0], t)
        if is_weight_now and id(t) not in held and not has_an_owner(t):
            raise ValueError(
                f"{place.label} was stored by a call and only later told to require a gradient, so "
                "it would be neither trained nor saved. For a weight, assign gt.tensor(value, "
                "requires_grad=True); for anything else, take the gradient of a copy"
            )
    elif t._view is not None and (role is Role.TIE or t._view.base._is_leaf):
        _check_view(place, t._view.base, held)  # One taken under no_grad passes for a constant.
    if role is Role.STATE and not t._is_leaf and _held_a_weight(place):
        has_only_moved = id(place.module._ledger.last[place.path]) in held
        if not has_only_moved:
            raise ValueError(
                f"{place.label} was a weight, and has been replaced by a tensor that would not be "
                "trained; assign gt.tensor(value, requires_grad=True), or freeze the weight first "
                "with `weight.requires_grad = False`"
            )


def named_state(module: Holder) -> dict[str, Tensor]:
    """Each tensor of the state once, by its dotted name."""
    roles = [(place, role_of(place)) for place in places_in(module)]
    state: dict[str, Tensor] = {}
    held: set[int] = set()
    for place, role in roles:
        if role is Role.STATE and id(place.tensor) not in held:
            held.add(id(place.tensor))
            if state.setdefault(place.name, place.tensor) is not place.tensor:
                raise ValueError(
                    f"two tensors of {type(module).__name__} are both named {place.name!r}, so "
                    "only one would be saved; give them keys that differ as text"
                )
    for place, role in roles:
        _check(place, role, held)
    present: defaultdict[Ledger, dict[Path, Tensor]] = defaultdict(dict)
    for place, role in roles:
        if role in (Role.STATE, Role.TIE):
            present[place.module._ledger][place.path] = place.tensor
    for ledger, tensors in present.items():
        ledger.last = tensors
    return state
