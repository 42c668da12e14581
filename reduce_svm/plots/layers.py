"""What a picture of rows is made of: rows, support vectors, a boundary and a legend."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from sklearn.base import is_regressor

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.plots.style import BLUE, GREY, ORANGE, literal
from reduce_svm.plots.view import View

SIZE = (6.4, 4.6)
_GRID = 300
_MOST_CLASSES_NAMED = 12
_COLOURS = to_rgba_array([BLUE, ORANGE, *colormaps["tab10"](range(2, 10)), "navy", "gold"])
_PALE = 1 - 0.2 * (1 - _COLOURS)  # not translucent, since crowded rows would add up to solid


def draw_rows(ax: Any, view: View, classes: Array, rows: Block) -> None:
    """`rows` over the view's pale sample. Without `classes`, all have one colour."""
    _scatter(ax, view, classes, view.sample, _PALE)
    _scatter(ax, view, classes, rows, _COLOURS)


def draw_model(ax: Any, view: View, model: Any) -> dict[str, Line2D]:
    """The support vectors and, unless the view is a projection, the boundary. Gives their keys."""
    support = model.support_vectors_
    ring = 2.2 * _area(support.shape[0])
    ax.scatter(*view.project(support).T, s=ring, fc="none", ec="k", lw=ring / 45)
    keys = {"support vector": dot("none", markeredgecolor="k")}
    if view.components is None:
        _draw_lines(ax, model)
        name = "prediction" if is_regressor(model) else "boundary"
        keys[name] = Line2D([], [], color="k", linewidth=1.2)
    return keys


def _draw_lines(ax: Any, model: Any) -> None:
    limits = ax.get_xlim(), ax.get_ylim()
    across, up = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in limits))
    grid = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(model, "feature_names_in_"):
        grid = pd.DataFrame(grid, columns=model.feature_names_in_)
    if is_regressor(model):
        values = model.predict(grid).reshape(up.shape)
        ax.clabel(ax.contour(across, up, values, 5, colors="k", linewidths=0.8), fontsize=8)
        return
    if len(getattr(model, "classes_", ())) <= 2:
        fields = [model.decision_function(grid)]
    else:
        predicted = model.predict(grid)
        fields = [(predicted == label) - 0.5 for label in np.unique(predicted)]
    for field in fields:
        ax.contour(across, up, field.reshape(up.shape), [0], colors="k", linewidths=1.2)


def _scatter(ax: Any, view: View, classes: Array, rows: Block, palette: Array) -> None:
    codes = pd.Index(classes).get_indexer(rows.y) if len(classes) else np.zeros(len(rows), int)
    colours = palette[codes % len(palette)]
    ax.scatter(*view.project(rows.X).T, c=colours, s=_area(len(rows)), lw=0, rasterized=True)


def _area(n_points: int) -> float:
    """The more points, the smaller each."""
    return float(np.clip(180 / np.sqrt(n_points or 1), 3, 14))


def dot(colour: Any, **style: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", markersize=5, color=colour, **style)


def label(ax: Any, view: View, classes: Array, keys: dict[str, Line2D] | None) -> Any:
    """Name the axes and, unless `keys` is None, the classes and the `keys`."""
    ax.set(xlabel=literal(view.axis_names[0]), ylabel=literal(view.axis_names[1]))
    ax.spines[:].set_color(GREY)
    named = classes if len(classes) <= _MOST_CLASSES_NAMED else classes[:0]
    if keys is not None and len(named) + len(keys):
        handles = [*map(dot, _COLOURS[: len(named)]), *keys.values()]
        labels = [*map(literal, named), *keys]
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
