"""Kept kernel rows, against the whole kernel matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver.cache import CachedGram
from reduce_svm.solver.gram import Gram
from tests.oracles import kernel_matrix
from tests.samples import blobs


@pytest.mark.parametrize("kept_rows", [1, 40, 150])
def test_gives_the_same_values_with_any_room(kept_rows):
    X, rng = blobs(150, d=100)[0], np.random.default_rng(0)
    plain, K = Gram.of(Kernel("rbf", 0.01), X), kernel_matrix(X, X, "rbf", 0.01)
    gram = CachedGram(plain, 4 * plain.points.padded * kept_rows, np.arange(0, 150, 9))
    for _ in range(5):
        rows, values = rng.permutation(150)[:31], rng.normal(size=31)
        assert_allclose(gram.square(rows)[:, :31], K[np.ix_(rows, rows)], atol=1e-5)
        assert_allclose(gram.product(rows, values), K[:, rows] @ values, atol=1e-5)
