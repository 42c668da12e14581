import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import urlopen

import dask.config
import fsspec
import numba
import numpy as np
import pytest
from distributed import Client
from playwright.sync_api import expect
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import reduce_svm as rs
from reduce_svm.events import Delay, SearchProgress, StageFinished, StageStarted, listening
from reduce_svm.execution.opening import open_engine
from reduce_svm.monitor import dashboard
from tests.browser import CHROMIUM, browser_page

LABEL = "<img src=x><b>late"
X = np.arange(40.0).reshape(20, 2)
Y = np.repeat([LABEL, "ok"], 10)


def threaded_client(n_workers=1, **options):
    return Client(
        processes=False,
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        **options,
    )


def cards(client):
    """The text of each card, from the top of the page down."""
    with urlopen(f"{dashboard.page_link(client)}?cards") as reply:
        markup = re.compile(r"(<style>.*?</style>|<[^>]*>)+", re.DOTALL)
        return [unescape(markup.sub(" ", html)).strip() for _, html in json.load(reply)["cards"]]


def wait_for(client, start):
    deadline = time.monotonic() + 20
    while not any(card.startswith(start) for card in cards(client)):
        assert time.monotonic() < deadline, cards(client)
        time.sleep(0.05)


@pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs chromium on PATH")
def test_a_browser_follows_two_fits_at_once(client, long_solve):
    expect.set_options(timeout=60_000)
    with browser_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        long = page.locator(".rsvm", has_text="RandomSelection(n_samples=150000)").first
        short = page.locator(".rsvm", has_text="C=7, class_weight").first

        def look(seen):
            page.goto(urljoin(client.dashboard_link, "fits"))
            expect(long.locator("tr.running td")).to_have_text(
                ["stage 1", "150,000", "", f"{seen[-1].n_support:,}", re.compile(r"\d\.\d\d")]
            )
            expect(long.locator(".status")).to_have_text(re.compile("Running|Compiling"))
            expect(long.locator(".stages .done")).to_have_text(["survey", "select"])
            expect(long.locator(".stages .current")).to_have_text("stage 1")
            expect(long.locator(".stages .to-come").last).to_have_text("check")
            expect(long.locator(".data")).to_have_text(
                "synthetic.overlap (150,000 rows, 18 features)"
            )
            expect(long.locator(".when")).to_have_text(re.compile(r"started .* \d\d:\d\d:\d\d"))
            expect(long).to_contain_text(f"{seen[-1].gap:.2g}gap, to reach 0.001")

            rs.TwoStageSVC(C=7, class_weight={LABEL: 2}).fit(X, Y)
            expect(short).to_contain_text("Exact: the KKT gap over all 20 rows")
            expect(short.locator("code")).to_contain_text(LABEL)
            assert page.locator("#fits img").count() == 0
            assert "150,000" not in short.inner_text()
            assert "C=30" in page.locator(".rsvm").first.inner_text()

        long_solve(look)
        expect(long.locator(".status")).to_have_text("Failed in stage 1")
        expect(long).to_contain_text("The fit raised Enough.")
        later, earlier = (s.get_attribute("data-number") for s in page.locator("section").all()[:2])
        assert int(later) == int(earlier) + 1
        assert not errors


def test_tasks_and_spans_carry_the_stages_names(client):
    model = rs.TwoStageSVC(C=10, gamma=4, selector=rs.RandomSelection())
    model.fit(rs.synthetic.checkerboard(12_000))

    def names(dask_scheduler):
        spans = dask_scheduler.extensions["spans"].spans.values()
        return {(span.name, group.prefix.name) for span in spans for group in span.groups}

    found = client.run_on_scheduler(names)
    assert {"stage 2", "check 1"} <= {stage.name for stage in model.report_.stages}
    for stage in ("survey", "stage 1", "recover", "stage 2"):
        assert (("reduce-svm", stage), stage) in found
    assert (("reduce-svm", "check 1"), "check") in found


def test_good_fits_do_not_pile_up_or_hide_a_bad_one(monkeypatch):
    monkeypatch.setattr(dashboard, "_ENDED_FITS_KEPT", 2)
    plugin = dashboard.FitsPlugin()
    plugin.post("slow", "me", "running", "lost", done=False)
    plugin.post("bad", "me", "failed", None, done=False)
    for fit in "abcde":
        plugin.post(fit, "me", "running", "lost", done=False)
        plugin.post(fit, "me", fit, None, done=True)
    plugin.post("e", "me", "late", "lost", done=False)
    assert plugin.cards() == [(1, "running"), (7, "e"), (6, "d"), (2, "failed")]
    with monkeypatch.context() as silence:
        silence.setattr(dashboard, "_SILENT_SECONDS", 0)
        assert plugin.cards() == [(7, "e"), (6, "d"), (2, "failed"), (1, "lost")]
    plugin.post("slow", "me", "awake", "lost", done=False)
    plugin.remove_client(None, "another")
    assert plugin.cards()[0] == (1, "awake")


def test_a_killed_clients_fit_says_so(client):
    code = """
import sys, time, distributed
from reduce_svm.events import StageStarted, emit
from reduce_svm.monitor.watch import watched
with distributed.Client(sys.argv[1]), watched("doomed", False, None):
    emit(StageStarted("recover"))
    time.sleep(60)
"""
    assert dashboard.add_page(client)
    with subprocess.Popen([sys.executable, "-c", code, client.scheduler.address]) as process:
        try:
            deadline = time.monotonic() + 50
            while not re.match("Running .*doomed.* recover", "".join(cards(client)[:1])):
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            process.kill()
    wait_for(client, "Lost its client in recover")


