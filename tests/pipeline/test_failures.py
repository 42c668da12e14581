"""Killed processes change no model, and failing files are named and damage nothing."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from multiprocessing import forkserver
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal

import reduce_svm as rs
from reduce_svm.events import StageStarted, listening
from tests import oracles
from tests.pipeline.test_budget import objectives
from tests.samples import checkerboard

resource = pytest.importorskip("resource")

X, y = checkerboard(6000, noise=0.02)


def svc(finish, **parameters):
    selector = rs.RandomSelection(200)
    return rs.TwoStageSVC(C=10, finish=finish, max_support=30, selector=selector, **parameters)


def write_parts(folder, suffix):
    (folder := folder / "rows").mkdir()
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    for number, rows in enumerate(np.array_split(np.arange(len(y)), 3)):
        getattr(table.iloc[rows], f"to_{suffix}")(folder / f"{number}.{suffix}", index=False)
    return rs.read(folder, target="y")


def assert_undisturbed(model):
    other = svc(model.finish).fit(X, y)
    if model.finish == "exact":
        oracles.assert_proved(model, X, y)
        oracles.assert_same_objective(model, other)
    else:
        assert_array_equal(model.support_, other.support_)
        assert_allclose([*objectives(model, X, y)], [*objectives(other, X, y)], rtol=1e-4)


class Saboteur(WorkerPlugin):
    """Kills its worker as it starts a task for which a file of that name still waits."""

    def __init__(self, folder):
        self.folder = folder

    def transition(self, key, start, finish, **_):
        order = self.folder / (key if isinstance(key, str) else key[0]).rpartition("-")[0]
        if finish == "executing" and order.is_file():
            order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def lone_worker():
    """With one worker, a kill loses every result and every shared value."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # So that a new worker need not import everything again.
    forkserver.set_forkserver_preload(["distributed", "pytest", "reduce_svm.estimators.svc"])
    forkserver.ensure_running()
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),
        Client(n_workers=1, threads_per_worker=1, set_as_default=False, **options) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("finish", "tasks"),
    [
        ("exact", ["count", "survey", "stage 1", "recover", "check"]),
        ("budget", ["budget", "curvature"]),
    ],
)
def test_a_worker_killed_in_each_kind_of_task(lone_worker, tmp_path, finish, tasks):
    (orders := tmp_path / "orders").mkdir()
    for name in tasks:
        (orders / name).touch()
    lone_worker.register_plugin(Saboteur(orders), name="saboteur")
    with lone_worker.as_current():
        model = svc(finish).fit(write_parts(tmp_path, "csv"))
    assert not list(orders.iterdir())
    assert_undisturbed(model)


_KILLED_CLIENT = """
import os, signal, sys
from distributed import Client
from tests.pipeline.test_failures import X, listening, svc, y

address, finish, folder = sys.argv[1:]
def die_once_saved(_):
    if os.listdir(folder):
        os.kill(os.getpid(), signal.SIGKILL)

with Client(address), listening(die_once_saved):
    svc(finish, checkpoint=folder).fit(X, y)
"""


@pytest.mark.parametrize(("finish", "skipped"), [("exact", "stage 1"), ("budget", "centres")])
def test_a_killed_client_resumes(client, tmp_path, finish, skipped):
    command = [sys.executable, "-c", _KILLED_CLIENT, client.scheduler.address, finish, tmp_path]
    killed = subprocess.run(command, cwd=Path(__file__).parents[2], timeout=300)
    assert killed.returncode == -signal.SIGKILL
    model = svc(finish, checkpoint=tmp_path).fit(X, y)
    assert skipped not in {stage.name for stage in model.report_.stages}
    with dask.config.set(scheduler="threads"):
        assert_undisturbed(model)


@contextmanager
def full_disk():
    """No file may grow beyond 1 kB. Python ignores the signal, so that writes fail instead."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_full_disk_is_named_and_damages_nothing(tmp_path):
    data, model = write_parts(tmp_path, "csv"), svc("budget", checkpoint=tmp_path / "saved")
    rs.save(model.fit(data), tmp_path / "model.rsvm")
    rs.write_predictions(model, data, tmp_path / "out.parquet")
    before = contents(tmp_path)
    for name, attempt in {
        r"saved.\w+\.rsvmc": lambda: model.fit(pd.DataFrame(X, columns=["a", "b"]), y),
        r"temporary-directory.*\.block": lambda: model.fit(data),
        "model.rsvm": lambda: rs.save(model, tmp_path / "model.rsvm"),
        "out.parquet": lambda: rs.write_predictions(model, data, tmp_path / "out.parquet"),
    }.items():
        scratch = dask.config.set({"temporary-directory": str(tmp_path)})
        with pytest.raises(OSError, match=name), scratch, full_disk():
            attempt()
        assert contents(tmp_path) == before


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 2000)])
@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_file_harmed_during_a_fit_is_named(tmp_path, idle_client, where, harm):
    data, path = write_parts(tmp_path, "parquet"), tmp_path / "rows" / "1.parquet"
    model, intact = svc("none").fit(data), path.read_bytes()
    earlier = model.dual_coef_
    model.set_params(finish="exact", checkpoint=tmp_path / "saved")
    with (
        dask.config.set(scheduler=idle_client if where == "cluster" else where),
        listening(lambda event: event == StageStarted("check 1") and harm(path)),
        pytest.raises(OSError, match=r"1\.parquet (is gone|has changed)"),
    ):
        model.fit(data)
    assert_array_equal(model.dual_coef_, earlier)

    path.write_bytes(intact)
    model.fit(rs.read(tmp_path / "rows", target="y"))
    assert "stage 1" not in {stage.name for stage in model.report_.stages}
    assert_undisturbed(model)
