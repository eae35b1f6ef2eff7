"""Which laws an algebra has: those declared, and for a nesting those that can be proved."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from itertools import count
from typing import Any

from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import (
    Families,
    align,
    components_of,
    describe,
    families_of,
    identity_element,
    is_real,
)
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import layout_for, layout_of, parse, weight_families
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.graph import trace
from gentensor.kernels.linearity import bilinear_table
from gentensor.kernels.nodes import Node, cast
from gentensor.kernels.polynomials import expand, where_unequal
from gentensor.kernels.scalars import FLOAT64

_OF_REALS = laws.field | laws.vector_space | laws.involution | laws.multiplicative_norm
_OF_RINGS = laws.commutative_ring | laws.alternative_ring | laws.involution


def sides(law: Law, families: Families, values: dict[str, Any]) -> list[Any]:
    """Both sides of a law, given a value for each of its variables."""
    identities = {n: identity_element(families, n) for n in law.parameters if n in ("zero", "one")}
    pair = law.equation(**values, **identities)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"the law {law.name!r} must return its two sides, as in `(a * b, b * a)`")
    return align(*pair)


def variables(law: Law, families: Families) -> dict[str, Families]:
    """The algebra that each variable of a law ranges over."""
    names = [name for name in law.parameters if name not in ("zero", "one")]
    special = {"r": (), "s": (), "p": weight_families(families), "q": weight_families(families)}
    return {name: special.get(name, families) for name in names}


@cache
def _verdict(law: Law, families: Families) -> bool | dict[str, Any] | None:
    """True, or a counterexample. None if the law is not polynomial."""
    layouts = {name: layout_for(own, FLOAT64) for name, own in variables(law, families).items()}

    def elements(vectors: Iterable[list[Any]]) -> dict[str, Any]:
        pairs = zip(layouts.items(), vectors, strict=True)
        return {name: layout.build(vector) for (name, layout), vector in pairs}

    def both_sides(*vectors: list[Node]) -> list[list[Node]]:
        found = sides(law, families, elements(vectors))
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


def decide(law: Law, families: Families) -> bool | None:
    """Whether a law holds over the reals, by exact expansion. None if it is not polynomial."""
    if len(families) > 1 and families[-1].scalar is not None:
        # An identity between ring operations carries over from the reals to any commutative ring.
        commutes = laws.commutative_ring <= declared_laws(families[-1:])
        return (commutes and law in _OF_RINGS and decide(law, families[:-1])) or None
    verdict = _verdict(law, families)
    return None if verdict is None else verdict is True


def counterexample(law: Law, families: Families) -> dict[str, Any]:
    """Small whole values for the variables of a law that `decide` has refuted."""
    verdict = _verdict(law, families)
    assert isinstance(verdict, dict)
    return dict(verdict)


def declared_laws(families: Families) -> Laws:
    return (families[0]._laws or Laws()) if families else _OF_REALS


def holds(wanted: Laws, families: Families) -> bool:
    """Whether an algebra may be relied on for these laws."""
    declared = declared_laws(families)
    if len(families) <= 1 and not declared.if_proved and wanted <= declared:
        return True
    return all(decide(law, families) for law in wanted)


def laws_of(algebra: Any) -> Laws:
    """The laws of an algebra, or of the algebra that an element or a number belongs to.

    Declared laws hold over the reals. A nesting such as `Dual[Quaternion]` keeps those of the
    outer algebra's that are proved for it.
    """
    is_value = is_real(algebra) or isinstance(algebra, Algebra)
    families, scalar = (families_of(algebra), None) if is_value else parse(algebra)
    candidates = declared_laws(families)
    if scalar and scalar.objects:
        own = scalar.objects.algebra.laws
        if not families:
            return own  # type: ignore[no-any-return]
        candidates = Laws(
            tuple(law for law in candidates if law in _OF_RINGS and laws.commutative_ring <= own)
        )
    acts = weight_families(families) != families
    relevant = (law for law in candidates if acts or law not in laws.action)
    return Laws(tuple(law for law in relevant if holds(Laws((law,)), families)))


def structure_constants(algebra: Any) -> dict[tuple[int, int, int], Fraction]:
    """For a bilinear product, each non-zero c in `e_i e_j = sum of c e_k`, by (i, j, k)."""
    layout = layout_of(algebra).over(FLOAT64)
    graph = trace(
        lambda a, b: [layout.convert(layout.build(a) * layout.build(b))], layout.slot, layout.slot
    )
    if (table := bilinear_table(graph)) is None:
        raise AlgebraError(f"the product of {describe(layout.families)} is not bilinear")
    return {(i, j, k): constant for i, j, k, constant in table.entries}
