"""Laws, and the named sets of them. Sets join with `|`.

A law is an equation. Its parameters say what it ranges over: `a`, `b` and `c` are any elements,
`u` is a non-zero element, `p` and `q` are elements of the `weight_algebra`, which act, `r` and `s`
are reals, and `zero` and `one` are the identities.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn

from gentensor.algebras.protocol.basics import abs2, conj, inverse
from gentensor.kernels.interning import cached_property

__all__ = [
    "Law",
    "Laws",
    "abelian_group",
    "action",
    "additive_group",
    "additive_monoid",
    "alternative_ring",
    "associative_addition",
    "associative_multiplication",
    "commutative_addition",
    "commutative_multiplication",
    "commutative_ring",
    "commutative_semiring",
    "derived",
    "distributive",
    "division_ring",
    "field",
    "group",
    "idempotent_addition",
    "inverses",
    "involution",
    "known",
    "lattice",
    "law",
    "lie_algebra",
    "monoid",
    "multiplicative_identities",
    "multiplicative_norm",
    "ring",
    "semiring",
    "vector_space",
]

_PARAMETERS = ("a", "b", "c", "u", "p", "q", "r", "s", "zero", "one")


@dataclass(frozen=True)
class Law:
    """One law: a name, and a function that returns the two sides of an equation.

    Iterating over a set of laws gives these. To state a law of your own, use `gt.laws.law`.

    Args:
        name: What reports call it.
        equation: The function.

    >>> import gentensor as gt
    >>> (law,) = gt.laws.commutative_addition
    >>> law.name, law.parameters, law.equation(2, 3)
    ('commutative addition', ('a', 'b'), (5, 5))
    """

    name: str
    equation: Callable[..., tuple[object, object]]

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names of the equation's parameters, which say what it ranges over."""
        return tuple(inspect.signature(self.equation).parameters)

    def _contents(self) -> tuple[object, ...]:
        return self.name, self.equation

    def __reduce__(self) -> tuple[object, ...]:
        """A known law stays the same object in another process."""
        is_known = _BY_NAME.get(self.name) is self
        return (_known_law, (self.name,)) if is_known else (Law, (self.name, self.equation))


@dataclass(frozen=True, eq=False)
class Laws:
    """A set of laws, which iterates in the order written.

    `a | b` joins two sets, and `a <= b` says that b includes every law of a. `in` takes a set, one
    law or a law's name. Take sets from `gt.laws`, or make one with `gt.laws.law`.

    Args:
        members: The laws.
        if_proved: Whether an algebra that declares the set has only those that can be proved for
            it, as with `gt.laws.derived`.

    >>> import gentensor as gt
    >>> (gt.laws.ring | gt.laws.commutative_multiplication) == gt.laws.commutative_ring
    True
    >>> gt.laws.ring <= gt.laws.field, "subtraction" in gt.laws.semiring
    (True, False)
    """

    members: tuple[Law, ...] = ()
    if_proved: bool = False

    def __or__(self, other: Laws) -> Laws:
        if not isinstance(other, Laws):
            return NotImplemented
        if self.if_proved or other.if_proved:
            raise TypeError(
                "gt.laws.derived cannot be joined with other laws; give it alone, or name the "
                "laws that the algebra has"
            )
        return Laws(tuple(dict.fromkeys(self.members + other.members)))

    def __add__(self, other: object) -> NoReturn:
        raise TypeError("sets of laws join with |, as in gt.laws.ring | gt.laws.involution")

    __and__ = __add__

    def __contains__(self, wanted: object) -> bool:
        if isinstance(wanted, Law):
            return wanted in self._set
        if isinstance(wanted, Laws):
            return wanted <= self
        return any(member.name == wanted for member in self)

    def __le__(self, other: Laws) -> bool:
        return self._set <= frozenset(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Laws) and self._set == other._set

    def __hash__(self) -> int:
        return hash(self._set)

    @cached_property
    def _set(self) -> frozenset[Law]:
        return frozenset(self.members)

    def _contents(self) -> tuple[object, ...]:
        return self.members, self.if_proved

    def __reduce__(self) -> tuple[object, ...]:
        return Laws, (self.members, self.if_proved)

    def __iter__(self) -> Iterator[Law]:
        return iter(self.members)

    def __repr__(self) -> str:
        return f"Laws({', '.join(member.name for member in self)})"


