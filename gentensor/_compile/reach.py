"""All that a compiled function can reach, with each tensor standing for any other like it."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Container, Iterator, Set
from functools import cached_property, partial
from typing import Any, Protocol, cast, runtime_checkable
from weakref import ref

import numpy as np

from gentensor._compile import members
from gentensor._compile.floats import FLOATS, Varying
from gentensor._compile.members import is_ours
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._guard import memory, purity
from gentensor._guard.evidence import Evidence
from gentensor._guard.fingerprints import Bookkeeping, Counted, Doubt, Fingerprint, is_bookkeeping
from gentensor.kernels.runtime.arrays import HostArray

_WITH_EFFECTS = frozenset(
    {"seed", "get_state", "set_state", "load", "save", "set_precision", "set_num_threads"}
    | {"get_num_threads", "profile", "graph"}
)
"""gentensor's functions whose work a recording does not see."""

_OF_NUMPY_WITH_EFFECTS = (
    "load",
    "save",
    "from",
    "genfrom",
    "memmap",
    "set",
    "get",
    "print",
    "info",
)
"""How the names of NumPy's functions that use files or settings begin."""


@runtime_checkable
class Stepping(Protocol):
    """An optimiser, which knows best what its recorded steps depend on."""

    def _settings(self, named: Container[str]) -> list[object]: ...
    def _kept(self) -> list[object]: ...


@runtime_checkable
class OfStepping(Protocol):
    """A parameter group, which is only a way to the options of an optimiser."""

    def _place(self) -> tuple[object, int]: ...


class _Live:
    """A list that is made anew each time that it is looked at."""

    def __init__(self, make: Callable[[], list[object]]) -> None:
        self._make = make

    def __iter__(self) -> Iterator[object]:
        return iter(self._make())


def _is_plain_numpy(value: object) -> bool:
    name = str(getattr(value, "__name__", ""))
    is_public = any(vars(module).get(name) is value for module in (np, np.linalg))
    return is_public and callable(value) and not name.startswith(_OF_NUMPY_WITH_EFFECTS)


def _description(value: object) -> str:
    if isinstance(value, np.ndarray):
        return "a NumPy array that is too large to compare at each call; make it a tensor"
    if isinstance(value, types.FunctionType):
        return f"`{value.__qualname__}`, which has effects or imports that cannot be recorded"
    if isinstance(value, types.ModuleType):
        return f"the whole module `{value.__name__}`"
    name = getattr(value, "__qualname__", None)
    if isinstance(name, str):
        owner = getattr(value, "__module__", None) or type(getattr(value, "__self__", 0)).__module__
        return f"`{name}`" if owner in ("builtins", None) else f"`{name}` of `{owner}`"
    return f"an object of type {type(value).__name__}, whose state cannot be seen"


