import errno
import io
import json
import os
import resource
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp

from reduce_svm.archive import check_writable, read_archive, replacing, write_archive


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.bin"


def round_trip(path, tree):
    write_archive(path, "test", 2, tree)
    version, found = read_archive(path, "test", 3)
    assert version == 2
    return found


def npy_bytes(array, shape=None):
    file = io.BytesIO()
    header = np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_2_0(file, {**header, "shape": shape or array.shape})
    return file.getvalue() + array.tobytes()


def handmade(path, tree, compression=zipfile.ZIP_STORED, **members):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("manifest.json", json.dumps({"kind": "test", "version": 1, "tree": tree}))
        for name, content in members.items():
            archive.writestr(name, content)


@contextmanager
def files_limited_to(size):
    """Writes past this size fail as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_scalars_and_containers_come_back(path):
    tree = {
        "numbers": [1, 2**70, 0.1, -0.0, np.inf, -np.inf, np.nan, True, None],
        "array": {"dict": "é\0\ud800"},
        -1: {2.5: b"\xff", False: [], None: {}},
    }
    assert repr(round_trip(path, tree)) == repr(tree)
    scalars = (np.int8(3), np.float32(0.5), np.bool_(True), np.str_("a"), np.float64("inf"))
    assert repr(round_trip(path, scalars)) == "[3, 0.5, True, 'a', inf]"


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.arange(10, dtype=np.uint8)[::3],
        np.empty((0, 4)),
        np.array(7),
        np.array([True, False]),
        np.array([(1, 2.5, True)], [("a", "i4"), ("b", "f8"), ("c", "?")]),
        np.array(["a", "été"]),
        np.array([["a\0"], ["b"]], object),
        np.array(["a", "bc"], "T"),
    ],
)
def test_arrays_keep_their_type(path, array):
    np.testing.assert_array_equal(round_trip(path, [array])[0], array, strict=True)


def test_sparse_arrays_come_back(path):
    matrix = sp.random_array((20, 10**6), density=1e-5, format="csr", dtype=np.float32, rng=0)
    found = round_trip(path, matrix)
    assert (type(found), found.dtype, (found != matrix).nnz) == (sp.csr_array, np.float32, 0)


@pytest.mark.parametrize("value", [print, {1}, np.array([1, "a"], object), {(1, 2): 3}])
def test_other_values_are_refused(path, value):
    with pytest.raises(TypeError, match="cannot be stored"):
        write_archive(path, "test", 1, [value])
    assert not path.exists()


def test_other_kinds_and_newer_versions_are_refused(path):
    write_archive(path, "test", 2, None)
    with pytest.raises(ValueError, match=r"file\.bin is a 'test' file, not a 'model' file"):
        read_archive(path, "model", 2)
    with pytest.raises(ValueError, match=r"file\.bin has format version 2.*Upgrade"):
        read_archive(path, "test", 1)


def test_no_cut_or_flipped_byte_gives_wrong_values(path):
    write_archive(path, "test", 1, {"a": np.arange(3.0), "b": 5})
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match=r"file\.bin is damaged"):
            read_archive(path, "test", 1)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            _, tree = read_archive(path, "test", 1)
        except ValueError as error:
            assert "file.bin" in str(error)
        else:
            assert (tree["a"].tolist(), tree["b"]) == ([0, 1, 2], 5)


def test_oversized_and_pickled_members_are_refused(path):
    def refused(reason, *arguments, **members):
        handmade(path, *arguments, **members)
        with pytest.raises(ValueError, match=reason):
            read_archive(path, "test", 1)

    node, zeros = {"array": "a"}, np.zeros(4)
    refused("compressed", node, zipfile.ZIP_DEFLATED, a=npy_bytes(zeros))
    refused("size that it declares", node, a=npy_bytes(zeros, (10**13,)))
    refused("lacks 'a'", [node, node], a=npy_bytes(zeros))
    refused("allow_pickle", node, a=npy_bytes(np.array([None])))
    refused("unknown kind", {"call": "print"})


@pytest.mark.parametrize(
    ("indices", "starts"), [([3], [0, 1, 1]), ([-1], [0, 1, 1]), ([0], [0, 9, 0]), ([0], [0, 1])]
)
def test_sparse_indices_are_checked(path, indices, starts):
    parts = {"v": np.ones(1), "i": np.array(indices), "s": np.array(starts)}
    tree = {"csr": [[2, 3], *({"array": name} for name in parts)]}
    handmade(path, tree, **{name: npy_bytes(part) for name, part in parts.items()})
    with pytest.raises(ValueError, match="out of range"):
        read_archive(path, "test", 1)


def test_a_failed_write_names_the_file_and_keeps_the_earlier_one(path):
    write_archive(path, "test", 1, "earlier")
    with pytest.raises(OSError) as caught, files_limited_to(1 << 22):
        write_archive(path, "test", 1, np.zeros(1 << 20))
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert read_archive(path, "test", 1) == (1, "earlier")
    assert list(path.parent.iterdir()) == [path]


def test_errors_of_other_files_keep_their_own_name(path):
    with pytest.raises(FileNotFoundError, match=r"input\.csv"), replacing(path):
        path.with_name("input.csv").read_bytes()
    assert not list(path.parent.iterdir())


def test_links_and_modes_survive(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


def test_only_regular_files_in_existing_folders_are_writable(path):
    check_writable(path)
    assert not list(path.parent.iterdir())
    os.mkfifo(path)
    for place in (path, path.parent, path.parent / "absent" / "file"):
        with pytest.raises(OSError) as caught:
            check_writable(place)
        assert caught.value.filename == str(place)
