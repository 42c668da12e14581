import ast
from pathlib import Path

import pytest

import reduce_svm

ROOT = Path(reduce_svm.__file__).parent
# From the bottom up. A module may import from its own layer and from those before it.
LAYERS = [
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
    "cli",
]
MODULES = [path for path in sorted(ROOT.rglob("*.py")) if not path.match("reduce_svm/__*")]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reduce_svm."):
            yield node.module.split(".")[1]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_downward(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    own = [path for path in MODULES if path.relative_to(ROOT).parts[0] in (layer, f"{layer}.py")]
    upward = {(path.name, n) for path in own for n in imported_layers(path) if n not in allowed}
    assert own and not upward


def test_every_module_has_a_layer():
    assert {Path(path.relative_to(ROOT).parts[0]).stem for path in MODULES} == set(LAYERS)
