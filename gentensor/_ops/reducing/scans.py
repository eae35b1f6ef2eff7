"""Folds and running results in a given order, on the `scan` primitive."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.axes import Axes, as_axes
from gentensor._core.operations import Binary
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import assignment, conversion, maps, operands, saving
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32
from gentensor._engine import memory, moving, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import joining, shapes
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import holds, is_neutral
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Nest, Shape, counters
from gentensor.kernels.programs.primitives import Monoid, Scan
from gentensor.kernels.scalar import graph as graphs

_BLOCK = 256
"""An associative scan goes in blocks of this length, side by side, and errors grow as in a tree."""

_FEWEST_BLOCKS = 4
"""A scan of fewer blocks than this goes in order."""

_MOST_TRACES = 3
"""How often a step is traced, each time on the algebra that it last gave, before it is refused."""


class Scanned(NamedTuple):
    """The step that ran `traced` along some inputs."""

    traced: Traced
    inputs: list[Tensor]
    states: tape.SavedOutputs


class EmptyProduct(NamedTuple):
    """The step that multiplied within a tensor of this shape, which has no elements."""

    shape: Shape


@lru_cache(maxsize=1024)
def _nest(shape: Shape, inputs: int, keeps_all: bool) -> Nest:
    *kept, along = counters(len(shape))
    state, sequence = tuple(kept), (along, *kept)
    return Nest(
        (*shape[1:], shape[0]), (state, *[sequence] * inputs, sequence if keeps_all else state)
    )


def _run(step: Traced, initial: Tensor, inputs: Sequence[Tensor], output: Tensor) -> None:
    nest = _nest(inputs[0].shape, len(inputs), output.ndim > initial.ndim)
    submit(Call(Scan(step.graph), nest, (initial, *inputs), (output,)))


def last_state(step: Traced, initial: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """The state after all the steps along the first axis of the inputs, off the tape."""
    result = moving.copied(initial, initial._device)
    _run(step, initial, inputs, result)
    return result


def states(step: Traced, initial: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """`initial`, and the state after each step along the first axis of the inputs."""
    steps, *shape = inputs[0].shape
    result = memory.empty((steps + 1, *shape), initial._layout, initial._device)
    moving.copy_into(memory.part(result, (0,)), initial)
    _run(step, initial, inputs, memory.part(result, (slice(1, None),)))
    if tape.wanted([initial, *inputs]):
        scanned = Scanned(step, [saving.kept(t) for t in inputs], tape.SavedOutputs([result]))
        tape.record(step.name, [initial, *inputs], [result], scanned, [*inputs, result])
        scanned.states.note_origins([result])
    return result


def _step_of(f: Binary, initial: object, t: Tensor) -> Traced:
    """`f`, on a state of the algebra that it settles in."""
    kinds = operands.classify([initial, t])[1]
    for _ in range(_MOST_TRACES):
        step = tracing.trace_guarded(f, kinds)
        if step.outputs == kinds[:1] and not step.returns_tuple:
            return step
        kinds = step.outputs[0], t._layout
    raise AlgebraError(
        f"`{step.name}` must return one element, of the algebra of its first argument"
    )


def _on_objects(f: Binary, initial: object, t: Tensor) -> list[object]:
    return list(itertools.accumulate(t, partial(mapping.map, f), initial=initial))


def _start(initial: object, layout: Layout, t: Tensor) -> Tensor:
    start = memory.empty(t.shape[1:], layout, t._device)
    assignment.assign(start, initial)
    return start


@timed
@in_float32
def fold(f: Binary, t: object, /, axis: Axes = None, initial: object = None) -> Tensor:
    """`f(f(initial, t[0]), t[1])` and so on, from left to right along some axes, by default all.

    Without `initial`, it begins with the first element. `f` is traced, as in `gt.map`.
    """
    t = as_tensor(t)
    t = shapes.flattened(t, as_axes(axis, t.shape))
    if initial is None:
        if not len(t):
            raise ShapeError("a fold of nothing needs an initial value")
        initial, t = t[0], t[1:]
    if t._layout.scalar.objects:
        last = _on_objects(f, initial, t)[-1]
        return _start(last, last._layout if isinstance(last, GenTensor) else t._layout, t)
    step = _step_of(f, initial, t)
    start = _start(initial, step.inputs[0], t)
    if tape.wanted([start, t]):
        return states(step, start, [t])[-1].copy()
    return last_state(step, start, [t])


def _in_order(step: Traced, t: Tensor) -> Tensor:
    t = t if len(t) else conversion.convert(t, step.inputs[0])
    return states(step, conversion.convert(t[0], step.inputs[0]), [t[1:]]) if len(t) else t.copy()


def running(step: Traced, t: Tensor, associative: bool) -> Tensor:
    """The running results along the first axis, of a step that stays in the tensor's algebra."""
    blocks = len(t) // _BLOCK
    if not associative or blocks < _FEWEST_BLOCKS:
        return _in_order(step, t)
    body = t[: blocks * _BLOCK].reshape(blocks, _BLOCK, *t.shape[1:])
    local = shapes.swapaxes(_in_order(step, shapes.swapaxes(body, 0, 1)), 0, 1)
    carried = running(step, local[:, -1], associative)
    later = maps.broadcast(step, [carried[:-1, None], local[1:]])
    tail = maps.broadcast(step, [carried[-1], _in_order(step, t[blocks * _BLOCK :])])
    return joining.concat([local[0], later.reshape((blocks - 1) * _BLOCK, *t.shape[1:]), tail])


