import pytest


@pytest.fixture(autouse=True)
def _stages_on_small_sets(monkeypatch):
    """By default, sets as small as these would be solved whole."""
    monkeypatch.setattr("reduce_svm.pipeline.route.stages._SMALL_PAIR", 0)
