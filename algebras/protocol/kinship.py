"""How the classes of two nestings are related: as subspaces of one algebra, or as namesakes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

from gentensor.kernels.errors import AlgebraError

Families: TypeAlias = tuple[Any, ...]
"""The classes of a nested element, outermost first. A real number has none."""


def wholes(families: Families) -> Families:
    """The nesting with each subspace replaced by the algebra that it is a part of."""
    return tuple([family._whole or family for family in families])


def has_subspace(families: Families) -> bool:
    return any(family._whole for family in families)


def are_alike(first: Families, second: Families) -> bool:
    """Whether two nestings differ at most in which subspaces of their algebras they store."""
    return first == second or wholes(first) == wholes(second)


def is_inner(inner: Families, outer: Families) -> bool:
    """Whether `inner` is what the fields of `outer` hold, at any depth."""
    return len(inner) < len(outer) and are_alike(outer[len(outer) - len(inner) :], inner)


def fits(inner: Families, outer: Families) -> bool:
    """Whether two nestings are alike, and `outer` has every field of `inner`."""
    pairs = zip(inner, outer, strict=False)
    return are_alike(inner, outer) and all({*a._names} <= {*b._names} for a, b in pairs)


def _holding(outer: Families, other: Families) -> Families:
    """`outer`, widened to hold `other`, which stands for a multiple of one at levels it lacks."""
    gap = (None,) * (len(outer) - len(other))
    levels = zip(outer, (*gap, *other) if is_inner(other, outer) else (*other, *gap), strict=True)
    return tuple(own._holding(its) if own._whole else own for own, its in levels)


def common(nestings: Iterable[Families]) -> Families:
    """The deepest nesting, with its subspaces widened to hold the others."""
    nestings = list(nestings)
    deepest = max(nestings, key=len, default=())
    return reduce(_holding, nestings, deepest) if has_subspace(deepest) else deepest


def closed(families: Families, with_one: bool = True) -> Families:
    """The nesting with each subspace widened until it holds its own products."""
    if not has_subspace(families):
        return families
    start = _holding(families, ()) if with_one else families
    return tuple(family._closed() if family._whole else family for family in start)


def _home(family: type) -> str:
    return str(vars(family).get("__declared_in__", family.__module__))


def refuse_namesakes(first: Families, second: Families) -> None:
    """For nestings that do not mix, raise a better error if that is because a name was reused."""
    first, second = wholes(first), wholes(second)
    for own in first:
        for its in second:
            if own.__name__ != its.__name__ or own in second or its in first:
                continue
            if _home(own) != _home(its):
                raise AlgebraError(
                    f"{_home(own)} and {_home(its)} each have an algebra named {own.__name__}, "
                    "and the two do not mix; convert one to the other"
                )
            raise AlgebraError(
                f"the class {own.__name__} was redefined, as when a notebook's cell runs again, "
                "and values of the old class do not work with the new one. Make the tensors and "
                f"layers again, or convert a tensor with gt.tensor(old.components, {own.__name__})"
            )
