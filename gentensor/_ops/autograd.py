"""`backward`: seeds the tape, and adds what comes back to the leaves."""

from __future__ import annotations

import operator
import os
import threading
from functools import lru_cache
from typing import Any

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import conversion, creation, mapping, operands, tracing
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.graph import componentwise

_accumulating = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_accumulating.acquire,
        after_in_parent=_accumulating.release,
        after_in_child=_accumulating.release,
    )


@lru_cache(maxsize=1024)
def _real_addition(layout: Layout) -> Traced:
    return tracing.of_graph("add", componentwise(operator.add, layout.slot), [layout] * 2, layout)


def add_cotangents(first: Tensor, second: Tensor) -> Tensor:
    """Cotangents add as reals, even where the algebra's own addition is a maximum."""
    return mapping.broadcast(_real_addition(first._layout), [first, second])


def as_cotangent(t: Tensor, gradient: Any) -> Tensor:
    """`gradient`, a tensor or the data for one, checked and converted to match `t`."""
    if not isinstance(gradient, GenTensor):
        gradient = creation.unchecked(gradient, t._layout, t._device)
    operands.device_of((t, gradient))
    if gradient._layout.families != t._layout.families:
        raise AlgebraError(f"the gradient of a {t._layout} must be one too, got {gradient._layout}")
    if gradient.shape != t.shape:
        raise ShapeError(f"a gradient must have its tensor's shape {t.shape}, got {gradient.shape}")
    return conversion.convert(gradient, t._layout)


def leaf_gradients(t: Tensor, gradient: Any, retain: bool) -> list[tuple[Tensor, Tensor]]:
    """Each leaf behind `t` with its gradient, which may share memory with others."""
    if not t._layout.scalar.is_float:
        raise AlgebraError(f"gradients need a float scalar, and {t._layout} is exact")
    if not t.requires_grad:
        raise RuntimeError(
            "this tensor has no gradient to give: none of its inputs has requires_grad=True, "
            "or it was computed under gt.no_grad()"
        )
    with tape.no_grad():
        if gradient is None:
            if t.size != 1 or t._layout.width != 1:
                raise ShapeError(
                    f"backward() needs one real number, got shape {t.shape} of {t._layout}; "
                    "reduce it to a loss, or pass a gradient of that shape and algebra"
                )
            one = operands.single(1, t._layout.real)._array.reshape(t._array.shape)
            gradient = GenTensor(t._device.upload(one), t._layout, t._device)
        return tape.gradients(t, as_cotangent(t, gradient), add_cotangents, retain)


def backward(t: Tensor, gradient: Any, retain: bool) -> None:
    found = leaf_gradients(t, gradient, retain)
    with tape.no_grad(), _accumulating:
        for leaf, addend in found:
            if leaf._is_leaf:
                addend = conversion.copy(addend, leaf._device)
                leaf._grad = addend if leaf._grad is None else add_cotangents(leaf._grad, addend)
