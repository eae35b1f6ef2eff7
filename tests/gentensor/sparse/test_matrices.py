"""Sparse matrices against SciPy and against their dense forms."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import torch

import gentensor as gt
from gentensor.algebras import (
    GF,
    Boolean,
    Complex,
    DoubleDouble,
    LogSemiring,
    MinPlus,
    Object,
    Quaternion,
    Trivector,
)
from gentensor.sparse import _arithmetic, asarray, from_coordinates
from gentensor.testing import assert_close, gradcheck


def some_coordinates(shape, count, rng):
    """In no order, with repeats."""
    return [rng.integers(0, max(size, 1), count if all(shape) else 0) for size in shape]


def twins(shape, count, device, rng):
    rows, columns = some_coordinates(shape, count, rng)
    values = rng.normal(size=len(rows))
    ours = from_coordinates(rows, columns, values, shape, device=device)
    return ours, scipy.sparse.coo_array((values, (rows, columns)), shape).tocsr()


def elements(shape, algebra, device, rng):
    if algebra is Quaternion or algebra is Trivector:
        width = len(gt.basis(algebra))
        return gt.tensor(rng.normal(size=(*shape, width)), algebra, device=device)
    return gt.tensor(rng.integers(0, 5, shape).astype(float), algebra, device=device)


def some_matrix(shape, count, algebra, device, rng):
    values = elements((count,), algebra, device, rng)
    return from_coordinates(*some_coordinates(shape, count, rng), values, shape)


@pytest.mark.parametrize(
    ("shape", "count"), [((1, 1), 3), ((7, 5), 0), ((0, 3), 0), ((3, 0), 0), ((67, 41), 333)]
)
def test_real_arithmetic_is_scipys(shape, count, device, rng):
    a, theirs = twins(shape, count, device, rng)
    assert (a.shape, a.nnz, a.device) == (shape, theirs.nnz, a.values.device)
    np.testing.assert_allclose(a.to_scipy().toarray(), theirs.toarray())
    dense = theirs.toarray()
    for rest in [(), (0,), (1,), (3,), (37,)]:
        x, y = rng.normal(size=(shape[1], *rest)), rng.normal(size=(*rest, shape[0]))
        np.testing.assert_allclose((a @ x).numpy(), dense @ x, atol=1e-13)
        np.testing.assert_allclose((y @ a).numpy(), y @ dense, atol=1e-13)
        np.testing.assert_allclose((a.T @ y.T).numpy(), dense.T @ y.T, atol=1e-13)
    x, y = rng.normal(size=(2, 1, shape[1], 3)), rng.normal(size=(2, 3, shape[0]))
    np.testing.assert_allclose((a @ x).numpy(), dense @ x, atol=1e-13)
    np.testing.assert_allclose((gt.tensor(y, device=device) @ a).numpy(), y @ dense, atol=1e-13)

    b, other = twins(shape[::-1], count, device, rng)
    for found, expected in [
        (a @ b, theirs @ other),
        (b.T @ a.T, other.T @ theirs.T),
        (a + b.T, theirs + other.T),
        (2 * a - a / 4 + -b.T * 3, 1.75 * theirs - 3 * other.T),
    ]:
        assert found.nnz == expected.nnz
        np.testing.assert_allclose(found.dense().numpy(), expected.toarray(), atol=1e-13)
    np.testing.assert_allclose((dense - a).numpy(), 0 * dense, atol=1e-13)
    np.testing.assert_allclose((a + gt.tensor(dense, device=device)).numpy(), 2 * dense)


@pytest.mark.parametrize(
    "algebra", [Quaternion, MinPlus, LogSemiring, Boolean, GF(7), DoubleDouble]
)
def test_any_algebra_is_as_when_dense(algebra, device, rng):
    """Quaternions also show that the factors keep their order."""
    a, b = (some_matrix(shape, 23, algebra, device, rng) for shape in ((6, 9), (9, 6)))
    x, y = elements((9,), algebra, device, rng), elements((6,), algebra, device, rng)
    assert_close(a @ x, (a.dense() * x).sum(1))
    assert_close(y @ a, (y[:, None] * a.dense()).sum(0))
    assert_close((a @ b).dense(), (a.dense()[..., None] * b.dense()).sum(1))
    assert_close((a + b.T).dense(), a.dense() + b.dense().T)


def test_a_matrix_acts_on_another_algebra(rng):
    a, x = some_matrix((4, 5), 9, Quaternion, "cpu", rng), elements((5, 3), Trivector, "cpu", rng)
    assert_close(a @ x, (a.dense()[..., None] * x).sum(1))


def test_fractions_stay_exact():
    thirds = gt.tensor([Fraction(1, 3)] * 3, Object(Fraction))
    a = from_coordinates([0, 1, 0], [1, 0, 1], thirds, (2, 2))
    assert (a @ [Fraction(1, 2), 1]).tolist() == [Fraction(2, 3), Fraction(1, 6)]
    assert (a @ a).values.tolist() == [Fraction(2, 9)] * 2


def test_halves_are_summed_in_float32():
    a = from_coordinates([0] * 5000, range(5000), gt.ones((), gt.bfloat16), (1, 5000))
    product = a @ gt.ones(5000, gt.bfloat16)
    assert (product.algebra, product.item()) == (gt.bfloat16, 4992)


def test_a_product_in_many_blocks(monkeypatch, rng):
    monkeypatch.setattr(_arithmetic, "MOST_TERMS", 16)
    (a, theirs), (b, other) = twins((30, 20), 150, "cpu", rng), twins((25, 20), 150, "cpu", rng)
    np.testing.assert_allclose((a @ b.T).dense().numpy(), (theirs @ other.T).toarray(), atol=1e-13)


def test_memory_does_not_follow_the_shape():
    n = 2**62
    a = from_coordinates([n - 1, 5, 5], [5, n - 1, n - 1], [2.0, 3.0, 4.0], (n, n))
    found = a @ a + a.T
    assert [t.tolist() for t in found.coordinates()] == [[5, 5, n - 1, n - 1], [5, n - 1, 5, n - 1]]
    assert found.values.tolist() == [14, 2, 7, 14]


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "dia"])
def test_stored_zeros_and_tiny_weights_are_edges(form):
    theirs = scipy.sparse.dia_array(([[9, 0, 5e-324]], [1]), (3, 3))
    if form != "dia":
        theirs = scipy.sparse.coo_matrix(([0, 5e-324], ([0, 1], [1, 2])), (3, 3)).asformat(form)
    a = asarray(theirs, MinPlus)
    assert a.values.value.tolist() == [0, 5e-324]
    assert (a @ a).dense()[0].value.tolist() == [math.inf, math.inf, 5e-324]
    assert a.to_scipy().nnz == 2


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
def test_pytorchs_sparse_tensors_keep_their_zeros_and_duplicates():
    places, lengths = [[0, 0, 1], [1, 1, 0]], [3.0, 2.0, 0.0]
    with torch.sparse.check_sparse_tensor_invariants():
        theirs = torch.sparse_coo_tensor(places, lengths, (2, 2))
    assert asarray(theirs, MinPlus).values.value.tolist() == [2, 0]
    assert asarray(theirs.to_sparse_csr()).values.tolist() == [5, 0]
    with pytest.raises(gt.ShapeError, match="both axes"):
        asarray(torch.eye(2).to_sparse(1))
    with pytest.raises(gt.AlgebraError, match=r"gt\.sparse\.asarray"):
        gt.tensor(theirs)


def test_values_change_in_place_and_are_never_replaced():
    a = asarray(np.eye(2))
    transpose = a.T
    a.values *= 3
    assert transpose.values.tolist() == [3, 3]
    with pytest.raises(AttributeError, match="with_values"):
        a.values = gt.ones(5)


def test_a_recording_does_not_freeze_coordinates_in_a_list():
    build = gt.compile(lambda rows: from_coordinates([*rows], [0, 1], 1.0, (2, 2)).dense())
    with pytest.raises(gt.TraceError, match="reads the value"):
        build(gt.tensor([0, 1]))


def test_duplicates_add_as_the_algebra_does(device):
    theirs = scipy.sparse.coo_array(([4, 3, 8], ([0, 0, 0], [1, 1, 1])), (2, 2))
    assert asarray(theirs, MinPlus, device=device).values.value.tolist() == [3]
    assert asarray(theirs, device=device).values.tolist() == [15]
    assert asarray(theirs * 1j, device=device).values.tolist() == [Complex(0, 15)]
    assert asarray(theirs, Quaternion, device=device).values.tolist() == [Quaternion(15, 0, 0, 0)]


def test_a_long_run_of_duplicates_keeps_its_small_terms(device):
    values = np.float32([2**24, *[1] * 3000])
    a = from_coordinates(*np.zeros((2, 3001), np.uint8), values, (1, 1), device=device)
    assert a.values.item() == 2**24 + 3000


def test_a_dense_matrix_loses_only_the_algebras_zero(device):
    data = [[0.0, math.inf], [math.nan, 2.0]]
    for algebra, kept in ((None, [math.inf, math.nan, 2]), (MinPlus, [0, math.nan, 2])):
        np.testing.assert_array_equal(asarray(data, algebra, device=device).values.numpy(), kept)


def test_it_does_not_share_what_it_was_built_from():
    rows, columns, values = np.array([0, 1]), np.array([0, 1]), np.array([2.0, 3.0])
    a = from_coordinates(rows, columns, values, (2, 2))
    rows[:], columns[:], values[:] = 1, 0, 9
    a.coordinates()[0][...] = 1
    assert a.dense().tolist() == [[2, 0], [0, 3]]
    a.values[1] = 5
    assert (a.T @ [1.0, 1.0]).tolist() == [2, 5]


@pytest.mark.parametrize(
    ("rows", "columns", "error", "message"),
    [
        ([0, 2], [0, 0], IndexError, "row 2 is out of bounds: the rows go from 0 to 1"),
        ([0, 0], [0, -1], IndexError, "column -1 is out of bounds"),
        (np.uint64([0, 2**64 - 1]), [0, 0], IndexError, "row 18446744073709551615 is out"),
        ([0.0, 1.0], [0, 0], IndexError, "holds integers"),
        ([True, False], [0, 0], IndexError, "got booleans"),
        ([0], [0], gt.ShapeError, r"one length; got shapes \(1,\), \(1,\) and \(2,\)"),
        ([[0, 1]], [[0, 1]], gt.ShapeError, "one axis"),
    ],
)
def test_bad_coordinates_are_refused_at_once(rows, columns, error, message, device):
    with pytest.raises(error, match=message):
        from_coordinates(rows, columns, [1.0, 2.0], (2, 3), device=device)


def test_bad_coordinates_on_a_device_are_refused_at_once(cuda_device):
    rows = gt.tensor([0, 2], device=cuda_device)
    with pytest.raises(IndexError, match="out of bounds"):
        from_coordinates(rows, rows, gt.ones(2, device=cuda_device), (2, 3))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda a: a @ np.ones(2), gt.ShapeError, r"got \(2, 3\) and \(2,\)"),
        (lambda a: np.ones(3) @ a, gt.ShapeError, r"got \(3,\) and \(2, 3\)"),
        (lambda a: a @ a, gt.ShapeError, "sparse product"),
        (lambda a: a @ 2.0, gt.ShapeError, "sparse product"),
        (lambda a: a + a.T, gt.ShapeError, "shapes are equal"),
        (lambda a: a + 1, TypeError, "not to one number"),
        (lambda a: a != 0, TypeError, "compare its .values"),
        (lambda a: a * a, TypeError, "one number or element"),
        (lambda a: np.ones(6) * a, TypeError, "one number or element"),
        (lambda a: a @ a.T.to_scipy(), TypeError, "gt.sparse.asarray"),
        (lambda a: gt.sum(a), TypeError, r"\.dense\(\)"),
        (lambda a: a.with_values([1.0]), gt.ShapeError, r"shape \(6,\)"),
        (lambda a: a.astype(Quaternion).to_scipy(), gt.AlgebraError, "SciPy cannot hold"),
        (lambda a: asarray([1.0]), gt.ShapeError, "two axes"),
        (lambda a: from_coordinates([], [], [], (1, -1)), gt.ShapeError, "two sizes"),
        (lambda a: from_coordinates([0], [0], 1.0, (0, 1)), IndexError, "there are no rows"),
    ],
)
def test_misuse_is_named(use, error, message):
    with pytest.raises(error, match=message):
        use(asarray(np.ones((2, 3))))


def test_operands_must_share_a_device(cuda_device):
    a = asarray(np.eye(2))
    for other in (a.to(cuda_device), gt.ones(2, device=cuda_device)):
        with pytest.raises(gt.DeviceError, match="move one"):
            a @ other


@pytest.mark.parametrize("algebra", [Quaternion, MinPlus, LogSemiring])
def test_gradients(algebra, device, rng):
    places, others = some_coordinates((4, 3), 8, rng), some_coordinates((3, 4), 5, rng)
    width = (4,) if algebra is Quaternion else ()
    values, more, x = (
        gt.tensor(rng.normal(size=shape + width), algebra, device=device)
        for shape in ((8,), (5,), (3, 2))
    )

    def results(values, more, x):
        a, b = from_coordinates(*places, values, (4, 3)), from_coordinates(*others, more, (3, 4))
        return x.T @ a.T, (a @ b).values, (a + b.T).values

    gradcheck(results, values, more, x)


def test_second_derivatives_and_jacobians(rng):
    a, theirs = twins((4, 3), 7, "cpu", rng)
    x, dense = gt.tensor(rng.normal(size=3)), theirs.toarray()
    np.testing.assert_allclose(gt.jacobian(lambda x: a @ x)(x).numpy(), dense)
    hessian = gt.hessian(lambda v: gt.abs2(a.with_values(v) @ x).sum())(a.values)
    rows, columns = (t.numpy() for t in a.coordinates())
    expected = 2 * np.outer(*[x.numpy()[columns]] * 2) * (rows[:, None] == rows)
    np.testing.assert_allclose(hessian.numpy(), expected)


def test_paths_that_tie_share_a_gradient():
    a = from_coordinates([0, 0], [0, 1], [1.0, 2.0], (1, 2), MinPlus)
    a.values.requires_grad = True
    (a @ gt.tensor([3.0, 2.0], MinPlus)).value.sum().backward()
    assert a.values.grad.value.tolist() == [0.5, 0.5]


class Graph(gt.nn.Module):
    def __init__(self, a):
        self.edges = a.with_values(gt.tensor(a.values, requires_grad=True))

    def forward(self, x):
        return self.edges.T @ (self.edges @ x)


def test_a_module_trains_moves_and_compiles(device, rng, capsys):
    a, x = twins((9, 7), 20, "cpu", rng)[0], gt.tensor(rng.normal(size=(7, 5)), device=device)
    trained = []
    for wrap in (lambda step: step, gt.compile):
        model = Graph(a).to(device)
        optimizer = gt.optim.SGD(model.parameters(), lr=1e-4)

        @wrap
        def step(x, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            gt.abs2(model(x)).sum().backward()
            optimizer.step()

        for n in range(4):
            step(x + n)
        trained.append(model.state_dict()["edges.values"].numpy())
    step.report()
    assert "Replays: 2" in capsys.readouterr().out
    assert not np.allclose(trained[0], a.values.numpy())
    np.testing.assert_allclose(*trained)


def test_a_state_loads_only_into_the_same_places():
    saved, same, other = (Graph(asarray(x)) for x in (2 * np.eye(2), np.eye(2), np.eye(2)[::-1]))
    same.load_state_dict(saved.state_dict())
    assert same.edges.dense().tolist() == [[2, 0], [0, 2]]
    with pytest.raises(ValueError, match=r"edges\.coordinates: .* in other places"):
        other.load_state_dict(saved.state_dict())
    assert other.edges.values.tolist() == [1, 1]


def test_a_module_refuses_a_matrix_that_would_not_follow_its_parameter():
    class Weighted(gt.nn.Module):
        def __init__(self):
            self.weight = gt.tensor([1.0, 2.0], requires_grad=True)
            self.edges = self.built()

        def built(self):
            return from_coordinates([1, 0], [0, 1], self.weight, (2, 2))

        def forward(self, x):
            self.edges = self.built()
            return self.edges @ x

    model = Weighted()
    for read in (model.parameters, model.state_dict):
        with pytest.raises(ValueError, match=r"Weighted\.edges\.values was computed once"):
            read()
    assert model(gt.ones(2)).tolist() == [2, 1]
    assert list(model.state_dict()) == ["weight"]


def test_a_compiled_function_notices_another_pattern(rng):
    product, x = gt.compile(lambda a, x: (a @ a + a) @ x), gt.tensor(rng.normal(size=3))
    for order in ([0, 1, 2], [1, 2, 0]):
        a = from_coordinates([0, 1, 2], order, gt.ones(3), (3, 3))
        for _ in range(3):
            a = a.with_values(gt.tensor(rng.normal(size=3)))
            dense = a.dense().numpy()
            np.testing.assert_allclose(product(a, x).numpy(), (dense @ dense + dense) @ x.numpy())


def test_it_saves_pickles_and_copies(device, tmp_path, rng):
    a = some_matrix((5, 2**40), 9, Quaternion, device, rng)
    gt.save(tmp_path / "graph", {"both": [a, a.T]})
    loaded = gt.load(tmp_path / "graph", device=device)["both"]
    for twins in (loaded, pickle.loads(pickle.dumps([a, a.T])), copy.deepcopy([a, a.T])):
        for twin, own in zip(twins, [a, a.T], strict=True):
            assert (twin.shape, twin.device) == (own.shape, own.device)
            assert twin.values.tolist() == own.values.tolist()
            assert gt.stack(twin.coordinates()).tolist() == gt.stack(own.coordinates()).tolist()
