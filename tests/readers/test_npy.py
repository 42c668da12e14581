import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reduce_svm.readers import read


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", "i2", "?"])
def test_columns_of_one_array(tmp_path, load, small_pieces, order, dtype):
    array = np.random.default_rng(0).uniform(0, 9, (99, 5)).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    data = read(tmp_path / "a.npy", -1, weight=0, ids=1)
    found = load(data, 100)
    assert (data.n_rows, data.n_features, data.feature_names) == (99, 2, None)
    assert found.X.dtype == (np.float32 if "f4" in dtype else np.float64)
    assert_array_equal(np.c_[found.weight, found.ids, found.X, found.y], array)


def test_label_files(tmp_path, load):
    for part, labels in enumerate([["a", "b"], ["long", "a"]]):
        np.save(tmp_path / f"X{part}.npy", np.full((2, 3), part))
        np.save(tmp_path / f"y{part}.npy", labels)
    found = load(read(tmp_path, tmp_path / "y*.npy"))
    assert (found.X[:, 0].tolist(), found.y.tolist()) == ([0, 0, 1, 1], ["a", "b", "long", "a"])
    with pytest.raises(ValueError, match="cannot be paired"):
        read(tmp_path / "X*.npy", tmp_path / "y0.npy")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(2), "one value for each of the 3 rows"),
        (np.array([1, None, 1]), "holds object values"),
        (np.array([1, np.nan, 1]), "row 1: the label is missing"),
    ],
)
def test_bad_labels(tmp_path, load, labels, message):
    np.save(tmp_path / "X.npy", np.zeros((3, 2)))
    np.save(tmp_path / "y.npy", labels)
    with pytest.raises(ValueError, match=rf"y\.npy.*{message}"):
        load(read(tmp_path / "X.npy", tmp_path / "y.npy"))


@pytest.mark.parametrize("kept", [-1, 20, 3])
def test_truncated(tmp_path, kept):
    np.save(path := tmp_path / "a.npy", np.zeros((3, 2)))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"a\.npy is damaged"):
        read(path)
