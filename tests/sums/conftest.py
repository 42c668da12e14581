import pytest

from reduce_svm.pipeline.memory import MemoryPlan


@pytest.fixture
def cramped(monkeypatch):
    """Room for the passes, in small blocks, but not to hold a few hundred rows."""
    plan = MemoryPlan(room=20_000, reserved=0, copies=1, slots=2, block_bytes=20_000)
    monkeypatch.setattr(MemoryPlan, "of", lambda *_: plan)


@pytest.fixture(params=["held", "streamed"])
def streamed(request):
    if request.param == "streamed":
        request.getfixturevalue("cramped")
    return request.param == "streamed"
