"""Every weight is trained and saved, or refused. What a call stores is neither."""

import copy
import logging
import pickle
import threading
from collections import deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion
from gentensor.nn import functional as F  # noqa: N812
from gentensor.nn._containers import WATCHED_ENTRIES

Pair = namedtuple("Pair", "w other")


@dataclass(frozen=True, slots=True)
class Record:
    w: object


class Plain:
    def __init__(self, w=None):
        self.w = w

    def method(self, x):
        return x * self.w


class Model(nn.Module):
    """It has the given attributes, and a call is `step(self, x)`."""

    def __init__(self, step=None, **attributes):
        self.step = step
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.step(self, x)


def weight(*shape):
    return gt.ones(shape or 2, requires_grad=True)


def object_array(w):
    array = np.empty((1, 1), object)
    array[0, 0] = w
    return array


def twins(model):
    return [model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]


# How to put a tensor in, how to get it out, and its name.
CONTAINERS = {
    "attribute": (lambda w: w, lambda c: c, "c"),
    "list": (lambda w: [w], lambda c: c[0], "c.0"),
    "tuple": (lambda w: (1, w), lambda c: c[1], "c.1"),
    "named tuple": (lambda w: Pair(w, 1), lambda c: c.w, "c.0"),
    "dict": (lambda w: {"a": [w]}, lambda c: c["a"][0], "c.a.0"),
    "deque": (lambda w: deque([w]), lambda c: c[0], "c.0"),
    "dataclass": (Record, lambda c: c.w, "c.w"),
    "namespace": (lambda w: SimpleNamespace(w=w), lambda c: c.w, "c.w"),
    "object array": (object_array, lambda c: c[0, 0], "c.0"),
}
HIDING_PLACES = {
    "set": lambda w: {w},
    "key": lambda w: {w: 1},
    "object": lambda w: Plain({"a": [w]}),
    "method": lambda w: Plain(w).method,
    "partial": lambda w: partial(F.leaky_relu, negative_slope=w),
    "closure": lambda w: nn.Sequential(lambda x: x * w),
    "default": lambda w: lambda x, w=w: x * w,
    "global": lambda w: eval("lambda x: x * w", {"w": w}),
    "layer in an object": lambda w: Plain(Model(w=w)),
}
RESULTS = {"product": lambda: 0.1 * weight(), "view": lambda: weight(6).reshape(2, 3)}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_weight_in_a_container_is_trained_and_saved(kind):
    put, get, name = CONTAINERS[kind]
    model, fresh = Model(c=put(weight())), Model(c=put(weight()))
    get(model.c).sum().backward()
    optim.SGD(model.parameters(), 0.25).step()
    fresh.load_state_dict(model.state_dict())
    assert (list(fresh.state_dict()), get(fresh.c).tolist()) == ([name], [0.75, 0.75])


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("use", [nn.Module.parameters, nn.Module.state_dict])
def test_a_recorded_result_is_refused(use, kind, result):
    put, _, name = CONTAINERS[kind]
    with pytest.raises(ValueError, match=rf"Model\.{name} is .*requires_grad=True"):
        use(nn.Sequential(Model(c=put(RESULTS[result]()))))


def test_a_recorded_result_is_not_copied_as_a_constant():
    model = Model(c=[])
    model.c.append(0.1 * weight())
    with pytest.raises(ValueError, match=r"Model\.c\.0 is the result"):
        copy.deepcopy(model)
    assert repr(model) == "Model()"


@pytest.mark.parametrize("kind", HIDING_PLACES)
def test_a_weight_without_a_name_is_refused(kind):
    model = Model(c=HIDING_PLACES[kind](w := weight()))
    with pytest.raises(TypeError, match="neither trained nor saved"):
        model.parameters()
    model.w = w
    assert list(model.state_dict()) == ["w"]
    del model.w
    w.requires_grad = False
    assert model.state_dict() == {}


def test_weights_of_the_class_and_in_slots_are_refused():
    class Shared(nn.Module):
        w = weight()

    class Slotted(nn.Module):
        __slots__ = ("w",)

        def __init__(self):
            self.w = weight()

    for kind in (Shared, Slotted):
        with pytest.raises(TypeError, match=r"\.w refers to a tensor"):
            kind().parameters()


