"""Density estimation and Gaussian process regression beside scikit-learn; ranking by its rows."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import gaussian_process, neighbors
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import print_header, print_row, timed, use_native_blas
from benchmarks.memory import added_memory
from reduce_svm.sums import GaussianProcessRegressor, KernelDensity, WMWRanker

_HOUSING = "california_housing"
_HELD_OUT = 640  # which leaves the housing set 20,000 rows
_DENSITY_SETS = (_HOUSING, "cod_rna", "ijcnn1")


def _load(folder: Path, name: str, n_held_out: int) -> list[Any]:
    """Standardised and shuffled: X, y, and those of the rows held out."""
    with np.load(folder / f"{name}.npz") as file:
        order = np.random.default_rng(0).permutation(len(file["y"]))
        X, y = StandardScaler().fit_transform(file["X"][order].astype(float)), file["y"][order]
    return [X[n_held_out:], y[n_held_out:], X[:n_held_out], y[:n_held_out]]


def _fit_and_score(model: Any, X: Any, new: Any) -> Any:
    return model.fit(X).score_samples(new)


def density(options: argparse.Namespace) -> None:
    """Both are exact. The time is to fit, and to score rows spread over the set."""
    print_header("set", "kernel", "rows", "features", "s", "scikit-learn s", "ratio", "difference")
    for name in options.sets:
        X = _load(options.folder, name, 0)[0]
        new = X[: options.scored_rows] + 0.01
        for kernel in options.kernels:
            ours = KernelDensity(kernel=kernel, device=options.device)
            _fit_and_score(ours, X, new[:300])
            seconds, logs = timed(partial(_fit_and_score, ours, X, new), 3)
            peer = neighbors.KernelDensity(kernel=kernel, bandwidth=ours.bandwidth_)
            their_seconds, their_logs = timed(partial(_fit_and_score, peer, X, new))
            times = (seconds, their_seconds, their_seconds / seconds)
            print_row(name, kernel, *X.shape, *times, float(np.abs(logs - their_logs).max()))


def _measured(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """Seconds, added megabytes and the result."""
    with added_memory() as peak:
        seconds, result = timed(call)
    return seconds, peak() / 1e6, result


def process(options: argparse.Namespace) -> None:
    """The time is to fit, and to predict the mean of the rows held out."""
    X, y, new, truth = _load(options.folder, _HOUSING, _HELD_OUT)
    X, y = X[: options.process_rows], y[: options.process_rows].astype(float)
    ours = GaussianProcessRegressor(device=options.device)
    ours.fit(X[:1500], y[:1500]).predict(new)
    print_header("contender", "rows", "s", "ratio", "MB", "ratio", "RMSE", "difference")
    seconds, size, mean = _measured(lambda: ours.fit(X, y).predict(new))
    error = float(np.sqrt(np.mean((mean - truth) ** 2)))
    print_row(f"reduce_svm, {ours.n_iter_} steps", len(y), seconds, "", round(size), "", error, "")
    if options.no_peer:
        return
    kernel = ConstantKernel(ours.signal_variance_) * RBF((2 * ours.gamma_) ** -0.5)
    peer = gaussian_process.GaussianProcessRegressor(
        kernel, alpha=ours.noise_variance_, optimizer=None
    )
    their_seconds, their_size, theirs = _measured(
        lambda: peer.fit(X, y - y.mean()).predict(new) + y.mean()
    )
    costs = (their_seconds, their_seconds / seconds, round(their_size), their_size / size)
    error = float(np.sqrt(np.mean((theirs - truth) ** 2)))
    print_row("scikit-learn", len(y), *costs, error, float(np.abs(theirs - mean).max()))


def ranking(options: argparse.Namespace) -> None:
    """Houses by their value, and covtype's class 2 above the rest."""
    print_header("set", "rows", "s", "steps", "ns a row and step", "held-out WMW")
    for name, n_held_out in ((_HOUSING, _HELD_OUT), ("covtype", 21_012)):
        X, y, *held_out = _load(options.folder, name, n_held_out)
        if name == "covtype":
            y, held_out[1] = y == 2, held_out[1] == 2
        model = WMWRanker(device=options.device).fit(X[:1000], y[:1000])
        for n in (len(y) // 16, len(y) // 4, len(y)):
            seconds, _ = timed(partial(model.fit, X[:n], y[:n]), 3)
            step = round(1e9 * seconds / n / model.n_iter_)
            print_row(name, n, seconds, model.n_iter_, step, f"{model.score(*held_out):.4f}")


def main() -> None:
    parts = {part.__name__: part for part in (density, process, ranking)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", default=_DENSITY_SETS, help="for the density")
    parser.add_argument("--kernels", nargs="+", default=["gaussian", "epanechnikov"])
    parser.add_argument("--scored-rows", type=int, default=5000)
    parser.add_argument("--process-rows", type=int, default=20_000)
    parser.add_argument("--no-peer", action="store_true", help="for the process, which needs 10 GB")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    use_native_blas()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
