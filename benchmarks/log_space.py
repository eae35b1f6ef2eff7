"""Products in the log semiring with their gradients, against `torch.logsumexp`."""

import tracemalloc
from functools import partial

import numpy as np
import torch

import gentensor as gt
from benchmarks import timing
from benchmarks.timing import Contest, Row, random
from gentensor.algebras import LogSemiring
from gentensor.kernels.cpu import memory


def operands(m, k, n, spread, dtype):
    return [(spread * random.normal(size=shape)).astype(dtype) for shape in ((m, k), (k, n))]


def our_step(arrays):
    a, b = (gt.tensor(x, LogSemiring[x.dtype.type], requires_grad=True) for x in arrays)

    def step():
        a.grad = b.grad = None
        product = a @ b
        product.value.sum().backward()
        return product.detach(), a.grad, b.grad

    return step


def their_step(arrays):
    a, b = (torch.tensor(x, requires_grad=True) for x in arrays)

    def step():
        a.grad = b.grad = None
        product = torch.logsumexp(a[:, :, None] + b, 1)
        product.sum().backward()
        return product.detach(), a.grad, b.grad

    return step


def product(m, k, n, spread=1, dtype=np.float32):
    arrays = operands(m, k, n, spread, dtype)
    ours, theirs = our_step(arrays), their_step(arrays)
    for found, expected in zip(ours(), theirs(), strict=True):
        timing.check(found.numpy(), expected.numpy(), timing.TOLERANCES["strict"])
    return Contest(ours, {"torch.logsumexp": theirs})


def peak_memory(side):
    """All the tensors of a step, with its result and gradients, as a multiple of the operands.

    The scratch memory that a thread keeps for all its real products is there beforehand.
    """
    arrays = operands(side, side, side, 1, np.float32)
    our_step(arrays)()
    step = our_step(arrays)
    memory.release()
    tracemalloc.start()
    step()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / sum(x.nbytes for x in arrays)


NAME = "LogSemiring with gradient"
ROWS = [
    Row(f"{NAME}, 256³", 5, partial(product, 256, 256, 256)),
    Row(f"{NAME}, 200x333x150, float64", 5, partial(product, 200, 333, 150, dtype=np.float64)),
    Row(f"{NAME}, 256³, spread 1000", 1, partial(product, 256, 256, 256, spread=1000)),
]
MEMORY = [(f"{NAME}, 256³", 4, partial(peak_memory, 256))]
