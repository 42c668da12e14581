"""What a fit says while it runs. Displays subscribe with `listening`."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import timedelta

logger = logging.getLogger("reduce_svm")

COMPILING, NO_WORKERS = "compiling", "waiting for workers"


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
        scores = (f"{name} {score:.2%}" for name, score in self.held_out.items() if name != "rows")
        held_out = f"; held out: {listed}" if (listed := ", ".join(scores)) else ""
        return f"pass {self.n_passes}, objective {self.objective:.6g}{held_out}"


@dataclass(frozen=True)
class Delay:
    """The fit begins, or ceases, to be held up by `cause`: `COMPILING` or `NO_WORKERS`."""

    cause: str
    active: bool

    def __str__(self) -> str:
        return self.cause if self.active else f"no longer {self.cause}"


@dataclass(frozen=True)
class FoldScored:
    """One fit of a search has been scored."""

    candidate: str
    fold: int
    score: float

    def __str__(self) -> str:
        return f"{self.candidate} scored {self.score:.4g} on fold {self.fold}"


@dataclass(frozen=True)
class SearchProgress:
    """`done` of `total` fits are scored. The `best` candidate has a mean `score` on `n_folds`."""

    done: int
    total: int
    best: str = ""
    score: float = 0.0
    n_folds: int = 0

    def __str__(self) -> str:
        best = self.best and f"; best: {self.best}, scoring {self.score:.4g}"
        return f"{self.done:,} of {self.total:,} fits{best}"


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
class StageFinished:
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


Progress = PassProgress | SolveProgress | BudgetProgress | SearchProgress
Event = Planned | StageStarted | Progress | Delay | FoldScored | StageFinished

Listener = Callable[[Event], None]


@dataclass(frozen=True)
class _Audience:
    """`own` listens to the innermost fit alone, and hears each event first."""

    listeners: tuple[Listener, ...] = ()
    own: tuple[Listener, ...] = ()
    muted: bool = False

    def hear(self, event: Event) -> None:
        notable = isinstance(event, StageFinished) or event == Delay(NO_WORKERS, True)
        logger.log(logging.INFO if notable else logging.DEBUG, "%s", event)
        for listener in (*self.own, *self.listeners):
            listener(event)


_NOBODY = _Audience()
_audience = ContextVar("audience", default=_NOBODY)


@contextmanager
def _heard_by(change: Callable[[_Audience], _Audience]) -> Iterator[None]:
    token = _audience.set(change(_audience.get()))
    try:
        yield
    finally:
        _audience.reset(token)


def listening(listener: Listener) -> AbstractContextManager[None]:
    """Call `listener` with the events of every fit that this thread runs inside the block.

    Progress and `Delay` may come on other threads.
    """
    return _heard_by(lambda outer: replace(outer, listeners=(*outer.listeners, listener)))


def following(listener: Listener) -> AbstractContextManager[None]:
    """Like `listening`, but deaf while another is `following` inside the block."""
    return _heard_by(lambda outer: replace(outer, own=(listener,)))


def muted() -> AbstractContextManager[None]:
    """The fits inside the block are steps of another: they reach no listener, and get no card."""
    return _heard_by(lambda _: _Audience(muted=True))


def is_muted() -> bool:
    return _audience.get().muted


def is_heard() -> bool:
    return bool(_audience.get().own or _audience.get().listeners)


def emit(event: Event) -> None:
    _audience.get().hear(event)


def start_stage(name: str, rows_in: int = 0) -> Callable[[int], None]:
    """Announce a pass outside a fit. Call the result with its rows once it is done."""
    emit(StageStarted(name, rows_in))
    start = time.monotonic()
    return lambda rows: emit(StageFinished(name, rows, None, None, time.monotonic() - start))


def emitter() -> Listener:
    """`emit` to this thread's listeners, from any thread."""
    return _audience.get().hear