def test_references_that_hide_nothing():
    model = Model(first=nn.Linear(2, 2), log=logging.getLogger(__name__), cache=Plain())
    model.block = nn.Sequential(lambda x: model.first(x), nn.Linear(2, 2, bias=False))
    model.optimizer = optim.Adam(model.parameters())
    model.cache.w = model.block(gt.ones(2)).sum()
    assert list(model.state_dict()) == ["first.weight", "first.bias", "block.1.weight"]
    assert list(model.block.state_dict()) == ["1.weight"]


@pytest.mark.parametrize("keys", [(1, "1"), ("a.0", "a")])
def test_names_that_collide_are_refused(keys):
    second = [weight()] if keys[1] == "a" else weight()
    with pytest.raises(ValueError, match="both named"):
        Model(c={keys[0]: weight(), keys[1]: second}).state_dict()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_tie_follows_its_parameter_in_any_container(kind, device):
    put, get, _ = CONTAINERS[kind]
    w = weight(2, 3)
    model = Model(c=put(w.T), w=w)
    w.requires_grad = False
    for twin in twins(model):
        twin.to(device).load_state_dict({"w": np.arange(6.0).reshape(2, 3)})
        twin.w.requires_grad = True
        gt.abs2(get(twin.c)[1]).sum().backward()
        assert twin.w.grad.tolist() == [[0, 2, 0], [0, 8, 0]]


def test_a_tie_made_under_no_grad_and_one_that_loses_its_parameter():
    first, second = nn.Linear(2, 3), nn.Linear(3, 2)
    with gt.no_grad():
        second.weight = first.weight.T
    second(gt.ones(3)).sum().backward()
    assert (list(second.state_dict()), first.weight.grad.tolist()) == (["bias"], [[1] * 3] * 2)
    first.weight = weight(2, 3)
    with pytest.raises(ValueError, match="view of a tensor that no module holds"):
        second.parameters()


@pytest.mark.parametrize("form", [lambda t: t, lambda t: t.numpy(), lambda t: t.numpy().tolist()])
def test_a_weight_that_is_given_a_plain_value_is_still_trained(form):
    layer = nn.Linear(2, 3, algebra=Quaternion, bias=False)
    value = gt.ones((2, 3), Quaternion[gt.float32])
    layer.weight = form(value)
    layer(gt.ones(2, layer.algebra)).w.sum().backward()
    optim.SGD(layer.parameters(), 0.25).step()
    assert layer.state_dict()["weight"].w.tolist() == [[0.75] * 3] * 2
    assert (value.requires_grad, value.w.tolist()) == (False, [[1] * 3] * 2)


def test_replacements_that_are_refused():
    layer = nn.Linear(2, 2)
    own = layer.weight
    with pytest.raises(ValueError, match="detaching it does not freeze it"):
        layer.weight = own.detach()
    with pytest.raises(gt.ShapeError, match=r"shape \(2, 2\), got \(3,\)"):
        layer.weight = np.ones(3)
    with pytest.raises(gt.AlgebraError, match="needs floats"):
        layer.weight = gt.ones((2, 2), gt.int32)
    optimizer = optim.SGD(layer.parameters())
    with pytest.raises(RuntimeError, match=r"an optimiser holds Linear\.weight"):
        layer.weight = gt.ones((2, 2))
    assert layer.weight is own is optimizer.params[0]


def test_a_frozen_or_absent_weight_may_become_a_constant():
    layer = nn.Linear(2, 2)
    layer.weight.requires_grad, layer.bias = False, None
    layer.weight, layer.bias = gt.ones((2, 2)), gt.ones(2)
    assert (layer.parameters(), list(layer.state_dict())) == ([], ["weight", "bias"])


@pytest.mark.parametrize("whole", [False, True])
def test_a_plain_value_for_a_weight_in_a_container_is_refused(whole):
    model = Model(c=[weight()])
    if whole:
        model.c = [gt.ones(2)]
    else:
        model.c[0] = gt.ones(2)
    with pytest.raises(ValueError, match=r"Model\.c\.0 was a weight"):
        model.parameters()


