"""`warm_start` finds the last support vectors again, and ends in the new rows' own SVM."""

import numpy as np
import pytest
import scipy.sparse as sp

import reduce_svm as rs
from reduce_svm.solver import pairs
from tests import oracles
from tests.samples import blobs, waves

X, y = blobs(3000, classes=3)
ORDER = np.random.default_rng(0).permutation(len(y))


def names(model):
    return [stage.name for stage in model.report_.stages]


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "rows", [ORDER, ORDER[:1500], np.r_[ORDER, ORDER[:900]], np.arange(2500, 3000)],
    ids=["more", "fewer", "copies", "all others"],
)  # fmt: skip
def test_rows_may_come_and_go(rows, layout):
    model = rs.TwoStageSVC(warm_start=True).fit(layout(X[:2500]), y[:2500])
    assert "match" not in names(model)
    oracles.assert_exact(model.fit(layout(X[rows]), y[rows]), X[rows], y[rows])
    assert "match" in names(model) and "stage 1" not in names(model)


def test_the_same_rows_in_another_order_take_next_to_no_steps(monkeypatch, tmp_path):
    steps, solve = [], pairs.solve

    def counting(*arguments, **options):
        solution = solve(*arguments, **options)
        steps.append(solution.steps)
        return solution

    monkeypatch.setattr(pairs, "solve", counting)
    rs.save(rs.TwoStageSVC(warm_start=True).fit(X, y), tmp_path / "last.rsvm")
    cold = sum(steps)
    assert rs.load(tmp_path / "last.rsvm").fit(X[ORDER], y[ORDER]).report_.exact
    assert sum(steps) - cold < cold / 20


@pytest.mark.parametrize(
    ("rows", "labels", "parameters"),
    [
        (X, (y + 1) % 3, {}),
        (X, y % 2, {}),
        (X[:, :2], y, {}),
        (X, y, {"C": 0.05, "kernel": "linear"}),
    ],
    ids=["other labels", "other classes", "other features", "other parameters"],
)
def test_another_problem_gets_its_own_svm(rows, labels, parameters):
    model = rs.TwoStageSVC(warm_start=True).fit(X, y).set_params(**parameters)
    oracles.assert_exact(model.fit(rows, labels), rows, labels)


def test_regression_and_one_class():
    rows, targets = waves(1500)
    model = rs.TwoStageSVR(warm_start=True).fit(rows[300:], targets[300:]).fit(rows, targets)
    oracles.assert_regression_solved(model, rows, targets)
    detector = rs.TwoStageOneClassSVM(nu=0.1, warm_start=True).fit(rows[900:]).fit(rows)
    oracles.assert_one_class_solved(detector, rows)
    assert "match" in names(model) and "match" in names(detector)


def test_a_budget_fit_starts_cold():
    model = rs.TwoStageSVC(warm_start=True).fit(X, y).set_params(finish="budget", max_support=30)
    assert model.fit(X, y).report_.finish == "budget"
