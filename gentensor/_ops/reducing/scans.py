"""Folds and running results in a given order, on the `scan` primitive."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, overload

from gentensor._core import tape
from gentensor._core.axes import Axes, as_axes
from gentensor._core.operations import Binary
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import assignment, conversion, maps, operands
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32
from gentensor._engine import memory, moving, tracing
from gentensor._engine.tracing import Traced
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions, scanning, states
from gentensor._ops.shaping import joining, shapes
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.kinship import fits
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import holds, is_neutral
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.programs.primitives import Monoid
from gentensor.kernels.scalar import graph as graphs

_BLOCK = 256
"""An associative scan goes in blocks of this length, side by side, and errors grow as in a tree."""

_FEWEST_BLOCKS = 4
"""A scan of fewer blocks than this goes in order."""


class EmptyProduct(NamedTuple):
    """The step that multiplied within a tensor of this shape, which has no elements."""

    shape: Shape


def _filled(value: object, layout: Layout, t: Tensor) -> Tensor:
    """A member of a state, for the sequences along the first axis of t."""
    member = memory.empty(t.shape[1:], layout, t._device)
    assignment.assign(member, value)
    return member


def _first_state(start: states.Start, t: Tensor) -> list[Tensor]:
    pairs = zip(start.members, start.step.outputs, strict=True)
    return [_filled(value, layout, t) for value, layout in pairs]


def _on_objects(f: Binary, initial: object, t: Tensor) -> list[Sequence[object]]:
    """The members of each state, beginning with the initial one."""
    if not isinstance(initial, tuple):
        return [[x] for x in itertools.accumulate(t, partial(mapping.map, f), initial=initial)]
    step = states.on_members(f, initial)
    found: list[Sequence[object]] = [initial]
    for x in t:
        found.append(tuple(mapping.map(step, *found[-1], x)) if x.size else initial)
    return found


def _of_objects(value: object, t: Tensor) -> Tensor:
    return _filled(value, value._layout if isinstance(value, GenTensor) else t._layout, t)


@overload
def fold(f: Binary, t: object, /, axis: Axes, initial: tuple[object, ...]) -> Any: ...
@overload
def fold(f: Binary, t: object, /, *, axis: Axes = None, initial: tuple[object, ...]) -> Any: ...
@overload
def fold(f: Binary, t: object, /, axis: Axes = None, initial: object = None) -> Tensor: ...
@timed
@in_float32
def fold(f: Binary, t: object, /, axis: Axes = None, initial: object = None) -> object:
    """`f(f(initial, t[0]), t[1])` and so on, from left to right along some axes.

    Args:
        f: Gives the next state from a state and an element. It is traced, as in `gt.map`.
        t: The elements.
        axis: The axes to go along, in C order. By default it is all of them.
        initial: The first state, which broadcasts to the other axes. Without it, the first element
            is that. It may be a tuple, whose members may differ in their algebras and scalars.

    Returns:
        The last state, which for a tuple is a tuple of tensors.

    >>> import gentensor as gt
    >>> total, count = gt.fold(lambda s, x: (s[0] + x, s[1] + 1), [0.5, 2.0], initial=(0, 0))
    >>> total.item(), count.item()
    (2.5, 2)
    """
    t = as_tensor(t)
    t = shapes.flattened(t, as_axes(axis, t.shape))
    if initial is None:
        if not len(t):
            raise ShapeError("a fold of nothing needs an initial value")
        initial, t = t[0], t[1:]
    if t._layout.scalar.objects:
        last = [_of_objects(member, t) for member in _on_objects(f, initial, t)[-1]]
        return states.packed(initial, last) if isinstance(initial, tuple) else last[0]
    start = states.start_of(f, initial, t)
    first = _first_state(start, t)
    if tape.wanted([*first, t]):
        last = [member[-1].copy() for member in scanning.states(start.step, first, [t])]
    else:
        last = scanning.last_state(start.step, first, [t])
    return states.packed(initial, last) if start.is_tuple else last[0]


def _in_order(step: Traced, t: Tensor) -> Tensor:
    if not len(t):
        return conversion.convert(t, step.inputs[0]).copy()
    return scanning.states(step, [conversion.convert(t[0], step.inputs[0])], [t[1:]])[0]


def _in_place(step: Traced, t: Tensor, blocks: int) -> Tensor:
    """`running` in blocks, off the tape: two passes, with no memory but the result's."""
    end, result = blocks * _BLOCK, memory.empty(t.shape, t._layout, t._device)
    given, local = (x[:end].reshape(blocks, _BLOCK, *t.shape[1:]) for x in (t, result))
    pieces = [(shapes.swapaxes(given, 0, 1), shapes.swapaxes(local, 0, 1)), (t[end:], result[end:])]
    for source, target in pieces if end < len(t) else pieces[:1]:
        moving.copy_into(target[0], source[0])
        scanning.run_into(step, [source[0]], [source[1:]], [target[1:]])
    carried = running(step, local[:, -1], associative=True)
    maps.run_into(step, [carried[:-1, None], local[1:]], [local[1:]])
    maps.run_into(step, [carried[-1], result[end:]], [result[end:]])
    return result