@timed
@in_float32
def scan(f: Binary, t: object, /, axis: int = 0) -> Tensor:
    """`t[0]`, `f(t[0], t[1])` and so on: each result of a fold from left to right along an axis."""
    t = shapes.moveaxis(as_tensor(t), operator.index(axis), 0)
    if t._layout.scalar.objects:
        result = joining.stack(_on_objects(f, t[0], t[1:])) if len(t) else t.forward()
    else:
        result = _in_order(_step_of(f, t, t), t)
    return shapes.moveaxis(result, 0, axis)


def _operation(function: Binary, t: Tensor) -> tuple[Traced, Tensor]:
    """`+` or `*` within one algebra, with small integers widened as for a sum."""
    t = conversion.convert(t, reductions.with_wide_integers(t._layout))
    step = tracing.trace_once(function, (t._layout, t._layout))
    if step.outputs != (t._layout,):
        raise AlgebraError(f"`{step.name}` must keep to {t._layout}, got {step.outputs[0]}")
    return step, t


def _obeys(law: laws.Laws, layout: Layout) -> bool:
    return not layout.scalar.objects and holds(law, layout)


def _cumulative(function: Binary, law: laws.Laws, t: object, axis: int | None) -> Tensor:
    t, axis = operands.along(t, axis)
    step, t = _operation(function, shapes.moveaxis(t, axis, 0))
    result = shapes.moveaxis(running(step, t, _obeys(law, t._layout)), 0, axis)
    return result.copy() if result.requires_grad else result  # The tape has saved the other.


@timed
@in_float32
def cumsum(t: Data[Element], /, axis: int | None = None) -> GenTensor[Element]:
    """The running sums along an axis, or along the flattened tensor."""
    return _cumulative(operator.add, laws.associative_addition, t, axis)


@timed
@in_float32
def cumprod(t: Data[Element], /, axis: int | None = None) -> GenTensor[Element]:
    """The running products along an axis, or along the flattened tensor. Later factors go right."""
    return _cumulative(operator.mul, laws.associative_multiplication, t, axis)


@timed
@in_float32
def prod(t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False) -> GenTensor[Element]:
    """The product over `axis`, with the factors in order. That of nothing is the algebra's one.

    Factors are grouped as a tree only if the product is known to be associative.
    """
    step, t = _operation(operator.mul, as_tensor(t))
    axes, layout = as_axes(axis, t.shape), t._layout
    associative = _obeys(laws.associative_multiplication, layout)
    if t.size and (tape.wanted([t]) or not is_neutral(layout, "one")):
        result = running(step, shapes.flattened(t, axes), associative)[-1].copy()
    else:
        one = graphs.trace(lambda: [layout.identity("one")])
        monoid = Monoid(
            step.graph, one, associative, _obeys(laws.commutative_multiplication, layout)
        )
        result = reductions.reduced(t, axes, monoid)
        if tape.wanted([t]):
            tape.record("prod", [t], [result], EmptyProduct(t.shape))
    return reductions.kept(result, t, axes, keepdims)
