"""Numeric options, which must never take a tensor off the tape by reading it as a float."""

from __future__ import annotations

from typing import SupportsFloat, TypeVar

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, copying
from gentensor.algebras.protocol import require
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import floating

T = TypeVar("T")


def without_gradient(name: str, value: T) -> T:
    """An option that no gradient can reach. A tensor that needs one, of any library, is refused."""
    if getattr(value, "requires_grad", False):
        raise TypeError(
            f"{name} is a constant, so the tensor given for it would get no gradient; pass "
            "its detach() or its item() to use only its value"
        )
    return value


def differentiable(name: str, value: SupportsFloat, operand: Tensor) -> float | Tensor:
    """A real option for a kernel on `operand`: a float, or a tensor that stays on the tape.

    Like a float, the tensor takes on the operand's scalar and device. It broadcasts.
    """
    if not isinstance(value, GenTensor):
        return float(without_gradient(name, value))
    if value._layout.families:
        raise AlgebraError(f"{name} must be real, got {value._layout}")
    real = value._layout.over(floating(operand._layout.scalar))
    option = copying.to(conversion.convert(value, real), operand._device)
    return option.reshape(()) if option.size == 1 else option


def may_hold(condition: bool | Tensor, rule: str) -> bool:
    """Whether a test of an option may pass. A tensor is not read: a kernel raises the `rule`."""
    if not isinstance(condition, GenTensor):
        return bool(condition)
    require(condition, condition, rule)
    return True
