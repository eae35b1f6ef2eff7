"""The grades of an algebra, and the functions of elements that treat each grade as a whole.

An orthogonal map keeps each grade, the product, and the quadratic form of each grade. So it
commutes with any function that is made of those alone.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import NamedTuple, TypeAlias, cast

from gentensor.algebras.protocol import known_zeros, minimum, sqrt, unit_scale, where
from gentensor.algebras.protocol.families import Families, components_of, families_of
from gentensor.algebras.protocol.kinship import wholes
from gentensor.algebras.protocol.multiples import sum_of_multiples
from gentensor.algebras.protocol.nesting import layout_for, parse
from gentensor.algebras.protocol.subspaces import subspace
from gentensor.algebras.protocol.values import Value
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.graph import MOST_STEPS
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT64
from gentensor.nn._activations import logistic

Grades: TypeAlias = tuple[int, ...]

Triple: TypeAlias = tuple[int, int, int]
"""The grades of two factors, and of a part of their product."""


class Term(NamedTuple):
    """It adds `constant * x[left] * y[right]` to the field `name` of a product."""

    left: int
    right: int
    name: str
    constant: Fraction
    triple: Triple


@cache
def _grade_by_field(families: Families) -> dict[str, int]:
    """Those of the whole algebra. A real number is its own scalar part."""
    if not families:
        return {"": 0}
    whole = wholes(families)[0]
    return dict(zip(whole._names, whole.grades, strict=True))


def _fields(families: Families) -> tuple[str, ...]:
    return families[0]._names if families else ("",)


def _grade_by_component(families: Families) -> list[int]:
    return [_grade_by_field(families)[name] for name in _fields(families)]


@cache
def grades_in(layer: str, families: Families) -> Grades:
    """The grades that an algebra stores, in order. It must store each of them whole."""
    if not families:
        return (0,)
    layout, whole = layout_for(families, FLOAT64), wholes(families)[0]
    grades = getattr(whole, "grades", None)
    if not (isinstance(grades, Sequence) and len(grades) == len(whole._names)):
        raise AlgebraError(
            f"{layer} needs an algebra whose `grades` gives the grade of each field, as a Clifford "
            f"algebra's does; got {layout.bare}"
        )
    if layout.width != len(layout.fields) or len(families) > 1 or not layout.is_vector_space:
        raise AlgebraError(
            f"{layer} needs a gt.VectorSpace with one real in each field, got {layout.bare}"
        )
    present = sorted({*_grade_by_component(families)})
    for name, grade in _grade_by_field(families).items():
        if grade in present and name not in layout.fields:
            raise AlgebraError(
                f"{layer} takes whole grades, since a rotation mixes the fields of one; "
                f"{layout.bare} has a part of grade {grade} without {name}. Widen it to "
                f"{_with_grades(families, present)[0]}"
            )
    return tuple(present)


def _with_grades(families: Families, grades: Collection[int]) -> Families:
    if not families:
        return ()
    names = [name for name, grade in _grade_by_field(families).items() if grade in grades]
    return parse(subspace(wholes(families)[0], names))[0]


def terms_of(left: Families, right: Families) -> list[Term]:
    """Those of the product of two subspaces of one algebra."""
    if not left:
        return [Term(0, 0, "", Fraction(1), (0, 0, 0))]
    first, second = _grade_by_component(left), _grade_by_component(right)
    return [
        Term(i, j, name, constant, (first[i], second[j], _grade_by_field(left)[name]))
        for name, terms in known_zeros.product_terms(left[0], right[0]).items()
        for i, j, constant in terms
    ]


@cache
def check_product_size(left: Families, right: Families) -> None:
    """Refuse a product that no kernel could hold, since tracing it would take seconds."""
    count, most = len(terms_of(left, right)), MOST_STEPS // 2  # A term multiplies, and adds.
    if count > most:
        raise AlgebraError(
            f"GeometricProduct of {left[0]} and {right[0]} has {count:,} terms, and its kernel can "
            f"hold at most {most:,}; keep fewer grades of the input, with gt.project"
        )


def _element(families: Families, components: Sequence[object]) -> Value:
    element: Value = layout_for(families, FLOAT64).build(components)
    return element


def _by_grade(grades: Grades, weights: Value) -> dict[int, Node]:
    return dict(zip(grades, components_of(weights), strict=True))


def _parts(x: Value) -> dict[int, list[Node]]:
    parts = defaultdict(list)
    for grade, component in zip(_grade_by_component(families_of(x)), components_of(x), strict=True):
        parts[grade].append(component)
    return parts


def _scaled(x: Value, factors: dict[int, Node]) -> Value:
    families = families_of(x)
    pairs = zip(components_of(x), _grade_by_component(families), strict=True)
    return _element(families, [component * factors[grade] for component, grade in pairs])


def _form(families: Families, grade: int) -> list[Term]:
    """The terms of the scalar part of `reverse(x) * x`, for x of one grade."""
    part, sign = _with_grades(families, [grade]), (-1) ** (grade * (grade - 1) // 2)
    scalar_terms = (term for term in terms_of(part, part) if term.triple[2] == 0)
    return [term._replace(constant=sign * term.constant) for term in scalar_terms]


def _total(terms: Sequence[Term], x: Sequence[Node], y: Sequence[Node]) -> Node:
    products = ((term.constant, x[term.left] * y[term.right]) for term in terms)
    return cast(Node, sum_of_multiples(products))


@cache
def weighting(grades: Grades) -> Callable[[Value, Value], Value]:
    """Each grade of an element times its own weight, of a vector with one for each of `grades`."""

    def grade_product(x: Value, weights: Value) -> Value:
        return _scaled(x, _by_grade(grades, weights))

    return grade_product


def with_bias(x: Value, bias: Node) -> Value:
    """An element with a real added to its scalar part, which it gains if it has none."""
    given = dict(zip(_fields(families_of(x)), components_of(x), strict=True))
    families = _with_grades(families_of(x), {0, *_parts(x)})
    for name, grade in _grade_by_field(families).items():
        if grade == 0:
            given[name] = given[name] + bias if name in given else bias
    return _element(families, [given[name] for name in _fields(families)])


@cache
def multiplying(triples: tuple[Triple, ...]) -> Callable[[Value, Value, Value], Value]:
    """The product of two elements, with a weight on its terms for each of `triples`."""

    def geometric_product(x: Value, y: Value, weights: Value) -> Value:
        by_triple = dict(zip(triples, components_of(weights), strict=True))
        groups, sums = defaultdict(list), defaultdict(list)
        for term in terms_of(families_of(x), families_of(y)):
            groups[term.name, term.triple].append(term)
        for (name, triple), terms in groups.items():
            sums[name].append(by_triple[triple] * _total(terms, components_of(x), components_of(y)))
        families = _with_grades(families_of(x), {triple[2] for _, triple in groups} or {0})
        fields = [reduce(operator.add, sums.get(name, [0.0])) for name in _fields(families)]
        return _element(families, fields)

    return geometric_product


def _shrinking(form: Sequence[Term], part: Sequence[Node], share: Node, eps: Node) -> Node:
    """`1 / (1 + share * (size - 1))`. Large components are scaled down, so no square overflows."""
    if not form:
        return 1 / (1 - share + share * sqrt(eps))
    counted = [part[n] for n in sorted({term.left for term in form})]
    scale = minimum(unit_scale(plain_vector(len(counted))(*counted)), 1)
    scaled = [component * scale for component in part]
    square = abs(_total(form, scaled, scaled))
    is_null = square == 0  # Then the scaled eps may be all that is under the root, and underflow.
    root = sqrt(where(is_null, eps, square + eps * scale * scale))
    kept = where(is_null, 1, scale)
    factor: Node = kept / ((1 - share) * kept + share * root)
    return factor


@cache
def normalising(grades: Grades) -> Callable[[Value, Value, Node], Value]:
    """Each grade divided by a blend of 1 and its size. `shares` has one for each of `grades`."""

    def grade_norm(x: Value, shares: Value, eps: Node) -> Value:
        share = _by_grade(grades, shares)
        factors = {
            grade: _shrinking(_form(families_of(x), grade), part, share[grade], eps)
            for grade, part in _parts(x).items()
        }
        return _scaled(x, factors)

    return grade_norm


@cache
def gating(grades: Grades) -> Callable[[Value, Value, Value], Value]:
    """Each grade times the logistic function of an affine function of its invariant."""

    def grade_gate(x: Value, weights: Value, biases: Value) -> Value:
        weight, drives = _by_grade(grades, weights), _by_grade(grades, biases)
        parts = _parts(x)
        for grade, part in parts.items():
            if grade == 0:
                drives[grade] += weight[grade] * part[0]
            elif form := _form(families_of(x), grade):
                drives[grade] += weight[grade] * _total(form, part, part)
        return _scaled(x, {grade: logistic(drives[grade]) for grade in parts})

    return grade_gate
