"""Sums of constant multiples, in any algebra that a table of structure constants may be over."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.values import Value


def _repeated(x: Value, count: int) -> Value:
    """x added to itself. In a finite field, that is not the product with the element `count`."""
    if count <= 1:
        return x
    half = _repeated(x, count // 2)
    return half + half + x if count % 2 else half + half


def _scaled(x: Value, factor: Fraction | int) -> Value:
    if not (is_real(x) or getattr(x, "_scales", False)):
        x = _repeated(x, factor.numerator)
        return x if factor.denominator == 1 else x / _repeated(x**0, factor.denominator)
    if factor == 1:
        return x
    return x * (factor.numerator if factor.denominator == 1 else factor)


def sum_of_multiples(terms: Iterable[tuple[Fraction | int, Value]], /) -> Value:
    """The sum of each constant times its value, or 0 for no terms. A constant of ±1 costs nothing.

    Args:
        terms: Pairs of an int or a Fraction that is not 0, and a number or an element. For a
            finite field, a constant counts how often the value is added.

    >>> from gentensor.algebras.toolkit import sum_of_multiples
    >>> sum_of_multiples([(2, 1.5), (-1, 1.0)])
    2.0
    """
    total: Value | None = None
    for constant, value in terms:
        term = _scaled(value, constant if constant > 0 else -constant)
        if total is None:
            total = term if constant > 0 else -term
        else:
            total = total + term if constant > 0 else total - term
    return 0 if total is None else total
