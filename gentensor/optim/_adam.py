"""Adam (Kingma and Ba, 2015) and its relatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, Unpack

from gentensor.algebras.protocol import maximum, sqrt
from gentensor.kernels.scalar.nodes import Node
from gentensor.optim._base import Method, Optimizer
from gentensor.optim._clocks import Tick
from gentensor.optim._descent import average
from gentensor.optim._groups import Params
from gentensor.optim._rules import Buffers, fixed


@fixed
def _adam(gradient: Node, kept: Buffers, *numbers: Node) -> Node:
    by_mean, by_gradient, mean_rate, square_rate, square_bias, eps = numbers
    mean = average(kept, "mean", gradient, mean_rate)
    square = average(kept, "square", gradient * gradient, square_rate)
    if "largest_square" in kept:
        square = kept["largest_square"] = maximum(kept["largest_square"], square)
    return (by_mean * mean + by_gradient * gradient) / (sqrt(square) / square_bias + eps)


@fixed
def _sparse_adam(gradient: Node, kept: Buffers, *numbers: Node) -> Node:
    """As in PyTorch's `SparseAdam`, `eps` is added before the bias of the squares is corrected."""
    *others, square_bias, eps = numbers
    return _adam(gradient, kept, *others, square_bias, eps / square_bias)


def _moment_rates(tick: Tick, first: Node, second: Node, eps: Node) -> list[Node]:
    return [1 - first, 1 - second, sqrt(1 - second**tick.steps), eps]


def _adam_rates(tick: Tick, lr: Node, first: Node, second: Node, eps: Node) -> list[Node | float]:
    return [lr / (1 - first**tick.steps), 0, *_moment_rates(tick, first, second, eps)]


class Adam(Optimizer):
    """Adam, with PyTorch's rule and defaults, and for a sparse gradient those of `SparseAdam`."""

    betas: tuple[float, float]
    eps: float
    amsgrad: bool

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        *,
        betas: Sequence[float] = (0.9, 0.999),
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

    def _method(self) -> Method:
        by_rows = None if self._decouples else _sparse_adam
        return Method(_adam, (self.lr, *self.betas, self.eps), _adam_rates, by_rows)


class _AdamOptions(TypedDict, total=False):
    betas: Sequence[float]
    eps: float
    amsgrad: bool
    compensated: bool


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the values themselves, with PyTorch's defaults."""

    _decouples = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        *,
        weight_decay: float = 1e-2,
        **options: Unpack[_AdamOptions],
    ) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, **options)


@fixed
def _adamax(gradient: Node, kept: Buffers, *numbers: Node) -> Node:
    lr, mean_rate, memory, eps = numbers
    kept["largest"] = maximum(memory * kept["largest"], abs(gradient) + eps)
    return lr * average(kept, "mean", gradient, mean_rate) / kept["largest"]


def _adamax_rates(tick: Tick, lr: Node, first: Node, second: Node, eps: Node) -> list[Node]:
    return [lr / (1 - first**tick.steps), 1 - first, second, eps]


class Adamax(Optimizer):
    """Adamax, with PyTorch's rule and defaults."""

    betas: tuple[float, float]
    eps: float

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        *,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        compensated: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, compensated=compensated
        )

    def _buffers(self) -> dict[str, bool]:
        return {"mean": True, "largest": True}

    def _method(self) -> Method:
        return Method(_adamax, (self.lr, *self.betas, self.eps), _adamax_rates)


def _nadam_rates(
    tick: Tick, lr: Node, first: Node, second: Node, eps: Node, decay: Node
) -> list[Node]:
    now, later = (first * (1 - 0.5 * 0.96 ** ((tick.steps + n) * decay)) for n in (0, 1))
    tick.factor *= now
    by_mean = lr * later / (1 - tick.factor * later)
    by_gradient = lr * (1 - now) / (1 - tick.factor)
    return [by_mean, by_gradient, *_moment_rates(tick, first, second, eps)]


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, with PyTorch's rule and defaults."""

    betas: tuple[float, float]
    eps: float
    momentum_decay: float

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        *,
        betas: Sequence[float] = (0.9, 0.999),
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

    def _method(self) -> Method:
        return Method(_adam, (self.lr, *self.betas, self.eps, self.momentum_decay), _nadam_rates)
