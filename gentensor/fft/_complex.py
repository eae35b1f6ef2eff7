"""Transforms of complex numbers by their default root, and convolution of floats through them."""

from __future__ import annotations

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, views
from gentensor._engine import fourier
from gentensor._engine.fourier import Fourier
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import spreads
from gentensor._ops.shaping import shapes
from gentensor.algebras.complex import Complex
from gentensor.algebras.numpy_types import dtype_of
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Value
from gentensor.fft import _butterflies
from gentensor.fft._lengths import quick_length, resized, shrunk
from gentensor.fft._roots import default_root, over_reals
from gentensor.fft._rounded_roots import unit_of
from gentensor.kernels.scalar.nodes import Node, constant


def has_library(layout: Layout) -> bool:
    """Whether NumPy holds these elements in a complex type of its own."""
    return not layout.scalar.wide and dtype_of(layout.families, layout.scalar.dtype) is not None


def by_library(t: Tensor, how: Fourier) -> Tensor:
    result = fourier.run(how, t)
    if tape.wanted([t]):
        transposed = Fourier(-how.sign, how.shrinking)
        tape.record("fft", [t], [result], tape.Custom(lambda g: [by_library(g, transposed)]))
    return result


def complexified(t: Tensor) -> Tensor:
    return conversion.convert(t, layout_for((Complex, *t._layout.families), t._layout.scalar))


def is_complex(layout: Layout) -> bool:
    """Whether the outermost algebra is spanned by 1 and i, so that i commutes with everything."""
    unit = unit_of(over_reals(layout))
    return unit is not None and len(unit[0]) == 1 and len(unit[0][0]._entries) == 2


def _spectra(a: Tensor, b: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """The first is divided by n, so that their product is no larger than the convolution."""
    a, b = resized(a, n), resized(b, n)
    if has_library(a._layout):
        return by_library(a, Fourier(-1, 1)), by_library(b, Fourier(-1, 0))
    a, b = (_butterflies.transformed(t, default_root(t._layout, n)) for t in (a, b))
    return shrunk(a, n, 1), b


def _signal(t: Tensor, length: int) -> Tensor:
    if has_library(t._layout):
        return by_library(t, Fourier(1, 0))[..., :length]
    root = default_root(t._layout, t.shape[-1])
    return _butterflies.transformed(t, root.to_the(-1))[..., :length]


def _split_product(a_re: Value, a_im: Value, b_re: Value, b_im: Value) -> tuple[Value, Value]:
    return a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re


def _joined(re: Value, im: Value) -> object:
    return Complex(re, im)


def _lift(scale: Node) -> Node:
    """A row of tiny values is multiplied by this, so that its spectrum does not underflow."""
    factor = 2.0 ** (np.finfo(scale.type.dtype).maxexp // 4)
    return where(scale > factor**2, constant(factor, scale.type), 1)


def _lowered(x: Value, first: Node, second: Node) -> object:
    return x * (1 / (first * second))


def convolved(a: Tensor, b: Tensor) -> Tensor:
    """Of any bilinear algebra."""
    if not (spreads.can_scale(a) and spreads.can_scale(b)):
        return _by_spectra(a, b).copy()
    lifts = [mapping.apply(_lift, (spreads.scale_of(t, (t.ndim - 1,)),)) for t in (a, b)]
    return mapping.apply(_lowered, (_by_spectra(a * lifts[0], b * lifts[1]), *lifts))


def _by_spectra(a: Tensor, b: Tensor) -> Tensor:
    """Each component has a transform of its own, and meets no other's."""
    layout, length = a._layout, a.shape[-1] + b.shape[-1] - 1
    n = quick_length(length)
    if is_complex(layout):
        first, second = _spectra(a, b, n)
        return _signal(first * second, length)

    def rows(t: Tensor) -> Tensor:
        """The components, on an axis before the last."""
        return shapes.swapaxes(views.reshape(t.components, (*t.shape, layout.width)), -1, -2)

    def elements(t: Tensor) -> Tensor:
        shape = (*t.shape[:-2], t.shape[-1], *layout.component_shape)
        return views.from_components(views.reshape(shapes.swapaxes(t, -1, -2), shape), layout)

    spectra = _spectra(complexified(rows(a)), complexified(rows(b)), n)
    parts = [elements(spectrum.components[..., part]) for spectrum in spectra for part in (0, 1)]
    product = mapping.apply(
        _joined, list(map(rows, mapping.apply_for_several(_split_product, parts)))
    )
    return elements(_signal(product, length).components[..., 0])
