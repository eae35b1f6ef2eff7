"""The module that `gt.compile` makes of a module."""

from __future__ import annotations

import operator
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sized
from typing import Any, Self, SupportsIndex, cast

from gentensor._compile.compiled import Compiled, compile
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor.nn._module import Module, UnmatchedKeys


class CompiledModule(Module):
    """It has the very attributes of the original, so a change to either is a change to both.

    Its methods are the original's too, as a subclass may have its own.
    """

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

    def eval(self) -> Self:
        self._original.eval()
        return self

    def to(self, device: str) -> Self:
        self._original.to(device)
        return self

    def astype(self, scalar: AlgebraOf) -> Self:
        self._original.astype(scalar)
        return self

    def parameters(self) -> list[Tensor]:
        return self._original.parameters()

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> list[tuple[str, Tensor]]:
        return self._original.named_parameters(prefix, recurse)

    def named_modules(self, *, prefix: str = "") -> list[tuple[str, Module]]:
        return self._original.named_modules(prefix=prefix)

    def zero_grad(self) -> None:
        self._original.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        return self._original.state_dict()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        if strict:  # A subclass's own method may take nothing but the state.
            return self._original.load_state_dict(state)
        return self._original.load_state_dict(state, strict=False)

    def extra_repr(self) -> str:
        return self._original.extra_repr()

    def _attributes(self) -> Iterable[tuple[Hashable, object]]:
        return self._original._attributes()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_original"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._original, name, value)

    def __getitem__(self, index: object) -> Any:
        return operator.getitem(cast(Any, self._original), index)

    def __setitem__(self, index: object, value: object) -> None:
        operator.setitem(cast(Any, self._original), index, value)

    def __iter__(self) -> Iterator[object]:
        return iter(cast(Iterable[object], self._original))

    def __contains__(self, item: object) -> bool:
        return item in cast(Container[object], self._original)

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
