import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import reduce_svm as rs
from reduce_svm.readers import read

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


@pytest.mark.parametrize("room", [0, 10**6])
def test_the_rows_do_not_depend_on_the_room_for_chunks(tmp_path, load, room):
    X = np.random.default_rng(0).random((90, 7))
    zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(20, 3))
    zarr.create_array(tmp_path / "y.zarr", data=np.arange(90), chunks=(33,))
    found = load(read(tmp_path / "X.zarr", target=tmp_path / "y.zarr").with_room(room), 400)
    np.testing.assert_array_equal(found.X, X)
    np.testing.assert_array_equal(found.y, np.arange(90))


def test_chunks_too_large_for_the_limit_are_refused_unread(tmp_path):
    zarr.create_array(tmp_path / "X.zarr", shape=(10**6, 100), dtype="f4", chunks=(10**6, 100))
    with pytest.raises(rs.MemoryLimitError, match=r"decode these files.*smaller chunks"):
        rs.TwoStageSVC(memory_limit="400MB", n_jobs=1).fit(read(tmp_path / "X.zarr", target=0))
