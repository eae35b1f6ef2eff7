"""A fingerprint of all that a function can reach: its cells, the globals and attributes that it
names, and so on through the functions that it calls."""

from __future__ import annotations

import builtins
import enum
import hashlib
import inspect
import types
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Hashable, Iterable, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gentensor._guard import purity
from gentensor._guard.bytecode import Path, uses_of
from gentensor._guard.evidence import Evidence

K = TypeVar("K")

MOST_VALUES = 20_000
"""A walk gives up after so many values, which take about as long as a large trace."""

MOST_BYTES = 1 << 20
"""A larger array takes longer to compare than a function takes to trace."""


class Doubt(enum.Flag):
    """What a walk could not see through."""

    NONE = 0
    CODE = enum.auto()
    """A compiled function, such as NumPy's or a clock, which counts by its identity."""
    DATA = enum.auto()
    """Anything else, such as an iterator, or a module that is passed around whole."""


@runtime_checkable
class Contained(Protocol):
    """An object of gentensor's that a walk must look into. The others count by identity."""

    def _contents(self) -> tuple[object, ...]:
        """All that its value consists of."""


class Unseen:
    """Stands for contents that a walk cannot afford to read, and which so count as changed."""


class Bookkeeping:
    """An object of gentensor's that has no effect on what any function computes."""


class Counted(type):
    """A class that reports the writes to its attributes, which therefore need not be read again."""


class _Same:
    """Equal to another only if both hold the very same object."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class _Missing(enum.Enum):
    MISSING = enum.auto()


_MISSING = _Missing.MISSING

_EXACT = frozenset(
    {type(None), type(...), type(NotImplemented), _Missing, bool, int, str, bytes, Fraction}
)
"""Two values of one of these types that compare equal are alike in every way."""

_METHODS = (types.MethodType, types.BuiltinMethodType)
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)
_FIELD_DESCRIPTORS = (
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
    type(vars(namedtuple("Pair", "first second"))["first"]),
)
_SEQUENCES = (tuple, list, set, frozenset, deque)
_OPEN_BASES = {object, Generic, types.SimpleNamespace, dict, OrderedDict, defaultdict, *_SEQUENCES}
_OPEN_BASES |= {int, float, str}
"""Classes written in C whose whole state a walk knows how to read."""

_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    cached_property: ("func",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    range: ("start", "stop", "step"),
    slice: ("start", "stop", "step"),
}
"""What these consist of."""


def _in_cell(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _digest(array: NDArray[np.generic] | np.generic) -> Hashable:
    return array.dtype, array.shape, hashlib.blake2b(array.tobytes()).digest()


@lru_cache(maxsize=1024)
def _is_open(cls: type) -> bool:
    """Whether its instances have no state but their attributes and items."""
    return all(
        base in _OPEN_BASES
        or not any(
            isinstance(member, _NATIVE_METHODS) and member.__objclass__ is base
            for member in vars(base).values()
        )
        for base in cls.__mro__
    )


def _is_stored(holder: object, name: str) -> bool:
    """Whether the attribute is an entry of the instance's own dict, read by no code."""
    cls = type(holder)
    return (
        not isinstance(holder, type)
        and not isinstance(cls.__getattribute__, types.FunctionType)
        and cls.__dictoffset__ != 0
        and name in vars(holder)
        and not inspect.isdatadescriptor(getattr(cls, name, None))
    )


def is_bookkeeping(name: str, member: object) -> bool:
    """Whether an entry of a class is one of Python's own notes on it, such as `__doc__`."""
    is_dunder = name.startswith("__") and name.endswith("__")
    is_code = callable(member) or type(member) in _PARTS
    return name in ("_abc_impl", "__repr__") or (is_dunder and not is_code)


