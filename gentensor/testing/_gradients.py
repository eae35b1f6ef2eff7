"""Checks gradients against finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, creation
from gentensor._data.free_components import free_parts, free_places, free_shape, split_as
from gentensor._ops.gradients.rules import pullback
from gentensor.kernels.scalar.scalars import FLOAT64, promote
from gentensor.testing._differences import Differences, Flags, Floats, disagreements

_SEED = -0.5
"""A cotangent of 1 would hide a rule that ignores its size or its sign."""


def _flat(t: Tensor) -> Floats:
    """The components that are no integer fields."""
    parts = [np.array(part.numpy(), np.float64) for part in free_parts(t)]
    return (np.concatenate(parts, -1) if len(parts) > 1 else parts[0]).reshape(-1)


def _like(t: Tensor, components: Floats) -> Tensor:
    """The tensor with these components, and the integer fields of `t`."""
    layout, components = t._layout, components.reshape(free_shape(t))
    if not layout.has_integers:
        return creation.unchecked(components, layout, t._device)
    result, reals = t.detach().copy(), creation.unchecked(components, layout.real, t._device)
    for part, values in zip(free_parts(result), split_as(reals, layout), strict=True):
        part[...] = values
    return result


def _outputs(f: Callable[..., object], inputs: Sequence[object]) -> list[Tensor]:
    result = f(*inputs)
    results = result if isinstance(result, tuple) else (result,)
    if not all(isinstance(part, GenTensor) for part in results):
        raise TypeError(f"gradcheck needs a function that returns tensors, got {result!r}")
    return [part for part in results if part._layout.scalar.is_float]


def _by_backward(outputs: Sequence[Tensor], back: Callable[..., list[Tensor]]) -> list[Floats]:
    """For each input, the Jacobian with a row for each component of the outputs."""
    rows = []
    for output in outputs:
        for seed in _SEED * np.eye(math.prod(free_shape(output))):
            cotangents = [_like(output, seed) if y is output else None for y in outputs]
            with tape.no_grad():
                rows.append([_flat(gradient) for gradient in back(*cotangents)])
    return [np.array(own) / _SEED for own in zip(*rows, strict=True)]


def _of_components(
    f: Callable[..., object], inputs: Sequence[Any], number: int, rows: Flags
) -> Callable[[Floats], Floats]:
    """Some components of the outputs, from those of one input."""

    def function(components: Floats) -> Floats:
        changed = [*inputs[:number], _like(inputs[number], components), *inputs[number + 1 :]]
        with tape.no_grad():
            return np.concatenate([_flat(part) for part in _outputs(f, changed)])[rows]

    return function


def _refuse_original(outputs: Sequence[Tensor], original: Tensor, number: int) -> None:
    """A function that reads a weight in place of its argument is constant in that argument."""
    if any(x is original for step in tape.operations_behind(outputs) for x in step.sources):
        raise ValueError(
            f"gradcheck passes a copy of input {number}, but the function uses the original and "
            "not that argument, so nothing would be checked; compute from the argument"
        )


def _message(t: Tensor, number: int, row: int, column: int, given: float, found: float) -> str:
    places = free_places(t._layout)
    element, part = divmod(column, len(places))
    index = tuple(map(int, np.unravel_index(element, t.shape)))
    field = f", component {t._layout.names[places[part]]}" if t._layout.families else ""
    return (
        f"the derivative of output component {row} by input {number} at {index}{field} is "
        f"{given + 0:.9g} from backward, but {found:.9g} by finite differences"
    )


def gradcheck(
    f: Callable[..., object], *tensors: Any, eps: float = 1e-6, rtol: float = 1e-5
) -> bool:
    """Compare the whole Jacobian of `f(*tensors)` from `backward` with central differences.

    Infinite values, such as a tropical zero, have no difference and are skipped, as are integer
    fields. A derivative that is small beside the others, or beside the function's value, is checked
    by its own size, with longer steps. There is a backward pass for each component of the result,
    so keep the tensors small.

    Args:
        f: A function that returns a tensor or a tuple of them. It gets copies, so it must compute
            from its arguments.
        *tensors: Its arguments, not in a tuple as PyTorch takes them. Every tensor with a float
            scalar is checked, in float64 or better, whether or not it requires a gradient.
        eps: The step, absolute or relative to the component.
        rtol: The error allowed, relative to the largest derivative of that output. The rounding of
            the difference is allowed too.

    Returns:
        True, so that it can stand in an `assert`.

    Raises:
        AssertionError: If a derivative is wrong, which the message names, or `f` gives NaN.
        ValueError: If `f` reads an original tensor in place of its argument.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import gradcheck
    >>> gradcheck(lambda z: z * z, gt.tensor([[1.0, 2.0]], Complex))
    True
    """
    __tracebackhide__ = True
    if not (0 < eps < math.inf and 0 <= rtol < math.inf):
        raise ValueError(f"eps must be positive and rtol not negative, got {eps} and {rtol}")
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
        raise TypeError(
            "gradcheck needs at least one input with a float scalar; pass each tensor as an "
            "argument of its own, as in gradcheck(f, x, y), and not in a tuple or as a list"
        )
    outputs, back = pullback(of_checked, *(inputs[number] for number in checked))
    if not outputs:
        raise TypeError("gradcheck needs at least one result with a float scalar")
    values = np.concatenate([_flat(output) for output in outputs])
    points = [_flat(inputs[number]) for number in checked]
    if np.isnan(values).any():
        raise AssertionError("the function gives NaN at this point, so it has no gradient to check")
    for name, numbers in (("result", values), ("input", np.concatenate(points))):
        if numbers.size and not np.isfinite(numbers).any():
            raise AssertionError(f"no {name} is finite at this point, so there is nothing to check")
    if not values.size:
        return True
    rows = np.isfinite(values)
    for number, point, jacobian in zip(checked, points, _by_backward(outputs, back), strict=True):
        if not point.size:
            continue
        if not jacobian.any():
            _refuse_original(outputs, tensors[number], number)
        function, given = _of_components(f, inputs, number, rows), jacobian[rows]
        with np.errstate(all="ignore"):
            differences = Differences(function, point, values[rows, None])
            wrong, found = disagreements(differences, given, eps, rtol)
        if wrong.any():
            row, column = np.argwhere(wrong)[0].tolist()
            place = number, int(np.flatnonzero(rows)[row]), column
            raise AssertionError(
                _message(inputs[number], *place, given[row, column], found[row, column])
            )
    return True
