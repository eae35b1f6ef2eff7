"""Activations. One of the reals acts on each component."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Literal, TypeVar, cast

from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, operands, views
from gentensor._data.creation import as_tensor, as_tensors
from gentensor._data.halves import in_float32
from gentensor._data.options import differentiable, may_hold
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering
from gentensor.algebras import protocol as elements
from gentensor.algebras.protocol import (
    abs2,
    clip,
    epsilon,
    exp,
    expm1,
    log,
    log1p,
    magnitude,
    maximum,
    minimum,
    where,
)
from gentensor.algebras.protocol.basics import direction
from gentensor.algebras.protocol.families import (
    align,
    all_of,
    components_of,
    families_of,
    holds_bounds,
    identity_element,
    is_element,
    is_real,
    is_traced,
    is_unrelated,
    map_components,
)
from gentensor.algebras.protocol.kinship import common
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.scalar.constants import pi
from gentensor.kernels.scalar.nodes import Node
from gentensor.nn import _bounds

T = TypeVar("T")

_ROOT_OF_A_HALF = Decimal("0.70710678118654752440084436210484904")

_END_OF_THE_TAIL = 50
"""Beyond this many deviations, the normal distribution's tail is 0 in every scalar."""

_CUBIC_WEIGHT = 0.044715
"""From Hendrycks and Gimpel's approximation of the GELU by tanh."""

_END_OF_THE_LOGISTIC = 800
"""Beyond this size, `c * exp(-abs(c))` is 0 in every scalar."""


def _in_a_map(*values: object) -> bool:
    """Whether some are the stand-ins for elements on which `gt.map` calls a function."""
    singles = [x for x in values if is_real(x) or is_element(x)]
    return any(is_traced(*components_of(x)) for x in singles)


def _apply(function: Callable[..., object], x: object, *others: object) -> Tensor:
    """`function` mapped over tensors. Inside `gt.map`, it becomes a part of that kernel."""
    if not _in_a_map(x, *others):
        return mapping.apply(function, (as_tensor(x), *others))
    if any(map(is_unrelated, (x, *others))):
        raise TraceError("a traced function used a tensor from outside; pass it as an operand")
    return cast(Tensor, function(x, *others))


@elements.floating_point
def _as_float(x: Value) -> Value:
    return x


def _on_floats(function: Callable[..., object], x: object) -> Tensor:
    return _apply(function, _as_float(cast(Value, x)) if _in_a_map(x) else floats(x))


def _real(name: str, value: T) -> T:
    if is_element(value):
        raise AlgebraError(f"{name} must be real, got {type(value).__name__}")
    return value


def _with_option(
    function: Callable[..., object], x: object, name: str, value: float | Tensor
) -> Tensor:
    if _in_a_map(x, value):
        return _apply(function, x, _real(name, value))
    t = as_tensor(x)
    return _apply(function, t, differentiable(name, value, t))


def _refuse_integer_fields(name: str, x: Value) -> None:
    if any(family._has_integers for family in families_of(x)):
        raise AlgebraError(
            f"{name} acts on each component as a real, and {type(x).__name__} has an integer "
            "field; apply it to a field, and join the fields with gt.from_fields"
        )


def _on_components(function: Callable[..., Node]) -> Callable[..., Value]:
    """A function of a real and some numbers, as one of an element and those numbers."""

    def each(x: Value, *numbers: Node) -> Value:
        if holds_bounds(families_of(x)):
            return _bounds.activation(function.__name__.lstrip("_"), x, *numbers)
        _refuse_integer_fields(function.__name__.lstrip("_"), x)
        result: Value = map_components(lambda c: function(c, *numbers), x)
        return result

    each.__name__ = function.__name__
    return each


@_on_components
def _relu(c: Node) -> Node:
    return where(c <= 0, 0, c)


def relu(x: Data[Element]) -> GenTensor[Element]:
    """`max(0, c)` for each real component c. The gradient at 0 is 0.

    Args:
        x: A tensor of any shape.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import relu
    >>> relu(gt.tensor([3 - 4j], Complex)).components.tolist()
    [[3.0, 0.0]]
    """
    return _apply(_relu, x)


@_on_components
def _leaky_relu(c: Node, slope: Node) -> Node:
    return where(c > 0, c, slope * c)


