import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from reduce_svm.machines import NuSVC
from tests import oracles
from tests.estimators.test_svc import EXCUSED_FOR_SVC_TOO
from tests.samples import blobs

EXCUSED_FOR_ITS_TWIN_TOO = EXCUSED_FOR_SVC_TOO | {
    "check_class_weight_classifiers": "its weights make nu infeasible"
}


@pytest.mark.filterwarnings("ignore:.*hulls meet")  # as they do for random labels
@parametrize_with_checks([NuSVC()], expected_failed_checks=lambda _: EXCUSED_FOR_ITS_TWIN_TOO)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_equals_its_twin(kernel, classes, layout):
    X, y = blobs(300, classes=classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    parameters = {"nu": 0.7, "kernel": kernel, "tol": 1e-7, "decision_function_shape": "ovo"}
    ours, theirs = (m(**parameters).fit(layout(X), y, weight) for m in (NuSVC, svm.NuSVC))
    assert ours.report_.exact
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    assert_allclose(*(m.decision_function(layout(X)) for m in (ours, theirs)), atol=2e-3)


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([200, 3500]), st.sampled_from([0.4, 0.6, 0.9]))
def test_is_the_svm_at_the_c_of_its_bounds(seed, n, nu):
    X, y = blobs(n, spread=0.7, seed=seed)
    X, y = np.r_[X, X[:30]], np.r_[y, y[:30]]
    model = NuSVC(nu=nu, class_weight="balanced").fit(X, y)
    model.C = np.abs(model.dual_coef_).sum() / (nu * len(y))
    oracles.assert_proved(model, X, y)


def test_the_largest_nu_makes_the_smaller_class_its_centroid():
    X, y = blobs(300)
    y[:100] = 0
    model = NuSVC(nu=2 * np.mean(y == 1)).fit(X, y)
    assert model.n_support_[1] == np.sum(y == 1) and np.isfinite(model.decision_function(X)).all()
    with pytest.raises(ValueError, match=r"classes \[1, 0\] allow at most"):
        NuSVC(nu=0.01 + model.nu).fit(X, y)


def test_hulls_that_meet_are_reported():
    X, y = blobs(300, spread=3)
    with pytest.warns(ConvergenceWarning, match="hulls meet"):
        assert not NuSVC(nu=0.05, kernel="linear").fit(X, y).report_.exact


def test_hulls_that_meet_in_two_samples_end_the_fit(monkeypatch):
    monkeypatch.setattr("reduce_svm.machines.hulls._FIRST_ROWS", 40)
    X = blobs(3000)[0]
    with pytest.warns(ConvergenceWarning, match="hulls meet"):
        model = NuSVC(nu=0.2, kernel="linear").fit(X, y := np.arange(3000) % 2)
    assert len(model.support_) < 200
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_array_equal(model.dual_coef_[0] > 0, y[model.support_])


def test_the_same_rows_with_both_labels_end_the_fit():
    X, y = blobs(100)
    with pytest.warns(ConvergenceWarning, match="hulls meet"):
        NuSVC().fit(np.r_[X, X], np.r_[y, 1 - y])


@pytest.mark.parametrize(("weight", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e4)])
def test_no_scale_of_the_weights_or_shift_of_the_rows_makes_hulls_meet(weight, shift):
    X, y = blobs(200)
    model = NuSVC(kernel="linear").fit(X + shift, y, np.full(len(y), weight))
    expected = svm.NuSVC(kernel="linear", tol=1e-6).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X + shift), expected, atol=0.02)


def test_a_tolerance_beyond_the_margin_is_met():
    assert NuSVC(nu=0.05, tol=2).fit(*blobs(400)).report_.exact


def test_an_overflow_is_named():
    X, y = blobs(20)
    with pytest.raises(ValueError, match="overflow"):
        NuSVC(kernel="poly", gamma=1).fit(1e60 * X, y)


def test_lazy_input_on_workers_and_the_file(client, tmp_path):
    X, y = blobs(900, classes=3)
    model = NuSVC().fit(da.from_array(X, (200, -1)), y)
    rs.save(model, tmp_path / "nu.rsvm")
    expected = svm.NuSVC(tol=1e-6).fit(X, y).decision_function(X)
    assert np.mean(abs(rs.load(tmp_path / "nu.rsvm").decision_function(X) - expected) < 0.01) > 0.99


def test_rows_that_cannot_fit_are_refused():
    with pytest.raises(rs.MemoryLimitError, match="NuSVC holds all 400,000 rows"):
        NuSVC(memory_limit="300MB").fit(rs.synthetic.overlap(400_000))
