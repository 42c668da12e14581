import logging
import re
from dataclasses import replace
from html import escape
from types import SimpleNamespace

import nbformat
import numba
import numpy as np
from nbclient import NotebookClient

import reduce_svm as rs
from reduce_svm.events import (
    BudgetProgress,
    Delay,
    PassProgress,
    Planned,
    SolveProgress,
    StageFinished,
    StageStarted,
    listening,
)
from reduce_svm.execution.pace import Pace
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.monitor.card import Card
from reduce_svm.monitor.watch import watched
from reduce_svm.solver.descent import Descent
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.limits import Limits
from reduce_svm.solver.steps import HostSteps, Variables

MARKUP = "<script>alert('x')</script>"


def test_a_long_solve_is_heard_and_logged(long_solve, caplog):
    with caplog.at_level(logging.DEBUG, "reduce_svm"):
        first, second = long_solve()
    assert 0 < first.n_support < 150_000 and first.gap > first.tol == 1e-3
    assert (second.pairs_done, second.n_pairs) == (0, 1)
    assert f"gap {first.gap:.2g} -> 0.001, {first.n_support:,} support vectors" in caplog.messages
    stages = [record.message for record in caplog.records if record.levelno == logging.INFO]
    assert stages[-1].startswith("select took") and stages[-1].endswith("150,000 rows -> 150,000")


def test_support_vectors_are_counted_through_shrinking():
    X, y, _ = rs.synthetic.arrays(rs.synthetic.overlap(8_000))
    sign, counts = y.astype(float), []
    variables = Variables(0 * sign, sign.copy(), np.minimum(sign, 0), np.maximum(sign, 0))

    def beat(gap, n_support):
        aside = sum(np.count_nonzero(coef[rows]) for coef, rows in descent._set_aside)
        counts.append((n_support, aside))

    descent = Descent(HostSteps(), 0, 1e9, Limits(progress=SimpleNamespace(due=0, report=beat)))
    descent.run(Gram.of(Kernel("rbf", 0.115), X), variables, 1e-3)
    # The last shrunk problem ends on the solution, with many support vectors set aside.
    n_support, (last_shrunk, aside) = np.count_nonzero(variables.coef), counts[-2]
    assert counts[0] == (0, 0) and counts[-1] == (n_support, 0)
    assert last_shrunk == n_support and aside > n_support / 4


def test_time_left_follows_the_pace_or_is_not_given():
    times = iter([0, 9, 10, 14, 99, 100, 104])
    pace = Pace(lambda: next(times))
    guesses = [pace.seconds_left(done, 8, slots=2) for done in (1, 2, 2, 2, 8, 2)]
    assert guesses == [None, 30, 26, None, None, 12]  # the last is of a second pass
    assert str(PassProgress(2, 8, 90)) == "25% of the pass, about 01:30 left"


def test_a_card_shows_the_running_stage():
    card = Card(MARKUP, MARKUP)
    card.update(StageFinished("stage 1", 4_000, None, 321, 0.5))
    card.update(StageStarted(MARKUP, 9_000_000))
    card.update(PassProgress(1, 4, 7_200))
    html = card.html()
    assert all(text in html for text in ("<b>321</b>", "<b>25%</b>", "9,000,000"))
    assert "<b>2:00:00</b>" in html or "<b>1:59:" in html
    assert MARKUP not in html and html.count(escape(MARKUP)) == 4
    card.update(SolveProgress(0.25, 1e-3, 400, 2, 6))
    assert "<b>2 of 6</b>" in card.html() and "left in this pass" not in card.html()


def test_a_card_shows_the_stages_done_running_and_to_come():
    card = Card("", "")

    def after(*names):
        for name in names:
            card.update(StageStarted(name))
            if name != names[-1]:
                card.update(StageFinished(name, 1, None, None, 0))
        steps = re.findall(r'<li class="(.*?)">(.*?)</li>', card.html())
        marks = {"done": "+", "current": ">", "to-come": "?"}
        card.update(StageFinished(names[-1], 1, None, None, 0))
        return ", ".join(marks[kind] + name for kind, name in steps)

    card.update(Planned(("survey", "select", "stage 1", "budget fit")))
    assert after("count") == ">count, ?survey, ?select, ?stage 1, ?budget fit"
    assert after("survey", "stage 1") == "+count, +survey, >stage 1, ?budget fit"
    card.update(Planned(("stage 2", "check", "calibrate")))
    assert after("stage 2", "check 1", "refit 1", "check 2") == (
        "+count, +survey, +stage 1, +stage 2, >check, ?calibrate"
    )
    card.conclude()
    assert "calibrate" not in card.html()


def test_a_budget_fit_shows_its_passes_and_not_the_share_of_one():
    card = Card("", "")
    card.update(StageStarted("budget fit"))
    card.update(BudgetProgress(3, 1234.5, {"rows": 900, "stage 1": 0.875, MARKUP: 0.5}))
    card.update(PassProgress(1, 2))
    assert dict(re.findall(r"<b>(.*?)</b><small>(.*?)</small>", card.html())) == {
        "3": "pass",
        "1,234.5": "objective",
        "87.50%": "held out: stage 1",
        "50.00%": f"held out: {escape(MARKUP)}",
    }


def test_a_real_budget_fits_card_follows_its_passes():
    card, drawn = Card("", ""), []

    def draw(event):
        card.update(event)
        if isinstance(event, BudgetProgress):
            drawn.append(card.html())

    model = rs.TwoStageSVC(gamma=0.115, finish="budget", max_support=50)
    with listening(draw):
        model.fit(rs.synthetic.overlap(30_000))
    assert "<b>1</b><small>pass<" in drawn[0] and "<b>2</b><small>pass<" in drawn[1]
    score = model.report_.held_out["stage 1"]
    assert f"<b>{score:.2%}</b><small>held out: stage 1<" in drawn[-1]
    assert not any("of this pass" in html for html in drawn)


def test_compiling_is_named_during_a_watched_fit_only():
    inner = numba.njit(lambda: 7)
    with listening((events := []).append):
        with watched(None, True, None):
            numba.njit(lambda: inner())()
        numba.njit(lambda: 8)()
    assert events == [Delay("compiling", True), Delay("compiling", False)]
    card = Card("", "")
    for event in (events[0], *events):  # two workers begin, and one ends
        card.update(event)
    assert ">Compiling<" in card.html()
    card.update(events[1])
    assert ">Running<" in card.html()


def test_a_report_is_a_table_in_which_text_stays_text():
    report = rs.TwoStageSVC().fit(np.arange(2400.0).reshape(-1, 2), np.arange(1200) > 600).report_
    html = report._repr_html_()
    assert html.count("<tr") == 1 + len(report.stages)
    assert ">1,200</td>" in html and report.verdict in html
    odd = replace(
        report, exact=False, note=MARKUP, stages=(StageFinished(MARKUP, 0, None, None, 0),)
    )
    assert MARKUP not in odd._repr_html_() and odd._repr_html_().count(escape(MARKUP)) == 2


def test_a_notebook_gets_one_output_that_ends_as_the_report():
    code = "import reduce_svm as rs; rs.TwoStageSVC(verbose=True).fit([[0], [1]], [0, 1]);"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (output,) = NotebookClient(notebook).execute().cells[0].outputs
    assert "Exact: the KKT gap over all 2 rows" in output.data["text/html"]
