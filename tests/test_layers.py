import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import reduce_svm

ROOT = Path(reduce_svm.__file__).parent
# From the bottom up. A module may import from its own layer and from those before it.
LAYERS = [
    "public",
    "arrays",
    "checks",
    "events",
    "markup",
    "urls",
    "scratch",
    "archive",
    "stored",
    "runtime",
    "dataset",
    "execution",
    "sampling",
    "readers",
    "encoding",
    "synthetic",
    "kernels",
    "solver",
    "selection",
    "pipeline",
    "monitor",
    "estimators",
    "linear",
    "machines",
    "sums",
    "persistence",
    "plots",
    "__init__",
    "cli",
    "__main__",
]
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text())
    )
    for path in sorted(ROOT.rglob("*.py"))
}


def imported_by(module):
    """The package's modules that it imports anywhere: also in functions, or only for types."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in TREES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names if node.module in TREES else ():
                yield name if (name := f"{node.module}.{alias.name}") in TREES else node.module


def layer_of(module):
    return module.split(".")[1] if "." in module else "__init__"


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_downward(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    own = [module for module in TREES if layer_of(module) == layer]
    assert own and not {(a, b) for a in own for b in imported_by(a) if layer_of(b) not in allowed}


def test_every_module_has_a_layer():
    assert set(map(layer_of, TREES)) == set(LAYERS)


def test_no_modules_import_each_other_in_a_circle():
    """`static_order` raises an error that lists the circle."""
    graph = {module: set(imported_by(module)) for module in TREES}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert counts and not [name for name, count in counts.items() if count > 1]
