"""Huge and null multivectors, dual numbers with huge slopes, and quaternions beside a cut."""

import cmath
import math

import numpy as np
import pytest
import scipy.linalg

import gentensor as gt
from gentensor.algebras import Clifford, Complex, Dual, Interval, Quaternion, contains, slerp
from tests.algebras.test_versors import assert_near, by_matrix, of_grades, row, table

SPACETIME = (1, 3, 0)


def over_duals(algebra, *parts):
    """An element with dual coefficients, from a row for each of their components."""
    fields = np.stack(parts, -1).tolist()
    nested = len(parts) > 2
    return algebra(*(Dual(Dual(*c[:2]), Dual(*c[2:])) if nested else Dual(*c) for c in fields))


def slope_of_exp(signature, point, change):
    matrices = (np.tensordot(x, table(signature), 1) for x in (point, change))
    return scipy.linalg.expm_frechet(*matrices)[1][0]


@pytest.mark.parametrize("parts", [{"e12": 20, "e34": 20}, {"s": -800, "e1": 600}], ids=str)
def test_exp_of_equal_planes_and_of_a_vanishing_factor(parts):
    point = row(SPACETIME, **parts)
    found = gt.fields_of(gt.exp(Clifford(*SPACETIME)(*point)))
    assert_near(np.array(found), by_matrix(scipy.linalg.expm, SPACETIME, [point])[0])


def test_slopes_of_exp_at_two_huge_planes_are_right_or_nan(rng):
    point, change = row(SPACETIME, e12=1, e34=1e5), rng.normal(size=16)
    within = change * of_grades(SPACETIME, 0, 2)
    found = gt.fields_of(gt.exp(over_duals(Clifford(*SPACETIME), point, within)))
    assert_near(np.array([c.eps for c in found]), slope_of_exp(SPACETIME, point, within), 1e-8)
    found = gt.fields_of(gt.exp(over_duals(Clifford(*SPACETIME), point, change)))
    assert all(math.isfinite(c.re) and math.isnan(c.eps) for c in found)


def test_slopes_of_exp_at_a_huge_null_element(rng):
    """The square of x is 0, so the series of the derivative ends with `x d x / 6`."""
    point, change = row(SPACETIME, e12=1e5, e23=1e5), rng.normal(size=16)
    x, d = (np.tensordot(part, table(SPACETIME), 1) for part in (point, change))
    found = gt.fields_of(gt.exp(over_duals(Clifford(*SPACETIME), point, change)))
    assert_near(np.array([c.eps for c in found]), (d + (x @ d + d @ x) / 2 + x @ d @ x / 6)[0])


def test_second_derivatives_of_a_huge_exp_are_right_or_nan():
    signature = (3, 0, 0)
    point, plane, axis = (row(signature, **part) for part in ({"e12": 1e6}, {"e12": 1}, {"e3": 1}))
    within, across = (
        gt.exp(over_duals(Clifford(3), point, change, change, 0 * change)).s.eps.eps
        for change in (plane, axis)
    )
    assert within == pytest.approx(-math.cos(1e6))
    assert math.isnan(across)


def test_nested_duals_differentiate_a_rotor_twice():
    signature = (2, 0, 0)
    one, plane = row(signature, s=1), row(signature, e12=1)
    x = over_duals(Clifford(2), one, plane, plane, 0 * one)
    found = [function(x).s.eps.eps for function in (gt.log, gt.sqrt, gt.normalize)]
    assert found == pytest.approx([1, 1 / 4, -1])


def test_algebras_without_a_plane_to_turn_in():
    assert gt.fields_of(gt.exp(Clifford(0, 0, 1)(100.0, 2.0))) == pytest.approx(
        (math.exp(100), 2 * math.exp(100))
    )
    line = Clifford(1, 0, 1)
    assert gt.log(line(1.0, 0, 0, 3)) == line(0, 0, 0, 3)
    assert gt.sqrt(line(1.0, 0, 0, 3)) == line(1, 0, 0, 1.5)
    with pytest.raises(gt.AlgebraError, match="over intervals"):
        gt.exp(gt.ones(1, line[Interval]))


def test_a_huge_slope_leaves_the_value_alone():
    x = Dual(1.0, 1e200)
    assert gt.inverse(Complex(x, 0)) == 1 / Complex(x, 0) == Complex(Dual(1, -1e200), 0)
    assert gt.inverse(Clifford(1)(x, 0)).s == Dual(1, -1e200)
    found = gt.exp(Clifford(0, 1)(0, x)).s
    assert (found.re, found.eps) == pytest.approx((math.cos(1), -1e200 * math.sin(1)), rel=1e-15)
    turn = slerp(Quaternion(1.0, 0, 0, 0), Quaternion(1.0, 0, 0, Dual(0.0, 1e200)), 0.5)
    assert turn == Quaternion(1, 0, 0, Dual(0, 5e199))


def test_slerp_differentiates_by_its_fraction():
    turn = slerp(Quaternion(1.0, 0, 0, 0), Quaternion(0.0, 1, 0, 0), Dual(0.0, 1.0))
    assert turn.x.eps == pytest.approx(math.pi / 2)


def test_a_quotient_by_an_unbounded_box_encloses():
    box = Complex(Interval(1.0, math.inf), Interval(0.0, 0.0))
    assert contains(gt.inverse(box).re, Interval(0.0, 1.0))
    assert contains((box / box).re, 1)


@pytest.mark.parametrize(
    ("function", "oracle"),
    [
        (gt.log, lambda z: (cmath.log(z), 1 / z)),
        (gt.log10, lambda z: (cmath.log10(z), 1 / z / math.log(10))),
        (gt.cbrt, lambda z: (z ** (1 / 3), z ** (-2 / 3) / 3)),
        (lambda x: x ** Dual(0.25, 0.0), lambda z: (z**0.25, z**-0.75 / 4)),
    ],
)
@pytest.mark.parametrize("length", [0, 1e-16, 1e-9])
def test_a_screw_with_a_full_turn_keeps_its_translation(function, oracle, length):
    value, slope = oracle(complex(-2, length))
    found = function(Dual(Quaternion(-2.0, 0, length, 0), Quaternion(1.0, 0, 3, 0)))
    for part, z in zip(gt.fields_of(found), (value, slope * (1 + 3j)), strict=True):
        assert gt.fields_of(part) == pytest.approx((z.real, 0, z.imag, 0), abs=1e-14)


def test_infinite_components_give_an_axis(device):
    x = gt.tensor([[1, 0, -math.inf, 2], [1, math.inf, 2, -math.inf]], Quaternion, device=device)
    angle = cmath.log(complex(1, math.inf)).imag
    expected = angle * np.array([[0, -1, 0], [0.5**0.5, 0, -(0.5**0.5)]])
    assert_near(gt.log(x).numpy()[:, 1:], expected)
