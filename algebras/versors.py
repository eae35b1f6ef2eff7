"""Unit versors, and the roots and logarithms of rotors and motors.

With up to five generators a 4-vector squares to a scalar. So a scalar plus a 4-vector, a *Study
number*, computes like a complex, dual or split-complex number. Such are `x * reverse(x)` for a
versor x, the square of a bivector B, and cosh B, which is exp B without its bivector part.
"""

import math
import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce

from gentensor.algebras import protocol as gt
from gentensor.algebras.blades import Blades, G, Graded, choose, half
from gentensor.algebras.toolkit import (
    Condition,
    Value,
    as_traced,
    is_real,
    kind_of,
    pi,
    stored_epsilon,
)

MOST_GENERATORS = 5
"""With more, the square of a 4-vector need not be a scalar."""

_ROUNDING = 16
"""A sum of products that is below this many ulps of its terms is taken for 0."""

_REFINEMENTS = 4
"""Each doubles the digits of a root that six or more generators leave approximate."""

_HALVINGS = 8
_SERIES_RADIUS = 0.006
"""After the halvings, `(1 - cosh) / 2` is below this for any rotor that floats can hold."""


def _roots(study: Blades) -> tuple[Blades, Blades, Value]:
    """A Study number's principal root, the inverse of that, and its norm. NaN if it has no root."""
    a, vector = study.scalar, study.grades(4)
    square = vector.dot(vector)
    norm = gt.sqrt(a * a - square)
    scalar = gt.sqrt(gt.where(a < 0, -square / (norm - a), norm + a) / 2)
    scalar = gt.where(scalar > 0, scalar, math.nan)
    vector = vector / (2 * scalar)
    return vector + scalar, (-vector + scalar) / norm, norm


def _is_zero(x: Graded) -> Condition:
    is_zero: Condition = x == 0
    return is_zero


def _all_of(conditions: Iterable[Condition]) -> Condition:
    return reduce(operator.and_, conditions)


def _is_finite(x: Blades) -> Condition:
    return _all_of(gt.isfinite(c) for c in x.parts.values())


def _is_negligible(error: Blades, x: Blades) -> Condition:
    """Whether it is within half the digits of x, whose body is near 1. Null blades may be large."""
    tolerance, size = math.sqrt(stored_epsilon(x.largest)), gt.maximum(x.largest, 1)
    small = (abs(c) <= tolerance * size ** x.null_generators(b) for b, c in error.parts.items())
    return _all_of([True, *small])


def _is_null(study: Blades, x: Blades) -> Condition:
    """Whether a Study number made of products of x's coefficients divides 0, within rounding."""
    a, vector = study.scalar, study.grades(4)
    square = vector.dot(vector)
    noise = _ROUNDING * gt.epsilon(a) * x.body.largest**2
    return abs(a * a - square) <= noise * (abs(a) + gt.sqrt(abs(square)))


def _near_one(name: str, x: Graded) -> tuple[Blades, Value]:
    """x times a power of two that brings its body near 1, and that power."""
    blades = Blades.of(x)
    if stranger := [c for c in blades.parts.values() if not is_real(c)]:
        raise gt.AlgebraError(
            f"a multivector has `{name}` only over reals and dual numbers, "
            f"not {kind_of(stranger[0])}"
        )
    zero = as_traced(0, like=blades.largest)  # A subspace may have no body at all.
    scale = gt.unit_scale(blades.body.largest if blades.body.parts else zero)
    return blades * scale, scale


@gt.floating_point
def normalize(x: G) -> G:
    """x over the root of whichever of `x * reverse(x)` and its negative has one."""
    scaled, _ = _near_one("normalize", x)
    square = scaled.times(scaled.reverse(), 0, 1, 4, 5, 8)
    if () not in square.parts:
        square += as_traced(0, like=scaled.largest)
    study = square.grades(0, 4) * gt.where(square.scalar < 0, -1, 1)
    factor = _roots(study)[1]
    is_versor = _is_negligible(square.grades(1, 5, 8), scaled) & ~_is_null(study, scaled)
    if len(x.squares) > MOST_GENERATORS:
        for _ in range(_REFINEMENTS):
            rest = factor.times(study, 0, 4, 8).times(factor, 0, 4, 8)
            factor = factor.times(_roots(rest)[1], 0, 4, 8)
        is_versor &= _is_negligible(rest - 1, scaled)
    unit = gt.where(_is_zero(x), 0, (factor * scaled).element(type(x)))
    message = (
        "normalize takes a multivector x for which x * reverse(x) is a scalar plus a 4-vector, is "
        "not null, and has a root with one sign or the other. gt.sign gives a Euclidean size of 1"
    )
    holds = (is_versor & (factor.scalar > 0)) | (_is_zero(x)) | ~gt.isfinite(x)
    checked: G = gt.require(unit, holds, message)
    return checked


