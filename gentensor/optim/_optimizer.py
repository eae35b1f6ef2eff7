"""What all optimisers share."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._guard import memory
from gentensor._ops import assignment, conversion, cotangents, operands, optimised, tracing, views
from gentensor._ops.options import without_gradient
from gentensor._ops.states import checked_state
from gentensor._ops.tracing import Traced
from gentensor.algebras.double_word import two_sum
from gentensor.algebras.protocol import where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.device import Array

Rule: TypeAlias = Callable[..., Any]
"""Takes the gradient, the dict of buffers, which it updates, and numbers. Gives the step down."""

R = TypeVar("R", bound=Rule)


def as_parameters(params: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(params, GenTensor):
        raise TypeError("an optimiser takes a list of tensors; put this one in a list")
    listed = list({id(parameter): parameter for parameter in params}.values())
    if not listed and isinstance(params, Iterator):
        raise ValueError("this iterator of parameters is empty or used up; keep them in a list")
    if any(isinstance(parameter, Mapping) for parameter in listed):
        raise TypeError("there are no parameter groups; make an optimiser for each")
    if any(not isinstance(parameter, GenTensor) or parameter._origin for parameter in listed):
        raise TypeError("an optimiser takes tensors that no recorded operation has made")
    if any(parameter._view and not parameter._view.on_tape for parameter in listed):
        raise TypeError("a view of a parameter gets no gradient; pass the parameter itself")
    return listed


@dataclass
class Progress:
    """What is kept for one parameter. `factor` is a running product, for a rule that needs one."""

    steps: int = 0
    factor: float = 1.0
    buffers: dict[str, Tensor] = field(default_factory=dict)


_fixed_rules: set[Rule] = set()


def fixed(rule: R) -> R:
    """Marks a rule that reads nothing but its arguments, so that a step need not check it."""
    _fixed_rules.add(rule)
    return rule


def _fused(rule: Rule, names: tuple[str, ...], decouples: bool) -> Callable[..., tuple[Any, ...]]:
    """The rule with weight decay before it, and the update of the value after."""

    def step(gradient: Any, value: Any, *rest: Any) -> tuple[Any, ...]:
        buffers, (decay, *numbers) = dict(zip(names, rest, strict=False)), rest[len(names) :]
        is_finite = abs(value) < math.inf  # A tropical zero stays where it is.
        pull = where(is_finite, decay * value, 0)
        down = (
            pull + rule(gradient, buffers, *numbers)
            if decouples
            else rule(gradient + pull, buffers, *numbers)
        )
        if "rounding_error" not in buffers:
            return value - down, *buffers.values()
        value, error = two_sum(value, buffers["rounding_error"] - down)
        buffers["rounding_error"] = where(error == error, error, 0)
        return value, *buffers.values()

    return step


def _trace_step(
    rule: Rule, names: tuple[str, ...], decouples: bool, real: Layout, count: int
) -> Traced:
    """The step on a gradient, a value, the named buffers and `count` numbers."""
    kinds = (real,) * (2 + len(names)) + (operands.PYTHON_FLOAT,) * count
    return tracing.trace(_fused(rule, names, decouples), kinds, promote=True)


_fixed_step, _guarded_step = memory.derived(_trace_step), memory.Memo(_trace_step)


def _kernel(rule: Rule, *form: Any) -> Traced:
    """The traced step. A subclass's own rule is traced again once what it reads has changed."""
    if isinstance(rule, FunctionType) and rule in _fixed_rules:
        return _fixed_step(rule, *form)
    return _guarded_step(rule, (), *form)


@lru_cache(maxsize=16)
def _uniforms(traced: Traced, numbers: tuple[float, ...]) -> list[Array]:
    """A step's numbers as arrays, which serve one parameter after another."""
    return [t._array for t in map(operands.single, numbers, traced.inputs[-len(numbers) :])]


