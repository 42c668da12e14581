import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from reduce_svm.cli.main import main
from reduce_svm.readers.files import File
from tests import oracles
from tests.samples import blobs, checkerboard

X, y = checkerboard(600, noise=0.05)
GRID = {"C": [10, 0.3, 100], "gamma": [2, 30, "scale"]}


def assert_same_search(ours, theirs):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    assert [list(p.values()) for p in ours.cv_results_["params"]] == [
        list(p.values()) for p in theirs.cv_results_["params"]
    ]
    for name in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=1e-3)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_it_finds_what_a_grid_search_over_svc_finds(scoring):
    ours = rs.PathSearchCV(rs.TwoStageSVC(tol=1e-5), **GRID, scoring=scoring).fit(X, y)
    theirs = GridSearchCV(SVC(tol=1e-5), GRID, scoring=scoring).fit(X, y)
    assert_same_search(ours, theirs)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


def test_weights_groups_and_many_classes():
    rows, labels = blobs(400, classes=3)
    extras = {"sample_weight": 0.5 + np.arange(400) % 3, "groups": np.arange(400) % 7}
    grid, cv = {"C": [0.1, 5], "gamma": [0.1, 3]}, GroupKFold(3)
    ours = rs.PathSearchCV(rs.TwoStageSVC(tol=1e-5), **grid, cv=cv).fit(rows, labels, **extras)
    assert_same_search(ours, GridSearchCV(SVC(tol=1e-5), grid, cv=cv).fit(rows, labels, **extras))


def test_preprocessing_is_fitted_inside_each_fold():
    rows = pd.DataFrame(X * np.linspace(1, 9, 600)[:, None], columns=["a", "b"])
    model = make_pipeline(StandardScaler(), rs.TwoStageSVC(tol=1e-5))
    grid = {f"twostagesvc__{name}": values for name, values in GRID.items()}
    ours = rs.PathSearchCV(model, **GRID, cv=3).fit(rows, y)
    assert_same_search(ours, GridSearchCV(model, grid, cv=3).fit(rows, y))


@pytest.mark.parametrize("spread", [0.2, 1.0])
def test_each_warm_start_ends_exact(spread):
    rows, labels = blobs(1500, classes=3, spread=spread)
    weight, last = 0.1 + np.arange(1500) % 3, None
    for C in (0.01, 0.3, 7, 50):
        model = rs.TwoStageSVC(C=C, selector=rs.RandomSelection(100))
        warm, last = last, model.fit_from(last, rows, labels, weight)
        oracles.assert_exact(model, rows, labels, weight)
        assert ("select" in [stage.name for stage in model.report_.stages]) == (warm is None)


def test_nested_cross_validation():
    search = rs.PathSearchCV(rs.TwoStageSVC(tol=1e-5), **GRID, cv=3)
    expected = cross_val_score(GridSearchCV(SVC(tol=1e-5), GRID, cv=3), X, y, cv=2)
    assert_allclose(cross_val_score(search, X, y, cv=2), expected)


def test_the_default_grid_follows_the_datas_scale():
    small, large = (rs.PathSearchCV(rs.TwoStageSVC()).fit(X * scale, y) for scale in (1, 1000))
    assert small.best_score_ > 0.85
    assert large.best_params_["gamma"] == pytest.approx(small.best_params_["gamma"] / 1e6)
    linear = rs.PathSearchCV(rs.TwoStageSVC(kernel="linear")).fit(X, y)
    assert len(linear.cv_results_["params"]) == 4


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "board.parquet"
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(["no", "yes"])[y]}).to_parquet(path)
    return path


def test_a_dataset_is_read_once_and_scored_on_its_own_folds(table, monkeypatch):
    data, model = rs.read(table, target="kind"), make_pipeline(rs.TableEncoder(), rs.TwoStageSVC())
    opened, original = [], File.open
    monkeypatch.setattr(File, "open", lambda self: opened.append(1) or original(self))
    search = rs.PathSearchCV(model, C=[1, 30], gamma=[0.1, 2], cv=3).fit(data)
    assert len(opened) == 1
    best = clone(model).set_params(**search.best_params_)
    scores = [best.fit(train).score(test) for train, test in data.folds(3)]
    assert search.best_score_ == pytest.approx(np.mean(scores), abs=2e-3)
    assert search.score(data) > 0.9


