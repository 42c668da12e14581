import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import reduce_svm as rs
from reduce_svm.events import StageFinished, listening
from tests.samples import checkerboard

X, y = checkerboard(4000)
SVM = rs.TwoStageSVC(C=10, gamma=20)
TWO = {"few": rs.RandomSelection(200), "balls": rs.MEBClustering(100)}
STEADY = ["selected", "recovered", "stage_1_score", "stage_2_score"]


def test_all_six_are_tried_and_share_a_survey():
    events = []
    with listening(events.append):
        table = rs.compare_selectors(SVM, X, y)
    assert list(table.index) == ["random", "meb", "hull", "fisher", "tree", "cascade"]
    names = [event.name for event in events if isinstance(event, StageFinished)]
    assert names.count("survey") == 3  # each of the two trees needs a larger sample
    assert names.count("stage 2") == 6
    assert (table.stage_2_score > 0.9).all() and (table.seconds > table.select_seconds).all()
    assert not hasattr(SVM, "report_")


def test_the_numbers_are_those_of_fits_that_never_saw_the_test_rows():
    seen, weight = [], np.random.default_rng(0).uniform(0.5, 2, len(y))
    numbered = np.c_[X, np.arange(len(y))]
    noting = FunctionTransformer(lambda rows: seen.append(rows[:, 2].astype(int)) or rows[:, :2])
    pipeline = make_pipeline(noting, StandardScaler(), rs.TwoStageSVC(C=10, gamma=2))
    table = rs.compare_selectors(pipeline, numbered, y, weight, selectors=TWO, test_size=0.3)
    train, test = seen
    assert sorted([*train, *test]) == list(range(4000)) and len(test) == pytest.approx(1200, abs=2)
    scaled = StandardScaler().fit(X[train]).transform(X)
    for name, selector in TWO.items():
        model = rs.TwoStageSVC(C=10, gamma=2, selector=selector, finish="none")
        model.fit(scaled[train], y[train], weight[train])
        assert table.recovered[name] == len(model.recovered_)
        assert table.stage_2_score[name] == model.score(scaled[test], y[test], weight[test])
    assert table.selected["few"] == 200 and (table.stage_1_score < table.stage_2_score).all()


def as_csv(folder):
    pd.DataFrame(X).assign(y=y).to_csv(folder / "rows.csv", index=False)
    return (rs.read(folder / "rows.csv", target="y"),)


INPUTS = {
    "pandas": lambda _: (pd.DataFrame(X, np.arange(4000)[::-1]), list(y)),
    "polars": lambda _: (pl.DataFrame(X).lazy(), pl.Series(y)),
    "sparse": lambda _: (sp.coo_array(X), y),
    "dask": lambda _: (da.from_array(X, (1500, 2)), y),
    "csv": as_csv,
}


@pytest.mark.parametrize("kind", INPUTS)
def test_any_input_gives_the_same_table(kind, tmp_path):
    few = [rs.RandomSelection(200)]
    expected = rs.compare_selectors(SVM, X, y, selectors=few)
    table = rs.compare_selectors(SVM, *INPUTS[kind](tmp_path), selectors=few)
    assert_frame_equal(table[STEADY], expected[STEADY], rtol=0.01)


@pytest.mark.parametrize("kind", ["pandas", "polars", "sparse"])
def test_a_pipeline_gets_rows_in_memory_as_they_are(kind):
    pipeline = make_pipeline(StandardScaler(with_mean=False), rs.TwoStageSVC(C=10, gamma=2))
    table = rs.compare_selectors(pipeline, *INPUTS[kind](None), selectors=["random"])
    assert table.stage_2_score.item() > 0.9


def test_an_encoder_on_files_and_a_cluster(tmp_path, client):
    pipeline = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC(C=10, gamma=2))
    table = rs.compare_selectors(pipeline, *as_csv(tmp_path), selectors=[["random", "tree"]])
    assert table.stage_2_score.item() > 0.9


def test_a_selector_that_refuses_sparse_rows_gets_a_note():
    wide = sp.hstack([X, sp.csr_array((len(y), 200))], "csr")
    table = rs.compare_selectors(SVM, wide, y, selectors=["hull", "random"])
    assert "cannot take sparse" in table.note["hull"] and table.loc["hull", STEADY].isna().all()
    assert table.stage_2_score["random"] > 0.9


def test_bad_arguments_are_refused():
    for selectors, message in [("meb", "a list"), ([], "at least one"), (["balls"], "'meb'")]:
        with pytest.raises(ValueError, match=message):
            rs.compare_selectors(SVM, X, y, selectors=selectors)
    with pytest.raises(ValueError, match="needs labels"):
        rs.compare_selectors(SVM, X)
    with pytest.raises(TypeError, match="TwoStageSVC"):
        rs.compare_selectors(rs.TwoStageSVR(), X, y)
