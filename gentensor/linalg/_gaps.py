"""The gradients of `svd` and `eigh`, which divide by the gaps between values.

The vectors of values that coincide are arbitrary. A result that does not depend on the choice, such
as `u @ vh`, sends back nothing to turn them with, and that term is 0. A result that weighs the
vectors by their values sends back nothing either, but its term is a limit of 0 / 0 that needs the
weight's derivative. That term is NaN, and so is the term of a result that depends on the choice.
"""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.reducing.spreads import vector_length
from gentensor._ops.shaping import ranges, shapes
from gentensor.algebras.protocol import epsilon, magnitude, maximum, where
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.scalar.nodes import Node
from gentensor.linalg._matrices import only_diagonal, real_part

_NOISE = 16
"""The rounding error of a product with a unit vector, in units of the last place."""

_BLUR = 8
"""How far rounding parts equal values, in units of the last place times the root of their count."""


class _Pairs(NamedTuple):
    """What is known about each pair of vectors, or each vector and the space outside them all."""

    gap: Tensor
    value: Tensor
    """The size of the larger value."""
    reach: Tensor
    """The length of the vectors' cotangents."""
    coupling: Tensor | float
    """How much of one's cotangent lies along the other."""
    imbalance: Tensor | float
    """The difference of the values' cotangents."""


def _divisor(
    turn: Value,
    gap: Node,
    value: Node,
    reach: Node,
    coupling: Node,
    imbalance: Node,
    blur: Node,
    largest: Node,
    longest: Node,
    steepest: Node,
    is_idle: Node,
    is_weighed: Node,
) -> tuple[Node, Node]:
    """The gap, or infinity or NaN in its place, and whether the turn is only rounding error."""
    unit, size = epsilon(gap), magnitude(turn)
    is_close, is_noise = abs(gap) <= blur * largest, size <= _NOISE * unit * reach
    is_slight = size <= math.sqrt(unit) * reach + _NOISE * unit * longest
    vanishes = where(is_weighed, is_noise, is_slight)
    # A weight that is 0 at the value, as a logarithm is at 1, leaves no cotangent on the vectors.
    is_hidden = (gap == 0) & (reach == 0) & (is_idle | (imbalance > math.sqrt(unit) * steepest))
    is_limit = (is_weighed != 0) & (is_hidden | (coupling > _NOISE * unit * reach))
    by_choice = where(abs(gap) <= blur * value, math.nan, gap)
    if_close = where(vanishes, where(is_limit, math.nan, math.inf), by_choice)
    return where(is_close, if_close, gap), is_noise & (is_weighed == 0)


def _quotient(turn: Value, fixed: Value, divisor: Node, is_noise: Node) -> Value:
    """Rounding error is taken out of the value only, as it may have a derivative that counts."""
    return (turn - where(is_noise, fixed, 0)) / divisor


def _largest(t: Tensor) -> Tensor:
    return ordering.max(abs(t), -1, keepdims=True)


class _Spectrum:
    """Values `(..., k)` with their cotangents, if any, and the cotangents of their vectors."""

    def __init__(self, values: Tensor, slopes: Tensor | None, columns: list[Tensor]) -> None:
        self.values, self.is_weighed = values[..., None, :], slopes is not None
        self.blur = _BLUR * math.sqrt(max(t.shape[-2] for t in columns)) * epsilon(values)
        with tape.no_grad():
            self.slopes = (ranges.zeros_like(values) if slopes is None else slopes)[..., None, :]
            self.reach = reduce(operator.add, (vector_length(t, (-2,)) for t in columns))
            self.largest, self.longest = _largest(self.values), _largest(self.reach)
            self.steepest = _largest(self.slopes)
            # A matrix of a batch that gets nothing at all, while others do, went unused.
            is_used = (self.steepest != 0) | ~statistics.any(self.longest)
            # Where all values coincide, whatever vectors were used are arbitrary ones.
            is_flat = _largest(self.values - self.values[..., :1]) == 0
            self.is_idle = (self.longest == 0) & is_used & is_flat

    def _divided(
        self, turn: Tensor, size: Tensor, pairs: _Pairs, can_turn: Tensor | bool = True
    ) -> Tensor:
        context = self.blur, self.largest, self.longest, self.steepest
        flags = self.is_idle & can_turn, self.is_weighed
        gap, *others = pairs
        known = [x.detach() if isinstance(x, GenTensor) else x for x in (*others, *context)]
        divisor, is_noise = mapping.apply_for_several(
            _divisor, (size.detach(), gap, *known, *flags)
        )
        quotient: Tensor = mapping.apply(_quotient, (turn, turn.detach(), divisor, is_noise))
        return quotient

    def over_gaps(self, inner: Tensor, coupling: Tensor, sign: int = -1) -> Tensor:
        """The skew part of `inner` over the differences of the values, or over their sums."""
        turn, values = (inner - inner.H) / 2, self.values
        gap = values + sign * values.mT
        with tape.no_grad():
            # A vector's own phase matters only between u and v, and a real vector has none.
            has_phase = sign > 0 and inner._layout.width > 1
            is_pair = ranges.positions(turn, -1) != ranges.positions(turn, -2)
            can_turn = is_pair | has_phase
            pairs = _Pairs(
                gap,
                maximum(abs(values), abs(values.mT)),
                self.reach + self.reach.mT,
                where(is_pair, coupling + coupling.mT, 0),
                where(can_turn, abs(self.slopes + sign * self.slopes.mT), 0),
            )
        return self._divided(turn, turn, pairs, can_turn)

    def over_values(self, outside: Tensor) -> Tensor:
        """Columns that are at right angles to all the vectors, each over its value."""
        pairs = _Pairs(self.values, self.values, self.reach, 0.0, abs(self.slopes))
        return self._divided(outside, vector_length(outside.detach(), (-2,)), pairs)


