"""Clusters whose workers come late or lack the package, and Dask's local settings."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import reduce_svm as rs
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.counting import counted
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import added, fold, lazy_array, stream
from reduce_svm.execution.settling import settled
from reduce_svm.pipeline.job import open_job
from reduce_svm.pipeline.memory import MemoryPlan
from reduce_svm.runtime.threads import allowed_threads, resolve_jobs
from tests import oracles
from tests.dataset.test_resources import soon, staged
from tests.samples import blobs, checkerboard

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
GB = 10**9


@pytest.fixture
def empty_cluster(tmp_path):
    with (
        LocalCluster(0, threads_per_worker=2, memory_limit=2 * GB, **LOOPBACK) as cluster,
        Client(cluster),
    ):
        yield cluster


def test_a_fit_waits_for_an_adaptive_cluster_and_plans_for_its_worker(empty_cluster):
    empty_cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
    with open_job(None, None, "cpu") as job:
        assert job.engine.call("threads", allowed_threads) == resolve_jobs(2)
        assert (job.memory.slots, job.memory.room + job.memory.reserved) == (2, GB)
    X, y = blobs()
    oracles.assert_exact(staged().fit(X, y), X, y)


@dataclass(frozen=True)
class Tallied:
    """Stands for text: 100 blocks, which can be read only from the start. Notes each reading."""

    log: Path

    def blocks(self, block_bytes):
        with self.log.open("a") as log:
            print(os.getpid(), file=log)
        for number in range(100):
            yield Block(np.full((3, 1), float(number)), np.zeros(3))


def slow_total(block):
    time.sleep(0.01)
    return block.X.sum()


class Outsider:
    """A worker process with a temporary folder of its own, as on another machine."""

    def __init__(self, address, folder):
        folder.mkdir()
        options = ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--nthreads", "4"]
        options += ["--dashboard-address", "127.0.0.1:0", "--memory-limit", "2GB"]
        environment = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder)}
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)

    def __enter__(self):
        return self.process

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def total_once_joined(flag, block):
    while not flag.exists():
        time.sleep(0.01)
    return slow_total(block)


def test_a_worker_that_joins_during_a_pass_parses_once_and_is_planned_for(empty_cluster, tmp_path):
    empty_cluster.scale(1)
    log, flag, scheduler = tmp_path / "log", tmp_path / "joined", empty_cluster.scheduler
    with open_job(None, None, "cpu") as job, ThreadPoolExecutor(1) as thread:
        data = counted(job.engine, Dataset((Tallied(log),), None, 1, text=True))
        summarise = lambda block: total_once_joined(flag, block)  # noqa: E731
        total = thread.submit(fold, job.engine, data, "late", summarise, added)
        try:
            assert soon(lambda: "late" in scheduler.task_prefixes, 30)
            with Outsider(scheduler.address, tmp_path / "elsewhere") as late:
                assert soon(lambda: len(scheduler.workers) == 2, 60)
                assert soon(lambda: str(late.pid) in log.read_text().split(), 60)
                flag.touch()
                assert total.result(60) == 3 * sum(range(100))
                assert len(log.read_text().split()) == 2
                assert soon(lambda: job.engine.follow_workers() or job.engine.slots == 6)
                with job.stage("next", 0):
                    assert job.memory == MemoryPlan.of(job.engine, None)
                    assert job.memory.slots == 6
                job.engine.close()
                assert not list((tmp_path / "elsewhere").glob("reduce-svm-*"))
        finally:
            flag.touch()


def test_a_copy_made_on_other_machines_is_parsed_once_more(tmp_path):
    data = settled(Dataset((Tallied(tmp_path / "log"),), None, 1, text=True))
    with dask.config.set(temporary_directory=str(tmp_path / "other")), open_engine(2) as engine:
        for _ in range(2):
            assert fold(engine, data, "total", lambda b: b.X.sum(), added) == 3 * sum(range(100))
    assert len((tmp_path / "log").read_text().split()) == 2
    assert not list((tmp_path / "other").iterdir())


def test_a_lazy_result_keeps_its_copy_of_text(tmp_path):
    data = settled(Dataset((Tallied(tmp_path / "log"),), None, 1, text=True))
    total = lazy_array(data, "first", lambda block: block.X[:, 0], np.empty(0), 1000, 1).sum()
    del data
    assert total.compute(scheduler="sync") == 3 * sum(range(100))
    assert len((tmp_path / "log").read_text().split()) == 1


def test_a_stream_keeps_every_row_as_the_threads_change(tmp_path):
    data, found = settled(Dataset((Tallied(tmp_path / "log"),), None, 1, text=True)), []
    with open_engine(1) as engine:
        for value in stream(engine, data, "first", lambda block: block.X[0, 0]):
            found.append(value)
            engine.slots = 1 + len(found) % 3
    assert found == list(range(100))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_values_reach_the_workers_whole_and_without_a_warning(client):
    rng = np.random.default_rng(0)
    arrays = [rng.random((1_500_000, 2)).T, np.empty(0), *rng.random((30, 50_000))]
    expected = [array.sum(axis=-1).tolist() for array in arrays]
    with open_engine(None) as engine:
        assert engine.call("sum", lambda: [a.sum(axis=-1).tolist() for a in arrays]) == expected
        assert np.array_equal(engine.share(arrays).result()[0], arrays[0])


_WITHOUT_THE_PACKAGE = """
import asyncio, sys
sys.modules["reduce_svm"] = None  # so that importing it fails
from distributed import Scheduler, Worker

