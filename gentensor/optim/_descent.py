"""Gradient descent, and its forms that scale each component by its past gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from gentensor._core.tensor import Tensor
from gentensor.algebras.protocol import maximum, sqrt, where
from gentensor.optim._optimizer import Optimizer, Progress, Rule, fixed


@fixed
def _sgd(gradient: Any, kept: dict[str, Any], *numbers: Any) -> Any:
    lr, momentum, share, nesterov = numbers
    if "velocity" not in kept:
        return lr * gradient
    kept["velocity"] = momentum * kept["velocity"] + share * gradient
    return lr * where(nesterov, gradient + momentum * kept["velocity"], kept["velocity"])


class SGD(Optimizer):
    """Stochastic gradient descent, with PyTorch's rule and defaults."""

    momentum: float
    dampening: float
    nesterov: bool

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        *,
        momentum: float = 0.0,
        dampening: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        if nesterov and (dampening or not momentum):
            raise ValueError("nesterov=True needs a momentum, and no dampening")
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            nesterov=nesterov,
            weight_decay=weight_decay,
            compensated=compensated,
        )

    def _buffers(self) -> dict[str, bool]:
        return {"velocity": self.momentum != 0}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        share = 1 - self.dampening if progress.steps > 1 else 1
        return _sgd, (self.lr, self.momentum, share, self.nesterov)


@fixed
def _adagrad(gradient: Any, kept: dict[str, Any], lr: Any, start: Any, eps: Any) -> Any:
    kept["squares"] = kept["squares"] + start + gradient * gradient
    return lr * gradient / (sqrt(kept["squares"]) + eps)


class Adagrad(Optimizer):
    """Adagrad, with PyTorch's rule and defaults."""

    lr_decay: float
    initial_accumulator_value: float
    eps: float

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-2,
        *,
        lr_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            weight_decay=weight_decay,
            compensated=compensated,
        )

    def _buffers(self) -> dict[str, bool]:
        return {"squares": True}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        start = self.initial_accumulator_value if progress.steps == 1 else 0
        return _adagrad, (self.lr / (1 + (progress.steps - 1) * self.lr_decay), start, self.eps)


def average(kept: dict[str, Any], name: str, value: Any, rate: Any) -> Any:
    """Move a running mean toward a value, and give it. An overflow in it does not become NaN."""
    kept[name] = (1 - rate) * kept[name] + rate * value
    return kept[name]


@fixed
def _adadelta(gradient: Any, kept: dict[str, Any], lr: Any, rate: Any, eps: Any) -> Any:
    square = average(kept, "square", gradient * gradient, rate)
    change = sqrt(kept["square_change"] + eps) / sqrt(square + eps) * gradient
    average(kept, "square_change", change * change, rate)
    return lr * change


class Adadelta(Optimizer):
    """Adadelta, with PyTorch's rule and defaults."""

    rho: float
    eps: float

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1.0,
        *,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, compensated=compensated
        )

    def _buffers(self) -> dict[str, bool]:
        return {"square": True, "square_change": True}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        return _adadelta, (self.lr, 1 - self.rho, self.eps)


@fixed
def _rmsprop(gradient: Any, kept: dict[str, Any], *numbers: Any) -> Any:
    lr, rate, eps, momentum = numbers
    square = average(kept, "square", gradient * gradient, rate)
    if "mean" in kept:  # Rounding could take the variance of a steady gradient below 0.
        square = maximum(square - average(kept, "mean", gradient, rate) ** 2, 0)
    change = gradient / (sqrt(square) + eps)
    if "velocity" in kept:
        change = kept["velocity"] = momentum * kept["velocity"] + change
    return lr * change


class RMSprop(Optimizer):
    """RMSprop, with PyTorch's rule and defaults."""

    alpha: float
    eps: float
    momentum: float
    centered: bool

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-2,
        *,
        alpha: float = 0.99,
        eps: float = 1e-8,
        momentum: float = 0.0,
        centered: bool = False,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            momentum=momentum,
            centered=centered,
            weight_decay=weight_decay,
            compensated=compensated,
        )

    def _buffers(self) -> dict[str, bool]:
        return {"square": True, "mean": self.centered, "velocity": self.momentum != 0}

    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        return _rmsprop, (self.lr, 1 - self.alpha, self.eps, self.momentum)
