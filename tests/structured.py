"""Algebras with structured fields, as a user would declare them, and their values in NumPy."""

import math

import numpy as np

import gentensor as gt
from gentensor.algebras import Quaternion, Trivector


class Pose(gt.Algebra, laws=gt.laws.group):
    turn: Quaternion[gt.Scalar]
    shift: Trivector[gt.Scalar]
    one = (1, 0, 0, 0, 0, 0, 0)

    def __mul__(self, other):
        return Pose(self.turn * other.turn, self.shift + self.turn * other.shift)

    def inverse(self):
        back = gt.inverse(self.turn)
        return Pose(back, -(back * self.shift))


class Jet(gt.VectorSpace, laws=gt.laws.commutative_ring):
    terms: gt.Scalars[5]
    one = (1, 0, 0, 0, 0)

    def __mul__(self, other):
        a, b = self.terms, other.terms
        return Jet([sum((a[i] * b[k - i] for i in range(1, k + 1)), a[0] * b[k]) for k in range(5)])


class Best(gt.Algebra, laws=gt.laws.additive_monoid | gt.laws.idempotent_addition):
    """The least cost, with the least label among those that have it. Labels multiply by adding."""

    cost: gt.Scalar
    via: gt.int64
    zero, one = (math.inf, math.inf), (0, 0)

    def __add__(self, other):
        wins = (self.cost < other.cost) | ((self.cost == other.cost) & (self.via <= other.via))
        return gt.where(wins, self, other)

    def __mul__(self, other):
        return Best(self.cost + other.cost, self.via + other.via)

    def __lt__(self, other):
        return self.cost < other.cost


class Crowded(gt.Algebra):
    """Integers of every size, which share slots and need padding."""

    flag: gt.bool
    weight: gt.Scalar
    small: tuple[gt.int8, gt.int8, gt.int8]
    best: Best
    count: gt.uint16


AWKWARD_BITS = np.array(
    [
        *(0, 1, -1, 2**63 - 1, -(2**63), 2**53 + 1),
        *(0x7FF0000000000001, 0x7F8000017F800001, 0x7C017C017F817F81, 0x80000000),
    ]
)
"""Among them are signalling NaNs, subnormals and -0.0, in floats of each size."""


def pose_matrices(components):
    """The 4x4 matrices of poses, whose quaternions need not be units."""
    w, x, y, z, *shift = np.moveaxis(components, -1, 0)
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y), shift[0]],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x), shift[1]],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z, shift[2]],
        [0 * w, 0 * w, 0 * w, 1 + 0 * w],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))
