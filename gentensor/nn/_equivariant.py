"""Layers that commute with the orthogonal group (Ruhe, Brandstetter and Forré, 2023)."""

from __future__ import annotations

from collections import Counter

from gentensor import random
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import creation, filling, halves, views
from gentensor._data.options import without_gradient
from gentensor._engine import tracing
from gentensor._ops.contracting.products import matmul
from gentensor._ops.elementwise import mapping
from gentensor.algebras import Real
from gentensor.algebras.protocol.nesting import layout_for, layout_of
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import common_type
from gentensor.nn import _grades
from gentensor.nn._activations import sigmoid
from gentensor.nn._initialisation import Init, mean_gain
from gentensor.nn._inputs import check_input
from gentensor.nn._module import Module
from gentensor.nn._weighted import float_layout, positive, summed_with_bias


def _as_vectors(weight: Tensor) -> Tensor:
    """A view of real weights, in which those along the last axis are one element."""
    count = weight.shape[-1]
    layout = layout_for((plain_vector(count),), weight._layout.scalar)
    return views.from_components(weight if count > 1 else weight[..., 0], layout)


class _Graded(Module):
    """A layer with real weights, on the whole grades of one algebra."""

    weight: Tensor

    def __init__(self, algebra: AlgebraOf) -> None:
        layout = float_layout(type(self).__name__, algebra)
        self.grades = _grades.grades_in(type(self).__name__, layout.families)
        self.algebra = layout.algebra

    @property
    def _scalar(self) -> AlgebraOf:
        scalar: AlgebraOf = layout_of(self.algebra).real.algebra
        return scalar

    def _input(self, x: object, channels: int) -> Tensor:
        t = check_input(self, x, ("...", channels), self.weight)
        _grades.grades_in(type(self).__name__, t._layout.families)
        return t


