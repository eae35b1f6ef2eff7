"""`map`, the primitive under all element-wise operations."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from gentensor._core import profiling, tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import objects, operands, reductions, tracing, views
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import layout_for, layout_of, plain_vector
from gentensor.kernels.device import Device
from gentensor.kernels.errors import DeviceError, ShapeError
from gentensor.kernels.loops import Nest, Shape, broadcast_access, counters
from gentensor.kernels.scalars import BOOL


@lru_cache(maxsize=4096)
def broadcast_nest(shape: Shape, *shapes: Shape) -> Nest:
    """A loop for each axis of `shape`, over arrays that broadcast to it."""
    indices = counters(len(shape))
    return Nest(shape, tuple(broadcast_access(own, indices) for own in shapes))


def run(traced: Traced, inputs: Sequence[Tensor], shape: Shape, device: Device) -> list[Tensor]:
    """One kernel forward, and on the tape one kernel backward."""
    outputs: list[Tensor] = [
        GenTensor(device.empty(shape, layout.slot), layout, device) for layout in traced.outputs
    ]
    if traced.failures:
        _run_checked(traced, inputs, outputs)
    else:
        run_into(traced, inputs, outputs)
    record(traced.name, traced, inputs, outputs, lambda cotangents: cotangents, shape)
    return outputs


def _run_checked(traced: Traced, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    layout, device = layout_for((plain_vector(len(traced.failures)),), BOOL), outputs[0]._device
    flags: Tensor = GenTensor(device.empty(outputs[0].shape, layout.slot), layout, device)
    run_into(traced, inputs, [*outputs, flags])
    for *index, number in np.argwhere(device.download(flags._array))[:1].tolist():
        error, message = traced.failures[number]
        raise error(f"{message} (at index {tuple(index)})" if index else message)


def broadcast(traced: Traced, inputs: Sequence[Tensor]) -> Tensor:
    """The one result of `traced` on tensors that broadcast together."""
    shape = operands.broadcast_shape(*[tensor.shape for tensor in inputs])
    return run(traced, inputs, shape, inputs[0]._device)[0]


def run_into(traced: Traced, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Write the results into tensors of one shape, which may be inputs but not overlap them."""
    arrays = [tensor._array for tensor in (*inputs, *outputs)]
    shapes = [array.shape[:-1] for array in arrays]
    outputs[0]._device.run(traced.program, broadcast_nest(shapes[-1], *shapes), arrays)


def record(
    name: str,
    traced: Traced,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    spread: Callable[[tape.Gradients], tape.Gradients],
    shape: Shape,
) -> None:
    """Record `traced`, applied over `shape`. `spread` makes cotangents broadcast to that shape."""
    wanted = tape.wanted(inputs)
    floats = tuple([layout.scalar.is_float for layout in traced.outputs])
    if wanted is None or True not in floats:
        return
    reads = tracing.pullback(traced, wanted, floats).reads
    saved = {n: inputs[n] for n in reads if n < len(inputs)}
    shapes, device = [tensor.shape for tensor in inputs], outputs[0]._device

    def backward(*arrived: Tensor | None) -> tape.Gradients:
        cotangents = spread(arrived)
        plan = tracing.pullback(traced, wanted, tuple([g is not None for g in cotangents]))
        known: dict[int, Any] = {**saved, **dict(enumerate(cotangents, len(shapes)))}
        found = {n: views.broadcast_to(known[source], shape) for n, source in plan.copies.items()}
        if plan.traced is not None:
            results = run(plan.traced, [known[n] for n in plan.reads], shape, device)
            found.update(builtins.zip(plan.computed, results, strict=True))
        return [
            reductions.sum_to(found[n], own) if n in found else None for n, own in enumerate(shapes)
        ]

    tape.record(name, inputs, outputs, backward, list(saved.values()))


def _call(function: Callable[..., Any], values: Sequence[Any], trace: Callable[..., Traced]) -> Any:
    device = operands.device_of(values)
    kinds, present = operands.classify(values, device)
    traced = trace(function, kinds)
    inputs = operands.with_uniforms(traced, present)
    shape = operands.broadcast_shape(*[tensor.shape for tensor in inputs])
    outputs = run(traced, inputs, shape, device)
    return tuple(outputs) if traced.returns_tuple else outputs[0]


def apply(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """`map`, for a function that depends on nothing but its operands and so is traced once."""
    return profiling.call(function.__name__, _call, function, values, tracing.trace_once)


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


@profiling.timed
def map(f: Callable[..., Any], /, *tensors: Any, compiler: Literal["numba"] | None = None) -> Any:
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
    return _call(f, tensors, tracing.trace)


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


@lru_cache(maxsize=64)
def _power_function(exponent: int) -> Callable[[Any], Any]:
    def power(x: Any) -> Any:
        return x**exponent

    return power


def power(t: Tensor, exponent: Any) -> Any:
    if method := staged_method(t, "__pow__"):
        return method(t, exponent)
    if isinstance(exponent, int | np.integer):
        return apply(_power_function(int(exponent)), (t,))
    return apply(operator.pow, (t, exponent))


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
