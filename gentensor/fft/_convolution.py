"""Linear convolution: the choice of a method."""

from __future__ import annotations

from gentensor._core.axes import broadcast_shape
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, views
from gentensor._data.creation import alike
from gentensor._data.halves import in_float32
from gentensor.algebras.protocol.families import holds_bounds
from gentensor.fft import _coefficients, _complex, _direct, _residues, _schonhage
from gentensor.fft._exact_roots import prime_power_of
from gentensor.fft._lengths import resized
from gentensor.fft._roots import rounds
from gentensor.kernels.errors import ShapeError


def convolved(a: Tensor, b: Tensor) -> Tensor:
    """Of two tensors of one algebra, neither of them empty."""
    layout = a._layout
    is_long = min(a.shape[-1], b.shape[-1]) > _direct.MOST_TERMS
    if _residues.applies(layout) and (is_long or layout.is_vector_space):  # Integers may overflow.
        return _residues.convolved(a, b)
    if not is_long:
        return _direct.convolved(a, b)
    if rounds(layout):
        has_transform = _complex.is_complex(layout) or not holds_bounds(layout.families)
        return _complex.convolved(a, b) if has_transform else _direct.convolved(a, b)
    if field := prime_power_of(layout):
        return _coefficients.convolved(a, b, *field)
    if radix := _schonhage.radix_for(layout):
        return _schonhage.convolved(a, b, radix)
    return _direct.convolved(a, b)


@timed
@in_float32
@without_tf32
def convolve(a: Data[Element], b: object, /) -> GenTensor[Element]:
    """The full linear convolution of the last axes: `c[k]` is the sum of `a[j] * b[k - j]`.

    It is the product of two polynomials. Over finite fields and residues it is exact. Over integers
    it is exact too, and a sum that does not fit the scalar raises `OverflowError`. Over floats, its
    errors are small beside the largest results.

    Args:
        a: The left factors, `(..., n)`.
        b: The right factors, `(..., m)`. The other axes broadcast, and the last becomes n + m - 1.

    >>> import gentensor as gt
    >>> gt.fft.convolve([1, 2, 3], [1, 1]).tolist()
    [1, 3, 5, 3]
    >>> x = gt.tensor([1, 1], gt.algebras.GF(2))
    >>> gt.fft.convolve(x, x).numpy().tolist()
    [1, 0, 1]
    """
    a, b = (conversion.to_closed(t, with_one=False) for t in alike([a, b]))
    if not (a.ndim and b.ndim and a.shape[-1] and b.shape[-1]):
        raise ShapeError(
            f"convolve needs an element or more on each last axis, got {a.shape} and {b.shape}"
        )
    batch = broadcast_shape(a.shape[:-1], b.shape[:-1])
    if 0 in batch:
        nothing = (a[..., :1] * b[..., :1])[..., :0]
        return resized(views.reshape(nothing, (*batch, 0)), a.shape[-1] + b.shape[-1] - 1)
    return convolved(a, b)
