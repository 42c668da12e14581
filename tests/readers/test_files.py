import bz2
import gzip
import lzma

import fsspec
import pytest

from reduce_svm.readers import read


def test_folders_and_globs_are_in_natural_order_without_hidden_files(write, load, tmp_path):
    for number in (10, 9, 1):
        write(f"set[1]/part.{number}.csv", f"a,y\n0,{number}\n")
    for name in ("_SUCCESS", ".part.1.csv.crc", "_temporary/part.2.csv"):
        write(f"set[1]/{name}", "")
    folder = tmp_path / "set[1]"
    for path in (folder, f"{folder}/", folder / "*", folder / "part.*.csv", tmp_path):
        assert load(read(path, "y")).y.tolist() == [1, 9, 10]
    listed = [folder / "part.9.csv", str(folder / "part.1.csv")]
    assert load(read(listed, "y")).y.tolist() == [9, 1]


def test_a_relative_literal_name_survives_a_change_of_folder(write, load, tmp_path, monkeypatch):
    path = write("a[1].csv", "a,y\n0,1\n")
    write("a1.csv", "a,y\n0,2\n")
    monkeypatch.chdir(tmp_path)
    data = read("a[1].csv", "y")
    monkeypatch.chdir(tmp_path.parent)
    assert [(block.origin, block.y[0]) for block in load(data).blocks] == [(path.as_posix(), 1)]


def test_other_file_systems(load, tmp_path):
    with fsspec.open(f"memory://{tmp_path.name}/a.csv", "w") as stream:
        stream.write("a,y\n0,1\n")
    assert load(read(f"memory://{tmp_path.name}/*.csv", "y")).y.tolist() == [1]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text_is_one_piece_and_checked(tmp_path, load, small_pieces, suffix, module):
    path = tmp_path / f"a.trn.{suffix}"
    packed = module.compress("".join(f"{i} 1:{i * i}\n" for i in range(2000)).encode())
    path.write_bytes(packed)
    assert len(read(path).pieces) == 1
    assert load(read(path), 2000).y.tolist() == list(range(2000))
    for damaged in (packed[:-20], b"1 1:1 and not compressed\n"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.trn.* is damaged"):
            load(read(path))


@pytest.mark.parametrize(
    ("content", "sparse"),
    [
        ("# a, b\n1\n-1 qid:3 2:1e-3\n", True),
        ("2020-01-01 12:30,1\n2020-01-02 12:30,2\n", False),
        ("1 2 4\n4 5 6\n", False),
    ],
)
def test_format_from_content(write, content, sparse):
    assert (read(write("data.txt", content)).n_features is None) == sparse


def test_a_file_that_changes_or_vanishes(write, load):
    path = write("a.csv", "a,y\n0,1\n")
    data = read(path, "y")
    assert repr(read(path, "y").pieces) == repr(data.pieces)
    write("a.csv", "a,y\n0,1\n0,2\n")
    assert repr(read(path, "y").pieces) != repr(data.pieces)
    with pytest.raises(OSError, match=r"a\.csv has changed"):
        load(data)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.csv is gone"):
        load(data)


def test_bad_requests(write, tmp_path):
    for missing in ("nothing.csv", "*.csv", "no/folder", ""):
        with pytest.raises(FileNotFoundError, match="No file matches"):
            read(tmp_path / missing)
    table, sparse = write("a.csv", "age,Label\n0,1\n"), write("b.svm", "1 1:1\n")
    for path, options, message in [
        (write("empty.csv", ""), {}, r"empty\.csv is empty"),
        (write("empty.csv.gz", ""), {}, r"empty\.csv\.gz is empty"),
        ([], {}, "list of paths is empty"),
        ([table, sparse], {}, "differ in format"),
        (table, {"format": "xlsx"}, "format must be one of"),
        (sparse, {"target": "y"}, "does not take target="),
        (table, {"target": "label"}, r"a\.csv has no column 'label'. Did you mean 'Label'"),
        (table, {"drop": 2}, "no column 2. Its 2 columns are 'age', 'Label'"),
        (table, {"target": 0, "drop": 1}, "no column is left"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(path, **options)
