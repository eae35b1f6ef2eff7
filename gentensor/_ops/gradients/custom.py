"""Puts a user's own backward on the tape, with its arguments as they were."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import saving
from gentensor._engine.moving import real_zeros
from gentensor._ops.gradients.cotangents import as_cotangent
from gentensor.kernels.errors import ShapeError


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

    def back(results: list[Tensor], *arrived: Tensor | None) -> tape.Gradients:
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

    tape.record_with_outputs(name, [*inputs.values()], outputs, back, tensors_in(given), backward)
