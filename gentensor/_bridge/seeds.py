"""Makes gentensor's random numbers follow PyTorch's seed."""

from __future__ import annotations

import functools
import traceback

import torch

from gentensor._bridge import sharing
from gentensor._core.tensor import Tensor
from gentensor.kernels.runtime.device import Device
from gentensor.random import _streams

_SEEDS = 2**62
_WORKER_LOOP = "torch.utils.data._utils.worker"


def drawn() -> torch.Tensor:
    """The seed of one call's random numbers, from torch's own generator."""
    return torch.randint(_SEEDS, (), device="cpu")


class Seed:
    """That of an eager call. It is drawn only if the call needs it."""

    __slots__ = ("is_salted", "value")

    def __init__(self) -> None:
        self.value: torch.Tensor | None = None
        self.is_salted = False

    def __call__(self) -> int:
        self.value = drawn()
        return int(self.value)

    def salt(self, device: Device) -> Tensor:
        """For a draw in a CUDA graph. Torch moves its GPU's generator on at each replay."""
        self.is_salted = True
        return sharing.ours(torch.empty((), dtype=torch.int64, device=device.name).random_())


def _is_starting_a_worker() -> bool:
    """A `DataLoader` seeds each worker, whose fork has given it repeatable numbers already."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return torch.utils.data.get_worker_info() is None and _WORKER_LOOP in modules


def follow_manual_seed() -> None:
    """From now on `torch.manual_seed` seeds gentensor too, as it does each kind of device.

    Torch has no public hook for that, and its state cannot show that one seed was set twice. So
    this extends the step that seeds other vendors' devices, which is reached by any name that
    `manual_seed` was imported under.
    """
    seed_devices = torch.random._seed_custom_device

    @functools.wraps(seed_devices)
    def seed_gentensor_too(seed: int) -> None:
        seed_devices(seed)
        if not _is_starting_a_worker():
            _streams.follow_seed(int(seed))

    torch.random._seed_custom_device = seed_gentensor_too
    if _streams.is_untouched():
        _streams.follow_seed(torch.initial_seed())
