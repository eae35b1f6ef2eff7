"""The examples in docstrings run, and print what they show."""

import ast
import doctest
import importlib.util
import pkgutil
from pathlib import Path

import pytest

import gentensor


def source_of(name):
    return Path(importlib.util.find_spec(name).origin).read_text(encoding="utf-8")


MODULES = [
    module.name
    for module in pkgutil.walk_packages(gentensor.__path__, "gentensor.")
    if ">>> " in source_of(module.name)
]


def docstrings(name):
    """From the source, since a public function does not name the module that it is written in."""
    tree = ast.parse(source_of(name))
    kinds = ast.Module | ast.ClassDef | ast.FunctionDef
    return [ast.get_docstring(node) or "" for node in ast.walk(tree) if isinstance(node, kinds)]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_show(name):
    names, runner = vars(importlib.import_module(name)), doctest.DocTestRunner(verbose=False)
    for text in docstrings(name):
        runner.run(doctest.DocTestParser().get_doctest(text, names.copy(), name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0
