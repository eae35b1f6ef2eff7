"""Algebras that a function makes from its arguments, such as `GF(7)`."""

from __future__ import annotations

import copyreg
import functools
import inspect
import re
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar, cast

import numpy as np

from gentensor.algebras.protocol.families import AlgebraType

F = TypeVar("F", bound=Callable[..., object])

_CALLS: dict[type, tuple[Callable[..., AlgebraType], tuple[object, ...]]] = {}
_CLASSES: dict[tuple[object, ...], object] = {}


def _shown(argument: object) -> str:
    """An argument as it is written, and alike in every process, since files name it."""
    if isinstance(argument, np.generic):
        return repr(argument.item())
    if type(argument) is tuple:
        comma = "," if len(argument) == 1 else ""
        return f"({', '.join(map(_shown, argument))}{comma})"
    if isinstance(argument, frozenset):
        return "{" + ", ".join(sorted(map(_shown, argument))) + "}"
    if callable(argument) and isinstance(name := getattr(argument, "__name__", None), str):
        return name
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(argument))


def declared_name(cls: type) -> str:
    """The name that a class would have if no class were named after the call of its factory.

    That of `cayley_dickson(Jet(5))` is "cayley_dickson(Jet)". Release 0.1.0 saved such names.
    """
    name = str(vars(cls).get("__declared_as__", cls.__name__))
    for argument in _CALLS[cls][1] if cls in _CALLS else ():
        for family in getattr(argument, "families", (argument,)):
            if isinstance(family, AlgebraType):
                name = name.replace(family.__name__, declared_name(family))
    return name


def _has_statement_name(cls: type) -> bool:
    """Whether a class statement in a function made it, and it has not been renamed since."""
    return cls.__qualname__.endswith(f"<locals>.{cls.__name__}")


def _name_after_call(
    cls: type, function: str, arguments: tuple[object, ...], keywords: Mapping[str, object]
) -> None:
    written = [*map(_shown, arguments), *(f"{key}={_shown(x)}" for key, x in keywords.items())]
    is_public = function.isidentifier() and not function.startswith("_")
    setattr(cls, "__declared_as__", cls.__name__)  # noqa: B010
    cls.__name__ = f"{function if is_public else cls.__name__}({', '.join(written)})"
    if scalar := vars(cls).get("scalar_type"):  # A wide real's type has a copy of the name.
        vars(scalar)["name"] = cls.__name__


def _is_new(made: object) -> bool:
    """Whether it is a class that no other call has given, and that no module has by its name."""
    if not isinstance(made, AlgebraType) or made in _CALLS:
        return False
    return getattr(inspect.getmodule(made), made.__qualname__, None) is not made


def _made(
    call: Callable[..., object],
    function: Callable[..., object],
    arguments: tuple[object, ...],
    keywords: Mapping[str, object],
) -> object:
    key = function, arguments, tuple(sorted(keywords.items()))
    if key not in _CLASSES:
        made = function(*arguments, **keywords)
        if _is_new(made):
            cls = cast(AlgebraType, made)
            if _has_statement_name(cls) or cls.__name__ == function.__name__:
                _name_after_call(cls, function.__name__, arguments, keywords)
            # cloudpickle copies a class that it cannot find by name, as it must for a notebook.
            if function.__module__ != "__main__":
                cls.__declared_in__ = cls.__module__
                cls.__module__, cls.__qualname__ = __name__, f"made_{id(cls)}"
                globals()[cls.__qualname__] = cls
            again = functools.partial(call, **keywords) if keywords else call
            _CALLS[cls] = cast(Callable[..., AlgebraType], again), arguments
        _CLASSES.setdefault(key, made)
    return _CLASSES[key]


def factory(function: F) -> F:
    """Decorate a module's function that declares and returns an algebra.

    Equal arguments then give the same class, whether they are passed by position, by keyword or
    by default. The class pickles as the call that made it. It prints as that call too, unless the
    function sets its `__name__`.

    Args:
        function: It takes hashable arguments, and returns a subclass of `gt.Algebra`.

    >>> import gentensor as gt
    >>> @gt.factory
    ... def Scaled(k=1):
    ...     class Scaled(gt.VectorSpace):
    ...         x: gt.Scalar
    ...         def __mul__(self, other):
    ...             return Scaled(k * self.x * other.x)
    ...     return Scaled
    >>> Scaled(5)(1) * Scaled(k=5)(2), Scaled() is Scaled(1)
    (Scaled(5)(10), True)
    """
    signature = inspect.signature(function)
    defaults = {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if parameter.default is not parameter.empty and isinstance(parameter.default, Hashable)
    }

    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
        bound.arguments.update(defaults | bound.arguments)
        return _made(call, function, bound.args, bound.kwargs)

    return cast(F, call)


copyreg.pickle(AlgebraType, lambda cls: _CALLS.get(cls, cls.__qualname__))
