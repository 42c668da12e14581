"""Bad input gets an error that names the cause."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reduce_svm as rs
from reduce_svm.events import StageStarted, listening
from tests.samples import blobs

X, y = blobs(60)
TABLE = pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("C", value) for value in (0, -1, np.inf, np.nan, "1")),
        *(("gamma", value) for value in (-1, np.nan, "big", None)),
        *(("kernel", value) for value in ("precomputed", "laplacian", 3)),
        ("degree", 2.5),
        ("coef0", np.nan),
        ("tol", 0),
        *(("class_weight", value) for value in ("heavy", [1, 2], {0: -1}, {0: np.nan})),
        ("decision_function_shape", "all"),
        ("break_ties", "yes"),
        ("selector", "balls"),
        ("recovery", rs.RandomSelection()),
        ("finish", "soon"),
        *(("memory_limit", value) for value in ("lots", -1, np.nan)),
        ("max_time", 0),
        ("checkpoint", 3),
        ("device", "tpu"),
        ("n_jobs", 0),
        *(("random_state", value) for value in (-1, "seed", 0.5)),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        rs.TwoStageSVC(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ({"selector": rs.RandomSelection(0)}, "n_samples"),
        ({"selector": rs.MEBClustering(2.5)}, "n_clusters"),
        ({"recovery": rs.MarginRecovery(0.5)}, "margin"),
        ({"recovery": rs.MarginRecovery(np.nan)}, "margin"),
        ({"recovery": rs.NeighborRecovery(0)}, "n_neighbors"),
        ({"break_ties": True, "decision_function_shape": "ovo"}, "break_ties"),
    ],
)
def test_a_bad_part_is_named_before_any_data_is_read(parameters, name):
    events = []
    with listening(events.append), pytest.raises((ValueError, TypeError), match=name):
        rs.TwoStageSVC(**parameters).fit(X, y)
    assert not events


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(60), "1 class"),
        (np.linspace(0, 1, 60), "continuous"),
        (np.where(y, 1, np.nan), "NaN"),
        (np.where(y, 1, np.inf), "infinity"),
        (np.where(y, "a", None), "no label in row"),
        (pd.Series(np.where(y, 1, None), dtype="Int64"), "no label in row"),
        (np.array([1, "a"] * 30, object), "Unknown label type"),
        (y[:-1], "60 rows"),
        (np.column_stack([y, y]), "1d array"),
        (None, "requires y"),
        (1, "y"),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_bad_labels(wrap, labels, message):
    with pytest.raises(ValueError, match=message):
        rs.TwoStageSVC().fit(wrap(X), labels)


def test_a_numeric_target_by_mistake():
    with pytest.raises(ValueError, match=r"distinct labels.*regression target"):
        rs.TwoStageSVC().fit(blobs(40_000)[0], np.arange(40_000))


@pytest.mark.parametrize(
    "weight",
    [
        *(np.where(np.arange(60) == 41, bad, 1) for bad in (-1, np.nan, np.inf)),
        np.zeros(60),
        np.ones(59),
        np.ones((60, 2)),
        np.array(["heavy"] * 60),
        np.ones(60, complex),
    ],
    ids=["negative", "NaN", "infinite", "zero", "short", "wide", "text", "complex"],
)
def test_bad_weights(weight):
    with pytest.raises(ValueError, match=r"sample.weight"):
        rs.TwoStageSVC().fit(X, y, weight)
    with pytest.raises(ValueError, match=r"sample.weight"):
        rs.TwoStageSVC().fit(X, y).score(X, y, weight)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_array, lambda X: da.from_array(X, (7, 2))])
def test_a_gap_in_a_late_row_is_located_before_any_solving(wrap, value, word):
    broken, events = X.copy(), []
    broken[57, 2] = value
    with listening(events.append), pytest.raises(ValueError, match=f"{word} in column 2, row 57"):
        rs.TwoStageSVC().fit(wrap(broken), y)
    assert events and StageStarted("stage 1") not in events
    with pytest.raises(ValueError, match=f"{word} in column 2, row 57"):
        np.asarray(rs.TwoStageSVC().fit(X, y).predict(wrap(broken)))


def test_a_gap_in_a_late_file_names_the_file_and_column(tmp_path):
    table = TABLE.assign(label=y)
    table.to_parquet(tmp_path / "0.parquet")
    table.assign(c=table.c.mask(table.index == 5)).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"NaN in column 'c'.*1\.parquet"):
        rs.TwoStageSVC().fit(rs.read(tmp_path, target="label"))


@pytest.mark.parametrize(
    "column",
    [["red"] * 60, pd.date_range("2020", periods=60), pd.Categorical(["u", "v"] * 30)],
    ids=["text", "dates", "categories"],
)
def test_a_column_that_is_not_numeric_is_named(column):
    with pytest.raises(ValueError, match="'b' is not numeric"):
        rs.TwoStageSVC().fit(TABLE.assign(b=column), y)


@pytest.mark.parametrize("wrap", [pd.DataFrame, np.asarray, lambda X: da.from_array(X.to_numpy())])
def test_complex_features(wrap):
    with pytest.raises(ValueError, match="Complex"):
        rs.TwoStageSVC().fit(wrap(TABLE.assign(b=1j)), y)


def test_scoring_text_against_numbers():
    with pytest.raises(ValueError, match="text and numbers"):
        rs.TwoStageSVC().fit(X, y).score(X, y.astype(str))


def test_a_failed_fit_leaves_the_earlier_model_whole():
    model = rs.TwoStageSVC().fit(TABLE, y)
    before = model.predict(TABLE)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X[:, :2], np.zeros(60))
    np.testing.assert_array_equal(model.predict(TABLE), before)


def test_a_dataset_given_to_a_scikit_learn_scaler():
    with pytest.raises(TypeError, match=r"Dataset is lazy.*TableEncoder"):
        make_pipeline(StandardScaler(), rs.TwoStageSVC()).fit(rs.synthetic.line(100))
