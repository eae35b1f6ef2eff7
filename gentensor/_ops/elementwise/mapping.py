"""`gt.map`, and the element-wise operations that are a function handed to it."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar, cast, overload

from gentensor._core import profiling
from gentensor._core.operations import Binary, Unary
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor, Other, Tensor
from gentensor._data import maps, operands, singles, views
from gentensor._data.creation import as_tensor, as_tensors
from gentensor._data.halves import in_float32
from gentensor._engine import tracing
from gentensor._engine.recording import reads_values
from gentensor._engine.tracing import Traced
from gentensor._guard import purity
from gentensor._ops.elementwise.on_objects import map_objects
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import DeviceError, ShapeError

R = TypeVar("R")
Compiler: TypeAlias = Literal["numba"] | None
OtherCompiler: TypeAlias = Callable[[Callable[..., object], Sequence[object]], object]

other_compilers: dict[str, OtherCompiler] = {}
"""What maps a function that cannot be traced. A layer above this one fills it."""


def _call(
    function: Callable[..., object], values: Sequence[object], trace: Callable[..., Traced]
) -> Any:
    device, kinds, present = operands.classify(values)
    traced = trace(function, kinds)
    outputs = maps.run(traced, singles.with_uniforms(traced, present), None, device)
    return tuple(outputs) if traced.returns_tuple else outputs[0]


def apply(function: Callable[..., object], values: Sequence[object]) -> Tensor:
    """`map`, for a function that depends on nothing but its operands and so is traced once."""
    result: Tensor = profiling.call(function.__name__, _call, function, values, tracing.trace_once)
    return result


def apply_for_several(
    function: Callable[..., tuple[object, ...]], values: Sequence[object]
) -> tuple[Tensor, ...]:
    """`apply`, for a function that returns a tuple."""
    return cast("tuple[Tensor, ...]", apply(function, values))


def apply_elementwise(function: Callable[..., object], values: Sequence[object]) -> object:
    """A function that `gt.elementwise` has decorated. Only gentensor's own stand for methods."""
    if len(values) > 1 and operands.unroundable(values):
        return map(function, *values)
    if not purity.is_constant(function):
        trace = partial(tracing.trace_guarded, promote=True)
        return profiling.call(getattr(function, "__name__", "map"), _call, function, values, trace)
    method = staged_method(values[0], function.__name__) if len(values) == 1 else None
    return method(values[0]) if method else apply(function, values)


def staged_method(t: object, name: str) -> Callable[..., Tensor] | None:
    """The method of a tensor's algebra, if it asks to be run on the tensor a step at a time."""
    families = t._layout.families if isinstance(t, GenTensor) else ()
    method = getattr(families[0], name, None) if families else None
    return reads_values(in_float32(method)) if method and hasattr(method, "staged") else None


def divide(a: Any, b: Any) -> Tensor:
    layout = (a if isinstance(a, GenTensor) else b)._layout
    if layout.scalar.is_integer and layout.is_vector_space:  # The number need not fit the scalar.
        a, b = (float(x) if type(x) is int else x for x in (a, b))
    inverse = staged_method(b, "inverse")
    return a * inverse(b) if inverse else apply(operator.truediv, (a, b))


