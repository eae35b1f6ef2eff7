"""Forward differentiation by dual numbers, through choices, powers and singular points."""

import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Dual, Quaternion
from gentensor.nn import functional as F  # noqa: N812
from gentensor.testing import assert_close, gradcheck

INF, NAN = math.inf, math.nan


def duals(pairs, device, algebra=Dual):
    return gt.tensor(np.array(pairs, float), algebra, device=device)


def assert_same(found, expected):
    np.testing.assert_allclose(gt.asarray(found).numpy(), expected, rtol=1e-14)


def softplus(x):
    return gt.maximum(x, 0) + gt.log1p(gt.exp(-abs(x)))


def test_lone_duals():
    assert gt.sqrt(Dual(0, 0)) == Dual(0, 0)
    assert Dual(-2, 1) ** Dual(3, 0) == Dual(-8, 12)
    assert gt.maximum(Dual(1, 9), Dual(2, 3)) == Dual(2, 3) == max(Dual(1, 9), Dual(2, 3))
    assert abs(Dual(-3, 4)) == Dual(3, -4)
    assert (gt.abs2(Dual(-3, 4)), gt.magnitude(Dual(-3, 4))) == (25, 5)
    assert abs(Dual(Fraction(-1, 3), Fraction(1, 7))) == Dual(Fraction(1, 3), Fraction(-1, 7))
    assert gt.sign(Dual(-3, 4)) == gt.normalize(Dual(-3, 4)) == Dual(-1, 0)
    assert abs(Dual(Dual(-3, 1), Dual(2, 5))) == Dual(Dual(3, -1), Dual(-2, -5))
    assert Dual(1, 9) <= 1 <= Dual(1, -9)
    assert Dual(1, 9) != 1
    assert_close(2 ** Dual(3.0, 1.0), Dual(8, 8 * math.log(2)))


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge])
def test_the_order_is_that_of_the_values(compare, device):
    a = np.array([[1, 9], [2, 9], [2, -9], [3, NAN], [NAN, 0]])
    x = duals(a, device)
    for other in (2, Dual(2, 3), gt.full(5, 2.0, device=device)):
        assert compare(x, other).tolist() == compare(a[:, 0], 2).tolist()
        assert compare(other, x).tolist() == compare(2, a[:, 0]).tolist()
    nested = duals(np.hstack([a, a]), device, Dual[Dual])
    assert compare(nested, Dual(2, 3)).tolist() == compare(a[:, 0], 2).tolist()


def test_choices_take_the_derivative_along(device):
    x = duals([[-3, 4], [0, 5], [2, NAN], [7, 1], [NAN, 2]], device)
    assert_same(gt.maximum(Dual(3, 8), x), [[3, 8], [3, 8], [3, 8], [7, 1], [NAN, 2]])
    assert_same(gt.minimum(x, 0), [[-3, 4], [0, 0], [0, 0], [0, 0], [NAN, 2]])
    assert_same(gt.clip(x, 0, 1), [[0, 0], [0, 5], [1, 0], [1, 0], [NAN, 2]])
    assert_same(abs(x), [[3, -4], [0, 5], [2, NAN], [7, 1], [NAN, 2]])
    assert_same(gt.sign(x), [[-1, 0], [0, 0], [1, 0], [1, 0], [NAN, 0]])
    assert_same(gt.where(x > 0, 1, x)[:4], [[-3, 4], [0, 5], [1, 0], [1, 0]])


def test_sorts_and_extremes(device):
    x = duals([[2, 1], [5, 7], [-1, NAN], [5, 9], [2, 0]], device)
    assert gt.argsort(x).tolist() == [2, 0, 4, 1, 3]
    assert (gt.argmax(x).item(), gt.argmin(x).item()) == (1, 2)
    assert_same(gt.sort(x, descending=True), [[5, 7], [5, 9], [2, 1], [2, 0], [-1, NAN]])
    assert_same(gt.max(x), [5, 7])
    assert_same(gt.min(x, key=abs), [-1, NAN])
    assert gradcheck(gt.max, duals([[2, 1], [5, 7]], device))
    with pytest.raises(gt.AlgebraError, match="no order"):
        gt.max(gt.ones(2, Dual[Complex], device=device))


def test_powers(device):
    ln2 = math.log(2)
    rows = [
        ([-2, 1], [3, 0], [-8, 12]),
        ([2, 1], [3, 1], [8, 12 + 8 * ln2]),
        ([2, 0], [3, 1], [8, 8 * ln2]),
        ([0, 1], [2, 1], [0, 0]),
        ([0, 1], [1, 0], [0, 1]),
        ([0, 1], [0, 0], [1, 0]),
        ([0, 0], [0.5, 1], [0, 0]),
        ([0, 1], [0.5, 0], [0, INF]),
        ([0, 0], [-1, 0], [INF, 0]),
        ([-2, 1], [3, 1], [-8, NAN]),
    ]
    base, exponent, expected = zip(*rows, strict=True)
    base, exponent = duals(base, device), duals(exponent, device)
    assert_same(base**exponent, expected)
    constant = [0, 4, 5, 7, 8]
    assert_same(base[constant] ** exponent[constant].re, np.array(expected)[constant])
    constant = [2, 6, 8]
    assert_same(base[constant].re ** exponent[constant], np.array(expected)[constant])
    assert_same((-2) ** exponent[0], [-8, 0])
    assert gradcheck(operator.pow, base[1], exponent[1])


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64, DoubleDouble], ids=str)
def test_a_constant_stays_constant(scalar, device):
    x = duals([[0, 0], [1, 0], [-1, 0], [INF, 0], [1e30, 0]], device, Dual[scalar])
    functions = [gt.sqrt, gt.log, gt.inverse, gt.square, lambda x: x**-3, lambda x: x / 0]
    if scalar is gt.float64:
        functions += [gt.cbrt, gt.rsqrt, gt.log2, gt.log1p, gt.exp, gt.asin, gt.acos, gt.acosh]
        functions += [gt.atanh, gt.sinh, gt.sin, gt.cube, lambda x: x**0.5, lambda x: x**x]
        functions += [lambda x: gt.atan2(x, x), lambda x: 1 / x, lambda x: x / x, abs]
    assert not gt.stack(gt.map(lambda x: tuple(f(x) for f in functions), x)).eps.numpy().any()
    assert not (x**-3).eps.numpy().any()


