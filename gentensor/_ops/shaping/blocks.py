"""From and to the `[r… i… j… k…]` layout, in which each component has a block of one axis."""

from __future__ import annotations

from gentensor._core.axes import as_axis
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._data import containers, creation, views
from gentensor._ops.shaping.shapes import moveaxis
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.errors import AlgebraError, ShapeError


def _read(data: object, layout: Layout) -> Tensor:
    """As in `gt.tensor`, Fractions stay exact where they fit, and integers refuse a NaN."""
    holds_more = layout.scalar.wide or layout.scalar.objects
    t: Tensor = creation.asarray(data, layout.real.algebra if holds_more else None)
    containers.check_no_nan(t, layout)
    return t


@timed
def from_blocks(reals: object, algebra: AlgebraOf[Element], axis: int = -1) -> GenTensor[Element]:
    """The elements whose components lie in equal blocks along an axis, as `[r… i… j… k…]`.

    That is the layout of most published quaternion code. The result is a copy, and gradients pass.

    Args:
        reals: Real numbers. Along `axis` come the first components of all the elements, then the
            second ones, and so on.
        algebra: That of the result. A bare algebra takes its scalar from `reals`.
        axis: The axis of the blocks. Its size is divided by the number of components.

    Raises:
        ShapeError: If the size of the axis is no multiple of the number of components.
        AlgebraError: If `reals` holds elements of an algebra already.

    >>> import gentensor as gt
    >>> gt.from_blocks([1.0, 2.0, 10.0, 20.0], gt.algebras.Complex).numpy()
    array([1.+10.j, 2.+20.j])
    """
    layout = layout_of(algebra)
    t = reals if isinstance(reals, GenTensor) else _read(reals, layout)
    if t._layout.families:
        raise AlgebraError(f"from_blocks takes real numbers, but the data is {t._layout} already")
    axis = as_axis(axis, t.shape)
    count, rest = divmod(t.shape[axis], layout.width)
    if rest:
        raise ShapeError(
            f"axis {axis} of shape {t.shape} has {t.shape[axis]} reals, which do not divide into "
            f"blocks for the {layout.width} components of {layout}"
        )
    if layout.component_shape:
        blocks = views.reshape(t, (*t.shape[:axis], layout.width, count, *t.shape[axis + 1 :]))
        t = moveaxis(blocks, axis, -1)
    result = creation.asarray(t.forward(), algebra)
    result._view = None  # Nothing else refers to the copy.
    return result


@timed
def to_blocks(t: object, axis: int = -1) -> Tensor:
    """The components as reals, in one block for each along an axis. It undoes `gt.from_blocks`.

    The result is a copy, and gradients pass.

    Args:
        t: A tensor of any algebra.
        axis: The axis that takes the blocks. Its size is multiplied by the number of components.

    >>> import gentensor as gt
    >>> gt.to_blocks([1 + 10j, 2 + 20j]).tolist()
    [1.0, 2.0, 10.0, 20.0]
    """
    t = creation.as_tensor(t)
    axis, reals = as_axis(axis, t.shape), views.components(t)
    if t._layout.component_shape:
        reals = moveaxis(reals, -1, axis)
    size = t.shape[axis] * t._layout.width
    result = views.reshape(reals.forward(), (*t.shape[:axis], size, *t.shape[axis + 1 :]))
    result._view = None  # Nothing else refers to the copy.
    return result
