import math

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import DoubleFloat, MaxPlus, Quaternion
from tests.oracles import MAX_PLUS, OTHER_SUMS, QUATERNION, REAL, TRIVECTOR, check, name_of


@pytest.mark.parametrize("oracle", [REAL, QUATERNION, TRIVECTOR, *OTHER_SUMS], ids=name_of)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1,), 0), ((2100,), 0), ((3, 131), 1), ((131, 19), 0), ((3, 5, 7), (0, 2)), ((3, 5, 7), -2)],
    ids=str,
)
def test_sum(oracle, shape, axis, device, rng):
    def theirs(x):
        axes = np.atleast_1d(axis) % len(shape)
        return oracle.sum(
            x.movedim(axes.tolist(), [*range(len(axes))]).flatten(0, len(axes) - 1), 0
        )

    check(lambda x: x.sum(axis), theirs, oracle.random(rng, *shape), device=device)


@pytest.mark.parametrize("axis", [None, 0, (1, 2), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_mean_and_keepdims_as_in_numpy(axis, keepdims, device, rng):
    array = rng.normal(size=(3, 4, 5)) + 1j
    mean = gt.mean(gt.tensor(array, device=device), axis, keepdims=keepdims)
    np.testing.assert_allclose(mean.numpy(), array.mean(axis, keepdims=keepdims), strict=True)


def test_gradient_of_the_mean_of_a_view(device, rng):
    def theirs(x):
        return x.transpose(0, 1).flip(0)[:, 1::2].mean(1, keepdim=True)

    x = QUATERNION.random(rng, 70, 9)
    check(lambda x: x.T[::-1, 1::2].mean(1, keepdims=True), theirs, x, device=device)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32])
def test_small_integers_add_up_as_in_numpy(dtype, device):
    array = np.full(1000, 100).astype(dtype)
    t = gt.tensor(array, device=device)
    np.testing.assert_array_equal(t.sum().numpy(), array.sum(), strict=True)
    np.testing.assert_array_equal(t.mean().numpy(), array.mean(), strict=True)


@pytest.mark.parametrize("oracle", [QUATERNION, *OTHER_SUMS], ids=name_of)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_sum_of_nothing_is_the_zero(oracle, requires_grad, device):
    t = gt.zeros((2, 0), oracle.algebra, device=device, requires_grad=requires_grad)
    assert t.sum(1).tolist() == [oracle.algebra(*oracle.zero)] * 2
    assert t.sum(0).shape == (0,)


def test_a_long_float32_sum_stays_accurate(device):
    count = 3_000_000
    total = gt.broadcast_to(gt.tensor(0.1, gt.float32, device=device), count).sum()
    assert total.item() == pytest.approx(count / 10, rel=2e-6)


def test_accumulate(device):
    t = gt.tensor([1e8, 1, -1e8], gt.float32, device=device)
    assert (t.sum(accumulate=DoubleFloat).item(), t.sum(accumulate=DoubleFloat).algebra) == (
        1,
        gt.float32,
    )
    assert t.mean(accumulate=DoubleFloat).item() == np.float32(1 / 3)
    with pytest.raises(gt.AlgebraError, match="at least as precise as float64"):
        t.astype(gt.float64).sum(accumulate=DoubleFloat)


def test_tied_maxima_share_the_gradient(device):
    x = (MaxPlus, np.array([[1.0], [5], [-math.inf], [5], [5]]))
    check(gt.sum, lambda x: MAX_PLUS.sum(x, 0), x, device=device)
    check(lambda x: x[:2] + x[3:], lambda x: torch.maximum(x[:2], x[3:]), x, device=device)


@pytest.mark.parametrize("place", [0, 40, 76])
def test_a_maximum_keeps_nan(place, device):
    array = np.arange(77.0)
    array[place] = math.nan
    assert math.isnan(gt.tensor(array, MaxPlus, device=device).sum().item().value)


@pytest.mark.parametrize("axis", [2, -3, (0, 0)], ids=str)
def test_bad_axes(axis):
    with pytest.raises(gt.ShapeError, match=r"within shape \(2, 3\)"):
        gt.zeros((2, 3), Quaternion).sum(axis)


def test_a_mean_needs_division():
    with pytest.raises(gt.AlgebraError, match="VectorSpace"):
        gt.zeros(3, MaxPlus).mean()
