"""Progress on standard error."""

import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from reduce_svm.events import (
    NO_WORKERS,
    Delay,
    Event,
    PassProgress,
    Planned,
    SearchProgress,
    StageFinished,
    clock,
    listening,
)
from reduce_svm.monitor.state import FitState
from reduce_svm.monitor.text import printable
from reduce_svm.runtime.compiling import announcing_compilation

_RECENT_STAGES = 12
_BAR_WIDTH = 16


@contextmanager
def show_progress(keep: bool = True) -> Iterator[None]:
    """Show the stages that this thread runs: live on a terminal, else a line as each one ends.

    Without `keep`, the terminal is left as it was, for a caller that goes on to print the report.
    """
    console = Console(stderr=True, force_jupyter=False)
    if not (console.is_interactive and sys.stderr.isatty()):
        with listening(_print_plainly):
            yield
        return
    display = _Display(console, keep)
    # Standard output may be a file of results, which must not be drawn into the terminal.
    live = Live(console=console, get_renderable=display.draw, transient=True, redirect_stdout=False)
    with live, listening(display.update), announcing_compilation():
        yield


def restore_cursor() -> None:
    """For a process that exits without leaving `show_progress`."""
    Console(stderr=True).show_cursor()


def _describe(stage: StageFinished) -> str:
    return f"{printable(stage.name):<12}{stage.seconds:>8.2f} s  {stage.counts}"


def _print_plainly(event: Event) -> None:
    if isinstance(event, StageFinished):
        print(_describe(event), file=sys.stderr, flush=True)
    elif event == Delay(NO_WORKERS, True):
        print(event, file=sys.stderr, flush=True)


class _Display:
    """The finished stages, a line for the running one, and a line for those to come."""

    def __init__(self, console: Console, keep: bool) -> None:
        self._recent: deque[Text] = deque(maxlen=_RECENT_STAGES)
        self._show_finished = console.print if keep else self._recent.append
        self._state, self._lock = FitState(), threading.Lock()
        self._spinner = Spinner("line", style="progress.spinner")

    def update(self, event: Event) -> None:
        with self._lock:
            self._state.update(event)
        if isinstance(event, StageFinished):
            self._show_finished(Text(_describe(event)))

    def draw(self) -> Group:
        with self._lock:
            state = self._state
            lines: list[RenderableType] = list(self._recent)
            if state.running or state.delay:
                lines.append(self._running_line())
            if state.to_come and state.running:
                lines.append(Text(printable(Planned(tuple(state.to_come))), style="dim"))
        return Group(*lines)

    def _running_line(self) -> Table:
        state, line = self._state, Table.grid(padding=(0, 1))
        name = Text(f"{printable(state.running.name if state.running else ''):<12}")
        elapsed = Text(clock(time.monotonic() - state.stage_started), style="progress.elapsed")
        bar = ProgressBar(total=None, width=_BAR_WIDTH)
        if isinstance(state.progress, PassProgress | SearchProgress):
            bar.update(state.progress.done, state.progress.total)
        detail = Text(printable(state.delay or state.progress or ""))
        line.add_row(name, self._spinner, elapsed, bar, detail)
        return line
