"""Pooling, upsampling and padding, which are views and gathers, against PyTorch and NumPy."""

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.nn import functional
from gentensor.testing import gradcheck


def compare(ours, theirs, x, device, rng):
    """Values and gradients. Torch has its channels first."""
    mine = gt.tensor(x, device=device, requires_grad=True)
    other = torch.tensor(x, requires_grad=True)
    found, expected = ours(mine), theirs(other.movedim(-1, 1)).movedim(1, -1)
    np.testing.assert_allclose(found.numpy(), expected.detach(), atol=1e-14)
    cotangent = rng.normal(size=found.shape)
    found.backward(gt.tensor(cotangent, device=device))
    expected.backward(torch.tensor(cotangent))
    np.testing.assert_allclose(mine.grad.numpy(), other.grad, atol=1e-13)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("window", "stride", "padding"),
    [(2, 2, 0), (3, 2, 1), (3, 1, 1), (2, 5, 0), (5, 2, 2), ((7, 1), (9, 3), 0), (4, 3, (2, 0))],
)
def test_pooling(kind, window, stride, padding, device, rng):
    ours, theirs = (
        getattr(functional, f"{kind}_pool"),
        getattr(torch.nn.functional, f"{kind}_pool2d"),
    )
    x = rng.integers(0, 4, (2, 7, 8, 3)).astype(float)  # Ties go to the first.
    compare(
        lambda t: ours(t, window, stride, padding=padding),
        lambda t: theirs(t, window, stride, padding),
        x,
        device,
        rng,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [(1, 1), (2, 3), (4, 1)])
def test_upsampling(mode, scale, device, rng):
    theirs = {"mode": "bilinear" if mode == "linear" else mode, "scale_factor": scale}
    compare(
        lambda t: functional.upsample(t, scale, mode=mode),
        lambda t: torch.nn.functional.interpolate(t, **theirs),
        rng.normal(size=(2, 3, 1, 2)),
        device,
        rng,
    )


def test_second_derivatives_through_windows(rng):
    def slope(x):
        return gt.grad(
            lambda x: (functional.avg_pool(x, 3, 2) ** 3 * functional.max_pool(x, 3, 2)).sum()
        )(x)

    assert gradcheck(slope, gt.tensor(rng.normal(size=(1, 7, 2))))


@pytest.mark.parametrize(
    "function",
    [functional.max_pool, functional.avg_pool, functional.upsample, functional.image_to_column],
)
def test_a_result_never_shares_its_inputs_memory(function):
    x = gt.ones((1, 2, 1))
    function(x, 1)[...] = 5
    assert x.sum().item() == 2
    assert function(x[:0], 2).size == 0


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_wider_than_the_axis(mode, device):
    for size in (1, 2, 3):
        x = np.arange(2.0 * size).reshape(2, size)
        found = gt.pad(gt.tensor(x, device=device), [(0, 1), (8, 5)], mode)
        np.testing.assert_array_equal(found.numpy(), np.pad(x, [(0, 1), (8, 5)], mode))