def test_a_fit_that_is_refused_or_cut_short_says_where(client):
    with pytest.raises(MemoryError):
        rs.TwoStageSVC(memory_limit=1000).fit(X, Y)
    assert cards(client)[0].startswith("Refused before its first stage rows in memory (20 rows")

    with pytest.raises(ValueError, match="NaN"):
        rs.TwoStageSVC().fit(np.where(X == 7, np.nan, X), Y)
    assert cards(client)[0].startswith("Refused in survey") and "NaN" not in cards(client)[0]

    def press(event):
        if event == StageStarted("survey"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(press):
        rs.TwoStageSVC().fit(X, Y)
    assert cards(client)[0].startswith("Interrupted in survey")

    model = rs.TwoStageSVC(C=30, gamma=0.115, selector=rs.RandomSelection(60_000), max_time=0.01)
    with pytest.warns(ConvergenceWarning):
        model.fit(rs.synthetic.overlap(60_000))
    assert cards(client)[0].startswith("Cut short in stage 1")


@pytest.mark.parametrize(
    "estimator",
    [
        rs.TableEncoder(),
        rs.TwoStageSVR(),
        rs.linear.LinearSVC(),
        rs.linear.ProximalSVC(),
        rs.machines.NuSVC(),
        rs.sums.KernelDensity(),
        rs.sums.GaussianProcessRegressor(),
        rs.sums.WMWRanker(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_kind_of_estimator_has_a_card(client, estimator):
    estimator.fit(X / 40, np.repeat([0, 1], 10))
    assert re.match(rf"Done rows in memory .* {type(estimator).__name__}\(", cards(client)[0])


@pytest.mark.parametrize("memory_limit", ["4GB", "900MB"], ids=["side by side", "one by one"])
def test_a_search_has_one_card_that_counts_its_fits(client, memory_limit):
    rows, labels, _ = rs.synthetic.arrays(rs.synthetic.checkerboard(400))
    steps = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC(memory_limit=memory_limit))
    search = rs.PathSearchCV(steps, C=[1, 10], gamma=[0.1, 4], cv=2, refit=False)
    rs.TwoStageSVC(C=123).fit(X, Y)
    with listening((events := []).append):
        search.fit(rows, labels)
    progress = [event for event in events if isinstance(event, SearchProgress)]
    assert [(p.done, p.total) for p in progress[:9]] == [(n, 8) for n in range(9)]
    assert progress[8] == SearchProgress(8, 8, "C=10, gamma=4", search.best_score_, 2)
    assert [event.name for event in events if isinstance(event, StageFinished)] == [
        "folds",
        "search",
    ]
    own, earlier = cards(client)[:2]
    assert f"8 of 8 fits; best: C=10, gamma=4, scoring {search.best_score_:.4g}" in own
    assert "C=123" in earlier


def test_a_card_names_its_files_and_keeps_their_secrets(client, tmp_path):
    np.save(path := tmp_path / "a&b.npy", np.column_stack([X, X[:, 0] > 19]))
    rs.TwoStageSVC().fit(rs.read([path, path], target=-1).split()[0])
    assert cards(client)[0].startswith(f"Done {path} and 1 more (30 rows, 2 features)")

    with fsspec.open(url := "memory://me:hunter2@store/rows.npy", "wb") as file:
        file.write(path.read_bytes())
    assert rs.read(url, target=-1).name == "memory://store/rows.npy"


def test_waiting_for_workers_is_named():
    with threaded_client(n_workers=0) as client, ThreadPoolExecutor(1) as thread:

        def add_worker():
            try:
                wait_for(client, "Waiting for workers")
            finally:
                client.cluster.scale(1)

        assert dashboard.add_page(client)
        seen = thread.submit(add_worker)
        assert rs.TwoStageSVC().fit(X, Y).report_.exact
        seen.result()
        assert cards(client)[0].startswith("Done")


def test_a_workers_compiling_is_heard(client):
    with listening((events := []).append), open_engine(None) as engine:
        assert engine.call("compile", lambda: numba.njit(lambda: 7)()) == 7
    assert events == [Delay("compiling", True), Delay("compiling", False)]


def test_the_page_is_in_the_menu_and_under_the_dashboards_prefix():
    with threaded_client(scheduler_kwargs={"http_prefix": "/team/dask"}) as client:
        rs.TwoStageSVC().fit(X, Y)
        with urlopen(dashboard.page_link(client)) as reply:
            assert reply.url.endswith("/team/dask/fits")
            assert b'<div id="fits">' in reply.read()
        with urlopen(urljoin(client.dashboard_link, "/team/dask/workers")) as reply:
            assert b'<a href="fits">Fits</a>' in reply.read()


@pytest.mark.parametrize("trouble", ["no dashboard", "changed internals", "turned off"])
def test_a_fit_needs_no_page(trouble, monkeypatch):
    with (
        threaded_client(scheduler_kwargs={"dashboard": trouble == "turned off"}) as client,
        dask.config.set({"reduce-svm.dashboard": trouble != "turned off"}),
    ):
        scheduler = client.cluster.scheduler
        if trouble == "changed internals":
            monkeypatch.setattr(scheduler, "http_application", None)
        assert rs.TwoStageSVC().fit(X, Y).report_.exact
        with pytest.raises(HTTPError, match="404"):
            urlopen(f"http://127.0.0.1:{scheduler.http_server.port}/fits")
