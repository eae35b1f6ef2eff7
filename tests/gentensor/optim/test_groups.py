import copy
import pickle

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn, optim
from tests.gentensor._compile.twins import check, recordings_of
from tests.gentensor._files.test_files import plain

SECOND_GROUPS = {
    "SGD": {"momentum": 0.9, "nesterov": True},
    "Adagrad": {"lr_decay": 0.1, "initial_accumulator_value": 0},
    "Adadelta": {"rho": 0.5},
    "RMSprop": {"centered": True, "momentum": 0.5, "alpha": 0.9},
    "Adam": {"amsgrad": True, "betas": (0.5, 0.6)},
    "AdamW": {"eps": 0.1},
    "Adamax": {"betas": (0.5, 0.6)},
    "NAdam": {"momentum_decay": 0.3},
}


def weights(count=3, device="cpu"):
    return [gt.ones(2, gt.float64, device=device, requires_grad=True) for _ in range(count)]


def twins(count=3):
    return [torch.ones(2, dtype=torch.float64, requires_grad=True) for _ in range(count)]


def rates(optimizer):
    return [group["lr"] for group in optimizer.param_groups]


@pytest.mark.parametrize("name", SECOND_GROUPS)
def test_steps_are_pytorchs(name, device, rng):
    gradients, results = rng.normal(size=(6, 4, 2)), []
    for library, (a, b, c, d) in [(optim, weights(4, device)), (torch.optim, twins(4))]:
        second = {"params": [b, c], "lr": 0.1, "weight_decay": 0.2, **SECOND_GROUPS[name]}
        optimizer = getattr(library, name)([{"params": a}, {"params": []}, second], lr=0.03)
        for n, row in enumerate(gradients):
            if n == 2:
                optimizer.param_groups[0]["lr"] = 0.2
            if n == 3:
                optimizer.add_param_group({"params": [d], "weight_decay": 0.1})
                optimizer.param_groups[2]["lr"] *= 0.5
            for t, gradient in zip((a, b, c, d), row, strict=True):
                t.grad = gradient if library is optim else torch.tensor(gradient)
            if n == 4:
                c.grad = None
            optimizer.step()
        results.append([t.tolist() for t in (a, b, c, d)])
    np.testing.assert_allclose(*results, rtol=1e-6 if name == "NAdam" else 1e-12)


def test_a_step_does_not_wait(emulator):
    a, b, c = weights(device=emulator)
    optimizer = optim.Adam([{"params": [a, b]}, {"params": [c], "lr": 0.1}])
    schedule = optim.ExponentialLR(optimizer, 0.5)
    (a + b + c).sum().backward()
    for _ in range(2):
        with gt.profile() as profile:
            optimizer.step()
            schedule.step()
        assert profile.waits == 0
    assert profile.launches == 5


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("StepLR", (3, 0.5)), ("ExponentialLR", (0.9,)), ("CosineAnnealingLR", (4, 0.01))],
)
def test_schedules_scale_each_group(name, arguments):
    (a, b), (c, d) = weights(2), twins(2)
    ours = optim.SGD([{"params": a}, {"params": b, "lr": 0.7}], 0.1)
    theirs = torch.optim.SGD([{"params": c}, {"params": d, "lr": 0.7}], 0.1)
    schedule = getattr(optim, name)(ours, *arguments)
    other = getattr(torch.optim.lr_scheduler, name)(theirs, *arguments)
    for n in range(10):
        if n == 3:
            state, schedule = schedule.state_dict(), getattr(optim, name)(ours, *arguments)
            schedule.load_state_dict(state)
        for stepping in (theirs, schedule, other):
            stepping.step()
        assert rates(ours) == pytest.approx(rates(theirs), rel=1e-12)


def test_a_schedule_takes_up_a_later_group():
    a, b = weights(2)
    optimizer = optim.SGD([a], 1.0)
    schedule = optim.ExponentialLR(optimizer, 0.5)
    schedule.step()
    optimizer.add_param_group({"params": b})
    schedule.step()
    assert rates(optimizer) == [0.25, 0.5]


def test_attributes_and_entries():
    layer = nn.Linear(2, 2)
    first, second = layer.named_parameters()
    optimizer = optim.SGD([{"params": [first]}, {"params": [second], "momentum": 0.5, "name": "b"}])
    optimizer.lr = 0.25
    assert (optimizer.lr, optimizer.momentum, rates(optimizer)) == (0.25, 0, [0.25, 0.25])
    with pytest.raises(ValueError, match="groups differ in momentum"):
        optimizer.momentum = 0.9
    group = optimizer.param_groups[1]
    before = copy.copy(group)
    group.update(lr=group.setdefault("initial_lr", 2.0))
    assert (before["lr"], rates(optimizer)) == (0.25, [0.25, 2.0])
    assert (group["name"], group.get("other"), len(group)) == ("b", None, len(list(group)))
    assert group["params"][0] is layer.bias
    assert rates(optim.SGD(optimizer.param_groups)) == [0.25, 2.0]
    assert optim.SGD(layer.named_parameters()).params[1] is layer.bias


