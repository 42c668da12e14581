"""The benchmark problems: public sets from a folder, and synthetic ones."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from reduce_svm import synthetic


@dataclass(frozen=True)
class Problem:
    X: Any
    y: Any
    X_test: Any
    y_test: Any
    parameters: dict[str, Any]

    def test(self, most_rows: int = 100_000) -> tuple[Any, Any]:
        """A random choice of test rows, since some sets are sorted."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.y_test))[:most_rows])
        return self.X_test[rows], self.y_test[rows]


def _split(path: Path) -> list[Any]:
    with np.load(path) as file:
        if "X_data" not in file:
            return [file[name] for name in ("X", "y", "X_test", "y_test")]
        parts = ("data", "indices", "indptr")
        X, X_test = (
            sp.csr_matrix(tuple(file[f"{x}_{part}"] for part in parts), tuple(file[f"{x}_shape"]))
            for x in ("X", "X_test")
        )
        return [X, file["y"], X_test, file["y_test"]]


def _problem(split: list[Any], scaler: Any = None, **parameters: Any) -> Problem:
    X, y, X_test, y_test = split
    X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    if scaler is not None:
        X, X_test = scaler.fit_transform(X), scaler.transform(X_test)
    return Problem(X, y, X_test, y_test, parameters)


def _generated(make: Callable[..., Any], n_rows: int, **parameters: Any) -> Problem:
    train, test = synthetic.arrays(make(n_rows, 0)), synthetic.arrays(make(100_000, 1))
    return _problem([*train[:2], *test[:2]], **parameters)


def _covtype(folder: Path, n_rows: int) -> Problem:
    with np.load(folder / "covtype.npz") as file:
        order = np.random.default_rng(0).permutation(len(file["y"]))
        X, y = MinMaxScaler().fit_transform(file["X"][order]), file["y"][order] == 2
    cut = len(y) * 4 // 5 + 1
    return _problem([X[:cut][:n_rows], y[:cut][:n_rows], X[cut:], y[cut:]], C=32, gamma=32)


def _mnist(folder: Path, modulus: int, n_rows: int | None = None) -> Problem:
    X, y, X_test, y_test = _split(folder / "mnist.npz")
    scale = np.float32(255)
    X, y = X[:n_rows], y[:n_rows]
    return _problem([X / scale, y % modulus, X_test / scale, y_test % modulus], C=10)


def _california(folder: Path) -> Problem:
    with np.load(folder / "california_housing.npz") as file:
        order = np.random.default_rng(0).permutation(len(file["y"]))
        X, y = file["X"][order], file["y"][order] / 1e5
    return _problem([X[:20_000], y[:20_000], X[20_000:], y[20_000:]], StandardScaler())


def _a9a(folder: Path) -> Problem:
    files = (folder / "files" / name for name in ("a9a.gz", "a9a.t.gz"))
    (X, y), (X_test, y_test) = (load_svmlight_file(file, n_features=123) for file in files)
    return _problem([X.toarray(), y, X_test.toarray(), y_test], C=1)


def _stored(name: str, standardise: bool = False, **parameters: Any) -> Callable[[Path], Problem]:
    scaler = StandardScaler() if standardise else None
    return lambda folder: _problem(_split(folder / f"{name}.npz"), scaler, **parameters)


PROBLEMS: dict[str, Callable[[Path], Problem]] = {
    "ijcnn1": _stored("ijcnn1", C=32, gamma=2),
    "cod_rna": _stored("cod_rna", True, C=10, gamma=1 / 8),
    "line": lambda _: _generated(synthetic.line, 500_000, C=10, gamma=0.004),
    "checkerboard": lambda _: _generated(synthetic.checkerboard, 100_000, C=10, gamma=4),
    "overlap": lambda _: _generated(synthetic.overlap, 50_000, C=1, gamma=0.115),
    "tiny": lambda _: _generated(synthetic.overlap, 200, C=1, gamma=0.115),
    "shuttle": _stored("shuttle", True, C=10),
    "letter": _stored("letter", True, C=10),
    "usps": _stored("usps", C=128, gamma=1 / 64),
    "a9a": _a9a,
    "california": _california,
    "reuters": _stored("reuters_moneyfx", C=1, gamma=1),
    "ijcnn1-linear": _stored("ijcnn1", C=1, kernel="linear"),
    "cancer-raw": lambda _: _problem([*load_breast_cancer(return_X_y=True)] * 2, kernel="linear"),
    "cod_rna-tight": _stored("cod_rna", True, C=10, gamma=1 / 8, tol=1e-6),
    "ijcnn1-poly": _stored("ijcnn1", C=1, kernel="poly"),
    "mnist": lambda folder: _mnist(folder, 2),
    "mnist-20k": lambda folder: _mnist(folder, 2, 20_000),
    "covtype-30k": lambda folder: _covtype(folder, 30_000),
    "mnist-10": lambda folder: _mnist(folder, 10),
    "covtype-100k": lambda folder: _covtype(folder, 100_000),
    "covtype": lambda folder: _covtype(folder, 464_810),
}
HEADLINE = ("ijcnn1", "cod_rna", "line", "checkerboard")
