"""A training step never waits for its device, and a profile counts what it launches."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg, nn, optim
from gentensor.algebras import GF, Dual, Mod, Quaternion
from gentensor.nn import functional

OPTIMISERS = ["SGD", "Adagrad", "Adadelta", "RMSprop", "Adam", "AdamW", "Adamax", "NAdam"]


def network(device, whiten=False):
    options = {"algebra": Quaternion, "device": device}
    return nn.Sequential(
        nn.Embedding(10, 3, padding_idx=0, **options),
        nn.Conv2d(3, 4, 3, padding=1, **options),
        nn.BatchNorm(4, whiten=whiten, **options),
        nn.MaxPool(3, 2, padding=1),
        nn.Upsample(2, mode="linear"),
        nn.AvgPool(2),
        nn.Dropout(0.2),
        nn.Flatten(),
        nn.Linear(36, 5, **options),
        gt.abs,
    )


def step(model, optimizer, tokens, labels):
    optimizer.zero_grad()
    loss = functional.cross_entropy(model(tokens), labels)
    loss.backward()
    optim.clip_grad_norm(model.parameters(), 1.0)
    optim.clip_grad_value(model.parameters(), 0.1)
    optimizer.step()
    return loss


def train(name, device, whiten):
    gt.random.seed(0)
    model = network(device, whiten)
    optimizer = getattr(optim, name)(model.parameters())
    schedule = optim.ExponentialLR(optimizer, 0.5)
    tokens = gt.random.integers((4, 6, 6), high=10, device=device)
    with gt.profile() as profile:
        for labels in ([0, 1, 2, 3], gt.tensor([4, -100, 0, 1], device=device)):
            loss = step(model, optimizer, tokens, labels)
            schedule.step()
    return profile, loss.item(), model[1].weight.numpy()


@pytest.mark.parametrize(
    ("name", "whiten"), [*((name, False) for name in OPTIMISERS), ("SGD", True)]
)
def test_training_does_not_wait(name, whiten, device):
    profile, loss, weights = train(name, device, whiten)
    assert profile.waits == 0
    assert profile.launches > 100
    _, expected_loss, expected_weights = train(name, "cpu", whiten)
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    np.testing.assert_allclose(weights, expected_weights, atol=1e-4)


@pytest.mark.parametrize("algebra", [gt.float64, Quaternion, Dual, GF(7), Mod(12)], ids=repr)
def test_a_solve_waits_at_most_once(algebra, device):
    numbers = np.array([[1, 2, 0], [0, 1, 3], [0, 0, 5]])[::-1]
    a = gt.tensor(numbers, device=device).astype(algebra)
    b = gt.ones(3, a.algebra, device=device)
    with gt.profile() as profile:
        x = linalg.solve(a, b)
    assert profile.waits <= 1
    np.testing.assert_allclose((a @ x).numpy(), b.numpy(), atol=1e-14)


@pytest.mark.parametrize(
    ("work", "launches", "waits"),
    [
        (lambda x: x.T[::2, None].reshape(2, 3), 0, 0),
        (lambda x: x * x + x, 2, 0),
        (lambda x: x.sum().item(), 1, 1),
        (lambda x: (x.tolist(), x.numpy()), 0, 2),
        (lambda x: gt.random.normal(5, device=x.device), 1, 0),
    ],
)
def test_counts(work, launches, waits, device):
    x = gt.ones((3, 4), device=device)
    with gt.profile() as outer, gt.profile() as inner:
        work(x)
    assert (inner.launches, inner.waits) == (outer.launches, outer.waits) == (launches, waits)
    assert f"launches: {launches}, waits: {waits}" in str(inner)


def test_a_mask_waits_for_its_count(emulator):
    x = gt.arange(4, device=emulator)
    with gt.profile() as profile:
        chosen = x[x > 1]
    assert profile.waits == 1
    assert chosen.tolist() == [2, 3]
