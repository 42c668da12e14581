"""What both the sphere machines and the mixture promise."""

import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from benchmarks.memory import added_memory
from reduce_svm.archive import read_archive, write_archive
from reduce_svm.machines import MixtureSVC, SphereSVC
from reduce_svm.runtime.threads import Stopped, allow
from tests.samples import blobs

GATED, VOTING = MixtureSVC(n_experts=3, n_hidden=8), MixtureSVC(n_experts=3, combine="likelihood")
each_machine = pytest.mark.parametrize("model", [SphereSVC(), GATED, VOTING], ids=repr)
X, Y = blobs(300, classes=3)
EXCUSED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")],
    "gamma='scale' ignores the weights, as SVC's does",
)


@parametrize_with_checks(
    [SphereSVC(), MixtureSVC(), MixtureSVC(n_experts=2, n_hidden=8, max_rounds=2)],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@each_machine
def test_blocks_and_workers_do_not_change_the_model(model, idle_client):
    order = np.argsort(Y, kind="stable")  # so that most blocks hold one class
    rows = X[order], np.array(["a", "b", "c"])[Y[order]], order % 4
    expected = clone(model).fit(*rows).decision_function(X)
    lazy = [da.from_array(part, chunks=(70, *part.shape[1:])) for part in rows]
    assert_allclose(clone(model).fit(*lazy).decision_function(X), expected, atol=1e-4)
    with idle_client.as_current():
        values = clone(model).fit(*lazy).decision_function(da.from_array(X, chunks=(100, 4)))
        assert_allclose(values.compute(), expected, atol=1e-4)


def test_experts_are_tasks_of_the_cluster(client):
    from distributed import get_task_stream

    with get_task_stream(client) as stream:
        MixtureSVC(n_experts=6, combine="vote").fit(X, Y)
    assert sum(str(task["key"]).startswith("expert-") for task in stream.data) == 6


@each_machine
def test_sparse_rows_give_the_dense_model(model):
    expected = clone(model).fit(X, Y).decision_function(X)
    assert_allclose(clone(model).fit(sp.csr_array(X), Y).decision_function(X), expected, atol=5e-3)


@each_machine
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_loaded_model_is_the_saved_one(model, layout, tmp_path):
    model = clone(model).fit(layout(X), Y)
    rs.save(model, tmp_path / "model.rsvm")
    loaded = rs.load(tmp_path / "model.rsvm")
    assert (loaded.report_, vars(loaded).keys()) == (model.report_, vars(model).keys())
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("model", "name", "change"),
    [
        (SphereSVC(), "coefficients", lambda coef: coef[1:]),
        (VOTING, "owners", lambda owners: owners + 1),
        (VOTING, "owners", lambda owners: owners - 1),
        (VOTING, "expert_biases", lambda biases: biases[:, 1:]),
        (VOTING, "consensus", lambda weights: weights * np.nan),
        (GATED, "gate", lambda gate: {**gate, "columns": gate["columns"] + 1}),
        (GATED, "gate", lambda gate: {**gate, "output": gate["output"][:, 1:]}),
        (GATED, "gate", lambda gate: {**gate, "hidden": gate["hidden"][1:]}),
    ],
)
def test_a_damaged_file_is_refused(model, name, change, tmp_path):
    path, kind = tmp_path / "model.rsvm", "reduce-svm model"
    rs.save(clone(model).fit(X[:60], Y[:60]), path)
    _, tree = read_archive(path, kind, 1)
    tree["model"][1][name] = change(tree["model"][1][name])
    write_archive(path, kind, 1, tree)
    with pytest.raises(ValueError, match="is damaged"):
        rs.load(path)


@each_machine
def test_files_are_scored_and_predicted(model, tmp_path):
    model = make_pipeline(rs.TableEncoder(), clone(model)).fit(X, Y)
    paths = [tmp_path / name for name in ("X.npy", "y.npy", "out.csv")]
    np.save(paths[0], X)
    np.save(paths[1], Y)
    data = rs.read(paths[0], target=paths[1])
    assert model.score(data) == np.mean(model.predict(X) == Y)
    assert rs.evaluate(model, data)["accuracy"] == model.score(data)
    rs.write_predictions(model, data, paths[2])
    assert_array_equal(
        np.loadtxt(paths[2], skiprows=1, delimiter=",", ndmin=2)[:, -1], model.predict(X)
    )


def test_a_mixture_is_no_libsvm_model(tmp_path):
    with pytest.raises((TypeError, ValueError), match="TwoStageSVC"):
        rs.export_libsvm(clone(VOTING).fit(X, Y), tmp_path / "model")


@each_machine
def test_a_failed_or_stopped_fit_leaves_the_earlier_model(model):
    model, bad = clone(model).fit(X, Y), X[:, :3].copy()
    before, bad[250, 2] = model.decision_function(X), np.nan
    with pytest.raises(ValueError, match="250"):
        model.fit(bad, Y)
    calls = iter(range(10**6))
    with allow(1, lambda: next(calls) > 12), pytest.raises(Stopped):
        model.fit(X[:, :3], Y)
    assert_array_equal(model.decision_function(X), before)


def fit_within(limit, n_rows):
    for model, share in ((MixtureSVC(max_rounds=2, n_hidden=10), 1), (SphereSVC(), 0.2)):
        model.set_params(C=10, gamma=0.004, memory_limit=limit, n_jobs=2)
        model.fit(rs.synthetic.line(int(share * n_rows)))


def test_a_fresh_process_stays_under_the_limit():
    limit = 260 * 10**6
    fit_within(limit, 2000)  # compiling is outside the limit
    command = [sys.executable, "-m", "tests.machines.test_shared", str(limit)]
    assert int(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=600)) < limit


if __name__ == "__main__":
    with added_memory() as peak:
        fit_within(int(sys.argv[1]), 200_000)
    print(peak())
