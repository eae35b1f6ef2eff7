"""The quick test that a declared law gets before an operation first relies on it.

It runs the algebra's Python methods on a few elements. Only a plain disagreement counts against
a law: an example on which a method raises, or gives NaN, shows nothing.
"""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from fractions import Fraction
from itertools import product
from random import Random
from typing import Any, SupportsFloat

import numpy as np

from gentensor.algebras.protocol import laws, samples
from gentensor.algebras.protocol.equations import (
    compared_components,
    divides,
    identity_of,
    integer_fields,
    is_zero,
    show,
    show_example,
    sides,
    variables,
)
from gentensor.algebras.protocol.families import (
    Families,
    components_of,
    describe,
    families_of,
    free_components,
    identity_element,
)
from gentensor.algebras.protocol.laws import Law
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.samples import Domain
from gentensor.kernels.scalar.scalars import FLOAT64

_TOLERANCE = math.sqrt(FLOAT64.epsilon)
"""Half of the digits may be lost to rounding."""
_OBJECT_TOLERANCE = 1e-3
"""A class of numbers may be set to very few digits."""
_MOST_QUOTIENTS = 3
"""An inverse may take a hundred products, so a law that divides gets fewer examples."""
_MOST_SPECIAL = 3
"""The components that are tried as ties, and as zero divisors."""
_LARGE = 8
"""A vector space of so many components gets one example, which is costly and tests many terms."""

_REGROUPING = laws.associative_addition | laws.commutative_addition | laws.distributive
_REGROUPING |= laws.associative_multiplication | laws.commutative_multiplication

_on_trial: ContextVar[frozenset[Families]] = ContextVar("on_trial", default=frozenset())


def is_on_trial(layout: Layout) -> bool:
    """Whether the caller is one of the algebra's methods, which a quick test is running."""
    return bool(layout.families) and layout.families in _on_trial.get()


def _objects_differ(left: Any, right: Any) -> bool:
    if left == right or inspect.getattr_static(left, "__eq__") is object.__eq__:
        return False
    with suppress(TypeError):
        return float(abs(left - right)) > _OBJECT_TOLERANCE * max(1, float(abs(left)))
    with suppress(TypeError):
        return not math.isclose(left, right, rel_tol=_OBJECT_TOLERANCE, abs_tol=_OBJECT_TOLERANCE)
    return True


def _differ(law: Law, left: object, right: object, example: Mapping[str, object]) -> bool:
    pairs = zip(compared_components(left), compared_components(right), strict=True)
    unequal = [(a, b) for a, b in pairs if a != b]
    if not any(isinstance(x, float | np.floating) for pair in unequal for x in pair):
        return bool(unequal)
    if any(math.isnan(x) for pair in unequal for x in pair):
        return divides(law)  # To have an inverse is just what such a law promises.
    if integer_fields(left) != integer_fields(right):
        return True
    values = (left, right, *example.values())
    sizes = [abs(float(x)) for value in values for x in free_components(value)]
    allowed = _TOLERANCE * max(filter(math.isfinite, sizes), default=0)
    return any(abs(float(a) - float(b)) > allowed for a, b in unequal)


def _in_turn(law: Law, layout: Layout, domain: Domain) -> Iterator[dict[str, object]]:
    """Neighbouring elements, for the variables in order."""
    pools = {
        name: samples.elements_of(layout_for(own, layout.scalar), domain)
        for name, own in variables(law, layout.families).items()
    }
    count = min(map(len, pools.values()), default=1)
    if divides(law):
        count = min(count, _MOST_QUOTIENTS)
    elif layout.width >= _LARGE and layout.is_vector_space:
        count = min(count, 1)
    for n in range(count):
        yield {name: pool[(n + k) % len(pool)] for k, (name, pool) in enumerate(pools.items())}


def _tied_places(layout: Layout) -> list[list[int]]:
    """Some single components. Beside integer fields, also all of the others together."""
    groups = [[place] for place in range(min(layout.width, _MOST_SPECIAL))]
    if layout.has_integers:
        free = [n for n, entry in enumerate(layout.entries) if not entry.fixed]
        more = [free, *([place] for place in free[:_MOST_SPECIAL])]
        groups += [places for n, places in enumerate(more) if places not in groups + more[:n]]
    return groups


