"""The examples in docstrings run, and print what they show."""

import doctest
import importlib.util
import pkgutil
from pathlib import Path

import pytest

import gentensor


def has_examples(name):
    return ">>> " in Path(importlib.util.find_spec(name).origin).read_text(encoding="utf-8")


MODULES = [
    module.name
    for module in pkgutil.walk_packages(gentensor.__path__, "gentensor.")
    if has_examples(module.name)
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_show(name):
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False)
    assert attempted > 0
    assert failed == 0
