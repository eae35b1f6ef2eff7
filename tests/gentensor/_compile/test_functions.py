"""Arguments, results and all that a compiled function reaches."""

import dataclasses
import random
import time
from collections import namedtuple
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import GF, Clifford, DoubleDouble, Dual, Interval, MaxPlus, Object
from gentensor.testing import gradcheck
from tests.gentensor._compile.twins import check, recordings_of

Pair = namedtuple("Pair", "first second")


def normal(*shape, **options):
    return gt.random.normal(shape, **options)


def test_results_are_the_callers_own():
    def program(compile):
        f = compile(lambda x: {"sum": (x + 1, [None, 2.5]), "pair": Pair(gt.tensor([1.0]), "a")})
        results = [f(normal(3)) for _ in range(4)]
        for n, result in enumerate(results):
            result["pair"].first[...] += n
        yield results

    check(program, replays=3)


def test_results_that_are_arguments_or_views():
    def f(x):
        y = x * 2
        return x, x[1:], y, y, y[::2], x.detach().reshape(2, 2)

    def program(compile):
        g = compile(f)
        for _ in range(3):
            x = normal(4)
            results = g(x)
            for n, t in enumerate(results):
                t[0] += n
            yield x, results, results[0] is x, results[2] is results[3]

    check(program, replays=2)


def test_arguments_that_overlap():
    def f(a, b):
        a += b * 2
        b *= 3
        return a - b

    def program(compile):
        g = compile(f)
        for _ in range(3):
            x, y, shared = normal(6), normal(6), np.arange(6.0)
            pairs = [(x[:4], y[:4]), (x[:4], x[:4]), (x[:4], x[1:5]), (x[1:5], x[:4]), (y, y)]
            pairs += [(gt.asarray(shared[:4]), gt.asarray(z[1:5])) for z in (shared + 1, shared)]
            for pair in pairs:
                yield g(*pair), pair

    check(program, replays=10)


def test_a_result_fed_back_in(device):
    def program(compile):
        w = normal(3, 3, device=device, requires_grad=True)
        cell, h = compile(lambda h: gt.tanh(h @ w)), gt.ones(3, device=device)
        for _ in range(5):
            h = cell(h)
        h.sum().backward()
        yield h, w.grad

    check(program, replays=3)


GAIN = 1.0


@dataclasses.dataclass
class Batch:
    x: gt.GenTensor
    gain: float


def test_all_that_it_reaches_may_change(monkeypatch):
    def program(compile):
        box, array, items, t = SimpleNamespace(gain=1), np.ones(2), {"gains": [1.0]}, gt.ones(2)
        cell = 1.0
        monkeypatch.setitem(globals(), "GAIN", 1.0)
        f = compile(
            lambda b: b.x * b.gain * box.gain * array * items["gains"][-1] * t * cell * GAIN
        )
        for change in range(10):
            for _ in range(3):
                yield f(Batch(normal(2), 1.0 + (change > 7)))
            match change:
                case 0:
                    box.gain = 2
                case 1:
                    array[0] = 3
                case 2:
                    items["gains"].append(5.0)
                case 3:
                    t[1] = 7
                case 4:
                    t = gt.full(2, 11.0)
                case 5:
                    cell = 13.0
                case 6:
                    monkeypatch.setitem(globals(), "GAIN", 17.0)

    check(program, replays=20)


def test_constants_that_the_function_changes():
    def f(x):
        buffer, total = np.ones(2), gt.tensor([1.0, 2.0])
        first = x * buffer * total
        buffer[0] = 5
        total += x
        return first + x * buffer, total

    check(lambda compile: [g(normal(2)) for g in [compile(f)] * 3], replays=2)


def test_an_algebras_method_may_change():
    def program(compile):
        gain = 1.0

        class Scaled(gt.VectorSpace):
            x: gt.Scalar

            def __mul__(self, other):
                return Scaled(self.x * other.x * gain)

        f = compile(lambda t: t * t)
        for gain in (1.0, 1.0, 2.0, 2.0):  # noqa: B007
            yield f(gt.tensor([3.0], Scaled)).x

    check(program)


@pytest.mark.parametrize(
    "algebra", [gt.int32, GF(7), MaxPlus, Interval, DoubleDouble, Dual[gt.float32]], ids=repr
)
def test_any_algebra(algebra):
    def program(compile):
        f = compile(lambda a, b: ((a @ b + a * b)[[2, 0]].sum(0), gt.cumsum(a, 1)))
        for _ in range(3):
            yield f(*gt.random.integers((2, 3, 3), algebra, high=5))

    check(program, replays=2)


def test_modes():
    def program(compile):
        w = gt.random.normal((2, 2), gt.algebras.Complex, requires_grad=True)
        f = compile(lambda: w @ w)
        for _ in range(2):
            yield f()
            with gt.no_grad():
                yield f()
            with gt.precision("fast"):
                yield f()

    (f,) = check(program, replays=3)
    assert len(recordings_of(f)) == 3


def test_only_some_results_go_back():
    def program(compile):
        a, b = (normal(2, requires_grad=True) for _ in range(2))
        f = compile(lambda: (gt.exp(a), gt.sqrt(b * 0), a * b))
        for chosen in (0, 0, 0, 0, 2, 2, 2):
            a.grad = b.grad = None
            f()[chosen].sum().backward()
            yield a.grad, b.grad

    check(program)


def test_a_second_backward_is_refused_or_retained():
    f = gt.compile(lambda x: gt.exp(x * x).sum())
    x = gt.ones(2, requires_grad=True)
    for _ in range(3):
        x.grad, y = None, f(x)
        y.backward(retain_graph=True)
        y.backward()
        np.testing.assert_allclose(x.grad.numpy(), 4 * np.e)
        with pytest.raises(RuntimeError, match="freed"):
            y.backward()


