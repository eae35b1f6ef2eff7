"""An algebra's multiplication table, for people to read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from gentensor._core.tensor import AlgebraOf
from gentensor._data import printing
from gentensor._engine import tracing
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.analysis.linearity import Table, bilinear_table
from gentensor.kernels.errors import AlgebraError


def combination(terms: Iterable[tuple[Fraction, str]]) -> str:
    """Such as `w - 2 x`."""
    parts = []
    for coefficient, name in terms:
        if coefficient:
            sign, size = "-" if coefficient < 0 else "+", abs(coefficient)
            parts.append(f"{sign} {name}" if size == 1 else f"{sign} {size} {name}")
    text = " ".join(parts) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


@dataclass(frozen=True, repr=False)
class MultiplicationTable:
    _layout: Layout
    _table: Table

    @property
    def _names(self) -> tuple[str, ...]:
        return self._layout.names if self._layout.families else ("1",)

    def _rows(self) -> list[list[str]]:
        cells, names = defaultdict(list), self._names
        for i, j, k, constant in self._table.entries:
            cells[names[i], names[j]].append((constant, names[k]))
        return [["*", *names], *([a, *(combination(cells[a, b]) for b in names)] for a in names)]

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(cell) for row in rows for cell in row) + 2
        lines = ("".join(cell.rjust(width) for cell in row) for row in rows)
        return "\n".join(["Multiplication table, row times column:", *lines])

    def _repr_html_(self) -> str:
        return printing.html_table(f"{self._layout}, row times column", self._rows())


def multiplication_table(algebra: AlgebraOf, /) -> MultiplicationTable:
    """The products of an algebra's basis elements, as a table to print or show in a notebook.

    Args:
        algebra: An algebra whose product is bilinear. Its fields name the basis elements.

    Raises:
        AlgebraError: If the product is not bilinear.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.multiplication_table(Quaternion)
    Multiplication table, row times column:
       *   w   x   y   z
       w   w   x   y   z
       x   x  -w   z  -y
       y   y  -z  -w   x
       z   z   y  -x  -w
    """
    layout = layout_of(algebra)
    product = tracing.trace_product(None, layout, layout)
    table = bilinear_table(product.graph) if product.outputs[0].width == layout.width else None
    if table is None:
        raise AlgebraError(f"the product of {layout} is not bilinear")
    return MultiplicationTable(layout, table)
