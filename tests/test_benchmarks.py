"""The contests run and agree. Those of the GPU seldom meet one, so they use the emulator."""

from functools import partial

import pytest
import torch

from benchmarks import equivariant, gpu, gpu_methods, steps, timing


def test_the_gpu_contests_agree_with_their_peers(emulator, monkeypatch, capsys):
    monkeypatch.setattr(timing, "TURN_SECONDS", 1e-6)
    monkeypatch.setattr(timing, "REST_SECONDS", 0)
    with torch.backends.cudnn.flags():
        results = gpu.main(["--device", emulator, "--rounds", "1"])
    torch.backends.cuda.matmul.allow_tf32 = False
    assert [ratio > 0 for _, ratio in results] == [True] * 8
    assert "max-plus" in capsys.readouterr().out


def test_each_method_of_a_gpu_is_timed(emulator, monkeypatch, capsys):
    monkeypatch.setattr(timing, "TURN_SECONDS", 1e-6)
    monkeypatch.setattr(gpu_methods, "REPEATS", 1)
    monkeypatch.setattr(gpu_methods, "MOST_SLOWDOWN", 1.01)
    gpu_methods.run(emulator, [partial(gpu_methods.product, 13, 3, 14)], gpu_methods.KINDS[:1])
    assert "1x13x14x3" in (text := capsys.readouterr().out)
    assert "**small tiles, 8 terms**" in text


@pytest.mark.parametrize(
    "make",
    [
        partial(steps.perceptron, 5, 7),
        partial(steps.auto_encoder, 12),
        partial(steps.residual_block, 3, 2, 5),
        partial(steps.lstm, 5, 3, 11),
        partial(steps.encoder, 8, 2, 7),
    ],
    ids=lambda make: make.func.__name__,
)
def test_a_compiled_network_learns_as_its_twin_does(make):
    pair = steps.our_step(make, "strict", True), steps.their_step(make, False)
    found, expected = ([step() for _ in range(steps.CHECKED_STEPS)] for step in pair)
    assert found == pytest.approx(expected, rel=1e-5)
    assert found[-1] < found[0]


def test_an_equivariant_network_learns_as_its_twin_does():
    contest = equivariant.training((1, 1), 3, 5, is_compiled=False, is_peer_compiled=False)
    assert contest.ours() == pytest.approx(contest.peers["torch.einsum"](), rel=1e-4)
