"""How a tensor prints."""

from __future__ import annotations

import html
from collections.abc import Sequence

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import door
from gentensor.algebras.protocol.families import components_of
from gentensor.kernels.scalar.objects import object_array
from gentensor.kernels.scalar.scalars import BFLOAT16

_PREFIX = "GenTensor("
_ENDS = 5
"""How many rows and columns a notebook shows at each end of a long axis."""


def _elements(t: Tensor) -> str:
    """The elements as tuples of components, in NumPy's layout and under its print options."""
    layout, array = t._layout, door.read(t)
    if layout.scalar.objects:
        shown = object_array(
            [tuple(row) if layout.width > 1 else row[0] for row in array.reshape(-1, layout.width)]
        )
        return np.array2string(shown.reshape(t.shape), separator=", ", prefix=_PREFIX)
    if layout.scalar is BFLOAT16:  # NumPy prints only its own floats in columns.
        array = array.astype(np.float32)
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


def _details(t: Tensor, with_shape: bool) -> list[str]:
    details = [repr(t._layout)]
    if with_shape:
        details.append(f"shape={t.shape}")
    if t.device != "cpu":
        details.append(f"device={t.device!r}")
    if t.requires_grad:
        details.append("requires_grad=True")
    return details


def tensor_repr(t: Tensor) -> str:
    details = _details(t, not 0 < t.size <= np.get_printoptions()["threshold"])
    return f"{_PREFIX}{', '.join([_elements(t), *details])})"


def html_table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    """The first row and the first column are headings."""

    def cell(text: str, is_heading: bool) -> str:
        return f"<th>{html.escape(text)}</th>" if is_heading else f"<td>{html.escape(text)}</td>"

    lines = (
        "".join(cell(x, not (i and j)) for j, x in enumerate(row)) for i, row in enumerate(rows)
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{html.escape(caption)}</caption>{body}</table>"


def _shown(size: int) -> list[int | None]:
    """The positions at both ends of an axis, with None for the gap between them."""
    return (
        [*range(size)] if size <= 2 * _ENDS else [*range(_ENDS), None, *range(size - _ENDS, size)]
    )


def tensor_html(t: Tensor) -> str:
    """For a notebook: a vector or a matrix as a table, and anything else as it prints."""
    if t.ndim not in (1, 2) or not t.size:
        return f"<pre>{html.escape(repr(t))}</pre>"
    matrix = t.detach() if t.ndim == 2 else t.detach()[:, None]
    down, across = map(_shown, matrix.shape)
    headings = ["…" if j is None else str(j) for j in across] if t.ndim == 2 else [""]
    rows = [["", *headings]]
    for i in down:
        cells = ("…" if i is None or j is None else _elements(matrix[i, j]) for j in across)
        rows.append(["…" if i is None else str(i), *cells])
    details = _details(t, with_shape=True)
    if t._layout.width > 1:
        details.append(f"each ({', '.join(t._layout.names)})")
    return html_table(", ".join(details), rows)
