"""How a tensor prints."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import conversion
from gentensor._engine import door
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.scalar.objects import object_array
from gentensor.kernels.scalar.scalars import BFLOAT16

_PREFIX = "GenTensor("
_LEAST_POSITIONAL = 1e-4
"""NumPy writes a smaller number with an exponent."""
_ENDS = 5
"""How many rows and columns a notebook shows at each end of a long axis."""


def _rounded(component: object) -> object:
    """A float with the digits that NumPy's print options ask for."""
    if not isinstance(component, np.floating):
        return component.item() if isinstance(component, np.generic) else component
    if component and not _LEAST_POSITIONAL <= abs(component) < math.inf:
        return float(np.format_float_scientific(component, np.get_printoptions()["precision"]))
    return float(np.format_float_positional(component, np.get_printoptions()["precision"]))


def _text(layout: Layout, stored: Sequence[object]) -> str:
    """An element as its algebra's own `__str__` writes it, or else as a tuple of components."""
    components = components_of(layout.held(stored))
    if _writes_itself(layout):
        return str(layout.build(list(map(_rounded, components))))
    text = ", ".join(map(str, components))
    return f"({text})" if layout.width > 1 else text


def _writes_itself(layout: Layout) -> bool:
    return bool(layout.families) and layout.families[0].__str__ is not object.__str__


def _elements(t: Tensor) -> str:
    """The elements, in NumPy's layout and under its print options."""
    if t._layout.scalar is BFLOAT16:  # NumPy prints only its own floats in columns.
        t = conversion.convert(t.detach(), t._layout.computed)
    layout, array = t._layout, door.read(t)
    text = partial(np.array2string, separator=", ", prefix=_PREFIX)
    if layout.scalar.objects and not _writes_itself(layout):
        rows = array.reshape(-1, layout.width)
        shown = object_array([tuple(row) if layout.width > 1 else row[0] for row in rows])
        return text(shown.reshape(t.shape))
    if layout.scalar.objects:
        shown = object_array([layout.build([*row]) for row in array.reshape(-1, layout.width)])
        return text(shown.reshape(t.shape), formatter={"object": str})
    if layout.scalar.wide or _writes_itself(layout):

        def element(stored: np.void) -> str:
            return _text(layout, list(np.frombuffer(stored.tobytes(), array.dtype)))

        return text(array.view(f"V{layout.slot.nbytes}")[..., 0], formatter={"void": element})
    return text((array.view(layout.record.dtype) if layout.width > 1 else array)[..., 0])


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
    if t._layout.width > 1 and not _writes_itself(t._layout):
        details.append(f"each ({', '.join(t._layout.names)})")
    return html_table(", ".join(details), rows)
