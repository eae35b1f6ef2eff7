"""What an advanced algebra is written with, beyond `gt.*`.

The built-in algebras use these names and `gt.*`, and nothing else of gentensor's.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from gentensor import _moved
from gentensor.algebras.protocol import families
from gentensor.algebras.protocol.calculus import stored_epsilon
from gentensor.algebras.protocol.families import is_real, kind_of
from gentensor.algebras.protocol.forward import vanishing_with, with_derivatives
from gentensor.algebras.protocol.kinship import wholes
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.multiples import sum_of_multiples
from gentensor.algebras.protocol.nesting import parse
from gentensor.algebras.protocol.real import Real
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.kernels.analysis import derivatives
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.scalar import constants, nodes
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT64, plain

__all__ = [
    "Condition",
    "Node",
    "Real",
    "Value",
    "as_traced",
    "by_table",
    "carries_derivatives",
    "has_minus_sign",
    "holds_bounds",
    "is_real",
    "kind_of",
    "log_of_two",
    "lookup",
    "nesting_of",
    "pi",
    "primal",
    "stored_epsilon",
    "sum_of_multiples",
    "vanishing_with",
    "whole_of",
    "with_derivatives",
    "with_gradient_of",
    "with_rule",
]

T = TypeVar("T")


def _is_tensor(x: object) -> bool:
    return hasattr(x, "_apply_elementwise")


def nesting_of(x: object, /) -> tuple[type, ...]:
    """The algebras that x is made of, outermost first. A real number has none.

    Args:
        x: A number, an element, a tensor or an algebra.

    >>> from gentensor.algebras import Complex, Dual
    >>> from gentensor.algebras.toolkit import nesting_of
    >>> nesting_of(Complex(Dual(1, 2), 0)), nesting_of(1.5)
    ((Complex, Dual), ())
    """
    if families.is_unrelated(x):
        return parse(getattr(x, "algebra", x) if _is_tensor(x) else x)[0]
    return families.families_of(x)


def whole_of(x: object, /) -> Any:
    """The outermost algebra of x or, if that is a subspace, the algebra that it is a part of.

    Args:
        x: An element, a tensor or an algebra. A real number gives None.

    >>> import gentensor as gt
    >>> from gentensor.algebras.toolkit import whole_of
    >>> whole_of(gt.subspace(gt.algebras.Quaternion, ["x"]))
    Quaternion
    """
    nesting = (x,) if isinstance(x, families.AlgebraType) else nesting_of(x)
    return wholes(nesting)[0] if nesting else None


def by_table(method: T, /) -> T:
    """Marks a `__mul__` that is a sum of constant multiples of `self`'s fields times `other`'s.

    Subspaces over other algebras, such as dual numbers, then skip the terms that are zero too.
    Over reals they always do.

    Args:
        method: The method. It must keep the factors in that order, and conjugate neither.

    >>> import gentensor as gt
    >>> from gentensor.algebras.toolkit import by_table
    >>> class Pair(gt.VectorSpace):
    ...     a: gt.Scalar
    ...     b: gt.Scalar
    ...     @by_table
    ...     def __mul__(self, other):
    ...         return Pair(self.a * other.a, self.b * other.b)
    >>> Pair(2, 3) * Pair(4, 5)
    Pair(8, 15)
    """
    vars(method)["is_by_table"] = True
    return method


def lookup(table: ArrayLike, index: Any, /) -> Any:
    """An entry of a constant table of integers, which becomes a part of the kernel.

    Args:
        table: A row of integers. A traced entry has their dtype.
        index: An integer, traced or not. If it is out of bounds, the nearer end is taken.

    >>> from gentensor.algebras.toolkit import lookup
    >>> lookup([0, 1, 4, 9], 2), lookup([0, 1, 4, 9], 7)
    (4, 9)
    """
    entries = np.asarray(table)
    if entries.ndim != 1 or not entries.size or entries.dtype.kind not in "iu":
        raise AlgebraError(
            f"lookup takes a row of one or more integers, got {entries.dtype} of shape "
            f"{entries.shape}"
        )
    if isinstance(index, Node) and index.type.is_integer:
        return nodes.lookup(entries.astype(entries.dtype.newbyteorder("="), copy=False), index)
    if not isinstance(index, int | np.integer):
        raise AlgebraError(f"lookup takes an integer as its index, got {index!r}")
    return entries[min(max(int(index), 0), len(entries) - 1)].item()


def carries_derivatives(x: object, /) -> bool:
    """Whether x is of an algebra with a `chain_rule`, or of vector spaces around such a one.

    Args:
        x: A number, an element, a tensor or an algebra.

    >>> from gentensor.algebras import Complex, Dual
    >>> from gentensor.algebras.toolkit import carries_derivatives
    >>> carries_derivatives(Complex[Dual]), carries_derivatives(Complex(1, 2))
    (True, False)
    """
    return families.carrier_depth(nesting_of(x)) is not None


def holds_bounds(x: object, /) -> bool:
    """Whether the components of x are bounds, which round outward as those of an interval do.

    Args:
        x: A number, an element, a tensor or an algebra.

    >>> from gentensor.algebras import Complex, Interval
    >>> from gentensor.algebras.toolkit import holds_bounds
    >>> holds_bounds(Complex[Interval]), holds_bounds(Complex(1, 2))
    (True, False)
    """
    return families.holds_bounds(nesting_of(x))


_primal_of_each = elementwise(families.primal)


def primal(x: T, /) -> T:
    """x without any derivatives that it carries.

    Args:
        x: A number, an element or a tensor.

    >>> from gentensor.algebras import Complex, Dual
    >>> from gentensor.algebras.toolkit import primal
    >>> primal(Complex(Dual(1, 5), Dual(2, 7))) == Complex(1, 2)
    True
    """
    return cast(T, _primal_of_each(x) if _is_tensor(x) else families.primal(x))


def as_traced(x: object, /, like: object = None) -> Node:
    """A real as a traced one. A Python number stays exact until a kernel rounds it to its type.

    Args:
        x: A real number, or a traced one.
        like: A real, traced or not, whose type the result takes.

    >>> import numpy as np
    >>> from gentensor.algebras.toolkit import as_traced
    >>> as_traced(0), as_traced(0, like=np.float32(1))
    (<traced int64>, <traced float32>)
    """
    return nodes.as_node(x) if like is None else nodes.cast(x, nodes.as_node(like).type)


def _traced(function: str, x: object) -> Node:
    if not isinstance(x, Node):
        raise TraceError(
            f"{function} takes a traced real, got {type(x).__name__}; call it on components, in "
            "a function that has the decorator @gt.floating_point"
        )
    return x


def has_minus_sign(x: Node, /) -> Node:
    """Whether x is negative or -0.0. A NaN has no sign.

    Args:
        x: A traced real.

    >>> import gentensor as gt
    >>> from gentensor.algebras.toolkit import has_minus_sign
    >>> side = gt.floating_point(lambda x: gt.where(has_minus_sign(x), -1, 1))
    >>> side(-0.0), side(0.0)
    (-1.0, 1.0)
    """
    if not _traced("has_minus_sign", x).type.is_float or x.type.objects:
        return x < 0
    head = nodes.cast(x, FLOAT64) if x.type.wide else x
    return (nodes.bitcast(head, plain(f"i{head.type.dtype.itemsize}")) < 0) & (x <= 0)


def with_rule(value: Node, rule: Callable[..., Sequence[Node | None]], /, *args: Node) -> Node:
    """`value`, differentiated by a rule and not by the steps that compute it.

    Args:
        value: A traced real.
        rule: `rule(g, *args)` lists g times the partial derivative by each argument, or None for
            0. That is differentiated in turn, for higher orders. Rules must be hashable, and like
            rules equal, as one function or instances of a frozen dataclass are.
        *args: The traced reals that the value depends on.

    >>> import gentensor as gt
    >>> from gentensor.algebras.toolkit import with_rule
    >>> def straight_through(g, x):
    ...     return [g]
    >>> def rounded(x):
    ...     return with_rule(gt.round(x), straight_through, x)
    >>> gt.floating_point(lambda x: gt.derivative(rounded, x, 1))(2.25)
    1.0
    """
    return derivatives.with_rule(_traced("with_rule", value), rule, *map(nodes.as_node, args))


def with_gradient_of(value: Node, other: Node | None, /) -> Node:
    """`value`, differentiated as if it were `other`.

    Args:
        value: A traced real.
        other: A traced real, or None to make the value count as a constant.

    >>> import gentensor as gt
    >>> from gentensor.algebras.toolkit import with_gradient_of
    >>> def square(x):
    ...     return with_gradient_of(x, None) * x
    >>> gt.floating_point(lambda x: gt.derivative(square, x, 1))(3.0)
    3.0
    """
    value = _traced("with_gradient_of", value)
    if other is None:
        return derivatives.without_gradient(value)
    return derivatives.with_gradient_of(value, nodes.as_node(other))


def pi() -> Fraction:
    """π, with more digits than any scalar holds. It takes the type of the real that it meets.

    >>> from gentensor.algebras.toolkit import pi
    >>> float(pi())
    3.141592653589793
    """
    return constants.pi()


def log_of_two() -> Fraction:
    """The natural logarithm of 2, with as many digits as `pi`.

    >>> from gentensor.algebras.toolkit import log_of_two
    >>> float(log_of_two())
    0.6931471805599453
    """
    return constants.natural_logarithm(2)


_moved.publish(Real, "gentensor.algebras")  # Pickles name the module that users take it from.
_moved.publish_all(__name__)
