"""The linear family: beside scikit-learn's LinearSVC, on DNA, and beside merely reading files."""

import argparse
import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures

import reduce_svm as rs
from benchmarks.harness import print_header, print_row, timed, use_native_blas
from benchmarks.memory import added_memory
from benchmarks.sets import PROBLEMS
from pipelines.large_set import write_set
from pipelines.splice_sites import generated_windows
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import added, fold
from reduce_svm.linear import Degree2, Hashed, LinearSVC, ProximalSVC, WeightedDegree

# C, and the degree-2 map's gamma, if there is a map.
CONTESTS = {"covtype": (1, None), "dense": (1, None), "a9a": (8, 1 / 32), "ijcnn1": (0.125, 32)}
_LOSSES = ["squared_hinge", "hinge"]
_SAME_OBJECTIVE = 1e-4
_WARM_UP_ROWS = 300


def _rows(folder: Path, name: str) -> tuple[Any, Any]:
    if name == "dense":
        return rs.synthetic.arrays(rs.synthetic.overlap(5_000_000))[:2]
    problem = PROBLEMS[name](folder)
    return sp.csr_array(problem.X) if name == "a9a" else problem.X, problem.y


def _stored(X: Any, gamma: float | None) -> Any:
    """The same features as `Degree2(gamma)`, by scikit-learn."""
    if gamma is None:
        return X
    products = PolynomialFeatures(2).fit(X)
    stored, powers = products.transform(X), products.powers_
    scale = np.sqrt(gamma ** powers.sum(axis=1) * np.where(powers.max(axis=1) == 1, 2, 1))
    values = stored.data if sp.issparse(stored) else stored
    values *= scale[stored.indices] if sp.issparse(stored) else scale
    return stored


class Result(NamedTuple):
    """The objective is computed here, by none of the contenders."""

    seconds: float
    added_bytes: int
    objective: float


def _contend(folder: Path, name: str, loss: str, ours: bool) -> Result:
    (X, y), (C, gamma) = _rows(folder, name), CONTESTS[name]
    warnings.simplefilter("ignore", ConvergenceWarning)

    def fit(X: Any, y: Any) -> Any:
        if ours:
            return LinearSVC(C, loss=loss, features=gamma and Degree2(gamma)).fit(X, y)
        return svm.LinearSVC(C=C, loss=loss, random_state=0).fit(_stored(X, gamma), y)

    fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
    with added_memory() as peak:
        first, model = timed(partial(fit, X, y))
    seconds = first if first > 5 else timed(partial(fit, X, y), 3)[0]
    w, b = model.coef_[0], model.intercept_[0]
    margins = np.where(y == model.classes_[1], 1, -1) * (_stored(X, gamma) @ w + b)
    losses = np.maximum(0, 1 - margins) ** (1 if loss == "hinge" else 2)
    return Result(seconds, peak(), C * losses.sum() + (w @ w + b * b) / 2)


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, which holds no freed memory that would hide what a fit needs."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def contests(folder: Path, names: list[str], losses: list[str]) -> None:
    print_header("set", "loss", "fit s", "peer s", "ratio", "MB", "peer MB", "objective", "peer's")
    for loss, name in product(losses, names):
        ours, peer = (_alone(_contend, folder, name, loss, side) for side in (True, False))
        times = ours.seconds, peer.seconds, peer.seconds / ours.seconds
        megabytes = f"{ours.added_bytes / 2**20:.1f}", f"{peer.added_bytes / 2**20:.1f}"
        lead = peer.objective / ours.objective - 1
        print_row(name, loss, *times, *megabytes, f"{ours.objective:.7g}", f"{lead:+.0e}")
        if lead < -_SAME_OBJECTIVE:
            raise SystemExit(f"The peer reached a better objective on {name}.")


def _dna(n_rows: int) -> tuple[Any, ...]:
    model = LinearSVC(features=Hashed(WeightedDegree(20), bits=24), memory_limit="2GB")
    X, y = generated_windows(n_rows)
    model.fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
    with added_memory() as peak:
        seconds, _ = timed(partial(model.fit, X, y))
    accuracy = f"{100 * model.score(*generated_windows(20_000, seed=1)):.2f}"
    gap = model.report_.duality_gap
    return f"{n_rows:,}", seconds, 1e6 * seconds / n_rows, peak() >> 20, gap, accuracy


def dna(n_rows: int) -> None:
    print_header("DNA rows", "fit s", "microseconds a row", "MB", "duality gap", "accuracy")
    for rows in (n_rows // 4, n_rows):
        print_row(*_alone(_dna, rows))


def files(folder: Path, n_rows: int) -> None:
    data = write_set(folder, "overlap", n_rows)

    def read() -> int:
        with open_engine(None) as engine:
            return fold(engine, data, "read", len, added)

    read()  # so that all find the files equally cached
    reading = timed(read, 3, enough=30)[0]
    print_header(f"{n_rows:,} rows of Parquet", "seconds", "times the reading", "passes")
    print_row("reading", reading, "", 1)
    for model in (ProximalSVC(), LinearSVC(memory_limit="2GB")):
        model.fit(rs.synthetic.overlap(_WARM_UP_ROWS))
        seconds = timed(partial(model.fit, data), 3, enough=15)[0]
        print_row(type(model).__name__, seconds, seconds / reading, model.report_.n_passes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--sets", nargs="*", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--losses", nargs="+", choices=_LOSSES, default=_LOSSES)
    parser.add_argument("--dna-rows", type=float, default=1e6, help="0 skips the DNA")
    parser.add_argument("--files", type=Path, help="where to write Parquet for ProximalSVC")
    parser.add_argument("--file-rows", type=float, default=1e7, help="1e8 rows take 7 GB")
    options = parser.parse_args()
    use_native_blas()
    if options.sets:
        contests(options.folder, options.sets, options.losses)
    if options.dna_rows:
        dna(int(options.dna_rows))
    if options.files:
        files(options.files, int(options.file_rows))


if __name__ == "__main__":
    main()
