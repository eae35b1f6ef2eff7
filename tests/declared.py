"""Algebras as users declare them, each of which takes another way through the library."""

import math
import types

import numpy as np

import gentensor as gt


class Matrix2(gt.VectorSpace, laws=gt.laws.ring | gt.laws.vector_space):
    """Its `one` is no single component."""

    a: gt.Scalar
    b: gt.Scalar
    c: gt.Scalar
    d: gt.Scalar
    one = (1, 0, 0, 1)

    def __mul__(self, o):
        return Matrix2(
            self.a * o.a + self.b * o.c,
            self.a * o.b + self.b * o.d,
            self.c * o.a + self.d * o.c,
            self.c * o.b + self.d * o.d,
        )


class Bottleneck(gt.Algebra, laws=gt.laws.commutative_semiring):
    """Both operations choose."""

    value: gt.Scalar
    zero, one = (math.inf,), (-math.inf,)

    def __add__(self, other):
        return Bottleneck(gt.minimum(self.value, other.value))

    def __mul__(self, other):
        return Bottleneck(gt.maximum(self.value, other.value))


class Einstein(gt.Algebra, laws=gt.laws.additive_monoid):
    """Speeds in (-1, 1). Addition is associative, but neither linear nor a choice."""

    speed: gt.Scalar
    zero = (0,)

    def __add__(self, other):
        return Einstein((self.speed + other.speed) / (1 + self.speed * other.speed))

    def __mul__(self, other):
        return Einstein(self.speed * other.speed)


class Affine(gt.Algebra, laws=gt.laws.associative_addition):
    """The map x -> scale * x + shift. `+` composes, so it does not commute."""

    scale: gt.Scalar
    shift: gt.Scalar
    zero = (1, 0)

    def __add__(self, then):
        return Affine(then.scale * self.scale, then.scale * self.shift + then.shift)

    def __mul__(self, other):
        return Affine(self.scale * other.scale, self.shift * other.shift)


class Leaky(gt.Algebra):
    """Addition is not even associative."""

    value: gt.Scalar
    zero = (0,)

    def __add__(self, other):
        return Leaky(self.value * 0.99 + other.value)

    def __mul__(self, other):
        return Leaky(self.value * other.value)


def by_table(name, table, laws=None):
    """An algebra with `e_i e_j = sum_k table[i, j, k] e_k`, whose `one` is e_0."""
    names = [f"e{n}" for n in range(len(table))]

    def multiply(self, other):
        a, b = ([getattr(x, n) for n in names] for x in (self, other))
        return type(self)(
            *(
                sum(int(table[i, j, k]) * a[i] * b[j] for i, j in np.argwhere(table[..., k]))
                for k in range(len(table))
            )
        )

    body = {
        "__annotations__": dict.fromkeys(names, gt.Scalar),
        "one": (1, *[0] * (len(table) - 1)),
        "__mul__": multiply,
    }
    return types.new_class(name, (gt.VectorSpace,), {"laws": laws}, lambda own: own.update(body))


def doubled_table(doublings):
    """The table of the complex numbers, the quaternions, the octonions and so on."""

    def conj(x):
        return np.concatenate([x[:1], -x[1:]])

    def multiply(x, y):
        if len(x) == 1:
            return x * y
        (a, b), (c, d) = np.split(x, 2), np.split(y, 2)
        return np.concatenate(
            [multiply(a, c) - multiply(conj(d), b), multiply(d, a) + multiply(b, conj(c))]
        )

    basis = np.eye(2**doublings, dtype=int)
    return np.array([[multiply(x, y) for y in basis] for x in basis])


def clifford_table(*squares):
    """Blades by grade and then by index, multiplied by sorting words of generators."""
    count = len(squares)
    words = [[n for n in range(count) if bits >> n & 1] for bits in range(2**count)]
    words.sort(key=lambda word: (len(word), word))
    table = np.zeros((2**count,) * 3, int)
    for i, first in enumerate(words):
        for j, second in enumerate(words):
            sign = (-1) ** sum(a > b for a in first for b in second)
            sign *= math.prod(squares[n] for n in first if n in second)
            table[i, j, words.index(sorted(set(first) ^ set(second)))] = sign
    return table
