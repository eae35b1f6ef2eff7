"""Adam (Kingma and Ba, 2015) and its relatives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from gentensor._core.tensor import Tensor
from gentensor.algebras.protocol import maximum, sqrt
from gentensor.optim._descent import average
from gentensor.optim._optimizer import Optimizer, Progress, Rule, fixed


@fixed
def _adam(gradient: Any, kept: dict[str, Any], *numbers: Any) -> Any:
    by_mean, by_gradient, mean_rate, square_rate, square_bias, eps = numbers
    mean = average(kept, "mean", gradient, mean_rate)
    square = average(kept, "square", gradient * gradient, square_rate)
    if "largest_square" in kept:
        square = kept["largest_square"] = maximum(kept["largest_square"], square)
    return (by_mean * mean + by_gradient * gradient) / (sqrt(square) / square_bias + eps)


def _rates(betas: tuple[float, float], eps: float, steps: int) -> tuple[float, ...]:
    return 1 - betas[0], 1 - betas[1], math.sqrt(1 - betas[1] ** steps), eps


class Adam(Optimizer):
    """Adam, with PyTorch's rule and defaults."""

    betas: tuple[float, float]
    eps: float
    amsgrad: bool

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        amsgrad: bool = False,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            amsgrad=amsgrad,
            weight_decay=weight_decay,
            compensated=compensated,
        )

    def _buffers(self) -> dict[str, bool]:
        return {"mean": True, "square": True, "largest_square": self.amsgrad}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        by_mean = self.lr / (1 - self.betas[0] ** progress.steps)
        return _adam, (by_mean, 0, *_rates(self.betas, self.eps, progress.steps))


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the values themselves, with PyTorch's defaults."""

    _decouples = True

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        *,
        weight_decay: float = 1e-2,
        **options: Any,
    ) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, **options)


@fixed
def _adamax(gradient: Any, kept: dict[str, Any], *numbers: Any) -> Any:
    lr, mean_rate, memory, eps = numbers
    kept["largest"] = maximum(memory * kept["largest"], abs(gradient) + eps)
    return lr * average(kept, "mean", gradient, mean_rate) / kept["largest"]


class Adamax(Optimizer):
    """Adamax, with PyTorch's rule and defaults."""

    betas: tuple[float, float]
    eps: float

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 2e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, compensated=compensated
        )

    def _buffers(self) -> dict[str, bool]:
        return {"mean": True, "largest": True}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        first, second = self.betas
        return _adamax, (self.lr / (1 - first**progress.steps), 1 - first, second, self.eps)


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, with PyTorch's rule and defaults."""

    betas: tuple[float, float]
    eps: float
    momentum_decay: float

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 2e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        momentum_decay: float = 4e-3,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            momentum_decay=momentum_decay,
            weight_decay=weight_decay,
            compensated=compensated,
        )

    def _buffers(self) -> dict[str, bool]:
        return {"mean": True, "square": True}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        now, later = (
            self.betas[0] * (1 - 0.5 * 0.96 ** ((progress.steps + n) * self.momentum_decay))
            for n in (0, 1)
        )
        progress.factor *= now
        by_mean = self.lr * later / (1 - progress.factor * later)
        by_gradient = self.lr * (1 - now) / (1 - progress.factor)
        return _adam, (by_mean, by_gradient, *_rates(self.betas, self.eps, progress.steps))
