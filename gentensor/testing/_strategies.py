"""Hypothesis strategies for elements and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import NDArray

from gentensor._core.axes import as_shape
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data.elements import of_elements
from gentensor.algebras.protocol.families import components_of, identity_element
from gentensor.algebras.protocol.nesting import Layout, layout_of, parse
from gentensor.algebras.protocol.samples import defines_example, held_numbers, valid_example
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import BOOL, ScalarType

_LARGEST = 100


def _numbers(scalar: ScalarType, layout: Layout) -> st.SearchStrategy[float | Fraction]:
    """What a component of this scalar is drawn from."""
    if scalar is BOOL:
        return st.booleans()
    if scalar.objects:
        return st.integers(-_LARGEST, _LARGEST)
    if scalar.is_integer:
        limits = np.iinfo(scalar.dtype)
        small = st.integers(max(-_LARGEST, limits.min), _LARGEST)
        # An algebra that chooses its own integers must work anywhere in their range.
        chooses = layout.families and layout.families[-1].scalar is not None
        return small | st.integers(limits.min, limits.max) if chooses else small
    if scalar.wide:  # A quotient fills every limb.
        return st.builds(Fraction, st.integers(-_LARGEST, _LARGEST), st.integers(1, 1000))
    sizes = st.floats(1 / _LARGEST, _LARGEST)
    return st.one_of(st.integers(-4, 4).map(float), sizes, sizes.map(lambda size: -size))


def _identities(layout: Layout) -> list[list[object]]:
    found = []
    for name in ("zero", "one"):
        with suppress(AlgebraError):
            found.append(components_of(identity_element(layout.families, name)))
    return found


def vectors(
    layout: Layout, components: st.SearchStrategy[object] | None
) -> st.SearchStrategy[list[object]]:
    """The components of an element: mostly drawn, now and then those of `zero` or `one`."""
    drawn: st.SearchStrategy[list[object]]
    if components is None and layout.has_integers:
        drawn = st.tuples(*(_numbers(own, layout) for own in layout.scalars)).map(list)
    else:
        each = _numbers(layout.scalar, layout) if components is None else components
        drawn = st.lists(each, min_size=layout.width, max_size=layout.width)
    special = dict(zip((6, 7), _identities(layout), strict=False))
    return st.builds(special.get, st.integers(0, 7), drawn)


def valid_elements(
    layout: Layout, drawn: st.SearchStrategy[list[object]]
) -> st.SearchStrategy[Any]:
    """What `example` makes of each vector. One that normalises has nothing to make of zeros."""
    made = drawn.map(partial(valid_example, layout))
    return made.filter(lambda element: element is not None) if defines_example(layout) else made


def elements(
    algebra: AlgebraOf, *, components: st.SearchStrategy[object] | None = None
) -> st.SearchStrategy[Any]:
    """A Hypothesis strategy for the elements of an algebra, its `zero` and `one` among them.

    The algebra's `example` method, and those of its fields, make a valid element of the numbers
    that are drawn.

    Args:
        algebra: The algebra.
        components: A strategy for each component. By default that is a number of the algebra's
            scalar, or for a bare algebra a Python float. It is at most 100 in size, unless the
            algebra fixes an integer scalar, whose whole range is used. With `st.fractions()`, a
            bare algebra stays exact. An integer field gets the whole part of the number.

    >>> from hypothesis import given
    >>> from hypothesis import strategies as st
    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import elements
    >>> @given(elements(Complex, components=st.integers()))
    ... def test_norm(z):
    ...     assert z * gt.conj(z) == gt.abs2(z)
    >>> test_norm()
    """
    layout = layout_of(algebra)
    drawn = vectors(layout, components)
    if parse(algebra)[1] is not None or (layout.scalar.is_integer and not layout.validates):
        drawn = drawn.map(partial(held_numbers, layout))
    return valid_elements(layout, drawn)


def tensors(
    algebra: AlgebraOf,
    shape: int | Iterable[int] | st.SearchStrategy[tuple[int, ...]],
    *,
    components: st.SearchStrategy[object] | None = None,
    device: str | None = None,
) -> st.SearchStrategy[Tensor]:
    """A Hypothesis strategy for tensors, whose elements are drawn as by `elements`.

    The first example compiles kernels, which can take longer than Hypothesis's default deadline.

    Args:
        algebra: The algebra.
        shape: A shape, or a strategy for shapes.
        components: A strategy for each component, as for `elements`.
        device: Where the tensors are. The default is the CPU.

    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import assert_close, tensors
    >>> from hypothesis import given, settings
    >>> @settings(deadline=None, max_examples=10)
    ... @given(tensors(Complex, (2, 3)))
    ... def test_conjugate(t):
    ...     assert_close(t.conj().conj(), t)
    >>> test_conjugate()
    """
    layout, target = layout_of(algebra), find_device(device)

    def build(drawn: NDArray[np.object_]) -> Tensor:
        t = of_elements(list(drawn.flat), drawn.shape, layout)
        return t if target is t._device else t.to(target.name)

    shapes = shape if isinstance(shape, st.SearchStrategy) else as_shape(shape)
    return arrays(object, shapes, elements=elements(algebra, components=components)).map(build)
