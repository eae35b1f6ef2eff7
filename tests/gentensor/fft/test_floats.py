"""Transforms over floats, against SciPy, mpmath and the defining sums."""

from collections import OrderedDict
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.fft

import gentensor as gt
from gentensor._engine import fourier, lasting
from gentensor.algebras import (
    Clifford,
    Complex,
    DoubleDouble,
    DoubleFloat,
    Dual,
    Interval,
    MinPlus,
    Object,
    Octonion,
    Quaternion,
    SplitComplex,
    cayley_dickson,
)
from gentensor.testing import gradcheck
from tests.gentensor.fft.users import Plane

GREY = np.array([0, 1, 1, 1]) / np.sqrt(3)


def complexes(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def assert_close(found, expected, tolerance=2e-15):
    found = found.numpy() if isinstance(found, gt.GenTensor) else found
    assert found.shape == expected.shape
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


def turn(n, axis=None):
    """The default root, but given, so that complex numbers take the generated transform."""
    z = np.exp(-2j * np.pi / n)
    return z if axis is None else Quaternion(z.real, *(z.imag * axis[1:]).tolist())


def by_sums(x, algebra, unit, side, axis=-2):
    """On components: the sums of x cos, plus those of x sin times the unit."""
    table = np.zeros([len(unit)] * 3)
    for place, constant in gt.structure_constants(algebra).items():
        table[place] = constant
    z = scipy.fft.fft(x, axis=axis)
    return z.real + np.einsum(
        "...i,j,ijk" if side == "right" else "...j,i,ijk", z.imag, unit, table
    )


@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_lengths_axes_and_norms_are_scipys(device, rng, name, norm):
    """So "ortho" goes by the length after padding."""
    x = complexes(rng, 5, 12, 3)
    ours, theirs, t = getattr(gt.fft, name), getattr(scipy.fft, name), gt.tensor(x, device=device)
    for n, axis in [(None, -1), (None, 0), (16, 1), (6, 1), (1, 2)]:
        expected = theirs(x, n, axis, norm)
        assert_close(ours(t, n, axis, norm=norm), expected)
        if n:
            assert_close(ours(t, n, axis, norm=norm, root=turn(n)), expected)


@pytest.mark.parametrize("name", ["fftn", "ifftn"])
def test_several_axes_and_ortho_counts_only_those(device, rng, name):
    x = complexes(rng, 5, 4, 6)
    ours, theirs, t = getattr(gt.fft, name), getattr(scipy.fft, name), gt.tensor(x, device=device)
    for s, axes in [(None, None), (None, (2, 0)), ((7, 3), None), ((-1, 9), (0, 1)), (None, ())]:
        assert_close(ours(t, s, axes, norm="ortho"), theirs(x, s, axes, "ortho"))
    found = ours(t, (8, 3), (1, 2), norm="ortho", root=(turn(8), turn(3)))
    assert_close(found, theirs(x, (8, 3), (1, 2), "ortho"))


def test_the_generated_transform_at_any_length(device, rng):
    lengths = [*range(1, 19), 49, 64, 121, 127, 131, 2 * 131, 11 * 13 * 4, 1000, 2048, 3**7, 5040]
    for n in lengths:
        x = complexes(rng, 2, n)
        assert_close(gt.fft.fft(gt.tensor(x, device=device), root=turn(n)), scipy.fft.fft(x))


def test_a_root_of_another_angle_permutes_the_result(rng):
    x = complexes(rng, 20)
    found = gt.fft.fft(x, root=gt.tensor(np.exp(-2j * np.pi * 7 / 20)))
    assert_close(found, scipy.fft.fft(x)[7 * np.arange(20) % 20])


@pytest.mark.parametrize("n", [65539, 131 * 137, 2**18])
def test_squares_of_indices_past_32_bits_and_a_rounded_root_lose_nothing(rng, n):
    x = complexes(rng, n)
    assert_close(gt.fft.fft(x, root=turn(n)), scipy.fft.fft(x))


def test_reals_give_complex_numbers_of_their_own_precision(device, rng):
    x = rng.integers(-9, 9, 12)
    for scalar, result, tolerance in [
        (gt.int32, gt.float64, 1e-15),
        (gt.float32, gt.float32, 2e-7),
        (gt.float16, gt.float16, 2**-11),
        (gt.bfloat16, gt.bfloat16, 2**-8),
    ]:
        found = gt.fft.fft(gt.tensor(x, scalar, device=device))
        assert found.algebra is Complex[result]
        assert_close(found.astype(Complex[gt.float64]), scipy.fft.fft(x), tolerance)


def test_halves_round_once(rng):
    t = gt.tensor(rng.normal(size=(16, 16, 4)), Quaternion[gt.float16])
    wide = gt.fft.fftn(t.astype(Quaternion[gt.float32]))
    assert (gt.fft.fftn(t) == wide.astype(t.algebra)).all()


def test_data_as_users_have_it(rng):
    x = complexes(rng, 6, 8)
    frozen = x.copy()
    frozen.flags.writeable = False
    repeated = np.broadcast_to(x[:, :1], (6, 8))
    for data in [x.tolist(), frozen, x[::-1, ::-1], np.asfortranarray(x), repeated, x.real > 0]:
        for root in (None, turn(8)):
            assert_close(gt.fft.fft(data, root=root), scipy.fft.fft(np.array(data)))
    assert (
        gt.fft.fft(np.zeros((0, 4))).shape == gt.fft.fft(np.zeros((0, 4)), root=1j).shape == (0, 4)
    )
    assert gt.fft.fft(np.zeros((2, 0)), 3).numpy().tolist() == [[0] * 3] * 2


def test_no_transform_overwrites_or_returns_its_input(device, rng):
    for n in (1, 2, 16, 64):
        for root in (None, turn(n)):
            t = gt.tensor(x := complexes(rng, n), device=device)
            gt.fft.ifft(t, root=root)[...] = 0
            gt.fft.fft(t, root=root)[...] = 0
            assert (t.numpy() == x).all()


def test_a_batch_is_split_across_threads_with_the_same_bits(rng, threads, monkeypatch):
    x, parts, into = complexes(rng, 3, 67, 1000).astype(np.complex64), [], fourier.Fourier._into
    monkeypatch.setattr(fourier.Fourier, "_into", lambda *a: (parts.append(a[1].shape), into(*a)))
    threads(1)
    alone = gt.fft.fft(x).numpy()
    threads(3)
    assert (gt.fft.fft(x).numpy() == alone).all()
    assert sorted(shape[1] for shape in parts) == [11, 11, 11, 11, 11, 12, 67]
    assert_close(alone, scipy.fft.fft(x.astype(complex)), 3e-7)


def test_numpys_public_functions_serve_as_well(rng, monkeypatch):
    monkeypatch.setattr(fourier, "_POCKETFFT", None)
    x = complexes(rng, 9)
    assert_close(gt.fft.ifft(x, norm="forward"), scipy.fft.ifft(x, norm="forward"))


@pytest.mark.glue
def test_a_gpu_goes_to_cupy_with_no_wait(device, rng):
    x = complexes(rng, 6, 5)
    t = gt.tensor(x, device=device)
    for norm in ("backward", "ortho", "forward"):
        with gt.profile() as profile:
            there, back = gt.fft.fft(t, axis=0, norm=norm), gt.fft.ifftn(t, norm=norm)
        assert profile.waits == 0
        assert_close(there, scipy.fft.fft(x, axis=0, norm=norm))
        assert_close(back, scipy.fft.ifftn(x, norm=norm))
    assert_close(gt.fft.fft(t, 4, root=-1j), scipy.fft.fft(x, 4))


@pytest.mark.parametrize(
    ("scalar", "n"),
    [(DoubleDouble, 64), (DoubleDouble, 3 * 11), (DoubleDouble, 1031), (DoubleFloat, 4096)],
)
def test_double_words_keep_their_digits(rng, scalar, n):
    t = gt.tensor(rng.normal(size=n), scalar) / 3
    found, tolerance = gt.fft.fft(t, norm="ortho"), 8 * gt.epsilon(t) / 3
    assert found.algebra is Complex[scalar]
    with mpmath.workdps(50):
        x = [mpmath.mpf(value) for value in t.tolist()]
        for k in (1, n // 3, n - 1):
            total = mpmath.fdot(x, (mpmath.expjpi(mpmath.mpf(-2 * j * k) / n) for j in range(n)))
            z = found[k].item()
            assert abs(mpmath.mpc(z.re, z.im) - total / mpmath.sqrt(n)) < tolerance
    assert float(abs(gt.fft.ifft(found, norm="ortho").re - t).max().item()) < 3 * tolerance


def test_a_root_in_float64_gives_double_words_all_their_digits(device, rng):
    t = gt.tensor(rng.normal(size=(1024, 2)), Complex[DoubleDouble], device=device)
    assert (gt.fft.fft(t, root=turn(1024)) == gt.fft.fft(t)).all()


@pytest.mark.parametrize("side", ["left", "right"])
def test_quaternions_on_either_side(device, rng, side):
    for n in (16, 11, 4 * 131):
        x = rng.normal(size=(2, n, 4))
        t = gt.tensor(x, Quaternion, device=device)
        for root, unit in [(None, [0, 1, 0, 0]), (turn(n, GREY), GREY)]:
            found = gt.fft.fft(t, root=root, side=side)
            assert_close(found, by_sums(x, Quaternion, unit, side))
            assert_close(gt.fft.ifft(found, root=root, side=side), x)


def test_roots_that_do_not_commute_are_taken_in_order_and_undone_in_reverse(rng):
    x, j = rng.normal(size=(4, 16, 4)), np.array([0, 0, 1.0, 0])
    t, roots = gt.tensor(x, Quaternion), (None, turn(16, j))
    for first in ("left", "right"):
        options = {"root": roots, "side": (first, "right")}
        columns = by_sums(x, Quaternion, [0, 1, 0, 0], first, axis=0)
        assert_close(found := gt.fft.fftn(t, **options), by_sums(columns, Quaternion, j, "right"))
        assert_close(gt.fft.ifftn(found, **options), x)


def test_operands_and_roots_meet_in_one_algebra(rng):
    x = rng.normal(size=(16, 4)) * [0, 1, 1, 1]
    t, vectors = gt.tensor(x, Quaternion), gt.subspace(Quaternion, ["x", "y", "z"])
    assert (gt.fft.fft(gt.project(t, vectors)) == gt.fft.fft(t)).all()
    assert (gt.fft.fft(t, root=turn(16)) == gt.fft.fft(t)).all()
    of_reals = gt.fft.fft(t.x, root=turn(16, GREY))
    assert_close(of_reals, by_sums(x[:, 1:2] * [1, 0, 0, 0], Quaternion, GREY, "right"))
    assert gt.fft.fft([1, 2], root=-1).numpy().tolist() == [3, -1]


@pytest.mark.parametrize(
    ("algebra", "unit", "n"),
    [
        (Plane, 0, 2 * 131),
        (Octonion, 1, 22),
        (cayley_dickson(Octonion), 1, 11),
        (Clifford(2), 3, 22),
        (Dual[Complex], 1, 22),
        (Complex[Dual], 2, 2 * 131),
        (Quaternion[Complex], 2, 11),
    ],
    ids=str,
)
def test_the_table_says_which_element_is_i(rng, algebra, unit, n):
    width = gt.zeros((), algebra).components.size
    x = rng.normal(size=(n, width))
    assert_close(
        gt.fft.fft(gt.tensor(x, algebra)), by_sums(x, algebra, np.eye(width)[unit], "right")
    )


def test_intervals_enclose_the_true_transform(rng):
    n, x = 6, rng.normal(size=6)
    found = gt.fft.fft(gt.tensor(x).astype(Interval).astype(Complex[Interval]), norm="ortho")
    with mpmath.workdps(40):
        for k, z in enumerate(found.tolist()):
            total = mpmath.fdot(x, (mpmath.expjpi(mpmath.mpf(-2 * j * k) / n) for j in range(n)))
            for part, true in [(z.re, total.real), (z.im, total.imag)]:
                assert part.lo <= true / mpmath.sqrt(n) <= part.hi < part.lo + 1e-14


def test_python_objects(rng):
    exact = gt.tensor([[1, 0], [Fraction(1, 3), 0], [0, 2], [0, 0]], Complex[Object(Fraction)])
    found = gt.fft.fft(exact, root=Complex(0, -1))
    assert found[1].item() == Complex(1, Fraction(-7, 3))
    assert (gt.fft.ifft(found, root=Complex(0, -1)) == exact).all()
    x = complexes(rng, 6)
    t = gt.tensor(list(map(mpmath.mpc, x)), Object(mpmath.mpc, laws=gt.laws.field))
    found = gt.fft.ifft(t, root=mpmath.expjpi(mpmath.mpf(-1) / 3))
    assert_close(np.array(found.tolist(), complex), scipy.fft.ifft(x))


@pytest.mark.parametrize(
    ("algebra", "width", "options"),
    [
        (Complex, 2, {"n": 5, "norm": "ortho"}),
        (Quaternion, 4, {"n": 4, "side": "left", "root": turn(4, GREY)}),
        (Dual[Complex], 4, {"n": 2}),
    ],
    ids=["library", "quaternions", "duals"],
)
def test_gradients(device, rng, algebra, width, options):
    t = gt.tensor(rng.normal(size=(3, width)), algebra, device=device)
    assert gradcheck(lambda t: gt.fft.ifft(t, **options), t)


@pytest.mark.parametrize("n", [16, 4096, 11, 4 * 131])
def test_the_gradient_of_a_unitary_transform_is_its_inverse(rng, n):
    x, g = (gt.tensor(rng.normal(size=(2, n, 4)), Quaternion) for _ in range(2))
    x.requires_grad, options = True, {"norm": "ortho", "root": turn(n, GREY)}
    gt.fft.fft(x, **options).backward(g)
    assert_close(x.grad, gt.fft.ifft(g, **options).numpy())


@pytest.mark.parametrize("root", [None, turn(12)], ids=["library", "generated"])
def test_jacobians_and_second_derivatives(device, rng, root):
    x, matrix = gt.tensor(rng.normal(size=12), device=device), scipy.fft.fft(np.eye(12))
    jacobian = gt.jacobian(lambda x: gt.fft.fft(x, root=root))(x)
    assert_close(jacobian, np.stack([matrix.real, matrix.imag], 1))
    hessian = gt.hessian(lambda x: gt.abs2(gt.fft.fft(x, root=root)[:5]).sum())(x)
    assert_close(hessian, 2 * (matrix[:5].conj().T @ matrix[:5]).real)


@pytest.mark.parametrize(
    "root", [None, turn(96), gt.tensor(turn(96))], ids=["i", "given", "tensor"]
)
def test_compiled_with_a_gradient(device, rng, root):
    @gt.compile
    def filtered(x):
        return gt.fft.ifft(gt.fft.fft(2 * x, 96, root=root)[:40], 96, root=root)

    for _ in range(3):
        t = gt.tensor(x := complexes(rng, 90), device=device, requires_grad=True)
        found = filtered(t)
        assert_close(found, scipy.fft.ifft(scipy.fft.fft(2 * x, 96)[:40], 96))
        found.backward(gt.tensor(g := complexes(rng, 96), device=device))
        assert_close(t.grad, 2 * scipy.fft.ifft(scipy.fft.fft(g)[:40], 96)[:90])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"norm": "unit"}, ValueError, "norm must be"),
        ({"side": "both"}, ValueError, "side must be"),
        ({"n": 0}, gt.ShapeError, "length of at least 1, got 0"),
        ({"n": 2**62}, MemoryError, "no memory could hold"),
        ({"axis": 1}, gt.ShapeError, "within shape"),
        ({"root": "i"}, TypeError, "a root is a number or an element, got str"),
        ({"root": gt.ones(2)}, ValueError, "a root is one element"),
        ({"root": gt.ones((), requires_grad=True)}, ValueError, "has no gradient"),
        *(
            ({"root": root}, ValueError, "principal root of unity of order 4")
            for root in (-1, 0, 1e300j, np.nan, turn(8), 1j * (1 + 1e-9))
        ),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        gt.fft.fft([1.0, 2, 3, 4], **options)


