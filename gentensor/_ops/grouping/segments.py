"""`segment_sum`."""

from __future__ import annotations

import operator
import sys

from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, copying
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32
from gentensor._engine import tracing
from gentensor._ops.grouping.groupings import Grouping
from gentensor._ops.grouping.sums import Operand, grouped_sum
from gentensor._ops.reducing.reductions import with_wide_integers
from gentensor._ops.shaping import bounds, indexing
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.graph import identity


def checked_labels(noun: str, given: Tensor, count: int) -> Tensor:
    """A copy of some integers as int64, each of which is from 0 to `count - 1`."""
    if given.size and not count:
        raise IndexError(f"every {noun} is out of bounds, as there are no {noun}s")

    def explain(label: int) -> str:
        return f"{noun} {label} is out of bounds: the {noun}s go from 0 to {count - 1}"

    return bounds.labels(given, count, f"{noun} out of {count}", explain)


@in_float32
def added_by(t: Tensor, into: Grouping) -> Tensor:
    """For each label, the sum of the subtensors that have it."""
    itself = tracing.of_graph("sum", identity(t._layout.slot), [t._layout], t._layout)
    return grouped_sum(itself, [Operand(t)], into)


@timed
def segment_sum(t: Data[Element], segments: object, count: int) -> GenTensor[Element]:
    """The sums of the rows that have each label, by the algebra's own `+`.

    Rows are added in the order of their indices, so a result repeats on every device. Floats are
    added with twice their digits, and small integers in 64 bits.

    Args:
        t: The rows, of shape `(n, ...)`.
        segments: For each row an integer from 0 to `count - 1`, in any order.
        count: The number of segments. One that has no rows gives the algebra's zero.

    Returns:
        The sums, of shape `(count, ...)`.

    Raises:
        IndexError: If a label is out of bounds.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MaxPlus
    >>> gt.segment_sum(gt.tensor([-3, 5, -1], MaxPlus[gt.float64]), [0, 2, 0], 3).value.tolist()
    [-1.0, -inf, 5.0]
    """
    t, given, count = as_tensor(t), indexing.as_integers(segments), operator.index(count)
    if not t.ndim or given.shape != t.shape[:1] or count < 0:
        raise ShapeError(
            "segment_sum takes rows (n, ...), a label for each (n,) and a count that is not "
            f"negative; got shapes {t.shape} and {given.shape}, and {count}"
        )
    if count >= sys.maxsize:
        raise MemoryError(f"no memory could hold {count} segments")
    labels = copying.to(checked_labels("segment", given, count), t._device)
    return added_by(conversion.convert(t, with_wide_integers(t._layout)), Grouping(labels, count))
