"""The matrix exponential, by Taylor's series of a fraction of the matrix, squared back up.

It takes only products, so it serves any algebra and device, and the tape has its derivatives. The
fraction follows the norms of powers, which can be far below the norm's (Al-Mohy and Higham, 2009).
"""

from __future__ import annotations

import itertools
import math
from fractions import Fraction
from numbers import Number, Rational

import numpy as np

from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, views
from gentensor._data.halves import in_float32
from gentensor._engine import tracing
from gentensor._engine.recording import reads_values
from gentensor._ops.contracting import products
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, reductions, statistics
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import (
    ceil,
    exp2,
    isfinite,
    isnan,
    laws,
    log2,
    maximum,
    where,
)
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import insist, lacking
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT64, exact
from gentensor.linalg import _balancing
from gentensor.linalg._coordinates import growth_of
from gentensor.linalg._echelon import epsilon_of
from gentensor.linalg._matrices import as_matrices, diagonal, identity
from gentensor.linalg._series import of_values, values_of

_STEP = 4
"""The series is a polynomial in this power of the matrix (Paterson and Stockmeyer, 1973)."""

_MOST_RESCALED = 16
"""Up to this many halvings, the powers that were measured are in range, and can be used again."""


def _require_series(layout: Layout) -> None:
    insist(
        laws.ring,
        layout,
        f"expm needs a ring, whose product is associative and distributive, and {layout} is not "
        "known to be one. For a semiring, see gt.linalg.closure",
    )
    if not (layout.is_vector_space and growth_of(layout)):
        raise lacking(
            laws.vector_space,
            layout,
            "expm divides by factorials, so it needs a vector space over the reals with a "
            f"bilinear product, and {layout} is not one",
        )


def _of_nilpotent(a: Tensor) -> Tensor:
    """The whole series, if it ends."""
    power, zero = a, ranges.zeros_like(a)
    for _ in range((a.shape[-1] * a._layout.width - 1).bit_length()):
        power = power @ power
    if statistics.any(power != zero):
        raise AlgebraError(
            f"over {a._layout}, which is exact, expm needs a nilpotent matrix, whose series ends; "
            "convert any other to floats, double words or Object(Decimal)"
        )
    total, term, n = a + identity(a.shape[-1], a), a, 1
    while statistics.any(term != zero):
        n += 1
        term = term @ a / n
        total = total + term
    return total


def _sizes(t: Tensor) -> Tensor:
    """The sizes of the components of the values, as float64, on a new last axis."""
    t = values_of(t)
    sizes = conversion.convert(abs(t.components), t._layout.real.over(FLOAT64))
    return sizes.reshape(*t.shape, t._layout.width)


def _norm(a: Tensor) -> Tensor:
    """The largest sum of a row's sizes, as `(..., 1, 1)`."""
    return ordering.max(reductions.sum(_sizes(a), (-2, -1)), -1)[..., None, None]


def _halvings(largest: Node, cube: Node, fourth: Node, growth: Node, count: Node) -> Node:
    """How many bring the terms' norms below 1. If the powers overflow, the largest entry tells."""
    by_powers = maximum(log2(cube * growth) / 3, log2(fourth * growth) / 4)
    by_entries = log2(largest) + log2(count * growth)
    needed = maximum(ceil(where(by_powers < by_entries, by_powers, by_entries)), 0)
    return where(isfinite(largest), needed, 0)


def _powers(a: Tensor) -> list[Tensor]:
    square = a @ a
    return [a, square, square @ a, square @ square]


def _halved(a: Tensor, times: Tensor) -> Tensor:
    return a * conversion.convert(exp2(-times), a._layout.real)


def _scaled_powers(a: Tensor, largest: Tensor) -> tuple[list[Tensor], Tensor, int]:
    """The powers of a fraction of a, how often each matrix was halved, and the most of those."""
    powers, layout = _powers(a), of_values(a._layout)
    known = _norm(powers[2]), _norm(powers[3]), growth_of(layout), float(a.shape[-1] * layout.width)
    halvings = mapping.apply(_halvings, (largest, *known))
    most = int(ordering.max(halvings).item())
    if most > _MOST_RESCALED:
        powers = _powers(_balancing.shifted(a, -halvings))
    elif most:
        powers = [_halved(power, n * halvings) for n, power in enumerate(powers, 1)]
    return powers, halvings, most


def _terms(a: Value, square: Value, cube: Value, fourth: Value, later: Value, done: Node) -> Value:
    """The terms after number `done`, over that term."""
    last = (fourth + later) / (done + 4)
    return (a + (square + (cube + last) / (done + 3)) / (done + 2)) / (done + 1)


def _series_less_one(powers: list[Tensor], epsilon: Fraction) -> Tensor:
    """It has two terms to spare, since each derivative converges one term later."""
    degree = next(n for n in itertools.count(_STEP, _STEP) if math.factorial(n - 1) * epsilon > 1)
    total = mapping.apply(_terms, (*powers, ranges.zeros_like(powers[0]), degree - _STEP))
    for done in reversed(range(0, degree - _STEP, _STEP)):
        total = mapping.apply(_terms, (*powers, powers[-1] @ total, done))
    return total


def _squared(x: Value, square: Value, of_row: Node, of_column: Node, is_due: Node) -> object:
    """An entry of the square of a matrix that lacks some ones on its diagonal, less those ones."""
    return where(is_due, square + (where(of_row, x, 0) + where(of_column, x, 0)), x)


def _with_ones(x: Value, row: Node, column: Node, is_added: Node) -> object:
    return where((row == column) & is_added, x + 1, x)


