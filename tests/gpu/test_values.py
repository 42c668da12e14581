"""The GPU's primitives against NumPy and the CPU's, on sizes that do not fill their tiles."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from reduce_svm.kernels.cuda import operands, primitives
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.neighbours import nearest_centre, nearest_rows
from reduce_svm.kernels.primitives import SharedWeights, kernel_sums, tile
from reduce_svm.kernels.space import Space
from reduce_svm.runtime.threads import Stopped, allow, allow_device
from tests.gpu.emulation import stand_in
from tests.kernels.test_primitives import KERNELS, LAYOUTS, ROUNDING, assert_primitives_match, draw
from tests.oracles import kernel_matrix

RBF = KERNELS[0]
METHODS = [(RBF, "narrow"), (KERNELS[3], "narrow"), (RBF, "wide"), (RBF, "sparse")]


@pytest.fixture(autouse=True)
def allowed(gpu):
    with allow_device("cuda"):
        yield


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kernel_layout_and_precision(layout, dtype):
    rng = np.random.default_rng(0)
    for kernel in KERNELS:
        assert_primitives_match(kernel, dtype, draw(rng, 131, layout), draw(rng, 53, layout), rng)


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize(("kernel", "layout"), METHODS, ids=str)
def test_ragged_sizes_and_several_batches(kernel, layout, dtype, monkeypatch):
    monkeypatch.setattr(operands, "_BATCH", 256)
    rng = np.random.default_rng(0)
    for n, m in [(1, 1), (127, 33), (128, 64), (129, 129), (3, 1100), (1100, 300)]:
        assert_primitives_match(kernel, dtype, draw(rng, n, layout), draw(rng, m, layout), rng)


@pytest.mark.parametrize("layout", ["narrow", "wide", "sparse"])
def test_neighbours_are_the_cpus(layout):
    rng = np.random.default_rng(0)
    X, centres = draw(rng, 300, layout), draw(rng, 70, layout)
    found = nearest_centre(X, centres), np.sort(nearest_rows(X, centres, 300)[2])
    few = nearest_rows(X, centres, 2)
    with allow_device("cpu"):
        np.testing.assert_array_equal(found[0], nearest_centre(X, centres))
        np.testing.assert_allclose(found[1], np.sort(nearest_rows(X, centres, 300)[2]), atol=1e-4)
        np.testing.assert_array_equal(few[:2], nearest_rows(X, centres, 2)[:2])


def test_a_million_columns_stay_sparse(emulated):
    rng, emulated.memory = np.random.default_rng(0), 16e6
    narrow = draw(rng, 150, "sparse")
    X = sp.csr_array((narrow.data, narrow.indices * 1111, narrow.indptr), (150, 10**6))
    points = Space.suited_to(Kernel(*RBF), X).embed(X)
    np.testing.assert_allclose(tile(points, points), kernel_matrix(narrow, narrow, *RBF), atol=1e-5)
    assert not emulated.refusals


@pytest.mark.parametrize(("layout", "memory"), [("narrow", 4e4), ("wide", 4e5), ("sparse", 1e6)])
def test_rows_beyond_the_gpus_memory_stream_through(emulated, layout, memory):
    rng, emulated.memory = np.random.default_rng(0), memory
    X, centres, weights = draw(rng, 1500, layout), draw(rng, 200, layout), rng.normal(size=(200, 2))
    sums = Expansion(Kernel(*RBF), centres, weights, precise=False)(X)
    np.testing.assert_allclose(sums, weights.T @ kernel_matrix(centres, X, *RBF), atol=1e-4)
    assert emulated.refusals


def test_a_gpu_without_room_for_one_row_raises(emulated):
    expansion = Expansion(Kernel(*RBF), np.eye(3), np.eye(3), precise=False)
    emulated.memory = 0
    with pytest.raises(MemoryError):
        expansion(np.ones((50, 3)))


def test_weights_leave_the_gpu_out_of_pickles():
    weights, points = (
        SharedWeights(np.eye(3)),
        Space.suited_to(Kernel(*RBF), np.eye(3)).embed(np.eye(3)),
    )
    kernel_sums(points, points, weights)
    assert weights.on_gpu and not pickle.loads(pickle.dumps(weights)).on_gpu


def test_a_stopped_task_computes_nothing():
    points = Space.suited_to(Kernel(*RBF), np.eye(3)).embed(np.eye(3))
    with allow(1, lambda: True, "cuda"), pytest.raises(Stopped):
        tile(points, points)


def test_offsets_beyond_two_to_the_31(emulated, tmp_path):
    """The last row of a huge matrix, into a huge tile. Untouched pages take no memory."""
    n = 2**30 + 2
    huge = np.memmap(tmp_path / "huge", np.float32, "w+", shape=(n, 2))
    huge[-1] = 3, 4
    points = Space.suited_to(Kernel("linear"), np.eye(2)).embed(np.eye(2))
    points.values, points.index = stand_in.ndarray(huge), stand_in.asarray([n - 1] * 2)
    (pairs,) = operands.operands(points, points)
    primitives._launch("tile", np.float32, (1, 1), pairs, points.values, 2**31, 0)
    assert huge[0].tolist() == huge[2**30].tolist() == [25, 25]
    (tmp_path / "huge").unlink()
