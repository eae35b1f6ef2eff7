"""Tensors that are made from their indices, and those made like another."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import SupportsIndex, TypedDict, Unpack

import numpy as np

from gentensor._core.axes import as_shape
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._data import conversion, creation, filling, halves, host_data, views
from gentensor._data.copying import device_of
from gentensor._data.creation import alike, as_tensor
from gentensor._engine import memory, moving
from gentensor._engine.recording import reads_values
from gentensor._ops.elementwise import mapping
from gentensor._ops.shaping import exact_indices, index_functions
from gentensor.algebras import protocol as elements
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import layout_for, layout_of, parse
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Shape, check_size
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT64, exact, floating


def counting(count: int, device: Device) -> Tensor:
    """0 to count - 1 as a counter, which takes no memory, and which only a map can read."""
    check_size((count,), memory.INDICES.slot.nbytes)
    return memory.counter((count,), (1,), device)


def from_diagonal(shape: Shape, k: int, device: Device) -> Tensor:
    """How far each element of a matrix is above diagonal k, as a counter."""
    rows, columns = shape
    return memory.counter(shape, (-1, 1), device, -max(-rows, min(operator.index(k), columns)))


def indices(count: int, device: Device) -> Tensor:
    """0 to count - 1, as int64."""
    return moving.copied(counting(count, device), device)


def positions(t: Tensor, axis: int) -> Tensor:
    """The indices along one axis, shaped to broadcast against the tensor."""
    return indices(t.shape[axis], t._device).reshape(-1, *[1] * (t.ndim - 1 - axis % t.ndim))


def _count(name: str, value: SupportsIndex) -> int:
    if operator.index(value) < 0:
        raise ShapeError(f"{name} cannot be negative, got {value}")
    return operator.index(value)


class _Placement(TypedDict, total=False):
    """The options of `gt.full`, `gt.zeros` and `gt.ones`."""

    device: str | Device | None
    requires_grad: bool


def _beside(t: Tensor, options: _Placement) -> _Placement:
    return {"device": t._device, **options}


def full_like(
    t: object, /, value: object, algebra: AlgebraOf = None, **options: Unpack[_Placement]
) -> Tensor:
    """A tensor with the shape of another, in which every element is `value`.

    Args:
        t: The tensor whose shape is taken.
        value: An element, or a real number that embeds in the algebra.
        algebra: The algebra of the result. The default is that of `t`.
        **options: `device`, which defaults to that of `t`, and `requires_grad`.

    >>> import gentensor as gt
    >>> gt.full_like([1j, 2j], 3.0)
    GenTensor([(3., 0.), (3., 0.)], Complex[float64])
    """
    t = as_tensor(t)
    return filling.full(t.shape, value, algebra or t.algebra, **_beside(t, options))


def zeros_like(t: object, /, algebra: AlgebraOf = None, **options: Unpack[_Placement]) -> Tensor:
    """A tensor with the shape of another, filled with the algebra's zero.

    Args:
        t: The tensor whose shape is taken.
        algebra: The algebra of the result. The default is that of `t`.
        **options: `device`, which defaults to that of `t`, and `requires_grad`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.zeros_like(gt.tensor([1.0, 2.0], MinPlus))
    GenTensor([inf, inf], MinPlus[float64])
    """
    t = as_tensor(t)
    return filling.zeros(t.shape, algebra or t.algebra, **_beside(t, options))


def ones_like(t: object, /, algebra: AlgebraOf = None, **options: Unpack[_Placement]) -> Tensor:
    """A tensor with the shape of another, filled with the algebra's one.

    Args:
        t: The tensor whose shape is taken.
        algebra: The algebra of the result. The default is that of `t`.
        **options: `device`, which defaults to that of `t`, and `requires_grad`.

    >>> import gentensor as gt
    >>> gt.ones_like([1j, 2j])
    GenTensor([(1., 0.), (1., 0.)], Complex[float64])
    """
    t = as_tensor(t)
    return filling.ones(t.shape, algebra or t.algebra, **_beside(t, options))


def indicator(condition: Tensor, algebra: AlgebraOf) -> Tensor:
    """The algebra's one where a condition holds, and else its zero."""
    one, zero = (
        make((), algebra, device=condition._device) for make in (filling.ones, filling.zeros)
    )
    chosen: Tensor = where(condition, one, zero)
    return chosen


