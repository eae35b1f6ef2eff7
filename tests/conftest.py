import ast
import importlib.util
import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

import gentensor as gt

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
torch.set_num_threads(1)
# Each worker has a core. The tests of threads set their own.
if "PYTEST_XDIST_WORKER" in os.environ:
    gt.set_num_threads(1)


DEVICE_FIXTURES = {"device": ["cpu", "emulator"], "cuda_device": ["emulator"]}
"""What each is, unless --device names another."""


def pytest_addoption(parser):
    parser.addoption("--device", help="run the tests that take a device, and only on this one")
    parser.addoption("--fuzz", type=int, default=1, help="try this many times the usual seeds")


def pytest_configure(config):
    os.environ["XDG_CACHE_HOME"] = str(config.rootpath / ".pytest_cache" / "kernels")
    if device := config.getoption("device"):
        try:
            gt.zeros((), device=device)
        except gt.DeviceError as error:
            raise pytest.UsageError(str(error)) from None


def takes_a_device(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return any(isinstance(node, ast.arg) and node.arg in DEVICE_FIXTURES for node in nodes)


def pytest_ignore_collect(collection_path, config):
    """A machine with a GPU need not have what other files import, such as Dask, JAX or pandas."""
    is_needless = (
        config.getoption("device")
        and collection_path.match("test_*.py")
        and not takes_a_device(collection_path)
    )
    return is_needless or None


def pytest_generate_tests(metafunc):
    if seeds := metafunc.definition.get_closest_marker("seeds"):
        metafunc.parametrize("seed", range(seeds.args[0] * metafunc.config.getoption("fuzz")))
    chosen = metafunc.config.getoption("device")
    if metafunc.definition.get_closest_marker("glue") and not (chosen or "").startswith("cuda"):
        chosen = "stand_in"
    for name in DEVICE_FIXTURES.keys() & metafunc.fixturenames:
        metafunc.parametrize(name, [chosen] if chosen else DEVICE_FIXTURES[name], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("device"):
        items[:] = [item for item in items if DEVICE_FIXTURES.keys() & item.fixturenames]


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def emulator():
    require(shutil.which("g++"), "the emulator needs g++")
    return "emulator"


@pytest.fixture
def nvrtc():
    require(importlib.util.find_spec("cupy"), "NVRTC needs the `cuda` extra")


@pytest.fixture
def stand_in(emulator):
    """For one test, "cuda" is the real `Gpu` class on a stand-in for CuPy."""
    from tests.kernels.cuda.stand_in import installed

    with installed():
        yield "cuda"


def _device(request):
    """A failure that the test left unread is raised at its end, and not in a later test."""
    is_fixture = request.param in ("emulator", "stand_in")
    name = request.getfixturevalue(request.param) if is_fixture else request.param
    yield name
    gt.zeros((), device=name).item()


device = pytest.fixture(_device, name="device")
cuda_device = pytest.fixture(_device, name="cuda_device")


@pytest.fixture
def rng():
    gt.random.seed(0)
    return np.random.default_rng(0)


@pytest.fixture
def threads():
    """Sets the number of threads, for one test."""
    before = gt.get_num_threads()
    yield gt.set_num_threads
    gt.set_num_threads(before)
