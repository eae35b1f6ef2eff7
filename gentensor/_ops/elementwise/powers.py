"""`**` of tensors. Integer powers are accurate for large n, with no new kernel for each n."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, singles
from gentensor._data.creation import as_tensors
from gentensor._data.halves import in_float32
from gentensor._engine.recording import reads_values
from gentensor._ops.elementwise import mapping
from gentensor.algebras import DoubleDouble
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.exponents import multiply, unsigned_size
from gentensor.algebras.protocol.families import bounds_its_powers, carrier_depth, embed, is_real
from gentensor.algebras.protocol.forward import keeping_constants
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.algebras.protocol.proofs import powers_by_squaring
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import V, Value
from gentensor.kernels.scalar import powers
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT32, FLOAT64, PYTHON_NUMBERS

_MOST_UNWIDENED = 16
"""Up to this power an element loses only a few ulps, and a wider scalar would cost five times."""

_WIDEST_IN_DOUBLE_WORDS = 16
"""With more components, a product of double words nears the limit on a kernel's length."""


@lru_cache(maxsize=64)
def _to_the(exponent: int) -> Callable[[Value], Value]:
    def power(x: Value) -> Value:
        return x**exponent

    return power


def _with_constant(t: Tensor, exponent: int) -> Tensor:
    return mapping.apply(_to_the(exponent), (t,))


def _real_power(x: Node, exponent: Node) -> Node:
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
        t, exponent, lambda: _with_constant(t, 0), lambda: _with_constant(t, -1), multiply
    )
    if carrier_depth(t._layout.families) is not None:
        return mapping.apply(keeping_constants, (t, result))
    return t.forward() if result is t else result


def _integer_power(t: Tensor, exponent: int) -> Tensor:
    layout = t._layout
    if method := mapping.staged_method(t, "__pow__"):
        return method(t, exponent)
    if exponent == 2 or _is_traced_whole(layout):
        return _with_constant(t, exponent)
    if layout.families or not powers.has_pow(layout.scalar, exponent):
        return _by_squaring(t, exponent)
    if abs(exponent) > powers.exact_integers(layout.scalar):
        return _with_constant(t, exponent)
    return mapping.apply(_real_power, (t, float(exponent)))


@elementwise
def _multiplied(applies: object, result: V, factor: V) -> V:
    product: V = where(applies, multiply(result, factor), result)
    return product


def _at_bit(size: Node, bit: Node) -> tuple[Node, Node, Node]:
    """Whether this bit is the exponent's first, and else whether to square and to multiply."""
    leading = size >> bit
    return leading == 1, leading > 1, (leading > 1) & (leading & 1 == 1)


def _by_exponents(t: Tensor, exponents: Tensor, least: int, most: int) -> Tensor:
    """A kernel for each product, since one for all 64 bits would be too long for a wide algebra."""
    factor, result = t, _with_constant(t.detach(), 0)
    if least < 0:  # Only the elements that have negative exponents need an inverse.
        inverses = _integer_power(where(exponents < 0, t, result), -1)
        factor = where(exponents < 0, inverses, t)
    sizes, largest = mapping.apply(unsigned_size, (exponents,)), max(-least, most, 1)
    if t._layout.families and not powers_by_squaring(t._layout.families):
        result = where(sizes > 0, factor, result)
        for count in range(1, largest):
            result = _multiplied(sizes > count, result, factor)
        return result
    for bit in reversed(range(largest.bit_length())):
        begins, squares, multiplies = mapping.apply_for_several(_at_bit, (sizes, np.uint8(bit)))
        result = _multiplied(squares, result, result)
        result = where(begins, factor, _multiplied(multiplies, result, factor))
    return result


def _widened(t: Tensor, wide: Layout, function: Callable[[Tensor], Tensor]) -> Tensor:
    result = function(conversion.convert(t, wide))
    if wide is t._layout:
        return result
    return conversion.convert(result, result._layout.over(t._layout.scalar))


@reads_values
def _to_exponents(t: Tensor, exponents: Tensor) -> Tensor:
    """The range of the exponents is read on the host, since it sets the number of products."""
    broadcast_shape(t.shape, exponents.shape)
    values = exponents.numpy()
    least, most = int(values.min(initial=0)), int(values.max(initial=0))
    wide = _for_squaring(t._layout, max(-least, most))
    return _widened(t, wide, lambda base: _by_exponents(base, exponents, least, most))


def _bounds_to_the(t: Tensor, exponent: object) -> Tensor:
    """A Python number must not be rounded to the nearest float32, or even float64."""
    if isinstance(exponent, int) and (
        exponent in powers.BY_PRODUCTS or abs(exponent) > powers.exact_integers(FLOAT64)
    ):
        return _with_constant(t, exponent)
    bounds = embed(exponent, t._layout.families[-1:])
    return _widened(t, t._layout.over(FLOAT64), lambda base: _mapped(base, bounds))


def _mapped(base: object, exponent: object) -> Tensor:
    return mapping.apply(operator.pow, (base, exponent))


def _counts_factors(base: Tensor, exponent: Tensor) -> bool:
    """Whether the exponent is a tensor of integers, and the base has only products to go by."""
    own, theirs = base._layout, exponent._layout
    is_whole = not theirs.families and theirs.scalar.dtype.kind in "biu"
    return (
        is_whole
        and bool(own.families or own.scalar.objects)
        and not bounds_its_powers(own.families)
    )


def power(t: Tensor, exponent: object) -> Tensor:
    """`t ** exponent`."""
    is_square = isinstance(exponent, int) and exponent == 2
    is_widened = t._layout.scalar.is_half and not is_square
    return (_power_of_halves if is_widened else _power)(t, exponent)


def _power(t: Tensor, exponent: object) -> Tensor:
    if isinstance(exponent, np.integer):
        exponent = int(exponent)
    if not (isinstance(exponent, int) and mapping.staged_method(t, "__pow__")):
        t = conversion.to_closed(t)
    if bounds_its_powers(t._layout.families) and isinstance(exponent, PYTHON_NUMBERS):
        return _bounds_to_the(t, exponent)
    if isinstance(exponent, int):
        n = int(exponent)
        return _widened(t, _for_squaring(t._layout, n), lambda base: _integer_power(base, n))
    if not singles.is_single(exponent):
        t, exponent = as_tensors(t, exponent)
        if _counts_factors(t, exponent):
            return _to_exponents(t, exponent)
    method = mapping.staged_method(t, "__pow__")
    return method(t, exponent) if method else _mapped(t, exponent)


def reflected_power(base: object, t: Tensor) -> Tensor:
    """`base ** t`, where the base is no tensor."""
    if not (is_real(base) or t._layout.families):
        bases = as_tensors(base, t)[0]
        if _counts_factors(bases, t):
            return _to_exponents(bases, t)
    return _mapped(base, t)


_power_of_halves = in_float32(_power)
