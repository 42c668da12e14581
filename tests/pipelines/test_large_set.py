import sys

import pytest

import reduce_svm as rs
from pipelines import large_set


@pytest.mark.parametrize("place", ["--workers", "--scheduler"])
def test_it_writes_trains_and_saves(place, idle_client, tmp_path, monkeypatch, capsys):
    where = idle_client.scheduler.address if place == "--scheduler" else "1"
    arguments = [str(tmp_path), "--problem", "line", "--rows", "3e4", place, where]
    monkeypatch.setattr(sys, "argv", ["large_set", *arguments])
    large_set.main()
    assert "Exact: the KKT gap over all 30,000 rows" in capsys.readouterr().out
    assert large_set.excess_error(rs.load(tmp_path / "line.rsvm"), "line", 20_000) < 0.3
    assert len(list((tmp_path / "checkpoints").iterdir())) == 1