def law(name: str, equation: Callable[..., tuple[object, object]]) -> Laws:
    """A set of one law of your own, to declare in `laws=` or to pass to `check_laws`.

    Args:
        name: What reports call it.
        equation: A function that returns the two sides as a pair. The names of its parameters say
            what they range over: `a`, `b` and `c` are any elements, `u` is one that is not zero,
            `p` and `q` are elements of the `weight_algebra`, `r` and `s` are reals, and `zero` and
            `one` are the identities.

    Raises:
        ValueError: If a parameter has another name.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import check_laws
    >>> flexible = gt.laws.law("flexible", lambda a, b: ((a * b) * a, a * (b * a)))
    >>> check_laws(Complex, flexible).proved
    ('flexible',)
    """
    if not callable(equation):
        raise TypeError(f"law takes a name and then a function, got {name!r} and {equation!r}")
    member = Law(name, equation)
    if unknown := [name for name in member.parameters if name not in _PARAMETERS]:
        raise ValueError(f"a law's parameters are among {', '.join(_PARAMETERS)}; got {unknown[0]}")
    return Laws((member,))


associative_addition = law("associative addition", lambda a, b, c: ((a + b) + c, a + (b + c)))
"""`(a + b) + c = a + (b + c)`. It lets a sum be split into pieces that run at once."""
commutative_addition = law("commutative addition", lambda a, b: (a + b, b + a))
"""`a + b = b + a`."""
idempotent_addition = law("idempotent addition", lambda a: (a + a, a))
"""`a + a = a`, as for a maximum or a minimum. `gt.sparse.closure` needs it."""
additive_monoid = (
    associative_addition
    | commutative_addition
    | law("additive identity", lambda a, zero: (a + zero, a))
)
"""`+` is associative and commutative, and `a + zero = a`."""
additive_group = (
    additive_monoid
    | law("additive inverse", lambda a, zero: (a + -a, zero))
    | law("subtraction", lambda a, b: (a - b, a + -b))
)
"""An additive monoid with negation: `a + -a = zero`, and `a - b = a + -b`."""
vector_space = (
    additive_group
    | law("associative scaling", lambda r, s, a: (r * (s * a), (r * s) * a))
    | law("scaling by one", lambda a: (1 * a, a))
    | law("scaling a sum", lambda r, a, b: (r * (a + b), r * a + r * b))
    | law("scaling by a sum", lambda r, s, a: ((r + s) * a, r * a + s * a))
)
"""An additive group that reals scale.

For reals r and s, `r * (s * a) = (r * s) * a`, `1 * a = a`, `r * (a + b) = r * a + r * b` and `(r +
s) * a = r * a + s * a`.
"""

associative_multiplication = law(
    "associative multiplication", lambda a, b, c: ((a * b) * c, a * (b * c))
)
"""`(a * b) * c = a * (b * c)`. It lets a long product be regrouped."""
commutative_multiplication = law("commutative multiplication", lambda a, b: (a * b, b * a))
"""`a * b = b * a`."""
distributive = law("left distributivity", lambda a, b, c: (a * (b + c), a * b + a * c)) | law(
    "right distributivity", lambda a, b, c: ((a + b) * c, a * c + b * c)
)
"""`a * (b + c) = a * b + a * c`, and `(a + b) * c = a * c + b * c`."""
_OF_ONE = law("left multiplicative identity", lambda a, one: (one * a, a)) | law(
    "right multiplicative identity", lambda a, one: (a * one, a)
)
ANNIHILATION = law("left annihilation", lambda a, zero: (zero * a, zero)) | law(
    "right annihilation", lambda a, zero: (a * zero, zero)
)
multiplicative_identities = _OF_ONE | ANNIHILATION
"""`one * a = a * one = a`, and `zero * a = a * zero = zero`."""

semiring = additive_monoid | multiplicative_identities | distributive | associative_multiplication
"""An additive monoid, and an associative `*` that distributes and has both identities.

It needs no subtraction, and is what makes matrix products associative.

>>> import gentensor as gt
>>> from gentensor.algebras import Interval, MinPlus
>>> gt.laws.semiring <= gt.laws_of(MinPlus), gt.laws.semiring <= gt.laws_of(Interval)
(True, False)
"""
commutative_semiring = semiring | commutative_multiplication
"""A semiring whose `*` commutes."""
ring = additive_group | semiring
"""A semiring with negation and subtraction. Its `*` need not commute.

>>> import gentensor as gt
>>> from gentensor.algebras import MinPlus, Quaternion
>>> gt.laws.ring <= gt.laws_of(Quaternion), gt.laws.ring <= gt.laws_of(MinPlus)
(True, False)
"""
commutative_ring = ring | commutative_multiplication
"""A ring whose `*` commutes."""
alternative_ring = (
    additive_group
    | multiplicative_identities
    | distributive
    | law("left alternativity", lambda a, b: ((a * a) * b, a * (a * b)))
    | law("right alternativity", lambda a, b: ((a * b) * b, a * (b * b)))
)
"""A ring, except that `*` need not be associative, as that of the octonions is not.

Only `(a * a) * b = a * (a * b)` and `(a * b) * b = a * (b * b)` are promised.
"""
inverses = (
    law("left inverse", lambda u, one: (inverse(u) * u, one))
    | law("right inverse", lambda u, one: (u * inverse(u), one))
    | law("division", lambda a, u: ((a / u) * u, a))
)
"""For each u but `zero`, `inverse(u) * u = u * inverse(u) = one`, and `(a / u) * u = a`."""
division_ring = ring | inverses
"""A ring in which each element but `zero` has an inverse, as among the quaternions."""
field = division_ring | commutative_multiplication
"""A division ring whose `*` commutes.

>>> import gentensor as gt
>>> from gentensor.algebras import Mod
>>> gt.laws.field <= gt.laws_of(Mod(7)), gt.laws.field <= gt.laws_of(Mod(6))
(True, False)
"""

