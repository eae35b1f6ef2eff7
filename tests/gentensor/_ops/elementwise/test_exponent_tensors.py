"""A tensor of integers as the exponent, in any algebra that has a `one`."""

import functools
import operator
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    DoubleDouble,
    Dual,
    MaxPlus,
    Mod,
    Object,
    Quaternion,
    SplitComplex,
    Trivector,
)
from gentensor.testing import assert_close, gradcheck


class Skew(gt.VectorSpace):
    """(x x) x is not x (x x)."""

    a: gt.Scalar
    b: gt.Scalar
    one = (1, 0)

    def __mul__(self, other):
        return Skew(self.a * other.a + self.b * other.a, self.a * other.b + self.b * other.b * 2)


def test_residues(device):
    exponents = gt.arange(4, device=device)
    for base in (GF(7)(3), gt.tensor(3, GF(7), device=device)):
        assert (base**exponents).numpy().tolist() == [1, 3, 2, 6]
    p, large = 2**61 - 1, [0, -1, 5, 2**63 - 1, -(2**63)]
    found = gt.tensor([[3], [10]], GF(p), device=device) ** large
    assert found.numpy().tolist() == [[pow(base, n, p) for n in large] for base in (3, 10)]
    unsigned = gt.tensor(np.array([2**64 - 1], np.uint64), device=device)
    assert (GF(p)(3) ** unsigned).numpy().tolist() == [pow(3, 2**64 - 1, p)]
    assert (base ** exponents[:0]).shape == (0,)


def test_only_a_negative_exponent_needs_an_inverse():
    t = gt.tensor([0, 2, 5], Mod(12))
    for power in (operator.pow, functools.partial(gt.map, operator.pow)):
        assert power(t, gt.tensor([0, 2, -1])).numpy().tolist() == [1, 4, 5]
        with pytest.raises(ZeroDivisionError, match="has no inverse"):
            power(t, gt.tensor([0, -2, 1]))
    t **= gt.tensor([1, 3, 2], gt.uint8)
    assert t.numpy().tolist() == [0, 8, 1]
    tropical = gt.tensor(3, MaxPlus[gt.int32]) ** gt.arange(3)
    assert (tropical.algebra, tropical.numpy().tolist()) == (MaxPlus[gt.int32], [0, 3, 6])
    with pytest.raises(gt.AlgebraError, match="has no inverse"):
        MaxPlus(3) ** gt.tensor([-1])
    with pytest.raises(ValueError, match="no negative powers"):
        gt.map(operator.pow, MaxPlus(3), gt.tensor([-1]))
    with pytest.raises(gt.AlgebraError, match="has no one"):
        gt.tensor([1, 2, 3], Trivector) ** gt.arange(2)


def test_exact_powers():
    assert (1j ** gt.arange(-1, 4)).numpy().tolist() == [-1j, 1, 1j, -1, -1j]
    gaussian = gt.tensor([2, 1], Complex[gt.int64]) ** gt.tensor(50)
    assert gaussian.item() == Complex(2, 1) ** 50
    found = gt.tensor([Fraction(2, 3)], Object(Fraction)) ** gt.tensor([-2, 0, 70])
    assert found.tolist() == [Fraction(2, 3) ** n for n in (-2, 0, 70)]
    assert (DoubleDouble(3) ** gt.arange(66)).tolist() == [DoubleDouble(3**n) for n in range(66)]
    skew = Skew(1, 1)
    expected = [functools.reduce(operator.mul, [skew] * n) for n in range(1, 7)]
    assert (skew ** gt.arange(1, 7)).tolist() == expected


@pytest.mark.parametrize(
    "algebra", [SplitComplex, Quaternion[gt.float32], Clifford(2), Dual[Complex]]
)
def test_float_algebras_match_powers_by_one_integer(algebra, device, rng):
    x, exponents = 1 + gt.random.normal((), algebra, device=device) / 9, [-7, -1, 0, 1, 2, 13]
    found = x ** gt.tensor(exponents, device=device)
    assert found.algebra is x.algebra
    assert_close(found, gt.stack([x**n for n in exponents]))


def test_gradients(rng):
    x = gt.random.normal(4, Quaternion, requires_grad=True)
    gradcheck(lambda x: x ** gt.tensor([-2, 0, 1, 5]), x)
    zero = gt.zeros(3, Complex, requires_grad=True)
    (zero ** gt.arange(3)).re.sum().backward()
    assert zero.grad.numpy().tolist() == [0, 1, 0]
