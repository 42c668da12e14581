import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from reduce_svm.kernels.neighbours import nearest_centre, nearest_rows
from tests.oracles import dense
from tests.samples import blobs, sparse_rows, with_int64_indices

SETS = {
    "narrow": blobs(700, d=3)[0],
    "float32": blobs(700, d=3)[0].astype(np.float32),
    "wide": blobs(700, d=100)[0],
    "far": blobs(700, d=3)[0] + 1.7e9,
    "huge": blobs(700, d=3)[0] * 1e100,
    "tiny": blobs(700, d=3)[0] * 1e-100,
    "sparse": sparse_rows(700)[0],
    "sparse, int64": with_int64_indices(sparse_rows(700)[0]),
}
every_set = pytest.mark.parametrize("X", SETS.values(), ids=SETS)


@every_set
@pytest.mark.parametrize("n_centres", [1, 65, 500])
def test_nearest_centre(X, n_centres):
    centres = X[-n_centres:]
    distances = cdist(dense(X), dense(centres))
    found = distances[np.arange(700), nearest_centre(X, centres)]
    np.testing.assert_allclose(found, distances.min(axis=1), rtol=1e-5)


@every_set
@pytest.mark.parametrize("count", [1, 9, 1000])
def test_nearest_rows(X, count):
    distances = cdist(dense(X[-33:]), dense(X))
    centre, row, _ = nearest_rows(X, X[-33:], count)
    for number, own in enumerate(distances):
        found = np.sort(own[row[centre == number]])
        assert len(found) >= min(count, 700)
        np.testing.assert_allclose(found, np.sort(own)[: len(found)], rtol=1e-5)
        assert found[-1] <= np.sort(own)[:count][-1] * (1 + 1e-5)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_ties(layout):
    X = layout(np.array([[4.0], [0.0], [4.0], [0.0]]))
    assert nearest_centre(X, X).tolist() == [0, 1, 0, 1]
    assert nearest_rows(X, X[:1], 1)[1].tolist() == [0, 2]
