"""Tensors of Python objects, the only ones whose elements Python itself loops over."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import containers, conversion, creation, operands, views
from gentensor.algebras import Object
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import families_of, is_real
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.objects import Objects, object_array
from gentensor.kernels.scalars import exact, is_mpf


def readable(value: Any, objects: Objects) -> Any:
    """A value that the objects' class can convert. A Fraction cannot read mpmath's reals."""
    return exact(value) if is_mpf(value) and issubclass(objects.cls, Rational) else value


def _leaves(data: Any, objects: Objects, width: int) -> tuple[tuple[int, ...], list[Any]]:
    """The shape and the objects of nested data. An element's components make a last axis."""
    if isinstance(data, objects.cls) and not (isinstance(data, list) and objects.cls is object):
        return (), [data]
    if isinstance(data, Algebra):
        leaves = [leaf for field in data._values() for leaf in _leaves(field, objects, 1)[1]]
        return (len(leaves),) * (width > 1), leaves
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


def from_data(data: Any, layout: Layout, embed: bool = False) -> Tensor:
    """The components in `data`, as a tensor of the layout's scalar.

    With `embed`, one element is read as such, and anything else as scalars.
    """
    assert layout.scalar.objects is not None
    shape, leaves = _leaves(data, layout.scalar.objects, layout.width)
    t: Tensor = GenTensor(object_array(leaves).reshape(*shape, 1), layout.real, find_device(None))
    is_element = embed and layout.families and isinstance(data, Algebra)
    return views.from_components(t, layout) if is_element else t


def copied(t: Tensor) -> Tensor:
    array = object_array([copy.deepcopy(value) for value in t._array.flat])
    return GenTensor(array.reshape(t._array.shape), t._layout, t._device)


def _gathered(results: list[Any], shape: tuple[int, ...], like: Layout) -> Tensor:
    """Results as a tensor: of the operand's kind of object if they are that, else of their own."""
    assert like.scalar.objects is not None
    first = results[0] if results else like.scalar.objects.zero
    if isinstance(first, bool | np.bool_ | float) and like.scalar.objects.cls is not type(first):
        return views.reshape(creation.tensor(results), shape)
    fits = isinstance(first, like.scalar.objects.cls | type(like.scalar.objects.zero) | int)
    if like.scalar.objects.quotients and any(isinstance(x, Fraction) for x in results):
        like = like.over(like.scalar.objects.quotients)
    elif not (fits or isinstance(first, Algebra)):
        like = layout_for((), Object(type(first)).scalar_type)
    layout = layout_for(() if fits else families_of(first), like.scalar)
    return views.reshape(creation.asarray(results, layout.algebra), shape)


def refuse_gradients(inputs: Sequence[Any]) -> None:
    """For an operation that gives Python objects, which no gradient can pass through."""
    if tape.wanted([t for t in inputs if isinstance(t, GenTensor)]):
        raise AlgebraError(
            "a tensor of Python objects has no gradient, and an operand requires one; detach() "
            "that operand, or convert the objects with astype(gt.float64)"
        )


def map_objects(f: Callable[..., Any], values: Sequence[Any]) -> Any:
    refuse_gradients(values)
    like = next(t._layout for t in values if isinstance(t, GenTensor) and t._layout.scalar.objects)
    arrays = {n: x for n, x in enumerate(values) if isinstance(x, GenTensor | np.ndarray | list)}
    tensors = dict(zip(arrays, operands.as_tensors(*arrays.values()), strict=True))
    shape = operands.broadcast_shape(*(t.shape for t in tensors.values()))
    columns = {
        n: conversion.to_list(views.broadcast_to(t, shape).reshape(-1)) for n, t in tensors.items()
    }
    results = [
        f(*(columns[n][point] if n in columns else x for n, x in enumerate(values)))
        for point in range(len(next(iter(columns.values()))))
    ]
    if results and type(results[0]) is tuple:
        return tuple(_gathered(list(column), shape, like) for column in zip(*results, strict=True))
    return _gathered(results, shape, like)


def converted(t: Tensor, layout: Layout) -> Tensor:
    """The same elements over the layout's scalar, where that or their own is one of objects."""

    def number(value: Any) -> Any:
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
        return creation.of_elements(values, t.shape, layout)
    result = creation.of_elements(values, reals.shape, layout.real)
    return conversion.to(views.from_components(result, t._layout.over(layout.scalar)), t._device)
