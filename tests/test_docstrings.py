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
    """From the source, which has those of constants too, and says where a function is written."""
    nodes = ast.walk(ast.parse(source_of(name)))
    values = [getattr(node.value, "value", None) for node in nodes if isinstance(node, ast.Expr)]
    return [value for value in values if isinstance(value, str)]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_show(name):
    """Each begins with no names, as it does for a user who pastes it."""
    runner = doctest.DocTestRunner(verbose=False)
    for text in docstrings(name):
        runner.run(doctest.DocTestParser().get_doctest(text, {"__name__": __name__}, name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0
