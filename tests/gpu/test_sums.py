"""The kernel sum and its estimators on the GPU, with the CPU's loops out of reach."""

import numpy as np
import pytest
import scipy.sparse as sp

import reduce_svm as rs
from reduce_svm.runtime.gpu import cupy
from reduce_svm.sums import GaussianProcessRegressor, KernelDensity, WMWRanker, kernel_sum
from tests.oracles import kernel_matrix
from tests.sums.conftest import cramped, streamed  # noqa: F401
from tests.sums.test_density import log_density
from tests.sums.test_process import NEW, X, Y, assert_posterior

WEIGHTS = np.random.default_rng(0).random((len(X), 2))


@pytest.fixture
def only_gpu(gpu, monkeypatch):
    monkeypatch.setattr("reduce_svm.kernels.cpu._run", None)
    monkeypatch.setattr("reduce_svm.kernels.cpu.put", None)


@pytest.mark.usefixtures("only_gpu", "streamed")
def test_sums_and_densities():
    arrays = map(cupy().asarray, (NEW, X, WEIGHTS))
    sums = kernel_sum(*arrays, kernel="epanechnikov", gamma=0.1, device="cuda")
    np.testing.assert_allclose(sums, kernel_matrix(NEW, X, "epanechnikov", 0.1) @ WEIGHTS)
    model = KernelDensity(bandwidth=0.1, device="cuda").fit(X, sample_weight=WEIGHTS[:, 0])
    np.testing.assert_allclose(model.score_samples(NEW), log_density(NEW, X, 0.1, WEIGHTS[:, 0]))


def test_the_process(only_gpu):
    model = GaussianProcessRegressor(rank=80, device="cuda").fit(X[:150], Y[:150])
    assert model.device_ == "cuda"
    assert_posterior(model, X[:150], Y[:150], NEW[:5])


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_the_ranker(layout, request):
    expected = WMWRanker(device="cpu").fit(X, Y).coef_
    request.getfixturevalue("only_gpu")
    model = WMWRanker(device="cuda").fit(layout(X), Y)
    assert model.device_ == "cuda"
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6)


@pytest.mark.usefixtures("streamed")
def test_without_a_gpu_fitting_raises_and_models_still_work(gpu, request, tmp_path):
    model = KernelDensity(device="cuda").fit(X)
    expected = model.score(NEW)
    rs.save(model, tmp_path / "model.rsvm")
    request.getfixturevalue("no_cupy")
    assert rs.load(tmp_path / "model.rsvm").score(NEW) == pytest.approx(expected)
    for kind in (KernelDensity, GaussianProcessRegressor, WMWRanker):
        with pytest.raises(RuntimeError, match="needs a GPU"):
            kind(device="cuda").fit(X, Y)
    with pytest.raises(RuntimeError, match="needs a GPU"):
        kernel_sum(NEW, X, device="cuda")
