"""The synthetic problems follow their definitions, and never change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from reduce_svm import synthetic

N = 100_000


def test_line():
    X, y, p = synthetic.arrays(synthetic.line(N))
    assert X.dtype == np.float32
    assert kstest(X.ravel() / 40, "uniform").pvalue > 0.001
    assert_array_equal(y, np.sign(X @ [1.2, 2.3] - 85))
    assert_array_equal(p, y > 0)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_checkerboard(noise):
    X, y, p = synthetic.arrays(synthetic.checkerboard(N, noise=noise))
    odd = np.floor(X).sum(axis=1) % 2 == 1
    assert kstest(X.ravel() / 4, "uniform").pvalue > 0.001
    assert_allclose(p, np.where(odd, 1 - noise, noise))
    assert np.mean(odd != (y > 0)) == pytest.approx(noise, rel=0.03)


def test_overlap():
    X, y, p = synthetic.arrays(synthetic.overlap(N))
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(X.T)))
    assert_allclose(spreads, [0.085] * 12 + [1.7] * 6, rtol=0.02)
    assert np.minimum(p, 1 - p).mean() == pytest.approx(0.123, abs=0.002)
    assert p.mean() == pytest.approx(0.777, abs=0.005)
    for rows in np.array_split(np.argsort(p), 5):
        assert np.mean(y[rows] > 0) == pytest.approx(p[rows].mean(), abs=0.012)


def test_rows_depend_on_the_seed_alone():
    X = synthetic.arrays(synthetic.line(520_001))[0]
    assert len(X) == 520_001
    assert len(np.unique(X.view(np.uint64))) == len(X)
    (piece,) = synthetic.line(30_000).pieces
    assert_array_equal(np.concatenate([block.X for block in piece.blocks(7000)]), X[:30_000])
    assert not np.array_equal(synthetic.arrays(synthetic.line(9, seed=1))[0], X[:9])


def test_a_billion_rows_cost_nothing_until_they_are_read():
    assert synthetic.overlap(10**9).n_rows == 10**9


def test_excess_error_is_the_expected_error_above_the_bayes_rule():
    p = np.array([0.9, 0.4, 0.2, 0.5])
    assert synthetic.excess_error([1, -1, -1, 1], p) == 0
    assert synthetic.excess_error([-1, 1, -1, 1], p) == pytest.approx(100 * (0.8 + 0.2) / 4)
