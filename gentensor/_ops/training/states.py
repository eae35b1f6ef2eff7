"""Checks a saved state against the one that it is to replace."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

from gentensor._core.tensor import GenTensor
from gentensor._data import creation
from gentensor._data.writing import check_writable
from gentensor.algebras.protocol.kinship import refuse_namesakes
from gentensor.kernels.errors import AlgebraError, ShapeError


def _checked(own: object, given: object) -> object:
    if isinstance(own, GenTensor):
        check_writable(own)
        if isinstance(given, GenTensor) and given._layout.families != own._layout.families:
            refuse_namesakes(own._layout.families, given._layout.families)
            raise AlgebraError(f"expected {own._layout}, got {given._layout}")
        value = creation.unchecked(given, own._layout, own._device)
        if value.shape != own.shape:
            is_permuted = sorted(value.shape) == sorted(own.shape)
            advice = (
                "; a weight here is (*kernel, in, out), so move its axes" if is_permuted else ""
            )
            raise ShapeError(f"expected shape {own.shape}, got {value.shape}{advice}")
        return value
    if isinstance(own, tuple) and isinstance(given, tuple | list) and len(given) == len(own):
        return tuple(map(_checked, own, given))
    if not (isinstance(given, Real) if isinstance(own, Real) else given == own):
        raise ShapeError(
            f"expected {'a number' if isinstance(own, Real) else repr(own)}, got {given!r}"
        )
    return given


def checked_state(own: Mapping[str, object], given: Mapping[str, object]) -> dict[str, Any]:
    """Copies of the given entries, each like its own. Else an error that names the entry."""
    if not isinstance(given, Mapping):
        raise TypeError(f"a state is a dict, as state_dict() gives; got {type(given).__name__}")
    if own.keys() != given.keys():
        missing = [name for name in own if name not in given]
        extra = [name for name in given if name not in own]
        raise KeyError(f"the state does not fit: missing {missing}, unexpected {extra}")
    values = {}
    for name in own:
        try:
            values[name] = _checked(own[name], given[name])
        except (AlgebraError, ShapeError) as error:
            raise type(error)(f"{name}: {error}") from None
    return values
