"""An algebra's fields as attributes of its tensors, as in `q.w`.

Where a field has the name of one of a tensor's own attributes, `t.size` might mean either, so it is
refused. gentensor's own code reads fields only through `field`, and so always gets the attribute.
Such tensors are of a subclass, and others pay nothing.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Protocol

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


class _Field:
    """The field of one name, for the tensors whose algebra has it.

    `__getattr__` and `__setattr__` would do the same, but slow down every other attribute.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, t: _Fielded | None, owner: type | None = None) -> _Fielded:
        if t is None or self._name not in t._layout.fields:
            raise AttributeError(f"'GenTensor' object has no attribute {self._name!r}")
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


def class_for(base: type, layout: Layout) -> type:
    """The class of a layout's tensors, which is `base` unless a field's name is ambiguous."""
    public = {name for name in layout.fields if not name.startswith("_") and name != "field"}
    ambiguous = frozenset(name for name in public if hasattr(base, name))
    for name in public - ambiguous - vars(base).keys():
        setattr(base, name, _Field(name))
    if ambiguous:
        return _subclass(base, ambiguous)
    UNAMBIGUOUS.add(layout)
    return base
