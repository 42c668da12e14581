"""Progress on standard error."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from reduce_svm.events import Event, PassProgress, SolveProgress, Stage, StageStarted, listening
from reduce_svm.monitor.text import printable

_RECENT_STAGES = 12


@contextmanager
def show_progress(keep: bool = True) -> Iterator[None]:
    """Show the stages that this thread runs: live on a terminal, else a line as each one ends.

    Without `keep`, the terminal is left as it was, for a caller that goes on to print the report.
    """
    console = Console(stderr=True, force_jupyter=False)
    if not (console.is_interactive and sys.stderr.isatty()):
        with listening(_print_finished):
            yield
        return
    display = _Display(console, keep)
    # Standard output may be a file of results, which must not be drawn into the terminal.
    live = Live(console=console, get_renderable=display.draw, transient=True, redirect_stdout=False)
    with live, listening(display.update):
        yield


def restore_cursor() -> None:
    """For a process that exits without leaving `show_progress`."""
    Console(stderr=True).show_cursor()


def _describe(stage: Stage) -> str:
    return f"{printable(stage.name):<12}{stage.seconds:>8.2f} s  {stage.counts}"


def _print_finished(event: Event) -> None:
    if isinstance(event, Stage):
        print(_describe(event), file=sys.stderr, flush=True)


class _Display:
    def __init__(self, console: Console, keep: bool) -> None:
        self._recent: deque[Text] = deque(maxlen=_RECENT_STAGES)
        self._show_finished = console.print if keep else self._recent.append
        self._running = Progress(
            TextColumn("{task.description:<12}", markup=False),
            SpinnerColumn("line"),
            TimeElapsedColumn(),
            BarColumn(16),
            TextColumn("{task.fields[detail]}", markup=False),
            console=console,
        )
        self._task = self._running.add_task("", visible=False, detail="")

    def draw(self) -> Group:
        return Group(*self._recent, self._running)

    def update(self, event: Event) -> None:
        match event:
            case StageStarted(name):
                self._running.remove_task(self._task)
                self._task = self._running.add_task(printable(name), total=None, detail="")
            case PassProgress(done, total):
                # A full bar would stop the clock, and a stage goes on after its pass.
                completed = min(done, total - 1e-6)
                self._running.update(self._task, completed=completed, total=total, detail=event)
            case SolveProgress():
                self._running.update(self._task, detail=event)
            case Stage():
                self._running.update(self._task, visible=False)
                self._show_finished(Text(_describe(event)))
