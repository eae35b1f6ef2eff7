"""Views of parameters, such as tied weights, which must follow them when they move."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor._data import conversion, copying
from gentensor._engine import memory
from gentensor._ops.grouping.table_rows import Rows, gradient_of
from gentensor.nn._containers import Path, replaced
from gentensor.nn._ledger import Holder, base_of, known_weights
from gentensor.nn._state import Place, Role, has_an_owner, own_places, places_in, role_of

Tie: TypeAlias = tuple[Callable[[Tensor], Tensor], Tensor]
"""How a view is taken, and from which parameter."""


def rebind(t: Tensor, like: Tensor) -> None:
    """Give a tensor the memory, the scalar and the device of another."""
    memory.rebind(t, like)
    gradient = gradient_of(t)
    if isinstance(gradient, Rows):
        t._grad = gradient.like(t)
    elif gradient is not None:
        t._grad = copying.to(conversion.convert(gradient, t._layout), t._device)


def ties_of(module: Holder) -> dict[Path, Tie]:
    views = {p.path: p.tensor._view for p in own_places(module) if role_of(p) is Role.TIE}
    return {path: (view.select, view.base) for path, view in views.items() if view}


def recorded_view(select: Callable[[Tensor], Tensor], base: Tensor) -> Tensor:
    """The view of a frozen parameter is recorded too, so that it is still a tie when that thaws."""
    was_leaf, base._is_leaf = base._is_leaf, True
    try:
        with tape.enable_grad():
            return select(base)
    finally:
        base._is_leaf = was_leaf


def tie(module: Holder, ties: Mapping[Path, Tie]) -> None:
    for path, (select, base) in ties.items():
        view, name = recorded_view(select, base), path[0]
        holder = dict(module._attributes())[name]
        if (changed := replaced(holder, path[1:], view)) is not holder:
            vars(module)[str(name)] = changed
        module._ledger.last[path] = view


def untie_copies(places: Sequence[Place]) -> None:
    """A tie that was copied without the module that holds its parameter becomes a weight."""
    for place in places:
        t, ledger = place.tensor, place.module._ledger
        if place.path not in ledger.copied_ties:
            continue
        ledger.copied_ties.remove(place.path)
        base = base_of(t)
        if base is t or id(base) in known_weights or has_an_owner(base):
            continue
        if all(other.tensor is t or base_of(other.tensor) is not base for other in places):
            rebind(t, t.detach().copy())
            t._origin, t._version, t._is_leaf = None, Version(), base._is_leaf


def without_repeats(
    module: Holder, own: Mapping[str, Tensor], state: Mapping[str, object]
) -> Mapping[str, object]:
    """A saved state without its entries for ties, where those only repeat their weights."""
    if not isinstance(state, Mapping) or state.keys() == own.keys():
        return state
    saved, rest = {id(t): state.get(name) for name, t in own.items()}, dict(state)
    for place in places_in(module):
        view, given = place.tensor._view, state.get(place.name)
        if view and role_of(place) is Role.TIE and isinstance(given, GenTensor):
            weight = saved.get(id(view.base))
            if not isinstance(weight, GenTensor) or weight.shape != view.base.shape:
                continue
            if view.select(weight).tolist() == given.tolist():
                del rest[place.name]
    return rest