def leaky_relu(x: Data[Element], negative_slope: float | Tensor = 0.01) -> GenTensor[Element]:
    """Each real component c if it is positive, and otherwise `negative_slope * c`.

    Args:
        x: A tensor of any shape.
        negative_slope: A number. A real tensor broadcasts against x, and gets its gradient. With a
            slope for each channel, this is a PReLU.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import leaky_relu
    >>> leaky_relu(gt.tensor([3 - 4j], Complex), 0.25).components.tolist()
    [[3.0, -1.0]]
    """
    return _with_option(_leaky_relu, x, "negative_slope", negative_slope)


@_on_components
def _hardtanh(c: Node, low: Node, high: Node) -> Node:
    return where(c <= low, low, where(c >= high, high, c))


def _checked_hardtanh(x: Value, low: Node, high: Node) -> Value:
    checked: Node = elements.require(
        low, low <= high, "min_val must not exceed max_val", ValueError
    )
    return _hardtanh(x, checked, high)


def hardtanh(
    x: Data[Element], min_val: float | Tensor = -1.0, max_val: float | Tensor = 1.0
) -> GenTensor[Element]:
    """Each real component clamped to a range. The gradient is 0 at its ends and beyond.

    Args:
        x: A tensor of any shape.
        min_val: The lower bound. A real tensor broadcasts against x, and gets its gradient.
        max_val: The upper bound, likewise. It must not be below `min_val`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import hardtanh
    >>> hardtanh(gt.tensor([0.5 - 4j], Complex)).components.tolist()
    [[0.5, -1.0]]
    """
    if _in_a_map(x, min_val, max_val):
        return _apply(_checked_hardtanh, x, _real("min_val", min_val), _real("max_val", max_val))
    if isinstance(min_val, GenTensor):
        min_val = differentiable("min_val", min_val, as_tensor(x))
    if isinstance(max_val, GenTensor):
        max_val = differentiable("max_val", max_val, as_tensor(x))
    if not may_hold(min_val <= max_val, "min_val must not exceed max_val"):
        raise ValueError(f"min_val {min_val} must not exceed max_val {max_val}")
    return _apply(_hardtanh, x, min_val, max_val)


@_on_components
def _elu(c: Node, alpha: Node) -> Node:
    return where(c > 0, c, alpha * expm1(c))


def elu(x: Data[Element], alpha: float | Tensor = 1.0) -> GenTensor[Element]:
    """Each real component c if it is positive, and otherwise `alpha * (exp(c) - 1)`.

    Args:
        x: A tensor of any shape.
        alpha: A number. A real tensor broadcasts against x, and gets its gradient.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import elu
    >>> elu(gt.tensor([3 - 1j], Complex)).components.numpy().round(4).tolist()
    [[3.0, -0.6321]]
    """
    return _with_option(_elu, x, "alpha", alpha)


def _erfc(x: Node) -> Node:
    """For x >= 0, by the midpoint rule with a term for the poles (Chiarella and Reichel, 1968).

    Every term is positive, so none cancels.
    """
    digits = -math.log(epsilon(x) / 4)
    step = Fraction(int(64 * math.pi / math.sqrt(digits)), 64)
    squares = [
        ((k + Fraction(1, 2)) * step) ** 2 for k in range(math.ceil(math.sqrt(digits) / step))
    ]
    with localcontext(prec=60):
        weights = [(-Decimal(t.numerator) / t.denominator).exp() for t in squares]
    total = sum(w / (t + x * x) for w, t in zip(weights[::-1], squares[::-1], strict=True))
    poles = where(x < pi() / step, 2 * logistic(-2 * pi() / step * x), 0)
    return 2 * step / pi() * x * exp(-x * x) * total + poles


@_on_components
def _gelu(c: Node) -> Node:
    tail = _erfc(clip(where(c < 0, -c, c), 0, _END_OF_THE_TAIL) * _ROOT_OF_A_HALF) / 2
    return c * where(c < 0, tail, 1 - tail)


@_on_components
def _gelu_by_tanh(c: Node) -> Node:
    return c * logistic(math.sqrt(8 / math.pi) * (c + _CUBIC_WEIGHT * c**3))


