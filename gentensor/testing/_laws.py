"""Checks the laws that an algebra declares, and discovers those that it has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from gentensor.algebras.protocol import laws as law_sets
from gentensor.algebras.protocol import proofs
from gentensor.algebras.protocol.families import WrongResultError
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import layout_of, weight_families
from gentensor.kernels.errors import AlgebraError
from gentensor.testing._compiled import check_gradients, check_kernels
from gentensor.testing._equations import check_law
from gentensor.testing._reports import LawReport, LawViolation, name_of


def _wanted(algebra: Any, laws: Laws | None) -> Laws:
    if laws is None:
        laws = proofs.laws_of(algebra)
    if not isinstance(laws, Laws):
        raise TypeError(f"laws= takes sets from gt.laws, joined with |; got {laws!r}")
    if not laws.members:
        raise AlgebraError(
            f"{name_of(algebra)} has no laws to check; declare them with `laws=` in its class "
            "statement, or pass a set such as gt.laws.ring"
        )
    return laws


def _report(algebra: Any, counts: dict[Law, int | None]) -> LawReport:
    proved = tuple(law.name for law, count in counts.items() if count is None)
    tested = {law.name: count for law, count in counts.items() if count is not None}
    return LawReport(algebra, Laws(tuple(counts)), proved, tested)


def check_laws(
    algebra: Any, laws: Laws | None = None, *, examples: int = 100, device: str | None = None
) -> LawReport:
    """Check the laws that an algebra declares, or `laws`. Returns a report that can be printed.

    A law whose two sides are polynomials is proved by expanding them exactly. Any other is tested
    on up to `examples` examples, the same in every run: on Fractions where the scalar is a plain
    float, and within rounding errors where that is not exact. Then the kernels on `device` are
    compared with the Python methods, and their gradients with finite differences. The first thing
    that fails raises `LawViolation`, with a small counterexample.
    """
    __tracebackhide__ = True
    layout = layout_of(algebra)
    counts = {law: check_law(law, layout, examples) for law in _wanted(algebra, laws)}
    kernels, gradients = check_kernels(layout, device), check_gradients(layout, device)
    return replace(_report(algebra, counts), kernels=kernels, gradients=gradients)


def survey(algebra: Any, laws: Iterable[Law], examples: int) -> LawReport:
    """Try every law, leaving out those that need an operation which the algebra lacks."""
    layout, counts, violated = layout_of(algebra), {}, {}
    for law in laws:
        try:
            counts[law] = check_law(law, layout, examples)
        except LawViolation as violation:
            violated[law.name] = violation
        except WrongResultError:
            raise
        except AlgebraError:
            continue
    return replace(_report(algebra, counts), violated=violated)


def discover_laws(algebra: Any, *, examples: int = 100) -> LawReport:
    """Try all of `gt.laws.known`, whatever the algebra declares, and report what holds or fails.

    A law that needs an operation which the algebra lacks is left out.
    """
    layout, left_out = layout_of(algebra), set[Law]()
    if not layout.is_vector_space or layout.scalar.objects:
        left_out |= set(law_sets.vector_space) - set(law_sets.additive_group)
    if weight_families(layout.families) == layout.families:
        left_out |= set(law_sets.action)
    return survey(algebra, (law for law in law_sets.known if law not in left_out), examples)


def law_tests(
    algebra: Any, laws: Laws | None = None, *, examples: int = 100, device: str | None = None
) -> type:
    """`check_laws` as a class for pytest to collect: `TestDual = law_tests(Dual)`.

    It has a test for each law, one for the kernels and one for the gradients.
    """
    layout = layout_of(algebra)
    checks: dict[str, Callable[[], Any]] = {}
    for law in _wanted(algebra, laws):
        name = re.sub(r"\W", "_", law.name)
        while name in (*checks, "kernels", "gradients"):
            name += "_"
        checks[name] = partial(check_law, law, layout, examples)
    checks["kernels"] = partial(check_kernels, layout, device)
    checks["gradients"] = partial(check_gradients, layout, device)

    def as_test(check: Callable[[], Any]) -> Callable[[Any], None]:
        def test(self: Any) -> None:
            __tracebackhide__ = True
            check()

        return test

    return type("TestLaws", (), {f"test_{name}": as_test(check) for name, check in checks.items()})
