"""Every layout's sums lie within their stated bounds of sums in extended precision."""

import numpy as np
import pytest
import scipy.sparse as sp

from reduce_svm.kernels import bounded
from reduce_svm.kernels.bounded import BoundedExpansion, precisions
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.grid import Grid
from reduce_svm.kernels.kernel import Kernel
from tests.oracles import dense, precise_kernel_matrix

# Features, the share of nonzeros, the spread, and the offset.
LAYOUTS = {
    "grid": (2, 1, 1, 0),
    "direct": (4, 1, 3, 0),
    "local": (6, 1, 20, 0),
    "far from zero": (8, 1, 0.5, 1e7),
    "dots": (20, 1, 0.3, 0),
    "wide dots": (150, 1, 0.1, 0),
    "compressed": (150, 0.2, 0.2, 0),
    "sparse": (400, 0.02, 0.5, 0),
}
KERNELS = [
    Kernel("rbf", 0.7),
    Kernel("linear"),
    Kernel("poly", 0.4, 3, 1.0),
    Kernel("poly", 0.4, 0, 0.0),
    Kernel("poly", 1.3, 7, -0.5),
    Kernel("sigmoid", 0.3, 3, -0.2),
]


def problem(layout, n_outputs=1, seed=0):
    (d, filled, spread, offset), rng = LAYOUTS[layout], np.random.default_rng(seed)
    m, n = {"grid": (1500, 4000), "local": (1100, 300)}.get(layout, (130, 70))
    rows = offset + spread * rng.normal(size=(m + n, d)) * (rng.random((m + n, d)) < filled)
    rows[m : m + 20] = offset + (rows[:20] - offset) * (1 + 1e-4)
    rows = sp.csr_array(rows) if layout == "sparse" else rows
    weights = rng.normal(size=(m, n_outputs)) * 10 ** rng.uniform(-2, 3, (m, 1))
    return rows[m:], rows[:m], sp.csr_array(weights)


def assert_bounded(kernel, X, centres, weights, dtype, enough):
    """Returns the bounds, as shares of the sum of all terms' magnitudes at its largest."""
    groups = np.arange(weights.shape[1]).reshape(-1, min(2, weights.shape[1]))
    group = np.arange(X.shape[0]) % len(groups)
    expansion = BoundedExpansion(kernel, centres, weights, groups, centres.shape[0])
    sums, errors = (array[:70] for array in expansion(X, group, dtype, enough))
    parameters = (kernel.name, kernel.gamma, kernel.degree, kernel.coef0)
    values = precise_kernel_matrix(X[:70], centres, *parameters)
    expected = np.take_along_axis(values @ dense(weights), groups[group[:70]], axis=1)
    assert (abs(sums - expected) <= errors).all()
    return errors / (abs(values) @ abs(dense(weights))).max()


@pytest.mark.parametrize("enough", [0, np.inf], ids=["tight", "coarse"])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: f"{kernel.name} {kernel.degree}")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_bounds_hold(layout, kernel, enough):
    for dtype in precisions(kernel)[:-1]:
        shares = assert_bounded(kernel, *problem(layout), dtype, enough)
        if kernel.name == "rbf" and not enough:
            assert shares.max() < 3e3 * np.finfo(dtype).eps


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: f"{kernel.name} {kernel.degree}")
@pytest.mark.parametrize("layout", ["direct", "sparse"])
def test_groups_of_outputs_in_every_precision(layout, kernel):
    for dtype in precisions(kernel):
        shares = assert_bounded(kernel, *problem(layout, 6), dtype, 0)
    assert shares.max() < 1e5 * np.finfo(np.longdouble).eps


def test_the_layouts_are_the_ones_named():
    spaces = {name: Expansion(KERNELS[0], *problem(name)[1:], False).space for name in LAYOUTS}
    assert [name for name in spaces if spaces[name].direct] == ["grid", "direct", "local"]
    assert [name for name in spaces if spaces[name].sparse] == ["compressed", "sparse"]
    assert spaces["local"].local and len(spaces["far from zero"].centred) == 8
    X, centres, _ = problem("grid")
    assert Grid.if_it_pays(*map(spaces["grid"].embed, (X, centres)), np.arange(len(centres)))


@pytest.mark.parametrize("size", [1e-30, 1e-12, 1e12, 1e30])
@pytest.mark.parametrize("kernel", KERNELS[:3], ids=lambda kernel: kernel.name)
def test_rows_and_weights_beyond_the_range_of_float32(kernel, size):
    X, centres, weights = problem("dots")
    for dtype in precisions(kernel)[:-1]:
        assert_bounded(kernel, size * X, size * centres, weights / size**1.5, dtype, 0)


def test_many_centres_are_embedded_in_parts(monkeypatch):
    monkeypatch.setattr(bounded, "_KEPT_VALUES", 1000)
    assert assert_bounded(KERNELS[0], *problem("dots", 4), np.float64, 0).max() < 1e-12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_errs_by_at_most_eight_roundings(dtype):
    """One centre at the origin, whose squared distances from these rows are exact."""
    kernel, x = Kernel("rbf", np.log(2)), np.arange(4096) / 1024
    expansion = Expansion(
        kernel, np.zeros((1, 1)), sp.eye_array(1, format="csr"), dtype is np.float64
    )
    assert kernel.scale == 1
    errors = expansion(x[:, None])[0] / 2 ** -(x.astype(np.longdouble) ** 2) - 1
    assert abs(errors).max() <= 8 * np.finfo(dtype).eps / 2
