"""The generated transform of any length. Prime factors with no butterfly are taken off first."""

from __future__ import annotations

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import conversion, views
from gentensor._engine import tracing
from gentensor._ops.contracting.products import matmul
from gentensor._ops.elementwise import mapping
from gentensor.algebras.primes import prime_factors
from gentensor.algebras.protocol.nesting import Layout
from gentensor.fft import _butterflies
from gentensor.fft._butterflies import Action, on_the_right
from gentensor.fft._convolution import convolved
from gentensor.fft._lengths import resized
from gentensor.fft._powers import Exponents, Root
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.lowering.rewriting import expand_wide

_LARGEST_MATRIX = 128
"""Up to this prime, a product with the transform's matrix is quicker than a convolution."""

_LARGEST_PRIME = 2**31

_MOST_OPERATIONS = 3000
"""In the products of an odd butterfly. A longer one would take over a second to compile."""


def check_length(n: int) -> None:
    if n > _LARGEST_PRIME and (p := max(prime_factors(n))) > _LARGEST_PRIME:
        raise ShapeError(f"a length may have no prime factor above 2**31, got the factor {p}")


def _has_butterfly(p: int, layout: Layout, root: Root, times: Action) -> bool:
    if p == 2 or p not in _butterflies.PRIMES:
        return p == 2
    product = tracing.trace_once(times, (layout, root.cycle.layout)).graph
    size = len(expand_wide(product).steps)
    return size * p * (p - 1) <= _MOST_OPERATIONS


def _products(rows: int, columns: int) -> Exponents:
    return np.outer(np.arange(rows), np.arange(columns))


def _half_squares(p: int, sign: int) -> Exponents:
    """`j ** 2 / 2` modulo an odd prime, modulo which 2 has an inverse."""
    j = np.arange(p, dtype=np.int64)
    halves: Exponents = j * j % p * ((p + 1) // 2) % p
    return sign * halves


def _by_bluestein(t: Tensor, root: Root, times: Action) -> Tensor:
    """As `2 j k = j ** 2 + k ** 2 - (k - j) ** 2`, it is a cyclic convolution between chirps."""
    p = t.shape[-1]
    chirp, back = (root.table(t._device, _half_squares, p, sign) for sign in (1, -1))
    pair = mapping.apply(times, [t, chirp]), conversion.convert(back, t._layout)
    sums = resized(convolved(*(pair if times is on_the_right else pair[::-1])), 2 * p)
    return mapping.apply(times, [sums[..., :p] + sums[..., p:], chirp])


def _of_prime(t: Tensor, root: Root, times: Action) -> Tensor:
    p = t.shape[-1]
    if p > _LARGEST_MATRIX:
        return _by_bluestein(t, root, times)
    matrix = conversion.convert(root.table(t._device, _products, p, p), t._layout)
    if times is on_the_right:
        return matmul(t, matrix, fast=False)
    return matmul(matrix, t.mT, fast=False).mT


def transformed(t: Tensor, root: Root, times: Action) -> Tensor:
    """Along the last axis, whose length is the root's order."""
    n = t.shape[-1]
    large = [p for p in prime_factors(n) if not _has_butterfly(p, t._layout, root, times)]
    if not large:
        return _butterflies.transformed(t, root, times)
    p = max(large)
    rest = n // p
    columns = views.reshape(views.reshape(t, (-1, p, rest)).mT, (-1, p))
    result = _of_prime(columns, root.of_order(p), times)
    if rest > 1:
        twiddles = root.table(t._device, _products, p, rest)
        rows = mapping.apply(times, [views.reshape(result, (-1, rest, p)).mT, twiddles])
        result = transformed(rows, root.of_order(rest), times).mT
    return views.reshape(result, t.shape)
