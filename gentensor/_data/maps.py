"""Runs a traced function on tensors, as one kernel, and puts that on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import broadcast_shape
from gentensor._core.operations import Binary
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import saving
from gentensor._engine import memory, tracing
from gentensor._engine.calls import Call, Checks
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._guard.memory import derived
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs.loops import Nest, Shape, broadcast_nest
from gentensor.kernels.runtime.arrays import Form
from gentensor.kernels.runtime.device import Device

_new = tuple.__new__
"""It makes a named tuple in a third of the time that the class itself takes."""


class Mapped(NamedTuple):
    """The step that applied `traced` over `shape`. If its results were summed, it was to `held`."""

    traced: Traced
    wanted: tuple[bool, ...]
    saved: dict[int, Tensor]
    """The operands that the gradient reads, by their numbers."""
    operand_shapes: list[Shape]
    shape: Shape
    held: Shape | None
    device: Device


@lru_cache(maxsize=4096)
def _loops(
    traced: Traced, shape: Shape | None, *operands: Form
) -> tuple[Nest, list[tuple[Form, Layout]]]:
    """The nest and how each result lies, which need not be worked out twice."""
    shapes = [form.shape for form in operands]
    shape = broadcast_shape(*shapes) if shape is None else shape
    results = [(memory.form_for(shape, layout), layout) for layout in traced.outputs]
    return broadcast_nest(shape, *shapes, *[shape] * len(results)), results


def run(
    traced: Traced,
    inputs: Sequence[Tensor],
    shape: Shape | None,
    device: Device,
    checks: Checks | None = None,
) -> list[Tensor]:
    """One kernel forward, and on the tape one backward. By default, the inputs give the shape."""
    nest, results = _loops(traced, shape, *[t._array.form for t in inputs])
    outputs: list[Tensor] = []
    for form, layout in results:
        outputs.append(GenTensor(device.empty(form), layout, device))
    submit(Call(traced.program, nest, inputs, outputs, checks or traced.checks))
    if wanted := tape.wanted(inputs):
        record(traced.name, traced, inputs, outputs, wanted, nest.sizes)
    return outputs


def broadcast(traced: Traced, inputs: Sequence[Tensor]) -> Tensor:
    """The one result of `traced` on tensors that broadcast together."""
    return run(traced, inputs, None, inputs[0]._device)[0]


def of_tensors(function: Callable[..., object], *inputs: Tensor) -> Tensor:
    """The one result of a function that depends on nothing but its operands."""
    return broadcast(tracing.trace_once(function, tuple([t._layout for t in inputs])), inputs)


@derived
def _for_two(
    function: Binary, left: Layout, right: Layout, *forms: Form
) -> tuple[Traced, Nest, Form, Layout] | None:
    """None if the algebras must be looked over at each use."""
    if (traced := tracing.trace_for_good(function, (left, right))) is None:
        return None
    nest, ((form, layout),) = _loops(traced, None, *forms)
    return traced, nest, form, layout


def of_two(function: Binary, a: Tensor, b: Tensor) -> Tensor:
    """`of_tensors` for an operator on one device, with the least Python that it can have."""
    known = _for_two(function, a._layout, b._layout, a._array.form, b._array.form)
    if known is None:
        return of_tensors(function, a, b)
    traced, nest, form, layout = known
    device, inputs = a._device, (a, b)
    result: Tensor = GenTensor(device.empty(form), layout, device)
    submit(_new(Call, (traced.program, nest, inputs, (result,), traced.checks)))
    if wanted := tape.wanted(inputs):
        record(traced.name, traced, inputs, (result,), wanted, nest.sizes)
    return result


def run_into(traced: Traced, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Write the results into tensors of one shape, off the tape."""
    shapes = [t.shape for t in (*inputs, *outputs)]
    nest = broadcast_nest(shapes[-1], *shapes)
    submit(Call(traced.program, nest, inputs, outputs, traced.checks))


def refuse_gradients(inputs: Sequence[object]) -> None:
    """For an operation that gives Python objects, which no gradient can pass through."""
    if tape.wanted([t for t in inputs if isinstance(t, GenTensor)]):
        raise AlgebraError(
            "a tensor of Python objects has no gradient, and an operand requires one; detach() "
            "that operand, or convert the objects with astype(gt.float64)"
        )


def record(
    name: str,
    traced: Traced,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    wanted: tuple[bool, ...],
    shape: Shape,
    held: Shape | None = None,
) -> None:
    floats = traced.float_outputs
    if True not in floats:
        if any(layout.scalar.objects for layout in traced.outputs):
            refuse_gradients(inputs)
        return
    reads = tracing.pullback(traced, wanted, floats).operands
    saved = {n: saving.kept(inputs[n]) for n in reads}
    step = Mapped(traced, wanted, saved, [t.shape for t in inputs], shape, held, outputs[0]._device)
    tape.record(name, inputs, outputs, step, [inputs[n] for n in reads])
