from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import reduce_svm as rs
from reduce_svm.machines import SphereSVC
from reduce_svm.machines.sphere import search, steps
from reduce_svm.machines.sphere.matrix import SphereGram
from tests.oracles import dense, kernel_matrix
from tests.samples import blobs, checkerboard, sparse_rows


def pairs_of(model, X, y, weight=None):
    """Each pair's Q, and its multipliers over W, from the public attributes."""
    weight = (np.ones(len(y)) if weight is None else weight) * model.class_weight_[y]
    coef = np.zeros((len(model.classes_) - 1, len(y)))
    coef[:, model.support_] = np.abs(dense(model.dual_coef_))
    K = kernel_matrix(X, X, model.kernel, model.gamma_, model.degree, model.coef0)
    for a, b in combinations(model.classes_, 2):
        rows = np.flatnonzero(((y == a) | (y == b)) & (weight > 0))
        sign = np.where(y[rows] == a, 1, -1)
        Q = np.outer(sign, sign) * (K[np.ix_(rows, rows)] + 1) + np.diag(1 / model.C / weight[rows])
        yield Q, np.where(sign > 0, coef[b - 1, rows], coef[a, rows])


def least_W(Q):
    L = np.linalg.cholesky(Q)
    return 1 / nnls(L.T, solve_triangular(L, np.ones(len(Q)), lower=True))[0].sum()


def assert_proved(model, X, y, weight=None, optimum=True):
    report, lowest = model.report_, 1
    assert report.exact and report.verdict.startswith("Exact: every row meets the norm rule")
    for Q, u in pairs_of(model, X, y, weight):
        assert u @ Q @ u == pytest.approx(u.sum(), rel=1e-7)  # so that sum(alpha) is 1
        lowest = min(lowest, (Q @ u).min())
        assert not optimum or 1 - 1e-7 <= 1 / u.sum() / least_W(Q) <= (1 - report.tol) ** -4
    assert lowest >= (1 - report.tol) ** 2
    assert report.kkt_gap == pytest.approx(1 - np.sqrt(lowest), abs=1e-7)


CASES = {
    "overlap": (blobs(300), {"C": 10}),
    "many classes": (blobs(300, classes=4), {"class_weight": {1: 3}}),
    "sparse": (sparse_rows(300, classes=3), {"C": 10}),
    "wide": (blobs(200, d=120), {}),
    "linear": (blobs(300), {"kernel": "linear"}),
    "poly": (blobs(300), {"kernel": "poly", "coef0": 1}),
    "tight": (blobs(300), {"tol": 1e-8}),
    "too fine for float32": (blobs(120), {"C": 1e5, "gamma": 1e-3}),
    "far from the origin": ((blobs(300)[0] + 1.7e9, blobs(300)[1]), {"gamma": 0.5}),
}


@pytest.mark.parametrize("method", ["sphere", "core"])
@pytest.mark.parametrize("case", CASES)
def test_meets_the_least_squares_oracle(case, method):
    (X, y), parameters = CASES[case]
    if sp.issparse(X):  # its empty rows are copies, which the oracle would keep apart
        X, y = X[np.diff(X.indptr) > 0], y[np.diff(X.indptr) > 0]
    assert_proved(SphereSVC(method=method, n_probes=8, **parameters).fit(X, y), X, y)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(2, 3), st.floats(-2, 2), st.integers(1, 40))
def test_any_weights_reach_the_optimum(seed, classes, log_C, n_probes):
    X, y = blobs(90, classes=classes, seed=seed)
    weight = 10 ** np.random.default_rng(seed).uniform(-3, 3, 90) * (np.arange(90) % 9 > 0)
    model = SphereSVC(C=10**log_C, n_probes=n_probes, random_state=seed).fit(X, y, weight)
    assert_proved(model, X, y, weight)
    assert weight[model.support_].all()


@pytest.mark.parametrize("gamma", [20, 3000])  # the second sorts the rows by place
def test_cores_larger_than_a_working_set(gamma):
    X, y = checkerboard(3300, noise=0.1)
    assert_proved(SphereSVC(gamma=gamma).fit(X, y), X, y, optimum=False)


def test_many_free_rows_need_few_working_sets(monkeypatch):
    """Sets of neighbours, as the plain SVM takes them, would here be of one class."""
    sets, square = iter(range(400)), SphereGram.square
    monkeypatch.setattr(SphereGram, "square", lambda *a: (next(sets), square(*a))[1])
    assert SphereSVC(C=10, gamma=50).fit(*checkerboard(5000, noise=0.1)).report_.exact


def test_is_the_squared_hinge_svm_with_a_penalised_bias():
    X, y = blobs(150)
    model = SphereSVC(C=6, gamma=0.3, tol=1e-6).fit(X, y)
    values, vectors = np.linalg.eigh(kernel_matrix(X, X, "rbf", 0.3))
    Z = vectors * np.sqrt(np.maximum(values, 0))
    linear = LinearSVC(C=3, tol=1e-10, max_iter=100_000).fit(Z, y)
    assert_allclose(model.decision_function(X), linear.decision_function(Z), atol=1e-4)


