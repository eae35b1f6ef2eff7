"""Tensors of random elements. A draw is one map, whose only operands are counters and numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor._core.axes import as_shape
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._data import conversion, creation, maps, views
from gentensor._data.options import without_gradient
from gentensor._engine import memory, moving, tracing
from gentensor._engine.recording import late
from gentensor._ops.elementwise import mapping
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import Algebra, fields_of
from gentensor.algebras.protocol.admission import made_whole
from gentensor.algebras.protocol.basics import direction
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of
from gentensor.algebras.protocol.values import Value
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Shape, check_size
from gentensor.kernels.runtime.arrays import HostArray, dense_strides
from gentensor.kernels.scalar.nodes import Node, cast, select
from gentensor.kernels.scalar.scalars import BOOL, FLOAT64, INT64, ScalarType, exact, nearest
from gentensor.random import _philox, _streams
from gentensor.random._philox import UINT64, Bits

# A type checker takes a default for `type[Element]` only if it is declared as a plain `type`.
_FLOATS: type = np.float64
_INTEGERS: type = np.int64
_BOOLEANS: type = np.bool_


class _Distribution(NamedTuple):
    """`sample(bits, *numbers)` gives one component. The numbers are passed as `scalar`."""

    sample: Callable[..., Node]
    numbers: tuple[float, ...]
    scalar: ScalarType = FLOAT64


def _uniform(bits: Bits, low: Node, high: Node, most: Node) -> Node:
    """The ends are halved, since their distance may overflow."""
    x = 2 * (low * 0.5 + (high * 0.5 - low * 0.5) * _philox.fraction(bits.first))
    return select(x < low, low, select(x > most, most, x))


def _normal(bits: Bits, mean: Node, std: Node) -> Node:
    return mean + std * _philox.standard_normal(bits)


def _unsigned(bits: Bits, low: Node, count: Node) -> Node:
    return low + _philox.below(bits, count)


def _signed(bits: Bits, low: Node, count: Node) -> Node:
    return cast(_unsigned(bits, low, count), INT64)


def _succeeds(bits: Bits, p: Node) -> Node:
    return _philox.fraction(bits.first) < p


@lru_cache(maxsize=256)
def _kernel(
    sample: Callable[..., Node], given: ScalarType, count: int, result: ScalarType
) -> tracing.Traced:
    def draw(place: Node, salt: Node, state: Algebra[Node], *numbers: Node) -> Node:
        key, number = fields_of(state)
        bits = _philox.philox(key ^ cast(salt, UINT64), place, number)
        return cast(sample(bits, *numbers), result)

    draw.__name__ = sample.__name__
    state = tracing.Uniform((plain_vector(2),), UINT64, weak=False)
    other = tracing.Uniform((), given, weak=False)
    return tracing.trace(draw, (memory.INDICES, memory.INDICES, state, *[other] * count))


def _next_state() -> HostArray:
    return np.array(_streams.next_draw(), np.uint64)


def _reals(
    distribution: _Distribution, shape: Shape, scalar: ScalarType, device: str | None
) -> Tensor:
    sample, numbers, given = distribution
    traced, target = _kernel(sample, given, len(numbers), scalar), find_device(device)
    places = memory.counter(shape, dense_strides(shape, 1), target)
    values = zip(numbers, traced.inputs[3:], strict=True)
    uniforms = [memory.on_host(np.array([x], own.scalar.dtype), own) for x, own in values]
    if (salt := _streams.salt_of_graph(target)) is None:
        state, salt = late(_next_state, traced.inputs[2], target), moving.lasting_zero(target)
    else:
        state = memory.on_host(_next_state(), traced.inputs[2])
    return maps.run(traced, [places, salt, state, *uniforms], shape, target)[0]


def _checked_shape(shape: int | Iterable[int], width: int) -> Shape:
    shape = as_shape(shape)
    if min(shape, default=0) < 0:
        raise ShapeError(f"sizes cannot be negative, got {shape}")
    check_size(shape, 8 * width)
    return shape


@lru_cache(maxsize=256)
def _example(layout: Layout) -> Callable[[Value], object]:
    return lambda vector: layout.build(layout.convert(layout.example(components_of(vector))))


@lru_cache(maxsize=256)
def _with_integers(layout: Layout) -> Callable[..., object]:
    """An integer field takes its number if that was drawn as a whole one, and else is 0."""

    def drawn(vector: Value) -> object:
        numbers = components_of(vector)
        for n, entry in enumerate(layout.entries):
            if entry.fixed:
                numbers[n] = made_whole(0 if numbers[n].type.is_float else numbers[n], entry.fixed)
        element = layout.example(numbers) if layout.validates else layout.build(numbers)
        return layout.build(layout.convert(element))

    return tracing.Conversion(drawn)


def _drawn(
    distribution: _Distribution,
    scalar: ScalarType,
    shape: int | Iterable[int],
    layout: Layout,
    device: str | None,
    requires_grad: bool,
    shift: object = None,
) -> Tensor:
    """Elements whose components are drawn, in `scalar` if their own cannot take them directly.

    An algebra with constraints makes valid elements of them. `shift` is data that broadcasts
    against the components, and is added to them.
    """
    shape = _checked_shape(shape, layout.width) + layout.component_shape
    is_built = layout.validates or layout.has_integers
    is_direct = shift is None and not (is_built or layout.scalar.objects)
    reals = _reals(distribution, shape, layout.scalar if is_direct else scalar, device)
    if shift is not None:
        reals += views.broadcast_to(
            creation.asarray(shift, reals.algebra, device=reals._device), shape
        )
    if is_built:
        function = _with_integers(layout) if layout.has_integers else _example(layout)
        vectors = layout_for((plain_vector(layout.width),), reals._layout.scalar)
        result = mapping.apply(function, (views.from_components(reals, vectors),))
    else:
        result = views.from_components(conversion.convert(reals, layout.real), layout).detach()
    result.requires_grad = requires_grad
    return result


def _of_floats(algebra: AlgebraOf) -> Layout:
    if not (layout := layout_of(algebra)).scalar.is_float:
        raise AlgebraError(f"{layout} has no float scalar; draw it with gt.random.integers")
    return layout


@timed
def uniform(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = _FLOATS,
    *,
    low: float = 0.0,
    high: float = 1.0,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Random elements whose components are independent and uniform. Integer fields are 0.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra over floats, or a float scalar. The default scalar is float64.
        low: The least value of a component.
        high: The bound that every component stays below.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    Raises:
        ValueError: Unless the bounds are finite and `low < high`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> q = gt.random.uniform(100, Quaternion, low=2, high=3)
    >>> 2 <= q.components.min().item() < q.components.max().item() < 3
    True
    """
    layout = _of_floats(algebra)
    if not -np.inf < without_gradient("low", low) < without_gradient("high", high) < np.inf:
        raise ValueError(f"uniform needs finite bounds with low < high, got {low} and {high}")
    top, bottom = (nearest(exact(float(x)), layout.scalar.dtype) for x in (high, -np.inf))
    most = np.nextafter(top, bottom)  # Rounding could reach `high`.
    distribution = _Distribution(_uniform, (float(low), float(high), float(most)))
    return _drawn(distribution, FLOAT64, shape, layout, device, requires_grad)


