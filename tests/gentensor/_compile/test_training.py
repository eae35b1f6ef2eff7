"""A compiled training step does what the plain one does, while everything changes under it."""

import contextlib
import copy
import itertools
import pickle
import threading
import weakref

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn, optim
from gentensor._compile import replay
from gentensor.algebras import Quaternion
from gentensor.nn import functional
from tests.gentensor._compile.twins import check, recordings_of

Q = Quaternion[gt.float64]


def network(device="cpu"):
    options = {"algebra": Q, "device": device}
    return nn.Sequential(
        nn.Linear(3, 4, **options),
        nn.BatchNorm(4, **options),
        functional.tanh,
        nn.Dropout(0.25),
        nn.Linear(4, 2, **options),
    )


def batch(rows=5, device="cpu"):
    return [gt.random.normal((rows, n), Q, device=device) for n in (3, 2)]


def stepping(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = functional.mse_loss(model(x), y)
        loss.backward()
        optim.clip_grad_norm(model.parameters(), 2.0)
        optimizer.step()
        return loss

    return step


def state(model, optimizer):
    return model.state_dict(), optimizer.state_dict(), [t.grad for t in model.parameters()]


def freeze(model, optimizer):
    model[0].weight.requires_grad = False


def reload(model, optimizer):
    model.load_state_dict(network(model[0].weight.device).state_dict())
    optimizer.load_state_dict(optimizer.state_dict())


def write_through_numpy(model, optimizer):
    model[4].bias.detach().numpy()[...] = 0.5


CHANGES = {
    "rate": lambda model, optimizer: setattr(optimizer, "lr", 0.003),
    "betas": lambda model, optimizer: setattr(optimizer, "betas", (0.5, 0.6)),
    "decay": lambda model, optimizer: setattr(optimizer, "weight_decay", 0.1),
    "amsgrad": lambda model, optimizer: setattr(optimizer, "amsgrad", True),
    "eval": lambda model, optimizer: model.eval(),
    "dropout": lambda model, optimizer: setattr(model[3], "p", 0.5),
    "momentum": lambda model, optimizer: setattr(model[1], "momentum", 0.9),
    "seed": lambda model, optimizer: gt.random.seed(7),
    "no bias": lambda model, optimizer: setattr(model[4], "bias", None),
    "buffer": lambda model, optimizer: setattr(model[1], "running_mean", gt.ones(4, Q)),
    "freeze": freeze,
    "reload": reload,
    "numpy": write_through_numpy,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_steps(name):
    def program(compile):
        model = network()
        optimizer = optim.Adam(model.parameters(), lr=0.01)
        step = compile(stepping(model, optimizer))
        for n in range(10):
            if n == 4:
                CHANGES[name](model, optimizer)
            yield step(*batch()), state(model, optimizer)

    check(program, 1e-7, replays=5)


def test_epochs_with_a_schedule_and_a_short_batch(device):
    def program(compile):
        model = network(device)
        optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        schedule = optim.ExponentialLR(optimizer, 0.5)
        step, losses = compile(stepping(model, optimizer)), []
        for _ in range(3):
            model.train()
            losses += [step(*batch(rows, device)) for rows in (5, 5, 5, 2)]
            schedule.step()
            with gt.no_grad():
                yield model.eval()(batch(4, device)[0])
        yield losses, state(model, optimizer)

    (step,) = check(program, replays=8)
    assert len(recordings_of(step)) <= 3


def test_a_replay_launches_less_and_does_not_wait(device):
    model = network(device)
    step = stepping(model, optim.Adam(model.parameters()))
    compiled, data, counts = gt.compile(step), batch(5, device), []
    for function in (compiled, compiled, compiled, step):
        with gt.profile() as profile:
            function(*data)
        counts.append(profile.launches)
        assert profile.waits == 0
    assert counts[2] < 0.8 * counts[3]


def test_a_rate_that_the_function_reads_is_not_frozen():
    class Trainer:
        def __init__(self):
            self.w = gt.ones(2, requires_grad=True)
            self.optimizer = optim.SGD([self.w], lr=0.1)

        def step(self):
            self.optimizer.zero_grad()
            (self.w * self.w * self.optimizer.lr).sum().backward()
            self.optimizer.step()

    def program(compile):
        trainers = [Trainer(), Trainer()]
        step = compile(Trainer.step)
        for lr in (0.1, 0.1, 0.1, 0.3, 0.3, 0.1):
            trainers[0].optimizer.lr = lr
            for trainer in trainers:
                step(trainer)
                yield trainer.w

    check(program)


def test_gradients_accumulate_and_earlier_ones_stay():
    def program(compile):
        model, kept = network(), []
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        go_back = compile(lambda x, y: functional.mse_loss(model(x), y).backward())
        for n in range(9):
            go_back(*batch())
            kept.append(model[0].weight.grad)
            if n % 3 == 2:
                optimizer.step()
                optimizer.zero_grad()
        yield kept, model.state_dict()

    check(program, replays=7)


def test_tied_weights_and_an_embedding(device):
    def program(compile):
        embedding = nn.Embedding(6, 3, algebra=gt.float64, device=device)
        head = nn.Linear(3, 6, algebra=gt.float64, device=device)
        head.weight = embedding.weight.T
        model = nn.Sequential(embedding, head)
        optimizer = optim.NAdam(model.parameters(), lr=0.1)

        @compile
        def step(tokens, labels):
            optimizer.zero_grad()
            loss = functional.cross_entropy(model(tokens), labels)
            loss.backward()
            optimizer.step()
            return loss

        for n in range(8):
            tokens, labels = gt.random.integers((2, 4), high=6, device=device)
            if n == 5:
                labels[1] = 6
                with pytest.raises(IndexError, match="cross_entropy"):
                    step(tokens, labels).item()
                if device != "cpu":  # There the step has run to its end.
                    optimizer.zero_grad()
            else:
                yield step(tokens, labels)
            yield state(model, optimizer)

    check(program, 1e-9, replays=4)


def test_a_replaced_layer_is_still_refused():
    model = nn.Module()
    model.inner = nn.Linear(3, 2, algebra=Q)
    model.forward = lambda x: model.inner(x)
    step = gt.compile(stepping(model, optim.SGD(model.parameters())))
    for _ in range(4):
        step(*batch())
    model.inner = nn.Linear(3, 2, algebra=Q)
    with pytest.raises(RuntimeError, match="was replaced"):
        step(*batch())


def test_a_compiled_module_is_the_module():
    model = network()
    compiled = gt.compile(model)
    assert isinstance(compiled, nn.Module)
    assert list(compiled.state_dict()) == list(model.state_dict())
    assert list(map(id, compiled.parameters())) == list(map(id, model.parameters()))
    assert not compiled.eval().training
    assert not model[3].training
    assert compiled[0] is model[0]
    assert list(nn.Sequential(compiled).state_dict()) == [f"0.{n}" for n in model.state_dict()]
    x = batch()[0]
    for again in (pickle.loads(pickle.dumps(compiled)), copy.deepcopy(compiled)):
        assert again(x).tolist() == model(x).tolist()


def test_two_forward_passes_before_one_backward(device):
    def program(compile):
        model = compile(network(device))
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        for _ in range(4):
            (x, y), (z, _) = batch(5, device), batch(5, device)
            x.requires_grad = True
            optimizer.zero_grad()
            loss = functional.mse_loss(model(x), y) + gt.abs2(model(z)).sum()
            loss.backward()
            optimizer.step()
            yield loss, x.grad, state(model, optimizer)

    check(program, 1e-9, replays=4)


def test_a_gradient_penalty():
    def program(compile):
        model = compile(network())
        for _ in range(4):
            model.zero_grad()
            x = gt.tensor(batch()[0], requires_grad=True)
            gt.abs2(model(x)).sum().backward(create_graph=True)
            penalty = gt.abs2(x.grad).sum()
            model.zero_grad()
            penalty.backward()
            yield penalty, [t.grad for t in model.parameters()], model.state_dict()

    check(program, 1e-9, replays=3)


def test_a_weight_that_changes_before_backward_is_refused():
    model = gt.compile(network())
    for create_graph in (False, False, True):
        loss = gt.abs2(model(gt.tensor(batch()[0], requires_grad=True))).sum()
        with gt.no_grad():
            model[4].weight[...] = 1
        with pytest.raises(RuntimeError, match="changed"):
            loss.backward(create_graph=create_graph)
    assert recordings_of(model)[0].replays == 2


def test_threads_share_a_function():
    w = gt.ones(50, requires_grad=True)
    go_back = gt.compile(lambda x: (w * gt.exp(x * 0)).sum().backward())
    double = gt.compile(lambda x: gt.cumsum(x + x, 0) - gt.cumsum(x, 0))
    wrong = []

    def work(number):
        for _ in range(100):
            x = gt.full(50, float(number))
            go_back(x)
            wrong.extend(np.flatnonzero(double(x).numpy() != number * np.arange(1, 51)))

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert w.grad.tolist() == [400] * 50
    assert not wrong


def test_a_rate_that_is_set_only_for_the_step():
    def program(compile):
        model = network()
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        inner = stepping(model, optimizer)

        @compile
        def step(x, y, gain):
            usual = optimizer.lr
            optimizer.lr = gain * usual
            inner(x, y)
            optimizer.lr = usual

        for lr, gain in [(0.1, 2.0)] * 4 + [(0.1, 3.0), (0.2, 3.0), (0.3, 3.0), (0.3, 3.0)]:
            optimizer.lr = lr
            step(*batch(), gain)
            yield model.state_dict()

    check(program, 1e-9, replays=3)


def test_an_optimiser_that_the_function_makes():
    def fitted(x, lr):
        w = gt.zeros(2, requires_grad=True)
        optimizer = optim.Adam([w], lr=lr)
        for _ in range(2):
            optimizer.zero_grad()
            gt.square(w - x).sum().backward()
            optimizer.step()
        return w.detach()

    def program(compile):
        f = compile(fitted)
        return [f(gt.random.normal(2), lr) for lr in (0.1, 0.1, 0.3, 0.3)]

    check(program, replays=2)


def test_a_rate_that_the_function_reads_records_only_once_more():
    def program(compile):
        model = network()
        optimizer = optim.AdamW(model.parameters(), lr=0.1)
        inner = stepping(model, optimizer)
        step = compile(lambda x, y: inner(x, y) * optimizer.lr)
        for n in range(8):
            optimizer.lr = 0.1 / (1 + n)
            yield step(*batch()), model[4].weight

    (step,) = check(program, 1e-7, replays=5)
    assert len(recordings_of(step)) == 2


def test_steps_that_set_train_and_eval_themselves():
    def program(compile):
        model = network()
        inner = stepping(model, optim.SGD(model.parameters(), lr=0.1))
        step = compile(lambda x, y: (model.train(), inner(x, y))[1])
        evaluate = compile(lambda x, y: functional.mse_loss(model.eval()(x), y))
        for _ in range(3):
            yield [function(*batch()) for function in (step, evaluate) for _ in range(4)]

    check(program, 1e-9, replays=14)


def test_old_gradients_are_freed_before_the_new_ones_are_made(monkeypatch):
    w, kept = gt.ones(3, requires_grad=True), gt.ones(3, requires_grad=True)

    @gt.compile
    def step(x):
        w.grad = None
        (w * kept * x).sum().backward()

    for x in (1.0, 2.0, 3.0):
        step(x)
    old, freed, run = weakref.ref(w.grad._array), [], replay.Replay.run
    monkeypatch.setattr(replay.Replay, "run", lambda *x: freed.append(old() is None) or run(*x))
    step(4.0)
    assert (freed, w.grad.tolist(), kept.grad.tolist()) == ([True], [4] * 3, [10] * 3)


def test_old_gradients_stay_if_they_are_used_or_the_call_fails_first():
    def program(compile):
        w = gt.ones(2, requires_grad=True)
        w.grad = gt.zeros(2)

        def step(matrix, hand_back):
            old, x = w.grad, gt.linalg.inv(matrix)[0]
            w.grad = None
            (w * x).sum().backward()
            return [None, old, old[1:], old + 1][hand_back]

        f = compile(step)
        for hand_back, scale in itertools.product(range(4), (1, 2, 0, 4)):
            with contextlib.suppress(gt.linalg.SingularMatrixError):
                yield f(gt.eye(2) * scale, hand_back)
            yield w.grad

    check(program, replays=8)
