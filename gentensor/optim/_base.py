"""What all optimisers share."""

from __future__ import annotations

import copy
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias
from weakref import ref

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, copying, maps
from gentensor._data.free_components import free_parts, free_shape, split_as
from gentensor._data.writing import check_writable
from gentensor._engine import door
from gentensor._engine.moving import real_zeros
from gentensor._ops.grouping.table_rows import Rows, gradient_of
from gentensor._ops.training import optimised
from gentensor._ops.training.states import checked_state
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.optim._clocks import Clock, Rates, Reading, unchanged
from gentensor.optim._groups import (
    ParamGroup,
    Params,
    as_groups,
    attribute_for,
    check_own_key,
    checked_options,
    option_in,
    parameters_of,
    without_own_entries,
)
from gentensor.optim._rules import Rule, step_kernel


class Method(NamedTuple):
    """`rates` makes the numbers that `rule` takes from the options, once for each step."""

    rule: Rule
    options: Sequence[float] = ()
    rates: Rates = unchanged
    row_rule: Rule | None = None
    """That for the used rows of a sparse gradient. With none, `rule` takes all the rows."""


@dataclass
class _Progress:
    """What is kept for one parameter."""

    clock: Clock | Reading = field(default_factory=Reading)
    buffers: dict[str, Tensor] = field(default_factory=dict)

    def read(self) -> Reading:
        return self.clock.read() if isinstance(self.clock, Clock) else self.clock


_RATE_TYPES = frozenset({float, int, tuple, np.float32, np.float64})

_Cohort: TypeAlias = list[tuple[Tensor, _Progress]]


@dataclass(slots=True)
class _PresentOptions:
    """A recording calls this at each step, and must not keep the optimiser alive."""

    optimizer: ref[Optimizer]
    group_number: int

    def __call__(self) -> HostArray:
        optimizer = self.optimizer()
        assert optimizer is not None
        group = optimizer._for_group(self.group_number)
        decay = group.weight_decay * (group.lr if group._decouples else 1)
        return np.array([float(x) for x in (decay, *group._method().options)])


