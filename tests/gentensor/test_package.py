import ast
import importlib
import inspect
import pickle
import subprocess
import sys
from collections import Counter

import pytest

import gentensor as gt
from gentensor.algebras import Complex, Dual, Interval, toolkit
from tests import ROOT

PUBLIC = [
    "",
    ".algebras",
    ".algebras.toolkit",
    ".dask",
    ".fft",
    ".laws",
    ".linalg",
    ".sparse",
    ".nn",
    ".nn.functional",
    ".optim",
    ".random",
    ".testing",
    ".torch",
]


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


def is_own_code(value):
    return callable(value) and value.__module__.startswith("gentensor")


def test_importing_loads_no_compiler_and_no_extra():
    loaded = python("import gentensor, sys; print(*sys.modules)").stdout.split()
    assert "numpy" in loaded
    assert not {"llvmlite", "numba", "jinja2", "cupy", "hypothesis", "torch"} & set(loaded)


@pytest.mark.parametrize("folder", ["algebras", "kernels"])
def test_a_bare_import_is_refused(folder):
    assert f"import gentensor.{folder}" in python(f"import {folder}").stderr


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_with_examples(name):
    module = importlib.import_module(f"gentensor{name}")
    assert module.__all__
    values = {name: getattr(module, name) for name in module.__all__}
    assert [name for name, value in values.items() if not value.__doc__] == []
    own = [name for name, value in values.items() if is_own_code(value)]
    assert [name for name in own if ">>> " not in values[name].__doc__] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_has_each_public_name_once(name):
    pages = (ROOT / "docs" / "reference").glob("*.md")
    lines = Counter(line for page in pages for line in page.read_text("utf-8").splitlines())
    module = importlib.import_module(f"gentensor{name}")
    names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    whole = f"::: {module.__name__}"
    assert [name for name in names if lines[whole] + lines[f"{whole}.{name}"] != 1] == []


def test_built_in_algebras_use_only_what_a_user_has():
    files = {"__init__", "numpy_types", "plugins", "toolkit"}
    for path in (path for path in (ROOT / "algebras").glob("*.py") if path.stem not in files):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert "protocol." not in node.module
                assert "kernels" not in node.module
                if node.module.endswith("toolkit"):
                    assert {alias.name for alias in node.names} <= set(toolkit.__all__), path
                else:  # The module itself would bring its private names along.
                    assert "toolkit" not in {alias.name for alias in node.names}, path
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("gentensor") for alias in node.names), path
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "gt":
                assert node.attr in gt.__all__


@pytest.mark.parametrize("name", toolkit.__all__)
def test_the_toolkit_has_examples_a_row_in_the_manual_and_public_pickles(name):
    value = getattr(toolkit, name)
    assert ">>> " in value.__doc__
    assert f"`{name}" in (ROOT / "docs" / "algebras.md").read_text(encoding="utf-8")
    assert value.__module__ == ("gentensor.algebras" if name == "Real" else toolkit.__name__)
    assert pickle.loads(pickle.dumps(value)) is value


def test_the_toolkit_answers_for_a_tensor_as_for_its_elements():
    t = gt.tensor([Complex(Dual(1.0, 5.0), Dual(2.0, 7.0))])
    assert toolkit.nesting_of(t) == toolkit.nesting_of(t[0].item()) == (Complex, Dual)
    assert toolkit.carries_derivatives(t)
    assert not toolkit.holds_bounds(t)
    assert toolkit.holds_bounds(gt.zeros(1, Interval))
    assert toolkit.primal(t).algebra == Complex[gt.float64]
    assert toolkit.primal(t)[0].item() == Complex(1, 2)


@pytest.mark.parametrize(
    ("name", "others"),
    [("has_minus_sign", ()), ("with_rule", [list]), ("with_gradient_of", [None])],
)
def test_the_toolkit_says_how_to_trace_a_plain_number(name, others):
    with pytest.raises(gt.TraceError, match=rf"{name} takes a traced real.*gt\.floating_point"):
        getattr(toolkit, name)(1.5, *others)
