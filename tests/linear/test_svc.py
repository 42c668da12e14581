import json
import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import reduce_svm as rs
from pipelines.splice_sites import generated_windows
from reduce_svm.events import SolveProgress, listening
from reduce_svm.linear import Degree2, Hashed, LinearSVC, VirtualExamples, WeightedDegree
from reduce_svm.pipeline import memory
from reduce_svm.runtime.threads import Stopped, allow
from tests.linear import explicit
from tests.linear.explicit import blobs, objective
from tests.linear.room import peak_bytes, room

both_losses = pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
both_methods = pytest.mark.parametrize("dual", [False, True])


def liblinear(X, y, weight=None, **parameters):
    peer = svm.LinearSVC(dual=True, tol=1e-6, max_iter=10**6, random_state=0, **parameters)
    return peer.fit(X, y, weight)


def same_weights(ours, theirs, atol=1e-3):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=atol)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=atol)


@both_losses
@both_methods
@pytest.mark.parametrize(
    ("k", "layout", "parameters"),
    [
        (2, np.asarray, {"C": 3, "intercept_scaling": 2.5, "class_weight": {0: 3}}),
        (2, sp.csr_array, {"fit_intercept": False}),
        (4, np.asarray, {"C": 0.3, "class_weight": {1: 4, 2: 0.5}}),
        (3, sp.csr_array, {}),
    ],
)
def test_reaches_liblinears_optimum(loss, dual, k, layout, parameters):
    (X, y), rng = blobs(120, 30, k), np.random.default_rng(1)
    X, weight = layout(X * (rng.random(X.shape) < 0.15)), rng.integers(1, 4, len(y)) / 2
    ours = LinearSVC(loss=loss, dual=dual, tol=1e-10, **parameters).fit(X, y, weight)
    theirs = liblinear(X, y, weight, loss=loss, **parameters)
    same_weights(ours, theirs)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


@both_losses
@both_methods
@pytest.mark.parametrize("tol", [1e-1, 1e-4])
def test_the_reported_gap_is_true(loss, dual, tol):
    X, y = blobs(500)
    model = LinearSVC(loss=loss, dual=dual, tol=tol).fit(X, y)
    report, best = model.report_, objective(liblinear(X, y, loss=loss), X, y)
    assert report.objective == pytest.approx(objective(model, X, y), rel=1e-10)
    assert 1 - best / report.objective - 1e-12 <= report.duality_gap <= tol
    assert report.exact and "Converged" in repr(report) and "Converged" in report._repr_html_()
    assert json.loads(json.dumps(report.to_dict()))["duality_gap"] == report.duality_gap


@pytest.mark.parametrize(
    ("name", "loss", "dual"),
    [
        *((name, "squared_hinge", True) for name in ("degree2", "hashed", "virtual")),
        *((name, "hinge", False) for name in ("degree2", "hashed", "virtual")),
        ("strings", "hinge", True),
        ("strings", "squared_hinge", False),
    ],
)
def test_a_map_trains_as_its_stored_features_do(loss, dual, name):
    (X, y), copies = blobs(60, k=3), 1
    if name == "degree2":
        features, stored = Degree2(0.5), explicit.degree2(X, 0.5)
    elif name == "hashed":
        features = Hashed(Degree2(), bits=4)
        stored = explicit.degree2(X) @ explicit.hashing_matrix(28, 4, 0)
    elif name == "strings":
        X, y = explicit.dna(60, 8)
        features, stored = WeightedDegree(2), explicit.kmers(X, explicit.order_weights(2), True)
    else:
        features, copies = VirtualExamples([np.fliplr], Degree2()), 2
        stored = explicit.degree2(np.vstack([X, np.fliplr(X)]))
    ours = LinearSVC(0.5, loss=loss, dual=dual, features=features, tol=1e-9).fit(X, y)
    theirs = liblinear(stored, np.tile(y, copies), C=0.5 / copies, loss=loss)
    same_weights(ours, theirs)
    expected = theirs.decision_function(stored[: len(y)])
    np.testing.assert_allclose(ours.decision_function(X), expected, atol=5e-3)


@pytest.mark.parametrize("features", [None, Degree2()])
def test_check_estimator(features):
    check_estimator(LinearSVC(features=features), on_skip=None)


@both_losses
def test_unscaled_features_converge(loss):
    X, y = blobs(3000)
    X = X * [1e4, 1, 1e-3, 300, 1, 1] + [5e4, 0, 0, 2000, 0, 0]
    assert LinearSVC(loss=loss).fit(X, y).report_.exact


@both_losses
def test_a_large_sorted_set_takes_few_passes(loss, client):
    X, y = blobs(20_000)
    order = np.argsort(y, kind="stable")
    model = LinearSVC(loss=loss).fit(da.from_array(X[order], chunks=7000), y[order])
    assert model.report_.finish == "newton" and model.report_.n_passes <= 10
    best = objective(svm.LinearSVC(loss=loss, tol=1e-2, max_iter=10**5).fit(X, y), X, y)
    assert objective(model, X, y) <= best * (1 + 1e-4)


