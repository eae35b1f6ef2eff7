"""Gradient descent, and its forms that scale each component by its past gradients."""

from __future__ import annotations

from gentensor.algebras.protocol import maximum, sqrt
from gentensor.kernels.scalar.nodes import Node, select
from gentensor.optim._base import Method, Optimizer
from gentensor.optim._clocks import Tick
from gentensor.optim._groups import Params
from gentensor.optim._rules import Buffers, fixed


@fixed
def _sgd(gradient: Node, kept: Buffers, *numbers: Node) -> Node:
    lr, momentum, share, nesterov = numbers
    if "velocity" not in kept:
        return lr * gradient
    kept["velocity"] = momentum * kept["velocity"] + share * gradient
    return lr * select(nesterov, gradient + momentum * kept["velocity"], kept["velocity"])


def _sgd_rates(tick: Tick, lr: Node, momentum: Node, dampening: Node, nesterov: Node) -> list[Node]:
    return [lr, momentum, select(tick.steps > 1, 1 - dampening, 1), nesterov]


class SGD(Optimizer):
    """Stochastic gradient descent, with PyTorch's rule and defaults.

    For each real component w, with gradient g:

        velocity = momentum * velocity + (1 - dampening) * g
        w -= lr * velocity

    A sparse gradient changes only the rows that were used, and their velocities.

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        momentum: The share of the velocity that is kept. At 0 there is none, and a step is
            `lr * g`.
        dampening: The share of g that the velocity leaves out, from the second step on.
        nesterov: Whether to step along `g + momentum * velocity`. It needs a momentum, and no
            dampening.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.SGD([w], lr=0.25).step()
    >>> w.components.numpy().round(4).tolist()
    [[1.5, 2.0]]
    """

    momentum: float
    dampening: float
    nesterov: bool

    def __init__(
        self,
        params: Params,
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

    def _method(self) -> Method:
        options = self.lr, self.momentum, self.dampening, self.nesterov
        return Method(_sgd, options, _sgd_rates, _sgd)


@fixed
def _adagrad(gradient: Node, kept: Buffers, lr: Node, start: Node, eps: Node) -> Node:
    """A sum starts at its first term, which for a row of a sparse table may come at any step."""
    kept["squares"] = select(kept["squares"] == 0, start, kept["squares"]) + gradient * gradient
    return lr * gradient / (sqrt(kept["squares"]) + eps)


def _adagrad_rates(tick: Tick, lr: Node, lr_decay: Node, start: Node, eps: Node) -> list[Node]:
    return [lr / (1 + (tick.steps - 1) * lr_decay), start, eps]


class Adagrad(Optimizer):
    """Adagrad, which divides by the root of the summed squares, with PyTorch's rule and defaults.

    For each real component w, with gradient g, at step t:

        squares += g * g
        w -= lr / (1 + (t - 1) * lr_decay) * g / (sqrt(squares) + eps)

    A sparse gradient changes only the rows that were used.

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        lr_decay: How quickly the rate falls with the number of steps.
        initial_accumulator_value: The value at which `squares` starts.
        eps: It is added to the divisor.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.Adagrad([w], lr=0.5).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.5, 3.5]]
    """

    lr_decay: float
    initial_accumulator_value: float
    eps: float

    def __init__(
        self,
        params: Params,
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

    def _method(self) -> Method:
        options = self.lr, self.lr_decay, self.initial_accumulator_value, self.eps
        return Method(_adagrad, options, _adagrad_rates, _adagrad)


def average(kept: Buffers, name: str, value: Node, rate: Node) -> Node:
    """Move a running mean toward a value, and give it. An overflow in it does not become NaN."""
    kept[name] = (1 - rate) * kept[name] + rate * value
    return kept[name]


@fixed
def _adadelta(gradient: Node, kept: Buffers, lr: Node, rate: Node, eps: Node) -> Node:
    square = average(kept, "square", gradient * gradient, rate)
    change = sqrt(kept["square_change"] + eps) / sqrt(square + eps) * gradient
    average(kept, "square_change", change * change, rate)
    return lr * change


class Adadelta(Optimizer):
    """Adadelta, which scales a step by the past ones, with PyTorch's rule and defaults.

    For each real component w, with gradient g:

        v = rho * v + (1 - rho) * g * g
        change = sqrt(u + eps) / sqrt(v + eps) * g
        u = rho * u + (1 - rho) * change * change
        w -= lr * change

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        rho: The decay rate of the two running means, from 0 to 1.
        eps: It is added under both roots, and so sets the size of the first steps.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.Adadelta([w]).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.9968, 3.9968]]
    """

    rho: float
    eps: float

    def __init__(
        self,
        params: Params,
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

    def _method(self) -> Method:
        return Method(_adadelta, (self.lr, 1 - self.rho, self.eps))


@fixed
def _rmsprop(gradient: Node, kept: Buffers, *numbers: Node) -> Node:
    lr, rate, eps, momentum = numbers
    square = average(kept, "square", gradient * gradient, rate)
    if "mean" in kept:  # Rounding could take the variance of a steady gradient below 0.
        square = maximum(square - average(kept, "mean", gradient, rate) ** 2, 0)
    change = gradient / (sqrt(square) + eps)
    if "velocity" in kept:
        change = kept["velocity"] = momentum * kept["velocity"] + change
    return lr * change


class RMSprop(Optimizer):
    """RMSprop, which divides by a running root mean square, with PyTorch's rule and defaults.

    For each real component w, with gradient g:

        v = alpha * v + (1 - alpha) * g * g
        velocity = momentum * velocity + g / (sqrt(v) + eps)
        w -= lr * velocity

    Args:
        params: The tensors to train, such as `model.parameters()`, or a list of groups, such as
            `{"params": tensors, "lr": 0.1}`.
        lr: The learning rate.
        alpha: The decay rate of the running means, from 0 to 1.
        eps: It is added to the divisor.
        momentum: The share of the velocity that is kept.
        centered: Whether to subtract the square of the running mean of g from v, under the root.
        weight_decay: This multiple of each value is added to its gradient.
        compensated: Whether to carry each update's rounding error into the next, in one more
            buffer.

    >>> import gentensor as gt
    >>> w = gt.tensor([3 + 4j], gt.algebras.Complex, requires_grad=True)
    >>> gt.abs2(w).sum().backward()  # The gradient is (6, 8).
    >>> gt.optim.RMSprop([w], lr=0.01).step()
    >>> w.components.numpy().round(4).tolist()
    [[2.9, 3.9]]
    """

    alpha: float
    eps: float
    momentum: float
    centered: bool

    def __init__(
        self,
        params: Params,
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

    def _method(self) -> Method:
        return Method(_rmsprop, (self.lr, 1 - self.alpha, self.eps, self.momentum))
