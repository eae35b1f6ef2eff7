"""Convolution over any ring in which 2 or 3 has an inverse, by Schönhage and Strassen's method.

It makes its own roots of unity. Each operand is cut into blocks, which are polynomials in y. Modulo
the cyclotomic polynomial of an order that is a power of the radix, y is a principal root of that
order, and multiplying by it only moves coefficients. The products of transformed blocks are shorter
convolutions. Here a matrix holds a sequence in each column.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._ops.shaping import joining, shapes
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import qualifies
from gentensor.fft import _direct
from gentensor.fft._exact_roots import reciprocal
from gentensor.fft._lengths import resized, shrunk
from gentensor.kernels.programs.loops import ceil_div

_PRODUCTS_PER_POINT = 200
"""A point of the three transforms takes about as long as so many terms of a direct sum."""

_MOST_POINTS = 1 << 20
"""More columns are taken in turns, or each level would need several times the last one's memory."""


def radix_for(layout: Layout) -> int | None:
    if not qualifies(laws.additive_group | laws.distributive, layout):
        return None
    if not all(family.one for family in layout.families):
        return None
    return next((radix for radix in (2, 3) if reciprocal(layout, radix) is not None), None)


class _Split(NamedTuple):
    radix: int
    order: int
    """That of y."""
    degree: int
    """That of the cyclotomic polynomial."""
    block: int
    length: int
    """That of the transforms."""


def _split(n: int, m: int, radix: int) -> _Split:
    order = radix**2
    while True:
        degree = order - order // radix
        block, length = degree // 2, radix
        while length < ceil_div(n, block) + ceil_div(m, block) - 1:
            length *= radix
        if length <= order:
            return _Split(radix, order, degree, block, length)
        order *= radix


def _cost(n: int, m: int, radix: int) -> int:
    """That of the quicker way, in terms of a direct sum."""
    split = _split(n, m, radix)
    if split.degree >= max(n, m):
        return n * m
    each = split.order * _PRODUCTS_PER_POINT + _cost(split.degree, split.degree, radix)
    return min(n * m, split.length * each)


def _transformed(t: Tensor, split: _Split, sign: int) -> Tensor:
    """Stockham's passes down a tensor of (length, order, columns), modulo `y ** order - 1`."""
    radix, order, shape, done = split.radix, split.order, t.shape, 1
    while done < split.length:
        t = views.reshape(t, (done, radix, -1, *shape[1:]))
        k = np.arange(done * radix)
        terms = [t[k % done, 0]]
        for s in range(1, radix):
            twice = joining.concat([t[:, s]] * 2, 2)
            rotations = shapes.swapaxes(views.windows(twice, 2, order, 1), 1, 2)
            terms.append(rotations[k % done, -sign * s * k * (order // len(k)) % order])
        t, done = reduce(operator.add, terms), done * radix
    return views.reshape(t, shape)


def _reduced(t: Tensor, split: _Split) -> Tensor:
    """Modulo the cyclotomic polynomial: the sum of the powers of `y ** (order / radix)`."""
    parts = views.reshape(t, (split.length, split.radix, -1, t.shape[-1]))
    return views.reshape(parts[:, :-1] - parts[:, -1:], (split.length, split.degree, -1))


def _spectrum(t: Tensor, split: _Split) -> Tensor:
    blocks = views.reshape(
        resized(t, split.length * split.block, 0), (split.length, split.block, -1)
    )
    spectrum = _reduced(_transformed(resized(blocks, split.order, 1), split, 1), split)
    return views.reshape(shapes.swapaxes(spectrum, 0, 1), (split.degree, -1))


def _of_columns(a: Tensor, b: Tensor, radix: int) -> Tensor:
    (n, columns), m = a.shape, len(b)
    split = _split(n, m, radix)
    points = split.length * split.order
    if _cost(n, m, radix) == n * m:
        return _direct.of_columns(a, b)
    if columns > (most := max(1, _MOST_POINTS // points)):
        turns = (slice(first, first + most) for first in range(0, columns, most))
        return joining.concat([_of_columns(a[:, each], b[:, each], radix) for each in turns], 1)
    products = _of_columns(_spectrum(a, split), _spectrum(b, split), radix)
    halves = views.reshape(resized(products, 2 * split.order, 0), (2, split.order, -1, columns))
    spectrum = shapes.swapaxes(halves[0] + halves[1], 0, 1)
    blocks = _reduced(_transformed(spectrum, split, -1), split)
    own, carried = blocks[:, : split.block], blocks[:, split.block :]
    whole = joining.concat([own[:1], own[1:] + carried[:-1], carried[-1:]])
    return shrunk(views.reshape(whole, (-1, columns))[: n + m - 1], split.length, 1)


def convolved(a: Tensor, b: Tensor, radix: int) -> Tensor:
    return _direct.from_columns(_of_columns(*_direct.as_columns(a, b), radix), a, b)
