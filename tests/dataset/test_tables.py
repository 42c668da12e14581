"""Tables of other libraries give the results of pandas'."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import reduce_svm as rs
from reduce_svm.dataset.tables import as_pandas
from tests.samples import blobs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = blobs(90, d=3)
TABLE, WORDS = pd.DataFrame(X, columns=list("abc")), np.array(["no", "yes"])[y]
WEIGHT = 1 + np.arange(90) % 3
KINDS = {
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": lambda table: pa.concat_tables([pa.table(table)[:7], pa.table(table)[7:]]),
    "batch": pa.RecordBatch.from_pandas,
}
SERIES = {
    "polars": pl.Series,
    "categorical": lambda values: pl.Series(values).cast(pl.Categorical),
    "array": pa.array,
    "dictionary": lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
}
every_kind = pytest.mark.parametrize("wrap", KINDS.values(), ids=KINDS)


@every_kind
@pytest.mark.parametrize(
    "model",
    [
        rs.TwoStageSVC(),
        rs.TwoStageSVC(kernel=lambda A, B: A @ B.T),
        rs.TwoStageSVR(),
        rs.TwoStageOneClassSVM(),
        rs.linear.LinearSVC(),
        rs.machines.NuSVC(),
        rs.sums.GaussianProcessRegressor(),
        rs.PathSearchCV(rs.TwoStageSVC(), C=[1], gamma=[0.5], cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_know_the_names(model, wrap):
    expected = clone(model).fit(TABLE, y, WEIGHT).predict(TABLE)
    model = clone(model).fit(wrap(TABLE), pl.Series(y), pa.array(WEIGHT))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(model.predict(wrap(TABLE)), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(wrap(TABLE[["b", "a", "c"]]))


@every_kind
def test_the_encoder_matches_columns_of_every_type_by_name(wrap):
    gap, days = np.arange(90) % 7 == 0, pd.date_range("2024-01-01", periods=90, freq="127h")
    table = TABLE.assign(
        whole=pd.Series(WEIGHT, dtype="Int64").mask(gap),
        flag=pd.Series(y, dtype="boolean").mask(gap),
        word=pd.Series(WORDS).mask(gap),
        level=pd.Series(WORDS, dtype="category").mask(gap),
        time=days.tz_localize("Asia/Tokyo").where(~gap),
        day=[datetime.date(2024, 1, 1 + i % 30) for i in range(90)],
        span=days - days[0],
        price=[Decimal(i) / 4 for i in range(90)],
    )
    expected = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC()).fit(table, WORDS)
    model, swapped = clone(expected).fit(wrap(table), WORDS), wrap(table.iloc[:, ::-1])
    assert_array_equal(model[0].get_feature_names_out(), expected[0].get_feature_names_out())
    assert_allclose(model[0].transform(swapped), expected[0].transform(table), atol=1e-6)
    rs.write_predictions(model, swapped, file := io.BytesIO())
    assert_array_equal(pd.read_csv(io.BytesIO(file.getvalue())).prediction, expected.predict(table))


@every_kind
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.Series([None, *WEIGHT[1:]], dtype="Int64"), "NaN in column 'b'"),
        (pd.Series([None, *y[1:]], dtype="boolean"), "NaN in column 'b'"),
        (WORDS, "Column 'b' is not numeric"),
        (pd.Categorical(WORDS), "Column 'b' is not numeric"),
        ([datetime.date(2024, 1, 1)] * 90, "Column 'b' is not numeric"),
    ],
    ids=["whole", "flag", "word", "level", "day"],
)
def test_a_column_that_needs_encoding_is_named(wrap, column, message):
    with pytest.raises(ValueError, match=message):
        rs.TwoStageSVC().fit(wrap(TABLE.assign(b=column)), y)


@pytest.mark.parametrize("wrap", SERIES.values(), ids=SERIES)
def test_series_as_labels(wrap):
    labels = wrap(WORDS.tolist())
    model = rs.TwoStageSVC().fit(X, labels)
    assert model.score(X, labels) == (model.predict(X) == WORDS).mean() > 0.6
    selector = rs.RandomSelection(20)
    kept = selector.fit_resample(X, labels)[1]
    assert pa.chunked_array(kept).to_pylist() == WORDS[selector.sample_indices_].tolist()
    with pytest.raises(ValueError, match="no label in row 3"):
        model.fit(X, wrap([*WORDS[:3].tolist(), None, *WORDS[4:].tolist()]))


def test_lazy_labels_are_refused():
    with pytest.raises(TypeError, match="Collect the table"):
        rs.TwoStageSVC().fit(X, pl.LazyFrame({"y": y}))


@every_kind
def test_a_selector_gives_a_table_of_the_same_library(wrap):
    selector, table = rs.RandomSelection(20), wrap(TABLE)
    kept, _ = selector.fit_resample(table, y)
    assert type(kept).__module__.split(".")[0] == type(table).__module__.split(".")[0]
    assert kept.to_pandas().equals(TABLE.iloc[selector.sample_indices_].reset_index(drop=True))


def test_a_search_hands_its_steps_the_users_own_table():
    steps = FunctionTransformer(lambda table: table.select(pl.col("a") * 2)), rs.TwoStageSVC()
    search = rs.PathSearchCV(make_pipeline(*steps), C=[1], cv=2).fit(KINDS["lazy"](TABLE), y)
    assert search.best_estimator_[-1].feature_names_in_.tolist() == ["a"]


def test_strings_in_a_series_or_a_table():
    strings = np.array(["ACGT", "TTGA"])[y].tolist()
    model = rs.linear.LinearSVC(features=rs.linear.WeightedDegree())
    for rows in (pl.Series(strings), pa.array(strings), pl.DataFrame({"s": strings})):
        assert model.fit(rows, y).score(rows, y) == 1


def test_large_columns_are_not_copied_and_keep_their_precision():
    table = pl.DataFrame(np.resize(X, (100_000, 3)).astype(np.float32))
    assert np.shares_memory(as_pandas(table).iloc[:, 0].to_numpy(), table[:, 0].to_numpy())
    model = rs.TwoStageSVC().fit(table[:90].to_arrow(), y)
    assert model._model.support.X.dtype == np.float32


@every_kind
@pytest.mark.parametrize("n_rows", [3, 100_000])
def test_mixed_numbers_and_an_index(wrap, n_rows):
    values = np.arange(n_rows) % 100
    table = pd.DataFrame({kind: values.astype(kind) for kind in ("u8", "i8", "f4")})[::-1]
    table.index = table.index.to_numpy() ** 2
    expected = rs.TableEncoder().fit_transform(table)
    assert_allclose(rs.TableEncoder().fit_transform(wrap(table)), expected, atol=1e-6)
