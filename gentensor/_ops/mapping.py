"""`map`, the primitive under all element-wise operations."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import operands, reductions, tracing, views
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.device import Device
from gentensor.kernels.errors import AlgebraError, DeviceError, ShapeError
from gentensor.kernels.loops import Nest, Shape, broadcast_access, counters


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
    run_into(traced, inputs, outputs)
    record(traced, inputs, outputs, lambda cotangents: cotangents, shape)
    return outputs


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

    tape.record(traced.name, inputs, outputs, backward, list(saved.values()))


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
    return _call(function, values, tracing.trace_once)


def map(f: Callable[..., Any], /, *tensors: Any) -> Any:
    """`f` applied to the elements of broadcast tensors, as one fused kernel.

    The result's algebra is whatever `f` returns, and a tuple gives a tuple of tensors. An operand
    may also be one number or element. Pass values that change that way: one that `f` merely
    refers to becomes a constant of the kernel, and each new constant means a new compilation.
    """
    if not tensors:
        raise TypeError("gt.map needs at least one tensor")
    return _call(f, tensors, tracing.trace)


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


def power(t: Tensor, exponent: int) -> Tensor:
    if not hasattr(exponent, "__index__"):
        raise AlgebraError(f"an exponent must be an integer, got {exponent!r}; see also gt.sqrt")
    return apply(_power_function(operator.index(exponent)), (t,))  # type: ignore[no-any-return]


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
