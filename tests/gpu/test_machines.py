import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from reduce_svm.machines import MixtureSVC, SphereSVC
from tests.samples import blobs


@pytest.mark.parametrize(
    "model",
    [SphereSVC(n_probes=20), SphereSVC(method="core"), MixtureSVC(n_experts=2, max_rounds=1)],
    ids=repr,
)
def test_the_gpu_gives_the_cpus_model(gpu, model):
    X, y = blobs(150, classes=3)
    on_cpu, on_gpu = (
        clone(model).set_params(device=device, tol=2e-4, decision_function_shape="ovo").fit(X, y)
        for device in ("cpu", "cuda")
    )
    assert (on_gpu.report_.device, on_gpu.report_.exact) == ("cuda", on_cpu.report_.exact)
    assert_allclose(on_gpu.decision_function(X), on_cpu.decision_function(X), atol=0.02)
