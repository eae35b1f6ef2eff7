"""Clifford (geometric) algebras."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras import screws, versors
from gentensor.algebras.blades import Blade, Blades, blade_product
from gentensor.algebras.composition import commuting, value_scale
from gentensor.algebras.tabled import Constants, Tabled, multiply
from gentensor.algebras.toolkit import (
    Value,
    carries_derivatives,
    holds_bounds,
    nesting_of,
    primal,
    with_derivatives,
)

MOST_GENERATORS = 6
_MOST_TRACED_SQUARINGS = 16
_MODERATE = 2**6
"""Up to this scaling, the exponential's series loses about as many ulps."""

M = TypeVar("M", bound="Multivector")
T = TypeVar("T")


def _constants(
    blades: list[Blade], squares: Sequence[int], keep: Callable[..., bool] | None = None
) -> Constants:
    """The products of blades. `keep` picks among them by the grades of factors and result."""
    places = {b: n for n, b in enumerate(blades)}
    constants = {}
    for (i, a), (j, b) in itertools.product(enumerate(blades), repeat=2):
        sign, blade = blade_product(a, b, tuple(squares))
        if sign and (keep is None or keep(len(a), len(b), len(blade))):
            constants[i, j, places[blade]] = sign
    return constants


class Multivector(Tabled[gt.Scalar]):
    """The base of `Clifford(p, q, r)`. `conj` is Clifford's, which negates grades 1, 2, 5, 6."""

    squares: ClassVar[tuple[int, ...]]
    blades: ClassVar[list[Blade]]

    def conj(self) -> Self:
        return _negated(self, 1, 2, 5, 6)

    @gt.staged
    def __pow__(self, exponent: Any) -> Self:
        if not hasattr(exponent, "__index__"):
            raise gt.AlgebraError(f"a multivector's exponent must be an integer, got {exponent!r}")
        if exponent < 0:
            power: Self = gt.inverse(self) ** -exponent
            return power
        if exponent < 2:
            return +self if exponent else _one(self)
        half: Self = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    @gt.staged
    def inverse(self) -> Self:
        """By products of involutions (Hitzer and Sangwine 2017; Acus and Dargys 2018).

        Beyond four generators those cancel too much for floats. A tensor then solves a linear
        system, and an element computes exactly.
        """
        algebra = getattr(self, "algebra", type(self))
        generators = len(algebra.squares)
        parts = gt.fields_of(self) if algebra is type(self) else ()
        if generators > 4 and not parts:
            return gt.inverse_by_solving(self)
        if generators > 4 and any(isinstance(c, float | np.floating) for c in parts):
            exact = algebra(*(Fraction(float(c)) for c in parts)).inverse()
            return algebra(*map(float, gt.fields_of(exact)))
        x = _scaled(self, self)
        if generators == 6:
            h = x * reverse(x)
            g = _negation(4)(h)
            second = _negation(4)(g * _negation(1, 4, 5)(g * g))
            adjugate = reverse(x) * (h * _negation(1, 4, 5)(h * h) + second + second)
        else:
            adjugate = gt.conj(x)
            if generators in (3, 4):
                adjugate = adjugate * _negation(3, 4)(x * adjugate)
            elif generators == 5:
                adjugate = adjugate * reverse(x * adjugate)
                adjugate = adjugate * _negation(1, 4)(x * adjugate)
        unscaled: Self = adjugate / _scalar_part(x * adjugate)
        return _scaled(unscaled, self)

    @gt.staged
    def exp(self) -> Self:
        """By a series. That loses digits as angles grow, so large ones go by a closed form."""
        if holds_bounds(self):
            raise gt.AlgebraError("a multivector has no `exp` over intervals")
        x: Self = operator.mul(self, 1.0)
        size = 1 / _halving_scale(x)
        can_turn = _is_over_reals(x) and any(getattr(x, "algebra", x).squares)
        if not can_turn or gt.upper_bound(size, if_traced=math.inf) <= _MODERATE:
            return _exp_by_series(x)
        closed = _exp_in_closed_form(x)
        applies = (size > _MODERATE) & gt.isfinite(primal(closed))
        huge = applies & (size > min(2**_MOST_TRACED_SQUARINGS, gt.epsilon(x) ** (-1 / 3)))
        series = _exp_by_series(gt.where(huge, 0, x))
        # While it is accurate the series gives the derivatives, as it has them in every direction.
        mended = gt.where(applies, series + _constant(closed - series), series)
        exponential: Self = gt.where(huge, closed, mended)
        return exponential

    def normalize(self) -> Self:
        """The unit versor: x over the root of `x * reverse(x)`, or of its negative. 0 gives 0."""
        return _over_duals(versors.normalize, self)

    def sqrt(self) -> Self:
        """Of a rotor or a motor: the one that moves half as far."""
        return _over_duals(versors.sqrt, self)

    def log(self) -> Self:
        """Of a rotor or a motor: the least bivector whose exponential it is."""
        return _over_duals(versors.log, self)


