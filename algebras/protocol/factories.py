"""Algebras that a function makes from its arguments, such as `GF(7)`."""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gentensor.algebras.protocol.families import AlgebraType

F = TypeVar("F", bound=Callable[..., Any])

_CALLS: dict[type, tuple[Callable[..., Any], tuple[Any, ...]]] = {}


def factory(function: F) -> F:
    """Decorate a module's function that declares and returns an algebra.

    Equal arguments, which must be positional and hashable, then give the same class, and the
    class pickles as the call that made it.
    """
    made: dict[tuple[Any, ...], type] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> type:
        if arguments not in made:
            cls = function(*arguments)
            # cloudpickle would copy a class that it cannot find under its name.
            cls.__module__, cls.__qualname__ = __name__, f"made_{id(cls)}"
            globals()[cls.__qualname__], _CALLS[cls] = cls, (call, arguments)
            made.setdefault(arguments, cls)
        return made[arguments]

    return cast(F, call)


copyreg.pickle(AlgebraType, lambda cls: _CALLS.get(cls, cls.__qualname__))
