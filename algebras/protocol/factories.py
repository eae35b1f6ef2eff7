"""Algebras that a function makes from its arguments, such as `GF(7)`."""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable
from typing import TypeVar, cast

from gentensor.algebras.protocol.families import AlgebraType

F = TypeVar("F", bound=Callable[..., object])

_CALLS: dict[type, tuple[Callable[..., AlgebraType], tuple[object, ...]]] = {}
_CLASSES: dict[tuple[object, ...], AlgebraType] = {}


def _made(
    call: Callable[..., AlgebraType], function: Callable[..., object], arguments: tuple[object, ...]
) -> AlgebraType:
    if (function, arguments) not in _CLASSES:
        cls = cast(AlgebraType, function(*arguments))
        # cloudpickle copies a class that it cannot find under its name, as it must for a notebook.
        if function.__module__ != "__main__":
            cls.__declared_in__ = cls.__module__
            cls.__module__, cls.__qualname__ = __name__, f"made_{id(cls)}"
            globals()[cls.__qualname__] = cls
        _CALLS[cls] = call, arguments
        _CLASSES.setdefault((function, arguments), cls)
    return _CLASSES[function, arguments]


def factory(function: F) -> F:
    """Decorate a module's function that declares and returns an algebra.

    Equal arguments, which must be positional and hashable, then give the same class, and the
    class pickles as the call that made it.
    """

    @functools.wraps(function)
    def call(*arguments: object) -> AlgebraType:
        return _made(call, function, arguments)

    return cast(F, call)


copyreg.pickle(AlgebraType, lambda cls: _CALLS.get(cls, cls.__qualname__))
