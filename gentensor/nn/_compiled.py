"""The module that `gt.compile` makes of a module."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sized
from typing import Any, Self, SupportsIndex, cast

from gentensor._compile.compiled import Compiled, compile
from gentensor.nn._module import Module


class CompiledModule(Module):
    """It has the very attributes of the original, so a change to either is a change to both."""

    __slots__ = ("_compiled", "_original")

    def __init__(self, original: Module) -> None:
        object.__setattr__(self, "__dict__", vars(original))
        self._original: Module
        self._compiled: Compiled[..., Any]
        object.__setattr__(self, "_original", original)
        object.__setattr__(self, "_compiled", Compiled(original))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def report(self) -> None:
        """Print the recordings, why each was made, and their kernels and memory."""
        self._compiled.report()

    def train(self, mode: bool = True) -> Self:
        self._original.train(mode)
        return self

    def _attributes(self) -> Iterable[tuple[Hashable, object]]:
        return self._original._attributes()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_original"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._original, name, value)

    def __getitem__(self, index: object) -> Any:
        return operator.getitem(cast(Any, self._original), index)

    def __len__(self) -> int:
        return len(cast(Sized, self._original))

    def __bool__(self) -> bool:
        return bool(self._original)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return compile, (self._original,)

    def __repr__(self) -> str:
        return f"gt.compile({self._original!r})"


def compiled_form(value: object) -> Module | None:
    if isinstance(value, CompiledModule):
        return value
    return CompiledModule(value) if isinstance(value, Module) else None
