"""Maps and sums."""

import operator
from functools import partial

import jax
import numpy as np
import quaternion
import torch

import gentensor as gt
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import Quaternion, Real

jax.config.update("jax_enable_x64", True)


def hamilton(stack, p, q):
    (a, b, c, d), (w, x, y, z) = ([t[..., n] for n in range(4)] for t in (p, q))
    parts = [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]
    return stack(parts, -1)


def quaternion_product(size):
    a, b = random.normal(size=(2, size, 4))
    x, y = gt.asarray(a, Quaternion), gt.asarray(b, Quaternion)
    p, q = quaternion.as_quat_array(a), quaternion.as_quat_array(b)
    jitted, on_jax = jax.jit(partial(hamilton, jax.numpy.stack)), [*map(jax.numpy.asarray, (a, b))]
    compiled = torch.compile(partial(hamilton, torch.stack), dynamic=False)
    peers = {
        "numpy-quaternion": lambda: (p * q).view(float),
        "jax.jit": lambda: jitted(*on_jax).block_until_ready(),
        "torch.compile": partial(compiled, torch.from_numpy(a), torch.from_numpy(b)),
    }
    for peer in peers.values():
        check((x * y).numpy(), peer().reshape(size, 4), 1e-14)
    return Contest(lambda: x * y, peers, (3 * a.nbytes, "bytes"))


def quaternion_exp(size):
    a = random.normal(size=(size, 4))
    x, q = gt.asarray(a, Quaternion), quaternion.as_quat_array(a)
    check(gt.exp(x).numpy(), quaternion.as_float_array(np.exp(q)), 1e-14)
    return Contest(
        partial(gt.exp, x), {"numpy-quaternion": partial(np.exp, q)}, (2 * a.nbytes, "bytes")
    )


def real(name, **options):
    a = random.standard_normal((2048, 2048), np.float32)
    ours = partial(getattr(gt, name), gt.asarray(a), **options)
    peer = partial(getattr(np, name), a, **options)
    check(ours().numpy(), peer(), 1e-5)
    return Contest(ours, {"NumPy": peer}, (a.nbytes + peer().nbytes, "bytes"))


def in_halves(half, algebra, function):
    """The peer is the same work in float32, on 2^24 reals."""
    size = (1 << 24) // gt.zeros((), algebra).components.size
    wide = [gt.random.normal(size, algebra[gt.float32]) for _ in range(2)]
    narrow = [t.astype(algebra[half]) for t in wide]
    check(function(*wide).numpy(), function(*narrow).numpy(), 4 * gt.epsilon(half(1)))
    peers = {"float32": partial(function, *wide)}
    return Contest(partial(function, *narrow), peers, (3 * 2 << 24, "bytes"))


def tiny_product():
    """The peer multiplies 8 reals, a sixteenth of the work."""
    a, b = random.standard_normal((2, 8, 4), np.float32)
    x, y = gt.asarray(a, Quaternion), gt.asarray(b, Quaternion)
    p, q = torch.randn(2, 8)
    check((x * y).numpy(), hamilton(np.stack, a, b), 1e-6)
    return Contest(lambda: x * y, {"PyTorch": lambda: p * q})


ROWS = [
    Row("quaternion product, 2^14", 1, partial(quaternion_product, 1 << 14)),
    Row("quaternion product, 2^22", 1.4, partial(quaternion_product, 1 << 22)),
    Row("quaternion exp, 2^20", 5, partial(quaternion_exp, 1 << 20)),
    Row("real exp, 2^22", 1, partial(real, "exp")),
    Row("real tanh, 2^22", 1, partial(real, "tanh")),
    Row("real sum down columns, 2^22", 1, partial(real, "sum", axis=0)),
    Row("real sum along rows, 2^22", 1, partial(real, "sum", axis=1)),
    *(
        Row(f"{work} in {half.__name__}", 1.6, partial(in_halves, half, algebra, function))
        for work, algebra, function in (
            ("real addition", Real, operator.add),
            ("quaternion product", Quaternion, operator.mul),
        )
        for half in (gt.float16, gt.bfloat16)
    ),
    Row("product of 8 quaternions", 1 / 5, tiny_product),
]