def test_compiled_functions_call_each_other():
    def program(compile):
        inner = compile(lambda x: gt.sin(x) * 2)
        outer = compile(lambda x: inner(x) + inner(x * x))
        for _ in range(3):
            yield inner(normal(2)), outer(normal(2))

    check(program, replays=4)


def test_a_method_and_a_report(capsys):
    class Scale(gt.nn.Module):
        def __init__(self, weight):
            self.weight = gt.full(2, weight, requires_grad=True)

        @gt.compile
        def forward(self, x):
            return x * self.weight + 1

    layers = [Scale(2.0), Scale(3.0)]
    assert [layer(gt.ones(2)).tolist() for layer in layers * 2] == [[3, 3], [4, 4]] * 2
    layers[0](gt.ones((3, 2)))
    layers[0].forward.report()
    printed = capsys.readouterr().out
    assert "1. Made because it was the first. Replays: 3" in printed
    assert "1 kernels for 2 calls" in printed
    assert "2. Made because there was a change in a tensor's shape" in printed


OPERATIONS = {
    "solve": lambda a: linalg.solve(a, a[0] * 2),
    "spectra": lambda a: (linalg.svd(a, compute_uv=False), linalg.det(a)),
    "exp": lambda a: gt.exp(gt.asarray(a.reshape(4), Clifford(2))).components,
    "exponents": lambda a: a.astype(Dual) ** (a > 0).astype(gt.int64).cumsum(0),
    "sort": lambda a: gt.sort(a, 0),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_that_reads_is_one_step(name):
    def program(compile):
        f = compile(OPERATIONS[name])
        for size in (0.1, 1, 3, 0.01):
            a = gt.tensor(size * normal(2, 2), requires_grad=True)
            results = f(a)
            first = results[0] if isinstance(results, tuple) else results
            gt.abs2(first).sum().backward()
            yield results, a.grad

    check(program, 1e-10)


def test_derivatives_through_a_replay():
    f = gt.compile(lambda a: gt.sin(linalg.inv(a)) * a)
    a = gt.tensor([[2.0, 1], [0.5, 3]])
    assert gradcheck(gt.grad(lambda a: f(a).sum()), a)
    assert any(recording.replays for recording in recordings_of(f))


READS = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: x if x[0] > 0 else -x,
    "mask": lambda x: x[x > 0],
    "numpy": lambda x: np.asarray(x),
    "index": lambda x: [1, 2][x.argmax()],
}


@pytest.mark.parametrize("name", READS)
def test_a_read_names_the_users_line(name, device):
    with pytest.raises(gt.TraceError, match=f'test_functions.py", line .*"{name}": lambda'):
        gt.compile(READS[name])(gt.ones(2, device=device))


def test_an_error_half_way():
    def f(x, log):
        log += 1
        y = gt.require(x, x > 0, "not positive") + gt.random.normal(2)
        log += 10
        return y

    def program(compile):
        g, log = compile(f), gt.zeros(())
        for value in (1.0, 2.0, -1.0, 3.0):
            try:
                yield g(gt.full(2, value), log)
            except ValueError as error:
                yield str(error)
            yield log

    check(program, replays=3)


def catching(x):
    try:
        return gt.require(x, x > 0, "not positive")
    except ValueError:
        return -x


def counting():
    calls = []
    return lambda x: calls.append(1) or x * len(calls)


def seeding(x):
    gt.random.seed(3)
    return x + gt.random.normal(1)


def drawing():
    generator = random.Random(0)
    return lambda x: x * generator.random()


def iterating():
    numbers = iter(range(99))
    return lambda x: x * next(numbers)


UNFIT = {
    "changes Python state": counting,
    "`time` of `time`": lambda: lambda x: x * (time.time() > 0),
    "Random": drawing,
    "range_iterator": iterating,
    "`seed`": lambda: seeding,
    "catch": lambda: catching,
    "Python objects": lambda: lambda x: x.astype(Object(Fraction)).astype(gt.float64),
    "returns an object of type slice": lambda: lambda x: (x * 2, slice(3)),
}


@pytest.mark.parametrize("cause", UNFIT)
def test_what_cannot_be_replayed_runs_plainly_with_one_warning(cause):
    def program(compile):
        f = compile(UNFIT[cause]())
        return [f(gt.full(1, value)) for value in (1.0, 2.0, -3.0, 4.0, 5.0, 6.0)]

    with pytest.warns(UserWarning, match=f"as plain Python, since .*{cause}") as warned:
        check(program, replays=0)
    assert len(warned) == 1
    assert warned[0].filename == __file__


def test_each_recording_has_its_own_nest_of_results():
    def program(compile):
        f = compile(lambda x: (x + 1, [x * 2]) if len(x) == 2 else {"a": x * 2, "b": (x + 1,)})
        return [f(normal(size)) for size in (2, 3) * 3]

    check(program, replays=4)


def test_a_list_is_told_from_its_copy():
    def program(compile):
        known = [1, 2]
        f = compile(lambda x, a, b: x * (2 if a is known else 3) + (a is b))
        other = known.copy()
        pairs = [(known, known), (known, other), (other, known), (other, other), (other, [1, 2])]
        return [f(gt.ones(2), *pair) for pair in pairs * 2]

    check(program, replays=5)


def test_a_list_that_is_handed_back_is_the_callers_own():
    names, f = ["a"], gt.compile(lambda x, names: (x + 1, names))
    with pytest.warns(UserWarning, match="a list or a dict that it did not make"):
        assert [f(gt.ones(2), names)[1] is names for _ in range(3)] == [True] * 3
