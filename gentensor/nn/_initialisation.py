"""The first weights of a layer, scaled from the product by which they act."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gentensor import random
from gentensor._core.operations import Binary
from gentensor._core.tensor import Tensor
from gentensor._engine import tracing
from gentensor._ops.elementwise import mapping
from gentensor.algebras import protocol as elements
from gentensor.algebras.protocol import laws, magnitude
from gentensor.algebras.protocol.basics import direction
from gentensor.algebras.protocol.kinship import closed
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import qualifies
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering import evaluation
from gentensor.kernels.scalar.scalars import FLOAT64

Init: TypeAlias = Literal["glorot", "he", "lecun"]

_GAIN_SAMPLES = 4096
_DEPTH = 32


@remembered
def _gain(values: Layout, weights: Layout, product: Binary) -> tuple[float, float]:
    """(gain, degree): weights with components of deviation s scale abs2 by gain * s ** degree.

    The sampled weights are whitened, which makes this exact for a bilinear product.
    """
    if not values.is_vector_space:
        return weights.width, 2
    traced = tracing.trace_once(product, (values.over(FLOAT64), weights.over(FLOAT64)))
    samples = np.random.default_rng(0).normal(size=(_GAIN_SAMPLES, weights.width))
    samples = np.linalg.qr(samples)[0] * math.sqrt(_GAIN_SAMPLES)
    basis = np.eye(values.width)[:, None]
    images, larger = (evaluation.evaluate(traced.graph, basis, s * samples)[0] for s in (1, 2))
    unit, doubled = (float(np.square(x).sum(-1).mean()) for x in (images, larger))
    if not 0 < unit < doubled < math.inf:
        return weights.width, 2
    is_stackable = traced.outputs[0].families == values.families
    gain = _gain_in_depth(images.swapaxes(0, 1)) if is_stackable else unit
    return gain, math.log2(doubled / unit)


def _gain_in_depth(matrices: NDArray[np.float64]) -> float:
    """The mean factor on abs2 in each layer of a stack, for samples of the matrix of a weight.

    The first layer's would do only if it left the components alike, as the dual numbers' does not.
    """
    rows = matrices.shape[1]
    moments = np.eye(rows) / rows
    growths: list[float] = []
    while len(growths) < _DEPTH:
        later = np.tensordot(matrices, moments @ matrices, ((0, 1), (0, 1))) / len(matrices)
        growths.append(later.trace())
        if not growths[-1] or np.allclose(later / growths[-1], moments, atol=1e-12):
            break
        moments = later / growths[-1]
    return float(np.exp(np.log([*filter(None, growths)]).mean()))


def mean_gain(init: Init, shape: tuple[int, ...], groups: int = 1, sparsity: int = 1) -> float:
    """By how much each weight should scale abs2. One tap in `sparsity` reaches each output."""
    fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1] // groups
    gains = {
        "glorot": 2 / (fan_in + fan_out),
        "he": 2 * sparsity / fan_in,
        "lecun": sparsity / fan_in,
    }
    if init not in gains:
        raise ValueError(f"init must be one of {', '.join(gains)}; got {init!r}")
    return gains[init]


def _polar(weight: Value, angle: Value) -> Value:
    """The weight's own size and axis, at another angle from the real line."""
    return magnitude(weight) * (
        elements.cos(angle) + elements.sin(angle) * direction(weight - elements.conj(weight))
    )


def initial_weights(
    shape: tuple[int, ...],
    product: Binary,
    values: Layout,
    weights: Layout,
    target: float,
    polar: bool,
    device: str | None,
) -> Tensor:
    gain, degree = _gain(values, weights, product)
    result = random.normal(
        shape, weights.algebra, std=(target / gain) ** (1 / degree), device=device
    )
    if polar:
        if closed(weights.families) != weights.families:
            raise AlgebraError(
                f"polar=True needs weights that hold 1 and their own products; got {weights}"
            )
        if weights.width < 2 or not qualifies(laws.involution | laws.multiplicative_norm, weights):
            raise AlgebraError(
                f"polar=True needs weights with an axis, such as quaternions; got {weights}"
            )
        if weights is not values:  # Their rotations would lean toward the identity, and add up.
            raise AlgebraError(
                f"polar=True is for weights that multiply, not those that act on {values}"
            )
        angles = random.uniform(
            shape, weights.real.algebra, low=-math.pi, high=math.pi, device=device
        )
        result = mapping.apply(_polar, (result, angles))
    result.requires_grad = True
    return result
