import os
import re
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
import pytest
from distributed import Client
from playwright.sync_api import expect

import reduce_svm as rs
from reduce_svm.monitor import dashboard
from tests.browser import CHROMIUM, browser_page

LABEL = "<img src=x><b>late"
X = np.arange(40.0).reshape(20, 2)
Y = np.repeat([LABEL, "ok"], 10)


def threaded_client(**options):
    return Client(
        processes=False,
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        **options,
    )


@pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs chromium on PATH")
def test_a_browser_follows_two_fits_at_once(client, long_solve):
    expect.set_options(timeout=60_000)
    with browser_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        long = page.locator(".rsvm", has_text="C=30")
        short = page.locator(".rsvm", has_text="C=7")

        def look(seen):
            page.goto(urljoin(client.dashboard_link, "fits"))
            expect(long.locator("tr.running td")).to_have_text(
                ["stage 1", "150,000", "", f"{seen[0].n_support:,}", re.compile(r"\d\.\d\d")]
            )
            expect(long).to_contain_text(f"{seen[0].gap:.2g}gap, to reach 0.001")

            rs.TwoStageSVC(C=7, class_weight={LABEL: 2}).fit(X, Y)
            expect(short).to_contain_text("Exact: the KKT gap over all 20 rows")
            expect(short.locator("code")).to_contain_text(LABEL)
            assert page.locator("#fits img").count() == 0
            assert "150,000" not in short.inner_text()
            assert "C=30" in page.locator(".rsvm").first.inner_text()

        long_solve(look)
        expect(long).to_contain_text("Stopped by Enough.")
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


def test_ended_and_silent_fits_do_not_pile_up(monkeypatch):
    plugin = dashboard.FitsPlugin()
    plugin.post("slow", "running", ended=False)
    for fit in "abcde":
        plugin.post(fit, "running", ended=False)
        plugin.post(fit, fit, ended=True)
    assert plugin.boards() == ["running", "e", "d", "c"]
    monkeypatch.setattr(dashboard, "_SILENT_SECONDS", 0)
    assert plugin.boards() == ["e", "d", "c"]


def test_the_page_is_in_the_menu_and_under_the_dashboards_prefix():
    with threaded_client(scheduler_kwargs={"http_prefix": "/team/dask"}) as client:
        rs.TwoStageSVC().fit(X, Y)
        with urlopen(urljoin(client.dashboard_link, "/team/dask/fits")) as reply:
            assert b'<div id="fits">' in reply.read()
        with urlopen(urljoin(client.dashboard_link, "/team/dask/workers")) as reply:
            assert b'<a href="fits">Fits</a>' in reply.read()


@pytest.mark.parametrize("trouble", ["no dashboard", "changed internals"])
def test_a_fit_needs_no_page(trouble, monkeypatch):
    with threaded_client(scheduler_kwargs={"dashboard": False}) as client:
        scheduler = client.cluster.scheduler
        if trouble == "changed internals":
            monkeypatch.setattr(scheduler, "http_application", None)
        assert rs.TwoStageSVC().fit(X, Y).report_.exact
        with pytest.raises(HTTPError, match="404"):
            urlopen(f"http://127.0.0.1:{scheduler.http_server.port}/fits")