class Optimizer(ABC):
    """The base class of optimisers, each of which treats a real component as a parameter.

    Options may be changed between steps, in `param_groups` or as attributes. An attribute gives the
    first group's value, and assigning it sets all the groups, which must agree. Integer fields
    never change. Parameters of float16 and bfloat16 are always `compensated`, and have running
    values of float32.

    Args:
        params: A list of tensors, or of groups such as `{"params": tensors, "lr": 0.1}`.
        **options: A subclass's options, which are the defaults for each group. They include `lr`,
            `weight_decay` and `compensated`.

    >>> import gentensor as gt
    >>> w = gt.tensor([8.0], requires_grad=True)
    >>> optimizer = gt.optim.SGD([w], lr=0.25)
    >>> for _ in range(3):
    ...     optimizer.zero_grad()
    ...     gt.abs2(w).sum().backward()
    ...     optimizer.step()
    >>> w.tolist(), isinstance(optimizer, gt.optim.Optimizer)
    ([1.0], True)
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

    def __init__(self, params: Params, **options: object) -> None:
        self._options, self._defaults = tuple(options), checked_options(options)
        self.params: list[Tensor] = []
        self._progress: list[_Progress] = []
        self._group_sizes: tuple[int, ...] = ()
        self._own_entries: tuple[dict[str, object], ...] = ()
        for group in as_groups(params):
            self.add_param_group(group)
        if not self.params:
            raise ValueError("the optimiser got no parameters")

    @property
    def param_groups(self) -> tuple[ParamGroup, ...]:
        """A mapping for each group, with its "params" and its options, which may be assigned.

        >>> import gentensor as gt
        >>> layer = gt.nn.Linear(3, 2)
        >>> groups = [{"params": layer.weight}, {"params": layer.bias, "lr": 0.5}]
        >>> optimizer = gt.optim.SGD(groups, lr=0.1)
        >>> for group in optimizer.param_groups:
        ...     group["lr"] /= 2
        >>> [group["lr"] for group in optimizer.param_groups]
        [0.05, 0.25]
        """
        return tuple(ParamGroup(self, number) for number in range(len(self._group_sizes)))

    def add_param_group(self, param_group: Mapping[str, object]) -> None:
        """Train more parameters from now on.

        Args:
            param_group: "params", a tensor or a list of them that no other group has, and the
                options that differ from the constructor's. Other entries are only kept.

        >>> import gentensor as gt
        >>> optimizer = gt.optim.Adam(gt.nn.Linear(3, 2).parameters())
        >>> optimizer.add_param_group({"params": gt.nn.Linear(2, 1).parameters(), "lr": 0.1})
        >>> [group["lr"] for group in optimizer.param_groups]
        [0.001, 0.1]
        """
        params, number = parameters_of(param_group), len(self._group_sizes)
        held = set(map(id, self.params))
        if repeated := [t for t in params if id(t) in held]:
            raise ValueError(
                f"a parameter of shape {repeated[0].shape} in group {number} is in an earlier "
                "group too, and would be stepped twice"
            )
        own = {key: value for key, value in param_group.items() if key != "params"}
        options = {attribute_for(number, n): own.pop(n, x) for n, x in self._defaults.items()}
        for key in own:
            check_own_key(key, self._options)
        vars(self).update(checked_options(options))
        self.params = self.params + params  # A shallow copy keeps the old lists.
        self._progress = self._progress + [_Progress() for _ in params]
        self._group_sizes += (len(params),)
        self._own_entries += (own,)
        optimised.take_listings(self)

    def __setattr__(self, name: str, value: object) -> None:
        if name not in vars(self).get("_options", ()):
            super().__setattr__(name, value)
            return
        groups = self.param_groups
        if any(group[name] != groups[0][name] for group in groups[1:]):
            raise ValueError(
                f"the parameter groups differ in {name}, so no one value can stand for them; "
                f"set group[{name!r}] for each group in param_groups"
            )
        for group in groups:
            group[name] = value

    def _for_group(self, number: int) -> Self:
        """A view whose attributes are the options of one group, for the methods that read them."""
        if not number:
            return self
        view, own = object.__new__(type(self)), vars(self)
        vars(view).update(own, **{name: own[attribute_for(number, name)] for name in self._options})
        return view

    def _members(self) -> Iterator[tuple[int, Tensor, _Progress]]:
        """Each parameter, after the number of its group."""
        numbers = (n for n, size in enumerate(self._group_sizes) for _ in range(size))
        return zip(numbers, self.params, self._progress, strict=True)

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
        if "_group_sizes" not in state:  # Release 0.1.0 had no groups.
            self._group_sizes, self._own_entries = (len(kept),), ({},)
            self._defaults = {name: state[name] for name in self._options}

    def _settings(self, named: Container[str]) -> list[object]:
        """What a recorded step depends on. That is no rate, unless other code has `named` it."""
        found: list[object] = []
        for number in range(len(self._group_sizes)):
            found += self._for_group(number)._buffers().values()
        reads_groups = "param_groups" in named
        for name, value in vars(self).items():
            if name in ("_progress", "_defaults") or (name == "_own_entries" and not reads_groups):
                continue
            is_rate = value.__class__ in _RATE_TYPES and option_in(name) in self._options
            if not is_rate or reads_groups or option_in(name) in named:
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
        """Set the `grad` of every parameter to None, as PyTorch's `set_to_none=True` does."""
        for parameter in self.params:
            parameter.grad = None

    def _prepared(self, parameter: Tensor, progress: _Progress) -> dict[str, Tensor]:
        """The buffers in use, with the parameter's device and scalar, or float32 for a half."""
        layout, device, kept = parameter._layout, parameter._device, progress.buffers
        used = {**self._buffers(), "rounding_error": self.compensated or layout.scalar.is_half}
        real, buffers = layout.real.computed, {}
        for name in filter(used.get, used):
            buffer = kept.get(name)
            if buffer is None:
                buffer = real_zeros(free_shape(parameter), real, device)
            elif buffer._layout is not real or buffer._device is not device:
                buffer = copying.to(conversion.convert(buffer, real), device)
            buffers[name] = buffer
        progress.buffers = buffers
        return buffers

    def _cohorts(self) -> Iterator[tuple[int, Clock, Layout, _Cohort]]:
        """The parameters that have a gradient, in parts of groups that each have a clock."""
        cohorts: dict[tuple[Clock | Reading, Layout, Device, bool, int], _Cohort] = {}
        for number, parameter, progress in self._members():
            if moves := parameter._grad is not None:
                check_writable(parameter)
            key = progress.clock, parameter._layout.real.computed, parameter._device, moves, number
            cohorts.setdefault(key, []).append((parameter, progress))
        if len(cohorts) > 1 and len(devices := {key[2] for key in cohorts}) > 1:
            for device in devices:  # No device sees another's failure, and none may step alone.
                door.check(device)
        sharing = Counter(key[0] for key in cohorts)
        for (clock, real, device, moves, number), cohort in cohorts.items():
            if not moves:
                continue
            if isinstance(clock, Reading) or clock.device is not device or sharing[clock] > 1:
                clock = Clock(clock, device)
                for _, progress in cohort:
                    progress.clock = clock
            yield number, clock, real, cohort

    @timed
    def step(self) -> None:
        """Update each parameter that has a gradient, in place. It takes no closure.

        If a kernel on the device has failed, nothing changes, and the next read of a value raises
        that kernel's error.
        """
        optimised.check_replacements(self, self.params)
        with tape.no_grad():
            for number, clock, real, cohort in self._cohorts():
                group = self._for_group(number)
                method, options = group._method(), _PresentOptions(ref(self), number)
                numbers = clock.tick(method.rates, options, len(method.options), real)
                for parameter, progress in cohort:
                    self._update(method, numbers, parameter, group._prepared(parameter, progress))

    def _update(
        self, method: Method, numbers: Tensor, parameter: Tensor, buffers: dict[str, Tensor]
    ) -> None:
        gradient = gradient_of(parameter)
        assert gradient is not None
        kernel_of = tuple(buffers), self._decouples, numbers._layout, parameter._layout.real
        if isinstance(gradient, Rows) and method.row_rule is not None:
            traced = step_kernel(method.row_rule, *kernel_of)
            gradient.update(traced, numbers, parameter, *buffers.values())
            return
        traced = step_kernel(method.rule, *kernel_of)
        kept = [split_as(buffer, parameter._layout) for buffer in buffers.values()]
        parts = zip(free_parts(tape.whole(gradient)), free_parts(parameter), *kept, strict=True)
        for own, *changed in parts:
            maps.run_into(traced, [numbers, own, *changed], changed)

    def _all_options(self) -> dict[str, Any]:
        numbers = range(len(self._group_sizes))
        names = [attribute_for(number, name) for number in numbers for name in self._options]
        return {name: getattr(self, name) for name in names}

    def state_dict(self) -> dict[str, Any]:
        """A flat dict of the options, and of copies of each parameter's running values.

        A parameter's entries start with its number, as "0.steps" does. `gt.save` writes the dict to
        a file.
        """
        state: dict[str, Any] = {"optimizer": type(self).__name__}
        for name, value in self._all_options().items():
            state[name] = value.item() if isinstance(value, np.generic | GenTensor) else value
        if len(self._group_sizes) > 1:
            state["group_sizes"] = self._group_sizes
        if any(self._own_entries):
            state["own_entries"] = list(map(dict, self._own_entries))
        for n, (number, parameter, progress) in enumerate(self._members()):
            buffers = self._for_group(number)._prepared(parameter, progress)
            steps, factor = progress.read()
            state |= {f"{n}.steps": steps, f"{n}.factor": factor}
            state |= {f"{n}.{name}": buffer.copy() for name, buffer in buffers.items()}
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy in a state and its options. If an entry is missing, extra or unfit, nothing changes.

        Args:
            state: The `state_dict()` of an optimiser of the same class, with parameters of the same
                shapes in groups of the same sizes.
        """
        state, entries = without_own_entries(state, self._group_sizes)
        # The options decide which buffers there are, so a twin tries them first.
        twin, own = copy.copy(self), self._all_options()
        given = {name: state.get(name, own[name]) for name in own}
        vars(twin).update(checked_options(checked_state(own, given)))
        twin._progress, twin._own_entries = [_Progress() for _ in self.params], ()
        values = checked_state(twin.state_dict(), state)
        for n, progress in enumerate(twin._progress):
            if not (steps := values[f"{n}.steps"]) >= 0:
                raise ValueError(f"{n}.steps must not be negative, got {steps}")
            progress.clock = Reading(int(steps), float(values[f"{n}.factor"]))
            progress.buffers = {name: values[f"{n}.{name}"] for name in progress.buffers}
        twin._own_entries = tuple(map(operator.or_, self._own_entries, entries))
        vars(self).update(vars(twin))
