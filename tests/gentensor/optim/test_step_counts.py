"""Step counts are on the device, and stay in agreement with the running values."""

import copy

import numpy as np
import pytest

import gentensor as gt


def adam():
    weight = gt.zeros(2, requires_grad=True)
    weight.sum().backward()
    return gt.optim.Adam([weight], lr=0.1, eps=0), weight


def test_a_shallow_copy_shares_them():
    optimizer, weight = adam()
    optimizer.step()
    copy.copy(optimizer).step()
    optimizer.step()
    assert optimizer.state_dict()["0.steps"] == 3
    np.testing.assert_allclose(weight.numpy(), -0.3)  # A constant gradient moves it by the rate.


@pytest.mark.parametrize("steps", [-1, float("nan")])
def test_an_impossible_count_is_refused(steps):
    optimizer, _ = adam()
    with pytest.raises(ValueError, match=r"0\.steps must not be negative"):
        optimizer.load_state_dict(optimizer.state_dict() | {"0.steps": steps, "lr": 5.0})
    assert optimizer.lr == 0.1