def _product_or_zero(x: Value, y: Value) -> Value:
    has_zero: Condition = (x == 0) | (y == 0)
    return where(has_zero, 0, x * y)


def _squared_up(x: Tensor, halvings: Tensor, most: int, keeps_zeros: bool = False) -> Tensor:
    """From the series less one, to the exponential.

    An entry of the diagonal is held less one until it has moved away from one. So a slow mode keeps
    its digits through the squarings that a fast one needs, and a mode that dies away keeps its own.
    """
    rows, columns = ranges.positions(x, -2), ranges.positions(x, -1)
    lacks_one = views.broadcast_to(columns >= 0, (*x.shape[:-2], 1, x.shape[-1]))
    product = tracing.Pure(_product_or_zero) if keeps_zeros else None
    for left in range(most, 0, -1):
        is_near = reductions.sum(_sizes(diagonal(x)), -1)[..., None, :] < 0.5
        x = mapping.apply(_with_ones, (x, rows, columns, lacks_one & ~is_near))
        lacks_one = lacks_one & is_near
        square = products.matmul(x, x, product=product)
        x = mapping.apply(_squared, (x, square, lacks_one.mT, lacks_one, halvings >= left))
    return mapping.apply(_with_ones, (x, rows, columns, lacks_one))


def _largest(a: Tensor) -> Tensor:
    """The size of each matrix's largest component, as `(..., 1, 1)`."""
    return ordering.max(_sizes(a), (-3, -2, -1))[..., None, None]


def _by_squaring(a: Tensor, largest: Tensor, epsilon: Fraction) -> Tensor:
    powers, halvings, most = _scaled_powers(a, largest)
    start = _series_less_one(powers, epsilon)
    result = _squared_up(start, halvings, most)
    if most > 1 and a._layout.scalar.is_float and statistics.any(is_lost := isnan(result.detach())):
        # An entry that has overflowed must not spread through the zeros beside it.
        result = where(is_lost, _squared_up(start, halvings, most, keeps_zeros=True), result)
    return result


def _balanced(a: Tensor, largest: Tensor, epsilon: Fraction) -> Tensor:
    """Halving a matrix whose rows differ hugely in scale would lose its smallest entries."""
    if not (a._layout.scalar.is_float and statistics.any(largest > 2.0**_balancing.LEAST_GAIN)):
        return _by_squaring(a, largest, epsilon)
    own = _balancing.exponents(ordering.max(_sizes(a), -1), a)
    powers = own - own.mT
    similar = _balancing.shifted(a, powers)
    balanced = _by_squaring(similar, _largest(similar), epsilon)
    result = _balancing.shifted(balanced, -powers)
    sizes = ordering.max(_sizes(balanced), -1)
    least = float(np.finfo(a._layout.scalar.dtype).tiny) / float(epsilon)
    is_lost = where(powers < 0, sizes < least, (powers > 0) & ~isfinite(sizes))
    if not statistics.any(is_lost):
        return result
    # Those left the range only in balance, so their last squaring is out of it.
    root = _by_squaring(similar / 2, _largest(similar) / 2, epsilon)
    left, right = _balancing.shifted(root, own.mT), _balancing.shifted(root, -own)
    square = products.matmul(left, right, product=tracing.Pure(_product_or_zero))
    mended: Tensor = where(is_lost, square, result)
    return mended


def _with_infinities(a: Tensor, epsilon: Fraction) -> Tensor:
    """As an entry of the diagonal goes to minus infinity, its row and its column drop out."""
    values = values_of(a)
    is_sink = (values == -math.inf) & (ranges.positions(a, -2) == ranges.positions(a, -1))
    has_limit = statistics.all(is_sink | isfinite(values), (-2, -1), keepdims=True)
    in_row, in_column = (statistics.any(is_sink, axis, keepdims=True) for axis in (-1, -2))
    drops_out = has_limit & (in_row | in_column)
    rest = where(drops_out, 0, a)
    limit: Tensor = where(drops_out, 0, _balanced(rest, _largest(rest), epsilon))
    return limit


def _epsilon(layout: Layout) -> Fraction:
    """0 for an exact scalar."""
    objects = layout.scalar.objects
    if objects and (issubclass(objects.cls, Rational) or not issubclass(objects.cls, Number)):
        return Fraction(0)
    return Fraction(exact(epsilon_of(layout.scalar)))


@timed
@reads_values
@in_float32
@without_tf32
def expm(a: Data[Element], /) -> GenTensor[Element]:
    """The matrix exponential `1 + a + a @ a / 2 + ...`, to the precision of the scalar.

    The algebra is any vector space with an associative product, such as the quaternions, the dual
    numbers or a Clifford algebra. Over an exact scalar such as Fractions, a must be nilpotent.

    Args:
        a: Matrices `(..., n, n)`. Minus infinity on the diagonal gives the limit, which is 0 in
            that row and column. Any other infinity, or a NaN, spreads through its own matrix.

    >>> import math
    >>> import gentensor as gt
    >>> quarter = [[0, -math.pi / 2], [math.pi / 2, 0]]
    >>> (gt.linalg.expm(quarter) @ gt.tensor([1.0, 2.0])).numpy().round(12).tolist()
    [-2.0, 1.0]
    """
    a = as_matrices("expm", a, square=True, divisible=True)
    _require_series(a._layout)
    if not a.size:
        return a.forward()
    if not (epsilon := _epsilon(a._layout)):
        return _of_nilpotent(a)
    largest = _largest(a)
    if statistics.all(isfinite(largest)):
        return _balanced(a, largest, epsilon)
    if a._layout.scalar.objects:
        raise OverflowError("expm needs entries within the range of float64")
    return _with_infinities(a, epsilon)
