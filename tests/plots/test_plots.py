import sys
from types import SimpleNamespace

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reduce_svm as rs
from reduce_svm.events import StageFinished, listening

X, Y, _ = rs.synthetic.arrays(rs.synthetic.line(9_000))
WIDE = np.column_stack([X, X[:, ::-1] ** 0.5])


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return rs.TwoStageSVC(C=10, gamma=0.004, selector=rs.RandomSelection()).fit(X, Y)


def points(ax, layer):
    return np.asarray(ax.collections[layer].get_offsets())


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame, da.from_array])
def test_selection_draws_what_the_selector_keeps(form):
    selector = rs.RandomSelection(100)
    ax = rs.plots.selection(selector, form(X), Y)
    kept, _ = selector.fit_resample(X, Y)
    np.testing.assert_array_equal(points(ax, 0), X)
    np.testing.assert_array_equal(points(ax, 1), kept)
    assert ax.get_title() == f"RandomSelection: {len(kept)} of 9,000 rows"


def test_a_large_set_is_sampled():
    ax = rs.plots.selection(rs.RandomSelection(100), rs.synthetic.line(600_000))
    assert len(points(ax, 0)) == pytest.approx(20_000, rel=0.05)


def test_boundary_draws_the_rows_that_made_the_model(model):
    ax = rs.plots.boundary(model, X, Y)
    (recover,) = (stage for stage in model.report_.stages if stage.name == "recover")
    assert len(points(ax, 1)) == recover.rows_out
    np.testing.assert_array_equal(points(ax, 1), X[np.sort(model.recovered_)])
    np.testing.assert_array_equal(points(ax, 2), model.support_vectors_)
    line = ax.collections[3].get_paths()[0].vertices
    assert np.median(np.abs(line @ [1.2, 2.3] - 85)) < 0.3
    with pytest.raises(ValueError, match="Pass the training data"):
        rs.plots.boundary(model, X[:100], Y[:100])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_more_features_are_projected_without_a_boundary(form):
    pipeline = make_pipeline(StandardScaler(with_mean=False), rs.TwoStageSVC()).fit(form(WIDE), Y)
    ax = rs.plots.boundary(pipeline, form(WIDE), Y)
    assert "no boundary: 4 features" in ax.get_title() and len(ax.collections) == 3
    np.testing.assert_allclose(points(ax, 2), points(ax, 0)[pipeline[-1].support_], atol=1e-3)


def test_wide_sparse_text_is_read_lazily(tmp_path):
    wide, path = sp.random(300, 5_000, 0.01, "csr", random_state=0), str(tmp_path / "wide.libsvm")
    dump_svmlight_file(wide, Y[:300], path)
    data = rs.read(path)
    ax = rs.plots.selection(rs.RandomSelection(), data)
    np.testing.assert_allclose(points(ax, 1), points(ax, 0), atol=1e-5)
    model = rs.TwoStageSVC().fit(data)
    assert len(points(rs.plots.boundary(model, data), 2)) == len(model.support_)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_raw_table_is_drawn_as_encoded_without_its_unlabelled_rows(tmp_path, lazy):
    table = pd.DataFrame({"size": X[:300, 0], "kind": np.where(X[:300, 1] > 20, "a", "b")})
    labels = pd.Series(np.where(Y[:300] > 0, "yes", "no")).mask(np.arange(300) < 7)
    table.assign(y=labels).to_csv(tmp_path / "raw.csv", index=False)
    data = (rs.read(tmp_path / "raw.csv", target="y"),) if lazy else (table[7:], labels[7:])
    pipeline = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC()).fit(*data)
    assert len(points(rs.plots.boundary(pipeline, *data), 0)) == 293


def test_names_and_labels_stay_text(tmp_path):
    table = pd.DataFrame(X[:300], columns=[r"$\nonsense$", "US$ 1 to US$ 2"])
    labels = np.array(["$a^$", "_hidden", "c"])[np.digitize(X[:300, 0], [10, 30])]
    rs.save(rs.TwoStageSVC().fit(table, labels), tmp_path / "model")
    ax = rs.plots.boundary(rs.load(tmp_path / "model"), table, labels)
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(tmp_path / "plot.svg")
    drawn = (tmp_path / "plot.svg").read_text()
    assert all(f">{text}</text>" in drawn for text in {*table.columns, *labels})


def test_data_that_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="at least two features"):
        rs.plots.selection(rs.RandomSelection(), X[:, :1], Y)
    with pytest.raises(ValueError, match="needs labels"):
        rs.plots.selection(rs.RandomSelection(), X)


