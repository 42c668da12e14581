"""A running fit as HTML, for the dashboard page and for notebooks."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape

from reduce_svm.events import Event, PassProgress, SolveProgress, Stage, StageStarted, clock
from reduce_svm.markup import card, paragraph, stage_table
from reduce_svm.pipeline.report import Report

_REDRAW_SECONDS = 0.4
_RECENT_GAPS = 240
_UNKNOWN = "\N{EN DASH}"


class Board:
    """Gathers one fit's events. Another thread may draw it meanwhile."""

    def __init__(self, title: str) -> None:
        self._title, self._lock = title, threading.Lock()
        self._started = self._stage_started = self._heard = time.monotonic()
        self._stages: list[Stage] = []
        self._running: StageStarted | None = None
        self._progress: PassProgress | SolveProgress | None = None
        self._gaps: deque[float] = deque(maxlen=_RECENT_GAPS)
        self._n_support: int | None = None
        self._ending: list[str] = []

    @property
    def ended(self) -> bool:
        return bool(self._ending)

    def update(self, event: Event) -> None:
        with self._lock:
            self._heard = time.monotonic()
            match event:
                case StageStarted():
                    self._running, self._stage_started = event, self._heard
                case PassProgress():
                    self._progress = event
                case SolveProgress():
                    self._progress, self._n_support = event, event.n_support
                    if math.isfinite(event.gap):
                        self._gaps.append(event.gap)
                case Stage():
                    self._stages.append(event)
                    self._running = self._progress = None
                    self._n_support = event.n_support or self._n_support
                    self._gaps.clear()

    def conclude(self, report: Report) -> None:
        self._ending = report.summary()

    def abandon(self, error: BaseException) -> None:
        # Not its message, which may quote the data to everyone who can open the dashboard.
        self._ending = [f"Stopped by {type(error).__name__}."]

    def html(self) -> str:
        title = f"<p><code>{escape(self._title)}</code></p>"
        with self._lock:
            if self.ended:
                return card(title, stage_table(self._stages), *map(paragraph, self._ending))
            now, stages = time.monotonic(), list(self._stages)
            if running := self._running:
                solving = isinstance(self._progress, SolveProgress)
                support, seconds = self._n_support if solving else None, now - self._stage_started
                stages.append(Stage(running.name, running.rows_in, None, support, seconds))
            return card(title, self._figures(now), stage_table(stages, running is not None))

    def _figures(self, now: float) -> str:
        figures = {
            "stage": self._running.name if self._running else _UNKNOWN,
            "elapsed": clock(now - self._started),
            "support vectors": _UNKNOWN if self._n_support is None else f"{self._n_support:,}",
        }
        chart = ""
        match self._progress:
            case PassProgress(done, total, left):
                left = (left or 0) - (now - self._heard)
                figures["of this pass"] = f"{done / total:.0%}"
                figures["left in this pass"] = clock(math.ceil(left)) if left > 0 else _UNKNOWN
            case SolveProgress(gap, tol, _, pairs_done, n_pairs):
                figures[f"gap, to reach {tol:g}"] = f"{gap:.2g}"
                if n_pairs > 1:
                    figures["class pairs"] = f"{pairs_done:,} of {n_pairs:,}"
                elif len(self._gaps) > 1:
                    chart = _gap_chart(self._gaps, tol)
        tiles = (f"<div><b>{escape(v)}</b><small>{k}</small></div>" for k, v in figures.items())
        return f'<div class="figures">{"".join(tiles)}{chart}</div>'


def _gap_chart(gaps: Sequence[float], tol: float) -> str:
    """The gap on a log scale, falling to a dashed line at `tol`."""
    heights = [math.log(max(gap / tol, 1)) for gap in gaps]
    across, up = 180 / (len(gaps) - 1), 44 / (max(heights) or 1)
    points = " ".join(f"{i * across:.1f},{47 - h * up:.1f}" for i, h in enumerate(heights))
    return (
        '<svg width="180" height="50" fill="none" role="img" aria-label="the gap over time">'
        '<path d="M0 47H180" stroke="#888" stroke-dasharray="3"/>'
        f'<polyline points="{points}" stroke="#2a78d6" stroke-width="2"/></svg>'
    )


@contextmanager
def redrawing(draw: Callable[[], None]) -> Iterator[None]:
    """Draw on a thread of its own, so that clocks run and the fit never waits; last, once more."""
    ended = threading.Event()

    def redraw() -> None:
        draw()
        while not ended.wait(_REDRAW_SECONDS):
            draw()

    thread = threading.Thread(target=redraw, name="reduce-svm-display", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        draw()
