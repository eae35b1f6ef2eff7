"""Schedules, which set an optimiser's `lr` each time that their own `step` is called."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from gentensor._ops.states import checked_state
from gentensor.optim._optimizer import Optimizer


class _Schedule(ABC):
    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, self.initial_lr, self.steps = optimizer, float(optimizer.lr), 0

    @abstractmethod
    def _rate(self) -> float: ...

    def step(self) -> None:
        """Go on by one epoch, or whatever the schedule counts."""
        self.steps += 1
        self.optimizer.lr = self._rate()

    def state_dict(self) -> dict[str, Any]:
        """The settings, and the number of steps so far."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state, and set the optimiser's `lr` to match."""
        vars(self).update(checked_state(self.state_dict(), state))
        self.optimizer.lr = self._rate()


def _length(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, got {value}")
    return operator.index(value)


class StepLR(_Schedule):
    """Multiplies the rate by `gamma` after every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(optimizer)
        if not gamma >= 0:
            raise ValueError(f"gamma must not be negative, got {gamma}")
        self.step_size, self.gamma = _length("step_size", step_size), float(gamma)

    def _rate(self) -> float:
        return self.initial_lr * self.gamma ** (self.steps // self.step_size)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class CosineAnnealingLR(_Schedule):
    """Takes the rate down to `eta_min` along half a cosine, in `T_max` steps."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:  # noqa: N803
        super().__init__(optimizer)
        self.T_max, self.eta_min = _length("T_max", T_max), float(eta_min)

    def _rate(self) -> float:
        share = (1 + math.cos(math.pi * self.steps / self.T_max)) / 2
        return self.eta_min + (self.initial_lr - self.eta_min) * share
