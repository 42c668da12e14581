"""The three experiments of Li's "How to select representative data to train SVM efficiently?".

MEB-SVM2 and RS-SVM2 are plans of the published stages, with cluster recovery, and run beside the
exact SVM and LIBSVM. The columns are the slides': rows, seconds, test accuracy, balls or sampled
rows, mixed clusters, and the rows and support vectors of both stages.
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


def published(svm: Any, selector: Any, X: Any, y: Any) -> rs.Plan:
    chosen = rs.Plan(svm, X, y).select(selector)
    first = chosen.solve()
    near = first.recover(rs.ClusterRecovery())
    return near.solve()


def _stage_columns(model: Any, selector: Any, balls: int) -> list[Any]:
    first, second = (stage for stage in model.report_.stages if stage.name.startswith("stage"))
    # A mixed cluster has two centres. Seeds that repeat a row are empty, and lower this count.
    mixed = first.rows_in - balls if isinstance(selector, rs.MEBClustering) else ""
    return [balls, mixed, first.rows_in, first.n_support, second.rows_in, second.n_support]


def run_size(problem: Problem, n_rows: int, balls: int, n_test: int) -> dict[str, rs.Plan]:
    """Prints a line for each method, and returns the computed plans."""
    rows = np.random.default_rng(0).permutation(len(problem.y))[:n_rows]
    X, y, svm = problem.X[rows], problem.y[rows], rs.TwoStageSVC(**problem.parameters)

    def print_result(name: str, seconds: float, model: Any, stages: list[Any]) -> None:
        print_row(n_rows, name, seconds, f"{100 * model.score(*problem.test(n_test)):.2f}", *stages)

    plans = {}
    selectors = {"MEB-SVM2": rs.MEBClustering(balls), "RS-SVM2": rs.RandomSelection(balls)}
    for name, selector in selectors.items():
        published(svm, selector, X[:5_000], y[:5_000]).compute()  # compiling is not its time
        plans[name] = published(svm, selector, X, y)
        seconds, model = timed(plans[name].compute)
        print_result(name, seconds, model, _stage_columns(model, selector, balls))
    svm.fit(X[:5_000], y[:5_000])
    for name, model in {"exact": svm, "LIBSVM": SVC(**problem.parameters, cache_size=4000)}.items():
        seconds, _ = timed(partial(model.fit, X, y))
        print_result(name, seconds, model, ["", "", "", "", "", len(model.support_)])
    return plans


def save_pictures(plans: dict[str, rs.Plan], folder: Path, set_name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for method, plan in plans.items():
        rs.plots.steps(plan)[0].figure.savefig(folder / f"{set_name}-{method}.png")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--most-rows", type=int, default=500_000)
    parser.add_argument("--test-rows", type=int, default=20_000)
    parser.add_argument("--pictures", type=Path, help="a folder for each set's last plans, drawn")
    options = parser.parse_args(arguments)
    for name in options.sets:
        print(f"\n{name}")
        print_header("#", "method", "t", "Acc", "l", "#MC", "TrD1", "SV1", "TrD2", "SV2")
        problem, plans = PROBLEMS[name](options.folder), {}
        for n_rows, balls in EXPERIMENTS[name].items():
            if n_rows <= options.most_rows:
                plans = run_size(problem, n_rows, balls, options.test_rows)
        if options.pictures:
            save_pictures(plans, options.pictures, name)


if __name__ == "__main__":
    use_native_blas()
    main()
