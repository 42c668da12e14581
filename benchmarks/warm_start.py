"""Time a warm start after a tenth more rows, beside a cold fit of the same rows."""

import argparse
from pathlib import Path

import reduce_svm as rs
from benchmarks.harness import print_header, print_row, timed, use_native_blas
from benchmarks.sets import PROBLEMS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="+", choices=PROBLEMS, default=["covtype"])
    options = parser.parse_args()
    use_native_blas()
    print_header("set", "cold s", "warm s", "ratio", "both exact")
    for name in options.sets:
        problem = PROBLEMS[name](options.folder)
        X, y, old = problem.X, problem.y, round(len(problem.y) / 1.1)
        warm = rs.TwoStageSVC(warm_start=True, **problem.parameters).fit(X[:old], y[:old])
        cold = rs.TwoStageSVC(**problem.parameters)
        slow, fast = (timed(lambda: model.fit(X, y))[0] for model in (cold, warm))  # noqa: B023
        print_row(name, slow, fast, slow / fast, cold.report_.exact and warm.report_.exact)


if __name__ == "__main__":
    main()
