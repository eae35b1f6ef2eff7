"""What all optimisers share."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar
from weakref import ref

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, copying, maps, views
from gentensor._data.options import without_gradient
from gentensor._data.writing import check_writable
from gentensor._engine import door, tracing
from gentensor._engine.moving import real_zeros
from gentensor._engine.tracing import Traced
from gentensor._guard import memory
from gentensor._ops.training import optimised
from gentensor._ops.training.states import checked_state
from gentensor.algebras.double_word import two_sum
from gentensor.algebras.protocol import fields_of, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.nodes import Node, select
from gentensor.optim._clocks import Clock, Rates, Reading, unchanged

Buffers: TypeAlias = dict[str, Node]
Rule: TypeAlias = Callable[..., Node]
"""Takes the gradient, the `Buffers`, which it updates, and the rates. Gives the step down."""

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


class Method(NamedTuple):
    """`rates` makes the numbers that `rule` takes from the options, once for each step."""

    rule: Rule
    options: Sequence[float] = ()
    rates: Rates = unchanged


@dataclass
class _Progress:
    """What is kept for one parameter."""

    clock: Clock | Reading = field(default_factory=Reading)
    buffers: dict[str, Tensor] = field(default_factory=dict)

    def read(self) -> Reading:
        return self.clock.read() if isinstance(self.clock, Clock) else self.clock


_RATE_TYPES = frozenset({float, int, tuple, np.float32, np.float64})

_Group: TypeAlias = list[tuple[Tensor, _Progress]]

_fixed_rules: set[Rule] = set()


def fixed(rule: R) -> R:
    """Marks a rule that reads nothing but its arguments, so that a step need not check it."""
    _fixed_rules.add(rule)
    return rule


def _stepped(
    rule: Rule, decouples: bool, gradient: Node, value: Node, buffers: Buffers, *numbers: Node
) -> Node:
    """The rule with weight decay before it, and the update of the value after."""
    decay, *rates = numbers
    is_finite = abs(value) < math.inf  # A tropical zero stays where it is.
    pull = select(is_finite, decay * value, 0)
    if decouples:
        down = pull + rule(gradient, buffers, *rates)
    else:
        down = rule(gradient + pull, buffers, *rates)
    if "rounding_error" in buffers:
        value, error = two_sum(value, buffers["rounding_error"] - down)
        buffers["rounding_error"] = where(error == error, error, 0)
    else:
        value = value - down
    return value


def _trace_step(rule: Rule, names: tuple[str, ...], decouples: bool, numbers: Layout) -> Traced:
    """The step on what `Clock.tick` gives, a gradient, a value and the named buffers."""

    def step(given: object, gradient: Node, value: Node, *kept: Node) -> tuple[Node, ...]:
        (counts, *rest), buffers = fields_of(given), dict(zip(names, kept, strict=True))
        after = _stepped(rule, decouples, gradient, value, buffers, *rest), *buffers.values()
        pairs = zip(after, (value, *kept), strict=True)
        return tuple(where(counts, new, old) for new, old in pairs)

    return tracing.trace(step, (numbers, *[numbers.real] * (2 + len(names))))


_fixed_step, _guarded_step = memory.derived(_trace_step), memory.Memo(_trace_step)


def _kernel(rule: Rule, names: tuple[str, ...], decouples: bool, numbers: Layout) -> Traced:
    """The traced step. A subclass's own rule is traced again once what it reads has changed."""
    if isinstance(rule, FunctionType) and rule in _fixed_rules:
        return _fixed_step(rule, names, decouples, numbers)
    return _guarded_step(rule, (), names, decouples, numbers)


