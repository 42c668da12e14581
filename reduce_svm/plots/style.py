"""What the plots share."""

from typing import Any

import matplotlib.pyplot as plt
from sklearn.pipeline import Pipeline

from reduce_svm.monitor.text import printable
from reduce_svm.persistence.scaling import best_of

BLUE, ORANGE, GREY = "#2a78d6", "#e8833a", "#c4c8ce"


def literal(value: object) -> str:
    """Users' text, which matplotlib must not read as a formula."""
    return printable(value).replace("$", r"\$")


def axes_or_new(ax: Any, size: tuple[float, float]) -> Any:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The preprocessing steps and the classifier of a model, a pipeline or a search."""
    model = best_of(model)
    if not isinstance(model, Pipeline):
        return [], model
    inner, classifier = unwrapped(model[-1])
    return [model[:-1], *inner] if len(model) > 1 else inner, classifier
