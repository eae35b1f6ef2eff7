"""Row operations, and the echelon forms that they lead to. Factors go on the left of a row."""

from __future__ import annotations

import operator
from typing import Any, Literal, SupportsFloat, TypeAlias, overload

import numpy as np

from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, filling, views
from gentensor._data.creation import as_tensors
from gentensor._data.halves import in_float32
from gentensor._data.options import without_gradient
from gentensor._engine import door
from gentensor._engine.recording import reads_values
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.shaping import indexing, joining, ranges
from gentensor.algebras import DoubleDouble
from gentensor.algebras.protocol import inverse, magnitude, require, where
from gentensor.algebras.protocol.numeric import round
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import INT64, ScalarType
from gentensor.linalg._divisors import check_pivots
from gentensor.linalg._elimination import pivot_score
from gentensor.linalg._exact import Echelon, exact_echelon
from gentensor.linalg._matrices import Method, as_matrices, method_for, require_division

Tolerance: TypeAlias = SupportsFloat | Data | None
"""A size up to which an entry counts as zero, or several that broadcast. None is the default."""

_MOST_BITS = 40_000
"""A class of numbers that holds more than this is taken to be exact."""

_LARGEST_ESTIMATE = 2**63 - 2**32
"""The end of int64's range, less a margin for the error of an estimated minor."""


def _row(name: str, a: Tensor, i: int) -> Tensor:
    """The mask of one row."""
    if not -a.shape[-2] <= operator.index(i) < a.shape[-2]:
        raise IndexError(f"{name}: there is no row {i} in shape {a.shape}")
    mask: Tensor = ranges.positions(a, -2) == i % a.shape[-2]
    return mask


def _factor(factor: object) -> object:
    return factor[..., None, None] if isinstance(factor, GenTensor) else factor


def swap_rows(a: object, i: int, j: int, /) -> Tensor:
    """A copy of each matrix with two rows exchanged.

    Args:
        a: Matrices of shape `(..., m, n)`.
        i: The index of one row.
        j: The index of the other.

    >>> import gentensor as gt
    >>> gt.linalg.swap_rows([[1, 2], [3, 4]], 0, 1).tolist()
    [[3, 4], [1, 2]]
    """
    a = as_matrices("swap_rows", a)
    first, second = _row("swap_rows", a, i), _row("swap_rows", a, j)
    swapped: Tensor = where(first, a[..., j, None, :], where(second, a[..., i, None, :], a))
    return swapped


def scale_row(a: object, i: int, factor: object, /) -> Tensor:
    """A copy of each matrix with one row multiplied by a factor, on the left.

    Args:
        a: Matrices of shape `(..., m, n)`.
        i: The index of the row.
        factor: A number, an element, or a tensor of shape `(...)` with one for each matrix.

    >>> import gentensor as gt
    >>> gt.linalg.scale_row([[1, 2], [3, 4]], 1, 10).tolist()
    [[1, 2], [30, 40]]
    """
    a = as_matrices("scale_row", a)
    scaled: Tensor = where(_row("scale_row", a, i), _factor(factor) * a[..., i, None, :], a)
    return scaled


@in_float32
def add_row(a: object, target: int, source: int, /, factor: object = None) -> Tensor:
    """A copy of each matrix with a multiple of one row added to another.

    Args:
        a: Matrices of shape `(..., m, n)`.
        target: The index of the row that changes.
        source: The index of the row that is added.
        factor: It multiplies the source row on the left. It is a number, an element, or a tensor of
            shape `(...)` with one for each matrix. By default the row itself is added.

    >>> import gentensor as gt
    >>> gt.linalg.add_row([[1, 2], [3, 4]], 1, 0, -3).tolist()
    [[1, 2], [0, -2]]
    """
    a = as_matrices("add_row", a)
    changed, _ = _row("add_row", a, target), _row("add_row", a, source)
    row = a[..., source, None, :] if factor is None else _factor(factor) * a[..., source, None, :]
    added: Tensor = where(changed, a[..., target, None, :] + row, a)
    return added


