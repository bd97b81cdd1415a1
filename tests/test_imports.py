"""Imports run downward through the packages, with no cycle, also inside functions."""

import ast
import graphlib

from tests.helpers import ROOT

PACKAGE = ROOT / "src" / "ddpg_lightning"
# Each may import those after it. A module at the top level is below them all.
LAYERS = [
    *("__main__", "cli", "audit", "studies", "training", "callbacks", "plant", "agent", "logs"),
    *("experience", "evaluation", "policy", "engine", "envs", "storage", "config"),
]


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module
            yield from (f"{node.module}.{each.name}" for each in node.names)


def import_graph():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    return {name: paths.keys() & set(imports_in(path)) for name, path in paths.items()}


def depth(module):
    layer = module.split(".")[1]
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


def test_imports_run_downward():
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} <= set(LAYERS)
    pairs = [(module, each) for module, imported in import_graph().items() for each in imported]
    assert [(module, each) for module, each in pairs if depth(each) < depth(module)] == []


def test_no_import_is_part_of_a_cycle():
    graph = import_graph()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph) > 100
