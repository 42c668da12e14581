"""Offsets beyond 2^31. The arrays are mapped, so only the pages in use take memory."""

import numpy as np

from reduce_svm.kernels.cpu import tile_into
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.space import Space
from tests.oracles import kernel_matrix


def test_a_tile_of_more_than_two_billion_values(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 3))
    points = Space.suited_to(Kernel("rbf"), X).embed(X)
    shape = (2**31 // points.padded + 10, points.padded)
    out = np.asarray(np.memmap(tmp_path / "tile", np.float32, "w+", shape=shape))
    tile_into(points, points, np.array([7]), out, np.array([len(out) - 1]))
    np.testing.assert_allclose(out[-1, :100], kernel_matrix(X[7:8], X, "rbf")[0], atol=1e-5)
    (tmp_path / "tile").unlink()
