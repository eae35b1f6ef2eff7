"""Says which extra a feature needs, when its packages are missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """A context for the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"{error}; install gentensor's `{extra}` extra: pip install 'gentensor[{extra}]'"
        raise ModuleNotFoundError(advice, name=error.name) from None