def _most_negative(bivectors: list[Blades]) -> Blades:
    """The first of those with the least square."""
    best = bivectors[0]
    for bivector in bivectors[1:]:
        best = choose(bivector.dot(bivector) < best.dot(best), bivector, best)
    return best


def _unit_plane(bivector: Blades) -> Blades:
    """The multiple of a bivector, by a Study number, that squares to -1."""
    return bivector.times(_roots(-bivector.times(bivector, 0, 4))[1], 2)


def _plane_in_half(bivector: Blades, unit: Blades) -> Blades:
    """The J with `J * J = -(1 + unit) / 2`: along the bivector's `half`, or any if that is 0."""
    part = half(bivector, unit)
    part = half(part * gt.unit_scale(part.largest), unit)  # It may have been only rounding errors.
    any_plane = _most_negative([half(plane, unit) for plane in bivector.basis(2)])
    part = choose(part.largest > 1 / _ROUNDING, part, any_plane)
    return part / gt.sqrt(-2 * part.dot(part))


def _plane_apart(bivector: Blades) -> Blades:
    """A plane of rotation at right angles to a translation or a boost, or any if there is none."""
    any_plane = _most_negative(bivector.basis(2)) * (1 + 0 * bivector.largest)
    direction = (bivector * gt.unit_scale(bivector.largest)).without_null_generators()
    complements = [
        Blades(bivector.squares, direction.times(space, 2).parts) for space in bivector.basis(4)
    ]
    if not complements:
        return any_plane
    best = _most_negative(complements)
    return choose(best.dot(best) < -gt.epsilon(bivector.largest), best, any_plane)


def _turns_with(plane: Blades, flip: Blades, rotor: Blades) -> Condition:
    """Whether a bivector J commutes with the rotor, and exp(pi J) is the flip."""
    commutator = plane.times(rotor.grades(2), 2) / rotor.largest
    return _is_negligible(commutator + (plane.times(plane, 0, 4) * 2 + 1 - flip), plane + 1)


def _turn(rotor: Blades) -> tuple[Blades, Blades]:
    """A bivector J that commutes with a rotor, and exp(pi J), which takes the rotor away from -1.

    Near -1 the formulas for a root and a logarithm cancel, and at -1 a plane has to be chosen.
    Where a 4-vector U squares to 1, the rotor is a sum of two halves, its products with
    `(1 + U) / 2` and `(1 - U) / 2`, and each may be near -1 by itself.
    """
    a, bivector, vector = rotor.scalar, rotor.grades(2), rotor.grades(4)
    nothing, one = Blades(rotor.squares, {}), rotor.number(1)
    if not bivector.body.parts:
        return nothing, rotor.number(gt.where(a > 0, 1, math.nan))
    scaled = bivector * gt.unit_scale(bivector.body.largest)
    square = -scaled.times(scaled, 0, 4)
    is_noise = (bivector.body.largest < _ROUNDING * gt.epsilon(a)) & (
        _ROUNDING * bivector.body.largest < bivector.largest
    )
    own = _unit_plane(_unit_plane(scaled))  # The second pass mends the first's cancellation.
    has_its_own = _turns_with(own, -one, rotor) & ~_is_null(square, scaled) & ~is_noise
    plane = _unit_plane(choose(has_its_own, own, _plane_apart(bivector)))
    whole = a < -0.5
    plane, flip = choose(whole, plane, nothing), choose(whole, -one, one)
    if not any(space.dot(space) > 0 for space in rotor.basis(4)):
        return plane, flip

    wedge = square.grades(4)
    turns = whole & (square.scalar > math.sqrt(gt.epsilon(a))) & ~is_noise
    both = turns & (4 * wedge.dot(wedge) > square.scalar**2)
    single = ~whole & (vector.dot(vector) > (a + 0.75) ** 2)
    unit = choose(both, wedge, -vector)
    unit = unit / gt.sqrt(unit.dot(unit))
    halves = _plane_in_half(bivector, unit) + choose(both, _plane_in_half(bivector, -unit), nothing)
    return choose(both | single, halves, plane), choose(single, -unit, flip)


