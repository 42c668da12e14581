"""The other classifiers beside TwoStageSVC: fit time and test accuracy at the same parameters."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import reduce_svm as rs
from benchmarks.harness import print_header, print_row, timed, use_native_blas
from benchmarks.sets import PROBLEMS, Problem
from reduce_svm.machines import MixtureSVC, SphereSVC

# The first is the baseline.
CONTENDERS: dict[str, Callable[..., Any]] = {
    "exact": partial(rs.TwoStageSVC, finish="exact"),
    "isda": partial(rs.TwoStageSVC, finish="exact", solver="isda"),
    "sphere": SphereSVC,
    "sphere-unchecked": partial(SphereSVC, full_check=False),
    "core": partial(SphereSVC, method="core"),
    "ball": partial(SphereSVC, method="ball"),
    "mixture-gate": MixtureSVC,
    "mixture-vote": partial(MixtureSVC, combine="vote"),
    "mixture-least-squares": partial(MixtureSVC, combine="least_squares"),
    "mixture-likelihood": partial(MixtureSVC, combine="likelihood"),
}
_KDD_POINTS = 0.1  # of test accuracy, between the sphere machine and the exact SVM


def kdd(folder: Path) -> Problem:
    """Normal against attack, with the defaults of `TableEncoder` and of the classifiers."""
    train, test = (
        pd.read_csv(folder / "files" / f"kddcup.{name}.gz", header=None)
        for name in ("data_10_percent", "corrected")
    )
    y, y_test = ((table.pop(41) != "normal.").to_numpy() for table in (train, test))
    encoder = rs.TableEncoder().fit(train)
    return Problem(encoder.transform(train), y, encoder.transform(test), y_test, {})


SETS: dict[str, Callable[[Path], Problem]] = {"kdd": kdd, **PROBLEMS}


def compare(name: str, problem: Problem, contenders: list[str], device: str) -> dict[str, float]:
    """Prints a row for each contender, and returns their accuracies in percent."""
    accuracies, baseline = {}, None
    few = slice(None, None, max(1, len(problem.y) // 6_000))
    for contender in contenders:
        model = CONTENDERS[contender](**problem.parameters, device=device)
        model.fit(problem.X[few], problem.y[few])  # compiling is not the method's time
        seconds, _ = timed(partial(model.fit, problem.X, problem.y), 3, enough=3)
        baseline = baseline or seconds
        accuracies[contender] = 100 * model.score(problem.X_test, problem.y_test)
        result = f"{accuracies[contender]:.3f}", len(model.support_), model.report_.exact
        print_row(name, contender, seconds, seconds / baseline, *result)
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["kdd", "ijcnn1", "shuttle"])
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    use_native_blas()
    print_header("set", "contender", "fit s", "against the first", "accuracy", "support", "exact")
    scores = {
        name: compare(name, SETS[name](options.folder), options.contenders, options.device)
        for name in options.sets
    }.get("kdd", {})
    if {"exact", "sphere"} <= scores.keys():
        lead = scores["sphere"] - scores["exact"]
        print(f"\nOn kdd the sphere machine is {lead:+.3f} points from the exact SVM.")
        if abs(lead) > _KDD_POINTS:
            raise SystemExit(f"That is more than {_KDD_POINTS} points.")


if __name__ == "__main__":
    main()