def test_stages_has_a_bar_for_each(model):
    rows, seconds = rs.plots.stages(model)
    stages = model.report_.stages
    assert texts(rows.get_yticklabels()) == [stage.name for stage in stages]
    assert list(rows.containers[0].datavalues) == [stage.rows_in for stage in stages]
    assert list(seconds.containers[0].datavalues) == [stage.seconds for stage in stages]


def test_search_lays_a_pipelines_scores_on_a_grid():
    grid = {"twostagesvc__C": [10, 0.1, 1], "twostagesvc__gamma": ["scale", 0.01]}
    search = GridSearchCV(make_pipeline(StandardScaler(), rs.TwoStageSVC()), grid, cv=2)
    with pytest.raises(ValueError, match="pass a fitted search"):
        rs.plots.search(search)
    ax = rs.plots.search(search.fit(X[:200], Y[:200]))
    scores = search.cv_results_["mean_test_score"].reshape(3, 2)
    np.testing.assert_array_equal(ax.images[0].get_array(), scores[[1, 2, 0], ::-1])
    assert texts(ax.get_xticklabels()) == ["0.01", "scale"]
    assert texts(ax.get_yticklabels()) == ["0.1", "1", "10"]


def test_search_shows_the_best_over_other_parameters():
    candidates = [{"C": C, "degree": degree} for C in (1, 2) for degree in (2, 3)]
    results = {"params": candidates, "mean_test_f1": [0.5, 0.7, np.nan, 0.6]}
    ax = rs.plots.search(SimpleNamespace(cv_results_=results), metric="f1")
    assert texts(ax.texts) == ["0.7000", "0.6000"]
    with pytest.raises(ValueError, match=r"metric= among \['f1'\]"):
        rs.plots.search(SimpleNamespace(cv_results_=results))


def test_without_matplotlib_the_message_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ImportError, match=r"reduce-svm\[plots\]"):
        patch.setitem(sys.modules, "matplotlib", None)
        patch.delitem(sys.modules, "reduce_svm.plots", raising=False)
        rs.__getattr__("plots")


def test_steps_draws_each_of_a_plans_results_and_computes_none_again():
    chosen = rs.Plan(rs.TwoStageSVC(C=10, gamma=0.004), X, Y).select(rs.MEBClustering(100))
    final, events = chosen.prove(), []
    final.compute()
    with listening(events.append):
        panels = rs.plots.steps(final)
    assert not [event for event in events if isinstance(event, StageFinished)]
    names = [ax.get_title().split(":")[0] for ax in panels]
    assert names == ["select", "solve", "recover", "solve", "prove"]
    select, first, recover, _, prove = (prefix.compute() for _, prefix in final.steps)
    for panel, layer, expected in [
        (0, 0, X),
        (0, 1, chosen.compute().X),
        (1, 1, select.X),
        (1, 2, first.support_vectors_),
        (2, 1, recover.X),
        (3, 1, recover.X),
        (4, 2, prove.support_vectors_),
    ]:
        np.testing.assert_array_equal(points(panels[panel], layer), expected)
    line = panels[4].collections[3].get_paths()[0].vertices
    assert np.median(np.abs(line @ [1.2, 2.3] - 85)) < 0.3


@pytest.mark.parametrize("svm", [rs.TwoStageSVC(), rs.TwoStageSVR(), rs.TwoStageOneClassSVM()])
@pytest.mark.parametrize("rows", [X[:400], WIDE[:400]])
def test_any_plan_on_files_is_drawn(svm, rows, tmp_path):
    pd.DataFrame(rows).assign(y=Y[:400]).to_csv(tmp_path / "rows.csv", index=False)
    data = rs.read(tmp_path / "rows.csv", target="y")
    first = rs.Plan(svm, data).select(rs.RandomSelection(80)).solve()
    for plan, n_solved in ((first, 80), (svm.plan(data), 0)):
        ax = rs.plots.step(plan)
        drawn = [len(points(ax, layer)) for layer in range(3)]
        assert drawn == [400, n_solved, len(plan.compute().support_)]
        assert len(ax.collections) == 3 + (rows.shape[1] == 2)


def test_plans_that_cannot_be_drawn_are_refused():
    root = rs.Plan(rs.TwoStageSVC(), X, Y)
    with pytest.raises(ValueError, match="no step"):
        rs.plots.steps(root)
    with pytest.raises(ValueError, match="2 steps"):
        rs.plots.steps(root.select().solve(), axes=[plt.gca()])
    with pytest.raises(ValueError, match="callable"):
        rs.plots.step(rs.Plan(rs.TwoStageSVC(kernel=lambda A, B: A @ B.T), X, Y).select())
