"""What all of linear algebra shares: checks, the choice of a method, and gradients."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial, reduce
from numbers import Number, Rational

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, saving
from gentensor._data.creation import as_tensor
from gentensor._engine.moving import real_zeros
from gentensor._ops.elementwise import mapping
from gentensor._ops.gradients.rules import sent_back
from gentensor._ops.shaping import ranges, shapes
from gentensor.algebras.numpy_types import dtype_of
from gentensor.algebras.protocol import conj, laws
from gentensor.algebras.protocol.families import components_of, families_of, identity_element
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import lacking, qualifies
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError

_OF_LENGTHS = laws.division_ring | laws.involution | laws.multiplicative_norm


class SingularMatrixError(np.linalg.LinAlgError):
    """A matrix has no inverse, or is not positive definite where it must be.

    It is a subclass of NumPy's `LinAlgError`. In floats it takes a pivot of exactly zero, so a
    matrix that is singular only up to rounding may give a huge result instead.

    >>> import gentensor as gt
    >>> try:
    ...     gt.linalg.inv([[1.0, 2.0], [2.0, 4.0]])
    ... except gt.linalg.SingularMatrixError:
    ...     print("no inverse")
    no inverse
    """


class Method(Enum):
    """How matrices of an algebra are eliminated, which its laws decide."""

    LARGEST_PIVOT = auto()
    """An inexact division ring."""
    FIRST_PIVOT = auto()
    """An exact one."""
    FRACTION_FREE = auto()
    """The integers."""
    DIVISION_FREE = auto()
    """Any other commutative ring."""
    NONE = auto()

    @property
    def divides(self) -> bool:
        return self in (Method.LARGEST_PIVOT, Method.FIRST_PIVOT)


@remembered
def method_for(layout: Layout) -> Method:
    scalar, families = layout.scalar, layout.families
    objects = scalar.objects
    if objects and objects.cls is int and not families:
        return Method.FRACTION_FREE
    if not (scalar.is_float or objects or layout.validates or families):
        return Method.FRACTION_FREE
    if objects:
        has_quotients = qualifies(laws.division_ring, layout.real)
        rounds = issubclass(objects.cls, Number) and not issubclass(objects.cls, Rational)
    else:
        has_quotients = scalar.is_float or not layout.is_vector_space
        rounds = scalar.is_float
    if has_quotients and qualifies(laws.division_ring, layout):
        return Method.LARGEST_PIVOT if rounds else Method.FIRST_PIVOT
    return Method.DIVISION_FREE if qualifies(laws.commutative_ring, layout) else Method.NONE


def as_matrices(
    name: str, data: object, *, square: bool = False, divisible: bool = False
) -> Tensor:
    """A tensor with two axes or more. If `divisible`, integers become floats or Fractions.

    A subspace widens until it holds its products.
    """
    a = conversion.to_closed(as_tensor(data))
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        wanted = "square matrices (..., n, n)" if square else "matrices (..., m, n)"
        raise ShapeError(f"{name} takes {wanted}, got shape {a.shape}")
    converts = divisible and a._layout.is_vector_space
    return conversion.with_division(a) if converts else a


def require_division(name: str, layout: Layout) -> None:
    if not method_for(layout).divides:
        message = f"{name} divides by pivots, and {layout} is not known to be a division ring"
        raise lacking(laws.division_ring, layout, message)


def has_conjugates(layout: Layout) -> bool:
    """Lengths and angles need `conj(x) * x` to be the real `abs2(x)`, as it is in R, C and H."""
    return layout.scalar.is_float and layout.is_vector_space and qualifies(_OF_LENGTHS, layout)


def require_conjugates(name: str, layout: Layout) -> None:
    if not has_conjugates(layout):
        raise lacking(
            _OF_LENGTHS,
            layout,
            f"{name} needs a division ring over floats, with an involution and a multiplicative "
            f"norm, such as the real or complex numbers or the quaternions; got {layout}",
        )


def identity(n: int, like: Tensor) -> Tensor:
    return ranges.eye(n, like.algebra, device=like._device)


def diagonal(a: Tensor) -> Tensor:
    return shapes.diagonal(a, 0, -2, -1)


def only_diagonal(a: Tensor) -> Tensor:
    return shapes.tril(shapes.triu(a))


def real_part(x: Tensor) -> Tensor:
    return (x + conj(x)) / 2


def as_real(t: Tensor) -> Tensor:
    """Elements that are real multiples of one, as reals."""
    return mapping.apply(along_one, (t,))


def along_one(x: Value) -> object:
    one = components_of(identity_element(families_of(x), "one"))
    parts = [c * unit for c, unit in zip(components_of(x), one, strict=True) if unit]
    return reduce(operator.add, parts) / sum(unit * unit for unit in one)


def hermitian(a: Tensor) -> Tensor:
    """The Hermitian matrices that have a's lower triangles."""
    below = shapes.tril(a, -1)
    return below + below.H + real_part(only_diagonal(a))


def has_lapack(a: Tensor) -> bool:
    """Whether NumPy holds these elements in a type of LAPACK's."""
    layout = a._layout
    is_native = not layout.families or dtype_of(layout.families, layout.scalar.dtype) is not None
    return a.device == "cpu" and layout.scalar.is_float and not layout.scalar.wide and is_native


def with_differential(
    name: str,
    inputs: Sequence[Tensor],
    compute: Callable[..., Sequence[Tensor]],
    differential: Callable[..., Sequence[Tensor]],
    reads: Sequence[Tensor] = (),
) -> list[Tensor]:
    """`compute(*inputs)`, differentiated by a formula and not step by step.

    `differential(known, *changes)` is the linear change of the results. The tape transposes it,
    so one formula serves every algebra, and derivatives of any order. `known` holds the results,
    and then the inputs that are listed in `reads`.
    """
    with tape.no_grad():
        results = [t.detach() for t in compute(*(t.detach() for t in inputs))]
    if not (flags := tape.wanted(inputs)):
        return results
    kept = [saving.kept(t) for t in reads]

    def backward(
        known: list[Tensor], *arrived: Tensor | None, wanted: Sequence[bool] = flags
    ) -> tape.Gradients:
        zeros = [real_zeros(t.shape, t._layout, t._device) for t in inputs]
        return sent_back(partial(differential, [*known, *kept]), zeros, wanted, arrived)

    tape.record_with_outputs(name, inputs, results, backward, reads, takes_wanted=True)
    return results
