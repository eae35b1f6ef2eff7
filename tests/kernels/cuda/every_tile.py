"""Runs each shape of tile on ragged convolutions, for compute-sanitizer to watch.

python -m tests.kernels.cuda.every_tile cuda
"""

import itertools
import sys
from unittest import mock

import numpy as np

import gentensor as gt
from gentensor.algebras import Quaternion
from gentensor.kernels.cuda import methods
from gentensor.kernels.cuda.tiles import Aspect
from gentensor.kernels.cuda.tiling import Tiling
from gentensor.kernels.runtime.device import plan

KINDS = [(gt.float32, "fast"), (gt.float32, "tf32"), (gt.bfloat16, "strict")]


def passes(scalar, mode, device):
    """The input is not aligned, and the weight's gradient is deep enough to be split."""
    random, algebra = np.random.default_rng(0), Quaternion[scalar]
    reals = gt.tensor(random.integers(-1, 2, 2 * 11 * 13 * 5 * 4 + 1), scalar, device=device)
    x = gt.asarray(reals[1:].reshape(2, 11, 13, 5, 4), algebra)
    w = gt.tensor(random.integers(-1, 2, (3, 3, 5, 9, 4)), algebra, device=device)
    x.requires_grad = w.requires_grad = True
    with gt.precision(mode):
        y = gt.conv(x, w, padding=1)
    y.backward(gt.tensor(random.integers(-1, 2, (*y.shape, 4)), algebra, device=device))
    return [t.numpy() for t in (y, x.grad, w.grad)]


def check(device, kinds=KINDS, aspects=Aspect):
    for (scalar, mode), aspect in itertools.product(kinds, aspects):

        def on_tiles(*arguments, aspect=aspect):
            return methods.Method("tiles", 0, Tiling(*arguments, aspect).plan)

        plan.cache_clear()
        with mock.patch.object(methods, "cheapest", on_tiles):
            found = passes(scalar, mode, device)
        plan.cache_clear()
        np.testing.assert_equal(found, passes(scalar, mode, "cpu"))


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # The pool would hide an access past the end of a tensor.
    check(sys.argv[1])
