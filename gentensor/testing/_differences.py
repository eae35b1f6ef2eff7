"""Central differences, and which entries of a Jacobian they show to be wrong."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gentensor.kernels.scalar.scalars import FLOAT64

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_ROUNDING = 100 * FLOAT64.epsilon
"""The relative error that a function's value may have."""
_LEAST_ROUNDING = 4 * FLOAT64.epsilon
"""The relative error that it is sure to have."""
_NOISE = 1e-12
"""The part of the largest derivative that cancellation in `backward` may leave in any other."""
_GROWTH = math.e**2
"""The ratio of each longer step to the last. No two rounding errors are in it by chance."""
_LONGER_STEPS = 6
_AGREEMENT = 100
"""Three differences count if they are so many times nearer to each other than to `backward`."""
_MARGIN = 10
"""How many times `rtol` a derivative may be off by its own size."""


class Differences(NamedTuple):
    """A function from the components of one input to those of the outputs, and a point."""

    function: Callable[[Floats], Floats]
    point: Floats
    values: Floats
    """The outputs at the point, as a column."""

    def at(self, steps: Floats, wanted: ArrayLike) -> Floats:
        """The Jacobian, with NaN where a step reaches an infinity, and in columns not wanted."""
        found = np.full((len(self.values), len(self.point)), np.nan)
        for n in np.flatnonzero(wanted):
            above, below = self.point.copy(), self.point.copy()
            above[n] += steps[n]
            below[n] -= steps[n]
            found[:, n] = (self.function(above) - self.function(below)) / (above[n] - below[n])
        return np.where(np.isfinite(found), found, np.nan)

    def rounding(self, steps: Floats, least_value: float = 0) -> Floats:
        return _ROUNDING * np.maximum(least_value, np.abs(self.values)) / steps

    def where_defined(self) -> Differences:
        """For long steps, which may leave the values that the function accepts."""

        def function(point: Floats) -> Floats:
            try:
                return self.function(point)
            except (ValueError, ArithmeticError):
                return np.full(len(self.values), np.nan)

        return self._replace(function=function)


def _largest_of_rows(jacobian: Floats) -> Floats:
    largest: Floats = np.abs(np.nan_to_num(jacobian)).max(axis=-1, keepdims=True)
    return largest


def _confirmed(
    differences: Differences, given: Floats, first: Floats, steps: Floats, rtol: float
) -> Floats:
    """The true derivative, or NaN, for entries that pass only beside a larger one or by rounding.

    Longer steps round less. Where three in a row agree with each other, they are right.
    """
    floor, errors = _NOISE * _largest_of_rows(given).max(), np.abs(given - first)
    rounding = differences.rounding(steps)
    is_hidden = rounding > np.maximum(rtol, _MARGIN * rtol * np.abs(first))
    doubtful = is_hidden | (errors > _MARGIN * rtol * np.abs(first) + floor)
    confirmed, found = np.full(given.shape, np.nan), [first]
    for _ in range(_LONGER_STEPS):
        steps = steps * _GROWTH
        found.append(last := differences.at(steps, doubtful.any(axis=0)))
        error, size = np.abs(given - last), np.abs(last)
        if len(found) >= 3:
            # A difference of exactly 0 may have been absorbed by a larger number on the way.
            unseen = np.where(
                last == 0, differences.rounding(steps, 1), differences.rounding(steps)
            )
            is_steady = _AGREEMENT * np.ptp(found[-3:], axis=0) < error
            is_local = np.abs(last - first) <= rounding + error / _AGREEMENT
            is_off = error > _MARGIN * rtol * size + floor + unseen
            refuted = doubtful & is_steady & is_local & is_off
            confirmed[refuted] = last[refuted]
        # An error that falls as the step grows was rounding, and one that rises is curvature.
        persists = (error > errors / 2) & (error < 2 * errors)
        doubtful &= np.isnan(confirmed) & (is_hidden | persists)
    return confirmed


def disagreements(
    differences: Differences, given: Floats, eps: float, rtol: float
) -> tuple[Flags, Floats]:
    """Which entries of a Jacobian are wrong, and the differences that show it."""
    sizes = np.abs(differences.point)
    is_finite, steps = np.isfinite(sizes), eps * np.maximum(sizes, 1)
    rounding = differences.rounding(np.array(eps), 1)

    def is_close(found: Floats, rounding: Floats) -> Flags:
        return np.abs(given - found) <= rtol * _largest_of_rows(found) + rounding

    first = differences.at(steps, is_finite)
    passes = is_close(first, rounding)
    wrong = is_finite & ~passes
    if wrong.any():  # A function such as 1 / x bends too sharply near 0 for an absolute step.
        short = eps * np.where(sizes > 0, sizes, 1)
        blur = _LEAST_ROUNDING * np.abs(differences.values) / short
        second = differences.at(short, wrong.any(axis=0))
        is_blind = _MARGIN * blur >= np.abs(given - first)
        wrong &= is_blind | ~is_close(second, rounding + np.where(np.isnan(first), 0, blur))
    if wrong.any():
        return wrong, first
    passed = np.where(passes, first, np.nan)
    confirmed = _confirmed(differences.where_defined(), given, passed, steps, rtol)
    return ~np.isnan(confirmed), confirmed
