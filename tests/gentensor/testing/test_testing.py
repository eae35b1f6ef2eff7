import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import gentensor as gt
from gentensor.algebras import (
    Complex,
    DoubleDouble,
    DoubleFloat,
    Dual,
    MaxPlus,
    Quaternion,
    Trivector,
)
from gentensor.testing import LawViolation, assert_close, check_laws, elements, gradcheck, tensors
from tests import declared


class Count(gt.VectorSpace):
    n: int
    scalar = gt.int32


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
    with pytest.raises(LawViolation, match="length"):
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
        (gt.tensor([2**62 + 1]), [2.0**62], "off by 1:"),
        (gt.tensor([2**63 + 1], gt.uint64), gt.tensor([2**63 - 1]), "off by 2:"),
        (gt.tensor([1]), [1 + Fraction(1, 10**25)], "differ"),
        (gt.tensor([2**62 + 1, -math.inf], MaxPlus[gt.int64]), [2**62, -math.inf], "off by 1:"),
        (gt.tensor([math.inf], DoubleFloat), [1e300], "off by inf"),
        (gt.tensor([0], DoubleFloat), gt.tensor([1e-300]), "differ"),
        (gt.tensor([1], Count), [1.5], "cannot hold 1.5"),
        ((gt.tensor([1e20]), gt.tensor([1.0])), ([1e20], [2.0]), "off by 1:"),
        ((gt.tensor(1.0), gt.tensor(10**15)), (1, 10**15 + 1), "off by 1:"),
        ((gt.tensor(1.0),), (1, 1), "lengths differ"),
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


def test_a_tolerance_does_not_let_everything_pass():
    for options in ({"rtol": math.nan}, {"atol": math.nan}, {"atol": math.inf}, {"rtol": -1}):
        with pytest.raises(ValueError, match="finite and not negative"):
            assert_close([1.0], [2.0], **options)
    for options in ({"rtol": math.inf}, {"eps": 0}, {"eps": math.nan}):
        with pytest.raises(ValueError, match="eps must be positive"):
            gradcheck(gt.exp, gt.ones(1), **options)
    with pytest.raises(AssertionError, match="off by inf"):
        assert_close([math.inf], [1e308], rtol=2)
    with pytest.raises(AssertionError, match="off by inf"):
        assert_close(gt.tensor([-127], MaxPlus[gt.int8]), gt.zeros(1, MaxPlus[gt.int8]), atol=5)
    large = gt.tensor([2**62], MaxPlus[gt.int64])
    assert_close(large, [2**62 + 100], atol=100)
    with pytest.raises(AssertionError, match="off by 100"):
        assert_close(large, [2**62 + 100], atol=99)


HIDING = {
    "beside a large derivative": (lambda x, y: 1e7 * x[0] + y[1], [0.3, 0.7]),
    "in a small function": (lambda x, y: 1e-12 * gt.sin(y), [0.3, 0.7]),
    "beside a large value": (lambda x, y: y + 1e11, [0.3, 0.7]),
    "at a small argument": (lambda x, y: y + 1, [1e-20]),
    "at a large argument": (lambda x, y: gt.sqrt(y), [1e20]),
    "as a small slope": (lambda x, y: 1 + 1e-8 * y, [0.3]),
    "in an unlikely class": (lambda x, y: 1 / (1 + gt.exp(x[0] - y[1])), [25.0, 0.5]),
}


@pytest.mark.parametrize("case", HIDING)
@pytest.mark.parametrize("factor", [0, 2])
def test_gradcheck_finds_a_wrong_derivative_that_is_easy_to_miss(case, factor):
    f, point = HIDING[case]
    assert gradcheck(lambda x: f(x, x), gt.tensor(point))
    with pytest.raises(AssertionError, match="from backward"):
        gradcheck(lambda x: f(x, x.detach() + factor * (x - x.detach())), gt.tensor(point))


@pytest.mark.parametrize(
    ("f", "point"),
    [
        (lambda x: gt.log(1 + gt.exp(x)), [-50.0, -30, -20, 0, 20, 50]),
        (lambda x: gt.tanh(x) + 1000, [-25.0, -12, 0, 18]),
        (lambda x: gt.maximum(x, 0) * 1e-10, [-1e-3, 1e-3]),
        (lambda x: gt.maximum(x, 0) + 1, [-1e-7, 1e-7]),
        (lambda x: gt.maximum(x, 0).sum() + 1e4, [-1e-3, -0.02, 1e-3, 1]),
        (lambda x: gt.linalg.cholesky(x[None, :1]) + 1e5, [0.01]),
        (lambda x: x**3 + 1, [0.0, 1e-4]),
        (lambda x: x / gt.linalg.norm(x) @ (x / gt.linalg.norm(x)), [0.3, -0.8, 2.5]),
        (lambda x: x - gt.log(gt.exp(x).sum()), [30.0, 0, -8, 12]),
        (gt.floor, [0.5, 3.001]),
    ],
)
def test_gradcheck_accepts_right_derivatives_that_differences_barely_see(f, point):
    assert gradcheck(f, gt.tensor(point))


def test_gradcheck_refuses_to_check_nothing():
    weight = gt.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="uses the original"):
        gradcheck(lambda _: weight * weight, weight)
    with pytest.raises(AssertionError, match="no result is finite"):
        gradcheck(lambda x: x.detach() + math.inf, weight)
    with pytest.raises(AssertionError, match="no input is finite"):
        gradcheck(gt.exp, gt.tensor([-math.inf]))
