"""Fits can be interrupted, run side by side, and leave nothing behind."""

import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import reduce_svm as rs
from reduce_svm.events import StageFinished, StageStarted, listening
from reduce_svm.execution.engine import temporary_root
from tests import oracles
from tests.samples import blobs, checkerboard, sparse_rows


def staged(**parameters):
    return rs.TwoStageSVC(**{"selector": rs.RandomSelection(50), **parameters})


def soon(condition, seconds=5):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def assert_falls_idle(client):
    def tasks():
        held = client.run(lambda dask_worker: list(map(repr, dask_worker.state.tasks.values())))
        return [*client.cluster.scheduler.tasks.values(), *chain(*held.values())]

    assert soon(lambda: not tasks()), tasks()


def copies():
    return {str(path) for path in temporary_root().glob("reduce-svm-*")}


@pytest.fixture
def scratch(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    with dask.config.set({"temporary-directory": str(folder)}):
        yield folder


@pytest.fixture(params=["good", "bad"])
def csv(request, tmp_path):
    """A file, and what fitting it raises."""
    X, y = blobs()
    X[-1, 0] = np.inf if request.param == "bad" else 0
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    outcome = (
        pytest.raises(ValueError, match="infinity") if request.param == "bad" else nullcontext()
    )
    return rs.read(tmp_path / "rows.csv", target="y"), outcome


def test_the_copy_of_parsed_text_is_removed(csv, scratch):
    (data, outcome), seen = csv, set()
    with outcome, listening(lambda _: seen.update(copies())):
        staged().fit(data)
    assert seen and not list(scratch.iterdir())


def test_a_cluster_is_left_without_files_or_tasks(csv, client):
    (data, outcome), seen = csv, set()

    def look(event):
        if isinstance(event, StageFinished):
            seen.update(*client.run(copies).values())

    with outcome, listening(look):
        staged().fit(data)
    assert seen and not any(client.run(copies).values())
    assert_falls_idle(client)


def test_solves_and_passes_run_on_the_workers(client):
    X, y = blobs()
    groups = client.cluster.scheduler.task_prefixes

    def done():
        return [
            groups[n].state_counts["memory"] if n in groups else 0 for n in ("survey", "stage 1")
        ]

    before = done()
    oracles.assert_exact(staged().fit(X, y), X, y)
    assert all(np.greater(done(), before))
    assert_falls_idle(client)


def test_a_small_dask_collection_is_computed_once_and_passes_take_few_tasks(client):
    X, y = blobs()
    prefixes, name = client.cluster.scheduler.task_prefixes, "rows_to_count"
    surveyed = prefixes["survey"].state_counts["memory"] if "survey" in prefixes else 0
    lazy = da.from_array(X, (20, -1)).map_blocks(np.copy, name=f"{name}-1")
    oracles.assert_exact(staged().fit(lazy, y), X, y)
    assert prefixes[name].state_counts["memory"] == lazy.npartitions
    assert prefixes["survey"].state_counts["memory"] - surveyed == 2
    assert_falls_idle(client)


def test_a_pass_that_fails_in_one_piece_leaves_the_client_usable(client):
    X, y = blobs()
    broken = np.where(np.arange(len(y))[:, None] == 200, np.nan, X)
    with pytest.raises(ValueError, match="NaN in column 0, row 200"):
        staged().fit(da.from_array(broken, (20, 4)), y)
    assert_falls_idle(client)
    assert client.submit(abs, -1).result(timeout=10) == 1


def test_a_client_that_is_only_named_in_the_configuration(idle_client):
    X, y = blobs()
    with dask.config.set(scheduler=idle_client):
        oracles.assert_proved(staged().fit(X, y), X, y)


def test_a_fit_inside_a_task_does_not_wait_for_its_own_worker(client):
    X, y = blobs()
    futures = [client.submit(staged(C=C).fit, X, y) for C in (1, 2, 3)]
    for future in futures:
        oracles.assert_proved(future.result(timeout=60), X, y)


def seconds_to_interrupt(classes):
    """Press Ctrl-C during a solve that would take minutes."""
    staged().fit(*blobs(3000, d=8, classes=classes))  # so that the solver is compiled
    X, y = blobs(30_000, d=8, classes=classes, spread=5)
    pressed = []

    def press():
        pressed.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    timer = threading.Timer(0.5, press)
    model = staged(C=1e4, selector=rs.RandomSelection(len(y)), finish="exact", max_time=20)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            listening(lambda event: event == StageStarted("stage 1") and timer.start()),
            pytest.raises(KeyboardInterrupt),
        ):
            model.fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    return time.monotonic() - pressed[0]


@pytest.mark.parametrize("classes", [2, 3])
def test_ctrl_c_stops_every_thread(classes):
    assert seconds_to_interrupt(classes) < 1

    def resting():
        start = time.process_time()
        time.sleep(0.1)
        return time.process_time() - start < 0.03

    assert soon(resting, seconds=1)


def test_ctrl_c_leaves_no_task_on_the_cluster(client):
    assert seconds_to_interrupt(2) < 1
    assert_falls_idle(client)


def test_fits_in_threads_equal_fits_in_turn():
    def fit(seed):
        data = checkerboard(25_000, seed=seed) if seed % 2 else blobs(900, classes=4, seed=seed)
        return rs.TwoStageSVC(C=10).fit(*data)

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(fit, range(6)))
    for model, alone in zip(together, map(fit, range(6)), strict=True):
        np.testing.assert_array_equal(model.support_, alone.support_)
        np.testing.assert_array_equal(model.dual_coef_, alone.dual_coef_)


def test_the_number_of_threads_does_not_change_the_model():
    X, y = checkerboard(25_000)
    one, many = (rs.TwoStageSVC(C=10, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, -1))
    oracles.assert_same_objective(one, many)


_MANY_FITS = """
import gc, threading
import numpy as np, psutil
import reduce_svm as rs
from tests.samples import blobs

X, y = blobs(200, d=40, spread=0.3)

def after(fits):
    for _ in range(fits):
        rs.TwoStageSVC(selector=rs.RandomSelection(50)).fit(X, y).predict(X)
    gc.collect()
    sizes = psutil.Process().memory_info().rss, len(gc.get_objects()), threading.active_count()
    return np.array(sizes)

before = after(20)
print(X.nbytes, *(after(1000) - before))
"""


def test_memory_is_flat_over_a_thousand_fits(pytestconfig):
    # In a process of its own, since the shared cluster's scheduler makes objects all the time.
    output = subprocess.check_output([sys.executable, "-c", _MANY_FITS], cwd=pytestconfig.rootpath)
    data_bytes, grown_bytes, grown_objects, grown_threads = map(int, output.split())
    assert grown_bytes < 50 * data_bytes
    assert grown_objects < 200
    assert grown_threads <= 1


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "linear", "recovery": rs.NeighborRecovery()},
        {"selector": rs.MEBClustering(40), "recovery": rs.ClusterRecovery()},
    ],
    ids=["rbf", "linear", "clusters"],
)
def test_a_million_sparse_columns_stay_sparse(parameters):
    X, y = sparse_rows(classes=3)
    wide = sp.csr_array((X.data, X.indices * 3333, X.indptr), (len(y), 1_000_000))
    narrow = staged(gamma=0.5, **parameters).fit(X, y)
    tracemalloc.start()
    try:
        model = staged(gamma=0.5, **parameters).fit(wide, y)
        decisions = model.decision_function(wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64e6  # eight dense rows
    assert sp.issparse(model.support_vectors_)
    np.testing.assert_allclose(decisions, narrow.decision_function(X), atol=0.01)
