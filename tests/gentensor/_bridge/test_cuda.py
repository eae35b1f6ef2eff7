"""A wrapped module on torch's CUDA streams and in its graphs: a GPU's, or else a stand-in's."""

import contextlib
import copy

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import gentensor as gt
from gentensor.algebras import Complex, Real
from gentensor.kernels.devices import find_device
from gentensor.torch import wrap
from tests.kernels.cuda.stand_in import torch_cuda
from tests.kernels.cuda.stand_in.machine import now

pytestmark = [pytest.mark.glue, pytest.mark.filterwarnings("ignore:The AccumulateGrad node")]

C32 = Complex[gt.float32]
SHAPE = 5, 3, 2


@pytest.fixture
def gpu(device):
    with torch_cuda.installed() if now.machine else contextlib.nullcontext():
        yield find_device(device)


@pytest.fixture
def pair(gpu):
    """One model on the GPU, and the same on the host."""
    layers = gt.nn.Linear(3, 3, algebra=C32), gt.nn.Linear(3, 3, algebra=C32)
    reference = wrap(Squaring(*layers))
    return copy.deepcopy(reference).cuda(), reference


class Squaring(gt.nn.Module):
    """It has temporaries, and keeps some for its backward pass."""

    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x):
        y = self.first(x)
        return self.second(gt.cumsum(gt.cumsum(y * y, 0), 1))


def sample():
    return torch.randn(SHAPE).cuda().requires_grad_()


def results(model, x, through=lambda model, x: model(x)):
    y = through(model, x)
    return [y.detach(), *torch.autograd.grad(y, [x, *model.parameters()], y.detach())]


def assert_as_on_the_host(found, reference, x):
    expected = results(reference, x.detach().cpu().requires_grad_())
    torch.testing.assert_close([y.cpu() for y in found], expected, rtol=1e-3, atol=1e-3)


def warm_up(function, count=3):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(count):
            function()
    torch.cuda.current_stream().wait_stream(side)


def captured(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, function()


def test_two_streams_side_by_side(pair):
    (model, reference), found = pair, []
    inputs, streams = [sample() for _ in range(10)], [torch.cuda.Stream() for _ in range(2)]
    with torch.no_grad():
        for number, x in enumerate(inputs):
            with torch.cuda.stream(streams[number % 2]):
                found.append(model(x * 2) * 2)
        torch.cuda.synchronize()
        for x, y in zip(inputs, found, strict=True):
            torch.testing.assert_close(y.cpu(), reference(x.cpu() * 2) * 2, rtol=1e-3, atol=1e-3)


def test_forward_and_backward_on_a_side_stream(pair):
    (model, reference), inputs = pair, [sample() for _ in range(5)]
    with torch.cuda.stream(torch.cuda.Stream()):
        for x in inputs:
            assert_as_on_the_host(results(model, x), reference, x)


def test_a_read_of_a_view_keeps_to_torchs_stream(gpu):
    def function(x):
        assert x[::2].tolist() == [1, 1]
        streams.append(gpu.stream())
        return x + x

    streams, x, side = [], torch.ones(4).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        assert wrap(function, algebras=Real)(x).cpu().tolist() == [2] * 4
    assert streams == [side.cuda_stream]


@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16], ids=str)
def test_halves_are_shared(gpu, half):
    x = torch.ones(3, dtype=getattr(torch, half.__name__)).cuda()
    shared, widened = gt.from_dlpack(x, half, copy=False), gt.asarray(x)
    x.mul_(2)
    assert (shared.tolist(), widened.tolist()) == ([2] * 3, [1] * 3)
    assert (shared.algebra, widened.algebra) == (half, gt.float32)


@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16], ids=str)
def test_weights_of_halves_follow_torchs_steps(gpu, half):
    model = wrap(gt.nn.Linear(1, 1, algebra=half, bias=False)).cuda()
    (weight,) = model.parameters()
    x = torch.ones(1, 1, dtype=weight.dtype).cuda()
    for value in range(5):
        with torch.no_grad():
            weight.fill_(value)
        assert [y.cpu().item() for y in results(model, x.requires_grad_())] == [
            value,
            value**2,
            value,
        ]


def test_all_memory_is_torchs(pair, gpu):
    def refuse(nbytes):
        raise AssertionError("CuPy's pool was asked for memory")

    model, sort = pair[0], wrap(gt.argsort, algebras=Real)
    with gpu.library.cuda.using_allocator(refuse):
        for _ in range(4):
            results(model, sample())
            assert sort(torch.tensor([3.0, 1, 2]).cuda()).cpu().tolist() == [1, 2, 0]


def with_other_weights(model, x):
    weights = {name: weight * 1 for name, weight in model.named_parameters()}
    return torch.func.functional_call(model, weights, x)


def checkpointed(model, x):
    return checkpoint(model, x, use_reentrant=False, preserve_rng_state=False)


