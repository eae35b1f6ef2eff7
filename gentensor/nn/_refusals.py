"""Names a module's state, and refuses a weight that would be neither trained nor saved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from gentensor._core import calls
from gentensor._core.tensor import GenTensor, Operation, Origin, Tensor
from gentensor._ops.training import optimised
from gentensor.nn._containers import Path
from gentensor.nn._ledger import Holder, Ledger, base_of, is_weight, known_weights
from gentensor.nn._state import (
    Place,
    Role,
    has_an_owner,
    is_in_a_sparse_matrix,
    places_in,
    role_of,
    shares_a_parent,
)
from gentensor.nn._ties import untie_copies


def sources_behind(t: Tensor) -> Iterator[Operation | Tensor]:
    """The operations and the leaves that led to a tensor, one by one, so that a search can stop."""
    pending: list[Origin | Tensor | None] = [t._origin]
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
    return any(isinstance(step, Operation) and step.in_call for step in sources_behind(t))


def leaves_behind(t: Tensor) -> Iterator[Tensor]:
    return (source for source in sources_behind(t) if isinstance(source, GenTensor))


def is_alias(module: Holder, path: Path, by_call: bool) -> bool:
    """Whether the weight that was last in a place only stood there for one held elsewhere."""
    ledger = module._ledger
    if not (by_call or path in ledger.aliases):
        return False
    return has_an_owner(base_of(ledger.last[path]), besides=(module, path))


def hides_a_weight(place: Place) -> bool:
    """Whether the tensor has taken the place of a weight that is then lost.

    A call may compute a layer's weight from other parameters, and the old one is not missed.
    """
    ledger, t = place.module._ledger, place.tensor
    last, by_call = ledger.last.get(place.path), ledger.stored.has(place.path[0], t)
    if last is None or last is t or not is_weight(last):
        return False
    if is_alias(place.module, place.path, by_call):
        return False
    return not by_call or any(leaf is last for leaf in leaves_behind(t))


def _unused_leaves(t: Tensor) -> list[Tensor]:
    """The leaves behind a result that no module has held, and that were not fed to a layer."""
    leaves: dict[int, Tensor] = {}
    fed: list[Origin | Tensor | None] = []
    pending: list[Origin | Tensor | None] = [t._origin]
    seen = set()
    while pending:
        source = pending.pop()
        if isinstance(source, GenTensor):
            leaves[id(source)] = source
        elif source is not None and source.operation not in seen:
            seen.add(source.operation)
            sources = source.operation.sources
            is_layer = any(id(each) in known_weights for each in sources)
            (fed if is_layer else pending).extend(sources)
    seen.clear()
    while fed and leaves:
        source = fed.pop()
        if isinstance(source, GenTensor):
            leaves.pop(id(source), None)
        elif source is not None and source.operation not in seen:
            seen.add(source.operation)
            fed += source.operation.sources
    return list(leaves.values())


def _is_meant_as_a_weight(place: Place, root: Holder, held: set[int]) -> bool:
    """Whether a result is a new leaf in another form, and no output of the model."""
    t = place.tensor
    by_call = place.module._ledger.stored.has(place.path[0], t)

    def is_new(leaf: Tensor) -> bool:
        if id(leaf) in held or (by_call and id(leaf) not in calls.leaves_of_calls):
            return False
        return not has_an_owner(leaf)

    if by_call:
        is_apart = all(map(is_new, leaves_behind(t)))
    else:
        is_apart = not (
            any(id(leaf) in held for leaf in leaves_behind(t))
            or comes_from_a_call(t)
            or any(shares_a_parent(root, leaf) for leaf in leaves_behind(t))
        )
    return is_apart or any(
        leaf.size == t.size and is_new(leaf) and not optimised.is_optimised(leaf)
        for leaf in _unused_leaves(t)
    )


def check_result(place: Place, root: Holder, held: set[int]) -> None:
    """Refuse a recorded result that stands for a weight. `held` has the ids of root's state."""
    if is_in_a_sparse_matrix(place) and not comes_from_a_call(place.tensor):
        raise ValueError(
            f"{place.label} was computed once from a tensor that requires a gradient, and would "
            "not follow that tensor in training or loading. Build the matrix from plain values "
            "and set its `values.requires_grad = True`, or use `with_values` in forward"
        )
    if hides_a_weight(place) or _is_meant_as_a_weight(place, root, held):
        raise ValueError(
            f"{place.label} is the result of a recorded operation, so it would be neither trained "
            "nor saved. For a weight, assign gt.tensor(value, requires_grad=True), and for a "
            "constant, value.detach(). If each call computes it, leave it None until then"
        )


def _check_view(place: Place, base: Tensor, held: set[int]) -> None:
    if id(base) not in held and not has_an_owner(base):
        raise ValueError(
            f"{place.label} is a view of a tensor that no module holds, so it would be neither "
            "trained nor saved; assign gt.tensor(value, requires_grad=True), or take the view "
            "from a parameter that is an attribute"
        )


def _check(place: Place, role: Role, root: Holder, held: set[int]) -> None:
    t = place.tensor
    if t._origin and role is not Role.TIE:
        check_result(place, root, held)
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
    if role is Role.STATE and not t._is_leaf and hides_a_weight(place):
        has_only_moved = id(place.module._ledger.last[place.path]) in held
        if not has_only_moved:
            raise ValueError(
                f"{place.label} was a weight, and has been replaced by a tensor that would not be "
                "trained; assign gt.tensor(value, requires_grad=True), or freeze the weight first "
                "with `weight.requires_grad = False`"
            )


def state_places(module: Holder) -> list[Place]:
    """A place for each tensor of the state."""
    places = places_in(module)
    untie_copies(places)
    roles = [(place, role_of(place)) for place in places]
    state: dict[str, Place] = {}
    held: set[int] = set()
    for place, role in sorted(roles, key=lambda pair: pair[1] is Role.PASSING):
        if role in (Role.STATE, Role.PASSING) and id(place.tensor) not in held:
            held.add(id(place.tensor))
            if place.tensor._is_leaf and id(place.tensor) not in known_weights:
                known_weights[id(place.tensor)] = place.tensor
            if state.setdefault(place.name, place) is not place:
                raise ValueError(
                    f"two tensors of {type(module).__name__} are both named {place.name!r}, so "
                    "only one would be saved; give them keys that differ as text"
                )
    for place, role in roles:
        _check(place, role, module, held)
    present: defaultdict[Ledger, dict[Path, Tensor]] = defaultdict(dict)
    for place, role in roles:
        if role in (Role.STATE, Role.TIE):
            present[place.module._ledger][place.path] = place.tensor
    for ledger, tensors in present.items():
        ledger.last = tensors
    return list(state.values())


def named_state(module: Holder) -> dict[str, Tensor]:
    """Each tensor of the state once, by its dotted name."""
    return {place.name: place.tensor for place in state_places(module)}
