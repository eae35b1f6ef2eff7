"""Integer arithmetic that cannot be written with operators alone, as machine integers wrap."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from gentensor.algebras.protocol.basics import maximum, minimum, require
from gentensor.algebras.protocol.families import families_of
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import (
    FLOAT64,
    INT64,
    common_type,
    encode,
    exact,
    plain,
    type_of,
)

_UINT64 = plain(np.uint64)


def _is_data(x: object) -> bool:
    return isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim > 0)


def _has_tensor(*operands: object) -> bool:
    return any(hasattr(x, "_apply_elementwise") or _is_data(x) for x in operands)


@functools.lru_cache(maxsize=256)
def _for_tensors(
    function: Callable[..., object], *constants: int, **options: float
) -> Callable[..., object]:
    """`function` of each element, with its last arguments built into the kernel."""

    def of_elements(*operands: object) -> object:
        return function(*operands, *constants, **options)

    of_elements.__name__ = function.__name__
    return elementwise(of_elements)


def residue(x: Any, n: int, /) -> Any:
    """A whole number of any type modulo n, from 0 to n - 1. In a kernel it is an int64.

    Args:
        x: A real number, a traced one or a real tensor. A float in a kernel may be at most 2**53 in
            size. A Fraction whose denominator has an inverse modulo n has a residue too.
        n: The modulus, a positive Python integer below 2**63.

    Raises:
        AlgebraError: If a float is not whole.
        ZeroDivisionError: If a Fraction's denominator has no inverse.

    >>> from fractions import Fraction
    >>> import gentensor as gt
    >>> gt.residue(-1, 7), gt.residue(10.0, 7), gt.residue(Fraction(1, 2), 7)
    (6, 3, 4)
    """
    if _has_tensor(x):
        return _for_tensors(residue, n)(x)
    message = f"only a whole number has a residue modulo {n}"
    if not isinstance(x, Node):
        value = x if type(x) is int else exact(x) or 0
        if isinstance(value, float) or (isinstance(x, float | np.floating) and value != int(value)):
            raise AlgebraError(f"{message}, got {x}")
        if not isinstance(value, Fraction):
            return value % n
        try:
            return value.numerator * pow(value.denominator, -1, n) % n
        except ValueError:
            raise ZeroDivisionError(f"{value.denominator} has no inverse modulo {n}") from None
    if x.type.is_float:
        x = cast(x, FLOAT64)
        whole = (nodes.apply("rint", x) == x) & (abs(x) <= 2.0**53)
        x = require(x, whole, f"{message}; a float must be one, of at most 2**53", AlgebraError)
    return cast((x if x.type is _UINT64 else cast(x, INT64)) % n, INT64)


def _multiply_by_half_word(a: Node, b: Node | int, n: int) -> Node:
    """For b up to 2 ** 32, floats give the quotient, and the remainder survives wrapping."""
    quotient = nodes.apply("rint", cast(a, FLOAT64) * cast(b, FLOAT64) * Fraction(1, n))
    rest = a * b - cast(quotient, INT64) * n
    return nodes.select(rest < 0, rest + n, rest)


def multiply_mod(a: Any, b: Any, n: int, /) -> Any:
    """`a * b % n`, without the overflow that the product would have in an int64.

    Args:
        a: An integer from 0 to n - 1, a traced one, or a tensor of them.
        b: Another.
        n: The modulus, a positive Python integer below 2**63.

    >>> import gentensor as gt
    >>> gt.multiply_mod(gt.tensor([2**60]), 2**60, 2**61 - 1).tolist() == [2**59]
    True
    """
    if _has_tensor(a, b):
        return _for_tensors(multiply_mod, n)(a, b)
    if not (isinstance(a, Node) or isinstance(b, Node)):
        return operator.index(a) * operator.index(b) % n
    a, b = cast(a, INT64), cast(b, INT64)
    if n.bit_count() == 1:  # Wrapping keeps the low bits.
        return a * b & n - 1
    if n <= 2**32:
        return _multiply_by_half_word(a, b, n)
    high = _multiply_by_half_word(_multiply_by_half_word(a, 2**32, n), b >> 32, n)
    total = high - (n - _multiply_by_half_word(a, b & (2**32 - 1), n))
    return nodes.select(total < 0, total + n, total)


def saturating_add(first: Any, second: Any, /, *, absorbing: float = -math.inf) -> Any:
    """The sum, in which the ends of an integer dtype's range act as infinities do for floats.

    An integer sum stops at those ends and stays there, where `+` would wrap around. Floats,
    Python's own integers and elements of algebras add as usual.

    Args:
        first: A number, a traced one or a tensor.
        second: Another.
        absorbing: Which end wins where the two meet: the lower for `-math.inf`, as max-plus needs,
            and the upper for `math.inf`.

    >>> import gentensor as gt
    >>> gt.saturating_add(gt.tensor([1, 100, -128], gt.int8), 100).tolist()
    [101, 127, -128]
    """
    if _has_tensor(first, second):
        return _for_tensors(saturating_add, absorbing=absorbing)(first, second)
    if families_of(first) or families_of(second):
        return first + second
    typed = [(x.type, x.weak) if isinstance(x, Node) else type_of(x) for x in (first, second)]
    strong = [entry[0] for entry in typed if entry and not entry[1]]
    type_ = common_type(strong, [entry[0] for entry in typed if entry and entry[1]])
    if not (strong and type_.is_integer):
        return first + second
    limits = np.iinfo(type_.dtype)
    low, high = type_.dtype.type(limits.min), type_.dtype.type(limits.max)
    a, b = (
        nodes.cast(x, type_) if isinstance(x, Node) else encode(exact(x), type_)[0]
        for x in (first, second)
    )
    total = a + maximum(minimum(b, high - maximum(a, 0)), low - minimum(a, 0))
    for end in (high, low) if absorbing < 0 else (low, high):
        total = where((a == end) | (b == end), end, total) if end else total
    return total
