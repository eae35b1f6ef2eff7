"""What an algebra is written with. The same names are exported by `gentensor`, for users."""

from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.algebra import Algebra, Scalar
from gentensor.algebras.protocol.calculus import (
    derivative,
    epsilon,
    floating_point,
    staged,
    times_zero,
    upper_bound,
)
from gentensor.algebras.protocol.elementary import (
    atan2,
    cos,
    cosh,
    exp,
    log,
    log1p,
    sin,
    sinh,
    tan,
    tanh,
)
from gentensor.algebras.protocol.factories import factory
from gentensor.algebras.protocol.functions import (
    abs,
    abs2,
    conj,
    elementwise,
    fields_of,
    fma,
    inverse,
    maximum,
    minimum,
    next_up,
    normalize,
    require,
    sqrt,
    unit_scale,
    where,
)
from gentensor.algebras.protocol.integers import multiply_mod, residue, saturating_add
from gentensor.algebras.protocol.proofs import laws_of, structure_constants
from gentensor.algebras.protocol.vector_space import VectorSpace
from gentensor.algebras.protocol.wide import WideReal
from gentensor.kernels.errors import AlgebraError, ShapeError

__all__ = [
    "Algebra",
    "AlgebraError",
    "Scalar",
    "ShapeError",
    "VectorSpace",
    "WideReal",
    "abs",
    "abs2",
    "atan2",
    "conj",
    "cos",
    "cosh",
    "derivative",
    "elementwise",
    "epsilon",
    "exp",
    "factory",
    "fields_of",
    "floating_point",
    "fma",
    "inverse",
    "laws",
    "laws_of",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "multiply_mod",
    "next_up",
    "normalize",
    "require",
    "residue",
    "saturating_add",
    "sin",
    "sinh",
    "sqrt",
    "staged",
    "structure_constants",
    "tan",
    "tanh",
    "times_zero",
    "unit_scale",
    "upper_bound",
    "where",
]
