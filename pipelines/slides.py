"""The three experiments of Li's "How to select representative data to train SVM efficiently?".

MEB-SVM2 and RS-SVM2 run as published, with finish="none" and cluster recovery, beside the exact
finish and LIBSVM. The columns are the slides': rows, seconds, test accuracy, balls or sampled rows,
mixed clusters, and the rows and support vectors of both stages.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.svm import SVC

import reduce_svm as rs
from benchmarks.harness import print_header, print_row, timed, use_native_blas
from benchmarks.sets import PROBLEMS, Problem

# Training rows, and the balls at that size. The slides plot the line without giving either.
EXPERIMENTS = {
    "line": {500: 350, 5_000: 400, 50_000: 1_000, 500_000: 2_000},
    "ijcnn1": {1_000: 350, 5_000: 400, 12_500: 450, 25_000: 500, 37_500: 1_000, 49_990: 2_000},
    "cod_rna": {500: 350, 1_000: 400, 2_500: 450, 5_000: 500, 10_000: 650, 23_605: 1_500},
}


def _stage_columns(model: Any, balls: int) -> list[Any]:
    stages = {stage.name: stage for stage in model.report_.stages}
    first = stages["stage 1"]
    second = stages.get("stage 2", first)
    # A mixed cluster has two centres. Seeds that repeat a row are empty, and lower this count.
    mixed = first.rows_in - balls if isinstance(model.selector, rs.MEBClustering) else ""
    return [balls, mixed, first.rows_in, first.n_support, second.rows_in, second.n_support]


def run_size(problem: Problem, n_rows: int, balls: int, n_test: int) -> None:
    rows = np.random.default_rng(0).permutation(len(problem.y))[:n_rows]
    X, y = problem.X[rows], problem.y[rows]
    published = {**problem.parameters, "recovery": rs.ClusterRecovery(), "finish": "none"}
    methods = {
        "MEB-SVM2": rs.TwoStageSVC(selector=rs.MEBClustering(balls), **published),
        "RS-SVM2": rs.TwoStageSVC(selector=rs.RandomSelection(balls), **published),
        "exact": rs.TwoStageSVC(**problem.parameters),
        "LIBSVM": SVC(**problem.parameters, cache_size=4000),
    }
    for name, model in methods.items():
        if name != "LIBSVM":
            model.fit(X[:5_000], y[:5_000])  # compiling is not the method's time
        seconds, _ = timed(partial(model.fit, X, y))
        accuracy = 100 * model.score(*problem.test(n_test))
        only_support = ["", "", "", "", "", len(model.support_)]
        stages = _stage_columns(model, balls) if "SVM2" in name else only_support
        print_row(n_rows, name, seconds, f"{accuracy:.2f}", *stages)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--most-rows", type=int, default=500_000)
    parser.add_argument("--test-rows", type=int, default=20_000)
    options = parser.parse_args(arguments)
    for name in options.sets:
        print(f"\n{name}")
        print_header("#", "method", "t", "Acc", "l", "#MC", "TrD1", "SV1", "TrD2", "SV2")
        problem = PROBLEMS[name](options.folder)
        for n_rows, balls in EXPERIMENTS[name].items():
            if n_rows <= options.most_rows:
                run_size(problem, n_rows, balls, options.test_rows)


if __name__ == "__main__":
    use_native_blas()
    main()
