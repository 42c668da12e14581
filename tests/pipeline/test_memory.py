"""`memory_limit` bounds the resident memory that a fit adds, or the fit is refused."""

import re
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from distributed import Client
from sklearn.pipeline import make_pipeline

import reduce_svm as rs
from benchmarks.memory import added_memory
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.events import StageFinished, listening
from reduce_svm.execution.engine import Engine
from reduce_svm.pipeline.memory import MemoryPlan
from reduce_svm.sampling.survey import SamplePlan, survey
from tests.allocations import allocating_at_most
from tests.samples import blobs

LINE = {"C": 10, "gamma": 0.004}
FEW_CENTRES = {"finish": "budget", "max_support": 30}


def text(n, folder):
    X, y, _ = rs.synthetic.arrays(rs.synthetic.overlap(n))
    columns = {f"x{i}": column for i, column in enumerate(X.T)}
    pyarrow.csv.write_csv(pa.table({**columns, "y": y}), folder / "rows.csv")
    return (rs.read(folder / "rows.csv", target="y"),)


def wide(n, _):
    X = np.random.default_rng(0).random((n, 1000), np.float32)
    return X, X[:, :3].sum(axis=1) > 1.5


def parquet(columns, n, folder):
    """Made by the first call, so that a fresh process has no memory of it to reuse."""
    if not (path := folder / f"{n}.parquet").exists():
        made = columns(np.random.default_rng(0), n)
        table = {f"x{i}": column for i, column in enumerate(made)} | {"y": made[0] > 0.5}
        pyarrow.parquet.write_table(pa.table(table), path)
    return (rs.read(path, target="y"),)


def many_columns(rng, n):
    return rng.random((100, n), np.float32)


def many_words(rng, n):
    words = pa.array([f"{number:0200}" for number in range(20_000)])
    return [rng.random(n), *(words.take(rng.integers(20_000, size=n)) for _ in range(8))]


def very_wide(n, _):
    X = np.random.default_rng(0).random((n // 50, 100_000), np.float32)
    return X, np.arange(len(X)) % 2


# The data, its rows, the limit in MB, and the parameters.
CASES = {
    "exact": (lambda n, _: [rs.synthetic.line(n)], 700_000, 220, {**LINE, "finish": "exact"}),
    "budget": (lambda n, _: [rs.synthetic.overlap(n)], 3_000_000, 220, FEW_CENTRES),
    "many classes": (lambda n, _: blobs(n, 10, 30, 0.3), 30_000, 220, {"finish": "budget"}),
    "wide": (wide, 6000, 360, {"finish": "budget"}),
    "text": (text, 300_000, 220, FEW_CENTRES),
    "very wide": (very_wide, 5000, 1000, {}),
    "columns": (partial(parquet, many_columns), 250_000, 260, FEW_CENTRES),
    "encoded words": (partial(parquet, many_words), 50_000, 300, FEW_CENTRES),
    "cluster": (lambda n, _: [rs.synthetic.overlap(n)], 1_000_000, 480, FEW_CENTRES),
}


def model_of(case):
    svc = rs.TwoStageSVC(**CASES[case][3], memory_limit=CASES[case][2] * 10**6, n_jobs=2)
    return make_pipeline(rs.TableEncoder(n_jobs=2), svc) if "encoded" in case else svc


def measure(case, folder):
    data = CASES[case][0](CASES[case][1], folder)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    model = model_of(case)
    with Client(n_workers=2, **options) if case == "cluster" else nullcontext() as client:
        if client:
            client.run(lambda: rs.TwoStageSVC and None)  # idle interpreters have their imports
        with added_memory() as peak:
            model.fit(*data)
    svc = model[-1] if "encoded" in case else model
    assert svc.report_.exact or svc.finish == "budget"
    return peak()


@pytest.mark.parametrize("case", CASES)
def test_a_fresh_process_stays_under_the_limit(case, tmp_path):
    model_of(case).fit(*CASES[case][0](5000, tmp_path))  # compiling is outside the limit
    if isinstance(CASES[case][0], partial):
        CASES[case][0](CASES[case][1], tmp_path)
    command = [sys.executable, "-m", "tests.pipeline.test_memory", case, tmp_path]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=600)
    assert int(printed) < CASES[case][2] * 10**6


@pytest.mark.parametrize(
    ("n_rows", "parameters", "cause"),
    [
        (3000, {"memory_limit": "1MB"}, "Reading on 1 threads"),
        (3000, {"finish": "budget", "max_support": 1000}, "1,000 centres.*lower max_support"),
        (80_000, {"selector": rs.RandomSelection(80_000)}, "Stage 1 on 80,000 rows"),
    ],
)
def test_a_refusal_is_early_and_its_figure_works(n_rows, parameters, cause):
    X, y = blobs(n_rows, spread=0.2)
    model, stages = rs.TwoStageSVC(**{"memory_limit": "175MB", "n_jobs": 1, **parameters}), []
    with (
        listening(lambda event: isinstance(event, StageFinished) and stages.append(event.name)),
        pytest.raises(rs.MemoryLimitError, match=cause) as refusal,
    ):
        model.fit(X, y)
    assert stages in ([], ["survey"])
    figure = re.search(r"about (.+?B),", str(refusal.value))[1]
    assert model.set_params(memory_limit=figure).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize(("model", "copies"), [(rs.TwoStageSVC, 8), (rs.TwoStageSVR, 11)])
def test_wide_rows_are_refused_unread_or_else_copied_only_a_few_times(model, copies):
    X = np.random.default_rng(0).random((400, 50_000), np.float32)
    y, model = np.arange(400) % 2, model(memory_limit="400MB", n_jobs=2)
    model.fit(X[:, :100], y)
    with allocating_at_most(20), pytest.raises(rs.MemoryLimitError, match="50,000 feat") as refusal:
        model.fit(X, y)
    figure = re.search(r"about (.+?B),", str(refusal.value))[1]
    with allocating_at_most(copies * X.nbytes / 1e6):
        assert model.set_params(memory_limit=figure).fit(X, y).report_.exact


def test_a_sample_that_is_put_off_to_a_second_pass_is_the_same():
    rng, engine, passes = np.random.default_rng(0), Engine(2), []
    engine.block_bytes, y = 20_000, rng.choice(list("abc"), 30_000, p=[0.002, 0.098, 0.9])
    data = as_dataset(rng.random((30_000, 3)), y, rng.integers(3, size=30_000))
    plan = SamplePlan(1, 0.01, 200, np.inf)
    expected = survey(engine, data, plan).sample
    found = survey(engine, data, replace(plan, part_bytes=1000), lambda: passes.append(1)).sample
    assert len(passes) == 2
    for name in ("X", "y", "weight", "rows"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_the_default_is_at_most_half_of_the_machine():
    plan = MemoryPlan.of(Engine(None), None)
    assert 0 < plan.room + plan.reserved <= psutil.virtual_memory().total / 2


def test_the_default_serves_a_large_cluster_of_small_workers():
    from reduce_svm.execution.cluster import ClusterEngine

    workers = {number: {"nthreads": 2, "memory_limit": 2 * 10**9} for number in range(200)}
    engine = ClusterEngine(Mock(scheduler_info=lambda **_: {"workers": workers}), None)
    plan = MemoryPlan.of(engine, None)
    assert engine.default_memory == 200 * 10**9
    assert plan.solver_bytes == 10**9
    assert plan.block_bytes > 10**7


if __name__ == "__main__":
    print(measure(sys.argv[1], Path(sys.argv[2])))
