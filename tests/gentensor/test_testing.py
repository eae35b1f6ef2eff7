import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Dual, MaxPlus, Quaternion, Trivector
from gentensor.testing import LawViolation, assert_close, check_laws, elements, gradcheck, tensors
from tests import declared


def test_a_report_tells_proofs_from_tests():
    report = check_laws(Complex, examples=20)
    assert "associative multiplication" in report.proved
    assert report.tested["division"] == 20
    assert "Complex obeys 24 laws" in str(report)


def test_a_violation_has_the_law_and_a_small_counterexample():
    with pytest.raises(
        AssertionError, match="Quaternion breaks commutative multiplication"
    ) as caught:
        check_laws(Quaternion, gt.laws.field, examples=5)
    violation = pickle.loads(pickle.dumps(caught.value))
    a, b = violation.example["a"], violation.example["b"]
    assert (violation.law, gt.abs2(a), gt.abs2(b)) == ("commutative multiplication", 1, 1)
    assert a * b != b * a


@pytest.mark.parametrize(
    ("algebra", "laws", "name"),
    [
        (Dual, gt.laws.field, "left inverse"),
        (declared.Leaky, gt.laws.additive_monoid, "associative addition"),
        (MaxPlus, gt.laws.law("idempotent product", lambda a: (a * a, a)), "idempotent product"),
        (MaxPlus, gt.laws.law("absorption", lambda a, b: (a + a * b, a)), "absorption"),
        (Dual[Quaternion], gt.laws.commutative_ring, "commutative multiplication"),
    ],
)
def test_false_laws(algebra, laws, name):
    with pytest.raises(LawViolation, match=name):
        check_laws(algebra, laws)


def test_a_law_that_rounds():
    def length(scale):
        return gt.laws.law("length", lambda r, a: (abs(r * a), abs(r) * abs(a) * scale))

    assert check_laws(Trivector, length(1)).tested == {"length": 100}
    with pytest.raises(LawViolation):
        check_laws(Trivector, length(1 + 1e-9))


def test_nothing_to_check_is_an_error():
    with pytest.raises(gt.AlgebraError, match="no laws"):
        check_laws(declared.Leaky)
    with pytest.raises(gt.AlgebraError, match="Trivector has no one"):
        check_laws(Trivector, gt.laws.ring)


@given(
    elements(Dual[Quaternion], components=st.fractions()),
    elements(Complex[gt.float32]),
    elements(Complex),
)
def test_elements_have_the_scalar_asked_for(exact, single, bare):
    assert isinstance(exact.eps.z, Fraction | int)
    assert isinstance(single.im, np.float32)
    assert isinstance(bare.im, float | int)


@given(st.data(), st.sampled_from([Quaternion, MaxPlus[gt.int32], Complex[DoubleDouble], gt.uint8]))
def test_kernels_agree_with_the_python_methods(data, algebra):
    shape = data.draw(array_shapes(min_dims=0, min_side=0, max_side=3))
    a, b = (data.draw(tensors(algebra, shape)) for _ in range(2))
    assert a.shape == shape
    pairs = zip(a.reshape(-1).tolist(), b.reshape(-1).tolist(), strict=True)
    expected = [x * y % 256 if algebra is gt.uint8 else x * y for x, y in pairs]
    assert (a * b).reshape(-1).tolist() == expected


def test_gradcheck_finds_a_wrong_gradient():
    q = gt.tensor([[1, 2, 3, 4]], Quaternion[gt.float32])
    assert gradcheck(lambda q: q * q, q)
    with pytest.raises(
        AssertionError, match=r"input 0 at \(0,\), component w is 1 from backward, but 2"
    ):
        gradcheck(lambda q: q * q.detach(), q)
    with pytest.raises(AssertionError, match="is 0 from backward"):
        gradcheck(lambda q: q.detach() * 2, q)
    assert q.grad is None


def test_gradcheck_skips_a_tropical_zero():
    assert gradcheck(lambda m: m @ m, gt.tensor([[1, -math.inf], [0.3, 2]], MaxPlus))


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (gt.tensor([1e-30, 0]), [2e-30, 0], r"1 of 2 elements.*at \(0,\)"),
        (gt.tensor([math.nan]), [math.nan], "off by inf"),
        (gt.tensor([1.0]), [math.inf], "off by inf"),
        (gt.tensor([2**62 + 1]), [2**62], "differ"),
        (gt.tensor([1]), [1.5], "differ"),
        (gt.tensor("0.1", DoubleDouble), 0.1, "differ"),
        (gt.tensor([1.0]), [[1.0]], "shapes differ"),
        (gt.ones(1, Complex), gt.ones(1, Dual), "algebras differ"),
    ],
)
def test_assert_close_refuses(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)


def test_assert_close_accepts():
    assert_close(gt.tensor([0.1, math.inf], gt.float32), [0.1, math.inf])
    assert_close(gt.tensor([math.nan]), [math.nan], equal_nan=True)
    assert_close(Quaternion(1, 1e-17, 0, 0), Quaternion(1, 0, 0, 0))
    assert_close([1.0], [1.1], atol=0.2)
    assert_close(gt.tensor([1j, 2]), np.array([1j, 2]))


def test_gradcheck_near_a_pole():
    assert gradcheck(gt.inverse, gt.tensor([1e-4, 3]))
