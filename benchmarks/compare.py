"""Fit and predict beside other SVM libraries, and check every objective."""

import argparse
import itertools
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels

import reduce_svm as rs
from benchmarks.harness import default_peers, peers, print_header, print_row, timed, use_native_blas
from benchmarks.sets import HEADLINE, PROBLEMS, Problem

_SAME_OBJECTIVE = 1e-4


def dual_objective(model: Any, problem: Problem, gamma: float) -> float:
    """Summed over the class pairs, in float64, by none of the contenders' own code."""
    coef = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    X, labels = problem.X[model.support_].astype(np.float64), problem.y[model.support_]
    kernel = {"metric": model.kernel, "gamma": gamma, "degree": model.degree, "coef0": model.coef0}
    total = 0.0
    for (a, first), (b, second) in itertools.combinations(enumerate(model.classes_), 2):
        signed = (labels == first) * coef[b - 1] + (labels == second) * coef[a]
        rows = np.flatnonzero(signed)
        support, signed = X[rows], signed[rows].astype(np.float64)
        total += np.abs(signed).sum()
        for part in (slice(start, start + 500) for start in range(0, len(rows), 500)):
            values = pairwise_kernels(support[part], support, filter_params=True, **kernel)
            total -= signed[part] @ values @ signed / 2
    return total


def measure(make: Any, problem: Problem, n_predicted: int) -> tuple[float, float, float, Any]:
    X, y = problem.test(n_predicted)
    fit, model = timed(lambda: make(**problem.parameters).fit(problem.X, problem.y), 3)
    predict, predicted = timed(lambda: model.predict(X), 3, enough=1)
    return fit, predict, 100 * float(np.mean(predicted == y)), model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="+", choices=PROBLEMS, default=[*HEADLINE, "tiny"])
    parser.add_argument("--peers", nargs="*", help="of scikit-learn, intelex, cuml, reduce_svm-cpu")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--predict-rows", type=int, default=100_000)
    options = parser.parse_args()
    use_native_blas()
    ours = partial(rs.TwoStageSVC, device=options.device)
    rivals = default_peers(options.device) if options.peers is None else options.peers

    header = ("set", "contender", "fit s", "ratio", "predict s", "ratio", "accuracy", "objective")
    print_header(*header)
    ratios, first_calls, beaten = {}, 0.0, []
    for name in options.sets:
        problem = PROBLEMS[name](options.folder)
        rows = slice(None, None, max(1, len(problem.y) // 12_000))
        warm_up = ours(**problem.parameters)
        first_calls += timed(lambda: warm_up.fit(problem.X[rows], problem.y[rows]))[0]  # noqa: B023
        fit, predict, accuracy, model = measure(ours, problem, options.predict_rows)
        objective = dual_objective(model, problem, model.gamma_)
        proof = "exact" if model.report_.exact else "NOT EXACT"
        print_row(
            name, "reduce_svm", fit, "", predict, "", f"{accuracy:.2f}", f"{objective:.7g}, {proof}"
        )
        for rival in rivals:
            their_fit, their_predict, accuracy, theirs = measure(
                peers(rival)[rival], problem, options.predict_rows
            )
            # With many classes, cuML wraps one model for each pair and has no `dual_coef_`.
            comparable = rival != "cuml" or len(model.classes_) == 2
            lead = (
                dual_objective(theirs, problem, model.gamma_) / objective - 1
                if comparable
                else np.nan
            )
            times = (their_fit, their_fit / fit, their_predict, their_predict / predict)
            print_row("", rival, *times, f"{accuracy:.2f}", f"{lead:+.0e}")
            ratios[name] = min(ratios.get(name, np.inf), their_fit / fit)
            if lead > _SAME_OBJECTIVE:
                beaten.append(name)

    print(f"\nWarm-up fits, with any compiling, took {first_calls:.1f} s and are not counted.")
    if all(name in ratios for name in HEADLINE):
        mean = statistics.geometric_mean(ratios[name] for name in HEADLINE)
        print(f"Geometric mean against the faster peer, over {', '.join(HEADLINE)}: {mean:.0f}x")
    if beaten:
        raise SystemExit(f"A peer reached a better objective on {', '.join(beaten)}.")


if __name__ == "__main__":
    main()
