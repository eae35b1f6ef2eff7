"""An algebra's methods applied to sample elements in Python, for its kernels to be held to."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data.elements import of_elements
from gentensor.algebras.protocol import basics, elementary, samples
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.composite import Composite
from gentensor.algebras.protocol.families import WrongResultError, components_of, free_components
from gentensor.algebras.protocol.nesting import Layout, layout_for, weight_families
from gentensor.algebras.protocol.vector_space import VectorSpace
from gentensor.algebras.protocol.wide import WideReal
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import BOOL, ScalarType

_POINTS = 19
"""More than any vector's lanes, and no multiple of them."""


class Operation(NamedTuple):
    """A function of elements, its variables, and the method that it checks."""

    function: Callable[..., Any]
    variables: str
    method: str


OPERATIONS = {
    "a + b": Operation(operator.add, "ab", "__add__"),
    "a - b": Operation(operator.sub, "ab", "__sub__"),
    "a * b": Operation(operator.mul, "ab", "__mul__"),
    "p * a": Operation(operator.mul, "pa", "__rmul__"),
    "a / b": Operation(operator.truediv, "ab", "__truediv__"),
    "conj(a)": Operation(basics.conj, "a", "conj"),
}
"""These are tried on every algebra, as one method often gives another."""

_METHODS = {
    "-a": Operation(operator.neg, "a", "__neg__"),
    "inverse(a)": Operation(basics.inverse, "a", "inverse"),
    "a < b": Operation(operator.lt, "ab", "__lt__"),
    "a // b": Operation(operator.floordiv, "ab", "__floordiv__"),
    "a % b": Operation(operator.mod, "ab", "__mod__"),
    "abs(a)": Operation(basics.abs, "a", "__abs__"),
    "abs2(a)": Operation(basics.abs2, "a", "abs2"),
    "sqrt(a)": Operation(basics.sqrt, "a", "sqrt"),
    "exp(a)": Operation(elementary.exp, "a", "exp"),
    "log(a)": Operation(elementary.log, "a", "log"),
}
"""These are tried where the algebra defines the method."""

_NOT_ARITHMETIC = {
    *("__init__", "__post_init__", "__repr__", "__str__", "__format__", "__hash__"),
    *("__setattr__", "__delattr__", "__reduce__", "__getstate__", "__setstate__", "__replace__"),
}


class Case(NamedTuple):
    """An operation on some elements, with what the Python methods make of each."""

    operation: Operation
    operands: dict[str, Tensor]
    results: list[object]


def methods_of(layout: Layout) -> list[str]:
    """The names of the methods of elements that the algebra adds to its base class in gentensor."""
    family = layout.families[0] if layout.families else layout.scalar.wide
    bases = (Algebra, Composite, VectorSpace, WideReal)
    classes = [cls for cls in (family.__mro__[:-1] if family else ()) if cls not in bases]
    members = {name: x for cls in reversed(classes) for name, x in vars(cls).items()}
    return [
        name
        for name, member in members.items()
        if inspect.isfunction(member)
        and name not in _NOT_ARITHMETIC
        and (name.endswith("__") or not name.startswith("_"))
    ]


def operations_of(layout: Layout) -> dict[str, Operation]:
    methods, has_weights = methods_of(layout), weight_families(layout.families) != layout.families
    usual = {name: x for name, x in OPERATIONS.items() if has_weights or "p" not in x.variables}
    return usual | {name: x for name, x in _METHODS.items() if x.method in methods}


def ordinary_elements(layout: Layout, random: np.random.Generator) -> list[object]:
    """Elements in general position, so that no maximum is tied, and too small to overflow."""
    shape, scalar = (_POINTS, layout.width), layout.scalar
    if scalar.is_float:
        rows = random.uniform(0.2, 0.9, shape) * random.choice([-1, 1], shape)
    else:
        rows = random.integers(0, 10 if scalar.is_integer else 2, shape)
    numbers = rows.tolist()
    for row, (n, entry) in product(numbers, enumerate(layout.entries)):
        if entry.fixed:
            row[n] = int(random.integers(0, 2 if entry.fixed is BOOL else 10))
    exact = layout.validates and scalar.is_integer
    return [layout.example(row if exact else samples.held_numbers(layout, row)) for row in numbers]


def fits(value: object, layout: Layout) -> bool:
    """Whether each component lies within an integer scalar's range, whose ends may be infinite."""
    if not layout.scalar.is_integer:
        return True
    limits = np.iinfo(layout.scalar.dtype)
    margin = int(bool(layout.infinities))
    low = limits.min + margin if limits.min else 0
    return all(low <= c <= limits.max - margin for c in free_components(value))


def _large_numbers(scalar: ScalarType, random: np.random.Generator) -> list[object]:
    """A column of numbers, of which the integers come from all over their scalar's range."""
    limits = np.iinfo(scalar.dtype if scalar.is_integer else np.int8)
    root = 2 ** (limits.bits // 2)
    # Once reduced, -1 and -2 are the largest residues.
    bounds = [(-2, -1)] * 3 + [(root // 2, 2 * root), (0, limits.max), (limits.min, limits.max)] * 6
    numbers = [
        int(random.integers(low, high, dtype=np.int64 if low < 0 else np.uint64, endpoint=True))
        for low, high in bounds
    ]
    if not scalar.is_float:
        return [*numbers]
    return [scalar.wide(n) if scalar.wide else scalar.dtype.type(n) for n in numbers]


def large_elements(layout: Layout, random: np.random.Generator) -> list[object]:
    """Elements of Python's integers, which never overflow, from all over their scalars' ranges."""
    found = []
    for numbers in zip(*(_large_numbers(own, random) for own in layout.scalars), strict=True):
        with suppress(ValueError):
            found.append(layout.example(numbers))
    if not samples.states_its_elements(layout):
        found = samples.settle(layout, found)
    return [element for element in found if fits(element, layout)]


def cases_of(
    layout: Layout, draw: Callable[[Layout, np.random.Generator], list[object]]
) -> dict[str, Case | str]:
    """Each operation at those points where it has a value, or the reason why there are none."""
    random, weights = np.random.default_rng(0), weight_families(layout.families)
    layouts = {"a": layout, "b": layout, "p": layout_for(weights, layout.scalar)}
    drawn = {name: draw(own, random) for name, own in layouts.items()}
    return {name: _case(x, layouts, drawn) for name, x in operations_of(layout).items()}


def _case(
    operation: Operation, layouts: Mapping[str, Layout], drawn: Mapping[str, list[object]]
) -> Case | str:
    points, results, reason = [], [], "it has no value on any of the examples"
    for point in zip(*(drawn[name] for name in operation.variables), strict=False):
        try:
            with np.errstate(all="ignore"):
                result = operation.function(*point)
        except WrongResultError:
            raise
        except (AlgebraError, ArithmeticError, ValueError) as error:
            reason = str(error)
            continue
        if all(c == c for c in components_of(result)):
            points.append(point)
            results.append(result)
    if not results:
        return reason
    columns = zip(operation.variables, zip(*points, strict=True), strict=True)
    operands = {v: of_elements(list(x), (len(x),), layouts[v]) for v, x in columns}
    return Case(operation, operands, results)