def _ties(example: Mapping[str, object], layout: Layout) -> Iterator[dict[str, object]]:
    """Elements that share a component, between which an operation may choose by their order."""
    if layout.width == 1 or layout.is_vector_space or not {"a", "b"} <= example.keys() <= {*"abc"}:
        return
    for places in _tied_places(layout):
        vectors = {name: components_of(value) for name, value in example.items()}
        for vector, place in product(vectors.values(), places):
            vector[place] = vectors["a"][place]
        with suppress(Exception):
            yield {name: layout.example(vector) for name, vector in vectors.items()}


def _likely_divisors(layout: Layout) -> Iterator[dict[str, object]]:
    """Zero divisors are rare among elements, but not among units and their sums with the first."""
    if layout.is_vector_space and layout.scalar.is_float and not layout.validates:
        for unit in range(1, min(layout.width, 1 + _MOST_SPECIAL)):
            for places in ((unit,), (0, unit)):
                yield {"u": layout.build([np.float64(n in places) for n in range(layout.width)])}


def _without_rounding(layout: Layout, value: object) -> object:
    """An element, or a real, in numbers that neither round nor overflow."""

    def convert(number: SupportsFloat) -> object:
        if layout.scalar.is_float:
            return Fraction(float(number)) if math.isfinite(number) else float(number)
        return number.item() if isinstance(number, np.generic) else number

    own = layout_for(families_of(value), layout.scalar)
    pairs = zip(components_of(value), own.entries, strict=True)
    return own.build([number if entry.fixed else convert(number) for number, entry in pairs])


def _has_overflowed(left: object, right: object) -> bool:
    """Whether a side is not finite, and the other is no exact number that it can be held to."""
    for pair in zip(components_of(left), components_of(right), strict=True):
        are_floats = all(isinstance(x, float | np.floating) for x in pair)
        if are_floats and pair[0] != pair[1] and not all(map(math.isfinite, pair)):
            return True
    return False


def is_surely_false(law: Law, layout: Layout, example: Mapping[str, object]) -> bool:
    """Whether a law fails on an example, for another reason than rounding or overflow.

    A sum of integers that stops at the ends of their range, and does not wrap, is such a reason.
    """
    with suppress(Exception):
        if layout.scalar.is_integer and law in laws.additive_monoid:
            with np.errstate(all="raise"):
                left, right = sides(law, layout, example)
            return _differ(law, left, right, example)
        if failure(law, layout, example):
            exact = {name: _without_rounding(layout, x) for name, x in example.items()}
            left, right = sides(law, layout, exact)
            return _differ(law, left, right, exact) and not _has_overflowed(left, right)
    return False


def _large_failures(law: Law, layout: Layout) -> Iterator[dict[str, object]]:
    """Large examples that surely break a law, as they do for a sum that stops at some limit."""
    if divides(law) or (layout.width >= _LARGE and layout.is_vector_space):
        return
    pools = {
        name: samples.large_elements_of(layout_for(own, layout.scalar))
        for name, own in variables(law, layout.families).items()
    }
    for n in range(0, min(map(len, pools.values()), default=0), samples.RUN):
        example = {name: pool[(n + k) % len(pool)] for k, (name, pool) in enumerate(pools.items())}
        if is_surely_false(law, layout, example):
            yield example


def _examples(law: Law, layout: Layout, domain: Domain) -> Iterator[dict[str, object]]:
    yield from samples.at_zero(law, layout)
    examples = list(_in_turn(law, layout, domain))
    yield from examples
    if examples and domain.ranges == samples.WIDE.ranges:
        # Small integer fields are often equal by chance, and a tie in all fields shows nothing.
        for example in examples if layout.has_integers else examples[:1]:
            yield from _ties(example, layout)
        yield from _large_failures(law, layout)
    if variables(law, layout.families).keys() == {"u"}:
        yield from _likely_divisors(layout)


