"""A fit as a card of HTML, for the dashboard page and for notebooks."""

import math
import threading
import time
from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from reduce_svm.events import (
    BudgetProgress,
    Event,
    PassProgress,
    SearchProgress,
    SolveProgress,
    StageFinished,
    clock,
)
from reduce_svm.markup import card, paragraph, stage_table
from reduce_svm.monitor.state import FitState, planned_name
from reduce_svm.pipeline.report import Report

_UNKNOWN = "\N{EN DASH}"
_LONG_PASS_SECONDS = 3
_STYLE = """<style>
.rsvm .fit { --tone: #2a78d6 }
.rsvm .fit.done { --tone: #1f8448 }
.rsvm .fit:is(.delayed, .warning) { --tone: #b06a00 }
.rsvm .fit.error { --tone: #cc3434 }
.rsvm header { display: flex; flex-wrap: wrap; align-items: baseline; gap: .2em .8em }
.rsvm header .data { flex: 1 1 auto; font-weight: 600 }
.rsvm header .when { opacity: .7; font-variant-numeric: tabular-nums }
.rsvm .status { padding: .1em .7em; border-radius: 1em; font-weight: 600; color: #fff;
  background: var(--tone) }
.rsvm ol.stages { display: flex; flex-wrap: wrap; gap: .5em 3px; margin: .8em 0; padding: 0 }
.rsvm .stages li { flex: 1 1 auto; padding: .2em .8em 0 0; list-style: none; white-space: nowrap;
  border-top: 5px solid #8884 }
.rsvm .stages .done { border-color: #1f8448 }
.rsvm .stages .done::before { content: "\\2713\\a0"; color: #1f8448 }
.rsvm .stages .current { border-color: var(--tone); color: var(--tone); font-weight: 600 }
.rsvm .stages .current::before { content: "\\25cf\\a0" }
.rsvm .stages .to-come { opacity: .6 }
.rsvm .figures { display: flex; flex-wrap: wrap; gap: .5em 2.4em; margin: .6em 0 }
.rsvm .figures b { display: block; font-size: 1.5em; font-weight: 600;
  font-variant-numeric: tabular-nums }
.rsvm .figures small { opacity: .7 }
.rsvm summary { cursor: pointer; opacity: .7 }
</style>"""


class Status(NamedTuple):
    """`tone` is "running" or "delayed" while a fit runs, and then "done", "warning" or "error"."""

    tone: str
    label: str
    sentences: Sequence[str] = ()


class Card:
    """Gathers one fit's events. Another thread may draw it meanwhile."""

    def __init__(self, title: str, data: str) -> None:
        self._title, self._data, self._lock = title, data, threading.Lock()
        self._start_time, self._started = time.strftime("%b %d, %H:%M:%S %Z"), time.monotonic()
        self._state = FitState()
        self.ending: Status | None = None

    def update(self, event: Event) -> None:
        with self._lock:
            self._state.update(event)

    def conclude(self, report: Report | None = None) -> None:
        """The fit has returned a model."""
        state = self._state
        if report is not None and report.note.startswith("max_time="):
            place = state.place if state.running or not state.abandoned else f"in {state.abandoned}"
            self.ending = Status("warning", f"Cut short {place}", report.summary())
            return
        with self._lock:
            state.running, state.to_come = None, []
        exact, sentences = (True, []) if report is None else (report.exact, report.summary())
        if state.search:
            sentences = [f"{state.search}."]
        self.ending = Status("done", "Done" if exact else "Done, not exact", sentences)

    def abandon(self, error: BaseException) -> None:
        """The fit has raised `error`."""
        kind, place = type(error), self._state.place
        if not isinstance(error, Exception):
            self.ending = Status("warning", f"Interrupted {place}", [f"By {kind.__name__}."])
            return
        own = kind.__module__.startswith("reduce_svm.")
        verb = "Refused" if own or isinstance(error, ValueError | TypeError) else "Failed"
        # Not its message, which may quote the data to everyone who can open the dashboard.
        sentence = f"The fit raised {kind.__name__}. Its message went to the caller."
        self.ending = Status("error", f"{verb} {place}", [sentence])

    def html(self, folded: bool = False) -> str:
        """With `folded`, the table of a fit that has ended opens on a click."""
        with self._lock:
            return self._html(self.ending, folded)

    def html_if_lost(self) -> str:
        """What the page should show if it hears no more of this fit."""
        sentence = "Its process has ended, or no longer reaches the scheduler."
        with self._lock:
            lost = Status("error", f"Lost its client {self._state.place}", [sentence])
            return self._html(lost, folded=True)

    def _html(self, ending: Status | None, folded: bool) -> str:
        state, now = self._state, time.monotonic()
        tone, label, sentences = ending or Status(
            "delayed" if state.delay else "running", state.delay.capitalize() or "Running"
        )
        stages = list(state.done)
        if running := state.running:
            support = state.n_support if isinstance(state.progress, SolveProgress) else None
            stages.append(
                StageFinished(
                    running.name, running.rows_in, None, support, now - state.stage_started
                )
            )
        table = stage_table(stages, last_runs=bool(running and not ending)) if stages else ""
        if table and ending and folded:
            table = f"<details><summary>Rows and seconds by stage</summary>{table}</details>"
        header = (
            f'<header><span class="status">{escape(label)}</span>'
            f'<span class="data">{escape(self._data)}</span><span class="when">'
            f"started {self._start_time} &middot; {clock(now - self._started)}</span></header>"
            f"<p><code>{escape(self._title)}</code></p>"
        )
        body = "".join(map(paragraph, sentences)) if ending else _figures(state)
        return card(_STYLE, f'<div class="fit {tone}">{header}{_plan(state)}{body}{table}</div>')


