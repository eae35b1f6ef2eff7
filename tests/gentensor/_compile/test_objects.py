"""The members of a user's objects count if the function can use them, and only then."""

import contextlib
import dataclasses
import logging
import operator
from collections import deque

import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg, nn, optim
from tests.gentensor._compile.twins import check, recordings_of


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = gt.tensor(np.random.default_rng(0).normal(size=2), requires_grad=True)
        self.log, self.steps = logging.getLogger(__name__), 0

    def forward(self, x):
        return gt.sin(self._scaled(x))

    def _scaled(self, x):
        return x * self.weight

    def save(self, path):
        print("saving")
        gt.save(path, self.state_dict())


class Trainer:
    log = logging.getLogger(__name__)

    def __init__(self, compile):
        self.model, self.losses, self.steps = Model(), [], 0
        self.optimizer = optim.AdamW(self.model.parameters(), lr=0.1)
        self.compiled, self.data = compile(self.step), iter(gt.random.normal((8, 2)))

    def step(self, x):
        self.optimizer.zero_grad()
        loss = self.model(x).sum()
        loss.backward()
        self.optimizer.step()
        return loss

    def fit(self):
        for x in self.data:
            self.losses.append(self.compiled(x).item())
            self.steps = self.model.steps = self.steps + 1
            self.optimizer.lr *= 0.9
            self.log.debug("step %d", self.steps)
        return self.losses, self.model.weight


def test_members_that_the_step_cannot_use_do_not_count():
    (step,) = check(lambda compile: Trainer(compile).fit(), replays=6)
    assert len(recordings_of(step)) == 1


def by_pattern(box, name):
    match box:
        case object(gain=gain):
            return gain


LOOK_UP = getattr

WAYS = {
    "attribute": lambda box, name: box.gain,
    "method": lambda box, name: box.get(),
    "property": lambda box, name: box.twice,
    "getattr": lambda box, name: LOOK_UP(box, name),
    "hasattr": lambda box, name: 1 + hasattr(box, "l" + name),
    "attrgetter": lambda box, name: operator.attrgetter(name)(box),
    "dict": lambda box, name: box.__dict__[name],
    "format": lambda box, name: int(("{0." + name + "}").format(box)),
    "pattern": by_pattern,
    "type": lambda box, name: type(box)().get(),
    "class": lambda box, name: box.__class__().get(),
    "classmethod": lambda box, name: box.made().get(),
    "class attribute": lambda box, name: box.shared,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_member_counts_however_it_is_found(way):
    def program(compile):
        start = 1

        class Base:
            shared = 1

            def __init__(self):
                self.gain = start

            @classmethod
            def made(cls):
                return cls()

        class Box(Base):
            def get(self):
                return self.gain

            @property
            def twice(self):
                return 2 * self.get()

        box, find = Box(), WAYS[way]
        f = compile(lambda x, name: x * find(box, name))
        for n in range(6):
            if n == 3:
                start = box.gain = box.lgain = Box.shared = 5
            yield f(gt.ones(2), "gain")

    check(program, replays=4)


def test_a_method_or_a_class_that_is_replaced():
    def program(compile):
        class First(Model):
            pass

        class Second(Model):
            def _scaled(self, x):
                return x + self.weight

        model = First()
        f = compile(lambda x: model(x))
        for n in range(9):
            if n == 3:
                First._scaled = lambda self, x: x - self.weight
            if n == 6:
                model.__class__ = Second
            yield f(gt.ones(2))

    check(program, replays=6)


def test_a_method_that_only_gentensor_calls():
    def program(compile):
        gain = 1

        class Own(nn.Module):
            def forward(self, x):
                return x * gain

        f = compile(nn.Sequential(Own()))
        for gain in (1, 1, 2, 2):  # noqa: B007
            yield f(gt.ones(2))

    check(program, replays=2)


def test_a_compiled_module_has_the_originals_methods():
    class Own(nn.Module):
        def __iter__(self):
            return iter("ab")

        def zero_grad(self):
            self.was_cleared = True

        def state_dict(self):
            return {"own": 1}

    compiled = gt.compile(Own())
    compiled.zero_grad()
    assert (compiled.was_cleared, compiled.state_dict()) == (True, {"own": 1})
    assert (list(compiled), "a" in compiled) == (["a", "b"], True)


def test_a_float_stays_one_wherever_it_is_stored():
    @dataclasses.dataclass(slots=True)
    class Box:
        last: float = 0.0

    box, pairs, recent, optimizer = Box(), [], deque(), optim.SGD(Model().parameters())

    def f(x, s):
        box.last = optimizer.lr = s
        pairs.append((1, s))
        recent.append(s)
        return x * s

    gt.compile(f)(gt.ones(2), 0.5)
    assert list(map(type, [box.last, optimizer.lr, pairs[0][1], recent[0]])) == [float] * 4


def with_finally(a, log):
    try:
        return linalg.inv(a)
    finally:
        log += 1


def with_suppress(a, log):
    with contextlib.suppress(linalg.SingularMatrixError):
        return linalg.inv(a)
    return a


def with_bare_except(a, log):
    try:
        return linalg.inv(a)
    except:  # noqa: E722
        return a


@pytest.mark.parametrize("function", [with_finally, with_suppress, with_bare_except])
def test_code_that_runs_after_an_error(function):
    def program(compile):
        f, log = compile(function), gt.zeros(())
        for size in (1, 2, 0, 3):
            try:
                yield f(gt.eye(2) * size, log)
            except linalg.SingularMatrixError:
                yield "singular"
            yield log

    with pytest.warns(UserWarning, match="may catch"):
        check(program, replays=0)


def through_the_tensor(x, t, array):
    t[...] = x
    return x * array


def through_the_array(x, t, array):
    array[0] = 5
    y = x * t
    array[0] = 1
    return y


@pytest.mark.parametrize("function", [through_the_tensor, through_the_array])
def test_a_write_to_memory_that_is_a_tensor_and_an_array(function):
    def program(compile):
        f, array = compile(function), np.ones(2)
        for shared, size in [(np.ones(2), 1.0), (array, 1.0), (array, 1.0), (array, 3.0)]:
            yield f(gt.full(2, size), gt.asarray(shared), array)

    with pytest.warns(UserWarning, match="both as a tensor and as a NumPy array"):
        check(program, replays=0)
