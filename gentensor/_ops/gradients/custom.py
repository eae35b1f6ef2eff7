"""Puts a user's own backward on the tape, with its arguments as they were."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.contexts import Scope, Stack
from gentensor._core.tensor import GenTensor, Operation, Tensor
from gentensor._data import maps, saving
from gentensor._engine import tracing
from gentensor._engine.moving import real_zeros
from gentensor._ops.gradients.cotangents import as_cotangent
from gentensor.algebras.protocol import epsilon, require
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node, cast

_must_be_linear: Stack[bool] = ContextVar("must_be_linear", default=(False,))

checked_to_be_linear = Scope(_must_be_linear, True)
"""Within it, a user's backward raises an error unless the tape can transpose it."""


def is_among(operations: Iterable[Operation]) -> bool:
    """Whether any of them has a backward of the user's own."""
    return any(isinstance(each.step, tape.Custom) and each.step.of_user for each in operations)


@lru_cache(maxsize=256)
def _linearity(name: str, layout: Layout, is_on_tape: bool) -> tracing.Traced:
    """Checks a gradient against that for -2 times the cotangent, which rounds in the same way."""
    fault = "is not linear in the cotangent" if is_on_tape else "takes the cotangent off the tape"
    message = f"the backward of {name} {fault}, so gt.jvp cannot transpose it; use gt.jacobian"

    def check(own: list[Node], other: list[Node]) -> list[list[Node]]:
        checked = []
        for g, h in zip(own, other, strict=True):
            is_wrong = abs(h + 2 * g) > abs(g) / 8 + epsilon(g) if is_on_tape else abs(g) > 0
            checked.append(cast(require(g, ~is_wrong, message), layout.scalar))
        return [checked]

    return tracing.of_graph(name, trace(check, layout.slot, layout.slot), [layout] * 2, layout)


def _times_minus_two(g: Tensor) -> Tensor:
    layout = g._layout

    def scaled(slots: list[Node]) -> list[list[Node]]:
        return [
            layout.pack(list(map(cast, (-2 * x for x in layout.unpack(slots)), layout.scalars)))
        ]

    return maps.broadcast(
        tracing.of_graph("multiply", trace(scaled, layout.slot), [layout], layout), [g]
    )


def _checked(
    name: str, back: Callable[..., list[Tensor | None]], arrived: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """`back(*arrived)`, for cotangents that are on the tape."""
    start = tape.mark()
    own = [None if g is None else g.copy() for g in arrived]
    ends = [g._origin for g in own if g is not None and g._origin is not None]
    found = back(*own)
    with tape.no_grad():
        others = back(*(g if g is None else _times_minus_two(g) for g in arrived))
    for g, other in zip(found, others, strict=True):
        if ends and g is not None and other is not None:
            is_on_tape = bool(tape.depending_on(ends, tape.operations_behind([g], start)))
            maps.broadcast(_linearity(name, g._layout, is_on_tape), [g.detach(), other.detach()])
    return found


def _leaves(value: object) -> list[object]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def tensors_in(value: object) -> list[Tensor]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, GenTensor)]


def _as_it_is_now(argument: Any) -> Any:
    """An argument for the backward, which a later change to an array or a list does not reach."""
    if isinstance(argument, GenTensor):
        return saving.kept(argument)
    if isinstance(argument, list | dict):
        snapshot = copy.copy(argument)
        for key in argument if isinstance(argument, dict) else range(len(argument)):
            snapshot[key] = _as_it_is_now(argument[key])
        return snapshot
    if type(argument) is tuple or (isinstance(argument, tuple) and hasattr(argument, "_make")):
        return getattr(argument, "_make", tuple)(map(_as_it_is_now, argument))
    if not hasattr(argument, "__array__"):
        return argument
    array = copy.deepcopy(argument)
    if isinstance(array, np.ndarray):
        array.flags.writeable = False  # What the backward wrote there would be lost.
    return array


def record(
    name: str,
    backward: Callable[..., object],
    given: tuple[tuple[object, ...], dict[str, object]],
    outputs: list[Tensor],
    several: bool,
) -> None:
    inputs = {n: x for n, x in enumerate(given[0]) if isinstance(x, GenTensor)}
    arguments, options = _as_it_is_now(given)

    def as_given(results: list[Tensor], *arrived: Tensor | None) -> list[Tensor | None]:
        sent = tuple(
            real_zeros(y.shape, y._layout, y._device) if g is None else g.copy()
            for y, g in zip(results, arrived, strict=True)
        )
        known = (sent, tuple(results)) if several else (sent[0], results[0])
        before = _leaves([arguments, options])
        found = backward(*known, *arguments, **options)
        if list(map(id, _leaves([arguments, options]))) != list(map(id, before)):
            raise RuntimeError(
                f"the backward of {name} changed a list or a dict among its arguments, of which "
                "it has only a copy; let it refer to that container from outside"
            )
        found = found if isinstance(found, tuple) else (found,)
        if len(found) != len(arguments):
            raise ShapeError(
                f"the backward of {name} must return a gradient or None for each of its "
                f"{len(arguments)} arguments, got {len(found)}"
            )
        return [
            None if found[n] is None else as_cotangent(x, found[n]).copy()
            for n, x in inputs.items()
        ]

    def back(results: list[Tensor], *arrived: Tensor | None) -> tape.Gradients:
        if _must_be_linear.get()[0]:
            with Scope(_must_be_linear, False):  # It may take gradients of its own.
                return _checked(name, partial(as_given, results), arrived)
        return as_given(results, *arrived)

    tape.record_with_outputs(name, [*inputs.values()], outputs, back, tensors_in(given), backward)
