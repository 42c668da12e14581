"""Importing no more than a job uses, since a cold start is mostly imports."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any


def is_a(value: Any, class_path: str) -> bool:
    """`isinstance` that imports nothing: a class that nobody has loaded has no instances."""
    module, _, name = class_path.rpartition(".")
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def import_quickly(name: str) -> ModuleType:
    """One of the package's modules, nearly all of which stand on scikit-learn."""
    if name in sys.modules:
        return import_module(name)  # unlike the entry, this waits for another thread's import
    with _collector_paused():
        # These two are half of scikit-learn's start-up, and its base classes use neither.
        with _postponed("pandas"), _postponed("scipy.stats"):
            import_module("sklearn.base")
        return import_module(name)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Imports make little garbage, but so many objects that the collector would run all along."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


@contextmanager
def _postponed(name: str) -> Iterator[None]:
    """Inside the block, `import name` gives a stand-in that loads the module on its first use.

    `importlib.util.LazyLoader` would not do: the import statement itself makes it load.
    """
    stand_in = module_from_spec(ModuleSpec(name, None))  # `find_spec` refuses one without a spec

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def forward(attribute: str) -> Any:
        withdraw()
        return getattr(import_module(name), attribute)

    vars(stand_in)["__getattr__"] = forward
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
