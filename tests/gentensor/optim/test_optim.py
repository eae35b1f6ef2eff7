import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion
from gentensor.nn.functional import mse_loss
from gentensor.optim._base import Method
from gentensor.testing import assert_close
from tests import ROOT
from tests.gentensor._files.test_files import plain

RULES = [
    *((name, {}) for name in ("SGD", "Adagrad", "Adadelta", "RMSprop", "AdamW", "Adamax", "NAdam")),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.5, "nesterov": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 2, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.6), "weight_decay": 0.1}),
    ("NAdam", {"momentum_decay": 0.3, "weight_decay": 0.1}),
]


@pytest.mark.parametrize(("name", "options"), RULES)
def test_rules_and_defaults_are_pytorchs(name, options, device, rng):
    start, *gradients = rng.normal(size=(7, 5, 2)) @ [1, 1j]
    w, twin = (
        gt.tensor(start, device=device, requires_grad=True),
        torch.tensor(start, requires_grad=True),
    )
    ours, theirs = (
        getattr(optim, name)([w], **options),
        getattr(torch.optim, name)([twin], **options),
    )
    for gradient in gradients:
        w.grad, twin.grad = gradient, torch.tensor(gradient)
        ours.step(), theirs.step()
    # PyTorch keeps one of NAdam's factors in float32.
    assert_close(w - start, twin.detach().numpy() - start, rtol=1e-6 if name == "NAdam" else 1e-10)


def test_a_step_is_one_kernel_for_each_parameter_and_one_to_count_it():
    weights = [gt.ones(n, Quaternion, requires_grad=True) for n in (1, 2, 3)]
    optimizer = optim.NAdam(weights, weight_decay=0.1, compensated=True)
    for w in weights:
        w.grad = w.detach().copy()
    optimizer.step()  # The first one also makes the buffers.
    with gt.profile() as profile:
        optimizer.step()
    assert profile.launches == 4


@pytest.mark.parametrize("rule", [optim.SGD, optim.Adam])
@pytest.mark.parametrize(("compensated", "expected"), [(False, 1), (True, 1 - 2e-6)])
def test_steps_below_half_an_ulp(rule, compensated, expected, device):
    w = gt.tensor([1, -np.inf], gt.float32, device=device, requires_grad=True)
    optimizer = rule([w], lr=1e-8, compensated=compensated)
    w.grad = [1, 0]
    for _ in range(200):
        optimizer.step()
    assert w.tolist() == [np.float32(expected), -np.inf]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("StepLR", (3, 0.5)), ("ExponentialLR", (0.9,)), ("CosineAnnealingLR", (7, 0.01))],
)
def test_schedules(name, arguments):
    ours = optim.SGD([gt.ones(1, requires_grad=True)], 0.1)
    theirs = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
    schedules = (
        getattr(optim, name)(ours, *arguments),
        getattr(torch.optim.lr_scheduler, name)(theirs, *arguments),
    )
    for n in range(10):
        if n == 2:
            ours.lr = theirs.param_groups[0]["lr"] = 0.05
        for stepping in (theirs, *schedules):
            stepping.step()
        assert ours.lr == pytest.approx(theirs.param_groups[0]["lr"], rel=1e-12)


def test_a_state_brings_its_options():
    w = gt.ones(1, requires_grad=True)
    first, second, w.grad = optim.SGD([w], momentum=0.9), optim.SGD([w]), [2]
    first.step()
    second.load_state_dict(first.state_dict())
    assert plain(second.state_dict()) == plain(first.state_dict())


def test_clipping(device):
    q, x, unused = (
        gt.ones(1, kind, device=device, requires_grad=True)
        for kind in (Quaternion, gt.float32, gt.float32)
    )
    q.grad, x.grad = [[2, -2, 4, 0]], [-1]
    assert optim.clip_grad_norm([q, x, unused], 10).item() == 5
    assert optim.clip_grad_norm([q, x, unused], 2.5).item() == 5
    optim.clip_grad_value([q, x], 1.5)
    assert_close(gt.concat([q.grad.components[0], x.grad]), [1, -1, 1.5, 0, -0.5], rtol=1e-6)


