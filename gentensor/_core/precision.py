"""The precision mode, which says whether products may trade accuracy for speed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, TypeAlias, TypeVar, cast, get_args

from gentensor._core.contexts import Scope, Stack

Mode: TypeAlias = Literal["strict", "fast", "tf32"]

F = TypeVar("F", bound=Callable[..., object])

_MODES = get_args(Mode)
_default: Mode = "strict"
_scopes: Stack[Mode | None] = ContextVar("precision", default=(None,))


def _checked(mode: Mode) -> Mode:
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"a precision mode is 'strict', 'fast' or 'tf32', got {mode!r}")
    return mode


def precision(mode: Mode) -> Scope[Mode | None]:
    """A context, or a decorator, that sets the precision mode of this thread's products.

    Products and layers follow it unless they are given `fast=True` or `fast=False`. A backward
    pass uses the mode of its forward pass, wherever it is called.

    Args:
        mode: "strict" computes direct products, so that each component is as accurate as its own
            sum of products. "fast" uses schemes with fewer real products, which are accurate in
            norm. "tf32" is "fast", and also allows float32 to go through TF32 on a GPU.

    Raises:
        ValueError: If the mode is none of those.

    >>> import gentensor as gt
    >>> z = gt.tensor([[1 + 2j]])
    >>> with gt.precision("fast"):
    ...     (z @ z).numpy()
    array([[-3.+4.j]])
    """
    return Scope(_scopes, _checked(mode))


def set_precision(mode: Mode) -> None:
    """Set the mode of all threads, outside any `gt.precision` context. At first it is "strict".

    Args:
        mode: "strict", "fast" or "tf32", as for `gt.precision`.

    Raises:
        ValueError: If the mode is none of those.

    >>> import gentensor as gt
    >>> gt.set_precision("fast")
    >>> gt.set_precision("strict")
    """
    global _default
    _default = _checked(mode)


def current_mode() -> Mode:
    return _scopes.get()[0] or _default


def without_tf32(operation: F) -> F:
    """An operation whose tolerances count on every digit of float32. For it, "tf32" is "fast"."""
    in_fast_mode = precision("fast")(operation)

    @functools.wraps(operation)
    def choosing(*arguments: object, **options: object) -> object:
        return (in_fast_mode if current_mode() == "tf32" else operation)(*arguments, **options)

    return cast(F, choosing)


def is_fast(fast: bool | None) -> bool:
    """Whether a product that was given this `fast=` may use a scheme."""
    if fast is None:
        return current_mode() != "strict"
    if fast not in (True, False):
        raise TypeError(
            f"fast must be True, False or None, got {fast!r}; choose a mode with gt.precision(mode)"
        )
    return bool(fast)