@timed
def eye(
    n: int,
    m: SupportsIndex | AlgebraOf = None,
    /,
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    k: int = 0,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """The matrix with the algebra's one on a diagonal, and its zero elsewhere.

    Args:
        n: The number of rows.
        m: The number of columns, by default `n`. The algebra may stand here instead.
        algebra: An algebra or a scalar. An algebra without a scalar is over float64.
        k: The diagonal. 0 is the main one, and positive ones are above it.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.eye(2, MinPlus).value.tolist()
    [[0.0, inf], [inf, 0.0]]
    """
    if m is not None and (isinstance(m, type) or not hasattr(m, "__index__")):
        m, algebra = None, m
    shape = _count("a size", n), _count("a size", n if m is None else m)
    check_size(shape, 1)
    result = indicator(from_diagonal(shape, k, find_device(device)) == 0, algebra)
    result.requires_grad = requires_grad
    return result


@lru_cache(maxsize=256)
def _label_check(classes: int) -> Callable[[Node, Node], Node]:
    def one_hot(label: Node, is_inside: Node) -> Node:  # A late error gives this name.
        message = f"a label must be from 0 to {classes - 1}"
        checked: Node = elements.require(label, is_inside, message, IndexError)
        return checked

    return one_hot


def one_hot(labels: object, /, classes: int, algebra: AlgebraOf = np.float64) -> Tensor:
    """For each label, a vector with the algebra's one at that index and its zero elsewhere.

    Args:
        labels: Integers from 0 to `classes - 1`, of any shape.
        classes: The length of the vectors, which lie on a new last axis.
        algebra: An algebra or a scalar. An algebra without a scalar is over float64.

    Raises:
        IndexError: If a label is out of bounds.

    >>> import gentensor as gt
    >>> gt.one_hot([2, 0], 3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    labels = as_tensor(labels)
    if labels.size and (labels._layout.families or not labels._layout.scalar.is_integer):
        raise AlgebraError(f"labels must be integers, got {labels._layout}")
    classes = _count("classes", classes)
    labels = mapping.apply(_label_check(classes), (labels, (labels >= 0) & (labels < classes)))
    return indicator(labels[..., None] == counting(classes, labels._device), algebra)


def _numbers(
    values: Sequence[object], algebra: AlgebraOf, device: str | Device | None
) -> list[Tensor]:
    """Tensors of one algebra. Numbers do not go through a float if `algebra` can do better."""
    layout = layout_of(algebra or np.float64)
    is_exact = (
        layout.scalar.wide or layout.scalar.objects or (layout.validates and layout.scalar.is_float)
    )
    target = device_of(values) if device is None else find_device(device)
    read = (
        host_data.exactly(exact(x), layout if layout.validates else layout.real)
        if is_exact and (isinstance(x, str) or is_real(x))
        else x
        for x in values
    )
    return alike([creation.asarray(x, device=target) for x in read])


def _finished(t: Tensor, algebra: AlgebraOf, requires_grad: bool) -> Tensor:
    t = t if algebra is None else conversion.astype(t, algebra)
    t.requires_grad = requires_grad or t.requires_grad
    return t


@timed
def arange(
    start: object,
    /,
    stop: object = None,
    step: object = 1,
    algebra: AlgebraOf = None,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The real numbers from `start` up to but not including `stop`, `step` apart.

    Args:
        start: The first number. Given alone, it is `stop`, and the numbers begin at 0.
        stop: The end of the range.
        step: The distance between neighbours, which may be negative.
        algebra: An algebra to embed the numbers in, or a scalar. By default Python's integers give
            int64, and its floats float64.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    Raises:
        ValueError: If the step is 0, or a number is not finite.

    >>> import gentensor as gt
    >>> gt.arange(1, 7, 2).tolist()
    [1, 3, 5]
    """
    start, stop = (0, start) if stop is None else (start, stop)
    first, last, stride = map(exact, (start, stop, step))
    if not (stride and all(map(math.isfinite, (first, last, stride)))):
        raise ValueError(
            f"arange needs finite ends and a step that is not 0, got {start}, {stop}, {step}"
        )
    is_float = any(isinstance(x, float | np.floating) for x in (start, stop, step))
    # With floats, the length is rounded as NumPy rounds it.
    length = (float(last) - float(first)) / float(stride) if is_float else (last - first) / stride
    origin, spacing, _ = _numbers((start, step, stop), algebra, device)
    origin = halves.widened(origin)
    steps = conversion.convert(counting(max(0, math.ceil(length)), origin._device), origin._layout)
    return _finished(origin + steps * spacing, algebra, requires_grad)


def _between(start: Value, stop: Value, position: Node, intervals: Node) -> object:
    inside = start + (stop - start) / intervals * position
    if is_real(start) and not position.type.objects:  # The distance between the ends may overflow.
        halved = start / 2 + (stop / 2 - start / 2) / intervals * position
        inside = where(elements.isfinite(inside), inside, halved * 2)
    return where(position == 0, start, where(position == intervals, stop, inside))


@timed
def linspace(
    start: object,
    stop: object,
    /,
    num: int = 50,
    algebra: AlgebraOf = None,
    *,
    endpoint: bool = True,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Evenly spaced values from `start` to `stop`, along a new first axis.

    Args:
        start: The first value: a number, an element or a tensor.
        stop: The last value, which broadcasts against `start`.
        num: The number of values.
        algebra: An algebra or a scalar to convert them to. For integers they are rounded down.
        endpoint: False leaves `stop` out, and still gives `num` values.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    >>> import gentensor as gt
    >>> gt.linspace(0, 2 + 4j, 3)
    GenTensor([(0., 0.), (1., 2.), (2., 4.)], Complex[float64])
    """
    first, last = _numbers((start, stop), algebra, device)
    given = first._layout.scalar
    real = layout_for((), floating(given).computed)
    steps = conversion.convert(counting(_count("num", num), first._device), real)
    steps = steps.reshape(num, *[1] * max(first.ndim, last.ndim))
    first, last = (conversion.convert(t, t._layout.over(real.scalar)) for t in (first, last))
    intervals = max(1, num - 1 if endpoint else num)
    values = mapping.apply(_between, (first, last, steps, intervals))
    if algebra is not None and floating(scalar := layout_of(algebra).scalar) is not scalar:
        values = elements.floor(values)
    elif algebra is None or parse(algebra)[1] is None:
        values = halves.rounded(values, given)
    return _finished(values, algebra, requires_grad)


@reads_values
def from_function(
    f: Callable[..., object],
    /,
    shape: int | Iterable[int],
    algebra: AlgebraOf = None,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The tensor whose element at `(i, j, ...)` is `f(i, j, ...)`.

    `/` computes in float64, or in the algebra's scalar if that is wider, and so does `**` for an
    algebra of floats. With no algebra, powers are int64 if all of them are whole and fit, and
    otherwise float64. For an algebra of Python objects, `f` is called once for each element, with
    integers whose quotients are such objects.

    Args:
        f: A function of one int64 index for each axis. It is traced, as in `gt.map`.
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra or a scalar to convert the results to. The default is what `f` returns.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    Raises:
        OverflowError: If a power overflows in an algebra of integers.

    >>> import gentensor as gt
    >>> gt.from_function(lambda i, j: 10 * i + j, (2, 3)).tolist()
    [[0, 1, 2], [10, 11, 12]]
    """
    shape, target = as_shape(shape), find_device(device)
    axes = [
        counting(_count("a size", size), target).reshape(size, *[1] * (len(shape) - 1 - n))
        for n, size in enumerate(shape)
    ]
    scalar = FLOAT64 if algebra is None else layout_of(algebra).scalar
    if scalar.objects:
        values = creation.tensor(exact_indices.evaluate(f, shape, scalar), algebra, device=target)
    elif axes:
        values = index_functions.evaluate(f, axes, None if algebra is None else scalar)
    else:
        values = creation.tensor(f(), device=target)
    return _finished(views.reshape(values, shape), algebra, requires_grad)
