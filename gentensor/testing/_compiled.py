"""Checks an algebra's kernels against its Python methods, and their gradients."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import filling
from gentensor._data.elements import of_elements
from gentensor._ops.contracting.products import matmul
from gentensor._ops.reducing import shifting
from gentensor._ops.reducing.addition import addition_of
from gentensor.algebras.protocol.equations import LawViolation, show, show_example
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.trials import modular_refutation
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.scalar.scalars import INT64
from gentensor.testing._cases import (
    OPERATIONS,
    Case,
    cases_of,
    fits,
    large_elements,
    methods_of,
    operations_of,
    ordinary_elements,
)
from gentensor.testing._closeness import assert_close
from gentensor.testing._gradients import gradcheck

_TERMS = 3
"""The length of the vectors in `a @ b`."""
_SHIFTED_EXAMPLES = 300
_IMPURE = "A method must do the same whatever its fields hold, and keep no state between calls"
_OVERFLOW = (
    "Python's integers never overflow, but {scalar} does. Keep each step of the method in range, "
    "as gt.multiply_mod and gt.saturating_add do"
)


class Checked(NamedTuple):
    """The operations and the other methods that passed, and why any others were left out."""

    operations: tuple[str, ...]
    methods: tuple[str, ...]
    unchecked: dict[str, str]


def _compare(
    layout: Layout, name: str, found: Tensor, wanted: object, example: dict[str, object], hint: str
) -> None:
    __tracebackhide__ = True
    try:
        assert_close(found, of_elements([wanted], (), found._layout), equal_nan=True)
    except AssertionError:
        raise LawViolation(
            f"the kernel of {name} gives {show(found.item())} for {layout}, but its Python methods "
            f"give {show(wanted)}, for\n  {show_example(example, ', ')}\n"
            + hint.format(scalar="an integer field" if layout.has_integers else layout.scalar),
            f"kernel of {name}",
            example,
        ) from None


def _run(case: Case, device: str | None) -> Tensor:
    found: Tensor = case.operation.function(
        *(t.to(device or "cpu") for t in case.operands.values())
    )
    return found.to("cpu")


def _check_case(layout: Layout, name: str, case: Case, found: Tensor, hint: str) -> bool:
    """Whether every result was compared. One that an integer scalar cannot hold is not."""
    __tracebackhide__ = True
    is_whole = True
    for n, wanted in enumerate(case.results):
        is_exact = found._layout.scalar.is_integer and {*map(type, components_of(wanted))} == {int}
        if is_exact and not fits(wanted, found._layout):
            is_whole = False
            continue
        example = {variable: t[n].item() for variable, t in case.operands.items()}
        _compare(layout, name, found[n], wanted, example, hint)
    return is_whole


def _check_sum_of_products(layout: Layout, case: Case, device: str | None, hint: str) -> bool:
    """Whether it was compared. A sum that an integer cannot hold is not."""
    __tracebackhide__ = True
    a, b = (t[:_TERMS].to(device or "cpu") for t in case.operands.values())
    found = matmul(a, b, fast=False)
    zero = filling.zeros((), found.algebra).item()
    try:
        with np.errstate(all="ignore"):
            total = reduce(operator.add, case.results[:_TERMS], zero)
    except OverflowError:
        if not layout.has_integers:
            raise
        return False
    if hint is _OVERFLOW and not fits(total, layout):
        return False
    _compare(layout, "a @ b", found, total, {"a": a.tolist(), "b": b.tolist()}, hint)
    return True


def _check_overflow(layout: Layout, names: Sequence[str], device: str | None) -> dict[str, str]:
    """A kernel must give an exact result that fits. One that does not fit has no right value."""
    __tracebackhide__ = True
    cases, beyond = cases_of(layout, large_elements), []
    for name in names:
        if isinstance(case := cases.get(name), Case):
            found = _run(case, device)
            is_exact = found._layout.has_integers or not found._layout.scalar.is_float
            if is_exact and not _check_case(layout, name, case, found, _OVERFLOW):
                beyond.append(name)
    if "a @ b" in names and not beyond and isinstance(case := cases["a * b"], Case):
        _check_sum_of_products(layout, case, device, _OVERFLOW)
    reason = f"exact results of {', '.join(beyond)} can be too large for {layout.scalar}"
    return {"overflow": reason} if beyond else {}


def _sum_refusal(layout: Layout) -> str | None:
    try:
        addition_of(layout)
    except AlgebraError as error:
        return str(error)
    return None


def _check_shifts(layout: Layout, unchecked: dict[str, str]) -> list[str]:
    """The methods for shifted sums, if they agree with `+` and `*`. They leave `unchecked`."""
    __tracebackhide__ = True
    if not shifting.is_declared(layout):
        return []
    if failure := shifting.disagreement(layout, _SHIFTED_EXAMPLES):
        raise failure
    for name in shifting.METHODS:
        unchecked.pop(name, None)
    return list(shifting.METHODS)


def check_kernels(layout: Layout, device: str | None) -> Checked:
    """Compare compiled operations with the methods on elements."""
    __tracebackhide__ = True
    methods = methods_of(layout)
    if layout.scalar.objects:
        return Checked((), (), dict.fromkeys(["kernels", *methods], "objects are not compiled"))
    if not (layout.families or layout.scalar.wide):
        return Checked((), (), {})
    for family in layout.families:
        if family.residues_modulo and (
            refutation := modular_refutation(layout_for((family,), INT64))
        ):
            raise LawViolation(refutation, "residues_modulo", {})
    unchecked = dict.fromkeys(methods, "there is no check for a method of this name")
    of_shifts = _check_shifts(layout, unchecked)
    compared: dict[str, Case] = {}
    cases = cases_of(layout, ordinary_elements)
    for name, case in cases.items():
        if isinstance(case, str):
            if (method := operations_of(layout)[name].method) in methods:
                unchecked[method] = case
            continue
        try:
            found = _run(case, device)
        except (AlgebraError, TraceError) as error:
            if name in OPERATIONS:
                raise
            unchecked[case.operation.method] = f"it has no kernel: {error}"
            continue
        _check_case(layout, name, case, found, _IMPURE)
        unchecked.pop(case.operation.method, None)
        compared[name] = case
    names = [name for name in compared if name in OPERATIONS]
    if layout.families and layout.families[0].zero and {"a + b", "a * b"} <= compared.keys():
        if refusal := _sum_refusal(layout):
            unchecked["a @ b"] = refusal
        elif _check_sum_of_products(layout, compared["a * b"], device, _IMPURE):
            names.append("a @ b")
        else:
            unchecked["a @ b"] = "the sum of the examples is too large for an integer field"
    others = {name: x.operation.method for name, x in compared.items() if name not in OPERATIONS}
    if layout.scalar.is_integer or layout.has_integers:
        unchecked |= _check_overflow(layout, [*names, *others], device)
    return Checked(tuple(names), (*others.values(), *of_shifts), unchecked)


def _finite_points(case: Case) -> list[int]:
    """Where the result is finite, or failing that, where some of it is."""
    finite = [[math.isfinite(c) for c in components_of(result)] for result in case.results]
    wholly = [n for n, flags in enumerate(finite) if all(flags)]
    return wholly or [n for n, flags in enumerate(finite) if any(flags)]


def check_gradients(layout: Layout, device: str | None) -> Checked:
    """Compare the gradients of the operations with finite differences."""
    __tracebackhide__ = True
    if not layout.scalar.is_float:
        return Checked((), (), {"gradients": f"{layout.scalar} has none"})
    names, unchecked = [], {}
    for name, case in cases_of(layout, ordinary_elements).items():
        if isinstance(case, str) or case.operation.function is operator.lt:
            continue
        if not (points := _finite_points(case)[:2]):
            unchecked[f"gradient of {name}"] = "its result is infinite on all of the examples"
            continue
        operands = {v: t[points].to(device or "cpu") for v, t in case.operands.items()}
        try:
            gradcheck(case.operation.function, *operands.values())
        except (AlgebraError, TraceError):
            if name in OPERATIONS:
                raise
            continue  # The check of kernels reports it.
        except AssertionError as error:
            example = {variable: t.tolist() for variable, t in operands.items()}
            message = f"the gradient of {name} is wrong for {layout}: {error}"
            raise LawViolation(message, f"gradient of {name}", example) from None
        names.append(name)
    return Checked(tuple(name for name in names if name in OPERATIONS), (), unchecked)
