"""Checks and prepares the operands of an operation: kinds, devices, shapes and axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

from gentensor._core.tensor import Axes, GenTensor, Tensor
from gentensor._ops import conversion, creation
from gentensor._ops.tracing import Kind, Traced, Uniform
from gentensor.algebras.numpy_types import as_element
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import components_of, embed, families_of, is_real
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.device import Device
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import DeviceError, ShapeError, TraceError
from gentensor.kernels.loops import Shape, check_rank
from gentensor.kernels.nodes import Node
from gentensor.kernels.objects import object_array
from gentensor.kernels.scalars import (
    FLOAT32,
    FLOAT64,
    INT64,
    PYTHON_NUMBERS,
    common_type,
    exact,
    nearest,
    type_of,
)

PYTHON_FLOAT = Uniform((), FLOAT64, weak=True)

_PLAIN_FLOATS = frozenset(layout_for((), scalar) for scalar in (FLOAT32, FLOAT64))
_ROUNDS_ONCE = 2**53
"""Up to this size, a Python number is exact as a float64 and finite as a float32."""


def is_single(value: Any) -> bool:
    """Whether `value` is one number or element."""
    return is_real(value) or isinstance(as_element(value), Algebra)


def is_operand(value: Any) -> bool:
    is_array = hasattr(value, "__dlpack__") or hasattr(value, "__pandas_priority__")
    return is_array or isinstance(value, list | tuple) or is_single(value)


def uniform_kind(values: Iterable[Any]) -> Uniform:
    """The one algebra and scalar that hold all of some numbers and elements."""
    values = list(values)
    families = max(map(families_of, values), key=len, default=())
    components = [component for value in values for component in components_of(value)]
    if any(isinstance(component, Node) for component in components):
        raise TraceError("a traced function used a tensor from outside; pass it as an operand")
    # Where an infinity is an identity, as in a tropical algebra, integers can hold it too.
    holds_infinity = not layout_for(families, FLOAT64).is_vector_space
    types = {
        (INT64, True) if holds_infinity and c in (math.inf, -math.inf) else type_of(c)
        for c in components
    }
    strong = [entry[0] for entry in types if entry and not entry[1]]
    weak = sorted((entry[0] for entry in types if entry and entry[1]), key=repr)
    return Uniform(families, common_type(strong, weak) if types else FLOAT64, weak=not strong)


def adapted(value: Any, layout: Layout) -> Any:
    """An operator's other operand, read by an algebra for which a float would not do."""
    if layout.validates and is_real(value):
        return embed(value, layout.families[-1:])
    objects = layout.scalar.objects
    is_array = isinstance(value, Algebra | list) or hasattr(value, "__array_ufunc__")
    if objects and (isinstance(value, objects.cls) or not is_array):
        return GenTensor(object_array([objects.operand(value)]), layout.real, find_device(None))
    return value


def unroundable(values: Sequence[Any]) -> set[int]:
    """The places of numbers that an algebra among the operands must see before any rounding."""
    layouts = [x._layout for x in values if isinstance(x, GenTensor) and x._layout.validates]
    if not layouts:
        return set()
    scalar = layouts[0].scalar
    numbers = {n: exact(x) for n, x in enumerate(values) if isinstance(x, PYTHON_NUMBERS)}
    if scalar.is_float:
        return {n for n, x in numbers.items() if x == x and exact(nearest(x, scalar.dtype)) != x}
    return {n for n, x in numbers.items() if x % 1 or not -(2**63) <= x < 2**63}


def comparable(value: Any, layout: Layout) -> Any:
    """A Python integer beyond an integer scalar's range compares as an infinity does."""
    if type(value) is int and layout.scalar.is_integer and not layout.families:
        limits = np.iinfo(layout.scalar.dtype)
        if not limits.min <= value <= limits.max:
            return math.inf if value > 0 else -math.inf
    return value


def device_of(operands: Iterable[Any]) -> Device:
    """The device that the tensors among the operands are on."""
    device = None
    for operand in operands:
        if isinstance(operand, GenTensor) and operand._device is not device:
            if device is not None:
                raise DeviceError(
                    f"operands are on {device} and {operand.device}; move one with .to(device)"
                )
            device = operand._device
    return device or find_device(None)


