"""Tables whose gradients stay as rows, against PyTorch's sparse ones and against dense tables."""

import copy
import math
import tracemalloc

import numpy as np
import pytest
import torch

import gentensor as gt
import gentensor.torch
from gentensor import nn, optim
from gentensor.algebras import DoubleDouble, LogSemiring, Quaternion
from gentensor.kernels.cpu import memory

ROWS, SIZE = 23, 11

PAIRS = {
    "SGD": (optim.SGD, torch.optim.SGD, {"lr": 0.1}),
    "Adagrad": (
        optim.Adagrad,
        torch.optim.Adagrad,
        {"lr": 0.1, "lr_decay": 0.1, "initial_accumulator_value": 0.5},
    ),
    "Adam": (optim.Adam, torch.optim.SparseAdam, {"lr": 0.1, "eps": 0.01}),
}
each_optimiser = pytest.mark.parametrize("name", PAIRS)


@pytest.fixture(autouse=True)
def _without_torchs_warning():
    with torch.sparse.check_sparse_tensor_invariants(True):
        yield


def table_of(device="cpu", sparse=True, **options):
    gt.random.seed(0)
    return nn.Embedding(ROWS, SIZE, sparse=sparse, device=device, **options)


def values(t):
    return t.detach().components.astype(gt.float64).numpy()


class Twin(torch.nn.Embedding):
    def forward(self, indices):
        return super().forward(torch.tensor(indices).reshape(-1))


def twin_of(table):
    start = torch.tensor(table.weight.detach().numpy())
    return Twin.from_pretrained(start, False, table.padding_idx, sparse=True)


def optimizer_of(name, table):
    ours, theirs, options = PAIRS[name]
    return (ours if isinstance(table, nn.Module) else theirs)(table.parameters(), **options)


def loss_of(table, indices):
    rows = table(indices)
    rows = rows.components if isinstance(rows, gt.GenTensor) else rows
    return ((rows - 0.5) * rows).sum()


def batches(rng, count, shape=(2, 3)):
    """Each has repeats, and leaves most rows out."""
    return [rng.choice(rng.integers(ROWS, size=4), shape) for _ in range(count)]


def train(table, optimizer, each):
    for indices in each:
        optimizer.zero_grad()
        loss_of(table, indices).backward()
        optimizer.step()


def assert_alike(table, twin):
    np.testing.assert_allclose(values(table.weight), twin.weight.detach(), 2e-5, 2e-6)


@each_optimiser
@pytest.mark.parametrize("padding_idx", [None, -2])
def test_steps_are_pytorchs(name, padding_idx, rng, device):
    table = table_of(device, padding_idx=padding_idx)
    twin, each = twin_of(table), [*batches(rng, 5), np.array([ROWS - 2, 0, ROWS - 1]), np.array(3)]
    for own in (table, twin):
        train(own, optimizer_of(name, own), each)
    assert_alike(table, twin)


@each_optimiser
def test_uses_and_backward_passes_add_up(name, rng, device):
    table, each = table_of(device), batches(rng, 3)
    twin = twin_of(table)
    for own in (table, twin):
        optimizer = optimizer_of(name, own)
        train(own, optimizer, [np.arange(ROWS)])
        optimizer.zero_grad()
        (loss_of(own, each[0]) + 2 * loss_of(own, each[1][0])).backward()
        loss_of(own, each[2]).backward()
        optimizer.step()
    assert_alike(table, twin)


def test_a_long_run_of_repeats_keeps_its_small_terms():
    table = table_of()
    before, cotangent = values(table.weight), np.full((100_001, SIZE), 2.0**-26, np.float32)
    cotangent[0] = 1
    table(np.full(len(cotangent), 4)).backward(cotangent)
    optim.SGD(table.parameters(), lr=1).step()
    np.testing.assert_allclose(before[4] - values(table.weight)[4], 1 + 1e5 * 2.0**-26, 3e-7)


def test_momentum_and_decay_touch_only_the_used_rows(rng, device):
    table, each = table_of(device, padding_idx=1), [*batches(rng, 4), np.array([1, 2, 2])]
    table.weight.detach()[1] = 3
    expected, velocity = values(table.weight), np.zeros((ROWS, SIZE))
    train(table, optim.SGD(table.parameters(), lr=0.1, momentum=0.9, weight_decay=0.3), each)
    for indices in each:
        for row, count in zip(*np.unique(indices[indices != 1], return_counts=True), strict=True):
            gradient = count * (2 * expected[row] - 0.5) + 0.3 * expected[row]
            velocity[row] = 0.9 * velocity[row] + gradient
            expected[row] -= 0.1 * velocity[row]
    np.testing.assert_allclose(values(table.weight), expected, 1e-5, 1e-6)


