import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from reduce_svm.dataset.readers import read

X = np.arange(300, dtype=np.float32).reshape(100, 3)


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_arrays_of_a_group(tmp_path, load, small_pieces, protocol):
    path, words = f"{protocol}{tmp_path}/a.zarr", ["no", "yes"] * 50
    group = zarr.open_group(path, mode="w")
    group.create_array("X", shape=X.shape, dtype=X.dtype, chunks=(30, 2))[:] = X
    group.create_array("y", shape=(100,), dtype=str)[:] = words
    found = load(read(f"{path}/X", f"{path}/y"), 200)
    assert_array_equal(found.X, X, strict=True)
    assert found.y.tolist() == words
    assert_array_equal(load(read(f"{path}/X", -1)).y, X[:, 2])
    with pytest.raises(ValueError, match=r"is a group.*\['X', 'y'\]"):
        read(path)
    with pytest.raises(FileNotFoundError):
        read(f"{path}/absent")
