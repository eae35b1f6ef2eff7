"""Elementary functions of elements, against those of the matrices that multiply as they do."""

import cmath
import math

import mpmath
import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Dual, Octonion, Quaternion
from gentensor.testing import assert_close, gradcheck
from tests.oracles import check

NAMES = ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "power"]


def function(library, name):
    return (lambda x: x**1.5) if name == "power" else getattr(library, name)


def in_its_plane(f):
    def lifted(x):
        length = x[..., 1:].norm(dim=-1, keepdim=True)
        z = f(torch.complex(x[..., :1], length))
        return torch.cat([z.real, z.imag * x[..., 1:] / length], -1)

    return lifted


def gradient_of_components(f, x):
    x = gt.tensor(x, requires_grad=True)
    f(x).components.sum().backward()
    return x.grad


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("algebra", [Complex, Quaternion, Octonion])
def test_values_and_gradients(algebra, name, rng):
    x = algebra, rng.normal(size=(19, len(algebra.one)))
    check(function(gt, name), in_its_plane(function(torch, name)), x, device="cpu")


@pytest.mark.parametrize("name", NAMES)
def test_on_and_near_the_real_line(name, device):
    """There the derivative along every axis is that of the real function."""
    reals = [0.7, 4] + [0, -2] * (name not in ("log", "sqrt", "power"))
    x = [[a, tiny, 0, -tiny] for a in reals for tiny in (0, 1e-200, 1e-20)]
    x, f = gt.tensor(x, Quaternion, device=device), function(mpmath, name)
    assert_close(function(gt, name)(x).w, [float(f(a)) for a in np.repeat(reals, 3)])
    slopes = [[float(mpmath.diff(f, a))] * 4 for a in np.repeat(reals, 3)]
    assert_close(gradient_of_components(function(gt, name), x), slopes)


@pytest.mark.parametrize("name", NAMES)
def test_dual_numbers_carry_derivatives(name, device):
    f, exact = function(gt, name), function(mpmath, name)
    x = gt.tensor([0.7, 1, 1, 0], Dual[Dual], device=device)
    assert_close(f(x), [float(mpmath.diff(exact, 0.7, order)) for order in (0, 1, 1, 2)])
    assert_close(f(Dual(0.7, 2.0)), Dual(float(exact(0.7)), 2 * float(mpmath.diff(exact, 0.7))))
    assert gradcheck(f, gt.tensor([0.7, 2], Dual, device=device))


def test_a_dual_quaternions_exponential(device, rng):
    q, v = rng.normal(size=(2, 4))
    exp = in_its_plane(torch.exp)
    expected = torch.cat(torch.autograd.functional.jvp(exp, torch.tensor(q), torch.tensor(v)))
    assert_close(gt.exp(gt.tensor([*q, *v], Dual[Quaternion], device=device)), expected.numpy())


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (gt.log, (-9, 0, 0, 0), (math.log(9), math.pi, 0, 0)),
        (gt.sqrt, (-9, 0, 0, 0), (0, 3, 0, 0)),
        (gt.sqrt, (-9, 6e-12, 0, 0), (1e-12, 3, 0, 0)),
        (gt.sqrt, (0, 0, 0, 0), (0, 0, 0, 0)),
        (gt.log, (0, 0, 0, 0), (-math.inf, 0, 0, 0)),
        (lambda q: q**1.5, (9, 0, 0, 0), (27, 0, 0, 0)),
        (lambda q: q**1.5, (0, 0, 0, 0), (0, 0, 0, 0)),
        (lambda q: q**2.0, (-3, 0, 0, 0), (9, 0, 0, 0)),
        (lambda q: q**-2, (1, 0, 1, 0), (0, 0, -0.5, 0)),
        (gt.exp, (0.5, 0, 0, 0), (1.6487212707001282, 0, 0, 0)),
        (gt.exp, (-math.inf, 1, 0, 0), (0, 0, 0, 0)),
        (gt.exp, (1000, 0, 0, 0), (math.inf, 0, 0, 0)),
        (gt.normalize, (0, 0, 0, 0), (0, 0, 0, 0)),
        (gt.normalize, (1e308, 0, -1e308, 0), (0.5**0.5, 0, -(0.5**0.5), 0)),
        (lambda q: gt.componentwise(gt.sqrt, q), (1, 4, 9, 0), (1, 2, 3, 0)),
    ],
)
def test_special_points(f, x, expected, device):
    t = gt.tensor(x, Quaternion, device=device)
    np.testing.assert_allclose(f(t).numpy(), expected, rtol=1e-15)
    np.testing.assert_allclose(gt.fields_of(f(t.item())), expected, rtol=1e-15)


