"""A search's scores over C and gamma."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from reduce_svm.plots.style import ORANGE, axes_or_new, literal

_MOST_CELLS_LABELLED = 100


def search(fitted: Any, *, metric: str = "score", ax: Any = None) -> Any:
    """The mean test score for each C and gamma in `fitted.cv_results_`, the best one framed.

    Where other parameters vary too, a cell shows its best. `metric` picks among several scorers.
    """
    if not hasattr(fitted, "cv_results_"):
        raise ValueError(f"This {type(fitted).__name__} has no cv_results_: pass a fitted search.")
    results = fitted.cv_results_
    if f"mean_test_{metric}" not in results:
        known = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
        raise ValueError(f"Choose a metric= among {known}.")
    (costs, row), (gammas, column) = (_axis(results["params"], name) for name in ("C", "gamma"))
    if costs == gammas == [None]:
        raise ValueError("The search varies neither C nor gamma.")
    scores = np.full((len(costs), len(gammas)), np.nan)
    np.fmax.at(scores, (row, column), results[f"mean_test_{metric}"])

    ax = axes_or_new(ax, (6.4, 4.4))
    image = ax.imshow(scores, cmap="Blues", origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"mean test {literal(metric)}")
    for (i, j), score in np.ndenumerate(scores if scores.size <= _MOST_CELLS_LABELLED else []):
        text = "" if np.isnan(score) else f"{score:.4f}"
        colour = "w" if image.norm(score) > 0.6 else "k"
        ax.text(j, i, text, ha="center", va="center", color=colour, size=9)
    i, j = np.unravel_index(np.nanargmax(scores), scores.shape)
    ax.add_patch(
        Rectangle((j - 0.5, i - 0.5), 1, 1, fill=False, ec=ORANGE, lw=3, clip_on=False, zorder=3)
    )
    ax.set_xticks(range(len(gammas)), list(map(_tick, gammas)))
    ax.set_yticks(range(len(costs)), list(map(_tick, costs)))
    ax.set(xlabel="gamma", ylabel="C")
    return ax


def _axis(candidates: list[dict[str, Any]], name: str) -> tuple[list[Any], list[int]]:
    """A parameter's values in order, None where it is not set, and each candidate's position."""
    keys = [key for candidate in candidates for key in candidate if key.split("__")[-1] == name]
    # The shortest is the classifier's own, where its selector has such a parameter too.
    key = min(keys, key=len, default=name)
    values = [candidate.get(key) for candidate in candidates]
    ordered = sorted(set(values), key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
    return ordered, list(map(ordered.index, values))


def _tick(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, Real) else literal(value or "not searched")
