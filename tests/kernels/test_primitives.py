"""The compiled loops against naive NumPy, on sizes that do not fill their vectors."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from reduce_svm.kernels import cpu
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import SharedWeights, kernel_sum, kernel_sums, tile
from reduce_svm.kernels.space import Points, Space
from reduce_svm.runtime.threads import Stopped, allow
from tests.oracles import kernel_matrix
from tests.samples import with_int64_indices

KERNELS = [
    ("rbf", 0.7, 3, 0.0),
    ("rbf", 9.0, 3, 0.0),
    ("linear", 0.7, 3, 5.0),
    ("poly", 0.7, 5, 1.0),
    ("poly", 0.7, 0, 0.0),
    ("sigmoid", 0.7, 3, -0.5),
    ("epanechnikov", 0.5, 3, 0.0),
]
# Features, share of nonzeros, container.
LAYOUTS = {
    "one feature": (1, 1, np.asarray),
    "narrow": (7, 1, np.asarray),
    "wide": (131, 1, np.asarray),
    "dense, mostly zero": (131, 0.1, np.asarray),
    "sparse, in groups": (131, 0.25, sp.csr_array),
    "sparse, mostly filled": (7, 0.7, sp.csr_array),
    "sparse": (900, 0.004, sp.csr_array),
    "sparse, int64": (900, 0.004, with_int64_indices),
}
ROUNDING = {np.float32: 3e-5, np.float64: 1e-12}


def draw(rng, n, layout):
    d, density, container = LAYOUTS[layout]
    return container(
        rng.normal(size=(n, d)) * (rng.random((n, d)) < density) / (d * density) ** 0.5
    )


def assert_primitives_match(kernel, dtype, A, B, rng):
    space = Space.suited_to(Kernel(*kernel), B, dtype)
    targets, sources, exact = space.embed(A), space.embed(B), kernel_matrix(B, A, *kernel)
    (m, n), error = exact.shape, ROUNDING[dtype] * max(1, np.abs(exact).max())

    values = tile(targets, sources)
    assert values.dtype == dtype and np.isfinite(values).all()
    np.testing.assert_allclose(values[:, :n], exact, rtol=0, atol=error)

    picks = rng.integers(m, size=rng.integers(2 * m))
    # cuBLAS rounds by the shape of its product, and a sparse group by the order of its columns.
    loose = space.on_gpu or (space.sparse and space.group > 1)
    picked = tile(targets, sources, picks)[:, :n]
    np.testing.assert_allclose(picked, values[picks, :n], rtol=0, atol=error * loose)
    weights = rng.normal(size=len(picks))
    sums = kernel_sum(targets, sources, picks, weights)
    np.testing.assert_allclose(sums, weights @ exact[picks], rtol=0, atol=error * m**0.5)

    for outputs in (1, 5):
        weights = rng.normal(size=(m, outputs)) * (rng.random((m, outputs)) < 0.4)
        sums = kernel_sums(targets, sources, SharedWeights(weights))
        np.testing.assert_allclose(sums, weights.T @ exact, rtol=0, atol=error * m**0.5)


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_every_kernel_layout_and_precision(kernel, layout, dtype):
    rng = np.random.default_rng(0)
    assert_primitives_match(kernel, dtype, draw(rng, 131, layout), draw(rng, 53, layout), rng)


@pytest.mark.parametrize("density", [0.004, 0.25])
@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[3]], ids=str)
def test_columns_that_the_space_has_never_seen(kernel, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 900)) * (rng.random((40, 900)) < density) / (900 * density) ** 0.5
    X[20:, :300], X[:, 500] = 0, 5 + rng.random(40) / 9
    X = sp.csr_array(X)
    X = sp.csr_array((X.data, 80 * X.indices, X.indptr), (40, 72_000))
    assert len(Space.suited_to(Kernel(*kernel), X[20:]).columns) <= 600
    assert_primitives_match(kernel, np.float32, X[:20], X[20:], rng)


@settings(max_examples=150)
@given(
    st.sampled_from(KERNELS),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from(list(ROUNDING)),
    st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129]),
    st.integers(1, 50),
)
def test_ragged_sizes(kernel, layout, dtype, n, m):
    rng = np.random.default_rng([n, m])
    assert_primitives_match(kernel, dtype, draw(rng, n, layout), draw(rng, m, layout), rng)


@pytest.mark.parametrize("layout", ["narrow", "wide", "dense, mostly zero", "sparse"])
def test_a_column_far_from_the_origin_costs_no_digits(layout):
    rng = np.random.default_rng(0)
    X = sp.csr_array(draw(rng, 150, layout)).toarray()
    X[:, 3] = 1.7e9 + rng.normal(size=len(X))
    X = LAYOUTS[layout][2](X)
    assert_primitives_match(KERNELS[0], np.float32, X[:100], X[100:], rng)


@pytest.mark.parametrize("layout", ["narrow", "sparse"])
def test_threads_give_the_same_bits(layout):
    rng = np.random.default_rng(0)
    X, weights = draw(rng, 3001, layout), rng.normal(size=3001)
    points = Space.suited_to(Kernel("rbf"), X).embed(X)

    def on(threads):
        with allow(threads):
            return kernel_sum(points, points, np.arange(3001), weights)

    np.testing.assert_array_equal(on(1), on(3))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("levels", [10, 80])
def test_groups_skip_the_zeros_of_one_hot_columns(container, levels):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(levels)[rng.integers(10, size=600)], rng.uniform(-1, 1, (600, 5))])
    X = container(X)
    assert_primitives_match(KERNELS[0], np.float32, X[:100], X, rng)
    firsts = Space.suited_to(Kernel(*KERNELS[0]), X).embed(X).all_as_sources.rows.starts
    assert np.diff(firsts).mean() < 6.2


@pytest.mark.parametrize("layout", ["narrow", "wide", "dense, mostly zero"])
def test_an_outlying_row_costs_no_digits(layout):
    X = draw(np.random.default_rng(0), 600, layout)
    X[[1, 3]] += 1e3  # rows that the sample misses
    space = Space.suited_to(Kernel(*KERNELS[0]), X)
    values = tile(space.embed(X[:4]), space.embed(X[:4]))[:, :4]
    np.testing.assert_allclose(values, kernel_matrix(X[:4], X[:4], *KERNELS[0]), atol=2e-4)


@pytest.mark.parametrize("layout", ["wide", "sparse, in groups"])
def test_a_sum_groups_only_some_of_its_sources_at_a_time(layout, monkeypatch):
    counts, as_sources = [], Points.as_sources
    monkeypatch.setattr(cpu, "_GROUPED_VALUES", 1)
    monkeypatch.setattr(
        Points, "as_sources", lambda *own: counts.append(len(own[1])) or as_sources(*own)
    )
    rng = np.random.default_rng(0)
    X, picks, weights = draw(rng, 100, layout), rng.permutation(100), rng.normal(size=100)
    points = Space.suited_to(Kernel(*KERNELS[0]), X, np.float64).embed(X)
    sums = cpu.kernel_sum(points, points, picks, weights)
    np.testing.assert_allclose(sums, weights @ kernel_matrix(X[picks], X, *KERNELS[0]), atol=1e-11)
    assert counts == [48, 48, 4]


def test_a_stopped_task_computes_nothing():
    X = np.ones((10, 2))
    points = Space.suited_to(Kernel("rbf"), X).embed(X)
    with allow(1, lambda: True), pytest.raises(Stopped):
        tile(points, points)
