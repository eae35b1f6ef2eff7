"""Checks that an algebra's own division is right for the very elements that were divided by.

A few examples cannot show that: `x ** (n - 2)` inverts every small x modulo 1729, but not 7.
"""

from __future__ import annotations

from numbers import Rational
from typing import Any

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._ops import conversion, mapping, statistics
from gentensor.algebras.protocol import inverse, laws, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.numeric import is_nonzero
from gentensor.algebras.protocol.proofs import false_declaration
from gentensor.algebras.protocol.trials import counterexample_among
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalars import FLOAT64

_FIX = "Correct its `inverse` and `/`, and make them raise for an element that has no inverse"


def _is_exact(layout: Layout) -> bool:
    objects = layout.scalar.objects
    return issubclass(objects.cls, Rational) if objects else not layout.scalar.is_float


def _is_not_undone(x: Any) -> Any:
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


def check_pivots(name: str, pivots: Tensor) -> None:
    """Refuse pivots that the algebra inverts wrongly, where finding out costs little."""
    layout = pivots._layout
    if layout.families:
        is_doubted = _is_exact(layout)
    else:
        is_doubted = bool(layout.scalar.objects and layout.scalar.objects.algebra.has_given_laws)
    if is_doubted:
        _check(name, pivots)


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
