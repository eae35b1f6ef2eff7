"""Compiled functions and recurrent layers replay as graphs, wherever their tensors lie."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion
from gentensor.kernels.cuda import graphs
from gentensor.kernels.cuda.jobs import Job
from gentensor.kernels.devices import find_device
from gentensor.nn import functional
from tests.gentensor._compile.twins import check

Q = Quaternion[gt.float32]


def launches_from_python(work, device):
    """The kernels and the products that some work launches outside any graph."""
    driver = find_device(device)
    with (
        mock.patch.object(Job, "run", autospec=True, side_effect=Job.run) as kernels,
        mock.patch.object(driver, "multiply", side_effect=driver.multiply) as products,
    ):
        work()
    return kernels.call_count, products.call_count


def test_a_step_is_one_graph_while_its_batch_rate_and_masks_change(cuda_device):
    def program(compile):
        options = {"algebra": Q, "device": cuda_device}
        net = nn.Sequential(
            nn.Linear(12, 13, **options),
            functional.relu,
            nn.Dropout(0.3),
            nn.Linear(13, 12, **options),
        )
        optimizer, data = optim.Adam(net.parameters()), gt.random.normal((9, 14, 12), **options)

        @compile
        def step(x, weight):
            optimizer.zero_grad()
            loss = functional.mse_loss(net(x), x) * weight
            loss.backward()
            optimizer.step()
            return loss

        for number, batch in enumerate(data):
            optimizer.lr = 0.01 / (1 + number)
            yield step(batch, 1.5 + number), net[0].weight.grad
        counts.append(launches_from_python(lambda: step(data[2], 0.25), cuda_device))
        yield net.state_dict()

    counts = []
    driver = find_device(cuda_device)
    with mock.patch.object(driver, "captured", side_effect=driver.captured) as capture:
        check(program, tolerance=1e-5)
    assert capture.call_count == 1
    assert counts[0][0] > 20
    assert counts[1] == (0, 0)


def chain(x, *others):
    for other in others:
        x = (x - other).sum(0, keepdims=True) * 0.5 + x.T
    return x


def test_a_table_of_several_parts(cuda_device, rng):
    compiled = gt.compile(chain)
    for _ in range(5):
        values = rng.integers(-9, 9, (270, 2, 2)).astype(float)
        found = compiled(*(gt.tensor(each, device=cuda_device) for each in values))
        expected = values[0]
        for other in values[1:]:
            expected = (expected - other).sum(0, keepdims=True) * 0.5 + expected.T
        np.testing.assert_allclose(found.numpy(), expected, rtol=1e-9)


def test_threads_share_a_graph(cuda_device):
    compiled = gt.compile(chain)

    def differences(number):
        operands = [gt.full((2, 2), float(number + n), device=cuda_device) for n in range(4)]
        return [(compiled(*operands) != chain(*operands)).any().item() for _ in range(6)]

    with ThreadPoolExecutor(3) as pool:
        assert not np.any(list(pool.map(differences, range(3))))


@pytest.mark.parametrize(
    ("algebra", "outside"), [(Q, 0), (gt.float32, 2)], ids=["planes", "in place"]
)
def test_cublas_is_in_the_graph_unless_its_arrays_move(
    algebra, outside, cuda_device, choice, monkeypatch
):
    choice.prefer("cuBLAS")
    driver = find_device(cuda_device)
    scratch = driver.aligned(2 * driver.workspace_bytes + (1 << 20))
    monkeypatch.setattr(driver, "take_scratch", lambda nbytes: scratch)
    compiled = gt.compile(lambda x: x @ (x @ x + 1))
    for number in range(1, 6):
        x = gt.full((11, 11), number, algebra, device=cuda_device)
        assert (compiled(x) == 11 * number * (11 * number**2 + 1)).all()
    assert launches_from_python(lambda: compiled(x), cuda_device)[1] == outside


def test_inside_another_capture_the_kernels_go_one_by_one(cuda_device):
    driver, x = find_device(cuda_device), gt.ones((2, 2), device=cuda_device)
    compiled = gt.compile(chain)
    for _ in range(5):
        compiled(x, x, x, x)
    assert launches_from_python(lambda: compiled(x, x, x, x), cuda_device) == (0, 0)
    kernels = [mock.Mock(), mock.Mock()]
    graph = graphs.Graph(driver, [graphs.Launch(each, graphs.places(-1)) for each in kernels])
    with mock.patch.object(driver, "is_capturing", return_value=True):
        for _ in range(3):
            graph.run([7])
    assert [each.run.call_args_list for each in kernels] == [[mock.call([7])] * 3] * 2


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_launches_no_more_for_a_longer_sequence(layer, cuda_device):
    model, counts = layer(3, 3, algebra=Q, device=cuda_device), []
    for steps in (8, 64):
        x = gt.ones((2, steps, 3), Q, device=cuda_device)

        def passes(x=x):
            model.zero_grad()
            gt.abs2(model(x)[0]).sum().backward()

        passes()
        passes()
        counts.append(launches_from_python(passes, cuda_device)[0])
    assert counts[1] <= counts[0] + 4 < 40  # A long sum takes a second pass.


def test_a_wide_recurrent_layer_expands_its_weight_once(cuda_device):
    model = nn.RNN(1, 160, algebra=Q)
    x = gt.random.normal((64, 8, 1), Q)
    expected = model(x)[0]
    model, x = model.to(cuda_device), x.to(cuda_device)
    with gt.profile() as profile:
        found = model(x)[0]
    np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)
    assert launches_from_python(lambda: model(x), cuda_device)[1] == 8
    assert profile.launches < 3 * 8


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_has_few_launches_and_linear_memory(is_causal, emulator, monkeypatch):
    """Nothing is launched, so the sizes can be those of a GPU."""
    driver, counts, largest = find_device(emulator), {}, {}
    monkeypatch.setattr(Job, "run", lambda *_: None)
    monkeypatch.setattr(driver, "multiply", lambda *_: None)
    for length in (1024, 8192):
        x = gt.zeros((1, 2, length, 16), gt.float32, device=emulator, requires_grad=True)
        with (
            mock.patch.object(driver, "empty", side_effect=driver.empty) as empty,
            gt.profile() as profile,
        ):
            y = functional.scaled_dot_product_attention(x, x, x, is_causal=is_causal)
            y.backward(x.detach())
        counts[length] = profile.launches
        largest[length] = max(call.args[0].nbytes for call in empty.call_args_list)
    assert counts[1024] < 40
    assert counts[8192] < 400
    assert largest[8192] <= 64 << 20
