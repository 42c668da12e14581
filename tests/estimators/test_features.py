"""New data is matched to the training columns."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import reduce_svm as rs
from tests import oracles
from tests.samples import blobs

X, y = blobs(120, d=5)
TABLE = pd.DataFrame(X, columns=list("abcde"))


@pytest.fixture
def libsvm(tmp_path):
    def write(name, X, y, zero_based):
        dump_svmlight_file(X, y, str(tmp_path / name), zero_based=zero_based)
        return tmp_path / name

    return write


def assert_decides(model, data, X):
    """`X` may be wider than the model, whose support vectors are zero in the further columns."""
    support = np.zeros((len(model.support_), X.shape[1]))
    support[:, : model.n_features_in_] = oracles.dense(model.support_vectors_)
    kernel = oracles.kernel_matrix(X, support, model.kernel, model.gamma_)
    expected = kernel @ oracles.dense(model.dual_coef_)[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(data).compute(), expected, atol=1e-3)


def test_a_table_in_another_order_is_refused():
    model = rs.TwoStageSVC().fit(TABLE, y)
    assert model.feature_names_in_.tolist() == list("abcde")
    with pytest.raises(ValueError, match="same order"):
        model.predict(TABLE[list("edcba")])


def test_lazy_columns_are_matched_by_name(tmp_path):
    model, shuffled = rs.TwoStageSVC().fit(TABLE, y), TABLE.assign(note="text")[["note", *"edcba"]]
    shuffled.to_parquet(tmp_path / "new.parquet")
    shuffled.to_csv(tmp_path / "new.csv", index=False)
    assert_decides(model, rs.read(tmp_path / "new.parquet"), X)
    assert_decides(model, rs.read(tmp_path / "new.csv"), X)
    assert_decides(model, dd.from_pandas(shuffled, npartitions=3), X)


def test_a_missing_column_is_named():
    model = rs.TwoStageSVC().fit(TABLE, y)
    with pytest.raises(ValueError, match=r"lacks columns.*'c'"):
        model.predict(dd.from_pandas(TABLE.rename(columns={"c": "z"}), npartitions=2))


def test_a_feature_that_is_read_as_an_id_is_explained(tmp_path):
    TABLE.to_parquet(tmp_path / "new.parquet")
    with pytest.raises(ValueError, match=r"lacks columns.*'c'.*read as ids"):
        rs.TwoStageSVC().fit(TABLE, y).predict(rs.read(tmp_path / "new.parquet", ids="c"))


@pytest.mark.parametrize("columns", [[0, *"bcde"], list("abcda")], ids=["mixed", "repeated"])
@pytest.mark.parametrize("wrap", [pd.DataFrame, dd.from_pandas])
def test_names_that_cannot_be_matched_are_refused(wrap, columns):
    with pytest.raises((TypeError, ValueError), match="names"):
        rs.TwoStageSVC().fit(wrap(TABLE.set_axis(columns, axis=1)), y)


def test_columns_without_names_warn(libsvm):
    model = rs.TwoStageSVC().fit(TABLE, y)
    for data in (X, da.from_array(X), rs.read(libsvm("new.svm", X, y, False))):
        with pytest.warns(UserWarning, match="names"):
            model.predict(data)


def test_a_refit_forgets_the_names():
    assert not hasattr(rs.TwoStageSVC().fit(TABLE, y).fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
@pytest.mark.parametrize("width", [4, 6])
def test_another_width_is_refused(width, wrap):
    with pytest.raises(ValueError, match=f"X has {width} features.*expecting 5"):
        rs.TwoStageSVC().fit(X, y).predict(wrap(np.ones((3, width))))


def test_libsvm_with_index_0_in_only_some_blocks(libsvm, tmp_path):
    rows = X.copy()
    rows[:80, 0] = rows[40:, 4] = 0
    for part in range(3):
        span = slice(40 * part, 40 * part + 40)
        libsvm(f"{part}.svm", rows[span], y[span], True)
    model = rs.TwoStageSVC().fit(rs.read(tmp_path))
    assert model.n_features_in_ == 5
    oracles.assert_exact(model, rows, y)
    assert_decides(model, rs.read(tmp_path), rows)


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_libsvm_test_files_of_any_width(libsvm, kernel, zero_based):
    model = rs.TwoStageSVC(kernel=kernel).fit(rs.read(libsvm("train.svm", X, y, zero_based)))
    wider = np.column_stack([X, X[:, 0] / 2])
    for name, rows in {
        "narrower": X * [1, 1, 1, 0, 0],
        "wider": wider,
        "without the first index": X * [0, 1, 1, 1, 1],
    }.items():
        data = rs.read(libsvm(f"{name}.svm", rows, y, zero_based))
        assert_decides(model, data, rows)
        assert model.score(data) == pytest.approx((model.predict(data).compute() == y).mean())


def test_libsvm_index_0_after_one_based_training_is_refused(libsvm):
    model = rs.TwoStageSVC().fit(rs.read(libsvm("train.svm", X, y, False)))
    path = libsvm("test.svm", X, y, True)
    with pytest.raises(ValueError, match=r"test\.svm has the index 0"):
        model.predict(rs.read(path)).compute()
    assert_decides(model, rs.read(path, zero_based=True), X)


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("used", ["11111", "01111", "11110", "01110", "111111", "0111111"])
def test_libsvm_after_training_on_an_array(libsvm, zero_based, used):
    rows = np.c_[X, X][:, : len(used)] * list(map(int, used))
    model, path = rs.TwoStageSVC().fit(X, y), libsvm("a.svm", rows, y, zero_based)
    assert_decides(model, rs.read(path, zero_based=zero_based), rows)
    if used[0] == "1" if zero_based else len(used.rstrip("0")) == 5:
        assert_decides(model, rs.read(path), rows)
    else:
        with pytest.raises(ValueError, match=r"start at 0 or at 1.*zero_based=False"):
            model.score(rs.read(path))


def test_a_spare_column_without_a_name_is_never_guessed(tmp_path):
    TABLE.assign(y=y).to_csv(tmp_path / "old.csv", header=False, index=False)
    TABLE.to_csv(tmp_path / "new.csv", header=False)
    model = rs.TwoStageSVC().fit(rs.read(tmp_path / "old.csv", target=-1))
    assert_decides(model, rs.read(tmp_path / "new.csv", ids=0), X)
    with pytest.raises(ValueError, match=r"6 features.*ids="):
        model.predict(rs.read(tmp_path / "new.csv"))
