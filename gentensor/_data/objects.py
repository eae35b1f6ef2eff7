"""Tensors of Python objects: read from data, copied, and converted to and from numbers."""

from __future__ import annotations

import copy
from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import containers, copying, views
from gentensor._data.elements import of_elements
from gentensor._data.maps import refuse_gradients
from gentensor._engine import door, memory
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import is_real
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalar.objects import Objects, object_array
from gentensor.kernels.scalar.scalars import exact, is_mpf


def readable(value: object, objects: Objects) -> object:
    """A value that the objects' class can convert. A Fraction cannot read mpmath's reals."""
    return exact(value) if is_mpf(value) and issubclass(objects.cls, Rational) else value


def _leaves(data: object, objects: Objects, width: int) -> tuple[tuple[int, ...], list[object]]:
    """The shape and the objects of nested data. An element's components make a last axis."""
    if isinstance(data, objects.cls) and not (isinstance(data, list) and objects.cls is object):
        return (), [data]
    if isinstance(data, Algebra):
        leaves = [leaf for field in data._values() for leaf in _leaves(field, objects, 1)[1]]
        return (len(leaves),) if width > 1 else (), leaves
    data = containers.opened(data, exactly=True)
    if isinstance(data, np.ndarray):
        containers.check_numeric(data)
    if isinstance(data, np.ndarray | GenTensor):
        return (data.shape, []) if not data.size else _leaves(data.tolist(), objects, width)
    if containers.is_missing(data):  # Some classes, such as str, would convert it.
        raise AlgebraError(
            f"expected a value of {objects.algebra}, got {type(data).__name__}; fill or drop the "
            "missing values first"
        )
    if not isinstance(data, list | tuple):
        return (), [objects.own(readable(data, objects))]
    parts = [_leaves(item, objects, width) for item in data]
    if len(shapes := {shape for shape, _ in parts}) > 1:
        raise ShapeError(f"the data's rows must all have one length, got shapes {sorted(shapes)}")
    return (len(parts), *next(iter(shapes), ())), [leaf for _, own in parts for leaf in own]


def from_data(data: object, layout: Layout, embed: bool = False) -> Tensor:
    """The components in `data`, as a tensor of the layout's scalar.

    With `embed`, one element is read as such, and anything else as scalars.
    """
    assert layout.scalar.objects is not None
    shape, leaves = _leaves(data, layout.scalar.objects, layout.width)
    t = memory.on_host(object_array(leaves).reshape(*shape, 1), layout.real)
    is_element = embed and layout.families and isinstance(data, Algebra)
    return views.from_components(t, layout) if is_element else t


def copied(t: Tensor) -> Tensor:
    values = door.read(t)
    copies = object_array([copy.deepcopy(value) for value in values.flat])
    return memory.on_host(copies.reshape(values.shape), t._layout)


def converted(t: Tensor, layout: Layout) -> Tensor:
    """The same elements over the layout's scalar, where that or their own is one of objects."""

    def number(value: Any) -> object:
        if isinstance(value, Algebra):  # A wide real.
            return exact(value)
        if layout.scalar.objects or is_real(value):
            return value
        if is_mpf(value):
            return exact(value)
        return Fraction(value) if isinstance(value, Rational) else float(value)

    refuse_gradients([t])
    reals = t.components
    values = [number(value) for value in reals.reshape(-1).tolist()]
    if layout.validates and not t._layout.families:  # A big integer may have a small residue.
        return of_elements(values, t.shape, layout)
    result = of_elements(values, reals.shape, layout.real)
    return copying.to(views.from_components(result, t._layout.over(layout.scalar)), t._device)
