"""Passes see each row once and in order, however the rows are cut."""

from itertools import chain

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import kstest

from reduce_svm.dataset.hashing import random_keys, row_hashes
from reduce_svm.dataset.inputs import as_dataset
from reduce_svm.dataset.numeric import numeric
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import fold, stream
from reduce_svm.sampling.survey import SamplePlan, survey
from tests.samples import blobs, sparse_rows, with_int64_indices

X, y = blobs(1000, classes=3)


@pytest.fixture(params=[(1000, 1 << 20), (1000, 400), (37, 1 << 20), (301, 1000)], ids=str)
def cut(request):
    """An engine and a dataset, for some rows a piece and some bytes a block."""
    with open_engine(None) as engine:
        rows, engine.block_bytes = request.param
        yield engine, numeric(as_dataset(da.from_array(X + 1e6, (rows, 4)), y))


def test_a_fold_merges_in_row_order(cut):
    rows = fold(*cut, "rows", lambda block: block.rows.tolist(), lambda parts: [*chain(*parts)])
    assert rows == list(range(len(y)))


def test_a_stream_keeps_row_order(cut):
    np.testing.assert_array_equal(np.concatenate([*stream(*cut, "y", lambda block: block.y)]), y)


def test_the_survey_counts_and_samples_all_rows(cut):
    found = survey(*cut, SamplePlan(seed=3, share=0.05, floor=20, floor_bytes=np.inf))
    np.testing.assert_array_equal(found.counts, np.bincount(y))
    assert found.variance == pytest.approx(X.var(), rel=1e-8)
    keys = random_keys(3, np.arange(len(y)))
    floors = np.array([np.sort(keys[y == code])[19] for code in range(3)])
    sampled = np.flatnonzero((keys < 0.05) | (keys <= floors[y]))
    np.testing.assert_array_equal(found.sample.rows, sampled)
    np.testing.assert_array_equal(found.sample.y, y[sampled])


def test_keys_are_uniform_and_depend_on_seed_and_row_alone():
    rows = np.arange(20_000) + 2**33
    keys = random_keys(0, rows)
    assert kstest(keys, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(keys, random_keys(1, rows))[0, 1]) < 0.03
    np.testing.assert_array_equal(random_keys(0, rows[::-7]), keys[::-7])


def test_hashes_identify_values_and_class_in_any_layout():
    rows, codes = sparse_rows(50)
    rows = rows.astype(np.float32)
    hashes = row_hashes(rows, codes)
    for same in (rows.toarray(), rows.astype(np.float64), with_int64_indices(rows)):
        np.testing.assert_array_equal(row_hashes(same, codes), hashes)
    assert len(set(hashes)) == 50
    assert (row_hashes(rows, 1 - codes) != hashes).all()
    assert (row_hashes(sp.csr_array(rows.toarray()[:, ::-1]), codes) != hashes)[1:].all()
