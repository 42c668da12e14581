import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reduce_svm as rs
from tests.oracles import assert_exact, assert_one_class_solved, assert_regression_solved
from tests.samples import blobs, waves


@settings(max_examples=20)
@given(
    st.integers(0, 99),
    st.sampled_from([1e-4, 0.1, 30]),
    st.sampled_from(["rbf", "linear", "poly"]),
    st.sampled_from([2, 3]),
)
def test_gives_the_usual_svm(seed, C, kernel, classes):
    X, y = blobs(250, classes=classes, seed=seed)
    weight = np.random.default_rng(seed).uniform(0.1, 2, len(y))
    model = rs.TwoStageSVC(C=C, kernel=kernel, solver="isda", selector=rs.RandomSelection(50))
    assert_exact(model.fit(X, y, weight), X, y, weight)


def test_takes_every_step_of_any_problem(monkeypatch):
    monkeypatch.setattr("reduce_svm.solver.smo.optimise", None)
    X, y = waves(3500)
    assert_regression_solved(rs.TwoStageSVR(solver="isda").fit(X, y), X, y)
    assert_one_class_solved(rs.TwoStageOneClassSVM(solver="isda").fit(X), X)


@pytest.mark.parametrize("parameters", [{"kernel": "linear"}, {"C": 1e5, "gamma": 1e-3}])
def test_a_nearly_constant_kernel_does_not_stall_it(parameters):
    X, y = blobs(200)
    assert_exact(rs.TwoStageSVC(solver="isda", **parameters).fit(X + 100, y), X + 100, y)


def test_refuses_an_indefinite_kernel():
    with pytest.raises(ValueError, match="positive definite"):
        rs.TwoStageSVC(kernel="sigmoid", solver="isda").fit(*blobs())