@pytest.mark.parametrize("algebra", [Dual[Dual], Dual[Complex], Complex[Dual]], ids=str)
def test_a_nested_constant_stays_constant(algebra, device):
    zero = gt.zeros((), algebra, device=device)
    assert_same(gt.sqrt(zero), [0, 0, 0, 0])
    assert_same(gt.log(zero), [-INF, 0, 0, 0])


def test_each_derivative_of_a_nested_dual_is_its_own(device):
    x = duals([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], device, Dual[Dual])
    assert_same(gt.sqrt(x), [[0, INF, 0, 0], [0, 0, INF, 0], [0, 0, 0, INF]])


def test_a_zero_eps_still_gets_its_gradient(device):
    assert gradcheck(lambda x: gt.sqrt(x) / x, duals([4, 0], device))


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (lambda x: abs(x) ** 2, lambda x: x**2, [0]),
        (softplus, lambda x: mpmath.log1p(mpmath.exp(x)), [-1, 0, 1]),
        (lambda x: softplus(-x), lambda x: mpmath.log1p(mpmath.exp(-x)), [0]),
        (lambda x: x**x, lambda x: x**x, [0.5, 2]),
        (lambda x: x ** (0 * x + 3), lambda x: x**3, [-2, 0, 1.5]),
        (lambda x: x**2.0 + 3**x, lambda x: x**2 + 3**x, [-2, 0]),
        (lambda x: gt.atan2(x * x, x) + gt.atan2(1, x), None, [-2, 0.5]),
        (lambda x: abs(x) * gt.maximum(x, x * x), lambda x: abs(x) * max(x, x * x), [-2, 0.5]),
    ],
)
def test_second_derivatives(function, exact, points, device):
    exact = exact or (lambda x: mpmath.atan2(x * x, x) + mpmath.atan2(1, x))
    x = duals([[point, 1, 1, 0] for point in points], device, Dual[Dual])
    expected = [[float(mpmath.diff(exact, point, n)) for n in (0, 1, 1, 2)] for point in points]
    assert_close(gt.map(function, x), expected, rtol=1e-12, atol=1e-12)


def test_an_inner_dual_is_a_constant_of_the_outer():
    found = Dual(Dual(2.0, 0.0), Dual(1.0, 0.0)) ** Dual(3.0, 1.0)
    assert_close(found, Dual(Dual(8, 8 * math.log(2)), Dual(12, 4 + 12 * math.log(2))))


def test_the_length_of_a_nested_dual_is_dual(device):
    value, change = np.array([1.0, 2, 2, 4]), np.array([3.0, 1, 0, 5])
    for size in (1, 1e200):
        outer = duals(np.concatenate([value * size, change]), device, Dual[Quaternion])
        inner = duals(np.stack([value * size, change], -1).ravel(), device, Quaternion[Dual])
        for x in (outer, inner):
            assert_close(abs(x), gt.tensor([5 * size, 5], Dual))
            assert_close(abs(x).eps, 5.0)
            assert_close(gt.magnitude(x), math.hypot(*value * size, *change))


def test_sizes_count_every_component(device):
    x = duals([[-3, 4], [4, 0]], device)
    zero = gt.zeros_like(x)
    assert_close(F.l1_loss(x, zero), 4.5)
    assert_close(F.huber_loss(x, zero), 4.0)
    assert_close(F.squash(x), [[-3 / 6, 4 / 6], [4 / 5, 0]])
    assert_close(F.modrelu(x, -1.0), [[-2.4, 3.2], [3, 0]])
    assert_close(F.nonlinear_decay(x)[0], [-3 * 25 / 26, 4 * 25 / 26])
    assert_close(F.max_pool(x.reshape(1, 2, 1), 2).reshape(()), [-3, 4])
    assert_close(gt.linalg.norm(x), math.sqrt(41))
    assert_close(gt.linalg.norm(x, 1), 9.0)
    assert_close(gt.abs2(gt.random.unit(3, Dual, device=device)), [1.0] * 3)
    assert not gt.isclose(Dual(1.0, 0.0), Dual(1.0, 1.0))


class Gradient(gt.VectorSpace):
    value: gt.Scalar
    dx: gt.Scalar
    dy: gt.Scalar
    one = (1, 0, 0)

    def __lt__(self, other):
        return self.value < other.value

    @classmethod
    def chain_rule(cls, function, x, *constants):
        changes = (gt.derivative(function, x.value, d, *constants) for d in (x.dx, x.dy))
        return cls(function(x.value, *constants), *changes)


def test_an_algebra_of_ones_own_carries_derivatives(device):
    x = gt.tensor([[-4, 1, 2], [-4, 0, 0]], Gradient, device=device)
    assert_close(gt.sqrt(abs(x))[0], [2, -0.25, -0.5])
    assert_close((x**2.0)[0], [16, -8, -16])
    assert_close(gt.max(x), [-4, 1, 2])
    assert (x <= -4).all()
    assert_close(gt.magnitude(x)[0], math.sqrt(21))
    assert_close(abs(Complex(Gradient(3, 5, 0), Gradient(4, 0, 5))), Gradient(5, 3, 4))
