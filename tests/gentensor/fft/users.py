"""Algebras as a user would declare them, of which the library knows only the methods and laws."""

import gentensor as gt


class Plane(gt.VectorSpace):
    """The complex numbers, with the unit first and no laws."""

    i: gt.Scalar
    real: gt.Scalar
    one = (0, 1)

    def __mul__(self, other):
        a, b = self, other
        return Plane(a.i * b.real + a.real * b.i, a.real * b.real - a.i * b.i)


class Clock(gt.Algebra, laws=gt.laws.field):
    """A prime field that does not say so."""

    hour: gt.Scalar
    scalar = gt.int64
    zero, one = (0,), (1,)

    @classmethod
    def example(cls, number):
        return cls(gt.residue(number, 1579))

    def __add__(self, other):
        return Clock((self.hour + other.hour) % 1579)

    def __neg__(self):
        return Clock(-self.hour % 1579)

    def __mul__(self, other):
        return Clock(self.hour * other.hour % 1579)

    def inverse(self):
        return self**1577


class Bits(gt.Algebra, laws=gt.laws.commutative_ring):
    """Eight copies of GF(2), side by side. Here 2 has no inverse, and 3 is 1."""

    bits: gt.Scalar
    scalar = gt.uint8
    zero, one = (0,), (255,)

    @classmethod
    def example(cls, number):
        return cls(gt.residue(number, 256))

    def __add__(self, other):
        return Bits(self.bits ^ other.bits)

    def __neg__(self):
        return self

    def __mul__(self, other):
        return Bits(self.bits & other.bits)

    def inverse(self):
        return self
