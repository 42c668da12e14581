import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import check_estimator

import reduce_svm as rs
from reduce_svm.linear import ProximalSVC
from tests.linear.explicit import blobs


def is_ridge(model, X, y, weight=None):
    X = X.toarray() if sp.issparse(X) else X
    signs = np.where(y[:, None] == np.unique(y), 1, -1)[:, -len(model.coef_) :]
    ridge = Ridge(1 / model.C, fit_intercept=False).fit(np.c_[X, np.ones(len(X))], signs, weight)
    found = np.c_[model.coef_, model.intercept_]
    np.testing.assert_allclose(found, np.atleast_2d(ridge.coef_), atol=1e-8)


@pytest.mark.parametrize(("k", "d", "density"), [(2, 3, 1), (4, 37, 1), (3, 40, 0.1), (2, 8, 0.6)])
def test_equals_ridge(k, d, density):
    (X, y), rng = blobs(500, d, k), np.random.default_rng(1)
    X = X if density == 1 else sp.csr_array(X * (rng.random(X.shape) < density))
    weight = rng.integers(0, 4, len(y))
    model = ProximalSVC(0.3).fit(X, y, weight)
    is_ridge(model, X, y, weight)
    assert model.report_.n_passes == 1
    is_ridge(model.regularize(20), X, y, weight)
    assert model.C == 20


def test_any_tree_on_a_cluster(client):
    X, y = blobs(k=3)
    X, y = X[np.argsort(y)], np.array(["a", "b", "c"])[np.sort(y)]
    is_ridge(ProximalSVC().fit(da.from_array(X, chunks=(23, 6)), y), X, y)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 5}])
def test_class_weights_over_several_calls(class_weight):
    X, y = blobs(k=3)
    y[:100] = 0
    model = ProximalSVC(class_weight=class_weight).partial_fit(X[:100], y[:100], classes=[0, 1])
    model.partial_fit(X[100:], y[100:])
    weights = 100 / np.bincount(y) if class_weight == "balanced" else np.array([1, 5, 1])
    is_ridge(model, X, y, weights[y])


def test_class_weight_may_name_a_class_that_comes_or_goes():
    X, y = blobs(k=3)
    first, weight = y < 2, np.array([1, 1, 5])[y]
    model = ProximalSVC(class_weight={2: 5}).partial_fit(X[first], y[first])
    is_ridge(model.partial_fit(X[~first], y[~first]), X, y, weight)
    is_ridge(model.forget(X[~first], y[~first]), X[first], y[first])
    with pytest.raises(ValueError, match="not in class_weight"):
        model.fit(X[first], y[first])


def test_a_balanced_model_can_be_emptied_and_refilled():
    X, y = blobs()
    model = ProximalSVC(class_weight="balanced").fit(X, y).forget(X, y)
    is_ridge(model.partial_fit(X[:100], y[:100]), X[:100], y[:100])


def test_many_classes_draw_no_more_rows_than_centres():
    model = ProximalSVC(kernel="rbf", n_centres=20).fit(*blobs(k=30))
    assert model.report_.stages[0].rows_out == len(model.centres_) == 20


def test_adding_and_forgetting():
    X, y = blobs()
    y[250:] = 2
    model = ProximalSVC().fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    is_ridge(model, X, y)
    is_ridge(model.forget(X[200:], y[200:]), X[:200], y[:200])
    assert model.classes_.tolist() == [0, 1]
    with pytest.raises(ValueError, match="class 2 weigh more"):
        model.forget(X[200:], y[200:])
    with pytest.raises(ValueError, match="belong to no rows"):
        model.forget(100 * X[:10], y[:10])
    is_ridge(model, X[:200], y[:200])


def test_decay():
    X, y = blobs()
    model, weight = ProximalSVC(decay=0.5), np.repeat([0.25, 0.5, 1], 100)
    for rows in np.split(np.arange(300), 3):
        model.partial_fit(X[rows], y[rows])
    is_ridge(model, X, y, weight)
    is_ridge(model.forget(X[:100], y[:100], age=2), X[100:], y[100:], weight[100:])


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_kernel_form(kernel):
    X, y = blobs(k=3)
    choice = {"gamma": 0.2, "degree": 2, "coef0": 1.0}
    model = ProximalSVC(kernel=kernel, n_centres=21, **choice).fit(X[:200], y[:200])
    cut = clone(model).fit(da.from_array(X[:200], chunks=(30, 6)), y[:200])
    np.testing.assert_array_equal(cut.centres_, model.centres_)
    values = pairwise_kernels(X, model.centres_, kernel, filter_params=True, **choice)
    is_ridge(model.partial_fit(X[200:], y[200:]), values, y)
    expected = values @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-9)
    assert model.centres_.shape == (21, 6)


def test_check_estimator():
    check_estimator(ProximalSVC(), on_skip=None)
    # As in SVC, gamma="scale" counts a repeated row, but not a weight.
    check_estimator(ProximalSVC(kernel="rbf", gamma=0.1, n_centres=50), on_skip=None)


def test_a_repeated_row_is_a_heavier_row_also_among_few_centres():
    (X, y), weight = blobs(), np.arange(300) % 4
    model = ProximalSVC(kernel="rbf", gamma=0.2, n_centres=20).fit(X, y, weight)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(300), weight))
    repeated = clone(model).fit(da.from_array(X[rows], chunks=(70, 6)), y[rows])
    np.testing.assert_array_equal(repeated.centres_, model.centres_)
    np.testing.assert_allclose(repeated.coef_, model.coef_, atol=1e-9)
    assert len(np.unique(model.centres_, axis=0)) == 20
    with pytest.raises(ValueError, match="weight is zero"):
        model.fit(X, y, 0 * weight)


def test_refusals():
    X, y = blobs()
    with pytest.raises(ValueError, match="classes="):
        ProximalSVC().partial_fit(X, 0 * y)
    with pytest.raises(ValueError, match="'decay'"):
        ProximalSVC(decay=1.5).fit(X, y)
    with pytest.raises(ValueError, match="class_weight must be set before"):
        ProximalSVC().fit(X, y).set_params(class_weight="balanced").partial_fit(X, y)
    with pytest.raises(ValueError, match="overflow"):
        ProximalSVC().fit(X * 1e200, y)
    with pytest.raises(rs.MemoryLimitError, match="1,000,000 features"):
        ProximalSVC().fit(sp.eye_array(300, 10**6), y)
