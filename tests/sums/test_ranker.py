import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import erfc
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

from reduce_svm.dataset.block import Block
from reduce_svm.sums import WMWRanker
from reduce_svm.sums.erfc import Slab
from reduce_svm.sums.ranking import RankingProblem
from tests.samples import blobs

C = 3**0.5 / (np.pi * 2**0.5)
X, Y = blobs(300, classes=4)
WEIGHT = np.random.default_rng(0).exponential(size=300)


def pairs_of(y, weight):
    return (y[:, None] > y) * np.outer(weight, weight)


def direct_cost(coef, X, pairs, alpha=1.0):
    """And its gradient, from every pair."""
    z = (X @ coef)[:, None] - X @ coef
    costs = np.exp(-((C * z) ** 2)) / (2 * C * np.pi**0.5) - z * erfc(C * z) / 2
    pulls = pairs * erfc(C * z) / 2
    gradient = (pulls.sum(axis=0) - pulls.sum(axis=1)) @ X + alpha * coef
    return ((pairs * costs).sum() + alpha * coef @ coef / 2) / pairs.sum(), gradient / pairs.sum()


def direct_optimum(X, pairs, alpha=1.0):
    return minimize(direct_cost, np.zeros(X.shape[1]), (X, pairs, alpha), jac=True, tol=1e-9).x


def direct_statistic(scores, pairs):
    return (pairs * (1 + np.sign(scores[:, None] - scores))).sum() / (2 * pairs.sum())


@settings(max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([0, 1e-2, 1, 30, 1e6]), st.integers(2, 60))
def test_the_sums_equal_those_over_every_pair(seed, scale, n):
    coef, y = scale * np.random.default_rng(seed).normal(size=4), np.arange(n) % 11
    pairs, slab = pairs_of(y, WEIGHT[:n]), Slab(Block(X[:n], y, WEIGHT[:n]), 11)
    problem = RankingProblem(np.tri(11, k=-1), pairs.sum(), *np.ones((3, 4)), 1e-9, 1, 1)
    found = problem.cost(lambda each, _: each(slab), coef)
    for value, exact in zip(found, direct_cost(coef, X[:n], pairs, 1e-9), strict=True):
        np.testing.assert_allclose(value, exact, rtol=1e-9, atol=2e-6)


@pytest.mark.parametrize("layout", [sp.csr_array, lambda X: da.from_array(X, 110)])
def test_reaches_the_optimum(layout, streamed):
    model, pairs = WMWRanker(alpha=500).fit(layout(X), Y, WEIGHT), pairs_of(Y, WEIGHT)
    np.testing.assert_allclose(model.coef_, direct_optimum(X, pairs, 500), atol=1e-3)
    expected = direct_statistic(X @ model.coef_, pairs)
    assert model.converged_ and model.score(layout(X), Y, WEIGHT) == pytest.approx(expected)


def test_two_groups_give_the_area_under_the_curve_with_ties():
    rows, y = X.round()[:, :2], Y >= 2
    model = WMWRanker().fit(rows, y)
    assert model.score(rows, y) == pytest.approx(roc_auc_score(y, model.predict(rows)))


def test_preferences_choose_the_pairs():
    labels = np.array(["poor", "odd", "good", "best"])[Y]
    model = WMWRanker(preferences=[("best", "poor"), ("good", "poor")]).fit(X, labels)
    pairs = np.outer(Y >= 2, Y == 0)
    np.testing.assert_allclose(model.coef_, direct_optimum(X, pairs), atol=2e-3)
    assert model.score(X, labels) == pytest.approx(direct_statistic(model.predict(X), pairs))


def test_preferences_may_be_fractions_and_an_absent_label_is_reported():
    with pytest.warns(UserWarning, match=r"labels \[7.5\]"):
        model = WMWRanker(preferences=[(1.5, 0.5), (7.5, 0.5)]).fit(X, Y / 2)
    np.testing.assert_array_equal(model.coef_, WMWRanker(preferences=[(3, 1)]).fit(X, Y).coef_)


@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
def test_rounding_leaves_a_target_in_its_group(types):
    fitted, scored = (np.array([0, 0.1, 0.7, 0.9], dtype)[Y] for dtype in types)
    assert WMWRanker().fit(X, fitted).score(X, scored) == WMWRanker().fit(X, Y).score(X, Y)


def test_neighbouring_floats_are_different_groups():
    np.testing.assert_array_equal(*(WMWRanker().fit(X, y).coef_ for y in (Y, 2.0**52 + Y)))


def test_continuous_targets_are_cut_into_quantiles():
    y = X[:, 0] + WEIGHT - 1
    model = WMWRanker(n_groups=5).fit(da.from_array(X, 70), y)
    np.testing.assert_array_equal(model.groups_, np.sort(y)[::60])
    np.testing.assert_allclose(model.coef_, WMWRanker().fit(X, y.argsort().argsort() // 60).coef_)
    mostly_zero = np.maximum(y, np.quantile(y, 0.95))
    assert len(WMWRanker(n_groups=2).fit(X, mostly_zero).groups_) == 2


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_offsets_scales_and_constant_columns_change_nothing(layout):
    moved = layout(np.column_stack([X * [1, 1e6, 1e3, 1] + [1.7e9, 0, 0, 0], np.full(300, 0.1)]))
    plain, model = (WMWRanker(alpha=1e-6).fit(rows, Y) for rows in (X, moved))
    np.testing.assert_allclose(model.predict(moved), plain.predict(X), atol=5e-3)


def test_separable_rows():
    assert WMWRanker().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.999


@pytest.mark.parametrize("against", [0, 1])
def test_an_outlier_does_not_hide_its_column(against):
    """The first outlier agrees with the other rows. If the second does not, it rules its column."""
    y = (X @ [2, 1, 1, 0] + WEIGHT > 1).astype(int)
    model = WMWRanker().fit(np.vstack([X, 1e7 * np.eye(4)[:2]]), [*y, 1, 1 - against])
    expected = direct_optimum(X * [1, 1 - against, 1, 1], pairs_of(y, np.ones(300)))
    np.testing.assert_allclose(model.coef_, expected, atol=0.05 if not against else 0.5)


def test_falling_short_is_reported():
    with pytest.warns(ConvergenceWarning, match="After 1 steps"):
        assert not WMWRanker(max_iter=1).fit(X, Y).converged_


def test_on_workers(client, streamed):
    rows = da.from_array(X, (150, 4))
    model = WMWRanker(tol=1e-3).fit(rows, Y)
    np.testing.assert_allclose(model.coef_, direct_optimum(X, pairs_of(Y, np.ones(300))), atol=1e-2)
    assert model.score(rows, Y) == pytest.approx(model.score(X, Y))
