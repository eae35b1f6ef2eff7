"""The GPU's contests seldom meet a GPU, so the emulator shows that they run and agree."""

import torch

from benchmarks import gpu, timing


def test_the_gpu_contests_agree_with_their_peers(emulator, monkeypatch, capsys):
    monkeypatch.setattr(timing, "TURN_SECONDS", 1e-6)
    monkeypatch.setattr(timing, "REST_SECONDS", 0)
    with torch.backends.cudnn.flags():
        results = gpu.main(["--device", emulator, "--rounds", "1"])
    assert [ratio > 0 for _, ratio in results] == [True] * 4
    assert "max-plus" in capsys.readouterr().out
