import gc
from operator import attrgetter

import dask.config
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import reduce_svm as rs
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import stream
from reduce_svm.sampling.splitting import splittable
from tests import oracles
from tests.samples import blobs

X, Y = blobs(300, 2, 3)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(y=Y)


def rows_of(data, block_bytes=1 << 20):
    with open_engine(1) as engine:
        engine.block_bytes = block_bytes
        rows = np.concatenate(list(stream(engine, data, "rows", lambda block: block.rows)))
    assert len(rows) == data.n_rows
    return rows


def write(table, folder, suffix, count=3):
    for i, rows in enumerate(np.array_split(np.arange(len(table)), count)):
        getattr(table.iloc[rows], f"to_{suffix}")(folder / f"{i}.{suffix}", index=False)
    return rs.read(folder / f"*.{suffix}", "y")


def test_every_class_is_spread_whatever_the_pieces(tmp_path):
    y = np.repeat(list("abcde"), [20_000, 100, 5, 2, 1])
    whole = splittable(as_dataset(np.zeros((len(y), 1)), y))
    train, test = map(rows_of, whole.split(0.2, 1))
    assert_array_equal(np.sort([*train, *test]), np.arange(len(y)))
    counts = [(y[test] == label).sum() for label in "abcde"]
    assert abs(counts[0] - 4_000) < 20
    assert counts[1:] == [20, 1, 1, 0]
    pieces = write(pd.DataFrame({"x": 0, "y": y}), tmp_path, "csv", 7)
    assert_array_equal(rows_of(pieces.split(0.2, 1)[1], 5_000), test)
    assert 0.1 < np.isin(rows_of(whole.split(0.2, 2)[1]), test).mean() < 0.3

    folds = [tuple(map(rows_of, pair)) for pair in whole.folds(5)]
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(len(y)))
    for train, test in folds:
        assert_array_equal(train, np.setdiff1d(np.arange(len(y)), test))
        assert [(y[test] == label).sum() for label in "bc"] == [20, 1]
        assert "d" in y[train]


@pytest.mark.parametrize("form", ["csv", "parquet", "libsvm"])
def test_parts_train_and_score_like_their_rows(tmp_path, form):
    dump_svmlight_file(X, Y, str(tmp_path / "a.svm"), zero_based=False)
    data = rs.read(tmp_path / "a.svm") if form == "libsvm" else write(TABLE, tmp_path, form)
    outer, _ = data.split(0.1)
    train, test = outer.folds(3)[1]
    seen, unseen = rows_of(train), rows_of(test)
    model = rs.TwoStageSVC(tol=1e-6, selector=rs.RandomSelection(30)).fit(train)
    oracle = oracles.reference(model, X[seen], Y[seen])
    oracles.assert_same_objective(model, oracle)
    assert (model.report_.n_rows, len(unseen)) == (180, 90)
    assert_allclose(model.gamma_, 1 / (2 * X[seen].var()))
    assert_array_equal(np.sort(model.support_), seen[np.sort(oracle.support_)])
    assert_array_equal(model.predict(test).compute(), oracle.predict(X[unseen]))
    assert model.score(test) == oracle.score(X[unseen], Y[unseen])


def test_a_long_piece_of_a_part_streams_each_row_once_on_a_cluster(client):
    _, test = splittable(as_dataset(X, Y)).split(0.2)
    with open_engine(None) as engine:
        engine.block_bytes = 100
        found = list(stream(engine, test, "rows", attrgetter("rows")))
    assert_array_equal(np.concatenate(found), rows_of(test))


def test_a_fit_with_the_same_seed_draws_other_keys():
    train, _ = splittable(as_dataset(X, Y)).split(0.5, 0)
    assert 0.4 < (random_keys(0, rows_of(train)) < 0.5).mean() < 0.6


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("dtype", ["Int64", "float", "boolean", "str"])
def test_rows_without_a_label_are_left_out_and_counted(tmp_path, suffix, dtype):
    known = (np.arange(300) >= 100) & (np.arange(300) % 7 > 0)  # the first file has none
    labels = pd.Series(Y > 0).astype(dtype)
    labels = labels.replace({"True": "yes", "False": "no"}) if dtype == "str" else labels
    data = write(TABLE.assign(y=labels.where(known)), tmp_path, suffix)
    model = rs.TwoStageSVC(tol=1e-6).fit(data)
    oracle = oracles.reference(model, X[known], np.array(labels[known].tolist()))
    assert_array_equal(model.classes_, oracle.classes_)
    assert (model.report_.n_rows, model.report_.n_unlabelled) == (known.sum(), (~known).sum())
    assert_array_equal(np.sort(model.support_), np.flatnonzero(known)[np.sort(oracle.support_)])
    assert_array_equal(model.predict(data).compute(), oracle.predict(X))
    assert model.score(data) == oracle.score(X[known], labels[known].tolist())
    assert sum(part.n_rows for part in data.split()) == known.sum()


def test_the_copy_of_text_lasts_as_long_as_the_parts(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set(temporary_directory=str(scratch)):
        _, test = write(TABLE, tmp_path, "csv").split()
        (tmp_path / "0.csv").unlink()
        assert len(rows_of(test)) == 75
        del _, test
        gc.collect()
    assert not list(scratch.iterdir())


def test_bad_requests(tmp_path):
    data = splittable(as_dataset(X[:4], [0, 0, 1, 1]))
    with pytest.raises(ValueError, match="test_size"):
        data.split(20)
    with pytest.raises(ValueError, match="too few"):
        data.folds(5)
    with pytest.raises(ValueError, match="None of the 300 rows has a label"):
        write(TABLE.assign(y=None), tmp_path, "csv").split()
