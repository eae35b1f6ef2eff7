"""Convolution in GF(p ** m), as one of all the elements' coefficients, modulo p."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate, repeat

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import lasting, memory
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.fft._exact_roots import Elements
from gentensor.fft._residues import components_of_sums
from gentensor.kernels.scalar.nodes import Node, cast, select


def _digit(x: Node, place: Node, p: Node) -> Node:
    return select(place > 0, x // place % p, 0)


@lru_cache(maxsize=256)
def _term(layout: Layout) -> Callable[[Node, Value], object]:
    def convolve(coefficient: Node, power: Value) -> object:
        return layout.build([cast(coefficient, layout.scalar)]) * power

    return convolve


@remembered
def _powers_of_x(layout: Layout, p: int, count: int) -> tuple[int, ...]:
    numbers = Elements(layout)
    powers = accumulate(repeat(layout.build([p]), count - 1), numbers.times, initial=numbers.one)
    return tuple(int(layout.encode(power)[0]) for power in powers)


def _vector(layout: Layout, values: tuple[int, ...]) -> Tensor:
    return memory.on_host(np.array(values, layout.scalar.dtype)[:, None], layout)


def convolved(a: Tensor, b: Tensor, p: int, m: int) -> Tensor:
    """Elements lie 2 m - 1 coefficients apart, so that products do not overlap (Kronecker)."""
    layout, device, stride = a._layout, a._device, 2 * m - 1
    places = tuple(p**i if i < m else 0 for i in range(stride))

    def spread(t: Tensor) -> Tensor:
        operands = [
            t.components[..., None],
            lasting.table(device, _vector, memory.INDICES, places),
            p,
        ]
        digits = views.reshape(mapping.apply(_digit, operands), (*t.shape[:-1], -1))
        return digits[..., : t.shape[-1] * stride - (m - 1)]

    sums = components_of_sums(spread(a), spread(b), min(a.shape[-1], b.shape[-1]) * m, p)
    sums = views.reshape(sums, (*sums.shape[:-1], -1, stride))
    powers = lasting.table(device, _vector, layout, _powers_of_x(layout, p, stride))
    return reductions.sum_of(_term(layout), [sums, powers], (sums.ndim - 1,))
