"""Intervals as sets. Each function takes elements and tensors, and a real as one point."""

import math
import sys
from typing import Any

from gentensor.algebras import protocol as gt
from gentensor.algebras.interval import Interval
from gentensor.algebras.interval_rounding import total
from gentensor.algebras.toolkit import Value, stored_epsilon

_LARGEST_FLOATS = {
    2.0**-7: (2 - 2.0**-7) * 2.0**127,
    2.0**-10: 65504.0,
    2.0**-23: (2 - 2.0**-23) * 2.0**127,
}
"""Those of bfloat16, float16 and float32, by their epsilons."""


def _as_interval(x: object) -> Interval:
    if isinstance(x, Interval):
        return x
    if isinstance(x, gt.Algebra) and not isinstance(x, gt.WideReal):
        raise gt.AlgebraError(f"expected an Interval or a real number, got {type(x).__name__}")
    return Interval.from_real(x)


@gt.elementwise
def midpoint(x: object, /) -> Any:
    """A finite real in an interval, as near its middle as rounding allows.

    As in IEEE 1788, it is 0 for the whole line, and the largest float toward one infinite end.

    Args:
        x: An interval, a real, or a tensor of those.

    >>> from gentensor.algebras import Interval, midpoint
    >>> midpoint(Interval(1.0, 2.0))
    1.5
    """
    return _midpoint(_as_interval(x))


@gt.floating_point
def _midpoint(x: Interval) -> Value:
    # Halving first cannot overflow, and adding first loses nothing among the subnormal floats.
    middle = gt.where(gt.isfinite(x.lo + x.hi), (x.lo + x.hi) / 2, x.lo / 2 + x.hi / 2)
    largest = _LARGEST_FLOATS.get(stored_epsilon(x), sys.float_info.max)
    finite = gt.where(gt.isinf(middle), gt.clip(gt.sign(middle) * largest, x.lo, x.hi), middle)
    is_whole_line = (x.lo == -math.inf) & (x.hi == math.inf)
    point: Value = gt.where(is_whole_line, 0, finite)
    return point


def width(x: object, /) -> Any:
    """`hi - lo` of an interval, as a real that is rounded up.

    Args:
        x: An interval, a real, or a tensor of those.

    >>> from gentensor.algebras import Interval, width
    >>> width(Interval(1.0, 2.5))
    1.5
    """
    return _up_to_width(x).hi


@gt.elementwise
def _up_to_width(x: object, /) -> Any:
    """As an upper end, the width is also rounded up where it is stored in a half."""
    x = _as_interval(x)
    return Interval.unchecked(0, total(x.hi, -x.lo)[1])


@gt.elementwise
def hull(a: object, b: object, /) -> Any:
    """The least interval that holds both a and b.

    Args:
        a: An interval, a real, or a tensor of those.
        b: Another, which is broadcast against the first.

    >>> from gentensor.algebras import Interval, hull
    >>> hull(Interval(1.0, 2.0), 5.0)
    Interval(1.0, 5.0)
    """
    a, b = _as_interval(a), _as_interval(b)
    return a.unchecked(gt.minimum(a, b).lo, gt.maximum(a, b).hi)


@gt.elementwise
def overlaps(a: object, b: object, /) -> Any:
    """Whether two intervals have a number in common.

    Args:
        a: An interval, a real, or a tensor of those.
        b: Another, which is broadcast against the first.

    >>> from gentensor.algebras import Interval, overlaps
    >>> overlaps(Interval(1.0, 2.0), Interval(2.0, 3.0))
    True
    """
    a, b = _as_interval(a), _as_interval(b)
    return gt.maximum(a, b).lo <= gt.minimum(a, b).hi


@gt.elementwise
def intersection(a: object, b: object, /) -> Any:
    """The interval of the numbers that lie in both a and b.

    Args:
        a: An interval, a real, or a tensor of those.
        b: Another, which is broadcast against the first.

    Raises:
        ValueError: If they have no number in common, so ask `overlaps` first.

    >>> from gentensor.algebras import Interval, intersection
    >>> intersection(Interval(1.0, 3.0), Interval(2.0, 5.0))
    Interval(2.0, 3.0)
    """
    a, b = _as_interval(a), _as_interval(b)
    common = a.unchecked(gt.maximum(a, b).lo, gt.minimum(a, b).hi)
    message = "Intervals that do not overlap have no intersection; select with `overlaps` first"
    return gt.require(common, common.lo <= common.hi, message)


@gt.elementwise
def contains(x: object, part: object, /) -> Any:
    """Whether an interval holds all of a real or of another interval.

    Args:
        x: An interval, a real, or a tensor of those.
        part: Another, which is broadcast against the first.

    >>> from gentensor.algebras import Interval, contains
    >>> contains(Interval(1.0, 3.0), 0), contains(Interval(1.0, 3.0), Interval(2.0, 3.0))
    (False, True)
    """
    x = _as_interval(x)
    if isinstance(part, gt.Algebra):
        return hull(x, part) == x
    point = gt.where(gt.isfinite(part), part, 0)
    return gt.isfinite(part) & (hull(x, x.unchecked(point, point)) == x)
