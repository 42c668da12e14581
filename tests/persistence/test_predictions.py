import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import reduce_svm as rs
from reduce_svm.persistence.predictions import write_predictions

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TABLE = pd.DataFrame(np.random.default_rng(0).normal(3, 2, (90, 2)), columns=["a", "b"])
Y = np.digitize(TABLE.a - TABLE.b, [-1, 1]) - 1


@pytest.fixture(scope="module")
def model():
    return rs.TwoStageSVC(tol=1e-6).fit(TABLE, Y)


def write_parts(folder, table, suffix, count=9):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(table)), count)):
        getattr(table.iloc[rows], f"to_{suffix}")(folder / f"{number}.{suffix}", index=False)
    return folder


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("output", ["csv", "parquet"])
def test_rows_of_many_files_are_numbered_in_order(model, tmp_path, source, output):
    data = rs.read(write_parts(tmp_path / "in", TABLE[["b", "a"]], source))
    assert write_predictions(model, data, tmp_path / f"out.{output}", decision=True) == 90
    found = getattr(pd, f"read_{output}")(tmp_path / f"out.{output}")
    oracle = SVC(tol=1e-6).fit(TABLE, Y)
    assert list(found) == ["row", "prediction", "decision_-1", "decision_0", "decision_1"]
    assert_array_equal(found.row, np.arange(90))
    assert_array_equal(found.prediction, oracle.predict(TABLE))
    assert_allclose(found.iloc[:, 2:], oracle.decision_function(TABLE), atol=1e-4)


def test_a_pipeline_scales_each_block(tmp_path):
    def fit(svc, X):
        return make_pipeline(StandardScaler(), svc(tol=1e-6, decision_function_shape="ovo")).fit(
            X, Y
        )

    dump_svmlight_file(TABLE, Y, str(tmp_path / "in.svm"), zero_based=False)
    swapped = write_parts(tmp_path / "in", TABLE[["b", "a"]], "csv")
    expected = fit(SVC, TABLE).decision_function(TABLE)
    for X, data in [
        (TABLE, TABLE),
        (TABLE, rs.read(swapped)),
        (TABLE.to_numpy(), rs.read(tmp_path / "in.svm")),
    ]:
        write_predictions(fit(rs.TwoStageSVC, X), data, tmp_path / "out.tsv", decision=True)
        found = pd.read_csv(tmp_path / "out.tsv", sep="\t").iloc[:, 2:]
        assert list(found) == ["decision_-1_vs_0", "decision_-1_vs_1", "decision_0_vs_1"]
        assert_allclose(found, expected, atol=1e-4)


def test_ids_keep_their_type_when_the_first_block_has_only_gaps(model, tmp_path):
    ids = pa.table(
        {
            "key": pa.array([None] * 45 + [2**63 + i for i in range(45)], pa.uint64()),
            "town": pa.array([None] * 45 + ["=x"] * 45).dictionary_encode(),
        }
    )
    table = ids.append_column("a", [TABLE.a]).append_column("b", [TABLE.b])
    paths = [tmp_path / "0.parquet", tmp_path / "1.parquet"]
    pq.write_table(table[:45], paths[0])
    pq.write_table(table[45:], paths[1])
    write_predictions(model, rs.read(paths, ids=["key", "town"]), tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet")
    assert found.drop_columns("prediction").to_pydict() == ids.to_pydict()


def test_text_in_csv_is_never_a_formula(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    harmless = ["-5", "-1.5e-3", "007", 'a,"b"\n=c', "x=1"]
    table = TABLE[:11].assign(**{"=id": risky + harmless})
    table.to_parquet(tmp_path / "in.parquet")
    model = rs.TwoStageSVC().fit(TABLE, np.where(Y > 0, "=yes", "-1"))
    file = io.BytesIO()
    write_predictions(model, rs.read(tmp_path / "in.parquet", ids="=id"), file, decision=True)
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode()))
    ids, labels, decisions = zip(*rows, strict=True)
    assert header == ["'=id", "prediction", "decision"]
    assert list(ids) == [f"'{text}" for text in risky] + harmless
    assert set(labels) == {"'=yes", "-1"}
    assert_allclose(np.array(decisions, float), model.decision_function(TABLE[:11]))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_failure_leaves_the_earlier_output(model, tmp_path, name):
    folder = write_parts(tmp_path / "in", TABLE.assign(a=[*TABLE.a[:-1], np.inf]), "parquet")
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match=r"infinity in column 'a', row 89"):
        write_predictions(model, rs.read(folder), tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"in", name}


def test_an_id_cannot_be_called_prediction(model, tmp_path):
    TABLE.assign(prediction=1).to_parquet(tmp_path / "in.parquet")
    with pytest.raises(ValueError, match="id column 'prediction'"):
        write_predictions(model, rs.read(tmp_path / "in.parquet", ids=-1), io.BytesIO())
