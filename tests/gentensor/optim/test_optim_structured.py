"""Parameters with integer fields move as their other components do in PyTorch."""

import copy

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import Clifford
from tests.structured import AWKWARD_BITS, Best, Crowded, Pose

START = np.linspace(-1, 2, 20).reshape(10, 2)


def parameter(scalar=gt.float64, device="cpu"):
    rows = [
        Crowded(True, weight, (1, -2, 3), Best(cost, int(via)), 0x7C01)
        for (weight, cost), via in zip(START.tolist(), AWKWARD_BITS, strict=True)
    ]
    return gt.tensor(rows, Crowded[scalar], device=device, requires_grad=True)


def free(t):
    return np.array([(x.weight, x.best.cost) for x in t.tolist()])


def labels(t):
    return [(x.flag, x.small, x.best.via, x.count) for x in t.tolist()]


def loss(weight, cost):
    return (weight * weight + 3 * weight * cost).sum()


def step(optimizer):
    (t,) = optimizer.params
    optimizer.zero_grad()
    loss(t.weight, t.best.cost).backward()
    optimizer.step()


@pytest.mark.parametrize(
    ("name", "options", "scalar", "tolerance"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}, gt.float64, 1e-12),
        ("AdamW", {"weight_decay": 0.1}, gt.float32, 1e-5),
        ("Adam", {}, gt.float16, 3e-3),
    ],
)
def test_steps_leave_integer_fields_alone(name, options, scalar, tolerance, device):
    t, peer = parameter(scalar, device), torch.tensor(START, requires_grad=True)
    ours, theirs = (
        getattr(library.optim, name)([x], lr=0.05, **options)
        for library, x in ((gt, t), (torch, peer))
    )
    for _ in range(3):
        step(ours)
        theirs.zero_grad()
        loss(*peer.T).backward()
        theirs.step()
    np.testing.assert_allclose(free(t), peer.detach(), atol=tolerance)
    assert labels(t) == labels(parameter())


def test_a_checkpoint_and_a_compiled_step_go_on_as_the_original_does(tmp_path):
    original = gt.optim.Adam([parameter()], lr=0.05)
    step(original)
    gt.save(tmp_path / "run", [original.params[0], original.state_dict()])
    t, state = gt.load(tmp_path / "run", algebras=[Crowded])
    t.requires_grad = True
    resumed, twin = gt.optim.Adam([t]), copy.deepcopy(original)
    resumed.load_state_dict(state)
    compiled = gt.compile(lambda: step(twin))
    for _ in range(4):
        step(original)
        step(resumed)
        compiled()
    assert t.tolist() == original.params[0].tolist()
    np.testing.assert_allclose(free(twin.params[0]), free(t), rtol=1e-12)
    assert labels(t) == labels(twin.params[0]) == labels(parameter())


@pytest.mark.parametrize("norm_type", [2, np.inf])
def test_clipping_sees_only_the_other_components(norm_type, device):
    t = parameter(device=device)
    t.grad = t.detach().copy()
    norm = np.linalg.norm(START.ravel(), norm_type)
    assert gt.optim.clip_grad_norm(t, 1, norm_type).item() == pytest.approx(norm)
    np.testing.assert_allclose(free(t.grad), START / norm, rtol=1e-5)
    gt.optim.clip_grad_value(t, 0.1)
    np.testing.assert_allclose(free(t.grad), np.clip(START / norm, -0.1, 0.1), rtol=1e-5)
    assert labels(t.grad) == [(False, (0, 0, 0), 0, 0)] * 10


@pytest.mark.parametrize("algebra", [Pose, Clifford(3).graded(2)], ids=repr)
def test_other_structures_move_by_components(algebra):
    t = gt.random.normal(3, algebra, requires_grad=True)
    start = t.detach().numpy().copy()
    (t.components**2).sum().backward()
    gt.optim.SGD([t], lr=0.25).step()
    np.testing.assert_allclose(t.detach().numpy(), start / 2)
