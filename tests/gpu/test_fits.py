"""Whole fits through the GPU's host code and kernels, and the choice of device."""

import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.svm import NuSVC

import reduce_svm as rs
from reduce_svm.runtime.gpu import cupy
from tests.gpu.emulation import stand_in
from tests.oracles import assert_exact, assert_one_class_solved, assert_regression_solved, decisions
from tests.samples import blobs, checkerboard, sparse_rows, waves

CASES = {
    "two stages": (blobs(5000, d=2, spread=0.6), {"selector": rs.RandomSelection()}),
    "shrinking": (blobs(3100, spread=0.8), {}),
    "many classes": (blobs(600, classes=4), {"class_weight": {1: 3}}),
    "wide": (blobs(300, d=80, classes=3), {}),
    "sparse": (sparse_rows(classes=3), {}),
    "linear": (blobs(), {"kernel": "linear"}),
    "poly": (blobs(), {"kernel": "poly", "coef0": 1}),
    "isda": (blobs(400), {"solver": "isda"}),
    "balls": (
        checkerboard(1500),
        {"gamma": 10, "selector": rs.MEBClustering(60), "recovery": rs.ClusterRecovery()},
    ),
    "neighbours": (
        blobs(900, classes=3, spread=0.5),
        {"selector": rs.RandomSelection(150), "recovery": rs.NeighborRecovery()},
    ),
}


def on_gpu(**parameters):
    return rs.TwoStageSVC(device="cuda", **parameters)


@pytest.mark.parametrize("case", CASES)
def test_equals_svc(gpu, case):
    (X, y), parameters = CASES[case]
    model = on_gpu(decision_function_shape="ovo", **parameters).fit(X, y)
    assert model.report_.device == "cuda"
    assert_exact(model, X, y)
    expected = decisions(model, X[:200]).squeeze() * (-1 if len(model.classes_) == 2 else 1)
    np.testing.assert_allclose(model.decision_function(X[:200]), expected, atol=1e-4)


def test_regression_and_one_class(gpu):
    (X, y), options = waves(400), {"device": "cuda", "selector": rs.RandomSelection(80)}
    assert_regression_solved(rs.TwoStageSVR(**options).fit(X, y), X, y)
    assert_one_class_solved(rs.TwoStageOneClassSVM(**options).fit(X), X)


