import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from reduce_svm.readers import read

CLEAN = "a,b,y\n1.5,2,1\n,4,-1\n-5.25,6,1\n"
ROWS = CLEAN.partition("\n")[2]
LONG = "a,y\n" + "1,1\n" * 200


@pytest.mark.parametrize("seed", range(10))
def test_equals_pandas_however_it_is_cut(tmp_path, load, small_pieces, seed):
    rng = np.random.default_rng(seed)
    words = ["plain", "a,b;c", '5" disk', "é", *["two\nlines"] * (seed % 2)]
    table = pd.DataFrame(
        {
            "x": np.where(rng.random(120) < 0.1, np.nan, rng.normal(size=120)),
            "word": rng.choice(words, 120),
            "y": rng.choice([[0, 7], [True, False], ["no", "yes"], [0.5, 1.0]][seed % 4], 120),
        }
    )
    path = tmp_path / ("a.csv.gz" if seed == 5 else "a.csv")
    table.to_csv(path, sep=",;\t|"[rng.integers(4)], index=seed < 3)
    found = load(read(path, "y"), int(rng.integers(1, 900)))
    pd.testing.assert_frame_equal(found.X, table[["x", "word"]])
    assert_array_equal(found.y, table.y.to_numpy(), strict=True)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("\ufeff" + ROWS.strip(), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", " , ").replace(" 1\n", " +1\n"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (ROWS.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace("\n,", "\n?,").replace(",", " "), {}),
        (CLEAN.replace("\n,", "\n NA ,"), {}),
        (CLEAN.replace("\n", "\n\n,,\n \n"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (ROWS.replace("\n", ",\n"), {}),
        ("My data\n\n" + CLEAN, {"skip_rows": 1}),
        ("My data,,\n,,\n" + CLEAN, {"skip_rows": 2}),
        ("Saved on May 1, 2020\n" + CLEAN, {"skip_rows": 1}),
        ("0,1,2\n" + ROWS, {"header": True}),
        ("2019,2020,2021\n" + ROWS, {}),
        ("2020,2015,y\n" + ROWS, {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("a", "é").encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_as_people_save_it(write, load, content, options):
    for block_bytes in (1, 1000):
        found = load(read(write("a.csv", content), -1, **options), block_bytes)
        assert_array_equal(found.X, [[1.5, 2], [np.nan, 4], [-5.25, 6]])
        assert_array_equal(found.y, np.array([1, -1, 1]), strict=True)


@pytest.mark.parametrize("first", ["?,?,7", "7,,", "1,tcp,3"])
def test_the_first_row_is_kept(write, load, first):
    data = read(write("a.csv", f"{first}\n1,udp,3\n4,udp,6\n"))
    assert (len(load(data).X), data.feature_names) == (3, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("u,v\nw,x\ny,z\n", "line 1: cannot tell.*header="),
        ("0,1,2\n" + ROWS, "line 1: cannot tell.*header="),
        ("1990,2003,2004\n" + ROWS, "line 1: cannot tell.*header="),
        ("400,402.5,405\n" + ROWS * 4, "line 1: cannot tell.*header="),
        ("1.5x,2,1\n" + ROWS, "line 1: cannot tell.*header="),
        ("7,1\n" + ROWS, "line 1: expected 3 values.*skip_rows="),
        ("a;y\n1,234;1\n5,678;0\n", "'1,234'.*decimal="),
        ("a,y\n1.5,1\n(2.5),0\n", r"line 3: '\(2.5\)' in column 'a' is not a number"),
        (CLEAN.encode("utf-16-le"), "encoding="),
        ("a,a,y\n" + ROWS, "more than one column named 'a'"),
        ("a,,y\n" + ROWS, "column 1 has no name"),
        ("a,b,y\n", "no rows"),
        (CLEAN.encode("utf-16"), "encoding="),
        (LONG.encode() + b"\xe9,1\n", "line 202: .*encoding="),
        ("My data\n\n" + CLEAN, "line 1 fills only its first cell.*skip_rows="),
        ("My data,,\n,,\n" + CLEAN, "line 1 fills only its first cell.*skip_rows="),
        ("a;y\n1,5;1\n5,25;0\n", "'1,5'.*decimal="),
        (LONG + "1,1,1\n", "line 202: expected 2 values"),
        (LONG + "1\n", "line 202: expected 2 values"),
        (LONG + "1,1\nsome,1\n1,1\n", "line 203: 'some' in column 'a'.*as_text="),
        (LONG + '"1,1\n1,1\n', "line 202: a quote opens"),
        (LONG.replace("\n", ",\n") + "1,1,5\n", "line 202: '5' is in a last or unnamed column"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_messages(write, load, small_pieces, content, message):
    with pytest.raises(ValueError, match=rf"a\.csv.*{message}"):
        load(read(write("a.csv", content), -1), 100)


def test_years_are_a_header_only_above_other_values(write):
    assert read(write("a.csv", "town,2019,2020\nAyr,3,4\n")).feature_names[1:] == ("2019", "2020")
    assert read(write("a.csv", "2019,2020,2021\n1990,1994,2001\n")).feature_names is None


def test_late_decimals_and_gaps(write, load, small_pieces):
    found = load(read(write("a.csv", LONG + "2.5,3.0\n?,1\n"), "y"), 100)
    assert_array_equal(found.X[-3:, 0], [1, 2.5, np.nan])
    assert (found.y[-3:].tolist(), found.y.dtype) == ([1, 3, 1], np.int64)
    assert load(read(write("b.csv", LONG + "1,0.5\n"), "y"), 100).y[-2:].tolist() == [1, 0.5]


def test_a_late_quoted_line_break_across_pieces_is_never_misread(write, load, small_pieces):
    path = write("a.csv", "t,y\n" + "u,1\n" * 50 + '"' + "v,2\n" * 200 + '",3\n')
    with pytest.raises(ValueError, match=r"line 52: .*multiline=True"):
        load(read(path, "y"))
    assert load(read(path, "y", multiline=True), 50).y.tolist() == [1] * 50 + [3]


def test_ids_text_and_weights(write, load):
    path = write("a.csv", "id,zip,w,y\n007,01,2,NA\nNA,02,0.5,EU\n")
    found = load(read(path, "y", weight="w", ids=["id", "w"], as_text=["zip", "y"]))
    assert found.ids.to_dict("list") == {"id": ["007", "NA"], "w": ["2", "0.5"]}
    assert (found.X.zip.tolist(), found.y.tolist()) == (["01", "02"], ["NA", "EU"])
    assert found.weight.tolist() == [2, 0.5]


def test_only_a_labelled_row_needs_a_weight(write, load):
    path = write("a.csv", "a,w,y\n1,2,0\n1,,\n1,,1\n")
    with pytest.raises(ValueError, match="line 4: the weight in column 'w' is missing"):
        load(read(path, "y", weight="w"))


def test_a_row_of_gaps_is_no_blank_row(write, load):
    assert len(load(read(write("a.csv", "a,b,c\n1,2,3\n,,3\n?,?,?\n,,\n"), drop="c")).X) == 3


def test_a_set_of_files_shares_names_and_types(write, load, tmp_path):
    write("y=a/1.csv", "u,v\n1,2\n")
    write("y=a/2.csv", "u,v\n")
    write("y=b/1.csv", "v;u\nx;3.5\n")
    found = load(read(tmp_path, "y"))
    assert found.X.to_dict("list") == {"u": [1, 3.5], "v": ["2", "x"]}
    assert found.y.tolist() == ["a", "b"]
