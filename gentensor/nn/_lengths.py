"""The lengths of padded sequences, as a mask of their real steps."""

from __future__ import annotations

from gentensor._core.tensor import Tensor
from gentensor._data import conversion, copying, filling, maps
from gentensor._data.creation import as_tensor
from gentensor._engine import memory
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import require, where
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.nodes import Node


def _checked(length: Node, steps: Node) -> Node:
    rule = "each of the lengths must be from 0 to the size of the time axis, which is axis 1"
    checked: Node = require(length, (length >= 0) & (length <= steps), rule, ValueError)
    return checked


def real_steps(name: str, lengths: object, x: Tensor) -> Tensor:
    """Booleans `(N, time)` beside the sequences x, which are False in the padding."""
    given, (batch, steps, _) = as_tensor(lengths), x.shape
    if given.size and (given._layout.families or given._layout.scalar.dtype.kind not in "iu"):
        raise TypeError(f"{name} takes integers as lengths, got {given._layout}")
    if given.shape != (batch,):
        raise ShapeError(
            f"{name} needs one length for each of the {batch} sequences, got shape {given.shape}"
        )
    whole = conversion.convert(given, memory.INDICES)
    checked = maps.of_tensors(_checked, whole, memory.constant(steps, given._device))
    return ranges.indices(steps, x._device) < copying.to(checked, x._device)[:, None]


def _unless_padding(is_real_step: Node, x: Value, zero: Value) -> Value:
    return where(is_real_step, x, zero)


def without_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Sequences with zeros in their padding, so that no NaN there reaches a product."""
    if mask is None:
        return x
    zero = filling.zeros((), x.algebra, device=x._device)
    return maps.of_tensors(_unless_padding, mask[..., None], x, zero)
