"""Which laws an algebra is held to, and why any other that it declares is left out."""

from __future__ import annotations

import math
from typing import NamedTuple

from gentensor.algebras.protocol import laws, proofs
from gentensor.algebras.protocol.families import describe
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import Layout, layout_for

_OF_SIZES = laws.inverses | laws.GROUP_INVERSES | laws.multiplicative_norm
"""These need sums of squares that do not vanish: `Complex[GF(5)]` is no field."""
_OF_SCALING = Laws(tuple(law for law in laws.vector_space if law not in laws.additive_group))
_OF_COMMUTING_SCALARS = laws.alternative_ring | laws.involution | laws.action
"""With the laws of rings, these are what a commutative ring passes on without declaring them."""


class Claims(NamedTuple):
    laws: tuple[Law, ...]
    """The laws to check."""
    unchecked: dict[str, str]
    """The reason for each declared law that is not among them."""
    inherited: tuple[Law, ...] = ()
    """Those of `laws` that a nesting has only if its scalar has the operations for them."""
    over_reals: tuple[Law, ...] = ()
    """Declared laws that a nesting need not have. The bare algebra must."""


def _declared(layout: Layout) -> tuple[Law, ...]:
    """What the outermost algebra says of itself, and what is assumed.

    Of derived laws, it has those that are proved over the reals.
    """
    candidates = proofs.candidate_laws(layout)
    if proofs.declared_laws(layout).if_proved:
        proved = (law for law in candidates if proofs.decide(law, layout.families[:1]))
        candidates = Laws(tuple(proved))
    return (candidates | proofs.assumed_laws(layout)).members


def _scalar_of(layout: Layout) -> Layout | None:
    """The S of `A[S]`, unless that is a number."""
    if layout.families and (len(layout.families) > 1 or layout.scalar.objects):
        return layout_for(layout.families[1:], layout.scalar)
    return None


def _carries_over(law: Law, layout: Layout, own: Laws) -> bool:
    """Whether a law of both A and S, whose laws are `own`, is owed by A[S]."""
    if law in _OF_SIZES:
        return False
    if "zero" in law.parameters and not all(map(math.isfinite, layout.families[0].zero or ())):
        return False  # The laws of S say nothing of an infinity: inf + Dual(0, 1) keeps its 1.
    if laws.commutative_ring <= own:
        return True
    if not layout.families[0]._scales:  # Its methods may use any operation in any order.
        return laws.commutative_semiring <= own
    if law in laws.additive_group | laws.idempotent_addition | _OF_SCALING:
        return True
    return law in laws.commutative_ring and laws.additive_monoid | laws.distributive <= own


def _of_nesting(layout: Layout, scalar: Layout) -> Claims:
    own = Laws(claims_of(scalar, None).laws)
    implied = own | _OF_COMMUTING_SCALARS if laws.commutative_ring <= own else own
    name = describe(scalar.families) if scalar.families else repr(scalar)
    checked, inherited, over_reals, unchecked = [], [], [], {}
    assumed = proofs.assumed_laws(layout)
    for law in _declared(layout):
        if law in assumed or (not layout.scalar.objects and proofs.decide(law, layout.families)):
            checked.append(law)
        elif law not in implied:
            over_reals.append(law)
            unchecked[law.name] = f"{name} is not known to have this law"
        elif _carries_over(law, layout, own):
            checked.append(law)
            inherited.append(law)
        else:
            over_reals.append(law)
            unchecked[law.name] = f"it need not carry over from {name} to a nesting"
    return Claims(tuple(checked), unchecked, tuple(inherited), tuple(over_reals))


def claims_of(layout: Layout, given: Laws | None) -> Claims:
    """The laws that were given, or else those that the algebra declares."""
    if given is not None:
        derived = proofs.declared_laws(layout).if_proved
        left_out = [] if derived else [law for law in _declared(layout) if law not in given]
        return Claims(given.members, {law.name: "it is not among those given" for law in left_out})
    scalar = _scalar_of(layout)
    return Claims(_declared(layout), {}) if scalar is None else _of_nesting(layout, scalar)
