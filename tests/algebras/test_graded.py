"""The subspaces of Clifford algebras, against matrices that multiply as the blades do."""

import itertools
from functools import cache, reduce

import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

import gentensor as gt
from gentensor import algebras
from gentensor.algebras import Clifford, Complex, Dual

SIGNATURES = [(2, 0, 0), (3, 0, 1), (1, 3, 0), (2, 2, 0), (4, 0, 0), (4, 1, 0), (2, 0, 2)]


@cache
def blade(name, signature):
    """How a blade multiplies from the left, on a basis that is indexed by bit masks."""
    squares = [1] * signature[0] + [-1] * signature[1] + [0] * signature[2]
    size = 2 ** len(squares)
    if len(name) != 2:
        return reduce(np.matmul, [blade(f"e{n}", signature) for n in name[1:]], np.eye(size))
    n, found = int(name[1]) - 1, np.zeros((size, size))
    for mask in range(size):
        sign = (-1) ** (mask % 2**n).bit_count()
        found[mask ^ 2**n, mask] = sign * (squares[n] if mask & 2**n else 1)
    return found


@cache
def matrices(signature):
    return {name: blade(name, signature) for name in gt.basis(Clifford(*signature))}


def matrix(t, signature):
    names = gt.basis(t.algebra)
    return sum(t.field(n).numpy()[..., None, None] * blade(n, signature) for n in names)


def part(m, signature, *grades):
    """The first column of a matrix holds its coefficients."""
    kept = (b for name, b in matrices(signature).items() if len(name) - 1 in grades)
    return sum(((m[..., :, 0] @ b[:, 0])[..., None, None] * b for b in kept), 0 * m)


def draw(algebra, seed=0, count=3, scale=1.0, **options):
    values = scale * np.random.default_rng(seed).normal(size=(count, len(gt.basis(algebra))))
    return gt.tensor(values.squeeze(1) if values.shape[1] == 1 else values, algebra, **options)


def even(algebra):
    return algebra.graded(*range(0, len(algebra.squares) + 1, 2))


def test_graded_names_a_subspace():
    space = Clifford(3)
    assert space.graded(1) is gt.subspace(space, ["e1", "e2", "e3"])
    assert space.graded(2, 0) is space.graded(1).graded(0, 2)
    assert space.graded(0, 1, 2, 3) is space
    assert space[gt.float32].graded(1) is space.graded(1)[gt.float32]
    assert repr(space.graded(2, 0)) == "Clifford(3, 0).graded(0, 2)"
    for grades in ((), (4,), (-1,), ([1],), (1.0,)):
        with pytest.raises(gt.AlgebraError, match="grades from 0 to 3"):
            space.graded(*grades)


