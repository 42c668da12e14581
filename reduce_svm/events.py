"""What a fit says while it runs. Displays subscribe with `listening`."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

logger = logging.getLogger("reduce_svm")


@dataclass(frozen=True)
class Planned:
    """The stages still to come, as far as known. It is sent again if they change."""

    stages: tuple[str, ...]

    def __str__(self) -> str:
        return f"to come: {', '.join(self.stages)}"


@dataclass(frozen=True)
class BudgetProgress:
    """A budget fit's objective after a pass of the running stage, and its held-out scores."""

    n_passes: int
    objective: float
    held_out: dict[str, float]

    def __str__(self) -> str:
        return f"pass {self.n_passes}, objective {self.objective:.6g}"


@dataclass(frozen=True)
class StageStarted:
    name: str
    rows_in: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return f"{self.name} started"


@dataclass(frozen=True)
class PassProgress:
    """`done` of the running pass's `total` pieces are read."""

    done: int
    total: int
    seconds_left: float | None = None

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", about {clock(self.seconds_left)} left"
        return f"{self.done / self.total:.0%} of the pass{left}"


@dataclass(frozen=True)
class SolveProgress:
    """The KKT gap among the rows that the solver is working on, in one of `n_pairs` class pairs."""

    gap: float
    tol: float
    n_support: int
    pairs_done: int
    n_pairs: int

    def __str__(self) -> str:
        pairs = f", {self.pairs_done:,} of {self.n_pairs:,} pairs" if self.n_pairs > 1 else ""
        return f"gap {self.gap:.2g} -> {self.tol:g}, {self.n_support:,} support vectors{pairs}"


@dataclass(frozen=True)
class Stage:
    """A finished stage. A count that does not apply is None."""

    name: str
    rows_in: int
    rows_out: int | None
    n_support: int | None
    seconds: float

    @property
    def counts(self) -> str:
        out = "" if self.rows_out is None else f" -> {self.rows_out:,}"
        support = "" if self.n_support is None else f", {self.n_support:,} support vectors"
        return f"{self.rows_in:,} rows{out}{support}"

    def __str__(self) -> str:
        return f"{self.name} took {self.seconds:.2f} s: {self.counts}"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


Event = Planned | BudgetProgress | StageStarted | PassProgress | SolveProgress | Stage

_listeners: ContextVar[tuple[Callable[[Event], None], ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    """Call `listener` with the events of every fit that this thread runs inside the block.

    `SolveProgress` may come on one of the solver's helper threads.
    """
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def emit(event: Event) -> None:
    _deliver(_listeners.get(), event)


def start_stage(name: str) -> Callable[[int], None]:
    """Announce a pass outside a fit. Call the result with its rows once it is done."""
    emit(StageStarted(name))
    start = time.monotonic()
    return lambda rows: emit(Stage(name, rows, None, None, time.monotonic() - start))


def emitter() -> Callable[[Event], None]:
    """`emit` to this thread's listeners, from any thread."""
    return partial(_deliver, _listeners.get())


def _deliver(listeners: tuple[Callable[[Event], None], ...], event: Event) -> None:
    logger.log(logging.INFO if isinstance(event, Stage) else logging.DEBUG, "%s", event)
    for listener in listeners:
        listener(event)