def test_states_and_pickles(tmp_path):
    def made(**second):
        a, b, c = weights()
        (a * b * c).sum().backward()
        return optim.SGD([{"params": a}, {"params": [b, c], **second}], 0.1)

    optimizer, loaded = made(lr=0.3, momentum=0.5, compensated=True, name="b"), made()
    optimizer.step()
    gt.save(tmp_path / "state", optimizer.state_dict())
    loaded.load_state_dict(gt.load(tmp_path / "state"))
    for twin in (loaded, pickle.loads(pickle.dumps(optimizer)), copy.deepcopy(optimizer)):
        assert plain(twin.state_dict()) == plain(optimizer.state_dict())
        assert twin.param_groups[1]["name"] == "b"
    loaded.step()
    assert [t.tolist()[0] for t in loaded.params] == pytest.approx([0.9, 0.55, 0.55])

    a, b, c = weights()
    with pytest.raises(ValueError, match=r"groups of \(1, 2\) parameters, .* have \(2, 1\)"):
        optim.SGD([{"params": [a, b]}, {"params": c}]).load_state_dict(optimizer.state_dict())
    with pytest.raises(ValueError, match="of one parameter group, but the optimiser has 2"):
        optimizer.load_state_dict(optim.SGD([a, b, c]).state_dict())
    with pytest.raises(ValueError, match="lr must not be negative"):
        optimizer.load_state_dict(optimizer.state_dict() | {"group1.lr": -1})
    assert rates(optimizer) == [0.1, 0.3]


@pytest.mark.parametrize(
    ("group", "error", "message"),
    [
        (lambda a, b: {"params": [b, a]}, ValueError, "in group 1 is in an earlier group too"),
        (lambda a, b: {"lr": 0.1}, ValueError, r"needs 'params', but has only \['lr'\]"),
        (lambda a, b: {"params": {b}}, TypeError, "a set has no order"),
        (lambda a, b: {"params": b * 2}, TypeError, "no recorded operation"),
        (lambda a, b: {"params": nn.Linear(1, 1)}, TypeError, "list of tensors, got Linear"),
        (lambda a, b: {"params": b, "lr": -1}, ValueError, "lr must not be negative"),
        (lambda a, b: {"params": b, "lr": a[0]}, TypeError, "lr is a constant"),
        (lambda a, b: {"params": b, "weight_decy": 1}, ValueError, "would have no effect"),
        (lambda a, b: {"params": b, "maximize": True}, ValueError, "would have no effect"),
        (lambda a, b: b, TypeError, "are mixed|group is a dict"),
    ],
)
def test_bad_groups(group, error, message):
    a, b = weights(2)
    with pytest.raises(error, match=message):
        optim.Adam([{"params": a}, group(a, b)])
    optimizer = optim.Adam([a])
    before = optimizer.state_dict()
    with pytest.raises(error, match=message):
        optimizer.add_param_group(group(a, b))
    assert plain(optimizer.state_dict()) == plain(before)


def test_bad_changes():
    (group,) = optim.Adam(weights()).param_groups
    with pytest.raises(ValueError, match="betas must be two numbers"):
        group["betas"] = (0.5, 1)
    with pytest.raises(TypeError, match="use add_param_group"):
        group["params"] = []
    with pytest.raises(TypeError, match="cannot do without 'lr'"):
        del group["lr"]


def training(device="cpu"):
    a, b = weights(2, device)
    optimizer = optim.AdamW([{"params": a}, {"params": b, "lr": 0.1, "gain": 1.0}], 0.01)

    def step():
        optimizer.zero_grad()
        (a * b).sum().backward()
        optimizer.step()
        return a + b

    return optimizer, step


def test_a_compiled_step_follows_the_rates_of_groups(device):
    def program(compile):
        optimizer, step = training(device)
        step, schedule = compile(step), optim.ExponentialLR(optimizer, 0.9)
        for n in range(8):
            optimizer.param_groups[1].update(weight_decay=n / 10, betas=(n / 10, 0.9), epoch=n)
            schedule.step()
            yield step()

    (step,) = check(program, replays=6)
    assert len(recordings_of(step)) <= 2  # The first step makes the buffers.


def test_a_compiled_step_follows_new_buffers_and_new_groups():
    def program(compile):
        optimizer, step = training()
        step, (late,) = compile(step), weights(1)
        for n in range(12):
            optimizer.param_groups[1]["amsgrad"] = n >= 4
            if n == 8:
                optimizer.add_param_group({"params": late, "lr": 0.5})
            late.grad = [1.0, 2.0]
            yield step(), late.grad is None, list(optimizer.state_dict())

    check(program, replays=3)


@pytest.mark.parametrize("key", ["lr", "gain"])
@pytest.mark.parametrize("way", ["optimiser", "group"])
def test_compiled_code_that_reads_a_group(way, key):
    def program(compile):
        optimizer, inner = training()
        group = optimizer.param_groups[1]
        steps = {
            "optimiser": lambda: inner() * optimizer.param_groups[1][key],
            "group": lambda: inner() * group[key],
        }
        step = compile(steps[way])
        for n in range(8):
            group[key] = 0.1 / (1 + n)
            yield step()
        assert type(group[key]) is float

    check(program, replays=5)


def test_compiled_code_that_sets_a_rate_and_puts_it_back():
    def program(compile):
        optimizer, inner = training()

        @compile
        def step(gain):
            group = optimizer.param_groups[1]
            usual, group["lr"] = group["lr"], gain * group["lr"]
            result = inner()
            group["lr"] = usual
            return result

        for lr, gain in [(0.1, 2.0)] * 4 + [(0.1, 3.0), (0.2, 3.0), (0.3, 3.0), (0.3, 3.0)]:
            optimizer.param_groups[1]["lr"] = lr
            yield step(gain)

    check(program, replays=3)


def test_a_cosine_takes_a_rate_of_zero_up_to_its_least_and_back():
    groups = [{"params": gt.ones(1, requires_grad=True), "lr": lr} for lr in (0.05, 0.0)]
    optimizer = gt.optim.SGD(groups, lr=0.1)
    schedule = gt.optim.CosineAnnealingLR(optimizer, 4, 0.01)
    for step in range(1, 17):
        schedule.step()
        expected = 0.01 * (1 - np.cos(np.pi * step / 4)) / 2
        assert optimizer.param_groups[1]["lr"] == pytest.approx(expected, abs=1e-15)
