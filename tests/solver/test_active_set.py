"""Problems on which SMO alone would crawl."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import reduce_svm as rs
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver.active_set import newton_moves
from reduce_svm.solver.dual import solve
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.steps import Variables
from tests import oracles
from tests.samples import blobs

KERNELS = [("linear", 1), ("rbf", 1e-3), ("rbf", 2), ("poly", 1), ("sigmoid", 1)]


@settings(max_examples=40)
@given(st.sampled_from(KERNELS), st.sampled_from([2, 3, 40, 300]), st.booleans(), st.booleans())
def test_moves_stay_feasible_and_never_raise_the_objective(kernel, n, nu, precise):
    (X, y), rng = blobs(n), np.random.default_rng(n)
    gram, sign = Gram.of(Kernel(*kernel), X), 2.0 * y - 1
    K, start = oracles.kernel_matrix(X, X, *kernel), sign * rng.uniform(0.1, 0.9, n)
    variables = Variables(start.copy(), sign - K @ start, np.minimum(sign, 0), np.maximum(sign, 0))
    gram = gram.to_float64() if precise else gram
    changed, changes = newton_moves(gram, variables, np.arange(n), 0.0, nu)

    coef, lower, upper = variables.coef, variables.lower, variables.upper
    np.testing.assert_allclose(np.bincount(changed, changes, n), coef - start, atol=1e-15)
    assert (lower <= coef).all() and (coef <= upper).all()
    assert abs(np.bincount(y * nu, coef - start)).max() < 1e-11
    gain = (coef - start) @ (sign - K @ (coef + start) / 2)
    assert gain > 0 if n > 3 and kernel[0] != "sigmoid" else gain > -1e-6


def test_features_in_the_ten_thousands_take_few_steps():
    X, y = blobs(300, spread=1)
    X, sign = 1e4 * X, 2.0 * y - 1
    lower, upper = np.minimum(sign, 0), np.maximum(sign, 0)
    solution = solve(Gram.of(Kernel("linear"), X), sign, lower, upper, 1e-3)
    residual = sign - X @ (solution.coef @ X)
    assert oracles.gap_of(residual, solution.coef, lower, upper) <= 1e-3
    assert solution.steps < 1_000_000


@pytest.mark.parametrize("solver", ["smo", "isda"])
def test_a_linear_kernel_on_raw_measurements_is_exact(solver):
    X, y = load_breast_cancer(return_X_y=True)
    oracles.assert_proved(rs.TwoStageSVC(kernel="linear", solver=solver).fit(X, y), X, y)