@pytest.mark.parametrize(
    "algebra",
    [Quaternion, LogSemiring, DoubleDouble, gt.float16, Quaternion[gt.bfloat16]],
    ids=["Quaternion", "LogSemiring", "DoubleDouble", "float16", "bfloat16"],
)
def test_any_algebra_steps_as_a_dense_table_does(algebra, rng):
    each, found = batches(rng, 3), []
    for sparse in (True, False):
        table = table_of(sparse=sparse, algebra=algebra)
        optimizer = optim.Adagrad(table.parameters(), lr=0.125)
        train(table, optimizer, each)
        optim.clip_grad_value(table.parameters(), 0.5)
        optimizer.step()
        found.append(values(table.weight))
    np.testing.assert_array_equal(*found)


def test_small_steps_of_halves_add_up(device):
    table = table_of(device, algebra=gt.bfloat16)
    table.weight.detach()[...] = 1
    optimizer = optim.SGD(table.parameters(), lr=2.0**-12)
    table([5, 5]).sum().backward()
    for _ in range(64):
        optimizer.step()
    assert values(table.weight)[4:6, 0].tolist() == [1, 1 - 2.0**-5]


@pytest.mark.parametrize("norm_type", [2, math.inf, -1])
def test_clipping_sees_the_sums_of_repeats(norm_type, device):
    found = []
    for sparse in (True, False):
        table = table_of(device, sparse, padding_idx=0)
        for indices in ([3, 0, 22, 3], [3, 7]):
            loss_of(table, indices).backward()
        norm = optim.clip_grad_norm(table.parameters(), 2, norm_type)
        optim.clip_grad_value(table.parameters(), 0.4)
        optim.SGD(table.parameters(), lr=1).step()
        found.append(
            [norm.item(), *values(table.weight).ravel(), *values(table.weight.grad).ravel()]
        )
    np.testing.assert_allclose(*found, 1e-6)


def test_a_lookup_of_nothing():
    table = table_of()
    before = values(table.weight)
    loss_of(table, np.zeros((2, 0), int)).backward()
    norms = [optim.clip_grad_norm(table.parameters(), 1, p).item() for p in (2, math.inf)]
    optim.Adam(table.parameters()).step()
    assert norms == [0, 0]
    assert not values(table.weight.grad).any()
    np.testing.assert_array_equal(values(table.weight), before)


def test_reading_grad_changes_nothing_and_a_write_is_refused(rng):
    table, each = table_of(), batches(rng, 2)
    twin = twin_of(table)
    optimizers = [optimizer_of("Adam", own) for own in (table, twin)]
    for indices in each:
        for own, optimizer in zip((table, twin), optimizers, strict=True):
            optimizer.zero_grad()
            loss_of(own, indices).backward()
        gradient = table.weight.grad
        np.testing.assert_allclose(gradient.numpy(), twin.weight.grad.to_dense(), 1e-5, 1e-6)
        for target in (gradient, gradient[3], gradient.components):
            with pytest.raises(ValueError, match="copy of a sparse gradient, so a write to it"):
                target *= 2
        with pytest.raises(ValueError, match="read-only"):
            gradient.numpy()[0] = 1
        for optimizer in optimizers:
            optimizer.step()
    assert_alike(table, twin)


def test_the_gradient_shares_no_memory():
    table, cotangent = table_of(), gt.ones((2, SIZE), gt.float32)
    other, indices = gt.zeros((2, SIZE), gt.float32, requires_grad=True), gt.tensor([1, 2])
    table(indices).backward(cotangent)
    ((table(indices) + other) * cotangent).sum().backward()
    cotangent[...], other.grad[...], indices[...] = 9, 9, 0
    assert values(table.weight.grad)[:4, 0].tolist() == [0, 2, 2, 0]


def tied(table, indices):
    return gt.sin(table(indices) @ table.weight.T).sum()


def assigned(table, indices):
    loss_of(table, indices).backward()
    table.weight.grad = 2 * table.weight.grad
    return loss_of(table, indices[0])


@pytest.mark.parametrize(
    ("kind", "loss"),
    [(optim.AdamW, loss_of), (optim.RMSprop, loss_of), (optim.Adam, tied), (optim.Adam, assigned)],
)
def test_what_is_not_sparse_is_as_for_a_dense_table(kind, loss, rng):
    each, found = batches(rng, 3), []
    for table in (table_of(), table_of(sparse=False)):
        optimizer = kind(table.parameters(), lr=0.1)
        for indices in each:
            table.zero_grad()
            loss(table, indices).backward()
            optimizer.step()
        found.append(values(table.weight))
    np.testing.assert_allclose(*found, 1e-5, 1e-6)


def test_second_derivatives_and_jacobians():
    found = []
    for table in (table_of(padding_idx=2), table_of(sparse=False, padding_idx=2)):

        def of_weight(weight, table=table):
            other = copy.deepcopy(table)
            other.weight = weight
            return other([0, 2, 5, 0])

        (table([0, 2, 5, 0]) ** 3).sum().backward(create_graph=True)
        slope, table.weight.grad = table.weight.grad, None
        gt.sin(slope).sum().backward()
        weight = table.weight.detach()
        gradient = gt.grad(lambda weight: gt.sin(of_weight(weight)).sum())(weight)
        found.append([table.weight.grad, gradient, gt.jacobian(of_weight)(weight)])
    for ours, dense in zip(*found, strict=True):
        assert values(dense).any()
        np.testing.assert_allclose(values(ours), values(dense), 1e-6)


