"""Which laws an algebra has: those declared, and for a nesting those that can be proved."""

from __future__ import annotations

from functools import cache
from typing import Any

from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.algebra import (
    Algebra,
    Families,
    align,
    components_of,
    families_of,
    identity_element,
    is_real,
)
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import layout_for, parse
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.graph import trace
from gentensor.kernels.nodes import Node, cast
from gentensor.kernels.polynomials import expand
from gentensor.kernels.scalars import FLOAT64

_OF_REALS = laws.field | laws.vector_space | laws.involution | laws.multiplicative_norm


def sides(law: Law, families: Families, values: dict[str, Any]) -> list[Any]:
    """Both sides of a law, given a value for each of its variables."""
    identities = {n: identity_element(families, n) for n in law.parameters if n in ("zero", "one")}
    return align(*law.equation(**values, **identities))


def variables(law: Law, families: Families) -> dict[str, Families]:
    """The algebra that each variable of a law ranges over."""
    names = [name for name in law.parameters if name not in ("zero", "one")]
    return {name: () if name in ("r", "s") else families for name in names}


@cache
def decide(law: Law, families: Families) -> bool | None:
    """Whether a law holds over the reals, by exact expansion. None if it is not polynomial."""
    layouts = {name: layout_for(own, FLOAT64) for name, own in variables(law, families).items()}

    def both_sides(*vectors: list[Node]) -> list[list[Node]]:
        pairs = zip(layouts.items(), vectors, strict=True)
        values = {name: layout.build(vector) for (name, layout), vector in pairs}
        return [
            [cast(c, FLOAT64) for c in components_of(side)] for side in sides(law, families, values)
        ]

    try:
        expanded = expand(trace(both_sides, *(layout.slot for layout in layouts.values())))
    except (AlgebraError, TraceError):
        return None
    return None if expanded is None else expanded[0] == expanded[1]


def declared_laws(families: Families) -> Laws:
    return (families[0]._laws or Laws()) if families else _OF_REALS


def holds(wanted: Laws, families: Families) -> bool:
    """Whether an algebra may be relied on for these laws."""
    if len(families) <= 1 and wanted <= declared_laws(families):
        return True
    return all(decide(law, families) for law in wanted)


def laws_of(algebra: Any) -> Laws:
    """The laws of an algebra, or of the algebra that an element or a number belongs to.

    Declared laws hold over the reals. A nesting such as `Dual[Quaternion]` keeps those of the
    outer algebra's that are proved for it.
    """
    is_value = is_real(algebra) or isinstance(algebra, Algebra)
    families = families_of(algebra) if is_value else parse(algebra)[0]
    return Laws(tuple(law for law in declared_laws(families) if holds(Laws((law,)), families)))
