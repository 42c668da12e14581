"""A plan reads nothing until it is computed, reads nothing twice, and gives `fit`'s model."""

from collections import Counter
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.utils import key_split
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import reduce_svm as rs
from reduce_svm.events import BudgetProgress, Planned, listening
from tests import oracles
from tests.pipeline.logged import LoggedPiece
from tests.samples import blobs, checkerboard, waves

X, y = checkerboard(6000)
SVM, PIECES = rs.TwoStageSVC(C=10, gamma=20), 4


@pytest.fixture
def logged(tmp_path):
    """The data in Parquet files, and a function that counts the passes over them so far."""
    table, log = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}), tmp_path / "log"
    for number, rows in enumerate(np.array_split(np.arange(len(y)), PIECES)):
        table.iloc[rows].to_parquet(tmp_path / f"{number}.parquet", index=False)
    data = rs.read(tmp_path / "*.parquet", target="y")
    log.touch()
    pieces = tuple(LoggedPiece(piece, log) for piece in data.pieces)
    assert len(pieces) == PIECES
    return replace(data, pieces=pieces), lambda: len(log.read_text()) / PIECES


def names(model):
    return [stage.name for stage in model.report_.stages]


def test_each_stage_is_computed_once_and_only_when_asked(logged):
    data, passes = logged
    chosen = rs.Plan(SVM, data).select(rs.MEBClustering(200))
    first = chosen.solve()
    near = first.recover(rs.MarginRecovery())
    second = near.solve()
    final = second.prove()
    assert "recover" in repr(final) and "MEBClustering" in final._repr_html_()
    final.__dask_graph__(), SVM.plan(data)
    assert passes() == 0

    rows = chosen.compute()
    assert passes() == 2 and len(rows) < 400 and (rows.rows == -1).any()
    assert list(rows.to_pandas()) == ["a", "b", "y", "weight"]
    rough = first.compute()
    assert names(rough)[-1] == "stage 1" and "stage 1" in rough.report_.verdict and passes() == 2
    recovered = near.compute()
    margins = (2 * y - 1) * rough.decision_function(X)
    assert_array_equal(recovered.rows, np.flatnonzero(margins <= 2))
    assert_array_equal(recovered.X, X[recovered.rows])
    assert_array_equal(recovered.y, y[recovered.rows])
    assert passes() == 3 and f"6,000 rows -> {len(recovered):,}" in repr(final)

    model = final.compute()
    oracles.assert_proved(model, X, y)
    assert passes() == model.report_.n_passes == 3 + sum("check" in n for n in names(model))
    assert names(model)[:5] == ["survey", "select", "stage 1", "recover", "stage 2"]
    assert not second.compute().report_.exact and final.compute() is not model
    assert passes() == model.report_.n_passes and not hasattr(SVM, "report_")


@pytest.mark.parametrize("scheduler", ["threads", "synchronous", "cluster"])
def test_dask_computes_shared_stages_once(logged, scheduler, request):
    data, passes = logged
    root = rs.Plan(SVM, data)
    first = root.select("meb").solve()
    plans = first.recover().solve(), first.recover("cluster"), root.select("hull")
    tasks = Counter(map(key_split, plans[0].__dask_graph__()))
    assert tasks["survey-piece"] == tasks["select-piece"] == tasks["recover-piece"] == PIECES
    scheduler = request.getfixturevalue("client") if scheduler == "cluster" else scheduler
    model, near, outline = dask.compute(*plans, scheduler=scheduler)
    assert passes() == 5  # one survey, two selections and two recoveries
    assert names(model) == ["survey", "select", "stage 1", "recover", "stage 2"]
    oracles.assert_same_objective(model, plans[0].compute())
    assert_array_equal(near.rows, plans[1].compute().rows)
    assert_array_equal(outline.rows, plans[2].compute().rows)

    before = passes()
    (proved,) = dask.compute(plans[0].prove(), scheduler=scheduler)
    oracles.assert_proved(proved, X, y)
    assert passes() - before == sum("check" in name for name in names(proved))


def as_text(folder):
    for number, rows in enumerate(np.array_split(np.c_[X, y], 2)):
        pd.DataFrame(rows, columns=["a", "b", "y"]).to_csv(folder / f"{number}.csv", index=False)
    return (rs.read(folder / "*.csv", target="y"),)


def as_frame(_):
    frame = dd.from_pandas(pd.DataFrame(np.c_[X, y], columns=list("aby")), npartitions=3)
    frame = frame[frame.a > -1]  # so that its lengths are unknown
    return frame[["a", "b"]], frame.y


INPUTS = {
    "array": lambda _: (X, y),
    "sparse": lambda _: (sp.csr_array(X), y),
    "dask array": lambda _: (da.from_array(X, (1500, 2)), da.from_array(y, 2000)),
    "dask frame": as_frame,
    "text": as_text,
}


@pytest.mark.parametrize("kind", INPUTS)
def test_a_plan_built_by_hand_gives_the_model_of_fit(kind, tmp_path):
    data = INPUTS[kind](tmp_path)
    selector = rs.MEBClustering(300, random_state=3)
    fitted = rs.TwoStageSVC(C=10, gamma=20, selector=selector, finish="none").fit(*data)
    plan = rs.Plan(SVM, *data).select(selector).solve().recover().solve()
    for model in (dask.compute(plan)[0], plan.compute(), fitted.plan(*data).compute()):
        assert_array_equal(model.recovered_, fitted.recovered_)
        oracles.assert_same_objective(model, fitted)
    oracles.assert_same_objective(plan.prove().compute(), SVM.plan(*data).compute())


