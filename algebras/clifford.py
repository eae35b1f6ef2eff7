"""Clifford (geometric) algebras, and the functions of their elements."""

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from gentensor.algebras import protocol as gt
from gentensor.algebras.blades import Blade, Blades, blade_product, name_of
from gentensor.algebras.multivectors import Multivector, operands, product
from gentensor.algebras.tabled import Constants, Tabled
from gentensor.algebras.toolkit import kind_of, whole_of

MOST_GENERATORS = 8
"""They give 256 components, which is as many as an algebra may have."""


def _constants(blades: list[Blade], squares: Sequence[int]) -> Constants:
    places = {b: n for n, b in enumerate(blades)}
    constants = {}
    for (i, a), (j, b) in itertools.product(enumerate(blades), repeat=2):
        sign, blade = blade_product(a, b, tuple(squares))
        if sign:
            constants[i, j, places[blade]] = sign
    return constants


@gt.factory
def _clifford(p: int, q: int, r: int) -> type[Multivector]:
    generators = range(1, p + q + r + 1)
    words = [b for n in range(len(generators) + 1) for b in itertools.combinations(generators, n)]
    commutes = gt.laws.commutative_multiplication if len(generators) < 2 else gt.laws.ring

    class Clifford(
        Multivector[gt.Scalar],
        Tabled[gt.Scalar],
        laws=gt.laws.ring | gt.laws.vector_space | gt.laws.involution | commutes,
    ):
        __annotations__ = {name_of(blade): gt.Scalar for blade in words}
        squares, blades, grades = (1,) * p + (-1,) * q + (0,) * r, words, tuple(map(len, words))
        constants = _constants(blades, squares)
        one = (1, *[0] * (len(words) - 1))
        subspace_base = Multivector

    Clifford.__name__ = f"Clifford({p}, {q}, {r})" if r else f"Clifford({p}, {q})"
    return Clifford


def Clifford(p: int, q: int = 0, r: int = 0) -> Any:  # noqa: N802
    """The Clifford, or geometric, algebra of a signature. Its elements are multivectors.

    Its fields are the blades, by grade and then by index: with three generators, they are s, e1,
    e2, e3, e12, e13, e23 and e123. `Clifford(...).graded(*k)` is the subspace of some grades, which
    stores and multiplies only those.

    `*` is the geometric product. `^`, `|` and `&` are the outer, inner and regressive products, and
    `~` is the reverse. `conj` is Clifford's conjugate, which negates the grades 1, 2, 5 and 6.

    Args:
        p: How many generators square to +1. They come first.
        q: How many square to -1.
        r: How many square to 0. They come last.

    Raises:
        AlgebraError: For more than 8 generators in all.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Clifford
    >>> e = gt.basis(Clifford(3))
    >>> (e["e1"] + 2 * e["e2"]) * e["e2"]
    2 + 1*e12
    """
    if not all(hasattr(n, "__index__") and n >= 0 for n in (p, q, r)):
        raise gt.AlgebraError(f"Clifford takes three counts of generators, got {p!r}, {q!r}, {r!r}")
    if p + q + r > MOST_GENERATORS:
        raise gt.AlgebraError(
            f"Clifford({p}, {q}, {r}) has {p + q + r} generators, and at most {MOST_GENERATORS} "
            "fit in an algebra"
        )
    return _clifford(*map(operator.index, (p, q, r)))


def _multivector(x: object) -> Multivector:
    if not isinstance(x, Multivector):
        raise gt.AlgebraError(f"expected an element of a Clifford algebra, got {kind_of(x)}")
    return x


@gt.elementwise
def reverse(x: object, /) -> Any:
    """`~x`: a multivector with the generators of each blade in the opposite order.

    That negates the grades 2, 3, 6 and 7. The reverse of a rotor is its inverse.

    Args:
        x: A multivector, or a tensor of them.

    >>> from gentensor.algebras import Clifford, reverse
    >>> reverse(Clifford(2)(1, 2, 3, 4))
    1 + 2*e1 + 3*e2 - 4*e12
    """
    return ~_multivector(x)


@cache
def _selection(k: int) -> Callable[[object], object]:
    def grade(x: object) -> object:
        part = Blades.of(element := _multivector(x)).grades(k)
        return part.element(type(element)) if whole_of(x) is type(x) else part.least(x)

    return gt.elementwise(grade)


