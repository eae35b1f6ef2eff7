"""An algebra's own account of its sums: shift the terms, add them as reals, and shift back.

The account is three methods. This file traces them, and tries them against `+` and `*`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from gentensor._engine import tracing
from gentensor._ops.reducing.addition import Kind, addition_of
from gentensor.algebras.protocol.equations import LawViolation, show, show_example
from gentensor.algebras.protocol.families import components_of, defines
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.evaluation import evaluate
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.checks import without_checks
from gentensor.kernels.scalar.graph import Graph
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import FLOAT64, ScalarType

METHODS = "sum_shift", "to_shifted", "from_shifted"

_QUICK_EXAMPLES = 24
"""So many are tried before a sum first relies on the methods."""

_SCALES = 0.1, 1, 10
"""The sizes of the numbers that examples are made from."""

_TOLERANCE = 1e-9
"""In float64, this is far above the rounding errors of a few elementary functions."""

_USABLE_REALS = 1e-100, 1e100
"""An example whose reals are outside this range may have lost digits on either side."""


class _Shiftable(Protocol):
    def sum_shift(self) -> object: ...
    def to_shifted(self, shift: Node, /) -> object: ...
    @classmethod
    def from_shifted(cls, real: Node, shift: Node, /) -> object: ...


def _sum_shift(x: _Shiftable) -> object:
    return x.sum_shift()


def _to_shifted(x: _Shiftable, shift: Node) -> object:
    return x.to_shifted(shift)


def _from_shifted(like: _Shiftable, real: Node, shift: Node) -> object:
    return like.from_shifted(real, shift)


class Shifting(NamedTuple):
    """The three methods of a layout, its `+`, its `*` if it has one, and its zero, as graphs."""

    layout: Layout
    sum_shift: Graph
    to_shifted: Graph
    from_shifted: Graph
    add: Graph
    multiply: Graph | None
    zero: Graph
    reach: float = math.inf
    """A term whose own shift is further than this below the sum's has a real that underflows."""

    def shift_of(self, element: list[Node]) -> Node:
        return self.sum_shift(element)[0][0]

    def real(self, element: list[Node], shift: Node) -> Node:
        return self.to_shifted(element, [shift])[0][0]

    def element(self, real: Node | float, shift: Node | float) -> list[Node]:
        return self.from_shifted(*([cast(x, self.layout.scalar)] for x in (real, shift)))[0]


def smallest(scalar: ScalarType) -> float:
    """The least float that is not subnormal."""
    return float(np.finfo(scalar.dtype).smallest_normal)


def _traced(layout: Layout) -> Shifting:
    name, real = layout.families[0].__name__, layout.real
    if lacking := [method for method in METHODS if not defines(layout.families[0], method)]:
        raise AlgebraError(
            f"shifted sums need all of {', '.join(METHODS)}, and {name} lacks {lacking[0]}"
        )
    signatures: list[tuple[Callable[..., object], tuple[Layout, ...], Layout]] = [
        (_sum_shift, (layout,), real),
        (_to_shifted, (layout, real), real),
        (_from_shifted, (layout, real, real), layout),
    ]
    found = []  # A step of a sum cannot fail, and a choice may throw its result away.
    for method, (function, inputs, output) in zip(METHODS, signatures, strict=True):
        traced = tracing.trace_once(function, inputs)
        if traced.outputs != (output,):
            raise AlgebraError(f"{name}.{method} must return a {output}, got {traced.outputs[0]}")
        found.append(without_checks(traced.graph))
    sum_shift, to_shifted, with_class = found
    from_shifted = graphs.trace(lambda *reals: with_class([], *reals), real.slot, real.slot)
    multiply = None
    with suppress(AlgebraError):
        product = tracing.trace_product(None, layout, layout)
        multiply = product.graph if product.outputs == (layout,) else None
    add = without_checks(tracing.trace_once(operator.add, (layout, layout)).graph)
    zero = graphs.trace(lambda: [layout.identity("zero")])
    return Shifting(layout, sum_shift, to_shifted, from_shifted, add, multiply, zero)


def is_declared(layout: Layout) -> bool:
    """Whether an algebra over floats has the methods, and has not redefined `+` or `*` since."""
    if len(layout.families) != 1 or not layout.scalar.is_float or layout.has_integers:
        return False
    for cls in layout.families[0].__mro__:
        if any(callable(getattr(cls, name)) for name in METHODS if name in vars(cls)):
            return True
        if {"__add__", "__mul__"} & vars(cls).keys():
            return False
    return False


def _examples(layout: Layout, count: int, random: np.random.Generator) -> HostArray:
    """The components of up to so many elements, in rows."""
    rows = []
    for scale in np.resize(_SCALES, count):
        with suppress(ValueError):
            numbers = (scale * random.normal(size=layout.width)).tolist()
            rows.append(components_of(layout.example(numbers)))
    return np.array(rows, np.float64).reshape(-1, layout.width)