@pytest.mark.parametrize(
    ("warm_ups", "through"),
    [
        (1, torch.nn.Module.__call__),
        (3, torch.nn.Module.__call__),
        (1, with_other_weights),
        (5, checkpointed),
    ],
)
def test_in_a_graph(pair, warm_ups, through):
    """Eager calls between the replays must neither disturb the graph nor be disturbed by it."""
    (model, reference), static = pair, sample()
    warm_up(lambda: results(model, static, through), warm_ups)
    graph, found = captured(lambda: results(model, static, through))
    for _ in range(3):
        x = sample()
        eager = results(model, x)
        with torch.no_grad():
            static.copy_(sample())
        graph.replay()
        assert_as_on_the_host(eager, reference, x)
        assert_as_on_the_host(found, reference, static)
        with torch.no_grad():
            for weight in (*model.parameters(), *reference.parameters()):
                weight.mul_(0.5)


def test_graphs_share_no_temporaries(pair):
    (model, reference), inputs = pair, [sample() for _ in range(3)]
    warm_up(lambda: results(model, inputs[0]))
    graphs = [captured(lambda x=x: results(model, x)) for x in inputs]
    for graph, _ in graphs:
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.replay()
    torch.cuda.synchronize()
    for x, (_, found) in zip(inputs, graphs, strict=True):
        assert_as_on_the_host(found, reference, x)


def test_make_graphed_callables(pair):
    model, reference = pair
    graphed = torch.cuda.make_graphed_callables(model, (sample(),))
    for _ in range(3):
        x = sample()
        assert_as_on_the_host(results(graphed, x), reference, x)


def test_running_statistics_move_at_each_replay(gpu):
    reference = wrap(gt.nn.BatchNorm(3, algebra=C32))
    model, x = copy.deepcopy(reference).cuda(), torch.randn(SHAPE)
    static = x.cuda()
    warm_up(lambda: model(static))
    graph, y = captured(lambda: model(static))
    for _ in range(2):
        graph.replay()
    expected = [reference(x) for _ in range(5)][-1]
    found = [t.detach().cpu() for t in (y, *model.buffers())]
    torch.testing.assert_close(found, [expected.detach(), *reference.buffers()])


@pytest.mark.parametrize("warm_ups", [1, 3])
def test_bfloat16_and_a_view_in_a_graph(gpu, warm_ups):
    model, x = wrap(lambda z: (z + z, z), algebras=Complex), torch.randn(SHAPE).bfloat16()
    static = torch.zeros_like(x).cuda()
    warm_up(lambda: model(static[::2]), warm_ups)
    graph, found = captured(lambda: model(static[::2]))
    static.copy_(x.cuda())
    graph.replay()
    torch.testing.assert_close([y.cpu() for y in found], [2 * x[::2], x[::2]])


@pytest.mark.parametrize("warm_ups", [1, 3])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x[gt.argsort(x)], "nothing would raise"),
        (lambda x: x * x.sum().item(), "no value can be read|nothing can wait"),
    ],
)
def test_what_a_graph_would_freeze(gpu, function, words, warm_ups):
    model, x = wrap(function, algebras=Real), torch.randn(4).cuda()
    warm_up(lambda: model(x), warm_ups)
    with pytest.raises(gt.DeviceError, match=words):
        captured(lambda: model(x + 1))
    assert model(x).cpu().shape == (4,)


@pytest.mark.parametrize("warm_ups", [1, 3])
def test_dropout_is_new_at_each_replay(gpu, warm_ups):
    model = wrap(lambda x: gt.nn.functional.dropout(x, 0.5), algebras=Real)
    x = torch.ones(64).cuda().requires_grad_()
    warm_up(lambda: results(model, x), warm_ups)
    graph, (y, gradient) = captured(lambda: results(model, x))
    masks = set()
    for _ in range(3):
        graph.replay()
        masks.add(tuple(y.cpu().tolist()))
        assert set(y.cpu().tolist()) == {0, 2}
        assert gradient.cpu().tolist() == (2 * y.cpu()).tolist()
    assert len(masks) == 3


def test_a_compiled_draw_is_refused(gpu):
    model = wrap(gt.compile(lambda x: gt.nn.functional.dropout(x, 0.5)), algebras=Real)
    x = torch.ones(4).cuda()
    warm_up(lambda: model(x))
    with pytest.raises(gt.DeviceError, match="same random numbers"):
        captured(lambda: model(x + 1))


def test_a_failure_from_before_a_capture_is_raised_after_it(pair):
    (model, _), x = pair, sample()
    warm_up(lambda: model(x))
    wrap(lambda x: gt.require(x, x > 100, "too small"), algebras=Real)(x.detach())
    captured(lambda: model(x))
    with pytest.raises(ValueError, match="too small"):
        model(x)


def test_a_capture_without_a_warm_up(gpu):
    model, x = wrap(lambda x: x * x * 0.987 - x, algebras=Real), torch.ones(4).cuda()
    with pytest.raises(gt.DeviceError, match="three times before the capture"):
        captured(lambda: model(x + 1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_reduce_overhead(device):
    """The operator runs between Inductor's graphs. There is no stand-in for those, but the CPU."""
    place = "cpu" if now.machine else device
    layer = wrap(gt.nn.Linear(3, 3, algebra=C32))
    reference = torch.nn.Sequential(torch.nn.Tanh(), layer, torch.nn.Tanh())
    model = torch.compile(copy.deepcopy(reference).to(place), mode="reduce-overhead")
    assert torch.Tag.cudagraph_unsafe in torch.ops.gentensor.call.default.tags
    for _ in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        x = torch.randn(SHAPE, device=place, requires_grad=True)
        assert_as_on_the_host(results(model, x), reference, x)