@pytest.mark.parametrize("part", ["weight", "layer"])
def test_an_optimiser_notices_that_a_weight_was_replaced(part):
    model = Model(layer=nn.Linear(2, 2))
    model, optimizer = copy.deepcopy((model, optim.SGD(model.parameters())))
    if part == "weight":
        model.layer.weight = weight(2, 2)
    else:
        model.layer = nn.Linear(2, 2)
    model.layer(gt.ones(2)).sum().backward()
    with pytest.raises(RuntimeError, match=f"{part} was replaced after this optimiser was made"):
        optimizer.step()


def test_a_weight_may_be_swapped_out_and_back():
    layer = nn.Linear(1, 1, bias=False)
    own, other, optimizer = layer.weight, weight(1, 1), optim.SGD(layer.parameters(), 1)
    start = own.item()
    for w in (other, own):
        layer.weight = w
        layer(gt.ones(1)).backward()
    optimizer.step()
    assert (own.item(), other.item()) == (pytest.approx(start - 1), 1)


def on_attribute(self, y):
    self.last = y


def in_a_new_list(self, y):
    self.steps = []
    self.steps.append(y)


def appended(self, y):
    self.history.append((1, y))


def in_a_window(self, y):
    self.window.append(y)


def under_a_key(self, y):
    self.cache["h"] = y


def on_a_child(self, y):
    self.child.last = y


STORES = [on_attribute, in_a_new_list, appended, in_a_window, under_a_key, on_a_child]


class Storing(nn.Module):
    def __init__(self, store, kept):
        self.child, self.store, self.kept = nn.Linear(2, 2, bias=False), store, kept
        self.history, self.window = [0.5] * (WATCHED_ENTRIES + 3), deque(maxlen=2)
        self.cache = {"h": None, "mean": gt.zeros(2)}

    def forward(self, x):
        y = self.child(x)
        self.store(self, {"result": y, "detached": y.detach(), "input": x}[self.kept])
        return y


@pytest.mark.parametrize("way", ["__call__", "forward"])
@pytest.mark.parametrize("kept", ["result", "detached", "input"])
@pytest.mark.parametrize("store", STORES)
def test_what_a_call_stores_is_no_state(store, kept, way):
    model = Storing(store, kept)
    for _ in range(3):
        getattr(model, way)(weight())
    for twin in twins(model):
        twin(weight())
        assert list(twin.state_dict()) == ["child.weight", "cache.mean"]


def test_losses_that_are_kept_in_a_list_are_no_state():
    model = Model(layer=nn.Linear(2, 2, bias=False), losses=[])
    model.losses.append(model.layer(gt.ones(2)).sum())
    assert list(model.state_dict()) == ["layer.weight"]


def test_a_call_may_update_state_with_a_recorded_result():
    def step(self, x):
        self.mean = self.mean + self.w * x
        self.sums["all"] = self.sums["all"] + self.w

    model = Model(step, w=weight(), mean=gt.zeros(2), sums={})
    model.sums["all"] = gt.zeros(2)
    before = model.state_dict()
    model(3.0), model(4.0)
    values = {name: t.tolist() for name, t in model.state_dict().items()}
    assert values == {"w": [1, 1], "mean": [7, 7], "sums.all": [2, 2]}
    assert [t is model.w for t in model.parameters()] == [True]
    model.load_state_dict(before)
    assert (model.mean.tolist(), model.mean.requires_grad) == ([0, 0], False)


def test_a_call_may_make_parameters_and_layers():
    def step(self, x):
        self.w, self.layers = weight(), []
        self.layers.append(nn.BatchNorm(2, affine=False))
        self.last = self.w * x

    model = Model(step)
    model(1.0)
    assert list(model.state_dict()) == ["w", "layers.0.running_mean", "layers.0.running_var"]


@pytest.mark.parametrize("result", RESULTS)
def test_a_weight_that_a_call_makes_wrongly_is_refused(result):
    model = Model(lambda self, _: setattr(self, "w", RESULTS[result]()))
    model(None)
    with pytest.raises(ValueError, match=r"Model\.w is the result"):
        model.parameters()


