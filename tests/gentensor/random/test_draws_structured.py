"""Draws of structured algebras are those of plain numbers, a component at a time."""

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import GF, Clifford, DoubleDouble, Interval
from tests.structured import Best, Crowded, Jet, Pose


def drawn(draw, *arguments, **options):
    gt.random.seed(3)
    return draw(*arguments, **options)


@pytest.mark.parametrize(
    ("algebra", "width"), [(Pose, 7), (Jet, 5), (Clifford(3).graded(1), 3)], ids=repr
)
def test_each_component_is_drawn(algebra, width):
    t = drawn(gt.random.normal, 4, algebra)
    assert t.numpy().tolist() == drawn(gt.random.normal, (4, width)).tolist()


@pytest.mark.parametrize("scalar", [gt.float64, gt.float16, DoubleDouble])
def test_real_draws_leave_integer_fields_at_zero(scalar):
    t = drawn(gt.random.uniform, 500, Best[scalar], low=2, high=2.01, requires_grad=True)
    costs = np.array([float(x.cost) for x in t.tolist()])
    assert t.requires_grad
    assert 2 <= costs.min() < costs.max() < 2.01
    assert t.via.tolist() == [0] * 500


def test_a_mean_is_given_for_each_component(device):
    t = drawn(gt.random.normal, 5, Best, mean=[10, 7], device=device)
    np.testing.assert_allclose(t.cost.numpy(), drawn(gt.random.normal, (5, 2)).numpy()[:, 0] + 10)
    assert t.via.tolist() == [0] * 5


@pytest.mark.parametrize("scalar", [gt.float32, gt.int64])
def test_whole_draws_fill_integer_fields_exactly(scalar, device):
    bounds = {"low": -(2**62), "high": 2**62}
    t = drawn(gt.random.integers, 9, Best[scalar], device=device, **bounds)
    assert t.via.tolist() == drawn(gt.random.integers, (9, 2), **bounds)[:, 1].tolist()


def test_whole_draws_must_fit_every_field():
    t = drawn(gt.random.integers, 99, Crowded, high=3)
    assert {*t.small.numpy().ravel()} == {*t.count.tolist()} == {0, 1, 2}
    assert {*t.flag.tolist()} == {False, True}
    with pytest.raises(ValueError, match="within the range of int8; got 0 and 200"):
        gt.random.integers(1, Crowded, high=200)


def test_the_constraints_of_a_field_hold():
    class Bounded(gt.Algebra):
        span: Interval
        residue: GF(7)

    t = drawn(gt.random.integers, 99, Bounded, high=50)
    assert {*t.residue.numpy().tolist()} == {*range(7)}
    assert (np.diff(t.span.numpy()) >= 0).all()


def test_units_and_bernoulli_draws():
    vectors = drawn(gt.random.unit, 5, Clifford(3).graded(1)).numpy()
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
    found = drawn(gt.random.bernoulli, 20, Best).tolist()
    expected = drawn(gt.random.bernoulli, 20).tolist()
    assert found == [Best(*(Best.one if flag else Best.zero)) for flag in expected]