def _angle_over_sine(cosine: Blades) -> Blades:
    """t / sin t from cos t, or the same of the hyperbolic functions, for a Study number.

    It halves the angle, and then sums a series, so that no angle is a special case.
    """
    factor = cosine.number(1)
    for _ in range(_HALVINGS):
        cosine, inverse, _ = _roots((cosine + 1) / 2)
        factor = factor.times(inverse, 0, 4)
    terms = math.ceil(math.log(gt.epsilon(cosine.scalar), _SERIES_RADIUS))
    haversine, total = (-cosine + 1) / 2, cosine.number(1)
    for n in range(terms, 0, -1):
        total = haversine.times(total, 0, 4) * Fraction(2 * n, 2 * n + 1) + 1
    return factor.times(total, 0, 4)


def _with_all(x: Blades, *grades: int) -> Blades:
    """Those grades of x, with a zero for each blade of theirs that a subspace lacks."""
    zero = as_traced(0, like=x.largest)
    blades = [blade for grade in grades for unit in x.basis(grade) for blade in unit.parts]
    return Blades(x.squares, {blade: x.parts.get(blade, zero) for blade in blades})


def _of_rotor(name: str, x: G, formula: Callable[..., Blades], is_exempt: Condition) -> G:
    """A function of an even x, which is `size * flip * rotor / scale`. The factors commute."""
    if len(x.squares) > MOST_GENERATORS:
        raise gt.AlgebraError(
            f"a multivector has `{name}` with at most {MOST_GENERATORS} generators, and "
            f"{type(x).__name__} has {len(x.squares)}"
        )
    scaled, scale = _near_one(name, x)
    even = _with_all(scaled, 0, 2, 4)
    square = even.times(even.reverse(), 0, 4)
    size, inverse, _ = _roots(square)
    rotor = inverse * even
    stray = scaled.without(0, 2, 4) + square.antisymmetric(even)
    is_rotor = _is_negligible(stray, scaled) & ~_is_null(square, even) & (size.scalar > 0)

    plane, flip = _turn(rotor)
    result = formula(size, scale, plane, flip, flip * rotor)
    exists = _turns_with(plane, flip, rotor) & _is_finite(result)

    is_exempt = is_exempt | ~gt.isfinite(x)
    message = (
        f"a multivector's {name} takes a rotor or a motor, or a positive multiple of one: an even "
        "x for which x * reverse(x) is positive. Use gt.normalize on one that has drifted"
    )
    element = gt.require(result.element(type(x)), is_rotor | is_exempt, message)
    message = (
        f"this rotor has no {name}, or none that rounding leaves half the digits of. Try its "
        "negative, which moves things in the same way"
    )
    checked: G = gt.require(element, exists | ~is_rotor | is_exempt, message)
    return checked


def _root(size: Blades, scale: Value, plane: Blades, flip: Blades, rotor: Blades) -> Blades:
    halfway = _roots((rotor.grades(0, 4) + 1) * 2)[1] * (rotor + 1)
    return _roots(size)[0] * (((flip + 1) / 2 + plane) * halfway) / gt.sqrt(scale)


def _logarithm(size: Blades, scale: Value, plane: Blades, flip: Blades, rotor: Blades) -> Blades:
    bivector = rotor.grades(2).times(_angle_over_sine(rotor.grades(0, 4)), 2) + plane * pi()
    norm = _roots(size)[2]
    phase = size.grades(4) / norm * _angle_over_sine(size.number(size.scalar / norm)).scalar
    return bivector + phase + (gt.log(norm) - gt.log(scale))


@gt.floating_point
def sqrt(x: G) -> G:
    """The rotor that moves half as far."""
    root: G = gt.where(_is_zero(x), 0, _of_rotor("sqrt", x, _root, _is_zero(x)))
    return root


@gt.floating_point
def log(x: G) -> G:
    """The least bivector whose exponential is the rotor, plus the logarithm of its size."""
    return _of_rotor("log", x, _logarithm, is_exempt=False)