def test_calls_are_tracked_for_each_thread():
    def step(self, events):
        started, release = events
        started.set()
        assert release.wait(60)
        self.last = gt.ones(1)

    model = Model(step)
    events = [(threading.Event(), threading.Event()) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        calls = []
        for pair in events:
            calls.append(pool.submit(model, pair))
            assert pair[0].wait(60)
        model.during = gt.zeros(3)
        for call, (_, release) in zip(calls, events, strict=True):
            release.set()
            call.result()
    model.mean = gt.zeros(3)
    assert list(model.state_dict()) == ["during", "mean"]


def test_parameter_lists_that_would_do_nothing_are_refused():
    w = weight(2, 2)
    with pytest.raises(ValueError, match="used up"):
        optim.clip_grad_norm(iter([]), 1)
    with pytest.raises(TypeError, match="a set has no order"):
        optim.Adam({w})
    with gt.no_grad(), pytest.raises(TypeError, match="pass the parameter itself"):
        optim.Adam([w[0]])


def test_a_view_that_was_taken_under_no_grad_does_not_pass_for_a_constant():
    with gt.no_grad():
        model = Model(w=RESULTS["view"]())
    with pytest.raises(ValueError, match=r"Model\.w is a view of a tensor that no module holds"):
        model.parameters()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_call_may_assign_a_parameter_before_it_requires_a_gradient(kind):
    put, get, name = CONTAINERS[kind]

    def step(self, x):
        self.c, self.last = put(gt.zeros(2)), x
        get(self.c).requires_grad = x.requires_grad = True

    model = Model(step)
    model(gt.ones(2))
    assert [t is get(model.c) for t in model.parameters()] == [True]
    get(model.c).requires_grad = False
    assert list(model.state_dict()) == [name]


def test_a_stored_tensor_that_later_requires_a_gradient_is_refused():
    def step(self, x):
        self.last, self.w = x, gt.zeros(2)

    model = Model(step)
    model(x := gt.ones(2))
    x.requires_grad = True
    assert model.parameters() == []
    model.w.requires_grad = True
    with pytest.raises(ValueError, match=r"Model\.w was stored by a call"):
        model.parameters()
    model.w = gt.tensor(model.w, requires_grad=True)
    assert list(model.state_dict()) == ["w"]


def train(model, optimizer=None, x=None):
    optimizer = optimizer or optim.SGD(model.parameters(), 0.25)
    for _ in range(2):
        optimizer.zero_grad()
        model(gt.ones(2, gt.float32) if x is None else x).sum().backward()
        optimizer.step()


def names(model):
    """Those of the state, which a deep copy must share."""
    assert list(copy.deepcopy(model).state_dict()) == list(model.state_dict())
    return list(model.state_dict())


def linear():
    return nn.Linear(2, 2, bias=False)


@pytest.mark.parametrize("view", [lambda w: w, lambda w: w.T])
def test_a_tie_to_a_frozen_weight_is_frozen_with_it(view):
    model = nn.Sequential(nn.Linear(2, 2), linear())
    w = model[0].weight
    w.requires_grad, start = False, w.tolist()
    model[1].weight = view(w)
    train(model)
    assert (w.tolist(), names(model)) == (start, ["0.weight", "0.bias"])
    assert model[1].weight.tolist() == view(w).tolist()
    w.requires_grad = True
    model[1](gt.ones(2, gt.float32)).sum().backward()
    assert w.grad.tolist() == [[1, 1], [1, 1]]


def test_a_tied_place_is_still_a_weights_place():
    first, second = linear(), linear()
    second.weight = first.weight
    second.weight = np.ones((2, 2))
    assert [t.tolist() for t in second.parameters()] == [[[1, 1], [1, 1]]]


@pytest.mark.parametrize("start", [lambda h: h, lambda h: h.reshape(1, 2)])
@pytest.mark.parametrize("resets", [False, True])
@pytest.mark.parametrize("modes", [(True, False, True), (False, True, False)])
def test_a_learned_initial_state(modes, resets, start):
    def step(self, x):
        if not resets:
            self.h = start(self.h0)
        for _ in range(2):
            self.h = self.h + x
        return self.h

    model = Model(step, h=None, h0=weight())
    optimizer = optim.SGD(model.parameters(), 0.25)
    for is_training in modes:
        if resets:
            model.h = start(model.h0)
        if is_training:
            model(1.0).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        else:
            with gt.no_grad():
                assert not model(1.0).requires_grad
        assert names(model) == ["h0"]
    assert model.h0.tolist() == [1 - sum(modes) / 4] * 2


def cached_dropout(self, x):
    self.effective = F.dropout(self.raw, 0.5, self.training)
    return x @ self.effective


def drop_connect(self, x):
    self.layer.weight = F.dropout(self.raw, 0.5, self.training)
    return self.layer(x)


def normalised(self, x):
    self.layer.weight = self.raw / gt.abs2(self.raw).sum()
    return self.layer(x)


@pytest.mark.parametrize("step", [cached_dropout, drop_connect, normalised])
@pytest.mark.parametrize("left", ["nothing", "the same", "another"])
def test_a_call_may_compute_a_weight_from_a_parameter(step, left):
    model = Model(step, layer=linear())
    model.raw = linear().weight if left == "another" else model.layer.weight
    if left == "nothing" or step is cached_dropout:
        model.layer.weight = None
    optimizer = optim.SGD(model.parameters(), 0.25)
    for _ in range(2):
        train(model.train(), optimizer)
        with gt.no_grad():
            model.eval()(gt.ones(2, gt.float32))
        assert names(model) == ["raw"]


def test_a_call_that_loses_a_weight_is_refused_and_one_that_puts_it_back_is_not():
    def step(self, puts_back):
        own = self.w
        self.w = 0.5 * own
        if puts_back:
            self.w = own

    model = Model(step, w=weight())
    model(True)
    assert names(model) == ["w"]
    model(False)
    with pytest.raises(ValueError, match=r"Model\.w is the result"):
        model.parameters()


@pytest.mark.parametrize("kind", ["attribute", "tuple", "dict"])
def test_a_hidden_state_may_be_detached_or_reset_between_calls(kind):
    put, get, name = CONTAINERS[kind]
    model = Model(lambda self, x: setattr(self, "c", put(self.w * x)), w=weight())
    model(1.0)
    model.c = put(get(model.c).detach())
    assert names(model) == ["w"]
    model(1.0)
    assert names(model) == ["w"]
    model.c = put(gt.zeros(2))
    assert names(model) == ["w", name]
    model(1.0)
    assert names(model) == ["w"]


def test_a_layer_that_is_copied_without_its_tie_gets_a_weight_of_its_own():
    model = nn.Sequential(linear(), linear())
    model[1].weight = model[0].weight.T
    start = model[0].weight.numpy().T.copy()
    for layer in twins(model[1])[1:]:
        train(layer)
        np.testing.assert_allclose(layer.state_dict()["weight"].numpy(), start - 0.5, atol=1e-6)
    assert names(model) == ["0.weight"]


class Encoder(nn.Module):
    def __init__(self):
        self.layer = linear()

    def __call__(self, x):
        self.z, self.seen = self.layer(x), gt.ones(1)
        return self.z

    def encode(self, x):
        self.code = self.layer(x)


def test_results_of_the_model_are_no_state_wherever_they_are_stored():
    model, x = Encoder(), gt.ones(2, gt.float32, requires_grad=True)
    model.encode(x)
    model.loss = model(x).sum() + x.sum()
    model.layer.penalties = [gt.abs2(model.layer.weight).sum()]
    model.plain = Plain(2 * model.layer.weight)
    assert names(model) == ["layer.weight"]


def test_a_result_of_another_models_weight_is_refused():
    other = linear()
    with pytest.raises(ValueError, match=r"Model\.w is the result"):
        Model(w=0.1 * other.weight).parameters()


def test_a_buffer_that_is_given_a_result_between_calls_is_saved():
    model = Model(w=weight(), mean=gt.zeros(2))
    model.mean = model.mean + model.w
    assert model.state_dict()["mean"].tolist() == [1, 1]


@pytest.mark.parametrize("kept", ["leaf", "leaf in two steps", "result"])
def test_each_call_may_make_an_input_to_differentiate_by(kept):
    def step(self, x):
        x = gt.tensor(x, requires_grad=kept != "leaf in two steps")
        if kept != "result":
            self.x = x
        x.requires_grad = True
        self.residual = self.layer(x) - x
        return self.residual

    model = Model(step, layer=linear())
    model(gt.ones(2, gt.float32))
    start = model.layer.weight.numpy().copy()
    train(model)
    np.testing.assert_allclose(model.state_dict()["layer.weight"].numpy(), start - 0.5, atol=1e-6)


def test_a_weight_that_is_scaled_by_a_result_is_refused():
    def step(self, x):
        self.w = weight() / self.layer(x).std()

    model = Model(step, layer=linear())
    model(gt.ones(2, gt.float32))
    with pytest.raises(ValueError, match=r"Model\.w is the result"):
        model.parameters()


def test_a_call_reads_little_of_a_large_table_and_sees_what_is_appended():
    reads = []

    class Row(list):
        def __reversed__(self):
            reads.append(len(self))
            return super().__reversed__()

    model = Model(lambda self, x: [log.append(gt.ones(1)) for log in self.logs.values()])
    model.table = [Row([0] * 250) for _ in range(250)]
    model.logs = {n: [0] * 300 for n in range(50)}
    model(None)
    assert sum(reads) <= 4 * WATCHED_ENTRIES
    assert names(model) == []


def test_a_call_updates_state_place_by_place():
    def step(self, x):
        old, self.mean = self.mean, None
        self.mean = old + x
        self.sums = {**self.sums, "all": self.sums["all"] + x, "last": gt.ones(2)}

    model = Model(step, mean=gt.zeros(2), sums={"all": gt.zeros(2)})
    model(1.0), model(2.0)
    values = {name: t.tolist() for name, t in model.state_dict().items()}
    assert values == {"mean": [3, 3], "sums.all": [3, 3]}


@pytest.mark.parametrize("calls_child", [False, True])
def test_what_a_call_adds_to_an_inner_module_is_no_state(calls_child):
    def step(self, x):
        log = self.children[0].log
        log.append(x.detach())
        if calls_child:
            self.children[0](weight())
        log.append(x.detach())

    model = Model(step, children=[])
    model.children.append(Model(lambda self, x: self.log.append(x), log=[]))
    model(gt.ones(2))
    assert names(model) == []


def in_the_list(model):
    model.layers[0] = linear()


def by_another_kind(model):
    model.layers[0] = nn.Sequential(linear())


def after_deleting(model):
    del model.layers
    model.layers = [linear()]


def after_none(model):
    model.layers = None
    model.layers = [linear()]


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("replace", [in_the_list, by_another_kind, after_deleting, after_none])
def test_an_optimiser_notices_a_replacement_in_any_way(replace, steps):
    model = Model(lambda self, x: self.layers[0](self.first(x)), first=linear(), layers=[linear()])
    optimizer = optim.SGD(model.parameters())

    def step():
        model.zero_grad()  # The old layer keeps its last gradient.
        model(gt.ones(2, gt.float32)).sum().backward()
        optim.clip_grad_norm(model.parameters(), 1)
        optimizer.step()

    for _ in range(steps):
        step()
    replace(model)
    with pytest.raises(RuntimeError, match=r"Model\.layers\.0.* was replaced"):
        step()


def test_an_optimiser_allows_layers_to_be_removed_and_reordered():
    model = Model(lambda self, x: self.layers[0](x), layers=[linear(), linear(), linear()])
    optimizer, last = optim.SGD(model.parameters(), 0.25), model.layers[2]
    start = last.weight.numpy().copy()
    del model.layers[0]
    model.layers.reverse()
    train(model, optimizer)
    np.testing.assert_allclose(last.weight.numpy(), start - 0.5, atol=1e-6)


def test_a_checkpoint_may_repeat_a_tied_weight_but_not_contradict_it():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    first, second = model.state_dict()
    model[0].weight.requires_grad = False
    model[1].weight = model[0].weight.T
    weight = gt.tensor([[1, 2], [3, 4]], gt.float32)
    model.load_state_dict({first: weight, second: weight.T.copy()})
    assert model[1].weight.tolist() == [[1, 3], [2, 4]]
    with pytest.raises(KeyError, match="unexpected"):
        model.load_state_dict({first: weight, second: weight})