class Fingerprint:
    """Two fingerprints with equal keys and no doubt are of functions that compute alike.

    Values count by their contents, so a closure that is made anew has the key of the last one.
    `known(cls)` may vouch for a `Counted` class, and say what doubt it has, in place of a walk.
    A walk that is `hasty` stops at its first doubt.
    """

    def __init__(
        self,
        *values: object,
        known: Callable[[Counted], Doubt] | None = None,
        hasty: bool = False,
    ) -> None:
        self.doubt = Doubt.NONE
        self.evidence = Evidence()
        self.classes: set[type] = set()
        self._known = known
        self._tokens: list[object] = []
        self._pending = list(values)
        self._numbers: dict[int, tuple[int, object]] = {}
        for count, value in enumerate(self._pending):  # The list grows on the way.
            if count == MOST_VALUES:
                self.doubt |= Doubt.DATA
                break
            self._visit(value)
            if hasty and self.doubt is not Doubt.NONE:
                break
        self.key = tuple(self._tokens)

    def _visit(self, value: object) -> None:
        cls = type(value)
        if cls in _EXACT:
            self._tokens += (cls, value)
        elif cls is float or cls is complex:
            self._tokens += (cls, repr(value))  # Unlike ==, it tells 0.0 from -0.0.
        elif cls is types.FunctionType and purity.is_constant(value):
            self._tokens.append(value)
        elif id(value) in self._numbers:
            self._tokens += ("again", self._numbers[id(value)][0])
        else:
            self._numbers[id(value)] = len(self._numbers), value
            self._look_into(value, cls)

    def _look_into(self, value: Any, cls: type) -> None:
        if cls is types.FunctionType:
            self._function(value)
        elif isinstance(value, type):
            self._class(value)
        elif cls is tuple:
            self._add(cls, value)
        elif cls is types.MappingProxyType:
            self._add_mapping(value)
        elif cls in _METHODS and purity.is_generator(value.__self__):
            self._opaque(value)
        elif cls in _PARTS:
            self._add(cls, [getattr(value, name) for name in _PARTS[cls]])
        elif cls is types.BuiltinFunctionType or cls is types.MethodWrapperType:
            self._built_in(value)
        elif isinstance(value, np.ndarray | np.generic | np.dtype | np.ufunc):
            self._of_numpy(value)
        elif isinstance(value, _FIELD_DESCRIPTORS):
            self._tokens.append(value)
        elif isinstance(value, _NATIVE_METHODS):
            self._opaque(value, vouched=purity.is_pure_class(value.__objclass__))
        elif cls is types.ModuleType:
            self._opaque(value, vouched=purity.is_pure_module(value.__name__))
        elif purity.is_own(purity.home_of(cls)) and not isinstance(value, (*_SEQUENCES, dict)):
            self._own(value, cls)
        elif _is_open(cls) and not purity.is_foreign(cls):
            self._instance(value, cls)
        else:
            self._opaque(value)

    def _add(self, label: Hashable, parts: Iterable[object]) -> None:
        before = len(self._pending)
        self._pending += parts
        self._tokens += (label, len(self._pending) - before)

    def _add_mapping(self, mapping: Mapping[K, object]) -> None:
        keys, values = self.evidence.items(mapping.keys()), self.evidence.items(mapping.values())
        self._add(dict, keys + values)

    def _opaque(self, value: object, vouched: bool = False) -> None:
        self._tokens.append(_Same(value))
        if _is_stored(value, "__wrapped__"):  # As a cache or a compiler wraps a function.
            wrapped = vars(value)["__wrapped__"]
            vouched = purity.is_constant(wrapped)
            if not purity.is_foreign(wrapped):
                self._add("wraps", [wrapped])
        if not vouched:
            self.doubt |= Doubt.CODE if purity.is_code(value) else Doubt.DATA

    def _is_vouched(self, function: types.FunctionType) -> bool:
        return purity.has_pure_globals(function)

    def _function(self, function: types.FunctionType) -> None:
        if self._is_vouched(function):  # It is a wrapper, which never rebinds its cells.
            self._add(function.__code__, map(_in_cell, function.__closure__ or ()))
            for name, value in vars(function).items():
                if name != "__wrapped__":
                    self._add(name, [value])
        elif purity.is_foreign(function):
            self._opaque(function)
        else:
            self._users_function(function)

    def _users_function(self, function: types.FunctionType) -> None:
        read = self.evidence.read
        code = read(partial(getattr, function, "__code__"))
        paths, imports = uses_of(code)
        self._add(code, [self._follow(function, path) for path in paths])
        if imports and not all(map(purity.is_pure_module, imports)):
            self.doubt |= Doubt.DATA
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            if getattr(function, name):
                self._add(name, [read(partial(getattr, function, name))])

    def _follow(self, function: types.FunctionType, path: Path) -> object:
        """The value at the end of a path, or the last on it that is found by running no code."""
        read = self.evidence.read
        if path.cell is not None:
            assert function.__closure__ is not None
            value = read(partial(_in_cell, function.__closure__[path.cell]))
        else:
            value = read(partial(function.__globals__.get, path.name, _MISSING))
            if value is _MISSING:
                value = vars(builtins).get(path.name, _MISSING)
        for followed, name in enumerate(path.attributes):
            is_module = type(value) is types.ModuleType
            if is_module and vars(value)["__name__"].partition(".")[0] == "gentensor":
                value = getattr(value, name, _MISSING)  # It may be loaded on first use.
            elif (is_module and name in vars(value)) or _is_stored(value, name):
                self._passes_through(value)
                value = read(partial(getattr, value, name, _MISSING))
            else:
                self._tokens += ("stops at", followed)
                break
        else:
            self._tokens.append("ends")
        return value

    def _passes_through(self, holder: object) -> None:
        """A path takes one attribute of it."""

    def _class(self, cls: type) -> None:
        self._tokens.append(_Same(cls))
        if isinstance(cls, Counted) and self._known is not None:
            if (doubt := self._known(cls)) is not Doubt.NONE:
                self.doubt |= doubt
        elif isinstance(cls, Counted):
            self.classes.add(cls)
            self._members(cls, list)
        elif purity.is_pure_class(cls):
            return
        elif purity.is_foreign(cls):
            self.doubt |= Doubt.CODE
        else:
            self._members(cls, self.evidence.items)

    def _members(self, cls: type, read: Callable[[Iterable[object]], list[object]]) -> None:
        is_own = purity.is_own(purity.home_of(cls))
        self._add("bases", (type(cls), *cls.__bases__))
        for name, member in zip(list(vars(cls)), read(vars(cls).values()), strict=True):
            if is_bookkeeping(name, member):
                continue
            if is_own and not (callable(member) or type(member) in _PARTS):
                self._tokens += (name, _Same(member))  # Our own tables are never written to.
            else:
                self._add(name, [member])

    def _built_in(self, function: Any) -> None:
        owner = function.__self__
        if isinstance(owner, types.ModuleType):
            self._opaque(function, vouched=purity.is_pure_built_in(function, owner))
        elif owner is None:
            self._opaque(function)
        else:
            self._add(function.__qualname__, [owner])

    def _of_numpy(self, value: object) -> None:
        if isinstance(value, np.ufunc):
            self._opaque(value, vouched=vars(np).get(value.__name__) is value)
        elif isinstance(value, np.dtype):
            self._tokens += (np.dtype, value)
        elif type(value) is not np.ndarray and not isinstance(value, np.generic):
            self._opaque(value)  # A subclass has more to it, such as a mask.
        elif value.dtype.hasobject or value.nbytes > MOST_BYTES:
            self._tokens.append("unread array")
            self.doubt |= Doubt.DATA
        else:
            self._tokens += (type(value), self.evidence.summary(partial(_digest, value)))

    def _own(self, value: Any, cls: type) -> None:
        if isinstance(cls, Counted):
            self._add("element", [cls, *vars(value).values()])
        elif cls is Unseen:
            self.doubt |= Doubt.DATA
        elif issubclass(cls, Contained):
            self._add(cls, cls._contents(value))
        else:
            self._tokens.append(_Same(value))

    def _instance(self, value: object, cls: type) -> None:
        self._class_of_instance(cls)
        if cls.__dictoffset__ and not str(cls.__module__).startswith("gentensor."):
            self.evidence.read(partial(type, value))  # Its `__class__` can be assigned.
        if isinstance(value, dict):
            self._add_mapping(value)
        elif isinstance(value, _SEQUENCES):
            self._add("items", self.evidence.items(value))
        elif isinstance(value, int | float | str):
            self._tokens.append(repr(value.__getnewargs__()))
        if cls.__dictoffset__:
            self._attributes(value, cls)
        if slots := slots_of(cls):
            read = self.evidence.read
            self._add("slots", [read(partial(getattr, value, name, _MISSING)) for name in slots])

    def _class_of_instance(self, cls: type) -> None:
        self._add("instance", [cls])

    def _attributes(self, value: object, cls: type) -> None:
        self._add_mapping(vars(value))


@lru_cache(maxsize=1024)
def slots_of(cls: type) -> list[str]:
    return [
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    ]