def test_a_transform_that_is_not_linear_in_its_components_refuses_a_gradient():
    class Cubed(gt.Algebra, laws=gt.laws.commutative_ring):
        edge: gt.Scalar
        zero, one = (0,), (1,)

        def __add__(self, other):
            return Cubed(gt.cbrt(self.edge**3 + other.edge**3))

        def __neg__(self):
            return Cubed(-self.edge)

        def __mul__(self, other):
            return Cubed(self.edge * other.edge)

    found = gt.fft.fft(gt.tensor([2.0, 1.0], Cubed, requires_grad=True), root=Cubed(-1))
    assert_close(found, np.cbrt([9, 7]))
    with pytest.raises(gt.AlgebraError, match="not linear in its components"):
        found.edge.sum().backward()


def test_tables_of_powers_are_kept_only_up_to_a_size(rng, monkeypatch):
    monkeypatch.setattr(lasting, "MOST_BYTES", 20_000)
    monkeypatch.setattr(lasting, "_tables", OrderedDict())
    for n in (1024, 512, 2048):
        assert_close(gt.fft.fft(x := complexes(rng, n), root=turn(n)), scipy.fft.fft(x))
    assert [t.size for t in lasting._tables.values() if t.size > 4] == [512]


def test_bad_axes_and_algebras_are_named():
    with pytest.raises(gt.ShapeError, match="s must have a length for each"):
        gt.fft.fftn(np.ones((2, 2)), (2,), (0, 1))
    with pytest.raises(gt.ShapeError, match="one for each of 2 axes"):
        gt.fft.fftn(np.ones((2, 2)), side=("left",))
    for algebra in (Dual, SplitComplex, MinPlus):
        with pytest.raises(gt.AlgebraError, match="has no default root of unity"):
            gt.fft.fft(gt.ones(2, algebra))
    with pytest.raises(gt.AlgebraError, match="not known to be a ring"):
        gt.fft.fft(gt.ones(2, MinPlus), root=MinPlus(0))
    for algebra in (Dual, Clifford(3)):
        with pytest.raises(gt.AlgebraError, match="do not mix"):
            gt.fft.fft(gt.ones(4, algebra), root=1j)
    with pytest.raises(ValueError, match="principal root"):
        gt.fft.fft(gt.ones(2, SplitComplex), root=SplitComplex(0, 1))
