"""Which laws an algebra has: those declared that pass a quick test, and those that are proved.

Every operation that relies on a law asks here. One that only goes faster by it asks `holds`, and
otherwise works from left to right. One that cannot do without it asks `qualifies` or `insist`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import count

from gentensor._guard.memory import forget
from gentensor.algebras.protocol import laws, samples
from gentensor.algebras.protocol.equations import sides, variables
from gentensor.algebras.protocol.families import (
    Families,
    components_of,
    describe,
    families_of,
    is_element,
    is_real,
)
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of, weight_families
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.samples import Domain
from gentensor.algebras.protocol.trials import is_on_trial, modular_refutation, refutation
from gentensor.kernels.analysis.linearity import bilinear_table
from gentensor.kernels.analysis.polynomials import expand, where_unequal
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import FLOAT64, INT64

SUMS_OF_PRODUCTS = laws.associative_addition | laws.commutative_addition | laws.distributive
"""What it takes to move a factor out of a sum, and to take two sums in either order."""

_OF_REALS = laws.field | laws.vector_space | laws.involution | laws.multiplicative_norm
_OF_RINGS = laws.commutative_ring | laws.alternative_ring | laws.involution
_OF_RINGS |= laws.GROUP_INVERSES | laws.ALTERNATION | laws.JACOBI
"""Where one of these is a polynomial identity, it holds over any commutative ring."""

_OF_ZERO = Laws(tuple(law for law in laws.semiring if "zero" in law.parameters))

_NEUTRAL = {
    "zero": laws.law("a first zero", lambda a, b, zero: ((zero + a) + b, a + b))
    | laws.law("a later zero", lambda a, b, zero: (a + (zero + b), a + b)),
    "one": laws.law("a first one", lambda a, b, one: ((one * a) * b, a * b))
    | laws.law("a later one", lambda a, b, one: (a * (one * b), a * b)),
}
_SQUARING = laws.law("powers by squaring", lambda a: ((a * a) * (a * a), a * a * a * a))

_ASSUMED: dict[Layout, Laws] = {}
"""What `gt.assume` has tested. An algebra over any float is filed under float64."""


def _expanded(layout: Layout, law: Law) -> bool | dict[str, object] | None:
    """True, or a counterexample. None if the law is not polynomial."""
    if layout.has_integers:
        return None
    families = layout.families
    layouts = {name: layout_for(own, FLOAT64) for name, own in variables(law, families).items()}

    def elements(vectors: Iterable[Sequence[object]]) -> dict[str, object]:
        pairs = zip(layouts.items(), vectors, strict=True)
        return {name: layout.build(vector) for (name, layout), vector in pairs}

    def both_sides(*vectors: list[Node]) -> list[list[Node]]:
        found = sides(law, layout, elements(vectors))
        return [[cast(c, FLOAT64) for c in components_of(side)] for side in found]

    try:
        expanded = expand(trace(both_sides, *(layout.slot for layout in layouts.values())))
    except (AlgebraError, TraceError):
        return None
    if expanded is None:
        return None
    for left, right in zip(*expanded, strict=True):
        if left != right:
            point, numbers = where_unequal(left, right), count()
            return elements(
                [Fraction(point.get(next(numbers), 0)) for _ in range(layout.width)]
                for layout in layouts.values()
            )
    return True


_expanded_once = remembered(_expanded)


def _verdict(law: Law, families: Families) -> bool | dict[str, object] | None:
    """A user's equation may refer to variables, so only a known law's verdict is kept."""
    expanded = _expanded_once if law in laws.known else _expanded
    return expanded(layout_for(families, FLOAT64), law)


def decide(law: Law, families: Families) -> bool | None:
    """Whether a law holds over the reals, by exact expansion. None if it is not polynomial."""
    if len(families) > 1 and families[-1].scalar is not None:
        # An identity between ring operations carries over from the reals to any commutative ring.
        commutes = qualifies(laws.commutative_ring, layout_for(families[-1:], FLOAT64))
        return (commutes and law in _OF_RINGS and decide(law, families[:-1])) or None
    verdict = _verdict(law, families)
    return None if verdict is None else verdict is True


def counterexample(law: Law, families: Families) -> dict[str, object]:
    """Small whole values for the variables of a law that `decide` has refuted."""
    verdict = _verdict(law, families)
    assert isinstance(verdict, dict)
    return dict(verdict)


def declared_laws(layout: Layout) -> Laws:
    """What the outermost algebra, or the scalar if there is none, says of itself."""
    if layout.families:
        return layout.families[0]._laws or Laws()
    return layout.scalar.objects.algebra.laws if layout.scalar.objects else _OF_REALS


def over_any_float(layout: Layout) -> Layout:
    """Laws take no account of rounding, so float64 stands for every float."""
    return layout.over(FLOAT64) if layout.scalar.is_float else layout


def assumed_laws(layout: Layout) -> Laws:
    return _ASSUMED.get(over_any_float(layout), Laws()) if _ASSUMED else Laws()


def add_assumption(layout: Layout, assumed: Laws) -> None:
    """Trust these laws from now on, and forget each answer that was worked out without them."""
    if not assumed <= assumed_laws(layout):
        _ASSUMED[over_any_float(layout)] = assumed_laws(layout) | assumed
        forget()


def _on_trust(wanted: Laws, layout: Layout) -> list[Law]:
    """Those of the laws that rest on a declaration, or an assumption, for this very algebra."""
    declared, assumed = declared_laws(layout), assumed_laws(layout)
    if len(layout.families) > 1 or declared.if_proved:
        declared = Laws()
    return [law for law in wanted if law in declared or law in assumed]


def _refutation(wanted: Iterable[Law], layout: Layout, domain: Domain) -> str | None:
    objects = layout.scalar.objects
    if not (layout.families or (objects and objects.algebra.has_given_laws)):
        return None
    return next(filter(None, (refutation(law, layout, domain) for law in wanted)), None)


def _is_claimed(wanted: Laws, layout: Layout) -> bool:
    """Whether each law is declared or proved."""
    trusted = _on_trust(wanted, layout)
    if layout.scalar.objects:
        if not layout.families:
            return len(trusted) == len(wanted.members)
        if layout.is_vector_space and not qualifies(laws.commutative_ring, layout.real):
            return False
    return all(decide(law, layout.families) for law in wanted if law not in trusted)


def _leaks(law: Law, layout: Layout) -> bool:
    """Whether `+` is polynomial and misses a law, if only by too little for a test to notice.

    A long sum adds up such errors.
    """
    is_free = layout.scalar.is_float and not (layout.validates or layout.is_vector_space)
    return is_free and law in laws.additive_monoid and decide(law, layout.families) is False


@remembered
def _holds(layout: Layout, wanted: Laws) -> bool:
    trusted = _on_trust(wanted, layout)
    if trusted and layout.validates and not samples.has_enough(layout):
        return all(decide(law, layout.families) for law in wanted)
    if any(_leaks(law, layout) for law in trusted):
        return False
    return _is_claimed(wanted, layout) and not _refutation(trusted, layout, samples.WIDE)


def holds(wanted: Laws, layout: Layout) -> bool:
    """Whether these laws may be relied on, to regroup or reorder what could be done in order."""
    return not is_on_trial(layout) and _holds(layout, wanted)


def _objection(wanted: Laws, layout: Layout) -> str | None:
    """A counterexample to one of the declared laws, among elements that are surely meant.

    An algebra without constraints may yet be meant only for whole numbers, or for those from 0
    to 1, so it is enough that the laws hold on one of those.
    """
    trusted = _on_trust(wanted, layout)
    if samples.states_its_elements(layout):
        return _refutation(trusted, layout, samples.MODERATE)
    found = _refutation(trusted, layout, samples.WHOLE)
    if found and layout.families and layout.scalar.is_float:
        return _refutation(trusted, layout, samples.UNIT) and found
    return found


@remembered
def _qualifies(layout: Layout, wanted: Laws) -> bool:
    return _is_claimed(wanted, layout) and not _objection(wanted, layout)


def qualifies(wanted: Laws, layout: Layout) -> bool:
    """Whether an algebra has the laws without which an operation means nothing."""
    return _is_claimed(wanted, layout) if is_on_trial(layout) else _qualifies(layout, wanted)


def false_declaration(wanted: Laws, layout: Layout) -> str | None:
    """A counterexample to one of these laws that the algebra, or its scalar, declares."""
    suspects = (layout, layout_for(layout.families[-1:], layout.scalar), layout.real)
    return next(filter(None, (_objection(wanted, suspect) for suspect in suspects)), None)


def lacking(wanted: Laws, layout: Layout, message: str) -> AlgebraError:
    """The error for an algebra that does not qualify. It shows any false declaration behind it."""
    if found := false_declaration(wanted, layout):
        return AlgebraError(
            f"{message}. {found}. Correct its methods, its identities or its `laws=`, or "
            "define `example` if those are not elements of it"
        )
    if (objects := layout.scalar.objects) and not objects.algebra.laws.members:
        example = f"Object({objects.cls.__name__}, laws=gt.laws.field)"
        return AlgebraError(f"{message}. Say which laws the class has, as in {example}")
    return AlgebraError(message)


def insist(wanted: Laws, layout: Layout, message: str) -> None:
    """Raise `AlgebraError` with the message, unless the algebra qualifies."""
    if not qualifies(wanted, layout):
        raise lacking(wanted, layout, message)


@remembered
def is_neutral(layout: Layout, name: str) -> bool:
    """Whether each piece of a sum may begin with "zero", or each piece of a product with "one"."""
    return not _refutation(_NEUTRAL[name], layout, samples.WIDE)


def check_zero(layout: Layout) -> None:
    """Refuse a `zero` that would change a sum which begins with it, against its declared laws."""
    if not is_neutral(layout, "zero"):
        parts = [layout_for((family,), layout.scalar) for family in layout.families]
        for part in (*parts, layout.real):
            if _objection(_OF_ZERO, part):
                raise lacking(_OF_ZERO, part, "a sum begins with `zero`")


@remembered
def _may_square(layout: Layout) -> bool:
    domain = samples.MODERATE if samples.states_its_elements(layout) else samples.WHOLE
    return not _refutation(_SQUARING, layout, domain)


def powers_by_squaring(families: Families) -> bool:
    """Whether repeated squaring gives the powers that multiplying from left to right does."""
    layout = layout_for(families, FLOAT64)
    return is_on_trial(layout) or _may_square(layout)


def modulus_of(families: Families) -> int | None:
    """The n of the innermost algebra, if it declares that it is the integers modulo n, and is."""
    n: int | None = families[-1].residues_modulo if families else None
    return None if n is None or modular_refutation(layout_for(families[-1:], INT64)) else n


def _not_worth_deriving(families: Families) -> set[Law]:
    """The laws of Lie algebras, lattices and groups, where a cheap law shows that it is none."""

    def obeys(wanted: Laws) -> bool:
        return all(decide(law, families) for law in wanted)

    left_out: set[Law] = set()
    if not obeys(laws.ALTERNATION):
        left_out.update(laws.SCALING_OF_FACTORS, laws.JACOBI)
    if not obeys(laws.IDEMPOTENT_MULTIPLICATION):
        left_out.update(laws.ABSORPTION)
    if obeys(laws.ANNIHILATION):
        left_out.update(laws.GROUP_INVERSES)
    return left_out


def candidate_laws(layout: Layout) -> Laws:
    """The declared laws, without those of an action if nothing acts on the algebra."""
    declared = declared_laws(layout)
    left_out = _not_worth_deriving(layout.families[:1]) if declared.if_proved else set()
    if weight_families(layout.families) == layout.families:
        left_out.update(laws.action)
    return Laws(tuple(law for law in declared if law not in left_out))


def laws_of(algebra: object) -> Laws:
    """The laws that operations may rely on for an algebra.

    Declared laws hold over the reals, and one that fails a quick test is left out. A nesting such
    as `Dual[Quaternion]` keeps those of the outer algebra's that are proved for it, and has those
    that `gt.assume` has added. The full check is `gentensor.testing.check_laws`.

    Args:
        algebra: An algebra or a scalar, or an element or a number that belongs to one.

    Returns:
        A set of laws, which `<=` compares with those in `gt.laws`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual, Quaternion
    >>> gt.laws.commutative_ring <= gt.laws_of(Dual)
    True
    >>> gt.laws.commutative_ring <= gt.laws_of(Dual[Quaternion])
    False
    """
    is_value = is_real(algebra) or is_element(algebra)
    layout = layout_for(families_of(algebra), FLOAT64) if is_value else layout_of(algebra)
    return _laws_of(layout) if is_on_trial(layout) else _laws_once(layout)


def _laws_of(layout: Layout) -> Laws:
    candidates = list(candidate_laws(layout) | assumed_laws(layout))
    if layout.families and layout.scalar.objects:
        candidates = [law for law in candidates if law in _OF_RINGS]
    return Laws(tuple(law for law in candidates if qualifies(Laws((law,)), layout)))


_laws_once = remembered(_laws_of)


def structure_constants(algebra: object) -> dict[tuple[int, int, int], Fraction]:
    """The multiplication table of an algebra whose product is bilinear.

    Args:
        algebra: The algebra. Its basis elements `e_0, e_1, ...` are in the order of its components.

    Returns:
        Each constant c in `e_i e_j = sum over k of c e_k` that is not 0, as a Fraction under the
        key `(i, j, k)`.

    Raises:
        AlgebraError: If the product is not bilinear, or the algebra has an integer field.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> {key: int(c) for key, c in sorted(gt.structure_constants(Complex).items())}
    {(0, 0, 0): 1, (0, 1, 1): 1, (1, 0, 1): 1, (1, 1, 0): -1}
    """
    layout = layout_of(algebra).over(FLOAT64)
    if layout.has_integers:
        raise AlgebraError(f"{describe(layout.families)} has an integer field, and so no table")
    graph = trace(
        lambda a, b: [layout.convert(layout.build(a) * layout.build(b))], layout.slot, layout.slot
    )
    if (table := bilinear_table(graph)) is None:
        raise AlgebraError(f"the product of {describe(layout.families)} is not bilinear")
    return {(i, j, k): constant for i, j, k, constant in table.entries}