def _eliminated(x: Value, factor: Value, above: Value, pivot: Value, previous: Value) -> Value:
    return x - factor / pivot * above


def _fraction_free(x: Node, factor: Node, above: Node, pivot: Node, previous: Node) -> Node:
    """Bareiss's step, whose division is exact.

    Machine integers may wrap in the products although the quotient fits. A double-double estimate
    of it is near enough for the wrapped remainder to put it right.
    """
    if x.type.objects:
        return (x * pivot - factor * above) // previous
    a, b, c, d, e = (cast(v, DoubleDouble.scalar_type) for v in (x, pivot, factor, above, previous))
    estimate = round((a * b - c * d) / e)
    message = "a minor of this matrix does not fit in int64; convert it to Object(int)"
    near = cast(require(estimate, abs(estimate) < _LARGEST_ESTIMATE, message, OverflowError), INT64)
    return near + (x * pivot - factor * above - near * previous) // previous


def _divided(x: Value, pivot: Value) -> Value:
    return inverse(pivot) * x


def epsilon_of(scalar: ScalarType) -> Any:
    """The relative spacing of a scalar's numbers. That of objects is found by halving."""
    if not scalar.objects:
        return scalar.epsilon
    one = step = scalar.objects.one
    for _ in range(_MOST_BITS):
        if one + step / 2 == one:
            return abs(step)
        step = step / 2
    return 0