async def main():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    server = Worker(sys.argv[1], **options) if sys.argv[1:] else Scheduler(port=0, **options)
    async with server:
        print(server.address, flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


@pytest.mark.parametrize("process", ["scheduler", "worker"])
def test_a_process_without_the_package_is_named(empty_cluster, process):
    X, y = blobs(50)
    with dask.config.set(scheduler="threads"):
        model = rs.TwoStageSVC().fit(X, y)
    join = [empty_cluster.scheduler_address] if process == "worker" else []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _WITHOUT_THE_PACKAGE, *join], **pipes) as server:
        address = server.stdout.readline().strip()
        with Client(*join or [address]):
            for attempt in (lambda: staged().fit(X, y), lambda: model.predict(da.from_array(X))):
                with pytest.raises(ImportError, match=f"{process} at {address} .* reduce-svm"):
                    attempt()


@pytest.fixture
def helpers(monkeypatch):
    """The work that was handed to other threads."""
    handed, submit = [], ThreadPoolExecutor.submit

    def noting(pool, *call):
        if threading.current_thread() is threading.main_thread():
            handed.append(call)
        return submit(pool, *call)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", noting)
    return handed


@pytest.mark.parametrize(
    "setting", [{"scheduler": "synchronous"}, {"scheduler": dask.get}, {"num_workers": 1}]
)
def test_dasks_local_settings_keep_all_work_on_the_callers_thread(helpers, setting):
    X, y = checkerboard(25_000)
    lazy = da.from_array(X, (5000, -1))
    with dask.config.set(setting):
        for finish in ("exact", "budget"):
            model = rs.TwoStageSVC(C=10, finish=finish, max_support=200).fit(lazy, y)
            assert model.score(X, y) > 0.9
            assert (model.predict(lazy).compute(scheduler="sync") == model.predict(X)).all()
    assert not helpers


def test_the_synchronous_scheduler_wins_over_a_client(client):
    data = Dataset((Tallied(Path(os.devnull)),) * 2, None, 1)
    with dask.config.set(scheduler="synchronous"), open_engine(2) as engine:
        threads = fold(engine, data, "where", lambda _: {threading.get_ident()}, union)
    assert threads == {threading.get_ident()}


def union(parts):
    return set().union(*parts)