@pytest.mark.parametrize("signature", [(3, 0, 1), (1, 2, 0)])
def test_the_operators_of_elements(signature):
    algebra, n = Clifford(*signature), sum(signature)
    for r, s in itertools.product(range(n + 1), repeat=2):
        a, b = draw(algebra.graded(r), 1, 1).item(), draw(algebra.graded(s), 2, 1).item()
        x, y = (matrix(gt.tensor(value), signature) for value in (a, b))
        backward = x * (-1) ** (r * (r - 1) // 2)
        for result, expected in [
            (a * b, x @ y),
            (a ^ b, part(x @ y, signature, r + s)),
            (a | b, part(x @ y, signature, abs(r - s))),
            (algebras.left_contraction(a, b), part(x @ y, signature, s - r)),
            (algebras.right_contraction(a, b), part(x @ y, signature, r - s)),
            (~a, backward),
            (algebras.sandwich(a, b), part(x @ y @ backward, signature, s)),
        ]:
            assert_allclose(matrix(gt.tensor(result), signature), expected, atol=1e-12)
        assert type(a ^ b) is algebra.graded(r + s if r + s <= n else 0)
        assert type(algebras.sandwich(a, b)) is type(b)
        assert type(algebras.dual(a)) is algebra.graded(n - r)
        assert algebras.dual(a) == algebras.dual(gt.project(a, algebra))
        assert algebras.grade(a + b, r) == (a + b if r == s else a)


@pytest.mark.parametrize("signature", [(3, 0, 0), (0, 3, 0), (2, 0, 1), (3, 0, 1), (1, 3, 0)])
def test_the_join_has_no_metric(signature):
    algebra, n = Clifford(*signature), sum(signature)
    a, b = draw(algebra, 1), draw(algebra, 2)
    pseudoscalar = [*gt.basis(algebra).values()][-1]
    assert_allclose((a & pseudoscalar).numpy(), a.numpy())
    assert_allclose((pseudoscalar & a).numpy(), a.numpy())
    x, y = (matrix(gt.asarray(t.components, Clifford(n)), (n, 0, 0)) for t in (a, b))
    unit = [*matrices((n, 0, 0)).values()][-1]
    # With the Euclidean dual, the order is the other one (Dorst, Fontijne and Mann, 2007).
    duals = [[part(m @ unit.T, (n, 0, 0), k) for k in range(n + 1)] for m in (x, y)]
    pairs = itertools.product(*map(enumerate, duals))
    expected = sum(part(q @ p, (n, 0, 0), r + s) for (r, p), (s, q) in pairs) @ unit
    joined = gt.asarray(algebras.regressive_product(a, b).components, Clifford(n))
    assert_allclose(matrix(joined, (n, 0, 0)), expected, atol=1e-12)


def test_the_operators_of_tensors(device):
    signature = (3, 0, 1)
    motors = gt.exp(draw(Clifford(*signature).graded(2), device=device))
    points = draw(Clifford(*signature).graded(3), 1, device=device)
    m, p = matrix(motors, signature), matrix(points, signature)
    moved = algebras.sandwich(motors, points)
    assert moved.algebra is points.algebra
    assert_allclose(matrix(moved, signature), m @ p @ np.linalg.inv(m), atol=1e-12)
    assert_allclose(matrix(~motors, signature), np.linalg.inv(m), atol=1e-12)
    assert_allclose(matrix(2 ^ points | 3, signature), 6 * p)
    lines = points[:2] & points[1:]
    assert_allclose((lines & points[1:]).components.numpy(), 0, atol=1e-12)
    with pytest.raises(gt.AlgebraError, match="one Clifford algebra"):
        points ^ Clifford(4)(*[1] * 16)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_the_exponential_of_a_bivector(signature):
    algebra = Clifford(*signature)
    sizes = np.array([0, 1e-9, 0.1, 0.4, 0.7, 1, 2])[:, None, None]
    values = sizes * np.random.default_rng(0).normal(size=(7, 6, len(gt.basis(algebra.graded(2)))))
    values[:, 0, 1:], values[:, 1, 1:-1] = 0, 0  # One plane, and two
    values[:, 2] = np.sign(values[:, 1]) * sizes[:, 0]
    b = gt.tensor(values.squeeze(-1) if values.shape[-1] == 1 else values, algebra.graded(2))
    gt.exp(b)
    with gt.profile() as profile:
        rotors = gt.exp(b)
    assert rotors.algebra is even(algebra)[gt.float64]
    assert profile.launches == 1
    expected = scipy.linalg.expm(matrix(b, signature))
    errors = abs(matrix(rotors, signature) - expected).max(axis=(-1, -2))
    assert (errors < 1e-13 * abs(expected).max(axis=(-1, -2))).all()


@pytest.mark.parametrize("signature", [(3, 0, 0), (3, 0, 1), (2, 2, 0)])
def test_two_derivatives_of_that_exponential(signature):
    bivectors = Clifford(*signature).graded(2)
    names = [*gt.basis(bivectors)]
    blades = torch.tensor(np.array([matrices(signature)[name] for name in names]))
    random = np.random.default_rng(0)
    width = len(names)
    # Zero, one plane, a null or a second plane, two equal angles, and any
    points = [np.zeros(width), 2 * np.eye(width)[0], 3 * np.eye(width)[-1]]
    points += [2 * np.eye(width)[[0, -1]].sum(0), *random.normal(size=(2, width)) * [[0.2], [1]]]
    weights, direction = random.normal(size=len(blades[0])), random.normal(size=width)
    x = torch.tensor(np.array(points), requires_grad=True)
    loss = (
        torch.linalg.matrix_exp(torch.tensordot(x, blades, 1))[..., 0] @ torch.tensor(weights)
    ).sum()
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    (second,) = torch.autograd.grad((first @ torch.tensor(direction)).sum(), x)

    def ours(t):
        rotors = gt.exp(gt.asarray(t, bivectors))
        return (
            rotors.components
            * [matrices(signature)[n][:, 0] @ weights for n in gt.basis(rotors.algebra)]
        ).sum()

    t = gt.tensor(np.array(points))
    assert_allclose(gt.grad(ours)(t).numpy(), first.detach(), atol=1e-11)
    found = gt.grad(lambda t: (gt.grad(ours)(t) * direction).sum())(t)
    assert_allclose(found.numpy(), second, atol=1e-10)


def test_a_rotation_about_a_far_axis_and_a_huge_angle():
    algebra, signature = Clifford(4, 1), (4, 1, 0)
    e = gt.basis(algebra)
    infinity = e["e4"] + e["e5"]
    screw = 1.5 * e["e12"] + (300 * e["e1"] + 2 * e["e3"]) * infinity
    b = gt.project(gt.tensor(screw), algebra.graded(2))
    with mpmath.workdps(40):
        expected = mpmath.expm(mpmath.matrix(matrix(b, signature).tolist()))[:, 0]
    assert_allclose(matrix(gt.exp(b), signature)[:, 0], [*map(float, expected)], atol=1e-8)
    turn = gt.map(gt.exp, gt.tensor([1e9, 0, 0], Clifford(3).graded(2)))
    assert_allclose(turn.numpy(), [np.cos(1e9), np.sin(1e9), 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("signature", "grades"),
    [
        ((2, 1, 0), (0, 1)),
        ((3, 0, 1), (4,)),
        ((3, 0, 1), (0, 2)),
        ((2, 1, 0), (1, 2)),
        ((6, 0, 0), (2,)),
    ],
)
def test_other_exponentials(signature, grades):
    t = draw(Clifford(*signature).graded(*grades), scale=0.7)
    expected = scipy.linalg.expm(matrix(t, signature))
    assert_allclose(matrix(gt.exp(t), signature), expected, atol=1e-12)


def test_exponentials_over_other_algebras():
    bivectors, signature = Clifford(3).graded(2), (3, 0, 0)
    duals, complexes = draw(bivectors[Dual]), draw(bivectors[Complex])

    def matrix_of(t, inner):
        return matrix(
            gt.asarray(
                t.components.reshape(3, -1, 2)[..., inner], algebras.toolkit.nesting_of(t)[0]
            ),
            signature,
        )

    expected = scipy.linalg.expm(matrix_of(complexes, 0) + 1j * matrix_of(complexes, 1))
    assert_allclose(matrix_of(gt.exp(complexes), 1), expected.imag, atol=1e-12)
    for n, pair in enumerate(zip(matrix_of(duals, 0), matrix_of(duals, 1), strict=True)):
        assert_allclose(
            matrix_of(gt.exp(duals), 1)[n], scipy.linalg.expm_frechet(*pair)[1], atol=1e-12
        )


@pytest.mark.parametrize(
    ("signature", "grades", "stays"),
    [
        ((4, 1, 0), (1,), True),
        ((3, 0, 0), (0, 2), True),
        ((1, 2, 0), (0, 1), True),
        ((3, 0, 1), (3,), True),
        ((8, 0, 0), (1,), True),
        ((3, 0, 1), (2,), False),
        ((2, 1, 0), (1, 2), False),
        ((4, 1, 0), (0, 2, 4), True),
    ],
)
def test_inverses(signature, grades, stays):
    t = draw(Clifford(*signature).graded(*grades), count=2)
    expected = np.linalg.inv(matrix(t, signature))
    assert (gt.inverse(t).algebra is t.algebra) == stays
    assert_allclose(matrix(gt.inverse(t), signature), expected, atol=1e-10)
    assert_allclose(matrix(gt.tensor(1 / t[0].item()), signature), expected[0], atol=1e-10)
    assert_allclose(matrix(t / t, signature), [np.eye(len(expected[0]))] * 2, atol=1e-10)


def test_seven_and_eight_generators():
    signature = (6, 1, 0)
    algebra = Clifford(*signature)
    a, b = draw(algebra.graded(1)), draw(algebra.graded(6, 7), 1)
    x, y = matrix(a, signature), matrix(b, signature)
    assert_allclose(matrix(a @ b, signature), (x @ y).sum(0), atol=1e-12)
    assert_allclose(matrix(~b, signature), -y)
    torus = draw(gt.subspace(algebra, ["s", "e12", "e34", "e67"]))
    expected = np.linalg.inv(matrix(torus, signature))
    assert_allclose(matrix(gt.inverse(torus), signature), expected, atol=1e-10)
    assert_allclose(
        matrix(gt.tensor(gt.inverse(torus[0].item())), signature), expected[0], atol=1e-10
    )
    assert_allclose(
        matrix(gt.exp(torus), signature), scipy.linalg.expm(matrix(torus, signature)), atol=1e-11
    )
    with pytest.raises(gt.AlgebraError, match="at most 40,000"):
        gt.ones(1, Clifford(8)) * gt.ones(1, Clifford(8))


@pytest.mark.parametrize("signature", [(3, 0, 0), (3, 0, 1)])
def test_rotors_stay_even(signature):
    algebra = Clifford(*signature)
    b = draw(algebra.graded(2), scale=0.5)
    rotors = gt.exp(b)
    for result, expected in [
        (gt.log(rotors), b),
        (gt.sqrt(rotors), gt.exp(b / 2)),
        (gt.normalize(3 * rotors), rotors),
        (rotors**-2, gt.exp(-2 * b)),
    ]:
        assert result.algebra is rotors.algebra
        assert_allclose(matrix(result, signature), matrix(expected, signature), atol=1e-12)


def test_functions_of_rotors_widen_where_they_must():
    algebra = Clifford(3, 0, 1)
    minus_one, plane = algebra.graded(0)(-1.0), algebra.graded(1)(3.0, 0, 4.0, 10.0)
    assert abs(gt.sqrt(minus_one) ** 2 + 1) < 1e-15
    assert (
        abs(gt.exp(gt.log(algebra.graded(2)(1.0, 0, 0, 0, 0, 0))) - gt.basis(algebra)["e12"])
        < 1e-15
    )
    assert type(gt.normalize(plane)) is type(plane)
    assert abs(gt.normalize(plane) - plane / 5) < 1e-15
    with pytest.raises(ValueError, match="is not null"):
        gt.normalize(algebra.graded(4)(1.0))
    with pytest.raises(ValueError, match="takes a rotor or a motor"):
        gt.log(plane)


def test_multivectors_print_as_sums_of_blades():
    e = gt.basis(Clifford(3))
    assert repr(1.5 - 2 * e["e12"] + e["e123"]) == "1.5 - 2*e12 + 1*e123"
    assert str(0 * e["s"]) == "0"
    assert str(Clifford(1)(0, Dual(1, -2))) == "Dual(1, -2)*e1"
    t = gt.tensor([[0.1, 0, -1 / 3], [0, 0, 0]], Clifford(3).graded(1)[gt.float32])
    assert repr(t) == "GenTensor([0.1*e1 - 0.33333334*e3, 0], Clifford(3, 0).graded(1)[float32])"
    with np.printoptions(precision=2):
        assert "0.1*e1 - 0.33*e3" in t._repr_html_()
