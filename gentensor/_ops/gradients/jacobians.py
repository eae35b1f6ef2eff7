"""Derivatives of functions with many results: `jvp`, `jacobian` and `hessian`.

A backward pass is linear in its cotangents, so its own gradient carries tangents forward. Either
pass then runs on all the rows of an identity matrix at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from gentensor._core.axes import as_shape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, copying, maps, views
from gentensor._data.creation import as_tensor
from gentensor._engine import memory, tracing
from gentensor._engine.recording import Recorder, current, heard_by
from gentensor._ops.gradients import custom, rules
from gentensor._ops.gradients.autograd import check_function, chosen_arguments, require_floats
from gentensor._ops.gradients.cotangents import as_cotangent
from gentensor._ops.gradients.rows import OfRow, for_each_row
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.runtime.arrays import dense_strides
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import FLOAT32

_MIXERS = 0x61C88647, 0x2C1B3C6D
"""Odd multipliers that spread a counter over 32 bits."""


def _scattered(place: Node) -> Node:
    """A float from 1 to 2 that follows no pattern."""
    for mixer in _MIXERS:
        place = ((place ^ (place >> 15)) * mixer) & 0xFFFFFFFF
    return 1 + cast(place >> 9, FLOAT32) * 2.0**-23


@lru_cache(maxsize=256)
def _scattering(layout: Layout) -> tracing.Traced:
    def element(first: list[Node]) -> list[list[Node]]:
        reals = (0 if e.fixed else _scattered(first[0] + n) for n, e in enumerate(layout.entries))
        return [layout.pack(list(map(cast, reals, layout.scalars)))]

    graph = trace(element, memory.INDICES.slot)
    return tracing.of_graph("cotangent", graph, [memory.INDICES], layout)


def _generic_cotangents(results: Sequence[Tensor]) -> list[Tensor]:
    """Cotangents that do not cancel on their way back.

    A rule takes a cotangent of 0 for that of an unused result, and then hides an infinite slope.
    """
    cotangents, start = [], 1
    for t in results:
        width = t._layout.width
        places = memory.counter(t.shape, dense_strides(t.shape, width), t._device, start)
        cotangents += maps.run(_scattering(t._layout), [places], t.shape, t._device)
        start += t.size * width
    return cotangents


def _leaves(result: object) -> list[object]:
    if isinstance(result, tuple):
        return [leaf for item in result for leaf in _leaves(item)]
    return [result]


def _outline(result: object) -> object:
    """Tuples within tuples, with None for whatever else they hold."""
    return _filled(result, lambda: None)


def _filled(outline: object, take: Callable[[], object]) -> object:
    if not isinstance(outline, tuple):
        return take()
    return getattr(outline, "_make", tuple)([_filled(item, take) for item in outline])


class _Linearised:
    """A function that has been run once, with the linear maps that its derivative is."""

    def __init__(self, f: Callable[..., object], inputs: Sequence[Tensor]) -> None:
        def flat(*values: Tensor) -> list[Tensor]:
            result = f(*(t.copy() for t in values))  # f may write.
            self._outline = _outline(result)
            return [as_tensor(leaf).forward() for leaf in _leaves(result)]

        # While anything listens, a compiled function runs as Python. No batch can widen a replay.
        with heard_by(Recorder()) if current.recorder is None else nullcontext():
            self.results, self.back = rules.pullback(flat, *inputs)
        require_floats(self.results)
        self.inputs = inputs

    def like_result(self, leaves: Sequence[object]) -> object:
        """One thing for each result, in the tuples that the function gave."""
        return _filled(self._outline, iter(leaves).__next__)

    def forward(self) -> OfRow:
        """The function from the inputs' tangents to those of the results."""
        with custom.checked_to_be_linear:
            _, transposed = rules.pullback(self.back, *_generic_cotangents(self.results))

        def forward(*tangents: Tensor) -> list[Tensor]:
            with rules.recording(self.back.is_recorded(tangents)):
                return transposed(*tangents)

        return forward


def jvp(f: Callable[..., object], args: object, tangents: object, /) -> tuple[Any, Any]:
    """The value `f(*args)`, and its derivative along `tangents`.

    No `grad` changes, and both can be differentiated again.

    Args:
        f: A function that gives a tensor of floats, or a tuple of them.
        args: A tuple or a list of the arguments, which are tensors of floats or the data for
            them. A tensor by itself is the only argument.
        tangents: A direction for each argument, of that argument's shape and algebra.

    Returns:
        The value and its tangent, which has the value's shape and algebra.

    Raises:
        ValueError: If `f` uses a `custom_gradient` whose backward is not linear in the cotangent,
            or takes the cotangent off the tape.

    >>> import gentensor as gt
    >>> value, tangent = gt.jvp(lambda x, y: x * x * y, (3.0, 2.0), (1.0, 0.0))
    >>> value.item(), tangent.item()
    (18.0, 12.0)
    """
    given, directions = ([x] if isinstance(x, GenTensor) else x for x in (args, tangents))
    if not (isinstance(given, tuple | list) and isinstance(directions, tuple | list)):
        raise TypeError("jvp takes the arguments as a tuple, and their tangents as another")
    if not 0 < len(given) == len(directions):
        raise TypeError(
            f"jvp needs some arguments and a tangent for each, got {len(given)} and "
            f"{len(directions)}"
        )
    inputs = chosen_arguments(given, range(len(given)))
    along = [as_cotangent(t, v, "tangent") for t, v in zip(inputs, directions, strict=True)]
    linear = _Linearised(f, inputs)
    found = [t.copy() for t in linear.forward()(*along)]
    is_recorded = linear.back.is_recorded(())
    values = [t if is_recorded else t.detach() for t in linear.results]
    return linear.like_result(values), linear.like_result(found)


