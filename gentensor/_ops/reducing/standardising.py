"""Takes out a mean and divides by a deviation, with a gradient of two sums and one map."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions, spreads
from gentensor._ops.reducing.spreads import Axes, deviation
from gentensor.algebras.protocol.basics import sqrt
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.scalar.nodes import Node


class Moments(NamedTuple):
    """`total` is the sum of the squares of the deviations from `centre`, each times `scale`."""

    centre: Tensor
    scale: Tensor
    total: Tensor
    divisor: Tensor


def divisor_of(total: Node, scale: Node, count: Node, eps: Node) -> Node:
    """The root of the variance plus eps, in the units of the scaled deviations."""
    return sqrt(total / count + eps * scale * scale)


def standardised(x: Value, centre: Value, scale: Node, divisor: Node) -> Value:
    scaled: Value = deviation(x, centre, scale)
    return scaled / divisor


def _moments(t: Tensor, axes: Axes, eps: float) -> Moments:
    spread = spreads.spread_of(t, axes, math.sqrt(eps))
    total, count = spreads.squared_deviations(t, spread, axes), reductions.count_of(t, axes)
    return Moments(
        *spread, total, mapping.apply(divisor_of, (total, spread.scale, float(count), eps))
    )


def _along_deviation(cotangent: Value, x: Value, centre: Value, scale: Node) -> Node:
    pairs = components_of(cotangent), components_of(deviation(x, centre, scale))
    total: Node = reduce(operator.add, map(operator.mul, *pairs))
    return total


def _through_divisor(along: Node, divisor: Node, count: Node) -> Node:
    return along / (2 * count) / divisor / divisor


def _by_deviation(cotangent: Value, x: Value, centre: Value, scale: Node, weight: Node) -> Value:
    """The gradient by a scaled deviation, times the divisor."""
    return cotangent - spreads.slope(deviation(x, centre, scale), weight)


def _by_element(
    cotangent: Value, x: Value, centre: Value, scale: Node, weight: Node, mean: Value, divisor: Node
) -> Value:
    return (_by_deviation(cotangent, x, centre, scale, weight) - mean) / divisor * scale


def standardise(t: Tensor, axes: Axes, eps: float) -> tuple[Tensor, Moments]:
    """`t` with mean 0 and variance 1 over some axes, and its moments, which have no gradient."""
    count = float(reductions.count_of(t, axes))

    def gradient(cotangent: Tensor, t: Tensor) -> Tensor:
        centre, scale, _, divisor = _moments(t, axes, eps) if tape.wanted([t]) else moments
        known = [cotangent, t, centre, scale]
        along = spreads.total_of(_along_deviation, known, axes)
        known.append(mapping.apply(_through_divisor, (along, divisor, count)))
        mean = spreads.total_of(_by_deviation, known, axes) / count
        return mapping.apply(_by_element, (*known, mean, divisor))

    with tape.no_grad():
        moments = _moments(t, axes, eps)
        result = mapping.apply(standardised, (t, moments.centre, moments.scale, moments.divisor))
    return spreads.with_gradient("normalisation", result, t, gradient), moments