def test_a_budget_ends_a_plan():
    svm, events = rs.TwoStageSVC(C=10, gamma=20, finish="budget", max_support=60), []
    X, y = checkerboard(20_000)
    with listening(events.append):
        model = rs.Plan(svm, X, y).select().solve().budget().compute()
    assert_allclose(model.dual_coef_, svm.fit(X, y).dual_coef_, rtol=1e-6)
    assert events[0] == Planned(("survey", "select", "stage 1", "centres", "budget fit"))
    last = [event for event in events if isinstance(event, BudgetProgress)][-1]
    assert last.objective > 0 and "stage 1" in last.held_out
    assert len(rs.Plan(SVM, X, y).budget(30).compute().support_) <= 30


def test_regression_counts_and_gives_source_rows():
    rows, targets = waves(3000)
    chosen = rs.Plan(rs.TwoStageSVR(epsilon=0.5), rows, targets).select(rs.RandomSelection(400))
    near = chosen.solve().recover()
    assert len(chosen.compute()) == 400
    for kept in (chosen.compute(), near.compute()):
        assert len(np.unique(kept.rows)) == len(kept) < 3000
        assert_allclose(kept.y, targets[kept.rows], atol=1e-14)
    model = near.prove().compute()
    oracles.assert_regression_solved(model, rows, targets)
    assert max(stage.rows_in for stage in model.report_.stages) == 3000


def test_one_class():
    chosen = rs.Plan(rs.TwoStageOneClassSVM(nu=0.1), X).select()
    assert chosen.compute().y is None and list(chosen.compute().to_pandas()) == [0, 1, "weight"]
    oracles.assert_one_class_solved(chosen.prove().compute(), X)


def test_a_callable_kernel():
    rows, labels = blobs(300)
    svm = rs.TwoStageSVC(kernel=lambda A, B: A @ B.T)
    chosen = rs.Plan(svm, rows, labels).select(rs.RandomSelection(40))
    assert_array_equal(chosen.compute().X, rows[chosen.compute().rows])
    expected = rs.TwoStageSVC(kernel="linear").fit(rows, labels).decision_function(rows)
    assert_allclose(chosen.prove().compute().decision_function(rows), expected, atol=0.01)


def test_stages_may_be_repeated_or_left_out():
    root = rs.Plan(SVM, X, y)
    assert len(root.compute()) == len(y)
    large = root.select(rs.RandomSelection(5000))
    twice = large.select(rs.RandomSelection(300))
    assert len(large.compute()) == 5000 and set(twice.compute().rows) < set(large.compute().rows)
    first = twice.solve()
    one, other = first.recover(rs.MarginRecovery(1)), rs.NeighborRecovery(3)
    both = np.union1d(one.compute().rows, first.recover(other).compute().rows)
    assert_array_equal(one.recover(other).compute().rows, both)
    again = one.solve().recover("cluster").select("tree").solve().recover().prove().compute()
    oracles.assert_proved(again, X, y)
    oracles.assert_same_objective(again, root.prove().compute())
    assert "stage 4" in names(again)


class NearSupport(rs.Recovery):
    def wants(self, X, y, margins, support_vectors):
        return np.linalg.norm(X[:, None] - support_vectors, axis=2).min(axis=1) < 0.05


class Numbers(rs.Recovery):
    def wants(self, X, y, margins, support_vectors):
        return margins


def test_a_recovery_of_one_s_own():
    first = rs.Plan(SVM, X, y).select(rs.RandomSelection(300)).solve()
    wanted = NearSupport().wants(X, y, None, first.compute().support_vectors_)
    assert_array_equal(first.recover(NearSupport()).compute().rows, np.flatnonzero(wanted))
    oracles.assert_proved(rs.TwoStageSVC(recovery=NearSupport()).fit(X, y), X, y)
    with pytest.raises(ValueError, match=r"Numbers\.wants must return booleans"):
        first.recover(Numbers()).compute()


def test_stages_out_of_order_are_refused_at_once():
    root = rs.Plan(SVM, X, y)
    for build, message in [
        (root.recover, "must follow solve"),
        (root.select().solve().solve, "must follow"),
        (root.select().solve().select, "must follow"),
        (root.prove().solve, "has ended"),
        (SVM.plan(X, y).prove, "has ended"),
        (lambda: root.select("balls"), "'meb'"),
        (lambda: root.budget(1), "max_support"),
        (lambda: rs.Plan(rs.TwoStageSVR(), X, y).select("meb"), "RandomSelection"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()
    with pytest.raises(TypeError, match="NuSVC"):
        rs.Plan(rs.machines.NuSVC(), X, y)
    with pytest.raises(TypeError, match=r"compute\(\) keeps"):
        dask.persist(root.select())


def test_a_plan_that_was_cut_short_is_not_kept():
    plan = rs.TwoStageSVC(C=10, gamma=20, max_time=1e-9).plan(X, y)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert not plan.compute().report_.exact
    assert "check" in repr(plan) and "support vectors" not in repr(plan)


def test_the_default_selector_and_recovery_may_be_named(monkeypatch):
    monkeypatch.setattr("reduce_svm.pipeline.route.stages._SMALL_PAIR", 10**5)
    default = names(rs.TwoStageSVC().fit(X, y))
    assert names(rs.TwoStageSVC(selector="auto", recovery="auto").fit(X, y)) == default
    assert "select" not in default and "select" in names(
        rs.TwoStageSVC(selector="random").fit(X, y)
    )


def test_a_lazy_resampling_has_a_task_for_each_piece(logged):
    data, passes = logged
    kept, labels = rs.MEBClustering(100).fit_resample(data)
    tasks = Counter(map(key_split, kept.__dask_graph__()))
    assert tasks["survey-piece"] == tasks["select-piece"] == PIECES and passes() == 0
    assert len(dask.compute(kept, labels)[0]) > 100 and passes() == 2
