import numpy as np
import pytest
from numpy.testing import assert_allclose

from reduce_svm.solver.reduced import PairDescent
from tests import oracles


@pytest.mark.parametrize("C", [100, 1e4])
def test_one_step_solves_a_quadratic_under_a_wide_kernel(C):
    """With every row in the corner, the loss is a square. The centres nearly repeat the bias."""
    rng = np.random.default_rng(0)
    X, signs = rng.normal(size=(60, 2)), rng.choice([-1, 1], 60)
    values = oracles.kernel_matrix(X, X[:4], "rbf", 0.004, 3, 0)
    features, gram = np.column_stack([values, np.ones(60)]), values[:4]
    curvature, gradient = features.T @ features / 2, -features.T @ signs
    best = np.linalg.solve(C * curvature + np.pad(gram, (0, 1)), -C * gradient)

    descent = PairDescent(gram, C, np.zeros(5), np.zeros(5))
    descent.observe(60, gradient, 60, cheap=True)
    descent.set_curvature(curvature, unsampled=0)
    descent.propose(1e-12)
    assert_allclose(descent.trial, best, rtol=0.01)
