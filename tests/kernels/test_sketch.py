import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import reduce_svm as rs
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.sketch import sketch_of
from tests import oracles
from tests.samples import blobs


@settings(max_examples=12)
@given(
    st.integers(0, 99),
    st.sampled_from([0.05, 0.5]),
    st.sampled_from([1e-3, 1, 1e4]),
    st.sampled_from([0, 1e4]),
)
def test_the_bound_holds_near_the_centres_and_far_from_them(seed, gamma, scale, offset):
    rng = np.random.default_rng(seed)
    X, weights = offset + rng.uniform(-1, 1, (900, 2)), scale * rng.normal(size=900)
    sketch = sketch_of(Kernel("rbf", gamma), X, weights, most_error=scale)
    new = offset + rng.normal(size=(1500, 2)) * rng.choice([0.5, 2, 6], (1500, 1))
    errors = sketch.expansion()(new)[0] - oracles.kernel_matrix(new, X, "rbf", gamma) @ weights
    assert len(sketch.weights) < 100 and np.abs(errors).max() <= sketch.error <= scale


def test_there_is_none_in_many_dimensions_or_for_other_kernels():
    X, weights = blobs(900, d=12)[0], np.ones(900)
    assert sketch_of(Kernel("rbf", 0.1), X, weights, 1) is None
    assert sketch_of(Kernel("poly", 0.1), X[:, :2], weights, 1) is None


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_sketched_check_and_prediction_miss_nothing(layout):
    X, y = blobs(14_000, d=2, spread=0.8)
    stages = {"selector": rs.RandomSelection(60), "recovery": rs.MarginRecovery(1)}
    model = rs.TwoStageSVC(gamma=0.1, **stages).fit(layout(X), y)
    assert model._model.for_rows(len(y)).sketch is not None
    oracles.assert_proved(model, X, y)
    np.testing.assert_array_equal(model.predict(layout(X)), model.decision_function(layout(X)) > 0)


def test_a_sketched_check_of_a_regression_misses_nothing():
    X = np.random.default_rng(0).uniform(-2, 2, (9000, 1))
    y = np.sin(X[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=9000)
    model = rs.TwoStageSVR(epsilon=0.15, selector=rs.RandomSelection(60)).fit(X, y)
    assert model._model.for_rows(2 * len(y)).sketch is not None
    oracles.assert_regression_solved(model, X, y)


def test_a_mixture_is_not_taken_for_one_sum():
    (X, y), new = blobs(4000, d=2, spread=2), blobs(30_000, d=2, spread=2, seed=1)[0]
    model = rs.machines.MixtureSVC(gamma=0.02, n_experts=3, combine="vote").fit(X, y)
    np.testing.assert_array_equal(model.predict(new), model.decision_function(new) > 0)
