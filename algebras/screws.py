"""The exponential of a bivector in closed form, which keeps a rotor's size at any angle."""

import itertools
import math

from gentensor.algebras import protocol as gt
from gentensor.algebras.blades import Blades, G, Graded, blade_product, choose, commute, half
from gentensor.algebras.toolkit import Condition, Value, as_traced
from gentensor.algebras.unknown_slopes import both, doubt, doubted
from gentensor.algebras.versors import MOST_GENERATORS

_LEAST_SQUARE = 2.0**-6
"""A bivector of size 1 with a smaller square is nearly null, and its planes are ill defined."""


def _cosh_and_sinh(x: Blades, weight: int = 1) -> tuple[Value, Blades]:
    """For an x whose square acts as a scalar, which is `weight` times its own scalar part."""
    scale = gt.minimum(gt.unit_scale(x.body.largest), 1)
    x = x * scale
    square = weight * x.dot(x) + 0 * scale
    size = gt.sqrt(abs(square))
    angle = size / scale
    growth = gt.exp(angle)
    even = gt.where(square < 0, gt.cos(angle), (growth + 1 / growth) / 2)
    odd = gt.where(square < 0, gt.sin(angle), (growth - 1 / growth) / 2) / size

    terms = next(n for n in range(1, 100) if math.factorial(2 * n) * gt.epsilon(scale) > 1)
    square = square / scale / scale
    even_series: Value = 1
    odd_series: Value = 1
    for n in range(2 * terms, 0, -2):
        even_series = 1 + square * even_series / (n * (n - 1))
        odd_series = 1 + square * odd_series / (n * (n + 1))
    return gt.where(angle < 1, even_series, even), x * gt.where(angle < 1, odd_series / scale, odd)


def _by_planes(x: Blades, square: Blades, scale: Value) -> Blades:
    """A bivector is the sum of two that commute and square to scalars, unless those are equal."""
    q, wedge = square.scalar, square.without(0)
    product = wedge.dot(wedge)
    gap = gt.where(q < 0, -1, 1) * gt.sqrt(q * q - product)
    cube, nothing = x.symmetric(wedge), Blades(x.squares, {})
    lesser = choose(square.is_zero, nothing, (cube - x * (product / (q + gap))) / (2 * gap))
    (c1, s1), (c2, s2) = (_cosh_and_sinh(plane / scale) for plane in (x - lesser, lesser))
    # A null x has no planes. These terms of its series are 0, but their derivatives are not.
    rest = choose(square.is_zero, (wedge / 2 + cube / 6 / scale) / scale / scale, nothing)
    return s1.symmetric(s2) + s1 * c2 + s2 * c1 + c1 * c2 + rest


def _by_halves(bivector: Blades, wedge: Blades) -> Blades:
    """Two angles of about one size are better taken as their sum and their difference."""
    result, unit = Blades(bivector.squares, {}), wedge / gt.sqrt(wedge.dot(wedge))
    for side in (unit, -unit):
        # Each further projection clears away what rounding left of the other, larger half.
        even, odd = _cosh_and_sinh(half(half(half(bivector, side), side), side), weight=2)
        result = result + (side + 1) * (even / 2) + odd
    return result


@gt.floating_point
def exp(element: G) -> G:
    """Of a scalar plus a bivector, or plus anything that squares to a scalar. Otherwise NaN.

    A derivative that leads away from such elements is NaN too. Only the first derivatives at an
    element that squares to a scalar hold in every direction.
    """
    whole = Blades.of(element)
    scale = gt.unit_scale(whole.without(0).body.largest)
    x = whole.without(0) * scale
    square = x.squared() + 0 * scale
    result, is_simple = _by_planes(x, square, scale), square.without(0).is_zero
    has_planes: Condition = False
    if 4 <= len(x.squares) <= MOST_GENERATORS:
        q, wedge = square.scalar, square.grades(4)
        has_planes = x.without(2).is_zero & (q * q + abs(wedge.dot(wedge)) > _LEAST_SQUARE**2)
        if any(space.dot(space) > 0 for space in x.basis(4)):
            halves = _by_halves(whole.grades(2), wedge)
            result = choose(4 * wedge.dot(wedge) > q * q, halves, result)
    root = gt.exp(whole.scalar / 2)  # Its square may vanish where the result does not.
    splits, strays = (doubt(scale, b.parts.values()) for b in (square.without(0), x.without(2)))
    mark = gt.where(is_simple, both(gt.where(has_planes, strays, splits), splits), strays)
    fields = gt.fields_of((result * root * root).element(type(element)))
    parts = [as_traced(part, like=root) for part in fields]
    marked = type(element)(*doubted(parts, mark, gt.fields_of(element)))
    exponential: G = gt.where(is_simple | has_planes, marked, math.nan)
    return exponential


def _squares_to_scalar(algebra: type[Graded]) -> bool:
    """Whether every element of a subspace does, once its own scalar part is taken away."""
    pairs = itertools.combinations(filter(None, algebra.blades), 2)
    return not any(commute(a, b) and blade_product(a, b, algebra.squares)[0] for a, b in pairs)


def has_closed_form(algebra: type[Graded]) -> bool:
    """Whether `exp_of_subspace` takes the elements of a subspace."""
    has_planes = len(algebra.squares) <= MOST_GENERATORS and {*map(len, algebra.blades)} <= {0, 2}
    return has_planes or _squares_to_scalar(algebra)


def _near_null(bivector: Blades) -> Blades:
    """cosh B + sinh B as series in B * B = q + W, where q and the scalar W * W are small."""
    square = bivector.squared()
    q, wedge = square.scalar, square.grades(4)
    w, spacing = wedge.dot(wedge), gt.epsilon(bivector.largest)
    terms = next(n for n in range(1, 100) if math.factorial(2 * n) * spacing > 2**n)

    def series(shift: int) -> Blades:
        a: Value = 1
        b: Value = 0
        for n in range(2 * terms + shift, shift, -2):
            a, b = 1 + (q * a + w * b) / (n * (n - 1)), (a + q * b) / (n * (n - 1))
        return wedge * b + a

    return series(0) + bivector.times(series(1), 2)


def _of_bivector(bivector: Blades) -> Blades:
    if not bivector.body.parts:
        return _near_null(bivector)
    scale = gt.unit_scale(bivector.body.largest)
    x = bivector * scale
    square = x.squared() + 0 * scale
    q, wedge = square.scalar, square.grades(4)
    result = _by_planes(x, square, scale)
    if any(space.dot(space) > 0 for space in x.basis(4)):
        result = choose(4 * wedge.dot(wedge) > q * q, _by_halves(bivector, wedge), result)
    reach = gt.maximum(abs(q), gt.sqrt(abs(wedge.dot(wedge)))) / scale / scale
    return choose(reach < 1, _near_null(bivector), result)


@gt.floating_point
def exp_of_subspace(element: G) -> G:
    """Where the subspace `has_closed_form`. Derivatives of every order are right."""
    whole = Blades.of(element)
    x = whole.without(0)
    if not x.body.parts and _squares_to_scalar(type(element)):
        result = x + 1
    elif _squares_to_scalar(type(element)):
        even, odd = _cosh_and_sinh(x)
        result = odd + even
    else:
        result = _of_bivector(x)
    if () in whole.parts:
        root = gt.exp(whole.scalar / 2)  # Its square may vanish where the result does not.
        result = result * root * root
    return result.element(type(element))
