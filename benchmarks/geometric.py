"""Geometric algebra on subspaces, against kingdon's generated code on NumPy arrays."""

from functools import partial

import kingdon
import numpy as np

import gentensor as gt
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import Clifford, sandwich


def twins(signature):
    """Our algebra, and kingdon's with the same generators in the same order."""
    ours = Clifford(*signature)
    return ours, kingdon.Algebra(signature=list(ours.squares), start_index=1)


def for_kingdon(algebra, t):
    """Each blade's coefficients are adjacent, which suits it best."""
    names = list(gt.basis(t.algebra))
    keys = tuple(name.replace("s", "e") for name in names)
    return algebra.multivector(keys=keys, values=[t.field(name).numpy().copy() for name in names])


def contest(ours, theirs, *operands):
    result, expected = ours(), theirs()
    blades = [getattr(expected, name.replace("s", "e")) for name in gt.basis(result.algebra)]
    check(result.numpy(), np.stack(blades, axis=-1), 1e-13)
    moved = sum(t.numpy().nbytes for t in (*operands, result))
    return Contest(ours, {"kingdon": theirs}, (moved, "bytes"))


def moved_points(size, motors):
    space, peer = twins((3, 0, 1))
    motor = gt.exp(gt.tensor(random.normal(size=(*motors, 6)), space.graded(2)))
    points = gt.tensor(random.normal(size=(size, 4)), space.graded(3))
    m, p = (for_kingdon(peer, t) for t in (motor, points))
    return contest(partial(sandwich, motor, points), lambda: m >> p, motor, points)


def even_product(size):
    space, peer = twins((4, 1))
    a, b = (gt.tensor(x, space.graded(0, 2, 4)) for x in random.normal(size=(2, size, 16)))
    x, y = (for_kingdon(peer, t) for t in (a, b))
    return contest(lambda: a * b, lambda: x * y, a, b)


ROWS = [
    Row("Cl(3,0,1): one motor moves 10⁶ points", 2, partial(moved_points, 10**6, ())),
    Row("Cl(3,0,1): a motor for each of 10⁶ points", 2, partial(moved_points, 10**6, (10**6,))),
    Row("Cl(4,1): 10⁶ products of even elements", 2, partial(even_product, 10**6)),
]
