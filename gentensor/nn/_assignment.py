"""What assigning to a module's attribute means, inside a call and outside one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar
from weakref import ref

from gentensor._core import calls, tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import creation, operands
from gentensor._ops.training import optimised
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.nn._containers import Snapshot, is_container
from gentensor.nn._ledger import Holder, Ledger, is_weight, placed_in
from gentensor.nn._refusals import hides_a_weight, is_alias
from gentensor.nn._state import Place, follow_wrappers, has_an_owner, parameters_in
from gentensor.nn._ties import recorded_view

R = TypeVar("R")

_SETTINGS = (int, float, str, type(None))


def _watch(call: calls.Call, module: Holder, name: str, container: object) -> None:
    """When the call ends, tell the ledger what it has put into a container."""
    if not is_container(container):
        return
    ledger, snapshot = module._ledger, Snapshot(container)

    def compare() -> None:
        for old, new in snapshot.changes():
            if tensors := placed_in(new):
                ledger.note_write_by_call(name, ledger.state_of(name, old), tensors, call.arguments)
                if ledger.is_unsettled(name):
                    ledger.note_attribute(name, container)  # It may have been filled in place.
                    ledger.note_scratch(name)

    call.at_exit.append(compare)


def _watched_inside(module: Holder) -> list[tuple[ref[Holder], str]]:
    """The containers of inner modules to which a call of this one could add its results.

    Those that are filled with layers or settings are left to their own module's calls.
    """
    found, pending, seen = [], [module], {id(module)}
    while pending:
        holder = pending.pop()
        holder._ledger.is_searched = True
        for name, value in holder._attributes():
            values = Snapshot(value).values() if is_container(value) else [value]
            is_watched = holder is not module and name in holder._ledger.watched
            if is_watched and any(x is None or isinstance(x, GenTensor) for x in values):
                found.append((ref(holder), str(name)))
            inner = {id(x): x for x in values if isinstance(x, Holder) and id(x) not in seen}
            seen.update(inner)
            pending += inner.values()
    return found


def run_as_call(
    module: Holder, function: Callable[..., R], args: tuple[object, ...], kwargs: dict[str, object]
) -> R:
    call = calls.Call(module, (args, kwargs), calls.running.get(), [], [])
    ledger = module._ledger
    if call.outer is None:
        if ledger.watched_inside[0] is not Ledger.structure:
            ledger.watched_inside = Ledger.structure, _watched_inside(module)
        for reference, name in ledger.watched_inside[1]:
            if (inner := reference()) is not None:
                _watch(call, inner, name, vars(inner).get(name))
    if ledger.wrappers is not None:
        follow_wrappers(module, call.outer.module if call.outer else None)
    for name in ledger.watched:
        if name in vars(module):
            _watch(call, module, name, vars(module)[name])
    token = calls.running.set(call)
    try:
        return function(*args, **kwargs)
    finally:
        calls.running.reset(token)
        while call.at_exit:
            call.at_exit.pop()()


def as_call(forward: Callable[..., R]) -> Callable[..., R]:
    """`forward` or `__call__`, which then counts as a call of its module however it is reached."""

    @functools.wraps(forward)
    def call(self: Holder, /, *args: object, **kwargs: object) -> R:
        return run_as_call(self, forward, (self, *args), kwargs)

    vars(call)["is_call"] = True
    return call


def _call_that_writes_to(module: Holder) -> calls.Call | None:
    """The running call, unless it has only constructed this module and is setting it up."""
    innermost = calls.running.get()
    for call in innermost.and_outer() if innermost else ():
        if call.module is module:
            break
        if any(built is module for built in call.built):
            return None
    return innermost


def _is_data(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_data(x) and not isinstance(x, GenTensor) for x in value)
    return operands.is_operand(value)


def _as_tie(value: object) -> Tensor | None:
    """A value that requires no gradient is still a tie if it is a weight, or a view of one.

    That weight may be frozen, and the view may have been taken under `no_grad`.
    """
    if not isinstance(value, GenTensor):
        return None
    view = value._view
    if (
        view is not None
        and view.base._origin is None
        and (view.base._is_leaf or has_an_owner(view.base))
    ):
        return recorded_view(view.select, view.base)
    return value if has_an_owner(value) else None


def _successor(attribute: str, weight: Tensor, value: object) -> Tensor:
    """What takes a weight's place when it is given a value that requires no gradient."""
    advice = (
        "set its values under gt.no_grad() with `weight[...] = value`, or freeze it with "
        "`weight.requires_grad = False`"
    )
    if isinstance(value, GenTensor) and value._version is weight._version:
        raise ValueError(f"{attribute} is a weight, and detaching it does not freeze it; {advice}")
    if optimised.is_optimised(weight):
        raise RuntimeError(
            f"an optimiser holds {attribute}, and would not train a new tensor; {advice}"
        )
    if isinstance(value, GenTensor):
        if not value._layout.scalar.is_float:
            raise AlgebraError(f"{attribute} is a weight, which needs floats; got {value._layout}")
        return creation.tensor(value, requires_grad=True)
    result = creation.unchecked(value, weight._layout, weight._device).detach()
    if result.shape != weight.shape:
        raise ShapeError(f"{attribute} is a weight of shape {weight.shape}, got {result.shape}")
    result.requires_grad = True
    return result


