"""Tells someone who asks a module for another library's name what to use here."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NoReturn


def advising(module: str, advice: Mapping[str, str]) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. The keys of `advice` are patterns, whose groups a text may use."""

    def refuse(name: str) -> NoReturn:
        found = ((re.fullmatch(pattern, name), text) for pattern, text in advice.items())
        hint = next((f"; use {match.expand(text)}" for match, text in found if match), "")
        raise AttributeError(f"module {module!r} has no attribute {name!r}{hint}")

    return refuse
