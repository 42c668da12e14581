"""The rows that a selector kept, and those that made a model."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np
from sklearn.base import clone

from reduce_svm.dataset.block import Block
from reduce_svm.plots.layers import SIZE, dot, draw_model, draw_rows, label
from reduce_svm.plots.style import axes_or_new, literal, unwrapped
from reduce_svm.plots.view import view_of


def selection(selector: Any, X: Any, y: Any = None, *, ax: Any = None, legend: bool = True) -> Any:
    """What a copy of `selector` keeps, over a pale sample of all rows.

    More than two features are projected on their first two principal components.
    """
    view = view_of(X, y)
    kept = Block(*dask.compute(*clone(selector).fit_resample(X, y)))
    kept = replace(kept, y=np.asarray(kept.y))
    classes = np.union1d(view.sample.y, kept.y)
    ax = axes_or_new(ax, SIZE)
    draw_rows(ax, view, classes, kept)
    ax.set_title(f"{literal(type(selector).__name__)}: {len(kept):,} of {view.n_rows:,} rows")
    return label(ax, view, classes, {} if legend else None)


def boundary(model: Any, X: Any, y: Any = None, *, ax: Any = None, legend: bool = True) -> Any:
    """A fitted model's boundary, recovered rows and support vectors, over its training data.

    A pipeline is drawn in the features that reach its classifier. More than two features are
    projected on their first two principal components, where no line is the boundary.
    """
    steps, model = unwrapped(model)
    for step in steps:
        X = step.transform(X)
    support, recovered = model.support_vectors_, model.recovered_
    view = view_of(X, y, recovered)
    trained_on = (model.report_.n_rows, model.n_features_in_)
    if (given := (view.n_rows, view.sample.X.shape[1])) != trained_on:
        raise ValueError(f"Pass the training data: its shape was {trained_on}, not {given}.")
    ax = axes_or_new(ax, SIZE)
    draw_rows(ax, view, model.classes_, view.marked)
    keys = {"recovered": dot("grey")} if len(recovered) else {}
    keys |= draw_model(ax, view, model)
    title = f"{len(recovered):,} recovered, " if len(recovered) else ""
    title += f"{support.shape[0]:,} support vectors"
    if view.components is not None:
        title += f"\n(no boundary: {model.n_features_in_:,} features are projected)"
    ax.set_title(title)
    return label(ax, view, model.classes_, keys if legend else None)
