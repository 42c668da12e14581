"""What every selector promises, whatever its method."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import reduce_svm as rs
from reduce_svm.dataset.block import Block
from reduce_svm.selection.chain import Chain
from tests import oracles
from tests.samples import blobs, checkerboard, sparse_rows


class NearestToMean(rs.Selector):
    """The example of docs/extending.md."""

    def learn(self, source):
        return source.draw(source.size).X.mean(axis=0)

    def summarise(self, mean, block):
        distances = ((block.X - mean) ** 2).sum(axis=1)
        return block.take(np.sort(np.argsort(distances)[:500]))


TAKE_SPARSE = [rs.RandomSelection(150), rs.MEBClustering(100), rs.CascadeSelection(128, 300)]
NEED_DENSE = [rs.ConvexConcaveHull(), rs.FisherTreeFilter(), rs.TreeDirectedSampling()]
CHAINS = [
    [rs.RandomSelection(800), rs.MEBClustering(60)],
    [rs.MEBClustering(400), rs.TreeDirectedSampling(0.5), rs.CascadeSelection(64)],
    [rs.ConvexConcaveHull(), rs.RandomSelection(100)],
]
every_selector = pytest.mark.parametrize("selector", TAKE_SPARSE + NEED_DENSE, ids=repr)
X, y = blobs(2500, d=3, classes=3, spread=0.7)


def resampled(selector, *data, **parameters):
    selector = clone(selector).set_params(**parameters)
    kept = selector.fit_resample(*data)
    return dask.compute(*kept, selector.sample_indices_, selector.sample_weight_)


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_allclose(oracles.dense(a), oracles.dense(b), rtol=1e-12, atol=1e-12)


@every_selector
def test_kept_rows_are_source_rows_with_their_labels_and_weights(selector):
    labels = np.array(["c", "a", "b"])[y]
    weight = np.random.default_rng(0).choice([0, 0.5, 2], len(y))
    kept, kept_labels, rows, kept_weight = resampled(selector, X, labels, weight)
    real = rows >= 0
    assert set(kept_labels) == {"a", "b", "c"}
    assert len(kept) < 0.75 * np.count_nonzero(weight)
    assert (np.diff(rows[real]) > 0).all()
    np.testing.assert_array_equal(kept[real], X[rows[real]])
    np.testing.assert_array_equal(kept_labels[real], labels[rows[real]])
    assert (weight[rows[real]] > 0).all()
    for label in "abc":
        own = kept_labels == label
        assert kept_weight[own].sum() == pytest.approx(weight[labels == label].sum())
        if real.all():
            factors = kept_weight[own] / weight[rows[own]]
            np.testing.assert_allclose(factors, factors[0])


@pytest.mark.parametrize(
    "selector",
    [rs.RandomSelection(), *TAKE_SPARSE, *NEED_DENSE, *map(Chain, CHAINS), NearestToMean()],
    ids=repr,
)
@pytest.mark.parametrize("lazy", [False, True])
def test_weights_restore_the_shares_of_the_classes(selector, lazy):
    rows = np.random.default_rng(0).normal(size=(8000, 2))
    labels = np.digitize(rows[:, 0], [-2, 1.65])
    weight = np.choose(labels, [0, 1, 3]) if lazy else None
    _, kept, _, kept_weight = resampled(
        selector, da.from_array(rows, (3000, 2)) if lazy else rows, labels, weight
    )
    np.testing.assert_allclose(np.bincount(kept, kept_weight), np.bincount(labels, weight))


@every_selector
@pytest.mark.parametrize("chunks", [97, (0, 1, 1400, 0, 1099)])
def test_partitions_and_sorted_classes_change_nothing(selector, chunks):
    order = np.argsort(y, kind="stable")
    weight = np.where(np.arange(len(y)) % 400 < 40, 0.0, 1.0)
    lazy = da.from_array(X[order], chunks=(chunks, 2)), da.from_array(y[order], chunks=500)
    assert_same(resampled(selector, *lazy, weight), resampled(selector, X[order], y[order], weight))


@every_selector
def test_workers_change_nothing(selector, client):
    found = resampled(selector, da.from_array(X, chunks=(600, -1)), y)
    with dask.config.set(scheduler="threads"):
        assert_same(found, resampled(selector, X, y))


@every_selector
def test_lazy_input_is_not_read_until_asked(selector):
    reads = []
    counted = da.from_array(X, chunks=(1250, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=X[:0]
    )
    selector = clone(selector)
    kept, labels = selector.fit_resample(counted, y)
    assert not reads
    assert len(kept.compute()) > 3
    before = len(reads)
    assert len(labels.compute()) == len(selector.sample_indices_.compute())
    assert len(reads) == before <= 4


@every_selector
def test_output_is_bounded_and_keeps_a_rare_class(selector):
    many, labels = blobs(60_000, d=5, spread=1.5)
    labels[[7, 59_000]] = 2
    selector = type(selector)()
    kept, kept_labels = selector.fit_resample(many, labels)
    assert len(kept) < 6_000
    assert set(kept_labels) == {0, 1, 2}


@every_selector
@pytest.mark.parametrize(
    "rows", [X[:, :1], np.ones((2500, 2)), X[:2], blobs(120, d=200)[0]], ids=np.shape
)
def test_any_number_of_features_and_rows(selector, rows):
    labels = np.arange(len(rows)) % 2
    kept, kept_labels = clone(selector).fit_resample(rows, labels)
    assert kept.shape[1] == rows.shape[1]
    assert set(kept_labels) == {0, 1}


@every_selector
def test_tables_come_back_as_tables(selector):
    labels = pd.Series(pd.Categorical.from_codes(y, ["z", "x", "y"]), name="kind")
    kept, kept_labels = clone(selector).fit_resample(pd.DataFrame(X, columns=list("abc")), labels)
    assert list(kept.columns) == ["a", "b", "c"]
    assert (kept_labels.name, kept_labels.dtype) == ("kind", labels.dtype)


@every_selector
def test_well_filled_sparse_rows_give_the_dense_result(selector):
    assert_same(resampled(selector, sp.csr_matrix(X), y), resampled(selector, X, y))


@pytest.mark.parametrize("selector", TAKE_SPARSE, ids=repr)
def test_sparse_rows_stay_sparse(selector):
    rows, labels = sparse_rows(600, d=2000, density=0.005)
    kept, _ = clone(selector).fit_resample(rows, labels)
    assert sp.issparse(kept) and kept.shape[1] == 2000


@pytest.mark.parametrize("selector", NEED_DENSE, ids=repr)
def test_a_selector_that_needs_dense_rows_says_so(selector):
    with pytest.raises(ValueError, match=f"{type(selector).__name__} cannot take sparse"):
        clone(selector).fit_resample(*sparse_rows(600, d=2000, density=0.005))


@pytest.mark.parametrize("selector", [*TAKE_SPARSE, rs.TreeDirectedSampling()], ids=repr)
def test_the_seed_decides(selector):
    many = blobs(6000, spread=1.5)
    first, again, other = (resampled(selector, *many, random_state=seed) for seed in (1, 1, 2))
    assert_same(first, again)
    assert not np.array_equal(first[0], other[0])


@every_selector
def test_bad_parameters_and_input_are_named(selector):
    for name in set(selector.get_params()):
        with pytest.raises((ValueError, TypeError), match=name):
            clone(selector).set_params(**{name: -1}).fit_resample(X, y)
    with pytest.raises(ValueError, match="two classes"):
        clone(selector).fit_resample(X, 0 * y)
    with pytest.raises(ValueError, match="NaN"):
        clone(selector).fit_resample(np.where(X > 2, np.nan, X), y)


@pytest.fixture(scope="module")
def reference():
    return oracles.reference(rs.TwoStageSVC(C=3, gamma=0.5).fit(X, y), X, y)


@pytest.mark.parametrize(
    "selector", [*TAKE_SPARSE, *NEED_DENSE, *CHAINS, NearestToMean()], ids=repr
)
@pytest.mark.parametrize(
    "recovery", [rs.MarginRecovery(), rs.ClusterRecovery(), rs.NeighborRecovery()], ids=repr
)
def test_every_selector_recovery_and_finish(selector, recovery, reference):
    model = rs.TwoStageSVC(C=3, gamma=0.5, selector=selector, recovery=recovery, max_support=60)
    oracles.assert_proved(model.fit(X, y), X, y)
    oracles.assert_same_objective(model, reference)
    best = model.score(X, y)
    assert model.set_params(finish="budget").fit(X, y).score(X, y) > best - 0.02
    model.set_params(finish="none").fit(X, y)
    assert not model.report_.exact
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])


def test_a_chain_passes_on_source_rows_and_reads_the_data_no_more_often():
    rows, labels = checkerboard(30_000)
    chain = [rs.RandomSelection(), rs.CascadeSelection()]
    chained = rs.TwoStageSVC(C=100, gamma=20, selector=chain, finish="none").fit(rows, labels)
    assert chained.report_.n_passes == 2
    assert chained.report_.stages[1].rows_out < 2_000
    assert chained.score(rows, labels) > 0.99


def test_models_with_any_selector_are_saved_and_pickled(tmp_path):
    model = rs.TwoStageSVC(selector=[*NEED_DENSE, *TAKE_SPARSE]).fit(X, y)
    rs.save(model, tmp_path / "model.rsvm")
    for copy in (rs.load(tmp_path / "model.rsvm"), pickle.loads(pickle.dumps(model))):
        assert repr(copy.selector) == repr(model.selector)
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


@pytest.mark.parametrize("selector", NEED_DENSE, ids=repr)
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**-200, 2.0**200])
def test_a_common_unit_of_the_features_changes_nothing(selector, unit):
    np.testing.assert_array_equal(resampled(selector, X * unit, y)[2], resampled(selector, X, y)[2])


@pytest.mark.parametrize("name", ["C", "gamma"])
def test_the_cascade_refuses_nan(name):
    with pytest.raises(ValueError, match=f"'{name}' parameter must be a positive number"):
        rs.CascadeSelection(**{name: np.nan}).fit_resample(X, y)


def test_the_cascades_parts_grow_with_the_classes():
    data = blobs(1300, classes=20, spread=0.3)
    assert_same(
        resampled(rs.CascadeSelection(), *data), resampled(rs.CascadeSelection(1280), *data)
    )


def test_lazy_selections_inside_a_pass_do_not_wait_for_its_threads():
    lazy, selector = da.from_array(X, chunks=(500, -1)), rs.RandomSelection(100)
    kept = da.concatenate([selector.fit_resample(lazy, y)[0] for _ in range(4)])
    encoder = rs.TableEncoder(n_jobs=2).fit(kept)
    expected = rs.TableEncoder().fit(np.vstack([selector.fit_resample(X, y)[0]] * 4))
    np.testing.assert_allclose(encoder.transform(X), expected.transform(X), atol=1e-5)


class FirstOfEachClass(rs.Selector):
    """Its summaries are dictionaries, not blocks."""

    def summarise(self, learned, block):
        return {c: block.take(np.flatnonzero(block.y == c)[:1]) for c in np.unique(block.y)}

    def merge(self, learned, summaries):
        return {c: row for summary in reversed(summaries) for c, row in summary.items()}

    def finish(self, learned, summary):
        return Block.join(list(summary.values()))


def test_a_selector_may_finish_with_a_block():
    selector = FirstOfEachClass()
    selector.fit_resample(da.from_array(X, chunks=(500, -1)), y)
    firsts = np.sort(np.unique(y, return_index=True)[1])
    np.testing.assert_array_equal(selector.sample_indices_.compute(), firsts)
    assert rs.TwoStageSVC(selector=selector).fit(X, y).report_.exact
