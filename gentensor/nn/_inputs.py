"""What a layer takes: the algebra and the shape of its input."""

from __future__ import annotations

from typing import Protocol, TypeAlias

from gentensor._core.tensor import AlgebraOf, GenTensor, Tensor
from gentensor._data.conversion import convert
from gentensor._data.creation import as_tensor, as_tensors
from gentensor.algebras.protocol import kinship
from gentensor.algebras.protocol.families import Families
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.errors import AlgebraError, ShapeError

ExpectedShape: TypeAlias = tuple[int | str, ...]
"""A size, a name or "..." for each axis."""


class _Layer(Protocol):
    @property
    def algebra(self) -> AlgebraOf: ...


@remembered
def _closed(layout: Layout) -> Layout:
    return layout_for(kinship.closed(layout.families, with_one=False), layout.scalar)


def closed_layout(algebra: AlgebraOf) -> Layout:
    """Of a subspace, the least one that holds its products. Any other algebra keeps its own."""
    layout = layout_of(algebra)
    return _closed(layout) if kinship.has_subspace(layout.families) else layout


def widened_to(t: Tensor, families: Families) -> Tensor:
    """A tensor of a subspace as one of a larger subspace, over its own scalar."""
    return convert(t, layout_for(families, t._layout.scalar))


def _check_algebra(name: str, own: Layout, given: Layout, held: Families) -> None:
    if not kinship.are_alike(given.families, held):
        kinship.refuse_namesakes(held, given.families)
        raise AlgebraError(
            f"{name} takes {own}, got {given}; give the layer that `algebra=`, read "
            "components with gt.asarray(x, algebra), or embed reals with x.astype(algebra)"
        )
    if not kinship.fits(given.families, held):
        raise AlgebraError(
            f"{name} takes {own}, which lacks some fields of {given}; give the layer a wider "
            "`algebra=`, or drop those fields with gt.project"
        )


def check_input(
    layer: _Layer,
    x: object,
    expected: ExpectedShape,
    like: Tensor | None = None,
    within: Families | None = None,
) -> Tensor:
    """A layer's input as a tensor, of the layer's algebra or of a subspace of that.

    A layer that also takes wider subspaces than its own gives the widest as `within`.
    """
    name, layout = type(layer).__name__, layout_of(layer.algebra)
    if not isinstance(x, GenTensor) and getattr(x, "requires_grad", False):
        raise TypeError(
            f"{name} got another library's tensor, whose gradient would be lost; to use the layer "
            "in a PyTorch model, call gentensor.torch.wrap(layer) in its place"
        )
    t = as_tensor(x) if like is None else as_tensors(x, like)[0]
    if t._layout.families != layout.families:
        _check_algebra(name, layout, t._layout, within or layout.families)
    axes = [axis for axis in expected if axis != "..."]
    sizes = zip(axes[::-1], t.shape[::-1], strict=False)
    fits = t.ndim >= len(axes) if "..." in expected else t.ndim == len(axes)
    if not fits or any(isinstance(axis, int) and axis != size for axis, size in sizes):
        is_first = t.ndim > 2 and t.shape[1] == axes[-1]
        advice = ". If its channels come first, use gt.moveaxis(x, 1, -1)" if is_first else ""
        raise ShapeError(
            f"{name} takes shape ({', '.join(map(str, expected))}), with the channels last and "
            f"counted in elements; got {t.shape}{advice}"
        )
    return t
