"""Elements as plain Python values."""

import dataclasses
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gentensor as gt
from gentensor.algebras import (
    Complex,
    DoubleFloat,
    Dual,
    MaxPlus,
    Quaternion,
    Real,
    Trivector,
    cross,
)
from gentensor.testing import check_laws, elements
from tests import declared

RATIONAL = st.fractions(-9, 9, max_denominator=9)


@pytest.mark.parametrize(
    "algebra",
    [
        *(Real, Complex, Quaternion, Trivector, Dual, MaxPlus, MaxPlus[gt.int32], DoubleFloat),
        *(Dual[Quaternion], Quaternion[Complex], declared.Matrix2, declared.Bottleneck),
    ],
    ids=str,
)
def test_declared_laws_hold(algebra):
    report = check_laws(algebra, examples=15)
    assert len(report.proved) + len(report.tested) == len(gt.laws_of(algebra).members) >= 9


def test_a_nesting_has_only_the_laws_proved_for_it():
    assert gt.laws.commutative_ring <= gt.laws_of(Dual[Complex])
    assert gt.laws.ring <= gt.laws_of(Dual[Quaternion])
    assert not gt.laws.commutative_multiplication <= gt.laws_of(Dual[Quaternion])
    assert not gt.laws.division_ring <= gt.laws_of(Quaternion[Complex])


def test_subscripts():
    assert Quaternion[gt.float32] is Quaternion[np.dtype("f4")] is not Quaternion[gt.float64]
    assert Dual[Quaternion][gt.float32] is Dual[Quaternion[gt.float32]]
    assert Real[gt.float32] is gt.float32
    assert pickle.loads(pickle.dumps(Dual[Quaternion])) is Dual[Quaternion]
    assert repr(Dual[Quaternion[DoubleFloat]]) == "Dual[Quaternion[DoubleFloat]]"
    assert Complex[DoubleFloat](Fraction(1, 3), 0).re == DoubleFloat(Fraction(1, 3))
    with pytest.raises(gt.AlgebraError, match="complex64 is not a scalar"):
        Complex[np.complex64]


def test_elements_are_frozen_values():
    q = Quaternion(1, 2, z=4, y=3)
    assert {q: "found"}[Quaternion(1.0, 2.0, 3.0, 4.0)] == "found"
    assert (repr(q), bool(q), bool(q - q)) == ("Quaternion(1, 2, 3, 4)", True, False)
    assert q != Complex(1, 2)
    assert q != "q"
    with pytest.raises(dataclasses.FrozenInstanceError):
        q.w = 0


def test_hamiltons_rules():
    i, j, k = (Quaternion(*row) for row in np.eye(4, dtype=int)[1:].tolist())
    assert i * i == j * j == k * k == i * j * k == -1
    assert (2 * j / (1 + i)) * (1 + i) == 2 * j


@given(elements(Complex), elements(Complex))
def test_complex_numbers_are_pythons(a, b):
    x, y = complex(a.re, a.im), complex(b.re, b.im)
    results = [(a * b, x * y), (a - 2 * b, x - 2 * y), (a**3, x**3)] + (
        [(a / b, x / y)] if y else []
    )
    for ours, theirs in results:
        assert complex(ours.re, ours.im) == pytest.approx(theirs, rel=1e-14)
    assert abs(a) == pytest.approx(abs(x), rel=1e-15)


@given(elements(Quaternion, components=RATIONAL), elements(Trivector, components=RATIONAL))
def test_a_quaternion_acts_by_conjugation(q, v):
    w = q * v
    assert Quaternion(0, w.x, w.y, w.z) == q * Quaternion(0, v.x, v.y, v.z) * q.conj()
    assert cross(v, w) == Trivector(*np.cross([v.x, v.y, v.z], [w.x, w.y, w.z]))


def test_dual_numbers_differentiate():
    x = Dual(Dual(Fraction(2), 1), 1)
    y = x**3 / (1 + x)
    assert (y.re.re, y.re.eps, y.eps.eps) == (Fraction(8, 3), Fraction(28, 9), Fraction(52, 27))


def test_inner_elements_scale_from_their_own_side():
    i, j = Quaternion(0, 1, 0, 0), Quaternion(0, 0, 1, 0)
    assert (i * Dual(j, j)).eps == i * j
    assert (Dual(j, j) * i).eps == j * i


def test_sizes_are_euclidean_whatever_the_conjugate():
    assert (gt.abs2(Dual(3, 4)), gt.magnitude(Dual(3, 4))) == (25, 5)
    assert abs(Quaternion(1e170, 2e170, 2e170, 4e170)) == pytest.approx(5e170)


def test_the_integer_tropical_zero_does_not_wrap(device):
    zero = gt.zeros(1, MaxPlus[gt.int32], device=device)
    assert (
        (zero * -7).tolist()
        == (zero * 7).tolist()
        == (zero * zero).tolist()
        == [MaxPlus(-math.inf)]
    )


def test_names_stay_text():
    body = {"__annotations__": {"größe": gt.Scalar, "float": gt.Scalar}}
    odd = type('*/ "; {{ 7 * 7 }}\n', (gt.VectorSpace,), body)
    assert (gt.tensor([1, 2], odd) * 3).field("größe").item() == 3
    for target in ("cuda", "llvm"):
        assert gt.kernel_source(gt.magnitude, odd, target=target) == gt.kernel_source(
            gt.magnitude, Dual, target=target
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"__annotations__": {"a": gt.Scalar}, "one": (1, 0)}, "a number for each of the fields a"),
        ({"__annotations__": {"a": gt.Scalar}, "one": 1}, "must be a tuple"),
        ({"__annotations__": {"a": list[float]}}, "which no field can hold"),
        ({"__annotations__": {"conj": gt.Scalar}}, "field named `conj`"),
        ({}, "no fields"),
    ],
)
def test_bad_declarations(body, message):
    with pytest.raises(gt.AlgebraError, match=message):
        gt.zeros(1, type("Bad", (gt.VectorSpace,), body))
