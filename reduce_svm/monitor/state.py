"""Where a fit stands, gathered from its events for every display."""

import math
import re
import time
from collections import Counter, deque

from reduce_svm.events import (
    COMPILING,
    BudgetProgress,
    Delay,
    Event,
    PassProgress,
    Planned,
    Progress,
    SearchProgress,
    SolveProgress,
    StageFinished,
    StageStarted,
)

_RECENT_VALUES = 240
_ROUND = re.compile(r"(?<!stage) \d+$")


def planned_name(stage: str) -> str:
    """The rounds "check 1", "refit 1" and "check 2" all belong to "check"."""
    name = _ROUND.sub("", stage)
    return "check" if name == "refit" else name


class FitState:
    """One fit's stages and progress.

    Attributes
    ----------
    done, running, to_come
        The finished stages, the one that has started and not finished, and the planned names.
    progress : event or None
        The running stage's own measure of progress, or failing that its pass's.
    history : deque of float
        The running stage's recent gaps or objectives.
    held_out : dict
        A budget fit's scores so far, and under "rows" the number of rows that they are on.
    search : SearchProgress or None
        A search's last news, which outlasts its stage.
    abandoned : str
        The last stage that started and has not finished, even if others have followed it.
    """

    def __init__(self) -> None:
        self.done: list[StageFinished] = []
        self.running: StageStarted | None = None
        self.to_come: list[str] = []
        self.progress: Progress | None = None
        self.history: deque[float] = deque(maxlen=_RECENT_VALUES)
        self.held_out: dict[str, float] = {}
        self.search: SearchProgress | None = None
        self.abandoned = ""
        self.n_support: int | None = None
        self.stage_started = self._pass_ends = time.monotonic()
        self._delays: Counter[str] = Counter()  # several workers may compile at once

    @property
    def delay(self) -> str:
        """What holds the fit up, or ""."""
        return ", ".join(+self._delays)

    @property
    def seconds_left(self) -> int | None:
        """Of the running pass, if known."""
        left = self._pass_ends - time.monotonic()
        return math.ceil(left) if left > 0 else None

    @property
    def place(self) -> str:
        """Such as "in stage 2" or "after select"."""
        if self.running:
            return f"in {self.running.name}"
        return f"after {self.done[-1].name}" if self.done else "before its first stage"

    def update(self, event: Event) -> None:
        match event:
            case Planned(stages):
                self.to_come = list(stages)
            case Delay(cause, active):
                self._delays[cause] = max(self._delays[cause] + (1 if active else -1), 0)
            case StageStarted(name):
                if self.running:
                    self.abandoned = self.running.name
                self._reach(name)
                self._switch(event)
            case StageFinished(name):
                if not self.running:  # its result was at hand, so it never started
                    self._reach(name)
                if name == self.abandoned:  # it held other stages
                    self.abandoned = ""
                self._switch(None)
                self.done.append(event)
                self.n_support = event.n_support or self.n_support
                self._delays.pop(COMPILING, None)  # a worker that died cannot say that it is done
            case PassProgress(seconds_left=left):
                self._pass_ends = time.monotonic() + (left or 0)
                # In a stage of many passes, the share of one tells nothing.
                if self.progress is None or isinstance(self.progress, PassProgress):
                    self.progress = event
            case SolveProgress(gap):
                self.n_support = event.n_support
                self._measure(event, gap)
            case BudgetProgress(_, objective, held_out):
                self.held_out = dict(held_out)
                self._measure(event, objective)
            case SearchProgress():
                self.progress = self.search = event

    def _reach(self, stage: str) -> None:
        """The planned stages before this one were skipped."""
        for name in (stage, planned_name(stage)):
            if name in self.to_come:
                self.to_come = self.to_come[self.to_come.index(name) + 1 :]
                return

    def _switch(self, running: StageStarted | None) -> None:
        self.running, self.progress = running, None
        self.stage_started = self._pass_ends = time.monotonic()
        self.history.clear()

    def _measure(self, event: SolveProgress | BudgetProgress, value: float) -> None:
        if type(event) is not type(self.progress):
            self.history.clear()
        self.progress = event
        if math.isfinite(value):
            self.history.append(value)
