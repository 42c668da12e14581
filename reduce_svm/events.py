"""What a fit says while it runs. Displays subscribe with `listening`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

logger = logging.getLogger("reduce_svm")


@dataclass(frozen=True)
class StageStarted:
    name: str


@dataclass(frozen=True)
class PassProgress:
    """`done` of the running pass's `total` pieces are read."""

    done: int
    total: int


@dataclass(frozen=True)
class Stage:
    """A finished stage. A count that does not apply is None."""

    name: str
    rows_in: int
    rows_out: int | None
    n_support: int | None
    seconds: float


Event = StageStarted | PassProgress | Stage

_listeners: ContextVar[tuple[Callable[[Event], None], ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    """Call `listener` with the events of every fit that this thread runs inside the block."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def emit(event: Event) -> None:
    logger.log(logging.INFO if isinstance(event, Stage) else logging.DEBUG, "%s", event)
    for listener in _listeners.get():
        listener(event)
