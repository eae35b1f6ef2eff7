"""Modules and optimisers over float16 and bfloat16."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion
from gentensor.nn.functional import mse_loss, relu

halves = pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])


@halves
@pytest.mark.parametrize(
    "make",
    [
        lambda params: optim.SGD(params, lr=0.1, momentum=0.5),
        lambda params: optim.Adam(params, lr=1e-5),
        lambda params: optim.AdamW(params, lr=1e-5, weight_decay=1),
        lambda params: optim.RMSprop(params, lr=1e-5),
    ],
    ids=["SGD", "Adam", "AdamW", "RMSprop"],
)
def test_no_update_is_lost_to_rounding(make, half, device):
    """Each is far below half an ulp, and one gradient is 0, which needs `eps`."""
    weights = [
        gt.tensor([1, -3, 2], own, device=device, requires_grad=True) for own in (half, gt.float64)
    ]
    optimizer = make(weights)
    for w in weights:
        w.grad = gt.tensor([2.0**-14, -(2.0**-13), 0], w.algebra, device=device)
    for _ in range(300):
        optimizer.step()
    state, (found, expected) = optimizer.state_dict(), (w.numpy().astype(float) for w in weights)
    kept = [t for name, t in state.items() if name.startswith("0.") and isinstance(t, gt.GenTensor)]
    assert {t.algebra for t in kept} == {gt.float32}
    assert (weights[0].algebra, found[0] < 1) == (half, True)
    np.testing.assert_allclose(found + state["0.rounding_error"].numpy(), expected, atol=5e-6)


@halves
def test_an_overwritten_weight_gets_no_residual_of_the_old_one(half, device):
    w = gt.full(2, 4096, half, device=device, requires_grad=True)
    optimizer, w.grad = optim.SGD([w], lr=1), gt.full(2, 0.5, half, device=device)
    optimizer.step()
    w.detach()[0] = 0
    optimizer.step()
    assert (w.tolist(), optimizer.state_dict()["0.rounding_error"].tolist()) == (
        [-0.5, 4096],
        [0, -1],
    )


@halves
def test_statistics_pass_the_range_of_a_half(half):
    norm = nn.BatchNorm(1, momentum=1, algebra=half)
    x = gt.tensor([[-1024], [1024]], half)
    assert (norm(x).tolist(), norm.running_var.tolist()) == ([[-1], [1]], [2 * 1024**2])
    assert norm.eval()(x)[1].item() == pytest.approx(0.5**0.5, rel=0.01)


@halves
def test_a_default_eps_does_not_swamp_small_data(half):
    assert nn.RMSNorm(2, algebra=half)(gt.full(2, 2.0**-6, half)).tolist() == [1, 1]


@halves
def test_a_norm_of_gradients_passes_the_range_of_a_half(half):
    w = gt.ones(4, half, requires_grad=True)
    w.grad = gt.full(4, 2.0**15, half)
    assert (optim.clip_grad_norm(w, 1).item(), w.grad.tolist()) == (2.0**16, [0.5] * 4)


class Model(nn.Module):
    def __init__(self):
        self.first, self.second = (nn.Linear(3, 3, algebra=Quaternion) for _ in range(2))
        self.second.weight = self.first.weight.T
        self.norm, self.counts = nn.BatchNorm(3, algebra=Quaternion), gt.arange(3)

    def forward(self, x):
        return self.second(relu(self.norm(self.first(x))))


@halves
def test_astype_converts_in_place(half, device):
    gt.random.seed(0)
    model, wide = (
        Model().to(device),
        gt.random.normal((16, 3), Quaternion[gt.float32], device=device),
    )
    optimizer, x = optim.Adam(model.parameters(), lr=0.03), wide.astype(Quaternion[half])

    @gt.compile
    def learn(x):
        optimizer.zero_grad()
        (loss := mse_loss(model(x), x)).backward()
        optimizer.step()
        return loss

    before = [learn(wide).item() for _ in range(3)]
    assert model.astype(half) is model
    scalars = {name: t.components.algebra for name, t in model.state_dict().items()}
    wider = {"counts": gt.int64, "norm.running_mean": gt.float32, "norm.running_var": gt.float32}
    assert scalars == dict.fromkeys(scalars, half) | wider
    assert (
        model.first.algebra
        is model.first.weight.grad.algebra
        is model(x).algebra
        is Quaternion[half]
    )
    after = [learn(x).item() for _ in range(5)]
    assert before + after == sorted(before + after, reverse=True)
    assert model.second.weight.tolist() == model.first.weight.T.tolist()
    assert model.astype(gt.float64).norm.running_var.algebra is gt.float64


@pytest.mark.parametrize("scalar", [gt.int32, Quaternion[gt.float16], Quaternion])
def test_astype_takes_only_a_float_scalar(scalar):
    with pytest.raises(gt.AlgebraError, match="takes a float scalar"):
        nn.Linear(2, 2).astype(scalar)
