"""Between a tensor and the Python values of its elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import door, memory
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.scalar.objects import object_array


def of_elements(values: Sequence[object], shape: Shape, layout: Layout) -> Tensor:
    """A tensor in host memory, from its elements in order."""
    scalars = (scalar for value in values for scalar in layout.encode(value))
    stored = np.fromiter(scalars, layout.scalar.dtype)
    return memory.on_host(stored.reshape(*shape, layout.slot.scalars), layout)


def to_list(t: Tensor) -> Any:
    layout, array = t._layout, door.read(t)
    if not (layout.families or layout.scalar.wide):
        return array[..., 0].tolist()
    elements = [layout.decode([*stored]) for stored in array.reshape(-1, array.shape[-1])]
    return object_array(elements).reshape(t.shape).tolist()
