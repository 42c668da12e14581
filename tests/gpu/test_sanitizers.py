"""Every kernel's launches, replayed under ThreadSanitizer and AddressSanitizer."""

from functools import cache

import numpy as np
import pytest

from reduce_svm.kernels.cuda import primitives
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.space import Space
from reduce_svm.kernels.weights import SharedWeights
from reduce_svm.runtime.threads import allow_device
from reduce_svm.solver.cuda.steps import GpuSteps
from reduce_svm.solver.steps import Variables
from tests.gpu.emulation import stand_in
from tests.gpu.emulation.programs import instances, replay, sources
from tests.kernels.test_primitives import draw
from tests.solver.test_dual import Dual

SOURCES = sources()


def launch_values(dtype, rng):
    narrow, sparse = rng.normal(size=(270, 19)), draw(rng, 140, "sparse")
    for kernel, X in [("rbf", narrow), ("poly", narrow), ("rbf", sparse)]:
        points, m = Space.suited_to(Kernel(kernel, 0.1), X, dtype).embed(X), X.shape[0]
        targets = points.take(np.arange(5))
        primitives.tile(targets, points)
        for outputs in (1, 3):
            weights = rng.normal(size=(m, outputs)) * (rng.random((m, outputs)) < 0.99)
            primitives.kernel_sums(targets, points, SharedWeights(weights))


def launch_steps(dtype):
    dual, steps, put = Dual(301), GpuSteps(), primitives.put
    variables = Variables(*map(put, (np.zeros(301), dual.target, dual.lower, dual.upper)))
    steps.optimise(put(dual.K.astype(dtype)), put(np.arange(301)), variables, 1e-3, 0.1, 12)
    steps.survey(variables, put(np.arange(70)), 140)
    one_side = np.flatnonzero(dual.upper > 0)[:140]
    for step, rows in [("nu", one_side), ("nu", np.arange(140)), ("isda", np.arange(140))]:
        square = put(dual.K[np.ix_(rows, rows)].astype(dtype))
        GpuSteps(step).optimise(square, put(rows), variables, 1e-3, 0.1, 4)


@cache
def record():
    stand_in.state.launches = []
    with allow_device("cuda"):
        for dtype in (np.float32, np.float64):
            launch_values(dtype, np.random.default_rng(0))
            launch_steps(dtype)
    return stand_in.state.launches


@pytest.fixture
def launches(emulated, monkeypatch):
    monkeypatch.setattr(primitives, "_WAVES", 1)  # so that a block takes several tiles in turn
    return lambda source: [(name, data) for text, name, data in record() if text == source]


@pytest.mark.parametrize("kind", ["races", "bounds"])
@pytest.mark.parametrize("file", SOURCES)
def test_kernels_are_clean(launches, file, kind):
    names, data = zip(*launches(SOURCES[file]), strict=True)
    assert set(names) == set(instances(SOURCES[file]))
    assert replay(SOURCES[file], kind, data) == ""


def test_a_missing_barrier_is_found(launches):
    source, barrier = SOURCES["smo.cu"], "__syncthreads();  // every warp has named its faller"
    assert barrier in source
    data = [data for _, data in launches(source)]
    assert "data race" in replay(source.replace(barrier, ""), "races", data)
