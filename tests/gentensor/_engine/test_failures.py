"""The CPU raises at once. Another device raises at the next read, and keeps its state till then."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn, optim
from gentensor._engine import door, failures
from gentensor.algebras import GF, Mod
from gentensor.nn import functional

BAD = {
    "index": (lambda i: gt.ones(3, device=i.device)[i], IndexError, "axis 0 with size 3"),
    "Embedding": (lambda i: nn.Embedding(3, 2, device=i.device)(i), IndexError, "Embedding"),
    "cross_entropy": (
        lambda i: functional.cross_entropy(gt.ones((2, 3), device=i.device), i),
        IndexError,
        "cross_entropy",
    ),
    "one_hot": (lambda i: gt.one_hot(i, 3), IndexError, "a label must be from 0 to 2"),
    "inverse": (lambda i: gt.inverse(i.astype(GF(7))), ZeroDivisionError, "no inverse in GF"),
}


@pytest.mark.parametrize("name", BAD)
def test_the_cpu_raises_at_once(name):
    work, error, message = BAD[name]
    with pytest.raises(error, match=message):
        work(gt.tensor([1, 7 * 2**40]))


@pytest.mark.parametrize("name", BAD)
def test_a_device_raises_at_the_next_read_and_only_once(name, emulator):
    work, error, message = BAD[name]
    other = gt.ones(2, device=emulator)
    work(gt.tensor([1, 7 * 2**40], device=emulator))
    other = other + other
    with pytest.raises(error, match=message) as raised:
        other.tolist()
    raised.match(r"at index \(1,\)\), in an earlier `")
    assert other.tolist() == [2, 2]


READS = {
    "numpy": lambda t, path: t.numpy(),
    "bool": lambda t, path: bool(t[0]),
    "repr": lambda t, path: repr(t),
    "to": lambda t, path: t.to("cpu"),
    "array_equal": lambda t, path: np.array_equal(t, t),
    "np.save": lambda t, path: np.save(path / "t.npy", t),
    "mask": lambda t, path: t[t > 0],
    "save": lambda t, path: gt.save(path / "t.safetensors", t),
}


@pytest.mark.parametrize("name", READS)
def test_every_way_out_raises(name, emulator, tmp_path):
    clamped = gt.ones(3, device=emulator)[gt.tensor([3], device=emulator)]
    with pytest.raises(IndexError, match="out of bounds"):
        READS[name](clamped, tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_first_failure_is_the_one_raised(emulator):
    index = gt.tensor([0, 5], device=emulator)
    gt.inverse((index + 1).astype(GF(7)))  # The same call as the last, but it does not fail.
    gt.ones(2, device=emulator)[index]
    gt.inverse(index.astype(GF(7)))
    with pytest.raises(IndexError, match="size 2"):
        index.tolist()


def test_indices_on_the_host_are_checked_there(device):
    embedding = nn.Embedding(3, 2, device=device)
    with pytest.raises(IndexError, match="rows 0 to 2, got index -1"):
        embedding(np.array([0, -1]))
    with pytest.raises(IndexError, match="label 3 is out of range"):
        functional.cross_entropy(gt.ones((2, 3), device=device), [-100, 3])
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0"):
        embedding.weight[[0, 3]]


def test_a_write_at_a_bad_index_changes_nothing(emulator):
    t, bad = gt.zeros(3, device=emulator), gt.tensor([1, 3, -4], device=emulator)
    with gt.profile() as counts:
        t[bad[:1] + 1] = 2.0
        t[bad] = 1.0
    assert counts.waits == 0
    with pytest.raises(IndexError, match="out of bounds"):
        t.tolist()
    assert t.tolist() == [0, 0, 2]


@pytest.mark.parametrize("key", [0, [0]])
def test_a_value_that_the_algebra_refuses_is_not_written(key, device):
    t = gt.tensor([1, 2], GF(4), device=device)
    with pytest.raises(ValueError, match="from 0 to 3"):
        t[key] = gt.tensor(7, device=device)
    assert t.components.tolist() == [1, 2]


def test_solve_does_not_take_an_earlier_failure_for_its_own(emulator):
    a = gt.tensor([[1, 2], [3, 5]], Mod(6), device=emulator)
    gt.inverse(gt.tensor([0, 5], device=emulator).astype(GF(7)))
    with pytest.raises(ZeroDivisionError, match=r"^zero has no inverse in GF"):
        gt.linalg.solve(a, a)


def test_an_option_on_a_device_is_checked_with_no_wait(emulator):
    x, delta = gt.ones((1, 2), device=emulator), gt.tensor(0.5, device=emulator)
    with gt.profile() as counts:
        functional.huber_loss(x, x, delta=delta)
        functional.hardtanh(x, -delta, delta)
        functional.cross_entropy(x, x, label_smoothing=delta)
        gt.repeat(x, [1, 2], 1)
    assert counts.waits == 0
    x.tolist()
    loss = functional.huber_loss(x, x, delta=-delta)
    with pytest.raises(ValueError, match="delta must be positive"):
        loss.item()


def as_lists(state):
    return {name: x.tolist() if isinstance(x, gt.GenTensor) else x for name, x in state.items()}


@pytest.mark.parametrize("kind", [optim.SGD, optim.NAdam])
def test_a_failed_step_changes_no_state(kind, emulator):
    model = nn.Sequential(nn.Embedding(3, 2, device=emulator), nn.BatchNorm(2, device=emulator))
    optimizer = kind(model.parameters(), lr=0.1, weight_decay=0.1, compensated=True)

    def step(*tokens):
        optimizer.zero_grad()
        gt.exp(model(gt.tensor(tokens, device=emulator))).sum().backward()
        optimizer.step()

    def state():
        return as_lists(model.state_dict() | optimizer.state_dict())

    step(0, 1, 2)
    before = state()
    step(0, 1, 3)
    step(0, 1, 2)
    with pytest.raises(IndexError, match="Embedding"):
        state()
    assert state() == before
    step(0, 1, 2)
    after = state()
    assert after["0.steps"] == 2
    assert all(after[name] != before[name] for name in ("0.weight", "1.running_mean"))


def test_a_failure_on_one_device_stops_the_step_on_all(emulator):
    near, far = (gt.ones(3, device=name, requires_grad=True) for name in ("cpu", emulator))
    optimizer = optim.SGD([near, far], lr=0.1)
    near.sum().backward()
    far[gt.tensor([3], device=emulator)].sum().backward()
    with pytest.raises(IndexError, match="out of bounds"):
        optimizer.step()
    assert near.tolist() == far.tolist() == [1, 1, 1]


def test_a_loop_that_never_reads_never_waits(emulator, monkeypatch):
    monkeypatch.setattr(failures, "_MOST_UNREAD", 4)
    monkeypatch.setattr(failures, "_MOST_IN_ORDER", 2)
    t, index = gt.ones(3, device=emulator), gt.tensor([0], device=emulator)
    with gt.profile() as counts:
        for n in range(8):
            t[index + (n == 6) * 3]
    assert counts.waits == 0
    with pytest.raises(IndexError, match="out of bounds"):
        t.tolist()


def test_a_late_error_names_the_function_that_was_called(emulator):
    with pytest.raises(IndexError, match="earlier `one_hot`"):
        gt.one_hot(gt.tensor([1, 7], device=emulator), 3).tolist()


def test_codes_start_again_when_they_run_out(emulator, monkeypatch):
    monkeypatch.setattr(failures, "_MOST_UNREAD", 2)
    t = gt.ones(3, device=emulator)
    for count in range(1, 6):
        t[gt.zeros(count, gt.int64, device=emulator)]
    t[gt.full(7, 3, device=emulator)]
    with pytest.raises(IndexError, match="out of bounds"):
        t.tolist()


def test_the_emulators_memory_is_out_of_the_hosts_reach(emulator):
    with pytest.raises(gt.DeviceError, match="cannot reach"):
        door.on_host(gt.ones(2, device=emulator))
