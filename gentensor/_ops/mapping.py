"""`map`, the primitive under all element-wise operations."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias, TypeVar, overload

from gentensor._core import profiling, tape
from gentensor._core.tensor import Data, Element, GenTensor, Other, Tensor
from gentensor._guard import purity
from gentensor._ops import objects, operands, reductions, saving, tracing, views
from gentensor._ops.failures import run_checked
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.device import Array, Device, Form, Launch, form_of, plan
from gentensor.kernels.errors import DeviceError, ShapeError
from gentensor.kernels.loops import Shape, broadcast_nest

R = TypeVar("R")
Compiler: TypeAlias = Literal["numba"] | None


@lru_cache(maxsize=4096)
def _prepared(
    traced: Traced, device: Device, shape: Shape | None, *forms: Form
) -> tuple[Shape, list[Callable[[], Array]], Launch]:
    """The results' shape, a way to make each, and the launch: all that need not be done twice."""
    shapes = [form[0][:-1] for form in forms]
    shape = operands.broadcast_shape(*shapes) if shape is None else shape
    allocators = [device.allocator(shape, layout.slot) for layout in traced.outputs]
    if traced.failures:
        return shape, allocators, partial(run_checked, traced, device)
    nest = broadcast_nest(shape, *shapes, *[shape] * len(allocators))
    forms += tuple(form_of(allocate()) for allocate in allocators)
    return shape, allocators, plan(device, traced.program, nest, forms)


def run(
    traced: Traced, inputs: Sequence[Tensor], shape: Shape | None, device: Device
) -> list[Tensor]:
    """One kernel forward, and on the tape one backward. By default, the inputs give the shape."""
    arrays = [tensor._array for tensor in inputs]
    shape, allocators, launch = _prepared(traced, device, shape, *builtins.map(form_of, arrays))
    outputs: list[Tensor] = []
    for allocate, layout in builtins.zip(allocators, traced.outputs):  # noqa: B905
        arrays.append(allocate())
        outputs.append(GenTensor(arrays[-1], layout, device))
    device.timed(launch, arrays)
    if wanted := tape.wanted(inputs):
        record(traced.name, traced, inputs, outputs, wanted, shape)
    return outputs


def broadcast(traced: Traced, inputs: Sequence[Tensor]) -> Tensor:
    """The one result of `traced` on tensors that broadcast together."""
    return run(traced, inputs, None, inputs[0]._device)[0]


