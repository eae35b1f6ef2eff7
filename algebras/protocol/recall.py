"""Remembers what is worked out about an algebra, until something that its methods reach changes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeVar, cast

from gentensor._guard.fingerprints import Doubt
from gentensor._guard.memory import Memo, derived, refresh

if TYPE_CHECKING:
    from gentensor.algebras.protocol.nesting import Layout

F = TypeVar("F", bound=Callable[..., object])

_SEEN = (Doubt.NONE, Doubt.CODE)


def remembered(function: F) -> F:
    """Cache a function whose first argument is a layout, and whose others cannot change.

    For an algebra that the guard cannot see through, the function runs at every call.
    """
    of_numbers = derived(function)
    of_objects = Memo(lambda cls, *arguments: function(*arguments))

    @functools.wraps(function)
    def recall(layout: Layout, *others: Hashable) -> object:
        objects = layout.scalar.objects
        if objects and objects.algebra.has_given_laws:
            return of_objects(objects.cls, layout.families, layout, *others)
        for family in layout.families:
            if refresh(family) not in _SEEN:
                return function(layout, *others)
        return of_numbers(layout, *others)

    return cast(F, recall)
