"""What import-linter cannot see: cycles through packages, and reaching round the door."""

import ast
import graphlib

import grimp
import pytest

from tests import ROOT

BELOW_THE_DOOR = {"_array", "xp", "library", "launch", "upload", "download", "to_library"}


def test_no_modules_import_each_other():
    graph = grimp.build_graph("gentensor", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize("folder", ["_ops", "linalg", "nn", "optim", "random", "sparse"])
def test_nothing_above_the_door_touches_an_array(folder):
    paths = sorted((ROOT / "gentensor" / folder).rglob("*.py"))
    assert paths
    for path in paths:
        nodes = ast.walk(ast.parse(path.read_bytes()))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert not used & BELOW_THE_DOOR, path