def default_tolerance(a: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Entries this small may be only the rounding errors of the largest along some axes."""
    largest = ordering.max(magnitude(a.detach()), axes, keepdims=True)
    tolerance: Tensor = largest * (8 * max(a.shape[-2:]) * epsilon_of(a._layout.scalar))
    return tolerance


def comparable(size: Tolerance, a: Tensor) -> Tolerance:
    """A size to compare with those of a. Complex objects order only what `abs` gives."""
    if not a._layout.scalar.objects:
        return size
    return abs(conversion.convert(as_tensors(size, a)[0], a._layout.real))


def echelon(
    a: Tensor, *, ones: bool = False, reduced: bool = False, tolerance: Tolerance = None
) -> Echelon:
    """Each matrix of a batch finds its own pivots. Integers stay whole, and grow as minors do."""
    tolerance = without_gradient("tolerance", tolerance)
    if form := exact_echelon(a, ones=ones, reduced=reduced):
        return form
    method, device, batch = method_for(a._layout), a._device, a.shape[:-2]
    if method is Method.FRACTION_FREE and not a._layout.scalar.objects:
        a = mapping.apply(_as_int64, (a,))
    if method is not Method.LARGEST_PIVOT or tolerance is None:
        rounds = method is Method.LARGEST_PIVOT and a.size
        tolerance = default_tolerance(a, (-2,)) if rounds else 0
    if method is Method.LARGEST_PIVOT:
        tolerance = comparable(tolerance, a)
    tolerances = views.broadcast_to(as_tensors(tolerance, a)[0], (*batch, 1, a.shape[-1]))
    rows, columns = ranges.positions(a, -2), ranges.positions(a, -1)
    order = views.broadcast_to(rows, (*a.shape[:-1], 1))
    rank, odd = (
        filling.zeros((*batch, 1, 1), scalar, device=device) for scalar in (np.int64, bool)
    )
    zero, one = (make((), a.algebra, device=device) for make in (filling.zeros, filling.ones))
    previous, pivots, score = one, [], pivot_score(a._layout)
    for j in range(a.shape[-1] if a.size else 0):
        scores = mapping.apply(score, (a.detach()[..., j, None],))
        usable = (rows >= rank) & ~(scores <= tolerances[..., j, None])
        found = statistics.any(usable, -2, keepdims=True)
        place = where(found, rank, 0)
        best = ordering.argmax(where(usable, scores, abs(scores * 0)), -2, keepdims=True)
        best = where(found, best, 0)
        swap = where(rows == place, best, where(rows == best, place, rows))
        a, order = (indexing.take_along_axis(t, swap, -2) for t in (a, order))
        row = indexing.take_along_axis(a, place, -2)
        pivot = where(found, row[..., j, None], previous)
        others = (rows > rank) | (reduced & (rows < rank))
        step = _fraction_free if method is Method.FRACTION_FREE else _eliminated
        factors = where(found & others, a[..., j, None], zero)
        a = mapping.apply(
            step, (a, factors, row, where(others | method.divides, pivot, previous), previous)
        )
        if ones:
            leading = where(columns == j, one, mapping.apply(_divided, (row, pivot)))
            a = where(found & (rows == rank), leading, a)
        a = where((columns == j) & where(found, others, rows >= rank), zero, a)
        rank, odd, previous = rank + found, odd ^ (best != place), pivot
        pivots.append(pivot)
    if pivots and method.divides:
        check_pivots("elimination", joining.concat(pivots, -1))
    door.check(device)
    return Echelon(a.forward(), order[..., 0].forward(), odd.reshape(batch), rank.reshape(batch))


def _as_int64(x: Node) -> Node:
    return require(
        cast(x, INT64),
        (x >= 0) == (cast(x, INT64) >= 0),
        "an entry does not fit in int64",
        OverflowError,
    )


@overload
def row_echelon(
    a: object,
    /,
    *,
    leading_ones: bool = False,
    return_order: Literal[False] = False,
    tolerance: Tolerance = None,
) -> Tensor: ...
@overload
def row_echelon(
    a: object,
    /,
    *,
    leading_ones: bool = False,
    return_order: Literal[True],
    tolerance: Tolerance = None,
) -> tuple[Tensor, Tensor]: ...
@overload
def row_echelon(
    a: object, /, *, leading_ones: bool = False, return_order: bool, tolerance: Tolerance = None
) -> Any: ...
@timed
@reads_values
@in_float32
@without_tf32
def row_echelon(
    a: object,
    /,
    *,
    leading_ones: bool = False,
    return_order: bool = False,
    tolerance: Tolerance = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """A row echelon form of each matrix.

    A pivot is the largest entry of its column, or in an exact algebra the first that is not zero.

    Args:
        a: Matrices of shape `(..., m, n)`, over a division ring or the integers.
        leading_ones: Whether to scale each pivot to one. Without it, integers are eliminated
            without fractions, and stay exact.
        return_order: Whether to also return the old number of each row, with shape `(..., m)`.
        tolerance: In an inexact algebra, an entry no larger than this is not a pivot. By default it
            is 8 max(m, n) units in the last place of its column's largest entry.

    >>> import gentensor as gt
    >>> form, order = gt.linalg.row_echelon([[1.0, 3.0], [2.0, 4.0]], return_order=True)
    >>> form.tolist(), order.tolist()
    ([[2.0, 4.0], [0.0, 1.0]], [1, 0])
    """
    a = as_matrices("row_echelon", a, divisible=leading_ones)
    if method_for(a._layout) is not Method.FRACTION_FREE:
        a = as_matrices("row_echelon", a, divisible=True)
        require_division("row_echelon", a._layout)
    form = echelon(a, ones=leading_ones, tolerance=tolerance)
    return (form.matrix, form.order) if return_order else form.matrix


@timed
@reads_values
@in_float32
@without_tf32
def rref(a: Data[Element], /, *, tolerance: Tolerance = None) -> GenTensor[Element]:
    """The reduced row echelon form, in which each pivot is one, and alone in its column.

    Args:
        a: Matrices of shape `(..., m, n)`, over a division ring. Integers become floats, and
            `Object(int)` becomes Fractions.
        tolerance: In an inexact algebra, an entry no larger than this is not a pivot. By default it
            is 8 max(m, n) units in the last place of its column's largest entry.

    >>> import gentensor as gt
    >>> from gentensor.algebras import GF
    >>> gt.linalg.rref(gt.tensor([[2, 4, 1], [1, 2, 4]], GF(7))).numpy().tolist()
    [[1, 2, 4], [0, 0, 0]]
    """
    a = as_matrices("rref", a, divisible=True)
    require_division("rref", a._layout)
    return echelon(a, ones=True, reduced=True, tolerance=tolerance).matrix
