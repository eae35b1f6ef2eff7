"""Puts a user's own backward on the tape, with its arguments as they were."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import autograd, cotangents, saving
from gentensor.kernels.errors import ShapeError


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [t for item in value for t in tensors_in(item)]
    return [value] if isinstance(value, GenTensor) else []


def _as_it_is_now(argument: Any) -> Any:
    """An argument for the backward, which a later write to an array in it does not reach."""
    if isinstance(argument, GenTensor):
        return saving.kept(argument)
    if type(argument) in (list, tuple, dict):
        items = argument.values() if isinstance(argument, dict) else argument
        now = [_as_it_is_now(item) for item in items]
        if all(map(operator.is_, now, items)):
            return argument
        return type(argument)(zip(argument, now, strict=True) if type(argument) is dict else now)
    if not hasattr(argument, "__array__") or isinstance(argument, np.generic):
        return argument
    snapshot = copy.deepcopy(argument)
    if isinstance(snapshot, np.ndarray):
        snapshot.flags.writeable = False  # What the backward wrote there would be lost.
    return snapshot


def record(
    name: str,
    backward: Callable[..., Any],
    given: tuple[tuple[Any, ...], dict[str, Any]],
    outputs: list[Tensor],
    several: bool,
) -> None:
    inputs = {n: x for n, x in enumerate(given[0]) if isinstance(x, GenTensor)}
    arguments, options = _as_it_is_now(given)

    def back(results: list[Tensor], *arrived: Tensor | None) -> tape.Gradients:
        sent = tuple(
            cotangents.zeros(y.shape, y._layout, y._device) if g is None else g.copy()
            for y, g in zip(results, arrived, strict=True)
        )
        known = (sent, tuple(results)) if several else (sent[0], results[0])
        found = backward(*known, *arguments, **options)
        found = found if isinstance(found, tuple) else (found,)
        if len(found) != len(arguments):
            raise ShapeError(
                f"the backward of {name} must return a gradient or None for each of its "
                f"{len(arguments)} arguments, got {len(found)}"
            )
        return [
            None if found[n] is None else autograd.as_cotangent(x, found[n]).copy()
            for n, x in inputs.items()
        ]

    tape.record_with_outputs(name, [*inputs.values()], outputs, back, tensors_in(given))
