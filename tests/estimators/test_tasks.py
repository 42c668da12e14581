"""Regression and novelty detection, against scikit-learn's twins and their own KKT conditions."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.svm import SVR, OneClassSVM
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from reduce_svm.runtime.threads import allowed_threads
from reduce_svm.selection.source import Source
from reduce_svm.solver.pairs import solve_pool
from tests.estimators.test_svc import EXCUSED_FOR_SVC_TOO
from tests.oracles import assert_one_class_solved, assert_regression_solved
from tests.samples import waves

FEW = rs.RandomSelection(60)
BOTH = pytest.mark.parametrize("kind", [rs.TwoStageSVR, rs.TwoStageOneClassSVM])


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@parametrize_with_checks(
    [rs.TwoStageSVR(), rs.TwoStageOneClassSVM()],
    expected_failed_checks=lambda _: EXCUSED_FOR_SVC_TOO,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("selector", [None, FEW], ids=["whole", "staged"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("kind", "twin"), [(rs.TwoStageSVR, SVR), (rs.TwoStageOneClassSVM, OneClassSVM)]
)
def test_equals_its_twin(kind, twin, kernel, layout, selector):
    X, y = waves(400)
    X, weight = X + 1, np.random.default_rng(0).uniform(0.2, 2, len(y))
    ours = kind(kernel=kernel, tol=1e-6, selector=selector).fit(layout(X), y, weight)
    theirs = twin(kernel=kernel, tol=1e-8).fit(layout(X), y, weight)
    assert ours.report_.exact and ours.report_.kkt_gap <= 1e-6
    scale = np.abs(theirs.intercept_).max() + 1
    assert_allclose(values(ours, layout(X)), values(theirs, layout(X)), atol=1e-3 * scale)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3 * scale)
    assert ours.dual_coef_.shape == (1, *ours.n_support_)
    assert len(np.setxor1d(ours.support_, theirs.support_)) <= 2


@settings(max_examples=25)
@given(
    st.integers(0, 99),
    st.sampled_from([1e-4, 1, 1e5]),
    st.sampled_from([1e-2, 1, 30]),
    st.sampled_from([0, 0.02, 0.5, 9]),
    st.sampled_from([0.0, 0.3]),
)
def test_any_regression_is_solved(seed, scale, C, epsilon, noise):
    X, y = waves(300, noise, seed)
    X, y = np.r_[X, X[:40], X[:20]], scale * (np.r_[y, y[:40], -y[:20]] + 50)
    model = rs.TwoStageSVR(C=C * scale, epsilon=epsilon * scale, tol=1e-3 * scale, selector=FEW)
    assert_regression_solved(model.fit(X, y), X, y)


@settings(max_examples=25)
@given(
    st.integers(0, 99), st.sampled_from([0.001, 0.05, 0.5, 0.99]), st.sampled_from([0.01, 1, 30])
)
def test_any_one_class_problem_is_solved(seed, nu, gamma):
    X = waves(500, seed=seed)[0]
    X, weight = np.r_[X, X[:50]], np.random.default_rng(seed).choice([0, 0.1, 1, 20], 550)
    model = rs.TwoStageOneClassSVM(nu=nu, gamma=gamma, selector=FEW, recovery=rs.MarginRecovery(1))
    assert_one_class_solved(model.fit(X, None, weight), X, weight)


def test_few_rows_reach_the_solver_when_few_are_support_vectors(monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.route.stages._SMALL_PAIR", 10_000)
    X, y = waves(30_000, noise=0.02)
    regressor = rs.TwoStageSVR(C=10, epsilon=0.2, selector=rs.RandomSelection()).fit(X, y)
    detector = rs.TwoStageOneClassSVM(nu=0.01, gamma=0.1, selector=rs.RandomSelection()).fit(X)
    assert_regression_solved(regressor, X, y)
    assert_one_class_solved(detector, X)
    for model in (regressor, detector):
        solved = [stage.rows_in for stage in model.report_.stages if stage.n_support]
        assert max(solved) < len(y) / 2


def test_a_tube_that_holds_every_row_has_no_support_vectors(tmp_path):
    X, y = waves(5000)
    model = rs.TwoStageSVR(epsilon=10, selector=FEW).fit(X, y)
    rs.save(model, tmp_path / "flat.rsvm")
    assert model.n_support_ == [0] and model.report_.exact
    assert np.abs(rs.load(tmp_path / "flat.rsvm").predict(X) - y).max() <= 10


@pytest.mark.parametrize("finish", ["none", "budget"])
def test_the_other_finishes_come_close(finish):
    (X, y), (X_test, y_test) = waves(12_000), waves(3000, seed=1)
    regressor = rs.TwoStageSVR(finish=finish, max_support=200).fit(X, y)
    assert regressor.report_.finish == finish and not regressor.report_.exact
    assert (
        regressor.score(X_test, y_test) > rs.TwoStageSVR().fit(X, y).score(X_test, y_test) - 0.005
    )
    detector = rs.TwoStageOneClassSVM(nu=0.1, gamma=0.2, finish=finish, max_support=200).fit(X)
    exact = rs.TwoStageOneClassSVM(nu=0.1, gamma=0.2).fit(X)
    assert np.mean(detector.predict(X_test) == exact.predict(X_test)) > 0.97
    if finish == "budget":
        assert max(*regressor.n_support_, *detector.n_support_) <= 200
        assert "Deviation explained on" in repr(regressor.report_)


@pytest.mark.parametrize("sentinel", [-9999, 1e9])
def test_a_few_far_targets_leave_a_budget_model_as_it_is(sentinel):
    X, y = waves(2000)
    spoilt = np.where(np.arange(len(y)) % 100, y, sentinel)
    clean, model = (rs.TwoStageSVR(finish="budget", max_support=60).fit(X, t) for t in (y, spoilt))
    assert model.score(X, y) > clean.score(X, y) - 0.02  # the centres differ


@pytest.mark.parametrize(("shift", "weight"), [(-1e9, 1), (3, 1e9)])
def test_one_unseen_outlier_does_not_sway_the_contest(monkeypatch, shift, weight):
    unseen, part = [], Source.part
    monkeypatch.setattr(Source, "part", lambda *both: unseen.append(both[1].rows) or part(*both))
    X, y = waves(6000)
    model = rs.TwoStageSVR(finish="budget", max_support=20)
    clean = model.fit(X, y).report_.held_out
    outlier = np.arange(len(y)) == unseen[0][0]
    scores = model.fit(X, y + shift * outlier, np.where(outlier, weight, 1)).report_.held_out
    lead = clean["stage 1"] - clean["budget"]
    assert scores["stage 1"] - scores["budget"] == pytest.approx(lead, abs=0.02) and lead > 0.05


def test_auto_counts_both_copies_of_a_row_against_the_memory(monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.memory.MemoryPlan.pool_rows", lambda *_: 22_000)
    model = rs.TwoStageSVR(epsilon=0, max_support=60).fit(*waves(21_000))
    assert model.report_.finish in ("budget", "sample")


def test_the_pilot_fit_keeps_to_n_jobs_and_to_few_steps(monkeypatch):
    pilots = []

    def recorded(*arguments):
        pool = solve_pool(*arguments)
        pilots.append((allowed_threads(), pool.pairs["steps"][0] < 1e6))
        return pool

    monkeypatch.setattr("reduce_svm.pipeline.tasks.solve_pool", recorded)
    X, y = waves(400)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        rs.TwoStageSVR(kernel="linear", C=100, max_time=0.01, n_jobs=1).fit(X * [1e3, 1, 1], y)
    assert pilots == [(1, True)]


@BOTH
def test_auto_takes_a_budget_where_the_rows_do_not_fit(kind, monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.route.sizes.AFFORDABLE_WORK", 1e8)
    X, y = waves(24_000)
    assert kind(max_support=150).fit(X, y).report_.finish == "budget"


@BOTH
def test_workers_and_files_give_the_same_model(kind, client, tmp_path):
    X, y = waves(6000)
    lazy = da.from_array(X, (1100, -1)), da.from_array(y, 700)
    model = kind(memory_limit="2GB", selector=rs.RandomSelection()).fit(*lazy)
    rs.save(model, tmp_path / "model.rsvm")
    loaded = rs.load(tmp_path / "model.rsvm")
    assert model.report_.exact and vars(loaded).keys() == vars(model).keys()
    assert_array_equal(values(loaded, X), values(model, X))
    assert_allclose(values(model, lazy[0]).compute(), values(kind().fit(X, y), X), atol=0.02)


@BOTH
def test_a_checkpoint_resumes_only_its_own_problem(kind, tmp_path):
    X, y = waves(3000)
    first = kind(checkpoint=tmp_path, selector=FEW).fit(X, y)
    again = kind(checkpoint=tmp_path, selector=FEW).fit(X, y)
    assert "stage 1" not in [stage.name for stage in again.report_.stages]
    assert_allclose(values(again, X), values(first, X), atol=2e-3)
    kind(checkpoint=tmp_path, selector=FEW).fit(X, -y)
    assert len(list(tmp_path.iterdir())) == (2 if kind is rs.TwoStageSVR else 1)


@BOTH
def test_max_time_returns_a_model_in_the_users_units(kind):
    X, y = waves(9000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        hurried = values(kind(max_time=1e-9).fit(X, 3 * y), X)
    exact = values(kind().fit(X, 3 * y), X)
    assert r2_score(exact, hurried) > 0.8


def test_the_score_is_r_squared():
    X, y = waves(500)
    model, weight = rs.TwoStageSVR().fit(X, y), np.arange(500.0) // 100
    expected = r2_score(y, model.predict(X), sample_weight=weight)
    assert model.score(da.from_array(X, 100), y, weight) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (rs.TwoStageSVR(), lambda y: np.where(np.arange(50) == 7, np.nan, y), "NaN, in row 7"),
        (rs.TwoStageSVR(), lambda y: np.full(50, "high"), "must be real numbers"),
        (rs.TwoStageSVR(), lambda y: 1e300 * y, "overflows"),
        (rs.TwoStageSVR(epsilon=-1), np.asarray, "'epsilon'"),
        (rs.TwoStageSVR(selector=rs.MEBClustering()), np.asarray, "RandomSelection"),
        (rs.TwoStageOneClassSVM(nu=1), np.asarray, "below 1"),
        (rs.TwoStageOneClassSVM(recovery=rs.ClusterRecovery()), np.asarray, "MarginRecovery"),
    ],
)
def test_bad_input_is_named(model, change, message):
    X, y = waves(50)
    with pytest.raises(ValueError, match=message):
        model.fit(X, change(y))
