"""Exact convolution of integers and residues, by transforms modulo primes.

Residues modulo a prime below 2 ** 50 are held in float64, where `fma` gives a product exactly, and
every processor has vectors for it. The Chinese remainder theorem joins the results of as many
primes as the largest possible sum needs, so no value is read.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache, reduce
from itertools import count
from typing import Any, ClassVar, Self

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._ops.elementwise import mapping
from gentensor._ops.shaping import joining
from gentensor.algebras.primes import is_prime, prime_factors
from gentensor.algebras.protocol import Algebra, Scalar, multiply_mod, require
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.proofs import modulus_of
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.fft import _butterflies, _direct
from gentensor.fft._lengths import ODD_PARTS, doubled_up_to, resized
from gentensor.fft._powers import Cycle, Root
from gentensor.fft._rounded_roots import table_of
from gentensor.kernels.scalar.nodes import Node, apply, as_node, cast, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64, ScalarType, plain

_PRIME_BITS = 50
_LONGEST = math.lcm(*ODD_PARTS) << 36
"""The primes have roots of this order, which each padded length that fits in memory divides."""

_LARGEST_CONSTANT = 2**24

_MOST_WRAPPED = 16
"""One in so many sums may wrap around. Mending more would cost what a longer transform does."""


def _nearest(x: Node, p: Node | float) -> Node:
    """The residue of a whole float that is nearest to 0, or nearly so."""
    return apply("fma", apply("rint", x * (1 / p)), -p, x)


def _times(a: Node, b: Node | float, p: int) -> Node:
    """From factors of up to 3/4 of p in size, a residue that is no larger."""
    rounded = a * b
    return _nearest(rounded, float(p)) + apply("fma", a, b, -rounded)


def _centred(x: int, p: int) -> float:
    return float((x + p // 2) % p - p // 2)


class _Residue(Algebra[Scalar]):
    """Any whole float of up to 3/4 of the prime in size. Its methods are only for kernels."""

    value: Any
    prime: ClassVar[int]
    scalar = np.float64
    zero, one = (0,), (1,)

    def __add__(self, other: Self) -> Self:
        return self._reduced(self.value + other.value)

    def __sub__(self, other: Self) -> Self:
        return self._reduced(self.value - other.value)

    def __mul__(self, other: Self) -> Self:
        return type(self)(_times(as_node(self.value), as_node(other.value), self.prime))

    def _reduced(self, x: Node) -> Self:
        return type(self)(_nearest(x, float(self.prime)) if isinstance(x, Node) else x)


@cache
def _residues(p: int) -> type[_Residue[Node]]:
    class Residue(_Residue[Scalar]):
        prime = p

    return Residue


@lru_cache(maxsize=256)
def _root(p: int, n: int) -> Root:
    candidates = (pow(x, (p - 1) // n, p) for x in count(1))
    root = next(x for x in candidates if all(pow(x, n // q, p) != 1 for q in prime_factors(n)))
    layout = layout_for((_residues(p),), FLOAT64)
    return Root(
        Cycle(layout, n, root, 1, lambda a, b: a * b % p, lambda x: layout.build([_centred(x, p)]))
    )


@cache
def _prime(number: int) -> int:
    """The largest primes that have the roots, in descending order."""
    above = _prime(number - 1) if number else (1 << _PRIME_BITS) // _LONGEST * _LONGEST + 1
    return next(filter(is_prime, range(above - _LONGEST, 0, -_LONGEST)))


def _primes_for(bound: int) -> tuple[int, ...]:
    """Enough to tell apart all integers up to this size, though their residues are not least."""
    primes = [_prime(0)]
    while math.prod(primes) <= 4 * bound:
        primes.append(_prime(len(primes)))
    return tuple(primes)


def _length(p: int, least: int) -> int | None:
    """The first quick length for which a prime has a root, if it has any."""
    lengths = (doubled_up_to(odd, least) for odd in (*ODD_PARTS, 7))
    return min((n for n in lengths if (p - 1) % n == 0), default=None)


def _from_integer(x: Node, p: Node) -> Node:
    if x.type.dtype.itemsize < 8:
        return _nearest(cast(x, FLOAT64), p)
    low = x & 0xFFFFFFFF
    return _nearest(_nearest(cast(x - low, FLOAT64), p) + cast(low, FLOAT64), p)


def _cyclic(a: Tensor, b: Tensor, p: int, n: int) -> Tensor:
    root = _root(p, n)
    a, b = (_butterflies.transformed(resized(t, n), root) for t in (a, b))
    product = mapping.apply(_scaled_product(p), [a, b, _centred(pow(n, -1, p), p)])
    return _butterflies.transformed(product, root.to_the(-1))


def _linear(a: Tensor, b: Tensor, p: int) -> Tensor:
    """If the result is a little too long for some transform, its end is worked out by itself.

    That end comes from the ends of the operands, and is taken off where it has wrapped around.
    """
    shorter, longer = sorted((a.shape[-1], b.shape[-1]))
    if shorter <= _direct.MOST_TERMS:
        return _direct.convolved(a, b)
    length = shorter + longer - 1
    n = _length(p, max(longer, length - length // _MOST_WRAPPED))
    assert n is not None
    sums, over = _cyclic(a, b, p, n), length - n
    if over <= 0:
        return sums[..., :length]
    end = _linear(a[..., -over:], b[..., -over:], p)[..., -over:]
    return joining.concat([sums[..., :over] - end, sums[..., over:], end], -1)


def _modulo(p: int, a: Tensor, b: Tensor, outer: Layout) -> Tensor:
    """The components of the convolution of integers, modulo p."""
    layout = layout_for((*outer.families, _residues(p)), FLOAT64)
    a, b = (
        views.from_components(mapping.apply(_from_integer, [t.components, float(p)]), layout)
        for t in (a, b)
    )
    return _linear(a, b, p).components


@cache
def _scaled_product(p: int) -> Callable[[Value, Value, Node], object]:
    def convolve(a: Value, b: Value, scale: Node) -> object:
        return a * b * _residues(p)(scale)

    return convolve


def _digits(primes: tuple[int, ...], residues: tuple[Node, ...]) -> list[tuple[Node, int]]:
    """Garner's digits of the integer with these residues, each with its weight."""
    digits: list[tuple[Node, int]] = []
    for number, (p, rest) in enumerate(zip(primes, residues, strict=True)):
        for (digit, _), q in zip(digits, primes, strict=False):
            rest = _times(_nearest(rest - digit, float(p)), _centred(pow(q, -1, p), p), p)
        digits.append((_nearest(rest, float(p)), math.prod(primes[:number])))
    return digits


