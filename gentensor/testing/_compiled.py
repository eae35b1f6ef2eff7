"""Checks an algebra's kernels against its Python methods, and their gradients."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._ops import creation
from gentensor._ops.products import matmul
from gentensor.algebras.protocol import functions
from gentensor.algebras.protocol.families import WrongResultError, components_of
from gentensor.algebras.protocol.nesting import Layout, layout_for, weight_families
from gentensor.kernels.errors import AlgebraError
from gentensor.testing._closeness import assert_close
from gentensor.testing._gradients import gradcheck
from gentensor.testing._reports import LawViolation, show, show_example

_POINTS = 19
"""More than any vector's lanes, and no multiple of them."""

_OPERATIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "a + b": (operator.add, "ab"),
    "a - b": (operator.sub, "ab"),
    "a * b": (operator.mul, "ab"),
    "p * a": (operator.mul, "pa"),
    "a / b": (operator.truediv, "ab"),
    "conj(a)": (functions.conj, "a"),
}


class _Case(NamedTuple):
    """An operation on some elements, with what the Python methods make of each."""

    name: str
    function: Callable[..., Any]
    operands: dict[str, Tensor]
    results: list[Any]


def _draw(layout: Layout, random: np.random.Generator) -> list[Any]:
    """Elements in general position, so that no maximum is tied."""
    shape, scalar = (_POINTS, layout.width), layout.scalar
    if scalar.is_float:
        rows = random.uniform(0.2, 0.9, shape) * random.choice([-1, 1], shape)
    elif layout.validates and scalar.is_integer:
        rows = random.integers(0, np.iinfo(scalar.dtype).max, shape, scalar.dtype)
    else:
        rows = random.integers(0, 10 if scalar.is_integer else 2, shape)
    exact = layout.validates and scalar.is_integer
    return [layout.example(row if exact else [*map(layout.number, row)]) for row in rows.tolist()]


def _cases(layout: Layout) -> Iterator[_Case]:
    """The operations that the algebra has, at those points where they have a value."""
    random, weights = np.random.default_rng(0), weight_families(layout.families)
    layouts = {"a": layout, "b": layout, "p": layout_for(weights, layout.scalar)}
    drawn = {name: _draw(own, random) for name, own in layouts.items()}
    for name, (function, variables) in _OPERATIONS.items():
        results = {}
        for n in range(_POINTS) if "p" not in variables or weights != layout.families else ():
            try:
                with np.errstate(all="ignore"):
                    result = function(*(drawn[variable][n] for variable in variables))
            except WrongResultError:
                raise
            except (AlgebraError, ArithmeticError, ValueError):
                continue
            if all(c == c for c in components_of(result)):
                results[n] = result
        operands = {
            v: creation.of_elements([drawn[v][n] for n in results], (len(results),), layouts[v])
            for v in variables
        }
        if results:
            yield _Case(name, function, operands, list(results.values()))


def _compare(
    layout: Layout, name: str, found: Tensor, wanted: Any, example: dict[str, Any]
) -> None:
    __tracebackhide__ = True
    try:
        assert_close(found, creation.of_elements([wanted], (), found._layout), equal_nan=True)
    except AssertionError:
        raise LawViolation(
            f"the kernel of {name} gives {show(found.item())} for {layout}, but its Python methods "
            f"give {show(wanted)}, for\n  {show_example(example, ', ')}\nA method must do the same "
            "whatever its fields hold, and depend on nothing that changes",
            f"kernel of {name}",
            example,
        ) from None


def check_kernels(layout: Layout, device: str | None) -> tuple[str, ...]:
    """Compare compiled operations with the methods on elements, and name those compared."""
    __tracebackhide__ = True
    if layout.scalar.objects or not (layout.families or layout.scalar.wide):
        return ()
    cases = {case.name: case for case in _cases(layout)}
    for name, function, operands, results in cases.values():
        found = function(*(t.to(device or "cpu") for t in operands.values())).to("cpu")
        for n, wanted in enumerate(results):
            _compare(layout, name, found[n], wanted, {v: t[n].item() for v, t in operands.items()})
    if not (layout.families and layout.families[0].zero and {"a + b", "a * b"} <= cases.keys()):
        return tuple(cases)
    _, _, operands, products = cases["a * b"]
    a, b = (t[:3].to(device or "cpu") for t in operands.values())
    with np.errstate(all="ignore"):
        total = reduce(operator.add, products[:3], creation.zeros((), layout.algebra).item())
    _compare(layout, "a @ b", matmul(a, b, fast=False), total, {"a": a.tolist(), "b": b.tolist()})
    return (*cases, "a @ b")


def check_gradients(layout: Layout, device: str | None) -> tuple[str, ...]:
    """Compare the gradients of the operations with finite differences, and name them."""
    __tracebackhide__ = True
    names = []
    for name, function, operands, _ in _cases(layout) if layout.scalar.is_float else ():
        try:
            gradcheck(function, *(t[:2].to(device or "cpu") for t in operands.values()))
        except AssertionError as error:
            example = {variable: t[:2].tolist() for variable, t in operands.items()}
            message = f"the gradient of {name} is wrong for {layout}: {error}"
            raise LawViolation(message, f"gradient of {name}", example) from None
        names.append(name)
    return tuple(names)
