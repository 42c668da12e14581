"""Every form of the same rows gives the same model."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.callbacks import Callback
from sklearn.datasets import dump_svmlight_file

import reduce_svm as rs
from tests import oracles
from tests.samples import blobs

# Sorted by class, so that most partitions hold only one.
X, y = blobs(600, classes=3)
X, y = X[np.argsort(y)], np.sort(y)
WEIGHT = np.random.default_rng(0).choice([0.5, 1, 3], len(y))
TEXT = np.array(["a", "bb", "ccc"], object)[y]
FEATURES = list("abcd")
TABLE = pd.DataFrame(X, columns=FEATURES).assign(label=y, text=TEXT, weight=WEIGHT)
RAGGED = (0, 150, 0, 1, 249, 200, 0)


def estimator():
    return rs.TwoStageSVC(C=2, class_weight="balanced", selector=rs.RandomSelection(60))


@pytest.fixture(scope="module")
def expected():
    return oracles.reference(estimator(), X, y, WEIGHT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for part in range(10):
        rows = TABLE[60 * part : 60 * part + 60]
        rows.to_parquet(folder / f"{part}.parquet", index=False)
        rows.to_csv(folder / f"{part}.csv", index=False)
        dump_svmlight_file(rows[FEATURES], rows.label, str(folder / f"{part}.svm"))
    for name, array in {"X": X, "y": y, "weight": WEIGHT}.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def of_unknown_length(array, rows):
    keep = da.from_array(np.arange(2 * len(array)) % 2 == 0, rows)
    return da.from_array(array.repeat(2, axis=0), (rows, *array.shape[1:]))[keep]


def columns_of(frame):
    return frame[FEATURES], frame.label, frame.weight


def parquet(folder, **options):
    return dd.read_parquet(str(folder / "*.parquet"), **options)


def with_empty_partitions():
    padded = pd.concat([TABLE.assign(label=-1), TABLE, TABLE.assign(label=-1)], ignore_index=True)
    frame = dd.from_pandas(padded, npartitions=7)
    return frame[frame.label >= 0]


def sparse_blocks(kind, chunks):
    return da.from_array(X, chunks).map_blocks(kind, meta=kind((0, 0)))


def with_repeated_entries():
    halves = sp.csr_array(X / 2)
    return sp.csr_array((halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr))


def slices_of_one_array():
    whole = da.from_array(np.column_stack([X, y, WEIGHT]), (170, 4)) * 1
    return whole[:, :4], whole[:, 4], whole[:, 5]


def files(folder, pattern):
    return (rs.read(folder / pattern, target="label", weight="weight", drop="text"),)


FORMS = {
    "lists": lambda _: (X.tolist(), y.tolist(), WEIGHT.tolist()),
    "Fortran order": lambda _: (np.asfortranarray(X), y, WEIGHT),
    "big-endian": lambda _: (X.astype(">f8"), y.astype(">i4"), WEIGHT.astype(">f8")),
    "objects": lambda _: (X.astype(object), y, WEIGHT.astype(object)),
    "memory map": lambda f: [np.load(f / f"{n}.npy", "r") for n in ("X", "y", "weight")],
    "pandas": lambda _: columns_of(TABLE.set_index(TABLE.index[::-1])),
    "pandas, nullable": lambda _: columns_of(TABLE.convert_dtypes()),
    "pandas, Arrow": lambda _: columns_of(TABLE.convert_dtypes(dtype_backend="pyarrow")),
    "CSC": lambda _: (sp.csc_matrix(X), y, WEIGHT),
    "CSR, repeated entries": lambda _: (with_repeated_entries(), y, WEIGHT),
    "array, lazy labels": lambda _: (X, da.from_array(y, 70), da.from_array(WEIGHT, 99)),
    "Dask, labels in memory": lambda _: (da.from_array(X, 130), y, WEIGHT.tolist()),
    "Dask, chunked differently": lambda _: (
        da.from_array(X, (130, 3)),
        da.from_array(y, 77),
        da.from_array(WEIGHT, 600),
    ),
    "Dask, empty chunks": lambda _: (
        da.from_array(X, (RAGGED, 4)),
        da.from_array(y, (RAGGED[::-1],)),
        WEIGHT,
    ),
    "Dask, unknown lengths": lambda _: (
        of_unknown_length(X, 301),
        of_unknown_length(y, 455),
        of_unknown_length(WEIGHT, 301),
    ),
    "Dask, slices of one array": lambda _: slices_of_one_array(),
    "Dask, sparse arrays": lambda _: (sparse_blocks(sp.csr_array, (RAGGED, 4)), y, WEIGHT),
    "Dask, sparse column blocks": lambda _: (sparse_blocks(sp.csr_matrix, (250, 2)), y, WEIGHT),
    "frame from Parquet": lambda f: columns_of(parquet(f)),
    "frame from Parquet, as arrays": lambda f: [c.to_dask_array() for c in columns_of(parquet(f))],
    "frame from Parquet, derived labels": lambda f: (
        (frame := parquet(f))[FEATURES] * 1,
        frame.text.str.len().astype(int) - 1,
        parquet(f).weight,
    ),
    "frame from Parquet, read apart": lambda f: (
        parquet(f, columns=FEATURES),
        parquet(f, columns=["label"]).label,
        parquet(f, columns=["weight"]).weight,
    ),
    "frame from Parquet, mapped": lambda f: (
        (frame := parquet(f)).map_partitions(lambda table: table[FEATURES]),
        frame.label,
        frame.weight,
    ),
    "frame from CSV": lambda f: columns_of(dd.read_csv(str(f / "*.csv"))),
    "frame, empty partitions": lambda _: columns_of(with_empty_partitions()),
    "frame, repeated index": lambda _: columns_of(
        dd.from_pandas(TABLE.set_index(TABLE.index // 50), npartitions=4)
    ),
    "frame, labels of another origin": lambda f: (
        parquet(f)[FEATURES],
        dd.from_pandas(TABLE.label.set_axis(TABLE.index[::-1]), npartitions=7, sort=False),
        WEIGHT,
    ),
    "array, labels from a frame": lambda f: (
        da.from_array(X, 250),
        with_empty_partitions().label,
        parquet(f).weight,
    ),
    "Parquet files": lambda f: files(f, "*.parquet"),
    "CSV files": lambda f: files(f, "*.csv"),
    ".npy files": lambda f: (rs.read(f / "X.npy", f / "y.npy", weight=f / "weight.npy"),),
}


def assert_same_model(arguments, expected):
    model = estimator().fit(*arguments)
    oracles.assert_proved(model, X, y, WEIGHT)
    oracles.assert_same_objective(model, expected)
    decisions = np.asarray(
        model.set_params(decision_function_shape="ovo").decision_function(arguments[0])
    )
    np.testing.assert_allclose(decisions, oracles.decisions(model, X), atol=1e-4)
    correct = np.asarray(model.predict(arguments[0])) == y
    assert model.score(*arguments) == pytest.approx(np.average(correct, weights=WEIGHT))


@pytest.mark.parametrize("form", FORMS)
def test_on_threads(form, folder, expected):
    assert_same_model(FORMS[form](folder), expected)


@pytest.mark.parametrize(
    "form",
    [
        "pandas",
        "Dask, unknown lengths",
        "Dask, sparse arrays",
        "frame from Parquet",
        "frame, labels of another origin",
        "Parquet files",
        "CSV files",
    ],
)
def test_on_a_cluster(form, folder, expected, client):
    assert_same_model(FORMS[form](folder), expected)


def test_libsvm_files(folder):
    oracles.assert_exact(estimator().fit(rs.read(folder / "*.svm")), X, y)


def test_libsvm_files_on_a_cluster(folder, client):
    model = estimator().fit(rs.read(folder / "*.svm"))
    oracles.assert_exact(model, X, y)
    predicted = model.predict(rs.read(folder / "*.svm")).compute()
    np.testing.assert_array_equal(predicted, model.predict(X))


@pytest.mark.parametrize(
    "form",
    [
        lambda _: (da.from_array(X, 130), TEXT),
        lambda _: (da.from_array(X, 130), TEXT.astype(str)),
        lambda _: (da.from_array(X, 130), TABLE.text.astype("category")),
        lambda _: (da.from_array(X, (RAGGED, 4)), da.from_array(TEXT, 77)),
        lambda _: (da.from_array(X, 250), with_empty_partitions().text),
        lambda f: (parquet(f)[FEATURES], parquet(f).text),
        lambda f: (parquet(f)[FEATURES], parquet(f).text.astype("category")),
        lambda f: (rs.read(f / "*.csv", target="text", columns=FEATURES),),
    ],
)
def test_text_labels_beside_lazy_rows(form, folder):
    arguments = form(folder)
    model = estimator().fit(*arguments)
    oracles.assert_proved(model, X, TEXT)
    assert (model.predict(arguments[0]).compute() == TEXT).mean() == model.score(*arguments)


@pytest.mark.parametrize(
    "form",
    [
        lambda _: (da.from_array(X, 100), da.from_array(y[:-1], 100)),
        lambda _: (of_unknown_length(X, 200), of_unknown_length(y[:-1], 200)),
        lambda _: (da.from_array(X, 100), y, da.from_array(WEIGHT[1:], 100)),
        lambda f: (parquet(f)[FEATURES], dd.from_pandas(TABLE.label[1:], npartitions=10)),
        lambda f: (parquet(f).query("a > -1")[FEATURES], parquet(f).label),
        lambda f: ((frame := parquet(f))[frame.a > -1][FEATURES], frame.label),
        lambda f: ((frame := parquet(f))[FEATURES], frame.label[frame.a > -1]),
    ],
)
def test_unequal_lengths_raise(form, folder):
    with pytest.raises(ValueError, match=r"X has \d+ rows"):
        estimator().fit(*form(folder))


@pytest.mark.parametrize("form", ["pandas", "Dask, unknown lengths", "frame from Parquet"])
def test_one_weight_for_all_rows(form, folder):
    model = estimator().fit(*FORMS[form](folder)[:2], 2.5)
    oracles.assert_proved(model, X, y, np.full(len(y), 2.5))


def test_an_arrow_frame_in_a_process_that_has_not_imported_distributed(tmp_path):
    dd.from_pandas(TABLE, npartitions=10).to_parquet(tmp_path)
    script = f"""