def _at(graph: Graph, *arrays: HostArray) -> HostArray:
    (result,) = evaluate(graph, *arrays)
    return np.broadcast_to(result, (len(arrays[0]), result.shape[-1]))


class _Equation(NamedTuple):
    """What the algebra gives for each example, and what shifting does."""

    name: str
    own: HostArray
    shifted: HostArray
    is_usable: HostArray | np.bool_ = np.True_


def _is_usable(own: HostArray, *reals: HostArray) -> HostArray:
    low, high = _USABLE_REALS
    sizes = np.abs(np.concatenate(reals, -1))
    usable: HostArray = np.isfinite(own).all(-1) & ~((sizes < low) | (sizes > high)).all(-1)
    return usable


def _equations(shifting: Shifting, a: HostArray, b: HostArray) -> Iterator[_Equation]:
    _, sum_shift, to_shifted, from_shifted, add, multiply, start, _ = shifting
    s, t = _at(sum_shift, a), _at(sum_shift, b)
    x, zero = _at(to_shifted, a, s), np.tile(evaluate(start)[0], (len(a), 1))
    is_finite, larger = np.isfinite(a).all(-1), np.maximum(s, t)
    yield _Equation("a", a, _at(from_shifted, x, s), is_finite)
    yield _Equation("abs(a.to_shifted(a.sum_shift()))", np.ones_like(x), abs(x), is_finite)
    yield _Equation("zero.sum_shift()", np.full_like(s, -math.inf), _at(sum_shift, zero))
    yield _Equation("zero.to_shifted(shift)", 0 * s, _at(to_shifted, zero, s), is_finite)
    yield _Equation("zero", zero, _at(from_shifted, 0 * s, s), is_finite)
    terms = [_at(to_shifted, each, larger) for each in (a, b)]
    largest = np.maximum(*map(abs, terms))
    yield _Equation("the larger real of a + b", np.ones_like(x), largest, is_finite)
    below = _at(sum_shift, _at(from_shifted, terms[0], 0 * s))
    yield _Equation("a.sum_shift()", s, below + larger, _is_usable(a, terms[0]))
    total = _at(add, a, b)
    shifted = _at(from_shifted, terms[0] + terms[1], larger)
    yield _Equation("a + b", total, shifted, _is_usable(total, *terms))
    if multiply is not None:
        x, y, product = _at(to_shifted, a, larger), _at(to_shifted, b, t), _at(multiply, a, b)
        shifted = _at(from_shifted, x * y, larger + t)
        yield _Equation("a * b", product, shifted, _is_usable(product, x))


@lru_cache(maxsize=256)
def _first_failure(shifting: Shifting, count: int) -> tuple[str, str, dict[str, object]] | None:
    layout, random = shifting.layout, np.random.default_rng(0)
    a = _examples(layout, count, random)
    b = random.permutation(a)
    with np.errstate(all="ignore"):
        equations = list(_equations(shifting, a, b)) if len(a) else []
    for name, own, shifted, is_usable in equations:
        is_close = np.isclose(shifted, own, rtol=_TOLERANCE, atol=_TOLERANCE).all(-1)
        for n in np.flatnonzero(is_usable & ~is_close)[:1]:
            example = {"a": layout.decode(a[n]), "b": layout.decode(b[n])}
            given, wanted = (", ".join(map(show, x[n].tolist())) for x in (shifted, own))
            message = (
                f"the shifted sums of {layout.families[0].__name__} disagree with its `+` and `*`: "
                f"{name} is {wanted}, but {', '.join(METHODS)} give {given}, for\n"
                f"  {show_example(example, ', ')}\n"
                "Correct those methods, or define `example` if these are no elements of the algebra"
            )
            return message, f"shifted {name}", example
    return None


def disagreement(layout: Layout, count: int) -> LawViolation | None:
    """The first way in which the methods fail, in float64, on some examples."""
    failure = _first_failure(_traced(layout.over(FLOAT64)), count)
    return None if failure is None else LawViolation(*failure)


@remembered
def shifting_of(layout: Layout) -> Shifting | None:
    """None unless the algebra's sums are shifted. Methods that fail a quick trial are refused."""
    if not is_declared(layout) or addition_of(layout).kind is not Kind.GENERAL:
        return None
    if failure := disagreement(layout, _QUICK_EXAMPLES):
        raise AlgebraError(str(failure))
    wide, least = _traced(layout.over(FLOAT64)), np.array([[smallest(layout.scalar.computed)]])
    reach = -_at(wide.sum_shift, _at(wide.from_shifted, least, 0 * least)).item()
    return _traced(layout.computed)._replace(reach=reach)
