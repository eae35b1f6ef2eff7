"""What the users' own backward functions reach.

A recording runs each of them once ahead of time, and a replay never does. That is right only for
one that changes nothing, and whose variables stay as they were at the call.
"""

from __future__ import annotations

import dis
import types
from collections.abc import Iterable, Iterator

import numpy as np

from gentensor._compile.reach import Reach
from gentensor._core import tape
from gentensor._core.tensor import Operation
from gentensor._guard.bytecode import Path


def _users_backwards(operations: Iterable[Operation]) -> Iterator[object]:
    for operation in operations:
        if isinstance(operation.step, tape.Custom) and operation.step.of_user is not None:
            yield operation.step.of_user


def _assigns_outside(code: types.CodeType) -> bool:
    return any(
        step.opname in ("STORE_GLOBAL", "STORE_ATTR")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )


class Customs(Reach):
    """A walk from the backward functions of `gt.custom_gradient` among some operations."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self.may_change_state = False
        self.has_variables = False
        super().__init__(*_users_backwards(operations))

    def _instance(self, value: object, cls: type) -> None:
        self.may_change_state |= not isinstance(value, tuple | frozenset | int | float | str)
        super()._instance(value, cls)

    def _of_numpy(self, value: object) -> None:
        self.may_change_state |= isinstance(value, np.ndarray)
        super()._of_numpy(value)

    def _users_function(self, function: types.FunctionType) -> None:
        self.may_change_state |= _assigns_outside(function.__code__)
        super()._users_function(function)

    def _follow(self, function: types.FunctionType, path: Path) -> object:
        value = super()._follow(function, path)
        self.has_variables |= not callable(value)
        return value
