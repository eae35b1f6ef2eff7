"""How a tensor prints."""

from __future__ import annotations

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor.algebras.protocol.families import components_of
from gentensor.kernels.objects import object_array

_PREFIX = "GenTensor("


def _elements(t: Tensor) -> str:
    """The elements as tuples of components, in NumPy's layout and under its print options."""
    layout, array = t._layout, t._device.download(t._array)
    if layout.scalar.objects:
        shown = object_array(
            [tuple(row) if layout.width > 1 else row[0] for row in array.reshape(-1, layout.width)]
        )
        return np.array2string(shown.reshape(t.shape), separator=", ", prefix=_PREFIX)
    if not layout.scalar.wide:
        fields = np.dtype([(f"f{n}", array.dtype) for n in range(layout.width)])
        shown = (array.view(fields) if layout.width > 1 else array)[..., 0]
        return np.array2string(shown, separator=", ", prefix=_PREFIX)

    def digits(stored: np.void) -> str:
        element = layout.decode(list(np.frombuffer(stored.tobytes(), array.dtype)))
        text = ", ".join(map(str, components_of(element)))
        return f"({text})" if layout.width > 1 else text

    shown = array.view(f"V{layout.slot.nbytes}")[..., 0]
    return np.array2string(shown, separator=", ", prefix=_PREFIX, formatter={"void": digits})


def tensor_repr(t: Tensor) -> str:
    parts = [_elements(t), repr(t._layout)]
    if not 0 < t.size <= np.get_printoptions()["threshold"]:
        parts.append(f"shape={t.shape}")
    if t.device != "cpu":
        parts.append(f"device={t.device!r}")
    if t.requires_grad:
        parts.append("requires_grad=True")
    return f"{_PREFIX}{', '.join(parts)})"
