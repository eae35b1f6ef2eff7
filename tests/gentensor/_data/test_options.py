"""A numeric option that needs a gradient gets it, or is refused."""

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion
from gentensor.nn import functional as F  # noqa: N812

X = np.array([[-2.0, -0.25, 0.1], [0.3, 1.5, -0.7]])
SMOOTH = {
    "leaky_relu": (F.leaky_relu, lambda x, t: torch.where(x > 0, x, t * x)),
    "elu": (F.elu, lambda x, t: torch.where(x > 0, x, t * x.expm1())),
    "softplus": (F.softplus, lambda x, t: (t * x).exp().log1p() / t),
    "hardtanh": (lambda x, t: F.hardtanh(x, -t, t), lambda x, t: x.clamp(-t, t)),
    "yamatani": (lambda x, t: F.yamatani(x, -2 * x, t), lambda x, t: -t * x),
    "huber_loss": (
        lambda x, t: F.huber_loss(x, 0 * x, delta=t, reduction="none"),
        lambda x, t: torch.where(x.abs() < t, x * x / 2, t * (x.abs() - t / 2)),
    ),
    "cross_entropy": (
        lambda x, t: F.cross_entropy(x, [0, 2], label_smoothing=t - 0.5),
        lambda x, t: torch.lerp(
            torch.nn.functional.cross_entropy(x, torch.tensor([0, 2])),
            -x.log_softmax(-1).mean(),
            t - 0.5,
        ),
    ),
    "full": (lambda x, t: gt.full(3, t) * x, lambda x, t: t * x),
    "pad": (lambda x, t: gt.pad(x, 1, constant_values=t).sum(), lambda x, t: x.sum() + 14 * t),
    "linspace": (lambda x, t: gt.linspace(0, t, 3).sum(), lambda x, t: 1.5 * t),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_an_option_gets_its_gradient(name):
    option = gt.tensor(0.5, requires_grad=True)
    twin = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    found, expected = SMOOTH[name][0](gt.tensor(X), option), SMOOTH[name][1](torch.tensor(X), twin)
    found.sum().backward(), expected.sum().backward()
    np.testing.assert_allclose(found.numpy(), expected.detach(), rtol=1e-12)
    assert option.grad.item() == pytest.approx(twin.grad.item(), rel=1e-12)


def test_a_slope_for_each_channel_keeps_the_inputs_scalar(device, rng):
    values, slopes = rng.normal(size=(7, 3, 4)), gt.tensor([0.1, 0.2, 0.3], requires_grad=True)
    y = F.leaky_relu(gt.tensor(values, Quaternion[gt.float32], device=device), slopes)
    y.components.sum().backward()
    assert y.algebra is Quaternion[gt.float32]
    np.testing.assert_allclose(slopes.grad.numpy(), values.clip(max=0).sum((0, 2)), rtol=1e-5)


@pytest.mark.parametrize("name", ["leaky_relu", "elu", "softplus", "hardtanh", "huber_loss"])
def test_an_option_for_each_channel(name):
    option = gt.tensor([0.5, 0.2, 1.0], requires_grad=True)
    twin = torch.tensor(option.numpy(), requires_grad=True)
    found, expected = SMOOTH[name][0](gt.tensor(X), option), SMOOTH[name][1](torch.tensor(X), twin)
    found.sum().backward(), expected.sum().backward()
    np.testing.assert_allclose(found.numpy(), expected.detach(), rtol=1e-12)
    np.testing.assert_allclose(option.grad.numpy(), twin.grad, rtol=1e-12)


def test_each_entry_of_an_option_is_checked():
    with pytest.raises(ValueError, match="must not exceed"):
        F.hardtanh(X, gt.tensor([0.0, 2.0, 0.0]), 1)
    with pytest.raises(ValueError, match="delta must be positive"):
        F.huber_loss(X, X, delta=gt.tensor([1.0, 0.0, 1.0]))
    with pytest.raises(gt.ShapeError, match="broadcast"):
        F.huber_loss(X, X, delta=gt.ones((4, 1, 1)))


def weights():
    return [gt.ones(2, requires_grad=True)]


CONSTANTS = {
    "dropout": lambda t: F.dropout(X, t),
    "Dropout": nn.Dropout,
    "GRU": lambda t: nn.GRU(1, 1, dropout=t),
    "attention": lambda t: nn.MultiheadAttention(1, 1, dropout=t),
    "encoder": lambda t: nn.TransformerEncoderLayer(1, 1, 1, layer_norm_eps=t),
    "LayerNorm": lambda t: nn.LayerNorm(2, eps=t),
    "RMSNorm": lambda t: nn.RMSNorm(2, eps=t),
    "BatchNorm": lambda t: nn.BatchNorm(2, momentum=t),
    "multibox_loss": lambda t: F.multibox_loss(X[None], X[None], X[None], [[0, 1]], t),
    "lr": lambda t: optim.SGD(weights(), t),
    "momentum": lambda t: optim.SGD(weights(), momentum=t),
    "betas": lambda t: optim.Adam(weights(), betas=(t, 0.9)),
    "a later lr": lambda t: setattr(optim.Adam(weights()), "lr", t),
    "gamma": lambda t: optim.ExponentialLR(optim.SGD(weights()), t),
    "eta_min": lambda t: optim.CosineAnnealingLR(optim.SGD(weights()), 3, t),
    "limit": lambda t: optim.clip_grad_value(weights(), t),
    "max_norm": lambda t: optim.clip_grad_norm(weights(), t),
    "norm_type": lambda t: optim.clip_grad_norm(weights(), 1, t),
    "ord": lambda t: gt.linalg.norm(X[0], 4 * t),
    "matrix_rank": lambda t: gt.linalg.matrix_rank(X, t),
    "rref": lambda t: gt.linalg.rref(X, tolerance=t),
    "var": lambda t: gt.var(X, ddof=t),
    "std": lambda t: gt.std(X, ddof=t),
    "mean": lambda t: gt.random.normal(2, mean=t),
    "deviation": lambda t: gt.random.normal(2, std=t),
    "low": lambda t: gt.random.uniform(2, low=t),
    "high": lambda t: gt.random.uniform(2, high=t),
    "p": lambda t: gt.random.bernoulli(2, p=t),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_refuses_a_tensor_that_needs_a_gradient(name):
    CONSTANTS[name](0.5)
    with pytest.raises(TypeError, match=r"would get no gradient; pass its detach\(\)"):
        CONSTANTS[name](gt.tensor(0.5, requires_grad=True))


def test_an_option_on_torchs_tape_is_refused():
    with pytest.raises(TypeError, match="negative_slope is a constant"):
        F.leaky_relu(X, torch.tensor(0.5, requires_grad=True))


def test_an_option_must_be_real():
    with pytest.raises(gt.AlgebraError, match="alpha must be real"):
        F.elu(X, gt.ones((), Quaternion))


def test_a_compiled_function_checks_an_option_at_each_call():
    loss = gt.compile(lambda delta: F.huber_loss(gt.ones(2), gt.zeros(2), delta=delta))
    assert [loss(gt.tensor(delta)).item() for delta in (2.0, 0.5)] == [0.5, 0.375]
    with pytest.raises(ValueError, match="delta must be positive"):
        loss(gt.tensor(-1.0))
