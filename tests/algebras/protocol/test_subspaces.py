"""Subspaces, against the same arithmetic on whole elements and on their tables in NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gentensor as gt
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    Dual,
    Interval,
    MinPlus,
    Octonion,
    Quaternion,
    Trivector,
)
from tests.structured import Jet

Plane = gt.subspace(Quaternion, ["x", "y"])
Turns = gt.subspace(Quaternion, ["w", "z"])
Axis = gt.subspace(Quaternion, ["z"])
Numbers = gt.subspace(Quaternion, ["w"])
PGA = Clifford(3, 0, 1)

PAIRS = [
    (Quaternion, Plane, Turns),
    (Quaternion, Axis, Quaternion),
    (Octonion, gt.subspace(Octonion, ["e1", "e2", "e4"]), gt.subspace(Octonion, ["e0", "e7"])),
    (PGA, PGA.graded(0, 2, 4), PGA.graded(3)),
    (PGA, PGA.graded(1), PGA.graded(1)),
]


def names(algebra):
    return list(gt.basis(algebra))


def table(algebra):
    found = np.zeros((len(names(algebra)),) * 3)
    for place, constant in gt.structure_constants(algebra).items():
        found[place] = constant
    return found


def dense(t, whole):
    """All the components of the whole, with zeros for those that a subspace lacks."""
    own = {name: t.field(name).numpy() for name in names(t.algebra)}
    return np.stack([own.get(name, np.zeros(t.shape)) for name in names(whole)], axis=-1)


def draw(shape, algebra, seed=0, **options):
    width = len(names(algebra))
    values = np.random.default_rng(seed).normal(size=(*shape, width))
    return gt.tensor(values[..., 0] if width == 1 else values, algebra, **options)


def test_equal_sets_give_one_class():
    assert gt.subspace(Quaternion, ("y", "x", "x")) is Plane is pickle.loads(pickle.dumps(Plane))
    assert gt.subspace(Quaternion, set("wxyz")) is Quaternion
    assert gt.subspace(Turns, ["z"]) is Axis
    assert gt.subspace(Quaternion[gt.float32], ["z"]) is Axis[gt.float32]
    assert gt.subspace(Quaternion[Dual], ["z"]) is Axis[Dual]
    assert gt.subspace(Jet, ["terms"]) is Jet


@pytest.mark.parametrize(
    ("algebra", "fields", "message"),
    [
        (Quaternion, [], "one or more of the fields w, x, y, z; got none"),
        (Quaternion, ["i"], "got 'i'"),
        (Quaternion, "xy", "a list of names"),
        (Plane, ["w"], "fields x, y; got 'w'"),
        (gt.float32, ["x"], "an algebra with fields"),
        (MinPlus, ["value"], "has no subspaces"),
        (Interval, ["lo"], "has no subspaces"),
    ],
)
def test_what_is_no_subspace(algebra, fields, message):
    with pytest.raises(gt.AlgebraError, match=message):
        gt.subspace(algebra, fields)


def test_a_product_that_is_not_bilinear_has_none():
    class Squares(gt.VectorSpace):
        a: gt.Scalar
        b: gt.Scalar

        def __mul__(self, other):
            return Squares(self.a * other.a, self.b * self.b * other.b)

    with pytest.raises(gt.AlgebraError, match="not bilinear"):
        gt.subspace(Squares, ["a"])


def test_results_are_of_the_smallest_subspace():
    x, z, null = Plane(1, 2), Axis(3), gt.subspace(Dual, ["eps"])(1)
    assert (type(x * x), type(x * z), type(z * z)) == (Turns, Plane, Numbers)
    assert type(x - z) is gt.subspace(Quaternion, ["x", "y", "z"])
    assert x - z == Quaternion(0, 1, 2, -3)
    assert type(1 + z) is Turns
    assert type(z + 0) is type(2 * z) is Axis
    assert type(x + Turns(1, 1)) is Quaternion
    assert null * null == 0
    assert type(null * null) is gt.subspace(Dual, ["re"])
    assert type(Dual(1, 2) * null) is type(null)
    assert z == Quaternion(0, 0, 0, 3)
    assert hash(z) == hash(Quaternion(0, 0, 0, 3))
    assert z != 3
    assert z**2 == -9
    assert z**0 == 1


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("whole", "left", "right"), PAIRS)
def test_products_and_their_gradients(whole, left, right, fast, device):
    a = draw((19, 13), left, 1, device=device, requires_grad=True)
    b = draw((13, 21), right, 2, device=device, requires_grad=True)
    x, y, constants = dense(a, whole), dense(b, whole), table(whole)
    each = np.einsum("mi,mj,ijk->mk", x[0], y[:, 0], constants)
    assert_allclose(dense(a[0] * b[:, 0], whole), each, atol=1e-12)
    product = gt.matmul(a, b, fast=fast)
    expected = np.einsum("mdi,dnj,ijk->mnk", x, y, constants, optimize=True)
    assert_allclose(dense(product, whole), expected, atol=1e-11)
    assert names(product.algebra) == [*np.array(names(whole))[expected.any(axis=(0, 1))]]
    gt.abs2(product).sum().backward()
    for t, formula, other in ((a, "mnk,dnj,ijk->mdi", y), (b, "mnk,mdi,ijk->dnj", x)):
        gradient = 2 * np.einsum(formula, expected, other, constants, optimize=True)
        kept = np.isin(names(whole), names(t.algebra))
        assert_allclose(dense(t.grad, whole), gradient * kept, atol=1e-9)


def test_a_product_costs_only_its_terms():
    source = gt.kernel_source(lambda a, b: a * b, Plane, Axis, target="cuda")
    whole = gt.kernel_source(lambda a, b: a * b, Quaternion, Quaternion, target="cuda")
    assert len(source.splitlines()) < len(whole.splitlines()) - 24
    infinite = gt.tensor([[np.inf, 1]], Plane) * gt.tensor([2.0], Axis)
    assert infinite.numpy().tolist() == [[2, -np.inf]]  # A term with a stored 0 would give NaN.


def test_convolutions_and_einsum(device):
    image, kernel = draw((2, 9, 3), Plane, device=device), draw((3, 3, 4), Axis, 1, device=device)
    wide = [t.astype(Quaternion) for t in (image, kernel)]
    for function in (
        lambda x, w: gt.conv(x, w, padding=1),
        lambda x, w: gt.einsum("abc,dce,abd->e", x, w, x),
        lambda x, w: gt.kron(x[0], w[0]),
    ):
        result = function(image, kernel)
        assert len(names(result.algebra)) < 4
        assert_allclose(dense(result, Quaternion), function(*wide).numpy(), atol=1e-11)


@pytest.mark.parametrize("inner", [Dual, Quaternion, GF(7)])
@pytest.mark.parametrize(("whole", "left", "right"), [PAIRS[0], PAIRS[2], PAIRS[4]])
def test_subspaces_over_other_algebras(whole, left, right, inner):
    random = np.random.default_rng(0)
    width = len(inner.one)
    a, b = (
        gt.tensor(random.integers(0, 7, (3, width * len(names(s)))), s[inner])
        for s in (left, right)
    )
    for function in (lambda a, b: a * b, lambda a, b: a - b):
        expected = function(a.astype(whole), b.astype(whole))
        assert_array_equal(function(a, b).astype(whole).numpy(), expected.numpy())


def test_subspaces_inside_another_algebra():
    a, b = draw((3,), Dual[Plane]), draw((3,), Dual[Axis], 1)
    wide = [t.astype(Dual[Quaternion]) for t in (a, b)]
    assert (a * b).algebra is Dual[Plane[gt.float64]]
    for function in (lambda a, b: a * a + b, lambda a, b: a * b.re + 1, lambda a, b: a @ b):
        assert_allclose(function(a, b).astype(Dual[Quaternion]).numpy(), function(*wide).numpy())


@pytest.mark.parametrize(
    "function", [gt.exp, gt.log, gt.sqrt, gt.sin, gt.inverse, gt.conj, gt.normalize]
)
@pytest.mark.parametrize("algebra", [Plane, Numbers])
def test_the_methods_of_the_whole_apply(algebra, function):
    t = draw((5,), algebra)
    assert_allclose(dense(function(t), Quaternion), function(t.astype(Quaternion)).numpy())
    assert_allclose(abs(function(t[0].item()) - function(t)[0].item()), 0, atol=1e-14)


def test_a_method_keeps_the_fields_that_it_can_reach():
    t = draw((2,), Axis)
    assert gt.conj(t).algebra is t.algebra
    assert (1 / t).algebra is Turns[gt.float64]
    assert Turns(1, 1) * Trivector(1, 0, 0) == Trivector(0, 2, 0)


def test_powers_and_running_products_widen(device):
    t = draw((5,), Axis, device=device)
    values = 1j * t.z.numpy()
    for result, expected in [
        (gt.cumprod(t), np.cumprod(values)),
        (gt.prod(t), np.prod(values)),
        (gt.prod(t[:0]), 1),
        (t**-3, values**-3),
        (t ** np.arange(5), values ** np.arange(5)),
    ]:
        assert result.algebra is Turns[gt.float64]
        assert_allclose(result.w.numpy() + 1j * result.z.numpy(), expected, atol=1e-13)
    null = gt.tensor([2.0, 3.0], gt.subspace(Dual, ["eps"]), device=device)
    assert gt.cumprod(null).tolist() == [Dual(0, 2), Dual(0, 0)]


def test_conversion_goes_by_field_name():
    z = gt.tensor([2.0], Axis)
    assert z.astype(Quaternion).numpy().tolist() == [[0, 0, 0, 2]]
    assert z.astype(Turns[gt.float32]).numpy().tolist() == [[0, 2]]
    assert gt.asarray(z, Turns).tolist() == gt.tensor([Axis(2)], Turns).tolist() == [Turns(0, 2)]
    assert gt.tensor([2.0], Numbers).astype(gt.float32).tolist() == [2]
    assert gt.tensor([2.0]).astype(Turns).item() == 2
    assert gt.project(
        gt.tensor([[1, 2]], Plane), gt.subspace(Quaternion, ["y", "z"])
    ).numpy().tolist() == [[2, 0]]
    assert gt.tensor([Axis(2), Numbers(1)]).algebra is Turns[gt.float64]
    assert gt.concat([z, gt.ones(1)]).numpy().tolist() == [[0, 2], [1, 0]]
    assert gt.where([True], z, 0).algebra is z.algebra
    assert gt.where([False], z, 5).numpy().tolist() == [[5, 0]]
    for target, message in [
        (Plane, "lacks the field z"),
        (Numbers, "use gt.project"),
        (gt.float64, "not one number"),
        (Complex, "no natural place"),
    ]:
        with pytest.raises(gt.AlgebraError, match=message):
            z.astype(target)
    with pytest.raises(gt.AlgebraError, match="lacks the field w"):
        gt.ones(1, Quaternion).astype(Axis)
    with pytest.raises(gt.AlgebraError, match="neither `one` nor any other number"):
        gt.ones(1).astype(Axis)
    with pytest.raises(gt.AlgebraError, match="takes a Quaternion or a subspace of it"):
        gt.project(gt.ones(1, Complex), Axis)


def test_writes_never_widen():
    t, z = gt.ones(2, Turns), gt.tensor([2.0, 3.0], Axis)
    t += z
    t[0] = Axis(7)
    assert t.numpy().tolist() == [[0, 7], [1, 3]]
    for write in (z.__iadd__, z.__imul__, lambda value: z.__setitem__(0, value)):
        with pytest.raises(gt.AlgebraError, match=r"does not fit in place|lacks the field w"):
            write(t[1])
    with pytest.raises(gt.AlgebraError, match="does not fit in place"):
        z += 1
    assert z.z.tolist() == [2, 3]


def test_a_subspace_follows_a_change_to_its_whole():
    square = -1

    class Number(gt.VectorSpace):
        re: gt.Scalar
        im: gt.Scalar
        one = (1, 0)

        def __mul__(self, b):
            return Number(self.re * b.re + square * self.im * b.im, self.re * b.im + self.im * b.re)

    t = gt.tensor([3.0], gt.subspace(Number, ["im"]))
    assert (t * t).re.item() == -9
    square = 2
    assert (t * t).re.item() == (t @ t).re.item() == 18


def test_linear_algebra_in_a_subspace():
    for algebra in (Turns, Axis):
        a = draw((3, 3), algebra)
        values = dense(a, Quaternion) @ [1, 0, 0, 1j]
        assert_allclose(dense(gt.linalg.inv(a), Quaternion) @ [1, 0, 0, 1j], np.linalg.inv(values))
        cube = dense(gt.linalg.matrix_power(a, 3), Quaternion) @ [1, 0, 0, 1j]
        assert_allclose(cube, values @ values @ values)


def test_basis():
    assert gt.basis(Plane) == {"x": Plane(1, 0), "y": Plane(0, 1)}
    assert gt.basis(Dual[Complex])["eps.im"] == Dual(0, Complex(0, 1))
    assert gt.basis(Jet)["terms[1]"] == Jet((0, 1, 0, 0, 0))
    assert gt.tensor(gt.basis(Complex[gt.float32])["im"]).algebra is Complex[gt.float32]
    with pytest.raises(gt.AlgebraError, match="takes a VectorSpace"):
        gt.basis(MinPlus)