class Reach(Fingerprint):
    """gentensor's own layers and functions depend only on their attributes and arguments.

    An optimiser's rates do not count, unless they are among the attributes that are `named`.
    Nor do the members of the user's objects that none of the reached code can use.
    """

    def __init__(self, *values: object, named: Container[str] = (), hasty: bool = True) -> None:
        self.tensors: list[Tensor] = []
        self.floats: list[float] = []
        """They are no part of the key."""
        self.holders: list[object] = []
        """The dicts, lists and cells in which they may be."""
        self.algebras: set[Counted] = set()
        self.arrays: list[HostArray] = []
        self._waiting = members.Waiting()
        self.names = self._waiting.names
        self._lines: set[type] = set()
        self.catches = False
        """Whether any of the user's code has an `except` or a `finally`."""
        self.optimizers: list[Stepping] = []
        self.inner_evidence = Evidence()
        """That of the optimisers' own tensors, which they make in their first step."""
        self._obstacle: str | None = None
        self._named = named
        super().__init__(*values, known=self._doubt_of, hasty=hasty)

    @classmethod
    def of(cls, *values: object, guess: Set[str] = frozenset()) -> Reach:
        """A right `guess` at the names that the user's code has saves a second walk."""
        first = cls(*values, named=guess)
        is_settled = first.names == guess or not first.optimizers
        return first if is_settled else cls(*values, named=first.names)

    @property
    def obstacle(self) -> str | None:
        """What it reaches that keeps it from being replayed, if anything."""
        if self.doubt is Doubt.NONE:
            return None
        return f"it reaches {self._obstacle or 'too many values to compare at each call'}"

    @cached_property
    def holder_numbers(self) -> dict[int, int]:
        """By the identity of each."""
        return {id(holder): number for number, holder in enumerate(self.holders)}

    def holds(self) -> bool:
        return self.evidence.holds() and self.inner_evidence.holds()

    def _doubt_of(self, algebra: Counted) -> Doubt:
        self.algebras.add(algebra)
        return memory.refresh(algebra) & Doubt.DATA

    def _visit(self, value: object) -> None:
        if type(value) in FLOATS or type(value) is Varying:
            self._tokens += "a value of", value.__class__
            self.floats.append(cast(float, value))
        else:
            super()._visit(value)

    def _passes_through(self, holder: object) -> None:
        self.holders.append(vars(holder))

    def _instance(self, value: object, cls: type) -> None:
        self.holders += value, getattr(value, "__dict__", None)
        super()._instance(value, cls)

    def _class_of_instance(self, cls: type) -> None:
        if members.users_bases(cls) and not dataclasses.is_dataclass(cls):
            self._tokens += "instance of", cls
            self._line_of(cls)
        else:
            super()._class_of_instance(cls)

    def _attributes(self, value: object, cls: type) -> None:
        if not members.users_bases(cls):
            super()._attributes(value, cls)
            return
        own, place, is_passive = vars(value), len(self._tokens), members.is_passive(cls)

        def walk(name: str) -> None:
            found = self.evidence.read(partial(own.get, name, own)) if is_passive else own[name]
            self._add((place, name), [found])

        if not is_passive:
            self.evidence.items(own.values())
        for name in self.evidence.items(own.keys()):
            if is_passive or members.is_aside(cls, name, own[name]):
                self._waiting.until_named(name, partial(walk, name))
            else:
                walk(name)

    def _line_of(self, cls: type) -> None:
        """The members that the instances of a user's class get from it and from its bases."""
        if cls in self._lines:
            return
        self._lines.add(cls)
        bases = members.users_bases(cls)
        self._add("bases", [base for base in cls.__mro__ if base not in bases])
        for base in bases:
            found = zip(list(vars(base)), self.evidence.items(vars(base).values()), strict=True)
            for name, member in found:
                walk = partial(self._add, (base, name), [member])
                if name == "__init__":
                    self._waiting.until_classes_are_found(walk)
                elif members.needs_naming(cls, name, member):
                    self._waiting.until_named(name, walk)
                elif not is_bookkeeping(name, member):
                    walk()

    def _of_numpy(self, value: object) -> None:
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
        super()._of_numpy(value)

    def _look_into(self, value: Any, cls: type) -> None:
        if members.finds_by_name(value):
            self._waiting.hear([members.ANY_NAME])
        elif value is type or cls is classmethod:
            self._waiting.hear(["__class__"])
        if isinstance(value, GenTensor):
            self._tokens.append("tensor")
            self.tensors.append(value)
        elif isinstance(value, Bookkeeping):
            self._tokens.append(cls)
        elif issubclass(cls, Stepping):
            self._optimizer(value)
        elif issubclass(cls, OfStepping) and is_ours(cls.__module__):
            self._waiting.hear(["param_groups"])
            self._add(cls, value._place())
        elif _is_plain_numpy(value):
            self._tokens.append(value)
        else:
            super()._look_into(value, cls)
        if self.doubt is not Doubt.NONE and self._obstacle is None:
            self._obstacle = _description(value)

    def _optimizer(self, optimizer: Stepping) -> None:
        self.optimizers.append(optimizer)
        self.holders.append(vars(optimizer))
        may_name_all = members.ANY_NAME in self._named
        named = {*vars(optimizer), "param_groups"} if may_name_all else self._named
        settings = self.evidence.items(_Live(partial(optimizer._settings, named)))
        self._add(ref(optimizer), [type(optimizer), *settings])
        self._add("kept", self.inner_evidence.items(_Live(optimizer._kept)))

    def _is_vouched(self, function: types.FunctionType) -> bool:
        return super()._is_vouched(function) or is_ours(function.__globals__.get("__name__"))

    def _function(self, function: types.FunctionType) -> None:
        if is_ours(function.__globals__.get("__name__")) and function.__qualname__ in _WITH_EFFECTS:
            self.doubt |= Doubt.CODE
        super()._function(function)

    def _users_function(self, function: types.FunctionType) -> None:
        names, catches = members.mentions_of(function.__code__)
        self.holders += function.__globals__, *(function.__closure__ or ())
        self._waiting.hear(names)
        self.catches |= catches or function.__name__ == "__exit__"
        super()._users_function(function)

    def _class(self, cls: type) -> None:
        home = purity.home_of(cls)
        if isinstance(cls, Counted) or purity.is_own(home):
            super()._class(cls)
        elif is_ours(home):
            self._our_class(cls)
        elif bases := members.users_bases(cls):  # It may be called.
            self._add(cls, [vars(base).get("__init__") for base in bases])
            self._line_of(cls)
        else:
            super()._class(cls)

    def _our_class(self, cls: type) -> None:
        own = self.evidence.items(vars(cls).values())
        patches = [x for x in own if isinstance(x, types.FunctionType) and not self._is_vouched(x)]
        self._add((cls, *map(id, own)), [*cls.__bases__, *patches])
