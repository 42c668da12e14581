"""Ctrl-C, `kill` or a closed terminal: unwind, which removes temporary files, and exit at once."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

_PATIENCE_SECONDS = 0.3
_RETRY_SECONDS = 0.05

_received: list[int] = []
_shortcuts: list[Callable[[], None]] = []


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, _interrupt) for number in numbers}
    try:
        yield
    finally:
        # Whatever was raised: an interrupted import or compilation may surface as any error.
        if _received:
            _exit()
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def impatient(clean_up: Callable[[], None]) -> Iterator[None]:
    """After a signal, wait only briefly for the block to unwind. `clean_up` does what it missed."""
    _shortcuts.append(clean_up)
    try:
        yield
    finally:
        if not _received:
            _shortcuts.remove(clean_up)


def _interrupt(number: int, _: Any) -> NoReturn:
    _received.append(number)
    logging.disable()  # Dask logs a traceback for each thing that it was doing
    sys.unraisablehook = _interrupt_again
    if _shortcuts:
        threading.Timer(_PATIENCE_SECONDS, _exit).start()
    raise KeyboardInterrupt


def _interrupt_again(unraisable: Any) -> None:
    """Python drops an exception that is raised inside a callback, such as the compiler's."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), _received[0])).start()


def _exit() -> NoReturn:
    """Python's own exit would wait for running tasks and for the workers."""
    try:
        for worker in multiprocessing.active_children():
            worker.kill()
        for clean_up in _shortcuts:
            with suppress(OSError):  # the terminal may be gone
                clean_up()
    finally:
        os._exit(128 + _received[0])
