"""The public transforms, and the reading of their arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from gentensor._core.axes import as_axes, as_axis, as_shape
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, halves
from gentensor._data.creation import as_tensor
from gentensor._data.singles import is_single
from gentensor._engine.fourier import Fourier
from gentensor._engine.recording import reads_values
from gentensor._ops.shaping import shapes
from gentensor.algebras.numpy_types import as_element
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import embed, families_of, is_real
from gentensor.algebras.protocol.kinship import closed, common, wholes
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.fft import _any_length, _complex
from gentensor.fft._butterflies import Action, on_the_left, on_the_right
from gentensor.fft._lengths import resized, shrunk
from gentensor.fft._roots import default_root, given_root
from gentensor.fft._rounded_roots import without_bounds
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import check_size

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Side: TypeAlias = Literal["left", "right"]

_SHRINKING = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""The power of the length by which a forward transform divides. Its inverse does the rest."""

_ACTIONS: dict[object, Action] = {"right": on_the_right, "left": on_the_left}


class _Axis(NamedTuple):
    axis: int
    length: int
    root: object
    side: object


def _single(root: object, layout: Layout) -> object:
    """A root as a number or an element of the tensor's algebra, if it has a place there."""
    if isinstance(root, GenTensor):
        if root.ndim or root.requires_grad:
            raise ValueError(
                "a root is one element, and has no gradient; got a tensor of shape "
                f"{root.shape}{' that requires one' if root.requires_grad else ''}"
            )
        root = root.item()
    objects = layout.scalar.objects
    if root is None or (objects and isinstance(root, objects.cls)):
        return root
    if not is_single(root):
        raise TypeError(f"a root is a number or an element, got {type(root).__name__}")
    root = as_element(root)
    if isinstance(root, Algebra) and layout.families and type(root) not in layout.families:
        placed = root.cast_to(wholes(layout.families)[0]) if hasattr(root, "cast_to") else root
        root = root if placed is NotImplemented else placed
    return root if is_real(root) else embed(root, closed(families_of(root)))


def _with_roots(t: Tensor, roots: Sequence[object]) -> Tensor:
    """In the algebra of its products with the roots. Integers become floats, and reals complex."""
    t = conversion.to_closed(t)
    if t._layout.scalar.objects:
        return t
    if t._layout.is_vector_space:
        t = conversion.with_division(t)
    own = t._layout.families
    nestings = [families_of(root) for root in roots if root is not None]
    if without_bounds(own) or not any(nestings):
        families = common([own, *nestings])
    else:
        families = (*common(nestings), *own)
    t = conversion.convert(t, layout_for(families, t._layout.scalar))
    return t if families else _complex.complexified(t)


def _along(t: Tensor, along: _Axis, sign: int, shrinking: float) -> Tensor:
    """The transform of one axis, over its length to the power `shrinking`."""
    axis, n, given, side = along
    layout = t._layout
    check_size((*t.shape[:axis], n, *t.shape[axis + 1 :]), layout.slot.nbytes)
    is_last = axis == t.ndim - 1
    t = t if is_last else shapes.swapaxes(t, axis, -1)
    if given is None and _complex.has_library(layout):
        t = resized(t, n)
        t = _complex.by_library(t, Fourier(sign, shrinking)) if t.size else t.copy()
    else:
        _any_length.check_length(n)
        root = default_root(layout, n) if given is None else given_root(layout, n, given)
        t = resized(t, n)  # Only now, as a length that is refused may be huge.
        t = _any_length.transformed(t, root.to_the(-sign), _ACTIONS[side]) if t.size else t.copy()
        t = shrunk(t, n, shrinking)
    return t if is_last else shapes.swapaxes(t, axis, -1)


@without_tf32
def _transformed(t: Tensor, axes: Sequence[_Axis], sign: int, norm: Norm) -> Tensor:
    if not isinstance(norm, str | None) or norm not in _SHRINKING:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    for along in axes:
        if not isinstance(along.side, str) or along.side not in _ACTIONS:
            raise ValueError(f"side must be 'left' or 'right', got {along.side!r}")
        if along.length < 1:
            raise ShapeError(f"a transform needs a length of at least 1, got {along.length}")
    axes = [along._replace(root=_single(along.root, t._layout)) for along in axes]
    result = _with_roots(halves.widened(t), [along.root for along in axes])
    shrinking = _SHRINKING[norm] if sign < 0 else 1 - _SHRINKING[norm]
    for along in axes if sign < 0 else axes[::-1]:
        result = _along(result, along, sign, shrinking)
    return halves.rounded(result if axes else result.copy(), t._layout.scalar)


def _for_each(name: str, value: object, count: int) -> Sequence[object]:
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ShapeError(f"{name} must be one value, or one for each of {count} axes; got {value}")
    return value


