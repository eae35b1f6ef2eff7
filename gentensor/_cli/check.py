"""`gentensor check`."""

from __future__ import annotations

import importlib
import runpy
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import gentensor as gt
from gentensor._ops import tracing
from gentensor.algebras import plugins
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.devices import find_device
from gentensor.kernels.linearity import Table, bilinear_table
from gentensor.kernels.schemes import fast_scheme


def _load(target: str) -> Any:
    """What follows the colon is a Python expression, so `Dual[Quaternion]` and `GF(7)` work."""
    place, _, expression = target.rpartition(":")
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).parent if is_file else Path.cwd()))
    names = {"gt": gt, **vars(gt.algebras), **plugins.installed()}
    if place:
        names |= runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    return eval(expression, names)


def _combination(terms: Iterable[tuple[Fraction, str]]) -> str:
    """Such as `w - 2 x`."""
    parts = [
        f"{'-' if c < 0 else '+'} {'' if abs(c) == 1 else f'{abs(c)} '}{name}"
        for c, name in terms
        if c
    ]
    text = " ".join(parts) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _multiplication_table(table: Table, names: Sequence[str]) -> str:
    cells = defaultdict(list)
    for i, j, k, constant in table.entries:
        cells[i, j].append((constant, names[k]))
    rows = [["*", *names]]
    rows += [
        [n, *(_combination(cells[i, j]) for j in range(len(names)))] for i, n in enumerate(names)
    ]
    width = max(len(cell) for row in rows for cell in row) + 2
    lines = ("".join(cell.rjust(width) for cell in row) for row in rows)
    return "\n".join(["Multiplication table, row times column:", *lines])


def _scheme(table: Table, names: Sequence[str], integral: bool) -> str:
    scheme, direct = fast_scheme(table, integral), len({entry[:2] for entry in table.entries})
    lines = [
        f"Scheme for fast=True: {len(scheme)} real products, in place of {direct}. For c = a * b:"
    ]
    for n, term in enumerate(scheme, 1):
        left, right = (
            _combination(zip(vector, (f"{operand}.{name}" for name in names), strict=True))
            for vector, operand in zip(term, "ab", strict=False)
        )
        lines.append(f"  p{n} = ({left}) ({right})")
    for k, name in enumerate(names):
        terms = ((term[2][k], f"p{n}") for n, term in enumerate(scheme, 1))
        lines.append(f"  c.{name} = {_combination(terms)}")
    return "\n".join(lines)


def _product(layout: Layout) -> str:
    try:
        table = bilinear_table(tracing.trace_product(None, layout, layout).graph)
    except (gt.AlgebraError, gt.TraceError) as error:
        return f"There is no multiplication table: {error}"
    if table is None:
        return "The product is not bilinear, so it has no multiplication table and no scheme."
    names = layout.names if layout.families else ("1",)
    scheme = _scheme(table, names, layout.scalar.is_integer)
    return f"{_multiplication_table(table, names)}\n\n{scheme}"


def check(target: str, device: str) -> int:
    try:
        from gentensor.testing import LawViolation, check_laws, discover_laws
    except ModuleNotFoundError as error:
        print(f"gentensor: {error}; install gentensor's `testing` extra", file=sys.stderr)
        return 2
    try:
        find_device(device)
        algebra = _load(target)
        layout = layout_of(algebra)
    except Exception as error:
        print(f"gentensor: cannot check {target}: {type(error).__name__}: {error}", file=sys.stderr)
        return 2
    status = 0
    try:
        if (laws := gt.laws_of(algebra)).members:
            print(check_laws(algebra, laws, device=device))
        else:
            print(f"No laws are declared, so these were discovered.\n{discover_laws(algebra)}")
    except (LawViolation, gt.AlgebraError, gt.TraceError) as error:
        print(f"FAILED: {error}")
        status = 1
    print(f"\n{_product(layout)}")
    return status
