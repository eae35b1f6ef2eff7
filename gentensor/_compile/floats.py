"""Floats that may change between calls with no new recording, as long as they are only operands.

While the function is recorded, each is a `Varying`. That notes the arithmetic done on it, and any
other use of its value, which a replay must then find to come out the same.
"""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CellType
from typing import Any, NamedTuple, Protocol, TypeGuard, cast

import numpy as np
from numpy.typing import DTypeLike

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._engine.recording import StandIn
from gentensor._guard.fingerprints import slots_of
from gentensor.kernels.runtime.arrays import HostArray

FLOATS = (float, np.float64)


class _Step(NamedTuple):
    function: Callable[..., object]
    operands: tuple[int | tuple[object], ...]
    """Each is the number of a value, or holds a constant."""

    def on(self, values: Sequence[float]) -> object:
        return self.function(*(values[x] if isinstance(x, int) else x[0] for x in self.operands))


def _are_alike(first: float, second: float) -> bool:
    return first.hex() == second.hex()


class Binder(Protocol):
    def bind(self, number: int, value: float, make: Callable[[float], Tensor]) -> Tensor | None:
        """An operand that follows the value with this number, unless it is not listening."""


class Formulae:
    """The values that follow from a call's floats, and what must hold of them."""

    def __init__(self, floats: Sequence[float], varying: Iterable[int]) -> None:
        self.first, self.varying = list(floats), frozenset(varying)
        self.binder: Binder | None = None
        """It is there only while the function is being recorded."""
        self._pinned = {n: x.hex() for n, x in enumerate(floats) if n not in self.varying}
        self._steps: list[tuple[_Step, type]] = []
        self._tests: list[tuple[_Step, object]] = []

    def place(self, number: int, found: object) -> None:
        """Note what the function will find in the place of one of the call's floats."""
        if not self.owns(found):  # No stand-in can get inside a tuple, or the like.
            self._pinned[number] = self.first[number].hex()
        elif found.number != number:  # One object was in both places.
            self._tests.append((_Step(_are_alike, (number, found.number)), True))

    def pin(self, x: Varying) -> None:
        if self.binder is not None:
            self._pinned[x.number] = x.value.hex()

    @contextmanager
    def unheard(self) -> Iterator[None]:
        """Within it, the use of a value asks nothing of a replay."""
        binder, self.binder = self.binder, None
        try:
            yield
        finally:
            self.binder = binder

    def derive(self, function: Callable[..., object], *operands: object) -> object:
        """`function` of numbers, of which some are this recording's."""
        result = function(*(x.value if self.owns(x) else plain(x) for x in operands))
        if self.binder is None:
            return result
        step = _Step(function, tuple(x.number if self.owns(x) else (plain(x),) for x in operands))
        if type(result) in (bool, np.bool_):
            self._tests.append((step, result))
        elif isinstance(result, float) and type(result) in FLOATS:
            self._steps.append((step, type(result)))
            return Varying(self, len(self.first) + len(self._steps) - 1, result)
        else:
            for x in operands:
                plain(x)
        return result

    def owns(self, x: object) -> TypeGuard[Varying]:
        return type(x) is Varying and x.formulae is self

    def values(self, floats: list[float]) -> list[float] | None:
        """Those for another call, or None if the function might go another way with them."""
        values = floats.copy()
        try:
            for step, cls in self._steps:
                if not isinstance(value := step.on(values), float) or type(value) is not cls:
                    return None
                values.append(value)
        except ArithmeticError:
            return None
        for number, digits in self._pinned.items():
            if values[number].hex() != digits:
                return None
        return values if all(step.on(values) == result for step, result in self._tests) else None


def plain(x: object) -> Any:
    """A `Varying` as the float that it must stay. Anything else is as it was."""
    if type(x) is not Varying:
        return x
    x.formulae.pin(x)
    return x.value


def plain_within(x: object) -> object:
    """As `plain`, but also inside tuples. One that holds no `Varying` stays the same object."""
    if not (isinstance(x, tuple) and (type(x) is tuple or hasattr(x, "_make"))):
        return plain(x)
    items = list(map(plain_within, x))
    return x if all(map(operator.is_, items, x)) else getattr(x, "_make", tuple)(items)


class Varying(StandIn):
    """It is no subclass of float, whose value C code could read unseen, but it passes for one."""

    __slots__ = ("formulae", "number", "value")

    def __init__(self, formulae: Formulae, number: int, value: float) -> None:
        self.formulae, self.number, self.value = formulae, number, value

    def as_operand(self, make: Callable[[float], Tensor]) -> Tensor:
        binder = self.formulae.binder
        bound = None if binder is None else binder.bind(self.number, self.value, make)
        return make(plain(self)) if bound is None else bound

    def _contents(self) -> tuple[object, ...]:
        return (plain(self),)

    def __getattr__(self, name: str) -> object:
        if name == "dtype" or not hasattr(self.value, name):  # These tell nothing of its value.
            return getattr(self.value, name)
        return getattr(plain(self), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type[float]:  # type: ignore[override]
        return type(self.value)

    def __bool__(self) -> bool:
        return bool(self.formulae.derive(bool, self))

    def __rdivmod__(self, other: float) -> tuple[float, float]:
        return cast("tuple[float, float]", divmod(other, plain(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return np.array(plain(self), dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> object:
        return getattr(ufunc, method)(*map(plain, operands), **options)

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return type(self.value), (plain(self),)


def _operator(function: Callable[..., object], is_reflected: bool = False) -> Callable[..., object]:
    def method(self: Varying, *others: object) -> object:
        operands = (*others, self) if is_reflected else (self, *others)
        if all(type(x) in (int, bool, Varying, *FLOATS) for x in others):
            return self.formulae.derive(function, *operands)
        if isinstance(others[0], GenTensor):
            return NotImplemented
        return function(*map(plain, operands))

    return method


def _pinning(function: Callable[..., object]) -> Callable[..., object]:
    return lambda self, *others: function(plain(self), *map(plain, others))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Varying, f"__{_name}__", _operator(getattr(operator, _name)))
    setattr(Varying, f"__r{_name}__", _operator(getattr(operator, _name), is_reflected=True))
for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Varying, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (
    float,
    int,
    hash,
    repr,
    str,
    format,
    round,
    divmod,
    math.floor,
    math.ceil,
    math.trunc,
):
    setattr(Varying, f"__{_function.__name__}__", _pinning(_function))


def substitute(holders: Iterable[object], new: Callable[[object], object]) -> None:
    """Replace what some dicts, lists, deques, cells and objects' slots hold by `new` of it."""
    for holder in holders:
        if isinstance(holder, CellType):
            with suppress(ValueError):  # It is empty.
                holder.cell_contents = new(holder.cell_contents)
        elif isinstance(holder, dict | list | deque):
            for key, value in list(
                holder.items() if isinstance(holder, dict) else enumerate(holder)
            ):
                if (replacement := new(value)) is not value:
                    holder[key] = replacement
        else:
            cls: type = type(holder)
            for name in slots_of(cls):
                value = getattr(holder, name, None)
                if (replacement := new(value)) is not value:
                    object.__setattr__(holder, name, replacement)
