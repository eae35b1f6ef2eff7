"""Whatever remembers a Python function must follow each change to what the function reaches."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import pickle
import random
import types
import weakref
from fractions import Fraction

import cloudpickle
import numba
import numpy as np
import pytest

import gentensor as gt
from gentensor import algebras
from gentensor import dask as gd
from gentensor._engine import tracing
from gentensor.algebras import Clifford, Complex, DoubleDouble, Object, Quaternion

GAIN = 0


def through_a_global():
    return (lambda x: x * GAIN), functools.partial(globals().__setitem__, "GAIN")


def through_a_cell():
    gain = 0

    def change(value):
        nonlocal gain
        gain = value

    return (lambda x: x * gain), change


def through_an_inner_function():
    helper, change = through_a_global()
    return (lambda x: sum(helper(v) for v in [x])), change


def through_nested_containers():
    settings = {"layers": [(1, collections.deque([0]))]}
    inner = settings["layers"][0][1]
    return (lambda x: x * settings["layers"][0][1][0]), functools.partial(inner.__setitem__, 0)


def through_a_dict():
    settings = {}
    return (lambda x: x * settings.get("gain", 1)), functools.partial(settings.__setitem__, "gain")


def through_an_array():
    table = np.zeros(5)
    return (lambda x: x * table[3]), functools.partial(table.__setitem__, 3)


def through_a_large_array():
    table = np.zeros(200_000)
    return (lambda x: x * table[-1]), functools.partial(table.__setitem__, -1)


def through_a_tensor():
    gain = gt.zeros(())
    return (lambda x: x * gain.item()), functools.partial(gain.numpy().__setitem__, ())


def through_an_element():
    held = [None]
    return (lambda x: x * held[0].im), lambda value: held.__setitem__(0, Complex(1, value))


def attribute_of(make):
    def scenario():
        holder = make()
        return (lambda x: x * holder.gain), functools.partial(setattr, holder, "gain")

    scenario.__name__ = f"attribute_of_{make.__name__}"
    return scenario


@attribute_of
def a_module():
    return types.ModuleType("settings")


@attribute_of
def a_namespace():
    return types.SimpleNamespace()


@attribute_of
def a_class():
    return type("Settings", (), {})


@attribute_of
def a_function():
    return lambda: None


@attribute_of
def slots():
    return dataclasses.make_dataclass("Settings", ["gain"], slots=True)(0)


@attribute_of
def a_layer():
    return gt.nn.Linear(2, 2)


@attribute_of
def a_property():
    hidden = {}
    gain = property(lambda self: hidden["gain"], lambda self, value: hidden.update(gain=value))
    return type("Settings", (), {"gain": gain})()


def through_a_base_class():
    base = type("Base", (), {})
    settings = type("Settings", (base,), {})()
    return (lambda x: x * settings.gain), functools.partial(setattr, base, "gain")


def through_a_module_passed_whole():
    module = types.ModuleType("settings")
    return (lambda x: x * vars(module)["gain"]), functools.partial(setattr, module, "gain")


def through_an_import():
    def f(x):
        from tests.gentensor._guard.test_stale_functions import GAIN

        return x * GAIN

    return f, through_a_global()[1]


def through_a_default():
    def f(x, *, gain=0):
        return x * gain

    return f, functools.partial(f.__kwdefaults__.__setitem__, "gain")


def through_a_method():
    class Scale:
        def __call__(self, x):
            return self.apply(x)

        def apply(self, x):
            return x * self.gain

    scale = Scale()
    return scale, functools.partial(setattr, scale, "gain")


def through_a_partial():
    gains = [0]
    return functools.partial(lambda g, x: x * g[0], gains), functools.partial(gains.__setitem__, 0)


def through_new_code():
    def f(x):
        return x

    return f, lambda value: setattr(f, "__code__", eval(f"lambda x: x * {value}").__code__)


def through_a_cache():
    gains = [0]
    gain = functools.cache(lambda: gains[0])
    return (lambda x: x * gain()), lambda value: (gains.insert(0, value), gain.cache_clear())


def through_a_weak_reference():
    holder = type("Settings", (), {})()
    reference = weakref.ref(holder)
    return (lambda x: x * reference().gain), functools.partial(setattr, holder, "gain")


SCENARIOS = [
    *(value for name, value in list(globals().items()) if name.startswith("through_")),
    *(a_module, a_namespace, a_class, a_function, slots, a_layer, a_property),
]

USES = {
    "map": lambda f: lambda x: gt.map(f, x),
    "elementwise": gt.elementwise,
    "componentwise": lambda f: lambda x: gt.componentwise(f, x),
    "fold": lambda f: lambda x: gt.fold(lambda total, v: total + f(v), x, 0, 0.0),
    "product": lambda f: lambda x: gt.matmul(x, gt.ones(1), product=lambda a, b: f(a) * b),
    "floating_point": lambda f: lambda x: gt.tensor(gt.floating_point(f)(x.item())),
    "both": lambda f: gt.elementwise(gt.floating_point(f)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_a_change_is_followed(scenario, use):
    f, change = scenario()
    call = USES[use](f)
    for gain in (2, 2, 3, 2):
        change(gain)
        assert call(gt.tensor([5.0])).item() == 5 * gain


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_a_chunked_map_keeps_the_values_of_when_it_was_made(scenario):
    (f, change), x, lazy = scenario(), gd.asarray([[1.0, 2.0]], chunks=1), []
    for gain in (2, 3):
        change(gain)
        lazy += [gd.map(f, x), gd.matmul(x, gt.eye(2), product=lambda a, b: f(a) * b)]
    change(7)
    travelled = pickle.loads(cloudpickle.dumps(lazy))
    for results in (lazy, travelled):
        assert [t.compute().tolist() for t in results] == [[[2, 4]]] * 2 + [[[3, 6]]] * 2


def test_a_chunked_map_of_objects():
    x, settings = gd.asarray([1, 2], Object(Fraction), chunks=1), types.SimpleNamespace(gain=1)
    for scenario in (through_a_cell, through_a_global, through_a_dict):
        (f, change), lazy = scenario(), []
        for gain in (2, 3):
            change(gain)
            lazy.append(gd.map(f, x))
        assert [t.compute().tolist() for t in lazy] == [[2, 4], [3, 6]]
    lazy = gd.map(lambda v: v * settings.gain, x)
    assert lazy.compute().tolist() == [1, 2]
    settings.gain = 2
    with pytest.raises(RuntimeError, match="has changed since the map was made"):
        lazy.compute()


def test_values_that_are_equal_but_not_alike():
    def scaled(gain):
        return gt.map(lambda v: v * gain, gt.tensor([1], gt.int8))

    results = [scaled(gain) for gain in (0, 0.0, -0.0, np.float32(0), np.int16(0))]
    assert [t.algebra for t in results] == [gt.int8, gt.float64, gt.float64, gt.float32, gt.int16]
    assert [math.copysign(1, t.item()) for t in results[1:3]] == [1, -1]


def test_a_function_with_effects_runs_at_each_call():
    x, count, steps, draws = gt.ones(()), 0, itertools.count(1), random.Random(0)

    def counting(v):
        nonlocal count
        count += 1
        return v * count

    for _ in range(2):
        count = 0
        assert [gt.map(counting, x).item() for _ in range(3)] == [1, 2, 3]
    assert [gt.map(lambda v: v * next(steps), x).item() for _ in range(3)] == [1, 2, 3]
    for draw in (
        draws.random,
        np.random.default_rng(0).random,
        lambda: gt.random.normal(()).item(),
    ):
        assert len({gt.map(lambda v: v * draw(), x).item() for _ in range(3)}) == 3  # noqa: B023


class Mode(enum.Enum):
    HARD, SOFT = 1, 2


@dataclasses.dataclass(frozen=True)
class Options:
    mode: Mode
    limit: float

    def cut(self, x):
        return gt.minimum(x, self.limit) if self.mode is Mode.HARD else gt.tanh(x)


class Split(gt.VectorSpace):
    re: gt.Scalar
    im: gt.Scalar

    def __mul__(self, o):
        return Split(self.re * o.re + self.im * o.im, self.re * o.im + self.im * o.re)


@pytest.fixture
def traces(monkeypatch):
    """Counts the graphs that are traced."""
    made, trace = [], tracing.graphs.trace
    monkeypatch.setattr(tracing.graphs, "trace", lambda *x: made.append(x) or trace(*x))
    return made


def test_an_unchanged_function_is_not_traced_again(traces):
    options, table, pair = Options(Mode.HARD, 1.0), np.arange(3.0), collections.namedtuple("P", "a")
    x, settings, weights = gt.ones(3), {"gain": 2}, pair(Fraction(1, 3))

    def work():
        gt.map(lambda v: gt.where(v > 0, v * math.pi * np.sqrt(2), abs(v)) * table[1], x)
        gt.map(lambda v: options.cut(v) * settings["gain"] + v * weights.a, x)
        gt.map(options.cut, x)
        gt.map(lambda v: Split(v, v) * Split(v, 1), x)
        gt.map(lambda v: gt.exp(Quaternion[gt.float64](v, 1, 2, 3) * Quaternion(0, 1, 0, 0)), x)
        gt.elementwise(lambda v: functools.reduce(gt.maximum, [v * n for n in range(3)]))(x)
        gt.fold(lambda total, v: total + v * settings["gain"], x)
        gt.matmul(x, x, product=lambda a, b: a * b * options.limit)

    work()
    traces.clear()
    work()
    assert traces == []


@pytest.mark.parametrize(
    "algebra",
    [
        *(Quaternion, algebras.Octonion, Clifford(3, 0, 1), algebras.Dual[Complex], Split),
        *(algebras.GF(7), algebras.GF(2**8), algebras.Interval, algebras.LogSemiring),
        *(Complex[DoubleDouble], gt.from_table("Table", [[[1]]]), algebras.Trivector),
    ],
    ids=repr,
)
def test_a_map_over_any_algebra_is_traced_once(algebra, traces):
    x = gt.zeros(2, algebra)
    for _ in range(2):
        traces.clear()
        gt.map(lambda v: v + v, x)
    assert traces == []


def test_a_remembered_function_keeps_none_of_its_objects_alive():
    def use(layer):
        gt.map(lambda v: v * layer.gain, gt.ones(2))
        return weakref.ref(layer)

    layer = gt.nn.Linear(2, 2)
    layer.gain = 2
    reference = use(layer)
    del layer
    assert reference() is None


def test_ones_own_function_named_like_a_method():
    @gt.elementwise
    def exp(x):
        return x + x

    @gt.elementwise
    def inverse(x):
        return -x

    x = gt.tensor([[1, 2, 3, 4]], Clifford(2))
    assert exp(x).numpy().tolist() == [[2, 4, 6, 8]]
    assert inverse(x).numpy().tolist() == [[-1, -2, -3, -4]]


@pytest.mark.parametrize(
    "scenario", [through_a_global, through_a_dict, a_module, through_a_weak_reference]
)
def test_an_algebra_whose_method_reads_a_variable(scenario):
    times_gain, change = scenario()

    class Deformed(gt.VectorSpace):
        re: gt.Scalar
        im: gt.Scalar
        one = (1, 0)

        def __mul__(self, o):
            re = self.re * o.re + times_gain(self.im * o.im)
            return Deformed(re, self.re * o.im + self.im * o.re)

    x = gt.tensor([[0, 1]], Deformed)
    for gain in (2, -1):
        change(gain)
        results = [x * x, x @ x, gt.map(lambda v: v * v, x), x**2, gt.prod(gt.concat([x, x]))]
        assert [t.item() for t in results] == [Deformed(gain, 0)] * 5


def test_an_algebra_whose_class_is_changed():
    class Weighted(gt.Algebra):
        value: gt.Scalar
        zero, decay = (0,), 1

        def __add__(self, other):
            return Weighted(self.value * self.decay + other.value)

    x, doubled = gt.tensor([1.0, 1.0, 1.0], Weighted), numba.njit(lambda v: v + v)
    for decay in (1, 2):
        Weighted.decay = decay
        assert x.sum().item() == Weighted(1 + decay + decay**2)
        assert doubled(Weighted(1.0)) == Weighted(1 + decay)
        assert gt.map(lambda v: v + v, x, compiler="numba")[0].item() == Weighted(1 + decay)
    for gain in (2, 3):
        Weighted.scaled = lambda self, gain=gain: self.value * gain
        assert gt.map(lambda v: v.scaled(), x).tolist() == [gain] * 3


def test_numba_follows_modules_arrays_and_compiled_helpers():
    module, table, offset = types.ModuleType("settings"), np.zeros(2), 0

    @numba.njit("float64(float64)")
    def shifted(x):
        return x + offset

    module.helper = numba.njit(lambda x: shifted(x) * table[1])

    def f(x):
        return min(x, module.limit), module.helper(x)

    for module.limit, table[1], offset in [(2, 1, 0), (3, 1, 0), (3, 2, 0), (3, 2, 1)]:
        limited, helped = gt.map(f, gt.tensor(5.0), compiler="numba")
        assert (limited.item(), helped.item()) == (module.limit, (5 + offset) * table[1])
    assert gt.map(shifted, gt.tensor(5.0), compiler="numba").item() == 6
    assert shifted(5.0) == 5  # The user's own compiled function is left as it was.


def test_numba_does_not_compile_an_unchanged_function_again(monkeypatch):
    table, helper = np.arange(3.0), numba.njit(lambda x: x * 2)

    def work():
        def f(x):
            noise = np.random.random() * random.random()
            return helper(x) + np.zeros(2).sum() * noise + numba.float64(table[2]) + math.sin(0)

        return gt.map(f, gt.ones(1), compiler="numba").item()

    assert work() == 4
    monkeypatch.setattr(numba, "njit", None)
    assert work() == 4


def test_a_jitable_helper_of_a_numba_map_sees_its_variable_change():
    gain = 2.0

    @numba.extending.register_jitable
    def amplify(x):
        return x * gain

    def f(x):
        return amplify(x)

    assert gt.map(f, gt.ones(1), compiler="numba").item() == 2
    gain = 3.0
    assert gt.map(f, gt.ones(1), compiler="numba").item() == 3


def made_by_exec():
    names = {}
    exec("class Settings: gain = 2.0", names)
    return names["Settings"]


@pytest.mark.parametrize(
    "make", [lambda: dataclasses.make_dataclass("Settings", [("gain", float, 2.0)]), made_by_exec]
)
def test_a_class_that_claims_a_standard_module_is_still_the_users(make):
    settings = make()
    for settings.gain in (2.0, 3.0):
        assert gt.map(lambda v: v * settings.gain, gt.ones(1)).item() == settings.gain


def test_an_algebra_follows_a_callable_object_of_numpy():
    polynomial = np.polynomial.Polynomial([2.0])

    class Scaled(gt.Algebra):
        v: gt.Scalar

        def __mul__(self, other):
            return Scaled(self.v * other.v * float(polynomial(0)))

    x = gt.tensor([1.0], Scaled)
    for polynomial.coef[0] in (2.0, 3.0):
        assert (x * x).item() == Scaled(polynomial.coef[0])


@pytest.mark.filterwarnings("ignore:First-class function type")
def test_numba_follows_helpers_in_tuples():
    gain = 2.0
    helpers = (numba.njit(lambda v: v * gain),)
    assert gt.map(lambda v: helpers[0](v), gt.ones(1), compiler="numba").item() == 2
    gain = 3.0
    assert gt.map(lambda v: helpers[0](v), gt.ones(1), compiler="numba").item() == 3
