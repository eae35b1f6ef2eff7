"""What assigning to a module's attribute means, inside a call and outside one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from gentensor._core import calls, tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import creation, operands, optimised
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.nn._containers import Snapshot, tensors_in
from gentensor.nn._ledger import Holder, is_weight
from gentensor.nn._state import parameters_in

R = TypeVar("R")

_SETTINGS = (int, float, str, type(None))


def _watch(call: calls.Call, module: Holder, name: str, container: object) -> None:
    """When the call ends, tell the ledger what it has put into a container."""
    snapshot = Snapshot(container)

    def compare() -> None:
        for old, new in snapshot.changes():
            module._ledger.note_write_by_call(name, old, new, call.arguments)

    call.at_exit.append(compare)


def run_as_call(
    module: Holder, function: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> R:
    call = calls.Call(module, (args, kwargs), calls.running.get(), [], [])
    for name in module._ledger.watched:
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
    """`forward`, which then counts as a call of its module however it is reached."""

    @functools.wraps(forward)
    def call(self: Holder, /, *args: Any, **kwargs: Any) -> R:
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


def _successor(attribute: str, weight: Tensor, value: Any) -> Tensor:
    """What takes a weight's place when it is given a value that requires no gradient."""
    view = value._view if isinstance(value, GenTensor) else None
    if view is not None and view.base._is_leaf:  # It was taken under no_grad, and is still a tie.
        with tape.enable_grad():
            return view.select(view.base)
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


def admitted(module: Holder, name: str, value: object) -> object:
    """What the attribute is to hold for a value that is assigned to it. The ledger is told."""
    ledger, old = module._ledger, vars(module).get(name)
    if value is old and not (isinstance(value, GenTensor) and value._origin):
        return value
    attribute, last = f"{type(module).__name__}.{name}", ledger.last.get((name,))
    if last is None and isinstance(value, _SETTINGS) and isinstance(old, _SETTINGS):
        return value
    if last is not None and value is not last and is_weight(last) and _is_data(value):
        if not (isinstance(value, GenTensor) and value.requires_grad):
            value = _successor(attribute, last, value)
    elif not (isinstance(value, GenTensor) or tensors_in(value)):
        ledger.forget(name)
    call = _call_that_writes_to(module)
    if call is not None:
        ledger.note_write_by_call(name, old, value, [each.arguments for each in call.and_outer()])
        call.at_exit.append(lambda: ledger.adopt_weights(name, vars(module).get(name)))
    else:
        if isinstance(value, GenTensor) and value is not old:
            ledger.stored.discard(name, value)
        for t in tensors_in(value):
            if t._origin:
                ledger.assigned.add(name, t)
    if before := parameters_in([old, last]):
        after = parameters_in(value)
        if after or not isinstance(value, GenTensor):  # A recorded result is only passing through.
            optimised.note_replacement(attribute, before, after)
    ledger.note_attribute(name, value)
    if call is not None and name in ledger.watched:
        _watch(call, module, name, value)
    return value
