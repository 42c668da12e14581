"""A budget model minimises its documented objective, and "auto" follows its documented rule."""

from itertools import combinations

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import reduce_svm as rs
from reduce_svm.pipeline.route import sizes
from tests import oracles
from tests.samples import blobs, checkerboard, sparse_rows, waves


def budget(**parameters):
    return rs.TwoStageSVC(**{"finish": "budget", "max_support": 30, **parameters})


def objectives(model, X, y, weight=None):
    """For each pair: the model's objective, and the least that SciPy finds on the same centres."""
    X, centres, k = oracles.dense(X), oracles.dense(model.support_vectors_), len(model.classes_)
    assert_array_equal(centres, X[model.support_])
    kernel = (model.kernel, model.gamma_, model.degree, model.coef0)
    codes, sign = np.searchsorted(model.classes_, y), -1 if k == 2 else 1
    costs = model.C * model.class_weight_[codes] * (1 if weight is None else weight)
    coef, centre_codes = sign * oracles.dense(model.dual_coef_), codes[model.support_]
    for (a, b), bias in zip(combinations(range(k), 2), sign * model.intercept_, strict=True):
        rows, own = np.isin(codes, (a, b)), np.isin(centre_codes, (a, b))
        # In orthonormal coordinates, where the problem is well conditioned.
        values, axes = np.linalg.eigh(oracles.kernel_matrix(centres[own], centres[own], *kernel))
        roots, axes = (v[..., values > 1e-12 * values[-1]] for v in (abs(values) ** 0.5, axes))
        features = oracles.kernel_matrix(X[rows], centres[own], *kernel) @ axes / roots
        signs = np.where(codes[rows] == a, 1, -1)
        problem = (signs[:, None] * np.column_stack([features, np.ones(len(signs))]), costs[rows])
        found = np.where(centre_codes == a, coef[b - 1], coef[a])[own] @ axes * roots
        found = np.append(found, bias)
        best = minimize(objective, found, problem, "BFGS", jac=True)
        yield objective(found, *problem)[0], best.fun


def objective(point, signed_features, costs):
    m, w = signed_features @ point, np.append(point[:-1], 0)
    loss = np.select([m > 2, m > 0], [0, (2 - m) ** 2 / 4], 1 - m)
    slope = np.select([m > 2, m > 0], [0, m / 2 - 1], -1)
    return w @ w / 2 + costs @ loss, w + (costs * slope) @ signed_features


def assert_optimal(model, X, y, weight=None):
    report = model.report_
    assert (report.finish, report.exact, report.kkt_gap) == ("budget", False, None)
    assert len(set(model.support_)) == len(model.support_) <= model.max_support
    assert_allclose(*np.transpose([*objectives(model, X, y, weight)]), rtol=1e-4)


def rare_class():
    X, y = blobs(12_000)
    X[:2], y[:2] = X[:2] + 4, 2
    return X, y


def known(problem, n=20_000):
    return rs.synthetic.arrays(problem(n))[:2]


