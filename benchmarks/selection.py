"""What each selector keeps and what it costs, beside a uniform random subset of the same size."""

import argparse
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import reduce_svm as rs
from benchmarks.harness import peers, print_header, print_row, timed, use_native_blas
from benchmarks.memory import added_memory
from benchmarks.sets import PROBLEMS, Problem
from pipelines.large_set import SETTINGS, write_set
from reduce_svm.selection.names import RECOVERIES, SELECTORS

REAL_SETS = [
    "ijcnn1",
    "cod_rna",
    "shuttle",
    "letter",
    "usps",
    "a9a",
    "reuters",
    "covtype-30k",
    "mnist-20k",
]


def _accuracy(model: Any, problem: Problem) -> float:
    return 100 * model.score(*problem.test())


class _Measured(NamedTuple):
    first_rows: int
    second_rows: int
    true_support: float  # percent of the exact model's, in stage 2
    accuracy: float  # unfinished
    exact_seconds: float

    def cells(self) -> list[str]:
        """All but the first."""
        return list(map(format, self[1:], (",", ".1f", ".2f", ".2f")))


def _measure(problem: Problem, support: Any, selector: Any, recovery: Any) -> _Measured:
    svm = rs.TwoStageSVC(**problem.parameters, selector=selector, recovery=recovery, finish="exact")
    chosen = rs.Plan(svm, problem.X, problem.y).select()
    first, rows = chosen.solve(), chosen.compute().rows
    if len(rows) == len(problem.y):  # a set that stage 1 takes whole needs no recovery
        model, reached = first.compute(), rows
    else:
        model = first.recover().solve().compute()
        reached = np.union1d(model.recovered_, first.compute().support_)
    sizes = len(rows), model.report_.stages[-1].rows_in
    seconds, _ = timed(partial(svm.fit, problem.X, problem.y), 3, enough=0.4)
    found = 100 * np.isin(support, reached).mean()
    return _Measured(*sizes, found, _accuracy(model, problem), seconds)


def table(folder: Path, names: list[str]) -> None:
    columns = ("stage 1 rows", "stage 2 rows", "true SVs %", "accuracy unfinished", "exact s")
    print_header("set (exact accuracy)", "selector", *columns)
    times: dict[str, dict[str, float]] = {}
    for name in names:
        problem = PROBLEMS[name](folder)
        exact = rs.TwoStageSVC(**problem.parameters).fit(problem.X, problem.y)
        title = f"{name} ({_accuracy(exact, problem):.2f})"
        for short in SELECTORS:
            if sp.issparse(problem.X) and short in ("hull", "fisher", "tree"):
                continue
            ours = _measure(problem, exact.support_, short, "margin")
            same_size = rs.RandomSelection(ours.first_rows)
            uniform = _measure(problem, exact.support_, same_size, "margin")
            cells = map("{} ({})".format, ours.cells(), uniform.cells())
            print_row(title, short, f"{ours.first_rows:,}", *cells)
            times.setdefault(short, {})[name], title = ours.exact_seconds, ""
    print("\nIn brackets: a uniform random stage 1 of the same size. Exact time against random's:")
    for short, seconds in times.items():
        ratio = statistics.geometric_mean(s / times["random"][n] for n, s in seconds.items())
        print(f"  {short} {ratio:.2f}")


def recoveries(folder: Path, names: list[str]) -> None:
    columns = ("stage 2 rows", "true SVs %", "accuracy unfinished", "unfinished s", "exact s")
    print_header("set", "selector", "recovery", *columns)
    for name in names:
        problem = PROBLEMS[name](folder)
        support = rs.TwoStageSVC(**problem.parameters).fit(problem.X, problem.y).support_
        for short in ("random", "meb"):
            for kind in RECOVERIES:
                parts = {"selector": short, "recovery": kind}
                *cells, exact = _measure(problem, support, **parts).cells()
                model = rs.TwoStageSVC(**problem.parameters, **parts, finish="none")
                seconds, _ = timed(partial(model.fit, problem.X, problem.y), 3, 0.4)
                print_row(name, short, kind, *cells, seconds, exact)
        if name == "ijcnn1":
            svc = peers()["scikit-learn"](**problem.parameters)
            print_row(name, "SVC", *[""] * 5, timed(partial(svc.fit, problem.X, problem.y))[0])


def _select(folder: Path, short: str, n_rows: int) -> tuple[float, int, int]:
    """The time, memory and size of a survey and a selection."""
    svm = rs.TwoStageSVC(**SETTINGS["overlap"], finish="none", memory_limit="2GB")
    with added_memory() as peak:
        for size in (50_000, n_rows):  # the first loads the compiled code
            plan = rs.Plan(svm, write_set(folder, "overlap", size)).select(short)
            seconds, rows = timed(plan.compute)
    return seconds, peak(), len(rows)


def scale(folder: Path) -> None:
    print_header("selector", "1M rows, s", "10M rows, s", "rows a second", "added MB", "rows kept")
    for size in (50_000, 10**6, 10**7):
        write_set(folder, "overlap", size)
    for short in SELECTORS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            large, peak, kept = process.submit(_select, folder, short, 10**7).result()
            small, _, _ = process.submit(_select, folder, short, 10**6).result()
        print_row(short, small, large, f"{10**7 / large:,.0f}", peak // 10**6, f"{kept:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["table", "recoveries", "scale"])
    parser.add_argument("folder", type=Path, help="the public sets; for scale, scratch space")
    parser.add_argument("--sets", nargs="+", choices=PROBLEMS, default=REAL_SETS)
    options = parser.parse_args()
    use_native_blas()
    if options.part == "scale":
        scale(options.folder)
    else:
        (table if options.part == "table" else recoveries)(options.folder, options.sets)


if __name__ == "__main__":
    main()