def test_powers_of_a_nilpotent(device):
    x = gt.tensor([0, 3], Dual, device=device)
    assert [(x**n).numpy().tolist() for n in (0, 1, 2, 2.0)] == [[1, 0], [0, 3], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("name", "z", "slope"),
    [
        ("exp", 709.7 + 0.8j, mpmath.exp),
        ("sinh", -710.4 + 0.8j, mpmath.cosh),
        ("cos", 0.8 + 700j, lambda z: -mpmath.sin(z)),
        ("tanh", 300 + 1j, lambda z: mpmath.sech(z) ** 2),
        ("tanh", 800 + 1j, lambda z: mpmath.sech(z) ** 2),
        ("tan", 1 - 800j, lambda z: mpmath.sec(z) ** 2),
        ("log", 1.5e308 + 1.5e308j, lambda z: 1 / z),
        ("log", 3e-300 + 4e-300j, lambda z: 1 / z),
        ("log", 0.6 + 0.8000000001j, lambda z: 1 / z),
        ("sqrt", -1.5e308 + 1.5e308j, lambda z: 0.5 / mpmath.sqrt(z)),
        ("sqrt", 3e-320 + 4e-320j, lambda z: 0.5 / mpmath.sqrt(z)),
        ("power", 3e200 + 4e200j, lambda z: 1.5 * mpmath.sqrt(z)),
    ],
)
@pytest.mark.parametrize("algebra", [Complex, Quaternion])
def test_near_overflow(algebra, name, z, slope, device):
    def element(z):
        return [float(z.real), *[0] * (len(algebra.one) - 2), float(z.imag)]

    x = gt.tensor(element(z), algebra, device=device, requires_grad=True)
    y = function(gt, name)(x)
    assert_close(y, element(function(mpmath, name)(mpmath.mpc(z))), rtol=1e-14)
    y.backward(gt.ones((), algebra, device=device))
    assert_close(x.grad, element(mpmath.conj(slope(mpmath.mpc(z)))), rtol=1e-13, atol=1e-320)


@pytest.mark.parametrize(
    "name",
    ["exp2", "expm1", "log2", "log10", "log1p", "asin", "acos", "atan", "asinh", "acosh", "atanh"],
)
def test_the_other_functions_are_numpys(name, rng):
    z = np.r_[rng.normal(size=(40, 2)) @ [1, 1j], 0.5, -0.5, 3, -3, 3j, -3j, 1e-9 + 2e-9j]
    z = np.r_[z, z.conj()]
    with np.errstate(all="ignore"):  # NumPy's log1p of a tiny complex number is inaccurate.
        expected = (
            np.where(abs(z) < 1e-8, z - z * z / 2, np.log1p(z))
            if name == "log1p"
            else getattr(np, name)(z)
        )
    np.testing.assert_allclose(getattr(gt, name)(gt.tensor(z)).numpy(), expected, rtol=1e-14)
    assert gradcheck(
        getattr(gt, name),
        gt.tensor([[0.3, 0.1, -2, 0.5], [0.4 + (name == "acosh"), 0, 0, 0]], Quaternion),
    )


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda q: q**1.5, (0, 0, 0, 0), 0),
        (lambda q: q**2.5, (0, 0, 0, 0), 0),
        (gt.log, (1e-170, 0, 0, 0), 1e170),
        (gt.exp, (-500, 0, 1e-250, 0), math.exp(-500)),
    ],
)
def test_gradients_where_a_higher_derivative_overflows(f, x, slope):
    assert_close(gradient_of_components(f, gt.tensor(x, Quaternion)), [slope] * 4)


def test_division_near_overflow(device):
    a, b = np.array([1e308, 1e308j, 1]), np.array([1.9, 0.9 + 0j, math.inf])
    assert_close(gt.tensor(a, device=device) / b, a / b.real, rtol=1e-15)


def test_complex_exponents():
    z = np.array([1 + 1j, 0.5 - 2j])
    assert_close(2 ** gt.tensor(z), 2**z)
    assert_close(gt.tensor(z) ** z[::-1], z ** z[::-1])


def test_components_that_fit_where_the_size_does_not(device):
    assert_close(gt.exp(gt.tensor(710 + 0.8j, device=device)), cmath.exp(710 + 0.8j))


def test_the_sign_of_zero_picks_the_side_of_a_complex_cut(device):
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)])
    for name in ("log", "sqrt"):
        found = function(gt, name)(gt.tensor(z, device=device)).numpy()
        np.testing.assert_allclose(found, [*map(getattr(cmath, name), z)], rtol=1e-15)


def test_over_a_double_word(device):
    x = gt.tensor(["0.3", "0.4"], Complex[DoubleDouble], device=device)
    assert_close(gt.log(gt.exp(x)), x, rtol=1e-30)