class GradeLinear(_Graded):
    """Mixes channels, each grade with its own real weights, from `(..., in)` to `(..., out)`.

    Grade k of `y[o]` is the sum over i of `weight[i, o, k]` times grade k of `x[i]`, and `bias[o]`
    is added to the scalar part. The last axis of `weight` follows the attribute `grades`. The
    result has the grades of x, and the scalars if there is a bias.

    Args:
        in_features: The channels of the input.
        out_features: The channels of the result.
        algebra: A Clifford algebra, or a subspace of whole grades. An input may have fewer.
        bias: Whether to add a bias, which starts at zero. An algebra without scalars has none.
        init: The scale of the initial weights: "glorot", "he" or "lecun", as for `Linear`.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra, or that of an input, has no grades or only a part of one.

    >>> import gentensor as gt
    >>> Space = gt.algebras.Clifford(3)
    >>> layer = gt.nn.GradeLinear(2, 5, algebra=Space)
    >>> y = layer(gt.random.normal((7, 2), Space.graded(1)[gt.float32]))
    >>> layer.weight.shape, y.shape, y.algebra
    ((2, 5, 4), (7, 5), Clifford(3, 0).graded(0, 1)[float32])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        algebra: AlgebraOf = Real,
        bias: bool = True,
        init: Init = "glorot",
        device: str | None = None,
    ) -> None:
        super().__init__(algebra)
        self.in_features = positive("in_features", in_features)
        self.out_features = positive("out_features", out_features)
        shape = self.in_features, self.out_features
        self.weight = random.normal(
            (*shape, len(self.grades)),
            self._scalar,
            std=mean_gain(init, shape) ** 0.5,
            device=device,
            requires_grad=True,
        )
        self.bias = (
            filling.zeros(self.out_features, self._scalar, device=device, requires_grad=True)
            if bias and 0 in self.grades
            else None
        )

    def forward(self, x: object) -> Tensor:
        product = tracing.Pure(_grades.weighting(self.grades))

        def affine(x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
            y = matmul(x, weight, product=product, fast=False)
            return mapping.apply(_grades.with_bias, (y, *bias)) if bias else y

        t = self._input(x, self.in_features)
        return summed_with_bias(affine, t, _as_vectors(self.weight), self.bias)

    def extra_repr(self) -> str:
        sizes = f"{self.in_features}, {self.out_features}"
        bias = ", bias=False" if self.bias is None else ""
        return f"{sizes}, algebra={layout_of(self.algebra)}{bias}"


class _Channelwise(_Graded):
    def __init__(self, channels: int, algebra: AlgebraOf) -> None:
        super().__init__(algebra)
        self.channels = positive("channels", channels)

    def _for_each_grade(self, value: float, device: str | None) -> Tensor:
        shape = self.channels, len(self.grades)
        return filling.full(shape, value, self._scalar, device=device, requires_grad=True)

    def extra_repr(self) -> str:
        return f"{self.channels}, algebra={layout_of(self.algebra)}"


class GeometricProduct(_Channelwise):
    """Multiplies each channel of `(..., channels)` by a mixture of the channels.

    With `z = linear(x)` for its own `GradeLinear`, channel c of the result is the sum, over the
    triples of grades `(i, j, k) = triples[n]`, of `weight[c, n]` times grade k of the product of
    grade i of `x[c]` and grade j of `z[c]`. The attribute `triples` lists, in order, those whose
    product is not always 0. The result has the grades that the factors reach.

    The weights start normal, so that factors with components of variance 1 give the same.

    Args:
        channels: The length of the last axis of the input and of the result.
        algebra: A Clifford algebra, or a subspace of whole grades. An input may have fewer.
        bias: Whether `linear` has one, which gives the result a part that is linear in x.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra, or that of an input, has no grades or only a part of one.
            Also if the product is too long for one kernel, as that of all of `Clifford(8)` is.

    >>> import gentensor as gt
    >>> Vector = gt.algebras.Clifford(3).graded(1)[gt.float32]
    >>> layer = gt.nn.GeometricProduct(4, algebra=Vector)
    >>> layer.triples, layer(gt.random.normal((7, 4), Vector)).algebra
    (((1, 1, 0), (1, 1, 2)), Clifford(3, 0).graded(0, 2)[float32])
    """

    def __init__(
        self,
        channels: int,
        *,
        algebra: AlgebraOf = Real,
        bias: bool = True,
        device: str | None = None,
    ) -> None:
        super().__init__(channels, algebra)
        layout = layout_of(self.algebra)
        terms = _grades.terms_of(layout.families, layout.families)
        self.triples = tuple(sorted({term.triple for term in terms}))
        if not self.triples:
            raise AlgebraError(f"GeometricProduct would give only 0, as products of {layout} do")
        counts = Counter(term.triple[2] for term in terms)
        fields = Counter(grade for grade, _ in {(term.triple[2], term.name) for term in terms})
        deviations = [(fields[grade] / counts[grade]) ** 0.5 for _, _, grade in self.triples]
        self.weight = random.normal((self.channels, len(self.triples)), self._scalar, device=device)
        self.weight *= creation.tensor(deviations, self._scalar, device=device)
        self.weight.requires_grad = True
        self.linear = GradeLinear(channels, channels, algebra=algebra, bias=bias, device=device)

    def forward(self, x: object, other: object = None) -> Tensor:
        """The weighted product of x and a mixture of channels.

        Args:
            x: The left factor, of shape `(..., channels)`.
            other: What `linear` mixes into the right factor. It broadcasts, and by default is x.
        """
        t = self._input(x, self.channels)
        second = t if other is None else self._input(other, self.channels)
        _grades.check_product_size(t._layout.families, second._layout.families)
        mixed = self.linear(second)
        product = _grades.multiplying(self.triples)
        return mapping.apply(product, (t, mixed, _as_vectors(self.weight)))


class GradeNorm(_Channelwise):
    """Draws the size of each grade of each element of `(..., channels)` toward 1.

    Grade k of channel c is divided by `1 + s * (r - 1)`, where `s = sigmoid(weight[c, k])` and
    `r = sqrt(abs(q) + eps)`. Here q is the scalar part of `reverse(x) * x` for that grade alone, so
    it may be negative, or 0 for a null vector. The weights start at 0.

    Args:
        channels: The length of the last axis of the input and of the result.
        eps: A positive number, which keeps the gradient finite where q is 0.
        algebra: A Clifford algebra, or a subspace of whole grades. An input may have fewer.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra, or that of an input, has no grades or only a part of one.

    >>> import gentensor as gt
    >>> Vector = gt.algebras.Clifford(2).graded(1)
    >>> y = gt.nn.GradeNorm(1, algebra=Vector)(gt.tensor([[3.0, 4.0]], Vector))
    >>> y.numpy().round(3).tolist()  # The divisor is halfway from 1 to 5.
    [[1.0, 1.333]]
    """

    def __init__(
        self,
        channels: int,
        *,
        eps: float = 1e-5,
        algebra: AlgebraOf = Real,
        device: str | None = None,
    ) -> None:
        super().__init__(channels, algebra)
        if not without_gradient("eps", eps) > 0:
            raise ValueError(f"eps must be positive, got {eps}")
        self.eps = float(eps)
        self.weight = self._for_each_grade(0.0, device)

    def forward(self, x: object) -> Tensor:
        t = self._input(x, self.channels)
        shares = _as_vectors(sigmoid(halves.widened(self.weight)))
        y = mapping.apply(_grades.normalising(self.grades), (t, shares, self.eps))
        return halves.rounded(y, common_type([t._layout.scalar, self.weight._layout.scalar]))


class GradeGate(_Channelwise):
    """The activation: it scales each grade of each element of `(..., channels)` by a gate.

    Grade k of channel c is multiplied by `sigmoid(weight[c, k] * q + bias[c, k])`. For grade 0, q
    is the scalar itself. For the others, it is the scalar part of `reverse(x) * x` for that grade
    alone. The weights start at 1 and the biases at 0, so at first a scalar gets `silu`.

    Args:
        channels: The length of the last axis of the input and of the result.
        algebra: A Clifford algebra, or a subspace of whole grades. An input may have fewer.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra, or that of an input, has no grades or only a part of one.

    >>> import gentensor as gt
    >>> Vector = gt.algebras.Clifford(1, 1).graded(1)
    >>> gt.nn.GradeGate(1, algebra=Vector)(gt.tensor([[3.0, 3.0]], Vector)).numpy().tolist()
    [[1.5, 1.5]]
    """

    def __init__(
        self, channels: int, *, algebra: AlgebraOf = Real, device: str | None = None
    ) -> None:
        super().__init__(channels, algebra)
        self.weight = self._for_each_grade(1.0, device)
        self.bias = self._for_each_grade(0.0, device)

    def forward(self, x: object) -> Tensor:
        operands = self._input(x, self.channels), _as_vectors(self.weight), _as_vectors(self.bias)
        return mapping.apply(_grades.gating(self.grades), operands)