@lru_cache(maxsize=256)
def _to_residue(primes: tuple[int, ...], modulus: int) -> Callable[..., Node]:
    def plus(a: Node, b: Node) -> Node:
        gap = a - (modulus - b)
        return select(gap < 0, gap + modulus, gap)

    def convolve(*residues: Node) -> Node:
        if primes == (modulus,):
            digit = cast(residues[0], INT64)
            return select(digit < 0, digit + modulus, digit)
        terms = (
            multiply_mod(cast(digit, INT64) % modulus, weight % modulus, modulus)
            for digit, weight in _digits(primes, residues)
        )
        total: Node = reduce(plus, terms)
        return total

    return convolve


@lru_cache(maxsize=256)
def _to_integer(primes: tuple[int, ...], scalar: ScalarType) -> Callable[..., Node]:
    """The sum of the digits' terms modulo 2 ** 64 is the true one if a sum of floats is near it."""
    word = plain(np.uint64)
    wide = word if scalar is word else INT64
    message = (
        f"a sum of the convolution does not fit in {scalar}; use a wider scalar, or Object(int)"
    )

    def convolve(*residues: Node) -> Node:
        digits = _digits(primes, residues)
        terms = (cast(cast(digit, INT64), word) * (weight % 2**64) for digit, weight in digits)
        wrapped = cast(reduce(operator.add, terms), wide)
        rough = reduce(operator.add, (digit * Fraction(weight) for digit, weight in digits))
        result = cast(wrapped, scalar)
        fits = (abs(rough - cast(wrapped, FLOAT64)) < 2.0**62) & (cast(result, wide) == wrapped)
        checked: Node = require(result, fits, message, OverflowError)
        return checked

    return convolve


@remembered
def _growth(outer: Layout) -> int | None:
    """How many products of components a component of a product sums, if it is bilinear."""
    try:
        table = table_of(outer.over(INT64)) if outer.is_vector_space else None
    except (AttributeError, TypeError):  # It needs more of its scalar than arithmetic.
        return None
    if table is None or any(c % 1 or abs(c) > _LARGEST_CONSTANT for *_, c in table.entries):
        return None
    sizes: Counter[int] = Counter()
    for _, _, k, constant in table.entries:
        sizes[k] += abs(int(constant))
    return max(sizes.values(), default=1)


def _outer(layout: Layout) -> Layout:
    """The algebra around the integers or the residues."""
    is_modular = modulus_of(layout.families) is not None
    return layout_for(layout.families[:-1], layout.scalar) if is_modular else layout


def applies(layout: Layout) -> bool:
    """Whether it is the integers, or residues, or a bilinear algebra over either."""
    return layout.scalar.is_integer and _growth(_outer(layout)) is not None


def components_of_sums(a: Tensor, b: Tensor, terms: int, modulus: int | None) -> Tensor:
    """Those of the convolution, in which no sum has more than so many `terms` that are not 0."""
    outer, scalar, least = _outer(a._layout), a._layout.scalar, a.shape[-1] + b.shape[-1] - 1
    growth = _growth(outer)
    assert growth is not None
    if modulus and modulus < 1 << _PRIME_BITS and is_prime(modulus) and _length(modulus, least):
        primes: tuple[int, ...] = (modulus,)
    else:
        largest = modulus or np.iinfo(scalar.dtype).max + 1
        primes = _primes_for(largest**2 * terms * growth)
    join = _to_residue(primes, modulus) if modulus else _to_integer(primes, scalar)
    return mapping.apply(join, [_modulo(p, a, b, outer) for p in primes])


def convolved(a: Tensor, b: Tensor) -> Tensor:
    terms, layout = min(a.shape[-1], b.shape[-1]), a._layout
    return views.from_components(
        components_of_sums(a, b, terms, modulus_of(layout.families)), layout
    )
