"""The checks, on algebras with structured fields and on subspaces."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gentensor as gt
from gentensor.algebras import GF, Clifford, Complex, DoubleDouble, Quaternion
from gentensor.testing import (
    LawViolation,
    assert_close,
    check_laws,
    discover_laws,
    elements,
    gradcheck,
    tensors,
)
from tests.structured import AWKWARD_BITS, Best, Crowded, Jet, Pose

FEW = settings(max_examples=15, derandomize=True, database=None, deadline=None)
Plane = gt.subspace(Quaternion, ["x", "y"])


class Viterbi(Best, laws=gt.laws.commutative_semiring):
    def __mul__(self, other):
        cost = self.cost + other.cost
        lost = cost == math.inf
        via = gt.where(lost, 0, self.via) + gt.where(lost, 0, other.via)
        return gt.where(lost, Viterbi(*Viterbi.zero), Viterbi(cost, via))


class LeftWins(Viterbi, laws=gt.laws.commutative_semiring):
    def __add__(self, other):
        return gt.where(self.cost <= other.cost, self, other)


class Circle(gt.Algebra, laws=gt.laws.abelian_group):
    """Its inverse is right only on the elements that `example` makes."""

    point: Complex[gt.Scalar]
    one = (1, 0)

    @classmethod
    def example(cls, t, _):
        return cls(Complex((1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)))

    def __mul__(self, other):
        return Circle(self.point * other.point)

    def inverse(self):
        return Circle(self.point.conj())


class Winding(gt.Algebra, laws=gt.laws.abelian_group):
    phase: Circle[gt.Scalar]
    turns: gt.int8
    residue: GF(7)
    one = (1, 0, 0, 0)

    def __mul__(self, other):
        phase, turns = self.phase * other.phase, self.turns + other.turns
        return Winding(phase, turns, self.residue + other.residue)

    def inverse(self):
        return Winding(gt.inverse(self.phase), -self.turns, -self.residue)


def test_a_pose_is_a_group_and_a_jet_a_ring():
    report = check_laws(Pose, examples=10)
    assert gt.laws.group in report
    assert "associative multiplication" in report.proved
    assert report.kernels == report.gradients == ("a * b", "a / b")
    assert [*report.unchecked] == ["singular elements"]
    assert "commutative multiplication" in discover_laws(Pose, examples=5).violated
    report = check_laws(Jet)
    assert gt.laws.commutative_ring in report
    assert not report.tested
    assert not report.unchecked


def test_a_semiring_that_breaks_ties_passes():
    report = check_laws(Viterbi, examples=20)
    assert gt.laws.commutative_semiring in report
    assert report.kernels == ("a + b", "a * b", "a @ b")
    assert report.gradients == ("a + b", "a * b")


@pytest.mark.parametrize("examples", [1, 100])
def test_one_that_does_not_break_ties_is_caught(examples):
    with pytest.raises(LawViolation, match="LeftWins breaks commutative addition") as caught:
        check_laws(LeftWins, gt.laws.commutative_addition, examples=examples)
    a, b = caught.value.example.values()
    assert a.cost == b.cost
    assert a.via != b.via


def test_a_label_that_wraps_past_zero_is_caught():
    class Wraps(gt.Algebra):
        cost: gt.Scalar
        via: gt.uint32
        zero = (math.inf, math.inf)

        def __mul__(self, other):
            return Wraps(self.cost + other.cost, self.via + other.via)

    absorbs = gt.laws.law("absorbs", lambda a, zero: (zero * a, zero))
    with pytest.raises(LawViolation, match="breaks absorbs: it raises OverflowError"):
        check_laws(Wraps, absorbs)


def test_no_rounding_is_allowed_in_an_integer_field():
    def nearly(a):
        return Best(math.sqrt(2), 2**60), Best(math.nextafter(math.sqrt(2), 2), 2**60 + 1)

    with pytest.raises(LawViolation, match="breaks nearly"):
        check_laws(Best, gt.laws.law("nearly", nearly))


def test_a_step_that_overflows_an_integer_field_is_caught():
    class Hashed(gt.Algebra, laws=gt.laws.commutative_multiplication):
        weight: gt.Scalar
        key: gt.int32

        def __mul__(self, other):
            return Hashed(self.weight * other.weight, self.key * other.key % 1000003)

    with pytest.raises(LawViolation, match=r"(?s)kernel of a \* b.*but an integer field does"):
        check_laws(Hashed, examples=5)


def test_the_examples_of_a_field_are_its_own_algebras():
    assert gt.laws.abelian_group in check_laws(Winding, examples=10)

    @FEW
    @given(elements(Winding))
    def check(x):
        assert abs(x.phase.point) == pytest.approx(1)
        assert type(x.turns) is int
        assert 0 <= x.residue.value < 7

    check()


def test_a_subspace_need_not_be_closed():
    report = check_laws(Plane, examples=5)
    assert "associative multiplication" in report.proved
    assert "a @ b" in report.kernels
    assert not any("identity" in name for name in report.proved if "multiplicative" in name)
    report = discover_laws(Clifford(3).graded(1), examples=5)
    assert "commutative multiplication" in report.violated
    assert "holds neither `one`" in report.unchecked["left multiplicative identity"]
    assert gt.laws.field in discover_laws(gt.subspace(Quaternion, ["w", "z"]), examples=5)


@pytest.mark.parametrize("components", [None, st.floats(-1e6, 1e6)])
def test_strategies_fill_integer_fields_of_every_size(components):
    seen = []

    @FEW
    @given(tensors(Crowded[gt.float32], (2,), components=components))
    def check(t):
        assert t.algebra == Crowded[gt.float32]
        assert t.shape == (2,)
        seen.extend(t.tolist())

    check()
    assert {x.flag for x in seen} == {False, True}
    assert len({x.count for x in seen}) > 2
    assert min(x.best.via for x in seen) < 0
    assert any(x.weight % 1 for x in seen)


def test_gradcheck_passes_over_integer_fields():
    t = gt.from_fields(Best, cost=[0.5, 2.0], via=AWKWARD_BITS[6:8])
    seen = []

    def squared(x):
        seen.append(x.via.tolist())
        return gt.from_fields(Best, cost=x.cost * x.cost, via=x.via)

    assert gradcheck(squared, t)
    assert {*map(tuple, seen)} == {tuple(AWKWARD_BITS[6:8])}
    crowded = gt.tensor([Crowded(True, 0.5, (1, 2, 3), Best(2.0, 7), 9)])
    with pytest.raises(AssertionError, match=r"at \(0,\), component best.cost is 0 from backward"):
        gradcheck(lambda x: x.weight * x.best.cost.detach(), crowded)


@pytest.mark.parametrize("scalar", [gt.float16, gt.float32, DoubleDouble, gt.int32])
def test_assert_close_holds_integer_fields_to_equality(scalar):
    def labelled(cost, via):
        return gt.from_fields(Best[scalar], cost=cost, via=via)

    t = labelled(1, AWKWARD_BITS)
    assert_close(t, gt.from_fields(Best, cost=1.0, via=AWKWARD_BITS))
    assert_close(t[::2], t.tolist()[::2])
    with pytest.raises(AssertionError, match=r"1 of 10 .* integer field via. The first is at \(5,"):
        assert_close(t, labelled(1, AWKWARD_BITS - (np.arange(10) == 5)), rtol=1, atol=9)
    with pytest.raises(AssertionError, match="10 of 10 elements differ by more than"):
        assert_close(t, labelled(2, AWKWARD_BITS))


def test_assert_close_compares_subspaces_by_name():
    t = gt.tensor([[1.0, 2.0]], Plane)
    assert_close(t, gt.tensor([[0.0, 1, 2, 0]], Quaternion))
    assert_close(t, [Quaternion(0, 1, 2, 0)])
    assert_close(t, [[1, 2]])
    with pytest.raises(AssertionError, match="is off by 2"):
        assert_close(t, gt.tensor([[1.0, 2.0]], gt.subspace(Quaternion, ["x", "z"])))
    with pytest.raises(AssertionError, match="the algebras differ"):
        assert_close(t, gt.tensor([[1.0, 2.0]], Complex))