involution = (
    law("double conjugate", lambda a: (conj(conj(a)), a))
    | law("conjugate of a sum", lambda a, b: (conj(a + b), conj(a) + conj(b)))
    | law("conjugate of a product", lambda a, b: (conj(a * b), conj(b) * conj(a)))
)
"""`conj` undoes itself and keeps sums, and `conj(a * b) = conj(b) * conj(a)`."""
multiplicative_norm = law("multiplicative norm", lambda a, b: (abs2(a * b), abs2(a) * abs2(b)))
"""`abs2(a * b) = abs2(a) * abs2(b)`."""
action = (
    law("action of a product", lambda p, q, a: ((p * q) * a, p * (q * a)))
    | law("action of one", lambda p, a: (p**0 * a, a))
    | law("action on a sum", lambda p, a, b: (p * (a + b), p * a + p * b))
)
"""Elements of the `weight_algebra` act from the left, as quaternions do on trivectors.

For weights p and q, `(p * q) * a = p * (q * a)`, `p**0 * a = a` and `p * (a + b) = p * a + p * b`.
"""

GROUP_INVERSES = (
    law("left group inverse", lambda a, one: (inverse(a) * a, one))
    | law("right group inverse", lambda a, one: (a * inverse(a), one))
    | law("group division", lambda a, b: ((a / b) * b, a))
)
monoid = associative_multiplication | _OF_ONE
"""An associative `*` with the identity `one`. It says nothing of `+` or `zero`."""
group = monoid | GROUP_INVERSES
"""A monoid in which every element has an `inverse`. A ring is none, as its zero has no inverse."""
abelian_group = group | commutative_multiplication
"""A group whose `*` commutes."""

ALTERNATION = law("alternating multiplication", lambda a, zero: (a * a, zero))
SCALING_OF_FACTORS = law("scaling a left factor", lambda r, a, b: ((r * a) * b, r * (a * b))) | law(
    "scaling a right factor", lambda r, a, b: (a * (r * b), r * (a * b))
)
# Neither side is `zero`, so that the sides show how large a rounding error may be.
JACOBI = law("Jacobi identity", lambda a, b, c: (a * (b * c), (a * b) * c + b * (a * c)))
lie_algebra = vector_space | distributive | SCALING_OF_FACTORS | ALTERNATION | JACOBI
"""A vector space whose `*` is a bracket: bilinear, alternating, and with Jacobi's identity."""

IDEMPOTENT_MULTIPLICATION = law("idempotent multiplication", lambda a: (a * a, a))
ABSORPTION = law("absorption of a product", lambda a, b: (a + a * b, a)) | law(
    "absorption of a sum", lambda a, b: (a * (a + b), a)
)
lattice = (
    associative_addition
    | commutative_addition
    | idempotent_addition
    | associative_multiplication
    | commutative_multiplication
    | IDEMPOTENT_MULTIPLICATION
    | ABSORPTION
)
"""`+` is the join and `*` the meet. It needs neither `zero` nor `one`, and need not distribute."""

known = (
    field
    | alternative_ring
    | vector_space
    | idempotent_addition
    | involution
    | multiplicative_norm
    | action
    | group
    | lie_algebra
    | lattice
)
"""Every law of the named sets, which `discover_laws` tries. It is not meant to be declared."""
derived = Laws(known.members, if_proved=True)
"""As an algebra's `laws=`: those of the known laws that can be proved for it.

Only a law whose two sides are polynomials can be. It cannot be joined with other sets.

>>> import gentensor as gt
>>> class Pair(gt.VectorSpace, laws=gt.laws.derived):
...     a: gt.Scalar
...     b: gt.Scalar
...     one = (1, 1)
...     def __mul__(self, other):
...         return Pair(self.a * other.a, self.b * other.b)
>>> gt.laws.commutative_ring <= gt.laws_of(Pair)
True
"""

_BY_NAME = {member.name: member for member in known}


def _known_law(name: str) -> Law:
    return _BY_NAME[name]


def _document_sets() -> None:
    """Let `help` list the laws of each named set. It cannot see the strings above."""
    for name in __all__:
        if isinstance(named := globals()[name], Laws) and not named.if_proved:
            members = "".join(f"    - {member.name}\n" for member in named)
            vars(named)["__doc__"] = f"The laws of `{name}`:\n\n{members}\n    {Laws.__doc__}"


_document_sets()
