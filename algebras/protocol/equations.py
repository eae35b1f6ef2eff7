"""The two sides of a law for given values, and how those values are shown."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, cast

import numpy as np

from gentensor.algebras.protocol.basics import fields_of
from gentensor.algebras.protocol.families import (
    Families,
    align,
    components_of,
    families_of,
    identity_element,
    is_carrier,
    is_element,
    is_real,
    map_components,
    primal,
)
from gentensor.algebras.protocol.laws import GROUP_INVERSES, Law
from gentensor.algebras.protocol.nesting import Layout, weight_families
from gentensor.algebras.protocol.structure import entries_of
from gentensor.algebras.protocol.values import Value

IDENTITIES = ("zero", "one")


class LawViolation(AssertionError):  # noqa: N818
    """The error for a law that does not hold. It is an `AssertionError`.

    Args:
        message: The text, which shows both sides of the law.
        law: The law's name, which is kept as the attribute `law`.
        example: The counterexample, a value for each of the law's variables by its name. It is kept
            as the attribute `example`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> from gentensor.testing import LawViolation, check_laws
    >>> try:
    ...     check_laws(Quaternion, gt.laws.commutative_multiplication)
    ... except LawViolation as violation:
    ...     a, b = violation.example["a"], violation.example["b"]
    ...     print(violation.law, a * b == b * a)
    commutative multiplication False
    """

    def __init__(self, message: str, law: str, example: dict[str, Any]) -> None:
        super().__init__(message, law, example)
        self.law, self.example = law, example

    def __str__(self) -> str:
        return str(self.args[0])


def divides(law: Law) -> bool:
    """Whether a law promises that some elements have inverses."""
    return "u" in law.parameters or law in GROUP_INVERSES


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


def has_zero(layout: Layout) -> bool:
    return all(family.zero is not None for family in layout.families)


def is_zero(layout: Layout, value: object) -> bool:
    """Whether it is the `zero`, which an algebra need not have."""
    return has_zero(layout) and bool(value == identity_of(layout, "zero"))


def sides(law: Law, layout: Layout, values: Mapping[str, object]) -> list[object]:
    """Both sides of a law, given a value for each of its variables."""
    identities = {name: identity_of(layout, name) for name in law.parameters if name in IDENTITIES}
    pair = law.equation(**values, **identities)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"the law {law.name!r} must return its two sides, as in `(a * b, b * a)`")
    return list(pair) if layout.scalar.objects else align(*pair)


def _without_void_derivatives(value: Value) -> Value:
    if is_real(value) or not is_element(value):
        return value
    if is_carrier(value) and primal(value) in (math.inf, -math.inf):
        return map_components(lambda component: primal(value), value)
    return value._fieldwise(_without_void_derivatives)


def compared_components(side: object) -> list[Any]:
    """The components of one side of a law. The derivatives of an infinite value do not count.

    So `Dual(-inf, 1)` is as good a tropical zero as `Dual(-inf, 0)`.
    """
    components = components_of(side)
    if math.inf in components or -math.inf in components:
        return components_of(_without_void_derivatives(cast(Value, side)))
    return components


def integer_fields(side: object) -> list[int]:
    """The components that are integer fields, for which no rounding is allowed."""
    pairs = zip(components_of(side), entries_of(families_of(side)), strict=True)
    return [component for component, entry in pairs if entry.fixed]


def show(value: object) -> str:
    """A value with its Fractions written as in mathematics."""
    if isinstance(value, Fraction | int | float | np.generic):
        return str(value)
    if type(value) is tuple:
        return f"({', '.join(map(show, value))})"
    if is_real(value) or not is_element(value):
        return repr(value)
    return f"{type(value).__name__}({', '.join(map(show, fields_of(value)))})"


def show_example(example: Mapping[str, object], separator: str) -> str:
    return separator.join(f"{name} = {show(value)}" for name, value in example.items())
