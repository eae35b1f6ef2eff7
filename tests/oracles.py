"""The algebras and operations once more, in PyTorch, to compare values and gradients with.

Here a tensor always has its components on a last axis, even if there is only one.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import torch

import gentensor as gt
from gentensor.algebras import Complex, Dual, MaxPlus, Quaternion, Real, Trivector
from tests import declared


@dataclass(frozen=True)
class Oracle:
    name: str
    algebra: object
    zero: tuple
    mul: Callable
    add: Callable = torch.add
    span: tuple = (-2, 2)
    """The range of random components."""

    def sum(self, x, axis):
        if self.add in (torch.maximum, torch.minimum):  # Ties share the gradient equally.
            return (torch.amax if self.add is torch.maximum else torch.amin)(x, axis)
        if self.add is torch.add:
            return x.sum(axis)
        zero = torch.tensor(self.zero, dtype=x.dtype).expand(x.sum(axis).shape)
        return reduce(self.add, x.unbind(axis), zero)

    def random(self, rng, *shape):
        return self.algebra, rng.uniform(*self.span, (*shape, len(self.zero)))


def bilinear(name, algebra, table):
    def mul(a, b):
        matrix = torch.tensordot(a, torch.tensor(table, dtype=a.dtype), 1)
        return (matrix * b[..., None]).sum(-2)

    return Oracle(name, algebra, (0,) * len(table), mul)


def rotation(v, q):
    pure = torch.nn.functional.pad(v, (1, 0))
    return QUATERNION.mul(QUATERNION.mul(q, pure), q * torch.tensor([1, -1, -1, -1]))[..., 1:]


def compose(f, g):
    return torch.stack([g[..., 0] * f[..., 0], g[..., 0] * f[..., 1] + g[..., 1]], -1)


def nested(outer, inner):
    return np.einsum("ijk,abc->iajbkc", outer, inner).reshape((len(outer) * len(inner),) * 3)


_HAMILTON, _DUAL = declared.doubled_table(2), declared.clifford_table(0)
_UNITS = np.eye(4).reshape(4, 2, 2)
_GRAVES = declared.doubled_table(3)

REAL = bilinear("real", Real, declared.doubled_table(0))
COMPLEX = bilinear("complex", Complex, declared.doubled_table(1))
QUATERNION = bilinear("quaternion", Quaternion, _HAMILTON)
DUAL = bilinear("dual", Dual, _DUAL)
DUAL_QUATERNION = bilinear("dual-quaternion", Dual[Quaternion], nested(_DUAL, _HAMILTON))
OCTONION = bilinear("octonion", declared.by_table("Octonion", _GRAVES), _GRAVES)
MATRIX = bilinear("matrix", declared.Matrix2, (_UNITS[:, None] @ _UNITS).reshape(4, 4, 4))
TRIVECTOR = Oracle("trivector", Trivector, (0, 0, 0), rotation)
MAX_PLUS = Oracle("max-plus", MaxPlus, (-math.inf,), torch.add, torch.maximum)
BOTTLENECK = Oracle("bottleneck", declared.Bottleneck, (math.inf,), torch.maximum, torch.minimum)
EINSTEIN = Oracle(
    "einstein",
    declared.Einstein,
    (0,),
    torch.mul,
    lambda a, b: (a + b) / (1 + a * b),
    (-0.03, 0.03),
)
AFFINE = Oracle("affine", declared.Affine, (1, 0), torch.mul, compose, (0.99, 1.01))
LEAKY = Oracle("leaky", declared.Leaky, (0,), torch.mul, lambda a, b: a * 0.99 + b)

RINGS = [REAL, COMPLEX, QUATERNION, DUAL, DUAL_QUATERNION, OCTONION, MATRIX]
OTHER_SUMS = [MAX_PLUS, BOTTLENECK, EINSTEIN, AFFINE, LEAKY]


def name_of(value):
    """A test's id."""
    return getattr(value, "name", None) or getattr(value, "__name__", None) or str(value)


def matmul(oracle, a, b):
    return oracle.sum(oracle.mul(a[..., None, :], b[..., None, :, :, :]), -3)


def convolution(oracle, x, w, stride=1, padding=0, dilation=1, groups=1, output_padding=None):
    """By the definition, a position at a time. With `output_padding`, the transposed one."""
    rank, transposed = x.ndim - 3, output_padding is not None
    per_axis = partial(np.broadcast_to, shape=rank)
    stride, padding, dilation = per_axis(stride), per_axis(padding), per_axis(dilation)
    space, kernel = np.array(x.shape[1:-2]), np.array(w.shape[:rank])
    span = (kernel - 1) * dilation + 1
    if transposed:
        size = (space - 1) * stride + span - 2 * padding + per_axis(output_padding)
    else:
        size = (space + 2 * padding - span) // stride + 1
    x = x.unflatten(-2, (groups, -1))[..., None, :]
    w = w.unflatten(-2, (groups, -1)).transpose(-3, -4)
    zero = torch.tensor(oracle.zero, dtype=x.dtype).expand(x[:, *[0] * rank].shape)
    results = []
    for position in itertools.product(*map(range, size)):
        terms = []
        for tap in itertools.product(*map(range, kernel)):
            if transposed:
                source, rest = np.divmod(position + padding - tap * dilation, stride)
            else:
                source, rest = position * stride + tap * dilation - padding, np.zeros(1)
            inside = not rest.any() and ((source >= 0) & (source < space)).all()
            if inside or not transposed:
                terms.append(oracle.mul(x[:, *source] if inside else zero, w[tap]))
        nothing = zero[:, :, :1].expand(-1, -1, -1, w.shape[-2], -1)
        results.append(oracle.sum(torch.cat(terms or [nothing], 2), 2).flatten(1, 2))
    return torch.stack(results, 1).unflatten(1, tuple(size))


def components(t):
    """A gentensor tensor's components, on a last axis."""
    array = t.components.numpy()
    return array if array.ndim > t.ndim else array[..., None]


def make(algebra, array, **options):
    return gt.tensor(array[..., 0] if array.shape[-1] == 1 else array, algebra, **options)


def close(ours, theirs, tolerance):
    assert ours.shape == theirs.shape
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=False)


def check(ours, theirs, *operands, device, scalar=gt.float64):
    """Compare the value and every gradient. An operand is (algebra, array of components)."""
    tolerance = {gt.float32: 2e-5}.get(scalar, 1e-12)
    rounding = np.float32 if scalar is gt.float32 else np.float64
    arrays = [array.astype(rounding).astype(np.float64) for _, array in operands]
    inputs = [
        make(algebra[scalar], array, device=device, requires_grad=True)
        for (algebra, _), array in zip(operands, arrays, strict=True)
    ]
    twins = [torch.tensor(array, requires_grad=True) for array in arrays]
    result, expected = ours(*inputs), theirs(*twins)
    close(components(result), expected.detach().numpy(), tolerance)
    with gt.no_grad():  # Without a tape, some operations take another way.
        close(components(ours(*inputs)), expected.detach().numpy(), tolerance)

    cotangent = np.random.default_rng(1).normal(size=expected.shape)
    result.backward(make(result.algebra, cotangent, device=device))
    expected.backward(torch.tensor(cotangent))
    for t, twin in zip(inputs, twins, strict=True):
        assert t.grad.algebra is t.algebra
        assert t.grad.device == t.device
        close(components(t.grad), twin.grad.numpy(), tolerance)
