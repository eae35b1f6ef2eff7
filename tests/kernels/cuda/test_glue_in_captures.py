"""gentensor inside a CUDA graph that the user captures with CuPy, on a GPU or else a stand-in."""

import gc

import numpy as np
import pytest

import gentensor as gt
from gentensor.kernels.devices import find_device
from tests.kernels.cuda.test_glue import chain, numpy_chain

pytestmark = pytest.mark.glue


@pytest.fixture
def cupy(device):
    return find_device(device).library


def capture(stream, function, *arguments):
    with stream:
        stream.begin_capture()
        try:
            result = function(*arguments)
        finally:
            graph = stream.end_capture()
    return graph, result


@pytest.mark.parametrize("warm_ups", [0, 3])
def test_a_compiled_function_in_a_graph_of_the_users(device, cupy, warm_ups):
    def function(x):
        return chain(gt.argsort(x) * x)

    compiled, stream = gt.compile(function), cupy.cuda.Stream(non_blocking=True)
    with stream:
        x = gt.tensor([3.0, 1, 2], device=device)
        for call in [function, *[compiled] * warm_ups]:
            call(x)
    graph, y = capture(stream, compiled, x)
    with stream:
        assert compiled(x).tolist() == numpy_chain(np.array([3, 2, 0])).tolist()
        del compiled
        gc.collect()
        others = [gt.tensor([7.0, 7, 7], device=device) for _ in range(20)]
        cupy.from_dlpack(x).fill(2)
        graph.launch()
        assert y.tolist() == numpy_chain(np.array([0, 2, 4])).tolist()
        assert [t.tolist() for t in others] == [[7, 7, 7]] * 20


def test_the_constants_of_a_recording_reach_other_streams_and_graphs(device, cupy):
    compiled = gt.compile(lambda x: x * gt.tensor([2.0, 3], device=x.device))
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    x = gt.tensor([1.0, 2], device=device)
    assert x.tolist() == [1, 2]
    with first:
        compiled(x)
    with second:
        assert compiled(x).tolist() == [2, 6]
    graph, y = capture(second, compiled, x)
    del compiled
    gc.collect()
    with first:
        others = [gt.tensor([7.0, 7], device=device) for _ in range(20)]
        graph.launch()
        assert (y.tolist(), others[0].tolist()) == ([2, 6], [7, 7])


def test_a_remembered_constant_is_not_made_by_a_graph(device, cupy):
    stream, loss = cupy.cuda.Stream(non_blocking=True), gt.nn.functional.huber_loss
    with stream:
        x, zero = gt.tensor([4.0], device=device), gt.tensor([0.0], device=device)
        loss(x, zero, delta=1.0)
    graph, y = capture(stream, lambda: loss(x, zero, delta=1.25))
    with stream:
        assert loss(x, zero, delta=1.25).item() == 1.25 * (4 - 1.25 / 2)
        graph.launch()
        assert y.item() == 1.25 * (4 - 1.25 / 2)


def sgd_step(x):
    x = x.detach()
    x.requires_grad, x.grad = True, x.detach().copy()
    return gt.optim.SGD([x], lr=0.0).step


UNCAPTURABLE = {
    "no value can be read|nothing can wait": lambda x, i: x.numpy,
    "copy from the host": lambda x, i: lambda: gt.tensor([1.0], device=x.device),
    "same random numbers": lambda x, i: lambda: gt.random.uniform(3, device=x.device),
    "dropout": lambda x, i: gt.compile(lambda: gt.nn.functional.dropout(x, 0.5)),
    "rates of an optimiser": lambda x, i: sgd_step(x),
    "failure of `index along axis 0": lambda x, i: lambda: x[i],
    "nothing would raise": lambda x, i: gt.compile(lambda: x[i]),
    "a mask": lambda x, i: lambda: x[x > 0],
}


@pytest.mark.parametrize("words", UNCAPTURABLE)
def test_what_a_graph_cannot_hold(device, cupy, words):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, index = gt.tensor([3.0, 1, 2], device=device), gt.tensor([1], device=device)
        function = UNCAPTURABLE[words](x, index)
        for _ in range(3):
            function()
        with pytest.raises(gt.DeviceError, match=f"being captured.*({words})"):
            capture(stream, function)
        assert x.tolist() == [3, 1, 2]


def test_a_new_kernel_asks_for_a_warm_up(device, cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = gt.tensor([3.0], device=device)
        with pytest.raises(gt.DeviceError, match="three times before the capture"):
            capture(stream, gt.map, lambda x: x * 1.2345 + 0.54321, x)
