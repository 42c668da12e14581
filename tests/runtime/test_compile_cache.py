"""Compiled code on disk is used while it is right, and never after."""

import os
import subprocess
import sys
from importlib import import_module, invalidate_caches

import pytest

SOURCES = {
    "__init__": "",
    "values": "import numpy as np\nOFFSET = 1\nTABLE = np.array([0, 10])\nUNUSED = 5\nFAR = 100",
    "leaf": """
from numba import types
from numba.extending import intrinsic
from reduce_svm.runtime.jit import no_alloc
from sample.values import OFFSET, TABLE

@intrinsic
def constant(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 1000)

@no_alloc
def inner(x, extra=20000):
    return 3 * x + OFFSET + TABLE[1] + constant() + extra  # a comment
""",
    "root": """
from reduce_svm.runtime.jit import jit
from sample import values
from sample.leaf import inner

@jit
def outer(x):
    return later(x) + values.FAR

@jit
def later(x):
    return inner(x)
""",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "sample").mkdir()
    for name, text in SOURCES.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # it would miss edits within a second
    yield folder
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
        del sys.modules[name]


def imported_anew():
    forget()
    invalidate_caches()
    return import_module("sample.root").outer


def result_and_hits(function):
    return function(100_000), function.stats.cache_hits.total()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("leaf", "3 * x", "4 * x", (421_111, 0)),
        ("leaf", "1000", "2000", (322_111, 0)),
        ("leaf", "extra=20000", "extra=30000", (331_111, 0)),
        ("leaf", "no_alloc", "summing", (321_111, 0)),
        ("values", "OFFSET = 1", "OFFSET = 2", (321_112, 0)),
        ("values", "[0, 10]", "[0, 20]", (321_121, 0)),
        ("values", "FAR = 100", "FAR = 200", (321_211, 0)),
        ("values", "UNUSED = 5", "UNUSED = 6", (321_111, 1)),
        ("leaf", "a comment", "another comment", (321_111, 1)),
    ],
)
def test_only_an_edit_that_matters_compiles_again(folder, name, old, new, expected):
    assert result_and_hits(imported_anew()) == (321_111, 0)
    edit(folder / f"{name}.py", old, new)
    assert result_and_hits(imported_anew()) == expected
    assert result_and_hits(imported_anew()) == (expected[0], 1)


def test_a_process_that_outlives_an_edit_does_not_pass_its_code_on(folder):
    outdated = imported_anew()
    edit(folder / "leaf.py", "3 * x", "4 * x")
    assert outdated(100_000) == 321_111
    assert result_and_hits(imported_anew()) == (421_111, 0)


_FINGERPRINTS = """
import importlib, pathlib, reduce_svm
from numba.core.dispatcher import Dispatcher
from reduce_svm.runtime.compile_cache import fingerprint

root = pathlib.Path(reduce_svm.__file__).parent
for path in sorted(root.rglob("*.py")):
    if "runtime.jit import" in path.read_text():
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        for value in vars(importlib.import_module(name)).values():
            if isinstance(value, Dispatcher):
                print(name, value.__name__, fingerprint(value.py_func).hex())
"""


def test_every_process_agrees_on_the_packages_fingerprints():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", _FINGERPRINTS], env={**os.environ, "PYTHONHASHSEED": seed}
        ).splitlines()
        for seed in "12"
    )
    assert len(first) > 50 and first == second


def test_an_argument_s_class_may_be_renamed(folder):
    text = (
        "from typing import NamedTuple\nfrom reduce_svm.runtime.jit import jit\n"
        "class {0}(NamedTuple):\n    x: int\n"
        "@jit\ndef first(pair):\n    return pair.x\n"
        "VALUE = first({0}(7))"
    )
    for name in ("Old", "New"):
        (folder / "named.py").write_text(text.format(name))
        forget(), invalidate_caches()
        assert import_module("sample.named").VALUE == 7
