"""Sums through a grid, against the whole kernel matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import reduce_svm as rs
from reduce_svm.kernels import grid
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import kernel_sum
from reduce_svm.kernels.space import Space
from tests import oracles
from tests.samples import blobs

ROUNDING = {np.float32: 1e-6, np.float64: 3e-15}


def grid_for(X, gamma):
    points = Space.suited_to(Kernel("rbf", gamma), X).embed(X)
    return grid.Grid.if_it_pays(points, points, np.arange(len(X)))


@pytest.fixture
def grid_sums(monkeypatch):
    """Takes a grid wherever there can be one, and lists the sums that did."""
    calls, add_sum = [], grid.Grid.add_sum
    for name in ("_SETUP_COST", "_LEAST_GAIN", "_LEAST_GAIN_IF_LOCAL", "_FEWEST_SOURCES"):
        monkeypatch.setattr(grid, name, 1e-9)
    monkeypatch.setattr(grid, "_CHUNK_VALUES", 1 << 13)
    monkeypatch.setattr(grid.Grid, "add_sum", lambda *given: calls.append(add_sum(*given)))
    return calls


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_is_as_accurate_as_the_direct_sum_near_the_sources_and_far_away(d, dtype, grid_sums):
    @settings(max_examples=12)
    @given(
        st.sampled_from([1, 17, 300]),
        st.sampled_from([1e-4, 0.5, 6]),
        st.sampled_from([1e-40, 1, 1e40]),
        st.sampled_from([0, 64]),
    )
    def check(m, gamma, scale, offset):
        rng = np.random.default_rng([m, d])
        X, weights = offset + rng.uniform(-1, 1, (m, d)), scale * rng.normal(size=m)
        new = offset + rng.normal(size=(203, d)) * rng.choice([0.5, 2, 6, 1e30], (203, 1))
        space, picks = Space.suited_to(Kernel("rbf", gamma), X, dtype), rng.permutation(m)
        grid_sums.clear()
        sums = kernel_sum(space.embed(new), space.embed(X), picks, weights[picks])
        exact = np.exp(-gamma * ((new[:, None] - X) ** 2).sum(axis=2)) @ weights
        assert grid_sums
        np.testing.assert_allclose(sums, exact, 0, 3 * ROUNDING[dtype] * np.linalg.norm(weights))

    check()


def test_is_taken_only_where_it_pays():
    X = blobs(20_000, d=4)[0]
    assert grid_for(X[:, :2], 0.5) is not None
    assert grid_for(X, 0.5) is None and grid_for(X[:500, :2], 0.5) is None
    assert grid_for(X[:, :2], 1e5) is None
    assert grid_for(np.vstack([X[:, :2], [1e300, 0]]), 0.5) is None


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_fit_on_grids_is_exact(layout, grid_sums):
    X, y = blobs(4000, d=2, spread=0.8)
    stages = {"selector": rs.RandomSelection(60), "recovery": rs.MarginRecovery(1)}
    oracles.assert_proved(rs.TwoStageSVC(gamma=0.1, **stages).fit(layout(X), y), X, y)
    assert grid_sums


def test_a_regression_on_grids_is_exact(grid_sums):
    X = np.random.default_rng(0).uniform(-2, 2, (3000, 1))
    y = np.sin(X[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=3000)
    model = rs.TwoStageSVR(epsilon=0.15, selector=rs.RandomSelection(60)).fit(X, y)
    oracles.assert_regression_solved(model, X, y)
    assert grid_sums
