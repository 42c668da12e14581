"""Selectors and recoveries against brute force, as a fit calls them."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import reduce_svm as rs
from reduce_svm.execution.steps import complete
from reduce_svm.selection.meb import ball_centres
from reduce_svm.selection.recovery import Recovery
from tests import oracles
from tests.samples import blobs, checkerboard

X, y = checkerboard(1500)
SELECTORS = [rs.RandomSelection(80), rs.MEBClustering(60)]
RECOVERIES = [rs.MarginRecovery(), rs.ClusterRecovery(), rs.NeighborRecovery(7)]
every_selector = pytest.mark.parametrize("selector", SELECTORS, ids=str)
every_recovery = pytest.mark.parametrize("recovery", RECOVERIES, ids=str)


class Watched(Recovery):
    """Keeps what stage 1 handed to a recovery, and what came back."""

    def __init__(self, inner, limit=None):
        self.inner, self.limit = inner, limit

    def recover(self, source, first, limit):
        found = complete(source.engine, self.inner.recover(source, first, self.limit or limit))
        self.selected_, self.first_ = first.selection.block, first
        self.rows_, self.member_ = found.block.rows, found.member
        return found


def watch(selector, recovery=RECOVERIES[0], data=(X, y), limit=None, seed=0):
    watched = Watched(recovery, limit)
    parts = {"selector": selector, "recovery": watched, "random_state": seed}
    rs.TwoStageSVC(C=100, gamma=20, finish="none", **parts).fit(*data)
    return watched


def test_a_random_sample_has_the_classes_shares():
    labels = np.repeat([0, 1, 2], [1199, 300, 1])
    selected = watch(rs.RandomSelection(100), data=(X, labels)).selected_
    assert np.bincount(selected.y).tolist() == [80, 20, 1]
    assert len(set(selected.rows)) == 101
    np.testing.assert_array_equal(selected.X, X[selected.rows])
    np.testing.assert_array_equal(selected.y, labels[selected.rows])


@every_selector
def test_the_seed_decides_the_selection(selector):
    first, again, other = (watch(selector, seed=seed).selected_.X for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@every_selector
def test_rows_without_weight_are_never_used(selector):
    watched = watch(selector, rs.NeighborRecovery(), (X, y, X[:, 0] < 0.7))
    assert watched.selected_.X[:, 0].max() < 0.7 and X[watched.rows_, 0].max() < 0.7


def test_one_ball_for_each_class_in_each_cluster():
    selection = watch(rs.MEBClustering(60)).first_.selection
    assert len(selection.seeds) == 60 and not cdist(selection.seeds, X).min(axis=1).any()
    cluster = cdist(X, selection.seeds).argmin(axis=1)
    groups = list(zip(selection.cluster, selection.block.y, strict=True))
    assert sorted(groups) == sorted(set(zip(cluster, y, strict=True)))
    for (number, code), centre in zip(groups, selection.block.X, strict=True):
        members = X[(cluster == number) & (y == code)]
        # Jung's theorem bounds the least radius in the plane.
        least = cdist(members, members).max() / 3**0.5
        assert cdist([centre], members).max() <= 1.2 * least + 1e-12


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_ball_centres_are_near_the_least_radius(layout):
    rng = np.random.default_rng(0)
    # Two opposite rows fix each ball, and the crowd at one side would pull a mean away.
    ball = np.vstack([[1, 0, 0], [-1, 0, 0], rng.normal([0, 0.7, 0], 0.04, (50, 3))])
    groups, order = [ball, 3 * ball + 10, ball[:1]], rng.permutation(105)
    group = np.repeat([0, 1, 2], [52, 52, 1])
    centres = oracles.dense(ball_centres(layout(np.vstack(groups)[order]), group[order]))
    for centre, members, least in zip(centres, groups, (1, 3, 0), strict=True):
        assert cdist([centre], members).max() <= 1.2 * least + 1e-12


@every_recovery
@pytest.mark.parametrize("selector", [rs.RandomSelection, rs.MEBClustering])
def test_selecting_every_row_gives_the_full_svm(selector, recovery):
    rows, labels = blobs(200, classes=3)
    model = rs.TwoStageSVC(selector=selector(200), recovery=recovery, finish="none")
    oracles.assert_same_objective(model.fit(rows, labels), oracles.reference(model, rows, labels))


@every_selector
@pytest.mark.parametrize("margin", [1.1, 2])
def test_the_margin_band(selector, margin):
    watched = watch(selector, rs.MarginRecovery(margin))
    model = watched.first_.model
    kernel = oracles.kernel_matrix(X, model.support.X, "rbf", 20)
    margins = (1 - 2 * y) * (kernel @ model.coef[:, 0] + model.bias[0])
    recovered = np.isin(np.arange(len(y)), watched.rows_)
    assert margins[recovered].max() <= margin + 1e-3 and margins[~recovered].min() > margin - 1e-3


@pytest.mark.parametrize("labels", [y, (3 * X[:, 0]).astype(int)], ids=["2", "3"])
def test_rows_follow_the_nearest_sampled_row_of_their_class(labels):
    watched = watch(rs.RandomSelection(80), rs.ClusterRecovery(), (X, labels))
    selected, supports = watched.selected_, watched.first_.supports
    distances = np.where(labels[:, None] == selected.y, cdist(X, selected.X), np.inf)
    wanted = supports[distances.argmin(axis=1)]
    np.testing.assert_array_equal(watched.rows_, np.flatnonzero(wanted.any(axis=1)))
    np.testing.assert_array_equal(watched.member_, wanted[watched.rows_])
    support = watched.first_.model.support.rows
    assert set(support) == set(selected.rows[supports.any(axis=1)]) <= set(watched.rows_)


def test_mixed_clusters_and_those_of_support_vectors_are_reopened():
    watched = watch(rs.MEBClustering(150), rs.ClusterRecovery())
    seeds, support = watched.first_.selection.seeds, watched.first_.model.support.X
    cluster = cdist(X, seeds).argmin(axis=1)
    mixed = np.intersect1d(cluster[y == 0], cluster[y == 1])
    reopened = np.union1d(mixed, cdist(support, seeds).argmin(axis=1))
    assert len(mixed) < len(reopened) < 150
    np.testing.assert_array_equal(watched.rows_, np.flatnonzero(np.isin(cluster, reopened)))


@every_selector
def test_the_nearest_rows_of_each_support_vector(selector):
    watched = watch(selector, rs.NeighborRecovery(7))
    nearest = cdist(watched.first_.model.support.X, X).argsort(axis=1)[:, :7]
    np.testing.assert_array_equal(watched.rows_, np.unique(nearest))


@every_selector
@every_recovery
@pytest.mark.parametrize("limit", [None, 100])
@pytest.mark.parametrize("rows", [X, np.round(X * 16) / 16], ids=["distinct", "ties"])
def test_partitions_change_nothing(rows, limit, recovery, selector):
    order = np.argsort(y)
    rows, labels = rows[order], y[order]
    whole = watch(selector, recovery, (rows, labels), limit)
    chunks = ((0, 1, 399, 33, 500, 67, 500), 2)
    parted = watch(selector, recovery, (da.from_array(rows, chunks), labels), limit)
    np.testing.assert_array_equal(parted.selected_.X, whole.selected_.X)
    np.testing.assert_array_equal(parted.selected_.rows, whole.selected_.rows)
    np.testing.assert_array_equal(parted.rows_, whole.rows_)
    assert len(whole.rows_) <= (limit or len(y))


@every_selector
@every_recovery
def test_a_cluster_changes_nothing(selector, recovery, client):
    with_client = watch(selector, recovery, (da.from_array(X, (400, 2)), y))
    with dask.config.set(scheduler="threads"):
        alone = watch(selector, recovery)
    np.testing.assert_array_equal(with_client.selected_.X, alone.selected_.X)
    np.testing.assert_array_equal(with_client.rows_, alone.rows_)
