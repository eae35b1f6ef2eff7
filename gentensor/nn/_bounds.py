"""Activations of bounds, such as intervals, in the algebra's own outward-rounded arithmetic.

An activation of each end by itself would round to nearest, and miss a minimum between the ends.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gentensor.algebras.protocol import clip, exp, expm1, log1p, maximum, minimum, tanh
from gentensor.algebras.protocol.families import Families, families_of, holds_bounds
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node

_LINEAR_FROM = 40
"""Beyond it, the softplus rises with a slope that is 1 to the last digit."""


def _softplus(x: Any, beta: Node) -> Value:
    z: Value = x * beta
    excess = maximum(z - _LINEAR_FROM, 0)
    slack: Value = type(x).example(
        0.0, 2.0**-57
    )  # The slope falls short of 1 by less than exp(-40).
    return (log1p(exp(minimum(z, _LINEAR_FROM))) + excess * (1 - slack)) / beta


_FORMULAS: dict[str, Callable[..., Value]] = {
    "relu": lambda x: maximum(x, 0),
    "leaky_relu": lambda x, slope: maximum(x, 0) + minimum(x, 0) * slope,
    "hardtanh": clip,
    "elu": lambda x, alpha: maximum(x, 0) + expm1(minimum(x, 0)) * alpha,
    "softplus": _softplus,
    "sigmoid": lambda x: 1 / (exp(-x) + 1),
    "silu": lambda x: x / (exp(-x) + 1),
    "tanh": tanh,
}


def refuse_bounds(name: str, families: Families) -> None:
    if holds_bounds(families):
        raise AlgebraError(
            f"{name} of the ends of {families[-1].__name__} would bound nothing; write it with "
            "gt.exp and the other functions of elements, or apply it to real tensors"
        )


def activation(name: str, x: Any, *numbers: Node) -> Value:
    """The activation of this name, of each of the bounds that an element is made of."""
    if name not in _FORMULAS:
        refuse_bounds(name, families_of(x))
    if not x.rounding:
        by_field: Value = x._fieldwise(lambda field: activation(name, field, *numbers))
        return by_field
    return _FORMULAS[name](x, *numbers)
