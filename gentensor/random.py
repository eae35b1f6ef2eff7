"""Random tensors. The numbers are drawn on the host, so a seed gives the same on every device."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._ops import conversion, creation, mapping, operands, ranges, views
from gentensor._ops.options import without_gradient
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.functions import direction
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.loops import check_size
from gentensor.kernels.scalars import INT64

__all__ = ["bernoulli", "get_state", "integers", "normal", "seed", "set_state", "uniform", "unit"]


class _Stream:
    """The process's generator, and how many children it has forked since it was seeded.

    A child's seed is its parent's state and its number among the children, so children differ from
    each other and from the parent, whose own numbers stay as they would have been.
    """

    def __init__(self, generator: np.random.Generator, forks: int = 0) -> None:
        self.generator, self.forks = generator, forks
        self._counting = threading.Lock()

    def seed_for_child(self) -> list[int]:
        with self._counting:
            self.forks += 1
            state = self.generator.bit_generator.state["state"]
            return [self.forks, state["state"], state["inc"]]


_stream = _Stream(np.random.default_rng())
_forking = threading.local()


def _before_fork() -> None:
    _forking.seed = _stream.seed_for_child()


def _in_child() -> None:
    global _stream
    _stream = _Stream(np.random.default_rng(_forking.seed))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


class _Override(threading.local):
    source: Callable[[], np.random.Generator] | None = None


_override = _Override()


def _source() -> np.random.Generator:
    return _override.source() if _override.source else _stream.generator


@contextmanager
def _seeded_by(draw_seed: Callable[[], int]) -> Iterator[None]:
    """Within it, this thread's numbers follow from one seed, drawn when they are first needed."""
    outer, _override.source = _override.source, cache(lambda: np.random.default_rng(draw_seed()))
    try:
        yield
    finally:
        _override.source = outer


def seed(n: int) -> None:
    """Make what follows repeatable, such as the initial weights of layers, on every device.

    Processes forked afterwards each draw numbers of their own, which are repeatable too.
    """
    global _stream
    _stream = _Stream(_generator_at(np.random.default_rng(n).bit_generator.state))


def get_state() -> dict[str, Any]:
    """Where the random numbers have got to, in a form that `gt.save` takes."""
    state = dict(_stream.generator.bit_generator.state)
    if _stream.forks:
        state["forks"] = _stream.forks
    return state


def set_state(state: dict[str, Any]) -> None:
    """Go on from a `get_state()`, so that a resumed run and its workers draw the same numbers."""
    global _stream
    _stream = _Stream(_generator_at(state), operator.index(state.get("forks", 0)))


def _generator_at(state: Mapping[str, Any]) -> np.random.Generator:
    generator = np.random.default_rng(0)
    generator.bit_generator.state = state
    return generator


@lru_cache(maxsize=256)
def _example(layout: Layout) -> Callable[[Any], Any]:
    return lambda vector: layout.build(layout.convert(layout.example(components_of(vector))))


def _drawn(
    draw: Callable[[Any], Any],
    shape: int | Iterable[int],
    layout: Layout,
    device: str | None,
    requires_grad: bool,
) -> Tensor:
    """Elements whose components are drawn. An algebra with constraints makes valid ones of them."""
    shape = operands.as_shape(shape)
    if min(shape, default=0) < 0:
        raise ShapeError(f"sizes cannot be negative, got {shape}")
    check_size(shape, 8 * layout.width)
    reals = creation.owning(np.asarray(draw((*shape, *layout.component_shape))), device)
    if layout.validates:
        vectors = layout_for((plain_vector(layout.width),), reals._layout.scalar)
        result = mapping.apply(_example(layout), (views.from_components(reals, vectors),))
    else:
        result = views.from_components(conversion.convert(reals, layout.real), layout).detach()
    result.requires_grad = requires_grad
    return result  # type: ignore[no-any-return]


def _of_floats(algebra: Any) -> Layout:
    if not (layout := layout_of(algebra)).scalar.is_float:
        raise AlgebraError(f"{layout} has no float scalar; draw it with gt.random.integers")
    return layout


def uniform(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    low: float = 0.0,
    high: float = 1.0,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Elements whose components are each uniform from `low` up to, but not including, `high`."""
    layout = _of_floats(algebra)
    if not -np.inf < without_gradient("low", low) < without_gradient("high", high) < np.inf:
        raise ValueError(f"uniform needs finite bounds with low < high, got {low} and {high}")
    below = np.nextafter(layout.scalar.dtype.type(high), -np.inf)  # Rounding could reach `high`.
    return _drawn(
        lambda size: np.minimum(_source().uniform(low, high, size), below),
        shape,
        layout,
        device,
        requires_grad,
    )


def normal(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    mean: float = 0.0,
    std: float = 1.0,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Elements whose components are each normal."""
    mean, std = without_gradient("mean", mean), without_gradient("std", std)
    if not std >= 0:
        raise ValueError(f"std cannot be negative, got {std}")
    return _drawn(
        lambda size: _source().normal(mean, std, size),
        shape,
        _of_floats(algebra),
        device,
        requires_grad,
    )


def unit(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Elements of size 1, uniform on that sphere. For quaternions, they are uniform rotations."""
    result = direction(normal(shape, algebra, device=device))
    result.requires_grad = requires_grad
    return result


def integers(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = np.int64,  # type: ignore[assignment]
    *,
    low: int = 0,
    high: int,
    device: str | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """Elements whose components are each a whole number from `low` to `high - 1`."""
    layout, ends = layout_of(algebra), (operator.index(low), operator.index(high))
    scalar = layout.scalar if layout.scalar.is_integer else INT64
    limits = np.iinfo(scalar.dtype)
    if not limits.min <= low < high <= limits.max + 1:
        raise ValueError(
            f"integers needs low < high, within the range of {scalar}; got {low} and {high}"
        )
    return _drawn(
        lambda size: _source().integers(*ends, size, scalar.dtype),
        shape,
        layout,
        device,
        requires_grad,
    )


def bernoulli(
    shape: int | Iterable[int] = (),
    algebra: AlgebraOf[Element] = np.bool_,  # type: ignore[assignment]
    *,
    p: float = 0.5,
    device: str | None = None,
) -> GenTensor[Element]:
    """The algebra's one with probability `p`, and else its zero."""
    if not 0 <= without_gradient("p", p) <= 1:
        raise ValueError(f"p must be a probability, from 0 to 1; got {p}")
    return ranges.indicator(uniform(shape, device=device) < float(p), algebra)