CASES = {
    "two classes": (lambda: blobs(20_000), {}),
    "five classes": (lambda: blobs(12_000, classes=5), {"max_support": 50}),
    "a centre a class": (lambda: blobs(900, classes=4), {"max_support": 4}),
    "rare class": (rare_class, {}),
    "rare class, balanced": (rare_class, {"class_weight": "balanced"}),
    "sparse": (lambda: sparse_rows(3000, classes=3), {}),
    "linear": (lambda: blobs(8000, classes=3), {"kernel": "linear"}),
    "poly": (lambda: blobs(8000), {"kernel": "poly", "coef0": 1}),
    "line": (lambda: known(rs.synthetic.line), {"C": 1e4, "gamma": 0.004}),
    "board": (lambda: known(rs.synthetic.checkerboard), {"C": 1e3, "gamma": 4, "max_support": 90}),
    "small C": (lambda: blobs(5000), {"C": 1e-5}),
    "two rows": (lambda: blobs(2), {}),
    "nine rows": (lambda: blobs(9, classes=3), {}),
    "equal rows": (lambda: (np.ones((50, 2)), np.arange(50) % 3 // 2), {}),
    "random": (lambda: blobs(5000), {"selector": rs.RandomSelection(20)}),
    "balls": (lambda: blobs(5000, classes=3), {"selector": rs.MEBClustering(40)}),
    "hull": (lambda: blobs(3000, d=2), {"selector": rs.ConvexConcaveHull()}),
    "Fisher": (lambda: blobs(3000), {"selector": rs.FisherTreeFilter()}),
    "tree": (lambda: blobs(3000), {"selector": rs.TreeDirectedSampling()}),
    "cascade": (lambda: blobs(3000), {"selector": rs.CascadeSelection()}),
    "chain": (lambda: blobs(3000), {"selector": [rs.RandomSelection(500), rs.MEBClustering(40)]}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_objective_is_minimised_in_few_passes(case):
    make, parameters = CASES[case]
    X, y = make()
    model = budget(**parameters).fit(X, y)
    assert_optimal(model, X, y)
    assert model.report_.n_passes <= 20
    assert sp.issparse(model.support_vectors_) == sp.issparse(X)


def test_steps_that_rounding_blocks_go_on_in_float64(monkeypatch):
    monkeypatch.setattr("reduce_svm.solver.reduced._HARMLESS_ERROR", np.inf)
    X, y = known(rs.synthetic.line, 5000)
    assert_optimal(budget(C=3e4, gamma=0.004).fit(X, y), X, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_weights_reach_every_pair(classes):
    X, y = blobs(10_000, classes=classes)
    weight = 10 ** np.random.default_rng(0).uniform(-2, 2, len(y)) * (X[:, 0] > -1)
    model = budget(class_weight={0: 3}).fit(X, y, weight)
    assert_optimal(model, X, y, weight)
    assert weight[model.support_].all()


@pytest.mark.parametrize("heavy", [[1e30], [1e9] * 10, 10.0 ** np.arange(4, 14)])
@pytest.mark.parametrize("kind", [rs.TwoStageSVC, rs.TwoStageSVR])
def test_enormous_weights_pin_their_rows_and_leave_the_rest_fitted(kind, heavy):
    X, y = waves(2000) if kind is rs.TwoStageSVR else blobs(2000, spread=1.5)
    weight, model = np.ones(len(y)), kind(finish="budget", max_support=60)
    weight[: len(heavy)] = heavy
    moderate = model.fit(X, y, np.minimum(weight, 1000)).score(X, y)
    assert model.fit(X, y, weight).score(X, y) > moderate - 0.02
    assert_allclose(model.predict(X[: len(heavy)]), y[: len(heavy)], atol=0.02)


def test_the_heavier_of_enormous_weights_still_wins():
    X, y = blobs(2000)
    X[:3], y[:3], weight = X[0], [0, 0, 1], np.ones(len(y))
    for label, weight[:3] in enumerate([(1e9, 1e9, 1.5e9), (1e9, 1e9, 3e9)]):
        assert budget().fit(X, y, weight).predict(X[:1]) == label


def test_a_small_C_leaves_large_weights_their_effect():
    X, y = blobs(2000)
    weight = np.where(np.arange(len(y)) < 10, 1e9, 1)
    assert_optimal(budget(C=1e-9).fit(X, y, weight), X, y, weight)


def test_arrays_files_and_a_cluster_give_the_same_model(tmp_path, idle_client):
    X, y = blobs(12_000, classes=3)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    for number, start in enumerate(range(0, len(y), 2500)):
        table[start : start + 2500].to_parquet(tmp_path / f"{number}.parquet")
    data = rs.read(tmp_path, target="y")
    models = [budget().fit(X, y), budget(n_jobs=1).fit(data)]
    with idle_client.as_current():
        models.append(budget().fit(data))
    for model in models[1:]:
        assert_array_equal(model.support_, models[0].support_)
        assert_allclose([*objectives(model, X, y)], [*objectives(models[0], X, y)], rtol=1e-4)
    assert set(budget(random_state=1).fit(X, y).support_) != set(models[0].support_)


@pytest.mark.parametrize("by_class", [False, True])
def test_a_set_far_beyond_the_sample_starts_from_some_of_its_pieces(monkeypatch, by_class):
    monkeypatch.setattr(sizes, "_MOST_SAMPLED", 1)
    monkeypatch.setattr("reduce_svm.pipeline.budget.fit._GROWTH", 2)
    X, y = blobs(96_000, d=2)
    order = np.argsort(y) if by_class else np.arange(len(y))
    X, y = X[order], y[order]
    model = budget().fit(da.from_array(X, (2_000, 2)), y)
    assert [s.rows_in for s in model.report_.stages if s.name == "piece fit"] == [12_000]
    assert_optimal(model, X, y)


def test_the_report_shows_what_the_rows_bought_and_is_saved(tmp_path):
    X, y = blobs(40_000)
    model = budget(selector=rs.RandomSelection(6)).fit(X, y)
    scores = model.report_.held_out
    assert scores["rows"] == pytest.approx(len(y) / 20, rel=0.1)
    assert scores["budget"] == pytest.approx(model.score(X, y), abs=0.02)
    assert scores["budget"] > scores["stage 1"] > 0.5
    assert "Not exact: a budget model on 30 centres" in repr(model.report_)
    rs.save(model, tmp_path / "model.rsvm")
    loaded = rs.load(tmp_path / "model.rsvm")
    assert loaded.report_ == model.report_
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert_allclose(loaded.decision_function(X), -oracles.decisions(model, X)[:, 0], atol=5e-3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"kernel": "sigmoid"}, "positive definite"), ({"max_support": 2}, "each of the 3 classes")],
)
def test_impossible_budgets_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        budget(**parameters).fit(*blobs(classes=3))


def test_mostly_zero_weights_leave_the_samples_their_size():
    X, y = blobs(100_000, spread=0.5)
    weight = np.arange(len(y)) % 10 == 0
    model = rs.TwoStageSVC(selector=rs.RandomSelection(8000), finish="none").fit(X, y, weight)
    assert next(s.rows_in for s in model.report_.stages if s.name == "stage 1") == 8000


class TestAuto:
    N = 30_000

    def fit(self, monkeypatch, X, y, work, **parameters):
        monkeypatch.setattr(sizes, "AFFORDABLE_WORK", work * self.N**2 * (8 + X.shape[1]))
        model = rs.TwoStageSVC(**parameters).fit(X, y)
        return model, {stage.name for stage in model.report_.stages}

    @pytest.mark.parametrize(("work", "probed"), [(1, False), (0.2, True)])
    def test_affordable_work_is_exact(self, monkeypatch, work, probed):
        model, stages = self.fit(monkeypatch, *checkerboard(self.N), work, C=100)
        assert model.report_.exact
        assert ("probe" in stages) == probed

    def test_overlapping_classes_get_a_budget_model(self, monkeypatch):
        X, y = blobs(self.N, spread=2)
        model, _ = self.fit(monkeypatch, X, y, 0.2, max_support=40, selector=rs.RandomSelection(20))
        assert_optimal(model, X, y)

    def test_an_intricate_boundary_gets_the_svm_of_a_sample(self, monkeypatch):
        X, y = checkerboard(self.N, noise=0.05)
        model, _ = self.fit(monkeypatch, X, y, 0.05, max_support=3, gamma=30)
        scores = model.report_.held_out
        assert (model.report_.finish, model.report_.exact) == ("sample", False)
        assert scores["sample"] > 0.9 > 0.8 > scores["budget"]
        assert model.score(X, y) > 0.9
        assert_array_equal(model.support_vectors_, X[model.support_])