def running(step: Traced, t: Tensor, associative: bool) -> Tensor:
    """The running results along the first axis, of a step that stays in the tensor's algebra."""
    blocks = len(t) // _BLOCK
    if not associative or blocks < _FEWEST_BLOCKS:
        return _in_order(step, t)
    if not tape.wanted([t]):
        return _in_place(step, t, blocks)
    body = t[: blocks * _BLOCK].reshape(blocks, _BLOCK, *t.shape[1:])
    local = shapes.swapaxes(_in_order(step, shapes.swapaxes(body, 0, 1)), 0, 1)
    carried = running(step, local[:, -1], associative)
    later = maps.broadcast(step, [carried[:-1, None], local[1:]])
    tail = maps.broadcast(step, [carried[-1], _in_order(step, t[blocks * _BLOCK :])])
    return joining.concat([local[0], later.reshape((blocks - 1) * _BLOCK, *t.shape[1:]), tail])


def _after_each(f: Binary, initial: object, t: Tensor) -> tuple[list[Tensor], bool]:
    """Each member after each element, and whether the state is a tuple."""
    if not t._layout.scalar.objects:
        start = states.start_of(f, initial, t)
        found = scanning.states(start.step, _first_state(start, t), [t])
        return [member[1:] for member in found], start.is_tuple
    first, *later = _on_objects(f, initial, t)
    rows = [[_of_objects(member, t) for member in state] for state in later or [first]]
    members = [joining.stack(list(column))[: len(t)] for column in zip(*rows, strict=True)]
    return members, isinstance(initial, tuple)


@overload
def scan(f: Binary, t: object, /, axis: int, initial: tuple[object, ...]) -> Any: ...
@overload
def scan(f: Binary, t: object, /, *, axis: int = 0, initial: tuple[object, ...]) -> Any: ...
@overload
def scan(f: Binary, t: object, /, axis: int = 0, initial: object = None) -> Tensor: ...
@timed
@in_float32
def scan(f: Binary, t: object, /, axis: int = 0, initial: object = None) -> object:
    """`t[0]`, `f(t[0], t[1])` and so on: each result of a fold from left to right along an axis.

    Args:
        f: Gives the next state from a state and an element. It is traced, as in `gt.map`.
        t: The elements.
        axis: The axis to go along.
        initial: The state before the first element, as in `gt.fold`. It is no part of the result,
            which then begins with `f(initial, t[0])`.

    Returns:
        The states, in the shape of `t`. For a state that is a tuple, it is a tuple of tensors.

    >>> import gentensor as gt
    >>> gt.scan(lambda average, x: (average + x) / 2, [4.0, 8.0], initial=0.0).tolist()
    [2.0, 5.0]
    """
    t = shapes.moveaxis(as_tensor(t), operator.index(axis), 0)
    if initial is not None:
        members, is_tuple = _after_each(f, initial, t)
        results = [shapes.moveaxis(member, 0, axis) for member in members]
        return states.packed(initial, results) if is_tuple else results[0]
    if not t._layout.scalar.objects:
        result = _in_order(states.step_of(f, t, t), t)
    elif len(t):
        result = joining.stack([member for (member,) in _on_objects(f, t[0], t[1:])])
    else:
        result = t.forward()
    return shapes.moveaxis(result, 0, axis)


def _operation(function: Binary, t: Tensor) -> tuple[Traced, Tensor]:
    """`+` or `*` within one algebra. Small integers widen as for a sum, and subspaces as needed."""
    if function is operator.mul:
        t = conversion.to_closed(t, with_one=not t.size)
    t = conversion.convert(t, reductions.with_wide_integers(t._layout))
    step = tracing.trace_once(function, (t._layout, t._layout))
    if not t._layout.scalar.objects:  # To try the laws of so large a step would take minutes.
        graphs.check_length(step.graph.steps)
    found = step.outputs[0]
    if found.families != t._layout.families and fits(found.families, t._layout.families):
        step = tracing.then(step, tracing.trace_once(conversion.converter(t._layout), (found,)))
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
    """The running sums `t[0]`, `t[0] + t[1]` and so on, by the algebra's own `+`.

    Args:
        t: A tensor, or data for one.
        axis: The axis to go along. The default flattens the tensor.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.cumsum(gt.tensor([3.0, 5.0, 1.0], MinPlus))  # the least so far
    GenTensor([3., 3., 1.], MinPlus[float64])
    """
    return _cumulative(operator.add, laws.associative_addition, t, axis)


@timed
@in_float32
def cumprod(t: Data[Element], /, axis: int | None = None) -> GenTensor[Element]:
    """The running products `t[0]`, `t[0] * t[1]` and so on, with later factors on the right.

    Args:
        t: A tensor, or data for one.
        axis: The axis to go along. The default flattens the tensor.

    >>> import gentensor as gt
    >>> gt.cumprod([1 + 1j, 1 + 1j, 2])
    GenTensor([(1., 1.), (0., 2.), (0., 4.)], Complex[float64])
    """
    return _cumulative(operator.mul, laws.associative_multiplication, t, axis)


@timed
@in_float32
def prod(t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False) -> GenTensor[Element]:
    """The product over some axes, with the factors in order. An empty product is the algebra's one.

    Factors are grouped as a tree only if the product is known to be associative.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> ijk = gt.tensor([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], Quaternion)
    >>> gt.prod(ijk).w.item()
    -1.0
    """
    step, t = _operation(operator.mul, as_tensor(t))
    axes, layout = as_axes(axis, t.shape), t._layout
    associative = _obeys(laws.associative_multiplication, layout)
    has_one = all(family.one is not None for family in layout.families)
    if t.size and (tape.wanted([t]) or not (has_one and is_neutral(layout, "one"))):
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
