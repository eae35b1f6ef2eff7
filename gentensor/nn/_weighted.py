"""What linear and convolutional layers share: a weight, a bias, and how they meet a value."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypedDict

from gentensor._core.operations import Binary
from gentensor._core.precision import is_fast
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import conversion, filling, halves
from gentensor._engine import tracing
from gentensor._ops.contracting.contraction import rounded_later
from gentensor.algebras.protocol import Algebra
from gentensor.algebras.protocol.kinship import has_subspace, wholes
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of, weight_families
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalar.scalars import FLOAT32, common_type
from gentensor.nn._initialisation import Init, initial_weights
from gentensor.nn._inputs import ExpectedShape, check_input
from gentensor.nn._module import Pickled, Preserving

Side: TypeAlias = Literal["left", "right"] | None


class WeightOptions(TypedDict, total=False):
    """The options of `Linear` and of the convolutions, other than the algebra."""

    bias: bool
    fast: bool | None
    accumulate: AlgebraOf
    side: Side
    init: Init
    polar: bool
    device: str | None


class SequenceOptions(WeightOptions, total=False):
    """What a layer on sequences takes for its linear maps. `batch_first` can only be true."""

    batch_first: bool


def _on_the_left(x: Value, weight: Value) -> Value:
    return weight * x


def _weighted(x: Algebra, weight: Value) -> object:
    return x.weighted(weight)


def _product_for(layout: Layout, side: Side) -> Binary:
    if layout.families and layout.families[0].weighted is not Algebra.weighted:
        if side is not None:
            raise AlgebraError(
                f"{layout} says itself how a weight acts, so its layers take no side"
            )
        return _weighted
    if side not in (None, "left", "right"):
        raise ValueError(f"side must be 'left' (w * x) or 'right' (x * w), got {side!r}")
    return _on_the_left if side == "left" else operator.mul


def positive(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise ShapeError(f"{name} must be a positive whole number, got {value!r}")
    return operator.index(value)


def float_layout(name: str, algebra: AlgebraOf, *, scales: bool = False) -> Layout:
    """That of a layer's values. If the layer `scales` them, they must form a vector space."""
    layout = layout_of(algebra, FLOAT32)
    if not layout.scalar.is_float:
        raise AlgebraError(f"{name} needs gradients, and so a float scalar; {layout} is exact")
    if layout.has_integers:
        raise AlgebraError(f"{name} needs gradients, and {layout} has an integer field with none")
    if scales and not layout.is_vector_space:
        raise AlgebraError(f"{name} scales elements, so {layout} must be a gt.VectorSpace")
    return layout


def linear_options(name: str, options: SequenceOptions) -> WeightOptions:
    """Those that a layer hands on to its linear maps."""
    if options.get("batch_first") is not None and not options.pop("batch_first"):
        raise ValueError(
            f"{name} takes sequences with the batch first only; use gt.swapaxes(x, 0, 1)"
        )
    known = WeightOptions.__optional_keys__
    if unknown := [option for option in options if option not in known]:
        raise TypeError(f"{name} has no option {unknown[0]!r}")
    return options


def summed_with_bias(
    affine: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    """`affine` of the tensors that are given. Halves are rounded once, after the bias is added."""
    if bias is None:
        return affine(x, weight)
    if not weight._layout.scalar.is_half:
        return affine(x, weight, bias)
    scalar = common_type(t._layout.scalar for t in (x, weight, bias))
    if not (scalar.is_half and x._layout.scalar is scalar):
        return halves.rounded(affine(x, halves.widened(weight), bias), scalar)
    with rounded_later:  # Tensor cores take the two halves as they are.
        return halves.rounded(affine(x, weight, bias), scalar)


def _result_of(product: Binary, values: Layout, weights: Layout) -> Layout:
    """The products of a subspace may lie outside it."""
    if not has_subspace(values.families):
        return values
    return tracing.trace_product(tracing.Pure(product), values, weights).outputs[0]


class Weighted(Preserving):
    """A layer that sums products of its input and a weight of shape `(*kernel, in, out)`."""

    def __init__(
        self,
        shape: tuple[int, ...],
        target: float,
        *,
        algebra: AlgebraOf,
        bias: bool,
        fast: bool | None,
        accumulate: AlgebraOf,
        side: Side,
        polar: bool,
        device: str | None,
    ) -> None:
        layout = float_layout(type(self).__name__, algebra)
        if layout.families and layout.families[0].__add__ is Algebra.__add__:
            raise AlgebraError(f"{type(self).__name__} sums products, and {layout} has no `+`")
        weights = layout_for(weight_families(layout.families), layout.scalar)
        fast = None if fast is None else is_fast(fast)
        self.algebra, self.fast, self.accumulate, self.side = layout.algebra, fast, accumulate, side
        product = _product_for(layout, side)
        self.weight = initial_weights(shape, product, layout, weights, target, polar, device)
        result = _result_of(product, layout, weights).algebra
        self.bias = (
            filling.zeros(shape[-1], result, device=device, requires_grad=True) if bias else None
        )

    def __getstate__(self) -> Pickled:
        attributes, ties = super().__getstate__()
        return {**attributes, "_fast_is_chosen": True}, ties

    def __setstate__(self, state: Pickled) -> None:
        """Version 0.1 pickled its default, `fast=True`, which would overrule the precision mode."""
        super().__setstate__(state)
        if not vars(self).pop("_fast_is_chosen", False) and self.fast:
            self.fast = None

    def _input_shape(self) -> ExpectedShape:
        raise NotImplementedError

    def _sum_of_products(
        self, x: Tensor, weight: Tensor, product: Binary, fast: bool | None
    ) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Any) -> Tensor:
        whole = wholes(layout_of(self.algebra).families)
        x = check_input(self, x, self._input_shape(), self.weight, within=whole)
        return self._affine(x, self.weight, self.bias)

    def _affine(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        product = tracing.Pure(_product_for(layout_of(self.algebra), self.side))

        def affine(x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
            y = self._sum_of_products(x, weight, product, False if self.accumulate else self.fast)
            return y + bias[0] if bias else y

        if self.accumulate:
            tensors = [t for t in (x, weight, bias) if t is not None]
            return conversion.accumulating(self.accumulate, affine, *tensors)
        return summed_with_bias(affine, x, weight, bias)

    def extra_repr(self) -> str:
        options = {"side": self.side, "accumulate": self.accumulate}
        shown = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        if self.fast is not None:
            shown += f", fast={self.fast}"
        if self.bias is None:
            shown += ", bias=False"
        return f"algebra={layout_of(self.algebra)}{shown}"
