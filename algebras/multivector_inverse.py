"""The inverse of a multivector, or of a tensor of them."""

import itertools
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from numbers import Rational

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.blades import (
    CONJUGATED,
    REVERSED,
    Blades,
    G,
    Graded,
    algebra_of,
    blade_product,
    generated,
)
from gentensor.algebras.composition import commuting, value_scale
from gentensor.algebras.toolkit import Value

_MOST_STABLE = 4
"""With more generators, products of involutions cancel too much for floats."""

_MOST_BY_INVOLUTIONS = 6


def negated(x: G, *grades: int) -> G:
    pairs = zip(x.blades, gt.fields_of(x), strict=True)
    return type(x)(*[-c if len(blade) in grades else c for blade, c in pairs])


@cache
def _negation(*grades: int) -> Callable[[G], G]:
    return gt.elementwise(lambda x: negated(x, *grades))


@gt.elementwise
def _scalar_part(x: Graded) -> Value:
    return commuting(x, Blades.of(x).scalar)


@gt.elementwise
def _scaled(x: G, other: Graded) -> G:
    """x times the power of two that brings the other near 1, in x's own scalar."""
    scaled: G = x * value_scale(Blades.of(other).body.element(type(other)))
    return scaled


@cache
def simple_involution(algebra: type[Graded]) -> tuple[int, ...] | None:
    """The grades to negate in any x of a subspace, so that its product with x is a scalar."""
    if not any(blade_product(b, b, algebra.squares)[0] for b in algebra.blades):
        return None
    for grades in (REVERSED, CONJUGATED):
        pairs = itertools.combinations(algebra.blades, 2)
        products = (blade_product(a, b, algebra.squares) for a, b in pairs)
        if all(len(blade) in grades for sign, blade in products if sign):
            return grades
    return None


def inverse_in_one_step(given: G) -> G:
    """In a subspace with a `simple_involution`, such as the vectors. The inverse stays in it."""
    x = _scaled(given, given)
    adjugate = negated(x, *simple_involution(type(x)) or ())
    unscaled: G = adjugate / commuting(x, Blades.of(x).dot(Blades.of(adjugate)))
    return _scaled(unscaled, given)


def _adjugate(x: G, generators: int) -> G:
    """By products of involutions (Hitzer and Sangwine 2017; Acus and Dargys 2018)."""
    reverse: Callable[[G], G] = _negation(*REVERSED)
    if generators == _MOST_BY_INVOLUTIONS:
        h = x * reverse(x)
        g = _negation(4)(h)
        second = _negation(4)(g * _negation(1, 4, 5)(g * g))
        return reverse(x) * (h * _negation(1, 4, 5)(h * h) + second + second)
    adjugate = gt.conj(x)
    if generators in (3, 4):
        adjugate = adjugate * _negation(3, 4)(x * adjugate)
    elif generators == 5:
        adjugate = adjugate * reverse(x * adjugate)
        adjugate = adjugate * _negation(1, 4)(x * adjugate)
    return adjugate


def _exact_adjugate(x: G, generators: int) -> G:
    """By the Faddeev-LeVerrier recurrence (Shirokov 2021), which only exact numbers survive."""
    if not all(isinstance(c, Rational) for c in gt.fields_of(x)):
        raise gt.AlgebraError(
            f"with {generators} generators, a multivector has an inverse only as a tensor or with "
            "real coefficients; take it outside the mapped function"
        )
    degree, adjugate = 2 ** ((generators + 1) // 2), x**0
    for k in range(1, degree):
        product = x * adjugate
        adjugate = product - _scalar_part(product) * Fraction(degree, k)
    return adjugate


def inverse(given: G) -> G:
    """With many generators a tensor solves a linear system, and an element computes exactly."""
    algebra = algebra_of(given)
    closure, generators = generated(algebra), len(algebra.squares)
    if closure is not algebra:
        given = gt.project(given, closure)
    parts = gt.fields_of(given) if closure is type(given) else ()
    if generators > _MOST_STABLE and not parts:
        return gt.inverse_by_solving(given)
    if generators > _MOST_STABLE and any(isinstance(c, float | np.floating) for c in parts):
        exact = inverse(closure(*(Fraction(float(c)) for c in parts)))
        rounded: G = closure(*map(float, gt.fields_of(exact)))
        return rounded
    x = _scaled(given, given)
    adjugate = (_adjugate if generators <= _MOST_BY_INVOLUTIONS else _exact_adjugate)(x, generators)
    unscaled: G = adjugate / _scalar_part(x * adjugate)
    return _scaled(unscaled, given)
