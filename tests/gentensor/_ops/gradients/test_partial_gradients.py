"""Gradients of parts of a tensor: right wherever the parts lie, and no dearer than the parts."""

import math

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import Quaternion
from gentensor.kernels.devices import find_device


def by_rows_written(x):
    out = gt.zeros(x.shape, x.algebra)
    for n in range(1, len(x)):
        out[n] = out[n - 1] + x[n]
    return out


PROGRAMS = {
    "unstack": lambda x: gt.stack(gt.unstack(x)),
    "split": lambda x: gt.concat(gt.split(x, len(x))),
    "rows of a transpose": lambda x: gt.stack([x.T[:, n] for n in range(len(x))]),
    "rows of a field": lambda x: gt.stack([x.y[n] for n in range(len(x))]),
    "rows of the components": lambda x: gt.stack([x.components[n] for n in range(len(x))]),
    "rows written": by_rows_written,
    "rows by tensors": lambda x: gt.stack([x[n] for n in gt.arange(len(x))]),
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_gradient_of_n_parts_takes_memory_in_proportion_to_n(program, order, monkeypatch):
    cpu, sizes = type(find_device("cpu")), []
    empty = cpu.empty

    def counted(self, form):
        sizes.append(math.prod(form.shape))
        return empty(form)

    def loss(x):
        return gt.abs2(program(x)).sum()

    def elements_allocated(rows):
        sizes.clear()
        f = loss if order == 1 else lambda x: gt.abs2(gt.grad(loss)(x)).sum()
        gt.grad(f)(gt.ones((rows, 3), Quaternion))
        return sum(sizes)

    monkeypatch.setattr(cpu, "empty", counted)
    assert 0 < elements_allocated(64) < 5 * elements_allocated(16)


def shuffled(x, seed):
    """Reads and writes random, overlapping views of a 4 x 6 matrix of either library."""
    rng, y, total = np.random.default_rng(seed), x * 1, x.sum()

    def view_of(t):
        row, start = (int(n) for n in rng.integers(4, size=2))
        choices = [
            lambda: t[row, start : start + 3],
            lambda: t.T[start, 1:],
            lambda: t.reshape(8, 3)[start + row],
            lambda: t[1:][:, start],
            lambda: t[row].reshape(3, 2)[:, 1],
        ]
        return rng.choice(choices)()

    for _ in range(8):
        if rng.random() < 0.5:
            view_of(y)[...] = (view_of(y) * 0.5) * view_of(x) + view_of(y)
        else:
            part = view_of(y) + view_of(x)
            total = total + (part * part).sum() + y.sum()
    return total + (y * y).sum()


@pytest.mark.seeds(4)
def test_overlapping_reads_and_writes_against_torch(seed, device):
    values = np.random.default_rng(seed).normal(size=(4, 6))
    theirs = torch.tensor(values, requires_grad=True)
    (first,) = torch.autograd.grad(shuffled(theirs, seed), theirs, create_graph=True)
    (second,) = torch.autograd.grad((first * first).sum(), theirs)

    gradient, ours = gt.grad(lambda x: shuffled(x, seed)), gt.tensor(values, device=device)
    np.testing.assert_allclose(gradient(ours).numpy(), first.detach(), rtol=1e-12)
    curvature = gt.grad(lambda x: gt.abs2(gradient(x)).sum())(ours)
    np.testing.assert_allclose(curvature.numpy(), second, rtol=1e-11)


def test_parts_are_not_added_into_a_seed_or_a_retained_gradient():
    x, seed = gt.ones(3, requires_grad=True), gt.tensor([1.0, 2, 3])
    y = x * 1
    y[0] = x[2] * 10
    y.retain_grad()
    (y + y[1]).backward(seed)
    assert (seed.tolist(), y.grad.tolist(), x.grad.tolist()) == ([1, 2, 3], [1, 8, 3], [0, 8, 13])


@pytest.mark.parametrize("holder", [np.array, gt.tensor, torch.tensor])
def test_slice_bounds_that_change_afterwards(holder):
    x, start, end = gt.ones(4, requires_grad=True), holder(0), holder(2)
    y = x * 1
    part = y[start:end]
    y[end:] *= 3
    start += 2
    end += 2
    (part.sum() + 10 * y.sum()).backward()
    assert x.grad.tolist() == [11, 11, 30, 30]


@pytest.mark.parametrize("written", [slice(2, 3), slice(0, 2)])
def test_a_view_retains_its_gradient_after_a_write(written):
    y = gt.ones(3, requires_grad=True) * 1
    view = y[:2]
    view.retain_grad()
    y[written] *= 2
    (view * 3).sum().backward()
    assert view.grad.tolist() == [3, 3]


@pytest.mark.parametrize("key", [[], [False, False, False], False])
def test_a_value_that_is_written_nowhere_has_a_gradient_of_zero(key):
    value, t = gt.tensor(5.0, requires_grad=True), gt.ones(3)
    t[key] = value
    t.sum().backward()
    assert (t.tolist(), value.grad.item()) == ([1, 1, 1], 0)
