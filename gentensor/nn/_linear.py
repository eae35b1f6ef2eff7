"""The dense layer."""

from __future__ import annotations

from typing import Any

from gentensor._core.tensor import Tensor
from gentensor._ops.products import matmul
from gentensor.algebras import Real
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.nn._weighted import Init, Side, Weighted, positive


class Linear(Weighted):
    """`y = x @ weight + bias`, from `(..., in_features)` to `(..., out_features)`.

    `weight` has shape `(in_features, out_features)`. A bare `algebra` is over float32.
    `side="left"` makes each term `w * x` in place of `x * w`. `fast` and `accumulate` are as for
    `gt.matmul`. The bias starts at zero, and the weights normal, such that each scales a value's
    abs2 on average by 2 / (in + out) for `init="glorot"`, 2 / in for "he" or 1 / in for "lecun".
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        algebra: Any = Real,
        bias: bool = True,
        fast: bool = True,
        accumulate: Any = None,
        side: Side = None,
        init: Init = "glorot",
        device: str | None = None,
    ) -> None:
        self.in_features = positive("in_features", in_features)
        self.out_features = positive("out_features", out_features)
        super().__init__(
            (self.in_features, self.out_features),
            1,
            algebra=algebra,
            bias=bias,
            fast=fast,
            accumulate=accumulate,
            side=side,
            init=init,
            device=device,
        )

    def forward(self, x: Any) -> Tensor:
        return self._apply(matmul, x, ("...", self.in_features))

    def __repr__(self) -> str:
        return f"Linear({self.in_features}, {self.out_features}, algebra={layout_of(self.algebra)})"
