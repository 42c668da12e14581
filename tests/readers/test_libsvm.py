import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from reduce_svm.readers import read


@pytest.mark.parametrize("seed", range(8))
def test_equals_scikit_learn_however_it_is_cut(tmp_path, load, small_pieces, seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array((80, rng.integers(1, 200)), density=rng.uniform(0.02, 0.3), rng=rng)
    y = rng.normal(size=80) if seed % 2 else rng.integers(-2, 3, 80)
    path, qid = str(tmp_path / "a.svm"), np.arange(80)
    dump_svmlight_file(X.toarray(), y, path, zero_based=seed < 4, comment="a: b", query_id=qid)
    expected, labels = load_svmlight_file(path, zero_based=True)
    data = read(path)
    found = load(data, int(rng.integers(1, 3000)))
    assert len(data.pieces) > 1
    assert_array_equal(found.X.toarray(), expected.toarray())
    assert_array_equal(found.y, labels)
    assert {block.y.dtype for block in found.blocks} == {y.dtype}


def test_numbers_are_rounded_as_python_rounds_them(write, load):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=6000) * 10.0 ** rng.integers(-320, 308, 6000)).tolist()
    numbers += rng.normal(size=6000).tolist()
    tokens = [format(x, form) for x in numbers for form in ("", ".5g", ".18e", ".25E", ".22f")]
    tokens += ["9007199254740993", "9007199254740993.0000001", "1e23", "5.", "-.5", "+1e+2", "inf"]
    tokens += ["nan", "0e99", "1e999", "1e-99999999999", "0" * 30 + "1", "4.9e-324"]
    found = load(read(write("a.svm", "".join(f"1 0:{token}\n" for token in tokens))))
    assert_array_equal(np.concatenate([b.X.data for b in found.blocks]), list(map(float, tokens)))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a.svm", "a.gz"])
def test_untidy_text(write, load, name, newline):
    text = "\ufeff+1\t3:2 1:.5  # 9:9\n\n  \n# 5 5:5\n-1\n 2.0 qid:7 2:1e1 \n1 1:1#x"
    found = load(read(write(name, text.replace("\n", newline))))
    assert found.X.toarray().tolist() == [[0, 0.5, 0, 2], [0] * 4, [0, 0, 10, 0], [0, 1, 0, 0]]
    assert (found.y.tolist(), found.y.dtype) == ([1, -1, 2, 1], np.int64)
    assert found.blocks[0].X.indices.tolist() == [1, 3, 2, 1]


def test_index_base_and_width(write, load):
    path = write("a.svm", "1\n1 0:1\n1 2147483646:1\n")
    assert [read(path, zero_based=base).index_base for base in (None, True, False)] == [None, 0, 1]
    assert [block.X.shape[1] for block in read(path).pieces[0].blocks(1)] == [0, 1, 2**31 - 1]
    with pytest.raises(ValueError, match="line 2: the index of '0:1' is outside 1 to"):
        load(read(path, zero_based=False))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 2:1", "index 2 is repeated"),
        ("1 2:1 5:1 2:3", "index 2 is repeated"),
        ("1 2:1 3", "'3' is not an index:value pair"),
        ("1 2: 3", "'2:' is not an index:value pair"),
        ("1 -2:3", "'-2:3' is not an index:value pair"),
        ("1 2:1,5", "the value '1,5' is not a number"),
        ("1 2:1e", "the value '1e' is not a number"),
        ("1 2:.", "the value '.' is not a number"),
        ("1 2147483647:1", "the index of .* is outside"),
        ("1 99999999999999999999999:1", "the index of .* is outside"),
        ("2:1 3:1", "the label '2:1' is not a number"),
        ("nan 3:1", "the label 'nan' is not a number"),
    ],
)
def test_faults_in_a_late_piece_name_their_line(write, load, small_pieces, line, message):
    data = read(write("a.svm", "1 1:1\n\n" * 100 + line + "\n1 1:1\n"))
    with pytest.raises(ValueError, match=rf"a\.svm, line 201: {message}"):
        load(data, 100)
