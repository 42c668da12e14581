"""`TwoStageSVC` is a drop-in for `SVC`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from tests import oracles
from tests.samples import blobs, sparse_rows

EXCUSED_FOR_SVC_TOO = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "gamma='scale' ignores the weights, as SVC's does",
)
EXCUSED_IF_CALIBRATED = EXCUSED_FOR_SVC_TOO | {
    "check_class_weight_classifiers": "the likeliest class is true to the shares, not the weights"
}


def both(X, y, **parameters):
    ours = rs.TwoStageSVC(tol=1e-7, selector=rs.RandomSelection(40), **parameters)
    return ours.fit(X, y), SVC(tol=1e-7, **parameters).fit(X, y)


@parametrize_with_checks(
    [rs.TwoStageSVC(), rs.TwoStageSVC(calibrate=True)],
    expected_failed_checks=lambda e: EXCUSED_IF_CALIBRATED if e.calibrate else EXCUSED_FOR_SVC_TOO,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_attributes_have_svc_signs_and_order(kernel, classes, layout):
    X, y = blobs(160, classes=classes)
    ours, svc = both(layout(X), 10 - 3 * y, kernel=kernel, class_weight={10: 2})
    for name in ("classes_", "support_", "n_support_", "n_features_in_", "class_weight_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(svc, name), err_msg=name)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    for name in ["support_vectors_", "dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear"):
        mine, theirs = getattr(ours, name), getattr(svc, name)
        assert sp.issparse(mine) == sp.issparse(theirs), name
        np.testing.assert_allclose(
            oracles.dense(mine), oracles.dense(theirs), atol=2e-3, err_msg=name, strict=True
        )


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_decisions_and_predictions_equal_svc(kernel, classes, shape):
    X, y = blobs(300, classes=classes)
    ours, svc = both(X[:200], y[:200], kernel=kernel, decision_function_shape=shape)
    np.testing.assert_allclose(
        ours.decision_function(X), svc.decision_function(X), atol=1e-3, strict=True
    )
    np.testing.assert_array_equal(ours.predict(X), svc.predict(X), strict=True)
    weight = np.linspace(0, 1, len(y))
    assert ours.score(X, y, weight) == pytest.approx(svc.score(X, y, weight))


def test_ties_break_as_in_svc():
    X, y = blobs(200, d=2, classes=5)
    grid = np.random.default_rng(0).uniform(-4, 4, (2000, 2))
    ours, svc = both(X, y, break_ties=True)
    broken = ours.predict(grid)
    np.testing.assert_array_equal(broken, svc.predict(grid))
    first = ours.set_params(break_ties=False).predict(grid)
    np.testing.assert_array_equal(first, svc.set_params(break_ties=False).predict(grid))
    assert (broken != first).any()


@pytest.mark.parametrize("gamma", ["scale", "auto", 0.0])
@pytest.mark.parametrize("data", [blobs(100), sparse_rows(100)], ids=["dense", "sparse"])
def test_gamma_is_resolved_as_in_svc(data, gamma):
    ours, svc = both(*data, gamma=gamma)
    assert ours.gamma_ == pytest.approx(svc._gamma, rel=1e-10)
    oracles.assert_same_objective(ours, svc)


def test_balanced_weights_count_all_source_rows():
    X, y = blobs(classes=5)
    ours, svc = both(X, np.minimum(y, 2), class_weight="balanced")
    np.testing.assert_allclose(ours.class_weight_, svc.class_weight_)


@pytest.mark.parametrize(
    ("trained_on", "applied_to"), [(np.asarray, sp.coo_array), (sp.csc_array, np.asarray)]
)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_dense_and_sparse_mix(kernel, trained_on, applied_to):
    X, y = sparse_rows(classes=3)
    model = rs.TwoStageSVC(kernel=kernel, decision_function_shape="ovo")
    found = model.fit(trained_on(X.toarray()), y).decision_function(applied_to(X.toarray()))
    np.testing.assert_allclose(found, oracles.decisions(model, X), atol=1e-4)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["pear", "apple", "fig"]),
        np.array(["pear", "apple", "fig"], object),
        np.array([True, False, True]),
        np.array([3.0, -1.0, 0.0], np.float32),
        np.array([200, 7, 9], np.uint8),
        np.array([2**62 + 1, 2**62, -5]),
        pd.Series(["pear", "apple", "fig"], dtype="string"),
        pd.Series([True, False, True], dtype="boolean"),
        pd.Series([5, 1, 3], dtype="Int64"),
        pd.Series(pd.Categorical(["z", "a", "m"], categories=["z", "unused", "m", "a"])),
        pd.Series(pd.Categorical([5, 1, 3], categories=[5, 3, 1], ordered=True)),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_are_sorted_and_keep_their_type(labels):
    X, codes = blobs(90, classes=3, spread=0.1)
    y = labels[codes]
    model = rs.TwoStageSVC().fit(X, y)
    assert model.classes_.tolist() == sorted(set(labels.tolist()))
    np.testing.assert_array_equal(model.predict(X), np.asarray(y), strict=True)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("by", ["sample", "class"])
def test_a_class_without_weight_is_left_out(by):
    X, y = blobs(classes=3)
    model = rs.TwoStageSVC(gamma=0.3, class_weight={1: 0} if by == "class" else None)
    model.fit(X, y, y != 1 if by == "sample" else None)
    oracles.assert_same_objective(model, SVC(gamma=0.3, tol=1e-6).fit(X[y != 1], y[y != 1]))


def test_the_model_does_not_alias_its_input():
    X, y = np.array([[0.0], [1.0]]), np.array([0, 1])
    model, probe = rs.TwoStageSVC().fit(X, y), X.copy()
    X[:], y[:] = 7, 7
    assert model.predict(probe).tolist() == [0, 1]


def test_a_rows_decision_does_not_depend_on_its_neighbours():
    X, y = blobs(classes=3)
    model = rs.TwoStageSVC().fit(X, y)
    singly = np.concatenate([model.decision_function(row[None]) for row in X[:70]])
    np.testing.assert_array_equal(singly, model.decision_function(X)[:70])


def test_pipeline_and_grid_search_agree_with_svc():
    X, y = blobs(240, classes=3)
    grid = {"C": [0.01, 1], "kernel": ["rbf", "linear"]}
    ours, theirs = (
        make_pipeline(StandardScaler(), GridSearchCV(estimator, grid, cv=3)).fit(X, y)
        for estimator in (rs.TwoStageSVC(tol=1e-6), SVC(tol=1e-6))
    )
    scores = [pipeline[-1].cv_results_["mean_test_score"] for pipeline in (ours, theirs)]
    np.testing.assert_allclose(*scores)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_calibration_agrees_with_svc():
    X, y = blobs(240, classes=3)
    ours, theirs = (
        CalibratedClassifierCV(estimator, cv=3).fit(X, y).predict_proba(X)
        for estimator in (rs.TwoStageSVC(tol=1e-6), SVC(tol=1e-6))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_clone_copies_nested_parameters_and_no_state():
    model = rs.TwoStageSVC(selector=rs.MEBClustering(20), recovery=rs.MarginRecovery(1.5))
    copy = clone(model.fit(*blobs())).set_params(selector__n_clusters=30)
    assert (model.selector.n_clusters, copy.selector.n_clusters) == (20, 30)
    assert copy.recovery.margin == 1.5
    assert not hasattr(copy, "support_")
    with pytest.raises(NotFittedError):
        copy.predict([[0.0] * 4])


@pytest.mark.parametrize("data", [blobs(classes=3), sparse_rows()], ids=["dense", "sparse"])
def test_pickle_keeps_decisions_and_report(data):
    model = rs.TwoStageSVC().fit(*data)
    before = model.decision_function(data[0])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.decision_function(data[0]), before)
    assert copy.report_ == model.report_


def test_the_report_describes_the_fit(device):
    X, y = blobs()
    model = rs.TwoStageSVC(selector=rs.RandomSelection(50)).fit(X, y)
    report = json.loads(json.dumps(model.report_.to_dict()))
    assert (report["finish"], report["exact"], report["device"]) == ("exact", True, device)
    assert (report["n_rows"], report["n_support"]) == (len(y), len(model.support_))
    assert report["kkt_gap"] == pytest.approx(oracles.kkt_gap(model, X, y), abs=1e-6)
    select = next(stage for stage in report["stages"] if stage["name"] == "select")
    assert (select["rows_in"], select["rows_out"]) == (len(y), 50)
    assert "Exact" in repr(model.report_)