def _of_axes(
    data: object,
    s: Sequence[int] | None,
    axes: Sequence[int] | None,
    sign: int,
    norm: Norm,
    root: object,
    side: Side | Sequence[Side],
) -> Tensor:
    t, lengths = as_tensor(data), None if s is None else as_shape(s)
    if axes is None and lengths is not None:
        axes = range(-len(lengths), 0)
    numbers = as_axes(axes, t.shape)
    lengths = (-1,) * len(numbers) if lengths is None else lengths
    if len(lengths) != len(numbers):
        raise ShapeError(f"s must have a length for each of the axes {numbers}, got {lengths}")
    sizes = [t.shape[axis] if n == -1 else n for axis, n in zip(numbers, lengths, strict=True)]
    roots, sides = _for_each("root", root, len(numbers)), _for_each("side", side, len(numbers))
    return _reading_roots(t, list(map(_Axis, numbers, sizes, roots, sides)), sign, norm)


def _of_axis(
    data: object, n: int | None, axis: int, sign: int, norm: Norm, root: object, side: Side
) -> Tensor:
    t = as_tensor(data)
    axis = as_axis(axis, t.shape)
    length = t.shape[axis] if n is None else operator.index(n)
    return _reading_roots(t, [_Axis(axis, length, root, side)], sign, norm)


def _reading_roots(t: Tensor, axes: Sequence[_Axis], sign: int, norm: Norm) -> Tensor:
    """A root in a tensor must be read, which makes the transform one step of a recording."""
    must_read = any(isinstance(along.root, GenTensor) for along in axes)
    return (reads_values(_transformed) if must_read else _transformed)(t, axes, sign, norm)


@timed
def fft(
    t: object,
    /,
    n: int | None = None,
    axis: int = -1,
    *,
    norm: Norm = "backward",
    root: object = None,
    side: Side = "right",
) -> Tensor:
    """The discrete Fourier transform along an axis: the sums over j of `t[j] * root ** (j * k)`.

    Any length takes time in proportion to n log n. Reals give complex numbers.

    Args:
        t: A tensor of any ring that has a root of unity of order n.
        n: The length, to which the axis is cut, or padded with zeros. By default, its own.
        axis: The axis to transform. The others are a batch.
        norm: Which direction divides by n: "backward", "forward", or with "ortho" each by its
            square root.
        root: A principal root of unity of order n. By default it is `exp(-2 pi i / n)`, where i is
            the first basis element that squares to -1. In GF(q), where n must divide q - 1, it is
            the smallest primitive element to the power (q - 1) / n.
        side: "right", or "left" for `root ** (j * k) * t[j]`.

    >>> import gentensor as gt
    >>> gt.fft.fft([1.0, 2.0, 3.0, 4.0]).numpy().tolist()
    [(10+0j), (-2+2j), (-2+0j), (-2-2j)]
    >>> gt.fft.fft(gt.tensor([1, 2, 3, 4], gt.algebras.GF(13))).numpy().tolist()
    [10, 8, 11, 1]
    """
    return _of_axis(t, n, axis, -1, norm, root, side)


@timed
def ifft(
    t: object,
    /,
    n: int | None = None,
    axis: int = -1,
    *,
    norm: Norm = "backward",
    root: object = None,
    side: Side = "right",
) -> Tensor:
    """The inverse of `fft`: the sums over k of `t[k] * root ** (-j * k)`, by default over n.

    Args:
        t: A tensor of any ring that has a root of unity of order n.
        n: The length, to which the axis is cut, or padded with zeros. By default, its own.
        axis: The axis to transform. The others are a batch.
        norm: That of the forward transform.
        root: That of the forward transform, and not its inverse.
        side: That of the forward transform.

    >>> import gentensor as gt
    >>> gt.fft.ifft(gt.tensor([10, 8, 11, 1], gt.algebras.GF(13))).numpy().tolist()
    [1, 2, 3, 4]
    """
    return _of_axis(t, n, axis, 1, norm, root, side)


@timed
def fftn(
    t: object,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    *,
    norm: Norm = "backward",
    root: object = None,
    side: Side | Sequence[Side] = "right",
) -> Tensor:
    """`fft` along several axes, in the order given.

    Args:
        t: A tensor of any ring that has the roots of unity.
        s: A length for each axis, where -1 is the axis's own.
        axes: By default the last `len(s)`, or without `s`, all of them.
        norm: As for `fft`, with the product of the lengths for n.
        root: As for `fft`: one for all the axes, or a tuple with one, or None, for each.
        side: One for all the axes, or a tuple with one for each.

    >>> import gentensor as gt
    >>> gt.fft.fftn([[1.0, 2.0], [3.0, 5.0]]).re.tolist()
    [[11.0, -3.0], [-5.0, 1.0]]
    """
    return _of_axes(t, s, axes, -1, norm, root, side)


@timed
def ifftn(
    t: object,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    *,
    norm: Norm = "backward",
    root: object = None,
    side: Side | Sequence[Side] = "right",
) -> Tensor:
    """The inverse of `fftn`. It takes the axes in reverse, so their roots need not commute.

    Args:
        t: A tensor of any ring that has the roots of unity.
        s: A length for each axis, where -1 is the axis's own.
        axes: By default the last `len(s)`, or without `s`, all of them.
        norm: That of the forward transform.
        root: That of the forward transform, or its tuple of them.
        side: That of the forward transform, or its tuple of them.

    >>> import gentensor as gt
    >>> gt.fft.ifftn([[11.0, -3.0], [-5.0, 1.0]]).re.tolist()
    [[1.0, 2.0], [3.0, 5.0]]
    """
    return _of_axes(t, s, axes, 1, norm, root, side)
