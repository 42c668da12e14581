"""The rows of the matrix. Their sizes keep each peer to a few seconds."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from distributed import Client
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV

import reduce_svm as rs
from benchmarks.harness import peers, twins
from benchmarks.sets import PROBLEMS, Problem
from reduce_svm.cli.arguments import SELECTORS

Wanted = Callable[[str], Any]

# Name: the set, its first so many rows, and parameters that replace its own.
FITS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "200 rows": ("ijcnn1", 200, {}),
    "2,000 rows": ("ijcnn1", 2_000, {}),
    "6,000 rows": ("cod_rna", 6_000, {}),
    "small C": ("ijcnn1", 20_000, {"C": 0.01}),
    "large C": ("ijcnn1", 15_000, {"C": 1e4, "gamma": 0.1}),
    "large C, overlap": ("overlap", 6_000, {"C": 1e3}),
    "small gamma": ("cod_rna", 15_000, {"gamma": 1e-3}),
    "large gamma": ("cod_rna", 10_000, {"gamma": 20}),
    "tight tol": ("ijcnn1", 20_000, {"tol": 1e-4}),  # intelex does not end at 1e-6
    "balanced classes": ("ijcnn1", 20_000, {"class_weight": "balanced"}),
    "linear": ("cod_rna", 15_000, {"kernel": "linear", "C": 1}),
    "linear, wide": ("mnist-10", 5_000, {"kernel": "linear", "C": 0.1}),
    "linear, sparse": ("reuters", 7_770, {"kernel": "linear"}),
    "poly": ("letter", 8_000, {"kernel": "poly", "coef0": 1}),
    "poly, wide": ("usps", 7_291, {"kernel": "poly", "coef0": 1}),
    "sigmoid": ("ijcnn1", 15_000, {"kernel": "sigmoid", "gamma": 0.05, "C": 1}),
    "26 classes, 2,000 rows": ("letter", 2_000, {}),
    "wide, 2,000 rows": ("mnist", 2_000, {}),
    "wide, 8,000 rows": ("mnist", 8_000, {}),
    "wide, 10 classes": ("mnist-10", 8_000, {}),
    "covtype": ("covtype", 12_000, {"C": 1, "gamma": 1}),
}
# Our estimator, its twin's name, the set, its rows and the parameters.
OTHERS: dict[str, tuple[Any, str, str, int, dict[str, Any]]] = {
    "regression": (rs.TwoStageSVR, "SVR", "california", 20_000, {}),
    "regression, large C": (rs.TwoStageSVR, "SVR", "california", 8_000, {"C": 100}),
    "regression, linear": (rs.TwoStageSVR, "SVR", "california", 8_000, {"kernel": "linear"}),
    "one class": (rs.TwoStageOneClassSVM, "OneClassSVM", "california", 20_000, {}),
    "one class, nu 0.05": (rs.TwoStageOneClassSVM, "OneClassSVM", "ijcnn1", 49_990, {"nu": 0.05}),
    "nu": (rs.machines.NuSVC, "NuSVC", "cod_rna", 25_000, {"nu": 0.15}),
    "nu, 10 classes": (rs.machines.NuSVC, "NuSVC", "usps", 7_291, {"nu": 0.1}),
}
_SCRIPT = """
import pickle, sys
from sklearn.datasets import load_svmlight_file
from {package}.svm import SVC
X, y = load_svmlight_file(sys.argv[1])
pickle.dump(SVC(C=32, gamma=2, cache_size=4000).fit(X.toarray(), y), open(sys.argv[2], "wb"))
"""


@dataclass(frozen=True)
class Case:
    """`quality` scores a call's result, so that nobody wins by a worse answer."""

    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    quality: Callable[[Any], float]


def cases(folder: Path, scratch: Path, wanted: Wanted) -> Iterator[Case]:
    whole = cache(lambda name: PROBLEMS[name](folder))

    def problem(name: str, n_rows: int, parameters: dict[str, Any] | None = None) -> Problem:
        found = whole(name)
        rows = np.random.default_rng(0).permutation(len(found.y))[:n_rows]
        parameters = found.parameters | (parameters or {})
        return replace(found, X=found.X[rows], y=found.y[rows], parameters=parameters)

    for name, setting in FITS.items():
        if wanted(name := f"fit: {name}"):
            yield _fit(name, problem(*setting))
    for name, (ours, twin, *setting, parameters) in OTHERS.items():
        if wanted(name := f"fit: {name}"):
            yield _fit(name, replace(problem(*setting), parameters=parameters), ours, twins(twin))
    groups = {
        "option": partial(_options, problem("ijcnn1", 25_000)),
        "input": partial(_inputs, problem("ijcnn1", 25_000), scratch),
        "model": partial(_models, problem, scratch),
    }
    for group, make in groups.items():
        if wanted(f"{group}:"):
            yield from (replace(case, name=f"{group}: {case.name}") for case in make())


def _fit(
    name: str,
    problem: Problem,
    ours: Any = rs.TwoStageSVC,
    theirs: dict[str, Any] | None = None,
    our_rows: Callable[[], tuple[Any, ...]] | None = None,
    their_rows: Callable[[], tuple[Any, ...]] | None = None,
) -> Case:
    """The rows' functions are part of what is timed."""

    def fit(make: Any, rows: Any) -> Any:
        return make(**problem.parameters).fit(*(rows() if rows else (problem.X, problem.y)))

    def quality(model: Any) -> float:
        X, y = problem.test(600)
        if hasattr(model, "score"):
            return float(model.score(X, y))
        return -abs(float(np.mean(model.predict(X) < 0)) - model.nu)

    rivals = {peer: partial(fit, make, their_rows) for peer, make in (theirs or peers()).items()}
    return Case(name, partial(fit, ours, our_rows), rivals, quality)


