"""What users expect of any torch module: complex tensors, seeds, hooks, layouts and speed."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import manual_seed

import gentensor as gt
from examples import published_layer
from gentensor import nn
from gentensor.algebras import Complex, Quaternion, Real, Trivector
from gentensor.torch import wrap
from tests.gentensor._bridge import twins
from tests.gentensor._bridge.twins import CALLS, assert_alike, gradients


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("layout", ["components", "blocks"])
def test_complex_tensors_and_their_gradients(dtype, layout):
    ours = wrap(twins.with_a_bias(nn.Conv1d(2, 3, 1, algebra=Complex)), layout=layout)
    ours.to(dtype.to_real())
    weight, bias = (torch.view_as_complex(p) for p in ours.parameters())
    for _ in range(CALLS):
        z = torch.randn(4, 5, 2, dtype=dtype, requires_grad=True)
        y = ours(z.conj().mT).mT if layout == "blocks" else ours(z.conj())
        found = [
            (each, torch.autograd.grad(each.sin().real.sum(), [z, ours.weight]))
            for each in (y, z.conj() @ weight[0] + bias)
        ]
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_only_complex_arguments_make_complex_results():
    model, z = wrap(lambda z: (z * z, gt.abs(z)), algebras=Complex), torch.tensor([3 + 4j])
    assert [y.tolist() for y in model(z)] == [[-7 + 24j], [5]]
    assert [y.tolist() for y in model(torch.view_as_real(z))] == [[[-7, 24]], [5]]
    for algebra in (Quaternion, Real, gt.float32):
        with pytest.raises(gt.AlgebraError, match="argument 0 is a complex tensor"):
            wrap(gt.exp, algebras=algebra)(z)


def test_torchs_seed_fixes_the_weights():
    def built(seed):
        manual_seed(seed)
        torch.nn.Linear(2, 2)
        return torch.stack([wrap(nn.Linear(2, 2, algebra=Quaternion)).weight for _ in range(2)])

    first = built(1)
    assert torch.equal(first, built(1))
    assert not torch.equal(first, built(2))
    assert not torch.equal(*first)


def test_our_own_seed_still_counts():
    def built(ours, theirs):
        gt.random.seed(ours)
        if theirs is not None:
            manual_seed(theirs)
        return nn.Linear(2, 2).weight.tolist()

    assert built(1, None) == built(1, None)
    assert built(1, 0) == built(1, 0) != built(2, 0)


class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return gt.random.normal(()).item()


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("seed", [gt.random.seed, manual_seed])
def test_either_seed_fixes_the_numbers_of_a_data_loaders_worker(seed):
    def drawn():
        seed(1)
        loader = torch.utils.data.DataLoader(Draws(), num_workers=1, multiprocessing_context="fork")
        return [x.item() for x in loader]

    assert drawn() == drawn()


HOOKS = ["forward", "forward_pre", "backward", "full_backward", "full_backward_pre"]


@pytest.mark.parametrize("kind", HOOKS)
def test_a_hook_on_an_inner_layer_is_refused(kind):
    for model in (twins.network()[0], pickle.loads(pickle.dumps(twins.network()[0]))):
        with pytest.raises(RuntimeError, match="would never run"):
            getattr(model.get_submodule("0"), f"register_{kind}_hook")(print)


def test_hooks_on_the_wrapper_and_on_its_weights_fire():
    model, fired = twins.network()[0], []
    model.register_forward_hook(lambda *_: fired.append("forward"))
    model.register_full_backward_hook(lambda *_: fired.append("backward"))
    model.get_parameter("0.weight").register_hook(lambda _: fired.append("weight"))
    for _ in range(CALLS):
        gradients(model, torch.randn(2, 3, 4))
    assert sorted(fired) == sorted(CALLS * ["forward", "backward", "weight"])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: published_layer.QuaternionLinear(8, 12), (2, 3, 8)),
        (lambda: published_layer.QuaternionConv2d(8, 12, 3, 2, 1), (2, 8, 5, 4)),
    ],
)
def test_blocks_replace_a_published_layer(make, shape):
    theirs = make()
    ours = copy.deepcopy(published_layer.replacement(theirs))
    for _ in range(CALLS):
        x = torch.randn(shape)
        torch.testing.assert_close(ours(x), theirs(x))
        torch.testing.assert_close(gradients(ours, x)[1], gradients(theirs, x)[1])
    assert ours(x).is_contiguous()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.AvgPool(2), torch.nn.AvgPool2d(2)),
        (nn.Sequential(nn.Upsample(2), gt.square), None),
        (nn.BatchNorm(3), torch.nn.BatchNorm2d(3)),
        (nn.LayerNorm(4), torch.nn.LayerNorm(4)),
    ],
)
def test_blocks_have_their_channels_where_torch_has(ours, theirs):
    theirs = theirs or (lambda x: torch.nn.Upsample(scale_factor=2)(x) ** 2)
    x = torch.randn(2, 3, 4, 4)
    torch.testing.assert_close(wrap(ours, algebras=Real, layout="blocks")(x), theirs(x))


def test_blocks_of_functions_with_several_algebras_and_plain_integers():
    def turn(q, v, rows):
        return (q * v)[rows], gt.abs2(q), q.sum()

    q, v, rows = torch.randn(2, 4, 5, 6), torch.randn(2, 3, 5, 6), torch.tensor([1, 1, 0])
    algebras = [Quaternion, Trivector]
    last = wrap(turn, algebras=algebras)(q.permute(0, 3, 2, 1), v.permute(0, 3, 2, 1), rows)
    found = wrap(turn, algebras=algebras, layout="blocks", axis=1)(
        q.flatten(1, 2), v.flatten(1, 2), rows
    )
    torch.testing.assert_close(found, (last[0].transpose(1, 3).flatten(1, 2), last[1].mT, last[2]))


def test_bad_layouts_are_named():
    layer = nn.Conv1d(2, 2, 1, algebra=Quaternion)
    with pytest.raises(gt.ShapeError, match=r"axis 1 .* divide into elements of 4 .*\(1, 6, 8\)"):
        wrap(layer, layout="blocks")(torch.ones(1, 6, 8))
    with pytest.raises(gt.ShapeError, match="counted in elements"):
        wrap(layer, layout="blocks")(torch.ones(1, 12, 8))
    with pytest.raises(gt.ShapeError, match="axis=3"):
        wrap(layer, layout="blocks", axis=3)(torch.ones(1, 8, 8))
    with pytest.raises(ValueError, match='"components" or "blocks"'):
        wrap(layer, layout="block")
    with pytest.raises(ValueError, match='needs layout="blocks"'):
        wrap(layer, axis=1)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (twins.linear, (5, 3, 4)),
        (twins.linear, (0, 3, 4)),
        (twins.network, (4200, 3, 4)),
        (twins.convolution, (2, 5, 4, 3, 4)),
    ],
)
def test_later_calls_are_replayed_and_follow_the_weights(make, shape, monkeypatch):
    models = make()
    optimizers = [torch.optim.SGD(model.parameters(), 1e-5) for model in models]
    for count in range(CALLS + 2):
        if count == CALLS:
            monkeypatch.setattr("gentensor._bridge.calls.Call.run", None)
        x = torch.randn(shape)
        assert_alike(*(gradients(model, x) for model in models), rtol=1e-3, atol=1e-2)
        for optimizer in optimizers:
            optimizer.step()


def test_replays_follow_settings_strides_and_freezing():
    factor, layer = [2.0], nn.Linear(2, 2, bias=False)
    model = wrap(nn.Sequential(layer, lambda x: x * factor[0]))

    def check(x):
        for _ in range(CALLS):
            torch.testing.assert_close(model(x), x @ model.get_parameter("0.weight") * factor[0])

    x = torch.randn(2, 2)
    check(x)
    factor[0] = 3.0
    check(x)
    check(x.T)
    check(x[0].expand(2, 2))
    layer.weight = gt.eye(2, gt.float32)
    check(x)
    assert model(x).tolist() == (3 * x).tolist()
    layer.weight.requires_grad = False
    assert not model(x).requires_grad


def test_replayed_results_and_gradients_are_the_callers_own():
    model = wrap(lambda a, b: (a, a + b, gt.exp(a)), algebras=Real)
    for _ in range(CALLS + 1):
        a, b, seed = (
            torch.zeros(2, requires_grad=True),
            torch.ones(2, requires_grad=True),
            torch.ones(2),
        )
        same, total, grown = model(a, b)
        same.add_(1)
        torch.autograd.backward([total, grown.mul_(2)], [seed, seed])
        b.grad.zero_()
        assert [x.tolist() for x in (a, a.grad, seed)] == [[0, 0], [3, 3], [1, 1]]


def test_any_of_a_replays_results_may_go_back():
    model = wrap(lambda a, b: (a * a, a * b), algebras=Real)
    for chosen in (0, 0, 0, 1, 1, 0, 1):
        a, b = (torch.tensor(x, requires_grad=True) for x in (2.0, 3.0))
        model(a, b)[chosen].backward()
        assert (a.grad, b.grad) == [(4, None), (3, 2)][chosen]


@pytest.mark.parametrize("side", ["wrapper", "module"])
def test_a_write_before_a_replays_backward_is_refused(side):
    layer, x = nn.Linear(2, 2), torch.ones(2, requires_grad=True)
    model = wrap(layer)
    y = [model(x) for _ in range(CALLS)][-1]
    with torch.no_grad(), gt.no_grad():
        (model if side == "wrapper" else layer).weight[...] = 0
    with pytest.raises(RuntimeError, match=r"in ?place"):
        y.sum().backward()


def test_what_cannot_be_recorded_runs_each_time_without_a_warning():
    log = []

    def logged(x):
        log.append(len(log))
        return x * len(log)

    counting = wrap(logged, algebras=Real)
    reading = wrap(lambda x: x * x.sum().item(), algebras=Real)
    for n in range(1, 2 * CALLS):
        x = torch.tensor([float(n)], requires_grad=True)
        (counting(x) + reading(x)).backward()
        assert (len(log), x.grad.item()) == (n, 2 * n)


def test_a_replay_raises_for_a_bad_index():
    model = wrap(nn.Embedding(3, 2))
    for _ in range(CALLS):
        model(torch.tensor([2]))
    with pytest.raises(IndexError, match="got index 3"):
        model(torch.tensor([3]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("through", [lambda m: m, torch.func.vmap], ids=["eager", "operator"])
def test_a_layer_in_half_precision(dtype, through):
    ours, theirs = (model.to(dtype) for model in twins.network())
    tolerance = 16 * torch.finfo(dtype).eps
    for _ in range(CALLS):
        x = torch.randn(2, 3, 4, dtype=dtype)
        assert through(ours)(x).dtype == dtype
        found = gradients(ours, x, lambda model, x: twins.loss(through(model), x))
        assert_alike(found, gradients(theirs, x), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("converted", ["module", "wrapper"])
def test_half_weights_and_statistics_are_shared(converted):
    layer, theirs = nn.BatchNorm(3), torch.nn.BatchNorm1d(3)
    ours = wrap(layer.astype(gt.bfloat16)) if converted == "module" else wrap(layer).bfloat16()
    for _ in range(CALLS):
        x = torch.randn(8, 3, dtype=torch.bfloat16)
        torch.testing.assert_close(ours(x), theirs(x), rtol=0.02, atol=0.02)
    torch.testing.assert_close(ours.running_var.float(), theirs.running_var, rtol=0.02, atol=0.02)
    torch.nn.init.constant_(ours.weight, 3)
    assert (layer.weight.algebra, layer.weight.tolist()) == (gt.bfloat16, [3, 3, 3])


def test_a_wrapper_frees_its_module_without_a_collection():
    layer = nn.Linear(2, 2)
    model, weight = wrap(layer), weakref.ref(layer.weight)
    gc.disable()
    try:
        for _ in range(CALLS):
            model(torch.ones(2)).sum().backward()
        gc.collect(0)
        del layer, model
        assert weight() is None
    finally:
        gc.enable()


def test_threads_may_call_a_layer_eagerly_while_it_runs_as_the_operator():
    ours, theirs = twins.network()
    torch.func.vmap(ours)(torch.ones(1, 3, 4))
    address = ours.get_parameter("0.weight").data_ptr()

    def error(size):
        x = torch.ones(2, size, 3, 4)
        return ((torch.func.vmap(ours) if size % 2 else ours)(x) - theirs(x)).abs().max()

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(error, 4 * [1, 2, 3, 4])) < 1e-5
    assert ours.get_parameter("0.weight").data_ptr() == address


def test_a_setting_may_change_at_every_call_and_then_settle(monkeypatch):
    factor, x = [0.0], torch.ones(1, requires_grad=True)
    model = wrap(lambda x, shift: x * factor[0] + shift, algebras=Real)
    shift = gt.ones(1, gt.float32)
    for n in [*range(30), *[5] * 30]:
        factor[0] = float(n)
        y = model(x, shift)
        assert (y.item(), torch.autograd.grad(y, x)[0].item()) == (n + 1, n)
    monkeypatch.setattr("gentensor._bridge.calls.Call.run", None)
    assert model(x, shift).item() == 6
