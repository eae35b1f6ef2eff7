"""Structured fields and subspaces in Numba's code, against the same functions in Python."""

import numba
import pytest

import gentensor as gt
from gentensor.algebras import Clifford, Quaternion, Trivector, sandwich
from tests.structured import AWKWARD_BITS, Best, Crowded, Jet, Pose

Vector, Bivector, Rotor = (Clifford(3).graded(*grades) for grades in ([1], [2], [0, 2]))


def test_fields_of_algebras_and_tuples():
    def walk(pose, jet, steps):
        total = Pose(Quaternion(1.0, 0.0, 0.0, 0.0), Trivector(0.0, 0.0, 0.0))
        for _ in range(steps):
            total = total * pose
        terms = (jet * Jet((1.0, total.shift.x, 0.0, 0, 2.0))).terms
        return total.inverse(), total.turn, terms[steps], terms, pose**-2

    given = Pose(Quaternion(0.5, 0.5, 0.5, 0.5), Trivector(1.0, 2.0, 3.0)), Jet([1.0, 2, 3, 4, 5])
    assert numba.njit(walk)(*given, 2) == walk(*given, 2)


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64])
def test_integer_fields_keep_their_bits(scalar):
    constant = Best[scalar](9.0, int(AWKWARD_BITS[7]))

    def relabel(x, count):
        total = constant
        for _ in range(count):
            total = total + Best(x.best.cost, x.best.via)
        return x, total, x.small[1], constant

    rows = [Crowded(True, 0.5, (1, -2, 3), Best(1.0, int(via)), 0xFFFF) for via in AWKWARD_BITS]
    t = gt.tensor(rows, Crowded[scalar])
    same, best, small, kept = gt.map(relabel, t, 2, compiler="numba")
    assert same.tolist() == rows
    assert best.via.tolist() == AWKWARD_BITS.tolist()
    assert (best.algebra, small.algebra, small.tolist()) == (Best[scalar], gt.int8, [-2] * 10)
    assert kept.via.tolist() == [AWKWARD_BITS[7]] * 10


def test_an_integer_field_is_passed_in_and_out_and_refuses_what_it_cannot_hold():
    relabel = numba.njit(lambda x, via: (x, Best(x.cost, via)))
    for via in AWKWARD_BITS.tolist():
        for x in (Best(0.5, via), Best[gt.float32](0.5, via)):
            assert relabel(x, 3.0) == (x, Best(0.5, 3))
    with pytest.raises(ValueError, match=r"Best\.via holds int64"):
        relabel(Best(0.5, 1), 2.5)


def test_a_variable_grows_into_the_subspace_that_holds_all_its_values():
    def mixed(v, w, steps):
        total = 1.0
        for _ in range(steps):
            total = total * (v * w)
        plane = gt.project(total, Bivector)
        return total, plane, sandwich(~total, v), v ^ w, v | w, v**steps

    given = Vector(1.0, 2.0, 3.0), Vector(0.0, 1.0, -1.0), 3
    found = numba.njit(mixed)(*given)
    assert found == mixed(*given)
    assert [*map(type, found[:4])] == [Rotor, Bivector, Vector, Bivector]
