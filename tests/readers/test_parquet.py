from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from reduce_svm.readers import read


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": rng.normal(size=60).astype("f4"),
            "b": pd.array([None, *range(59)], "Int32"),
            "c": rng.random(60) < 0.5,
            "y": rng.integers(0, 3, 60),
        },
        index=rng.permutation(60),
    )


def test_files_are_matched_by_name_and_cut_by_row_groups(tmp_path, table, load, small_pieces):
    table[:40].to_parquet(tmp_path / "1.parquet", row_group_size=3)
    table[:0].to_parquet(tmp_path / "2.parquet")
    table[40:].iloc[:, ::-1].astype({"y": "i1"}).to_parquet(tmp_path / "3.parquet")
    data = read(tmp_path, -1)
    found = load(data, 200)
    assert data.feature_names == ("a", "b", "c")
    assert data.lengths == tuple(sum(map(len, piece.blocks(200))) for piece in data.pieces)
    assert_array_equal(found.X, table[["a", "b", "c"]].to_numpy(float, na_value=np.nan))
    assert_array_equal(found.y, table.y)
    assert {block.y.dtype for block in found.blocks} == {np.dtype("i8")}


def test_roles(tmp_path, table, load):
    table.rename_axis("key").to_parquet(path := tmp_path / "a.parquet")
    found = load(read(path, "c", weight="y", columns="a", ids=["key", "b"]))
    assert (found.X.dtype, found.y.dtype, found.weight.dtype) == ("f4", bool, "f8")
    assert found.ids.key.tolist() == table.index.tolist()
    assert found.ids.b.tolist() == [pd.NA, *range(59)]
    assert read(path, drop=["b", 0]).feature_names == ("c", "y")


def test_text_dictionary_and_decimal_columns(tmp_path, load):
    labels = pd.Categorical(["z", "a"], ["z", "unused", "a"])
    columns = {"t": pd.Categorical(["u", None]), "d": [Decimal("1.5"), None], "y": labels}
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    found = load(read(tmp_path, "y"))
    pd.testing.assert_frame_equal(found.X, pd.DataFrame({"t": ["u", None], "d": [1.5, np.nan]}))
    assert found.y.tolist() == ["z", "a"]


def test_partition_folders(tmp_path, table, load):
    table.to_parquet(folder := tmp_path / "run=1", partition_cols=["y", "c"])
    expected = table.sort_values(["y", "c"], kind="stable")
    for path in (folder, folder / "*/*/*.parquet", sorted(folder.rglob("*.parquet"))):
        found = load(read(path, "y", drop="b"))
        assert_array_equal(found.X, expected[["a", "c"]].to_numpy(float))
        assert_array_equal(found.y, expected.y.to_numpy(), strict=True)


def test_a_huge_row_group_streams(tmp_path):
    X = np.random.default_rng(0).random((2_000_000, 2))
    pd.DataFrame(X).to_parquet(tmp_path / "a.parquet", row_group_size=len(X), compression=None)
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in read(tmp_path).pieces[0].blocks(1 << 19))
    assert peak - before < X.nbytes / 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="a"), r"2\.parquet lacks 'a'"),
        (lambda t: t.assign(extra=1), r"1\.parquet lacks 'extra'"),
        (lambda t: t.astype({"a": str}), r"Column 'a' is float in .*string in .*2\.parquet"),
    ],
)
def test_faults(tmp_path, table, load, small_pieces, change, message):
    table.to_parquet(tmp_path / "1.parquet")
    change(table).to_parquet(tmp_path / "2.parquet", row_group_size=7)
    with pytest.raises(ValueError, match=message):
        load(read(tmp_path, "y"), 100)


@pytest.mark.parametrize("damage", [lambda b: b[:-30], lambda b: b[:4] + b"\xff" * 99 + b[103:]])
def test_damaged(write, table, load, damage):
    with pytest.raises(ValueError, match=r"a\.parquet is damaged"):
        load(read(write("a.parquet", damage(table.to_parquet()))))


def test_columns_that_are_read_in_turns_give_the_same_rows(tmp_path, table, load):
    words = pd.Series(["a", None, "b"] * 20, table.index)
    table.assign(word=words, kind=words.astype("category"), key=range(60)).to_parquet(
        tmp_path / "t.parquet", row_group_size=25
    )
    data = read(tmp_path / "t.parquet", "y", ids="key")
    at_once, in_turns = load(data), load(data.with_room(0), block_bytes=900)
    assert len(in_turns.blocks) > 6
    pd.testing.assert_frame_equal(in_turns.X, at_once.X)
    assert_array_equal(in_turns.y, table.y)
    assert_array_equal(in_turns.ids.key, range(60))


def test_blocks_allow_for_long_text_that_a_dictionary_hides(tmp_path, load):
    table = pd.DataFrame({"note": ["x" * 2000, "y" * 2000] * 1000, "y": 1})
    table.to_parquet(tmp_path / "t.parquet")
    blocks = load(read(tmp_path / "t.parquet", "y"), block_bytes=100_000).blocks
    assert max(block.X.note.str.len().sum() for block in blocks) <= 100_000