def _plan(state: FitState) -> str:
    """All stages in a row. The rounds of one stage count once."""
    steps = [(planned_name(stage.name), "done") for stage in state.done]
    if state.running:
        steps.append((planned_name(state.running.name), "current"))
    steps = [list(rounds)[-1] for _, rounds in groupby(steps, key=lambda step: step[0])]
    steps += [(name, "to-come") for name in state.to_come]
    items = "".join(f'<li class="{kind}">{escape(name)}</li>' for name, kind in steps)
    return items and f'<ol class="stages">{items}</ol>'


def _figures(state: FitState) -> str:
    figures, chart, left = {}, "", state.seconds_left
    time_left = _UNKNOWN if left is None else clock(left)
    match state.progress:
        case PassProgress(done, total):
            figures = {"of this pass": f"{done / total:.0%}", "left in this pass": time_left}
        case SolveProgress(gap, tol, _, pairs_done, n_pairs):
            figures = {f"gap, to reach {tol:g}": f"{gap:.2g}"}
            if n_pairs > 1:
                figures["class pairs"] = f"{pairs_done:,} of {n_pairs:,}"
            else:
                chart = _chart([math.log(max(gap / tol, 1)) for gap in state.history], "the gap")
        case BudgetProgress(n_passes, objective):
            figures = {"pass": f"{n_passes:,}", "objective": f"{objective:,.6g}"}
            if left and left >= _LONG_PASS_SECONDS:
                figures["left in this pass"] = time_left
            lowest = min(state.history, default=0)
            chart = _chart([value - lowest for value in state.history], "the objective")
        case SearchProgress(done, total, best, score, n_folds):
            figures = {"fits": f"{done:,} of {total:,}"}
            if best:
                folds = "1 fold" if n_folds == 1 else f"{n_folds} folds"
                figures |= {"best so far": best, f"its score, over {folds}": f"{score:.4g}"}
            figures["left"] = time_left
    scores = {f"held out: {k}": f"{v:.2%}" for k, v in state.held_out.items() if k != "rows"}
    support = {} if state.n_support is None else {"support vectors": f"{state.n_support:,}"}
    figures = support | scores | figures  # so that the chart stands beside its figure
    tiles = (f"<div><b>{escape(v)}</b><small>{escape(k)}</small></div>" for k, v in figures.items())
    return f'<div class="figures">{"".join(tiles)}{chart}</div>'


def _chart(heights: Sequence[float], what: str) -> str:
    """A line through `heights`, above a dashed one at 0."""
    if len(heights) < 2:
        return ""
    across, up = 180 / (len(heights) - 1), 44 / (max(heights) or 1)
    points = " ".join(f"{i * across:.1f},{47 - h * up:.1f}" for i, h in enumerate(heights))
    return (
        f'<svg width="180" height="50" fill="none" role="img" aria-label="{what} over time">'
        '<path d="M0 47H180" stroke="#888" stroke-dasharray="3"/>'
        f'<polyline points="{points}" stroke="#2a78d6" stroke-width="2"/></svg>'
    )
