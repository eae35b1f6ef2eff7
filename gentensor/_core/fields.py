"""An algebra's fields as attributes of its tensors, as in `q.w`.

Where a field has the name of one of a tensor's own attributes, `t.size` might mean either, so it is
refused. gentensor's own code reads fields only through `field`, and so always gets the attribute.
Such tensors are of a subclass, and others pay nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from typing import Protocol

from gentensor._core import habits
from gentensor.algebras.protocol.kinship import wholes
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import AlgebraError

UNAMBIGUOUS: set[Layout] = set()
"""The layouts that are known to need no subclass."""

_CALLER = 2
"""The frame that wrote `t.name`, counted from `_refuse`."""


class _Fielded(Protocol):
    """What this module needs of a tensor, whose class is defined after it."""

    _layout: Layout

    def field(self, name: str) -> _Fielded: ...
    def __setitem__(self, key: object, value: object) -> None: ...


def _fields_of_whole(layout: Layout) -> tuple[str, ...]:
    return wholes(layout.families)[0]._names if layout.families else ()


def _advice(layout: Layout, name: str) -> str:
    """What to add to the error for an attribute that a tensor lacks."""
    fields = ", ".join(layout.fields)
    if name in _fields_of_whole(layout):
        return (
            f": its subspace stores only {fields}, and the other fields are 0; convert it to the "
            "whole algebra with astype to use them"
        )
    if name in habits.ATTRIBUTES:
        return f"; use {habits.ATTRIBUTES[name]}"
    return f"; the fields of {layout} are {fields}" if fields else f"; {layout} has no fields"


class _Field:
    """The field of one name, for the tensors whose algebra has it.

    `__getattr__` and `__setattr__` would do the same, but slow down every other attribute.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        advice = f" Otherwise use {habits.ATTRIBUTES[name]}." if name in habits.ATTRIBUTES else ""
        self.__doc__ = f"Exists only if the algebra has a field of this name.{advice}"

    def __get__(self, t: _Fielded | None, owner: type | None = None) -> _Fielded:
        if t is None or self._name not in t._layout.fields:
            advice = "" if t is None else _advice(t._layout, self._name)
            raise AttributeError(f"'GenTensor' object has no attribute {self._name!r}{advice}")
        return t.field(self._name)

    def __set__(self, t: _Fielded, value: object) -> None:
        self.__get__(t)[...] = value


def _refuse(base: type, layout: Layout, name: str) -> None:
    module = sys._getframe(_CALLER).f_globals.get("__name__", "")
    if str(module).partition(".")[0] == "gentensor":
        return
    is_property = isinstance(getattr(base, name), property)
    own = f"gt.GenTensor.{name}.fget(t)" if is_property else f"gt.GenTensor.{name}(t)"
    raise AlgebraError(
        f"`{name}` is both a field of {layout} and an attribute of tensors; write "
        f't.field("{name}") for the field or {own} for the attribute, or rename the field'
    )


@cache
def _subclass(base: type, names: frozenset[str]) -> type:
    def get(self: _Fielded, name: str) -> object:
        if name in names:
            _refuse(base, self._layout, name)
        return object.__getattribute__(self, name)

    def put(self: _Fielded, name: str, value: object) -> None:
        if name in names:
            _refuse(base, self._layout, name)
        object.__setattr__(self, name, value)

    body = {"__slots__": (), "__getattribute__": get, "__setattr__": put}
    return type(base.__name__, (base,), body)


def add_fields(base: type, names: Iterable[str]) -> None:
    """Make each name an attribute, which gives that field or says why a tensor lacks it."""
    for name in names:
        if not (name.startswith("_") or name in vars(base) or hasattr(base, name)):
            setattr(base, name, _Field(name))


def attributes_of(t: _Fielded) -> list[str]:
    """`dir(t)` without other algebras' fields. Python's "Did you mean" chooses among these."""
    kinds = type(t).__mro__
    fields = {name for kind in kinds for name, x in vars(kind).items() if isinstance(x, _Field)}
    return [name for name in dir(type(t)) if name in t._layout.fields or name not in fields]


def class_for(base: type, layout: Layout) -> type:
    """The class of a layout's tensors, which is `base` unless a field's name is ambiguous."""
    public = {name for name in layout.fields if not name.startswith("_") and name != "field"}
    ambiguous = frozenset(name for name in public if hasattr(base, name))
    add_fields(base, _fields_of_whole(layout))
    if ambiguous:
        return _subclass(base, ambiguous)
    UNAMBIGUOUS.add(layout)
    return base
