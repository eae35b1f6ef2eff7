"""`segment_sum` against loops and NumPy."""

import math

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import LogSemiring, MaxPlus, Object, Quaternion
from gentensor.testing import gradcheck
from tests.structured import Best


class Halving(gt.Algebra):
    """Its sum tells the order of its terms."""

    value: gt.Scalar
    zero = (0,)

    def __add__(self, other):
        return Halving(self.value / 2 + other.value)


class Highest(gt.Algebra):
    """Its zero is no identity."""

    value: gt.Scalar
    zero = (0,)

    def __add__(self, other):
        return Highest(gt.maximum(self.value, other.value))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (5, 0), (1,), (300,), (41, 3), (41, 2, 19)])
def test_sums_are_numpys(shape, device, rng):
    values, labels = rng.normal(size=(*shape, 4)), rng.integers(0, 17, shape[0])
    expected = np.zeros((17, *values.shape[1:]))
    np.add.at(expected, labels, values)
    found = gt.segment_sum(gt.tensor(values, Quaternion, device=device), labels, 17)
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-14)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_rows_go_in_the_order_of_their_indices(requires_grad, device, rng):
    values, labels, expected = rng.normal(size=(50, 3)), rng.integers(1, 6, 50), np.zeros((7, 3))
    for label, row in zip(labels, values, strict=True):
        expected[label] = expected[label] / 2 + row
    t = gt.tensor(values, Halving, device=device, requires_grad=requires_grad)
    np.testing.assert_array_equal(gt.segment_sum(t, labels, 7).numpy(), expected)


@pytest.mark.parametrize(
    ("algebra", "expected"),
    [
        (MaxPlus, [-1, -math.inf, -math.inf]),
        (Highest, [-1, 0, -math.inf]),
        (LogSemiring, [np.logaddexp(-1, -3), -math.inf, -math.inf]),
    ],
)
def test_empty_segments_and_those_of_nothing_but_the_zero(algebra, expected, device):
    t = gt.tensor([-3, -math.inf, -1, -math.inf], algebra, device=device)
    np.testing.assert_allclose(gt.segment_sum(t, [0, 2, 0, 2], 3).numpy(), expected)


def test_small_scalars_do_not_stall_or_wrap(device):
    for dtype, expected in ((gt.bool, 3000), (gt.int8, 3000), (gt.float16, 3000)):
        assert gt.segment_sum(gt.ones(3000, dtype, device=device), [0] * 3000, 1).item() == expected
    t = gt.tensor([2.0**53, 1, 1, math.inf, 1], device=device)
    assert gt.segment_sum(t, [0, 0, 0, 1, 1], 2).tolist() == [2**53 + 2, math.inf]


def test_a_long_sum_in_log_space_keeps_its_small_terms(device):
    t = gt.full(5000, 1000, LogSemiring[gt.float32], device=device)
    found = gt.segment_sum(t, np.zeros(5000, int), 2).value.numpy()
    np.testing.assert_allclose(found, [1000 + math.log(5000), -math.inf], rtol=1e-7)


def test_second_derivatives_in_log_space_beside_an_empty_segment():
    def total(x):
        return gt.segment_sum(x.astype(LogSemiring), [0, 2, 0], 3).value[::2].sum()

    share = 1 / (1 + math.e)
    expected = share * (1 - share) * np.array([[1, 0, -1], [0, 0, 0], [-1, 0, 1]])
    found = gt.hessian(total)(gt.tensor([-900.0, 5, -899]))
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-14)


def test_objects_and_integer_fields():
    letters = gt.tensor(list("abcd"), Object(str, zero="", one=""))
    assert gt.segment_sum(letters, [2, 0, 2, 0], 3).tolist() == ["bd", "", "ac"]
    t = gt.from_fields(Best, cost=[2.0, 1.0, 3.0], via=[7, 2**60 + 1, 9])
    assert gt.segment_sum(t, [0, 0, 1], 2).via.tolist() == [2**60 + 1, 9]


@pytest.mark.parametrize("algebra", [gt.float64, Highest, LogSemiring, Halving])
def test_gradients(algebra, device, rng):
    t = gt.tensor(rng.normal(size=(7, 2)), algebra, device=device)
    gradcheck(lambda t: gt.segment_sum(t, [2, 0, 2, 1, 2, 0, 0], 3), t)


def test_labels_may_change_between_compiled_calls(device, rng):
    summed = gt.compile(lambda t, labels: gt.segment_sum(t, labels, 4))
    for labels in rng.integers(0, 4, (3, 9)):
        values = rng.normal(size=9)
        found = summed(gt.tensor(values, device=device), gt.tensor(labels, device=device))
        np.testing.assert_allclose(found.numpy(), np.bincount(labels, values, 4))


def test_it_does_not_wait(cuda_device):
    t, labels = gt.ones(3, device=cuda_device), gt.tensor([0, 1, 0], device=cuda_device)
    with gt.profile() as profile:
        gt.segment_sum(t, labels, 2)
    assert profile.waits == 0


@pytest.mark.parametrize("label", [-1, 2, 2**62])
def test_a_bad_label_is_refused(label, device):
    t, labels = gt.ones(2, device=device), gt.tensor([0, label], device=device)
    with pytest.raises(IndexError, match="out of bounds"):
        gt.segment_sum(t, labels, 2).numpy()


@pytest.mark.parametrize(("t", "labels", "count"), [(1.0, 0, 1), ([1.0], [0, 0], 1), ([], [], -1)])
def test_bad_shapes_are_refused(t, labels, count):
    with pytest.raises(gt.ShapeError, match="a label for each"):
        gt.segment_sum(t, labels, count)
