"""Kecman's comparison of the sphere solver with SMO, by nested cross-validation.

Each outer fold is scored once, by the model whose C and gamma did best in a cross-validation of
the other rows. The defaults are the slides': 5 by 5 folds and an 8 by 8 grid of Gaussian kernels,
which is 1,605 fits for each learner and set. That takes hours on the larger sets.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler

from benchmarks.harness import print_header, print_row, timed, use_native_blas
from benchmarks.machines import CONTENDERS, SETS
from reduce_svm.arrays import stack_rows

LEARNERS = {"smo": CONTENDERS["exact"], **{n: CONTENDERS[n] for n in ("sphere", "core", "ball")}}
# The slides' names, and ours. Their "intrusion" is ten times as large.
SLIDE_SETS = {
    **{name: name for name in ("usps", "reuters", "letter", "shuttle", "ijcnn1")},
    "adult": "a9a",
    "intrusion": "kdd",
}
Split = tuple[Any, Any, Any, Any]


def grid(size: int) -> list[dict[str, float]]:
    """`size` values of C from 2^-4 to 2^10, and of gamma from 2^-10 to 2^4; the smallest first."""
    steps = np.linspace(0, 14, size)
    return [{"C": 2 ** (c - 4), "gamma": 2 ** (g - 10)} for c, g in product(steps, steps)]


def folds(k: int) -> StratifiedKFold:
    return StratifiedKFold(k, shuffle=True, random_state=0)


def _scaled(X: Any, y: Any, train: Any, test: Any) -> Split:
    """To [0, 1], by the training rows alone."""
    scaler = (MaxAbsScaler() if sp.issparse(X) else MinMaxScaler()).fit(X[train])
    return scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]


def _splits(X: Any, y: Any, k: int) -> Iterator[Split]:
    return (_scaled(X, y, train, test) for train, test in folds(k).split(X, y))


@dataclass
class Trial:
    """One learner's record: a score, a winner and a support share for each outer fold."""

    make: Callable[..., Any]
    seconds: float = 0.0
    n_fits: int = 0
    scores: list[float] = field(default_factory=list)
    winners: list[dict[str, float]] = field(default_factory=list)
    support_shares: list[float] = field(default_factory=list)

    def _fit(self, parameters: dict[str, float], split: Split) -> tuple[float, float]:
        X, y, X_test, y_test = split
        seconds, model = timed(partial(self.make(**parameters).fit, X, y))
        self.seconds, self.n_fits = self.seconds + seconds, self.n_fits + 1
        return model.score(X_test, y_test), len(model.support_) / len(y)

    def run(self, X: Any, y: Any, points: list[dict[str, float]], outer: int, inner: int) -> None:
        for train, test in folds(outer).split(X, y):
            scores = [
                [self._fit(point, split)[0] for point in points]
                for split in _splits(X[train], y[train], inner)
            ]
            self.winners.append(points[np.mean(scores, axis=0).argmax()])
            score, share = self._fit(self.winners[-1], _scaled(X, y, train, test))
            self.scores.append(score)
            self.support_shares.append(share)


def _rows_of(name: str, folder: Path, most: int | None) -> tuple[Any, Any]:
    """The training and the test rows together, as in the slides."""
    problem = SETS[SLIDE_SETS[name]](folder)
    X, y = stack_rows([problem.X, problem.X_test]), np.append(problem.y, problem.y_test)
    rows = np.random.default_rng(0).permutation(len(y))[:most]
    return X[rows], y[rows]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="+", choices=SLIDE_SETS, default=list(SLIDE_SETS))
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=["smo", "sphere"])
    parser.add_argument("--rows", type=int, help="a random choice of each set's rows")
    parser.add_argument("--grid", type=int, choices=range(2, 9), default=8, help="values an axis")
    parser.add_argument("--outer", type=int, default=5, help="folds")
    parser.add_argument("--inner", type=int, default=5, help="folds")
    options = parser.parse_args(arguments)
    if min(options.outer, options.inner, 2 if options.rows is None else options.rows) < 2:
        parser.error("--rows, --outer and --inner must be at least 2")
    print_header("set", "rows", "learner", "fits", "fit s", "accuracy", "spread", "support %")
    for name in options.sets:
        X, y = _rows_of(name, options.folder, options.rows)
        for learner in options.learners:
            LEARNERS[learner]().fit(X[:4_000], y[:4_000])  # compiling is not the learner's time
            trial = Trial(LEARNERS[learner])
            trial.run(X, y, grid(options.grid), options.outer, options.inner)
            shares = np.mean(trial.scores), np.std(trial.scores), np.mean(trial.support_shares)
            percents = (f"{100 * share:.2f}" for share in shares)
            print_row(name, len(y), learner, trial.n_fits, f"{trial.seconds:.1f}", *percents)


if __name__ == "__main__":
    use_native_blas()
    main()
