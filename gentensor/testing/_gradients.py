"""Checks gradients against finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import autograd, conversion, creation
from gentensor.kernels.scalars import FLOAT64, promote

_OTHER_STEP = math.e
"""The ratio of a second step to the first. No rounding error is in that ratio by chance."""
_MARGIN = 10
"""How many times `rtol` a small derivative may be off, when two differences agree on it."""


def _flat(t: Tensor) -> np.ndarray[Any, Any]:
    return np.array(t.detach().components.numpy(), np.float64).reshape(-1)


def _like(t: Tensor, components: np.ndarray[Any, Any]) -> Tensor:
    shape = (*t.shape, *t._layout.component_shape)
    return creation.unchecked(components.reshape(shape), t._layout, t._device)


def _outputs(f: Callable[..., Any], inputs: Sequence[Any]) -> list[Tensor]:
    result = f(*inputs)
    results = result if isinstance(result, tuple) else (result,)
    if not all(isinstance(part, GenTensor) for part in results):
        raise TypeError(f"gradcheck needs a function that returns tensors, got {result!r}")
    return [part for part in results if part._layout.scalar.is_float]


def _by_backward(outputs: Sequence[Tensor], back: Callable[..., list[Tensor]]) -> list[Any]:
    """For each input, the Jacobian with a row for each component of the outputs."""
    rows = []
    for output in outputs:
        for seed in np.eye(output.size * output._layout.width):
            cotangents = [_like(output, seed) if y is output else None for y in outputs]
            with tape.no_grad():
                rows.append([_flat(gradient) for gradient in back(*cotangents)])
    return [np.array(own) for own in zip(*rows, strict=True)]


def _by_differences(
    f: Callable[..., Any], inputs: Sequence[Any], number: int, component: int, step: float
) -> Any:
    """One column of the Jacobian, by a central difference. NaN where that means nothing."""
    values, ends, results = _flat(inputs[number]), [], []
    with tape.no_grad(), np.errstate(all="ignore"):
        for sign in (1, -1):
            moved = values.copy()
            moved[component] += sign * step
            changed = [*inputs[:number], _like(inputs[number], moved), *inputs[number + 1 :]]
            ends.append(moved[component])
            results.append(np.concatenate([_flat(part) for part in _outputs(f, changed)]))
        return (results[0] - results[1]) / (ends[0] - ends[1])


def _columns(
    f: Callable[..., Any], inputs: Sequence[Any], number: int, components: Any, steps: Any
) -> Any:
    """Some columns of the Jacobian. A step that reaches an infinity gives NaN."""
    columns = [_by_differences(f, inputs, number, n, steps[n]) for n in components.tolist()]
    return np.nan_to_num(np.stack(columns, axis=-1), nan=np.nan, posinf=np.nan, neginf=np.nan)


def gradcheck(f: Callable[..., Any], *tensors: Any, eps: float = 1e-6, rtol: float = 1e-5) -> bool:
    """Compare the whole Jacobian of `f(*tensors)` from `backward` with central differences.

    Every tensor with a float scalar is checked, as a copy in float64 or better. `eps` is the step,
    absolute or relative to the component. The error allowed is `rtol` times the largest derivative
    of that output, plus the rounding of the difference. Infinite values, such as a tropical zero,
    have no difference and are skipped. Returns True, or raises `AssertionError`.
    """
    __tracebackhide__ = True
    inputs, checked = list(tensors), []
    for number, t in enumerate(tensors):
        if isinstance(t, GenTensor) and t._layout.scalar.is_float:
            wide = t._layout.over(promote(t._layout.scalar, FLOAT64))
            inputs[number] = creation.tensor(conversion.convert(t, wide))
            checked.append(number)

    def of_checked(*values: Tensor) -> list[Tensor]:
        given = dict(zip(checked, values, strict=True))
        return [y.copy() for y in _outputs(f, [given.get(n, x) for n, x in enumerate(inputs)])]

    if not checked:
        raise TypeError("gradcheck needs at least one input with a float scalar")
    outputs, back = autograd.pullback(of_checked, *(inputs[number] for number in checked))
    if not outputs:
        raise TypeError("gradcheck needs at least one result with a float scalar")
    values = np.concatenate([_flat(output) for output in outputs])
    if np.isnan(values).any():
        raise AssertionError("the function gives NaN at this point, so it has no gradient to check")
    if values.size and not np.isfinite(values).any():
        raise AssertionError("every result is infinite at this point, so none has a gradient")
    for number, jacobian in zip(checked, _by_backward(outputs, back), strict=False):
        finite = np.flatnonzero(np.isfinite(_flat(inputs[number])))
        if not (finite.size and values.size):
            continue
        rows, sizes = np.flatnonzero(np.isfinite(values)), np.abs(_flat(inputs[number]))
        rounding = 100 * FLOAT64.epsilon / eps * np.maximum(1, np.abs(values[rows, None]))
        given, wrong = jacobian[rows][:, finite], np.True_
        # A function such as 1 / x bends too sharply near 0 for a step that is not relative.
        for steps in (np.maximum(sizes, 1), np.where(sizes > 0, sizes, 1)):
            if wrong.any():
                wanted = _columns(f, inputs, number, finite, eps * steps)[rows]
                errors = np.abs(given - wanted)
                allowed = rtol * np.abs(wanted).max(axis=-1, keepdims=True)
                is_close = errors <= allowed + rounding
                # Below the bound on rounding, a difference counts if another step confirms it.
                if (doubtful := is_close & (errors > _MARGIN * allowed) & (wanted != 0)).any():
                    again = _columns(f, inputs, number, finite, _OTHER_STEP * eps * steps)[rows]
                    is_close &= ~(doubtful & (np.abs(again - wanted) <= rtol * np.abs(wanted)))
                wrong = wrong & ~is_close
        for row, column in np.argwhere(wrong)[:1]:
            t = inputs[number]
            element, part = divmod(int(finite[column]), t._layout.width)
            index = tuple(map(int, np.unravel_index(element, t.shape)))
            field = f", component {t._layout.names[part]}" if t._layout.families else ""
            raise AssertionError(
                f"the derivative of output component {rows[row]} by input {number} at {index}"
                f"{field} is {given[row, column]:.9g} from backward, but "
                f"{wanted[row, column]:.9g} by finite differences"
            )
    return True