@timed
def normal(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = _FLOATS,
    *,
    mean: float | Sequence[float] | HostArray | Tensor = 0.0,
    std: float = 1.0,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Random elements whose components are independent and normal. Integer fields are 0.

    `std` applies to each component, so the mean of `abs2` is 4 for standard normal quaternions.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra over floats, or a float scalar. The default scalar is float64.
        mean: The mean of every component, or an array that broadcasts against the components.
        std: The standard deviation of each component.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.random.seed(0)
    >>> round(gt.abs2(gt.random.normal(10_000, Quaternion)).mean().item())
    4
    """
    mean, std = without_gradient("mean", mean), without_gradient("std", std)
    if not std >= 0:
        raise ValueError(f"std cannot be negative, got {std}")
    if isinstance(mean, Sequence) or np.ndim(mean) > 0:
        centre, shift = 0.0, mean
    else:
        centre, shift = float(mean), None
    distribution = _Distribution(_normal, (centre, float(std)))
    return _drawn(distribution, FLOAT64, shape, _of_floats(algebra), device, requires_grad, shift)


@timed
def unit(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = _FLOATS,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Random elements of size 1, uniform on that sphere. Quaternions give uniform rotations.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: A vector space over floats. The default scalar is float64.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    Raises:
        AlgebraError: If the elements have no size, or reals cannot scale them.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> round(gt.abs2(gt.random.unit((), Quaternion)).item(), 9)
    1.0
    """
    layout = layout_of(algebra)
    advice = "draw each field by itself, and join them with gt.from_fields"
    if layout.has_integers:
        raise AlgebraError(f"unit cannot scale the integer fields of {layout} to size 1; {advice}")
    drawn = normal(shape, algebra, device=device)
    try:
        result = direction(drawn)
    except AlgebraError as error:
        if layout.is_vector_space:
            raise
        message = f"unit needs elements that have a size and that reals scale, unlike {layout}"
        raise AlgebraError(f"{message}; {advice}") from error
    result.requires_grad = requires_grad
    return result


@timed
def integers(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = _INTEGERS,
    *,
    low: int = 0,
    high: int,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Random elements whose components are independent, uniform whole numbers.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra or a scalar, which may be one of floats. The default is int64.
        low: The least value of a component.
        high: One more than the greatest value.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    Raises:
        ValueError: Unless `low < high`, and the values fit the scalar and every integer field.

    >>> import gentensor as gt
    >>> gt.random.seed(0)
    >>> gt.random.integers(5, low=1, high=7).tolist()
    [4, 1, 5, 1, 6]
    """
    layout, low, high = layout_of(algebra), operator.index(low), operator.index(high)
    scalar = layout.scalar if layout.scalar.is_integer else INT64
    for own in (scalar, *(own for own in layout.scalars if own.is_integer)):
        limits = np.iinfo(own.dtype)
        if not limits.min <= low < high <= limits.max + 1:
            raise ValueError(
                f"integers needs low < high, within the range of {own}; got {low} and {high}"
            )
    sample = _signed if np.iinfo(scalar.dtype).min else _unsigned
    distribution = _Distribution(sample, (low % 2**64, (high - low) % 2**64), UINT64)
    return _drawn(distribution, scalar, shape, layout, device, requires_grad)


@timed
def bernoulli(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = _BOOLEANS,
    *,
    p: float = 0.5,
    device: str | None = None,
) -> GenTensor[Element]:
    """Random elements, each of which is the algebra's one with probability `p`, or else its zero.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra or a scalar. The default gives booleans.
        p: A probability, from 0 to 1.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".

    >>> import gentensor as gt
    >>> gt.random.seed(0)
    >>> gt.random.bernoulli(4, p=0.5).tolist()
    [False, True, False, True]
    """
    if not 0 <= without_gradient("p", p) <= 1:
        raise ValueError(f"p must be a probability, from 0 to 1; got {p}")
    mask = _reals(_Distribution(_succeeds, (float(p),)), _checked_shape(shape, 1), BOOL, device)
    return mask if layout_of(algebra) is mask._layout else ranges.indicator(mask, algebra)