def _checked_options(options: dict[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if name == "betas":
            if len(value) != 2 or not all(0 <= without_gradient(name, beta) < 1 for beta in value):
                raise ValueError(f"betas must be two numbers from 0 up to but not 1, got {value}")
            options[name] = tuple(map(float, value))
        elif not without_gradient(name, value) >= 0 or (
            name in ("rho", "alpha", "dampening") and value > 1
        ):
            raise ValueError(
                f"{name} must not be negative{' or above 1' * (value > 1)}, got {value}"
            )
    return options


class Optimizer(ABC):
    """The base class of optimisers. A step is one fused kernel for each parameter.

    Options are attributes, and may be changed between steps. With `compensated`, each update's
    rounding error is carried into the next, so that steps below half an ulp still add up.
    """

    lr: float
    weight_decay: float
    compensated: bool
    _decouples: ClassVar[bool] = False
    """Whether weight decay shrinks the value itself, and is no part of the gradient."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)  # Copies and unpickled ones come this way too.
        optimised.register(self)
        return self

    def __init__(self, params: Iterable[Tensor], **options: Any) -> None:
        if isinstance(params, set | frozenset):
            raise TypeError(
                "a set has no order for a saved state to follow; pass a list of tensors"
            )
        self.params = as_parameters(params)
        if not self.params:
            raise ValueError("the optimiser got no parameters")
        optimised.take_listings(self)
        vars(self).update(_checked_options(options))
        self._options, self._progress = tuple(options), [Progress() for _ in self.params]

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("_options", ()):
            value = _checked_options({name: value})[name]
        super().__setattr__(name, value)

    @abstractmethod
    def _buffers(self) -> dict[str, bool]:
        """The running values that the rule may keep for each component, and whether it does."""

    @abstractmethod
    def _rule(self, progress: Progress) -> tuple[Rule, Sequence[float]]:
        """The rule for step number `progress.steps`, from 1, and the numbers that it takes."""

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.params:
            parameter.grad = None

    def _prepared(self, parameter: Tensor, progress: Progress) -> dict[str, Tensor]:
        """The buffers in use, with the parameter's scalar and device."""
        used, device = {**self._buffers(), "rounding_error": self.compensated}, parameter._device
        layout, kept = parameter._layout, progress.buffers
        real, buffers = layout.real, {}
        for name in filter(used.get, used):
            buffer = kept.get(name)
            if buffer is None:
                buffer = cotangents.zeros(parameter.shape + layout.component_shape, real, device)
            elif buffer._layout is not real or buffer._device is not device:
                buffer = conversion.to(conversion.convert(buffer, real), device)
            buffers[name] = buffer
        progress.buffers = buffers
        return buffers

    @timed
    def step(self) -> None:
        """Update each parameter that has a gradient, in place."""
        optimised.check_replacements(self, self.params)
        with tape.no_grad():
            for parameter, progress in zip(self.params, self._progress, strict=True):
                if parameter._grad is not None:
                    assignment.check_writable(parameter)
                    self._update(parameter, parameter._grad, progress)

    def _update(self, parameter: Tensor, gradient: Tensor, progress: Progress) -> None:
        buffers = self._prepared(parameter, progress)
        progress.steps += 1
        rule, numbers = self._rule(progress)
        decay = self.weight_decay * (self.lr if self._decouples else 1)
        values, real = tuple(map(float, (decay, *numbers))), parameter._layout.real
        traced = _kernel(rule, tuple(buffers), self._decouples, real, len(values))
        uniforms = _uniforms(traced, values)
        changed = [views.component_array(parameter), *[t._array for t in buffers.values()]]
        arrays = [views.component_array(gradient), *changed, *uniforms, *changed]
        parameter._version.writes += 1  # First, since Ctrl-C may stop the kernel part of the way.
        parameter._device.map(traced.program, arrays)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the options, and of what is kept for each parameter, under its number."""
        state: dict[str, Any] = {"optimizer": type(self).__name__}
        for name in self._options:
            value = getattr(self, name)
            state[name] = value.item() if isinstance(value, np.generic | GenTensor) else value
        for n, (parameter, progress) in enumerate(zip(self.params, self._progress, strict=True)):
            buffers = self._prepared(parameter, progress)
            state |= {f"{n}.steps": progress.steps, f"{n}.factor": progress.factor}
            state |= {f"{n}.{name}": buffer.copy() for name, buffer in buffers.items()}
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy in a state. If any entry is missing, extra or unfit, nothing is changed."""
        # The options decide which buffers there are, so a twin tries them first.
        twin, own = copy.copy(self), {name: getattr(self, name) for name in self._options}
        given = (
            {name: state.get(name, own[name]) for name in own}
            if isinstance(state, Mapping)
            else own
        )
        vars(twin).update(_checked_options(checked_state(own, given)))
        twin._progress = [Progress() for _ in self.params]
        values = checked_state(twin.state_dict(), state)
        for n, progress in enumerate(twin._progress):
            progress.steps, progress.factor = int(values[f"{n}.steps"]), values[f"{n}.factor"]
            progress.buffers = {name: values[f"{n}.{name}"] for name in progress.buffers}
        vars(self).update(vars(twin))
