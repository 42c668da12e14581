"""Out of core: memory and time as rows grow, accuracy beside subsamples, and more workers."""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from distributed import Client
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import reduce_svm as rs
from benchmarks.harness import peers, print_header, print_row, timed, use_native_blas
from benchmarks.memory import added_memory
from pipelines.large_set import SETTINGS, excess_error, write_set
from reduce_svm.pipeline.report import Report


class _Run(NamedTuple):
    problem: str
    n_rows: int
    workers: int = 0  # none means local threads
    finish: str = "auto"


class _Measured(NamedTuple):
    seconds: float
    added_bytes: int
    report: Report
    excess_error: float
    predict_seconds: float


RUNS = {
    "10M": _Run("overlap", 10**7),
    "100M": _Run("overlap", 10**8),
    "line": _Run("line", 10**7, finish="exact"),
    "1-worker": _Run("overlap", 10**7, workers=1),
    "2-workers": _Run("overlap", 10**7, workers=2),
}


def _fit(folder: Path, run: _Run) -> _Measured:
    data = write_set(folder, run.problem, run.n_rows)
    model = rs.TwoStageSVC(**SETTINGS[run.problem], finish=run.finish, memory_limit="2GB")
    cluster = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=run.workers, **cluster) if run.workers else nullcontext() as client:
        if client:
            client.run(lambda: rs.TwoStageSVC and None)  # idle interpreters, with their imports
        with added_memory() as peak:
            seconds, _ = timed(lambda: model.fit(data))
    predict_seconds, error = timed(lambda: excess_error(model, run.problem))
    return _Measured(seconds, peak(), model.report_, error, predict_seconds)


def _largest_subsample(seconds: float) -> tuple[int, float, float]:
    """The first size that takes scikit-learn-intelex longer than `seconds`, to be generous."""
    n_rows, taken = 20_000, 0.0
    while taken < seconds:
        n_rows = int(n_rows * (max(1.1, (1.05 * seconds / taken) ** 0.5) if taken else 1))
        X, y, _ = rs.synthetic.arrays(rs.synthetic.overlap(n_rows))
        taken, model = timed(partial(peers()["intelex"](**SETTINGS["overlap"]).fit, X, y))
    return n_rows, taken, excess_error(model, "overlap", 100_000)


def _nystroem_sgd(seconds: float, components: int) -> tuple[int, float, float]:
    """Averaged SGD on streamed rows, for as long as `seconds`."""
    start, n_rows = time.perf_counter(), 0
    features = Nystroem(gamma=SETTINGS["overlap"]["gamma"], n_components=components, random_state=0)
    learner = SGDClassifier(alpha=1e-6, average=True, random_state=0)
    blocks = (b for piece in rs.synthetic.overlap(10**7).pieces for b in piece.blocks(1 << 30))
    for block in blocks:
        features = features if n_rows else features.fit(block.X)
        learner.partial_fit(features.transform(block.X), block.y, classes=[-1, 1])
        n_rows += len(block)
        if (taken := time.perf_counter() - start) > seconds:
            break
    return n_rows, taken, excess_error(make_pipeline(features, learner), "overlap", 100_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="scratch space for 8 GB of Parquet")
    parser.add_argument("--runs", nargs="+", choices=[*RUNS, "peers"], default=[*RUNS, "peers"])
    parser.add_argument("--stages", action="store_true", help="also print each fit's report")
    options = parser.parse_args()
    use_native_blas()

    print_header(
        "run", "rows", "s", "excess error", "added MB", "passes", "finish", "support", "predict s"
    )
    times = {}
    for name in (name for name in RUNS if name in options.runs):
        write_set(options.folder, RUNS[name].problem, RUNS[name].n_rows)
        # A fresh process each, so that no run reuses memory that another left behind.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            result = process.submit(_fit, options.folder, RUNS[name]).result()
        times[name], peak, report, error, predict_seconds = result
        finish = "proved exact" if report.exact else report.finish
        cells = (peak // 10**6, report.n_passes, finish, report.n_support, predict_seconds)
        print_row(name, f"{report.n_rows:,}", times[name], error, *cells)
        if options.stages:
            print(report)
    if "peers" in options.runs and "10M" in times:
        print_row("intelex, subsample", *_largest_subsample(times["10M"]))
        print_row("Nystroem(1000) + SGD", *_nystroem_sgd(times["10M"], 1000))


if __name__ == "__main__":
    main()
