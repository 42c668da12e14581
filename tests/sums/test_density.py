import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import gaussian_kde
from sklearn import neighbors

import reduce_svm as rs
from reduce_svm.sums import KernelDensity
from tests.samples import blobs, sparse_rows

X, NEW = blobs(400)[0], blobs(90, seed=1)[0]
WEIGHT = np.random.default_rng(0).exponential(size=400)
KERNELS = ["gaussian", "epanechnikov"]


def log_density(new, X, bandwidth, weight):
    exponents = -cdist(new, X, "sqeuclidean") / (2 * bandwidth**2)
    logs = logsumexp(exponents, b=weight / weight.sum(), axis=1)
    return logs - X.shape[1] / 2 * np.log(2 * np.pi * bandwidth**2)


@pytest.mark.parametrize("kernel", KERNELS)
def test_equals_scikit_learn(kernel, streamed):
    ours = KernelDensity(kernel=kernel, bandwidth=0.9).fit(X, sample_weight=WEIGHT)
    theirs = neighbors.KernelDensity(kernel=kernel, bandwidth=0.9).fit(X, sample_weight=WEIGHT)
    assert ours.streams_ == streamed
    np.testing.assert_allclose(*(np.exp(m.score_samples(NEW)) for m in (ours, theirs)), atol=1e-12)
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("kernel", KERNELS)
def test_integrates_to_one(kernel):
    grid = np.stack(np.meshgrid(*[np.arange(-7, 7, 0.1)] * 2), axis=-1).reshape(-1, 2)
    density = np.exp(KernelDensity(kernel=kernel).fit(X[:, :2]).score_samples(grid))
    assert density.sum() / 100 == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("d", "bandwidth"), [(2, 0.05), (4, 1.0), (100, 0.3)])
def test_far_from_the_data(d, bandwidth, streamed):
    rng = np.random.default_rng(0)
    rows, weight = rng.normal(size=(1100, d)), 10 ** rng.uniform(-30, 30, 1100)
    new = rng.normal(size=(300, d)) * np.geomspace(0.1, 1e4, 300)[:, None]
    if streamed and d == 100:
        rows, weight, new = rows[:60], weight[:60], new[::10]
    logs = KernelDensity(bandwidth=bandwidth).fit(rows, sample_weight=weight).score_samples(new)
    np.testing.assert_allclose(
        logs, log_density(new, rows, bandwidth, weight), rtol=1e-9, atol=1e-8
    )


@pytest.mark.parametrize(("kernel", "distance"), [("gaussian", 1e200), ("epanechnikov", 50)])
def test_no_density_is_minus_infinity(kernel, distance):
    logs = KernelDensity(kernel=kernel).fit(X).score_samples(NEW + distance)
    assert (logs == -np.inf).all()


def test_the_default_bandwidth_is_silvermans_at_the_datas_scale():
    column = 1e9 + 1e3 * X[:, :1]
    factor = gaussian_kde(column.T, "silverman", WEIGHT).factor
    expected = factor * np.sqrt(np.cov(column.T, aweights=WEIGHT, ddof=0))
    for kernel, ratio in zip(KERNELS, (1, 5**0.5), strict=True):
        model = KernelDensity(kernel=kernel).fit(da.from_array(column, 70), sample_weight=WEIGHT)
        assert model.bandwidth_ == pytest.approx(ratio * expected)


def test_sparse_rows_equal_dense_ones():
    rows = sparse_rows()[0]
    sparse, dense = (KernelDensity().fit(A).score_samples(A) for A in (rows, rows.toarray()))
    np.testing.assert_allclose(sparse, dense)


def test_weights_are_repeats_and_the_rows_are_copied():
    counts, rows = np.arange(400) % 3, X.copy()
    weighted = KernelDensity(bandwidth=1).fit(X, sample_weight=counts)
    repeated = KernelDensity(bandwidth=1).fit(X.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.score_samples(NEW), repeated.score_samples(NEW))
    model = KernelDensity().fit(rows)
    rows[:] = 0
    assert model.score(NEW) == KernelDensity().fit(X).score(NEW)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_saved_model_needs_its_files_no_more(kernel, streamed, tmp_path):
    """Rows without a label count too."""
    table = pd.DataFrame(X, columns=list("abcd")).assign(w=WEIGHT, y=[1, None] * 200)
    table.to_csv(tmp_path / "rows.csv", index=False)
    new = pd.DataFrame(NEW, columns=list("abcd"))
    model = KernelDensity(kernel=kernel).fit(rs.read(tmp_path / "rows.csv", target="y", weight="w"))
    logs = model.score_samples(new)
    direct = KernelDensity(kernel=kernel).fit(X, sample_weight=WEIGHT).score_samples(NEW)
    np.testing.assert_allclose(np.exp(logs), np.exp(direct), atol=1e-7)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).score_samples(new), logs)
    rs.save(model, tmp_path / "model.rsvm")
    (tmp_path / "rows.csv").unlink()
    np.testing.assert_allclose(rs.load(tmp_path / "model.rsvm").score_samples(new), logs)


def test_streamed_data_that_changes_is_an_error(cramped):
    kept = [X]
    rows = da.ones(X.shape).map_blocks(lambda _: kept[0], meta=X[:0])
    model = KernelDensity().fit(rows)
    kept[0] = X[1:]
    with pytest.raises(ValueError, match="changed"):
        model.score_samples(NEW)


def test_on_workers(client, streamed, tmp_path):
    model = KernelDensity(bandwidth=0.1).fit(da.from_array(X, (150, 4)), sample_weight=WEIGHT)
    rs.save(model, tmp_path / "model.rsvm")
    for copy in (model, rs.load(tmp_path / "model.rsvm")):
        logs = copy.score_samples(da.from_array(3 * NEW, (50, 4))).compute()
        np.testing.assert_allclose(logs, log_density(3 * NEW, X, 0.1, WEIGHT))
