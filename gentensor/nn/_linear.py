"""The dense layer, and the table of embeddings."""

from __future__ import annotations

from typing import Any

from gentensor import random
from gentensor._core.operations import Binary
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import copying, filling
from gentensor._engine import memory
from gentensor._ops.contracting.products import matmul
from gentensor._ops.grouping import table_rows
from gentensor._ops.shaping import bounds, gathering, indexing
from gentensor.algebras import Real
from gentensor.algebras.protocol import where
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.nn._initialisation import Init, mean_gain
from gentensor.nn._inputs import ExpectedShape
from gentensor.nn._module import Module
from gentensor.nn._weighted import Side, Weighted, float_layout, positive


class Linear(Weighted):
    """A dense layer, `y = x @ weight + bias`, with the algebra's own product and sum.

    It takes `(..., in_features)` to `(..., out_features)`, where sizes count elements and not
    reals. `weight` has shape `(in_features, out_features)`, the transpose of PyTorch's, and `bias`
    has shape `(out_features,)`.

    Args:
        in_features: The number of elements on the input's last axis.
        out_features: The number of elements on the result's last axis.
        algebra: The algebra of the elements. One that names no scalar is over float32.
        bias: Whether to add a bias, which starts at the algebra's zero.
        fast: Whether products may use a scheme with fewer real multiplications, as in `gt.matmul`.
            By default the layer follows the precision mode.
        accumulate: A wider scalar to compute in, such as `DoubleFloat`. The result is rounded once.
        side: "right", the default, makes each term `x * w`. "left" makes it `w * x`.
        init: The scale of the normal initial weights. On average a weight multiplies `abs2` by 2 /
            (fan-in + fan-out) for "glorot", 2 / fan-in for "he" and 1 / fan-in for "lecun".
        polar: Whether the initial weights lie at uniform angles from the real line (Parcollet and
            others, 2019). It needs an algebra such as the complex numbers or the quaternions.
        device: The device of the parameters.

    Raises:
        AlgebraError: If the algebra is exact or has no `+`, or if an input is of another algebra.
        ShapeError: If an input's last axis is not `in_features` long.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.Linear(3, 2, algebra=Quaternion)
    >>> layer
    Linear(3, 2, algebra=Quaternion[float32])  # 8 parameters, 32 reals
    >>> layer(gt.ones((5, 3), layer.algebra)).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        algebra: AlgebraOf = Real,
        bias: bool = True,
        fast: bool | None = None,
        accumulate: AlgebraOf = None,
        side: Side = None,
        init: Init = "glorot",
        polar: bool = False,
        device: str | None = None,
    ) -> None:
        self.in_features = positive("in_features", in_features)
        self.out_features = positive("out_features", out_features)
        super().__init__(
            (self.in_features, self.out_features),
            mean_gain(init, (self.in_features, self.out_features)),
            algebra=algebra,
            bias=bias,
            fast=fast,
            accumulate=accumulate,
            side=side,
            polar=polar,
            device=device,
        )

    def _input_shape(self) -> ExpectedShape:
        return "...", self.in_features

    def _sum_of_products(
        self, x: Tensor, weight: Tensor, product: Binary, fast: bool | None
    ) -> Tensor:
        return matmul(x, weight, product=product, fast=fast)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {super().extra_repr()}"


class Embedding(Module):
    """A table of rows to look up: integers of shape `(...)` give `(..., embedding_dim)`.

    `weight` has shape `(num_embeddings, embedding_dim)`. Its elements start normal, with a mean
    `abs2` of 1.

    Args:
        num_embeddings: The number of rows.
        embedding_dim: The number of elements in a row.
        padding_idx: A row that starts at zero, and gets no gradient.
        sparse: Whether to keep the gradient as the rows that were used. `SGD`, `Adagrad` and `Adam`
            then step only those, in time that does not depend on the size of the table, and
            `weight.grad` gives a dense copy that cannot be written to.
        algebra: The algebra of the elements. One that names no scalar is over float32.
        device: The device of the table.

    Raises:
        IndexError: If an index is negative, too large or not an integer.

    >>> import gentensor as gt
    >>> table = gt.nn.Embedding(4, 1, sparse=True)
    >>> table([2, 0, 2]).sum().backward()
    >>> table.weight.grad.tolist()
    [[1.0], [0.0], [2.0], [0.0]]
    """

    sparse = False

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        padding_idx: int | None = None,
        sparse: bool = False,
        algebra: AlgebraOf = Real,
        device: str | None = None,
    ) -> None:
        layout = float_layout("Embedding", algebra)
        shape = positive("num_embeddings", num_embeddings), positive("embedding_dim", embedding_dim)
        self.algebra, self.padding_idx, self.sparse = layout.algebra, padding_idx, sparse
        self.weight = random.normal(shape, self.algebra, std=layout.width**-0.5, device=device)
        if padding_idx is not None:
            self.weight[padding_idx] = filling.zeros((), self.algebra, device=device)
        self.weight.requires_grad = True

    def forward(self, indices: Any) -> Tensor:
        count = len(self.weight)
        numbers = bounds.labels(
            indexing.as_integers(indices),
            count,
            "Embedding",
            lambda wrong: f"Embedding has rows 0 to {count - 1}, got index {wrong}",
        )
        numbers = memory.part(copying.to(numbers, self.weight._device), (..., None))
        padding = None if self.padding_idx is None else self.padding_idx % count
        if self.sparse:
            rows = table_rows.look_up(self.weight, numbers, padding)
        else:
            rows = gathering.gather(self.weight, [numbers])
        if padding is not None:
            rows = where(numbers == padding, rows.detach(), rows)
        return rows

    def extra_repr(self) -> str:
        text = f"{', '.join(map(str, self.weight.shape))}, algebra={layout_of(self.algebra)}"
        return f"{text}, sparse=True" if self.sparse else text
