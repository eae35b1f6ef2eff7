"""Derivatives of higher orders where an element has no axis, and near there, against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import (
    Complex,
    DoubleDouble,
    Dual,
    Octonion,
    Quaternion,
    Trivector,
    from_rotation_vector,
    slerp,
    to_rotation_vector,
)
from gentensor.testing import assert_close

DISTANCES = [0, 1e-30, 1e-17, 1e-9, 1e-5, 1e-3, 0.01, 0.03, 0.06, 0.11, 0.3, 0.45, 0.9]
AXIS = np.array([0.48, -0.6, 0.64])
DIRECTIONS = [(0.5, 0.75, -0.25, 1), (0, 1, 0.5, -0.5), (-1, 0.25, 1, 0.75)]
TOLERANCES = {gt.float64: 2e-12, gt.float32: 2e-4, DoubleDouble: 1e-26}

# Each function, and real parts at which it is smooth.
FUNCTIONS = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh"], (0, -1.25)),
    **dict.fromkeys(["tan", "tanh", "atan", "asinh"], (0, 1.5, -7)),
    **dict.fromkeys(["log", "log2", "log10", "sqrt", "cbrt", "**-2.5"], (0.125, 3)),
    **dict.fromkeys(["asin", "acos", "atanh", "log1p"], (0, -0.875)),
    "acosh": (1.125, 5),
    "**3": (0, -2),
    "**-2": (-0.5,),
    "**40.5": (1,),
}
EXACT = {
    "exp2": lambda z: 2**z,
    "log2": lambda z: mpmath.log(z, 2),
    "cbrt": lambda z: z ** (mpmath.mpf(1) / 3),
}


@pytest.fixture(autouse=True)
def digits():
    with mpmath.workdps(60):
        yield


def function(library, name):
    if name.startswith("**"):
        return lambda x: x ** float(name[2:])
    return EXACT[name] if library is mpmath and name in EXACT else getattr(library, name)


def on_its_axis(f, x):
    length = mpmath.norm(x[1:])
    z = mpmath.mpc(f(mpmath.mpc(x[0], length)))
    return [z.real, *(z.imag * c / length if length else 0 for c in x[1:])]


def exact_derivatives(f, point, directions):
    """Of each component, along the first direction, the first two, and so on."""
    results, step = [], mpmath.mpf(2) ** -100
    with mpmath.workprec(100 * len(directions) + 200):
        for order in range(1, len(directions) + 1):
            total = 0
            for signs in itertools.product((1, -1), repeat=order):
                shift = np.array(signs) @ np.array(directions[:order], float)
                x = [
                    mpmath.mpf(float(c)) + step * float(s)
                    for c, s in zip(point, shift, strict=True)
                ]
                total = total + int(np.prod(signs)) * np.array(f(x), object)
            results.append(total / (2 * step) ** order)
    return results


def along(f, direction):
    """The derivative of a function that gives a real for each element."""
    return lambda x: (gt.grad(lambda x: f(x).sum())(x).components * direction).sum(-1)


def derivatives(f, x, directions, weights):
    """Those of `f(x) . weights`, along the first direction, the first two, and so on."""
    functions = itertools.accumulate(
        directions, along, initial=lambda x: (f(x).components * weights).sum(-1)
    )
    return [derivative(x) for derivative in list(functions)[1:]]


def assert_derivatives(f, exact, points, algebra, scalar, directions=DIRECTIONS, device="cpu"):
    points = np.array(points, np.float32 if scalar is gt.float32 else float)
    expected = np.array([exact_derivatives(exact, point, directions) for point in points])
    weights = np.resize([1, -0.5, 0.75, 1.5, -2], expected.shape[-1])
    x = gt.tensor(points, algebra[scalar], device=device)

    def constant(values):
        return gt.tensor(np.array(values, float), scalar, device=device)

    found = derivatives(f, x, list(map(constant, directions)), constant(weights))
    for order, values in enumerate(found):
        for point, value, truth in zip(points, values.tolist(), expected[:, order], strict=True):
            error = abs(mpmath.mpf(value) - truth @ weights)
            assert error <= TOLERANCES[scalar] * max(*abs(truth), 1e-30), (order + 1, point, value)


def near_the_line(reals, axis=AXIS):
    return [[a, *(distance * axis)] for a in reals for distance in DISTANCES]


def assert_function(name, scalar, **options):
    def exact(x):
        return on_its_axis(function(mpmath, name), x)

    points = near_the_line(FUNCTIONS[name])
    assert_derivatives(function(gt, name), exact, points, Quaternion, scalar, **options)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_three_orders(name):
    assert_function(name, gt.float64)


@pytest.mark.parametrize(
    ("name", "scalar"),
    [("exp", gt.float32), ("atanh", gt.float32), ("**-2.5", DoubleDouble)],
)
def test_other_scalars(name, scalar):
    assert_function(name, scalar)


def test_on_each_device(device):
    assert_function("log", gt.float64, device=device)


def test_a_fourth_derivative():
    directions = [*DIRECTIONS, DIRECTIONS[0]]
    points = [[0.5, *(distance * AXIS)] for distance in (0, 1e-20, 1e-3, 0.5)]
    exact = lambda x: on_its_axis(mpmath.log, x)  # noqa: E731
    assert_derivatives(gt.log, exact, points, Quaternion, gt.float64, directions)


def test_octonions():
    directions = [np.resize(direction[:3], 8) for direction in DIRECTIONS]
    points = near_the_line([0.75], np.resize(AXIS, 7))
    exact = lambda x: on_its_axis(mpmath.sqrt, x)  # noqa: E731
    assert_derivatives(gt.sqrt, exact, points, Octonion, gt.float64, directions)


@pytest.mark.parametrize("name", ["tan", "asin", "acosh", "**3"])
def test_complex_numbers_on_and_off_the_axes(name):
    def exact(x):
        z = function(mpmath, name)(mpmath.mpc(*x))
        return [z.real, z.imag]

    points = [[a, b] for a in FUNCTIONS[name] for b in (0, -1e-20, 0.5)] + [[0, 0.5], [-2, -3]]
    directions = [direction[:2] for direction in DIRECTIONS]
    assert_derivatives(function(gt, name), exact, points, Complex, gt.float64, directions)


def test_small_derivatives_keep_their_own_digits():
    """Along i, exp(1 + t i) is e (cos t + i sin t)."""
    t = np.array(DISTANCES)
    x = gt.tensor(np.c_[1 + 0 * t, t, 0 * t, 0 * t], Quaternion)
    found = derivatives(gt.exp, x, [np.eye(4)[1]] * 3, np.eye(4)[1])
    for values, expected in zip(found, [np.cos(t), -np.sin(t), -np.cos(t)], strict=True):
        np.testing.assert_allclose(values.numpy(), np.e * expected, rtol=1e-13)


def test_nested_dual_numbers_carry_the_same_derivatives():
    one, i, zero = np.eye(4)[0], np.eye(4)[1], np.zeros(4)
    x = gt.tensor(np.r_[one, i, i, zero, i, zero, zero, zero], Dual[Dual[Dual[Quaternion]]])
    assert_close(gt.exp(x).eps.eps.eps, -np.e * i)


def test_on_a_cut_the_gradient_is_that_in_the_plane_of_i():
    x = gt.tensor([-2, 0, 0, 0], Quaternion, requires_grad=True)
    gt.log(x).components.sum().backward()
    assert_close(x.grad, [-0.5, -0.5, 0, 0])


@pytest.mark.parametrize("algebra", [Complex, Quaternion])
def test_mixed_derivatives_by_a_real_exponent(algebra):
    """The last field of the operand is the exponent."""
    width = len(algebra.one)

    def f(x):
        return algebra(*gt.fields_of(x)[:width]) ** x.e7

    def exact(x):
        return on_its_axis(lambda z: z ** x[7], x[:width])

    points = [[*x, 0, 0, 0, p] for x in near_the_line([0.75])[::3] for p in (0, 2, -1.5)]
    directions = [[*direction, 0, 0, 0, 0.5] for direction in DIRECTIONS]
    assert_derivatives(lambda x: gt.map(f, x), exact, points, Octonion, gt.float64, directions)


def test_mixed_derivatives_by_a_complex_exponent():
    def f(x):
        return Complex(x.w, x.x) ** Complex(x.y, x.z)

    def exact(x):
        z = mpmath.mpc(*x[:2]) ** mpmath.mpc(*x[2:])
        return [z.real, z.imag]

    points = [[*z, *p] for z in [(2, 0), (-1, 0.5), (1e-9, 0)] for p in [(0, 0), (2, 0), (1, -2)]]
    assert_derivatives(lambda x: gt.map(f, x), exact, points, Quaternion, gt.float64)


@pytest.mark.parametrize(
    ("base", "exponent"),
    [(None, None), (Complex, None), (Complex, Complex), (Quaternion, None), (Quaternion,) * 2],
)
def test_powers_at_zero(base, exponent):
    def embedded(values, algebra):
        return gt.tensor(values) if algebra is None else gt.tensor(values).astype(algebra)

    def real_part(t):
        return t.components.reshape(len(t), -1)[:, 0]

    x, p = embedded([0.0] * 6, base), embedded([0, 1, 2, 3, 3.5, 7], exponent)
    assert not gt.grad(lambda p: real_part(x**p).sum())(p).numpy().any()
    gradient = lambda x: x**p  # noqa: E731
    for expected in ([0, 1, 0, 0, 0, 0], [0, 0, 2, 0, 0, 0], [0, 0, 0, 6, 0, 0]):
        gradient = gt.grad(lambda x, f=gradient: real_part(f(x)).sum())
        assert (gradient(x) == embedded(np.array(expected, float), base)).numpy().all()


def test_the_mixed_derivative_of_a_real_power_at_exponent_zero():
    mixed = gt.grad(gt.grad(lambda x, p: x**p), 1)
    assert mixed(gt.tensor(4.0), gt.tensor(0.0)).item() == 0.25


def hamilton(p, q):
    u, v = np.array(p[1:], object), np.array(q[1:], object)
    return [p[0] * q[0] - u @ v, *(v * p[0] + u * q[0] + np.cross(u, v))]


def exact_rotation_vector(q):
    sign = 1 if q[0] > 0 else -1
    return [2 * c for c in on_its_axis(mpmath.log, [sign * c for c in q])[1:]]


def exact_quaternion(v):
    return on_its_axis(mpmath.exp, [0, *(c / 2 for c in v)])


def test_rotation_vectors():
    scalar = gt.float64
    points = near_the_line([1, -3])
    assert_derivatives(to_rotation_vector, exact_rotation_vector, points, Quaternion, scalar)
    vectors, directions = [x[1:] for x in near_the_line([0])], [d[1:] for d in DIRECTIONS]
    assert_derivatives(
        from_rotation_vector, exact_quaternion, vectors, Trivector, scalar, directions
    )


@pytest.mark.parametrize("scalar", [gt.float64, DoubleDouble])
def test_slerp_between_equal_and_opposite_ends(scalar):
    """The operand holds both ends, and the fraction moves with its first field."""

    def f(x):
        p, q = gt.map(lambda x: tuple(Quaternion(*gt.fields_of(x)[n : n + 4]) for n in (0, 4)), x)
        return slerp(p, q, x.e0 * 0.25)

    def exact(x):
        (w, *v), q = x[:4], x[4:]
        step = hamilton([w, *(-c for c in v)], q)
        turn = exact_quaternion([c * w / 4 for c in exact_rotation_vector(step)])
        return [c / mpmath.norm(x[:4]) for c in hamilton(x[:4], turn)]

    starts = np.array([[1, 0, 0, 0], [0.5, -1, 0.25, 2]])
    points = [
        [*p, *(sign * (p + np.r_[0, distance * AXIS]))]
        for p, sign, distance in itertools.product(starts, (1, -1), DISTANCES)
    ]
    directions = [[*a, *b] for a, b in zip(DIRECTIONS, DIRECTIONS[::-1], strict=True)]
    directions[1][4:] = [1, 0, 0, 0.5]
    assert_derivatives(f, exact, points, Octonion, scalar, directions)
