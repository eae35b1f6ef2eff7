"""Dual quaternions, rotors and motors, against SciPy's rotations and matrix functions."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.transform import RigidTransform, Rotation

import gentensor as gt
from gentensor.algebras import Clifford, Complex, DoubleDouble, Dual, Quaternion, grade, reverse
from gentensor.testing import assert_close, gradcheck
from tests.algebras.test_catalogue import clifford_table

PI = math.pi
SIGNATURES = [(2, 0, 0), (1, 1, 0), (3, 0, 0), (2, 0, 1), (3, 0, 1), (4, 0, 0), (1, 3, 0)]
SIGNATURES += [(2, 2, 0), (4, 1, 0), (5, 0, 0), (4, 0, 1)]
PGA = Clifford(3, 0, 1)


@cache
def table(signature):
    p, q, r = signature
    return clifford_table(*[1] * p, *[-1] * q, *[0] * r)


def by_matrix(function, signature, rows):
    return np.array([function(np.tensordot(x, table(signature), 1))[0].real for x in rows])


def times(signature, a, b):
    return np.einsum("...i,...j,ijk->...k", a, b, table(signature), optimize=True)


def of_grades(signature, *grades):
    return np.array([len(blade) in grades for blade in Clifford(*signature).blades])


def row(signature, **parts):
    names = ["e" + "".join(map(str, b)) if b else "s" for b in Clifford(*signature).blades]
    return np.array([parts.get(name, 0.0) for name in names])


def bivectors(signature, rng, sizes):
    mask = of_grades(signature, 2)
    return rng.normal(size=(len(sizes), len(mask))) * mask * np.array(sizes)[:, None]


def moved(signature, rows, rng):
    """The rows, and then the same in general position."""
    b = bivectors(signature, rng, [0.3] * len(rows))
    there, back = (by_matrix(scipy.linalg.expm, signature, x) for x in (b, -b))
    return np.concatenate([rows, times(signature, times(signature, there, rows), back)])


def assert_near(found, expected, tolerance=1e-12):
    found = found.numpy() if isinstance(found, gt.GenTensor) else found
    size = np.abs(expected).max(-1, keepdims=True)
    assert (np.abs(found - expected) <= tolerance * size).all(), np.abs(found - expected).max(-1)


@pytest.mark.filterwarnings("ignore:logm result may be inaccurate")  # It says so of 1e-13.
@pytest.mark.parametrize("signature", SIGNATURES, ids=str)
def test_roots_and_logarithms_are_those_of_the_matrices(signature, device, rng):
    algebra = Clifford(*signature)
    b = bivectors(signature, rng, [0, 1e-30, 1e-9, 1e-3, 0.1, 0.3])
    rotors = by_matrix(scipy.linalg.expm, signature, b)
    x = gt.tensor(rotors, algebra, device=device)
    assert_near(gt.log(x).numpy() * of_grades(signature, 2), b)
    assert_near(gt.sqrt(x), by_matrix(scipy.linalg.expm, signature, b / 2))
    assert_near(gt.normalize(x * 1e200), rotors)

    rotors = 3 * by_matrix(scipy.linalg.expm, signature, bivectors(signature, rng, [0.8] * 20))
    x = gt.tensor(rotors, algebra, device=device)
    assert_near(gt.log(x), by_matrix(scipy.linalg.logm, signature, rotors), 1e-9)
    assert_near(gt.sqrt(x), by_matrix(scipy.linalg.sqrtm, signature, rotors), 1e-9)


ANGLES = [PI / 2, 2.5, PI - 1e-3, PI - 1e-7, PI - 1e-12, PI]
SCREWS = [PI / 2, 2.5, PI - 0.05, PI]
"""Just short of a full turn, the axis of a screw is ill conditioned."""
DOUBLE = [(a / 2, a / 2) for a in ANGLES] + [(a - 1, 1) for a in ANGLES] + [(PI - 1e-6, 1e-6)]


@pytest.mark.parametrize(
    ("signature", "turns", "exact"),
    [
        ((3, 0, 0), [{"e13": a} for a in ANGLES], [{"s": -1}, {"e23": 1}]),
        (
            (3, 0, 1),
            [{"e12": a, "e14": 1} for a in ANGLES] + [{"e12": a, "e34": 2} for a in SCREWS],
            [{"s": -1}, {"s": -1, "e14": 2, "e24": 3}, {"e12": 1, "e1234": 5}],
        ),
        (
            (1, 3, 0),
            [{"e34": a, "e12": t} for a in ANGLES for t in (0, 1)],
            [{"s": -1}, {"s": -1.25, "e13": 0.75}, {"s": 1, "e12": 2, "e23": 2}],
        ),
        ((4, 0, 0), [{"e12": a, "e34": b} for a, b in DOUBLE], [{"e1234": 1}, {"e1234": -1}]),
        ((5, 0, 0), [{"e12": a, "e45": b} for a, b in DOUBLE], [{"e2345": 1}, {"s": -1}]),
        (
            (4, 1, 0),
            [{"e12": a} for a in ANGLES] + [{"e12": a, "e34": 1, "e35": 1} for a in SCREWS],
            [{"s": s, "e14": 2, "e15": 2} for s in (1, -1)] + [{"s": -1.25, "e45": 0.75}],
        ),
        ((4, 0, 1), [{"e12": a, "e34": b, "e15": 1} for a, b in DOUBLE], [{"s": -1, "e25": 2}]),
    ],
    ids=lambda x: str(x) if isinstance(x, tuple) else "",
)
def test_half_turns_and_full_turns(signature, turns, exact, device, rng):
    rotors = by_matrix(scipy.linalg.expm, signature, [row(signature, **b) for b in turns])
    rotors = moved(signature, np.vstack([rotors, *(row(signature, **x) for x in exact)]), rng)
    x = gt.tensor(rotors, Clifford(*signature), device=device)
    root, logarithm = gt.sqrt(x).numpy(), gt.log(x).numpy()
    assert_near(times(signature, root, root), rotors, 1e-10)
    logarithm = logarithm * of_grades(signature, 2)
    assert_near(by_matrix(scipy.linalg.expm, signature, logarithm), rotors, 1e-10)


@pytest.mark.parametrize("signature", [(3, 0, 1), (4, 0, 0), (1, 3, 0)], ids=str)
def test_gradients(signature, device, rng):
    b = [row(signature), row(signature, e23=PI / 2), row(signature, e23=2.6, e14=0.2)]
    b += [row(signature, e14=0.7), row(signature, e23=1.5, e14=1.2)]
    x = gt.tensor(by_matrix(scipy.linalg.expm, signature, b), Clifford(*signature), device=device)
    even = gt.tensor(of_grades(signature, 0, 2, 4) * 1.0, device=device)
    for function in (gt.log, gt.sqrt, gt.normalize):
        assert gradcheck(lambda c, f=function: f(gt.asarray(c * even, x.algebra)), x.components)


@pytest.mark.parametrize("signature", [(3, 0, 1), (4, 0, 0), (1, 3, 0), (4, 1, 0)], ids=str)
def test_normalize_divides_by_the_root(signature, device, rng):
    algebra = Clifford(*signature)
    rotors = by_matrix(scipy.linalg.expm, signature, bivectors(signature, rng, [0.5] * 4))
    drifted = rotors + 0.05 * rng.normal(size=rotors.shape) * of_grades(signature, 0, 2, 4)
    rows = np.vstack([drifted, times(signature, drifted, row(signature, e2=3))])
    reversal = np.where(of_grades(signature, 2, 3), -1, 1)
    square = times(signature, rows, rows * reversal)
    square *= np.sign(square[:, :1])
    factor = by_matrix(lambda m: np.linalg.inv(scipy.linalg.sqrtm(m)), signature, square)
    assert_near(
        gt.normalize(gt.tensor(rows, algebra, device=device)), times(signature, factor, rows)
    )


def test_a_translation_is_a_unit_motor(device):
    b = gt.tensor([row((3, 0, 1), e14=t) for t in (1.5, 1e200)], PGA, device=device)
    assert (gt.normalize(gt.exp(b)) == 1 + b).all()
    assert (gt.sqrt(1 + b) == 1 + b / 2).all()
    assert (gt.log(1 + b) == b).all()
    lone = 1 + b[0].item()
    assert (gt.normalize(lone), gt.log(lone)) == (lone, lone - 1)
    assert abs(lone) == pytest.approx(math.hypot(1, 1.5))
    assert_close(gt.sign(lone), lone / math.hypot(1, 1.5))
    zero = gt.zeros(1, PGA, device=device)
    assert (gt.normalize(zero) == 0).all()
    assert (gt.sqrt(zero) == 0).all()
    assert gt.isnan(gt.log(zero + math.nan)).all()


@pytest.mark.parametrize(
    ("function", "signature", "parts", "message"),
    [
        (gt.normalize, (3, 0, 1), {"e14": 1}, "not null"),
        (gt.normalize, (3, 0, 1), {"s": 1, "e1": 0.5, "e14": 1e12}, "scalar plus a 4-vector"),
        (gt.normalize, (4, 0, 0), {"s": 1, "e1234": 1}, "not null"),
        (gt.normalize, (1, 3, 0), {"e1": 1, "e2": 0.6, "e3": 0.8}, "not null"),
        (gt.log, (3, 0, 0), {}, "takes a rotor"),
        (gt.log, (3, 0, 0), {"e1": 1}, "takes a rotor"),
        (gt.sqrt, (3, 0, 0), {"s": 1, "e1": 0.1}, "takes a rotor"),
        (gt.sqrt, (1, 1, 0), {"e12": 1}, "takes a rotor"),
        (gt.sqrt, (5, 0, 0), {"s": 1, "e12": 0.3, "e15": 0.4, "e1234": 0.2}, "takes a rotor"),
        (gt.log, (1, 1, 0), {"s": -1}, "has no log"),
        (gt.sqrt, (1, 1, 0), {"s": -1.25, "e12": 0.75}, "has no sqrt"),
        (gt.log, (2, 0, 1), {"s": -1, "e13": 1}, "has no log"),
        (gt.log, (1, 3, 0), {"s": -1, "e12": 1, "e23": 1}, "has no log"),
    ],
)
def test_what_has_none_is_refused(function, signature, parts, message, device):
    x = gt.tensor(row(signature, **parts), Clifford(*signature), device=device)
    for operand in (x, x.item()):
        with pytest.raises(ValueError, match=message):
            repr(function(operand))


def test_other_algebras_are_refused():
    with pytest.raises(gt.AlgebraError, match="at most 5 generators"):
        gt.log(gt.ones(1, Clifford(6)))
    with pytest.raises(gt.AlgebraError, match="only over reals and dual numbers, not Complex"):
        gt.normalize(gt.ones(1, Clifford(2)[Complex]))
    with pytest.raises(ValueError, match="has no log"):
        gt.log(Clifford(1)(-1.0, 0.0))


def test_normalize_with_six_generators(rng):
    signature = (6, 0, 0)
    rotor = by_matrix(scipy.linalg.expm, signature, bivectors(signature, rng, [0.5]))[0]
    drifted = rotor + 0.01 * rng.normal(size=64) * of_grades(signature, 0, 2, 4, 6)
    found = np.array(gt.fields_of(gt.normalize(Clifford(6)(*drifted))))
    assert_near(found, by_matrix(lambda m: scipy.linalg.polar(m)[0], signature, [drifted])[0])


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64, DoubleDouble], ids=str)
def test_huge_angles(scalar, device):
    algebra, angles = Clifford(2)[scalar], [0.5, 40.0, 1000.0, 2.0**20, 2.0**50, 2.0**100]
    angles = angles[:4] if scalar is DoubleDouble else angles
    x = gt.tensor([[0, 0, 0, angle] for angle in angles], algebra, device=device)
    expected = [[math.cos(angle), 0, 0, math.sin(angle)] for angle in angles]
    for found in (gt.exp(x), gt.map(gt.exp, x), gt.tensor(gt.exp(x[-1].item()))):
        found = found.astype(Clifford(2)).numpy()
        assert_near(
            found, expected if found.ndim > 1 else expected[-1], 4 * max(gt.epsilon(x), 2e-16)
        )


def test_anything_that_squares_to_a_scalar_turns_by_any_angle(device):
    assert abs(gt.exp(Clifford(2)(0, 0, 0, 1e15))) == pytest.approx(1, abs=1e-15)
    x = gt.tensor([2, 3e14, 4e14, 0], Clifford(0, 2), device=device)
    sine = math.sin(5e14)
    assert_near(gt.exp(x), math.exp(2) * np.array([math.cos(5e14), 0.6 * sine, 0.8 * sine, 0]))


@pytest.mark.parametrize("signature", [(3, 0, 1), (4, 0, 0), (5, 0, 0)], ids=str)
def test_large_bivectors_give_rotors(signature, device, rng):
    algebra = Clifford(*signature)
    special = [row(signature, e12=1, e34=other) for other in (0, 1, -1, 0.99, 0.3, 1e-15)]
    b = np.vstack([moved(signature, special, rng), bivectors(signature, rng, [1] * 5)])
    b *= of_grades(signature, 2)
    found = gt.exp(gt.tensor(b * 30, algebra, device=device))
    assert_near(found, by_matrix(scipy.linalg.expm, signature, b * 30))
    for size in (1e6, 1e15, 1e200):
        x = gt.exp(gt.tensor(b * size, algebra, device=device))
        square = (x * reverse(x)).numpy()
        assert np.abs(square[:, 0] - 1).max() < 1e-14
        assert (np.abs(square[:, 1:]).max(-1) < 1e-14 * np.abs(x.numpy()).max(-1)).all()


@pytest.mark.parametrize("angle", [100.0, 1e6])
def test_derivatives_at_large_angles(angle, device, rng):
    signature = (3, 0, 0)
    point, change = row(signature, e12=angle), rng.normal(size=8)
    matrices = (np.tensordot(x, table(signature), 1) for x in (point, change))
    expected = scipy.linalg.expm_frechet(*matrices)[1][0]
    x = gt.tensor(np.stack([point, change], -1).ravel(), Clifford(3)[Dual], device=device)
    assert_near(gt.exp(x).numpy().reshape(8, 2)[:, 1], expected, 1e-8)
    x = gt.tensor(point, Clifford(3), device=device, requires_grad=True)
    gt.exp(x).components.sum().backward()
    assert x.grad.numpy() @ change == pytest.approx(expected.sum(), rel=1e-8)


def test_double_words_keep_their_digits():
    b = gt.tensor([[0, 0, 0, angle] for angle in (1e-20, 1, 3)], Clifford(2)[DoubleDouble])
    assert (abs(grade(gt.log(gt.exp(b)), 2) - b) < 1e-29 * abs(b)).all()
    assert (abs(gt.sqrt(gt.exp(b)) - gt.exp(b / 2)) < 1e-29).all()


def test_rotors_are_scipys_rotations(device, rng):
    vectors = np.vstack([Rotation.random(5, rng=rng).as_rotvec(), [[0, PI, 0], [1e-20, 0, 0]]])

    def planes(scalars, axes):
        zeros = np.zeros_like(scalars)
        x, y, z = axes.T
        return np.stack([scalars, zeros, zeros, zeros, -z, y, -x, zeros], -1)

    def rotors(vectors):
        q = Rotation.from_rotvec(vectors).as_quat(scalar_first=True)
        return planes(q[:, 0], q[:, 1:])

    x = gt.tensor(rotors(vectors), Clifford(3), device=device)
    assert_near(grade(gt.log(x), 2), planes(np.zeros(7), vectors / 2))
    assert_near(gt.sqrt(x), rotors(vectors / 2))


@pytest.mark.parametrize("algebra", [Dual[Clifford(3)], Clifford(3)[Dual]], ids=str)
def test_duals_differentiate_rotors(algebra, rng):
    signature = (3, 0, 0)
    b, change = bivectors(signature, rng, [0.5, 1])
    matrices = (np.tensordot(x, table(signature), 1) for x in (b, change))
    rotor = [m[0] for m in scipy.linalg.expm_frechet(*matrices)]
    axis = 0 if algebra is Dual[Clifford(3)] else 1
    x, b = (gt.tensor(np.stack(pair, axis).ravel(), algebra) for pair in (rotor, (b, change)))
    assert_close(gt.log(x), b)
    assert_close(gt.exp(b), x)
    assert_close(gt.normalize(x * 3), x)
    assert_close(gt.sqrt(x) ** 2, x)


NESTINGS = pytest.mark.parametrize("algebra", [Dual[Quaternion], Quaternion[Dual]], ids=str)


def dual_quaternions(rows, algebra, device):
    """From rows that hold the real quaternion and then the dual one."""
    rows = np.array(rows, float).reshape(-1, 2, 4)
    rows = rows if algebra is Dual[Quaternion] else rows.swapaxes(1, 2)
    return gt.tensor(rows.reshape(-1, 8), algebra, device=device)


def twists(rng):
    turns = [[0, 0, 0], [1e-30, 0, 0], [0, 1e-9, 1e-9], [1e-4, 0, 0], [0, 0, PI], [0.5, -1, 2]]
    return np.hstack([turns, rng.normal(size=(len(turns), 3))])


@NESTINGS
def test_dual_quaternions_are_scipys_rigid_transforms(algebra, device, rng):
    coordinates = twists(rng)

    def motions(coordinates):
        transforms = RigidTransform.from_exp_coords(coordinates)
        return dual_quaternions(transforms.as_dual_quat(scalar_first=True), algebra, device)

    x = motions(coordinates)
    screw = dual_quaternions(np.insert(coordinates / 2, [0, 3], 0, 1), algebra, device)
    close = {"rtol": 1e-12, "atol": 0}
    assert_close(gt.exp(screw), x, **close)
    assert_close(gt.log(x), screw, **close)
    assert_close(gt.sqrt(x), motions(coordinates / 2), **close)
    assert_close(x**0.25, motions(coordinates / 4), **close)
    assert_close(gt.normalize(x), x, **close)
    assert_close(gt.log(x[0].item()), screw[0].item(), **close)
    for function in (gt.exp, gt.log, gt.sqrt, gt.normalize):
        assert gradcheck(function, x)


@NESTINGS
def test_normalize_makes_a_rigid_transform(algebra, device, rng):
    rows = rng.normal(size=(4, 8))
    size = np.linalg.norm(rows[:, :4], axis=1, keepdims=True)
    expected = RigidTransform.from_dual_quat(rows / size, scalar_first=True)
    expected = expected.as_dual_quat(scalar_first=True)
    expected *= np.sign(expected[:, :1] * rows[:, :1])
    for scale in (1, 1e200, 1e-200):
        found = gt.normalize(dual_quaternions(rows * scale, algebra, device))
        assert_close(found, dual_quaternions(expected, algebra, device))
    fixed = dual_quaternions([[1, 0, 0, 0, 0, 2, 3, 0], [0] * 8], algebra, device)
    assert (gt.normalize(fixed) == fixed).all()
    assert gt.normalize(fixed[0].item()) == fixed[0].item()


@NESTINGS
def test_a_translation_with_a_full_turn(algebra, device):
    rows = [[-1, 0, 0, 0, 0, 0, 2, 3], [-4, 0, 0, 0, 1, 0, 0, 0], [-1, 0, 0, 0, 0, 5, 0, 0]]
    x = dual_quaternions(rows, algebra, device)
    assert_close(gt.exp(gt.log(x)), x)
    assert_close(gt.sqrt(x) ** 2, x)


@NESTINGS
def test_a_dual_quaternion_turns_by_a_huge_angle(algebra, device):
    x = gt.exp(dual_quaternions([0, 1e15, 0, 0, 0, 2, 0, 0], algebra, device))
    c, s = float(mpmath.cos(1e15)), float(mpmath.sin(1e15))
    assert_close(x, dual_quaternions([c, s, 0, 0, -2 * s, 2 * c, 0, 0], algebra, device))
