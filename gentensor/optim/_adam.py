"""Adam (Kingma and Ba, 2015)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gentensor._core.tensor import Tensor
from gentensor.algebras.protocol import sqrt, where
from gentensor.optim._optimizer import Optimizer


def _adam(gradient: Any, value: Any, mean: Any, square: Any, *numbers: Any) -> tuple[Any, ...]:
    rate, mean_rate, square_rate, square_bias, eps, decay = numbers
    gradient = where((decay == 0) | (abs(value) == math.inf), gradient, gradient + decay * value)
    mean = mean + mean_rate * (gradient - mean)
    square = (1 - square_rate) * square + square_rate * gradient * gradient
    return value - rate * mean / (sqrt(square) / square_bias + eps), mean, square


class Adam(Optimizer):
    """Adam, with PyTorch's rule and defaults. `lr` may be changed between steps."""

    _buffers = 2

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        for name, value in (("lr", lr), ("eps", eps), ("weight_decay", weight_decay)):
            if not value >= 0:
                raise ValueError(f"{name} must not be negative, got {value}")
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 up to but not 1, got {betas}")
        super().__init__(params)
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay

    def _rule(self, step: int) -> tuple[Callable[..., tuple[Any, ...]], Sequence[float]]:
        first, second = self.betas
        rate, square_bias = self.lr / (1 - first**step), (1 - second**step) ** 0.5
        numbers = (rate, 1 - first, 1 - second, square_bias, self.eps, self.weight_decay)
        return _adam, [float(number) for number in numbers]
