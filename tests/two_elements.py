"""Algebras of two elements, as users might write them."""

import gentensor as gt


class Parity(gt.Algebra, laws=gt.laws.field):
    value: gt.Scalar
    scalar = gt.uint8
    zero, one = (0,), (1,)

    def __post_init__(self):
        self.set_fields(self.value & 1)

    def __add__(self, other):
        return Parity(self.value ^ other.value)

    def __neg__(self):
        return self

    def __mul__(self, other):
        return Parity(self.value & other.value)

    def inverse(self):
        return gt.require(self, self.value == 1, "zero has no inverse", ZeroDivisionError)


class Strict(gt.Algebra, laws=gt.laws.field):
    """It refuses other numbers, in a form that does not show how few are left."""

    value: gt.Scalar
    scalar = gt.int32
    zero, one = (0,), (1,)

    def __post_init__(self):
        self.set_fields(gt.require(self.value, (self.value >= 0) & (self.value < 2), "not a bit"))

    @classmethod
    def example(cls, number):
        return cls(gt.residue(number, 2))

    def __add__(self, other):
        return self.unchecked(self.value ^ other.value)

    def __neg__(self):
        return self

    def __mul__(self, other):
        return self.unchecked(self.value * other.value)

    def inverse(self):
        return self


class Inverted(gt.Algebra, laws=gt.laws.commutative_semiring):
    """Its zero is true."""

    value: gt.Scalar
    zero, one = (True,), (False,)

    def __add__(self, other):
        return Inverted(self.value & other.value)

    def __mul__(self, other):
        return Inverted(self.value | other.value)


class Naive(gt.Algebra):
    """Nothing keeps other numbers out."""

    value: gt.Scalar
    zero, one = (0,), (1,)

    def __add__(self, other):
        return Naive((self.value + other.value) % 2)

    def __mul__(self, other):
        return Naive(self.value * other.value)