def _is_kept_a_weight(module: Holder, name: str, weight: Tensor, by_call: bool) -> bool:
    """Whether a plain value in this weight's place is meant as its new value."""
    if by_call and tape.is_recording() and id(weight) in calls.leaves_of_calls:
        return False  # One that each call makes anew is an input to differentiate by.
    return not is_alias(module, (name,), by_call)


def _settle(module: Holder, name: str) -> None:
    """When a call ends, see what it has made of an attribute that it assigned to."""
    ledger, value = module._ledger, vars(module).get(name)
    ledger.adopt_weights(name, value)
    if isinstance(value, GenTensor) and (name,) in ledger.last:
        place = Place((), module, (name,), value)
        if ledger.stored.has(name, value) and not hides_a_weight(place):
            ledger.forget(name)
    if value is not None:
        ledger.note_scratch(name)


def admitted(module: Holder, name: str, value: object) -> object:
    """What the attribute is to hold for a value that is assigned to it. The ledger is told."""
    ledger, old = module._ledger, vars(module).get(name)
    if value is old and not (isinstance(value, GenTensor) and value._origin):
        return value
    attribute, last = f"{type(module).__name__}.{name}", ledger.last.get((name,))
    if isinstance(value, _SETTINGS) and isinstance(old, _SETTINGS) and last is None:
        return value
    call = _call_that_writes_to(module)
    is_plain = not (isinstance(value, GenTensor) and value.requires_grad)
    if last is not None and is_plain and value is not last and is_weight(last) and _is_data(value):
        if not _is_kept_a_weight(module, name, last, call is not None):
            ledger.forget(name)
            old = None
        elif (tie := _as_tie(value)) is not None:
            ledger.last[name,] = value = tie
        else:
            value = _successor(attribute, last, value)
    new = placed_in(value, (name,))
    if not new and (call is None or value is not None):  # A call may empty a place and refill it.
        ledger.forget(name)
    if call is None:
        ledger.note_write_between_calls(name, old, new)
        if before := parameters_in([old, last]):
            after = parameters_in(value)
            if after or not isinstance(value, GenTensor):  # A result is only passing through.
                optimised.note_replacement(attribute, before, after)
    elif new:
        state = ledger.state_of(name, old, (name,))
        if not state:
            state = {path: t for path, t in list(ledger.last.items()) if path[0] == name}
        ledger.note_write_by_call(name, state, new, [each.arguments for each in call.and_outer()])
        call.at_exit.append(lambda: _settle(module, name))
    ledger.note_attribute(name, value)
    if call is None and any(t._origin for t in new.values()):
        ledger.note_scratch(name)
    if call is not None and name in ledger.watched:
        _watch(call, module, name, value)
    return value
