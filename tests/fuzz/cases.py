"""Random algebras, operands and expressions. One seed gives the same case on every device."""

import math
import operator

import numpy as np

import gentensor as gt
from gentensor._engine import door, memory
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    DoubleFloat,
    Dual,
    MaxPlus,
    MinPlus,
    Mod,
    Quaternion,
    Real,
)

SIZES = [0, *[1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33] * 3, 50, 131]
MOST_ELEMENTS = 6000


class Case:
    def __init__(self, seed, device):
        self.rng, self.device = np.random.default_rng(seed), device
        self.leaves, self.steps = [], []
        self.algebra = self._algebra()
        self.layout = gt.zeros((), self.algebra)._layout

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def _algebra(self):
        scalar = self.pick([gt.float32, gt.float32, gt.float64, gt.float64, gt.int32, DoubleFloat])
        if self.rng.random() < 0.3:
            size = self.pick([1, 2, 3, 4, 5])
            table = self.rng.integers(-2, 3, (size,) * 3) * (
                self.rng.random((size,) * 3) < 1.5 / size
            )
            table[0, 0, 0] = 1
            return gt.from_table("Random", table)[scalar]
        if self.rng.random() < 0.15:
            return self.pick([GF(2**31 - 1), Mod(12), Complex[GF(2**61 - 1)], GF(2**8)])
        named = [Real, Complex, Quaternion, Quaternion, Dual, Dual[Complex], Clifford(2, 1)]
        family = self.pick([*named, MaxPlus, MinPlus])
        return scalar if family is Real else family[scalar]

    def sizes(self, count):
        sizes = [self.pick(SIZES) for _ in range(count)]
        return sizes if math.prod(sizes) <= MOST_ELEMENTS else self.sizes(count)

    def operand(self, shape):
        """Small whole numbers, as a view with gaps and with reversed and transposed axes."""
        rng, rank = self.rng, len(shape)
        values = rng.integers(
            0 if self.layout.validates else -2, 3, (*shape, *self.layout.component_shape)
        )
        stored = door.read(gt.tensor(values, self.algebra))
        is_plain = rng.random() < 0.4
        order = np.arange(rank) if is_plain else rng.permutation(rank)
        steps = [1 if is_plain else self.pick([1, 1, -1, 2, -3]) for _ in shape]
        sizes = tuple(shape[n] * abs(steps[n]) for n in order)
        parent = memory.empty(sizes, self.layout, self.device)
        view = parent.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
        self.device.to_library(view._array)[...] = stored
        self.leaves.append(view.detach())
        self.leaves[-1].requires_grad = self.layout.scalar.is_float
        return self.leaves[-1]

    def beside(self, shape):
        """An operand that broadcasts to a shape."""
        own = [self.pick([size, size, 1]) for size in shape[self.rng.integers(len(shape) + 1) :]]
        x = self.operand(own)
        return gt.broadcast_to(x, shape) if self.rng.random() < 0.2 else x

    def _function(self, depth):
        if not depth:
            return self.pick([lambda a, b: a, lambda a, b: b])
        first, second = self._function(depth - 1), self._function(self.rng.integers(depth))
        options = [operator.add, operator.mul, operator.mul]
        if self.layout.is_vector_space:
            options += [operator.sub, lambda a, b: gt.where(gt.abs2(a) < gt.abs2(b), a, -b)]
        combine = self.pick(options)
        return lambda a, b: combine(first(a, b), second(a, b))

    def mapped(self, x):
        return gt.map(self._function(2), x, self.beside(x.shape))

    def multiplied(self, x):
        x, fast = x if x.ndim else x[None], self.pick([False, True])
        if x.ndim > 1 and self.rng.random() < 0.5:
            return gt.matmul(self.operand((self.pick(SIZES[:13]), x.shape[-2])), x, fast=fast)
        return gt.matmul(x, self.operand((x.shape[-1], self.pick(SIZES[:13]))), fast=fast)

    def convolved(self, x):
        x = x.reshape((1,) * (3 - x.ndim) + x.shape)
        groups = self.pick([n for n in range(1, 9) if x.shape[-1] % n == 0])
        taps = [self.pick([1, 2, 3]) for _ in x.shape[2:]]
        w = self.operand((*taps, x.shape[-1] // groups, groups * self.pick([1, 2, 5])))
        options = {name: self.pick([1, 1, 2, 3]) for name in ("stride", "dilation")}
        options |= {"padding": self.pick([0, 1, 2]), "fast": self.pick([False, True])}
        try:
            return self.pick([gt.conv, gt.conv_transpose])(x, w, groups=groups, **options)
        except gt.ShapeError as error:
            if "leaves no output" not in str(error):
                raise
            return x

    def summed(self, x):
        return gt.sum(x, tuple(n for n in range(x.ndim) if self.rng.random() < 0.5))

    def scanned(self, x):
        return gt.cumsum(x, self.rng.integers(x.ndim)) if x.ndim else x

    def run(self):
        """The result of a few steps, and the gradients of all their operands."""
        x = self.operand(self.sizes(self.pick([0, 1, 2, 2, 3, 3, 4])))
        steps = [
            self.mapped,
            self.multiplied,
            self.multiplied,
            self.convolved,
            self.summed,
            self.scanned,
        ]
        for _ in range(self.pick([1, 2])):
            step = self.pick(steps) if x.size <= MOST_ELEMENTS else self.summed
            self.steps.append(f"{step.__name__} {x.shape}")
            x = step(x)
        if not x.requires_grad:
            return [x]
        leaves = list(self.leaves)
        x.backward(self.operand(x.shape).detach())
        return [x, *(leaf.grad for leaf in leaves if leaf.grad is not None)]
