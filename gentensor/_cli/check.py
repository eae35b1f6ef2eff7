"""`gentensor check`."""

from __future__ import annotations

import importlib
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import gentensor as gt
from gentensor._core.tensor import AlgebraOf
from gentensor._ops.contracting.tables import combination, multiplication_table
from gentensor.algebras.protocol.families import describe
from gentensor.algebras.protocol.kinship import closed
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.algebras.protocol.proofs import declared_laws
from gentensor.kernels.analysis.linearity import Table
from gentensor.kernels.analysis.schemes import fast_scheme
from gentensor.kernels.devices import find_device


def _load(target: str) -> AlgebraOf:
    """What follows the colon is a Python expression, so `Dual[Quaternion]` and `GF(7)` work."""
    place, _, expression = target.rpartition(":")
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).parent if is_file else Path.cwd()))
    built_in = {name: getattr(gt.algebras, name) for name in gt.algebras.__all__}
    names = {"gt": gt, **built_in, **gt.algebras._installed()}
    if place:
        names |= runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    algebra: AlgebraOf = eval(expression, names)
    return algebra


def _scheme(table: Table, names: Sequence[str], integral: bool) -> str:
    scheme, direct = fast_scheme(table, integral), len({entry[:2] for entry in table.entries})
    lines = [
        f"Scheme for fast=True: {len(scheme)} real products, in place of {direct}. For c = a * b:"
    ]
    for n, term in enumerate(scheme, 1):
        left, right = (
            combination(zip(vector, (f"{operand}.{name}" for name in names), strict=True))
            for vector, operand in zip(term, "ab", strict=False)
        )
        lines.append(f"  p{n} = ({left}) ({right})")
    for k, name in enumerate(names):
        terms = ((term[2][k], f"p{n}") for n, term in enumerate(scheme, 1))
        lines.append(f"  c.{name} = {combination(terms)}")
    return "\n".join(lines)


def _product(layout: Layout) -> str:
    if (wider := closed(layout.families, with_one=False)) != layout.families:
        return f"Its products leave the subspace, so check {describe(wider)} for their table."
    try:
        shown = multiplication_table(layout.algebra)
    except (gt.AlgebraError, gt.TraceError) as error:
        return f"There is no multiplication table, and no scheme: {error}"
    return f"{shown}\n\n{_scheme(shown._table, shown._names, layout.scalar.is_integer)}"


def check(target: str, device: str) -> int:
    try:
        from gentensor.testing import LawViolation, check_laws, discover_laws
        from gentensor.testing._laws import with_methods
    except ModuleNotFoundError as error:
        print(f"gentensor: {error}", file=sys.stderr)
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
        if declared_laws(layout).members:
            print(check_laws(algebra, device=device))
        else:
            report = with_methods(discover_laws(algebra), device)
            print(f"No laws are declared, so these were discovered.\n{report}")
    except (LawViolation, gt.AlgebraError, gt.TraceError) as error:
        print(f"FAILED: {error}")
        status = 1
    print(f"\n{_product(layout)}")
    return status
