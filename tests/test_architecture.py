"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import bayesnoise as bn

PACKAGE = Path(bn.__file__).parent
# A part may import from the layers before its own. Within a layer, only from itself.
LAYERS = [
    {"_base"},
    {"_inputs", "bounds"},
    {"_core"},
    {"_rules"},
    {"_classes", "_posterior"},
    {"_analyses"},
    {"_real_labels"},
    {"pymc", "theory", "_estimator"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def name_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"}


def imports_of(path):
    """Imports inside functions count too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            assert all(not alias.name.startswith("bayesnoise.") for alias in node.names), path
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            top, _, module = node.module.partition(".")
            for alias in node.names if top == "bayesnoise" else ():
                submodule = f"{module}.{alias.name}".lstrip(".")
                yield submodule if submodule in MODULES else module


GRAPH = {name: set(imports_of(path)) for name, path in MODULES.items()}


def test_each_part_imports_only_from_lower_layers():
    pairs = {(a.split(".")[0], b.split(".")[0]) for a in GRAPH for b in GRAPH[a]}
    assert [(a, b) for a, b in pairs if a != b and DEPTH[a] <= DEPTH[b]] == []


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(MODULES)