def test_nu(gpu):
    X, y = blobs(300)
    model, twin = rs.machines.NuSVC(device="cuda").fit(X, y), NuSVC(tol=1e-7).fit(X, y)
    assert model.report_.device == "cuda"
    np.testing.assert_allclose(model.decision_function(X), twin.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_budget_finish_is_the_cpus(gpu, classes):
    X, y = blobs(1500, classes=classes)
    model = on_gpu(finish="budget", max_support=60).fit(X, y)
    host = rs.TwoStageSVC(finish="budget", max_support=60, device="cpu").fit(X, y)
    assert model.report_.finish == "budget"
    assert np.mean(model.predict(X) == host.predict(X)) > 0.98


@pytest.mark.parametrize(
    "selector",
    [
        rs.ConvexConcaveHull(),
        rs.FisherTreeFilter(),
        rs.TreeDirectedSampling(),
        rs.CascadeSelection(),
    ],
    ids=str,
)
def test_every_selector(gpu, selector):
    X, y = blobs(500, d=2)
    assert_exact(on_gpu(selector=selector).fit(X, y), X, y)


def test_no_kernel_value_of_an_exact_fit_comes_from_the_cpu(gpu, monkeypatch):
    monkeypatch.setattr("reduce_svm.kernels.cpu._run", None)
    (X, y), parameters = CASES["balls"]
    on_gpu(**parameters).fit(X, y).predict(X)


@pytest.mark.parametrize("lazy", [False, True])
def test_cupy_input(gpu, lazy):
    X, y = blobs()
    weight = np.linspace(0.5, 2, len(y))
    arrays = [X, y, weight]
    if lazy:
        arrays = [da.from_array(a, 150).map_blocks(cupy().asarray, meta=a[:0]) for a in arrays]
    else:
        arrays = list(map(cupy().asarray, arrays))
    model = on_gpu().fit(*arrays)
    assert_exact(model, X, y, weight)
    np.testing.assert_array_equal(model.predict(arrays[0]), model.predict(X))
    assert model.score(*arrays[:2]) == model.score(X, y)


def test_a_model_predicts_where_cupy_is_absent(gpu, tmp_path, request):
    X, y = blobs(classes=3)
    model = on_gpu(decision_function_shape="ovo").fit(X, y)
    expected, pickled = model.decision_function(X), pickle.dumps(model)
    rs.save(model, tmp_path / "model.rsvm")
    assert b"stand_in" not in pickled and b"cupy" not in pickled
    request.getfixturevalue("no_cupy")
    for copy in (model, pickle.loads(pickled), rs.load(tmp_path / "model.rsvm")):
        np.testing.assert_allclose(copy.decision_function(X), expected, atol=1e-4)


def test_auto_takes_the_gpu_for_large_jobs_only(emulated, monkeypatch):
    X, y = blobs()
    model = rs.TwoStageSVC().fit(X, y)
    model.predict(X)
    assert model.report_.device == "cpu" and not emulated.launched
    monkeypatch.setattr("reduce_svm.runtime.devices.BLOCK_WORTH_A_GPU", 1e3)
    model.predict(X)
    assert emulated.launched
    monkeypatch.setattr("reduce_svm.pipeline.route.device.FIT_WORTH_A_GPU", 1e3)
    assert model.fit(X, y).report_.device == "cuda"
    assert model.set_params(device="cpu").fit(X, y).report_.device == "cpu"


def test_a_small_job_does_not_import_cupy(no_cupy, monkeypatch):
    monkeypatch.setattr("reduce_svm.runtime.gpu.import_module", pytest.fail)
    X, y = blobs()
    rs.TwoStageSVC().fit(X, y).predict(X)


def test_without_cupy_auto_takes_the_cpu_and_cuda_raises(no_cupy, monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.route.device.FIT_WORTH_A_GPU", 1e3)
    assert rs.TwoStageSVC().fit(*blobs()).report_.device == "cpu"
    with pytest.raises(RuntimeError, match=r"CuPy cannot be imported.*cuda13"):
        on_gpu().fit(*blobs())


@pytest.mark.parametrize(
    ("call", "answer", "message"),
    [("getDeviceCount", 0, "no CUDA GPU"), ("getDevice", 1, "CUDA_VISIBLE_DEVICES")],
)
def test_cupy_without_a_usable_gpu_raises(emulated, monkeypatch, call, answer, message):
    monkeypatch.setattr(stand_in.cuda.runtime, call, lambda: answer)
    with pytest.raises(RuntimeError, match=message):
        on_gpu().fit(*blobs())


def _launches():
    return len(stand_in.state.launched)


def test_a_client_without_a_gpu_drives_workers(emulated, no_cupy, client):
    (X, y), parameters = CASES["balls"]
    first, second = client.nthreads()
    client.run(stand_in.install, workers=[first])
    client.run(stand_in.install, present=False, workers=[second])
    try:
        with pytest.raises(RuntimeError, match=f"1 of 2 workers .* {second}, CuPy cannot"):
            on_gpu().fit(X, y)
        client.run(stand_in.uninstall, workers=[second])
        client.run(stand_in.install, workers=[second])
        model = on_gpu(**parameters).fit(da.from_array(X, (200, 2)), y)
        assert model.report_.device == "cuda" and all(client.run(_launches).values())
        assert_exact(model, X, y)
        assert on_gpu(finish="budget", max_support=40, gamma=10).fit(X, y).score(X, y) > 0.8
    finally:
        client.run(stand_in.uninstall)
