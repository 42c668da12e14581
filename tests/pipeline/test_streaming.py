"""Text is parsed once, long files stream, and graphs stay small."""

import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import cloudpickle
import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import reduce_svm as rs
from reduce_svm.events import PassProgress, StageStarted, listening
from reduce_svm.execution.counting import counted
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import added, fold, stream
from tests import oracles
from tests.pipeline.logged import LoggedPiece
from tests.samples import checkerboard

X, y = checkerboard(6000)


@pytest.fixture
def compressed(tmp_path):
    """One file that cannot be split, and a function that tells how often it was parsed."""
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_csv(tmp_path / "rows.csv.gz", index=False)
    data, log = rs.read(tmp_path / "rows.csv.gz", target="y"), tmp_path / "log"
    (piece,) = data.pieces
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        yield replace(data, pieces=(LoggedPiece(piece, log),)), lambda: log.stat().st_size


@pytest.fixture(params=["threads", "cluster"])
def engine(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with open_engine(None) as engine:
        engine.block_bytes = 2000
        yield engine


def test_text_is_parsed_once(compressed):
    data, parses = compressed
    model = rs.TwoStageSVC(selector=rs.RandomSelection(100)).fit(data)
    assert model.report_.n_passes >= 4 and parses() == 1
    oracles.assert_proved(model, X, y)


def test_a_compressed_file_becomes_many_tasks(compressed, engine):
    data, parses = compressed
    data = counted(engine, data)
    assert len(data.pieces) > 10
    assert_array_equal(fold(engine, data, "y", lambda block: block.y, np.concatenate), y)
    assert parses() == 1


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: shutil.rmtree(path.parent, True)])
def test_a_lost_copy_is_made_again(compressed, tmp_path, lose):
    def clean_up(event):
        if event == StageStarted("recover"):
            lose(next(tmp_path.glob("reduce-svm-*/*.block")))

    with listening(clean_up):
        model = rs.TwoStageSVC(selector=rs.RandomSelection(100)).fit(compressed[0])
    oracles.assert_proved(model, X, y)
    assert not list(tmp_path.glob("reduce-svm-*"))


def test_one_parse_restores_every_cut(compressed, tmp_path):
    data, parses = compressed
    with open_engine(1) as engine:
        engine.block_bytes = 2000
        data = counted(engine, data)
        for path in tmp_path.glob("reduce-svm-*/*.block"):
            path.unlink()
        assert_array_equal(fold(engine, data, "y", lambda block: block.y, np.concatenate), y)
    assert parses() == 2


@pytest.mark.parametrize("lengths", [None, (len(y), len(y))])
def test_a_stream_of_long_pieces_holds_few_results(compressed, engine, lengths):
    data = replace(compressed[0], pieces=2 * compressed[0].pieces, lengths=lengths)
    alive, most_rows, compute = weakref.WeakValueDictionary(), [0], engine.compute

    def watched(*arguments, **options):
        values = compute(*arguments, **options)
        tasks = [value[0] for value in values if isinstance(value, tuple)]
        alive.update({id(result): result for results in tasks for result in results})
        most_rows.append(sum(map(len, alive.values())))
        return values

    def rows_and_labels(block):
        return np.column_stack([block.rows if lengths else block.y, block.y])

    engine.compute = watched
    found = np.concatenate([part.copy() for part in stream(engine, data, "y", rows_and_labels)])
    assert_array_equal(found[:, 1], np.tile(y, 2))
    assert lengths is None or np.array_equal(found[:, 0], np.arange(2 * len(y)))
    assert 0 < max(most_rows) < len(y) / 2


def test_a_stream_of_one_piece_reports_progress():
    events = []
    with open_engine(None) as engine, listening(events.append):
        engine.block_bytes = 2000
        assert sum(stream(engine, rs.synthetic.line(1000), "rows", len)) == 1000
    progress = [(event.done, event.total) for event in events if isinstance(event, PassProgress)]
    assert progress[:4] == [(done, 1000) for done in (250, 500, 750, 1000)]


def test_the_model_travels_once_and_not_in_the_graph(client, monkeypatch):
    model, sizes = np.ones(1_000_000), {"get": [], "submit": []}
    for name, seen in sizes.items():
        send = getattr(type(client), name)

        def measured(self, work, *arguments, seen=seen, send=send, **options):
            seen.append(len(cloudpickle.dumps(work)))
            return send(self, work, *arguments, **options)

        monkeypatch.setattr(type(client), name, measured)
    with open_engine(None) as engine:
        data = rs.synthetic.line(3_000_000)
        assert fold(engine, data, "rows", lambda block: len(block) * model[0], added) == 3_000_000
    assert sizes["submit"] == [pytest.approx(model.nbytes, rel=0.01)]
    assert max(sizes["get"]) < 2000 * len(data.pieces)
