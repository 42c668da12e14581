import numpy as np
import pytest

import reduce_svm as rs
from reduce_svm.solver import pairs
from tests.oracles import assert_exact, assert_proved
from tests.samples import blobs


@pytest.mark.parametrize("d", [3, 70])
@pytest.mark.parametrize(
    "parameters", [{"C": 1e-3}, {"C": 30}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1}]
)
def test_many_classes_need_no_other_solve(monkeypatch, parameters, d):
    monkeypatch.setattr(pairs, "solve", None)
    X, y = blobs(400, d, classes=12)
    X, y = np.r_[X, X[:30], X[:1]], np.r_[y, y[:30], 12]  # copies, and a class of one row
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y))
    assert_exact(rs.TwoStageSVC(**parameters).fit(X, y, weight), X, y, weight)


def test_large_and_hard_pairs_go_on_in_the_usual_solver(monkeypatch):
    monkeypatch.setattr("reduce_svm.solver.small_pairs._MOST_STEPS", 0)
    X, y = blobs(600, 2, classes=13)
    X, y = np.r_[X, blobs(1000, 2)[0] + 2], np.r_[y, np.full(1000, 13)]
    assert_proved(rs.TwoStageSVC(C=10).fit(X, y), X, y)
