"""The Kleene star of matrices over a semiring."""

from __future__ import annotations

import numpy as np

from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data.halves import in_float32
from gentensor._engine import door
from gentensor._engine.recording import reads_values
from gentensor._ops.elementwise import mapping
from gentensor._ops.shaping import joining
from gentensor.algebras.protocol import laws, require
from gentensor.algebras.protocol.proofs import insist, qualifies
from gentensor.algebras.protocol.values import Value
from gentensor.linalg._matrices import as_matrices, identity
from gentensor.linalg._solving import inv


def star(x: Value) -> object:
    """one + x + x * x + ..., for the weight of a cycle."""
    if hasattr(x, "star"):
        return x.star()
    one = x**0
    message = (
        "the closure diverges, as with a cycle of negative length: one + x is not one, and the "
        "algebra defines no `star(self)`"
    )
    return require(one, one + x == one, message)


def _closure(a: Tensor) -> Tensor:
    """By halves: paths within the first, then all paths between the vertices of the second."""
    half = a.shape[-1] // 2
    if not half:
        return mapping.apply(star, (a,))
    first = _closure(a[..., :half, :half])
    out, back = first @ a[..., :half, half:], a[..., half:, :half] @ first
    second = _closure(a[..., half:, half:] + a[..., half:, :half] @ out)
    across = out @ second
    rows = (first + across @ back, across), (second @ back, second)
    return joining.concat([joining.concat(row, -1) for row in rows], -2)


@timed
@reads_values
@in_float32
@without_tf32
def closure(a: Data[Element], /) -> GenTensor[Element]:
    """The sum `1 + a + a @ a + ...`, which gives all shortest paths, or all that can be reached.

    In a semiring, a cycle of weight x contributes `x.star()` if the algebra defines that, and
    otherwise one, provided that `one + x` is one. In a ring, the result is `inv(1 - a)`.

    Args:
        a: Matrices of shape `(..., n, n)`, over a semiring.

    Raises:
        ValueError: If the sum diverges, as it does for a cycle of negative length.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> roads = gt.tensor([[9.0, 1.0, 7.0], [9.0, 9.0, 2.0], [4.0, 9.0, 9.0]], MinPlus)
    >>> gt.linalg.closure(roads).value.tolist()
    [[0.0, 1.0, 3.0], [6.0, 0.0, 2.0], [4.0, 5.0, 0.0]]
    """
    a = as_matrices("closure", a, square=True)
    layout = a._layout
    if qualifies(laws.ring, layout) and layout.algebra is not np.bool_:
        return inv(identity(a.shape[-1], a) - a)
    insist(laws.semiring, layout, f"closure needs a semiring, and {layout} is not known to be one")
    result = _closure(a)
    door.check(a._device)
    return result
