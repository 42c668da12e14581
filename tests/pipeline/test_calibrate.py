"""Probabilities, judged against true ones that are known in closed form."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import reduce_svm as rs
from reduce_svm.events import StageStarted, listening
from reduce_svm.runtime.threads import Stopped
from tests import oracles
from tests.samples import blobs, sparse_rows

CENTRES = np.array([[0, 0], [2, 0], [0, 2], [2, 2]])


def gaussians(n, shares, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=shares)
    return CENTRES[y] + rng.normal(size=(n, 2)), y


def assert_true_to(model, shares, within):
    X, _ = gaussians(3_000, shares, seed=1)
    distances = ((X[:, None] - CENTRES[: len(shares)]) ** 2).sum(axis=2)
    truth, found = softmax(np.log(shares) - distances / 2, axis=1), model.predict_proba(X)
    assert np.abs(found - truth).mean() < within
    assert_allclose(found.mean(axis=0), truth.mean(axis=0), rtol=0.15)


def calibrated(**parameters):
    return rs.TwoStageSVC(calibrate=True, **parameters)


@pytest.mark.parametrize("finish", ["exact", "none", "budget"])
@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.6, 0.25, 0.1, 0.05]])
def test_class_weights_leave_the_shares_true(finish, shares):
    model = calibrated(gamma=0.05, class_weight="balanced", finish=finish, max_support=60)
    assert_true_to(model.fit(*gaussians(5_000, shares)), shares, within=0.02)


def test_sample_weights_count():
    X, y = gaussians(2_000, [0.5, 0.5])
    model = calibrated(kernel="linear").fit(X, y, np.where(y, 0.25, 1))
    assert_true_to(model, [0.8, 0.2], within=0.02)


def test_a_set_larger_than_the_sample_keeps_its_rare_share():
    shares = [0.99, 0.01]
    model = calibrated(gamma=0.05, class_weight="balanced", finish="budget", max_support=30)
    assert_true_to(model.fit(*gaussians(60_000, shares)), shares, within=0.005)
    assert [stage.name for stage in model.report_.stages].count("calibrate") == 1
    assert model.report_.stages[-1].rows_in < 22_000


@pytest.mark.parametrize("finish", ["exact", "budget"])
def test_memorised_noise_is_not_believed(finish):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 10)), rng.random(300) < 0.3
    model = calibrated(C=100, finish=finish).fit(X, y)
    assert ((oracles.decisions(model, X)[:, 0] < 0) == y).mean() > 0.97
    assert np.abs(model.predict_proba(rng.normal(size=(500, 10)))[:, 1] - y.mean()).mean() < 0.06


def test_a_sharp_boundary_keeps_the_scale_of_all_rows():
    X, y, _ = rs.synthetic.arrays(rs.synthetic.line(60_000))
    fresh, _, truth = rs.synthetic.arrays(rs.synthetic.line(20_000, seed=1))
    model = calibrated(C=10, gamma=0.004).fit(X, y)
    assert -model.predict_log_proba(fresh)[np.arange(20_000), truth.astype(int)].mean() < 0.002


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spread", [1, 1000])
def test_probabilities_rise_with_the_svms_decision(seed, spread):
    X, y = blobs(30, spread=spread, seed=seed)
    model = calibrated().fit(X, y)
    order = np.argsort(-oracles.decisions(model, X)[:, 0])
    rising = model.predict_proba(X)[order, 1]
    assert np.diff(rising).min() > -1e-6 and rising[-1] > rising[0]


def test_a_tiny_cost_still_separates():
    X, y = blobs(101, spread=0.3)
    model = calibrated(C=1e-3).fit(X, y)
    assert model.predict_proba(X)[np.arange(101), y].mean() > 0.9


@pytest.mark.parametrize("finish", ["exact", "budget"])
@pytest.mark.parametrize("n_rare", [1, 2])
def test_rare_classes(finish, n_rare):
    X, y = gaussians(300, [0.5, 0.5])
    X[:n_rare], y[:n_rare] = 6 + X[:n_rare] / 10, 2
    model = calibrated(C=10, finish=finish).fit(X, y)
    assert model.predict_proba(X)[n_rare:, 2].mean() < 0.01
    assert_array_equal(model.predict(X[:n_rare]), 2)


@pytest.mark.parametrize("classes", [2, 4])
def test_outputs_agree_and_the_svm_is_unchanged(classes):
    X, y = sparse_rows(200, 30, classes, density=0.3)
    model, plain = calibrated().fit(X, y), rs.TwoStageSVC().fit(X, y)
    assert_array_equal(oracles.dense(model.dual_coef_), oracles.dense(plain.dual_coef_))
    assert_array_equal(model.intercept_, plain.intercept_)
    p, decision = model.predict_proba(X), model.decision_function(X)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(X), np.log(p), atol=1e-12)
    assert_allclose(decision, np.log(p[:, 1] / p[:, 0] if classes == 2 else p), atol=1e-12)
    assert_array_equal(model.predict(X), p.argmax(axis=1))
    assert model.score(X, y) == np.mean(p.argmax(axis=1) == y)
    if classes > 2:
        pairs = model.set_params(decision_function_shape="ovo").decision_function(X)
        assert_allclose(pairs[:, 3], np.log(p[:, 1] / p[:, 2]), atol=1e-12)
    assert_array_equal(model.set_params(calibrate=False).predict(X), plain.predict(X))


def test_probabilities_need_a_calibrated_fit():
    X, y = blobs(40)
    plain = rs.TwoStageSVC().fit(X, y)
    assert not hasattr(plain, "predict_proba") and not hasattr(plain, "predict_log_proba")
    with pytest.raises(NotFittedError, match="without calibrate=True"):
        plain.set_params(calibrate=True).predict_proba(X)
    with pytest.raises(ValueError, match="'calibrate' parameter"):
        rs.TwoStageSVC(calibrate="sigmoid").fit(X, y)


@pytest.mark.parametrize("finish", ["exact", "budget"])
def test_lazy_input_on_a_cluster(idle_client, finish):
    X, y = blobs(300, classes=3)
    model = calibrated(finish=finish, max_support=20)
    expected, lazy = model.fit(X, y).predict_proba(X), da.from_array(X, (70, -1))
    with idle_client.as_current():
        found = model.fit(lazy, da.from_array(y, 110)).predict_proba(lazy)
        assert isinstance(found, da.Array)
        assert_allclose(found.compute(), expected, atol=0.02)


@pytest.mark.parametrize("selector", [rs.RandomSelection(), rs.MEBClustering(200)])
def test_a_fit_that_runs_out_of_time_is_calibrated(selector):
    model = calibrated(gamma=0.05, max_time=1e-6, selector=selector)
    with pytest.warns(ConvergenceWarning):
        model.fit(*gaussians(6_000, [0.7, 0.3]))
    assert_true_to(model, [0.7, 0.3], within=0.05)


@pytest.mark.parametrize("finish", ["exact", "budget"])
def test_no_pass_or_side_fit_outlasts_max_time(monkeypatch, finish):
    monkeypatch.setattr("reduce_svm.pipeline.calibrate._LEAST_GRACE", 0)
    model = calibrated(gamma=0.05, max_time=1e-6, finish=finish, max_support=30)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*gaussians(6_000, [0.7, 0.3]))
    assert "too confident" in str(caught[0].message) and caught[0].filename == __file__
    assert "side fit" not in [stage.name for stage in model.report_.stages]
    assert_true_to(model, [0.7, 0.3], within=0.05)


@pytest.mark.parametrize("finish", ["exact", "budget"])
def test_one_finished_fold_stands_for_the_rest(finish):
    rng, started = np.random.default_rng(0), []
    X, y = rng.normal(size=(300, 10)), rng.random(300) < 0.3

    def stop_the_second(event):
        started.append(event == StageStarted("side fit"))
        if started[-1] and sum(started) == 2:
            raise Stopped

    with listening(stop_the_second):
        model = calibrated(C=100, finish=finish).fit(X, y)
    assert sum(started) == 2
    assert np.abs(model.predict_proba(rng.normal(size=(500, 10)))[:, 1] - y.mean()).mean() < 0.15


def test_the_checkpoint_is_that_of_the_plain_fit(tmp_path):
    X, y = blobs(100)
    rs.TwoStageSVC(checkpoint=tmp_path).fit(X, y)
    resumed = calibrated(checkpoint=tmp_path).fit(X, y)
    assert len(list(tmp_path.iterdir())) == 1
    assert_allclose(resumed.predict_proba(X), calibrated().fit(X, y).predict_proba(X), atol=0.01)
