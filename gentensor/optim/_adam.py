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
    """Adam (Kingma and Ba, 2015), with PyTorch's rule and defaults.

    For each real component w, with gradient g, at step t:

        m = b1 * m + (1 - b1) * g
        v = b2 * v + (1 - b2) * g * g
        w -= lr * m / (1 - b1**t) / (sqrt(v / (1 - b2**t)) + eps)

    A sparse gradient changes only the rows that were used, by the rule of PyTorch's `SparseAdam`.

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        betas: The decay rates b1 and b2 of the two running values, each at least 0 and below 1.
        eps: It is added to the divisor.
        amsgrad: Whether to divide by the largest v so far.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.Adam([w], lr=0.5).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.5, 3.5]]
    """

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
    """`Adam` whose weight decay shrinks the values themselves, with PyTorch's rule and defaults.

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        weight_decay: Each step multiplies the values by `1 - lr * weight_decay`, and the running
            means never see that.
        **options: `betas`, `eps`, `amsgrad` and `compensated`, as for `Adam`.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.AdamW([w], lr=0.5, weight_decay=0.1).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.35, 3.3]]
    """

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
    """Adam with a fading maximum in place of the root mean square, with PyTorch's defaults.

    For each real component w, with gradient g, at step t:

        m = b1 * m + (1 - b1) * g
        u = max(b2 * u, abs(g) + eps)
        w -= lr * m / (1 - b1**t) / u

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        betas: The decay rates b1 and b2 of the two running values, each at least 0 and below 1.
        eps: It keeps the divisor above 0.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.Adamax([w], lr=0.5).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.5, 3.5]]
    """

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
    """Adam with Nesterov's momentum, with PyTorch's rule and defaults.

    It keeps `Adam`'s running means, and steps along a blend of the mean and the present gradient.
    The momentum of that blend at step t is `b1 * (1 - 0.96 ** (t * momentum_decay) / 2)`.

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        betas: The decay rates b1 and b2 of the two running values, each at least 0 and below 1.
        eps: It is added to the divisor.
        momentum_decay: How quickly the momentum rises from half of b1 to b1.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.NAdam([w], lr=0.5).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.4718, 3.4718]]
    """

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
