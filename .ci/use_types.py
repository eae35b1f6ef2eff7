"""A user's script, which mypy and pyright check against the installed wheel. It is not run."""

from typing import Self, assert_type

import gentensor as gt
from gentensor import GenTensor, nn
from gentensor.algebras import Complex, Quaternion, Trivector
from gentensor.nn.functional import relu


class Split(gt.VectorSpace[gt.Scalar], laws=gt.laws.commutative_ring):
    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, o: Self) -> "Split":
        return Split(self.re * o.re + self.im * o.im, self.re * o.im + self.im * o.re)


class Pose(gt.Algebra[gt.Scalar], laws=gt.laws.monoid):
    turn: Quaternion[gt.Scalar]
    shift: Trivector[gt.Scalar]
    one = (1, 0, 0, 0, 0, 0, 0)

    def __mul__(self, o: Self) -> "Pose":
        return Pose(self.turn * o.turn, self.shift + self.turn * o.shift)


class Track(gt.Algebra[gt.Scalar]):
    terms: gt.Scalars[5]
    pair: tuple[gt.Scalar, gt.Scalar]
    via: gt.int64
    hops: int

    def longer(self) -> "Track":
        return Track(self.terms[::-1], (self.terms[0], self.pair[1]), self.via + 1, self.hops + 1)


class Net(nn.Module):
    def __init__(self) -> None:
        self.first = nn.Conv1d(3, 3, 1, algebra=Quaternion)
        self.norm = nn.LayerNorm(3, algebra=Quaternion)
        self.last = nn.Linear(3, 2, algebra=Quaternion)

    def forward(self, x: GenTensor[Quaternion]) -> GenTensor[Quaternion]:
        hidden = assert_type(self.norm(self.first(x)), GenTensor[Quaternion])
        return assert_type(self.last(relu(hidden)), GenTensor[Quaternion])


def first_half(q: Quaternion) -> Complex:
    return Complex(q.w, q.x)


q = assert_type(gt.tensor([[[1, 2, 3, 4]]], Quaternion), GenTensor[Quaternion])
assert_type(gt.random.normal((1, 3), Quaternion), GenTensor[Quaternion])
assert_type(gt.zeros(3, Split) * 2, GenTensor[Split])
assert_type(-(q * q + 2 * q - q / 3) @ q.H**2, GenTensor[Quaternion])
assert_type(gt.exp(q).conj().sum(0)[None], GenTensor[Quaternion])
assert_type(gt.linalg.inv(gt.matmul(q, q, fast=True)), GenTensor[Quaternion])
assert_type(gt.map(lambda a: a.conj(), q), GenTensor[Quaternion])
assert_type(gt.map(lambda a, b: a * b, q, q), GenTensor[Quaternion])
assert_type(gt.map(first_half, q), GenTensor[Complex])
assert_type(Net()(q), GenTensor[Quaternion])
gt.abs2(q.w).sum().backward()
poses = assert_type(gt.from_fields(Pose, turn=q, shift=0), GenTensor[Pose])
assert_type(gt.map(lambda pose: pose.turn.conj(), gt.cumprod(poses)), GenTensor[Quaternion])
assert_type(Pose.from_components(1, 0, 0, 0, 0, 0, 0), Pose)
assert_type(gt.map(Track.longer, gt.tensor([[0] * 9], Track)), GenTensor[Track])
Track((1, 2, 3, 4, 5), (6, 7), 8, 9)
gt.zeros(3, gt.bool).astype(gt.uint8).sum()
