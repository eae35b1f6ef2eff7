"""Checks and prepares the operands of an operation: their kinds, and how an algebra reads them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gentensor._core.axes import as_axis
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data.copying import device_of
from gentensor._data.creation import as_tensor, beside
from gentensor._data.singles import PYTHON_FLOAT, is_single, uniform_kind
from gentensor._engine.memory import on_host
from gentensor._engine.tracing import Kind
from gentensor.algebras.numpy_types import as_element
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import embed, is_real
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.objects import object_array
from gentensor.kernels.scalar.scalars import (
    PYTHON_NUMBERS,
    exact,
    nearest,
)

_INT64_END = 2**63
"""The first integer that is too large for an int64."""


def is_operand(value: object) -> bool:
    is_array = hasattr(value, "__dlpack__") or hasattr(value, "__pandas_priority__")
    return is_array or isinstance(value, list | tuple) or is_single(value)


def adapted(value: object, layout: Layout) -> object:
    """An operator's other operand, read by an algebra for which a float would not do."""
    if layout.validates and is_real(value):
        return embed(value, layout.families[-1:])
    objects = layout.scalar.objects
    is_array = isinstance(value, Algebra | list) or hasattr(value, "__array_ufunc__")
    if objects and (isinstance(value, objects.cls) or not is_array):
        return on_host(object_array([objects.operand(value)]), layout.real)
    return value


def unroundable(values: Sequence[object]) -> set[int]:
    """The places of numbers that an algebra among the operands must see before any rounding."""
    layouts = [x._layout for x in values if isinstance(x, GenTensor) and x._layout.validates]
    if not layouts:
        return set()
    scalar = layouts[0].scalar
    numbers = {n: exact(x) for n, x in enumerate(values) if isinstance(x, PYTHON_NUMBERS)}
    if scalar.is_float:
        return {n for n, x in numbers.items() if x == x and exact(nearest(x, scalar.dtype)) != x}
    return {n for n, x in numbers.items() if x % 1 or not -_INT64_END <= x < _INT64_END}


def comparable(value: object, layout: Layout) -> object:
    """A Python integer beyond an integer scalar's range compares as an infinity does."""
    if type(value) is int and layout.scalar.is_integer and not layout.families:
        limits = np.iinfo(layout.scalar.dtype)
        if not limits.min <= value <= limits.max:
            return math.inf if value > 0 else -math.inf
    return value


def classify(operands: Sequence[object]) -> tuple[Device, tuple[Kind, ...], list[object]]:
    """The device, the kind of each operand, and the operands apart from literal zeros."""
    device = device_of(operands)
    kinds: list[Kind] = []
    values: list[object] = []
    for operand in operands:
        if isinstance(operand, GenTensor):
            kinds.append(operand._layout)
        elif type(operand) is float:
            kinds.append(PYTHON_FLOAT)
        elif type(operand) is int and operand == 0:
            kinds.append(None)
            continue
        elif is_single(operand):
            operand = as_element(operand)
            kinds.append(uniform_kind([operand]))
        else:
            operand = beside(operand, operands, device)
            kinds.append(operand._layout)
        values.append(operand)
    return device, tuple(kinds), values


def along(operand: object, axis: int | None) -> tuple[Tensor, int]:
    """A tensor and one of its axes. For None, it is flattened."""
    t = as_tensor(operand)
    return (t.reshape(-1), 0) if axis is None else (t, as_axis(axis, t.shape))
