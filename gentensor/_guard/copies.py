"""Copies of functions that keep what their variables hold now."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, ModuleType

from gentensor._guard.bytecode import uses_of


def detached(function: FunctionType) -> FunctionType:
    """The function with globals and cells of its own, which rebinding a name does not reach."""
    cells = [CellType() for _ in function.__closure__ or ()]
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # A variable that has no value yet.
            cell.cell_contents = original.cell_contents
    names = dict(function.__globals__)
    copy = FunctionType(function.__code__, names, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def substitute(copy: FunctionType, replace: Callable[[object], object]) -> None:
    """Pass what a `detached` function names, also through modules, through `replace`."""
    copy.__defaults__ = copy.__defaults__ and tuple(map(replace, copy.__defaults__))
    for name, cell, attributes in uses_of(copy.__code__).paths:
        if cell is not None:
            assert copy.__closure__ is not None
            with contextlib.suppress(ValueError):
                own = copy.__closure__[cell]
                own.cell_contents = _replaced(own.cell_contents, attributes, replace)
        elif name in copy.__globals__:
            copy.__globals__[name] = _replaced(copy.__globals__[name], attributes, replace)


def _replaced(
    value: object, attributes: Sequence[str], replace: Callable[[object], object]
) -> object:
    if type(value) is tuple:
        return tuple(_replaced(item, (), replace) for item in value)
    if not (isinstance(value, ModuleType) and attributes and attributes[0] in vars(value)):
        return replace(value)
    old = vars(value)[attributes[0]]
    new = _replaced(old, attributes[1:], replace)
    if new is old:
        return value
    module = ModuleType(value.__name__)
    vars(module).update(vars(value), **{attributes[0]: new})
    return module
