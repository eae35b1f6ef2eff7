"""What all optimisers share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import assignment, conversion, mapping, operands, tracing


@dataclass
class _State:
    steps: int
    buffers: list[Tensor]


class Optimizer(ABC):
    """The base class of optimisers. A step is one fused kernel for each parameter."""

    _buffers = 0
    """How many running values the rule keeps for each component."""

    def __init__(self, params: Iterable[Tensor]) -> None:
        if isinstance(params, GenTensor):
            raise TypeError("an optimiser takes a list of tensors; put this one in a list")
        self.params = list({id(parameter): parameter for parameter in params}.values())
        if not self.params:
            raise ValueError("the optimiser got no parameters")
        for parameter in self.params:
            if not isinstance(parameter, GenTensor) or parameter._origin is not None:
                raise TypeError("an optimiser takes tensors that no recorded operation has made")
        self._states = [_State(0, []) for _ in self.params]

    @abstractmethod
    def _rule(self, step: int) -> tuple[Callable[..., tuple[Any, ...]], Sequence[float]]:
        """The update for a parameter's step number `step`, from 1, and the numbers that it needs.

        It takes (gradient, value, *buffers, *numbers), and gives the new (value, *buffers).
        """

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.params:
            parameter.grad = None

    @timed
    def step(self) -> None:
        """Update each parameter that has a gradient, in place."""
        with tape.no_grad():
            for parameter, state in zip(self.params, self._states, strict=True):
                if parameter._grad is not None:
                    assignment.check_writable(parameter)
                    self._update(parameter.detach().components, parameter._grad.components, state)

    def _update(self, value: Tensor, gradient: Tensor, state: _State) -> None:
        device = value._device
        state.buffers = [conversion.to(buffer, device) for buffer in state.buffers] or [
            assignment.zero_gradient(value.shape, value._layout, device)
            for _ in range(self._buffers)
        ]
        rule, numbers = self._rule(state.steps + 1)
        kinds, inputs = operands.classify([gradient, value, *state.buffers, *numbers], device)
        traced = tracing.trace_once(rule, kinds)
        mapping.run_into(traced, operands.with_uniforms(traced, inputs), [value, *state.buffers])
        value._version.writes += 1
        state.steps += 1