import dask.dataframe as dd, numpy as np
from reduce_svm.dataset.inputs import as_dataset
frame = dd.read_parquet({str(tmp_path)!r}, filesystem="arrow")
print(as_dataset(frame[["a"]] * 2, np.ones(600)).n_rows)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "600", done.stderr


def test_no_rows_at_all():
    frame = dd.from_pandas(TABLE, npartitions=3)
    frame = frame[frame.label > 5]
    with pytest.raises(ValueError, match="no rows"):
        estimator().fit(frame[FEATURES], frame.label)
    assert estimator().fit(TABLE[FEATURES], y).predict(frame[FEATURES]).compute().shape == (0,)


def test_labels_beside_a_dataset_are_refused(folder):
    with pytest.raises(ValueError, match="carries its own labels"):
        estimator().fit(*files(folder, "*.csv"), y)


@pytest.mark.parametrize("changing", ["features", "labels"])
def test_data_that_changes_between_passes_is_refused(changing):
    rng = np.random.default_rng(0)
    noisy = da.from_delayed(dask.delayed(lambda: X + rng.normal(size=X.shape))(), X.shape, float)
    renamed = da.from_delayed(dask.delayed(lambda: y * rng.integers(1, 1000))(), y.shape, int)
    with pytest.raises(ValueError, match="changed between two passes"):
        estimator().fit(*((noisy, y) if changing == "features" else (da.from_array(X), renamed)))


