"""`gt.assume`. An assumption lasts, so each test nests a subclass of its own."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor import laws
from gentensor._ops.reducing.addition import addition_of
from gentensor.algebras import GF, Complex, Dual, Interval, MaxPlus, MinPlus, Object, Quaternion
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.testing import LawViolation, assert_close, check_laws
from tests.structures import Affine, Chain, Motion


def own(algebra):
    return type(algebra)(algebra.__name__, (algebra,), {})


@pytest.mark.parametrize(
    ("outer", "inner", "assumed"),
    [
        (MaxPlus, Dual, laws.commutative_semiring | laws.idempotent_addition),
        (Dual, Interval, laws.additive_monoid | laws.commutative_multiplication),
        (Complex, GF(7), laws.field),
        (Chain, Dual, laws.lattice),
        (Affine, Complex, laws.group),
        (Motion, Dual, laws.group),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_true_laws_are_assumed(outer, inner, assumed):
    algebra = own(outer)[inner]
    assert not assumed <= gt.laws_of(algebra)
    gt.assume(algebra, assumed)
    assert assumed <= gt.laws_of(algebra)


@pytest.mark.parametrize(
    ("outer", "inner", "assumed", "broken"),
    [
        (Dual, Interval, laws.semiring, "distributivity"),
        (Dual, Quaternion, laws.commutative_ring, "commutative multiplication"),
        (Complex, GF(5), laws.field, "left inverse"),
        (Complex, Complex, laws.field, "inverse"),
        (Complex, GF(7), laws.group, "left group inverse"),
        (MaxPlus, Dual, laws.lattice, "idempotent multiplication"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_false_law_is_refused_and_nothing_is_assumed(outer, inner, assumed, broken):
    algebra = own(outer)[inner]
    before = gt.laws_of(algebra)
    with pytest.raises(gt.AlgebraError, match=f"{broken}, so nothing is assumed") as caught:
        gt.assume(algebra, assumed)
    assert isinstance(caught.value, LawViolation)
    assert all(isinstance(x, algebra) for x in caught.value.example.values())
    assert gt.laws_of(algebra) == before


def test_a_failure_at_a_tie_is_found():
    class First(MaxPlus):
        def __add__(self, other):
            return gt.where(self.value.re < other.value.re, other, self)

    gt.assume(First[Dual], laws.associative_addition)
    with pytest.raises(LawViolation) as caught:
        gt.assume(First[Dual], laws.commutative_addition)
    a, b = caught.value.example.values()
    assert a + b != b + a
    assert pickle.loads(pickle.dumps(LawViolation("text", "law", {}))).law == "law"


def test_an_operation_that_was_refused_then_works():
    algebra, inf = own(MinPlus)[Dual], np.inf
    lengths = [[inf, 1, 5], [inf, inf, 2], [inf, inf, inf]]
    slopes = [[0, 10, 100], [0, 0, 1], [0, 0, 0]]
    roads = gt.tensor(np.stack([lengths, slopes], -1), algebra)
    with pytest.raises(gt.AlgebraError, match="not known to be one"):
        gt.linalg.closure(roads)
    gt.assume(algebra, laws.semiring | laws.idempotent_addition)
    assert gt.linalg.closure(roads)[0, 2].item().value == Dual(3, 11)
    assert laws.semiring in check_laws(algebra, examples=10)


def test_a_cached_sum_is_regrouped_afterwards():
    algebra = own(MaxPlus)[Dual]
    data = np.random.default_rng(0).normal(size=(3000, 2))
    t, total = gt.tensor(data, algebra), gt.compile(gt.sum)
    for is_assumed in (False, True):
        assert addition_of(layout_of(algebra)).monoid.associative == is_assumed
        assert_close(total(t), data[data[:, 0].argmax()])
        gt.assume(algebra, laws.additive_monoid)


def test_floats_share_an_assumption_and_integers_have_their_own():
    algebra, law = own(Chain)[Dual], laws.associative_addition
    gt.assume(algebra[gt.float32], law)
    assert law <= gt.laws_of(algebra)
    assert law <= gt.laws_of(algebra[gt.float16])
    assert not law <= gt.laws_of(algebra[gt.int32])
    gt.assume(algebra[gt.int32], law)
    assert law <= gt.laws_of(algebra[gt.int32])
    assert not law <= gt.laws_of(algebra[gt.int8])


def test_an_assumption_is_tried_again_when_a_method_changes():
    weight = 1

    class Peak(gt.Algebra):
        value: gt.Scalar
        zero = (-np.inf,)

        def __add__(self, other):
            return Peak(gt.maximum(self.value * weight, other.value))

    gt.assume(Peak[Dual], laws.associative_addition)
    assert gt.laws_of(Peak[Dual]) == laws.associative_addition
    weight = 0.5
    assert gt.laws_of(Peak[Dual]) == laws.Laws()
    t = gt.tensor([[2.0**40, 1], *[[0, 0]] * 40], Peak[Dual])
    assert t.sum().item() == Peak(Dual(1, 2.0**-40))
    weight = 1
    assert gt.laws_of(Peak[Dual]) == laws.associative_addition


@pytest.mark.parametrize(
    ("algebra", "assumed", "error", "message"),
    [
        (MaxPlus[Dual], "semiring", TypeError, "takes sets from gt.laws"),
        (MaxPlus[Dual], laws.derived, TypeError, "cannot be assumed"),
        (MaxPlus[Dual], laws.additive_group, gt.AlgebraError, "has no negation"),
        (gt.float64, laws.ring, gt.AlgebraError, "takes an algebra"),
        (Complex[Object(Fraction)], laws.field, gt.AlgebraError, "holds Python objects"),
    ],
)
def test_what_cannot_be_tested_is_refused(algebra, assumed, error, message):
    with pytest.raises(error, match=message):
        gt.assume(algebra, assumed)
