"""Remembers what is worked out about an algebra, until something that its methods reach changes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Protocol, TypeVar, cast

from gentensor._guard.fingerprints import Counted, Doubt, Fingerprint
from gentensor._guard.memory import Memo, derived, refresh
from gentensor.algebras.protocol.families import Families
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import ScalarType


class Layout(Hashable, Protocol):
    """What an answer about an algebra depends on."""

    @property
    def families(self) -> Families: ...

    @property
    def scalar(self) -> ScalarType: ...


F = TypeVar("F", bound=Callable[..., object])

_SEEN = (Doubt.NONE, Doubt.CODE)

_AS_COMPILED: dict[Counted, Hashable] = {}
"""The fingerprint that each wide scalar had when it was first used in a kernel."""

_answers: ContextVar[dict[Hashable, object] | None] = ContextVar("answers", default=None)
"""What was worked out on the way to one answer about objects, whose class is slow to look over."""


def remembered(function: F) -> F:
    """Cache a function whose first argument is a layout, and whose others cannot change.

    For an algebra that the guard cannot see through, the function runs at every call.
    """
    of_numbers = derived(function)
    of_objects = Memo(lambda cls, *arguments: function(*arguments))

    def for_objects(cls: type, layout: Layout, *others: Hashable) -> object:
        if (answers := _answers.get()) is not None:
            if (key := (function, layout, *others)) not in answers:
                answers[key] = function(layout, *others)
            return answers[key]
        token = _answers.set({})
        try:
            return of_objects(cls, layout.families, layout, *others)
        finally:
            _answers.reset(token)

    @functools.wraps(function)
    def recall(layout: Layout, *others: Hashable) -> object:
        objects = layout.scalar.objects
        if objects and objects.algebra.has_given_laws:
            return for_objects(objects.cls, layout, *others)
        for family in layout.families:
            if refresh(family) not in _SEEN:
                return function(layout, *others)
        return of_numbers(layout, *others)

    return cast(F, recall)


@derived
def check_unchanged(wide: Counted) -> None:
    """Refuse a wide scalar whose methods have changed, as kernels know it only by its type."""
    key = Fingerprint(wide).key
    if _AS_COMPILED.setdefault(wide, key) != key:
        raise AlgebraError(
            f"something that the methods of the scalar {wide.__name__} use has changed since its "
            "kernels were compiled; restore it, or declare a scalar for each value with gt.factory"
        )
