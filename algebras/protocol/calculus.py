"""For methods that are analytic functions: IEEE evaluation, and derivatives inside a method."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, SupportsFloat, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from gentensor._guard.memory import Memo
from gentensor.algebras.protocol.families import (
    components_of,
    families_of,
    free_components,
    holds_bounds,
    kind_of,
)
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of
from gentensor.kernels.analysis.derivatives import push_forward
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.evaluation import evaluate
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.graph import Graph, trace
from gentensor.kernels.scalar.nodes import Node, as_node, joint_type
from gentensor.kernels.scalar.scalars import FLOAT64, ScalarType, floating

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


def _nodes(values: Sequence[object]) -> list[Node]:
    return [as_node(component) for value in values for component in free_components(value)]


def _float_layouts(values: Sequence[object]) -> tuple[Layout, ...]:
    scalar = floating(joint_type(_nodes(values)))
    return tuple(layout_for(families_of(value), scalar) for value in values)


def _graph(function: Callable[..., object], layouts: tuple[Layout, ...]) -> tuple[Graph, Layout]:
    results = []

    def on_components(*vectors: list[Node]) -> list[list[Node]]:
        result = function(*map(Layout.build, layouts, map(Layout.unpack, layouts, vectors)))
        results.append(layout_for(families_of(result), layouts[0].scalar))
        return [results[0].pack(results[0].convert(result))]

    return trace(on_components, *(layout.slot for layout in layouts)), results[0]


_kept_graph = Memo(_graph)


def floating_point(function: F) -> F:
    """Decorate a function of elements so that it always computes as a kernel does.

    Its operands are then traced floats of one type, even when it is called on Python values. So it
    gives infinities and NaN where plain arithmetic would raise, and it may use `gt.derivative`,
    `gt.absorbing_product` and the toolkit's functions of traced reals.

    Args:
        function: A function or a method that takes numbers and elements by position, and returns
            one. It cannot use `if` on their values.

    >>> import gentensor as gt
    >>> @gt.floating_point
    ... def ratio(a, b):
    ...     return a / b
    >>> ratio(1, 0)
    inf
    """

    @functools.wraps(function)
    def call(*values: object) -> object:
        layouts, given = _float_layouts(values), _nodes(values)
        pairs = list(zip(layouts, values, strict=True))
        if any(isinstance(c, Node) for value in values for c in components_of(value)):
            return function(*(layout.build(layout.convert(value)) for layout, value in pairs))
        algebras = [family for layout in layouts for family in layout.families]
        graph, layout = _kept_graph(function, algebras, layouts)
        (stored,) = evaluate(graph, *(np.array(own.encode(value)) for own, value in pairs))
        from_python = all(node.weak for node in given)
        return layout.decode(stored) if from_python else layout.held(stored)

    return cast(F, call)


def _over(value: object, scalar: ScalarType) -> object:
    layout = layout_for(families_of(value), scalar)
    if any(isinstance(c, Node) for c in components_of(value)):
        return layout.build(layout.convert(value))
    stored = layout.encode(value)
    return layout.decode(stored) if scalar is FLOAT64 else layout.held(stored)


def in_float64(function: F) -> F:
    """As `gt.floating_point`, but the function computes in float64, whatever its operands hold.

    The result is converted back to the operands' scalar, by its algebra's `rounding` if it has one.

    Args:
        function: A function or a method that takes numbers and elements by position, and returns
            one.

    >>> import numpy as np
    >>> import gentensor as gt
    >>> gt.in_float64(lambda x: (x + 2.0**30) - 2.0**30)(np.float32(1.5))
    np.float32(1.5)
    """
    compute = floating_point(function)

    @functools.wraps(function)
    def call(*values: object) -> object:
        result = compute(*(_over(value, FLOAT64) for value in values))
        return _over(result, max(_float_layouts(values), key=lambda own: own.width).scalar)

    return cast(F, call)


def derivative(
    function: Callable[..., object], x: object, direction: object, /, *others: object
) -> Any:
    """How `function(x, *others)` changes as x moves in a direction, for use inside a method.

    The result is traced, so call this under `@gt.floating_point`, in `chain_rule` or in a function
    that is mapped. For functions of tensors, see `gt.jvp`.

    Args:
        function: A function of numbers and elements.
        x: The point, a real or an element.
        direction: A value of the same algebra.
        *others: Further arguments of the function, which are held constant.

    Raises:
        AlgebraError: If x holds bounds, as an interval does.

    >>> import gentensor as gt
    >>> @gt.floating_point
    ... def slope_of_cube(x):
    ...     return gt.derivative(gt.cube, x, 1)
    >>> slope_of_cube(2.0)
    12.0
    """
    if holds_bounds(families := families_of(x)):
        raise AlgebraError(
            f"the fields of {families[-1].__name__} are bounds, whose derivatives bound nothing; "
            "call the function on dual numbers over it, for which it must define `slope`"
        )
    layouts = _float_layouts([x, *others])
    graph, result = _graph(function, layouts)
    given = zip([layouts[0], *layouts], [direction, x, *others], strict=True)
    tangent, *inputs = [layout.pack(layout.convert(value)) for layout, value in given]
    return result.build(result.unpack(push_forward(graph, inputs, [tangent])[0]))


def absorbing_product(x: object, factor: object, /) -> Any:
    """`x * factor`, except that it is 0 where x is, even for an infinite factor.

    Its gradients are as careful, so it can state a function's derivative at a singular point. The
    result is traced, so call this under `@gt.floating_point` or in a function that is mapped.

    Args:
        x: A real, usually a traced one.
        factor: Another.

    >>> import math
    >>> import gentensor as gt
    >>> product = gt.floating_point(gt.absorbing_product)
    >>> product(0.0, math.inf), product(2.0, 3.0)
    (0.0, 6.0)
    """
    return nodes.apply("times_zero", x, factor)


class _Tensor(Protocol):
    @property
    def algebra(self) -> object: ...
    def numpy(self) -> NDArray[np.number]: ...
    def _inverse_by_solving(self) -> object: ...


def _is_tensor(x: object) -> TypeGuard[_Tensor]:
    return hasattr(x, "_apply_elementwise")


def _scalar_of(x: object) -> ScalarType:
    return layout_of(x.algebra).scalar if _is_tensor(x) else joint_type(_nodes([x]))


def epsilon(x: object, /) -> float:
    """The relative spacing of the floats that x is held in, as a Python float.

    It is known while a method is traced, so a method can choose a tolerance or a number of terms by
    it. Inside a kernel, halves have been widened to float32.

    Args:
        x: A number, an element or a tensor. For a Python number, the floats are float64.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.epsilon(Complex[gt.float32](1, 0)) == 2.0**-23
    True
    """
    return floating(_scalar_of(x)).epsilon


def stored_epsilon(x: object, /) -> float:
    """`gt.epsilon(x)`, or that of a half from which a traced x was computed, if that is larger.

    Use it for how far an input may be off.

    Args:
        x: A number or an element, traced or not.

    >>> import gentensor as gt
    >>> from gentensor.algebras.toolkit import stored_epsilon
    >>> gt.map(stored_epsilon, gt.ones(1, gt.bfloat16)).tolist()
    [0.0078125]
    """
    coarsest, seen = epsilon(x), set()
    pending = [c for c in components_of(x) if isinstance(c, Node)]
    while pending:
        if id(node := pending.pop()) not in seen:
            seen.add(id(node))
            pending += node.args
            coarsest = max(coarsest, node.type.epsilon) if node.type.is_half else coarsest
    return coarsest


def upper_bound(x: object, /, *, if_traced: float) -> float:
    """The largest value of a real number or tensor, to size a loop in a `gt.staged` method.

    Args:
        x: A real number, a traced one, or a real tensor. A tensor is read, which makes a GPU wait,
            and an empty one gives -inf.
        if_traced: The result for a traced x, whose values are not known.

    >>> import gentensor as gt
    >>> gt.upper_bound(gt.tensor([1.0, 3.0]), if_traced=100)
    3.0
    """
    if isinstance(x, Node):
        return if_traced
    if _is_tensor(x):
        return float(np.max(x.numpy(), initial=-np.inf))
    return float(cast(SupportsFloat, x))


def staged(method: F) -> F:
    """Mark a method that is too long for one kernel, so that tensors run it a step at a time.

    When a function such as `gt.exp` or `gt.inverse` is called on a tensor, the method gets the
    tensor itself for `self`. Inside `gt.map` it is traced like any other.

    Args:
        method: It may use only the operators and functions that take both tensors and elements.

    >>> import gentensor as gt
    >>> class Number(gt.VectorSpace):
    ...     value: gt.Scalar
    ...     @gt.staged
    ...     def exp(self):
    ...         print("self is a", type(self).__name__)
    ...         return self
    >>> result = gt.exp(gt.tensor([1.0], Number))
    self is a GenTensor
    """
    method.staged = True  # type: ignore[attr-defined]
    return method


def inverse_by_solving(t: T, /) -> T:
    """Each element's inverse, as the solution of a linear system.

    It serves a `gt.staged` method `inverse` of an algebra that has no short formula for one.

    Args:
        t: A tensor that `gt.linalg.inv` would take, if each element were a matrix of size 1.

    >>> import gentensor as gt
    >>> Split = gt.from_table("Split", [[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    >>> gt.inverse_by_solving(gt.tensor([[0.0, 2.0]], Split)).tolist() == [Split(0, 0.5)]
    True
    """
    if not _is_tensor(t):
        raise AlgebraError(
            f"inverse_by_solving takes a tensor, got {kind_of(t)}; call it in a method that has "
            "the decorator @gt.staged, or make a tensor with gt.tensor"
        )
    return cast(T, t._inverse_by_solving())