def _real_shapes(tensors: Sequence[Tensor]) -> list[Shape]:
    return [t.detach().components.shape for t in tensors]


def _unit_rows(tensors: Sequence[Tensor]) -> list[Tensor]:
    """An identity matrix with a row for each real of the tensors, cut into a part for each."""
    shapes, parts, start = _real_shapes(tensors), [], 0
    size = sum(map(math.prod, shapes))
    for t, shape in zip(tensors, shapes, strict=True):
        columns = math.prod(shape)
        distances = memory.counter((size, columns), (1, -1), t._device, -start)
        reals = maps.broadcast(_one_at_zero(t._layout.real), [distances])
        parts.append(views.from_components(reals.reshape(size, *shape), t._layout))
        start += columns
    return parts


@lru_cache(maxsize=64)
def _one_at_zero(real: Layout) -> tracing.Traced:
    graph = trace(lambda n: [[cast(n[0] == 0, real.scalar)]], memory.INDICES.slot)
    return tracing.of_graph("identity", graph, [memory.INDICES], real)


def _blocks(linear: OfRow, sources: Sequence[Tensor]) -> list[list[Tensor]]:
    """For each source and each result of a linear map, the reals of (source, result)."""
    found = [t.components for t in for_each_row(linear, _unit_rows(sources))]
    blocks, start = [], 0
    for shape in _real_shapes(sources):
        stop = start + math.prod(shape)
        blocks.append([t[start:stop].reshape(*shape, *t.shape[1:]) for t in found])
        start = stop
    return blocks


def _jacobians(linear: _Linearised) -> list[list[Tensor]]:
    """For each result, one for each input. It takes a row for each real of the smaller side."""
    inputs, results = _real_shapes(linear.inputs), _real_shapes(linear.results)
    has_fewer_inputs = sum(map(math.prod, inputs)) < sum(map(math.prod, results))
    # A backward of the user's own need not be linear, nor have a gradient.
    if not has_fewer_inputs or custom.is_among(linear.back.operations):
        return _blocks(linear.back, linear.results)
    by_input = _blocks(linear.forward(), linear.inputs)
    return [
        [_rotated(row[n], len(shape)) for row, shape in zip(by_input, inputs, strict=True)]
        for n in range(len(results))
    ]


def _rotated(t: Tensor, axes: int) -> Tensor:
    """With its first axes last."""
    return views.permute_dims(t, (*range(axes, t.ndim), *range(axes)))


def _stored_like(block: Tensor, argument: Tensor) -> Tensor:
    return conversion.convert(copying.to(block, argument._device), argument._layout.real)


def jacobian(f: Callable[..., object], /, argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the derivative of each real of f's result by each of its argument.

    It takes a few times the launches of `f` and its gradient, however many entries there are. No
    `grad` changes, and the Jacobian can be differentiated again.

    Args:
        f: A function that gives a tensor of floats, or a tuple of them.
        argnums: The number of the argument to differentiate by, or the numbers of several.

    Returns:
        A function with the arguments of `f`. It gives reals of the argument's scalar, with the axes
        of the result, its components, the argument and its components. An algebra of one component
        gets no axis for that. Several `argnums` give a tuple, and a tuple of results gives one of
        those for each.

    >>> import gentensor as gt
    >>> gt.jacobian(lambda z: z * z)(3 + 1j).tolist()
    [[6.0, -2.0], [2.0, 6.0]]
    """
    check_function(f)
    numbers = as_shape(argnums)

    def derivative(*arguments: object, **options: object) -> object:
        def of_chosen(*values: Tensor) -> object:
            given = dict(zip(numbers, values, strict=True))
            return f(*(given.get(n, x) for n, x in enumerate(arguments)), **options)

        inputs = chosen_arguments(arguments, argnums)
        linear = _Linearised(of_chosen, inputs)
        found = [tuple(map(_stored_like, row, inputs)) for row in _jacobians(linear)]
        is_several = isinstance(argnums, Sequence)
        return linear.like_result([row if is_several else row[0] for row in found])

    return derivative


def hessian(f: Callable[..., object], /, argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the second derivatives of `f`: the Jacobian of its Jacobian.

    Args:
        f: A function that gives a tensor of floats, most often one real, or a tuple of them.
        argnums: The number of the argument to differentiate by, or the numbers of several.

    Returns:
        A function with the arguments of `f`. It gives reals with the axes of a Jacobian, and then
        those of the argument and its components again. Several `argnums` give a tuple of tuples.

    >>> import gentensor as gt
    >>> gt.hessian(lambda x: x[0] ** 2 * x[1])([3.0, 5.0]).tolist()
    [[10.0, 6.0], [6.0, 0.0]]
    """
    return jacobian(jacobian(f, argnums), argnums)
