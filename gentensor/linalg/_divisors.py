"""Checks that an algebra's own division is right for the very elements that were divided by.

A few examples cannot show that: `x ** (n - 2)` inverts every small x modulo 1729, but not 7.
"""

from __future__ import annotations

from numbers import Rational

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import conversion
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import statistics
from gentensor.algebras.protocol import inverse, laws, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.numeric import is_nonzero
from gentensor.algebras.protocol.proofs import false_declaration
from gentensor.algebras.protocol.trials import counterexample_among
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64

_FIX = "Correct its `inverse` and `/`, and make them raise for an element that has no inverse"


def _is_exact(layout: Layout) -> bool:
    objects = layout.scalar.objects
    return issubclass(objects.cls, Rational) if objects else not layout.scalar.is_float


def _is_not_undone(x: Value) -> object:
    one = x**0
    divisor = where(is_nonzero(x), x, one)
    return (inverse(divisor) * divisor != one) | (one / divisor * divisor != one)


def _check(name: str, divisors: Tensor) -> None:
    divisors, layout = divisors.detach(), divisors._layout
    if layout.scalar.is_float:
        divisors = conversion.convert(divisors, layout.over(FLOAT64))
    suspects = divisors.reshape(-1)
    if _is_exact(layout):
        is_wrong = mapping.apply(_is_not_undone, (suspects,))
        if not statistics.any(is_wrong):
            return
        suspects = suspects[is_wrong]
    if found := counterexample_among(suspects.tolist(), suspects._layout):
        raise AlgebraError(f"{name} divides by elements of the matrix, and {found}. {_FIX}")


def _is_doubted(layout: Layout) -> bool:
    """Whether its division is checked for each pivot, which it is where that costs little."""
    if layout.families:
        return _is_exact(layout)
    return bool(layout.scalar.objects and layout.scalar.objects.algebra.has_given_laws)


def check_pivots(name: str, pivots: Tensor) -> None:
    """Refuse pivots that the algebra inverts wrongly."""
    if _is_doubted(pivots._layout):
        _check(name, pivots)


def can_all_divide(pivots: Tensor) -> bool:
    """Whether none is zero, and `check_pivots` has nothing to look into. It takes one wait."""
    layout, is_good = pivots._layout, statistics.all(pivots)
    if _is_doubted(layout):
        if not _is_exact(layout):
            return False
        is_good = is_good & ~statistics.any(mapping.apply(_is_not_undone, (pivots,)))
    return bool(is_good)


def may_pass(a: Tensor, x: Tensor, b: Tensor, right: bool, is_regular: Tensor) -> bool:
    """Whether a is regular, and `check_solution` has nothing to look into. It takes one wait."""
    if _is_exact(x._layout):
        return bool(is_regular & statistics.all((x @ a if right else a @ x) == b))
    return bool(is_regular) and not false_declaration(laws.inverses, a._layout)


def check_solution(name: str, a: Tensor, x: Tensor, b: Tensor, right: bool, det: Tensor) -> None:
    """Refuse an x that came from a wrong division by the determinant of a."""
    if not _is_exact(x._layout):
        if false_declaration(laws.inverses, a._layout):
            _check(name, det)
    elif statistics.any(is_wrong := (x @ a if right else a @ x) != b):
        _check(name, det)
        index = tuple(np.argwhere(is_wrong.numpy())[0].tolist())
        raise AlgebraError(
            f"{name} divides by the determinant, and `/` does not undo `*` in {a._layout}: the "
            f"solution does not give back the entry at {index}. {_FIX}"
        )
