"""`max_time` and Ctrl-C end a fit promptly, in any stage."""

import signal
import threading
import time

import pytest
from sklearn.exceptions import ConvergenceWarning

import reduce_svm as rs
from reduce_svm.events import StageStarted, listening
from reduce_svm.pipeline.run import Run
from tests.samples import blobs, checkerboard

X, y = checkerboard(70_000)


def svc(**parameters):
    return rs.TwoStageSVC(**{"C": 10, "max_support": 60, "max_time": 1e4, **parameters})


def run_out_of_time(monkeypatch, finish, stage):
    runs, offer = [], Run.offer
    monkeypatch.setattr(Run, "offer", lambda run, *a: (runs.append(run), offer(run, *a)))

    def expire(event):
        if event == StageStarted(stage):
            runs[0].started -= 1e4
            runs[0].engine.deadline -= 1e4

    with listening(expire), pytest.warns(ConvergenceWarning, match="max_time=10000.0 ran out"):
        return svc(finish=finish).fit(X, y)


@pytest.mark.parametrize(
    ("finish", "stage"),
    [("exact", stage) for stage in ("recover", "grow", "stage 2", "check 1")]
    + [("budget", stage) for stage in ("sample fit", "budget fit", "last rows")],
)
def test_time_runs_out_in_each_stage(monkeypatch, finish, stage):
    model = run_out_of_time(monkeypatch, finish, stage)
    report = model.report_
    assert stage not in {done.name for done in report.stages}
    assert (report.exact, report.finish) == (False, "budget" if finish == "budget" else "none")
    assert model.score(X, y) > 0.9


def test_time_runs_out_before_last_rows_that_would_need_no_pass(monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.budget.fit.FINAL_TOL", 0.1)
    assert "every row" not in run_out_of_time(monkeypatch, "budget", "last rows").report_.note


def test_time_runs_out_on_a_cluster(monkeypatch, client):
    assert run_out_of_time(monkeypatch, "budget", "budget fit").score(X, y) > 0.9


@pytest.mark.parametrize("finish", ["exact", "budget"])
def test_time_runs_out_before_the_first_model(finish):
    svc(finish=finish).fit(*blobs(3000, d=8))  # so that the solver is compiled
    hard = blobs(30_000, d=8, spread=5)
    model = svc(C=1e4, finish=finish, selector=rs.RandomSelection(30_000), max_time=0.2)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.fit(*hard)
    assert model.report_.seconds < 5  # the whole solve takes minutes
    assert set(model.predict(hard[0][:500])) == {0, 1}


def test_ctrl_c_ends_a_budget_pass():
    model = svc(finish="budget", max_support=500, selector=rs.RandomSelection(1000), gamma=0.115)
    model.fit(rs.synthetic.overlap(2000))  # so that everything is compiled
    pressed = []

    def press():
        pressed.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    timer = threading.Timer(0.1, press)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            listening(lambda event: event == StageStarted("budget fit") and timer.start()),
            pytest.raises(KeyboardInterrupt),
        ):
            model.fit(rs.synthetic.overlap(600_000))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - pressed[0] < 1