def run(steps, source=None, target=None):
    gt.random.seed(len(str(source)))  # A resumed run starts from other weights.
    layers = (
        nn.Linear(3, 4, algebra=Quaternion),
        nn.BatchNorm(4, algebra=Quaternion),
        nn.Dropout(0.3),
    )
    model = nn.Sequential(*layers)
    optimizer = optim.NAdam(model.parameters(), lr=0.05, compensated=True)
    parts = {
        "model": model,
        "optimizer": optimizer,
        "schedule": optim.CosineAnnealingLR(optimizer, 9),
    }
    if source:
        saved = gt.load(source)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        gt.random.set_state(saved["random"])
    for _ in range(steps):
        x = gt.random.normal((8, 4), Quaternion[gt.float32])
        optimizer.zero_grad()
        mse_loss(model(x[:, :3]), x).backward()
        optimizer.step()
        parts["schedule"].step()
    gt.save(
        target,
        {"random": gt.random.get_state(), **{n: part.state_dict() for n, part in parts.items()}},
    )


def test_a_run_resumes_bit_for_bit_in_a_new_process(tmp_path):
    whole, half, resumed = (tmp_path / name for name in ("whole", "half", "resumed"))
    run(6, target=whole), run(3, target=half)
    code = "import sys; from tests.gentensor.optim.test_optim import run; run(3, *sys.argv[1:])"
    subprocess.run([sys.executable, "-c", code, half, resumed], cwd=ROOT, check=True)
    assert plain(gt.load(resumed)) == plain(gt.load(whole))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("1.square"), r"missing \['1.square'\]"),
        (lambda state: state.update(extra=1), r"unexpected \['extra'\]"),
        (lambda state: state.update({"1.mean": gt.ones(3)}), "1.mean: expected shape"),
        (lambda state: state.update(optimizer="AdamW"), "optimizer: expected 'Adam'"),
        (lambda state: state.update(eps="small"), "eps: expected a number"),
    ],
)
def test_a_bad_state_changes_nothing(change, message):
    optimizer = optim.Adam(nn.Linear(2, 2).parameters())
    before = optimizer.state_dict()
    state = {**before, "lr": 5, "0.mean": before["0.mean"] + 1}
    change(state)
    error = KeyError if state.keys() != before.keys() else gt.ShapeError
    with pytest.raises(error, match=message):
        optimizer.load_state_dict(state)
    assert plain(optimizer.state_dict()) == plain(before)


SETTINGS = {"gain": 1.0}


def by_a_global(gradient, buffers):
    return SETTINGS["gain"] * gradient


@pytest.mark.parametrize("kind", ["method", "closure", "global"])
def test_a_rule_of_a_subclass_follows_what_it_reads(kind, device, monkeypatch):
    class Own(optim.SGD):
        def by_an_attribute(self, gradient, buffers):
            return self.lr * gradient

        def _method(self):
            lr = self.lr
            rules = {"method": self.by_an_attribute, "closure": lambda g, _: lr * g}
            return Method(rules.get(kind, by_a_global))

    w = gt.zeros(1, device=device, requires_grad=True)
    optimizer, w.grad = Own([w]), [1.0]
    for gain in (1.0, 10.0, 100.0, 1.0):
        optimizer.lr = gain
        monkeypatch.setitem(SETTINGS, "gain", gain)
        optimizer.step()
    assert w.item() == -112


@pytest.mark.parametrize("name", ["Adam", "NAdam"])
def test_each_parameter_counts_its_own_steps(name, device, rng):
    scalars = [np.float64, np.float64, np.float64, np.float32]
    ours = [gt.ones(2, scalar, device=device, requires_grad=True) for scalar in scalars]
    theirs = [torch.tensor(t.numpy(), requires_grad=True) for t in ours]
    mine, other = getattr(optim, name)(ours, lr=0.1), getattr(torch.optim, name)(theirs, lr=0.1)
    moving = np.array([[1, 1, 1, 1], [1, 1, 0, 1], [0, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 1]])
    for number, row in enumerate(moving):
        for moves, t, x in zip(row, ours, theirs, strict=True):
            gradient = rng.normal(size=2)
            t.grad, x.grad = (gradient, torch.tensor(gradient).to(x)) if moves else (None, None)
        mine.step()
        other.step()
        if number == 2:
            ours, mine = copy.deepcopy((ours, mine))
    assert [mine.state_dict()[f"{n}.steps"] for n in range(4)] == moving.sum(0).tolist()
    for t, x in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(t.numpy(), x.detach(), rtol=1e-6)