def _checked_options(options: dict[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if name == "betas":
            if len(value) != 2 or not all(0 <= without_gradient(name, beta) < 1 for beta in value):
                raise ValueError(f"betas must be two numbers from 0 up to but not 1, got {value}")
            options[name] = tuple(map(float, value))
        elif not without_gradient(name, value) >= 0 or (
            name in ("rho", "alpha", "dampening") and value > 1
        ):
            wrong = "negative or above 1" if value > 1 else "negative"
            raise ValueError(f"{name} must not be {wrong}, got {value}")
    return options


@dataclass(slots=True)
class _PresentOptions:
    """A recording calls this at each step, and must not keep the optimiser alive."""

    optimizer: ref[Optimizer]

    def __call__(self) -> HostArray:
        optimizer = self.optimizer()
        assert optimizer is not None
        decay = optimizer.weight_decay * (optimizer.lr if optimizer._decouples else 1)
        return np.array([float(x) for x in (decay, *optimizer._method().options)])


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

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)  # Copies and unpickled ones come this way too.
        optimised.register(self)
        return self

    def __init__(self, params: Iterable[Tensor], **options: object) -> None:
        if isinstance(params, set | frozenset):
            raise TypeError(
                "a set has no order for a saved state to follow; pass a list of tensors"
            )
        self.params = as_parameters(params)
        if not self.params:
            raise ValueError("the optimiser got no parameters")
        optimised.take_listings(self)
        vars(self).update(_checked_options(options))
        self._options, self._progress = tuple(options), [_Progress() for _ in self.params]

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("_options", ()):
            value = _checked_options({name: value})[name]
        super().__setattr__(name, value)

    @abstractmethod
    def _buffers(self) -> dict[str, bool]:
        """The running values that the rule may keep for each component, and whether it does."""

    @abstractmethod
    def _method(self) -> Method:
        """The rule, with the options as they are now."""

    def __copy__(self) -> Self:
        """It shares the step counts, as it does the parameters and the running values."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, object]:
        kept = [SimpleNamespace(**p.read()._asdict(), buffers=p.buffers) for p in self._progress]
        return vars(self) | {"_progress": kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kept = [_Progress(Reading(p.steps, p.factor), p.buffers) for p in state["_progress"]]
        vars(self).update(state, _progress=kept)

    def _settings(self, named: Container[str]) -> list[object]:
        """What a recorded step depends on. That is no rate, unless other code has `named` it."""
        found: list[object] = [*self._buffers().values()]
        for name, value in vars(self).items():
            is_rate = value.__class__ in _RATE_TYPES and name in self._options
            if not ((is_rate and name not in named) or name == "_progress"):
                found += name, value
        return found

    def _kept(self) -> list[object]:
        """The tensors of its own that a recorded step changes."""
        found: list[object] = []
        for progress in self._progress:
            clock = progress.clock
            found += clock.shown if isinstance(clock, Clock) else None, *progress.buffers.values()
        return found

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.params:
            parameter.grad = None

    def _prepared(self, parameter: Tensor, progress: _Progress) -> dict[str, Tensor]:
        """The buffers in use, with the parameter's scalar and device."""
        used, device = {**self._buffers(), "rounding_error": self.compensated}, parameter._device
        layout, kept = parameter._layout, progress.buffers
        real, buffers = layout.real, {}
        for name in filter(used.get, used):
            buffer = kept.get(name)
            if buffer is None:
                buffer = real_zeros(parameter.shape + layout.component_shape, real, device)
            elif buffer._layout is not real or buffer._device is not device:
                buffer = copying.to(conversion.convert(buffer, real), device)
            buffers[name] = buffer
        progress.buffers = buffers
        return buffers

    def _groups(self) -> Iterator[tuple[Clock, Layout, _Group]]:
        """The parameters that have a gradient, in groups that each have a clock to themselves."""
        groups: dict[tuple[Clock | Reading, Layout, Device, bool], _Group] = {}
        for parameter, progress in zip(self.params, self._progress, strict=True):
            if moves := parameter._grad is not None:
                check_writable(parameter)
            key = progress.clock, parameter._layout.real, parameter._device, moves
            groups.setdefault(key, []).append((parameter, progress))
        if len(groups) > 1 and len(devices := {key[2] for key in groups}) > 1:
            for device in devices:  # No device sees another's failure, and none may step alone.
                door.check(device)
        sharing = Counter(key[0] for key in groups)
        for (clock, real, device, moves), group in groups.items():
            if not moves:
                continue
            if isinstance(clock, Reading) or clock.device is not device or sharing[clock] > 1:
                clock = Clock(clock, device)
                for _, progress in group:
                    progress.clock = clock
            yield clock, real, group

    @timed
    def step(self) -> None:
        """Update each parameter that has a gradient, in place.

        Nothing changes if a kernel on the device has failed, which the next read raises.
        """
        optimised.check_replacements(self, self.params)
        rule, options, rates = self._method()
        given = _PresentOptions(ref(self))
        with tape.no_grad():
            for clock, real, group in self._groups():
                numbers = clock.tick(rates, given, len(options), real)
                for parameter, progress in group:
                    self._update(rule, numbers, parameter, self._prepared(parameter, progress))

    def _update(
        self, rule: Rule, numbers: Tensor, parameter: Tensor, buffers: dict[str, Tensor]
    ) -> None:
        assert parameter._grad is not None
        traced = _kernel(rule, tuple(buffers), self._decouples, numbers._layout)
        changed = [views.plain_components(parameter), *buffers.values()]
        maps.run_into(traced, [numbers, views.plain_components(parameter._grad), *changed], changed)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the options, and of what is kept for each parameter, under its number."""
        state: dict[str, Any] = {"optimizer": type(self).__name__}
        for name in self._options:
            value = getattr(self, name)
            state[name] = value.item() if isinstance(value, np.generic | GenTensor) else value
        for n, (parameter, progress) in enumerate(zip(self.params, self._progress, strict=True)):
            buffers, (steps, factor) = self._prepared(parameter, progress), progress.read()
            state |= {f"{n}.steps": steps, f"{n}.factor": factor}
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
        twin._progress = [_Progress() for _ in self.params]
        values = checked_state(twin.state_dict(), state)
        for n, progress in enumerate(twin._progress):
            if not (steps := values[f"{n}.steps"]) >= 0:
                raise ValueError(f"{n}.steps must not be negative, got {steps}")
            progress.clock = Reading(int(steps), float(values[f"{n}.factor"]))
            progress.buffers = {name: values[f"{n}.{name}"] for name in progress.buffers}
        vars(self).update(vars(twin))
