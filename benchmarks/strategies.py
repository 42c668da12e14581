"""Switch off each of the dual solver's strategies in turn, and see how much longer a fit takes."""

import argparse
import math
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import reduce_svm as rs
from benchmarks.harness import print_header, print_row, use_native_blas
from benchmarks.sets import PROBLEMS, Problem
from reduce_svm.solver import strategies

SETS = [
    *("letter", "usps", "reuters", "shuttle", "line", "checkerboard", "ijcnn1", "cod_rna", "a9a"),
    *("ijcnn1-linear", "california", "covtype-30k", "mnist-20k", "cod_rna-tight", "cancer-raw"),
]
_ENOUGH_SECONDS = 2  # of one setting, after which it is not repeated


def fit(problem: Problem, off: str = "") -> float:
    """The processor's seconds on one thread, or infinity if the fit is not exact."""
    make = rs.TwoStageSVR if len(set(problem.y[:1000])) > 100 else rs.TwoStageSVC
    with ExitStack() as stack:
        if off:
            stack.enter_context(mock.patch.object(strategies, off, lambda *_, **__: False))
        start = time.process_time()
        model = make(**problem.parameters, n_jobs=1).fit(problem.X, problem.y)
        return time.process_time() - start if model.report_.exact else math.inf


def rules_in_use(problem: Problem) -> list[str]:
    with mock.patch.object(strategies, "logger") as logger:
        fit(problem)
    logged = {call.args[1] for call in logger.debug.call_args_list}
    return [rule for rule in strategies.RULES if rule.replace("_", " ") in logged]


def least_times(problem: Problem, rules: list[str], repeats: int) -> dict[str, float]:
    """With each rule off, and under "" with none. They take turns, so that noise hits all alike."""
    times: dict[str, list[float]] = {rule: [] for rule in ("", *rules)}
    for _ in range(repeats):
        for rule, own in times.items():
            if sum(own) < _ENOUGH_SECONDS:
                own.append(fit(problem, rule))
    return {rule: min(own) for rule, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=PROBLEMS)
    parser.add_argument("--rules", nargs="+", default=strategies.RULES, choices=strategies.RULES)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_header("Set", "Fit s", *options.rules)
    for name in options.sets:
        problem = PROBLEMS[name](options.data)
        rules = [rule for rule in rules_in_use(problem) if rule in options.rules]
        times = least_times(problem, rules, options.repeats)
        ratios = (times[rule] / times[""] if rule in times else "" for rule in options.rules)
        print_row(name, times[""], *ratios)


if __name__ == "__main__":
    use_native_blas()
    main()