def as_tensor(operand: Any) -> Tensor:
    return operand if isinstance(operand, GenTensor) else creation.asarray(operand)


def as_tensors(*operands: Any) -> list[Tensor]:
    """The operands as tensors on one device. An array of reals is never read as components."""
    device = device_of(operands) if any(isinstance(x, GenTensor) for x in operands) else None
    return [x if isinstance(x, GenTensor) else _beside(x, operands, device) for x in operands]


def _beside(data: Any, operands: Sequence[Any], device: Device | None) -> Tensor:
    """Data as a tensor. Fractions and the like stay exact beside a tensor that can hold them."""
    for layout in (x._layout for x in operands if isinstance(x, GenTensor)):
        holds_more = layout.scalar.objects or layout.scalar.wide or layout.validates
        if holds_more and creation.needs_exactness(data):
            return conversion.to(creation.exactly(data, layout), device or find_device(None))
    return creation.asarray(data, device=device)


def classify(operands: Sequence[Any]) -> tuple[Device, tuple[Kind, ...], list[Any]]:
    """The device, the kind of each operand, and the operands apart from literal zeros."""
    device = device_of(operands)
    kinds: list[Kind] = []
    values = []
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
            operand = _beside(operand, operands, device)
            kinds.append(operand._layout)
        values.append(operand)
    return device, tuple(kinds), values


def with_uniforms(traced: Traced, values: list[Any]) -> list[Tensor]:
    """The operands, with each number or element as a tensor in host memory."""
    for n in traced.uniform:
        values[n] = single(values[n], traced.inputs[n])
    return values


def single(value: Any, layout: Layout) -> Tensor:
    """One element as a tensor in host memory, which must not be written to."""
    if layout in _PLAIN_FLOATS and type(value) in (int, float) and abs(value) <= _ROUNDS_ONCE:
        return _plain_float(layout, float(value).hex())  # As keys, 0.0 and -0.0 would be one.
    if type(value) is float:
        return _single_float(layout, value.hex())
    return _single(value, layout)


@lru_cache(maxsize=256)
def _plain_float(layout: Layout, digits: str) -> Tensor:
    """A rate that changes at each step would spend longer in exact arithmetic than in a kernel."""
    array = np.array([float.fromhex(digits)], layout.scalar.dtype)
    return GenTensor(array, layout, find_device(None))


def _single(value: Any, layout: Layout) -> Tensor:
    return GenTensor(
        np.fromiter(layout.encode(value), layout.scalar.dtype), layout, find_device(None)
    )


@remembered
def _single_float(layout: Layout, digits: str) -> Tensor:
    return _single(float.fromhex(digits), layout)


@lru_cache(maxsize=4096)
def broadcast_shape(*shapes: Shape) -> Shape:
    """NumPy's own stops at 32 axes, and takes a shape too large for memory for a mismatch."""
    axes = [set(sizes) - {1} for sizes in zip_longest(*(s[::-1] for s in shapes), fillvalue=1)]
    check_rank(axes)
    if any(len(sizes) > 1 or min(sizes, default=0) < 0 for sizes in axes):
        raise ShapeError(
            f"shapes {' and '.join(map(str, shapes))} do not broadcast: counted from the right, "
            "the sizes of each axis must be equal or 1"
        )
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


def as_shape(shape: int | Iterable[int]) -> Shape:
    return tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))


def as_axis(axis: int, shape: Shape) -> int:
    return as_axes(operator.index(axis), shape)[0]


def along(operand: Any, axis: int | None) -> tuple[Tensor, int]:
    """A tensor and one of its axes. For None, it is flattened."""
    t = as_tensor(operand)
    return (t.reshape(-1), 0) if axis is None else (t, as_axis(axis, t.shape))


def as_axes(axis: Axes, shape: Shape) -> tuple[int, ...]:
    """Axes as distinct numbers from 0. None means all of them."""
    rank = len(shape)
    given = range(rank) if axis is None else as_shape(axis)
    axes = tuple(number % rank for number in given if -rank <= number < rank)
    if len(set(axes)) != len(given):
        raise ShapeError(f"axes must be distinct and within shape {shape}, got {axis}")
    return axes
