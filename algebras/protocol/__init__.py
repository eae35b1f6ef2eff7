"""What an algebra is written with. The same names are exported by `gentensor`, for users."""

from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.algebra import Algebra, Scalar
from gentensor.algebras.protocol.functions import (
    abs,
    abs2,
    conj,
    elementwise,
    fma,
    inverse,
    maximum,
    minimum,
    saturating_add,
    sqrt,
    unit_scale,
    where,
)
from gentensor.algebras.protocol.proofs import laws_of
from gentensor.algebras.protocol.vector_space import VectorSpace
from gentensor.algebras.protocol.wide import WideReal
from gentensor.kernels.errors import AlgebraError

__all__ = [
    "Algebra",
    "AlgebraError",
    "Scalar",
    "VectorSpace",
    "WideReal",
    "abs",
    "abs2",
    "conj",
    "elementwise",
    "fma",
    "inverse",
    "laws",
    "laws_of",
    "maximum",
    "minimum",
    "saturating_add",
    "sqrt",
    "unit_scale",
    "where",
]
