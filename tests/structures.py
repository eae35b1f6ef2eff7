"""Groups, Lie algebras and lattices, declared as a user would."""

import numpy as np

import gentensor as gt
from gentensor.algebras import Quaternion


class Cyclic(gt.Algebra, laws=gt.laws.abelian_group):
    """The turns of a heptagon."""

    steps: gt.Scalar
    one, scalar = (0,), gt.int64

    def __post_init__(self):
        self.set_fields(gt.residue(self.steps, 7))

    def __mul__(self, other):
        return type(self)(self.steps + other.steps)

    def inverse(self):
        return type(self)(-self.steps)


class Permutation(gt.Algebra, laws=gt.laws.group):
    """The images of 0, 1 and 2."""

    first: gt.Scalar
    second: gt.Scalar
    third: gt.Scalar
    one, scalar = (0, 1, 2), gt.int32

    @classmethod
    def example(cls, a, b, c):
        first = a % 3
        second = (first + 1 + b % 2) % 3
        return cls(first, second, 3 - first - second)

    def _at(self, n):
        return gt.where(n == 0, self.first, gt.where(n == 1, self.second, self.third))

    def __mul__(self, other):
        return type(self)(*map(self._at, gt.fields_of(other)))

    def inverse(self):
        places = (gt.where(self.first == n, 0, gt.where(self.second == n, 1, 2)) for n in range(3))
        return type(self)(*places)


class Affine(gt.Algebra, laws=gt.laws.group):
    """The maps `slope * x + shift`. It does not say that the slope cannot be 0."""

    slope: gt.Scalar
    shift: gt.Scalar
    one = (1, 0)

    def __mul__(self, other):
        return type(self)(self.slope * other.slope, self.slope * other.shift + self.shift)

    def inverse(self):
        return type(self)(1 / self.slope, -self.shift / self.slope)


class Heisenberg(gt.Algebra, laws=gt.laws.derived):
    x: gt.Scalar
    y: gt.Scalar
    z: gt.Scalar
    one = (0, 0, 0)

    def __mul__(self, o):
        return type(self)(self.x + o.x, self.y + o.y, self.z + o.z + self.x * o.y)

    def inverse(self):
        return type(self)(-self.x, -self.y, self.x * self.y - self.z)


class Phase(gt.Algebra, laws=gt.laws.abelian_group):
    """Unit complex numbers. Its laws are false of other pairs of numbers."""

    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    @classmethod
    def example(cls, x, y):
        length = gt.sqrt(x * x + y * y)
        return cls(x / length, y / length)

    def __mul__(self, o):
        return type(self)(self.re * o.re - self.im * o.im, self.re * o.im + self.im * o.re)

    def inverse(self):
        return type(self)(self.re, -self.im)


class Motion(gt.Algebra, laws=gt.laws.group):
    """A unit quaternion's rotation, and then a shift."""

    w: gt.Scalar
    i: gt.Scalar
    j: gt.Scalar
    k: gt.Scalar
    x: gt.Scalar
    y: gt.Scalar
    z: gt.Scalar
    one = (1, 0, 0, 0, 0, 0, 0)

    @classmethod
    def example(cls, *numbers):
        return cls(*gt.fields_of(gt.normalize(Quaternion(*numbers[:4]))), *numbers[4:])

    def _parts(self):
        return Quaternion(self.w, self.i, self.j, self.k), Quaternion(0, self.x, self.y, self.z)

    @classmethod
    def _of(cls, turn, shift):
        return cls(*gt.fields_of(turn), *gt.fields_of(shift)[1:])

    def __mul__(self, other):
        (p, u), (q, v) = self._parts(), other._parts()
        return self._of(p * q, u + p * v * p.conj())

    def inverse(self):
        turn, shift = self._parts()
        return self._of(turn.conj(), -(turn.conj() * shift * turn))


class So3(gt.VectorSpace, laws=gt.laws.lie_algebra):
    x: gt.Scalar
    y: gt.Scalar
    z: gt.Scalar

    def __mul__(a, b):  # noqa: N805
        return type(a)(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


def sl2_table():
    """[h, e] = 2 e, [h, f] = -2 f and [e, f] = h."""
    table = np.zeros((3, 3, 3), int)
    table[0, 1, 1], table[0, 2, 2], table[1, 2, 0] = 2, -2, 1
    return table - table.transpose(1, 0, 2)


class Chain(gt.Algebra, laws=gt.laws.lattice):
    level: gt.Scalar

    def __add__(self, other):
        return type(self)(gt.maximum(self.level, other.level))

    def __mul__(self, other):
        return type(self)(gt.minimum(self.level, other.level))


class Bits(gt.Algebra, laws=gt.laws.lattice):
    members: gt.Scalar
    scalar = gt.uint8

    def __add__(self, other):
        return type(self)(self.members | other.members)

    def __mul__(self, other):
        return type(self)(self.members & other.members)


def _gcd(a, b):
    for _ in range(12):
        a, b = gt.where(b == 0, a, b), a % gt.maximum(b, 1)
    return a


class Divisor(gt.Algebra, laws=gt.laws.lattice):
    """The divisors of 360, with lcm and gcd."""

    n: gt.Scalar
    scalar = gt.int64

    @classmethod
    def example(cls, number):
        return cls(_gcd(360, number % 360))

    def __add__(self, other):
        return type(self)(self.n // _gcd(self.n, other.n) * other.n)

    def __mul__(self, other):
        return type(self)(_gcd(self.n, other.n))
