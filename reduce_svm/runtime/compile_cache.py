"""A disk cache for Numba that notices a change in anything that a function compiles in.

Numba's own watches only the function's file, and so serves stale code once a callee or a constant
in another file changes. All use of the internals of its cache is in this file.
"""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted

# The options of every function, and operators that compiled code uses without naming them.
_UNNAMED = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py"))
).digest()


def cache_on_disk(function: Any) -> None:
    """Raises `RuntimeError` if no folder is writable."""
    if is_jitted(function):  # under NUMBA_DISABLE_JIT it is not
        function._cache = _Cache(function.py_func)


class _Cache(FunctionCache):
    def load_overload(self, *arguments: Any) -> Any:
        """Numba looks here before it compiles and saves."""
        self._cache_file._source_stamp = self._stamp
        try:
            return super().load_overload(*arguments)
        except (AttributeError, ImportError):  # the index names an argument's class that has gone
            self.flush()
            return None

    @cached_property
    def _stamp(self) -> Any:
        """Taken at the first call: by then all callees are defined, and import costs no more."""
        return self._cache_file._source_stamp, fingerprint(self._py_func)


def fingerprint(function: FunctionType) -> bytes:
    """A hash of the code and the constants that it reaches, within its package.

    They are read from memory, since the files may have changed since they were imported.
    """
    walk = _Walk(function.__module__.partition(".")[0])
    return hashlib.sha256(_UNNAMED + repr(list(walk.parts(function))).encode()).digest()


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: set[Any] = set()

    def parts(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[Any]:
        """Values with a stable `repr`. `names` are the attributes that the code at hand reads."""
        if is_jitted(value):
            yield from self.parts(sorted(value.targetoptions.items()))
            yield from self._function(value.py_func)
        elif isinstance(value, tuple | list):
            yield getattr(value, "_fields", len(value))
            for item in value:
                yield from self.parts(item)
        elif isinstance(value, set | frozenset):
            yield sorted(map(repr, value))
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names, value.co_varnames
            yield from self.parts(value.co_consts)
        elif isinstance(value, ModuleType | type):
            yield from self._attributes(value, names)
        elif callable(value) and isinstance(inner := inspect.unwrap(value), FunctionType):
            yield from self._function(inner) if self._is_own(inner) else [inner.__qualname__]
        else:
            yield getattr(value, "__name__", value)

    def _is_own(self, value: Any) -> bool:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        return module.partition(".")[0] == self._package

    def _is_new(self, key: Any) -> bool:
        new = key not in self._seen
        self._seen.add(key)
        return new

    def _attributes(self, holder: Any, names: tuple[str, ...]) -> Iterator[Any]:
        yield holder.__name__, getattr(holder, "_fields", ())
        if self._is_own(holder) and self._is_new((holder, names)):
            for name in names:
                value = getattr(holder, name, None)
                if not inspect.isdatadescriptor(value):
                    yield from self.parts(value, names)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        yield function.__qualname__
        if self._is_new(function):
            names = tuple(_names(function.__code__))
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            yield from self.parts([function.__code__, function.__defaults__, cells])
            for name in names:
                yield from self.parts(function.__globals__.get(name), names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