def run_into(traced: Traced, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Write the results into tensors of one shape, which may be inputs but not overlap them."""
    outputs[0]._device.map(traced.program, [tensor._array for tensor in (*inputs, *outputs)])


def record(
    name: str,
    traced: Traced,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    wanted: tuple[bool, ...],
    shape: Shape,
    held: Shape | None = None,
) -> None:
    """Record `traced`, applied over `shape`. If its results were summed, it was to `held`."""
    floats = traced.float_outputs
    if True not in floats:
        if any(layout.scalar.objects for layout in traced.outputs):
            objects.refuse_gradients(inputs)
        return
    reads = tracing.pullback(traced, wanted, floats).operands
    saved = {n: saving.kept(inputs[n]) for n in reads}
    shapes, device = [tensor.shape for tensor in inputs], outputs[0]._device

    def backward(*arrived: Any) -> tape.Gradients:
        cotangents = arrived if held is None else [views.reshape(g, held) for g in arrived]
        how = tracing.pullback(traced, wanted, tuple([g is not None for g in cotangents]))
        known: dict[int, Any] = {**saved, **dict(enumerate(cotangents, len(shapes)))}
        found = {n: known[source] for n, source in how.copies.items()}
        if held is not None:
            found = {n: views.broadcast_to(g, shape) for n, g in found.items()}
        if how.traced is not None:
            results = run(how.traced, [known[n] for n in how.reads], shape, device)
            found.update(builtins.zip(how.computed, results, strict=True))
        return [
            reductions.sum_to(found[n], own) if n in found else None for n, own in enumerate(shapes)
        ]

    tape.record(name, inputs, outputs, backward, [inputs[n] for n in reads])


def _call(function: Callable[..., Any], values: Sequence[Any], trace: Callable[..., Traced]) -> Any:
    device, kinds, present = operands.classify(values)
    traced = trace(function, kinds)
    outputs = run(traced, operands.with_uniforms(traced, present), None, device)
    return tuple(outputs) if traced.returns_tuple else outputs[0]


def apply(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """`map`, for a function that depends on nothing but its operands and so is traced once."""
    return profiling.call(function.__name__, _call, function, values, tracing.trace_once)


def apply_elementwise(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """A function that `gt.elementwise` has decorated. Only gentensor's own stand for methods."""
    if len(values) > 1 and operands.unroundable(values):
        return map(function, *values)
    if not purity.is_constant(function):
        trace = partial(tracing.trace_guarded, promote=True)
        return profiling.call(getattr(function, "__name__", "map"), _call, function, values, trace)
    method = staged_method(values[0], function.__name__) if len(values) == 1 else None
    return method(values[0]) if method else apply(function, values)


def staged_method(t: Any, name: str) -> Callable[..., Any] | None:
    """The method of a tensor's algebra, if it asks to be run on the tensor a step at a time."""
    families = t._layout.families if isinstance(t, GenTensor) else ()
    method = getattr(families[0], name, None) if families else None
    return method if getattr(method, "staged", False) else None


def divide(a: Any, b: Any) -> Any:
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
    f: Callable[..., R], a: Any, b: Any, c: Any, /, *rest: Any, compiler: Compiler = None
) -> GenTensor[R]: ...
@profiling.timed
def map(f: Callable[..., Any], /, *tensors: Any, compiler: Compiler = None) -> Any:
    """`f` applied to the elements of broadcast tensors, as one fused kernel.

    The result's algebra is whatever `f` returns, and a tuple gives a tuple of tensors. An operand
    may also be one number or element. Pass values that change that way: one that `f` merely
    refers to becomes a constant of the kernel, and each new constant means a new compilation.

    With `compiler="numba"`, `f` may loop and branch, but runs on the CPU only and has no gradient.
    For tensors of Python objects, it is simply called on each.
    """
    if not tensors:
        raise TypeError("gt.map needs at least one tensor")
    if compiler == "numba":
        from gentensor._numba.mapping import map_with_numba

        return map_with_numba(f, tensors)
    if compiler is not None:
        raise ValueError(f"compiler must be None or 'numba', got {compiler!r}")
    if any(isinstance(t, GenTensor) and t._layout.scalar.objects for t in tensors):
        return objects.map_objects(f, tensors)
    if constants := operands.unroundable(tensors):

        def with_constants(*given: Any) -> Any:
            rest = iter(given)
            return f(*(x if n in constants else next(rest) for n, x in enumerate(tensors)))

        return map(with_constants, *(x for n, x in enumerate(tensors) if n not in constants))
    return _call(f, tensors, tracing.trace_guarded)


def componentwise(f: Callable[[Any], Any], t: Any, /) -> Any:
    """A function of a real, applied to each component of a tensor or an element."""

    def each(x: Any) -> Any:
        return f(x) if is_real(x) else type(x)(*builtins.map(each, x._values()))

    if not operands.is_single(t) and (t := operands.as_tensor(t))._layout.scalar.objects:
        results = map(f, t.components)
        return views.from_components(results, t._layout.over(results._layout.scalar))
    return each(t) if operands.is_single(t) else map(each, t)


def zip(a: Any, b: Any, f: Callable[[Any, Any], Any]) -> Any:
    """`f` applied to the pairs of elements of two tensors of equal shape."""
    a, b = operands.as_tensors(a, b)
    if a.shape != b.shape:
        raise ShapeError(f"zip needs equal shapes, got {a.shape} and {b.shape}; gt.map broadcasts")
    return map(f, a, b)


def kernel_source(f: Callable[..., Any], /, *algebras: Any, target: str = "cuda") -> str:
    """The kernel of `gt.map(f, ...)` on these algebras: CUDA C++, or LLVM IR for "llvm"."""
    program = tracing.trace(f, tuple(layout_of(algebra) for algebra in algebras)).program
    if target == "cuda":
        from gentensor.kernels.cuda.source import cuda_source

        return cuda_source(program)
    if target == "llvm":
        from gentensor.kernels.cpu.jit import host
        from gentensor.kernels.cpu.map import map_source

        return map_source(program, host())
    raise DeviceError(f"unknown target {target!r}; use 'cuda' or 'llvm'")