def _over_duals(function: Callable[[M], M], x: M) -> M:
    """A function of real coefficients, applied to dual numbers that are nested to any depth."""
    if not carries_derivatives(x):
        return function(x)
    result: M = with_derivatives(_extended(function), x)
    return result


@cache
def _extended(function: Callable[[M], M]) -> Callable[[M], M]:
    """`_over_duals` as a function of the element alone."""

    def extended(x: M) -> M:
        return _over_duals(function, x)

    return extended


def _exp_by_series(x: M) -> M:
    """The Taylor series of a small fraction of the element, squared back up."""
    scale = _halving_scale(x)
    bound = gt.upper_bound(1 / scale, if_traced=2**_MOST_TRACED_SQUARINGS)
    message = (
        "inside a mapped function, a multivector's exp takes sizes up to 2**14 only, except for "
        "a bivector's"
    )
    x = gt.require(operator.mul(x, scale), scale * bound >= 1, message, OverflowError)
    # Null generators and dual units are not scaled down, and each delays the series a term.
    delay = getattr(x, "algebra", x).squares.count(0)
    delay += sum(map(carries_derivatives, nesting_of(x)[1:]))
    terms = next(n for n in itertools.count(1) if 2**n * math.factorial(n) * gt.epsilon(x) > 1)
    result = _one(x)
    for n in reversed(range(1, terms + 1 + delay)):
        result = 1 + _commuting_product(x, result) / n
    for _ in range(int(math.log2(max(1, bound)))):
        result, scale = gt.where(scale < 1, _square(result), result), scale * 2
    return result


def _is_over_reals(x: Multivector) -> bool:
    """Whether an element's or a tensor's coefficients are floats, with or without derivatives."""
    return gt.epsilon(x) > 0 and all(map(carries_derivatives, nesting_of(x)[1:]))


@gt.elementwise
def _commuting_product(a: M, b: M) -> M:
    """For factors that commute, half the terms of the product cancel."""
    return Blades.of(a).symmetric(Blades.of(b)).element(type(a)) if _is_over_reals(a) else a * b


@gt.elementwise
def _square(x: M) -> M:
    return Blades.of(x).squared().element(type(x)) if _is_over_reals(x) else x * x


@gt.elementwise
def _exp_in_closed_form(x: M) -> M:
    return _over_duals(screws.exp, x)


@gt.elementwise
def _constant(x: M) -> M:
    """The value of x with no derivative. Rounding has none, and this one keeps every digit."""
    x, spacing = primal(x), gt.epsilon(x)
    scale = gt.unit_scale(x)
    constant: M = gt.round(x * scale / spacing) * spacing / scale
    return constant


def _parts(x: object) -> Iterable[tuple[Blade, Value]]:
    if not isinstance(x, Multivector):
        raise gt.AlgebraError(f"expected an element of a Clifford algebra, got {type(x).__name__}")
    return zip(x.blades, gt.fields_of(x), strict=True)


def _negated(x: T, *grades: int) -> T:
    return type(x)(*[-c if len(blade) in grades else c for blade, c in _parts(x)])


@cache
def _negation(*grades: int) -> Callable[[T], T]:
    return gt.elementwise(lambda x: _negated(x, *grades))


@gt.elementwise
def _scalar_part(x: Multivector) -> Value:
    return commuting(x, Blades.of(x).scalar)


@gt.elementwise
def _one(x: M) -> M:
    return gt.Algebra.__pow__(x, 0)


@gt.elementwise
def _without_null_blades(x: M) -> M:
    return type(x)(*[c if all(x.squares[n - 1] for n in blade) else 0 for blade, c in _parts(x)])


@gt.elementwise
def _scaled(x: M, other: Multivector) -> M:
    """x times the power of two that brings the other near 1, in x's own scalar."""
    scaled: M = x * value_scale(_without_null_blades(other))
    return scaled


