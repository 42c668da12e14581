"""One far row among wide ones, whose distance from itself dot products would get wrong."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver.dual import solve
from reduce_svm.solver.gram import Gram
from tests.oracles import gap_of


def with_outliers(density, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 80)) * (rng.random((600, 80)) < density) / (80 * density) ** 0.5
    X[1:20:2] = size * rng.normal(size=(10, 80))  # rows that the sample misses
    return X, np.where(X[:, :20].sum(axis=1) > 0, 1.0, -1.0)


@pytest.mark.parametrize(
    ("layout", "density", "size"),
    [(np.asarray, 1, 1e9), (np.asarray, 0.1, 1e9), (sp.csr_array, 0.03, 1e4)],
)
def test_a_converged_solve_is_exact(layout, density, size):
    X, sign = with_outliers(density, size)
    lower, upper = np.minimum(3 * sign, 0), np.maximum(3 * sign, 0)
    solution = solve(Gram.of(Kernel("rbf"), layout(X)), sign, lower, upper, 1e-3)
    residual = sign - np.exp(-cdist(X, X, "sqeuclidean")) @ solution.coef
    assert solution.status == "converged"
    assert gap_of(residual, solution.coef, lower, upper) <= 1e-3


def test_sparse_rows_beyond_float64_are_refused():
    with pytest.raises(ValueError, match="Scale the features"):
        Gram.of(Kernel("rbf"), sp.csr_array(with_outliers(0.03, 1e9)[0]))