def gelu(x: Data[Element], *, approximate: Literal["none", "tanh"] = "none") -> GenTensor[Element]:
    """Each real component c, times the probability that a standard normal number is below c.

    Args:
        x: A tensor of any shape.
        approximate: "none" for the exact function, or "tanh" for Hendrycks and Gimpel's formula.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import gelu
    >>> gelu(gt.tensor([1 - 1j], Complex)).components.numpy().round(4).tolist()
    [[0.8413, -0.1587]]
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return _on_floats(_gelu if approximate == "none" else _gelu_by_tanh, x)


@_on_components
def _softplus(c: Node, beta: Node) -> Node:
    z = beta * c
    return where(z > 0, c, 0) + log1p(exp(where(z > 0, -z, z))) / beta


def softplus(x: Data[Element], beta: float | Tensor = 1.0) -> GenTensor[Element]:
    """`log(1 + exp(beta * c)) / beta` for each real component c, without overflow.

    Args:
        x: A tensor of any shape.
        beta: The sharpness of the bend. A real tensor broadcasts against x, and gets its gradient.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import softplus
    >>> softplus(gt.tensor([1000 + 0j], Complex)).components.numpy().round(4).tolist()
    [[1000.0, 0.6931]]
    """
    return _with_option(_softplus, x, "beta", beta)


def logistic(c: Node) -> Node:
    small = exp(where(c > 0, -c, c))
    return where(c > 0, 1, small) / (1 + small)


@_on_components
def _sigmoid(c: Node) -> Node:
    return logistic(c)


_tanh = _on_components(elements.tanh)


def sigmoid(x: Data[Element]) -> GenTensor[Element]:
    """`1 / (1 + exp(-c))` for each real component c.

    Args:
        x: A tensor of any shape.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import sigmoid
    >>> sigmoid(gt.tensor([1000 + 0j], Complex)).components.tolist()
    [[1.0, 0.5]]
    """
    return _on_floats(_sigmoid, x)


@_on_components
def _silu(c: Node) -> Node:
    flat = where(c < 0, -0.0, c)  # At an infinity, the product or its derivatives would be NaN.
    return where(abs(c) > _END_OF_THE_LOGISTIC, flat, c * logistic(c))


def silu(x: Data[Element]) -> GenTensor[Element]:
    """`c * sigmoid(c)` for each component c, which is also called swish. It is 0 at -inf.

    Args:
        x: A tensor of any shape. Integers give floats.

    >>> import gentensor as gt
    >>> [round(y, 4) for y in gt.nn.functional.silu([-1.0, 0.0, 1.0]).tolist()]
    [-0.2689, 0.0, 0.7311]
    """
    return _on_floats(_silu, x)


def tanh(x: Data[Element]) -> GenTensor[Element]:
    """The hyperbolic tangent of each real component. `gt.tanh` is that of the whole element.

    Args:
        x: A tensor of any shape.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import tanh
    >>> tanh(gt.tensor([1 - 1j], Complex)).components.numpy().round(4).tolist()
    [[0.7616, -0.7616]]
    """
    return _apply(_tanh, x)


def floats(x: object) -> Tensor:
    return conversion.with_division(as_tensor(x))


def _along(name: str, x: object, axis: int) -> tuple[Tensor, int]:
    if _in_a_map(x):
        raise TraceError(
            f"{name} works along an axis, but gt.map gives it one element; write {name}(t, axis) "
            "for the whole tensor"
        )
    return operands.along(floats(x), operator.index(axis))


def _shifted(x: Tensor, axis: int) -> Tensor:
    """The components, less their largest along an axis."""
    _bounds.refuse_bounds("softmax", x._layout.families)
    reals = x.components
    return reals - ordering.max(reals.detach(), axis, keepdims=True) if x.size else reals


@timed
@in_float32
def softmax(x: Data[Element], axis: int = -1) -> GenTensor[Element]:
    """`exp(c)` divided by its sum along an axis, for each real component c separately.

    Args:
        x: A tensor of scores. Large ones do not overflow.
        axis: The axis along which the results add up to 1. PyTorch calls it `dim`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import softmax
    >>> softmax(gt.tensor([1 + 1000j, 1 + 0j], Complex)).components.tolist()
    [[0.5, 1.0], [0.5, 0.0]]
    """
    x, axis = _along("softmax", x, axis)
    powers = exp(_shifted(x, axis))
    return views.from_components(powers / powers.sum(axis, keepdims=True), x._layout)


@timed
@in_float32
def log_softmax(x: Data[Element], axis: int = -1) -> GenTensor[Element]:
    """The logarithm of `softmax`, for each real component separately, without underflow.

    Args:
        x: A tensor of scores.
        axis: The axis of the classes. PyTorch calls it `dim`.

    >>> from gentensor.nn.functional import log_softmax
    >>> log_softmax([1000.0, 0.0]).tolist()
    [0.0, -1000.0]
    """
    x, axis = _along("log_softmax", x, axis)
    shifted = _shifted(x, axis)
    return views.from_components(shifted - log(exp(shifted).sum(axis, keepdims=True)), x._layout)


def _squash(x: Value) -> Value:
    return x / (1 + magnitude(x))


def squash(x: Data[Element]) -> GenTensor[Element]:
    """`x / (1 + r)`, where r is `gt.magnitude(x)`. It keeps the direction, at a size below 1.

    Args:
        x: A tensor of any shape.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import squash
    >>> squash(gt.tensor([3 + 4j], Complex)).components.numpy().round(4).tolist()
    [[0.5, 0.6667]]
    """
    return _on_floats(_squash, x)


def _nonlinear_decay(x: Value) -> Value:
    size, square = magnitude(x), abs2(x)
    return x * where(size > 1, 1 / (1 + size**-2), square / (1 + square))


def nonlinear_decay(x: Data[Element]) -> GenTensor[Element]:
    """`x r² / (1 + r²)`, where r is `gt.magnitude(x)`. It damps small elements, and keeps large.

    Args:
        x: A tensor of any shape.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import nonlinear_decay
    >>> nonlinear_decay(gt.tensor([1j, 3j], Complex)).components.numpy().round(4).tolist()
    [[0.0, 0.5], [0.0, 2.7]]
    """
    return _on_floats(_nonlinear_decay, x)


def _real_relu(x: Value) -> object:
    own = families_of(x)
    families = common([own, ()])
    one = identity_element(families, "one")
    if any(components_of(one)[1:]) or components_of(one)[0] != 1:
        raise AlgebraError(
            f"real_relu needs a real part, and no component of {type(x).__name__} is its one"
        )
    if families != own:  # It is of a subspace whose real part is always 0.
        return x
    return map_components(lambda c, unit: _relu(c) if unit else c, x, one)


def real_relu(x: Data[Element]) -> GenTensor[Element]:
    """`relu` of the real part alone. The other components stay as they are.

    Args:
        x: A tensor of an algebra whose one is its first component, such as `Quaternion`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import real_relu
    >>> real_relu(gt.tensor([-3 - 4j], Complex)).components.tolist()
    [[0.0, -4.0]]
    """
    return _apply(_real_relu, x)


def _zrelu(x: Value) -> Value:
    passes: Condition = all_of(~(c < 0) for c in components_of(x))
    return where(passes, x, 0)


def zrelu(x: Data[Element]) -> GenTensor[Element]:
    """Each element if none of its components is negative, and otherwise 0.

    Args:
        x: A tensor of any shape.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import zrelu
    >>> zrelu(gt.tensor([3 + 4j, 3 - 4j], Complex)).components.tolist()
    [[3.0, 4.0], [0.0, 0.0]]
    """
    return _apply(_zrelu, x)


def _modrelu(x: Value, bias: Value) -> Value:
    if families_of(bias):
        raise AlgebraError(f"modrelu's bias must be real, got {type(bias).__name__}")
    return direction(x) * _relu(magnitude(x) + bias)


def modrelu(x: Data[Element], bias: object) -> GenTensor[Element]:
    """`x max(0, r + bias) / r`, where r is `gt.magnitude(x)`. It is 0 at 0.

    Args:
        x: A tensor of any shape.
        bias: A number, usually negative. A real tensor broadcasts against x, and gets its gradient.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import modrelu
    >>> modrelu(gt.tensor([3 + 4j, 1 + 1j], Complex), -2.5).components.numpy().round(4).tolist()
    [[1.5, 2.0], [0.0, 0.0]]
    """
    return _apply(_modrelu, x, bias)


def _yamatani(x: Value, y: Value, slope: Node) -> object:
    def each(a: Node, b: Node) -> Node:
        nearer = where((a > 0) & (b > 0), minimum(a, b), where((a < 0) & (b < 0), maximum(a, b), 0))
        return slope * (a + b) + nearer

    first, second = align(x, y)
    _refuse_integer_fields("yamatani", first)
    return map_components(each, first, second)


def yamatani(a: object, b: object, slope: float | Tensor = 0.0) -> Tensor:
    """An activation of two inputs, which passes what their components agree on.

    For each pair of components it is `slope * (a + b)`, plus the one that is nearer 0 if both are
    positive or both are negative.

    Args:
        a: A tensor.
        b: A tensor that broadcasts against it.
        slope: A number. A real tensor broadcasts, and gets its gradient.

    >>> from gentensor.nn.functional import yamatani
    >>> yamatani([1.0, -3.0, 2.0], [4.0, -2.0, -5.0]).tolist()
    [1.0, -2.0, 0.0]
    """
    if _in_a_map(a, b, slope):
        return _apply(_yamatani, a, b, _real("slope", slope))
    a, b = as_tensors(a, b)
    return _apply(_yamatani, a, b, differentiable("slope", slope, a))