def test_each_pair_is_the_machine_of_its_two_classes():
    X, y = blobs(150, classes=3)
    model = SphereSVC(gamma=0.3, tol=1e-6, decision_function_shape="ovo").fit(X, y)
    for pair, classes in enumerate(combinations(range(3), 2)):
        rows = np.isin(y, classes)
        alone = SphereSVC(gamma=0.3, tol=1e-6).fit(X[rows], y[rows])
        assert_allclose(model.decision_function(X)[:, pair], -alone.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("method", "stopping", "tol", "threshold", "worst"),
    [
        ("sphere", "adjusted", 1e-3, lambda W, tau, e: W - e * np.sqrt(W * tau), 1.1),
        ("core", "radius", 1e-6, lambda W, tau, e: W - e * (2 + e) * (tau - W) / 2, 1.01),
        ("sphere", "radius", 1e-5, lambda W, tau, e: (W - e * (2 + e) * tau) / 2, 4.1),
        ("ball", None, 1e-4, lambda W, tau, e: (W - e * (2 + e) * tau) / 2, 4.1),
    ],
)
def test_a_published_rule_holds_on_every_row(method, stopping, tol, threshold, worst, weighted):
    X, y = blobs(200)
    weight = 1 + weighted * (np.arange(200) % 3)
    model = SphereSVC(method=method, stopping=stopping, tol=tol, n_probes=5).fit(X, y, weight)
    ((Q, u),) = pairs_of(model, X, y, weight)
    W = 1 / u.sum()
    assert (W * Q @ u >= threshold(W, np.diag(Q), tol) - 1e-9).all()
    assert 1 <= W / least_W(Q) <= min(worst, (1 - model.report_.kkt_gap) ** -4)
    assert model.report_.verdict.startswith("Not exact: every row meets the")


def test_the_ball_ends_where_the_published_loop_does():
    X, y = blobs(200)
    ((Q, u),) = pairs_of(SphereSVC(method="ball", tol=1e-4).fit(X, y), X, y)
    alpha, height = np.eye(200)[0], np.sqrt(3)
    while (far := 3 - 2 * Q @ alpha + alpha @ Q @ alpha + height**2).max() > 3 * 1.0001**2:
        beta = np.sqrt(3 / far.max())
        alpha, height = beta * alpha + (1 - beta) * np.eye(200)[far.argmax()], beta * height
    assert 1 / u.sum() == pytest.approx(alpha @ Q @ alpha, rel=0.03)


def small_problem():
    X, y = blobs(32)
    Q = np.outer(2 * y - 1, 2 * y - 1) * (kernel_matrix(X, X, "rbf", 0.3) + 1) + np.eye(32)
    return Q, np.eye(32)[0]


def test_a_ball_step_puts_its_row_on_the_sphere():
    (Q, alpha), height = small_problem(), np.sqrt(3)
    for _ in range(30):
        gained, g = np.zeros(32), Q @ alpha
        _, kept = steps.move_ball(Q, gained, g, np.zeros(32), alpha @ g, height, 1)
        alpha, height, v = kept * alpha + gained, kept * height, gained.argmax()
        assert_allclose(g, Q @ alpha, atol=1e-12)
        assert (alpha.sum(), 3 - 2 * g[v] + alpha @ g + height**2) == pytest.approx((1, 3))


@pytest.mark.parametrize("touching", [False, True])
def test_a_pair_step_never_raises_W(touching):
    Q, alpha = small_problem()
    for _ in range(12):
        before, g = alpha.copy(), Q @ alpha
        if touching:
            steps.touch_sphere(Q, alpha, g, np.zeros(32), alpha @ g, 1)
        else:
            steps.shift_weight(Q, alpha, -g, 1e300 * (alpha == 0), 0.0, 1)
        assert alpha @ Q @ alpha < before @ Q @ before
        assert np.count_nonzero(alpha - before) == 2 and alpha.min() >= 0
        assert alpha.sum() == pytest.approx(1)


def test_without_the_check_few_rows_are_seen_and_nothing_is_claimed(monkeypatch):
    X, y = blobs(60_000, d=2, spread=0.2)
    seen, look = [], search.Enclosure._look_at
    monkeypatch.setattr(search.Enclosure, "_look_at", lambda *a: seen.append(len(a[1])) or look(*a))
    model = SphereSVC(C=100, full_check=False, n_probes=60).fit(X, y)
    assert sum(seen) < len(y) / 4 and model.score(X, y) > 0.999
    assert (model.report_.exact, model.report_.kkt_gap) == (False, None)
    assert "60 random rows of each class only" in model.report_.verdict


def test_the_search_finds_a_class_of_two_rows():
    X, _ = blobs(20_000, d=2)
    X[-2:] += 6
    y = np.arange(len(X)) >= len(X) - 2
    assert_array_equal(SphereSVC(C=100, full_check=False).fit(X, y).predict(X), y)


def test_copies_are_one_heavier_row():
    X, y = blobs(40)
    rows = np.append(np.arange(40), np.random.default_rng(0).integers(40, size=30_000))
    model = SphereSVC(C=0.01, gamma=0.3).fit(X[rows], y[rows])
    assert_proved(model, X, y, np.bincount(rows))


def test_a_stall_is_a_warning_and_no_claim():
    with pytest.warns(ConvergenceWarning, match="stalled"):
        assert not SphereSVC(tol=1e-30).fit(*blobs(200)).report_.exact


def test_data_that_does_not_fit_is_refused():
    with pytest.raises(rs.MemoryLimitError, match="holds all 400,000 rows"):
        SphereSVC(memory_limit="200MB", n_jobs=1).fit(rs.synthetic.line(400_000))


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ({"method": "cube"}, "method"),
        ({"method": "ball", "stopping": "norm"}, "stopping"),
        ({"method": "ball", "kernel": "linear"}, "kernel"),
        ({"kernel": "sigmoid"}, "kernel"),
        ({"kernel": "poly", "coef0": -1}, "kernel"),
        ({"tol": 1}, "tol"),
        ({"tol": 0}, "tol"),
        ({"n_probes": 0}, "n_probes"),
        ({"full_check": "yes"}, "full_check"),
        ({"method": "ball", "C": 0}, "'C'"),
    ],
)
def test_bad_parameters_are_named(parameters, name):
    with pytest.raises(ValueError, match=name):
        SphereSVC(**parameters).fit(*blobs())
