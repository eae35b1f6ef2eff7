"""How torch's reals are read as elements, and how elements go back to being reals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import creation, views
from gentensor._ops.shaping.blocks import from_blocks, to_blocks
from gentensor._ops.shaping.shapes import moveaxis
from gentensor.algebras.numpy_types import dtype_of
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.nn._convolution import _Convolution
from gentensor.nn._linear import Embedding
from gentensor.nn._module import Module, modules_in
from gentensor.nn._normalisation import BatchNorm, GroupNorm
from gentensor.nn._phm import PHMConv1d, PHMConv2d, PHMConv3d
from gentensor.nn._stateless import AvgPool, MaxPool, Upsample

Argument: TypeAlias = int | str
"""A position or a keyword."""

Algebras: TypeAlias = AlgebraOf | Mapping[Argument, AlgebraOf]

_CONVOLUTIONS = (_Convolution, PHMConv1d, PHMConv2d, PHMConv3d)
_ON_IMAGES = (BatchNorm, GroupNorm, MaxPool, AvgPool, Upsample)
"""The other layers whose counterparts in PyTorch have their channels on axis 1."""


def layers_of(function: object) -> list[Module]:
    return [layer for _, layer in modules_in(function)] if isinstance(function, Module) else []


def channel_axis(function: object) -> int:
    """Where PyTorch's own layers would have the channels."""
    layers = layers_of(function)
    if any(isinstance(layer, _CONVOLUTIONS) for layer in layers):
        return 1
    deciding = [x for x in layers if isinstance(x, _ON_IMAGES) or hasattr(x, "algebra")]
    deciding = [x for x in deciding if not isinstance(x, Embedding)]
    return 1 if deciding and isinstance(deciding[0], _ON_IMAGES) else -1


def is_complex(layout: Layout) -> bool:
    """Whether torch's complex types hold such elements."""
    return dtype_of(layout.families, np.dtype(np.float32)) is not None


def _from_last_axis(reals: Tensor, algebra: AlgebraOf, argument: Argument) -> Tensor:
    try:
        return creation.asarray(reals, algebra)
    except ShapeError:
        layout = layout_of(algebra)
        raise ShapeError(
            f"the last axis must hold the {layout.width} components of {layout.bare}, but argument "
            f"{argument!r} has shape {reals.shape}; split the features with "
            f'unflatten(-1, (-1, {layout.width})), or wrap with layout="blocks"'
        ) from None


class Reading(NamedTuple):
    """`axis` is that of the channels, which hold blocks. With None, components come last."""

    algebras: Algebras
    axis: int | None

    @property
    def named(self) -> tuple[tuple[Argument | None, AlgebraOf], ...]:
        if isinstance(self.algebras, Mapping):
            return tuple(self.algebras.items())
        return ((None, self.algebras),)

    def _algebra(self, reals: Tensor, argument: Argument) -> AlgebraOf:
        """It is None for integers and booleans that stay plain."""
        is_float = reals._layout.scalar.is_float
        if not isinstance(self.algebras, Mapping):
            return self.algebras if is_float or layout_of(self.algebras).validates else None
        if argument not in self.algebras and is_float:
            raise TypeError(f"algebras= names none for argument {argument!r}")
        return self.algebras.get(argument)

    def elements(self, reals: Tensor, argument: Argument, was_complex: bool) -> Tensor:
        algebra = self._algebra(reals, argument)
        if was_complex:
            if algebra is None or not is_complex(layout_of(algebra)):
                raise AlgebraError(
                    f"argument {argument!r} is a complex tensor, but is not read as Complex; name "
                    "that algebra for it in algebras=, or pass torch.view_as_real(x)"
                )
            return self._channels_last(creation.asarray(reals, algebra))
        if algebra is None:
            return reals
        if self.axis is None:
            return _from_last_axis(reals, algebra, argument)
        layout = layout_of(algebra)
        if not layout.component_shape:
            return creation.asarray(self._channels_last(reals), algebra)
        axis = self._axis_of(reals)
        if not reals.ndim or reals.shape[axis] % layout.width:
            raise ShapeError(
                f'with layout="blocks", axis {axis} holds the channels, and their number must '
                f"divide into elements of {layout.width} components; argument {argument!r} has "
                f"shape {reals.shape}"
            )
        return from_blocks(self._channels_last(reals), algebra)

    def reals(self, y: Tensor, as_complex: bool) -> Tensor:
        if self.axis is None:
            return views.components(y)
        y = y[None] if not (y.ndim or as_complex) and y._layout.component_shape else y
        y = moveaxis(y, -1, self._axis_of(y)) if y.ndim else y
        if as_complex or not y._layout.component_shape:
            return views.components(y)
        return to_blocks(y, self._axis_of(y))

    def _axis_of(self, t: Tensor) -> int:
        """A vector has only its channels."""
        if self.axis is None or t.ndim < 2:
            return -1
        if not -t.ndim <= self.axis < t.ndim:
            raise ShapeError(f"axis={self.axis} holds the channels, but shape {t.shape} has none")
        return self.axis

    def _channels_last(self, t: Tensor) -> Tensor:
        return t if self._axis_of(t) == -1 else moveaxis(t, self._axis_of(t), -1)
