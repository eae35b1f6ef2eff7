"""`t ** n` for a Python integer: accurate for large n, and with no new kernel for each n."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._ops import conversion, mapping
from gentensor.algebras import DoubleDouble
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import carrier_depth
from gentensor.algebras.protocol.forward import keeping_constants
from gentensor.algebras.protocol.functions import where
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.algebras.protocol.proofs import powers_by_squaring
from gentensor.kernels import powers
from gentensor.kernels.scalars import FLOAT32, FLOAT64

_MOST_UNWIDENED = 16
"""Up to this power an element loses only a few ulps, and a wider scalar would cost five times."""

_WIDEST_IN_DOUBLE_WORDS = 16
"""With more components, a product of double words nears the limit on a kernel's length."""


@lru_cache(maxsize=64)
def _to_the(exponent: int) -> Callable[[Any], Any]:
    def power(x: Any) -> Any:
        return x**exponent

    return power


def _with_constant(t: Tensor, exponent: int) -> Tensor:
    return mapping.apply(_to_the(exponent), (t,))  # type: ignore[no-any-return]


def _real_power(x: Any, exponent: Any) -> Any:
    """A kernel skips the arm that no element takes, so a small exponent costs only its products."""
    result = x**exponent
    for small in powers.BY_PRODUCTS:
        result = where(exponent == small, x**small, result)
    return result


def _is_traced_whole(layout: Layout) -> bool:
    """Whether the algebra has a power of its own, or one that depends on how factors group."""
    if not layout.families:
        return False
    has_its_own = layout.families[0].__pow__ is not Algebra.__pow__
    return has_its_own or not powers_by_squaring(layout.families)


def _for_squaring(layout: Layout, exponent: int) -> Layout:
    """The layout in which the roundings of that many products stay below one of the result."""
    if abs(exponent) <= _MOST_UNWIDENED or not layout.families:
        return layout
    if powers.needs_float64(layout.scalar, exponent):
        return layout.over(FLOAT64)
    takes_double_words = layout.is_vector_space and layout.width <= _WIDEST_IN_DOUBLE_WORDS
    if layout.scalar in (FLOAT32, FLOAT64) and takes_double_words:
        return layout.over(layout_of(DoubleDouble).scalar)
    return layout


def _by_squaring(t: Tensor, exponent: int) -> Tensor:
    result = powers.by_squaring(
        t, exponent, lambda: _with_constant(t, 0), lambda: _with_constant(t, -1)
    )
    if carrier_depth(t._layout.families) is not None:
        return mapping.apply(keeping_constants, (t, result))  # type: ignore[no-any-return]
    return t.forward() if result is t else result


def _integer_power(t: Tensor, exponent: int) -> Tensor:
    layout = t._layout
    if method := mapping.staged_method(t, "__pow__"):
        return method(t, exponent)  # type: ignore[no-any-return]
    if exponent == 2 or _is_traced_whole(layout):
        return _with_constant(t, exponent)
    if layout.families or not powers.has_pow(layout.scalar, exponent):
        return _by_squaring(t, exponent)
    if abs(exponent) > powers.exact_integers(layout.scalar):
        return _with_constant(t, exponent)
    return mapping.apply(_real_power, (t, float(exponent)))  # type: ignore[no-any-return]


def power(t: Tensor, exponent: Any) -> Any:
    if not isinstance(exponent, int | np.integer):
        method = mapping.staged_method(t, "__pow__")
        return method(t, exponent) if method else mapping.apply(operator.pow, (t, exponent))
    wide = _for_squaring(t._layout, int(exponent))
    result = _integer_power(conversion.convert(t, wide), int(exponent))
    if wide is t._layout:
        return result
    return conversion.convert(result, result._layout.over(t._layout.scalar))
