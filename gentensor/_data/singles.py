"""One number or element as an operand: its kind, and its value in the host's memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine.memory import on_host
from gentensor._engine.recording import StandIn
from gentensor._engine.tracing import Traced, Uniform
from gentensor.algebras.numpy_types import as_element
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import (
    common_families,
    components_of,
    free_components,
    is_real,
)
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.errors import TraceError
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import (
    FLOAT32,
    FLOAT64,
    INT64,
    common_type,
    type_of,
)

PYTHON_FLOAT = Uniform((), FLOAT64, weak=True)


_PLAIN_FLOATS = frozenset(layout_for((), scalar) for scalar in (FLOAT32, FLOAT64))


_ROUNDS_ONCE = 2**53
"""Up to this size, a Python number is exact as a float64 and finite as a float32."""


def is_single(value: object) -> bool:
    """Whether `value` is one number or element."""
    return is_real(value) or isinstance(as_element(value), Algebra)


def uniform_kind(values: Iterable[object]) -> Uniform:
    """The one algebra and scalar that hold all of some numbers and elements."""
    values = list(values)
    families = common_families(values)
    components = [component for value in values for component in components_of(value)]
    if any(isinstance(component, Node) for component in components):
        raise TraceError(
            "a traced function used a tensor from outside; pass it as an operand. A function of "
            "whole tensors, such as a loss or dropout, is called on them without gt.map"
        )
    # Where an infinity is an identity, as in a tropical algebra, integers can hold it too.
    holds_infinity = not layout_for(families, FLOAT64).is_vector_space
    types = {
        (INT64, True) if holds_infinity and c in (math.inf, -math.inf) else type_of(c)
        for value in values
        for c in free_components(value)
    }
    strong = [entry[0] for entry in types if entry and not entry[1]]
    weak = sorted((entry[0] for entry in types if entry and entry[1]), key=repr)
    return Uniform(families, common_type(strong, weak) if types else FLOAT64, weak=not strong)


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
    if isinstance(value, StandIn):
        return value.as_operand(partial(single, layout=layout))
    return _single(value, layout)


@lru_cache(maxsize=256)
def _plain_float(layout: Layout, digits: str) -> Tensor:
    """A rate that changes at each step would spend longer in exact arithmetic than in a kernel."""
    array = np.array([float.fromhex(digits)], layout.scalar.dtype)
    return on_host(array, layout)


def _single(value: object, layout: Layout) -> Tensor:
    return on_host(np.fromiter(layout.encode(value), layout.scalar.dtype), layout)


@remembered
def _single_float(layout: Layout, digits: str) -> Tensor:
    return _single(float.fromhex(digits), layout)
