"""What the three estimators promise alike."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from benchmarks.memory import added_memory
from reduce_svm.archive import read_archive, write_archive
from reduce_svm.dataset.block import Block
from reduce_svm.sums import GaussianProcessRegressor, KernelDensity, WMWRanker
from tests.samples import blobs

X, Y = blobs(60, classes=3)
DENSITY, PROCESS, RANKER = ALL = [KernelDensity(), GaussianProcessRegressor(), WMWRanker()]
LIMIT = 180 * 10**6


def outputs(model, X):
    return model.score_samples(X) if hasattr(model, "score_samples") else model.predict(X)


# A numeric gamma, since "scale" ignores the weights, as SVC's does.
@parametrize_with_checks([DENSITY, GaussianProcessRegressor(gamma=0.1, tol=1e-10, rank=64), RANKER])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [*ALL, WMWRanker(preferences=[(2, 0), (0, 1)])], ids=str)
def test_round_trip(model, tmp_path):
    pipeline = make_pipeline(rs.TableEncoder(), clone(model)).fit(X, Y)
    rs.save(pipeline, tmp_path / "model.rsvm")
    loaded = rs.load(tmp_path / "model.rsvm")
    np.testing.assert_array_equal(outputs(loaded, X), outputs(pipeline, X))
    assert loaded.score(X, Y) == pipeline.score(X, Y)
    assert vars(loaded[-1]).keys() == vars(pipeline[-1]).keys()
    if model is PROCESS:
        np.testing.assert_array_equal(*(m.predict(X, return_std=True) for m in (loaded, pipeline)))
    if model is not DENSITY:
        rs.write_predictions(loaded, X, tmp_path / "out.csv")
        np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction, loaded.predict(X))


@pytest.mark.parametrize(
    ("model", "damage"),
    [
        (DENSITY, {"parts": []}),
        (DENSITY, {"parts": [{"rows": X, "weights": np.ones(5)}]}),
        (DENSITY, {"parts": [{"rows": X, "weights": -np.ones(60)}]}),
        (DENSITY, {"kernel": "poly"}),
        (DENSITY, {"bandwidth": 0}),
        (PROCESS, {"X": X[:, :2].copy()}),
        (PROCESS, {"weights": np.zeros(60)}),
        (PROCESS, {"coefficients": np.ones(7)}),
        (PROCESS, {"noise": -1}),
        (PROCESS, {"rank": 0.5}),
        (RANKER, {"coefficients": np.full(4, np.nan)}),
        (RANKER, {"graph": np.ones((2, 2), bool)}),
        (RANKER, {"labels": np.zeros(3)}),
        (RANKER, {"cuts": np.zeros(3)}),
    ],
)
def test_a_damaged_file_is_refused(model, damage, tmp_path):
    path, kind = tmp_path / "model.rsvm", "reduce-svm model"
    rs.save(clone(model).fit(X, Y), path)
    version, tree = read_archive(path, kind, 1)
    assert damage.keys() <= tree["model"][1].keys()
    tree["model"][1].update(damage)
    write_archive(path, kind, version, tree)
    with pytest.raises(ValueError, match="damaged"):
        rs.load(path)


def at_row_9(values, value):
    values = np.array(values, float)
    values[9] = value
    return values


@pytest.mark.parametrize("model", ALL, ids=str)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": at_row_9(X, np.nan)}, "NaN in column 0, row 9"),
        ({"X": X * 1e200}, "variance overflows"),
        ({"sample_weight": at_row_9(np.ones(60), -1)}, "not negative.*row 9"),
        ({"sample_weight": np.zeros(60)}, "weight is zero"),
        ({"sample_weight": np.full(60, 1e300)}, "too large"),
    ],
)
def test_bad_data_leaves_the_earlier_model(model, change, message):
    model = clone(model).fit(X[:, :2], Y)
    before = outputs(model, X[:, :2])
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y, **change})
    np.testing.assert_array_equal(outputs(model, X[:, :2]), before)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (KernelDensity(bandwidth="scott"), Y, "'bandwidth'"),
        (KernelDensity(bandwidth=1e-200), Y, "out of range"),
        (KernelDensity(kernel="tophat"), Y, "'kernel'"),
        (GaussianProcessRegressor(kernel="sigmoid"), Y, "positive definite"),
        (GaussianProcessRegressor(kernel="poly", degree=300, gamma=9), Y, "overflow"),
        (GaussianProcessRegressor(noise_variance=0), Y, "'noise_variance'"),
        (GaussianProcessRegressor(rank=-1), Y, "'rank'"),
        (PROCESS, at_row_9(Y, np.inf), "infinity, in row 9"),
        (PROCESS, Y * 1e200, "targets' variance"),
        (WMWRanker(n_groups=1000), Y, "'n_groups'"),
        (WMWRanker(preferences=[(1, 2), (2, 1)]), Y, "'preferences'"),
        (WMWRanker(preferences=[1, 2]), Y, "'preferences'"),
        (WMWRanker(preferences={(1, 0)}), Y, "a list of"),  # which could not be saved
        (WMWRanker(preferences=[]), Y, "'preferences'"),
        (WMWRanker(preferences=[("a", "b")]), Y, "lacks the labels"),
        (RANKER, np.ones(60), "only one class"),
        (RANKER, Y.astype(str), "preferences="),
        (RANKER, at_row_9(Y, np.nan), "NaN, in row 9"),
    ],
)
def test_bad_parameters_and_targets(model, y, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, y)


def use_within_the_limit(n_rows, folder):
    """The density's and the ranker's rows alone are more than the limit."""
    shared = {"memory_limit": LIMIT, "n_jobs": 1}
    data = rs.Dataset(tuple(Wide(seed) for seed in range(n_rows // 5000)), None, 100, labelled=True)
    density = KernelDensity(**shared).fit(data)
    density.score_samples(np.full((5, 100), 0.5))
    rs.save(density, folder / "density.rsvm")
    (folder / "density.rsvm").unlink()
    WMWRanker(tol=0.9, **shared).fit(data)
    rows, y = blobs(n_rows // 80, d=2)
    GaussianProcessRegressor(**shared).fit(rows, y).predict(rows[:8], return_std=True)


class Wide:
    """A piece of 4 MB that is quick to make."""

    def __init__(self, seed):
        self.seed = seed

    def blocks(self, block_bytes):
        rng, step = np.random.default_rng(self.seed), min(5000, block_bytes // 800)
        for start in range(0, 5000, step):
            rows = rng.random((min(step, 5000 - start), 100))
            yield Block(rows, rows[:, 0] > rng.random(len(rows)))


def test_a_fresh_process_stays_under_the_limit(tmp_path):
    use_within_the_limit(5000, tmp_path)  # compiling is outside the limit
    command = [sys.executable, "-m", "tests.sums.test_estimators", tmp_path]
    assert int(subprocess.check_output(command, cwd=Path(__file__).parents[2])) < LIMIT


if __name__ == "__main__":
    with added_memory() as peak:
        use_within_the_limit(230_000, Path(sys.argv[1]))
    print(peak())
