"""Checks one law: by exact expansion if it is polynomial, else on examples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from random import Random
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from gentensor.algebras.protocol import laws, proofs, samples, trials
from gentensor.algebras.protocol.equations import (
    LawViolation,
    compared_components,
    integer_fields,
    is_zero,
    show,
    show_example,
    sides,
    variables,
)
from gentensor.algebras.protocol.families import describe, free_components, is_real
from gentensor.algebras.protocol.laws import Law
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64, exact, type_of
from gentensor.testing._strategies import elements, valid_elements, vectors

_ROUNDINGS = 64
"""The rounding errors allowed in each component of a law that is not computed exactly."""

_BY_ZERO = "it divides by zero"
_QUOTIENTS = 5
"""The examples for a law of `/` on invertible elements."""

_RATIONAL = st.builds(Fraction, st.integers(-20, 20), st.sampled_from([1, 1, 1, 2, 3, 7, 12]))


def _agree(first: object, second: object, operands: list[Any]) -> bool:
    """Exactly, or if floats took part, within rounding errors at the operands' scale."""
    if integer_fields(first) != integer_fields(second):
        return False
    left, right = compared_components(first), compared_components(second)
    unequal = [(a, b) for a, b in zip(left, right, strict=True) if a != b]
    types = [type_of(x) for pair in unequal for x in pair if not isinstance(x, Fraction)]
    epsilon = max((typed[0].epsilon for typed in types if typed), default=0)
    if not epsilon:
        return not unequal

    def size(components: list[Any]) -> float:
        return max([1.0, *filter(math.isfinite, (abs(float(x)) for x in components))])

    results = [*free_components(first), *free_components(second)]
    scale = max(size(results), math.prod(size(free_components(x)) for x in operands))
    allowed = _ROUNDINGS * len(left) * epsilon * scale
    return all(abs(float(exact(a) - exact(b))) <= allowed for a, b in unequal)


def _both(left: object, right: object) -> str:
    return f"the two sides are {show(left)} and {show(right)}"


class _OutOfRangeError(OverflowError):
    """A result is too large for an integer field, so that its example shows nothing."""


def _failure(law: Law, layout: Layout, example: dict[str, object]) -> str | None:
    """What goes wrong in one example, if anything."""
    try:
        with np.errstate(all="ignore"):
            left, right = sides(law, layout, example)
    except ZeroDivisionError:
        return _BY_ZERO
    except (ArithmeticError, ValueError) as error:
        if layout.has_integers and isinstance(error, OverflowError):
            # An infinite `zero` is the end of the range, where a kernel would wrap around.
            if "zero" not in law.parameters:
                raise _OutOfRangeError from error
        elif law not in laws.GROUP_INVERSES:
            raise
        return f"it raises {error!r}"
    if layout.scalar.objects and not (is_real(left) and is_real(right)):
        agree = bool(left == right)
    else:
        agree = _agree(left, right, list(example.values()))
    return None if agree else _both(left, right)


def _values(layout: Layout) -> st.SearchStrategy[object]:
    """Fractions stand in for plain floats, as they never round."""
    if not layout.scalar.is_float or layout.scalar.wide:
        return elements(layout.algebra)
    return valid_elements(layout, vectors(layout, _RATIONAL))


def _likely_divisors(law: Law, layout: Layout) -> Iterator[dict[str, object]]:
    """Zero divisors are rare among elements, but not among the likes of 1 + e1, or e1 itself."""
    names = variables(law, layout.families).keys()
    if "u" in names and names <= {*"abcu"} and layout.is_vector_space and layout.scalar.is_float:
        units = range(1, layout.width)
        for places in [*({0, unit} for unit in units), *({unit} for unit in units)]:
            parts = [Fraction(n in places) for n in range(layout.width)]
            yield dict.fromkeys(names, layout.example(parts))


def _violation(
    law: Law, layout: Layout, example: dict[str, object], reason: str | None = None
) -> LawViolation:
    subject = describe(layout.families) if layout.families else layout
    reason = reason or _failure(law, layout, example) or "its two sides are different polynomials"
    given = ", for\n  " + show_example(example, "\n  ") if example else ""
    return LawViolation(f"{subject} breaks {law.name}: {reason}{given}", law.name, example)


def _try_quickly(law: Law, layout: Layout) -> None:
    """The quick test's examples have ties and large sizes, which those drawn here may lack."""
    __tracebackhide__ = True
    if (found := trials.sure_counterexample(law, layout)) is not None:
        with np.errstate(all="ignore"):
            raise _violation(law, layout, found, _both(*sides(law, layout, found)))


