"""Which members of a user's objects matter only to code that names them.

A model may print in a method that the compiled function never calls, and a trainer may keep a log.
"""

from __future__ import annotations

import abc
import dataclasses
import dis
import operator
import types
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, NamedTuple

from gentensor._core.tensor import GenTensor
from gentensor._guard import purity

ANY_NAME = "getattr"
"""Among the names that code uses, this stands for one that it computes."""

_COMPUTING_NAMES = frozenset(
    {"__dict__", "__getattribute__", "attrgetter", "methodcaller", "format", "format_map"}
)
_FINDING_BY_NAME = (getattr, hasattr, operator.attrgetter, operator.methodcaller)
_FINDING_CLASSES = frozenset({"type", "__class__"})
_MAY_HOLD_STATE = (GenTensor, Iterable, types.SimpleNamespace)
_EMPTY_BASES = (object, abc.ABC, Generic)


class Mentions(NamedTuple):
    """The attributes that some code may name, and whether it runs anything after an error."""

    names: frozenset[str]
    catches: bool


@lru_cache(maxsize=4096)
def mentions_of(code: types.CodeType) -> Mentions:
    names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
    steps = [step.opname for step in dis.get_instructions(code)]
    if "MATCH_CLASS" in steps or names & _COMPUTING_NAMES:
        names.add(ANY_NAME)
    if "__init__" in names and code.co_name != "__init__":
        names.add("__class__")
    # The handler of a `with` only calls `__exit__`, which counts if it is the user's.
    catches = steps.count("PUSH_EXC_INFO") > steps.count("WITH_EXCEPT_START")
    inner = [mentions_of(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return Mentions(
        frozenset(names.union(*(each.names for each in inner))),
        catches or any(each.catches for each in inner),
    )


def finds_by_name(value: object) -> bool:
    return any(value is each for each in _FINDING_BY_NAME)


def is_ours(module: object) -> bool:
    """Whether a module is a part of gentensor that works through the door."""
    parts = str(module).split(".")
    return parts[0] == "gentensor" and not {"torch", "dask", "testing"} & set(parts[1:2])


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def users_bases(cls: type) -> list[type]:
    """The user's classes in its line, or none if unknown code may call their methods."""
    bases = [b for b in cls.__mro__ if b not in _EMPTY_BASES and not is_ours(purity.home_of(b))]
    is_known = type(cls) in (type, abc.ABCMeta) and not any(
        purity.is_pure_class(base) or purity.is_foreign(base) for base in bases
    )
    return bases if is_known else []


def is_passive(cls: type) -> bool:
    """Whether only the user's own code has any use for the attributes of its instances."""
    bases = users_bases(cls)
    return (
        bool(bases and cls.__dictoffset__)
        and all(base in bases or base in _EMPTY_BASES for base in cls.__mro__)
        and not dataclasses.is_dataclass(cls)
        and not any(
            is_special(name) and name != "__init__" and callable(member)
            for base in bases
            for name, member in vars(base).items()
        )
    )


def is_aside(cls: type, name: str, value: object) -> bool:
    """Whether it is an attribute of a user's own kind of module, in which no state can be."""
    ours = [base for base in cls.__mro__ if is_ours(purity.home_of(base))]
    is_container = isinstance(value, _MAY_HOLD_STATE) and type(value) is not str
    return (
        bool(ours and users_bases(cls))
        and ours[0].__qualname__ == "Module"
        and not (name.startswith("_") or hasattr(ours[0], name))
        and not (is_container or callable(value) or dataclasses.is_dataclass(value))
    )


def needs_naming(cls: type, name: str, member: object) -> bool:
    """Whether neither Python nor gentensor would use this member of a class unasked."""
    if is_special(name):
        return False
    if not isinstance(member, types.FunctionType | classmethod | staticmethod):
        return is_passive(cls)
    return not any(name in vars(base) for base in cls.__mro__ if is_ours(purity.home_of(base)))


class Waiting:
    """Parts of a walk that are put off until the code that it has met uses some name."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._parts: list[tuple[frozenset[str], Callable[[], None]]] = []

    def until_named(self, name: str, walk: Callable[[], None]) -> None:
        self._until(frozenset({name, ANY_NAME}), walk)

    def until_classes_are_found(self, walk: Callable[[], None]) -> None:
        self._until(_FINDING_CLASSES | {ANY_NAME}, walk)

    def _until(self, names: frozenset[str], walk: Callable[[], None]) -> None:
        if self.names.isdisjoint(names):
            self._parts.append((names, walk))
        else:
            walk()

    def hear(self, names: Iterable[str]) -> None:
        self.names.update(names)
        parts, self._parts = self._parts, []
        for part in parts:
            self._until(*part)
