"""Callable and precomputed kernels."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import laplacian_kernel, sigmoid_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import reduce_svm as rs
from tests.samples import blobs


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A])


@pytest.mark.parametrize("selector", [None, rs.RandomSelection(50)], ids=["whole", "staged"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", ["precomputed", np.asarray, sp.csr_matrix])
def test_equals_svc(form, classes, selector):
    (X, y), new = blobs(1300, classes=classes), blobs(90, seed=1)[0]
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    K, K_new = laplacian_kernel(X), laplacian_kernel(new, X)
    parameters = {"tol": 1e-6, "decision_function_shape": "ovo"}
    svc = SVC(kernel="precomputed", **parameters).fit(K, y, weight)
    kernel, X, new = (
        (form, K, K_new) if form == "precomputed" else (laplacian_kernel, *map(form, (X, new)))
    )
    ours = rs.TwoStageSVC(kernel=kernel, selector=selector, **parameters).fit(X, y, weight)
    assert ours.report_.exact and ours.n_features_in_ == X.shape[1]
    assert_array_equal(ours.support_, svc.support_)
    assert_allclose(ours.dual_coef_, svc.dual_coef_, atol=1e-3)
    ours = pickle.loads(pickle.dumps(ours))
    assert_allclose(ours.decision_function(new), svc.decision_function(K_new), atol=1e-4)


@pytest.mark.parametrize("container", [list, np.array, lambda words: list(map(list, words))])
def test_a_function_may_take_strings(container):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), rng.integers(2, 6))) for _ in range(120)]
    y = np.array(["a" in word for word in words])
    model = rs.TwoStageSVC(kernel=shared_letters, C=100).fit(container(words), y)
    assert_array_equal(model.predict(container(["bad", "bed"])), [True, False])
    assert model.score(words, y) == 1


@pytest.mark.parametrize("options", [{"calibrate": True}, {"finish": "budget", "max_support": 80}])
def test_works_with_the_other_stages(options, client):
    X, y = blobs(600, classes=3)
    model = rs.TwoStageSVC(kernel=laplacian_kernel, **options).fit(X, y)
    assert np.mean(model.predict(X) == SVC(kernel=laplacian_kernel).fit(X, y).predict(X)) > 0.9


def test_folds_cut_a_precomputed_matrix_both_ways():
    X, y = blobs(200)
    scores = (cross_val_score(m(kernel="precomputed"), X @ X.T, y) for m in (rs.TwoStageSVC, SVC))
    assert_allclose(*scores)


def test_only_a_precomputed_kernel_can_be_saved(tmp_path):
    (X, y), path = blobs(200), tmp_path / "model.rsvm"
    model = rs.TwoStageSVC(kernel="precomputed").fit(K := laplacian_kernel(X), y)
    rs.save(model, path)
    assert_array_equal(rs.load(path).decision_function(K), model.decision_function(K))
    with pytest.raises(TypeError, match="callable kernel cannot be saved"):
        rs.save(rs.TwoStageSVC(kernel=laplacian_kernel).fit(X, y), path)
    with pytest.raises(ValueError, match="cannot hold a callable or precomputed"):
        rs.export_libsvm(model, path)


def test_an_indefinite_kernel_is_not_called_exact():
    report = rs.TwoStageSVC(kernel=sigmoid_kernel).fit(*blobs(200)).report_
    assert not report.exact and "indefinite" in report.note


@pytest.mark.parametrize(
    ("parameters", "form", "message"),
    [
        ({"kernel": "precomputed"}, np.asarray, "square matrix"),
        ({"kernel": "precomputed"}, lambda X: np.triu(X @ X.T), "not symmetric"),
        ({"kernel": lambda A, B: A.sum(axis=1)}, np.asarray, "each pair of rows"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, np.asarray, "must be finite"),
        ({"kernel": laplacian_kernel}, da.from_array, "in memory"),
        ({"kernel": laplacian_kernel, "checkpoint": "x"}, np.asarray, "no checkpoint"),
        ({"kernel": laplacian_kernel, "selector": rs.MEBClustering()}, np.asarray, "RandomSel"),
    ],
)
def test_bad_input_is_named(parameters, form, message):
    X, y = blobs(50)
    with pytest.raises(ValueError, match=message):
        rs.TwoStageSVC(**parameters).fit(form(X), y)