def _require_operations(law: Law, layout: Layout) -> None:
    """Raise for a missing method at once, as Hypothesis would take seconds to shrink that error."""
    __tracebackhide__ = True
    pools = {
        name: samples.elements_of(layout_for(own, layout.scalar), samples.MODERATE)
        for name, own in variables(law, layout.families).items()
    }
    if layout.families and all(pools.values()):
        with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
            sides(law, layout, {name: pool[0] for name, pool in pools.items()})


def _test(law: Law, layout: Layout, examples: int) -> int:
    __tracebackhide__ = True
    tried = 0

    def fails(example: dict[str, object]) -> bool:
        nonlocal tried
        try:
            has_failed = _failure(law, layout, example) is not None
        except _OutOfRangeError:
            return False
        if has_failed and samples.is_outside_group(law, layout, example):
            return False
        tried += 1
        return has_failed

    _require_operations(law, layout)
    for example in _likely_divisors(law, layout):
        if _failure(law, layout, example):
            raise _violation(law, layout, example)
    ranges = variables(law, layout.families)
    strategies = {name: _values(layout_for(own, layout.scalar)) for name, own in ranges.items()}
    if "u" in strategies:
        strategies["u"] = strategies["u"].filter(lambda u: not is_zero(layout, u))
    settings = hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    with suppress(hypothesis.errors.NoSuchExample):
        example = hypothesis.find(st.fixed_dictionaries(strategies), fails, settings=settings)
        raise _violation(law, layout, example)
    _try_quickly(law, layout)
    if layout.has_integers and not tried:
        raise AlgebraError(f"{law.name} overflows an integer field of {layout} on every example")
    return tried


@remembered
def _check_ring(layout: Layout, examples: int) -> None:
    """A proof for A[S] takes S for a commutative ring, so that S must be checked too."""
    __tracebackhide__ = True
    for law in laws.commutative_ring:
        check_law(law, layout, examples)


def holds_where_invertible(law: Law, layout: Layout) -> bool:
    """Whether any example of a law of `/` had a value. It raises if one of them fails."""
    __tracebackhide__ = True
    layout, random, had_value = layout.over(FLOAT64), Random(0), False

    def element() -> object:
        numbers = [random.randint(-9, 9) for _ in range(layout.width)]
        return layout.example([*map(Fraction if layout.scalar.is_float else int, numbers)])

    for _ in range(_QUOTIENTS):
        try:
            example = {name: element() for name in variables(law, layout.families)}
            failure = _failure(law, layout, example)
        except (ValueError, _OutOfRangeError):
            continue
        if not is_zero(layout, example["u"]) and failure != _BY_ZERO:
            if failure and samples.is_outside_group(law, layout, example):
                continue
            if failure:
                raise _violation(law, layout, example)
            had_value = True
    return had_value


def check_law(law: Law, layout: Layout, examples: int) -> int | None:
    """The number of examples that a law held on, or None if it is proved. Else it raises."""
    __tracebackhide__ = True
    if examples < 1:
        raise ValueError(f"examples must be 1 or more, got {examples}")
    if layout.families and (objects := layout.scalar.objects):
        if objects.algebra.has_given_laws and laws.commutative_ring <= objects.algebra.laws:
            _check_ring(layout.real, examples)
        layout = layout.over(FLOAT64)
    for example in samples.at_zero(law, layout):
        with suppress(_OutOfRangeError):
            if _failure(law, layout, example):
                raise _violation(law, layout, example)
    # A wide scalar or an object traces as a real number, which says nothing of its own arithmetic.
    is_opaque = not layout.families and (layout.scalar.wide or layout.scalar.objects)
    verdict = None if is_opaque else proofs.decide(law, layout.families)
    if verdict:
        if len(layout.families) > 1 and layout.families[-1].scalar is not None:
            _check_ring(layout_for(layout.families[-1:], layout.scalar), examples)
        if layout.scalar.is_integer and law in laws.additive_monoid:
            _try_quickly(law, layout)  # Over the reals, gt.saturating_add is a plain sum.
        return None
    # Polynomials that differ may still agree on the values that an algebra allows.
    if verdict is False and layout.scalar.is_float and not samples.is_constrained(layout):
        example = proofs.counterexample(law, layout.families)
        if "u" in example:
            _test(law, layout, examples)
        raise _violation(law, layout, example)
    if verdict is False and layout.scalar.is_float and not layout.validates:
        _try_quickly(law, layout)  # It is likely to fail, and Hypothesis is slow to shrink that.
    return _test(law, layout, examples)
