"""Memory follows the stored values, however many columns or classes there are."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp
from sklearn.base import clone

import reduce_svm as rs
from reduce_svm.solver.calibration import Calibration
from tests import oracles
from tests.allocations import allocating_at_most
from tests.samples import blobs, sparse_rows

WIDTH = 5 * 10**8
PLACES = np.sort(np.random.default_rng(0).choice(WIDTH, 300, replace=False))


def spread_out(X):
    return sp.csr_array((X.data, PLACES[X.indices], X.indptr), (X.shape[0], WIDTH))


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


RBF = {"gamma": 0.1, "tol": 1e-6}
SEEDED = {"random_state": 0}
MODELS = {
    "rbf": rs.TwoStageSVC(**RBF),
    "linear": rs.TwoStageSVC(kernel="linear", tol=1e-6),
    "poly": rs.TwoStageSVC(kernel="poly", coef0=1, **RBF),
    "budget": rs.TwoStageSVC(finish="budget", max_support=20, **RBF, **SEEDED),
    "balls": rs.TwoStageSVC(selector=rs.MEBClustering(20), recovery=rs.ClusterRecovery(), **RBF),
    "neighbours": rs.TwoStageSVC(
        selector=rs.CascadeSelection(), recovery=rs.NeighborRecovery(), **RBF
    ),
    "regression": rs.TwoStageSVR(**RBF),
    "one class": rs.TwoStageOneClassSVM(**RBF),
    "nu": rs.machines.NuSVC(**RBF),
    "sphere": rs.machines.SphereSVC(gamma=0.1, **SEEDED),
    "mixture": rs.machines.MixtureSVC(n_experts=2, combine="mean", **RBF, **SEEDED),
    "process": rs.sums.GaussianProcessRegressor(gamma=0.1),
}


@pytest.mark.parametrize("name", MODELS)
def test_empty_columns_change_nothing_and_take_no_memory(name, tmp_path):
    X, y = sparse_rows(120)
    new = sp.csr_array(X[80:])
    X, y = sp.csr_array(X[:80]), y[:80]
    assert set(new.indices) - set(X.indices)
    expected = outputs(clone(MODELS[name]).fit(X, y), new)
    with allocating_at_most(50):
        model = clone(MODELS[name]).set_params(memory_limit="400MB", n_jobs=2)
        rs.save(model.fit(spread_out(X), y), tmp_path / "model.rsvm")
        found = outputs(rs.load(tmp_path / "model.rsvm"), spread_out(new))
    assert_allclose(found, expected, atol=2e-3)


def test_column_statistics_and_coefficients_stay_sparse():
    X, y = sparse_rows(120)
    wide, narrow = spread_out(sp.csr_array(X)), rs.TwoStageSVC(kernel="linear", tol=1e-6).fit(X, y)
    rs.machines.MixtureSVC(n_experts=2).fit(X, y)
    rs.sums.KernelDensity().fit(X)
    with allocating_at_most(50):
        coef = clone(narrow).fit(wide, y).coef_
        assert rs.machines.MixtureSVC(n_experts=2).fit(wide, y).score(wide, y) > 0.8
        bandwidth = rs.sums.KernelDensity().fit(wide).bandwidth_
    assert_array_equal(coef.indices, PLACES[narrow.coef_.sorted_indices().indices])
    assert_allclose(coef.data, narrow.coef_.sorted_indices().data, atol=1e-4)
    assert bandwidth == pytest.approx(np.sqrt(X.toarray().var(axis=0).sum() / WIDTH))


@pytest.mark.parametrize("model", [rs.linear.LinearSVC, rs.linear.ProximalSVC, rs.sums.WMWRanker])
def test_a_weight_for_every_column_is_refused_before_it_is_allocated(model):
    X, y = sparse_rows(120)
    model().fit(X, y)
    with allocating_at_most(50), pytest.raises(rs.MemoryLimitError, match="features"):
        model(memory_limit="400MB", n_jobs=2).fit(spread_out(sp.csr_array(X)), y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_are_never_made_dense_all_at_once(kernel):
    rng = np.random.default_rng(0)
    X = sp.random_array((60, 4000), density=0.1, rng=rng, format="csr")
    new = sp.random_array((20_000, 4000), density=0.0005, rng=rng, format="csr")
    model = rs.TwoStageSVC(kernel=kernel, gamma=0.1, n_jobs=1).fit(X, np.arange(60) % 2)
    expected = -oracles.decisions(model, new[-50:])[:, 0]
    model.predict(new[:50])
    with allocating_at_most(60):  # of the 640 MB that they would take
        assert_allclose(model.decision_function(new)[-50:], expected, atol=1e-4)


@pytest.fixture(scope="module")
def many_classes():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    X = rng.normal(size=(300, 16))[y] + 0.3 * rng.normal(size=(900, 16))
    model = rs.TwoStageSVC(n_jobs=2).fit(X, y)
    model.predict(X[:2])
    return model, X, y


def test_many_classes_are_predicted_in_a_few_megabytes(many_classes):
    model, X, y = many_classes
    model._model = replace(model._model)  # without what it has cached
    with allocating_at_most(12):  # the pairs' values of 256 rows are 92 MB
        assert_array_equal(model.predict(X[:256]), y[:256])
        assert_array_equal(model.decision_function(X[:256]).argmax(axis=1), y[:256])
        assert model.score(X[:256], y[:256]) == 1


def test_the_values_of_many_pairs_and_their_probabilities(many_classes):
    model, X, _ = many_classes
    pairwise, new = model._model, X[::25] + 0.1
    K = oracles.kernel_matrix(pairwise.support.X, new, "rbf", model.gamma_)
    # Each class's part in its pair with each other class, from the public attributes.
    parts = np.split(np.arange(len(K)), np.cumsum(model.n_support_)[:-1])
    own = np.array([model.dual_coef_[:, rows] @ K[rows] for rows in parts])
    a, b = np.triu_indices(300, 1)
    expected = (own[a, b - 1] + own[b, a]).T + model.intercept_
    assert_allclose(pairwise.decisions(new), expected, atol=1e-4)

    rng = np.random.default_rng(0)
    calibration = Calibration(rng.uniform(1, 900, len(a)), rng.normal(size=len(a)))
    against = np.zeros((len(new), 300, 300))
    against[:, b, a] = pairwise.decisions(new) * calibration.slope + calibration.offset
    against[:, a, b] = -against[:, b, a]
    calibration.log_probabilities(pairwise, new[:1])
    with allocating_at_most(8):
        found = calibration.log_probabilities(pairwise, new)
    assert_allclose(found, log_softmax(-logsumexp(against, axis=2), axis=1), atol=1e-8)


def test_many_rows_times_many_classes_are_not_held_at_once():
    X, y = blobs(400, 4, 40, 0.1)
    model, new = rs.linear.ProximalSVC(n_jobs=2).fit(X, y), np.tile(X, (1000, 1))
    expected = np.tile(model.decision_function(X), (1000, 1))
    with allocating_at_most(30):  # their decision values are 128 MB
        predicted = model.predict(new)
    with allocating_at_most(128 + 30):
        values = model.decision_function(new)
    assert_allclose(values, expected, atol=1e-9)
    assert_array_equal(predicted, model.classes_[expected.argmax(axis=1)])