def wide_and_sorted(n, k):
    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(0, 50, (n, 60)) + 50 * np.arange(60), axis=1)
    X = sp.csr_matrix((np.full(n * 60, 0.125), columns.ravel(), np.arange(n + 1) * 60), (n, 3000))
    y = (X @ rng.normal(size=(3000, k)) + 0.2 * rng.normal(size=(n, k))).argmax(axis=1)
    return X[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize(("loss", "k"), [("squared_hinge", 2), ("hinge", 3)])
def test_rows_beyond_the_memory_limit(loss, k):
    X, y = wide_and_sorted(20_000, k)
    weight = np.arange(len(y)) % 7 / 6
    whole = LinearSVC(0.3, loss=loss).fit(X, y, weight)
    model = clone(whole).set_params(memory_limit=room(45), n_jobs=1).fit(X, y, weight)
    assert model.report_.stages[-1].rows_out < 0.6 * len(y) and model.report_.exact
    assert model.report_.objective == pytest.approx(objective(model, X, y, weight), rel=1e-10)
    assert model.report_.objective == pytest.approx(whole.report_.objective, rel=1e-4)


def test_a_rare_class_at_the_end_of_rows_beyond_the_limit():
    X, y = wide_and_sorted(14_000, 2)
    y[-2:] = 2
    whole = LinearSVC(0.3, class_weight="balanced").fit(X, y)
    model = clone(whole).set_params(memory_limit=room(45), n_jobs=1).fit(X, y)
    assert model.report_.stages[-1].rows_out < len(y) and model.report_.exact
    assert model.report_.objective == pytest.approx(whole.report_.objective, rel=1e-4)
    assert model.predict(X[-2:]).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("loss", "n", "limit"), [("squared_hinge", 1000, None), ("hinge", 14_000, room(45))]
)
def test_huge_columns_among_many_small_ones(loss, n, limit):
    (X, y), rng = wide_and_sorted(n, 2), np.random.default_rng(1)
    X = sp.hstack([X, rng.normal([1e9, 40], [1e8, 10], (n, 2)) + np.outer(y, [1e8, 0])]).tocsr()
    model = LinearSVC(0.3, loss=loss, memory_limit=limit, n_jobs=1).fit(X, y)
    assert model.report_.finish == "dual" and model.report_.exact
    assert (model.report_.n_passes > 2) == bool(limit)
    assert model.report_.objective == pytest.approx(objective(model, X, y), rel=1e-9)


@both_losses
def test_scaled_sweeps_solve_the_unscaled_problem(loss):
    X, y = blobs()
    X = X * [1e4, 1, 1, 300, 1, 1] + [5e4, 0, 0, 0, 0, 0]
    dual, newton = (LinearSVC(loss=loss, dual=d, tol=1e-7).fit(X, y) for d in (True, False))
    assert dual.report_.exact
    assert objective(dual, X, y) == pytest.approx(objective(newton, X, y), rel=1e-7)


def skewed_columns(name, y):
    """Columns that carry a signal; and the same, as far as the objective goes, at a mild scale."""
    noise = np.random.default_rng(1).normal(size=(len(y), 2))
    signal, ones = noise[:, 0] + y, np.ones(len(y))
    if name == "offset":
        return np.c_[1e9 + signal], np.c_[100 * ones]
    if name == "nanoseconds":
        return np.c_[1e18 + 1e17 * signal], np.c_[100 + 10 * signal]
    shared = ones if name == "two offsets" else noise[:, 1]
    return np.c_[1e9 * shared + signal, 1e9 * shared], np.c_[100 * shared, signal / 2**0.5]


@both_losses
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("name", ["offset", "nanoseconds", "two offsets", "twins"])
def test_huge_columns_lose_neither_their_signal_nor_the_proof(loss, wide, name):
    X, y = wide_and_sorted(300, 2) if wide else blobs()
    join = (lambda parts: sp.hstack(parts).tocsr()) if wide else np.hstack
    huge, mild = (join([X, columns]) for columns in skewed_columns(name, y))
    model = LinearSVC(loss=loss).fit(huge, y)
    assert model.report_.exact and model.report_.finish == ("dual" if wide else "newton")
    best = LinearSVC(loss=loss).fit(mild, y).report_.objective
    assert objective(model, huge, y) == pytest.approx(best, rel=1e-3)


def test_sweeps_converge_where_every_column_is_far_from_zero():
    X, y = blobs(100, 200)
    dual, newton = (LinearSVC(loss="hinge", dual=d).fit(X + 1e3, y) for d in (True, False))
    assert objective(dual, X + 1e3, y) == pytest.approx(newton.report_.objective, rel=1e-4)
    assert dual.report_.exact


def test_pools_stay_within_the_limit():
    model = LinearSVC(1e-3, dual=True, tol=0.05, memory_limit=room(45), n_jobs=1)
    assert peak_bytes(model, *blobs(200_000, 18)) < 45 << 20
    assert model.report_.stages[-1].rows_out < 100_000


