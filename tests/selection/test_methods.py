"""Each selector against its own oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

import reduce_svm as rs
from reduce_svm.dataset.block import Block
from reduce_svm.selection import cascade
from reduce_svm.selection.fisher import discriminant
from reduce_svm.selection.shortlist import Shortlist
from tests.samples import blobs, checkerboard

quick = settings(max_examples=25, deadline=None, derandomize=True)


def kept_rows(selector, X, y):
    selector.fit_resample(X, y)
    return selector.sample_indices_


class Watched:
    """Keeps what the selector learned."""

    def learn(self, source):
        type(self).learned = super().learn(source)
        return self.learned


class WatchedSampling(Watched, rs.TreeDirectedSampling):
    pass


@quick
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 99))
def test_a_shortlist_keeps_the_lowest_scores_then_the_earliest_rows(seed, quota, cut):
    rng = np.random.default_rng(seed)
    group, score = rng.integers(4, size=100), rng.integers(6, size=100).astype(float)
    block = Block(np.zeros((100, 1)), rows=np.arange(100))
    parts = [
        Shortlist.of(block.take(s), group[s], score[s], quota) for s in (np.s_[:cut], np.s_[cut:])
    ]
    best = [sorted(np.flatnonzero(group == g), key=score.__getitem__)[:quota] for g in range(4)]
    assert Shortlist.join(parts).block.rows.tolist() == sorted(np.concatenate(best))


@quick
@given(st.integers(0, 10**6), st.integers(1, 12))
def test_the_outline_holds_the_convex_hull_and_is_it_with_all_neighbours(seed, n_neighbors):
    X, y = blobs(200, d=2, seed=seed)
    classes = [np.flatnonzero(y == label) for label in (0, 1)]
    corners = {int(i) for rows in classes for i in rows[ConvexHull(X[rows]).vertices]}
    hull = rs.ConvexConcaveHull(200, n_tiles=1, grid=1 << 20)
    assert set(kept_rows(hull, X, y)) == corners
    assert set(kept_rows(hull.set_params(n_neighbors=n_neighbors), X, y)) >= corners


def test_the_outline_enters_a_hollow():
    X = np.random.default_rng(0).random((6000, 2))
    y = (np.hypot(X[:, 0] - 0.5, X[:, 1] - 1) < 0.3).astype(int)
    rows = kept_rows(rs.ConvexConcaveHull(n_tiles=1), X, y)
    outside = X[rows[y[rows] == 0]]
    assert (np.hypot(outside[:, 0] - 0.5, outside[:, 1] - 0.7) < 0.1).sum() >= 3
    assert len(rows) < 600


def test_a_hard_margin_needs_only_the_outlines():
    X, y = blobs(1500, d=2, spread=0.3)
    kept = rs.ConvexConcaveHull(grid=1 << 20).fit_resample(X, y)
    whole, reduced = (SVC(kernel="linear", C=1e6, tol=1e-7).fit(*data) for data in ((X, y), kept))
    np.testing.assert_allclose(reduced.coef_, whole.coef_, rtol=1e-3)


def test_fishers_direction_is_the_discriminants():
    X, y = blobs(300, d=5)
    X = X @ np.random.default_rng(0).normal(size=(5, 5))
    ours, theirs = (
        discriminant(X[y == 1], X[y == 0]),
        LinearDiscriminantAnalysis().fit(X, y).coef_[0],
    )
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 1 - 1e-6


def test_fishers_direction_with_more_features_than_rows():
    X, y = blobs(20, d=50)
    means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    scatter = (X - means[y]).T @ (X - means[y])
    expected = np.linalg.solve(
        scatter + 1e-6 * np.trace(scatter) / 50 * np.eye(50), means[1] - means[0]
    )
    np.testing.assert_allclose(discriminant(X[y == 1], X[y == 0]), expected, rtol=1e-5)


def test_the_rows_nearest_a_single_threshold_face_each_other():
    X = np.random.default_rng(0).permutation(1000)[:, None] + 1.7e9
    rows = kept_rows(rs.FisherTreeFilter(0.1), X, X[:, 0] >= 1.7e9 + 400)
    assert sorted(X[rows, 0] - 1.7e9) == list(range(360, 460))


def test_each_row_lies_in_its_leafs_box_alone():
    X, y = checkerboard(2000, noise=0.05)
    WatchedSampling().fit_resample(X, y)
    leaves = WatchedSampling.learned.leaves
    (low, high), shifted = leaves.boxes(), leaves.framed(X)[:, None]
    inside = ((low < shifted) & (shifted <= high)).all(axis=2)
    np.testing.assert_array_equal(inside, np.eye(len(leaves), dtype=bool)[leaves.of(X)])


@pytest.mark.parametrize("n_rows", [2_000, 40_000])
@pytest.mark.parametrize("fraction", [0.03, 0.15, 1.0])
def test_each_leaf_gives_exactly_its_share(n_rows, fraction):
    X, y = checkerboard(n_rows, noise=0.05)
    rows = kept_rows(WatchedSampling(fraction), X, y)
    leaf = WatchedSampling.learned.leaves.of(X)
    expected = np.ceil(np.round(fraction * np.bincount(leaf), 9))
    np.testing.assert_array_equal(np.bincount(leaf[rows]), expected)


def test_draws_lean_to_the_rim_by_their_weights():
    side = np.linspace(0, 1, 7)
    X, y = np.concatenate([side, side + 5])[:, None], np.repeat([0, 1], 7)
    draws = [kept_rows(rs.TreeDirectedSampling(0.1, 7, seed), X, y) % 7 for seed in range(400)]
    weights = 1 - np.exp(-(((side - side.mean()) / side.std()) ** 2) / 2)
    frequencies = np.bincount(np.concatenate(draws), minlength=7) / 800
    np.testing.assert_allclose(frequencies, weights / weights.sum(), atol=0.05)


def test_the_cascade_solves_few_rows_that_it_would_drop(monkeypatch):
    sizes, solve = [], cascade.solve_pool
    monkeypatch.setattr(cascade, "solve_pool", lambda *a: sizes.append(len(a[1])) or solve(*a))
    X, y = blobs(16_384, spread=9)
    assert 256 <= len(kept_rows(rs.CascadeSelection(max_rows=256), X, y)) <= 258
    assert max(sizes[1:]) < 800  # the first is the sample's


@pytest.mark.parametrize("classes", [2, 3])
def test_the_cascade_converges_to_the_full_svm(classes):
    X, y = blobs(3000, d=2, classes=classes, spread=0.6)
    order = np.argsort(y)
    X, y, parameters = X[order], y[order], {"C": 2.0, "gamma": 0.7}
    whole, scores = SVC(**parameters, tol=1e-6).fit(X, y), []
    for n_passes in (1, 6):
        kept = rs.CascadeSelection(100, n_passes=n_passes, **parameters).fit_resample(X, y)
        reduced = SVC(**parameters, tol=1e-6, decision_function_shape="ovo").fit(*kept)
        scores.append(np.abs(reduced.dual_coef_).sum())
    assert len(kept[0]) < 1.1 * len(whole.support_)
    assert scores[1] == pytest.approx(np.abs(whole.dual_coef_).sum(), rel=1e-3)
    whole.set_params(decision_function_shape="ovo")
    np.testing.assert_allclose(reduced.decision_function(X), whole.decision_function(X), atol=0.02)
