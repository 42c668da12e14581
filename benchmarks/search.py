"""A 4 x 4 grid with 5 folds on ijcnn1: `PathSearchCV` beside `GridSearchCV`."""

import argparse
from functools import partial
from pathlib import Path

from sklearn.model_selection import GridSearchCV

import reduce_svm as rs
from benchmarks.harness import peers, print_header, print_row, timed, use_native_blas
from benchmarks.sets import PROBLEMS

GRID = {"C": [0.5, 2, 8, 32], "gamma": [0.25, 0.5, 1, 2]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--peers", nargs="*", default=["intelex"], help="the faster on this set")
    options = parser.parse_args()
    use_native_blas()

    problem = PROBLEMS["ijcnn1"](options.folder)
    rs.TwoStageSVC(**problem.parameters).fit(problem.X, problem.y)  # compiles
    searches = {
        "PathSearchCV": rs.PathSearchCV(rs.TwoStageSVC(), **GRID),
        "GridSearchCV over TwoStageSVC": GridSearchCV(rs.TwoStageSVC(), GRID),
        **{f"GridSearchCV over {n}": GridSearchCV(peers()[n](), GRID) for n in options.peers},
    }
    print_header("search", "s", "ratio", "best", "score")
    times = []
    for name, search in searches.items():
        times.append(timed(partial(search.fit, problem.X, problem.y))[0])
        print_row(
            name, times[-1], times[-1] / times[0], search.best_params_, f"{search.best_score_:.5f}"
        )


if __name__ == "__main__":
    main()
