import dask.array as da
import numpy as np
import pytest
from sklearn import gaussian_process
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import reduce_svm as rs
from reduce_svm.sums import GaussianProcessRegressor
from tests.oracles import kernel_matrix
from tests.samples import blobs, sparse_rows


def waves(n=200, d=4, seed=0):
    X = blobs(n, d, seed=seed)[0]
    return X, 50 + 3 * np.sin(X).sum(axis=1) + np.random.default_rng(seed).normal(size=n)


(X, Y), NEW = waves(), 1.5 * waves(70, seed=1)[0]


def assert_posterior(model, X, y, new, weight=1.0, given=None):
    """Against a dense solve."""

    def covariance(A, B):
        kernel = (model.kernel, model.gamma_, model.degree, model.coef0)
        return model.signal_variance_ * kernel_matrix(A, B, *kernel)

    A, k = covariance(X, X) + np.eye(len(y)) * model.noise_variance_ / weight, covariance(X, new)
    solved, centre = np.linalg.solve(A, k), np.average(y, weights=weight * np.ones(len(y)))
    mean, std = map(np.asarray, model.predict(new if given is None else given, return_std=True))
    assert model.converged_ and model.residual_ <= model.tol
    np.testing.assert_allclose(mean, centre + (y - centre) @ solved, rtol=0, atol=1e-4 * y.std())
    variance = covariance(new, new).diagonal() - (k * solved).sum(axis=0)
    np.testing.assert_allclose(std**2, variance, rtol=1e-8, atol=1e-6 * model.noise_variance_)


def test_equals_scikit_learn():
    ours = GaussianProcessRegressor(gamma=0.3, rank=60).fit(X, Y)
    kernel = ConstantKernel(Y.var()) * RBF(0.6**-0.5)
    theirs = gaussian_process.GaussianProcessRegressor(kernel, alpha=Y.var() / 100, optimizer=None)
    mean, std = theirs.fit(X, Y - Y.mean()).predict(NEW, return_std=True)
    np.testing.assert_allclose(
        ours.predict(NEW, return_std=True), (mean + Y.mean(), std), rtol=1e-5
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"rank": 0},
        {"kernel": "linear"},
        {"kernel": "poly", "coef0": 1, "rank": 20},
        {"signal_variance": 2, "noise_variance": 1e-7},
        {"signal_variance": 1e-3, "noise_variance": 50},
        {"gamma": 1e-9},
    ],
    ids=str,
)
def test_equals_a_dense_solve(parameters):
    assert_posterior(GaussianProcessRegressor(**parameters).fit(X, Y), X, Y, NEW)


def test_rows_sorted_by_place_keep_their_targets_and_weights():
    (X, y), weight = waves(1100, 2), np.geomspace(0.05, 5, 1100)
    model = GaussianProcessRegressor(gamma=20).fit(1e7 + X, y, weight)
    assert_posterior(model, 1e7 + X, y, 1e7 + X[:3] + 0.1, weight)


def test_sparse_rows_and_wider_text(tmp_path):
    X, y = sparse_rows(200)[0], Y[:200]
    model = GaussianProcessRegressor(gamma=0.1, rank=50).fit(X[:, :250], y)
    dump_svmlight_file(X[:20], y[:20], str(tmp_path / "new.svm"))
    new = rs.read(tmp_path / "new.svm", zero_based=True)
    assert_posterior(model, X * (np.arange(300) < 250), y, X[:20], given=new)


def test_the_preconditioner_saves_most_steps():
    plain, default = (GaussianProcessRegressor(rank=r).fit(X, Y).n_iter_ for r in (0, 130))
    assert 10 * default < plain


def test_falling_short_is_reported_and_errs_toward_doubt():
    model = GaussianProcessRegressor(rank=10, max_iter=3)
    with pytest.warns(ConvergenceWarning, match="After 3 steps"):
        model.fit(X, Y)
    assert not model.converged_ and model.residual_ > 1e-3
    with pytest.warns(ConvergenceWarning, match="70 rows"):
        std = model.predict(NEW, return_std=True)[1]
    assert (std > GaussianProcessRegressor().fit(X, Y).predict(NEW, return_std=True)[1]).all()


def test_a_singular_problem_ends_with_a_warning():
    with pytest.warns(ConvergenceWarning):
        model = GaussianProcessRegressor(noise_variance=1e-30).fit(X[np.arange(200) % 50], Y)
    assert np.isfinite(model.predict(NEW)).all()


def test_constant_targets():
    assert (GaussianProcessRegressor().fit(X, np.full(200, 0.1)).predict(NEW) == 0.1).all()


def test_on_workers(client):
    model = GaussianProcessRegressor().fit(da.from_array(X, (120, 4)), da.from_array(Y, 90))
    assert_posterior(model, X, Y, NEW, given=da.from_array(NEW, (30, 4)))


def test_too_many_rows_are_refused_with_a_limit_that_works():
    X, y = waves(3000, 1)
    model = GaussianProcessRegressor(memory_limit="170MiB", n_jobs=1, rank=400)
    with pytest.raises(rs.MemoryLimitError, match=r"Gaussian process.*3,000 rows") as refusal:
        model.fit(da.from_array(X), y)
    figure = str(refusal.value).split("about ")[1].split(",")[0]
    assert model.set_params(memory_limit=figure).fit(X, y).converged_
