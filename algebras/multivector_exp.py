"""The exponential of a multivector, or of a tensor of them."""

import itertools
import math
import operator
from collections.abc import Callable
from functools import cache

from gentensor.algebras import protocol as gt
from gentensor.algebras import screws
from gentensor.algebras.blades import Blades, G, Graded, algebra_of, generated
from gentensor.algebras.toolkit import (
    Value,
    carries_derivatives,
    holds_bounds,
    nesting_of,
    primal,
    with_derivatives,
)

_MOST_TRACED_SQUARINGS = 16
_MODERATE = 2**6
"""Up to this scaling, the exponential's series loses about as many ulps."""


def exp(given: G) -> G:
    """By a series. That loses digits as angles grow, so large ones go by a closed form."""
    if holds_bounds(given):
        raise gt.AlgebraError("a multivector has no `exp` over intervals")
    x: G = operator.mul(given, 1.0)
    if (closure := generated(algebra_of(x))) is not algebra_of(x):
        x = gt.project(x, closure)
    size = 1 / _halving_scale(x)
    can_turn = _is_over_reals(x) and any(closure.squares)
    if not can_turn or gt.upper_bound(size, if_traced=math.inf) <= _MODERATE:
        return _exp_by_series(x)
    closed = _exp_in_closed_form(x)
    applies = (size > _MODERATE) & gt.isfinite(primal(closed))
    huge = applies & (size > min(2**_MOST_TRACED_SQUARINGS, gt.epsilon(x) ** (-1 / 3)))
    series = _exp_by_series(gt.where(huge, 0, x))
    # While it is accurate the series gives the derivatives, as it has them in every direction.
    mended = gt.where(applies, series + _constant(closed - series), series)
    exponential: G = gt.where(huge, closed, mended)
    return exponential


def exp_in_one_step(x: G) -> G:
    """In a subspace that `screws.has_closed_form`."""
    return over_duals(screws.exp_of_subspace, x) if _is_over_reals(x) else exp(x)


def over_duals(function: Callable[[G], G], x: G) -> G:
    """A function of real coefficients, applied to dual numbers that are nested to any depth."""
    if not carries_derivatives(x):
        return function(x)
    result: G = with_derivatives(_extended(function), x)
    return result


@cache
def _extended(function: Callable[[G], G]) -> Callable[[G], G]:
    """`over_duals` as a function of the element alone."""

    def extended(x: G) -> G:
        return over_duals(function, x)

    return extended


def _exp_by_series(x: G) -> G:
    """The Taylor series of a small fraction of the element, squared back up."""
    scale = _halving_scale(x)
    bound = gt.upper_bound(1 / scale, if_traced=2**_MOST_TRACED_SQUARINGS)
    message = (
        "inside a mapped function, a multivector's exp takes sizes up to 2**14 only, except for "
        "a bivector's"
    )
    x = gt.require(operator.mul(x, scale), scale * bound >= 1, message, OverflowError)
    # Null generators and dual units are not scaled down, and each delays the series a term.
    delay = algebra_of(x).squares.count(0)
    delay += sum(map(carries_derivatives, nesting_of(x)[1:]))
    terms = next(n for n in itertools.count(1) if 2**n * math.factorial(n) * gt.epsilon(x) > 1)
    result = one_like(x)
    for n in reversed(range(1, terms + 1 + delay)):
        result = 1 + _commuting_product(x, result) / n
    for _ in range(int(math.log2(max(1, bound)))):
        result, scale = gt.where(scale < 1, _square(result), result), scale * 2
    return result


def _is_over_reals(x: Graded) -> bool:
    """Whether an element's or a tensor's coefficients are floats, with or without derivatives."""
    return gt.epsilon(x) > 0 and all(map(carries_derivatives, nesting_of(x)[1:]))


@gt.elementwise
def _commuting_product(a: G, b: G) -> G:
    """For factors that commute, half the terms of the product cancel."""
    return Blades.of(a).symmetric(Blades.of(b)).element(type(a)) if _is_over_reals(a) else a * b


@gt.elementwise
def _square(x: G) -> G:
    return Blades.of(x).squared().element(type(x)) if _is_over_reals(x) else x * x


@gt.elementwise
def _exp_in_closed_form(x: G) -> G:
    return over_duals(screws.exp, x)


@gt.elementwise
def _constant(x: G) -> G:
    """The value of x with no derivative. Rounding has none, and this one keeps every digit."""
    x, spacing = primal(x), gt.epsilon(x)
    scale = gt.unit_scale(x)
    constant: G = gt.round(x * scale / spacing) * spacing / scale
    return constant


@gt.elementwise
@gt.floating_point
def _halving_scale(x: Graded) -> Value:
    """A power of two, at most 1, that brings the sum of the components' sizes below 1/2."""
    size: Value = sum(map(gt.magnitude, Blades.of(primal(x)).body.parts.values()))
    return gt.where(size < math.inf, gt.minimum(gt.unit_scale(size) / 4, 1), 1)


@gt.elementwise
def one_like(x: G) -> G:
    one: G = gt.Algebra.__pow__(x, 0)  # type: ignore[type-var]
    return one
