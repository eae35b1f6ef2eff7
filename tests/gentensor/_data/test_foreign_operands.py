"""An operand that another library writes over after the forward pass still gives its gradient."""

from collections import namedtuple

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn
from gentensor._core import tape
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.kernels.runtime.host import as_numpy


@gt.custom_gradient(lambda g, result, w, data: (g * data, None))
def scaled(w, data):
    return w * data


@gt.custom_gradient(lambda g, result, w, parts: g * parts["data"][0])
def scaled_by_option(w, parts):
    return w * parts["data"][0]


def as_leaf(data):
    return gt.asarray(data, requires_grad=True)


# Each takes a weight and a buffer, both 2 x 2.
OPERATIONS = {
    "product": lambda w, data: w * data,
    "reflected": lambda w, data: data.T[::-1] * w if isinstance(data, np.ndarray) else w * data.T,
    "broadcast": lambda w, data: w * gt.broadcast_to(data[0], (3, 2, 2)),
    "asarray": lambda w, data: w * w * gt.asarray(data),
    "dlpack": lambda w, data: w / gt.from_dlpack(data),
    "map": lambda w, data: gt.map(lambda x, y: gt.exp(x * y), w, data),
    "matmul": lambda w, data: gt.matmul(data, w) @ data,
    "einsum": lambda w, data: gt.einsum("ij,kj->ik", w, data),
    "conv": lambda w, data: gt.conv(data[None], w[None]),
    "quaternion": lambda w, data: (
        gt.asarray(w.reshape(4), Quaternion) * gt.asarray(data.reshape(4), Quaternion)
    ),
    "tropical": lambda w, data: gt.asarray(w, MaxPlus) @ gt.asarray(data, MaxPlus),
    "fold": lambda w, data: gt.fold(lambda s, x: gt.sin(s * x), data, 0, w[0]),
    "loss": lambda w, data: nn.functional.mse_loss(w, data),
    "solve": lambda w, data: gt.linalg.solve(data, w),
    "custom": scaled,
    "custom option": lambda w, data: scaled_by_option(w, parts={"data": [data]}),
}
OF_THE_BUFFER = {
    "max": lambda x: x.max(0),
    "tropical sum": lambda x: gt.asarray(x, MaxPlus).sum(0),
    "prod": lambda x: x.prod(),
    "det": gt.linalg.det,
    "inv": gt.linalg.inv,
    "svd": lambda x: gt.linalg.svd(x)[1],
}
FIRST, SECOND = np.array([[1.0, 2], [4, -3]]), np.array([[50.0, -20], [10, 30]])


def total(t):
    return gt.abs2(t.components).sum()


@pytest.mark.parametrize("library", [np.array, torch.tensor])
def test_a_buffer_that_is_refilled(library):
    w, buffer, loss = gt.ones(2, requires_grad=True), library([0.0, 0.0]), 0
    for values in ([1.0, 2.0], [10.0, 20.0]):
        buffer[:] = library(values)
        loss += (w * buffer).sum()
    loss.backward()
    assert w.grad.tolist() == [11, 22]


@pytest.mark.parametrize("library", [np.array, torch.tensor])
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_every_operation_keeps_the_values_that_it_saw(operation, library):
    def gradient(later):
        w, buffer = gt.tensor([[0.5, -1], [2, 0.25]], requires_grad=True), library(FIRST)
        loss = total(operation(w, buffer))
        buffer[:] = library(later)
        loss.backward()
        return w.grad.tolist()

    assert gradient(SECOND) == gradient(FIRST)


@pytest.mark.parametrize("operation", OF_THE_BUFFER.values(), ids=OF_THE_BUFFER)
def test_first_and_second_derivatives_by_a_leaf_on_a_buffer(operation):
    def derivatives(x, overwrite):
        loss = total(operation(x))
        overwrite()
        loss.backward(create_graph=True)
        first, x.grad = x.grad, None
        total(first).backward()
        return first.numpy(), x.grad.numpy()

    buffer = FIRST.copy()
    found = derivatives(as_leaf(buffer), lambda: np.copyto(buffer, SECOND))
    expected = derivatives(gt.tensor(FIRST, requires_grad=True), lambda: None)
    np.testing.assert_allclose(found, expected, rtol=1e-13)


EXPORTS = [lambda t: t.numpy(), np.asarray, torch.from_dlpack, lambda t: t[1:].numpy()]


@pytest.mark.parametrize("export", EXPORTS)
def test_a_tensor_that_was_exported_before(export):
    w, x = gt.ones(2, requires_grad=True), gt.tensor([1.0, 2.0])
    theirs = export(x)
    loss = (w * x).sum()
    theirs[...] = 7
    loss.backward()
    assert (w.grad.tolist(), x[1].item()) == ([1, 2], 7)


@pytest.mark.parametrize("export", EXPORTS)
def test_a_tensor_that_is_exported_after_it_was_saved(export):
    w, x = gt.ones(2, requires_grad=True), gt.tensor([1.0, 2.0])
    loss = (w * x).sum()
    theirs = export(x)
    loss.backward(retain_graph=True)
    assert w.grad.tolist() == [1, 2]
    theirs[...] = 7
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()
    w.grad = None
    (w * x).sum().backward()
    assert w.grad.tolist() == x.tolist()


Gain = namedtuple("Gain", "buffer")


@pytest.mark.parametrize(
    ("holder", "inside"),
    [([0.0], lambda c: c), ({0: 0.0}, lambda c: c), (Gain(np.zeros(1)), lambda c: c.buffer)],
)
def test_a_custom_backward_sees_a_container_as_it_was(holder, inside):
    rule = gt.custom_gradient(lambda g, result, x, c: (g * inside(c)[0], None))
    f, w, loss = rule(lambda x, c: x * inside(c)[0]), gt.tensor(1.0, requires_grad=True), 0
    for value in (1.0, 10.0):
        inside(holder)[0] = value
        loss += f(w, holder)
    loss.backward()
    assert w.grad.item() == 11


def test_what_a_custom_backward_writes_to_its_copy_is_not_lost_unseen():
    f = gt.custom_gradient(lambda g, result, x, log: (log.append(g.item()) or g, None))
    with pytest.raises(RuntimeError, match="only a copy"):
        gt.grad(lambda x: f(lambda x, log: x)(x, []))(1.0)


def test_a_custom_backward_cannot_drop_the_gradient_of_a_tensor_in_a_list():
    w = gt.ones(2, requires_grad=True)
    with pytest.raises(TypeError, match="argument of its own"):
        scaled(w, [w, w])


def arrays_kept_by(loss):
    steps = [operation.step for operation in tape.operations_behind([loss])]
    return [t._array for step in steps for t in step.saved.values()]


def test_only_what_another_library_can_reach_is_copied_and_only_once():
    w, shared, own = gt.ones(3, requires_grad=True), np.ones(3), gt.random.normal(3)
    copies = arrays_kept_by(w * shared * shared * shared)
    assert len(copies) == 3
    assert copies[0].whole is copies[1].whole is copies[2].whole
    assert not np.shares_memory(as_numpy(copies[0]), shared)
    assert arrays_kept_by(w * own)[0] is own._array
    assert arrays_kept_by(w * np.broadcast_to(shared, (1000, 3)))[0].form.strides[0] == 0