def test_empty_first_rows_do_not_swell_the_sample():
    X, y = blobs(60_000, 60)
    X[:2000] = 0
    model = LinearSVC(tol=0.1, memory_limit=room(45), n_jobs=1).fit(sp.csr_array(X), y)
    (survey,) = (stage for stage in model.report_.stages if stage.name == "survey")
    assert survey.rows_out * 60 * 12 < memory._SAMPLE_SHARE * (45 << 20)


def test_degree2_takes_a_tenth_of_its_stored_features():
    X, y = blobs(30_000, 40)
    model = LinearSVC(1e-3, features=Degree2(1 / 40), tol=0.05, n_jobs=1)
    assert peak_bytes(model, X, y) < 8 * len(y) * Degree2().dimension(X[:1]) / 10


def test_long_kmers_train_within_the_limit():
    X, y = generated_windows(4000)  # whose stored features would take 126 MB
    features = Hashed(WeightedDegree(20), bits=19)
    model = LinearSVC(features=features, tol=1e-2, memory_limit=room(45), n_jobs=1)
    assert peak_bytes(model, X, y) < 45 << 20 and model.report_.exact


def test_pools_on_a_cluster(client):
    X, y = wide_and_sorted(14_000, 2)
    model = LinearSVC(0.3, memory_limit=room(90, processes=3)).fit(X, y)
    assert model.report_.stages[-1].rows_out < len(y) and model.report_.exact
    assert objective(model, X, y) == pytest.approx(
        objective(liblinear(X, y, C=0.3), X, y), rel=1e-4
    )


def test_classes_take_turns_when_their_curvatures_do_not_fit():
    X, y = blobs(200, 250, k=4)
    model = LinearSVC(0.01, memory_limit=room(45), n_jobs=1).fit(X, y)
    assert [stage.name for stage in model.report_.stages].count("newton") > 1
    same_weights(model, LinearSVC(0.01).fit(X, y), atol=1e-9)


@both_methods
def test_blocks_do_not_matter(dual):
    X, y = blobs()
    whole, cut = LinearSVC(dual=dual).fit(X, y), da.from_array(X, chunks=(70, 4))
    same_weights(LinearSVC(dual=dual).fit(cut, y), whole, atol=1e-10)
    np.testing.assert_array_equal(whole.predict(cut).compute(), whole.predict(X))


def test_libsvm_text_of_another_width(tmp_path):
    X, y = blobs()
    for name, rows in {"train": X[:, :5], "wider": X, "narrower": X[:, :3]}.items():
        dump_svmlight_file(rows, y, str(tmp_path / f"{name}.svm"), zero_based=False)
    model = LinearSVC(features=Degree2()).fit(rs.read(tmp_path / "train.svm"))
    for name, rows in {"wider": X[:, :5], "narrower": X[:, :5] * [1, 1, 1, 0, 0]}.items():
        found = model.decision_function(rs.read(tmp_path / f"{name}.svm")).compute()
        np.testing.assert_allclose(found, model.decision_function(rows))


@both_methods
def test_an_unfinished_fit_warns(dual):
    with pytest.warns(ConvergenceWarning, match="Not converged"):
        model = LinearSVC(loss="hinge", dual=dual, max_iter=2).fit(*blobs())
    assert not model.report_.exact and model.n_iter_ == 2


@both_methods
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_is_an_error_that_leaves_the_earlier_model(dual):
    X, y = blobs()
    model = LinearSVC(dual=dual).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X[:, :3] * 1e200, y + 1)
    assert pickle.dumps(model) == before


@both_methods
def test_progress_is_told_and_a_fit_can_be_stopped(dual):
    events = []

    def heard():
        return any(isinstance(event, SolveProgress) for event in events)

    with listening(events.append), allow(2, heard), pytest.raises(Stopped):
        LinearSVC(dual=dual).fit(*blobs())


@pytest.mark.parametrize(
    "wrong",
    [{"C": 0}, {"loss": "log"}, {"dual": 2}, {"tol": 0}, {"max_iter": 0}, {"intercept_scaling": 0}],
)
def test_bad_parameters(wrong):
    with pytest.raises(ValueError, match=repr(*wrong)):
        LinearSVC(**wrong).fit(*blobs())


def hard_case(name):
    X, y = blobs(1000, 3)
    if name == "large C":
        return X, y, np.full(len(y), 1e5)
    if name == "separable":
        return X, X[:, 0] > 0, np.full(len(y), 1e4)
    if name == "wild weights":
        return X, y, 10 ** np.random.default_rng(0).uniform(-3, 6, len(y))
    if name == "copies":
        return np.sign(X), y, None
    if name == "rare class":
        return X, np.arange(len(y)) < 2, None
    return 0 * X, y, None


@both_losses
@pytest.mark.parametrize(
    "name", ["large C", "separable", "wild weights", "copies", "rare class", "no signal"]
)
def test_hard_cases_converge_by_default(loss, name):
    assert LinearSVC(loss=loss).fit(*hard_case(name)).report_.exact