def _with_diagonal(core: Tensor | None, slopes: Tensor | None, like: Tensor) -> Tensor:
    """The core of the gradient: the turns of the vectors, and the values' own cotangents."""
    if slopes is None:
        assert core is not None
        return core
    diagonal = slopes[..., None, :] * ranges.eye(slopes.shape[-1], like.algebra, device=like.device)
    return diagonal if core is None else core + diagonal


def eigh_gradient(results: list[Tensor], slopes: Tensor | None, columns: Tensor | None) -> Tensor:
    """The gradient of the lower triangle, from the cotangents of the values and the vectors."""
    values, v = results
    core = None
    if columns is not None and v.size:
        inner = v.H @ columns
        core = _Spectrum(values, slopes, [columns]).over_gaps(inner, magnitude(inner.detach()))
    whole = v @ _with_diagonal(core, slopes, v) @ v.H if v.size else v
    gradient: Tensor = 2 * shapes.tril(whole, -1) + real_part(only_diagonal(whole))
    return gradient


def _outside(vectors: Tensor, columns: Tensor, inner: Tensor) -> Tensor:
    """What moves the first k vectors out of their span. Further ones stay at right angles."""
    k = inner.shape[-1]
    first, further, rest = vectors[..., :k], vectors[..., k:], columns[..., k:]
    outside = columns[..., :k] - first @ inner
    if not further.size:
        return outside
    with tape.no_grad():
        among = further.H @ rest
        turn, reach = (vector_length(t, (-2, -1)) for t in (among - among.H, rest))
        is_arbitrary = turn > math.sqrt(epsilon(reach)) * reach
        by_choice: Tensor = where(is_arbitrary, math.nan, ranges.ones_like(turn))
    return (outside - further @ (rest.H @ first)) * by_choice


def svd_gradient(
    results: list[Tensor], of_u: Tensor | None, slopes: Tensor | None, of_vh: Tensor | None
) -> Tensor:
    """The gradient of the matrix, from the cotangents of u, s and vh."""
    whole_u, values, whole_v = results[0], results[1], results[2].H
    k = values.shape[-1]
    u, v = whole_u[..., :k], whole_v[..., :k]
    if not values.size:
        return u @ v.H
    if of_u is None and of_vh is None:
        return u @ _with_diagonal(None, slopes, u) @ v.H
    of_u = ranges.zeros_like(whole_u) if of_u is None else of_u
    of_v = ranges.zeros_like(whole_v) if of_vh is None else of_vh.H
    spectrum = _Spectrum(values, slopes, [of_u[..., :k], of_v[..., :k]])
    left, right = u.H @ of_u[..., :k], v.H @ of_v[..., :k]
    coupling = magnitude(left.detach()) + magnitude(right.detach())
    together, apart = left + right, left - right
    core = spectrum.over_gaps(together, coupling) + spectrum.over_gaps(apart, coupling, sign=1)
    gradient = u @ _with_diagonal(core, slopes, u) @ v.H
    if u.shape[-2] > k:
        gradient = gradient + spectrum.over_values(_outside(whole_u, of_u, left)) @ v.H
    if v.shape[-2] > k:
        gradient = gradient + u @ spectrum.over_values(_outside(whole_v, of_v, right)).H
    return gradient
