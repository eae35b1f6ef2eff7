"""Schedules, which set the `lr` of each parameter group when their own `step` is called."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from gentensor._data.options import without_gradient
from gentensor._ops.training.states import checked_state
from gentensor.optim._base import Optimizer


class _Schedule(ABC):
    other_initial_lrs: tuple[float, ...] = ()
    """Those of the groups after the first. With one group, this is no part of the state."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, self.initial_lr, self.steps = optimizer, float(optimizer.lr), 0
        self._note_new_groups()

    def _note_new_groups(self) -> None:
        if new := self.optimizer.param_groups[1 + len(self.other_initial_lrs) :]:
            self.other_initial_lrs += tuple(float(group["lr"]) for group in new)

    @abstractmethod
    def _next(self, lr: float, initial_lr: float) -> float:
        """It changes the current rate, so that schedules combine, and a rate set by hand stays."""

    def step(self) -> None:
        """Advance by one step, usually an epoch, and set the optimiser's learning rates."""
        self._note_new_groups()
        self.steps += 1
        initial_lrs = self.initial_lr, *self.other_initial_lrs
        for group, initial_lr in zip(self.optimizer.param_groups, initial_lrs, strict=True):
            group["lr"] = self._next(group["lr"], initial_lr)

    def state_dict(self) -> dict[str, Any]:
        """The settings, and the number of steps so far. The rate is in the optimiser's state."""
        self._note_new_groups()
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a saved state.

        Args:
            state: The `state_dict()` of a schedule of the same class.
        """
        vars(self).update(checked_state(self.state_dict(), state))


def _length(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, got {value}")
    return operator.index(value)


class StepLR(_Schedule):
    """Multiplies the learning rate by `gamma` after every `step_size` steps.

    Args:
        optimizer: The optimiser, whose `lr` changes in every group at the schedule's `step()`.
        step_size: The number of steps between two changes.
        gamma: The factor.

    >>> import gentensor as gt
    >>> optimizer = gt.optim.SGD([gt.zeros(1, requires_grad=True)], lr=1.0)
    >>> schedule = gt.optim.StepLR(optimizer, 2, gamma=0.5)
    >>> for _ in range(3):
    ...     schedule.step()
    ...     print(round(optimizer.lr, 4))
    1.0
    0.5
    0.5
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(optimizer)
        if not without_gradient("gamma", gamma) >= 0:
            raise ValueError(f"gamma must not be negative, got {gamma}")
        self.step_size, self.gamma = _length("step_size", step_size), float(gamma)

    def _next(self, lr: float, initial_lr: float) -> float:
        return lr if self.steps % self.step_size else lr * self.gamma


class ExponentialLR(StepLR):
    """Multiplies the learning rate by `gamma` at every step.

    Args:
        optimizer: The optimiser, whose `lr` changes in every group at the schedule's `step()`.
        gamma: The factor.

    >>> import gentensor as gt
    >>> optimizer = gt.optim.SGD([gt.zeros(1, requires_grad=True)], lr=1.0)
    >>> schedule = gt.optim.ExponentialLR(optimizer, 0.5)
    >>> for _ in range(3):
    ...     schedule.step()
    ...     print(round(optimizer.lr, 4))
    0.5
    0.25
    0.125
    """

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class CosineAnnealingLR(_Schedule):
    """Takes the learning rate down to `eta_min` along half a cosine, in `T_max` steps.

    After t steps the rate is `eta_min + (lr - eta_min) * (1 + cos(pi * t / T_max)) / 2`, where lr
    is the rate at the start. So it rises again after `T_max` steps.

    Args:
        optimizer: The optimiser, whose `lr` changes in every group at the schedule's `step()`.
        T_max: The number of steps down to the lowest rate.
        eta_min: The lowest rate.

    >>> import gentensor as gt
    >>> optimizer = gt.optim.SGD([gt.zeros(1, requires_grad=True)], lr=1.0)
    >>> schedule = gt.optim.CosineAnnealingLR(optimizer, 3)
    >>> for _ in range(3):
    ...     schedule.step()
    ...     print(round(optimizer.lr, 4))
    0.75
    0.25
    0.0
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:  # noqa: N803
        super().__init__(optimizer)
        self.T_max, self.eta_min = (
            _length("T_max", T_max),
            float(without_gradient("eta_min", eta_min)),
        )

    def _next(self, lr: float, initial_lr: float) -> float:
        before, now = (
            (1 + math.cos(math.pi * n / self.T_max)) / 2 for n in (self.steps - 1, self.steps)
        )
        if not before:  # It rises again from its least.
            return max(lr + (initial_lr - self.eta_min) * now, 0.0)
        # A rate that began below `eta_min` falls back to its start, and may be rounded past 0.
        return max(self.eta_min + (lr - self.eta_min) * now / before, 0.0)
