"""Checks an algebra's laws: by exact expansion where they are polynomial, else on examples."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from gentensor.algebras.protocol import proofs
from gentensor.algebras.protocol.algebra import components_of, describe, identity_element
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalars import exact, type_of
from gentensor.testing._strategies import elements, vectors

_ROUNDINGS = 64
"""The rounding errors allowed in each component of a law that is not computed exactly."""

_WHOLE = st.integers(-9, 9).map(Fraction)
_RATIONAL = _WHOLE | st.fractions(-9, 9, max_denominator=12)


class LawViolation(AssertionError):  # noqa: N818
    """A law does not hold. `law` is its name, and `example` gives a value for each variable."""

    def __init__(self, message: str, law: str, example: dict[str, Any]) -> None:
        super().__init__(message, law, example)
        self.law, self.example = law, example

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, repr=False)
class LawReport:
    """The names of the laws that were proved, and of those tested with the number of examples."""

    algebra: Any
    proved: tuple[str, ...]
    tested: dict[str, int]

    def __repr__(self) -> str:
        verdicts = [(name, "proved") for name in self.proved]
        verdicts += [(name, f"tested on {count} examples") for name, count in self.tested.items()]
        width = max(len(name) for name, _ in verdicts)
        lines = [f"  {name:{width}}  {verdict}" for name, verdict in verdicts]
        return "\n".join([f"{_name(self.algebra)} obeys {len(verdicts)} laws:", *lines])


def _name(algebra: Any) -> str:
    return getattr(algebra, "__name__", None) or repr(algebra)


def _show(value: Any) -> str:
    if isinstance(value, Fraction | int | float | np.number):
        return str(value)
    if type_of(value) is not None:
        return repr(value)
    return f"{type(value).__name__}({', '.join(map(_show, value._values()))})"


def _agree(left: list[Any], right: list[Any], operands: list[Any]) -> bool:
    """Exactly, or if floats took part, within rounding errors at the operands' scale."""
    unequal = [(a, b) for a, b in zip(left, right, strict=True) if a != b]
    types = [type_of(x) for pair in unequal for x in pair if not isinstance(x, Fraction)]
    epsilon = max((typed[0].epsilon for typed in types if typed), default=0)
    if not epsilon:
        return not unequal

    def size(components: list[Any]) -> float:
        return max([1.0, *filter(math.isfinite, (abs(float(x)) for x in components))])

    scale = max(size(left + right), math.prod(size(components_of(x)) for x in operands))
    allowed = _ROUNDINGS * len(left) * epsilon * scale
    return all(abs(float(exact(a) - exact(b))) <= allowed for a, b in unequal)


def _failure(law: Law, layout: Layout, example: dict[str, Any]) -> str | None:
    """What goes wrong in one example, if anything."""
    try:
        with np.errstate(all="ignore"):
            sides = proofs.sides(law, layout.families, example)
    except ZeroDivisionError:
        return "it divides by zero"
    if _agree(components_of(sides[0]), components_of(sides[1]), list(example.values())):
        return None
    return f"the two sides are {_show(sides[0])} and {_show(sides[1])}"


def _examples(law: Law, layout: Layout, numbers: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    """Values for a law's variables. Fractions stand in for plain floats, as they never round."""
    if layout.scalar.is_float and not layout.scalar.wide:
        own, reals = vectors(layout, numbers).map(layout.build), numbers
    else:
        own, reals = elements(layout.algebra), elements(layout.real.algebra)
    strategies = {n: own if f else reals for n, f in proofs.variables(law, layout.families).items()}
    if "u" in strategies:
        zero = identity_element(layout.families, "zero")
        strategies["u"] = strategies["u"].filter(lambda u: bool(u != zero))
    return st.fixed_dictionaries(strategies)


def _test(law: Law, layout: Layout, refuted: bool, examples: int) -> int:
    """Try a law on examples, and count them. One that is `refuted` must fail on whole numbers."""
    __tracebackhide__ = True
    tried, example = 0, None

    def fails(example: dict[str, Any]) -> bool:
        nonlocal tried
        tried += 1
        return _failure(law, layout, example) is not None

    settings = hypothesis.settings(
        max_examples=max(examples, 1000 * refuted),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    with suppress(hypothesis.errors.NoSuchExample):
        strategy = _examples(law, layout, _WHOLE if refuted else _RATIONAL)
        example = hypothesis.find(strategy, fails, settings=settings)
    subject = f"{describe(layout.families) if layout.families else layout} breaks {law.name}"
    if example is not None:
        given = "".join(f"\n  {name} = {_show(value)}" for name, value in example.items())
        reason = _failure(law, layout, example)
        raise LawViolation(f"{subject}: {reason}, for{given}", law.name, example)
    if refuted and layout.scalar.is_float:
        raise LawViolation(f"{subject}: its two sides are different polynomials", law.name, {})
    return tried


def check_laws(algebra: Any, laws: Laws | None = None, *, examples: int = 100) -> LawReport:
    """Check the laws that an algebra declares, or `laws`. Returns a report that can be printed.

    A law whose two sides are polynomials is proved by expanding them exactly. Any other is tested
    on up to `examples` examples, the same in every run: on Fractions where the scalar is a plain
    float, and within rounding errors where that is not exact. A law that fails raises
    `LawViolation`, with a small counterexample.
    """
    __tracebackhide__ = True
    layout = layout_of(algebra)
    if laws is None:
        laws = proofs.laws_of(algebra)
    if not isinstance(laws, Laws):
        raise TypeError(f"laws= takes sets from gt.laws, joined with |; got {laws!r}")
    if not laws.members:
        raise AlgebraError(
            f"{_name(algebra)} has no laws to check; declare them with `laws=` in its class "
            "statement, or pass a set such as gt.laws.ring"
        )
    proved, tested = [], {}
    for law in laws:
        # A wide scalar traces as a real number, which says nothing of its own arithmetic.
        is_wide_scalar = layout.scalar.wide and not layout.families
        verdict = None if is_wide_scalar else proofs.decide(law, layout.families)
        if verdict:
            proved.append(law.name)
        else:
            tested[law.name] = _test(law, layout, verdict is False, examples)
    return LawReport(algebra, tuple(proved), tested)
