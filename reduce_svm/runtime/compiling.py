"""Telling a fit's listeners when Numba compiles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.event import Listener, install_listener

from reduce_svm.events import COMPILING, Delay, emitter


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Emit a `Delay` while any thread compiles: Numba's one lock then holds up the others too."""
    announcer = _Announcer()
    try:
        with install_listener("numba:compile", announcer):
            yield
    finally:
        announcer.set_depth(0)


class _Announcer(Listener):
    """Compiling a function compiles those that it calls, so Numba's events nest."""

    def __init__(self) -> None:
        self._emit, self._depth = emitter(), 0

    def on_start(self, _: Any) -> None:
        self.set_depth(self._depth + 1)

    def on_end(self, _: Any) -> None:
        self.set_depth(max(self._depth - 1, 0))  # it may have begun before the block

    def set_depth(self, depth: int) -> None:
        was_active, self._depth = self._depth > 0, depth
        if was_active != (depth > 0):
            self._emit(Delay(COMPILING, depth > 0))