@pytest.mark.parametrize("method", ["predict", "decision_function"])
@pytest.mark.parametrize(
    "form", ["Dask, unknown lengths", "Dask, empty chunks", "frame from Parquet", "CSV files"]
)
def test_lazy_predictions_compute_nothing_until_asked(form, method, folder):
    arguments, graphs = FORMS[form](folder), []
    model = estimator().fit(*arguments)
    with Callback(start=graphs.append):
        lazy = getattr(model, method)(arguments[0])
        assert isinstance(lazy, da.Array) and not graphs
        found = lazy.compute()
    assert len(graphs) == 1
    assert (found.dtype, found.shape[1:]) == (lazy.dtype, lazy.shape[1:])


def test_lazy_predictions_open_no_file_until_asked(tmp_path):
    path = tmp_path / "rows.svm"
    dump_svmlight_file(X, y, str(path))
    data = rs.read(path)
    model = estimator().fit(data)
    hidden = path.rename(tmp_path / "hidden")
    lazy = model.predict(data)
    hidden.rename(path)
    np.testing.assert_array_equal(lazy.compute(), model.predict(X))


def test_the_report_counts_every_read():
    reads = []

    def read():
        reads.append(None)
        return X

    model = estimator().fit(da.from_delayed(dask.delayed(read)(), X.shape, float), y)
    assert len(reads) == model.report_.n_passes
