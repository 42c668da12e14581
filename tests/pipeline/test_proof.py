"""A model is called exact only if it is, whatever the solver did or said."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import reduce_svm as rs
from reduce_svm.dataset.block import Block
from reduce_svm.pipeline.proof import Claim, verdict
from reduce_svm.solver import pairs
from reduce_svm.solver.pool import Problem
from tests import claims, oracles
from tests.samples import blobs, waves


def test_random_problems_at_every_scale_end_exact_and_no_claim_is_false():
    usual = []
    for case in (claims.draw(seed, most_rows=250) for seed in range(150)):
        model, warned = claims.fit(case)
        assert model.report_.exact != warned
        if model.report_.exact:
            gap = claims.true_gap(model, case.X, case.y, case.weight)
            assert gap <= model.report_.kkt_gap * (1 + 1e-6) and gap <= model.tol
        usual += [model.report_.exact] * (case.C <= 1e4)
    assert len(usual) > 100 and np.mean(usual) >= 0.97


@pytest.mark.parametrize("selector", [None, rs.RandomSelection()], ids=str)
@pytest.mark.parametrize(
    ("seed", "d", "span", "noise", "parameters"),
    [(1217, 2, 3000, 3e-4, {"kernel": "linear"}), (82, 3, 1, 1e-3, {"C": 1e6})],
    ids=["unscaled", "large C"],
)
def test_large_multipliers_hide_no_violator(seed, d, span, noise, parameters, selector):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, span, (50_000, d))
    y = X.mean(axis=1) / span + noise * rng.normal(size=len(X)) > 0.5
    oracles.assert_proved(rs.TwoStageSVC(selector=selector, **parameters).fit(X, y), X, y)


ESTIMATORS = {
    "whole": (rs.TwoStageSVC(), blobs(classes=3)),
    "staged": (rs.TwoStageSVC(selector=rs.RandomSelection(60)), blobs()),
    "regression": (rs.TwoStageSVR(), waves(300)),
    "one class": (rs.TwoStageOneClassSVM(nu=0.2), blobs()),
    "nu": (rs.machines.NuSVC(), blobs()),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_solver_that_lies_gets_no_model_called_exact(monkeypatch, name):
    honest = pairs.solve

    def stop_early(gram, target, lower, upper, tol, start, residual, **options):
        rough = honest(gram, target, lower, upper, max(tol, 0.3), **options)
        return replace(rough, top=rough.bias, bottom=rough.bias, status="converged")

    monkeypatch.setattr(pairs, "solve", stop_early)
    model, data = ESTIMATORS[name]
    with pytest.warns(ConvergenceWarning):
        report = model.fit(*data).report_
    assert not report.exact and (report.kkt_gap or 1) > model.tol


@pytest.fixture(scope="module")
def solved():
    X, y = blobs(classes=3)
    model = rs.TwoStageSVC(C=2).fit(X, y)._model
    rows = Block(X, y, np.ones(len(y)), np.arange(len(y)))
    return Claim(Problem(model.kernel, 2, 1e-3, 3), model, np.full(3, 2.0)), rows


def is_exact(claim, rows):
    return verdict(claim.model, claim.gaps_over(rows).max(), claim.problem.tol).exact


def test_any_change_to_a_model_or_its_problem_fails_the_proof(solved):
    claim, rows = solved
    model = claim.model
    assert is_exact(claim, rows)
    free = np.unravel_index(np.argmin(abs(abs(model.coef) - 1)), model.coef.shape)
    for change in (1e-6, -2 * model.coef[free], np.nan):
        coef = model.coef.copy()
        coef[free] += change
        assert not is_exact(replace(claim, model=replace(model, coef=coef)), rows)
    for change in (2e-3, -2e-3, np.nan, np.inf):
        assert not is_exact(replace(claim, model=replace(model, bias=model.bias + change)), rows)
    for factor in (1 - 1e-9, 1 + 1e-9):
        assert not is_exact(replace(claim, C=factor * claim.C), rows)
    assert not is_exact(replace(claim, problem=replace(claim.problem, nu=0.1)), rows)
    y = rows.y.copy()
    y[np.setdiff1d(rows.rows, model.support.rows)[0]] += 1
    assert not is_exact(claim, replace(rows, y=y % 3))


@pytest.mark.parametrize("column", ["X", "y", "weight", "missing"])
def test_support_vectors_must_be_rows_of_the_data(solved, column):
    claim, rows = solved
    row = claim.model.support.rows[0]
    if column == "missing":
        rows = rows.take(np.delete(rows.rows, row))
    else:
        rows = replace(rows, **{column: getattr(rows, column).copy()})
        getattr(rows, column)[row] += 1
    with pytest.raises(ValueError, match="data changed"):
        claim.gaps_over(rows)


@pytest.mark.parametrize("selector", [None, rs.RandomSelection(60)], ids=str)
@pytest.mark.parametrize(
    "change", ["labels", "rows", "weights", "gamma", "classes", "width", "layout", "fewer", "more"]
)
def test_a_warm_start_from_another_problem_gives_this_one_s_svm(change, selector):
    (X, y), seen = blobs(600), slice(400 if change == "more" else None)
    model = rs.TwoStageSVC(selector=selector, gamma=0.3)
    last = model.fit_from(None, X[seen], y[seen], None)
    X, y, weight = {
        "labels": (X, 1 - y, None),
        "rows": (X[::-1].copy(), y, None),
        "weights": (X, y, np.linspace(0.1, 3, len(y))),
        "classes": (X, y + (X[:, 0] > 1), None),
        "width": (np.c_[X, 0 * y], y, None),
        "layout": (sp.csr_array(X), y, None),
        "fewer": (X[:400], y[:400], None),
    }.get(change, (X, y, None))
    model.set_params(C=3, gamma=2 if change == "gamma" else 0.3).fit_from(last, X, y, weight)
    oracles.assert_exact(model, X, y, weight)


@pytest.mark.parametrize(
    ("parameters", "weight"),
    [({"nu": 1e-6}, 1), ({"nu": 1e-12}, 1), ({"nu": 1e-3}, 1e-7), ({"nu": 1e-3, "gamma": 1e-5}, 1)],
    ids=str,
)
def test_one_class_tol_follows_small_decision_values(parameters, weight):
    X = np.random.default_rng(0).random((2000, 4))
    model = rs.TwoStageOneClassSVM(**parameters).fit(X, sample_weight=np.full(len(X), weight))
    assert model.report_.exact and (model.predict(X) == 1).mean() > 0.98
    assert model.report_.kkt_gap < 0.01 * model.decision_function(X).std()


@pytest.mark.parametrize("solver", ["smo", "isda"])
def test_tiny_kernel_values_take_few_steps(monkeypatch, solver):
    monkeypatch.setattr("reduce_svm.solver.dual._LITTLE_PATIENCE", 1000)
    monkeypatch.setattr("reduce_svm.solver.dual._PATIENCE", 1000)
    X = 1e-4 * np.random.default_rng(0).random((200, 3))
    model = rs.TwoStageOneClassSVM(kernel="poly", gamma="auto", nu=0.1, solver=solver).fit(X)
    assert model.report_.exact and abs((model.predict(X) == -1).mean() - 0.1) < 0.02


def test_one_class_tol_is_not_set_by_a_few_huge_rows():
    X = np.exp(2 * np.random.default_rng(0).normal(size=(1000, 3)))
    model = rs.TwoStageOneClassSVM(kernel="poly", nu=0.1).fit(X)
    assert model.report_.exact and (model.predict(X) == -1).mean() < 0.115


@pytest.mark.parametrize("offset", [0, 1.7e12])
def test_targets_that_are_mostly_the_same_end_exact(offset):
    X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    y = np.exp(-50 * (X**2).sum(axis=1))
    model = rs.TwoStageSVR(epsilon=0.01).fit(X, y + offset)
    assert model.report_.exact and claims.true_gap(model, X, y + offset, np.ones(500)) <= model.tol


def test_regression_tol_follows_small_targets():
    X, y = waves(500)
    usual = rs.TwoStageSVR(C=10, epsilon=0.1).fit(X, y)
    small = rs.TwoStageSVR(C=1e-5, epsilon=1e-7).fit(X, y / 1e6)
    assert small.report_.exact
    np.testing.assert_allclose(1e6 * small.predict(X), usual.predict(X), atol=0.01)


@pytest.mark.parametrize("size", [1e12, 3e38])
def test_a_fill_value_among_the_features_is_proved(size):
    X, y = blobs()
    X[::50, 1] = size
    oracles.assert_proved(rs.TwoStageSVC(gamma=0.3).fit(X, y), X, y)