@gt.elementwise
@gt.floating_point
def _halving_scale(x: Multivector) -> Value:
    """A power of two, at most 1, that brings the sum of the components' sizes below 1/2."""
    size: Value = sum(gt.magnitude(c) for _, c in _parts(_without_null_blades(primal(x))))
    return gt.where(size < math.inf, gt.minimum(gt.unit_scale(size) / 4, 1), 1)


@gt.factory
def _clifford(p: int, q: int, r: int) -> type[Multivector]:
    generators = range(1, p + q + r + 1)
    words = [b for n in range(len(generators) + 1) for b in itertools.combinations(generators, n)]
    commutes = gt.laws.commutative_multiplication if len(generators) < 2 else gt.laws.ring

    class Clifford(
        Multivector[gt.Scalar],
        laws=gt.laws.ring | gt.laws.vector_space | gt.laws.involution | commutes,
    ):
        __annotations__ = {f"e{''.join(map(str, b))}" if b else "s": gt.Scalar for b in words}
        squares, blades = (1,) * p + (-1,) * q + (0,) * r, words
        constants = _constants(blades, squares)
        one = (1, *[0] * (len(words) - 1))

    Clifford.__name__ = f"Clifford({p}, {q}, {r})" if r else f"Clifford({p}, {q})"
    return Clifford


def Clifford(p: int, q: int = 0, r: int = 0) -> Any:  # noqa: N802
    """The algebra whose generators square to +1 (p of them), then to -1 (q), then to 0 (r).

    Its fields are the blades by grade and then by index: s, e1, e2, e3, e12, e13, e23, e123.
    """
    if not all(hasattr(n, "__index__") and n >= 0 for n in (p, q, r)):
        raise gt.AlgebraError(f"Clifford takes three counts of generators, got {p!r}, {q!r}, {r!r}")
    if p + q + r > MOST_GENERATORS:
        raise gt.AlgebraError(
            f"Clifford({p}, {q}, {r}) has {p + q + r} generators, and at most {MOST_GENERATORS} "
            "compile in reasonable time"
        )
    return _clifford(*map(operator.index, (p, q, r)))


@gt.elementwise
def reverse(x: object, /) -> Any:
    """A multivector with the generators of each blade in the opposite order."""
    return _negated(x, 2, 3, 6)


@cache
def _selection(k: int) -> Callable[[T], T]:
    return gt.elementwise(lambda x: type(x)(*[c if len(b) == k else 0 for b, c in _parts(x)]))


def grade(x: object, k: int, /) -> Any:
    """The part of a multivector that has grade k."""
    return _selection(operator.index(k))(x)


_PRODUCTS: dict[str, Callable[[int, int, int], bool]] = {
    "outer": lambda a, b, result: result == a + b,
    "left": lambda a, b, result: result == b - a,
    "right": lambda a, b, result: result == a - b,
}


@cache
def _graded_constants(algebra: type[Multivector], kind: str) -> Constants:
    return _constants(algebra.blades, algebra.squares, _PRODUCTS[kind])


def _graded_product(kind: str, a: object, b: object) -> Multivector:
    if not isinstance(a, Multivector) or type(a) is not type(b):
        raise gt.AlgebraError(
            f"expected two elements of one Clifford algebra, got {type(a).__name__} and "
            f"{type(b).__name__}"
        )
    return multiply(_graded_constants(type(a), kind), a, b)


@gt.elementwise
def outer_product(a: object, b: object, /) -> Any:
    """The wedge product of multivectors: the parts of `a * b` whose grades add."""
    return _graded_product("outer", a, b)


@gt.elementwise
def left_contraction(a: object, b: object, /) -> Any:
    """The parts of `a * b` whose grade is b's less a's."""
    return _graded_product("left", a, b)


@gt.elementwise
def right_contraction(a: object, b: object, /) -> Any:
    """The parts of `a * b` whose grade is a's less b's."""
    return _graded_product("right", a, b)


@gt.elementwise
def dual(x: Any, /) -> Any:
    """`x * inverse(I)`, for the pseudoscalar I.

    With null generators I has no inverse, and they count as squaring to +1 here.
    """
    parts, last = [c for _, c in _parts(x)], len(x.blades) - 1
    constants = _constants(x.blades, [square or 1 for square in x.squares])
    signs = [constants[n, last, last - n] * constants[last, last, 0] for n in range(last + 1)]
    return type(x)(*[c if sign > 0 else -c for c, sign in zip(parts, signs, strict=True)][::-1])