def grade(x: object, k: int, /) -> Any:
    """The part of a multivector that has one grade.

    Args:
        x: A multivector, or a tensor of them. An element of a whole Clifford algebra stays in it,
            and one of a subspace keeps only the fields of that grade.
        k: The grade: 0 for the scalar, 1 for the vector, and so on.

    >>> from gentensor.algebras import Clifford, grade
    >>> grade(Clifford(2)(1, 2, 3, 4), 1)
    2*e1 + 3*e2
    """
    return _selection(operator.index(k))(x)


@gt.elementwise
def outer_product(a: object, b: object, /) -> Any:
    """`a ^ b`, the wedge product of multivectors: the parts of `a * b` whose grades add.

    Args:
        a: A multivector, a real, or a tensor of those.
        b: Another, of the same Clifford algebra.

    >>> from gentensor.algebras import Clifford, outer_product
    >>> Vector = Clifford(2).graded(1)
    >>> outer_product(Vector(2, 0), Vector(1, 3))  # The area that they span.
    6*e12
    """
    return product(Blades.outer, a, b)


@gt.elementwise
def inner_product(a: object, b: object, /) -> Any:
    """`a | b`: the parts of `a * b` whose grade is the difference of a's and b's, either way.

    Args:
        a: A multivector, a real, or a tensor of those. A scalar part scales the other operand.
        b: Another, of the same Clifford algebra.

    >>> from gentensor.algebras import Clifford, inner_product
    >>> Vector = Clifford(3).graded(1)
    >>> inner_product(Vector(1, 2, 0), Vector(3, 1, 5))
    5
    """
    return product(Blades.inner, a, b)


@gt.elementwise
def regressive_product(a: object, b: object, /) -> Any:
    """`a & b`, the join: the outer product of the operands' complements, complemented back.

    The complement of a blade is the one that it wedges with to give the pseudoscalar. So the join
    does not depend on the metric, and the pseudoscalar is its identity.

    Args:
        a: A multivector, a real, or a tensor of those.
        b: Another, of the same Clifford algebra.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Clifford, regressive_product
    >>> e = gt.basis(Clifford(3))
    >>> regressive_product(e["e12"], e["e23"])
    1*e2
    """
    return product(Blades.regressive, a, b)


@gt.elementwise
def left_contraction(a: object, b: object, /) -> Any:
    """The parts of `a * b` whose grade is b's less a's. It is 0 where a's grade is the higher.

    Args:
        a: A multivector, a real, or a tensor of those.
        b: Another, of the same Clifford algebra.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Clifford, left_contraction
    >>> e = gt.basis(Clifford(2))
    >>> left_contraction(e["e1"], e["e12"]), left_contraction(e["e12"], e["e1"])
    (1*e2, 0)
    """
    return product(Blades.left_contraction, a, b)


@gt.elementwise
def right_contraction(a: object, b: object, /) -> Any:
    """The parts of `a * b` whose grade is a's less b's. It is 0 where b's grade is the higher.

    Args:
        a: A multivector, a real, or a tensor of those.
        b: Another, of the same Clifford algebra.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Clifford, right_contraction
    >>> e = gt.basis(Clifford(2))
    >>> right_contraction(e["e12"], e["e2"]), right_contraction(e["e2"], e["e12"])
    (1*e1, 0)
    """
    return product(Blades.right_contraction, a, b)


@gt.elementwise
def sandwich(v: object, x: object, /) -> Any:
    """`v * x * reverse(v)`, in the subspace of the grades that the algebra of x has.

    It is just that product. It does not divide by `v * reverse(v)`, and puts in no sign for an odd
    v. So a rotor or a motor moves x, and a unit vector reflects a vector in its own line.

    Args:
        v: A multivector or a tensor of them, usually a unit versor.
        x: Another, of the same Clifford algebra.

    >>> from gentensor.algebras import Clifford, sandwich
    >>> Plane = Clifford(2)
    >>> sandwich(Plane.graded(0, 2)(1, -1), Plane.graded(1)(1, 0))
    2*e2
    """
    whole, (versor, moved) = operands(v, x)
    grades = {*map(len, moved.parts)}
    return (versor * moved).times(versor.reverse(), *grades).element(whole.graded(*grades))


@gt.elementwise
def dual(x: object, /) -> Any:
    """`x * inverse(I)`, for the pseudoscalar I. For dual numbers, see the class `Dual`.

    With null generators I has no inverse, and they count as squaring to +1 here.

    Args:
        x: A multivector, or a tensor of them.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Clifford, dual
    >>> dual(gt.basis(Clifford(3))["e12"])  # The normal of a plane.
    1*e3
    """
    return Blades.of(_multivector(x)).dual().least(x)