def test_inside_pytorch():
    table, indices = table_of(), [4, 1, 4]
    twin, wrapped = twin_of(table), gentensor.torch.wrap(table)
    for _ in range(3):
        wrapped(torch.tensor(indices)).sin().sum().backward()
        twin(indices).sin().sum().backward()
    torch.testing.assert_close(next(wrapped.parameters()).grad, twin.weight.grad.to_dense())


def whole_step(table, optimizer):
    @gt.compile
    def step(first, second):
        optimizer.zero_grad()
        loss_of(table, first).backward()
        loss_of(table, second).backward()
        optim.clip_grad_value(table.parameters(), 100)
        optimizer.step()

    return step


def passes_and_step_apart(table, optimizer):
    backward = gt.compile(lambda indices: loss_of(table, indices).backward())
    update = gt.compile(optimizer.step)

    def step(*each):
        optimizer.zero_grad()
        for indices in each:
            backward(indices)
        update()

    return step


def only_the_model(table, optimizer):
    compiled = gt.compile(table)

    def step(*each):
        optimizer.zero_grad()
        for indices in each:
            loss_of(compiled, indices).backward()
        optimizer.step()

    return step


@pytest.mark.parametrize("compiling", [whole_step, passes_and_step_apart, only_the_model])
def test_compiled_steps_are_sparse_and_wait_for_nothing(compiling, rng, device):
    table = table_of(device, padding_idx=3)
    twin = twin_of(table)
    step, optimizer = compiling(table, optimizer_of("Adam", table)), optimizer_of("Adam", twin)
    for _ in range(5):
        each = batches(rng, 2)
        on_device = [gt.tensor(indices, device=device) for indices in each]
        with gt.profile() as profile:
            step(*on_device)
        assert profile.waits == 0
        optimizer.zero_grad()
        sum(loss_of(twin, indices) for indices in each).backward()
        optimizer.step()
    assert_alike(table, twin)
    np.testing.assert_allclose(values(table.weight.grad), twin.weight.grad.to_dense(), 1e-4, 1e-5)


def test_a_compiled_lookup_of_constant_indices():
    table = table_of()
    loss = gt.compile(lambda: table([2, 2, 5]).sum())
    for _ in range(4):
        loss().backward()
    assert values(table.weight.grad)[:6, 0].tolist() == [0, 0, 8, 0, 0, 4]


def test_a_bad_index_on_a_device_stops_the_step(cuda_device):
    table = table_of(cuda_device)
    before = values(table.weight)
    train(table, optimizer_of("SGD", table), [gt.tensor([1, ROWS], device=cuda_device)])
    with pytest.raises(IndexError, match="out of bounds"):
        values(table.weight)
    np.testing.assert_array_equal(values(table.weight), before)


@each_optimiser
def test_a_checkpoint_resumes(name, rng, tmp_path):
    table, each, path = table_of(), batches(rng, 6), tmp_path / "run.safetensors"
    optimizer = optimizer_of(name, table)
    train(table, optimizer, each[:3])
    gt.save(path, [table.state_dict(), optimizer.state_dict()])
    later = copy.deepcopy(table_of())
    resumed = optimizer_of(name, later)
    for own, state in zip((later, resumed), gt.load(path), strict=True):
        own.load_state_dict(state)
    train(table, optimizer, each[3:])
    train(later, resumed, each[3:])
    np.testing.assert_array_equal(values(later.weight), values(table.weight))


def test_the_gradient_follows_its_table(cuda_device):
    table = table_of()
    table([1, 1]).sum().backward()
    gradient = table.astype(gt.float64).to(cuda_device).weight.grad
    assert (gradient.algebra, gradient.device) == (gt.float64, table.weight.device)
    assert values(gradient)[:3, 0].tolist() == [0, 2, 0]


@each_optimiser
@pytest.mark.parametrize("compiling", [whole_step, only_the_model, None])
def test_a_step_takes_no_memory_by_the_size_of_the_table(name, compiling, rng):
    table = nn.Embedding(200_000, SIZE, padding_idx=0, sparse=True)
    optimizer = optimizer_of(name, table)

    def eagerly(*each):
        optimizer.zero_grad()
        for indices in each:
            (loss_of(table, indices) + loss_of(table, indices)).backward()
        optim.clip_grad_norm(table.parameters(), 1)
        optimizer.step()

    step = compiling(table, optimizer) if compiling else eagerly
    each = [gt.tensor(rng.integers(200_000, size=50)) for _ in range(2)]
    for _ in range(4):
        step(*each)
    memory.release()
    tracemalloc.start()
    step(*each)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(table.weight)  # Less than a byte for each row.
