"""Whatever selects and recovers, the result is the SVM of all rows."""

import time
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import reduce_svm as rs
from tests import oracles
from tests.samples import blobs, checkerboard, sparse_rows, with_int64_indices

KERNELS = {
    "rbf": {"kernel": "rbf", "C": 4},
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "coef0": 1.0},
    "homogeneous": {"kernel": "poly", "degree": 2},
}
SELECTORS = [rs.RandomSelection(50), rs.MEBClustering(25)]
RECOVERIES = [rs.MarginRecovery(), rs.ClusterRecovery(), rs.NeighborRecovery()]

# With the default selector, a small set is solved whole.
staged_and_whole = pytest.mark.parametrize("selector", [SELECTORS[0], None], ids=str)


def staged(**parameters):
    return rs.TwoStageSVC(**{"selector": SELECTORS[0], "finish": "exact", **parameters})


def assert_honest(model, X, y, weight=None):
    """The fit reaches the optimum, or warns and does not claim it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, weight)
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
        assert not model.report_.exact
    else:
        oracles.assert_proved(model, X, y, weight)


@staged_and_whole
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel(kernel, classes, selector):
    X, y = blobs(classes=classes)
    oracles.assert_exact(staged(selector=selector, **KERNELS[kernel]).fit(X, y), X, y)


@staged_and_whole
@pytest.mark.parametrize(
    "kernel", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1}], ids=str
)
def test_an_indefinite_kernel_reaches_a_kkt_point_and_is_not_called_exact(kernel, selector):
    X, y = blobs(classes=3)
    model = staged(selector=selector, **kernel).fit(X, y)
    assert oracles.kkt_gap(model, X, y) <= 2 * model.tol
    assert not model.report_.exact


@pytest.mark.parametrize("recovery", RECOVERIES, ids=str)
@pytest.mark.parametrize("selector", SELECTORS, ids=str)
@pytest.mark.parametrize(
    "data", [checkerboard(900), blobs(classes=5), sparse_rows(classes=3)], ids=["2", "5", "sparse"]
)
def test_every_selector_with_every_recovery(data, selector, recovery):
    model = staged(C=10, selector=selector, recovery=recovery).fit(*data)
    oracles.assert_exact(model, *data)
    names = [stage.name for stage in model.report_.stages]
    assert {"select", "stage 1", "recover", "stage 2"} <= set(names)


@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_rows_with_int64_indices(kernel):
    X, y = sparse_rows(classes=3)
    model = staged(**KERNELS[kernel]).fit(with_int64_indices(X), y)
    oracles.assert_exact(model, X, y)


@staged_and_whole
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.2}], ids=str)
def test_weights_reach_every_pair(class_weight, selector):
    X, y = blobs(classes=4)
    y, weight = np.minimum(y, 2), np.random.default_rng(0).lognormal(size=len(y))
    model = staged(selector=selector, class_weight=class_weight).fit(X, y, weight)
    oracles.assert_exact(model, X, y, weight)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_zero_weights_drop_rows_and_keep_row_numbers(layout):
    X, y = blobs(classes=3)
    weight = np.random.default_rng(0).choice([0, 1, 2.5], len(y))
    kept = weight > 0
    model = staged(gamma=0.3).fit(layout(X), y, weight)
    oracles.assert_proved(model, X, y, weight)
    oracles.assert_same_objective(model, oracles.reference(model, X[kept], y[kept], weight[kept]))


@staged_and_whole
@pytest.mark.parametrize("tol", [0.1, 1e-5, 1e-9])
def test_any_tolerance(tol, selector):
    X, y = blobs(classes=3)
    oracles.assert_proved(staged(C=10, tol=tol, selector=selector).fit(X, y), X, y)


@pytest.mark.parametrize("C", [1e-6, 1e-4, 1e3])
def test_any_penalty(C):
    X, y = blobs(classes=3)
    oracles.assert_exact(staged(C=C).fit(X, y), X, y)


def test_forty_classes():
    X, y = blobs(800, d=6, classes=40, spread=0.3)
    oracles.assert_exact(staged().fit(X, y), X, y)


@pytest.mark.parametrize(
    ("data", "parameters"),
    [
        (checkerboard(12_000, noise=0.01), {"C": 10, "gamma": 30}),
        (blobs(7_000, classes=3), {"selector": rs.MEBClustering(300)}),
        (blobs(6_000, d=10), {"kernel": "linear", "C": 0.1}),
    ],
    ids=["checkerboard", "three classes", "linear"],
)
def test_sets_that_need_working_sets_and_shrinking(data, parameters):
    oracles.assert_exact(rs.TwoStageSVC(**parameters).fit(*data), *data)


def test_wide_rows():
    X, y = blobs(500, d=200, spread=0.7)
    oracles.assert_exact(staged(C=5).fit(X.astype(np.float32), y), X.astype(np.float32), y)


@settings(max_examples=80)
@given(
    n=st.integers(6, 200),
    d=st.integers(1, 9),
    classes=st.integers(2, 5),
    kernel=st.sampled_from(list(KERNELS)),
    C=st.sampled_from([0.01, 0.3, 5]),
    selector=st.sampled_from([rs.RandomSelection, rs.MEBClustering]),
    size=st.integers(1, 60),
    recovery=st.sampled_from(RECOVERIES),
    layout=st.sampled_from([np.float64, np.float32, sp.csr_array]),
    on_a_grid=st.booleans(),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_small_problem(
    n, d, classes, kernel, C, selector, size, recovery, layout, on_a_grid, weighted, seed
):
    X, y = blobs(n, d, classes, seed=seed)
    X = layout(X.round() if on_a_grid else X)
    weight = np.random.default_rng(seed).uniform(0.1, 3, n) if weighted else None
    parameters = {**KERNELS[kernel], "C": C, "gamma": 0.5 / d, "random_state": seed}
    model = staged(selector=selector(size), recovery=recovery, **parameters).fit(X, y, weight)
    oracles.assert_exact(model, X, y, weight)


def test_no_finish_makes_no_claim():
    X, y = checkerboard(3000)
    model = staged(C=100, gamma=20, selector=rs.RandomSelection(300), finish="none").fit(X, y)
    report = model.report_
    assert (report.finish, report.exact, report.kkt_gap) == ("none", False, None)
    assert report.stages[-1].name == "stage 2"
    assert model.score(*checkerboard(2000, seed=1)) > 0.96


@staged_and_whole
def test_a_problem_beyond_float32(selector):
    X, y = blobs(300)
    assert_honest(staged(C=1e5, gamma=1e-3, selector=selector), X, y)


@staged_and_whole
def test_weights_over_nine_orders_of_magnitude(selector):
    X, y = checkerboard(300, noise=0.2)
    weight = 10 ** np.random.default_rng(0).uniform(-3, 6, len(y))
    assert_honest(staged(gamma=20, selector=selector), X, y, weight)


@pytest.mark.parametrize("selector", SELECTORS, ids=str)
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("offset", "dtype"), [(500, np.float32), (1.7e9, np.float64)])
def test_features_far_from_the_origin(offset, dtype, layout, selector):
    X, y = blobs()
    far = (X + offset).astype(dtype)
    near = far.astype(np.float64) - offset
    model = staged(selector=selector).fit(layout(far), y)
    svc = oracles.reference(model, near, y)
    oracles.assert_proved(model, far, y)
    oracles.assert_same_objective(model, svc)
    np.testing.assert_allclose(
        model.decision_function(layout(far)), svc.decision_function(near), atol=0.01
    )


@pytest.mark.parametrize(
    ("data", "parameters"),
    [
        ((np.array([[1e5], [1e5 + 1]]), np.array([0, 1])), {}),
        ((np.array([[99_000.0], [101_000.0]]), np.array([0, 1])), {"gamma": 1}),
        (blobs(100), {"degree": 7, "gamma": 4000}),
    ],
    ids=["two rows", "two rows, gamma 1", "degree 7"],
)
def test_a_badly_scaled_polynomial_ends(data, parameters):
    model, start = rs.TwoStageSVC(kernel="poly", **parameters), time.monotonic()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    assert time.monotonic() - start < 20
    assert model.report_.exact or any("scale" in str(warning.message) for warning in caught)
    assert np.isfinite(model.decision_function(data[0])).all()


@pytest.mark.parametrize("selector", [*SELECTORS, None], ids=str)
@pytest.mark.parametrize(
    ("scale", "parameters"),
    [
        (1e30, {"kernel": "poly", "degree": 9, "gamma": 1}),
        (1e200, {"kernel": "linear", "gamma": 1}),
        (1e200, {"kernel": "rbf"}),
    ],
    ids=["poly", "linear", "variance"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_is_named(scale, parameters, selector):
    X, y = blobs(200)
    with pytest.raises(ValueError, match="overflow"):
        staged(selector=selector, **parameters).fit(scale * X, y)


def test_overflow_in_one_row_outside_the_sample_is_named():
    X, y = blobs(2000)
    X[1234] = 1e60
    with pytest.raises(ValueError, match="overflow"):
        staged(kernel="poly", degree=7, gamma=0.1).fit(X, y)


def test_repeated_rows_with_both_labels_equal_weighted_rows():
    rng = np.random.default_rng(0)
    points, which = rng.normal(size=(60, 2)), rng.integers(60, size=30_000)
    X, y = points[which], (rng.random(len(which)) < 0.5 + 0.3 * np.tanh(points[which, 0]))
    model = rs.TwoStageSVC(gamma=1, finish="exact").fit(X, y)
    _, first, counts = np.unique(2 * which + y, return_index=True, return_counts=True)
    svc = oracles.reference(model, X[first], y[first], counts)

    # The copies' multipliers are added up, to spare the oracle 20,000 support vectors.
    coef = np.bincount(which[model.support_], model.dual_coef_[0], len(points))
    quadratic = coef @ oracles.kernel_matrix(points, points, "rbf") @ coef
    objective = np.abs(model.dual_coef_).sum() - quadratic / 2
    assert model.report_.exact and np.abs(model.dual_coef_).max() <= model.C
    np.testing.assert_allclose(objective, oracles.dual_objective(svc), rtol=1e-4)
    np.testing.assert_allclose(
        model.decision_function(points), svc.decision_function(points), atol=0.02
    )


@staged_and_whole
def test_rows_that_are_all_the_same(selector):
    X, y = np.ones((200, 3)), np.arange(200) % 3 == 0
    oracles.assert_exact(staged(selector=selector).fit(X, y), X, y)


def test_a_class_of_two_rows_among_a_million_sorted_rows():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [500_000, 499_998, 2])
    X = rng.random((len(y), 2)) + np.array([[0, 0], [2, 0], [1, 2]])[y]
    order = rng.permutation(len(y))
    model = rs.TwoStageSVC(C=10, gamma=0.5).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2]
    oracles.assert_proved(model, X, y)
    oracles.assert_same_objective(model, rs.TwoStageSVC(C=10, gamma=0.5).fit(X[order], y[order]))


@pytest.mark.parametrize(
    ("small_pair", "spread", "stages"),
    [
        (45_000, 1, ["gather", "stage 1"]),
        (100, 1, ["select", "stage 1", "recover", "gather", "stage 2"]),
        (100, 0.3, ["select", "stage 1", "recover", "stage 2", "check 1"]),
    ],
)
def test_rows_are_solved_whole_where_selecting_would_not_pay(
    monkeypatch, small_pair, spread, stages
):
    monkeypatch.setattr("reduce_svm.pipeline.route.stages._SMALL_PAIR", small_pair)
    X, y = blobs(6000, spread=spread)
    model = rs.TwoStageSVC(**({"kernel": "linear"} if spread < 1 else {})).fit(X, y)
    oracles.assert_proved(model, X, y)
    assert [stage.name for stage in model.report_.stages][1 : 1 + len(stages)] == stages


def test_a_solve_in_slices_still_gives_up(monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.run._SLICE_SECONDS", 0)
    monkeypatch.setattr("reduce_svm.solver.pairs.patience_for", lambda _: 10)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        assert not rs.TwoStageSVC(C=1e6).fit(*blobs(4000, spread=2)).report_.exact


@pytest.mark.parametrize("rare", [False, True], ids=["even", "a class that the sample misses"])
def test_many_rows_start_from_a_sample(monkeypatch, rare):
    monkeypatch.setattr("reduce_svm.solver.strategies._LARGEST_COLD", 100)
    X, y = blobs(602, d=120)
    y = np.arange(602) == 5 if rare else y
    oracles.assert_exact(rs.TwoStageSVC().fit(X, y), X, y)