def test_a_cluster_and_dask_arrays_give_the_same_scores(table, client):
    search = rs.PathSearchCV(
        rs.TwoStageSVC(tol=1e-5, memory_limit="2GB"), C=[1, 30], gamma=[20], cv=2
    )
    lazy = clone(search).fit(da.from_array(X, (200, 2)), y).cv_results_["mean_test_score"]
    filed = clone(search).fit(rs.read(table, target="kind")).cv_results_["mean_test_score"]
    assert_allclose(filed, lazy)
    expected = GridSearchCV(SVC(tol=1e-5), {"C": [1, 30], "gamma": [20]}, cv=2).fit(X, y)
    assert_same_search(search.fit(X, y), expected)


def test_the_command_line_tunes(table, tmp_path, capsys):
    output = str(tmp_path / "model.rsvm")
    assert main(["train", str(table), "--target", "kind", "--tune", "-C", "20", "-o", output]) == 0
    assert "Of 4 candidates, cross-validation chose C=20 and gamma=2," in capsys.readouterr().out
    assert rs.load(output).score(rs.read(table, target="kind")) > 0.9


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"C": 1.0}, "C must be a list"), ({"C": [0]}, "'C'"), ({"gamma": []}, "gamma must be")],
)
def test_a_bad_grid_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        rs.PathSearchCV(rs.TwoStageSVC(), **parameters).fit(X, y)


@parametrize_with_checks(
    [rs.PathSearchCV(rs.TwoStageSVC(), C=[1, 10], gamma=["scale"], cv=2)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "as for SVC"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


SMALL = {"C": [0.3, 10], "gamma": [2], "cv": 2}


def test_a_search_without_refit_forgets_its_earlier_model():
    search = rs.PathSearchCV(rs.TwoStageSVC(), **SMALL).fit(X, y)
    search.set_params(refit=False).fit(X, y)
    assert not hasattr(search, "best_estimator_") and not hasattr(search, "refit_time_")
    with pytest.raises(AttributeError, match="refit=True"):
        search.predict(X)


@pytest.mark.parametrize("index", [0, 1])
def test_a_callable_refit_picks_the_candidate(index):
    search = rs.PathSearchCV(rs.TwoStageSVC(), **SMALL, refit=lambda results: index).fit(X, y)
    assert (search.best_index_, search.best_estimator_.C) == (index, SMALL["C"][index])


def test_a_users_scorer_gets_the_pipeline_and_the_raw_rows():
    def money_won(model, rows, labels):
        assert "twostagesvc" in model.named_steps
        return rows["a"][model.predict(rows) == labels].mean()

    rows = pd.DataFrame(100 * X, columns=["a", "b"])
    model = make_pipeline(StandardScaler(), rs.TwoStageSVC(tol=1e-5))
    grid = {f"twostagesvc__{name}": SMALL[name] for name in ("C", "gamma")}
    ours = rs.PathSearchCV(model, **SMALL, scoring=money_won).fit(rows, y)
    assert_same_search(ours, GridSearchCV(model, grid, cv=2, scoring=money_won).fit(rows, y))


def test_a_users_scorer_on_a_dataset(table):
    data, model = rs.read(table, target="kind"), make_pipeline(rs.TableEncoder(), rs.TwoStageSVC())
    search = rs.PathSearchCV(model, **SMALL).set_params(cv=None)
    expected = search.fit(data).cv_results_["mean_test_score"]
    search.set_params(scoring=lambda model, part, _: rs.evaluate(model, part)["accuracy"])
    assert_allclose(search.fit(data).cv_results_["mean_test_score"], expected)
    assert search.n_splits_ == 5


def test_a_scorer_that_takes_no_weights_goes_without():
    search, weight = rs.PathSearchCV(rs.TwoStageSVC(), **SMALL), np.ones(len(y))
    expected = search.fit(X, y).best_score_
    search.set_params(scoring=lambda model, rows, labels: model.score(rows, labels))
    with pytest.warns(UserWarning, match="unweighted"):
        assert search.fit(X, y, sample_weight=weight).best_score_ == expected


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"scoring": ["f1"]}, "one metric"), ({"cv": []}, "no folds"), ({"refit": "f1"}, "'refit'")],
)
def test_bad_options_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        rs.PathSearchCV(rs.TwoStageSVC(), **parameters).fit(X, y)


def test_a_failing_fit_says_where_and_leaves_the_search_unfitted():
    search = rs.PathSearchCV(rs.TwoStageSVC(), **SMALL)
    with pytest.raises(ValueError, match=r"(?s)NaN.*C=0.3, gamma=2.*within that fold"):
        search.fit(np.where(0.99 * X.max() < X, np.nan, X), y)
    with pytest.raises(NotFittedError):
        search.predict(X)
