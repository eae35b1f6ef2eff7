"""Checks the laws that an algebra declares, and discovers those that it has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gentensor._core.tensor import AlgebraOf
from gentensor.algebras.protocol import laws as law_sets
from gentensor.algebras.protocol import samples
from gentensor.algebras.protocol.equations import LawViolation, divides
from gentensor.algebras.protocol.families import WrongResultError
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import Layout, layout_of, weight_families
from gentensor.algebras.protocol.proofs import qualifies
from gentensor.kernels.errors import AlgebraError
from gentensor.testing._cases import methods_of
from gentensor.testing._claims import Claims, claims_of
from gentensor.testing._compiled import check_gradients, check_kernels
from gentensor.testing._equations import check_law, holds_where_invertible
from gentensor.testing._reports import LawReport, name_of

_SINGULAR = "any on which `inverse` divides by zero are taken to lie outside the algebra"


def _claims(algebra: AlgebraOf, laws: Laws | None) -> Claims:
    if not isinstance(laws, Laws | None):
        raise TypeError(f"laws= takes sets from gt.laws, joined with |; got {laws!r}")
    claims = claims_of(layout_of(algebra), laws)
    if not (claims.laws or claims.over_reals):
        reasons = "".join(f"; {name}: {reason}" for name, reason in claims.unchecked.items())
        raise AlgebraError(
            f"{name_of(algebra)} has no laws to check; declare them with `laws=` in its class "
            f"statement, or pass a set such as gt.laws.ring{reasons}"
        )
    return claims


def _report(
    algebra: AlgebraOf, counts: dict[Law, int | None], unchecked: dict[str, str]
) -> LawReport:
    proved = tuple(law.name for law, count in counts.items() if count is None)
    tested = {law.name: count for law, count in counts.items() if count is not None}
    is_presumed = samples.presumes_inverses(layout_of(algebra))
    if is_presumed and any(divides(law) and count is not None for law, count in counts.items()):
        unchecked = unchecked | {"singular elements": _SINGULAR}
    return LawReport(algebra, Laws(tuple(counts)), proved, tested, unchecked=unchecked)


def _check_claim(law: Law, claims: Claims, layout: Layout, examples: int) -> int | str | None:
    """What `check_law` gives, or the reason why the law was not checked for this very algebra."""
    __tracebackhide__ = True
    if law in claims.over_reals:
        try:
            check_law(law, layout_of(layout.families[0]), examples)
        except (TypeError, AttributeError):  # Its methods may be written for this scalar alone.
            return claims.unchecked[law.name]
        return f"{claims.unchecked[law.name]}; it holds over the reals"
    try:
        return check_law(law, layout, examples)
    except AlgebraError as error:
        if isinstance(error, WrongResultError) or law not in claims.inherited:
            raise
        return str(error)


def _check_quotients(layout: Layout, held: Laws) -> tuple[tuple[str, ...], dict[str, str]]:
    """The laws of `/` that hold on invertible elements, and why others were not checked.

    A failure is a violation where products distribute and can be regrouped. Elsewhere, as for
    intervals and sedenions, a quotient need not undo a product.
    """
    __tracebackhide__ = True
    is_checked = law_sets.inverses <= held or held >= law_sets.GROUP_INVERSES
    if is_checked or not {"__truediv__", "inverse"} & {*methods_of(layout)}:
        return (), {}
    if len(layout.families) > 1:  # A scalar with few laws would excuse a wrong formula.
        with suppress(TypeError, AttributeError):  # It may be written for this scalar alone.
            _check_quotients(layout_of(layout.families[0]), Laws())
    names, unchecked = [], {}
    for law in law_sets.inverses:
        try:
            if holds_where_invertible(law, layout):
                names.append(law.name)
            else:
                unchecked[law.name] = "none of the examples is invertible"
        except LawViolation:
            if qualifies(law_sets.semiring, layout) or qualifies(law_sets.alternative_ring, layout):
                raise
            unchecked[law.name] = "it does not hold, and the algebra's laws do not imply it"
        except WrongResultError:
            raise
        except AlgebraError as error:
            unchecked[law.name] = str(error)
    return tuple(names), unchecked


def with_methods(report: LawReport, device: str | None) -> LawReport:
    """A report of laws, completed by the checks of kernels and gradients."""
    __tracebackhide__ = True
    layout = layout_of(report.algebra)
    kernels, gradients = check_kernels(layout, device), check_gradients(layout, device)
    methods = methods_of(layout)
    unchecked = {name: why for name, why in report.unchecked.items() if name not in methods}
    return replace(
        report,
        kernels=kernels.operations,
        gradients=gradients.operations,
        methods=kernels.methods,
        unchecked=unchecked | kernels.unchecked | gradients.unchecked,
    )


def check_laws(
    algebra: AlgebraOf, laws: Laws | None = None, *, examples: int = 100, device: str | None = None
) -> LawReport:
    """Check an algebra's laws, and then its kernels and gradients.

    A law whose two sides are polynomials is proved by expanding them exactly. Any other is tested
    on examples, the same in every run: on Fractions where the scalar is a plain float, and within
    rounding errors where that is not exact. Then the kernels are compared with the Python methods,
    and their gradients with finite differences.

    Args:
        algebra: The algebra. A nesting `A[S]` is held to each law that A declares and S has too,
            and A to the rest over the reals.
        laws: Sets from `gt.laws`, joined with `|`. The default is the laws that the algebra
            declares, and those from `gt.assume`.
        examples: The most examples that a law is tested on.
        device: Where the kernels run. The default is the CPU.

    Returns:
        A `LawReport`, which can be printed. Its `unchecked` says what was left out.

    Raises:
        LawViolation: For the first thing that fails, with a counterexample.
        AlgebraError: If there are no laws to check, or one needs a method that the algebra lacks.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import check_laws
    >>> report = check_laws(Complex)
    >>> gt.laws.field in report, "associative multiplication" in report.proved
    (True, True)
    """
    __tracebackhide__ = True
    layout, claims = layout_of(algebra), _claims(algebra, laws)
    counts, unchecked = {}, dict(claims.unchecked)
    for law in (*claims.laws, *claims.over_reals):
        outcome = _check_claim(law, claims, layout, examples)
        if isinstance(outcome, str):
            unchecked[law.name] = outcome
        else:
            counts[law] = outcome
    report = with_methods(_report(algebra, counts, unchecked), device)
    inverses, left_out = _check_quotients(layout, report.laws)
    return replace(report, inverses=inverses, unchecked=left_out | report.unchecked)


def survey(algebra: AlgebraOf, laws: Iterable[Law], examples: int) -> LawReport:
    """Try every law. Those that need an operation which the algebra lacks are not checked."""
    layout, counts, violated, unchecked = layout_of(algebra), {}, {}, {}
    for law in laws:
        try:
            counts[law] = check_law(law, layout, examples)
        except LawViolation as violation:
            violated[law.name] = violation
        except WrongResultError:
            raise
        except AlgebraError as error:
            unchecked[law.name] = str(error)
    unchecked |= dict.fromkeys(methods_of(layout), "only check_laws compares its kernel")
    return replace(_report(algebra, counts, unchecked), violated=violated)


def discover_laws(algebra: AlgebraOf, *, examples: int = 100) -> LawReport:
    """Try all of `gt.laws.known`, whatever an algebra declares, and report what holds or fails.

    It checks no kernels. A law that was only tested may still fail on a rare element.

    Args:
        algebra: The algebra.
        examples: The most examples that a law is tested on, if it cannot be proved.

    Returns:
        A `LawReport`. The laws that fail are in its `violated`, and those that need an operation
        which the algebra lacks are in its `unchecked`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual
    >>> from gentensor.testing import discover_laws
    >>> report = discover_laws(Dual, examples=10)
    >>> gt.laws.commutative_ring in report, "left inverse" in report.violated
    (True, True)
    """
    layout, left_out = layout_of(algebra), set[Law]()
    if not layout.is_vector_space or layout.scalar.objects:
        left_out |= set(law_sets.vector_space) - set(law_sets.additive_group)
        left_out |= set(law_sets.SCALING_OF_FACTORS)
    if weight_families(layout.families) == layout.families:
        left_out |= set(law_sets.action)
    return survey(algebra, (law for law in law_sets.known if law not in left_out), examples)


def law_tests(
    algebra: AlgebraOf, laws: Laws | None = None, *, examples: int = 100, device: str | None = None
) -> type:
    """`check_laws` as a class of tests, which pytest collects if its name begins with `Test`.

    It has a test for each law, one for the kernels and one for the gradients. That of the kernels
    also checks that `/` undoes `*`.

    Args:
        algebra: The algebra.
        laws: Sets from `gt.laws`, joined with `|`. The default is the laws that the algebra
            declares.
        examples: The most examples that a law is tested on, if it cannot be proved.
        device: Where the kernels run. The default is the CPU.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import law_tests
    >>> TestComplex = law_tests(Complex, gt.laws.commutative_addition)
    >>> [name for name in vars(TestComplex) if name.startswith("test")]
    ['test_commutative_addition', 'test_kernels', 'test_gradients']
    """
    layout, claims = layout_of(algebra), _claims(algebra, laws)
    checks: dict[str, Callable[[], object]] = {}
    for law in (*claims.laws, *claims.over_reals):
        name = re.sub(r"\W", "_", law.name)
        while name in (*checks, "kernels", "gradients"):
            name += "_"
        checks[name] = partial(_check_claim, law, claims, layout, examples)

    def kernels() -> None:
        __tracebackhide__ = True
        check_kernels(layout, device)
        _check_quotients(layout, Laws(claims.laws))

    checks["kernels"] = kernels
    checks["gradients"] = partial(check_gradients, layout, device)

    def as_test(check: Callable[[], object]) -> Callable[[object], None]:
        def test(self: object) -> None:
            __tracebackhide__ = True
            check()

        return test

    return type("TestLaws", (), {f"test_{name}": as_test(check) for name, check in checks.items()})