@overload
def map(
    f: Callable[[Element], R], a: Data[Element], /, *, compiler: Compiler = None
) -> GenTensor[R]: ...
@overload
def map(
    f: Callable[[Element, Other], R],
    a: Data[Element],
    b: Data[Other],
    /,
    *,
    compiler: Compiler = None,
) -> GenTensor[R]: ...
@overload
def map(
    f: Callable[..., R],
    a: object,
    b: object,
    c: object,
    /,
    *rest: object,
    compiler: Compiler = None,
) -> GenTensor[R]: ...
@profiling.timed
def map(f: Callable[..., object], /, *tensors: object, compiler: Compiler = None) -> object:
    """A function applied to the elements of some tensors, as one fused kernel.

    `f` is traced: it runs on values that stand for every element at once. So it may use operators,
    fields and gentensor's functions, but not `if`, `math` or NumPy on those values. Its gradient is
    derived from the trace. For tensors of Python objects, `f` is simply called on each element.

    Args:
        f: A function of one element from each operand.
        *tensors: The operands, which broadcast together. One may also be a number or an element.
            Pass numbers that change in this way, since one that `f` merely refers to is a constant
            of the kernel, and each new constant compiles a new kernel.
        compiler: With "numba", `f` may loop and branch, but it runs only on the CPU and has no
            gradient.

    Returns:
        A tensor of whatever algebra `f` returns, or a tuple of tensors if it returns a tuple.

    Raises:
        TraceError: If `f` does what a kernel cannot, such as an `if` on an element.

    >>> import gentensor as gt
    >>> def limit(z, most):
    ...     return gt.where(abs(z) > most, z * (most / abs(z)), z)
    >>> gt.map(limit, [6 + 8j, 1j], 5.0)
    GenTensor([(3., 4.), (0., 1.)], Complex[float64])
    """
    if not callable(f):
        raise TypeError("gt.map takes the function first, and then the tensors")
    if not tensors:
        raise TypeError("gt.map needs at least one tensor")
    if compiler == "numba":
        return in_float32(other_compilers[compiler])(f, tensors)
    if compiler is not None:
        raise ValueError(f"compiler must be None or 'numba', got {compiler!r}")
    if any(isinstance(t, GenTensor) and t._layout.scalar.objects for t in tensors):
        return map_objects(f, tensors)
    if constants := operands.unroundable(tensors):

        def with_constants(*given: Value) -> object:
            rest = iter(given)
            return f(*(x if n in constants else next(rest) for n, x in enumerate(tensors)))

        return map(with_constants, *(x for n, x in enumerate(tensors) if n not in constants))
    return _call(f, tensors, tracing.trace_guarded)


def componentwise(f: Unary, t: object, /) -> Any:
    """A function of a real number, applied to each component of a tensor or an element.

    Args:
        f: A function from a real to a real. For a tensor it is traced, as in `gt.map`.
        t: A tensor, data for one, or one element. The result is of the same algebra.

    >>> import gentensor as gt
    >>> gt.componentwise(lambda x: x * x, [2 + 3j])
    GenTensor([(4., 9.)], Complex[float64])
    """

    def each(x: Any) -> object:
        return f(x) if is_real(x) else x.from_components(*builtins.map(each, x._values()))

    if singles.is_single(t):
        return each(t)
    t = as_tensor(t)
    if t._layout.scalar.objects:
        results = map(f, t.components)
        return views.from_components(results, t._layout.over(results._layout.scalar))
    return map(each, t)


def zip(a: object, b: object, f: Binary) -> Any:
    """A function applied to the pairs of elements of two tensors, which must have one shape.

    It is `gt.map(f, a, b)` without broadcasting.

    Args:
        a: A tensor, or data for one.
        b: Another, of the same shape.
        f: A function of an element of `a` and one of `b`, which is traced.

    Raises:
        ShapeError: If the shapes differ.

    >>> import gentensor as gt
    >>> gt.zip([1j, 2j], [1.0, 3.0], lambda z, r: z * r)
    GenTensor([(0., 1.), (0., 6.)], Complex[float64])
    """
    a, b = as_tensors(a, b)
    if a.shape != b.shape:
        raise ShapeError(f"zip needs equal shapes, got {a.shape} and {b.shape}; gt.map broadcasts")
    return map(f, a, b)


def kernel_source(f: Callable[..., object], /, *algebras: AlgebraOf, target: str = "cuda") -> str:
    """The source of the kernel that `gt.map(f, ...)` would run. It needs no GPU.

    Args:
        f: A function of elements.
        *algebras: The algebra or the scalar of each of its arguments.
        target: "cuda" for CUDA C++, or "llvm" for the CPU's LLVM IR.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> "__global__" in gt.kernel_source(lambda a, b: a * b, Quaternion, Quaternion)
    True
    """
    program = tracing.trace(f, tuple(layout_of(algebra) for algebra in algebras)).program
    if target == "cuda":
        from gentensor.kernels.cuda.source import cuda_source

        return cuda_source(program)
    if target == "llvm":
        from gentensor.kernels.cpu.jit import host
        from gentensor.kernels.cpu.map import map_source

        return map_source(program, host())
    raise DeviceError(f"unknown target {target!r}; use 'cuda' or 'llvm'")