def _options(problem: Problem) -> Iterator[Case]:
    for name in list(SELECTORS.values())[1:]:
        yield _fit(name, problem, partial(rs.TwoStageSVC, selector=getattr(rs, name)()))
    yield _fit("ISDA", problem, partial(rs.TwoStageSVC, solver="isda"))

    small = replace(problem, X=problem.X[:8_000], y=problem.y[:8_000])
    calibrating = {
        peer: lambda make=make, **p: CalibratedClassifierCV(make(**p), ensemble=False)
        for peer, make in peers().items()
    }
    yield _fit("probabilities", small, partial(rs.TwoStageSVC, calibrate=True), calibrating)

    grid = {"C": [1, 10, 100], "gamma": [0.3, 1]}
    searching = {
        peer: lambda make=make, **_: GridSearchCV(make(), grid, cv=3)
        for peer, make in peers().items()
    }
    yield _fit(
        "search", small, lambda **_: rs.PathSearchCV(rs.TwoStageSVC(), **grid, cv=3), searching
    )

    yield _fit("callable kernel", replace(small, parameters={"kernel": laplacian_kernel, "C": 10}))
    X_test, y_test = small.test(600)
    matrices = laplacian_kernel(small.X), small.y, laplacian_kernel(X_test, small.X), y_test
    yield _fit("precomputed kernel", Problem(*matrices, {"kernel": "precomputed", "C": 10}))


def _inputs(problem: Problem, scratch: Path) -> Iterator[Case]:
    X, y = problem.X, problem.y
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    table.to_csv(csv := scratch / "rows.csv", index=False)
    table.to_parquet(parquet := scratch / "rows.parquet")
    dump_svmlight_file(X, y, text := str(scratch / "rows.libsvm"), zero_based=False)

    def split(table: pd.DataFrame) -> tuple[Any, Any]:
        return table.drop(columns="y"), table.y

    def parsed() -> tuple[Any, Any]:
        rows, labels = load_svmlight_file(text)
        return rows.toarray(), labels

    yield _fit("float64", replace(problem, X=X.astype(np.float64)))
    yield _fit("sparse", replace(problem, X=sp.csr_matrix(X), X_test=sp.csr_matrix(problem.X_test)))
    named = replace(problem, X_test=pd.DataFrame(problem.X_test).add_prefix("x").iloc)
    lazy = partial(_fit, our_rows=lambda: (da.from_array(X, (4_000, -1)), da.from_array(y, 4_000)))
    yield lazy("Dask array", problem)
    for name, ours, theirs in [
        ("pandas", lambda: split(table), lambda: split(table)),
        ("CSV", lambda: [rs.read(csv, target="y")], lambda: split(pd.read_csv(csv))),
        (
            "Parquet",
            lambda: [rs.read(parquet, target="y")],
            lambda: split(pd.read_parquet(parquet)),
        ),
    ]:
        yield _fit(name, named, our_rows=ours, their_rows=theirs)
    yield _fit("LIBSVM text", problem, our_rows=lambda: [rs.read(text)], their_rows=parsed)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        yield lazy("cluster", problem)

    def command(*words: Any, load: Callable[[Path], Any]) -> Any:
        subprocess.run([sys.executable, *words, scratch / "out"], check=True, capture_output=True)
        return load(scratch / "out")

    train = ("-m", "reduce_svm", "train", text, "-C", "32", "--gamma", "2", "-o")
    scripts = {
        peer: partial(command, "-c", _SCRIPT.format(package=package), text, load=_unpickle)
        for peer, package in (("scikit-learn", "sklearn"), ("intelex", "sklearnex"))
    }
    ours = partial(command, *train, load=rs.load)
    yield Case("command line", ours, scripts, _fit("", problem).quality)


def _unpickle(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _models(problem_of: Callable[..., Problem], scratch: Path) -> Iterator[Case]:
    for name, n_rows in (
        ("ijcnn1", 20_000),
        ("letter", 8_000),
        ("mnist", 6_000),
        ("reuters", 7_770),
    ):
        problem = problem_of(name, n_rows)
        makers = {"": rs.TwoStageSVC, **peers()}
        models = {
            n: make(**problem.parameters).fit(problem.X, problem.y) for n, make in makers.items()
        }
        ours = models.pop("")
        for size, (X, y) in {"bulk": problem.test(10_000), "one row": problem.test(1)}.items():
            rivals = {peer: partial(model.predict, X) for peer, model in models.items()}
            quality = partial(lambda y, predicted: float(np.mean(predicted == y)), y)
            yield Case(f"predict {name}, {size}", partial(ours.predict, X), rivals, quality)

    def stored() -> Any:
        rs.save(ours, scratch / "model")
        return rs.load(scratch / "model")

    def pickled(model: Any) -> Any:
        (scratch / "model").write_bytes(pickle.dumps(model))
        return _unpickle(scratch / "model")

    rivals = {peer: partial(pickled, model) for peer, model in models.items()}
    yield Case("save and load", stored, rivals, _fit("", problem).quality)
