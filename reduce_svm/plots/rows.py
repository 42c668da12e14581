"""The rows that a selector kept, and those that made a model."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from sklearn.base import clone

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.plots.style import BLUE, GREY, ORANGE, axes_or_new, literal, unwrapped
from reduce_svm.plots.view import View, view_of

_SIZE = (6.4, 4.6)
_GRID = 300
_MOST_CLASSES_NAMED = 12
_COLOURS = to_rgba_array([BLUE, ORANGE, *colormaps["tab10"](range(2, 10)), "navy", "gold"])
_PALE = 1 - 0.2 * (1 - _COLOURS)  # not translucent, since crowded rows would add up to solid


def selection(selector: Any, X: Any, y: Any = None, *, ax: Any = None, legend: bool = True) -> Any:
    """What a copy of `selector` keeps, over a pale sample of all rows.

    More than two features are projected on their first two principal components.
    """
    view = view_of(X, y)
    kept = Block(*dask.compute(*clone(selector).fit_resample(X, y)))
    kept = replace(kept, y=np.asarray(kept.y))
    classes = np.union1d(view.sample.y, kept.y)
    ax = axes_or_new(ax, _SIZE)
    _scatter(ax, view, classes, view.sample, _PALE)
    _scatter(ax, view, classes, kept, _COLOURS)
    ax.set_title(f"{literal(type(selector).__name__)}: {len(kept):,} of {view.n_rows:,} rows")
    return _label(ax, view, classes, {} if legend else None)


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
    ax = axes_or_new(ax, _SIZE)
    _scatter(ax, view, model.classes_, view.sample, _PALE)
    _scatter(ax, view, model.classes_, view.marked, _COLOURS)
    ring = 2.2 * _area(support.shape[0])
    ax.scatter(*view.project(support).T, s=ring, fc="none", ec="k", lw=ring / 45)
    keys = {"recovered": _dot("grey")} if len(recovered) else {}
    keys["support vector"] = _dot("none", markeredgecolor="k")
    title = f"{len(recovered):,} recovered, " if len(recovered) else ""
    title += f"{support.shape[0]:,} support vectors"
    if view.components is None:
        _draw_boundary(ax, model)
        keys["boundary"] = Line2D([], [], color="k", linewidth=1.2)
    else:
        title += f"\n(no boundary: {model.n_features_in_:,} features are projected)"
    ax.set_title(title)
    return _label(ax, view, model.classes_, keys if legend else None)


def _draw_boundary(ax: Any, model: Any) -> None:
    limits = ax.get_xlim(), ax.get_ylim()
    across, up = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in limits))
    grid = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(model, "feature_names_in_"):
        grid = pd.DataFrame(grid, columns=model.feature_names_in_)
    if len(model.classes_) == 2:
        fields = [model.decision_function(grid)]
    else:
        predicted = model.predict(grid)
        fields = [(predicted == label) - 0.5 for label in np.unique(predicted)]
    for field in fields:
        ax.contour(across, up, field.reshape(up.shape), [0], colors="k", linewidths=1.2)


def _scatter(ax: Any, view: View, classes: Array, rows: Block, palette: Array) -> None:
    colours = palette[pd.Index(classes).get_indexer(rows.y) % len(palette)]
    ax.scatter(*view.project(rows.X).T, c=colours, s=_area(len(rows)), lw=0, rasterized=True)


def _area(n_points: int) -> float:
    """The more points, the smaller each."""
    return float(np.clip(180 / np.sqrt(n_points or 1), 3, 14))


def _dot(colour: Any, **style: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", markersize=5, color=colour, **style)


def _label(ax: Any, view: View, classes: Array, keys: dict[str, Line2D] | None) -> Any:
    """Name the axes and, unless `keys` is None, the classes and the `keys`."""
    ax.set(xlabel=literal(view.axis_names[0]), ylabel=literal(view.axis_names[1]))
    ax.spines[:].set_color(GREY)
    named = classes if len(classes) <= _MOST_CLASSES_NAMED else classes[:0]
    if keys is not None and len(named) + len(keys):
        handles = [*map(_dot, _COLOURS[: len(named)]), *keys.values()]
        labels = [*map(literal, named), *keys]
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
