"""Pictures of selectors, plans, models, reports and searches. Each returns matplotlib's axes."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError('reduce_svm.plots needs matplotlib: pip install "reduce-svm[plots]".')

from reduce_svm.plots.grid import search
from reduce_svm.plots.plans import step, steps
from reduce_svm.plots.rows import boundary, selection
from reduce_svm.plots.timeline import stages

__all__ = ["boundary", "search", "selection", "stages", "step", "steps"]
