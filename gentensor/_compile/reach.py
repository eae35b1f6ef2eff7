"""All that a compiled function can reach, with each tensor standing for any other like it."""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Container, Iterator, Set
from functools import lru_cache, partial
from typing import Any, Protocol, cast, runtime_checkable
from weakref import ref

import numpy as np

from gentensor._compile.floats import Varying
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._guard import memory, purity
from gentensor._guard.evidence import Evidence
from gentensor._guard.fingerprints import Bookkeeping, Counted, Doubt, Fingerprint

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


class _Live:
    """A list that is made anew each time that it is looked at."""

    def __init__(self, make: Callable[[], list[object]]) -> None:
        self._make = make

    def __iter__(self) -> Iterator[object]:
        return iter(self._make())


def _is_ours(module: object) -> bool:
    """Whether a module is a part of gentensor that works through the door."""
    parts = str(module).split(".")
    return parts[0] == "gentensor" and not {"torch", "dask", "testing"} & set(parts[1:2])


def _is_plain_numpy(value: object) -> bool:
    name = str(getattr(value, "__name__", ""))
    is_public = any(vars(module).get(name) is value for module in (np, np.linalg))
    return is_public and callable(value) and not name.startswith(_OF_NUMPY_WITH_EFFECTS)


@lru_cache(maxsize=4096)
def _look_over(code: types.CodeType) -> tuple[frozenset[str], bool]:
    """The attributes that some code may name, and whether it has an `except`."""
    names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
    catches = any(step.opname.startswith("CHECK_E") for step in dis.get_instructions(code))
    for inner in (value for value in code.co_consts if isinstance(value, types.CodeType)):
        names, catches = names | _look_over(inner)[0], catches or _look_over(inner)[1]
    return frozenset(names), catches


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
    """

    def __init__(self, *values: object, named: Container[str] = ()) -> None:
        self.tensors: list[Tensor] = []
        self.floats: list[float] = []
        """They are no part of the key."""
        self.holders: list[object] = []
        """The dicts, lists and cells in which they may be."""
        self.algebras: set[Counted] = set()
        self.names: set[str] = set()
        self.catches = False
        """Whether any of the user's code has an `except`."""
        self.has_optimizer = False
        self.inner_evidence = Evidence()
        """That of the optimisers' own tensors, which they make in their first step."""
        self._obstacle: str | None = None
        self._named = named
        super().__init__(*values, known=self._doubt_of, hasty=True)

    @classmethod
    def of(cls, *values: object, guess: Set[str] = frozenset()) -> Reach:
        """A right `guess` at the names that the user's code has saves a second walk."""
        first = cls(*values, named=guess)
        is_settled = first.names == guess or not first.has_optimizer
        return first if is_settled else cls(*values, named=first.names)

    @property
    def obstacle(self) -> str | None:
        """What it reaches that keeps it from being replayed, if anything."""
        if self.doubt is Doubt.NONE:
            return None
        return f"it reaches {self._obstacle or 'too many values to compare at each call'}"

    def holds(self) -> bool:
        return self.evidence.holds() and self.inner_evidence.holds()

    def _doubt_of(self, algebra: Counted) -> Doubt:
        self.algebras.add(algebra)
        return memory.refresh(algebra) & Doubt.DATA

    def _visit(self, value: object) -> None:
        if type(value) is float or type(value) is Varying:
            self._tokens.append("float")
            self.floats.append(cast(float, value))
        else:
            super()._visit(value)

    def _passes_through(self, holder: object) -> None:
        self.holders.append(vars(holder))

    def _instance(self, value: object, cls: type) -> None:
        self.holders += value, getattr(value, "__dict__", None)
        super()._instance(value, cls)

    def _look_into(self, value: Any, cls: type) -> None:
        if isinstance(value, GenTensor):
            self._tokens.append("tensor")
            self.tensors.append(value)
        elif isinstance(value, Bookkeeping):
            self._tokens.append(cls)
        elif issubclass(cls, Stepping):
            self._optimizer(value)
        elif _is_plain_numpy(value):
            self._tokens.append(value)
        else:
            super()._look_into(value, cls)
        if self.doubt is not Doubt.NONE and self._obstacle is None:
            self._obstacle = _description(value)

    def _optimizer(self, optimizer: Stepping) -> None:
        self.has_optimizer = True
        settings = self.evidence.items(_Live(partial(optimizer._settings, self._named)))
        self._add(ref(optimizer), [type(optimizer), *settings])
        self._add("kept", self.inner_evidence.items(_Live(optimizer._kept)))

    def _is_vouched(self, function: types.FunctionType) -> bool:
        return super()._is_vouched(function) or _is_ours(function.__globals__.get("__name__"))

    def _function(self, function: types.FunctionType) -> None:
        is_ours = _is_ours(function.__globals__.get("__name__"))
        if is_ours and function.__qualname__ in _WITH_EFFECTS:
            self.doubt |= Doubt.CODE
        super()._function(function)

    def _users_function(self, function: types.FunctionType) -> None:
        names, catches = _look_over(function.__code__)
        self.holders += function.__globals__, *(function.__closure__ or ())
        self.names |= names
        self.catches |= catches
        super()._users_function(function)

    def _class(self, cls: type) -> None:
        home = purity.home_of(cls)
        if isinstance(cls, Counted) or purity.is_own(home) or not _is_ours(home):
            super()._class(cls)
            return
        members = self.evidence.items(vars(cls).values())
        patches = [
            x for x in members if isinstance(x, types.FunctionType) and not self._is_vouched(x)
        ]
        self._add((cls, *map(id, members)), [*cls.__bases__, *patches])
