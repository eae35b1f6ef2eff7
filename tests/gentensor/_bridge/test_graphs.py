"""Wrapped layers in the graphs of `torch.compile` and `torch.export`."""

import gc
import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.export import Dim, export
from torch.utils.checkpoint import checkpoint

import gentensor as gt
from gentensor import nn
from gentensor._bridge import wrapper
from gentensor.algebras import Complex, Quaternion, Real
from gentensor.torch import wrap
from tests.gentensor._bridge import twins
from tests.gentensor._bridge.twins import assert_alike, compiling, gradients, loss

pytestmark = compiling


def whole(model, backend="aot_eager", **options):
    return torch.compile(model, backend=backend, fullgraph=True, **options)


def test_two_graphs_serve_every_batch_size():
    (ours, theirs), counter = twins.network(), CompileCounterWithBackend("aot_eager")
    compiled = whole(ours, counter)
    for size in (2, 5, 7, 40, 3, 3, 3, 3):
        x = torch.randn(size, 3, 4)
        assert_alike(gradients(compiled, x), gradients(theirs, x))
    assert counter.frame_count == 2


@pytest.mark.slow
def test_inductor_trains_with_running_statistics_and_a_transposed_input():
    (ours, theirs), norms = twins.linear(), (wrap(nn.BatchNorm(8)), torch.nn.BatchNorm1d(8))

    def of(norm):
        return lambda model, x: norm(model(x.transpose(0, 1)).flatten(1)).sin().sum()

    compiled = whole(of(norms[0]), "inductor", dynamic=True)
    for size in (5, 6, 6, 6):
        x = torch.randn(3, size, 4)
        found, expected = gradients(ours, x, compiled), gradients(theirs, x, of(norms[1]))
        assert_alike(found, expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(norms[0].running_var, norms[1].running_var)


def test_the_sizes_of_a_strided_convolution_stay_symbolic():
    (ours, theirs), counter = twins.convolution(), CompileCounterWithBackend("aot_eager")
    compiled = whole(ours, counter, dynamic=True)
    with torch.no_grad():
        for shape in [(2, 5, 6), (5, 8, 9), (2, 11, 7)]:
            x = torch.randn(*shape, 3, 4)
            torch.testing.assert_close(compiled(x), theirs(x))
    assert counter.frame_count == 1


@pytest.mark.parametrize(
    ("function", "graphs"),
    [
        (lambda a, b: (a + b).reshape(-1), 1),
        (lambda a, b: a[1::3], 1),
        (lambda a, b: a[:6], 3),
        (lambda a, b: a * len(b), 1),
        (lambda a, b: (a, len(b)), 3),
    ],
)
def test_a_size_without_a_formula_is_traced_anew(function, graphs):
    counter = CompileCounterWithBackend("eager")
    compiled = whole(wrap(function, algebras=Real), counter, dynamic=True)
    for shape in [(4, 3), (9, 3), (5, 3)]:
        a, b = torch.randn(shape), torch.randn(shape)
        torch.testing.assert_close(compiled(a, b), function(a, b))
    assert counter.frame_count == graphs


def test_a_shape_that_the_graph_does_not_expect_is_an_error():
    compiled = whole(wrap(lambda x: x[:50], algebras=Real), dynamic=True)
    assert len(compiled(torch.ones(3))) == 3
    with pytest.raises(RuntimeError, match="dynamic=False"):
        compiled(torch.ones(60))


class Scaled(nn.Module):
    def __init__(self):
        self.weight, self.factor = gt.ones(2, gt.float32, requires_grad=True), 2.0
        self.unused = gt.ones(2, gt.float32, requires_grad=True)

    def forward(self, x, power=1, *, shift=None):
        y = (x * self.weight * (self.factor if self.training else -1)) ** power
        return {"y": y if shift is None else y + shift, "more": (y > 0, "text")}


@torch._dynamo.config.patch(use_recursive_dict_tags_for_guards=True)
def test_a_graph_follows_settings_arguments_and_weights():
    module, x = Scaled(), torch.ones(2)
    model = wrap(module, algebras=Real)
    compiled = whole(model)
    assert [compiled(x, n)["y"][0].item() for n in (1, 2, 3)] == [2, 4, 8]
    assert compiled(x, shift=x)["more"][1] == "text"
    module.factor = 5.0
    y = compiled(x)["y"]
    module.eval()
    y.sum().backward()
    assert (model.weight.grad.tolist(), model.unused.grad) == ([5, 5], None)
    assert compiled(x)["y"].tolist() == [-1, -1]
    module.weight = gt.full(2, 3.0, gt.float32, requires_grad=True)
    assert compiled(x)["y"].tolist() == [-3, -3]


def test_a_compiled_model_follows_the_mode_of_an_inner_layer():
    def of(norm):
        return torch.nn.Sequential(torch.nn.Sequential(norm), torch.nn.Tanh())

    inner, theirs = nn.BatchNorm(3), of(torch.nn.BatchNorm1d(3))
    compiled = whole(of(wrap(nn.Sequential(inner))), "eager")
    for mode in (True, True, False, True, False):
        inner.train(mode), theirs.train(mode)
        x = torch.randn(4, 3)
        torch.testing.assert_close(compiled(x), theirs(x))


def test_like_layers_share_one_graph():
    counter, x = CompileCounterWithBackend("aot_eager"), torch.randn(2, 3, 4)
    for _ in range(3):
        ours, theirs = twins.linear()
        assert_alike(gradients(whole(ours, counter), x), gradients(theirs, x))
    assert counter.frame_count == 1


def test_dropout_draws_anew_and_goes_back_through_the_same_elements():
    compiled, seen = whole(wrap(nn.Dropout(0.5), algebras=Real)), set()
    for _ in range(4):
        x = torch.ones(64, requires_grad=True)
        y = compiled(x)
        assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
        seen.add(tuple(y.tolist()))
    assert len(seen) == 4


class Counting(nn.Module):
    """Its result depends on the buffer that it replaces, and its two weights are tied."""

    def __init__(self):
        self.count = gt.ones((), gt.float32)
        self.weight = gt.tensor([[1, 2], [3, 4]], gt.float32, requires_grad=True)
        self.tied = self.weight.T

    def forward(self, x):
        y = x @ self.tied * self.count
        self.count = self.count + 1
        return y


def test_a_gradient_sees_a_buffer_as_its_call_did():
    model = wrap(Counting(), algebras=Real)
    compiled = whole(model)
    for count in range(1, 5):
        model.zero_grad()
        compiled(torch.tensor([1.0, 0.0])).sum().backward()
        assert model.weight.grad.tolist() == [[count, 0], [count, 0]]
    assert model.count == 5


def test_autocast_and_checkpointing_in_a_graph():
    def of(model, x):
        with torch.autocast("cpu"):
            y = checkpoint(model, x, use_reentrant=False)
        assert y.dtype == torch.bfloat16
        return y.float().sin().sum()

    (ours, theirs), x = twins.linear(), torch.randn(2, 3, 4)
    assert_alike(gradients(ours, x, whole(of)), gradients(theirs, x, of), rtol=0.1, atol=0.1)


def test_complex_tensors_in_a_graph():
    z = torch.randn(3, dtype=torch.complex64)
    torch.testing.assert_close(whole(wrap(gt.square, algebras=Complex))(z), z * z)


class Remembering(nn.Module):
    def forward(self, x):
        self.last = 2 * x
        return self.last


def test_what_is_no_pure_function_runs_outside_the_graph():
    module, x = Remembering(), torch.tensor([1.0, -1.0])
    model = wrap(module, algebras=Real)
    with pytest.raises(RuntimeError, match="changes Python state"):
        whole(model)(x)
    assert not hasattr(module, "last")
    assert torch.compile(model, backend="eager")(x).tolist() == module.last.tolist() == [2, -2]
    positives = torch.compile(wrap(lambda x: x[x > 0], algebras=Real), backend="eager")
    assert [positives(x + n).tolist() for n in (0, 2)] == [[1], [3, 1]]


def test_a_function_that_reads_values_can_be_in_a_whole_graph():
    compiled = whole(wrap(lambda x: 2 * x if x.sum() > 0 else 3 * x, algebras=Real))
    for sign, slope in [(1.0, 2), (-1.0, 3)] * 2:
        x = torch.tensor([sign], requires_grad=True)
        assert torch.autograd.grad(compiled(x), x)[0].item() == slope


def test_bad_input_is_named_under_compilation():
    model = wrap(nn.Linear(2, 2, algebra=Quaternion), layout="blocks")
    with pytest.raises(RuntimeError, match="divide into elements of 4"):
        whole(model)(torch.ones(1, 7))
    with pytest.raises(gt.ShapeError, match="divide into elements of 4"):
        torch.compile(model, backend="eager")(torch.ones(1, 7))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_outlives_its_model_and_takes_any_batch(strict):
    ours, theirs = twins.network()
    model = torch.nn.Sequential(ours)
    program = export(model, (torch.randn(5, 3, 4),), dynamic_shapes=[{0: Dim("n")}], strict=strict)
    del ours, model
    torch._dynamo.reset()
    gc.collect()
    for size in (1, 9):
        x = torch.randn(size, 3, 4)
        assert_alike(gradients(program.module(), x, loss), gradients(theirs, x))


@pytest.mark.filterwarnings("ignore:.*LeafSpec.*:FutureWarning")
@pytest.mark.parametrize("decomposed", [False, True])
def test_export_keeps_the_running_statistics_and_the_mode(decomposed):
    ours, theirs = wrap(nn.BatchNorm(3)), torch.nn.BatchNorm1d(3)
    program = export(ours, (torch.randn(4, 3),))
    assert ours.running_mean.tolist() == [0, 0, 0]
    exported = (program.run_decompositions() if decomposed else program).module()
    ours.eval()
    for _ in range(3):
        x = torch.randn(4, 3)
        torch.testing.assert_close(exported(x), theirs(x))
    torch.testing.assert_close(exported.running_var, theirs.running_var)


def test_an_exported_program_runs_under_autocast():
    ours, theirs = twins.linear()
    x = torch.randn(2, 3, 4, dtype=torch.bfloat16)
    exported = export(ours, (x.float(),)).module()
    with torch.autocast("cpu"):
        torch.testing.assert_close(exported(x), theirs(x), rtol=0.05, atol=0.05)


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")  # In torch 2.11.
def test_a_saved_program_raises_where_its_layer_is_unknown():
    (ours, theirs), x, file = twins.linear(), torch.randn(2, 3, 4), io.BytesIO()
    torch.export.save(export(ours, (x,)), file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    torch.testing.assert_close(loaded(x), theirs(x))
    del ours
    wrapper.exported.clear()
    gc.collect()
    with pytest.raises(RuntimeError, match="layer Linear is unknown in this process"):
        loaded(x)


def test_a_write_by_gentensor_between_the_two_passes_is_refused():
    layer = nn.Linear(3, 2, algebra=Quaternion)
    compiled, x = whole(wrap(layer)), torch.randn(5, 3, 4, requires_grad=True)
    row, total = layer.weight[0], compiled(x).sum()
    with gt.no_grad():
        row *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
    compiled(x).sum().backward()
    torch.testing.assert_close(x.grad, *torch.autograd.grad(wrap(layer)(x).sum(), x))
