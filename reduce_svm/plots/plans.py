"""A plan's steps, each as the rows that it chose or the SVM that it fitted."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import is_classifier

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.targets import without_labels
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.pipeline.plan import Plan
from reduce_svm.pipeline.results import ChosenRows
from reduce_svm.plots.layers import SIZE, draw_model, draw_rows, label
from reduce_svm.plots.style import axes_or_new
from reduce_svm.plots.view import MOST_ROWS, View, view_of

_PANEL = (4.0, 3.1)


def step(plan: Plan, *, ax: Any = None, legend: bool = True) -> Any:
    """The plan's last step: the rows that it chose, or its SVM over the rows that were solved.

    The plan is computed, as far as it has not been, and keeps its results. More than two features
    are projected on their first two principal components, where no line is the boundary.
    """
    view, classes = _background(plan)
    return _draw(axes_or_new(ax, SIZE), view, classes, plan, legend)


def steps(plan: Plan, *, axes: Sequence[Any] | None = None, legend: bool = True) -> Any:
    """A panel like `step`'s for each of `plan.steps`. The last one has the legend."""
    prefixes = [prefix for _, prefix in plan.steps]
    if axes is not None and np.size(axes) < len(prefixes):
        raise ValueError(f"The plan has {len(prefixes)} steps, and needs as many axes.")
    view, classes = _background(plan)
    panels = _panels(len(prefixes)) if axes is None else np.ravel(axes)[: len(prefixes)]
    for ax, prefix in zip(panels, prefixes, strict=True):
        _draw(ax, view, classes, prefix, legend and ax is panels[-1])
    if (key := panels[-1].get_legend()) and axes is None:
        key.set_in_layout(panels[-1].get_subplotspec().is_last_col())  # else it has a gap to fill
    return panels


def _panels(count: int) -> Array:
    across = count if count < 4 else 2 if count == 4 else 3
    down = math.ceil(count / across)
    figure = plt.figure(figsize=(_PANEL[0] * across + 1, _PANEL[1] * down), layout="constrained")
    return np.array([figure.add_subplot(down, across, i + 1) for i in range(count)])


def _background(plan: Plan) -> tuple[View, Array]:
    """A sample of all rows, and the classes if there are any."""
    if not plan.steps:
        raise ValueError("This plan has no step to draw yet. Add one, such as select().")
    chosen = plan.steps[0][1].compute()  # first, so that text is parsed only once
    if not is_classifier(plan.estimator):
        return view_of(without_labels(labelled_rows(plan.data)), None), np.arange(0)
    classes = chosen.classes_ if hasattr(chosen, "classes_") else np.unique(chosen.y)
    return view_of(plan.data, None), classes


def _draw(ax: Any, view: View, classes: Array, plan: Plan, legend: bool) -> Any:
    *earlier, (name, _) = plan.steps
    result, keys = plan.compute(), {}
    if isinstance(result, ChosenRows):
        draw_rows(ax, view, classes, _thinned(result))
        ax.set_title(f"{name}: {len(result):,} of {view.n_rows:,} rows")
    else:
        solved = _thinned(earlier[-1][1].compute()) if name == "solve" else view.marked
        draw_rows(ax, view, classes, solved)
        keys = draw_model(ax, view, result)
        ax.set_title(f"{name}: {result.report_.n_support:,} support vectors")
    return label(ax, view, classes, keys if legend else None)


def _thinned(rows: ChosenRows) -> Block:
    block = Block(rows.X) if rows.y is None else Block(rows.X, rows.y)
    return block.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]))
