"""The two sides of a law for given values, and how those values are shown."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from gentensor.algebras.protocol.families import (
    Families,
    align,
    identity_element,
    is_element,
    is_real,
)
from gentensor.algebras.protocol.laws import Law
from gentensor.algebras.protocol.nesting import Layout, weight_families

IDENTITIES = ("zero", "one")


def variables(law: Law, families: Families) -> dict[str, Families]:
    """The algebra that each variable of a law ranges over."""
    names = [name for name in law.parameters if name not in IDENTITIES]
    special = {"r": (), "s": (), "p": weight_families(families), "q": weight_families(families)}
    return {name: special.get(name, families) for name in names}


def identity_of(layout: Layout, name: str) -> object:
    """The `zero` or the `one` of an algebra, or of a class of Python objects."""
    if layout.scalar.objects and not layout.families:
        return getattr(layout.scalar.objects, name)
    return identity_element(layout.families, name)


def sides(law: Law, layout: Layout, values: Mapping[str, object]) -> list[object]:
    """Both sides of a law, given a value for each of its variables."""
    identities = {name: identity_of(layout, name) for name in law.parameters if name in IDENTITIES}
    pair = law.equation(**values, **identities)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"the law {law.name!r} must return its two sides, as in `(a * b, b * a)`")
    return list(pair) if layout.scalar.objects else align(*pair)


def show(value: object) -> str:
    """A value with its Fractions written as in mathematics."""
    if isinstance(value, Fraction | int | float | np.generic):
        return str(value)
    if is_real(value) or not is_element(value):
        return repr(value)
    return f"{type(value).__name__}({', '.join(map(show, value._values()))})"


def show_example(example: Mapping[str, object], separator: str) -> str:
    return separator.join(f"{name} = {show(value)}" for name, value in example.items())
