import io
import sys
import time

import pytest

from reduce_svm.events import (
    BudgetProgress,
    Delay,
    PassProgress,
    Planned,
    SolveProgress,
    StageFinished,
    StageStarted,
    emit,
)
from reduce_svm.monitor.terminal import show_progress

NAME = "[red]x\x1b]0;title\x07"
SHOWN = r"[red]x\x1b]0;title\x07"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def wait_for(terminal, text):
    deadline = time.monotonic() + 10
    while text not in terminal.getvalue():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_without_a_terminal_each_stage_is_a_plain_line(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with show_progress():
        emit(StageStarted("recover"))
        emit(PassProgress(1, 2))
        emit(StageFinished("recover", 50_000, 1_200, None, 1.5))
        emit(StageFinished(NAME, 1_200, None, 300, 0.25))
    emit(StageFinished("later", 1, None, None, 0))
    assert capsys.readouterr() == (
        "",
        "recover         1.50 s  50,000 rows -> 1,200\n"
        f"{SHOWN}    0.25 s  1,200 rows, 300 support vectors\n",
    )


@pytest.mark.parametrize("keep", [True, False])
def test_a_terminal_shows_the_running_stage_and_gets_its_cursor_back(monkeypatch, keep):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt), show_progress(keep):
        emit(StageFinished("survey", 50_000, 1_200, None, 1.5))
        emit(StageStarted(NAME))
        emit(PassProgress(1, 2))
        wait_for(terminal, SHOWN)
        emit(PassProgress(1, 2, seconds_left=75))
        wait_for(terminal, "50% of the pass, about 01:15 left")
        emit(SolveProgress(0.5, 1e-3, 1_234, 0, 1))
        wait_for(terminal, "gap 0.5 -> 0.001, 1,234 support vectors")
        emit(Planned(("recover", "check")))
        wait_for(terminal, "to come: recover, check")
        emit(BudgetProgress(3, 12.5, {"rows": 9, "stage 1": 0.75}))
        emit(PassProgress(1, 4))
        wait_for(terminal, "pass 3, objective 12.5; held out: stage 1 75.00%")
        emit(Delay("compiling", True))
        wait_for(terminal, "compiling")
        raise KeyboardInterrupt
    drawn = terminal.getvalue()
    assert "50,000 rows -> 1,200" in drawn
    assert "\x07" not in drawn
    assert drawn.rindex("\x1b[?25h") > drawn.rindex("\x1b[?25l")