def _disagreement(law: Law, layout: Layout, example: Mapping[str, object]) -> str | None:
    try:
        left, right = sides(law, layout, example)
    except ZeroDivisionError:
        return "it divides by zero" if law in laws.GROUP_INVERSES else None
    if layout.scalar.objects:
        differ = _objects_differ(left, right)
    else:
        differ = _differ(law, left, right, example)
    return f"the two sides are {show(left)} and {show(right)}" if differ else None


def failure(
    law: Law, layout: Layout, example: Mapping[str, object], remark: str = ""
) -> str | None:
    """A sentence that shows a law to fail on one example, if it does."""
    with suppress(Exception):  # A method may be missing, or refuse these elements in any way.
        if "u" in example and is_zero(layout, example["u"]):
            return None
        reason = _disagreement(law, layout, example)
        if reason and not samples.is_outside_group(law, layout, example):
            subject = describe(layout.families) if layout.families else layout
            given = show_example(example, ", ")
            return f"{subject} breaks {law.name}{remark}: {reason}, for {given}"
    return None


@remembered
def _first_failure(layout: Layout, law: Law, domain: Domain) -> str | None:
    remark = ", which was assumed" if len(layout.families) > 1 else ", which it declares"
    token = _on_trial.set(_on_trial.get() | {layout.families})
    try:
        with np.errstate(all="ignore"):
            failures = (failure(law, layout, x, remark) for x in _examples(law, layout, domain))
            return next(filter(None, failures), None)
    finally:
        _on_trial.reset(token)


def tried_over(law: Law, layout: Layout) -> Layout:
    """The layout of a law's examples. It is over float64, unless integers suit the law."""
    is_whole = layout.scalar.dtype.kind in "biu" and not {*"urs"} & {*law.parameters}
    return layout.over(FLOAT64) if layout.families and not is_whole else layout


def refutation(law: Law, layout: Layout, domain: Domain) -> str | None:
    """A sentence with a counterexample to a law, if the quick test finds one."""
    return _first_failure(tried_over(law, layout), law, domain)


def sure_counterexample(law: Law, layout: Layout) -> dict[str, object] | None:
    """One of all the quick test's examples on which a law fails, not by rounding or overflow.

    Only large elements that are settled are held to the identities, since a large finite number
    may stand for an infinite `zero`.
    """
    tried = tried_over(law, layout)
    if not layout.families or tried.scalar.is_float != layout.scalar.is_float:
        return None
    wide = samples.WIDE if law in _REGROUPING else samples.WIDE._replace(settled=True)
    domains = (samples.WHOLE, samples.UNIT, samples.MODERATE, wide)
    with np.errstate(all="ignore"):
        examples = (x for domain in domains for x in _examples(law, tried, domain))
        return next((x for x in examples if is_surely_false(law, tried, x)), None)


def counterexample_among(divisors: Sequence[object], layout: Layout) -> str | None:
    """A sentence that shows the algebra to divide wrongly by one of these elements, if it does."""
    one = identity_of(layout, "one")
    with np.errstate(all="ignore"):
        for divisor, law in product(divisors, laws.inverses):
            example = {"a": one, "u": divisor} if "a" in law.parameters else {"u": divisor}
            if found := failure(law, layout, example):
                return found
    return None


@remembered
def modular_refutation(layout: Layout) -> str | None:
    """A sentence that shows an algebra not to be the integers modulo its `residues_modulo`."""
    (family,) = layout.families
    n, random = family.residues_modulo, Random(0)
    claim = f"{family.__name__} declares residues_modulo = {n}, but"
    if family.zero and components_of(identity_element((family,), "zero")) != [0]:
        return f"{claim} its zero is not 0"
    pairs = [(n - 1, n - 1), *((random.randrange(n), random.randrange(n)) for _ in range(4))]
    for symbol, operation in (("+", operator.add), ("*", operator.mul)):
        for a, b in pairs:
            with suppress(Exception), np.errstate(all="ignore"):
                found = operation(family.unchecked(a), family.unchecked(b))
                if components_of(found) != [operation(a, b) % n]:
                    return f"{claim} {a} {symbol} {b} is {show(found)}"
    return None
