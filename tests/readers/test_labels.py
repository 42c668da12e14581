"""Labels in text keep their classes, and mean the same in every file."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import reduce_svm as rs


def lines(labels):
    """Each label has an `x` of its own."""
    return "x,y\n" + "".join(f"{sorted(set(labels)).index(y)},{y}\n" for y in labels)


def labels_of(found):
    return [label for block in found.blocks for label in block.y.tolist()]


@pytest.mark.parametrize(
    ("written", "expected", "options"),
    [
        *(
            (["EU", word, "", "?", f" {word} "], ["EU", word, None, None, word], {})
            for word in ("NA", "N/A", "None", "null", "NULL", "nan", "NaN")
        ),
        (["1", "NA", "2", "null", " 2", "+2"], [1, None, 2, None, 2, 2], {}),
        (["1", "NA", "2", "null", "0", "-1"], [1, None, 2, None, 0, -1], {}),
        (["0.5", "NA", "01.5"], [0.5, None, 1.5], {}),
        (["true", "NA", "False"], [True, None, False], {}),
        (["01", "1", "001", "NA"], ["01", "1", "001", None], {}),
        ([str(2**53), str(2**53 + 1)], [str(2**53), str(2**53 + 1)], {}),
        (['"EU"', "NA", '"NA"', '""'], ["EU", None, "NA", None], {}),
        (['"a b"', "NA", "EU"], ["a b", "NA", "EU"], {}),
        (["EU", "NA", "NULL"], ["EU", "NA", None], {"missing_labels": "NULL"}),
        (['"EU"', "NA", '"x"'], ["EU", None, None], {"missing_labels": "x"}),
        (["0.5", "-99", "NA"], [0.5, None, None], {"missing_labels": ["-99"]}),
    ],
    ids=str,
)
@pytest.mark.parametrize("blank_rows", [False, True])
def test_classes_and_gaps(write, load, written, expected, options, blank_rows):
    path = write("a.csv", lines(written * 5).replace("\n", "\n,\n" if blank_rows else "\n"))
    for block_bytes in (1, 60, 10_000):
        found = labels_of(load(rs.read(path, "y", **options), block_bytes))
        assert list(map(repr, found)) == list(map(repr, expected * 5))


@pytest.mark.parametrize("block_bytes", [1, 100, 10_000])
def test_a_late_code_is_never_merged(write, load, small_pieces, block_bytes):
    path = write("a.csv", lines(["1", "2"] * 100 + ["01"]))
    with pytest.raises(ValueError, match=r"line 202: '01' .*class of its own.*as_text="):
        load(rs.read(path, "y"), block_bytes)
    assert labels_of(load(rs.read(path, "y", as_text="y"), block_bytes))[-3:] == ["1", "2", "01"]


def test_the_files_of_a_set_agree(write, load):
    for first, second in [("1", "01"), ("NA", "EU")]:
        paths = [write("a.csv", lines([first])), write("b.csv", lines([second]))]
        assert labels_of(load(rs.read(paths, "y"))) == [first, second]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_keep_their_codes(tmp_path, suffix):
    for x, name in enumerate(["01", "1"]):
        (tmp_path / f"y={name}").mkdir()
        write = getattr(pd.DataFrame({"x": [x, x]}), f"to_{suffix}")
        write(tmp_path / f"y={name}/0.{suffix}", index=False)
    model = rs.TwoStageSVC().fit(rs.read(tmp_path, "y"))
    assert model.classes_.tolist() == ["01", "1"]
    (tmp_path / f"y=01/0.{suffix}").unlink()
    assert model.score(rs.read(tmp_path, "y")) == 1


@pytest.mark.parametrize(
    ("classes", "tested", "n_rows"),
    [
        (["01", "1", "2"], "1,1\n2,2\n2,NA\n", 2),
        (["AS", "EU", "NA"], "2,NA\n2,NA\n2,\n", 2),
        (["1", "NA", "other"], "0,1\n1,NA\n", 2),
        (["maybe", "true"], "1,true\n", 1),
        (["1", "2"], "0,01\n1,02\n1,NA\n", 2),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_new_files_are_read_as_the_classes_were(write, classes, tested, n_rows):
    model = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC(C=100))
    model.fit(rs.read(write("old.csv", lines(classes * 4)), "y"))
    assert list(map(str, model.classes_)) == classes
    new = rs.read(write("new.csv", "x,y\n" + tested), "y")
    scores = rs.evaluate(model, new)
    assert (model.score(new), scores["accuracy"], scores["rows"]) == (1, 1, n_rows)


def test_text_and_numbers_are_not_scored_against_each_other(write):
    model = rs.TwoStageSVC().fit(rs.read(write("old.csv", lines(["1", "2"])), "y"))
    with pytest.raises(ValueError, match="mix text and numbers"):
        rs.evaluate(model, rs.read(write("new.csv", lines(["a", "b"])), "y"))


def test_a_regression_takes_padded_numbers(write):
    models = [
        rs.TwoStageSVR().fit(rs.read(write("a.csv", f"x,y\n0,{y}\n1,10\n2,NA\n"), "y"))
        for y in ("7", "07")
    ]
    np.testing.assert_array_equal(models[0].intercept_, models[1].intercept_)
    assert models[1].report_.n_rows == 2
