import ast
import importlib
import subprocess
import sys

import pytest

import gentensor as gt
from tests import ROOT

PUBLIC = [
    "",
    ".algebras",
    ".dask",
    ".laws",
    ".linalg",
    ".nn",
    ".nn.functional",
    ".optim",
    ".random",
    ".testing",
    ".torch",
]


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


def test_importing_loads_no_compiler_and_no_extra():
    loaded = python("import gentensor, sys; print(*sys.modules)").stdout.split()
    assert "numpy" in loaded
    assert not {"llvmlite", "numba", "jinja2", "cupy", "hypothesis", "torch"} & set(loaded)


@pytest.mark.parametrize("folder", ["algebras", "kernels"])
def test_a_bare_import_is_refused(folder):
    assert f"import gentensor.{folder}" in python(f"import {folder}").stderr


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented(name):
    module = importlib.import_module(f"gentensor{name}")
    assert module.__all__
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


def test_built_in_algebras_use_only_what_a_user_has():
    files = {"__init__", "numpy_types", "plugins"}
    for path in (path for path in (ROOT / "algebras").glob("*.py") if path.stem not in files):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert "protocol." not in node.module
                assert "kernels" not in node.module
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "gt":
                assert node.attr in gt.__all__
